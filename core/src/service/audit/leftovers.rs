//! Messages that nobody has received, at the end of a job or after a failure.

use super::Audit;
use crate::connection::Step;
use crate::vocabulary::linking::QUEUES;
use crate::vocabulary::{Call, Context, Envelope, Error, Rank, Result, Tag};
use crate::wire::audit::Topic;

impl Audit<'_, '_> {
    /// Whether the job has lost a rank that it could not end without.
    pub(crate) fn has_fatal_loss(&mut self) -> bool {
        self.poison_cause(Context::JOB.collective()).is_some()
    }

    /// Whether it is a message that a failure has left behind.
    fn is_void(&mut self, &Envelope { context, tag, .. }: &Envelope) -> bool {
        context.is_collective() && (self.is_poisoned(context, tag) || self.is_gone(context))
            || context.is_of_survivors() && !self.knows(context)
    }

    /// Drops those, except the ones of the communicator that is `kept`.
    pub(crate) fn sweep(&mut self, kept: Context) {
        for channel in self.below.peers.channel_ids() {
            let mut next = 0;
            while let Some((at, record)) = self.below.unexpected_from(channel, next) {
                next = at + record.cost();
                // A sender takes its own request back, and a message that is still arriving goes next time.
                let is_whole = record.request().is_none()
                    || self.below.peers.channel(channel).step == Step::Dead;
                if record.is_unclaimed()
                    && is_whole
                    && record.envelope().context.number() != kept.number()
                    && !self.below.is_arriving(channel, at)
                    && self.is_void(&record.envelope())
                {
                    self.below.remove_record(channel, at);
                }
            }
        }
    }

    /// Fails for a disagreement that the program has not been told of, and then for any message that is left over.
    /// Every message must have arrived.
    pub(crate) fn check_leftovers(&mut self) -> Result<()> {
        for index in 0..=self.state.communicators.unused {
            if let Some(sequence) =
                self.context_at(index).and_then(|context| self.sequence(context))
                && let Some(why) =
                    sequence.poisoned.as_ref().filter(|why| why.topic == Topic::Mismatch)
                && !sequence.reported
            {
                return Err(why.error());
            }
        }
        for is_collective in [true, false].into_iter().filter(|_| QUEUES.is_linked()) {
            for channel in self.below.peers.channel_ids() {
                self.left_over(channel, is_collective).map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }

    /// The oldest message from a channel that no known failure excuses, as the error that it is if the job ends so.
    pub(crate) fn left_over(&mut self, channel: u32, is_collective: bool) -> Option<Error> {
        let (from, to, mut next) =
            (Rank(self.below.peers.channel(channel).peer), Rank(self.below.peers.rank()), 0);
        loop {
            let (at, record) = self.below.unexpected_from(channel, next)?;
            let envelope @ Envelope { context, tag: number, .. } = record.envelope();
            next = at + record.cost();
            if context.is_collective() != is_collective
                || envelope.may_go_unreceived()
                || self.calls.iter().any(|entry| entry.excuses(context, number))
                || self.state.tolerates_loss && self.has_fatal_loss() && self.is_void(&envelope)
            {
                continue;
            } else if context.is_for_nodes() {
                return Some(Error::Undelivered { from, to });
            } else if context.is_for_subset() {
                return Some(Error::NotCalled { from, to });
            } else if !is_collective {
                return Some(Error::Unreceived { from, to, tag: Tag(number) });
            }
            if let Some(why) =
                self.state.too_late.iter().flatten().find(|why| why.context == context)
            {
                return Some(why.error());
            }
            // Its sender has not been asked, or has not answered.
            let (mine, is_known) = (self.own_call(context, number), self.knows(context));
            let is_same = envelope.is_of_call(mine.signature());
            if is_known && (is_same || self.is_poisoned(context, number) || context.number() == 0) {
                continue;
            }
            let (call, other_call) = (if is_same { mine } else { Call::UNKNOWN }, Some(mine));
            return Some(match mine == Call::UNKNOWN && !is_known {
                true => Error::Abandoned { rank: to, number },
                false => Error::Mismatch { number, rank: from, call, other: to, other_call },
            });
        }
    }
}
