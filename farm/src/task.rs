//! A command that is to be run, and what came of it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use crate::shell::{is_plain, variable};

/// What a task's words are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// A program and its arguments.
    #[default]
    Program,
    /// The same, unless the shell has a command of that name.
    Command,
    /// One text, for the shell.
    Script,
}

/// Longer output goes to a temporary file.
const IN_MEMORY: usize = 32 << 10;

/// A command, and the files that it needs and makes. Its standard input is empty.
#[derive(Clone, Debug)]
#[must_use = "a task does nothing until it is submitted"]
pub struct Task {
    pub(crate) words: Vec<OsString>,
    pub(crate) form: Form,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) sends: Vec<PathBuf>,
    pub(crate) fetches: Vec<PathBuf>,
}

impl Task {
    /// A program and its arguments, which reach it unchanged.
    pub fn new(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let words = words.into_iter().map(|word| word.as_ref().into()).collect();
        let (form, env, timeout, sends, fetches) = Default::default();
        Self { words, form, env, timeout, sends, fetches }
    }

    /// A command whose words are already apart. It may be one of the shell's own.
    #[doc(hidden)]
    pub fn command(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { form: Form::Command, ..Self::new(words) }
    }

    /// A text for the shell, which finds the `values` in the variables that [`variable`] names.
    #[doc(hidden)]
    pub fn script(text: &OsStr, values: impl IntoIterator<Item = OsString>) -> Self {
        let env = (1..).map(|number| variable(number).into()).zip(values).collect();
        Self { form: Form::Script, env, ..Self::new([text]) }
    }

    /// A line for the farm's [shell](crate::Settings::shell), which is skipped if the line needs none.
    pub fn shell(line: impl AsRef<OsStr>) -> Self {
        let line = line.as_ref();
        if !is_plain(line.as_bytes()) {
            return Self::script(line, []);
        }
        let words = line.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        Self::command(words.map(OsStr::from_bytes))
    }

    #[doc(hidden)]
    pub fn env(mut self, name: &str, value: String) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Ends it once it has run for so long.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Copies a file to the same path on the task's host first, unless it is there as it was sent.
    pub fn send(mut self, file: impl Into<PathBuf>) -> Self {
        self.sends.push(file.into());
        self
    }

    /// Copies a file back from there. If the task succeeds without writing it, it has failed. A task that fails
    /// replaces no file here.
    pub fn fetch(mut self, file: impl Into<PathBuf>) -> Self {
        self.fetches.push(file.into());
        self
    }
}

/// A task's number in its farm, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub u64);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How a task ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// By itself, with this status.
    Exited(u8),
    /// By this signal.
    Killed(i32),
    /// It was ended at its timeout.
    TimedOut,
    /// It was ended with the farm or at a user's wish, or never started because the farm had halted.
    Aborted,
    /// It could not be started, a file could not be copied, what it left behind was killed, or its hosts were lost.
    Failed(String),
}

impl Status {
    /// Whether it exited with 0.
    pub fn is_success(&self) -> bool {
        *self == Self::Exited(0)
    }
}

impl From<ExitStatus> for Status {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or(Self::Exited(status.code().unwrap_or(1) as u8), Self::Killed)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit status {code}"),
            Self::Killed(signal) => write!(f, "signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Aborted => f.write_str("aborted"),
            Self::Failed(reason) => f.write_str(reason),
        }
    }
}

/// What came of a task's last try.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The task.
    pub id: TaskId,
    /// How it ended.
    pub status: Status,
    /// Its standard output.
    pub stdout: Output,
    /// Its standard error.
    pub stderr: Output,
    /// Where it ran, as a hosts file says it. Empty if it ran nowhere.
    pub host: String,
    /// For how long.
    pub time: Duration,
    /// How often it was started.
    pub tries: u32,
}

/// What a task wrote, to be [read](Read) once. Much output lies in a temporary file.
#[derive(Debug)]
pub struct Output {
    spool: SpooledTempFile,
    is_being_read: bool,
}

impl Output {
    pub(crate) fn new() -> Self {
        Self { spool: SpooledTempFile::new(IN_MEMORY), is_being_read: false }
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.spool.write_all(bytes)
    }

    /// All that has not been read. It must be UTF-8.
    pub fn text(&mut self) -> io::Result<String> {
        io::read_to_string(self)
    }
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_being_read, true) {
            self.spool.rewind()?;
        }
        self.spool.read(buffer)
    }
}
