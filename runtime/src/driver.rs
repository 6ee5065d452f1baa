//! A rank as the core's [`Driver`]: how its program blocks, gives way and runs requests.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use convoke_core::Result;
use convoke_core::internals::{AnyThread, Executor};
use convoke_core::transport::{Driver, Scratch};

use crate::rank::Shared;
use crate::threads::OtherThreads;
use crate::waiting;

/// For a program that is no future, and calls in when it likes.
impl Shared {
    /// No other thread than the caller will ever block, so it need not take the lead each time.
    pub fn lead_for_good(&self) {
        waiting::lead_for_good(self);
    }

    /// Calls `poll` until it is ready.
    pub fn block_among(
        &self,
        others: OtherThreads,
        poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>,
    ) -> Result<()> {
        waiting::block(self, poll, others)
    }
}

impl Driver for Shared {
    fn scratch(&self) -> &dyn Scratch {
        &self.scratch
    }

    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        waiting::block(self, poll, OtherThreads::Borrowing)
    }

    fn watch(&self, _: &Waker) {
        if !self.signal.is_leader() {
            self.delegate();
        }
    }

    fn give_way(&self) {
        if let Some(waker) = self.fiber() {
            waker.wake_by_ref();
            convoke_fiber::suspend();
        }
    }

    fn note_regions(&self, is_serving: bool) {
        self.is_serving.store(is_serving, Relaxed);
    }

    fn any_thread(&self) -> Option<&dyn AnyThread> {
        Some(self)
    }

    fn executor(&self) -> Option<&Executor> {
        Some(&self.executor)
    }

    fn block_on<F: Future>(&self, future: F) -> Result<F::Output> {
        let (mut future, mut output) = (std::pin::pin!(future), None);
        waiting::block(
            self,
            &mut |cx| future.as_mut().poll(cx).map(|value| output = Some(value)),
            OtherThreads::None,
        )?;
        Ok(output.expect("blocking ends when the future is ready"))
    }
}
