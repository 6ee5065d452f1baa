//! Counting what a program sends.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::task::Poll;

use convoke_core::endpoint::{Arrival, Handle, Outgoing};
use convoke_core::internals::{self, Observer};
use convoke_core::{Rank, Result};

/// What a program's ranks have received, in collectives too. The protocol's own frames do not count,
/// nor do the start and the end of the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The messages.
    pub messages: u64,
    /// The bytes of their payloads.
    pub bytes: u64,
    /// The longest chain of them in which each was sent after the one before it was received.
    pub rounds: u64,
    /// The messages that went from one [host](super::Simulation::hosts) to another.
    pub network_messages: u64,
    /// The bytes of their payloads.
    pub network_bytes: u64,
}

/// Sender, receiver, context and tag. Messages that agree in those are received in order.
type Lane = (Rank, Rank, internals::Context, u32);

#[derive(Default)]
pub(super) struct TrafficLog {
    pub(super) traffic: Traffic,
    /// Each rank's.
    hosts: Vec<u32>,
    /// The round of each message that has not been received, and its handle while it has one.
    unreceived: HashMap<Lane, VecDeque<(u64, Handle)>>,
}

impl TrafficLog {
    pub(super) fn new(hosts: Vec<u32>) -> Self {
        Self { hosts, ..Self::default() }
    }

    fn remove(&mut self, lane: Lane, test: impl Fn(Handle) -> bool) -> Option<u64> {
        let messages = self.unreceived.get_mut(&lane)?;
        let (round, _) = messages.remove(messages.iter().position(|message| test(message.1))?)?;
        if messages.is_empty() {
            self.unreceived.remove(&lane);
        }
        Some(round)
    }
}

/// Keeps one rank's part of the traffic log.
pub(super) struct Meter {
    rank: Rank,
    traffic_log: Rc<RefCell<TrafficLog>>,
    /// The latest round of which this rank has received a message.
    round: Cell<u64>,
    /// The same, with what has come in this turn. A send that is joined with a receive does not
    /// depend on it.
    next_round: Cell<u64>,
    sending: RefCell<HashMap<u32, Lane>>,
}

impl Meter {
    pub(super) fn new(rank: Rank, traffic_log: Rc<RefCell<TrafficLog>>) -> Self {
        Self {
            rank,
            traffic_log,
            round: Cell::new(0),
            next_round: Cell::new(0),
            sending: RefCell::default(),
        }
    }

    /// The send that had this entry has ended. Unless it `succeeded`, it will not be received.
    fn close(&self, id: u32, succeeded: bool) {
        let Some(lane) = self.sending.borrow_mut().remove(&id) else { return };
        let (mut traffic_log, handle) = (self.traffic_log.borrow_mut(), Handle::Started(id));
        if !succeeded {
            traffic_log.remove(lane, |other| other == handle);
        }
        let messages = traffic_log.unreceived.get_mut(&lane).into_iter().flatten();
        messages
            .filter(|message| message.1 == handle)
            .for_each(|message| message.1 = Handle::Finished);
    }
}

impl Observer for Meter {
    fn sending(
        &self,
        [before, after]: [Handle; 2],
        outgoing: &Outgoing,
        outcome: Poll<Result<()>>,
    ) {
        let lane = (self.rank, outgoing.to, outgoing.envelope.context, outgoing.envelope.tag);
        match (before, outcome) {
            (Handle::Started(id), Poll::Ready(result)) => self.close(id, result.is_ok()),
            (Handle::Unstarted, Poll::Pending | Poll::Ready(Ok(()))) => {
                let message = (self.round.get() + 1, after);
                self.traffic_log
                    .borrow_mut()
                    .unreceived
                    .entry(lane)
                    .or_default()
                    .push_back(message);
                if let Handle::Started(id) = after {
                    self.sending.borrow_mut().insert(id, lane);
                }
            }
            _ => {}
        }
    }

    fn received(&self, &Arrival { source, envelope, .. }: &Arrival) {
        let mut traffic_log = self.traffic_log.borrow_mut();
        let round =
            traffic_log.remove((source, self.rank, envelope.context, envelope.tag), |_| true);
        self.next_round.update(|latest| latest.max(round.unwrap_or(1)));
        if envelope.context.is_collective() {
            // It takes many rounds in a turn, and starts each with its sends.
            self.round.set(self.next_round.get());
        }
        let TrafficLog { traffic, hosts, .. } = &mut *traffic_log;
        traffic.rounds = traffic.rounds.max(self.next_round.get());
        traffic.messages += 1;
        traffic.bytes += envelope.len;
        if hosts[source.index()] != hosts[self.rank.index()] {
            traffic.network_messages += 1;
            traffic.network_bytes += envelope.len;
        }
    }

    fn cancelled(&self, id: u32) {
        self.close(id, false);
    }

    fn flushed(&self) {
        self.round.set(self.next_round.get());
    }
}
