//! The four flavours of window.

#![allow(unsafe_code, reason = "it lends the program's memory to the engine")]

use std::sync::Arc;

use convoke::Min;
use convoke_core::internals::untyped::Lent;

use super::dynamic::Dynamic;
use super::{Epochs, Exposed, Flavour, Part, Window};
use crate::abi::*;
use crate::argument::{Address, Out, bytes_at};
use crate::comm::Comm;
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object};
use crate::info::{Hints, Pairs};
use crate::request::complete;
use crate::sync::lock;

/// Of memory that the library allocates, unless a hint asks for more.
const ALIGNMENT: usize = 64;

/// The standard's, with their defaults. A window reports them, and is the same whatever they are.
const HINTS: [(&str, &str); 6] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
];

struct UserMemory {
    base: usize,
    len: usize,
}

impl Lent for UserMemory {
    fn bytes(&mut self, offset: u64, len: usize) -> Option<&mut [u8]> {
        let offset = offset as usize;
        // SAFETY: the program has promised that the memory lasts as long as its window, and that it keeps off the bytes
        // which others are accessing.
        (offset <= self.len && len <= self.len - offset)
            .then(|| unsafe { bytes_at(self.base + offset, len) })
    }
}

/// Gives the size.
fn check(size: i64, unit: i64) -> Result<usize> {
    ensure!(size >= 0, ERR_SIZE, "the window's size is {size}");
    ensure!(unit > 0, ERR_DISP, "the unit of displacements is {unit}");
    Ok(size as usize)
}

/// A collective that gives every rank's part.
fn share(comm: &Comm, own: Part) -> Result<Vec<Part>> {
    let mut all = vec![[0; 4]; comm.group.len()];
    complete(
        comm.intra()?.allgather(&[[own.member, own.start, own.len, own.unit as usize]], &mut all),
    )?;
    Ok(all
        .into_iter()
        .map(|[member, start, len, unit]| Part { member, start, len, unit: unit as i64 })
        .collect())
}

impl Window {
    fn new(comm: &Comm, exposed: Exposed, parts: Vec<Part>, (flavour, base): (i32, usize)) -> Self {
        let (group, rank, epochs) = (comm.group.clone(), comm.rank, Epochs::new(parts.len()));
        let (dynamic, handle, name, hints, attributes, errhandler) = Default::default();
        Self {
            exposed,
            group,
            rank,
            parts,
            flavour,
            base,
            dynamic,
            epochs,
            handle,
            name,
            hints,
            attributes,
            errhandler,
        }
    }

    fn give(self, hints: &Hints, new: Out<Handle>) -> Result<()> {
        *lock(&self.hints) = Pairs::of(HINTS.map(|(key, value)| (key.into(), value.into())));
        lock(&self.hints).apply_hints(hints);
        let own = Arc::new(self);
        let handle = own.clone().publish()?;
        new.set(*own.handle.get_or_init(|| handle))
    }
}

pub(crate) fn win_create(
    Address(base): Address,
    size: i64,
    unit: i64,
    hints: Hints,
    comm: Held<Comm>,
    new: Out<Handle>,
) -> Result<()> {
    let len = check(size, unit)?;
    ensure!(base != 0 || len == 0, ERR_BASE, "the window's memory is null");
    let exposed =
        Exposed::open(&comm, (len, Some(Box::new(UserMemory { base, len }))), Flavour::Lent)?;
    let parts = share(&comm, Part { member: comm.rank, start: 0, len, unit })?;
    Window::new(&comm, exposed, parts, (WIN_FLAVOR_CREATE, base)).give(&hints, new)
}

pub(crate) fn win_allocate(
    size: i64,
    unit: i64,
    hints: Hints,
    comm: Held<Comm>,
    base: Out<usize>,
    new: Out<Handle>,
) -> Result<()> {
    let asked = hints.as_ref().and_then(|info| {
        str::from_utf8(&info.get(b"mpi_minimum_memory_alignment")?).ok()?.parse().ok()
    });
    let (len, alignment) = (
        check(size, unit)?,
        asked.filter(|it: &usize| it.is_power_of_two()).unwrap_or(1).max(ALIGNMENT),
    );
    let exposed = Exposed::open(
        &comm,
        (if len == 0 { 0 } else { len.saturating_add(alignment) }, None),
        Flavour::Allocated,
    )?;
    let address = if len == 0 { 0 } else { exposed.core().address() };
    let start = address.next_multiple_of(alignment) - address;
    let parts = share(&comm, Part { member: comm.rank, start, len, unit })?;
    Window::new(&comm, exposed, parts, (WIN_FLAVOR_ALLOCATE, address + start)).give(&hints, new)?;
    base.set(address + start)
}

pub(crate) fn win_allocate_shared(
    size: i64,
    unit: i64,
    hints: Hints,
    comm: Held<Comm>,
    base: Out<usize>,
    new: Out<Handle>,
) -> Result<()> {
    let (mut parts, mut total) =
        (share(&comm, Part { member: 0, start: 0, len: check(size, unit)?, unit })?, 0usize);
    parts.iter_mut().for_each(|part| (part.start, total) = (total, total.saturating_add(part.len)));
    let exposed = Exposed::open(
        &comm,
        (if comm.rank == 0 { total.max(1) } else { 0 }, None),
        Flavour::Shared,
    )?;
    let address = exposed.map(0)?;
    let mut is_mapped = [u8::from(address.is_some())];
    complete(exposed.comm().allreduce(&mut is_mapped, Min))?;
    let Some(address) =
        address.filter(|_| is_mapped == [1]).map(|address| address + parts[comm.rank].start)
    else {
        exposed.close()?;
        let words = "the ranks cannot map one memory: they must be processes of one user on one host, within `ulimit -n` and `ulimit -f`";
        return Err(Error::new(ERR_RMA_SHARED, words));
    };
    Window::new(&comm, exposed, parts, (WIN_FLAVOR_SHARED, address)).give(&hints, new)?;
    base.set(address)
}

pub(crate) fn win_create_dynamic(hints: Hints, comm: Held<Comm>, new: Out<Handle>) -> Result<()> {
    let dynamic = Dynamic::default();
    let exposed = Exposed::open(&comm, (usize::MAX, Some(dynamic.lent())), Flavour::Dynamic)?;
    let parts =
        (0..comm.group.len()).map(|member| Part { member, start: 0, len: 0, unit: 1 }).collect();
    Window { dynamic: Some(dynamic), ..Window::new(&comm, exposed, parts, (WIN_FLAVOR_DYNAMIC, 0)) }
        .give(&hints, new)
}
