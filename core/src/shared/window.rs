//! One-sided communication, as a program sees it.

use core::marker::PhantomData;

use super::operations::Hold;
use super::{Accessing, Fencing, Fetching, Opening, Plan};
use crate::region::plan::LARGEST_FETCH;
use crate::region::task::Goal;
use crate::vocabulary::Kind;
use crate::wire::one_sided::Update;
use crate::{Comm, Element, Operator, Rank, Sum};

/// # Windows
impl Comm<'_> {
    /// A collective that gives each rank a window of its own `len` elements, all zeros.
    ///
    /// If any rank has no room, all fail. Making it needs a scratch block of 16 bytes for each rank.
    #[track_caller]
    pub fn window<T: Element>(&self, len: usize) -> Opening<'_, Window<'_, T>> {
        let plan = Plan::window::<T>(len, self.size(), self.endpoint.scratch().block_size());
        Opening::new(self, (Kind::Window, T::TYPE.0), Ok(plan), Window::new)
    }
}

/// Memory at each rank of a communicator, which all of them read and write with no matching call.
///
/// A rank uses its own part in the same way, at the cost of a copy. On Linux the same goes for the other parts on its
/// host, if an element has 1, 2, 4 or 8 bytes. Places count elements, and one
/// that is out of bounds fails before anything is sent.
///
/// One rank's operations on one target take effect in the order in which they complete; those that
/// are joined, in any order. Each element of up to 48 bytes is changed whole, whatever else goes on.
///
/// Many of a rank's operations may be on their way at once, if they are [`join`](crate::join)ed. One that has been
/// started must go on being polled, or be dropped, since in the end the others for its target wait for it.
///
/// An operation that is cancelled may have taken effect, in part or whole. A window that is dropped
/// and not [closed](Self::close) is served until all ranks have dropped it.
pub struct Window<'c, T> {
    pub(super) hold: Hold<'c>,
    element: PhantomData<T>,
}

impl<'c, T: Element> Window<'c, T> {
    pub(super) fn new(hold: Hold<'c>) -> Self {
        Self { hold, element: PhantomData }
    }

    /// Writes `data` to the target's window, from element `at` on.
    ///
    /// It is complete as soon as `data` is free again. Another rank is sure to see it only after a
    /// [`flush`](Self::flush), an [`unlock`](Self::unlock) or a [`fence`](Self::fence).
    #[track_caller]
    #[inline]
    pub fn put<'b>(&self, target: Rank, at: usize, data: &'b [T]) -> Accessing<'_, 'b> {
        self.hold.access(Goal::Put { target, at, update: Update::PUT }, data, &mut [])
    }

    /// Fills `buffer` from the target's window, from element `at` on.
    #[track_caller]
    #[inline]
    pub fn get<'b>(&self, target: Rank, at: usize, buffer: &'b mut [T]) -> Accessing<'_, 'b> {
        self.hold.access(Goal::Get { target, at }, &[], buffer)
    }

    /// A [`put`](Self::put) that combines each element with the one that is there, by a built-in operator.
    /// Arrays are combined number by number.
    #[track_caller]
    pub fn accumulate<'b, O: Operator<T>>(
        &self,
        target: Rank,
        at: usize,
        data: &'b [T],
        _operator: O,
    ) -> Accessing<'_, 'b> {
        self.hold.access(Goal::Put { target, at, update: update::<T, O>() }, data, &mut [])
    }

    /// Adds `value` to one element, and gives what that was before.
    #[track_caller]
    #[inline]
    pub fn fetch_and_add(&self, target: Rank, at: usize, value: T) -> Fetching<'_, T>
    where
        Sum: Operator<T>,
    {
        self.fetch_and_combine(target, at, value, Sum)
    }

    /// Combines `value` into one element by a built-in operator, and gives what that was before.
    #[track_caller]
    #[inline]
    pub fn fetch_and_combine<O: Operator<T>>(
        &self,
        target: Rank,
        at: usize,
        value: T,
        _operator: O,
    ) -> Fetching<'_, T> {
        self.fetch(Goal::Fetch { target, at, update: update::<T, O>() }, &[value])
    }

    /// Replaces one element, and gives what it was before.
    #[track_caller]
    pub fn swap(&self, target: Rank, at: usize, value: T) -> Fetching<'_, T> {
        self.fetch(Goal::Fetch { target, at, update: Update::PUT }, &[value])
    }

    /// Replaces one element by `new` if it has the very bytes of `expected`. Gives what it was before.
    #[track_caller]
    pub fn compare_and_swap(
        &self,
        target: Rank,
        at: usize,
        expected: T,
        new: T,
    ) -> Fetching<'_, T> {
        self.fetch(
            Goal::Fetch { target, at, update: Update::by(Update::COMPARE) },
            &[expected, new],
        )
    }

    #[track_caller]
    #[inline]
    fn fetch(&self, goal: Goal, operands: &[T]) -> Fetching<'_, T> {
        const {
            assert!(
                size_of::<T>() <= LARGEST_FETCH,
                "an element that is fetched has at most 16 bytes"
            )
        };
        self.hold.fetch(goal, operands)
    }

    /// Completes when this rank's puts and accumulates so far have taken effect at the target.
    #[track_caller]
    #[inline]
    pub fn flush(&self, target: Rank) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Flush { target })
    }

    /// A [`flush`](Self::flush) of every target.
    #[track_caller]
    pub fn flush_all(&self) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Settle)
    }

    /// A collective after which every rank's earlier operations have taken effect.
    #[track_caller]
    pub fn fence(&self) -> Fencing<'_> {
        self.hold.fence()
    }

    /// Takes the lock of the target's window, alone. It only keeps out those who take it too.
    ///
    /// Ranks that wait get it in turn. If its holder is lost, or drops the window, they get an error.
    #[track_caller]
    pub fn lock(&self, target: Rank) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Lock { lock: target.0, is_exclusive: true })
    }

    /// A [`lock`](Self::lock) that others who only share it may hold too.
    #[track_caller]
    pub fn lock_shared(&self, target: Rank) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Lock { lock: target.0, is_exclusive: false })
    }

    /// Flushes the target, and gives its lock back.
    #[track_caller]
    pub fn unlock(&self, target: Rank) -> Accessing<'_, 'static> {
        self.hold.command(Goal::Unlock { lock: target.0 })
    }

    /// A [`fence`](Self::fence) that then frees the window's memory. It is an error if this rank holds one of its locks.
    #[track_caller]
    pub fn close(self) -> Fencing<'c> {
        self.hold.close()
    }
}

fn update<T: Element, O: Operator<T>>() -> Update {
    const { assert!(O::CODE != 0, "a window's target can only apply a built-in operator") };
    Update::by(O::CODE)
}
