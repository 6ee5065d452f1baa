//! The system's readiness queue, which a rank's two threads take turns to sleep in.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mio::{Events, Poll, Registry, Token, Waker};

/// Channels have their numbers as tokens.
pub(crate) const LISTENER: Token = Token(usize::MAX - 1);
pub(crate) const DATAGRAMS: Token = Token(usize::MAX - 3);
pub(crate) const NEARBY: Token = Token(usize::MAX - 4);
pub(crate) const DOORBELL: Token = Token(usize::MAX - 5);
pub(crate) const LAUNCHER: Token = Token(usize::MAX - 6);
const KICK: Token = Token(usize::MAX - 2);

pub(crate) struct Poller {
    /// Whoever holds this passes the events on to the link. It is taken before the engine's lock,
    /// or else only tried.
    pub(crate) queue: Mutex<Queue>,
    /// The links share it, since each copy would take a file descriptor.
    pub(crate) registry: Arc<Registry>,
    waker: Waker,
    /// Counts the link's refreshes, so that the progress thread can tell when nobody else is at it.
    pub(crate) refreshes: AtomicU32,
    /// Counts the times that the program has looked for a message with no refresh.
    pub(crate) spins: AtomicU32,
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
        Ok(Self {
            queue,
            registry: Arc::new(registry),
            waker,
            refreshes: 0.into(),
            spins: 0.into(),
        })
    }

    /// Ends the sleep in progress, or else the next one.
    pub(crate) fn kick(&self) {
        // If this fails, the sleeper still wakes at the engine's next tick.
        let _ = self.waker.wake();
    }
}

/// Called under the engine's lock, so it need not be an atomic addition.
#[inline]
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
