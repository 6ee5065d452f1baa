//! What can go wrong, to which rank, and what to do about it.

mod cause;
mod limit;
pub(crate) mod lines;
mod problem;
mod text;

use core::fmt;
use core::net::SocketAddrV4;

pub use self::cause::Cause;
pub use self::limit::Limit;
pub use self::problem::Problem;
use super::{Call, ElementType, Id, Rank, Shape, Tag};

pub(crate) const FINISHED: Error = Error::Usage("this operation has already given its result");

/// The result of an operation.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why an operation or a job failed. It names a peer by its rank in the whole job.
///
/// On a PC, the text of an operation's error ends with the operation's source line. The line is no part of the
/// value, which you can match and compare: each thread remembers the lines of its last few errors.
///
/// `Debug` prints the same sentence as `Display`, since that is what `main` and `unwrap` show.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those that its text names")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
// It is then copied by words, which is faster and takes less flash. On a PC the pieces of such a copy do not overlap, which
// would stall each `?` that follows an `.await`.
#[cfg_attr(not(target_pointer_width = "64"), repr(u32))]
#[cfg_attr(target_pointer_width = "64", repr(u64))]
pub enum Error {
    /// A peer is gone or cannot be reached. The other peers are not affected.
    Lost { rank: Rank, cause: Cause },
    /// A peer's program has returned, so it will neither send nor receive.
    Finished { rank: Rank },
    /// A peer waits for this rank to shrink the job too, and does nothing else until then.
    Shrinking { rank: Rank },
    /// A shrink that needs a majority has found none.
    Minority { members: u32, size: u32 },
    /// A wildcard receive has nobody left to wait for.
    NoSender,
    /// The peer dropped its side of a transfer that had been matched.
    Cancelled { rank: Rank },
    /// A message is lost, since its receive was cancelled just as its send completed.
    Dropped { from: Rank, tag: Tag },
    /// The deadline passed.
    Timeout,
    /// Every rank waits for another. Each has written to its standard error what it waits for.
    Deadlock,
    /// The message has another element type than the receive. It stays there to be received.
    WrongType { from: Rank, to: Rank, tag: Tag, sent: ElementType, expected: ElementType },
    /// The message is longer than the buffer. It stays there to be received.
    TooLong { from: Rank, to: Rank, tag: Tag, sent: u64, room: u64 },
    /// Two ranks made different calls as a communicator's `number`th collective, counting from 1.
    /// A multicast has the number 0.
    Mismatch { number: u32, rank: Rank, call: Call, other: Rank, other_call: Option<Call> },
    /// A rank left a collective half done, which poisons the communicator's later ones.
    Abandoned { rank: Rank, number: u32 },
    /// The job ended with a message that nobody received.
    Unreceived { from: Rank, to: Rank, tag: Tag },
    /// A rank was listed for a multicast or a subset, and did not call it with that list.
    NotCalled { from: Rank, to: Rank },
    /// A multicast or a subset was cancelled or failed, which bars its list in that communicator.
    ListAbandoned { rank: Rank },
    /// A grid's dimensions do not fit the number of ranks.
    GridSize { cells: usize, size: u32 },
    /// The ranks' lists of neighbours do not fit together.
    OneSided { rank: Rank, other: Rank },
    /// The ranks' lists of neighbours make more than one graph.
    Disconnected { rank: Rank },
    /// An algorithm was given a root or a sink that the graph does not have.
    NoSuchNode(Id),
    /// An algorithm was given a kind of network on which it is not right.
    WrongShape { algorithm: &'static str, needs: Shape },
    /// Neighbours started different algorithms as the same run.
    OtherAlgorithm { rank: Rank, algorithm: &'static str, other: Rank },
    /// A node has not halted, and nothing is left that could make it.
    Stuck { rank: Rank, algorithm: &'static str },
    /// A node halted too early, or its neighbour sent too much.
    Undelivered { from: Rank, to: Rank },
    /// A flow cannot start or go on, or refuses a change.
    Flow { problem: Problem, stage: Option<&'static str>, rank: Option<Rank> },
    /// An access does not fit the window of `rank`, or with no rank the shared memory. Nothing has been sent.
    OutOfBounds { rank: Option<Rank>, at: u64, count: u64, len: u64 },
    /// A shared memory has no lock of that number.
    NoSuchLock { lock: u32, locks: u32 },
    /// A lock can never be had, and what it guards may be half changed.
    Forfeited { rank: Rank },
    /// Another rank has failed to open the same window or shared memory, and has been told why.
    Unopened { rank: Rank },
    /// This rank's storage is too small for what the program does.
    Exhausted(Limit),
    /// The communicator has no such rank.
    NoSuchRank { rank: Rank, size: u32 },
    /// An argument's length does not fit the others. The operation has not started.
    Length { argument: &'static str, found: usize, expected: usize },
    /// A value could not be serialised.
    Encode,
    /// A message is not an encoding of the type that was asked for.
    Decode { from: Rank, to: Rank, tag: Tag, expected: &'static str },
    /// The library was used in a way that cannot work.
    Usage(&'static str),
    /// An environment variable is missing or malformed.
    Setting { name: &'static str, expected: &'static str },
    /// The coordinator did not introduce this rank to the others.
    Coordinator(Cause),
    /// Nobody answered to the job's name.
    Undiscovered,
    /// Two coordinators answered to the job's name.
    AmbiguousName(SocketAddrV4, SocketAddrV4),
    /// The operating system refused.
    System { action: &'static str, error: OsError },
}

impl core::error::Error for Error {}

/// An error number of the operating system, with the means to print it.
#[derive(Clone, Copy, Debug)]
pub struct OsError {
    code: i32,
    describe: fn(i32, &mut fmt::Formatter<'_>) -> fmt::Result,
}

impl OsError {
    /// The error `code`, which `describe` puts into words.
    pub fn new(code: i32, describe: fn(i32, &mut fmt::Formatter<'_>) -> fmt::Result) -> Self {
        Self { code, describe }
    }

    /// The system's number for the error.
    pub fn code(self) -> i32 {
        self.code
    }
}

impl PartialEq for OsError {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

impl Eq for OsError {}

impl fmt::Display for OsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.describe)(self.code, f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for OsError {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "system error {=i32}", self.code);
    }
}
