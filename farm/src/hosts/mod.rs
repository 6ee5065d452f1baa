//! Hosts, and the files that list them.

mod line;
mod names;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use crate::shell::quote;
use crate::{Error, Result};

const LONGEST_FILE: u64 = 16 << 20;
/// A range counts as its hosts.
const MOST_HOSTS: usize = 65_536;
const MOST_NAMES: usize = 1 << 20;

/// A machine, how it is reached, and its slots. It parses from a line of a hosts file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// `None` for this machine.
    pub(crate) name: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) port: Option<u16>,
    /// The ssh command and the options that its line gives.
    pub(crate) ssh: Vec<String>,
    /// The slots that its lines give, and how many of them give none.
    counted: u32,
    bare: u32,
    most: Option<u32>,
}

impl Host {
    /// This machine, which a hosts file calls `:`.
    pub const HERE: Self = Self {
        name: None,
        user: None,
        port: None,
        ssh: Vec::new(),
        counted: 0,
        bare: 1,
        most: None,
    };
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

    /// The same for the lines of a text.
    #[doc(hidden)]
    pub fn of_lines(text: &str) -> Result<Vec<Self>> {
        parse_all(text).map_err(|(_, reason)| Error::Host(reason))
    }

    /// Its slots, if a line that gives none stands for so many.
    pub fn slots(&self, of_bare_line: u32) -> u32 {
        self.bare.saturating_mul(of_bare_line).saturating_add(self.counted).min(Self::MAX_SLOTS)
    }

    /// How many ranks it may be given, if its line says.
    #[doc(hidden)]
    pub fn max_slots(&self) -> Option<u32> {
        self.most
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

    /// For whoever has meant `port=` as Open MPI does.
    pub(crate) fn port_advice(&self) -> String {
        let (port, login) = (self.port.unwrap_or(22), self.login());
        format!("port= is a resident agent's, and ssh's port is written `ssh -p {port} {login}`")
    }
}

/// An error has the number of its line.
fn parse_all(text: &str) -> Result<Vec<Host>, (usize, String)> {
    let (mut hosts, mut places) = (Vec::<Host>::new(), HashMap::new());
    let mut named = 0;
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        for host in line::parse(line).map_err(|reason| (number, reason))? {
            let name = host.name().map(str::to_lowercase);
            let identity = (name, host.user.clone(), host.port, host.ssh.clone());
            let place = *places.entry(identity).or_insert(hosts.len());
            named += 1;
            if place >= MOST_HOSTS || named > MOST_NAMES {
                return Err((
                    number,
                    format!(
                        "a file has at most {MOST_HOSTS} hosts, and {MOST_NAMES} names with those repeated"
                    ),
                ));
            }
            let Some(known) = hosts.get_mut(place) else {
                hosts.push(host);
                continue;
            };
            (known.counted, known.bare) = (known.counted + host.counted, known.bare + host.bare);
            known.most = known.most.zip(host.most).map(|(known, more)| known.saturating_add(more));
            if known.counted + known.bare > Host::MAX_SLOTS {
                return Err((
                    number,
                    format!("{host} now has more than {} slots", Host::MAX_SLOTS),
                ));
            }
        }
    }
    Ok(hosts)
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut hosts = line::parse(text).map_err(Error::Host)?;
        let host = hosts.pop().filter(|_| hosts.is_empty());
        host.ok_or_else(|| Error::Host("give one host".into()))
    }
}

/// As in a hosts file, without the slots.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word =
            |word: &String| String::from_utf8_lossy(&quote(word.as_bytes())).into_owned() + " ";
        let ssh: String = self.ssh.iter().map(word).collect();
        let port = self.port.map(|port| format!(" port={port}"));
        f.pad(&(ssh + &self.login() + &port.unwrap_or_default()))
    }
}
