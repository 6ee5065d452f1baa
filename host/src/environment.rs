//! What the environment says about this process's place in a job.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use convoke_core::{Error, Key, Rank, Result};
use convoke_tcp::Protocol;

use self::variables::*;

/// What the launcher and the library must agree on.
#[allow(missing_docs, reason = "the manual describes the variables")]
pub mod variables {
    use std::time::Duration;

    pub const RANK: &str = "CONVOKE_RANK";
    pub const SIZE: &str = "CONVOKE_SIZE";
    pub const KEY: &str = "CONVOKE_KEY";
    pub const LAUNCHER: &str = "CONVOKE_LAUNCHER";
    pub const COORDINATOR: &str = "CONVOKE_COORDINATOR";
    pub const JOB: &str = "CONVOKE_JOB";
    pub const RANKS: &str = "CONVOKE_RANKS";
    pub const LIVENESS: &str = "CONVOKE_LIVENESS";
    pub const JOIN_TIMEOUT: &str = "CONVOKE_JOIN_TIMEOUT";
    pub const TRANSPORT: &str = "CONVOKE_TRANSPORT";
    pub const STATS: &str = "CONVOKE_STATS";

    pub const MAX_RANKS: u32 = 65_536;

    /// A job's name: any text, less the spaces around it.
    pub fn parse_name(text: &str) -> Option<String> {
        Some(text.trim().to_owned()).filter(|name| !name.is_empty())
    }

    /// A positive number of seconds, or `off`.
    pub fn parse_time_limit(text: &str) -> Option<Option<Duration>> {
        if text.eq_ignore_ascii_case("off") {
            return Some(None);
        }
        Duration::try_from_secs_f64(text.parse().ok()?)
            .ok()
            .filter(|time| !time.is_zero())
            .map(Some)
    }
}

const A_RANK: &str = "this process's rank, from 0 to below CONVOKE_SIZE, or `any`";
const A_SIZE: &str = "a number of ranks from 1 to 65536";
const AN_ADDRESS: &str = "the HOST:PORT at which the launcher or rank 0 listens, with a host name \
                          that resolves; or else unset, with the job's name in CONVOKE_JOB";

pub(crate) enum Place {
    /// Every rank is in this process.
    Alone { size: u32 },
    Among {
        /// `None` for any.
        rank: Option<Rank>,
        /// `None` if it is left to the coordinator.
        size: Option<u32>,
        key: Key,
        /// `None` if it is to be found by the job's name.
        coordinator: Option<Vec<SocketAddr>>,
        name: Option<String>,
        launched: bool,
    },
}

/// An empty variable counts as unset.
fn optional<T>(
    name: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    let parse = |value: std::ffi::OsString| parse(value.to_str()?.trim());
    value.map(|value| parse(value).ok_or(Error::Setting { name, expected })).transpose()
}

fn required<T>(
    name: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T> {
    optional(name, expected, parse)?.ok_or(Error::Setting { name, expected })
}

fn size(text: &str) -> Option<u32> {
    text.parse().ok().filter(|size| (1..=MAX_RANKS).contains(size))
}

fn address(text: &str) -> Option<Vec<SocketAddr>> {
    let each = text.split(',').map(|one| one.to_socket_addrs().ok()).collect::<Option<Vec<_>>>()?;
    Some(each.into_iter().flatten().collect::<Vec<_>>())
        .filter(|all| all.first().is_some_and(|first| first.port() != 0))
}

/// `None` if unset, and `Some(None)` if off.
pub(crate) fn time_limit(name: &'static str) -> Result<Option<Option<Duration>>> {
    optional(name, "a positive number of seconds, or `off`", parse_time_limit)
}

pub(crate) fn protocol() -> Result<Protocol> {
    let parse = |text: &str| match &*text.to_ascii_lowercase() {
        "auto" | "tcp" => Some(Protocol::Tcp),
        "udp" => Some(Protocol::Udp),
        _ => None,
    };
    optional(TRANSPORT, "`auto`, `tcp` or `udp`", parse).map(Option::unwrap_or_default)
}

/// Where the launcher wants this rank's figures, if it does.
pub(crate) fn report_file() -> Option<PathBuf> {
    env::var_os(STATS).filter(|path| !path.is_empty()).map(PathBuf::from)
}

impl Place {
    /// `threads` overrides the number of ranks that a process runs by itself.
    pub(crate) fn from_environment(threads: Option<u32>) -> Result<Self> {
        let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
        if ![RANK, SIZE, LAUNCHER, COORDINATOR, JOB].iter().any(is_set) {
            let cores = || thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
            let size = match threads {
                Some(size @ 1..=MAX_RANKS) => size,
                Some(_) => return Err(Error::Setting { name: "`Job::threads`", expected: A_SIZE }),
                None => optional(RANKS, A_SIZE, size)?.unwrap_or_else(cores),
            };
            return Ok(Self::Alone { size });
        }
        let rank = |text: &str| match text.eq_ignore_ascii_case("any") {
            true => Some(None),
            false => text.parse().ok().map(|rank| Some(Rank(rank))),
        };
        let (expected, size) = (A_RANK, optional(SIZE, A_SIZE, size)?);
        let name = optional(JOB, "the job's name", parse_name)?;
        let rank = match name {
            Some(_) => optional(RANK, expected, rank)?.flatten(),
            None => required(RANK, expected, rank)?,
        };
        if rank.zip(size).is_some_and(|(rank, size)| rank.0 >= size) {
            return Err(Error::Setting { name: RANK, expected });
        } else if rank == Some(Rank(0)) && size.is_none() {
            return Err(Error::Setting {
                name: SIZE,
                expected: "set for rank 0, to the job's size",
            });
        }
        let launched = is_set(&LAUNCHER);
        let coordinator = match launched {
            true => Some(required(LAUNCHER, "left as `convoke run` sets it", address)?),
            false if name.is_some() => optional(COORDINATOR, AN_ADDRESS, address)?,
            false => Some(required(COORDINATOR, AN_ADDRESS, address)?),
        };
        let key = required(KEY, "the job's key: 64 hexadecimal digits", Key::parse)?;
        Ok(Self::Among { rank, size, key, coordinator, name, launched })
    }
}
