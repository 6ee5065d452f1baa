//! The table of communicators: what is known of each one's collectives.
//!
//! The job's own and the world's are always there. For another, a frame may come while it is still
//! being made here, or after it has been dropped.

use super::Machine;
use crate::wire::frame::{Context, Spoilage};
use crate::{Error, Limit, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Free,
    /// It is being made.
    Reserved,
    Open(Context),
    /// It has been dropped, with a disagreement that the end of the job must report.
    Condemned(Context),
}

/// Room for one communicator beside the world's.
#[derive(Clone, Copy, Debug)]
pub struct CommunicatorEntry {
    standing: Standing,
    sequence: Sequence,
}

impl CommunicatorEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self { standing: Standing::Free, sequence: Sequence::NEW };

    fn context(&self) -> Option<Context> {
        match self.standing {
            Standing::Open(context) | Standing::Condemned(context) => Some(context.collective()),
            Standing::Free | Standing::Reserved => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sequence {
    /// The number of the latest collective to have begun.
    pub(super) latest: u32,
    /// How many graph algorithms have begun.
    pub(super) runs: u32,
    pub(super) spoiled: Option<(u32, Spoilage)>,
    /// The program has been given the reason.
    pub(super) reported: bool,
}

impl Sequence {
    const NEW: Self = Self { latest: 0, runs: 0, spoiled: None, reported: false };
}

pub(super) struct Communicators {
    built_in: [Sequence; Context::BUILT_IN as usize],
    /// Entries from here on have never been used.
    pub(super) unused: usize,
    /// How many numbers this rank has given out.
    named: u32,
}

impl Communicators {
    pub(super) fn new(roll_call: bool) -> Self {
        let job = Sequence { latest: (!roll_call).into(), ..Sequence::NEW };
        Self { built_in: [job, Sequence::NEW], unused: 0, named: 0 }
    }

    /// This rank has come back in that `era`, and must not give out its former self's numbers soon.
    pub(super) fn skip_numbers(&mut self, era: u32) {
        self.named = era.wrapping_mul(0x9e37_79b1) >> 3;
    }
}

impl Machine<'_> {
    fn entries(&self) -> &[CommunicatorEntry] {
        &self.communicators[..self.state.communicators.unused]
    }

    fn entry_of(&self, context: Context) -> Option<usize> {
        self.entries().iter().position(|entry| entry.context() == Some(context.collective()))
    }

    #[inline]
    pub(super) fn sequence(&self, context: Context) -> Option<&Sequence> {
        let built_in = self.state.communicators.built_in.get(context.number() as usize);
        built_in.or_else(|| Some(&self.communicators[self.entry_of(context)?].sequence))
    }

    #[inline]
    pub(super) fn sequence_mut(&mut self, context: Context) -> Option<&mut Sequence> {
        match context.number() {
            number if number < Context::BUILT_IN => {
                Some(&mut self.state.communicators.built_in[number as usize])
            }
            _ => self.entry_of(context).map(|entry| &mut self.communicators[entry].sequence),
        }
    }

    /// The collective context of the world, and of each other entry that has one.
    pub(super) fn context_at(&self, index: usize) -> Option<Context> {
        index
            .checked_sub(1)
            .map_or(Some(Context::WORLD.collective()), |at| self.entries()[at].context())
    }

    /// Whether the communicator has been dropped here, or its making has failed. No peer can have made
    /// one that this rank has not begun to make.
    pub(super) fn is_gone(&self, context: Context) -> bool {
        let is_making = self.entries().iter().any(|entry| entry.standing == Standing::Reserved)
            || context.is_of_survivors() && self.state.muster.is_making();
        self.sequence(context).is_none() && (!is_making || self.remembers(context))
    }

    /// Returns an entry, and a number that no other rank gives out. Numbers come round again only
    /// after the job's ranks have shared out 2²⁹.
    pub(crate) fn reserve_communicator(&mut self) -> Result<(usize, u32)> {
        let free = self.entries().iter().position(|entry| entry.standing == Standing::Free);
        let entry = free.unwrap_or(self.entries().len());
        *self.communicators.get_mut(entry).ok_or(Error::Exhausted(Limit::Communicators))? =
            CommunicatorEntry { standing: Standing::Reserved, ..CommunicatorEntry::EMPTY };
        let (rank, size, table) = (self.state.rank, self.state.size, &mut self.state.communicators);
        table.unused = table.unused.max(entry + 1);
        let turns = ((Context::NUMBERS - Context::BUILT_IN) / size).max(1);
        for _ in 0..turns {
            let turn = self.state.communicators.named % turns;
            self.state.communicators.named = (turn + 1) % turns;
            let number = Context::BUILT_IN + turn * size + rank;
            if Context::numbered(number).is_some_and(|context| self.entry_of(context).is_none()) {
                return Ok((entry, number));
            }
        }
        self.communicators[entry].standing = Standing::Free;
        Err(Error::Exhausted(Limit::Communicators))
    }

    pub(crate) fn open_communicator(&mut self, entry: usize, context: Context) -> Result<()> {
        if self.sequence(context).is_some() {
            return Err(Error::Usage(
                "a new communicator has the number of a very old one that only its rank 0 has dropped",
            ));
        }
        self.communicators[entry].standing = Standing::Open(context);
        Ok(())
    }

    pub(crate) fn free_communicator(&mut self, entry: usize) {
        let CommunicatorEntry { standing, sequence } = self.communicators[entry];
        if let Standing::Open(context) = standing {
            self.bury(context, sequence.spoiled.is_some());
        }
        self.communicators[entry].standing = match (standing, sequence.spoiled) {
            (Standing::Open(context), Some((_, Spoilage::Mismatch { .. })))
                if !sequence.reported =>
            {
                Standing::Condemned(context)
            }
            _ => Standing::Free,
        };
    }
}
