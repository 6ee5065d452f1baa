//! Messages that are lost, since their receive was dropped just as their send completed.
//!
//! The engines never get there by themselves: on wires with no delay, the sender hears of the drop before it commits. So
//! the checker turns that send's `Cancelled` into a success, and keeps the loss until a receive or a probe reports it.

use convoke_core::endpoint::Wanted;
use convoke_core::{Error, Rank, Tag};

use super::state::{OperationStage, Outcome, State};
use super::step::{Id, Ranks};

/// A lost message that no operation has reported.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub(super) message: Id,
    /// The first of its sender's operations to start after the send had completed. The loss is reported before any message
    /// from there on, and before or after an earlier one.
    pub(super) precedes: usize,
}

impl State {
    /// Whether a receive that is dropped with this message could lose it.
    pub(super) fn may_lose(&self, message: Id) -> bool {
        let send = self.get(message);
        send.stage != OperationStage::Gone && send.outcome.is_none() && !send.is_eager
    }

    /// What the send gives, now that its engine has given `outcome`.
    pub(super) fn commit(&mut self, send: Id, outcome: Outcome) -> Outcome {
        if !self.get(send).is_lost || !matches!(outcome, Err(Error::Cancelled { .. })) {
            return outcome;
        }
        self.lose(send, self.members[send.rank].operations.len());
        Ok(None)
    }

    /// The message's receiver learns that it is lost, and has no operation for it yet.
    pub(super) fn lose(&mut self, message: Id, precedes: usize) {
        let Some(to) = self.get(message).outgoing().map(|it| it.to.index()) else { return };
        let send = self.get_mut(message);
        (send.is_lost, send.seen_by) = (true, usize::MAX);
        self.has_lost_message = true;
        self.members[to].losses.push(Loss { message, precedes });
        self.effects.disturbs |= Ranks::only(to);

        // An engine keeps one loss for a later receive. Only the job's end reports a second.
        let posted = self.members[to].live().filter(|(_, it)| it.stage == OperationStage::Held);
        let is_awaited = |wanted| self.losses_for(to, wanted).next().is_some();
        if self.members[to].losses.len() > 1
            && !posted.filter_map(|(_, it)| it.wanted()).any(|(wanted, _)| is_awaited(wanted))
        {
            self.members[to].losses.pop();
            self.second_loss.get_or_insert(message);
        }
    }

    /// The losses that an operation of `rank` would report.
    pub(super) fn losses_for(&self, rank: usize, wanted: &Wanted) -> impl Iterator<Item = Loss> {
        self.members[rank].losses.iter().copied().filter(|loss| {
            let (source, send) = (Rank(loss.message.rank as u32), self.get(loss.message));
            send.outgoing().is_some_and(|it| wanted.selects(source, &it.envelope))
        })
    }

    /// The held operation `own` fails, in place of getting the lost `message`.
    pub(super) fn report_loss(&mut self, own: Id, message: Id) {
        self.members[own.rank].losses.retain(|loss| loss.message != message);
        let outcome = Some(Err(self.error_of(message)));
        let operation = self.get_mut(own);
        (operation.stage, operation.message, operation.outcome) =
            (OperationStage::Bound, Some(message), outcome);
    }

    /// What the end of the job reports.
    pub(super) fn unreported_loss(&self) -> Option<Error> {
        let first = self.members.iter().find_map(|member| member.losses.first());
        first.map(|loss| loss.message).or(self.second_loss).map(|message| self.error_of(message))
    }

    fn error_of(&self, message: Id) -> Error {
        let tag = self.get(message).outgoing().map_or(0, |it| it.envelope.tag);
        Error::Dropped { from: Rank(message.rank as u32), tag: Tag(tag) }
    }
}
