//! Reading environment variables.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use convoke_core::{Error, Result};
use convoke_runtime::{Listening, Protocol, address_on};

use self::variables::*;

/// What the launcher and the library must agree on.
#[allow(missing_docs, reason = "the manual describes the variables")]
pub mod variables {
    use std::net::SocketAddr;
    use std::ops::RangeInclusive;
    use std::time::Duration;

    use convoke_core::Key;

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
    pub const ONE_COPY: &str = "CONVOKE_ONE_COPY";
    pub const SEALING: &str = "CONVOKE_SEALING";
    pub const VOTE_FILE: &str = "CONVOKE_TESTAMENT";
    pub const PIN: &str = "CONVOKE_PIN";
    pub const INTERFACE: &str = "CONVOKE_INTERFACE";
    pub const PORTS: &str = "CONVOKE_PORTS";
    pub const ROSTER: &str = "CONVOKE_ROSTER";
    pub const CONTROL: &str = "CONVOKE_CONTROL";
    pub const PROGRAM: &str = "CONVOKE_PROGRAM";
    pub const ERRHANDLER: &str = "CONVOKE_ERRHANDLER";
    pub const STATS: &str = "CONVOKE_STATS";

    pub const MAX_RANKS: u32 = 65_536;

    pub fn key_text(key: &Key) -> String {
        const_hex::encode(key.reveal())
    }

    pub fn address_list(addresses: &[SocketAddr]) -> String {
        addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",")
    }

    /// `7400-7499`, or with a colon as MPICH and iptables have it.
    pub fn parse_ports(text: &str) -> Option<RangeInclusive<u16>> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let ports = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        Some(ports).filter(|ports| !ports.is_empty() && !ports.contains(&0))
    }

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

pub(crate) const A_SIZE: &str = "a number of ranks from 1 to 65536";

pub(crate) fn is_set(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty())
}

/// An empty variable counts as unset.
pub(crate) fn optional<T>(
    name: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    let parse = |value: std::ffi::OsString| parse(value.to_str()?.trim());
    value.map(|value| parse(value).ok_or(Error::Setting { name, expected })).transpose()
}

pub(crate) fn required<T>(
    name: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T> {
    optional(name, expected, parse)?.ok_or(Error::Setting { name, expected })
}

pub(crate) fn size(text: &str) -> Option<u32> {
    text.parse().ok().filter(|size| (1..=MAX_RANKS).contains(size))
}

/// `None` if unset, and `Some(None)` if off.
pub(crate) fn time_limit(name: &'static str) -> Result<Option<Option<Duration>>> {
    optional(name, "a positive number of seconds, or `off`", parse_time_limit)
}

/// On unless set.
pub(crate) fn switch(name: &'static str) -> Result<bool> {
    let parse = |text: &str| match &*text.to_ascii_lowercase() {
        "on" => Some(true),
        "off" => Some(false),
        _ => None,
    };
    Ok(optional(name, "`on` or `off`", parse)?.unwrap_or(true))
}

/// How a rank listens, but not where.
pub(crate) fn transport() -> Result<Listening> {
    let parse = |text: &str| match &*text.to_ascii_lowercase() {
        "auto" => Some(Protocol::Auto),
        "shm" => Some(Protocol::Shm),
        "tcp" => Some(Protocol::Tcp),
        "udp" => Some(Protocol::Udp),
        _ => None,
    };
    let mut listening = Listening::default();
    listening.protocol =
        optional(TRANSPORT, "`auto`, `shm`, `tcp` or `udp`", parse)?.unwrap_or_default();
    listening.single_copy = switch(ONE_COPY)?;
    Ok(listening)
}

pub(crate) fn listening() -> Result<Listening> {
    let expected =
        "an interface or a subnet, like eth1 or 10.1.0.0/16, where this host has an address";
    let mut listening = transport()?;
    listening.ip =
        optional(INTERFACE, expected, |text| address_on(text).transpose())?.transpose()?;
    listening.ports = optional(PORTS, "a range of ports, like 7400-7499", parse_ports)?;
    Ok(listening)
}

pub(crate) fn file(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}
