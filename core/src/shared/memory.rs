//! Shared memory in software, as a program sees it.

use core::marker::PhantomData;

use super::operations::Hold;
use super::{Accessing, Counters, Fencing, Fetching, Mode, Opening, Plan, Storing};
use crate::region::diff::GROUP;
use crate::region::task::Goal;
use crate::vocabulary::{Kind, checksum};
use crate::{Comm, Element, Error, Result};

/// The settings of a [`Memory`]. All its ranks give the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "settings do nothing until they are given to `share`"]
pub struct Sharing {
    mode: Mode,
    page: usize,
    locks: u32,
}

impl Sharing {
    const LARGEST_PAGE: usize = 16 << 20;
    const MOST_LOCKS: u32 = 1 << 16;

    /// Pages of 4,096 bytes, and one lock.
    pub const fn new(mode: Mode) -> Self {
        Self { mode, page: 4096, locks: 1 }
    }

    /// The bytes of a page: a multiple of 8, up to 16 MiB.
    pub const fn page(self, bytes: usize) -> Self {
        Self { page: bytes, ..self }
    }

    /// How many locks there are, up to 65,536.
    pub const fn locks(self, locks: u32) -> Self {
        Self { locks, ..self }
    }

    #[doc(hidden)]
    pub const fn page_len(self) -> usize {
        self.page
    }

    fn plan(self, width: usize, len: usize) -> Result<Plan> {
        let Self { mode, page, locks } = self;
        if !(GROUP..=Self::LARGEST_PAGE).contains(&page) || !page.is_multiple_of(GROUP) {
            return Err(Error::Usage("a page's bytes must be a multiple of 8, from 8 to 16 MiB"));
        }
        if locks > Self::MOST_LOCKS {
            return Err(Error::Usage("a shared memory has at most 65,536 locks"));
        }
        let plan = Plan::memory(mode, width, len, page, locks);
        match len.checked_mul(width).and(u32::try_from(plan.pages).ok()) {
            Some(_) => Ok(plan),
            None => Err(Error::Usage(
                "a shared memory has fewer than 2³² pages, and every rank can count its bytes",
            )),
        }
    }
}

/// # Shared memory
impl Comm<'_> {
    /// A collective that gives the ranks one memory of `len` elements, all zeros.
    ///
    /// If any rank has no room, all fail. Making it needs a scratch block of 16 bytes for each rank.
    #[track_caller]
    pub fn share<T: Element>(&self, len: usize, sharing: Sharing) -> Opening<'_, Memory<'_, T>> {
        let Sharing { mode, page, locks } = sharing;
        let terms = [
            T::TYPE.0 as usize,
            len,
            (len as u64 >> 32) as usize,
            mode as usize,
            page,
            locks as usize,
        ];
        let plan = sharing.plan(size_of::<T>(), len);
        Opening::new(self, (Kind::Share, checksum(terms)), plan, |hold| Memory {
            hold,
            element: PhantomData,
        })
    }
}

/// One memory for all ranks of a communicator, whose pages move to where they are used.
///
/// Places count elements. A read or a write goes page by page, and each page's part of it is done
/// whole. If it is cancelled, some pages may have been written.
///
/// What a lost rank could change stays with it: the pages that it could write or whose home it was, and the locks that
/// it held alone. An operation that needs one of those fails. A memory that is dropped and not [closed](Self::close) is
/// served until all ranks have dropped it.
pub struct Memory<'c, T> {
    hold: Hold<'c>,
    element: PhantomData<T>,
}

impl<'c, T: Element> Memory<'c, T> {
    /// Fills `buffer` from element `at` on.
    #[track_caller]
    pub fn read<'b>(&self, at: usize, buffer: &'b mut [T]) -> Accessing<'_, 'b> {
        self.hold.access(Goal::Read { at }, &[], buffer)
    }

    /// Writes `data` from element `at` on.
    #[track_caller]
    pub fn write<'b>(&self, at: usize, data: &'b [T]) -> Accessing<'_, 'b> {
        self.hold.access(Goal::Write { at }, data, &mut [])
    }

    /// Reads one element.
    #[track_caller]
    pub fn load(&self, at: usize) -> Fetching<'_, T> {
        self.hold.fetch(Goal::Read { at }, &[])
    }

    /// Writes one element.
    #[track_caller]
    pub fn store(&self, at: usize, value: T) -> Storing<'_, T> {
        Storing { run: self.hold.run(Goal::Write { at }), value }
    }

    /// Takes a lock alone, and sees all that its earlier holders wrote. Locks are numbered from 0.
    ///
    /// Ranks that wait get it in turn. If its holder is lost, or drops the memory, they get an error.
    #[track_caller]
    pub fn lock(&self, lock: u32) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Lock { lock, is_exclusive: true })
    }

    /// A [`lock`](Self::lock) that others who only share it may hold too.
    #[track_caller]
    pub fn lock_shared(&self, lock: u32) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Lock { lock, is_exclusive: false })
    }

    /// Makes this rank's writes visible, and gives the lock back.
    #[track_caller]
    pub fn unlock(&self, lock: u32) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Unlock { lock })
    }

    /// A collective after which every rank sees what all have written before it.
    #[track_caller]
    pub fn barrier(&self) -> Fencing<'_> {
        self.hold.barrier()
    }

    /// What it has cost this rank so far.
    pub fn counters(&self) -> Counters {
        let Hold { comm, index, .. } = self.hold;
        comm.endpoint.with_region(index, |region, _| region.state.counters).unwrap_or_default()
    }

    /// A collective that frees it.
    #[track_caller]
    pub fn close(self) -> Fencing<'c> {
        self.hold.close()
    }

    /// For the host's handler of page faults.
    #[doc(hidden)]
    pub fn pager(&self) -> Option<crate::endpoint::Pager<'c>> {
        self.hold.comm.endpoint.pager(self.hold.index)
    }
}
