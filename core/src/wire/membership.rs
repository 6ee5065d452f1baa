//! What ranks say to agree on who is left, and to hang up. Each is the body of a `Membership` frame.

use super::codec::{fields, variants};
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
    },
    /// The `rank` of that era is lost. Unless `knock` is 0, that life of it would come back.
    Gone {
        era: u32,
        rank: u32,
        cause: Cause,
        knock: u32,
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
    },
    /// That was all of it.
    Verdict {
        era: u32,
        leader: u32,
        terms: Terms,
    },

    /// I need room: may we close this connection? I hold nothing of yours but so much credit.
    HangUp {
        owed: u32,
    },
    /// My last word on it.
    HungUp,
    Stay,
}

variants! { Word:
    0 Stand { step },
    1 Gone { era, rank, cause, knock },
    2 Ask { is_new },
    3 Fate { era, rank, fate, life },
    4 Verdict { era, leader, terms },
    5 HangUp { owed },
    6 HungUp,
    7 Stay,
}
