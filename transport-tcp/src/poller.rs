//! The system's readiness queue, which a rank's two threads take turns to sleep in.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use mio::{Events, Poll, Registry, Token, Waker};

/// Channels have their numbers as tokens.
pub(crate) const LISTENER: Token = Token(usize::MAX - 1);
pub(crate) const DATAGRAMS: Token = Token(usize::MAX - 3);
pub(crate) const NEARBY: Token = Token(usize::MAX - 4);
const KICK: Token = Token(usize::MAX - 2);

pub(crate) struct Poller {
    /// Whoever holds this passes the events on to the link. It is taken before the engine's lock,
    /// or else only tried.
    pub(crate) queue: Mutex<Queue>,
    pub(crate) registry: Registry,
    waker: Waker,
    /// Counts the link's refreshes, so that the helper thread can tell when nobody else is at it.
    pub(crate) refreshes: AtomicU32,
    /// Counts the receives that the program has tried with no refresh.
    pub(crate) shortcuts: AtomicU32,
}

pub(crate) struct Queue {
    poll: Poll,
    events: Events,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let (registry, waker) = (poll.registry().try_clone()?, Waker::new(poll.registry(), KICK)?);
        let queue = Mutex::new(Queue { poll, events: Events::with_capacity(256) });
        Ok(Self { queue, registry, waker, refreshes: 0.into(), shortcuts: 0.into() })
    }

    /// Ends the sleep in progress, or else the next one.
    pub(crate) fn kick(&self) {
        // If this fails, the sleeper still wakes at the engine's next tick.
        let _ = self.waker.wake();
    }
}

/// Called under the engine's lock, so it need not be an atomic addition.
pub(crate) fn count(counter: &AtomicU32) {
    counter.store(counter.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
}

impl Queue {
    pub(crate) fn wait(&mut self, timeout: Duration) -> &Events {
        // It fails only when a signal interrupts it, and then there are no events.
        let _ = self.poll.poll(&mut self.events, Some(timeout));
        &self.events
    }
}
