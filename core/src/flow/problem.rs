//! A problem, as it travels between ranks.

use serde::{Deserialize, Serialize};

pub use crate::vocabulary::Problem;

/// A problem, and the stage and the rank that it concerns.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Fault {
    pub(super) problem: Problem,
    pub(super) stage: Option<u8>,
    pub(super) rank: Option<u32>,
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { problem, stage: None, rank: None }
    }
}

impl Problem {
    pub(super) fn of(self, stage: usize) -> Fault {
        Fault { stage: Some(stage as u8), ..self.into() }
    }
}

impl Fault {
    pub(super) fn at(self, rank: usize) -> Self {
        Self { rank: Some(rank as u32), ..self }
    }
}
