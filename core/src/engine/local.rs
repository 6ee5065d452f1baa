//! A driver for one thread or core.

use core::cell::{Cell, RefCell};
use core::task::{Context, Poll, Waker};

#[cfg(feature = "std")]
use super::Executor;
use super::{Driver, Engine, Guard, Storage};
use crate::link::{Idle, Link};
use crate::vocabulary::{Result, Scratch};

/// A [`Driver`] with no threads: the engine lies in a `RefCell`.
///
/// Nothing answers peers while the program computes, so it must poll an operation or call
/// [`service`](Self::service) within the liveness time, or
/// [announce an absence](crate::Comm::announce_absence).
pub struct Local<L, S, B> {
    engine: RefCell<Engine<L, S>>,
    scratch: B,
    blocking: Cell<bool>,
    is_woken: Cell<bool>,
    #[cfg(feature = "std")]
    executor: Option<Executor>,
}

impl<L, S, B> Local<L, S, B> {
    /// A driver for `engine`.
    pub const fn new(engine: Engine<L, S>, scratch: B) -> Self {
        Self {
            engine: RefCell::new(engine),
            scratch,
            blocking: Cell::new(false),
            is_woken: Cell::new(false),
            #[cfg(feature = "std")]
            executor: None,
        }
    }

    fn run_requests(&self) {
        #[cfg(feature = "std")]
        if self.executor.as_ref().is_some_and(Executor::run) {
            self.is_woken.set(true);
        }
    }

    /// For the simulator, whose ranks have requests.
    #[doc(hidden)]
    #[cfg(feature = "std")]
    pub fn with_executor(self, executor: Executor) -> Self {
        Self { executor: Some(executor), ..self }
    }
}

impl<L: Link, S: Storage, B> Local<L, S, B> {
    /// Reads, writes and runs timers. A main loop calls it whether or not it has an operation to test.
    pub fn service(&self) {
        Guard::service(self);
    }
}

impl<L: Link, S: Storage, B> Guard for Local<L, S, B> {
    type Link = L;
    type Storage = S;

    fn with_engine<R>(&self, action: impl FnOnce(&mut Engine<L, S>) -> R) -> R {
        action(&mut self.engine.borrow_mut())
    }

    fn wake_waiter(&self) {
        self.is_woken.set(true);
    }
}

impl<L: Link + Idle, S: Storage, B: Scratch> Driver for Local<L, S, B> {
    fn scratch(&self) -> &dyn Scratch {
        &self.scratch
    }

    #[cfg(feature = "std")]
    fn executor(&self) -> Option<&Executor> {
        self.executor.as_ref()
    }

    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        let (nested, mut slept) = (self.blocking.replace(true), Ok(()));
        // A waker that does something needs `unsafe` or a heap, so the engine is asked instead.
        while slept.is_ok() && poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.service();
            self.run_requests();
            let mut engine = self.engine.borrow_mut();
            if !self.is_woken.take() {
                let until = engine.poll_at();
                slept = engine.link().sleep(until);
            }
        }
        self.blocking.set(nested);
        slept
    }

    fn watch(&self, waker: &Waker) {
        if !self.blocking.get() {
            self.run_requests();
            self.service();
            let mut engine = self.engine.borrow_mut();
            let until = engine.poll_at();
            engine.link().wake_at(until, waker);
        }
    }
}
