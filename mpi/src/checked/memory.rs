//! The program's own loads and stores in its windows.
//!
//! One process runs at a time, and a one-sided access is over in the real library before its call returns. So whatever
//! changes between two of a rank's calls, that rank has written. A watchpoint shows loads of a window's first byte.

#![allow(unsafe_code, reason = "it reads the memory of the program's windows")]

use std::ops::Range;
use std::sync::Mutex;

use convoke_runtime::check_protocol::{Footprint, OwnAccess};

use super::proxy::report_fault;
use super::variables::{self, Home};
use super::watchpoint::{Watchpoint, page_size};
use super::{Call, epochs, objects};
use crate::abi::Handle;
use crate::argument::bytes_at;
use crate::error::Result;
use crate::handle::Object;
use crate::rank::rank;
use crate::sync::lock;
use crate::window::Window;

/// Longer memory would take too long to compare at every call.
const LONGEST: usize = 1 << 20;
/// Only pieces of this length that differ are compared byte by byte.
const PIECE: usize = 256;

struct Memory {
    window: u32,
    addresses: Range<usize>,
    /// The address that has the offset 0 in its window.
    base: usize,
    /// What it held when the last call returned.
    copy: Option<Vec<u8>>,
    watchpoint: Option<Watchpoint>,
    home: Option<Home>,
}

static MEMORIES: Mutex<Vec<Memory>> = Mutex::new(Vec::new());
static UNREPORTED: Mutex<Vec<OwnAccess>> = Mutex::new(Vec::new());

fn is_mapped(addresses: &Range<usize>) -> bool {
    let page = addresses.start & !(page_size() - 1);
    let (start, len) = (std::ptr::without_provenance_mut(page), addresses.end - page);
    // SAFETY: it takes any addresses, and fails unless they are mapped.
    unsafe { libc::msync(start, len, libc::MS_ASYNC) == 0 }
}

impl Memory {
    /// A program may have freed it before its window.
    fn bytes(&self) -> Option<&[u8]> {
        let Range { start, end } = self.addresses;
        // SAFETY: they are mapped, and no other process runs.
        (end - start <= LONGEST && is_mapped(&self.addresses))
            .then(|| unsafe { &*bytes_at(start, end - start) })
    }

    fn footprint(&self, addresses: impl Iterator<Item = Range<usize>>) -> Option<Footprint> {
        let ranges: Vec<_> = addresses.map(|it| it.start - self.base..it.end - self.base).collect();
        (!ranges.is_empty()).then(|| Footprint {
            window: self.window,
            owner: rank().job.rank().0,
            ranges,
        })
    }

    fn changes(&mut self) -> Option<Footprint> {
        let (copy, mut changed) = (self.copy.take()?, Vec::<Range<usize>>::new());
        let pieces = self.bytes()?.chunks(PIECE).zip(copy.chunks(PIECE)).enumerate();
        for (piece, (new, old)) in pieces.filter(|(_, (new, old))| new != old) {
            for at in (0..new.len()).filter(|&at| new[at] != old[at]) {
                let address = self.addresses.start + piece * PIECE + at;
                match changed.last_mut() {
                    Some(last) if last.end == address => last.end += 1,
                    _ => changed.push(address..address + 1),
                }
            }
        }
        self.footprint(changed.into_iter())
    }

    /// Since the last call returned.
    fn accesses(&mut self) -> impl Iterator<Item = OwnAccess> + use<> {
        let (first, changes) = (self.addresses.start, self.changes());
        let mut hit = self.watchpoint.as_ref().and_then(Watchpoint::take_hit);
        let store = changes.map(|footprint| {
            let line = hit.take_if(|_| footprint.ranges[0].start == first - self.base);
            OwnAccess { footprint, writes: true, line: line.unwrap_or_default() }
        });
        // While it has a lock of its own window, a rank may poll for what others put.
        let load = hit.filter(|_| !epochs::has_own_lock(self.window)).and_then(|line| {
            let footprint = self.footprint(std::iter::once(first..first + 1))?;
            Some(OwnAccess { footprint, writes: false, line })
        });
        store.into_iter().chain(load)
    }

    fn remember(&mut self) {
        self.copy = self.bytes().map(Vec::from);
    }
}

pub(super) fn watch(call: &Call<'_>, window: Handle, addresses: Range<usize>, base: usize) {
    if !addresses.is_empty() && !is_mapped(&addresses) {
        report_fault(call, "the window's memory is not the process's");
    }
    variables::check_window(call, addresses.clone());
    let (window, watchpoint) =
        (objects::scope(window).context, addresses.clone().next().and_then(Watchpoint::on));
    let home = addresses.clone().next().and_then(Home::of);
    let mut memory = Memory { window, addresses, base, copy: None, watchpoint, home };
    memory.remember();
    lock(&MEMORIES).push(memory);
}

pub(super) fn watch_window(call: &Call<'_>, handle: Handle) -> Result<()> {
    if let Some(addresses) = Window::find(handle)?.private_memory() {
        watch(call, handle, addresses.clone(), addresses.start);
    }
    Ok(())
}

/// All of a window's memory, or that which begins at an `address`.
pub(super) fn forget(call: &Call<'_>, window: u32, address: Option<usize>) {
    let is_meant =
        |it: &mut Memory| it.window == window && address.is_none_or(|at| at == it.addresses.start);
    let gone: Vec<_> = lock(&MEMORIES).extract_if(.., is_meant).collect();
    for Memory { home, addresses, .. } in gone {
        home.into_iter().for_each(|home| home.check(call, addresses.start));
    }
}

/// Runs a call, in which the library and other ranks may write.
pub(super) fn around<T>(call: impl FnOnce() -> T) -> T {
    let accesses: Vec<_> = lock(&MEMORIES).iter_mut().flat_map(Memory::accesses).collect();
    lock(&UNREPORTED).extend(accesses);
    let value = call();
    lock(&MEMORIES).iter_mut().for_each(Memory::remember);
    value
}

/// Those that the proxy has yet to be told of.
pub(super) fn take() -> Vec<OwnAccess> {
    std::mem::take(&mut *lock(&UNREPORTED))
}

/// Where these addresses lie in the rank's windows.
pub(super) fn within_windows(addresses: &[Range<usize>]) -> Vec<Footprint> {
    let within = |memory: &Memory| {
        let Range { start, end } = memory.addresses;
        let shared = addresses.iter().map(|it| it.start.max(start)..it.end.min(end));
        memory.footprint(shared.filter(|it| !it.is_empty()))
    };
    lock(&MEMORIES).iter().filter_map(within).collect()
}
