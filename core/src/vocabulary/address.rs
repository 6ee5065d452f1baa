//! How a message is addressed, selected and described.

use core::fmt;

use crate::ElementType;

/// A member of a communicator, counted from 0.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Rank(pub u32);

impl Rank {
    /// The source in the [`Status`] of a receive from nobody. It is no rank to send to.
    pub const NOBODY: Self = Self(u32::MAX);

    /// The rank as an index into a slice with an entry for each rank.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A label that a sender puts on a message, and a receiver selects by. Every value is allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tag(pub u32);

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The wildcard: it stands for any source, or for any tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Where a send goes: made from a [`Rank`], or from an `Option` of one. A send to `None` is complete
/// at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination(pub(crate) Option<Rank>);

impl From<Rank> for Destination {
    fn from(rank: Rank) -> Self {
        Self(Some(rank))
    }
}

impl From<Option<Rank>> for Destination {
    fn from(rank: Option<Rank>) -> Self {
        Self(rank)
    }
}

/// Whose messages a receive takes: made from a [`Rank`], from [`Any`], or from an `Option` of a rank.
/// A receive from `None` is complete at once, with no elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(pub(crate) Option<Destination>);

impl From<Rank> for Source {
    fn from(rank: Rank) -> Self {
        Some(rank).into()
    }
}

impl From<Option<Rank>> for Source {
    fn from(rank: Option<Rank>) -> Self {
        Self(Some(rank.into()))
    }
}

impl From<Any> for Source {
    fn from(_: Any) -> Self {
        super::linking::WILDCARDS.link();
        Self(None)
    }
}

/// Which tags a receive takes: made from a [`Tag`] or from [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TagFilter(pub(crate) Option<Tag>);

impl From<Tag> for TagFilter {
    fn from(tag: Tag) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for TagFilter {
    fn from(_: Any) -> Self {
        Self(None)
    }
}

/// What a receive took, or a probe saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Status {
    /// Who sent it.
    pub source: Rank,
    /// The tag that it was sent with.
    pub tag: Tag,
    /// The number of elements; for a serde value, the bytes of its encoding.
    pub count: usize,
    /// The type of the elements.
    pub element: ElementType,
}
