//! A wait inside a handler of page faults, which may be on any of the program's threads.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use convoke_core::internals::{AnyThread, Machine};
use convoke_core::transport::Guard;
use convoke_core::{Error, Result};

use crate::helper::Shared;
use crate::spin::Advice;
use crate::system::lock;

/// How long the thread serves the engine itself, before it leaves that to the helper.
const EAGER: Duration = Duration::from_millis(1);

thread_local! {
    static HOLDS_ENGINE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `action`, for which this thread holds an engine's lock. A page fault within it cannot be served.
#[inline]
pub(crate) fn holding_engine<R>(action: impl FnOnce() -> R) -> R {
    HOLDS_ENGINE.set(true);
    // The handler reads it, which the compiler cannot know.
    compiler_fence(SeqCst);
    let result = action();
    compiler_fence(SeqCst);
    HOLDS_ENGINE.set(false);
    result
}

/// It does not park the thread, whose token is the program's.
#[derive(Default)]
struct Bell {
    has_rung: Mutex<bool>,
    ringing: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *lock(&self.has_rung) = true;
        self.ringing.notify_one();
    }
}

impl AnyThread for Shared {
    fn complete(&self, poll: &mut dyn FnMut(&mut Machine<'_>, &Waker) -> Poll<()>) -> Result<()> {
        if HOLDS_ENGINE.get() {
            return Err(Error::Usage(
                "transparent memory was given to an operation as its buffer: copy it first",
            ));
        }
        let (bell, start) = (Arc::new(Bell::default()), Instant::now());
        let waker = Waker::from(bell.clone());
        loop {
            let outcome = self.with_engine(|engine| poll(&mut engine.machine(), &waker));
            self.service();
            if outcome.is_ready() {
                return Ok(());
            }
            while !std::mem::take(&mut *lock(&bell.has_rung)) {
                let mut advice = Advice::Spin;
                self.service_and(|engine| advice = engine.link().spin().advice());
                if start.elapsed() > EAGER {
                    let rung = bell.ringing.wait_while(lock(&bell.has_rung), |has_rung| !*has_rung);
                    drop(rung.unwrap_or_else(PoisonError::into_inner));
                } else if advice != Advice::Spin {
                    thread::yield_now();
                }
            }
        }
    }
}
