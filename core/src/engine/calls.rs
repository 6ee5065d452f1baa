//! The table of collectives: those in progress, recent ones, and failures that must not be forgotten.
//!
//! A collective of some ranks has no number that all count, only a checksum of their list. After a
//! failure nobody knows which of its messages are left, so that list is barred for good.

use super::Machine;
use super::slot::Fault;
use crate::wire::frame::{Context, Spoilage};
use crate::{Call, Cause, Error, Limit, Rank, Result};

/// Room for one collective that is in progress, or remembered.
#[derive(Clone, Copy, Debug)]
pub struct CallEntry {
    context: Context,
    number: u32,
    pub(super) call: Call,
    standing: Standing,
    /// In a collective of some ranks: who was lost, or with no cause who left it.
    culprit: u32,
    cause: Option<Cause>,
}

/// In the order in which entries make way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Past,
    /// Its communicator was dropped when spoiled, so what is left of its messages is nobody's fault.
    Buried,
    Running,
    /// A collective of some ranks that has failed.
    Barred,
}

impl CallEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self {
        context: Context::JOB,
        number: 0,
        call: Call::NONE,
        standing: Standing::Past,
        culprit: 0,
        cause: None,
    };

    fn failure(&self) -> Option<(Spoilage, Error)> {
        let rank = Rank(self.culprit);
        (self.standing == Standing::Barred).then_some(match self.cause {
            Some(cause) => (Spoilage::Lost { rank, cause }, Error::Lost { rank, cause }),
            None => (Spoilage::Abandoned { rank }, Error::Forsaken { rank }),
        })
    }

    /// Whether a message that is left over belongs to a failure of which the program knows.
    pub(super) fn excuses(&self, context: Context, tag: u32) -> bool {
        match self.standing {
            Standing::Buried => {
                self.context.number() == context.number()
                    && (context.is_collective() || context.is_for_subset())
            }
            Standing::Barred => (self.context, self.number) == (context, tag),
            Standing::Past | Standing::Running => false,
        }
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn record(&mut self, context: Context, number: u32, call: Call) -> Result<()> {
        let (newest, len) = (self.state.audit.newest as usize, self.calls.len());
        let oldest =
            |most| (newest + 1..len).chain(0..len).find(|&at| self.calls[at].standing <= most);
        let entry = oldest(Standing::Past).or_else(|| oldest(Standing::Buried));
        let entry = entry.ok_or(Error::Exhausted(Limit::Collectives))?;
        self.calls[entry] =
            CallEntry { context, number, call, standing: Standing::Running, ..CallEntry::EMPTY };
        self.state.audit.newest = entry as u32;
        Ok(())
    }

    pub(super) fn recall(&mut self, context: Context, number: u32) -> Option<&mut CallEntry> {
        let split = (self.state.audit.newest as usize + 1).min(self.calls.len());
        let (recent, old) = self.calls.split_at_mut(split);
        let mut newest_first = recent.iter_mut().rev().chain(old.iter_mut().rev());
        newest_first.find(|entry| (entry.context, entry.number) == (context, number))
    }

    #[inline]
    pub(crate) fn set_running(&mut self, context: Context, number: u32, is_running: bool) {
        let standing = if is_running { Standing::Running } else { Standing::Past };
        self.recall(context, number).into_iter().for_each(|entry| entry.standing = standing);
    }

    /// A communicator is dropped. It is remembered, if there is room, as a collective number 0.
    pub(super) fn bury(&mut self, context: Context, mut is_spoiled: bool) {
        for entry in self.calls.iter_mut().filter(|entry| entry.context == context.subset()) {
            is_spoiled |=
                core::mem::replace(&mut entry.standing, Standing::Past) == Standing::Barred;
        }
        if self.record(context.collective(), 0, Call::NONE).is_ok() {
            let standing = if is_spoiled { Standing::Buried } else { Standing::Past };
            self.calls[self.state.audit.newest as usize].standing = standing;
        }
    }

    pub(super) fn remembers(&self, context: Context) -> bool {
        self.calls.iter().any(|entry| entry.context.number() == context.number())
    }

    /// The entry of a collective of some ranks that is in progress, or has failed.
    fn among(&mut self, context: Context, tag: u32) -> Option<&mut CallEntry> {
        let mut live = self.calls.iter_mut().filter(|entry| entry.standing >= Standing::Running);
        live.find(|entry| (entry.context, entry.number) == (context, tag))
    }

    pub(crate) fn begin_among(&mut self, context: Context, tag: u32, call: Call) -> Result<u32> {
        match self.among(context, tag).map(|entry| entry.failure()) {
            Some(Some((_, error))) => Err(error),
            Some(None) => Err(Error::Usage(
                "two multicasts or subsets with the same ranks are in progress, and their messages could be swapped: run one after the other",
            )),
            None => self.record(context, tag, call).map(|()| tag),
        }
    }

    pub(crate) fn end_among(
        &mut self,
        context: Context,
        tag: u32,
        failure: Option<Error>,
    ) -> Result<()> {
        let me = self.rank();
        let Some(entry) = self.among(context, tag) else { return failure.map_or(Ok(()), Err) };
        let (culprit, cause) = match (entry.failure(), failure) {
            (Some((_, error)), _) => return Err(error),
            (None, None) => {
                entry.standing = Standing::Past;
                return Ok(());
            }
            (None, Some(Error::Lost { rank, cause })) => (rank, Some(cause)),
            (None, Some(Error::Cancelled { rank } | Error::Finished { rank })) => (rank, None),
            (None, Some(_)) => (me, None),
        };
        (entry.standing, entry.culprit, entry.cause) = (Standing::Barred, culprit.0, cause);
        failure.map_or(Ok(()), Err)
    }

    /// Why a peer that waits for us in a collective of some ranks does so in vain, if it does.
    pub(super) fn failure_among(&mut self, context: Context, tag: u32) -> Option<Spoilage> {
        match self.among(context, tag) {
            Some(entry) => entry.failure().map(|(why, _)| why),
            None => self.is_gone(context).then(|| Spoilage::Abandoned { rank: self.rank() }),
        }
    }

    pub(super) fn on_failure_among(&mut self, context: Context, tag: u32, why: Spoilage) {
        if let Some(entry) =
            self.among(context, tag).filter(|entry| entry.standing == Standing::Running)
        {
            let (Spoilage::Lost { rank, .. }
            | Spoilage::Abandoned { rank }
            | Spoilage::Mismatch { rank, .. }) = why;
            let cause = if let Spoilage::Lost { cause, .. } = why { Some(cause) } else { None };
            (entry.standing, entry.culprit, entry.cause) = (Standing::Barred, rank.0, cause);
            self.fail_all(Fault::Spoiled, &|slot| slot.envelope.is_selected_by(context, Some(tag)));
        }
    }
}
