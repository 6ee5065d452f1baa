//! What is told of a run.

use std::collections::{BTreeMap, VecDeque};
use std::process::Child;

use super::arbiter::Arbitration;

/// How many of a run's last events are kept.
const SHOWN: usize = 20;

/// What ends a run early.
#[derive(Clone)]
pub(super) enum Finding {
    /// The program is wrong.
    Fault(String),
    NoAnswer(String),
    /// The search must begin again, with these arbiters.
    Needs(Arbitration),
}

/// No operation of a proxy's fails, whatever the program does.
impl From<convoke::Error> for Finding {
    fn from(error: convoke::Error) -> Self {
        Self::NoAnswer(format!("the checker itself has failed: {error}"))
    }
}

impl From<std::io::Error> for Finding {
    fn from(error: std::io::Error) -> Self {
        Self::NoAnswer(format!("cannot run the program: {error}"))
    }
}

#[derive(Default)]
pub(super) struct Trace {
    pub(super) finding: Option<Finding>,
    /// It is left for the user to end.
    pub(super) debugger: Option<Child>,
    /// The call that each rank is in.
    pub(super) calls: BTreeMap<u32, String>,
    events: VecDeque<(u32, String)>,
    skipped: usize,
}

impl Trace {
    /// A rank that does the same again, as one that polls does, is told of once.
    pub(super) fn tell(&mut self, rank: u32, words: String) {
        let latest = self.events.iter().rfind(|event| event.0 == rank);
        if latest.is_none_or(|latest| latest.1 != words) {
            self.events.push_back((rank, words));
        }
        if self.events.len() > SHOWN {
            self.events.pop_front();
            self.skipped += 1;
        }
    }

    pub(super) fn waits(&self) -> String {
        self.calls.iter().map(|(rank, call)| format!("  rank {rank} waits in {call}\n")).collect()
    }

    pub(super) fn events(&self) -> String {
        let head = match self.skipped {
            _ if self.events.is_empty() => String::new(),
            0 => "How it came to that:\n".into(),
            skipped => format!("How it came to that, after {skipped} earlier events:\n"),
        };
        self.events
            .iter()
            .fold(head, |text, (rank, words)| format!("{text}  rank {rank} {words}\n"))
    }
}
