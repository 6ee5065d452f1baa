//! A rank's dealings with whoever sees it end: `convoke run`, or the other threads of its process.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Cursor, ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use convoke_core::Rank;
use convoke_core::internals::{Ballot, Introduction, Launcher, Learnt, Notice};
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use crate::system::lock;

/// How far a process has got with its latest job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ProcessStage {
    Running,
    Failed,
    Finished,
}

/// What a rank keeps in a file, for its launcher to read when it has ended. Over a connection it might be lost.
#[derive(Clone, Copy, Debug)]
pub struct VoteRecord {
    pub(crate) ballot: Ballot,
    stage: ProcessStage,
}

impl VoteRecord {
    /// Reads the file and deletes it. Unless the process has been its rank's `sole` one, and stays that, one that has not
    /// got as far as the job's start says nothing.
    pub fn take(path: &Path, is_sole: bool) -> Option<Self> {
        // It may have been only a script around the rank that has ended.
        let is_held =
            matches!(File::open(path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
        let bytes = fs::read(path).ok().filter(|_| fs::remove_file(path).is_ok() && !is_held)?;
        let (&stage, ballot) = bytes.split_first()?;
        let stage = *[ProcessStage::Running, ProcessStage::Failed, ProcessStage::Finished]
            .get(usize::from(stage))?;
        let ballot = Ballot::from_bytes(ballot).filter(|&it| is_sole || it != Ballot::BLANK)?;
        Some(Self { ballot, stage })
    }

    /// Whether the process has ended in the middle of its job.
    pub fn is_abrupt(&self) -> bool {
        self.stage == ProcessStage::Running
    }

    /// A job that has never shrunk finishes only when every rank's program has returned.
    pub(crate) fn is_of_no_interest(&self) -> bool {
        self.stage == ProcessStage::Finished && self.ballot.is_blank()
    }

    fn write(&self, mut file: &File) -> io::Result<()> {
        file.rewind()?;
        file.write_all(&[&[self.stage as u8][..], &self.ballot.to_bytes()].concat())
    }
}

/// The connection to the coordinator, after the introduction.
#[derive(Debug)]
pub(crate) struct ControlConnection {
    stream: TcpStream,
    /// What was read with the introduction.
    early: Cursor<Vec<u8>>,
    introduction: Introduction,
}

impl ControlConnection {
    pub(crate) fn new(
        stream: std::net::TcpStream,
        early: Vec<u8>,
        introduction: Introduction,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream: TcpStream::from_std(stream), early: Cursor::new(early), introduction })
    }

    fn next(&mut self) -> io::Result<Notice> {
        loop {
            let len = (&mut self.early).chain(&self.stream).read(self.introduction.space())?;
            match self.introduction.received(len) {
                Ok(Learnt::Notice(notice)) => return Ok(notice),
                Ok(_) if len > 0 => {}
                _ => return Err(ErrorKind::ConnectionAborted.into()),
            }
        }
    }
}

/// For each rank, the ballots of the lives that have ended, oldest first.
type Deaths = Arc<Mutex<BTreeMap<Rank, Vec<Ballot>>>>;

#[derive(Debug)]
pub(crate) struct Watch {
    own: VoteRecord,
    deaths: Deaths,
    /// Among threads, this rank.
    thread: Option<Rank>,
    /// Under a launcher, these. The ranks have ended for good.
    file: Option<File>,
    control: Option<ControlConnection>,
    ended: BTreeSet<Rank>,
}

impl Watch {
    fn new(deaths: Deaths, thread: Option<Rank>) -> Self {
        let own = VoteRecord { ballot: Ballot::BLANK, stage: ProcessStage::Running };
        Self { own, deaths, thread, file: None, control: None, ended: BTreeSet::new() }
    }

    /// One for each rank, in order.
    pub(crate) fn among_threads() -> impl Iterator<Item = Self> {
        let deaths = Deaths::default();
        (0..).map(move |rank| Self::new(deaths.clone(), Some(Rank(rank))))
    }

    /// If the file cannot be made, as in a container, this rank's death will lower no quorum.
    pub(crate) fn under_launcher(control: ControlConnection, path: &Path) -> Self {
        let mut watch = Self::new(Deaths::default(), None);
        (watch.file, watch.control) = (File::create(path).ok(), Some(control));
        let _ = watch.file.as_ref().map(File::try_lock);
        watch.save();
        watch
    }

    pub(crate) fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        self.control
            .iter_mut()
            .try_for_each(|it| registry.register(&mut it.stream, token, Interest::READABLE))
    }

    /// Reads what the launcher has said, and returns the ranks that have now ended for good.
    pub(crate) fn listen(&mut self) -> Vec<Rank> {
        let mut ended = Vec::new();
        while let Some(control) = &mut self.control {
            match control.next() {
                Ok(Notice::Died { rank, ballot, is_final }) => {
                    lock(&self.deaths).entry(rank).or_default().push(ballot);
                    ended.extend(is_final.then_some(rank));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                _ => self.control = None,
            }
        }
        self.ended.extend(&ended);
        ended
    }

    pub(crate) fn leave(&mut self, is_well: bool) {
        self.own.stage = if is_well { ProcessStage::Finished } else { ProcessStage::Failed };
        self.save();
    }

    /// An old ballot must not pass for the last.
    fn save(&mut self) {
        if let Some(file) = self.file.take_if(|file| self.own.write(file).is_err()) {
            let _ = file.set_len(0);
        }
    }
}

impl Launcher for Watch {
    fn record(&mut self, ballot: Ballot) {
        self.own.ballot = ballot;
        self.save();
    }

    fn death(&mut self, rank: Rank, life: u32) -> Option<Ballot> {
        lock(&self.deaths).get(&rank)?.iter().copied().find(|ballot| ballot.is_of(life))
    }

    fn has_ended(&self, rank: Rank) -> bool {
        self.ended.contains(&rank)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(rank) = self.thread {
            lock(&self.deaths).entry(rank).or_default().push(self.own.ballot);
        }
    }
}
