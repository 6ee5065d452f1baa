//! Which communicator a message belongs to, and which part of the library.

use bytemuck::{Pod, Zeroable};

/// Keeps apart the messages of different communicators, and four kinds within each: four times the
/// communicator's number, plus 0 for the program's own, 1 for collectives, 2 for graph algorithms and
/// 3 for collectives of some of its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Context(pub u32);

impl Context {
    /// The communicator on which the job itself starts and ends.
    pub(crate) const JOB: Self = Self(0);
    pub(crate) const WORLD: Self = Self(4);
    /// How many numbers those two take, and how many there are below those that shrinks give out.
    pub(crate) const BUILT_IN: u32 = 2;
    pub(crate) const NUMBERS: u32 = 1 << 29;

    pub(crate) fn of_survivors(count: u32) -> Self {
        Self((Self::NUMBERS | count) << 2)
    }

    pub(crate) fn is_of_survivors(self) -> bool {
        self.number() >= Self::NUMBERS
    }

    pub(crate) fn numbered(number: u32) -> Option<Self> {
        (Self::BUILT_IN..Self::NUMBERS).contains(&number).then_some(Self(number << 2))
    }

    pub(crate) fn number(self) -> u32 {
        self.0 >> 2
    }

    pub(crate) fn collective(self) -> Self {
        Self(self.0 & !3 | 1)
    }

    pub(crate) fn nodes(self) -> Self {
        Self(self.0 & !3 | 2)
    }

    pub(crate) fn subset(self) -> Self {
        Self(self.0 | 3)
    }

    #[doc(hidden)]
    pub fn is_collective(self) -> bool {
        self == self.collective()
    }

    pub(crate) fn is_the_programs(self) -> bool {
        self.0 & 3 == 0
    }

    pub(crate) fn is_for_nodes(self) -> bool {
        self == self.nodes()
    }

    pub(crate) fn is_for_subset(self) -> bool {
        self == self.subset()
    }
}
