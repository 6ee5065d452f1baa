//! The table of collectives: those in progress, recent ones, and failures that must not be forgotten.
//!
//! A collective of some ranks has no number that all count, only a checksum of their list. After a
//! failure nobody knows which of its messages are left, so that list is barred for good.

use super::Audit;
use crate::matching::Fault;
use crate::vocabulary::linking::SUBSETS;
use crate::vocabulary::{Call, Cause, Context, Error, Limit, Result};
use crate::wire::audit::{Finding, Topic};

/// Room for one collective that is in progress, or remembered.
#[derive(Clone, Copy, Debug)]
pub struct CallEntry {
    context: Context,
    number: u32,
    pub(super) call: Call,
    standing: CallState,
    /// In a collective of some ranks: who was lost, or with no cause who left it.
    culprit: u32,
    cause: Option<Cause>,
}

/// In the order in which entries make way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum CallState {
    Past,
    /// Its communicator was dropped when poisoned, so what is left of its messages is nobody's fault.
    Dropped,
    Running,
    /// A collective of some ranks that has failed.
    Barred,
}

impl CallEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self {
        context: Context::JOB,
        number: 0,
        call: Call { element: crate::vocabulary::ElementType(0), ..Call::NONE },
        standing: CallState::Past,
        culprit: 0,
        cause: None,
    };

    #[inline]
    fn running(context: Context, number: u32, call: Call) -> Self {
        Self { context, number, call, standing: CallState::Running, ..Self::EMPTY }
    }

    fn failure(&self) -> Option<Finding> {
        let topic = if self.cause.is_some() { Topic::Lost } else { Topic::Abandoned };
        let mut finding = Finding::new(topic, self.context, self.number, self.culprit);
        finding.cause = self.cause.unwrap_or(Cause::Closed);
        (self.standing == CallState::Barred).then_some(finding)
    }

    fn bar(&mut self, why: &Finding) {
        let cause = (why.topic == Topic::Lost).then_some(why.cause);
        (self.standing, self.culprit, self.cause) = (CallState::Barred, why.rank, cause);
    }

    /// Whether a message that is left over belongs to a failure of which the program knows.
    pub(super) fn excuses(&self, context: Context, tag: u32) -> bool {
        match self.standing {
            CallState::Dropped => {
                self.context.number() == context.number()
                    && (context.is_collective() || context.is_for_subset())
            }
            CallState::Barred => (self.context, self.number) == (context, tag),
            CallState::Past | CallState::Running => false,
        }
    }
}

impl Audit<'_, '_> {
    /// The first entry from the one after the newest on, and round again, that has this `standing`.
    #[inline]
    fn oldest(&self, standing: CallState) -> Option<usize> {
        let (next, len) = (self.state.newest + 1, self.calls.len());
        (next..next + len)
            .map(|at| at.checked_sub(len).unwrap_or(at))
            .find(|&at| self.calls[at].standing == standing)
    }

    #[inline]
    pub(super) fn record(
        &mut self,
        context: Context,
        number: u32,
        call: Call,
    ) -> Result<&mut CallEntry, Limit> {
        let at = self.oldest(CallState::Past).or_else(|| self.oldest(CallState::Dropped));
        self.state.newest = at.ok_or(Limit::Collectives)?;
        let entry = &mut self.calls[self.state.newest];
        *entry = CallEntry::running(context, number, call);
        Ok(entry)
    }

    /// [`begin`](Self::begin), if nothing has gone wrong or come early and the next entry is free. Returns whether so.
    #[cfg(not(target_os = "none"))]
    #[inline(always)]
    pub(crate) fn note_begin(&mut self, context: Context, number: u32, &call: &Call) -> bool {
        let at = Some(self.state.newest + 1).filter(|&at| at < self.calls.len()).unwrap_or(0);
        let is_usual = !(self.state.has_poisoned || self.state.has_early_mail)
            && self.calls.get(at).is_some_and(|entry| entry.standing == CallState::Past);
        if is_usual {
            self.calls[at] = CallEntry::running(context, number, call);
            self.state.newest = at;
            self.sequence(context).into_iter().for_each(|sequence| sequence.latest = number);
        }
        is_usual
    }

    /// [`end`](Self::end), if it is the newest and cannot have failed. Returns whether so.
    #[cfg(not(target_os = "none"))]
    #[inline(always)]
    pub(crate) fn note_end(&mut self, context: Context, number: u32) -> bool {
        let newest = self.calls.get_mut(self.state.newest);
        newest
            .filter(|it| {
                (it.context, it.number, it.standing) == (context, number, CallState::Running)
            })
            .map(|entry| entry.standing = CallState::Past)
            .is_some()
    }

    /// Searches from the newest back.
    #[inline]
    fn recall(&mut self, context: Context, number: u32) -> Option<&mut CallEntry> {
        let (newest, len) = (self.state.newest, self.calls.len());
        let mut places = (0..len).map(|age| newest.checked_sub(age).unwrap_or(newest + len - age));
        let at = places
            .find(|&at| (self.calls[at].context, self.calls[at].number) == (context, number))?;
        Some(&mut self.calls[at])
    }

    /// What this rank has called as that collective, as far as it remembers.
    pub(crate) fn call_of(&mut self, context: Context, number: u32) -> Call {
        self.recall(context, number).map_or(Call::UNKNOWN, |entry| entry.call)
    }

    /// A collective is complete. One of some ranks may have failed at another.
    #[inline]
    pub(crate) fn end(&mut self, context: Context, number: u32) -> Result<()> {
        let Some(entry) = self.recall(context, number) else { return Ok(()) };
        if let Some(why) = SUBSETS.keep(entry.failure()) {
            return Err(why.error());
        }
        entry.standing = CallState::Past;
        Ok(())
    }

    /// A communicator is dropped. It is remembered, if there is room, as a collective number 0.
    pub(super) fn record_dropped(&mut self, context: Context, mut is_poisoned: bool) {
        for entry in self.calls.iter_mut().filter(|entry| entry.context == context.subset()) {
            is_poisoned |=
                core::mem::replace(&mut entry.standing, CallState::Past) == CallState::Barred;
        }
        if let Ok(entry) = self.record(context.collective(), 0, Call::NONE) {
            entry.standing = if is_poisoned { CallState::Dropped } else { CallState::Past };
        }
    }

    pub(super) fn remembers(&self, context: Context) -> bool {
        self.calls.iter().any(|entry| entry.context.number() == context.number())
    }

    /// The entry of a collective of some ranks that is in progress, or has failed.
    #[inline(always)]
    fn among(&mut self, context: Context, tag: u32) -> Option<&mut CallEntry> {
        let entry = SUBSETS.is_linked().then(|| self.recall(context, tag))?;
        entry.filter(|entry| entry.standing >= CallState::Running)
    }

    pub(super) fn begin_among(&mut self, context: Context, tag: u32, call: Call) -> Result<()> {
        SUBSETS.enter();
        match self.among(context, tag).map(|entry| entry.failure()) {
            Some(Some(why)) => Err(why.error()),
            Some(None) => Err(Error::Usage(
                "two multicasts or subsets with the same ranks are in progress, and their messages could be swapped: run one after the other",
            )),
            None => {
                // An older entry would hide this one, once the newest has come round.
                self.recall(context, tag).into_iter().for_each(|old| *old = CallEntry::EMPTY);
                self.record(context, tag, call).map(drop).map_err(Error::Exhausted)
            }
        }
    }

    /// It has failed here. Returns an earlier cause, if there is one.
    pub(super) fn fail_among(&mut self, why: &Finding) -> Option<Finding> {
        let entry = self.among(why.context, why.number)?;
        entry.failure().or_else(|| {
            entry.bar(why);
            None
        })
    }

    /// Why a peer that waits for us in a collective of some ranks does so in vain, if it does.
    pub(super) fn failure_among(&mut self, context: Context, tag: u32) -> Option<Finding> {
        match self.among(context, tag) {
            Some(entry) => entry.failure(),
            None => self.is_gone(context).then(|| self.own(Topic::Abandoned, context, tag)),
        }
    }

    pub(super) fn on_failure_among(&mut self, why: &Finding) {
        let Finding { context, number, .. } = *why;
        if self.among(context, number).is_some() && self.fail_among(why).is_none() {
            self.below.peers.state.has_activity = true;
            self.below
                .fail_all(Fault::Poisoned, &|it| it.envelope.is_selected_by(context, Some(number)));
        }
    }
}
