//! Finding ranks that disagree on a collective, and ending collectives that cannot complete.
//!
//! Collectives are numbered in each communicator, and every message of one carries its number and
//! its sender's [`Call`]. Ranks that disagree are found in one of three ways:
//!
//! - a message meets a different call of the same number, present or remembered;
//! - no message flows, and a rank that has waited a while sends its peer a `Check`;
//! - a message is left over when the job ends.
//!
//! The communicator is then *spoiled* from that number on, and every peer is told why.

use super::channel::Standing;
use super::slot::Fault;
use super::{Blame, Machine, Stage};
use crate::wire::frame::{Context, Envelope, Frame, Spoilage};
use crate::{Call, Cause, Error, Rank, Result, Tag};

/// The number of the barrier that ends a job. The first is the roll call, held or not.
const LAST_BARRIER: u32 = 2;

pub(super) struct Audit {
    /// The entry of the latest collective.
    pub(super) newest: u32,
    /// A message may have come for a collective that had not begun.
    early_mail: bool,
}

impl Audit {
    pub(super) const NEW: Self = Self { newest: 0, early_mail: false };
}

/// Numbers wrap round.
fn is_at_or_after(number: u32, other: u32) -> bool {
    number.wrapping_sub(other) as i32 >= 0
}

impl Machine<'_> {
    fn spoiled(&self, context: Context) -> Option<(u32, Spoilage)> {
        self.sequence(context)?.spoiled
    }

    fn latest(&self, context: Context) -> Option<u32> {
        self.sequence(context).map(|sequence| sequence.latest)
    }

    fn mark_reported(&mut self, context: Context) {
        self.sequence_mut(context).into_iter().for_each(|sequence| sequence.reported = true);
    }

    /// Why the communicator can run no more collectives, if that is so.
    pub(super) fn spoilage(&self, context: Context) -> Option<Error> {
        let (number, why) = self.spoiled(context)?;
        Some(match why {
            Spoilage::Lost { rank, cause } => Error::Lost { rank, cause },
            Spoilage::Abandoned { rank } => Error::Abandoned { rank, number },
            Spoilage::Mismatch { rank, call, other, other_call } => {
                Error::Mismatch { number, rank, call, other, other_call }
            }
        })
    }

    pub(super) fn is_spoiled(&self, context: Context, number: u32) -> bool {
        let spoiled = self.spoiled(context);
        spoiled.is_some_and(|(from, _)| is_at_or_after(number, from))
    }

    /// Fails if collective `number` cannot complete.
    #[inline]
    fn check_collective(&mut self, context: Context, number: u32) -> Result<()> {
        if !self.is_spoiled(context, number) {
            return Ok(());
        }
        self.mark_reported(context);
        self.spoilage(context).map_or(Ok(()), |error| Err(self.report(error)))
    }

    pub(super) fn next_collective(&self, context: Context) -> u32 {
        self.latest(context).unwrap_or(0).wrapping_add(1)
    }

    /// Gives a collective its number.
    #[inline]
    pub(crate) fn begin_collective(&mut self, context: Context, call: Call) -> Result<u32> {
        let number = self.next_collective(context);
        self.check_collective(context, number)?;
        self.record(context, number, call)?;
        self.sequence_mut(context).into_iter().for_each(|sequence| sequence.latest = number);
        if core::mem::take(&mut self.state.audit.early_mail) {
            self.inspect_mail(context);
        }
        Ok(number)
    }

    /// Gives a run of a graph algorithm its tag.
    pub(crate) fn begin_run(&mut self, context: Context, halts: bool) -> Tag {
        let runs = self.sequence_mut(context).map_or(0, |sequence| {
            sequence.runs = sequence.runs.wrapping_add(1);
            sequence.runs
        });
        Tag(runs << 1 | u32::from(!halts))
    }

    /// Ends a collective that has failed, and returns the error to report: the first cause, if the
    /// failure is only a consequence.
    pub(crate) fn fail_collective(&mut self, context: Context, number: u32, error: Error) -> Error {
        if context.is_for_subset() {
            return self.end_among(context, number, Some(error)).err().unwrap_or(error);
        }
        self.set_running(context, number, false);
        if let Err(cause) = self.check_collective(context, number) {
            return cause;
        }
        let (why, error) = match error {
            Error::Lost { rank, cause } => (Spoilage::Lost { rank, cause }, error),
            Error::Cancelled { rank } => {
                (Spoilage::Abandoned { rank }, Error::Abandoned { rank, number })
            }
            Error::Shrinking { rank } => (Spoilage::Abandoned { rank }, error),
            Error::Mismatch { rank, call, other, other_call, .. } => {
                (Spoilage::Mismatch { rank, call, other, other_call }, error)
            }
            _ => (Spoilage::Abandoned { rank: self.rank() }, error),
        };
        self.spoil(context, number, why);
        self.mark_reported(context);
        error
    }

    /// Looks at a message as it arrives.
    #[inline]
    pub(super) fn inspect(&mut self, source: u32, envelope: &Envelope) -> Result<(), Cause> {
        if envelope.context.is_collective() {
            self.compare_message(source, envelope);
        } else if !envelope.len.is_multiple_of(envelope.call.element.size() as u64) {
            return Err(Cause::Garbled);
        }
        Ok(())
    }

    /// Whether this rank may still begin collective `number`.
    fn is_ahead(&mut self, context: Context, number: u32) -> bool {
        let may_begin = self.state.stage < Stage::Finished || context == Context::JOB.collective();
        let is_later = |latest| !is_at_or_after(latest, number);
        may_begin && self.latest(context).map_or_else(|| !self.is_gone(context), is_later)
    }

    fn compare_message(&mut self, source: u32, &Envelope { context, tag, call, .. }: &Envelope) {
        if self.is_ahead(context, tag) {
            self.state.audit.early_mail = true;
        } else if !self.compare(context, tag, source, call) {
            self.disagree(context, tag, source, call, None);
        }
    }

    /// Compares the oldest message of a collective in each inbox.
    fn inspect_mail(&mut self, context: Context) {
        for id in self.channel_ids() {
            if self.channel(id).inbox.is_empty() {
                continue;
            }
            // Others may be behind the one that is compared.
            self.state.audit.early_mail = true;
            if let Some((_, record)) = self.oldest_message(id, (context, None), |_| true) {
                let source = self.channel(id).peer;
                self.compare_message(source, &record.envelope);
            }
        }
    }

    /// Compares a peer's call with ours. Returns whether we still know ours.
    fn compare(&mut self, context: Context, number: u32, peer: u32, theirs: Call) -> bool {
        let mine = match self.latest(context).is_none_or(|latest| is_at_or_after(latest, number)) {
            true => self.recall(context, number).map(|entry| entry.call),
            false => Some(Call::NONE),
        };
        if mine.is_some_and(|mine| mine != theirs) {
            self.disagree(context, number, peer, theirs, mine);
        }
        mine.is_some()
    }

    fn disagree(
        &mut self,
        context: Context,
        number: u32,
        peer: u32,
        call: Call,
        mine: Option<Call>,
    ) {
        let why =
            Spoilage::Mismatch { rank: Rank(peer), call, other: self.rank(), other_call: mine };
        self.spoil(context, number, why);
    }

    /// These frames are dropped when there is no room, since the peer goes on checking.
    pub(super) fn on_check(&mut self, channel: u32, context: Context, number: u32, call: Call) {
        let peer = self.channel(channel).peer;
        let spoiled = |number, why| Frame::Spoiled { context, number, why };
        let reply = match self.spoiled(context) {
            // It must not overtake the frame that ends the peer's wait.
            _ if self.channel(channel).outbox.first().is_some() => return,
            _ if context.is_for_subset() => match self.failure_among(context, number) {
                Some(why) => spoiled(number, why),
                None => return,
            },
            Some((from, why)) if is_at_or_after(number, from) => spoiled(from, why),
            _ if self.is_ahead(context, number) => return,
            _ if self.sequence(context).is_none() => {
                let (rank, other) = (Rank(peer), self.rank());
                let mine = self.recall(context, number).map(|entry| entry.call);
                match mine.filter(|&mine| mine != call) {
                    None => spoiled(number, Spoilage::Abandoned { rank: other }),
                    other_call => {
                        spoiled(number, Spoilage::Mismatch { rank, call, other, other_call })
                    }
                }
            }
            _ if self.compare(context, number, peer, call) => return,
            _ => Frame::Forgotten { context, number },
        };
        self.pipe(channel).put(reply);
        self.mark_dirty(channel);
    }

    pub(super) fn on_forgotten(&mut self, channel: u32, context: Context, number: u32) {
        let peer = self.channel(channel).peer;
        let stuck = self.slots[..self.state.unused as usize].iter().find(|slot| {
            slot.is_unmatched()
                && slot.peer == peer
                && slot.envelope.is_selected_by(context, Some(number))
        });
        if let Some(call) = stuck.map(|slot| slot.envelope.call) {
            let why =
                Spoilage::Mismatch { rank: self.rank(), call, other: Rank(peer), other_call: None };
            self.spoil(context, number, why);
        }
    }

    pub(super) fn on_spoiled(&mut self, context: Context, number: u32, why: Spoilage) {
        if context.is_for_subset() {
            return self.on_failure_among(context, number, why);
        }
        self.spoil(context.collective(), number, why);
        // Where not every peer may be dialled, there is no other way to learn of a loss.
        if let Spoilage::Lost { rank, cause } = why
            && self.state.few_peers
            && !self.has_shrunk()
            && self.peers.get(rank.index()).is_some_and(|peer| peer.standing == Standing::Idle)
        {
            self.lose(rank.0, cause);
        }
    }

    /// The job cannot end well without `rank`.
    pub(super) fn doom_job(&mut self, rank: Rank, cause: Cause) {
        self.spoil(Context::JOB.collective(), LAST_BARRIER, Spoilage::Lost { rank, cause });
    }

    /// No communicator can begin another collective.
    pub(super) fn spoil_all(&mut self, why: Spoilage) {
        for index in 0..=self.state.communicators.unused {
            if let Some(context) = self.context_at(index) {
                self.spoil(context, self.next_collective(context), why);
            }
        }
    }

    fn spoil(&mut self, context: Context, number: u32, why: Spoilage) {
        let is_new = !self.is_spoiled(context, number);
        // Of a communicator that has been dropped, what is left over tells at the end.
        let Some(sequence) = self.sequence_mut(context).filter(|_| is_new) else { return };
        sequence.spoiled = Some((number, why));
        match why {
            Spoilage::Abandoned { rank } if rank == self.rank() => self.note_fault(Blame::Own),
            Spoilage::Abandoned { .. } | Spoilage::Lost { .. } => self.note_fault(Blame::Peers),
            Spoilage::Mismatch { .. } => {}
        }
        self.tell(Frame::Spoiled { context, number, why }, &|_| true);
        self.fail_all(Fault::Spoiled, &|slot| {
            slot.envelope.context == context && is_at_or_after(slot.envelope.tag, number)
        });
    }

    /// A disagreement that the program has not been told of. Only now has every message arrived.
    pub(super) fn final_audit(&mut self) -> Result<()> {
        for index in 0..=self.state.communicators.unused {
            let Some(context) = self.context_at(index) else { continue };
            self.inspect_mail(context);
            if let Some(error @ Error::Mismatch { .. }) = self.spoilage(context)
                && self.sequence(context).is_some_and(|sequence| !sequence.reported)
            {
                return Err(error);
            }
        }
        let is_orphan = |machine: &Self, context: Context| {
            context.is_collective() && machine.sequence(context).is_none()
        };
        for id in self.channel_ids() {
            if let Some(Envelope { context, tag: number, call, .. }) =
                self.left_over(id, &is_orphan)
            {
                let (rank, other) = (Rank(self.channel(id).peer), self.rank());
                return Err(match self.recall(context, number).map(|entry| entry.call) {
                    None => Error::Abandoned { rank: other, number },
                    other_call => Error::Mismatch { number, rank, call, other, other_call },
                });
            }
        }
        Ok(())
    }

    /// The oldest message from a channel whose context `counts`, and that no known failure excuses.
    pub(super) fn left_over(
        &mut self,
        id: u32,
        counts: &dyn Fn(&Self, Context) -> bool,
    ) -> Option<Envelope> {
        let mut from = 0;
        loop {
            let (at, record) = self.inbox(id).find_from(from, |r| !r.envelope.is_perishable())?;
            let Envelope { context, tag, .. } = record.envelope;
            if counts(self, context) && !self.calls.iter().any(|entry| entry.excuses(context, tag))
            {
                return Some(record.envelope);
            }
            from = at + record.cost() as u32;
        }
    }
}
