//! One rank on a host, from its start to its end.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::thread::{self, JoinHandle};

use convoke_core::Result;
use convoke_core::internals::Owned;
use convoke_core::transport::{Config, Engine, Guard};
use convoke_heap::Limits;

use crate::biased::allow_bias;
use crate::buffers::storage;
use crate::cores::{Reservation, is_oversubscribed};
use crate::poller::Poller;
use crate::progress::{INTERVAL, OVERSUBSCRIBED_INTERVAL, make_progress};
use crate::rank::Shared;
use crate::signal::Signal;
use crate::{HostLink, Roster, system_error};

/// One rank of a job on a host. It dereferences to the driver that [`convoke_core::job::run`] takes.
///
/// Dropping it closes its connections, which peers take for a crash unless the job has finished.
pub struct Node {
    shared: Arc<Shared>,
    progress_thread: Option<JoinHandle<()>>,
    _core: Option<Reservation>,
}

impl Node {
    /// A rank with the memory in `limits`, whose peers listen where `roster` says.
    pub fn new(mut config: Config, mut roster: Roster, limits: &Limits) -> Result<Self> {
        let core = roster.core.take();
        let place = roster.place_on_host(config.rank);
        let is_oversubscribed = is_oversubscribed(place.1, core.as_ref());
        config.job ^= roster.job;
        let poller = Arc::new(Poller::new().map_err(system_error("create a poller"))?);
        let link = HostLink::new(&config, roster, poller.clone(), is_oversubscribed)?;
        let (storage, name) =
            (storage(limits, config.size as usize)?, format!("convoke-{}", config.rank));
        let shared = Arc::new(Shared::new(
            (Engine::new(config.clone(), link, storage)?, config.key),
            Signal::new(poller),
            limits,
            is_oversubscribed.then_some(place),
        ));
        if num_threads::is_single_threaded() == Some(true) {
            allow_bias();
        }
        let progress_thread = thread::Builder::new().name(name).spawn({
            let shared = shared.clone();
            move || {
                make_progress(
                    &shared,
                    if is_oversubscribed { OVERSUBSCRIBED_INTERVAL } else { INTERVAL },
                )
            }
        });
        let progress_thread = progress_thread.map_err(system_error("start a thread"))?;
        shared.progress_thread.get_or_init(|| progress_thread.thread().clone());
        Ok(Self { shared, progress_thread: Some(progress_thread), _core: core })
    }

    /// The driver, for a communicator to keep. Once this node is dropped, its operations fail.
    pub fn share(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// The same as an endpoint. It is made here, so that the engine is compiled once and not with each program.
    pub fn endpoint(&self) -> Owned {
        Owned::Shared(self.share())
    }

    /// Other ranks run on fibers of this thread. So from now on, to block on such a fiber is to suspend it
    /// until `waker` is woken. Only the first call counts.
    pub fn share_thread(&self, waker: Waker) {
        self.sharing.get_or_init(|| (thread::current().id(), waker));
    }
}

impl Deref for Node {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        self.signal.poller.kick();
        self.wake_progress_thread();
        let is_sound = self.progress_thread.take().is_some_and(|thread| thread.join().is_ok());
        // If the engine has panicked, that has been printed, and a destructor can do no more.
        if is_sound && !self.is_poisoned() {
            self.executor.cancel_all();
            if Arc::strong_count(&self.shared) > 1 {
                self.with_engine(|engine| engine.machine().shut_down());
                self.service();
            }
        }
    }
}
