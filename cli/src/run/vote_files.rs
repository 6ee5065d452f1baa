//! The file that each process of a rank leaves, from which the others learn how it had voted when it died.

use std::path::PathBuf;

use convoke::Rank;
use convoke_runtime::VoteRecord;
use tempfile::TempDir;

pub(super) struct VoteFiles {
    /// A job runs without, but no death lowers its quorum.
    folder: Option<TempDir>,
}

impl VoteFiles {
    pub(super) fn new() -> Self {
        Self { folder: TempDir::with_prefix("convoke-run-").ok() }
    }

    /// It is empty if there is none.
    pub(super) fn file(&self, rank: Rank) -> PathBuf {
        self.folder.as_ref().map(|it| it.path().join(rank.to_string())).unwrap_or_default()
    }

    pub(super) fn take(&self, rank: Rank, is_sole: bool) -> Option<VoteRecord> {
        VoteRecord::take(&self.file(rank), is_sole)
    }
}
