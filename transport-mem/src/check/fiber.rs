//! A stack for each rank, so that one can block in `wait` or `test` while the others take turns.

#![allow(unsafe_code, reason = "the coroutine library has no safe way to borrow")]

use std::marker::PhantomData;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

/// As large as a main thread's. Only the pages that a program uses are committed.
const STACK: usize = 8 << 20;

pub(super) struct Stack(Option<DefaultStack>);

impl Stack {
    pub(super) fn new() -> Self {
        Self(Some(DefaultStack::new(STACK).expect("there is address space for a rank's stack")))
    }
}

/// Hands control back to whoever resumed the fiber.
pub(super) type Pause = Yielder<(), ()>;

/// Dropping it unwinds what is still on its stack. It must not be leaked.
pub(super) struct Fiber<'a> {
    coroutine: Option<Coroutine<(), (), ()>>,
    home: &'a mut Stack,
    body: PhantomData<Box<dyn FnOnce() + 'a>>,
}

impl<'a> Fiber<'a> {
    pub(super) fn new(home: &'a mut Stack, body: impl FnOnce(&Pause) + 'a) -> Self {
        let stack = home.0.take().expect("each fiber gives its stack back");
        // SAFETY: what `body` borrows lives for `'a`, and so outlives this value. Its destructor
        // ends the coroutine, and the checker, which alone can make one, leaks none.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(stack, |pause, ()| body(pause)) };
        Self { coroutine: Some(coroutine), home, body: PhantomData }
    }

    /// Runs it until it pauses or ends, unless it has ended.
    pub(super) fn resume(&mut self) {
        if let Some(coroutine) = self.coroutine.as_mut().filter(|coroutine| !coroutine.done()) {
            coroutine.resume(());
        }
    }
}

impl Drop for Fiber<'_> {
    fn drop(&mut self) {
        if let Some(mut coroutine) = self.coroutine.take() {
            coroutine.force_unwind();
            self.home.0 = Some(coroutine.into_stack());
        }
    }
}
