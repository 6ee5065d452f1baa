//! Submitting the tasks.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::{Result, ensure};
use convoke_farm::Farm;

use super::Arguments;
use super::collector::{Label, Note};
use super::joblog::Done;
use super::progress::Progress;
use super::source::{Item, Job, Source};
use super::template::Pattern;
use crate::table::printable;

pub(super) struct Feeder {
    pub(super) farm: Arc<Farm>,
    pub(super) done: Done,
    pub(super) notes: SyncSender<Note>,
    pub(super) progress: Progress,
    pub(super) options: Options,
}

/// What the command line adds to each task.
pub(super) struct Options {
    timeout: Option<Duration>,
    sends: Vec<Pattern>,
    fetches: Vec<Pattern>,
    tags: bool,
}

impl Options {
    pub(super) fn new(arguments: &Arguments, width: usize) -> Result<Self> {
        let patterns = |paths: &[OsString]| -> Result<_> {
            let all = paths.iter().map(|path| Pattern::new(path.as_bytes(), width));
            let all = all.collect::<Result<Vec<_>>>()?;
            ensure!(
                !all.iter().any(Pattern::has_slot),
                "a file that is sent or fetched cannot have {{%}} in its name"
            );
            Ok(all)
        };
        let (sends, fetches) = (patterns(&arguments.send)?, patterns(&arguments.fetch)?);
        Ok(Self { timeout: arguments.timeout, sends, fetches, tags: arguments.tag })
    }
}

impl Feeder {
    pub(super) fn feed(mut self, source: Source) {
        let fed = self.submit_all(source);
        // The collector may have left already.
        let _ = self.notes.send(Note::End(fed));
    }

    fn submit_all(&mut self, source: Source) -> Result<()> {
        let mut len = 0;
        for item in source.items {
            let Item::Job(job) = item? else {
                let (answer, failures) = mpsc::channel();
                self.note(Note::Wait(answer))?;
                ensure!(
                    failures.recv()? == 0,
                    "a task above `wait` has failed, so the rest is not run"
                );
                continue;
            };
            len = job.number;
            if self.done.take(&job.text) { self.progress.skip() } else { self.submit(job)? }
        }
        self.progress.set_len(len);
        Ok(())
    }

    fn submit(&self, Job { number, text, mut task, arguments }: Job) -> Result<()> {
        let Options { timeout, sends, fetches, tags } = &self.options;
        let paths = |patterns: &[Pattern]| -> Vec<OsString> {
            let words = patterns.iter().flat_map(|path| path.words(&arguments, number));
            words.map(|path| OsStr::from_bytes(&path).into()).collect()
        };
        task = task.env("PARALLEL_SEQ", number.to_string());
        task = timeout.iter().fold(task, |task, &timeout| task.timeout(timeout));
        task = paths(sends).into_iter().fold(task, |task, path| task.send(path));
        task = paths(fetches).into_iter().fold(task, |task, path| task.fetch(path));
        let tag = tags.then(|| printable(arguments.join(&b' ')) + "\t");
        self.note(Note::Submitted(self.farm.submit(task)?, Label { number, text, tag }))
    }

    fn note(&self, note: Note) -> Result<()> {
        self.notes.send(note).map_err(|_| convoke_farm::Error::Halted.into())
    }
}
