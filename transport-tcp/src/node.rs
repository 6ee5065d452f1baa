//! One rank on a host: the program's thread, and a helper that stands in for it.
//!
//! While the program waits, its own thread spins on the sockets and then sleeps in the poller, so
//! a message passes through no other thread. The helper only looks in every few milliseconds. If
//! nobody has served the engine since, it takes over the poller until somebody does. Under a
//! foreign executor it has the poller all the time, and wakes the program's task.

use std::cell::Cell;
use std::mem::replace;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use convoke_core::internals::AnyThread;
use convoke_core::transport::{Config, Driver, Engine, Guard, Scratch};
use convoke_core::{Error, Instant, Result};
use convoke_heap::{HeapScratch, Limits};

use crate::buffers::{HostStorage, storage};
use crate::cores::{Reservation, is_oversubscribed};
use crate::helper::{CROWDED_NAP, Guarded, NAP, Shared, Signal};
use crate::poller::Poller;
use crate::spin::Advice;
use crate::vigil::{Passive, report};
use crate::{HostLink, Roster, system_error, warn};

/// The holders of a node's [`Signal`]: the node, its waker and its helper.
const OWN_SIGNALS: usize = 3;
/// Time for the other ranks of a deadlock to report, before this one's failure ends the job.
const REPORT_TIME: Duration = Duration::from_millis(400);

/// One rank of a job on a host: the [`Driver`] that [`convoke_core::job::run`] takes.
///
/// Dropping it closes its connections, which peers take for a crash unless the job has finished.
pub struct Node {
    shared: Arc<Shared>,
    scratch: HeapScratch,
    signal: Arc<Signal>,
    waker: Waker,
    blocking: Cell<bool>,
    deadlocked: Cell<bool>,
    helper: Option<JoinHandle<()>>,
    _core: Option<Reservation>,
}

impl Node {
    /// A rank with the memory in `limits`, whose peers listen where `roster` says.
    pub fn new(mut config: Config, mut roster: Roster, limits: &Limits) -> Result<Self> {
        let core = roster.core.take();
        let crowded = is_oversubscribed(roster.place_on_host(config.rank).1, core.as_ref());
        config.job ^= roster.job;
        let poller = Arc::new(Poller::new().map_err(system_error("create a poller"))?);
        let link = HostLink::new(&config, roster, poller.clone(), crowded)?;
        let storage = storage(limits, config.size as usize)?;
        let name = format!("convoke-{}", config.rank);
        let shared = Arc::new(Shared {
            guarded: Mutex::new(Guarded {
                engine: Engine::new(config, link, storage)?,
                alarm: None,
            }),
            poller: poller.clone(),
            delegated: false.into(),
            dormant: false.into(),
            stopping: false.into(),
        });
        let signal = Arc::new(Signal { woken: false.into(), asleep: false.into(), poller });
        let helper = thread::Builder::new().name(name).spawn({
            let (shared, signal) = (shared.clone(), signal.clone());
            move || shared.help(&signal, if crowded { CROWDED_NAP } else { NAP })
        });
        Ok(Self {
            shared,
            scratch: HeapScratch::new(limits),
            waker: signal.clone().into(),
            signal,
            blocking: Cell::new(false),
            deadlocked: Cell::new(false),
            helper: Some(helper.map_err(system_error("start a thread"))?),
            _core: core,
        })
    }

    fn rouse_helper(&self) {
        if let Some(helper) = &self.helper {
            helper.thread().unpark();
        }
    }

    /// Serves the engine until the program is woken. It was last polled from `polled` on; returns
    /// the same for the next poll.
    fn idle(&self, polled: Instant) -> Result<Instant> {
        let mut advice = self.with_engine(|engine| engine.link().spin().begin_wait(polled));
        let (mut now, mut has_slept, mut passive) = (polled, false, None);
        while !(self.signal.woken.load(Relaxed) && self.signal.woken.swap(false, SeqCst)) {
            match advice {
                Advice::Spin => self.with_engine(|engine| {
                    if engine.poll_at() != Instant::ZERO {
                        engine.link().await_news();
                    }
                }),
                Advice::Yield => thread::yield_now(),
                Advice::Sleep => {
                    self.signal.asleep.store(true, SeqCst);
                    self.shared.sleep(&self.signal.woken);
                    self.signal.asleep.store(false, SeqCst);
                }
            }
            let slept = advice == Advice::Sleep;
            self.service_and(|engine| {
                let spin = engine.link().spin();
                now = spin.now();
                // A heartbeat is no reason to spin again.
                if !slept {
                    advice = spin.advice();
                }
            });
            if slept && self.keep_vigil(replace(&mut has_slept, true), &mut passive) {
                self.report_deadlock();
                return Err(Error::Deadlock);
            }
        }
        if self.shared.dormant.load(SeqCst) {
            self.rouse_helper();
        }
        Ok(now)
    }

    /// Returns whether the job is deadlocked. A program that has given its waker to anything but
    /// the engine is not stuck while there is a thread that might use it.
    fn keep_vigil(&self, has_slept: bool, passive: &mut Option<Passive>) -> bool {
        self.with_engine(|engine| {
            let mut machine = engine.machine();
            let is_stuck = has_slept && machine.is_stuck();
            *passive = is_stuck.then(|| passive.take().unwrap_or_else(Passive::new));
            let clones = OWN_SIGNALS + machine.clones_of(&self.waker);
            let is_idle = is_stuck
                && (Arc::strong_count(&self.signal) == clones || Passive::is_everybody())
                && !self.signal.woken.load(SeqCst);
            machine.keep_vigil(is_idle)
        })
    }

    #[cold]
    fn report_deadlock(&self) {
        self.deadlocked.set(true);
        self.with_engine(|engine| report(engine.rank(), &mut engine.machine()))
            .iter()
            .for_each(warn);
        self.rouse_helper();
        thread::sleep(REPORT_TIME);
    }
}

impl Guard for Node {
    type Link = HostLink;
    type Storage = HostStorage;

    #[inline]
    fn with_engine<R>(&self, action: impl FnOnce(&mut Engine<HostLink, HostStorage>) -> R) -> R {
        self.shared.with_engine(action)
    }
}

impl Driver for Node {
    fn scratch(&self) -> &dyn Scratch {
        &self.scratch
    }

    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        let nested = self.blocking.replace(true);
        self.shared.delegated.store(false, Relaxed);
        let note_owner = |owns| self.with_engine(|engine| engine.link().spin().owns_thread = owns);
        if !nested {
            note_owner(true);
        }
        let mut polled = Ok(Instant::ZERO);
        while let Ok(since) = polled
            && poll(&mut Context::from_waker(&self.waker)).is_pending()
        {
            polled = if self.deadlocked.get() { Err(Error::Deadlock) } else { self.idle(since) };
        }
        if !nested {
            note_owner(false);
        }
        self.blocking.set(nested);
        // A wake-up that was meant for the enclosing future may have been taken here.
        self.signal.woken.store(nested, Relaxed);
        polled.map(drop)
    }

    fn any_thread(&self) -> Option<&dyn AnyThread> {
        Some(&*self.shared)
    }

    fn watch(&self, _: &Waker) {
        if !self.blocking.get() && !self.shared.delegated.swap(true, SeqCst) {
            self.rouse_helper();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.shared.poller.kick();
        self.rouse_helper();
        if let Some(helper) = self.helper.take() {
            // If it panicked, that has been printed, and a destructor can do no more.
            let _ = helper.join();
        }
    }
}
