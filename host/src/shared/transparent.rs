//! Shared memory that the program reads and writes like any other.

use std::ops::Deref;

use convoke_core::{Comm, Element, Error, Result};
use convoke_heap::Mapped;
use convoke_runtime::system_error;

use super::paging::{self, Elements, Frames};
use super::{Fencing, Memory, Sharing};
use crate::caller::for_caller;

/// Neighbouring pages that differ in their protection each take one of a process's 65,530 mappings.
const MOST_PAGES: usize = 1 << 15;

/// A [`Memory`] that is also ordinary memory: a page fault fetches what an instruction needs.
///
/// ```
/// use convoke::shared::{Mode, Sharing, Transparent};
///
/// convoke::run(async |world| {
///     let sharing = Sharing::new(Mode::OneWriter).page(64 << 10);
///     let squares = Transparent::<u64>::open(world, world.size(), sharing).await?;
///     let me = world.rank().index();
///     squares.elements().store(me, (me * me) as u64);
///     squares.barrier().await?;
///     assert_eq!(squares.elements().load(world.size() - 1), (world.size() as u64 - 1).pow(2));
///     squares.close().await
/// })?;
/// # Ok::<_, convoke::Error>(())
/// ```
///
/// Locks, barriers and counters are those of the [`Memory`], and other ranks may have opened the
/// same one with [`Comm::share`].
///
/// An instruction cannot return an error. If its page is lost, the process says so and exits with
/// status 1. [`Memory::read`] and [`Memory::write`] return the error instead.
///
/// Any other segmentation fault goes to the handler that was installed before.
pub struct Transparent<'c, T> {
    memory: Memory<'c, T>,
    elements: Elements<'c, T>,
}

impl<'c, T: Element> Transparent<'c, T> {
    /// A collective like [`Comm::share`]. A page must be a multiple of the system's, and there may
    /// be 32,768.
    #[track_caller]
    pub fn open(
        comm: &'c Comm<'_>,
        len: usize,
        sharing: Sharing,
    ) -> impl Future<Output = Result<Self>> {
        for_caller(async move {
            let page = sharing.page_len();
            let pages = len.saturating_mul(size_of::<T>()).div_ceil(page.max(1));
            let made = if page == 0 || !page.is_multiple_of(rustix::param::page_size()) {
                Err(Error::Usage(
                    "a transparent memory's page must be a multiple of the system's (`getconf PAGESIZE`)",
                ))
            } else if pages > MOST_PAGES {
                Err(Error::Usage("a transparent memory has at most 32,768 pages: make them larger"))
            } else {
                paging::map(pages, page, comm.rank()).map_err(system_error("map shared memory"))
            };
            let site = made.as_ref().map(Frames::site).map_err(|error| *error);
            let mapping = made.map(|frames| -> Mapped { Some(Box::new(frames)) });
            let memory = comm.share(len, sharing).mapped(mapping).await?;
            let pager = memory.pager();
            let pager = pager.ok_or(Error::Usage(
                "only a job of real processes or threads has transparent memory",
            ))?;
            Ok(Self { elements: site?.attach(pager, len), memory })
        })
    }

    /// The elements, as they lie in this process.
    pub fn elements(&self) -> &Elements<'c, T> {
        &self.elements
    }

    /// A collective that frees it.
    #[track_caller]
    pub fn close(self) -> Fencing<'c> {
        self.memory.close()
    }
}

impl<'c, T> Deref for Transparent<'c, T> {
    type Target = Memory<'c, T>;

    fn deref(&self) -> &Self::Target {
        &self.memory
    }
}
