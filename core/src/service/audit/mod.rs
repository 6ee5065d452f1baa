//! Finding ranks that disagree on a collective, and ending collectives that cannot complete.
//!
//! Collectives are numbered in each communicator, and every message of one carries its number and the signature of
//! its sender's [`Call`]. Ranks that disagree are found in one of three ways:
//!
//! - a message that no receive takes meets another call of the same number, and its sender is asked for its own;
//! - no message flows, and a rank that has waited a while checks with its peer;
//! - a message is left over when the job ends.
//!
//! The communicator is then *poisoned* from that number on, and every peer is told why.

mod calls;
mod communicators;
mod leftovers;

use bytemuck::checked::try_from_bytes_mut;

pub use self::calls::CallEntry;
pub use self::communicators::CommunicatorEntry;
use self::communicators::Communicators;
use super::Service;
use crate::connection::JobStage;
use crate::matching::{ANY, Blame, Fault, Matching, OperationEntry};
use crate::peers::{Change, PeerState};
use crate::vocabulary::linking::{MEMBERSHIP, SUBSETS};
use crate::vocabulary::{Call, Cause, Context, Envelope, Error, HOSTED, Result};
use crate::wire::audit::{Finding, Topic};
use crate::wire::frame::Code;

/// The number of the barrier that ends a job. The first is the bootstrap, held or not.
const LAST_BARRIER: u32 = 2;

pub(crate) struct State {
    pub(crate) communicators: Communicators,
    /// The entry of the latest collective.
    newest: usize,
    /// A message may be waiting that has not been compared with this rank's call.
    has_early_mail: bool,
    has_poisoned: bool,
    /// The first disagreement in a communicator that has been dropped. It puts words to a message that is left over.
    too_late: [Option<Finding>; HOSTED as usize],
    /// A communicator of the living is being made.
    pub(crate) awaits_survivors: bool,
    /// The job can shrink, so what a loss has left behind is nobody's fault.
    pub(crate) tolerates_loss: bool,
}

impl State {
    pub(crate) fn new(has_bootstrap: bool) -> Self {
        Self {
            communicators: Communicators::new(has_bootstrap),
            newest: 0,
            has_early_mail: false,
            has_poisoned: false,
            too_late: [None; _],
            awaits_survivors: false,
            tolerates_loss: false,
        }
    }

    /// Whether any communicator has ever been poisoned.
    #[inline]
    pub(crate) fn has_poisoned(&self) -> bool {
        self.has_poisoned
    }
}

pub(crate) struct Audit<'m, 'a> {
    pub(crate) state: &'m mut State,
    pub(crate) calls: &'m mut [CallEntry],
    pub(crate) communicators: &'m mut [CommunicatorEntry],
    pub(crate) below: &'m mut Matching<'a>,
}

/// Numbers wrap round.
fn is_at_or_after(number: u32, other: u32) -> bool {
    number.wrapping_sub(other) as i32 >= 0
}

impl Service for Audit<'_, '_> {
    fn on_frame(&mut self, channel: u32, len: usize) -> Result<(), Cause> {
        let mut words = [0u32; size_of::<Finding>() / 4];
        let bytes = bytemuck::bytes_of_mut(&mut words);
        self.below.peers.take_payload(channel, len, bytes)?;
        let finding: &mut Finding = try_from_bytes_mut(bytes).or(Err(Cause::Garbled))?;
        // The sender has been given up for its silence, so it is the sender that the job has lost.
        if finding.cause == Cause::Unheard {
            (finding.rank, finding.cause) = (self.below.peers.channel(channel).peer, Cause::Silent);
        }
        match finding.topic {
            Topic::Check | Topic::Query => self.on_check(channel, finding),
            Topic::Forgotten => self.on_forgotten(channel, finding),
            _ if finding.context.is_for_subset() => self.on_failure_among(finding),
            topic => {
                finding.context = finding.context.collective();
                self.poison(finding);
                // Where not every peer may be dialled, there is no other way to learn of a loss.
                let (peers, rank) = (&mut self.below.peers, finding.rank);
                let is_idle =
                    peers.table.get(rank as usize).is_some_and(|it| it.standing == PeerState::Idle);
                if topic == Topic::Lost
                    && is_idle
                    && peers.state.few_peers
                    && !(MEMBERSHIP.is_linked() && peers.state.has_shrunk)
                {
                    peers.lose(rank, finding.cause);
                }
            }
        }
        Ok(())
    }

    /// The job cannot end well without a rank that is lost.
    fn on_change(&mut self, peer: u32, change: Change) {
        if let Some(cause) = self.below.peers.peer(peer).loss()
            && change.has(Change::LOST)
            && self.below.is_untimely(peer, cause)
        {
            let mut why = Finding::new(Topic::Lost, Context::JOB.collective(), LAST_BARRIER, peer);
            why.cause = cause;
            self.poison(&why);
        }
    }

    fn on_tick(&mut self) {
        for id in self.below.table.ids() {
            let OperationEntry { peer, envelope: Envelope { context, tag, .. }, .. } =
                *self.below.entry(id);
            if (context.is_collective() || context.is_for_subset())
                && peer != ANY
                && self.below.has_waited_long(id)
                && let Some(channel) = self.below.peers.peer(peer).open_channel()
            {
                self.ask(channel, Topic::Check, context, tag);
            }
        }
    }
}

impl Audit<'_, '_> {
    /// Why the communicator can run no more collectives, if that is so.
    pub(crate) fn poison_cause(&mut self, context: Context) -> Option<Finding> {
        self.sequence(context)?.poisoned
    }

    pub(crate) fn is_poisoned(&mut self, context: Context, number: u32) -> bool {
        self.sequence(context)
            .and_then(|it| it.poisoned.as_ref())
            .is_some_and(|why| is_at_or_after(number, why.number))
    }

    /// The reason for the program, if collective `number` cannot complete.
    fn report(&mut self, context: Context, number: u32) -> Option<Error> {
        let sequence = self.is_poisoned(context, number).then(|| self.sequence(context))??;
        sequence.reported = true;
        sequence.poisoned.as_ref().map(Finding::error)
    }

    fn own(&self, topic: Topic, context: Context, number: u32) -> Finding {
        Finding::new(topic, context, number, self.below.peers.rank())
    }

    /// This rank starts that collective.
    #[inline]
    pub(crate) fn begin(&mut self, context: Context, number: u32, call: &Call) -> Result<()> {
        if context.is_for_subset() {
            return self.begin_among(context, number, *call);
        } else if let Some(error) =
            self.state.has_poisoned.then(|| self.report(context, number)).flatten()
        {
            return Err(error);
        }
        self.record(context, number, *call).map_err(Error::Exhausted)?;
        self.sequence(context).into_iter().for_each(|sequence| sequence.latest = number);
        if core::mem::take(&mut self.state.has_early_mail) {
            self.inspect_mail(context);
        }
        Ok(())
    }

    /// Ends a collective that has failed with `error`. If that is only a consequence, it becomes the first cause.
    pub(crate) fn fail(&mut self, context: Context, number: u32, error: &mut Error) {
        let mut why = self.own(Topic::Abandoned, context, number);
        let is_for_subset = SUBSETS.is_linked() && context.is_for_subset();
        match *error {
            Error::Lost { rank, cause } => {
                (why.topic, why.rank, why.cause) = (Topic::Lost, rank.0, cause)
            }
            Error::Cancelled { rank } => why.rank = rank.0,
            Error::Finished { rank } if is_for_subset => why.rank = rank.0,
            _ if is_for_subset => {}
            Error::Shrinking { rank } => why.rank = rank.0,
            Error::Mismatch { rank, call, other, other_call, .. } => {
                (why.topic, why.rank, why.call) = (Topic::Mismatch, rank.0, call);
                (why.other, why.other_call) = (other.0, other_call.unwrap_or(Call::UNKNOWN));
            }
            _ => {}
        }
        if is_for_subset {
            return self.fail_among(&why).iter().for_each(|earlier| *error = earlier.error());
        }
        let is_first = !self.is_poisoned(context, number);
        let _ = self.end(context, number);
        self.poison(&why);
        if let Some(cause) = self.report(context, number)
            && (!is_first || matches!(error, Error::Cancelled { .. }))
        {
            *error = cause;
        }
    }

    /// Whether this rank may still begin collective `number`.
    fn is_ahead(&mut self, context: Context, number: u32) -> bool {
        let may_begin = self.below.peers.state.stage < JobStage::Finished
            || context == Context::JOB.collective();
        let is_later =
            self.sequence(context).map(|sequence| !is_at_or_after(sequence.latest, number));
        may_begin && is_later.unwrap_or_else(|| !self.is_gone(context))
    }

    /// What this rank has called as a collective that it will not begin later.
    fn own_call(&mut self, context: Context, number: u32) -> Call {
        match self.sequence(context).is_none_or(|sequence| is_at_or_after(sequence.latest, number))
        {
            true => self.call_of(context, number),
            false => Call::NONE,
        }
    }

    /// Looks at a collective's message that no receive has taken.
    #[inline]
    pub(crate) fn inspect(
        &mut self,
        channel: u32,
        message @ &Envelope { context, tag, .. }: &Envelope,
    ) {
        if self.is_ahead(context, tag) {
            self.state.has_early_mail = true;
        } else if !message.is_of_call(self.own_call(context, tag).signature())
            && !self.is_poisoned(context, tag)
        {
            // It is looked at again, in case there is no room for this.
            self.state.has_early_mail = true;
            match self.knows(context) || self.call_of(context, tag) != Call::UNKNOWN {
                true => self.ask(channel, Topic::Query, context, tag),
                false => self.say(channel, &self.own(Topic::Abandoned, context, tag)),
            }
        }
    }

    /// Compares the oldest message of a collective from each peer.
    #[inline(never)]
    fn inspect_mail(&mut self, context: Context) {
        for channel in self.below.peers.channel_ids() {
            if self.below.unexpected_from(channel, 0).is_none() {
                continue;
            }
            // Others may be behind the one that is compared.
            self.state.has_early_mail = true;
            if let Some((_, record)) =
                self.below.oldest_message(channel, (context, None), &|_| true)
            {
                self.inspect(channel, &record.envelope());
            }
        }
    }

    /// The program has returned, so it will begin no more collectives.
    pub(crate) fn inspect_all_mail(&mut self) {
        for index in 0..=self.state.communicators.unused {
            self.context_at(index).into_iter().for_each(|context| self.inspect_mail(context));
        }
    }

    /// Such a frame is dropped when there is no room, since a rank that waits goes on checking.
    fn say(&mut self, channel: u32, finding: &Finding) {
        if self.below.peers.channel(channel).is_open() {
            self.below.peers.say(channel, Code::Audit, finding.bytes());
        }
    }

    fn ask(&mut self, channel: u32, topic: Topic, context: Context, number: u32) {
        let mut question = self.own(topic, context, number);
        question.call = self.own_call(context, number);
        self.say(channel, &question);
    }

    fn on_check(
        &mut self,
        channel: u32,
        &Finding { topic, context, number, call: theirs, .. }: &Finding,
    ) {
        let (peer, me) = (self.below.peers.channel(channel).peer, self.below.peers.rank());
        let mut reply = self.own(Topic::Mismatch, context, number);
        if topic == Topic::Check && self.below.has_pending(channel) {
            // A reply must not overtake the frame that ends the peer's wait.
            return;
        } else if context.is_for_subset() {
            return self
                .failure_among(context, number)
                .iter()
                .for_each(|why| self.say(channel, why));
        } else if self.is_poisoned(context, number) {
            return self.poison_cause(context).iter().for_each(|why| self.say(channel, why));
        } else if self.is_ahead(context, number) {
            return;
        }
        let (mine, is_dropped) = (self.own_call(context, number), !self.knows(context));
        if topic == Topic::Query && !(is_dropped && mine == Call::UNKNOWN) {
            (reply.call, reply.other, reply.other_call) = (mine, peer, theirs);
        } else if mine != Call::UNKNOWN && mine != theirs {
            (reply.rank, reply.call, reply.other, reply.other_call) = (peer, theirs, me, mine);
        } else if is_dropped {
            reply.topic = Topic::Abandoned;
        } else if mine == Call::UNKNOWN {
            reply.topic = Topic::Forgotten;
        } else {
            return;
        }
        if is_dropped || reply.topic == Topic::Forgotten {
            self.say(channel, &reply)
        } else {
            self.poison(&reply)
        }
    }

    fn on_forgotten(&mut self, channel: u32, &Finding { context, number, .. }: &Finding) {
        let peer = self.below.peers.channel(channel).peer;
        let is_stuck = |it: &OperationEntry| {
            it.is_unmatched()
                && it.peer == peer
                && it.envelope.is_selected_by(context, Some(number))
        };
        if self.below.table.in_use().any(is_stuck) {
            let mut why = self.own(Topic::Mismatch, context, number);
            (why.call, why.other) = (self.call_of(context, number), peer);
            self.poison(&why);
        }
    }

    /// No communicator can begin another collective, since `rank` has restarted.
    pub(crate) fn poison_all(&mut self, rank: u32) {
        for index in 0..=self.state.communicators.unused {
            if let Some(context) = self.context_at(index) {
                let next = self.sequence(context).map_or(0, |it| it.latest).wrapping_add(1);
                let mut why = Finding::new(Topic::Lost, context, next, rank);
                why.cause = Cause::Restarted;
                self.poison(&why);
            }
        }
    }

    fn poison(&mut self, why: &Finding) {
        let Finding { context, number, topic, rank, .. } = *why;
        let is_new = !self.is_poisoned(context, number);
        // Of a communicator that has been dropped, what is left over tells at the end.
        let Some(sequence) = self.sequence(context).filter(|_| is_new) else {
            let kept =
                self.state.too_late.iter_mut().filter(|_| is_new && topic == Topic::Mismatch);
            return kept.for_each(|kept| _ = kept.get_or_insert(*why));
        };
        sequence.poisoned = Some(*why);
        (self.state.has_poisoned, self.below.peers.state.has_activity) = (true, true);
        if topic != Topic::Mismatch {
            let is_own = topic == Topic::Abandoned && rank == self.below.peers.rank();
            self.below.note_fault(if is_own { Blame::Own } else { Blame::Peers });
        }
        self.below.peers.tell(Code::Audit, why.bytes(), None);
        self.below.fail_all(Fault::Poisoned, &|entry| {
            entry.envelope.context == context && is_at_or_after(entry.envelope.tag, number)
        });
    }
}
