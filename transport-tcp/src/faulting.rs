//! A wait inside a handler of page faults, which may be on any of the program's threads.

use std::sync::{Arc, Condvar, Mutex, PoisonError, TryLockError};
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
/// The tries at the engine's lock: at first without a pause, and then with one of `PAUSE`. They are
/// counted, and not timed, since the whole process may be stopped for a while.
const TRIES: [u32; 2] = [1000, 20_000];
const PAUSE: Duration = Duration::from_micros(100);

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
        self.await_lock()?;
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

impl Shared {
    /// Returns once the engine's lock has been free, which shows that this thread does not hold it.
    fn await_lock(&self) -> Result<()> {
        for tries in 0..TRIES[0] + TRIES[1] {
            match self.guarded.try_lock() {
                Err(TryLockError::WouldBlock) if tries < TRIES[0] => thread::yield_now(),
                Err(TryLockError::WouldBlock) => thread::sleep(PAUSE),
                _ => return Ok(()),
            }
        }
        Err(Error::Usage(
            "transparent memory was given to an operation as its buffer: copy it first",
        ))
    }
}
