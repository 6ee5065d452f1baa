//! The kinds of value that several commands' options take.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use convoke::variables::{parse_name, parse_time_limit};

pub(crate) fn address(text: &str) -> io::Result<SocketAddr> {
    let all: Vec<_> = text.to_socket_addrs()?.collect();
    // Boards speak IPv4.
    let best = all.into_iter().min_by_key(SocketAddr::is_ipv6);
    best.ok_or(io::Error::other("the host has no address"))
}

pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    parse_name(text).ok_or("give a name that is not blank")
}

pub(crate) fn time_limit(text: &str) -> Result<String, &'static str> {
    parse_time_limit(text)
        .map(|_| text.to_owned())
        .ok_or("give a positive number of seconds, or \"off\"")
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let split = units.iter().find_map(|&(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit) = split.unwrap_or((text, 1.0));
    let time =
        number.parse().ok().and_then(|number: f64| Duration::try_from_secs_f64(number * unit).ok());
    time.filter(|time| !time.is_zero())
        .ok_or("give a positive number of seconds, or a time like 5m")
}

/// The word by which the command line names `value`.
pub(crate) fn word(value: &impl clap::ValueEnum) -> String {
    value.to_possible_value().map(|word| word.get_name().to_owned()).unwrap_or_default()
}
