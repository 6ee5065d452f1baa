//! One rank's view of the simulated network.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use convoke_core::internals::{Ballot, Launcher};
use convoke_core::transport::{ChannelId, Idle, Incoming, Link, LinkError, Uptime};
use convoke_core::{Error, Instant, Rank, Result};

use super::network::{EndId, Network};

/// A rank that looks for news this often, with no other getting a turn, will do so for ever.
const SPIN_LIMIT: u32 = 1_000_000;
const MILLISECOND: u64 = 1_000_000;

/// The [`Link`] of a simulated rank. Dropping it is a crash.
pub struct MemoryLink {
    network: Rc<RefCell<Network>>,
    rank: usize,
    hosts: Rc<dyn Fn(Rank) -> u32>,
    ends: BTreeMap<ChannelId, EndId>,
    spins: u32,
    /// A board's clock, and how far that is behind the network's.
    counter: Option<(Uptime, Duration)>,
}

impl MemoryLink {
    pub(super) fn new(
        network: Rc<RefCell<Network>>,
        rank: usize,
        hosts: Rc<dyn Fn(Rank) -> u32>,
        wraps: bool,
    ) -> Self {
        let laps =
            Duration::from_millis((network.borrow().now.as_nanos() / MILLISECOND) >> 32 << 32);
        let counter = wraps.then_some((Uptime::new(1000), laps));
        Self { network, rank, hosts, ends: BTreeMap::new(), spins: 0, counter }
    }
}

impl Link for MemoryLink {
    fn now(&mut self) -> Instant {
        let now = self.network.borrow().now;
        self.counter
            .as_mut()
            .map_or(now, |(uptime, _)| uptime.now((now.as_nanos() / MILLISECOND) as u32))
    }

    fn refresh(&mut self) {
        self.spins += 1;
        assert!(
            self.spins < SPIN_LIMIT,
            "rank {} keeps polling without awaiting anything, so no other simulated rank can run: \
             put `world.sleep(..).await` in a loop that calls `test`",
            self.rank
        );
    }

    /// News comes in any order, and some is held back for a later turn.
    fn ready(&mut self) -> Option<ChannelId> {
        let Network { hosts, random, .. } = &mut *self.network.borrow_mut();
        let news = &mut hosts[self.rank].news;
        (!news.is_empty() && random.u8(..4) > 0)
            .then(|| news.swap_remove(random.usize(..news.len())))
    }

    fn poll_at(&self) -> Instant {
        if self.network.borrow().hosts[self.rank].news.is_empty() {
            Instant::NEVER
        } else {
            Instant::ZERO
        }
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        let end = self.network.borrow_mut().connect(self.rank, channel, peer.index())?;
        self.ends.insert(channel, end);
        Ok(())
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.network.borrow().hosts[self.rank].backlog.front().map(|_| Incoming::Stranger)
    }

    fn accept(&mut self, channel: ChannelId) {
        let mut network = self.network.borrow_mut();
        if let Some(end) = network.hosts[self.rank].backlog.pop_front() {
            network.attach(end, channel);
            self.ends.insert(channel, end);
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        self.network.borrow_mut().read(self.ends[&channel], buffers)
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        self.network.borrow_mut().write(self.ends[&channel], buffers)
    }

    fn is_private(&self, _: ChannelId) -> bool {
        true
    }

    fn host(&self, rank: Rank) -> u32 {
        (self.hosts)(rank)
    }

    fn launcher(&mut self) -> Option<&mut dyn Launcher> {
        Some(self)
    }

    fn close(&mut self, channel: ChannelId) {
        let end = self.ends.remove(&channel).expect("the engine closes only open channels");
        self.network.borrow_mut().close(end);
    }
}

/// It sees every rank end that does not lose its power, whatever partition there is.
impl Launcher for MemoryLink {
    fn record(&mut self, ballot: Ballot) {
        self.network.borrow_mut().hosts[self.rank].ballot = Some(ballot);
    }

    fn death(&mut self, rank: Rank, life: u32) -> Option<Ballot> {
        self.network.borrow().hosts[rank.index()].deaths.iter().copied().find(|it| it.is_of(life))
    }
}

impl Idle for MemoryLink {
    fn sleep(&mut self, _: Instant) -> Result<()> {
        Err(Error::Usage(
            "simulated ranks share one thread, so none can block: use .await, not .wait()",
        ))
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        self.spins = 0;
        let until = self.counter.map_or(until, |(_, behind)| {
            let nanos = until.as_nanos().checked_next_multiple_of(MILLISECOND);
            nanos.map_or(Instant::NEVER, Instant::from_nanos) + behind
        });
        let mut network = self.network.borrow_mut();
        network.first_alarm = network.first_alarm.min(until);
        let host = &mut network.hosts[self.rank];
        (host.alarm, host.waker) = (until, Some(waker.clone()));
    }
}

impl Drop for MemoryLink {
    fn drop(&mut self) {
        self.network.borrow_mut().shut_down(self.rank);
    }
}
