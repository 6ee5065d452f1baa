//! The command line of `convoke farm`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use convoke_farm::internals::Scale;
use convoke_farm::{Host, Settings};
use regex::bytes::{Regex, RegexBuilder};

use super::shell::users_shell;
use super::source::is_task_file;
use crate::remote::{Reach, RemoteEnvironment};
use crate::values::{duration, time_limit};

#[derive(Args)]
pub(crate) struct Arguments {
    /// How many tasks each host runs at once; +2, -1 and 50% count from the default, and 0 is as many as it can [default: its slots in the hosts file, or its cores]
    #[arg(short = 'j', long, short_alias = 'P', value_name = "N", allow_negative_numbers = true, value_parser = jobs)]
    jobs: Option<Jobs>,
    #[command(flatten)]
    reach: Reach,
    /// The key of the resident agents among the hosts
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(flatten)]
    environment: RemoteEnvironment,
    /// Copy this file to a task's host first. It may have {} in it
    #[arg(long, value_name = "FILE")]
    pub(super) send: Vec<OsString>,
    /// Copy this file back afterwards. It may have {} in it
    #[arg(long, value_name = "FILE")]
    pub(super) fetch: Vec<OsString>,
    /// Print outputs in the order of the tasks, and not as they end
    #[arg(short = 'k', long)]
    pub(super) keep_order: bool,
    /// Put the task's arguments and a tab before each line of output
    #[arg(long)]
    pub(super) tag: bool,
    /// Record each task that ends in this file
    #[arg(long, value_name = "FILE")]
    pub(super) joblog: Option<PathBuf>,
    /// Leave out the commands that the job log shows to have succeeded
    #[arg(long, requires = "joblog")]
    pub(super) resume: bool,
    /// End a task that has run for so many seconds; or write 5m, 2h or 1d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(super) timeout: Option<Duration>,
    /// Try a task that fails up to N more times
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Start no more tasks once one has failed. "now" also ends those that run, and "soon,fail=3" waits for the third
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "soon", value_parser = halt)]
    halt: Option<Halt>,
    /// Print the commands, and run none
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Arguments that are read end with a NUL byte, and not with the line
    #[arg(short = '0', long)]
    pub(super) null: bool,
    /// Each word of the COMMAND stays one word, and no shell reads it
    #[arg(short = 'q', long)]
    pub(super) quote: bool,
    /// The shell that reads the commands [default: the one that has started this command, or $SHELL]
    #[arg(long, value_name = "PROGRAM", env = "PARALLEL_SHELL")]
    shell: Option<OsString>,
    /// Split each argument into columns wherever this regular expression matches. They are {1}, {2} and so on
    #[arg(short = 'C', long, value_name = "REGEX", value_parser = separator)]
    pub(super) colsep: Option<Regex>,
    /// Show no progress and no summary
    #[arg(long)]
    pub(super) quiet: bool,
    /// Print the summary as one JSON object, the last line on standard error
    #[arg(long, conflicts_with = "quiet")]
    pub(super) json: bool,
    /// Seconds of silence after which a host counts as lost, or "off" [default: 10]
    #[arg(long, value_name = "SECONDS", env = convoke::variables::LIVENESS, value_parser = time_limit)]
    liveness: Option<String>,
    /// How long to go on dialling when every host is lost [default: 60]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    patience: Option<Duration>,
    /// A file with a shell command on each line, or - for standard input. Or a command, whose arguments follow :::, or are the
    /// lines of the files after ::::, or of standard input. In it {} is the argument, {.} that without its extension, {/} that
    /// without its folder, {#} the task's number, and {%} its slot's
    #[arg(required = true, trailing_var_arg = true, value_name = "TASKFILE | COMMAND")]
    pub(super) words: Vec<OsString>,
}

#[derive(Clone, Copy)]
enum Jobs {
    Exactly(u32),
    Scaled(Scale),
}

fn jobs(text: &str) -> Result<Jobs, String> {
    let jobs = match (text.strip_suffix('%'), text.parse::<i32>()) {
        _ if text.starts_with(['+', '-']) => text.parse().ok().map(Scale::Plus).map(Jobs::Scaled),
        (Some(percent), _) => {
            let percent = percent.parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
            percent.map(Scale::Percent).map(Jobs::Scaled)
        }
        (_, Ok(0)) => Some(Jobs::Scaled(Scale::Most)),
        _ => text.parse().ok().filter(|&count| count <= Host::MAX_SLOTS).map(Jobs::Exactly),
    };
    jobs.ok_or_else(|| format!("give a number up to {}, or +N, -N or N%", Host::MAX_SLOTS))
}

fn separator(text: &str) -> Result<Regex> {
    let separator = RegexBuilder::new(text).unicode(false).build()?;
    ensure!(
        !separator.is_match(b""),
        "as a regular expression it matches between any two letters: put \\ before a | or *"
    );
    ensure!(text != ".", "as a regular expression it matches any letter: write \\.");
    Ok(separator)
}

#[derive(Clone, Copy)]
pub(super) struct Halt {
    pub(super) failures: u64,
    pub(super) ends_running: bool,
}

const NEVER: Halt = Halt { failures: u64::MAX, ends_running: false };

fn halt(text: &str) -> Result<Halt, &'static str> {
    let (when, count) = text.split_once(",fail=").unwrap_or((text, "1"));
    match (when, count.parse()) {
        ("now" | "soon", Ok(failures @ 1..)) => Ok(Halt { failures, ends_running: when == "now" }),
        _ if text == "never" => Ok(NEVER),
        _ => Err("give now, soon or never, and perhaps ,fail=N"),
    }
}

impl Arguments {
    /// All from the first word on counts as the command. That is wrong for the value in `--halt now`, and for
    /// options after a task file, so then the line is put another way and read again.
    pub(crate) fn amended(mut self, parse: impl Fn(&[OsString]) -> Option<Self>) -> Self {
        let mut line: Vec<_> = std::env::args_os().collect();
        loop {
            let (first, text) = (line.len() - self.words.len(), self.words[0].to_string_lossy());
            let is_option = |word: &OsString| word.len() > 1 && word.as_encoded_bytes()[0] == b'-';
            let is_when = matches!(text.split(',').next(), Some("now" | "soon" | "never"))
                || text.parse::<i8>().is_ok();
            if line[first - 1] == "--halt" && is_when {
                line.splice(first - 1..=first, [format!("--halt={text}").into()]);
            } else if line[first - 1] != "--"
                && self.words.get(1).is_some_and(is_option)
                && is_task_file(&self.words[0])
            {
                let file = line.remove(first);
                line.extend(["--".into(), file]);
            } else {
                return self;
            }
            let Some(again) = parse(&line) else { return self };
            self = again;
        }
    }

    pub(super) fn halt(&self) -> Halt {
        self.halt.unwrap_or(NEVER)
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        let mut settings =
            self.reach.settings(self.key_file.as_deref(), self.liveness.as_deref())?;
        self.environment.apply(&mut settings, !self.send.is_empty() || !self.fetch.is_empty());
        match self.jobs {
            Some(Jobs::Exactly(count)) => settings.slots = Some(count),
            Some(Jobs::Scaled(scale)) => settings.scale = scale,
            None => {}
        }
        settings.shell = match self.shell.clone().filter(|shell| !shell.is_empty()) {
            Some(shell) if settings.hosts.is_empty() && which::which(&shell).is_err() => {
                anyhow::bail!("there is no shell {shell:?}")
            }
            shell => shell.unwrap_or_else(users_shell),
        };
        settings.retries = self.retries;
        settings.patience = self.patience.unwrap_or(settings.patience);
        settings.halt_after = self.halt.map(|halt| halt.failures);
        let copies_nothing = self.send.is_empty() && self.fetch.is_empty();
        settings.queues_ahead =
            settings.hosts.is_empty() && self.halt.is_none() && self.retries == 0 && copies_nothing;
        Ok(settings)
    }
}
