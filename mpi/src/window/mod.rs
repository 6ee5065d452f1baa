//! Windows. Each is one of the core's, on a communicator of its own.
//!
//! | file | job |
//! |---|---|
//! | `create`, `dynamic` | the four flavours; memory that is attached |
//! | `epoch` | fences, locks, posts and flushes |
//! | `access`, `element` | puts, gets and accumulates; the types and operators that those name on the wire |
//! | `fast_path` | the commonest of those, in short |
//! | `pending` | the core's window, and the accesses whose answers are yet to come |

pub(crate) mod access;
pub(crate) mod create;
pub(crate) mod dynamic;
pub(crate) mod element;
pub(crate) mod epoch;
pub(crate) mod fast_path;
mod pending;

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use self::dynamic::Dynamic;
use self::epoch::Epochs;
pub(crate) use self::pending::{Exposed, Flavour};
use crate::abi::*;
use crate::argument::{Integers, Out, Text};
use crate::attribute::{Attributes, Name};
use crate::errhandler::{Handling, Slot};
use crate::error::{Error, Result, ensure};
use crate::group::Group;
use crate::handle::{Held, Object, object};
use crate::info::{Hints, Pairs};
use crate::sync::lock;

pub(crate) struct Window {
    exposed: Exposed,
    pub(crate) group: Arc<Group>,
    rank: usize,
    parts: Vec<Part>,
    flavour: i32,
    base: usize,
    dynamic: Option<Dynamic>,
    epochs: Epochs,
    handle: OnceLock<Handle>,
    name: Name,
    hints: Mutex<Pairs>,
    pub(crate) attributes: Attributes,
    pub(crate) errhandler: Slot,
}

/// A rank's memory, as some bytes of a member of the core's window. That is the same rank, except that all of a shared
/// window is rank 0's.
#[derive(Clone, Copy)]
struct Part {
    member: usize,
    start: usize,
    len: usize,
    /// What a displacement counts in.
    unit: i64,
}

impl Object for Window {
    object!(Window, "window", WIN_NULL, ERR_WIN);
}

impl Window {
    #[inline(always)]
    fn place(&self, rank: i32) -> Result<usize> {
        let size = self.parts.len();
        ensure!(
            (rank as usize) < size,
            ERR_RANK,
            "the window has no rank {rank}: its ranks are 0 to {}",
            size - 1
        );
        Ok(rank as usize)
    }

    /// What a displacement at the rank in that `place` counts in.
    pub(crate) fn unit(&self, place: usize) -> isize {
        self.parts[place].unit as isize
    }

    /// The addresses of this rank's part, if it has one that other ranks reach only through calls.
    pub(crate) fn private_memory(&self) -> Option<Range<usize>> {
        let len = self.parts[self.rank].len;
        (len > 0 && self.flavour != WIN_FLAVOR_SHARED)
            .then(|| self.base..self.base.saturating_add(len))
    }

    pub(crate) fn check_no_epoch(&self) -> Result<()> {
        self.epochs.check_none_is_open()
    }

    fn handling(&self) -> Handling {
        (self.errhandler.get(), self.handle.get().copied().unwrap_or(WIN_NULL))
    }

    /// The value of an attribute that every window has.
    pub(crate) fn predefined(&self, key: i32) -> Option<usize> {
        fn address<T>(value: &T) -> usize {
            std::ptr::from_ref(value).expose_provenance()
        }
        let own = &self.parts[self.rank];
        Some(match key {
            WIN_BASE => self.base,
            WIN_SIZE => address(&own.len),
            // Its low half is an `int`.
            WIN_DISP_UNIT => address(&own.unit),
            WIN_CREATE_FLAVOR => address(&self.flavour),
            WIN_MODEL => address(const { &WIN_UNIFIED }),
            _ => return None,
        })
    }
}

/// It fails while this rank holds a lock, or has a start or a post open.
pub(crate) fn win_free(handle: Out<Handle>) -> Result<()> {
    let handling = {
        let window = Window::find(handle.get())?;
        window.epochs.check_none_is_open()?;
        window.attributes.delete_all(handle.get())?;
        window.handling()
    };
    let window = Arc::into_inner(Window::release(handle)?);
    let window =
        window.ok_or_else(|| Error::new(ERR_WIN, "another thread is still using the window"));
    window.and_then(|window| window.exposed.close()).map_err(|error| error.handled(handling))
}

pub(crate) fn win_shared_query(
    window: Held<Window>,
    rank: i32,
    size: Integers,
    unit: Integers,
    base: Out<usize>,
) -> Result<()> {
    ensure!(window.dynamic.is_none(), ERR_RMA_FLAVOR, "the window is a dynamic one");
    let first = || Ok(window.parts.iter().position(|part| part.len > 0).unwrap_or(0));
    let rank = if rank == PROC_NULL { first() } else { window.place(rank) }?;
    let part = window.parts[rank];
    let mapped = window.exposed.map(part.member)?.map(|address| address + part.start);
    let address = mapped.or((rank == window.rank).then_some(window.base));
    // Unless the program counts on the parts being one array, an empty one is nowhere.
    let is_apart = lock(&window.hints).get(b"alloc_shared_noncontig") == Some(b"true");
    let address = address.filter(|_| part.len > 0 || !is_apart);
    size.set(address.map_or(0, |_| part.len))?;
    unit.set(part.unit)?;
    base.set(address.unwrap_or(0))
}

pub(crate) fn win_get_group(window: Held<Window>, group: Out<Handle>) -> Result<()> {
    group.set(window.group.clone().publish()?)
}

pub(crate) fn win_get_name(window: Option<Held<Window>>, name: Text, len: Out<i32>) -> Result<()> {
    window.as_ref().map_or(&Name::new("MPI_WIN_NULL"), |window| &window.name).get(name, len)
}

pub(crate) fn win_set_name(window: Held<Window>, name: Text) -> Result<()> {
    window.name.set(name)
}

pub(crate) fn win_get_info(window: Held<Window>, info: Out<Handle>) -> Result<()> {
    lock(&window.hints).clone().give(info)
}

pub(crate) fn win_set_info(window: Held<Window>, hints: Hints) -> Result<()> {
    lock(&window.hints).apply_hints(&hints);
    Ok(())
}
