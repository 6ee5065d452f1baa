//! Memory that is attached to a dynamic window, in which offsets are addresses.
//!
//! An origin checks its accesses itself, so that an error names the call. It asks its target for the range that has an
//! address by a get at that address with [`QUERY`], and remembers the answer until its next epoch.

#![allow(unsafe_code, reason = "it lends the program's memory to the engine")]

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use convoke::Rank;
use convoke_core::internals::untyped::Lent;

use super::Window;
use crate::abi::*;
use crate::argument::{Address, bytes_at};
use crate::error::{Error, Result, ensure};
use crate::handle::Held;
use crate::report;
use crate::sync::lock;

const QUERY: usize = 1 << 63;

/// The start and the end of each.
#[derive(Default)]
struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    fn containing(&self, address: usize) -> Option<[usize; 2]> {
        self.0
            .range(..=address)
            .next_back()
            .map(|(start, end)| [*start, *end])
            .filter(|[_, end]| address < *end)
    }

    /// The first of these addresses that it does not have.
    fn gap(&self, Range { mut start, end }: Range<usize>) -> Option<usize> {
        while start < end {
            let Some([_, next]) = self.containing(start) else { return Some(start) };
            start = next;
        }
        None
    }
}

#[derive(Default)]
pub(super) struct Dynamic {
    own: Arc<Mutex<Ranges>>,
    /// How many empty ranges are attached at each address.
    empty: Mutex<HashMap<usize, usize>>,
    known: Mutex<HashMap<usize, Ranges>>,
}

struct Attached(Arc<Mutex<Ranges>>, [usize; 2]);

impl Lent for Attached {
    fn bytes(&mut self, offset: u64, len: usize) -> Option<&mut [u8]> {
        let (ranges, address) = (lock(&self.0), offset as usize & !QUERY);
        if offset as usize & QUERY != 0 {
            self.1 = ranges.containing(address).unwrap_or_default();
            return bytemuck::bytes_of_mut(&mut self.1).get_mut(..len);
        } else if ranges.gap(address..address + len).is_some() {
            report::warning(
                "detached",
                format_args!(
                    "a one-sided access has come for the memory at {address:#x}, which MPI_Win_detach has taken out of its window"
                ),
            );
            return None;
        }
        // SAFETY: the program has promised that the memory lasts while it is attached, and that it keeps off the bytes
        // which others are accessing.
        Some(unsafe { bytes_at(address, len) })
    }
}

impl Dynamic {
    pub(super) fn lent(&self) -> Box<dyn Lent> {
        Box::new(Attached(self.own.clone(), [0; 2]))
    }

    /// Targets may have detached something.
    pub(super) fn forget(&self) {
        lock(&self.known).clear();
    }

    /// Fails unless `target` has these addresses attached.
    pub(super) fn check(
        &self,
        window: &Window,
        target: usize,
        addresses: Range<usize>,
    ) -> Result<()> {
        let mut start = addresses.start;
        while let Some(gap) =
            { lock(&self.known).entry(target).or_default().gap(start..addresses.end) }
        {
            let mut range = [0usize; 2];
            window.exposed.complete(window.exposed.core().get(
                Rank(target as u32),
                gap | QUERY,
                bytemuck::bytes_of_mut(&mut range),
            ))?;
            ensure!(
                gap < range[1],
                ERR_RMA_RANGE,
                "rank {target} has attached no memory at {gap:#x} to the window"
            );
            lock(&self.known).entry(target).or_default().0.insert(range[0], range[1]);
            start = range[1];
        }
        Ok(())
    }
}

fn dynamic(window: &Window) -> Result<&Dynamic> {
    window
        .dynamic
        .as_ref()
        .ok_or_else(|| Error::new(ERR_RMA_FLAVOR, "the window is not a dynamic one"))
}

pub(crate) fn win_attach(window: Held<Window>, Address(base): Address, size: i64) -> Result<()> {
    ensure!(size >= 0, ERR_SIZE, "the size is {size}");
    ensure!(base != 0 || size == 0, ERR_BASE, "the memory is null");
    let (Dynamic { own, empty, .. }, end) = (dynamic(&window)?, base.saturating_add(size as usize));
    if size == 0 {
        *lock(empty).entry(base).or_default() += 1;
        return Ok(());
    }
    let Ranges(ranges) = &mut *lock(own);
    let is_clear = ranges.range(..end).next_back().is_none_or(|(_, other)| *other <= base);
    ensure!(is_clear, ERR_RMA_ATTACH, "some of the memory is attached already");
    ranges.insert(base, end);
    Ok(())
}

/// Of several at one address, the empty ones go first.
pub(crate) fn win_detach(window: Held<Window>, Address(base): Address) -> Result<()> {
    let dynamic = dynamic(&window)?;
    dynamic.forget();
    let empty = &mut *lock(&dynamic.empty);
    match empty.remove(&base) {
        Some(count) => empty.extend((count > 1).then_some((base, count - 1))),
        None => ensure!(
            lock(&dynamic.own).0.remove(&base).is_some(),
            ERR_BASE,
            "no memory is attached at {base:#x}"
        ),
    }
    Ok(())
}
