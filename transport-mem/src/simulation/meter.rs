//! Counting what a program sends.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::task::{Context, Poll, Waker};

use convoke_core::internals::{
    self, Arrival, Caller, Condition, Endpoint, Intent, Machine, Outgoing, Part, Ticket, Wanted,
};
use convoke_core::transport::Scratch;
use convoke_core::{Instant, Rank, Result};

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
}

/// Sender, receiver, context and tag. Messages that agree in those are received in order.
type Lane = (Rank, Rank, internals::Context, u32);

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) traffic: Traffic,
    /// The round of each message that has not been received, and its ticket while it has one.
    unreceived: HashMap<Lane, VecDeque<(u64, Ticket)>>,
}

impl Ledger {
    fn remove(&mut self, lane: Lane, test: impl Fn(Ticket) -> bool) -> Option<u64> {
        let messages = self.unreceived.get_mut(&lane)?;
        let (round, _) = messages.remove(messages.iter().position(|message| test(message.1))?)?;
        if messages.is_empty() {
            self.unreceived.remove(&lane);
        }
        Some(round)
    }
}

/// An endpoint in front of another.
pub(super) struct Meter<'a> {
    inner: &'a dyn Endpoint,
    rank: Rank,
    ledger: &'a RefCell<Ledger>,
    /// The latest round of which this rank has received a message.
    round: Cell<u64>,
    /// The same, with what has come in this turn. A send that is joined with a receive does not
    /// depend on it.
    next_round: Cell<u64>,
    sending: RefCell<HashMap<u32, Lane>>,
}

impl<'a> Meter<'a> {
    pub(super) fn new(inner: &'a dyn Endpoint, rank: Rank, ledger: &'a RefCell<Ledger>) -> Self {
        Self {
            inner,
            rank,
            ledger,
            round: Cell::new(0),
            next_round: Cell::new(0),
            sending: RefCell::default(),
        }
    }

    /// The send that had this entry has ended. Unless it `succeeded`, it will not be received.
    fn close(&self, id: u32, succeeded: bool) {
        let Some(lane) = self.sending.borrow_mut().remove(&id) else { return };
        let (mut ledger, ticket) = (self.ledger.borrow_mut(), Ticket::Started(id));
        if !succeeded {
            ledger.remove(lane, |other| other == ticket);
        }
        let messages = ledger.unreceived.get_mut(&lane).into_iter().flatten();
        messages
            .filter(|message| message.1 == ticket)
            .for_each(|message| message.1 = Ticket::Finished);
    }
}

impl Endpoint for Meter<'_> {
    fn send(
        &self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        let (before, outcome) = (*ticket, self.inner.send(ticket, outgoing, part, caller));
        let lane = (self.rank, outgoing.to, outgoing.envelope.context, outgoing.envelope.tag);
        match (before, outcome) {
            (Ticket::Started(id), Poll::Ready(result)) => self.close(id, result.is_ok()),
            (Ticket::Unstarted, Poll::Pending | Poll::Ready(Ok(()))) => {
                let message = (self.round.get() + 1, *ticket);
                self.ledger.borrow_mut().unreceived.entry(lane).or_default().push_back(message);
                if let Ticket::Started(id) = *ticket {
                    self.sending.borrow_mut().insert(id, lane);
                }
            }
            _ => {}
        }
        outcome
    }

    fn receive(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let outcome = self.inner.receive(ticket, wanted, buffer, caller);
        if let Poll::Ready(Ok(Arrival { source, envelope, taken: true })) = outcome {
            let mut ledger = self.ledger.borrow_mut();
            let round =
                ledger.remove((source, self.rank, envelope.context, envelope.tag), |_| true);
            self.next_round.update(|latest| latest.max(round.unwrap_or(1)));
            if envelope.context.is_collective() {
                // It takes many rounds in a turn, and starts each with its sends.
                self.round.set(self.next_round.get());
            }
            let Traffic { messages, bytes, rounds } = ledger.traffic;
            let rounds = rounds.max(self.next_round.get());
            ledger.traffic =
                Traffic { messages: messages + 1, bytes: bytes + envelope.len, rounds };
        }
        outcome
    }

    fn withdraw(&self, id: u32) {
        self.close(id, false);
        self.inner.withdraw(id);
    }

    fn probe(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        intent: Intent,
        caller: Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        self.inner.probe(ticket, wanted, intent, caller)
    }

    fn wait_for(
        &self,
        ticket: &mut Ticket,
        condition: Condition,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        self.inner.wait_for(ticket, condition, caller)
    }

    fn sent(&self, id: u32) -> u64 {
        self.inner.sent(id)
    }

    fn matched_len(&self, id: u32) -> Option<u64> {
        self.inner.matched_len(id)
    }

    fn take_woken(&self, group: usize, indices: &mut [usize]) -> usize {
        self.inner.take_woken(group, indices)
    }

    fn now(&self) -> Instant {
        self.inner.now()
    }

    fn pump(&self) -> bool {
        self.inner.pump()
    }

    fn settle(&self) {
        self.round.set(self.next_round.get());
        self.inner.settle();
    }

    fn with_machine(&self, action: &mut dyn FnMut(&mut Machine<'_>)) {
        self.inner.with_machine(action);
    }

    fn keep_served(&self, waker: &Waker) {
        self.inner.keep_served(waker);
    }

    fn blocks(&self) -> &dyn Scratch {
        self.inner.blocks()
    }

    fn block_until(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        self.inner.block_until(poll)
    }
}
