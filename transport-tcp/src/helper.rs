//! The engine that a rank's two threads share, and what the helper does with it.

use std::mem::replace;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Wake;
use std::thread;
use std::time::Duration;

use convoke_core::Instant;
use convoke_core::transport::{Engine, Guard, Link};

use crate::HostLink;
use crate::buffers::HostStorage;
use crate::faulting::holding_engine;
use crate::poller::Poller;
use crate::system::lock;
use crate::vigil::Passive;

/// How often the helper looks in; and how often when ranks have no core to spare for that.
pub(crate) const NAP: Duration = Duration::from_millis(5);
pub(crate) const CROWDED_NAP: Duration = Duration::from_millis(25);
/// The same while a window or a shared memory is open, since peers then wait for the helper.
const SERVING_NAP: Duration = Duration::from_micros(100);

pub(crate) struct Guarded {
    pub(crate) engine: Engine<HostLink, HostStorage>,
    /// When the thread that is asleep in the poller will wake by itself.
    pub(crate) alarm: Option<Instant>,
}

pub(crate) struct Shared {
    pub(crate) guarded: Mutex<Guarded>,
    pub(crate) poller: Arc<Poller>,
    /// The program waits in an executor that knows nothing of our sockets.
    pub(crate) delegated: AtomicBool,
    /// The helper is parked until the program's thread wakes.
    pub(crate) dormant: AtomicBool,
    pub(crate) stopping: AtomicBool,
}

/// The waker of the program's thread.
pub(crate) struct Signal {
    pub(crate) woken: AtomicBool,
    pub(crate) asleep: AtomicBool,
    pub(crate) poller: Arc<Poller>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        if self.asleep.load(SeqCst) {
            self.poller.kick();
        }
    }
}

impl Shared {
    /// Sleeps until the link has news, the engine a timer, or somebody kicks; unless `cancelled`.
    pub(crate) fn sleep(&self, cancelled: &AtomicBool) {
        let mut queue = self.poller.queue.try_lock().unwrap_or_else(|_| {
            self.poller.kick();
            lock(&self.poller.queue)
        });
        let timeout = {
            let Guarded { engine, alarm } = &mut *lock(&self.guarded);
            engine.link().prepare_to_sleep();
            *alarm.insert(engine.poll_at()) - engine.link().now()
        };
        let events = queue.wait(if cancelled.load(SeqCst) { Duration::ZERO } else { timeout });
        let Guarded { engine, alarm } = &mut *lock(&self.guarded);
        *alarm = None;
        engine.link().absorb(events);
    }

    pub(crate) fn help(&self, program: &Signal, nap: Duration) {
        let _passive = Passive::new();
        let (mut refreshes, mut is_serving) = (self.poller.refreshes.load(Relaxed), false);
        let mut shortcuts = 0;
        thread::park_timeout(nap);
        while !self.stopping.load(SeqCst) {
            let unserved = refreshes == self.poller.refreshes.load(Relaxed);
            let latest = self.poller.shortcuts.load(Relaxed);
            let is_receiving = replace(&mut shortcuts, latest) != latest;
            let takes_over = !program.asleep.load(SeqCst)
                && (unserved && !is_receiving || self.delegated.load(SeqCst));
            if unserved && is_receiving && !takes_over {
                // To sleep in the poller would cost each of the program's messages a bell.
                self.service();
            } else if takes_over {
                self.sleep(&self.stopping);
                // Our own refresh will count as one.
                self.service();
                refreshes = refreshes.wrapping_add(1);
                continue;
            }
            self.dormant.store(true, SeqCst);
            if program.asleep.load(SeqCst) && !self.stopping.load(SeqCst) {
                thread::park();
            }
            self.dormant.store(false, SeqCst);
            refreshes = self.poller.refreshes.load(Relaxed);
            is_serving = self.guarded.try_lock().map_or(is_serving, |it| it.engine.is_serving());
            if !self.stopping.load(SeqCst) && !self.delegated.load(SeqCst) {
                thread::park_timeout(if is_serving { SERVING_NAP } else { nap });
            }
        }
    }
}

impl Guard for Shared {
    type Link = HostLink;
    type Storage = HostStorage;

    #[inline]
    fn with_engine<R>(&self, action: impl FnOnce(&mut Engine<HostLink, HostStorage>) -> R) -> R {
        let Guarded { engine, alarm } = &mut *lock(&self.guarded);
        let result = holding_engine(|| action(engine));
        if alarm.take_if(|alarm| engine.poll_at() < *alarm).is_some() {
            self.poller.kick();
        }
        result
    }
}
