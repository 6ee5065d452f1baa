//! Reading the command line. Its long options have one dash, so clap cannot.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use convoke::variables::{ERRHANDLER, MAX_RANKS, PIN};
use convoke_farm::Host;

use super::run_command;
use crate::remote::variable;

pub(super) enum Invocation {
    Help,
    Version,
    Job(Box<Options>),
}

#[derive(Default)]
pub(super) struct Options {
    pub(super) parts: Vec<Part>,
    pub(super) hosts: Vec<Host>,
    pub(super) per_host: Option<u32>,
    pub(super) env: Vec<(OsString, OsString)>,
    /// Only the variables that are named go to other hosts.
    pub(super) is_selective: bool,
    pub(super) timeout: Option<String>,
    /// For `convoke run`.
    pub(super) of_run: Vec<OsString>,
}

/// One program, and its own options.
#[derive(Clone, Default)]
pub(super) struct Part {
    pub(super) ranks: Option<u32>,
    pub(super) soft: Option<String>,
    pub(super) hosts: Vec<Host>,
    pub(super) workdir: Option<PathBuf>,
    pub(super) path: Option<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) command: Vec<OsString>,
}

struct Words<'a> {
    option: &'a str,
    rest: &'a mut dyn Iterator<Item = OsString>,
}

impl Words<'_> {
    fn value(&mut self) -> Result<OsString> {
        self.rest.next().with_context(|| format!("{} needs a value", self.option))
    }

    fn text(&mut self) -> Result<String> {
        self.value()?
            .into_string()
            .map_err(|value| anyhow!("{} cannot take {value:?}", self.option))
    }

    fn number(&self, text: &str) -> Result<u32> {
        let number = text.parse().ok().filter(|number| (1..=MAX_RANKS).contains(number));
        number.with_context(|| {
            format!("{} takes a number from 1 to {MAX_RANKS}, and not {text:?}", self.option)
        })
    }

    fn count(&mut self) -> Result<u32> {
        self.text().and_then(|text| self.number(&text))
    }

    fn variable(&self, text: &str) -> Result<(OsString, OsString)> {
        variable(text).map_err(|reason| anyhow!("{} {text}: {reason}", self.option))
    }

    /// `NAME VALUE`, or `NAME=VALUE`.
    fn pair(&mut self) -> Result<(OsString, OsString)> {
        match self.text()? {
            both if both.contains('=') => self.variable(&both),
            name => Ok((name.into(), self.value()?)),
        }
    }

    /// Those that are not set here are passed over.
    fn names(&mut self) -> Result<Vec<(OsString, OsString)>> {
        Ok(self.text()?.split(',').filter_map(|name| variable(name).ok()).collect())
    }
}

pub(super) fn parse(words: &[OsString]) -> Result<Invocation> {
    let mut options = Options::default();
    match options.read(words, None)? {
        Some(asked) => Ok(asked),
        None => Ok(Invocation::Job(options.into())),
    }
}

impl Options {
    /// Words from a file have `common` options.
    fn read(&mut self, words: &[OsString], common: Option<&Part>) -> Result<Option<Invocation>> {
        for words in words.split(|word| word == ":") {
            let (mut part, mut words, mut file) =
                (common.cloned().unwrap_or_default(), words.iter().cloned(), None);
            while let Some(word) = words.next() {
                let Some(option) =
                    word.to_str().filter(|word| word.starts_with('-') && *word != "--")
                else {
                    part.command =
                        (word != "--").then_some(word).into_iter().chain(words).collect();
                    break;
                };
                let (option, value) = option
                    .split_once('=')
                    .map_or((option, None), |(name, value)| (name, Some(value.into())));
                let mut rest = value.into_iter().chain(&mut words);
                let mut given = Words { option, rest: &mut rest };
                match option.trim_start_matches('-') {
                    "h" | "help" => return Ok(Some(Invocation::Help)),
                    "V" | "version" => return Ok(Some(Invocation::Version)),
                    "configfile" | "app" if common.is_none() => file = Some(given.value()?),
                    name => self.take(name, &mut given, &mut part)?,
                }
            }
            let before = self.parts.len();
            match (file, part.command.is_empty()) {
                (Some(_), false) => bail!(
                    "give the programs in a -configfile or on the command line, and not in both"
                ),
                (Some(file), true) => self.read_file(file.into(), &part)?,
                (None, is_empty) => self.parts.extend((!is_empty).then_some(part)),
            }
            ensure!(
                self.parts.len() > before,
                "no program is given: try mpiexec -n 4 ./program, or --help"
            );
        }
        Ok(None)
    }

    /// Each line goes on from the `common` options, which stand before the file's own.
    fn read_file(&mut self, path: PathBuf, common: &Part) -> Result<()> {
        let bytes = fs::read(&path).with_context(|| format!("cannot read {path:?}"))?;
        let (text, mut words) = (encoding_rs::UTF_8.decode(&bytes).0, Vec::<OsString>::new());
        for line in text.lines().flat_map(|line| line.split('\r')).chain([""]) {
            // A backslash at its end becomes a part of a word, unless it is in a comment.
            let own = shlex::split(&format!("{} \0", line.trim_end()));
            let mut own =
                own.with_context(|| format!("{path:?} has a quote that is not closed: {line:?}"))?;
            let last = own.pop_if(|word| word.ends_with('\0')).unwrap_or_default();
            let rest = last.strip_suffix(" \0");
            words.extend(
                own.iter()
                    .map(String::as_str)
                    .chain(rest.filter(|it| !it.is_empty()))
                    .map(Into::into),
            );
            if rest.is_none() {
                for part in std::mem::take(&mut words)
                    .split(|word| word == ":")
                    .filter(|part| !part.is_empty())
                {
                    self.read(part, Some(common)).with_context(|| format!("in {path:?}"))?;
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, name: &str, given: &mut Words<'_>, part: &mut Part) -> Result<()> {
        match name {
            "n" | "np" | "c" => part.ranks = Some(given.count()?),
            "soft" => part.soft = Some(given.text()?),
            "host" | "H" => part.hosts = list(&given.text()?)?,
            "wdir" | "wd" => part.workdir = Some(given.value()?.into()),
            "path" => part.path = Some(given.value()?),
            "env" => part.env.push(given.pair()?),
            "hosts" => self.hosts = list(&given.text()?)?,
            "f" | "hostfile" | "machinefile" => self.hosts = Host::read_file(given.value()?)?,
            "ppn" | "N" | "npernode" | "perhost" => self.per_host = Some(given.count()?),
            "pernode" | "rr" | "bynode" => self.per_host = Some(1),
            "map-by" => match *given.text()?.to_lowercase().split(':').collect::<Vec<_>>() {
                ["node", ..] => self.per_host = Some(1),
                ["ppr", count, "node", ..] => self.per_host = Some(given.number(count)?),
                _ => {}
            },
            "x" => match given.text()? {
                both if both.contains('=') => self.env.push(given.variable(&both)?),
                name => self.env.extend(variable(&name).ok()),
            },
            "timeout" => self.timeout = Some(given.text()?),
            "genv" => self.env.push(given.pair()?),
            "genvall" | "envall" | "genvnone" | "envnone" => {
                self.is_selective = name.ends_with("none")
            }
            "genvlist" | "envlist" => {
                self.is_selective = true;
                self.env.extend(given.names()?);
            }
            "bind-to" => {
                self.env.extend((given.text()? == "none").then(|| (PIN.into(), "off".into())))
            }
            "mpi-initial-errhandler" => {
                self.env.push((ERRHANDLER.into(), given.text()?.to_lowercase().into()))
            }
            "l" | "prepend-rank" => self.of_run.push("--tag-output".into()),
            "iface" => self.of_run.extend(["--interface".into(), given.value()?]),
            "launcher-exec" => self.of_run.extend(["--ssh".into(), given.value()?]),
            "oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "q" | "quiet" => {}
            "report-bindings" | "display-map" | "print-all-exitcodes" | "v" | "verbose" => {}
            "rank-by" | "launcher" | "bootstrap" | "prefix" | "mpi-memory-alloc-kinds" => {
                _ = given.value()?
            }
            "mca" | "gmca" | "prtemca" | "pmixmca" => {
                _ = given.value().and_then(|_| given.value())?
            }
            "arch" | "file" => bail!(
                "Convoke has no use for {}: give the hosts with -host or -hostfile",
                given.option
            ),
            _ => {
                let command = run_command();
                let own = command
                    .get_arguments()
                    .find(|it| it.get_long() == Some(name) && name != "ranks");
                let own = own.with_context(|| {
                    format!("mpiexec has no option {}: see --help", given.option)
                })?;
                self.of_run.push(format!("--{name}").into());
                self.of_run
                    .extend(own.get_action().takes_values().then(|| given.value()).transpose()?);
            }
        }
        Ok(())
    }
}

/// A comma within brackets is a part of a range of names.
fn list(text: &str) -> Result<Vec<Host>> {
    let mut is_inside = false;
    let mut separate = |sign| {
        is_inside = sign == '[' || is_inside && sign != ']';
        if sign == ',' && !is_inside { '\n' } else { sign }
    };
    let hosts = Host::of_lines(&text.chars().map(&mut separate).collect::<String>())?;
    ensure!(!hosts.is_empty(), "the list of hosts is empty");
    Ok(hosts)
}
