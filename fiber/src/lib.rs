//! A stack for each rank, so that one can block while the others of its thread take turns.
//!
//! A *fiber* is a closure that runs on a stack of its own, and so can pause at any depth of calls.
//!
//! ```
//! use std::cell::RefCell;
//!
//! let log = &RefCell::new(String::new());
//! let body = |name| {
//!     move || {
//!         log.borrow_mut().push(name);
//!         convoke_fiber::suspend();
//!         log.borrow_mut().push(name);
//!     }
//! };
//! convoke_fiber::Stacks::default().scope(['a', 'b'].map(body), |mut fibers| {
//!     [0, 1, 1, 0].into_iter().for_each(|index| fibers.resume(index));
//! })?;
//! assert_eq!(*log.borrow(), "abba");
//! # Ok::<_, std::io::Error>(())
//! ```
//!
//! The fibers of a thread share its thread-locals. So a fiber must not pause within a call that sets one
//! and restores it afterwards, if another fiber may do the same meanwhile.

// Only Convoke's own crates are to depend on it, and all of it changes with any release.
#![doc(hidden)]
#![allow(unsafe_code, reason = "the coroutine library has no safe way to borrow")]

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::io;
use std::ptr::NonNull;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

/// As large as a main thread's. Only the pages that a program uses are committed.
const STACK: usize = 8 << 20;

/// A fiber's way back to whoever resumed it. It lies on that fiber's stack.
type Exit = Option<NonNull<Yielder<(), ()>>>;

thread_local! {
    /// That of the innermost fiber that is running. Each side of a switch puts back its own.
    static RUNNING: Cell<Exit> = const { Cell::new(None) };
}

/// Runs `switch`, which leaves this stack and comes back to it by returning or by unwinding.
fn switching(switch: impl FnOnce()) {
    struct Restore(Exit);

    impl Drop for Restore {
        fn drop(&mut self) {
            RUNNING.set(self.0);
        }
    }

    let _restore = Restore(RUNNING.get());
    switch();
}

/// Whether the caller runs on a fiber.
pub fn is_inside() -> bool {
    RUNNING.get().is_some()
}

/// Pauses the innermost fiber that is running on this thread, until it is resumed.
///
/// It unwinds if the fiber's scope ends first, and panics if there is no fiber.
pub fn suspend() {
    let exit = RUNNING.get().expect("only a fiber can be suspended");
    // SAFETY: a fiber sets `RUNNING` when it starts and whenever it goes on, and its resumer sets it
    // back whenever it pauses or ends. So this is the caller's own, whose stack is in use.
    switching(|| unsafe { exit.as_ref() }.suspend(()));
}

/// Stacks that one scope after another uses. They are made when they are first needed.
#[derive(Default)]
pub struct Stacks(Vec<DefaultStack>);

impl Stacks {
    /// Makes a fiber of each of `bodies`, and lets `steer` run them. It fails if there is no room for their stacks.
    ///
    /// When `steer` returns or panics, the fibers that are paused are unwound.
    pub fn scope<R>(
        &mut self,
        bodies: impl IntoIterator<Item = impl FnOnce()>,
        steer: impl FnOnce(Fibers<'_>) -> R,
    ) -> io::Result<R> {
        let mut fibers = Vec::new();
        for body in bodies {
            let stack = self.0.pop().map_or_else(|| DefaultStack::new(STACK), Ok)?;
            let start = move |exit: &Yielder<(), ()>, ()| {
                RUNNING.set(Some(exit.into()));
                body();
            };
            // SAFETY: what `body` borrows outlives this call, and the coroutine does not. `steer` cannot
            // move it out of `fibers`, so it cannot be leaked, and every way out of here ends it.
            fibers.push(Fiber(Some(unsafe { Coroutine::with_stack_unchecked(stack, start) })));
        }
        let result = steer(Fibers(&mut fibers));
        self.0.extend(fibers.iter_mut().filter_map(Fiber::end));
        Ok(result)
    }
}

/// The fibers of a scope, in the order of their bodies.
pub struct Fibers<'s>(&'s mut [Fiber]);

impl Fibers<'_> {
    /// Runs one until it pauses or ends, unless it has ended. If it panics, so does this.
    pub fn resume(&mut self, index: usize) {
        if let Some(coroutine) = self.0[index].0.as_mut().filter(|coroutine| !coroutine.done()) {
            switching(|| _ = coroutine.resume(()));
        }
    }

    /// Resumes each in turn.
    pub fn resume_all(&mut self) {
        (0..self.0.len()).for_each(|index| self.resume(index));
    }
}

struct Fiber(Option<Coroutine<(), (), ()>>);

impl Fiber {
    /// Unwinds what is still on its stack.
    fn end(&mut self) -> Option<DefaultStack> {
        let mut coroutine = self.0.take()?;
        switching(|| coroutine.force_unwind());
        Some(coroutine.into_stack())
    }
}

impl Drop for Fiber {
    fn drop(&mut self) {
        self.end();
    }
}
