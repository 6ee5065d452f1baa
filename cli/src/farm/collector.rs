//! Taking each outcome as it comes.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use anyhow::Result;
use convoke_farm::{Error, Farm, Outcome, Status, TaskId};

use super::arguments::Halt;
use super::joblog::Joblog;
use super::output::Printer;
use super::progress::Progress;
use crate::table::printable;

/// Time for the feeder to tell of a task that it has just started.
const STRAGGLERS: Duration = Duration::from_millis(100);

pub(super) struct Label {
    pub(super) number: u64,
    pub(super) text: Vec<u8>,
    pub(super) tag: Option<String>,
}

pub(super) enum Note {
    Submitted(TaskId, Label),
    /// It is told how many tasks have failed, once all have ended.
    Wait(Sender<u64>),
    End(Result<()>),
    /// It only wakes the collector.
    Interrupted,
}

pub(super) struct Collector<'a> {
    pub(super) farm: &'a Farm,
    pub(super) halt: Halt,
    pub(super) signal: &'a OnceLock<i32>,
    pub(super) printer: Printer,
    pub(super) joblog: Option<&'a mut Joblog>,
    pub(super) progress: Progress,
}

impl Collector<'_> {
    /// Gives the number of tasks that failed. It reads notes only when it must, so the feeder waits for it.
    pub(super) fn collect(mut self, notes: &Receiver<Note>) -> Result<u64> {
        let (mut labels, mut unlabelled) = (HashMap::new(), None::<Outcome>);
        let mut failures = 0;
        loop {
            unlabelled =
                unlabelled.or_else(|| labels.keys().next().and_then(|_| self.farm.wait_any()));
            let has_halted = self.signal.get().is_some() || failures >= self.halt.failures;
            if let Some(outcome) = unlabelled.take_if(|outcome| labels.contains_key(&outcome.id)) {
                failures += u64::from(!outcome.status.is_success());
                if self.halt.ends_running && failures == self.halt.failures {
                    self.farm.abort();
                }
                labels
                    .remove(&outcome.id)
                    .map(|label| self.take(&label, outcome, has_halted))
                    .transpose()?;
                continue;
            }
            // Once the farm has halted, the feeder may still be waiting for its input.
            let patience =
                if has_halted && unlabelled.is_none() { STRAGGLERS } else { Duration::MAX };
            match notes.recv_timeout(patience) {
                Ok(Note::Submitted(id, label)) => _ = labels.insert(id, label),
                Ok(Note::Wait(answer)) => _ = answer.send(failures),
                Ok(Note::Interrupted) => {}
                Ok(Note::End(fed)) => return fed.map(|()| failures),
                Err(_) => return Err(Error::Halted.into()),
            }
        }
    }

    fn take(&mut self, label: &Label, mut outcome: Outcome, has_halted: bool) -> Result<()> {
        let Outcome { status, host, .. } = &outcome;
        let is_expected = status.is_success() || has_halted && *status == Status::Aborted;
        let complaint = (!is_expected).then(|| {
            let place =
                if matches!(&**host, ":" | "") { String::new() } else { format!(" on {host}") };
            let (number, status) = (label.number, printable(status.to_string()));
            format!("convoke: task {number} failed{place} ({status}): {}\n", printable(&label.text))
        });
        // If its output is lost, so is the task, which a resumed run then does again.
        let line = self
            .joblog
            .as_ref()
            .map(|_| Joblog::line(label.number, &label.text, &outcome))
            .transpose()?;
        let record = |line: &str| self.joblog.iter_mut().try_for_each(|joblog| joblog.write(line));
        let [complaint, line] = [complaint, line].map(Option::unwrap_or_default);
        self.printer.print(&mut outcome, label.tag.as_deref(), &complaint, &line, record)?;
        self.progress.count(&outcome.status);
        Ok(())
    }
}
