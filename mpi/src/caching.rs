//! The attributes of communicators, datatypes and windows.

use std::sync::LazyLock;

use crate::abi::*;
use crate::argument::{Address, Out};
use crate::attribute::Owner;
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::error::Result;
use crate::handle::{Held, Object};
use crate::window::Window;
use crate::{checked, error_code, rank};

/// Those that every communicator has.
fn predefined(key: i32) -> Option<*const i32> {
    static VALUES: LazyLock<[(i32, i32); 6]> = LazyLock::new(|| {
        let program =
            std::env::var(convoke::variables::PROGRAM).ok().and_then(|it| it.parse().ok());
        [
            (TAG_UB, if checked::is_on() { checked::LAST_TAG } else { i32::MAX }),
            (HOST, PROC_NULL),
            (IO, ANY_SOURCE),
            (WTIME_IS_GLOBAL, 0),
            (UNIVERSE_SIZE, rank::rank().job.size() as i32),
            (APPNUM, program.unwrap_or(0)),
        ]
    });
    match key {
        LASTUSEDCODE => Some(error_code::LAST_CLASS.as_ptr()),
        _ => VALUES.iter().find(|(own, _)| *own == key).map(|(_, value)| std::ptr::from_ref(value)),
    }
}

pub(crate) fn comm_get_attr(
    comm: Held<Comm>,
    key: i32,
    value: Out<usize>,
    flag: Out<i32>,
) -> Result<()> {
    match predefined(key) {
        Some(address) => value.set(address.expose_provenance()).and(flag.set(true)),
        None => comm.attributes.get(Owner::Comm, key, value, flag),
    }
}

pub(crate) fn comm_set_attr(comm: Held<Comm>, key: i32, value: Address) -> Result<()> {
    comm.attributes.set(Owner::Comm, comm.handle(), key, value)
}

pub(crate) fn comm_delete_attr(comm: Held<Comm>, key: i32) -> Result<()> {
    comm.attributes.delete(Owner::Comm, comm.handle(), key)
}

pub(crate) fn type_get_attr(
    datatype: Held<Datatype>,
    key: i32,
    value: Out<usize>,
    flag: Out<i32>,
) -> Result<()> {
    datatype.attributes.get(Owner::Datatype, key, value, flag)
}

pub(crate) fn type_set_attr(datatype: Handle, key: i32, value: Address) -> Result<()> {
    Datatype::find(datatype)?.attributes.set(Owner::Datatype, datatype, key, value)
}

pub(crate) fn type_delete_attr(datatype: Handle, key: i32) -> Result<()> {
    Datatype::find(datatype)?.attributes.delete(Owner::Datatype, datatype, key)
}

pub(crate) fn win_get_attr(
    window: Held<Window>,
    key: i32,
    value: Out<usize>,
    flag: Out<i32>,
) -> Result<()> {
    match window.predefined(key) {
        Some(address) => value.set(address).and(flag.set(true)),
        None => window.attributes.get(Owner::Win, key, value, flag),
    }
}

pub(crate) fn win_set_attr(window: Handle, key: i32, value: Address) -> Result<()> {
    Window::find(window)?.attributes.set(Owner::Win, window, key, value)
}

pub(crate) fn win_delete_attr(window: Handle, key: i32) -> Result<()> {
    Window::find(window)?.attributes.delete(Owner::Win, window, key)
}
