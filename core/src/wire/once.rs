//! The notes with which a broadcast that is sent once is paced and repaired. Each is the payload of a
//! message of the collective, filled up with zeros to the length of its kind.

use super::codec::{Wire, fields, variants};
use crate::{Call, Rank};

pub(crate) const MAX_NOTE: usize = Marker::LEN;

pub(crate) trait Note: Wire {
    const LEN: usize;

    fn is_sound(&self) -> bool {
        true
    }
}

/// From a child: bit i asks for fragment i of the batch.
impl Note for u64 {
    const LEN: usize = 8;
}

/// How the data goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Once,
    /// All of it follows along the tree.
    Tree,
    /// The same, and so does every later broadcast's.
    Blocked,
}

variants! { Way: 1 Once, 2 Tree, 3 Blocked }

/// The root has sent `count` more fragments, of `fragment` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Marker {
    pub(crate) id: u64,
    pub(crate) way: Way,
    pub(crate) fragment: u16,
    pub(crate) count: u8,
    /// The messages of a multicast do not carry it.
    pub(crate) call: Call,
}

fields!(Marker: id, way, fragment, count, call);

impl Marker {
    pub(crate) const NONE: Self =
        Self { id: 0, way: Way::Tree, fragment: 0, count: 0, call: Call::NONE };
    pub(crate) const MAX_COUNT: u8 = u64::BITS as u8;
}

impl Note for Marker {
    const LEN: usize = 30;

    fn is_sound(&self) -> bool {
        self.count <= Self::MAX_COUNT
    }
}

/// The worst in a subtree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Report {
    /// The longest fragment and the longest batch that there is room for.
    pub(crate) fragment: u16,
    pub(crate) room: u8,
    /// How many fragments of the marked batch were missed.
    pub(crate) lost: u8,
    /// A rank that has long heard nothing.
    pub(crate) deaf: Option<Rank>,
}

fields!(Report: fragment, room, lost, deaf);

impl Report {
    pub(crate) const NONE: Self = Self { fragment: 0, room: 0, lost: 0, deaf: None };

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            fragment: self.fragment.min(other.fragment),
            room: self.room.min(other.room),
            lost: self.lost.max(other.lost),
            deaf: self.deaf.or(other.deaf),
        }
    }
}

impl Note for Report {
    const LEN: usize = 9;

    fn is_sound(&self) -> bool {
        self.fragment > 0
    }
}
