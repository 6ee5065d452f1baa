//! A wait inside a handler of page faults, which may be on any of the program's threads.
//!
//! A waker may be anybody's code, which must not run in a signal handler. So the wait moves the engine on
//! without calling any, and has none of its own: it polls.

use std::task::Poll;
use std::time::{Duration, Instant};
use std::{hint, thread};

use convoke_core::internals::{AnyThread, Machine};
use convoke_core::transport::Guard;
use convoke_core::{Error, Result};

use crate::rank::Shared;
use crate::spin::Advice;

/// How long the thread tries with no pause.
const EAGER: Duration = Duration::from_millis(1);
/// After that it pauses for a sixteenth of the time so far, up to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

impl AnyThread for Shared {
    fn complete(&self, poll: &mut dyn FnMut(&mut Machine<'_>) -> Poll<()>) -> Result<()> {
        if self.is_held_by_this_thread() {
            return Err(Error::Usage(
                "transparent memory was given to an operation as its buffer: copy it first",
            ));
        }
        let start = Instant::now();
        loop {
            let (outcome, advice) = self.with_engine(|engine| {
                let outcome = poll(&mut engine.machine());
                engine.progress();
                (outcome, engine.link().patience().advice())
            });
            if outcome.is_ready() {
                self.delegate_wakers();
                return Ok(());
            }
            match start.elapsed() {
                waited if waited > EAGER => {
                    self.delegate_wakers();
                    thread::sleep(LONGEST_PAUSE.min(waited / 16));
                }
                _ if advice == Advice::Spin => hint::spin_loop(),
                _ => thread::yield_now(),
            }
        }
    }
}

impl Shared {
    /// Has another thread call the wakers that are due. Whoever sleeps in the poller serves the engine when
    /// kicked. If nobody does, the kick waits for the progress thread, which sleeps only briefly while a memory is open.
    fn delegate_wakers(&self) {
        self.signal.poller.kick();
    }
}
