//! The job log: a line of JSON for the start of each run, and one for each task that has ended.
//!
//! It is only ever appended to, a whole line at a time. So a kill can at worst leave the last line short, and
//! that one counts as not written. A thread has the disk store what has been written, so that no task waits for that.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use convoke_farm::{Outcome, Status};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;
/// How every log starts.
const OPENING: &[u8] = br#"{"convoke_joblog":"#;
/// JSON takes up to 6 bytes for each of a command's.
const LONGEST_LINE: u64 = 64 << 20;
const SYNC_PERIOD: Duration = Duration::from_secs(1);

/// A command that is not UTF-8 is a list of its bytes.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Text {
    Unicode(String),
    Bytes(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    /// A run that is not resumed starts afresh, and what is above it no longer counts.
    Run {
        convoke_joblog: u32,
        #[serde(default)]
        resumed: bool,
    },
    Task {
        task: u64,
        status: Status,
        host: String,
        seconds: f64,
        tries: u32,
        command: Text,
    },
}

impl Line {
    fn text(&self) -> Result<String> {
        Ok(serde_json::to_string(self)? + "\n")
    }
}

/// How often each command has succeeded, by its hash.
#[derive(Default)]
pub(super) struct Done(HashMap<[u8; 16], u32>);

fn hash(text: &[u8]) -> [u8; 16] {
    let hash = Sha256::digest(text);
    std::array::from_fn(|at| hash[at])
}

impl Done {
    /// A log that does not exist yet is empty.
    pub(super) fn read(path: &Path) -> Result<Self> {
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            file => file.map_err(Into::into).and_then(|file| Self::parse(&file)).map(|read| read.0),
        }
        .with_context(|| format!("cannot read the job log {path:?}"))
    }

    /// Also gives the length of the whole lines.
    fn parse(file: &File) -> Result<(Self, u64)> {
        let (mut reader, mut done, mut len) = (BufReader::new(file), Self::default(), 0);
        let start = reader.fill_buf()?;
        ensure!(start.starts_with(OPENING) || OPENING.starts_with(start), "it is not a job log");
        for number in 1.. {
            let mut line = Vec::new();
            let read = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") {
                ensure!(read < LONGEST_LINE, "its line {number} is longer than 64 MiB");
                ensure!(!line.trim_ascii().contains(&b'\r'), "its lines end in a lone CR");
                break;
            }
            len += read;
            match serde_json::from_slice(&line) {
                Ok(Line::Run { convoke_joblog: VERSION, resumed }) => done.0.retain(|_, _| resumed),
                Ok(Line::Run { .. }) => bail!("a later version of convoke has written it"),
                Ok(Line::Task { status, command, .. }) if status.is_success() => {
                    let text = match &command {
                        Text::Unicode(text) => text.as_bytes(),
                        Text::Bytes(bytes) => bytes,
                    };
                    *done.0.entry(hash(text)).or_default() += 1;
                }
                Ok(Line::Task { .. }) => {}
                Err(_) => ensure!(line.trim_ascii().is_empty(), "its line {number} is damaged"),
            }
        }
        Ok((done, len))
    }

    /// Whether this command need not run. One that is given twice must have succeeded twice.
    pub(super) fn take(&mut self, text: &[u8]) -> bool {
        let times = self.0.get_mut(&hash(text)).filter(|times| **times > 0);
        times.map(|times| *times -= 1).is_some()
    }
}

pub(super) struct Joblog {
    file: File,
    path: PathBuf,
    /// The thread ends when this is dropped.
    is_open: Sender<()>,
    syncer: JoinHandle<io::Result<()>>,
}

/// Syncs the log soon after each write, and once more when it is `closed`.
fn keep_synced(file: &File, path: &Path, closed: &Receiver<()>) -> io::Result<()> {
    // It makes a new file's name last. Not every folder can be read or synced.
    let _ = File::open(std::path::absolute(path)?.with_file_name(".")).and_then(|it| it.sync_all());
    let (mut synced, mut is_open) = (0, true);
    while is_open {
        is_open = closed.recv_timeout(SYNC_PERIOD) == Err(RecvTimeoutError::Timeout);
        let len = file.metadata()?.len();
        if std::mem::replace(&mut synced, len) != len {
            file.sync_data()?;
        }
    }
    Ok(())
}

impl Joblog {
    /// Nobody else can open it meanwhile. It also gives what has been done.
    pub(super) fn open(path: &Path) -> Result<(Self, Done)> {
        let open = || {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            ensure!(file.metadata()?.is_file(), "it is not a regular file");
            // Some network file systems have no locks.
            let is_taken = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
            ensure!(!is_taken, "another farm is writing it");
            let (done, len) = Done::parse(&file)?;
            file.set_len(len)?;
            let ((is_open, closed), same) = (mpsc::channel(), (file.try_clone()?, path.to_owned()));
            let syncer =
                thread::Builder::new().spawn(move || keep_synced(&same.0, &same.1, &closed))?;
            Ok((Self { file, path: path.into(), is_open, syncer }, done))
        };
        open().with_context(|| format!("cannot use the job log {path:?}"))
    }

    pub(super) fn begin(&mut self, resumed: bool) -> Result<()> {
        self.write(&Line::Run { convoke_joblog: VERSION, resumed }.text()?)
    }

    /// The line for a task that has ended.
    pub(super) fn line(task: u64, command: &[u8], outcome: &Outcome) -> Result<String> {
        let text = String::from_utf8(command.to_vec());
        let line = Line::Task {
            task,
            status: outcome.status.clone(),
            host: outcome.host.clone(),
            seconds: outcome.time.as_millis() as f64 / 1e3,
            tries: outcome.tries,
            command: text.map_or_else(|error| Text::Bytes(error.into_bytes()), Text::Unicode),
        };
        line.text()
    }

    pub(super) fn write(&mut self, line: &str) -> Result<()> {
        let written = self.file.write_all(line.as_bytes());
        written.with_context(|| format!("cannot write the job log {:?}", self.path))
    }

    /// Returns when all is on the disk.
    pub(super) fn close(self) -> Result<()> {
        drop(self.is_open);
        let synced = self.syncer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        synced.with_context(|| format!("cannot write the job log {:?}", self.path))
    }
}
