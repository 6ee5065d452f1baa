//! What keeps a farm from working. A task that fails is no error, but has a [`Status`](crate::Status).

use std::path::PathBuf;
use std::{fmt, io};

use crate::TaskId;

/// The result of a call to a farm.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `Debug` prints the same sentence as `Display`, since that is what `main` and `unwrap` show.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum Error {
    /// A hosts file cannot be read, or is empty.
    #[error("cannot use the hosts file {}: {reason}", file.display())]
    HostsFile { file: PathBuf, reason: String },
    /// One of its lines is malformed.
    #[error("{}:{line}: {reason}", file.display())]
    HostsLine { file: PathBuf, line: usize, reason: String },
    /// A host that was given as text is.
    #[error("{0}")]
    Host(String),
    /// A host could not be reached, or has been lost.
    #[error("{host}: {reason}")]
    Unreachable { host: String, reason: String },
    /// That goes for every host. Each has its error here.
    #[error("no host is left to run tasks{}", .0.iter().map(|error| format!("\n  {error}")).collect::<String>())]
    NoHosts(Vec<Error>),
    /// The farm has been aborted, or has seen as many failures as it was to bear.
    #[error("the farm has halted, and starts no more tasks")]
    Halted,
    /// It was never submitted, or its outcome has been taken.
    #[error("the farm has no task {0}: each can be waited for once")]
    NoSuchTask(TaskId),
    /// The operating system refused.
    #[error("cannot open a farm: {0}")]
    System(io::Error),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
