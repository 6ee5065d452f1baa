//! Setting up a simulated job, and taking turns between its ranks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use convoke_core::transport::{Config, Engine, Local};
use convoke_core::{Comm, Error, Instant, Key, Rank, job};
use convoke_heap::{HeapScratch, HeapStorage, Limits};

use crate::MemoryLink;
use crate::network::Network;

/// The virtual time that one rank's turn takes.
const TURN: Duration = Duration::from_micros(1);

/// The driver of a simulated rank.
pub type Node = Local<MemoryLink, HeapStorage, HeapScratch>;

/// A job whose ranks all run in the calling thread, in an order that a seed decides.
#[derive(Clone)]
#[must_use = "a simulation does nothing until it is run"]
pub struct Simulation {
    ranks: u32,
    seed: u64,
    limits: Limits,
    special_limits: BTreeMap<Rank, Limits>,
    capacity: usize,
    configure: Rc<dyn Fn(&mut Config)>,
    time_limit: Duration,
}

impl Simulation {
    /// A job of `ranks`, each with a PC's limits.
    pub fn new(ranks: u32) -> Self {
        Self {
            ranks,
            seed: 0,
            limits: Limits::HOST,
            special_limits: BTreeMap::new(),
            capacity: 64 << 10,
            configure: Rc::new(|_| ()),
            time_limit: Duration::from_secs(3600),
        }
    }

    /// The same seed gives the same run.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Every rank's memory.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// One rank's memory, as for a board among PCs.
    pub fn limits_of(mut self, rank: Rank, limits: Limits) -> Self {
        self.special_limits.insert(rank, limits);
        self
    }

    /// The bytes that can be on their way in each direction of a connection: at least 1, and
    /// 64 KiB unless set.
    pub fn link_capacity(self, bytes: usize) -> Self {
        Self { capacity: bytes.max(1), ..self }
    }

    /// Changes each rank's settings before it starts: its liveness time, say, or its key.
    pub fn configure(self, configure: impl Fn(&mut Config) + 'static) -> Self {
        Self { configure: Rc::new(configure), ..self }
    }

    /// The virtual time after which the job counts as hung: an hour, unless set.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Runs `program` on every rank, and returns the results in rank order.
    ///
    /// # Panics
    /// If a rank panics, if the limits are too small for an engine, or if the job hangs.
    pub fn run<T, E: From<Error>>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
    ) -> Vec<Result<T, E>> {
        self.run_nodes(async |node| job::run(node, &program).await)
    }

    /// Like [`run`](Self::run), but `body` gets the bare driver, and itself
    /// [starts](job::start) and [finishes](job::finish) the job. To return without finishing is
    /// to crash.
    pub fn run_nodes<R>(&self, body: impl AsyncFn(&Node) -> R) -> Vec<R> {
        let network =
            Rc::new(RefCell::new(Network::new(self.ranks as usize, self.seed, self.capacity)));
        let runnable = Arc::new(Mutex::new((0..self.ranks as usize).collect::<Vec<_>>()));
        let task = |rank| {
            let (node, body) = (self.node(Rank(rank), &network), &body);
            let waker =
                Waker::from(Arc::new(Turn { rank: rank as usize, runnable: runnable.clone() }));
            Some((Box::pin(async move { body(&node).await }), waker))
        };
        let mut tasks: Vec<_> = (0..self.ranks).map(task).collect();
        let mut results = BTreeMap::new();

        while results.len() < tasks.len() {
            let next = next_turn(&mut network.borrow_mut(), &runnable);
            if network.borrow().now > Instant::ZERO + self.time_limit {
                let hung: Vec<_> =
                    (0..tasks.len()).filter(|rank| !results.contains_key(rank)).collect();
                panic!(
                    "ranks {hung:?} still wait after {:?} of virtual time, with seed {}",
                    self.time_limit, self.seed
                );
            }
            if let Some(rank) = next
                && let Some((task, waker)) = &mut tasks[rank]
                && let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(waker))
            {
                results.insert(rank, result);
                tasks[rank] = None;
            }
        }
        results.into_values().collect()
    }

    fn node(&self, rank: Rank, network: &Rc<RefCell<Network>>) -> Node {
        let limits = self.special_limits.get(&rank).unwrap_or(&self.limits);
        let seed = network.borrow_mut().random.u64(..);
        let mut config = Config::new(rank, self.ranks, Key::new([0; 32]), seed);
        (self.configure)(&mut config);
        let link = MemoryLink::new(network.clone(), rank.index());
        match Engine::new(config, link, HeapStorage::new(limits, self.ranks as usize)) {
            Ok(engine) => Local::new(engine, HeapScratch::new(limits)),
            Err(error) => panic!("cannot simulate rank {rank}: {error}"),
        }
    }
}

/// Picks a rank that can run. If there is none, moves the clock on to the next alarm.
fn next_turn(network: &mut Network, runnable: &Mutex<Vec<usize>>) -> Option<usize> {
    network.now = network.now + TURN;
    network.ring_alarms();
    let mut runnable = runnable.lock().unwrap_or_else(PoisonError::into_inner);
    if runnable.is_empty() {
        network.now = network.first_alarm;
        return None;
    }
    let pick = network.random.usize(..runnable.len());
    Some(runnable.swap_remove(pick))
}

struct Turn {
    rank: usize,
    runnable: Arc<Mutex<Vec<usize>>>,
}

impl Wake for Turn {
    fn wake(self: Arc<Self>) {
        let mut runnable = self.runnable.lock().unwrap_or_else(PoisonError::into_inner);
        if !runnable.contains(&self.rank) {
            runnable.push(self.rank);
        }
    }
}
