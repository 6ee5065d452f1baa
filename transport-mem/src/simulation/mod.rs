//! Setting up a simulated job, and taking turns between its ranks.

#[cfg(feature = "proptest")]
mod conditions;
mod link;
mod meter;
mod network;
mod route;
mod turns;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use convoke_core::internals::{Executor, Observed, Owned, owning};
use convoke_core::transport::{Config, Engine, Local};
use convoke_core::{Cause, Comm, Error, Instant, Key, Rank, job};
use convoke_heap::{HeapScratch, HeapStorage, Limits};

#[cfg(feature = "proptest")]
pub use self::conditions::Conditions;
pub use self::link::MemoryLink;
pub use self::meter::Traffic;
use self::meter::{Meter, TrafficLog};
use self::network::Network;
use self::route::{Partition, Routes};
use self::turns::Event;

/// The driver of a simulated rank.
pub type MemoryDriver = Local<MemoryLink, HeapStorage, HeapScratch>;

/// A job whose ranks all run in the calling thread, in an order that a seed decides.
#[derive(Clone)]
#[must_use = "a simulation does nothing until it is run"]
pub struct Simulation {
    ranks: u32,
    seed: u64,
    limits: Limits,
    special_limits: BTreeMap<Rank, Limits>,
    routes: Routes,
    events: BTreeSet<(Instant, Rank, Event)>,
    restart_pause: Option<Duration>,
    clocks_wrap: bool,
    configure: Rc<dyn Fn(&mut Config)>,
    hosts: Rc<dyn Fn(Rank) -> u32>,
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
            routes: Routes {
                capacity: 64 << 10,
                latency: Duration::ZERO,
                bandwidth: None,
                special_bandwidths: BTreeMap::new(),
                partitions: Vec::new(),
            },
            events: BTreeSet::new(),
            restart_pause: None,
            clocks_wrap: false,
            configure: Rc::new(|_| ()),
            hosts: Rc::new(|rank| rank.0),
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
    #[track_caller]
    pub fn limits_of(mut self, rank: Rank, limits: Limits) -> Self {
        self.special_limits.insert(self.member(rank), limits);
        self
    }

    /// The bytes that can be on their way in each direction of a connection: at least 1, and
    /// 64 KiB unless set.
    pub fn link_capacity(mut self, bytes: usize) -> Self {
        self.routes.capacity = bytes.max(1);
        self
    }

    /// How long a byte takes from one rank to another: no time, unless set. A connection moves at
    /// most its capacity in that time.
    pub fn latency(mut self, latency: Duration) -> Self {
        self.routes.latency = latency;
        self
    }

    /// The bytes a second that each rank can send, to all its peers together: at least 1, and any
    /// number unless set.
    pub fn bandwidth(mut self, bytes_per_second: u64) -> Self {
        self.routes.bandwidth = Some(bytes_per_second.max(1));
        self
    }

    /// The same for one rank, as for a slow link.
    #[track_caller]
    pub fn bandwidth_of(mut self, rank: Rank, bytes_per_second: u64) -> Self {
        self.routes.special_bandwidths.insert(self.member(rank).index(), bytes_per_second.max(1));
        self
    }

    /// Cuts `ranks` off from the others `during` that time, counted from the simulation's start.
    /// What they send each other meanwhile arrives afterwards, as over TCP.
    #[track_caller]
    pub fn partition(
        mut self,
        ranks: impl IntoIterator<Item = Rank>,
        during: Range<Duration>,
    ) -> Self {
        let side = ranks.into_iter().map(|rank| self.member(rank).index()).collect();
        let during = Instant::ZERO + during.start..Instant::ZERO + during.end;
        self.routes.partitions.push(Partition { side, during });
        self
    }

    /// Kills `rank` at that time, unless it has ended. Its connections close, and its own result is
    /// the error that its peers get.
    #[track_caller]
    pub fn crash(mut self, rank: Rank, at: Duration) -> Self {
        self.events.insert((Instant::ZERO + at, self.member(rank), Event::Crash));
        self
    }

    /// Takes the power from `rank` `during` that time, so that it closes nothing. It then runs the program
    /// anew, for which that needs [`run_or_rejoin`](Self::run_or_rejoin).
    #[track_caller]
    pub fn reset(mut self, rank: Rank, during: Range<Duration>) -> Self {
        let (rank, [start, end]) =
            (self.member(rank), [during.start, during.end].map(|it| Instant::ZERO + it));
        self.events.extend([(start, rank, Event::Off), (end.max(start), rank, Event::On)]);
        self
    }

    /// A rank that fails runs the program anew after this `pause`, as firmware does.
    pub fn restart_after(self, pause: Duration) -> Self {
        Self { restart_pause: Some(pause), ..self }
    }

    /// Each rank's clock is a 32-bit count of milliseconds, as on many boards, behind an
    /// [`Uptime`](convoke_core::transport::Uptime). The clocks then agree only up to whole laps of that.
    pub fn wrapping_clocks(self) -> Self {
        Self { clocks_wrap: true, ..self }
    }

    #[track_caller]
    fn member(&self, rank: Rank) -> Rank {
        assert!(rank.0 < self.ranks, "there is no rank {rank} in a job of {}", self.ranks);
        rank
    }

    /// Changes each rank's settings before it starts: its liveness time, say, or its key.
    pub fn configure(self, configure: impl Fn(&mut Config) + 'static) -> Self {
        Self { configure: Rc::new(configure), ..self }
    }

    /// Which ranks share a host, for collectives and for a grid that reorders: none, unless set. It changes no delay.
    pub fn hosts(self, host: impl Fn(Rank) -> u32 + 'static) -> Self {
        Self { hosts: Rc::new(host), ..self }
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
        self.take_turns(
            async |node| job::run(&**node, keeping(node, &program)).await,
            crashed,
            Result::is_err,
        )
    }

    /// Like [`run`](Self::run), in a job that a rank can [rejoin](job::start_or_rejoin). A rank's result is that
    /// of its last life.
    pub fn run_or_rejoin<T, E: From<Error>>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
    ) -> Vec<Result<T, E>> {
        self.take_turns(
            async |node| job::run_or_rejoin(&**node, keeping(node, &program)).await,
            crashed,
            Result::is_err,
        )
    }

    /// Like [`run`](Self::run), and counts what the ranks receive.
    pub fn measure<T, E: From<Error>>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
    ) -> (Vec<Result<T, E>>, Traffic) {
        let traffic_log = Rc::new(RefCell::new(TrafficLog::new(
            (0..self.ranks).map(|rank| (self.hosts)(Rank(rank))).collect(),
        )));
        let body = async |node: &Rc<MemoryDriver>| {
            let metered = async |world: &Comm<'_>| {
                let meter = Observed {
                    inner: node.clone(),
                    observer: Meter::new(world.rank(), traffic_log.clone()),
                };
                program(&owning(world, Owned::on_this_thread(Rc::new(meter)))).await
            };
            job::run(&**node, metered).await
        };
        (self.take_turns(body, crashed, Result::is_err), traffic_log.take().traffic)
    }

    /// Like [`run`](Self::run), but `body` gets the bare driver, and itself
    /// [starts](job::start) and [finishes](job::finish) the job. It crashes by returning without
    /// finishing, and not by [`crash`](Self::crash).
    pub fn run_drivers<R>(&self, body: impl AsyncFn(&MemoryDriver) -> R) -> Vec<R> {
        self.take_turns(
            async |node| body(node).await,
            |rank| panic!("`run_drivers` has no result to give for rank {rank}'s crash"),
            |_| false,
        )
    }

    fn node(&self, rank: Rank, network: &Rc<RefCell<Network>>, waker: Waker) -> MemoryDriver {
        let limits = self.special_limits.get(&rank).unwrap_or(&self.limits);
        let seed = network.borrow_mut().random.u64(..);
        let mut config = Config::new(rank, self.ranks, Key::new([0; 32]), seed);
        (self.configure)(&mut config);
        let link =
            MemoryLink::new(network.clone(), rank.index(), self.hosts.clone(), self.clocks_wrap);
        match Engine::new(config, link, HeapStorage::new(limits, self.ranks as usize)) {
            Ok(engine) => {
                Local::new(engine, HeapScratch::new(limits)).with_executor(Executor::new(waker))
            }
            Err(error) => panic!("cannot simulate rank {rank}: {error}"),
        }
    }
}

/// The same `program`, on a communicator that keeps its `node`, as requests need.
fn keeping<R>(
    node: &Rc<MemoryDriver>,
    program: impl AsyncFn(&Comm<'_>) -> R,
) -> impl AsyncFnOnce(&Comm<'_>) -> R {
    async move |world| program(&owning(world, endpoint(node))).await
}

/// It is not generic, so the engine's inlined parts are compiled with this crate and not with each test.
fn endpoint(node: &Rc<MemoryDriver>) -> Owned {
    Owned::on_this_thread(node.clone())
}

fn crashed<T, E: From<Error>>(rank: Rank) -> Result<T, E> {
    Err(Error::Lost { rank, cause: Cause::Closed }.into())
}
