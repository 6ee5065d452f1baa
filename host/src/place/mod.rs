//! This process's place in a job, by the variables of whoever started it.

mod coordinator_address;
mod foreign;
mod owner;
mod slurm;

use std::net::ToSocketAddrs;
use std::thread;

use convoke_core::{Error, Key, Rank, Result};

pub(crate) use self::coordinator_address::CoordinatorAddress;
use self::foreign::Foreign;
pub(crate) use self::owner::claim;
pub use self::owner::claim_late;
use self::owner::{FOREIGN, OURS};
use crate::environment::variables::*;
use crate::environment::{A_SIZE, is_set, optional, required, size};
use crate::pmi::Pmi;

const A_RANK: &str = "this process's rank, from 0 to below CONVOKE_SIZE, or `any`";
const AN_ADDRESS: &str = "the HOST:PORT at which the launcher or rank 0 listens, with a host name \
                          that resolves; or else unset, with the job's name in CONVOKE_JOB";

pub(crate) enum Place {
    /// Every rank is in this process.
    Alone {
        size: u32,
    },
    Among(Among),
    /// Rank 0 is to tell the others of itself through the launcher.
    UnderPmi {
        pmi: Pmi,
        rank: Rank,
        size: u32,
        is_local: bool,
    },
}

pub(crate) struct Among {
    /// `None` for any.
    pub(crate) rank: Option<Rank>,
    /// `None` if it is left to the coordinator.
    pub(crate) size: Option<u32>,
    pub(crate) key: Key,
    /// `None` if it is to be found by the job's name.
    pub(crate) coordinator: Option<CoordinatorAddress>,
    pub(crate) name: Option<String>,
    /// By `convoke run`.
    pub(crate) launched: bool,
    pub(crate) has_foreign_launcher: bool,
}

impl Place {
    /// `threads` overrides the number of ranks that a process runs by itself.
    pub(crate) fn from_environment(threads: Option<u32>) -> Result<Self> {
        let is_none = |text: &str| Some(text.eq_ignore_ascii_case("none"));
        let is_ours = |name| is_set(name) && !OURS.is_inherited();
        let launched = optional(LAUNCHER, "text", is_none)?.map(|is_none| !is_none);
        let launched = launched.filter(|&launched| !launched || is_ours(LAUNCHER));
        let looks_out = launched.is_none() && !is_ours(RANK) && !FOREIGN.is_inherited();
        let foreign = if looks_out { Foreign::from_environment()? } else { None };
        let is_told = launched == Some(true) || is_ours(COORDINATOR) || is_ours(JOB);
        match foreign {
            _ if is_told => {
                Among::from_environment(foreign, launched == Some(true)).map(Self::Among)
            }
            Some(Foreign { size: Some(1), .. }) => Self::alone(threads, 1),
            Some(foreign) => match (foreign.size, foreign.offers_pmi().then(Pmi::find).flatten()) {
                (Some(size), Some(pmi)) => Ok(Self::UnderPmi {
                    pmi,
                    rank: foreign.rank,
                    size,
                    is_local: foreign.is_local(),
                }),
                _ => Err(foreign.refusal()),
            },
            None if is_ours(RANK) || is_ours(SIZE) => {
                Among::from_environment(None, false).map(Self::Among)
            }
            None => {
                Self::alone(threads, thread::available_parallelism().map_or(1, usize::from) as u32)
            }
        }
    }

    fn alone(threads: Option<u32>, unless_set: u32) -> Result<Self> {
        let size = match threads {
            Some(size @ 1..=MAX_RANKS) => size,
            Some(_) => return Err(Error::Setting { name: "`Job::threads`", expected: A_SIZE }),
            None => optional(RANKS, A_SIZE, size)?.unwrap_or(unless_set),
        };
        Ok(Self::Alone { size })
    }
}

impl Among {
    fn from_environment(foreign: Option<Foreign>, launched: bool) -> Result<Self> {
        let rank = |text: &str| match text.eq_ignore_ascii_case("any") {
            true => Some(None),
            false => text.parse().ok().map(|rank| Some(Rank(rank))),
        };
        let (size, theirs) = (optional(SIZE, A_SIZE, size)?, foreign.as_ref().and_then(|f| f.size));
        // It may be larger, to leave room for boards.
        if size.zip(theirs).is_some_and(|(size, theirs)| size < theirs) {
            let expected = "unset, or at least the number of processes that the launcher starts";
            return Err(Error::Setting { name: SIZE, expected });
        }
        let (size, name) = (size.or(theirs), optional(JOB, "the job's name", parse_name)?);
        let rank = match (&foreign, &name) {
            (Some(foreign), _) => Some(foreign.rank),
            (None, Some(_)) => optional(RANK, A_RANK, rank)?.flatten(),
            (None, None) => required(RANK, A_RANK, rank)?,
        };
        let is_outside = rank.zip(size).is_some_and(|(rank, size)| rank.0 >= size);
        if is_outside && foreign.is_none() {
            return Err(Error::Setting { name: RANK, expected: A_RANK });
        } else if is_outside || size.is_none() && (foreign.is_some() || rank == Some(Rank(0))) {
            return Err(Error::Setting { name: SIZE, expected: "set to the job's size" });
        }
        let has_foreign_launcher = foreign.is_some();
        let may_be_late = foreign.is_some_and(|foreign| foreign.names_come_late());
        let address = |text: &str| {
            CoordinatorAddress::parse(text).filter(|it| may_be_late || it.to_socket_addrs().is_ok())
        };
        let coordinator = match launched {
            true => Some(required(LAUNCHER, "`none`, or as `convoke run` sets it", address)?),
            false if name.is_some() => optional(COORDINATOR, AN_ADDRESS, address)?,
            false => Some(required(COORDINATOR, AN_ADDRESS, address)?),
        };
        let key = required(KEY, "the job's key: 64 hexadecimal digits", Key::parse)?;
        Ok(Self { rank, size, key, coordinator, name, launched, has_foreign_launcher })
    }
}
