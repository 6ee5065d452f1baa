//! The conductor's sends, receives and timer.
//!
//! It always has a receive posted for every rank, and never waits for a send. So a worker that waits for it never waits long.

use core::cell::Cell;
use core::task::Poll;

use super::rank_table::{RankEntry, RankState, Stamp};
use super::{Conductor, Tables};
use crate::flow::buffer::encode;
use crate::flow::control::{Answer, Request};
use crate::flow::message::label;
use crate::flow::messenger::{Messenger, ShortMessage, Topic, is_peers};
use crate::flow::problem::Fault;
use crate::flow::{Buffer, Problem};
use crate::operations::Claim;
use crate::operations::CommPort;
use crate::vocabulary::{Caller, Handle};
use crate::{Any, Error, Instant, Rank, Result, Source};

/// How often one poll goes round the ranks.
const SWEEPS: usize = 32;

enum Failure {
    Flow(Fault),
    Own(Error),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Flow(fault)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}

/// It cancels what its ranks have started.
struct RankTable<'a, B>(&'a Messenger<'a>, &'a mut [RankEntry<B>]);

impl<B> RankTable<'_, B> {
    fn cancel(&mut self) {
        for handle in
            self.1.iter_mut().flat_map(|entry| [&mut entry.mail.sending, &mut entry.mail.receiving])
        {
            self.0.comm.endpoint.withdraw(handle);
            *handle = Handle::Unstarted;
        }
    }
}

impl<B> Drop for RankTable<'_, B> {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// Runs the flow to its end, or until this rank `has_left` it, and then tells every other.
pub(in crate::flow) async fn conduct<B: Buffer>(
    messenger: &Messenger<'_>,
    tables: Tables<'_, B>,
    has_left: &Cell<bool>,
) -> Result<()> {
    let ranks = tables
        .ranks
        .get_mut(..messenger.comm.size())
        .ok_or(messenger.error(Problem::FewEntries.into()));
    let mut rank_table = RankTable(messenger, ranks.unwrap_or_default());
    rank_table.1.fill_with(RankEntry::default);
    let conductor = match rank_table.1.is_empty() {
        true => Err(Problem::FewEntries.into()),
        false => Conductor::new(
            messenger.flow,
            Tables { ranks: &mut *rank_table.1, items: tables.items },
        ),
    };
    let ended = match conductor {
        Ok(conductor) => {
            let claim = || Claim::new(&messenger.comm.endpoint);
            let (request, answer, alarm) = (ShortMessage::new(), B::default(), Instant::NEVER);
            let mut driver = Driver {
                messenger,
                conductor,
                request,
                answer,
                requester: None,
                askers: Any.into(),
                request_claim: claim(),
                timer: claim(),
                alarm,
            };
            messenger
                .drive(|caller| match has_left.get() {
                    true => Poll::Ready(Ok(Err(Failure::Flow(Problem::ConductorFailed.into())))),
                    false => driver.poll(caller).map(Ok),
                })
                .await?
        }
        Err(fault) => Err(fault.into()),
    };
    rank_table.cancel();
    let (fault, outcome) = match ended {
        Ok(()) => (None, Ok(())),
        Err(Failure::Flow(fault)) => (Some(fault), Err(messenger.error(fault))),
        Err(Failure::Own(error)) => (Some(Problem::ConductorFailed.into()), Err(error)),
    };
    let mut short = ShortMessage::new();
    label(&mut short, &fault).map_err(|problem| messenger.error(problem.into()))?;
    for rank in messenger.comm.ranks().filter(|&rank| rank != messenger.comm.rank) {
        match messenger.send(rank, Topic::Stop, &short).await {
            Err(error) if !is_peers(&error) => return outcome.and(Err(error)),
            _ => {}
        }
    }
    outcome
}

/// Whose request is being served.
#[derive(Clone, Copy)]
struct Requester {
    rank: Rank,
    serial: u8,
    is_second: bool,
}

struct Driver<'a, B> {
    messenger: &'a Messenger<'a>,
    conductor: Conductor<'a, B>,
    request: ShortMessage,
    /// Empty until it is ready.
    answer: B,
    requester: Option<Requester>,
    /// Any rank, until this one is the last.
    askers: Source,
    /// The receive of a request, or the send of its answer.
    request_claim: Claim<CommPort<'a>>,
    timer: Claim<CommPort<'a>>,
    alarm: Instant,
}

impl<B: Buffer> Driver<'_, B> {
    fn poll(&mut self, caller: &Caller<'_>) -> Poll<Result<(), Failure>> {
        for _ in 0..SWEEPS {
            let mut has_moved = self.ring(caller)?;
            for rank in 0..self.conductor.ranks.len() {
                has_moved |= self.listen(rank, caller)? | self.speak(rank, caller)?;
            }
            has_moved |= self.conductor.has_started && self.serve(caller)?;
            if !has_moved {
                return Poll::Pending;
            }
            self.look_at_clock();
            if self.conductor.step()? {
                return Poll::Ready(Ok(()));
            }
            if let Some(outcome) = self.conductor.rewire() {
                self.reply(outcome);
                self.conductor.step()?;
            }
        }
        caller.waker.wake_by_ref();
        Poll::Pending
    }

    fn look_at_clock(&mut self) {
        self.conductor
            .set_time(Stamp { at: self.messenger.comm.now(), away: self.messenger.away.get() });
    }

    /// Like the next three, it returns whether anything has happened.
    fn ring(&mut self, caller: &Caller<'_>) -> Result<bool> {
        let due = self.conductor.poll_at();
        // One that rings early does no harm.
        if due < self.alarm || due == Instant::NEVER {
            self.timer.cancel();
            (self.timer.handle, self.alarm) = (Handle::Unstarted, due);
        }
        let has_rung = self.alarm != Instant::NEVER
            && self
                .messenger
                .comm
                .endpoint
                .sleep(&mut self.timer.handle, self.alarm.max(Instant::from_nanos(1)), caller)?
                .is_ready();
        self.alarm = if has_rung { Instant::NEVER } else { self.alarm };
        Ok(has_rung)
    }

    fn listen(&mut self, rank: usize, caller: &Caller<'_>) -> Result<bool, Failure> {
        let RankEntry { mail, standing: RankState::Awaited | RankState::Present, .. } =
            &mut self.conductor.ranks[rank]
        else {
            return Ok(false);
        };
        match self.messenger.poll_receive(
            (&mut mail.receiving, caller),
            Rank(rank as u32).into(),
            Topic::Note,
            &mut mail.inbox,
        ) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Ok(_)) => {
                let inbox = core::mem::take(&mut mail.inbox);
                self.look_at_clock();
                self.conductor.hear(rank, &inbox)?;
                self.conductor.ranks[rank].mail.inbox = inbox;
            }
            Poll::Ready(Err(Error::TooLong { .. })) => {
                return Err(Fault::from(Problem::TooLong)
                    .at(self.messenger.comm.rank.index())
                    .into());
            }
            Poll::Ready(Err(error)) if is_peers(&error) => self.conductor.lose(rank)?,
            Poll::Ready(Err(error)) => return Err(error.into()),
        }
        Ok(true)
    }

    fn speak(&mut self, rank: usize, caller: &Caller<'_>) -> Result<bool, Failure> {
        let mail = &mut self.conductor.ranks[rank].mail;
        if mail.outbox.is_empty() {
            return Ok(false);
        }
        match self.messenger.poll_send(
            (&mut mail.sending, caller),
            Rank(rank as u32),
            Topic::Order,
            &mail.outbox,
        ) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Err(error)) if !is_peers(&error) => return Err(error.into()),
            // A rank that is gone may have left results, so its loss is taken from the receive.
            Poll::Ready(_) => mail.outbox.resize(0),
        }
        Ok(true)
    }

    fn serve(&mut self, caller: &Caller<'_>) -> Result<bool> {
        let turn = (&mut self.request_claim.handle, caller);
        let outcome = match self.requester {
            None => self
                .messenger
                .poll_receive(turn, self.askers, Topic::Request, &mut self.request)
                .map_ok(Some),
            Some(_) if self.answer.is_empty() => return Ok(false),
            Some(requester) => self
                .messenger
                .poll_send(turn, requester.rank, Topic::Answer(requester.is_second), &self.answer)
                .map_ok(|()| None),
        };
        match outcome {
            Poll::Pending => return Ok(false),
            Poll::Ready(Err(Error::NoSender)) => self.askers = self.messenger.comm.rank.into(),
            Poll::Ready(Ok(Some(rank))) => self.take_request(rank),
            Poll::Ready(Err(error)) if !is_peers(&error) => return Err(error),
            Poll::Ready(_) => self.requester = None,
        }
        Ok(true)
    }

    fn take_request(&mut self, rank: Rank) {
        let short = core::mem::take(&mut self.request);
        let Ok(Request { serial, is_second, room, change }) = postcard::from_bytes(&short) else {
            return;
        };
        self.requester = Some(Requester { rank, serial, is_second });
        self.answer.resize(0);
        self.look_at_clock();
        let Some(change) = change else {
            self.reply(Ok(()));
            if self.conductor.report(&mut self.answer).is_err() || self.answer.len() > room as usize
            {
                self.reply(Err(Problem::TooLong.into()));
            }
            return;
        };
        let outcome = self.conductor.change(change);
        if self.conductor.rewiring.is_none() {
            self.reply(outcome);
        }
    }

    fn reply(&mut self, outcome: Result<(), Fault>) {
        if let Some(requester) = self.requester {
            self.answer.resize(0);
            // It fits in the smallest buffer.
            let _ = encode(&mut self.answer, &Answer::from((requester.serial, outcome.err())));
        }
    }
}
