//! What ranks say to agree on who is left, and to hang up. Each is the body of a `Membership` frame.

use super::codec::{Wire, fields, variants};
use crate::Cause;

/// What a verdict says of a rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Fate {
    #[default]
    In,
    Out,
    /// It is in, with a new life.
    Back,
}

variants! { Fate: 0 In, 1 Out, 2 Back }

/// What a rank that comes back has missed of the bootstrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    pub(crate) run: u32,
    pub(crate) scratch: u32,
    pub(crate) connections: u32,
    pub(crate) knows_hosts: bool,
    pub(crate) is_oversubscribed: bool,
}

fields!(Terms: run, scratch, connections, knows_hosts, is_oversubscribed);

/// An `era` is the step at which a verdict is adopted. A `life` tells a rank from its former selves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Word {
    /// I have got so far in the agreements. It travels as a frame of its own, which every rank heeds.
    Stand {
        step: u32,
        is_minority: bool,
    },
    /// The `rank` of that era is lost. Unless `rejoin_request` is 0, that life of it would come back. If it `has_left`, its
    /// program has returned, and it takes no part in a later verdict.
    Gone {
        era: u32,
        rank: u32,
        cause: Cause,
        rejoin_request: u32,
        has_left: bool,
    },
    /// Tell me the verdict, when you have one. `is_new` if I am coming back.
    Ask {
        is_new: bool,
    },
    /// A part of the verdict. Of a rank that is in with its first life, nothing is said.
    Fate {
        era: u32,
        rank: u32,
        fate: Fate,
        life: u32,
        is_excused: bool,
    },
    /// That was all of it.
    Verdict {
        era: u32,
        leader: u32,
        terms: Terms,
    },

    /// I need room: may we close this connection? I hold nothing of yours but so much credit. If it `is_paid`,
    /// I have all of mine back.
    HangUp {
        owed: u32,
        is_paid: bool,
    },
    /// My last word on it.
    HungUp,
    Stay,
}

variants! { Word:
    0 Stand { step, is_minority },
    1 Gone { era, rank, cause, rejoin_request, has_left },
    2 Ask { is_new },
    3 Fate { era, rank, fate, life, is_excused },
    4 Verdict { era, leader, terms },
    5 HangUp { owed, is_paid },
    6 HungUp,
    7 Stay,
}

/// What one life of a rank has done in the agreements, which its launcher learns when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ballot {
    /// As in a verdict; for a rank's first life, the job's run.
    pub(crate) life: u32,
    /// The latest verdict that it has adopted.
    pub(crate) era: u32,
    pub(crate) leader: u32,
    /// It has found that verdict to have a quorum.
    pub(crate) went_on: bool,
}

fields!(Ballot: life, era, leader, went_on);

impl Ballot {
    /// The bytes that it takes in a file.
    pub const LEN: usize = 13;
    /// That of a rank which has not got as far as the job's start. It holds for whichever life it would have had.
    pub const BLANK: Self = Self::blank(0);

    pub(crate) const fn blank(life: u32) -> Self {
        Self { life, era: 0, leader: u32::MAX, went_on: false }
    }

    /// Whether it has adopted no verdict.
    pub fn is_blank(&self) -> bool {
        self.leader == u32::MAX
    }

    /// Whether it speaks for that `life`.
    pub fn is_of(&self, life: u32) -> bool {
        [life, 0].contains(&self.life)
    }

    /// As it travels.
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let mut bytes = [0; _];
        self.encode(&mut bytes);
        bytes
    }

    /// The converse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        Self::get(&mut bytes).ok()
    }
}
