//! Hosts, and the files that list them.

mod line;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use crate::{Error, Result};

const LONGEST_FILE: u64 = 16 << 20;

/// A machine, how it is reached, and its slots. It parses from a line of a hosts file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// `None` for this machine.
    pub(crate) name: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) port: Option<u16>,
    /// The slots that its lines give, and how many of them give none.
    counted: u32,
    bare: u32,
}

impl Host {
    /// This machine, which a hosts file calls `:`.
    pub const HERE: Self = Self { name: None, user: None, port: None, counted: 0, bare: 1 };
    /// The most slots that a host can have.
    pub const MAX_SLOTS: u32 = 4096;

    /// The hosts of a file, each once and in the order of their first lines.
    pub fn read_file(file: impl AsRef<Path>) -> Result<Vec<Self>> {
        let (file, mut bytes) = (file.as_ref(), Vec::new());
        let unusable = |reason: String| Error::HostsFile { file: file.into(), reason };
        let read = File::open(file).and_then(|f| f.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
        if read.map_err(|error| unusable(error.to_string()))? as u64 > LONGEST_FILE {
            return Err(unusable("it is longer than 16 MiB".into()));
        }
        match parse_all(&encoding_rs::UTF_8.decode(&bytes).0) {
            Ok(hosts) if hosts.is_empty() => Err(unusable("it lists no host".into())),
            Ok(hosts) => Ok(hosts),
            Err((line, reason)) => Err(Error::HostsLine { file: file.into(), line, reason }),
        }
    }

    /// Its slots, if a line that gives none stands for so many.
    pub fn slots(&self, of_bare_line: u32) -> u32 {
        self.bare.saturating_mul(of_bare_line).saturating_add(self.counted).min(Self::MAX_SLOTS)
    }

    /// Its name or address, unless it is [this machine](Self::HERE).
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The port of its resident agent, if that is how it is reached.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// Its name with any user, as ssh is given it; or `:`.
    pub fn login(&self) -> String {
        let name = self.name().unwrap_or(":");
        self.user.as_ref().map_or_else(|| name.into(), |user| format!("{user}@{name}"))
    }
}

/// An error has the number of its line.
fn parse_all(text: &str) -> Result<Vec<Host>, (usize, String)> {
    let (mut hosts, mut places) = (Vec::<Host>::new(), HashMap::new());
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        let Some(host) = line::parse(line).map_err(|reason| (number, reason))? else { continue };
        let identity = (host.name().map(str::to_lowercase), host.user.clone(), host.port);
        let place = *places.entry(identity).or_insert(hosts.len());
        let Some(known) = hosts.get_mut(place) else {
            hosts.push(host);
            continue;
        };
        (known.counted, known.bare) = (known.counted + host.counted, known.bare + host.bare);
        if known.counted + known.bare > Host::MAX_SLOTS {
            return Err((number, format!("{host} now has more than {} slots", Host::MAX_SLOTS)));
        }
    }
    Ok(hosts)
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let host = line::parse(text).map_err(Error::Host)?;
        host.ok_or_else(|| Error::Host("no host is given".into()))
    }
}

/// As in a hosts file, without the slots.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map(|port| format!(" port={port}"));
        f.pad(&(self.login() + &port.unwrap_or_default()))
    }
}
