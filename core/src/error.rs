//! What can go wrong, to which rank, and what to do about it.

use core::fmt;
use core::net::SocketAddrV4;

use crate::flow::Problem;
use crate::graph::{Id, Shape};
use crate::{Call, ElementType, Rank, Tag};

/// The result of an operation.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why an operation or a job failed. It names a peer by its rank in the whole job.
///
/// `Debug` prints the same sentence as `Display`, since that is what `main` and `unwrap` show.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error {
    /// A peer is gone or cannot be reached. The other peers are not affected.
    #[error("rank {rank} {cause}")]
    Lost { rank: Rank, cause: Cause },
    /// A peer's program has returned, so it will neither send nor receive.
    #[error("rank {rank} has finished its program, and will not send or receive any more")]
    Finished { rank: Rank },
    /// A peer waits for this rank to shrink the job too, and does nothing else until then.
    #[error("rank {rank} has left off to shrink the job: call `shrink` or `regroup` too")]
    Shrinking { rank: Rank },
    /// A shrink that needs a majority has found none.
    #[error("only {members} of the job's {size} ranks can be reached, which is no majority")]
    Minority { members: u32, size: u32 },
    /// A wildcard receive has nobody left to wait for.
    #[error(
        "a receive from any source cannot complete: every other rank has finished, is lost or shrinks"
    )]
    NoSender,
    /// The peer dropped its side of a transfer that had been matched.
    #[error("rank {rank} cancelled its side of the transfer")]
    Cancelled { rank: Rank },
    /// The deadline passed.
    #[error("the operation did not complete by its deadline")]
    Timeout,
    /// This wait may be stuck behind another operation, which was started and then left alone.
    #[error(
        "an operation with rank {rank} was started and is no longer polled, while this one waits: \
         join them, with join, wait_all or wait_any"
    )]
    Neglected { rank: Rank },
    /// Every rank waits for another. Each has written to its standard error what it waits for.
    #[error("deadlock: every rank waits for another, and no message is on its way")]
    Deadlock,
    /// The message has another element type than the receive. It stays there to be received.
    #[error("rank {from} sent {sent} with tag {tag}, but rank {to} is receiving {expected}")]
    WrongType { from: Rank, to: Rank, tag: Tag, sent: ElementType, expected: ElementType },
    /// The message is longer than the buffer. It stays there to be received.
    #[error("rank {from} sent {sent} elements with tag {tag}, but rank {to} has room for {room}")]
    TooLong { from: Rank, to: Rank, tag: Tag, sent: u64, room: u64 },
    /// Two ranks made different calls as a communicator's `number`th collective, counting from 1.
    /// A multicast has the number 0.
    #[error(
        "ranks disagree on {}: rank {rank} called {call}, but rank {other} called {}",
        Numbered(*number),
        Remembered(other_call)
    )]
    Mismatch { number: u32, rank: Rank, call: Call, other: Rank, other_call: Option<Call> },
    /// A rank left a collective half done, which spoils the communicator's later ones.
    #[error(
        "rank {rank} abandoned collective number {number}, \
         so this communicator can run no more collectives"
    )]
    Abandoned { rank: Rank, number: u32 },
    /// The job ended with a message that nobody received.
    #[error("rank {to} finished without receiving a message from rank {from} with tag {tag}")]
    Unreceived { from: Rank, to: Rank, tag: Tag },
    /// A rank was listed for a multicast or a subset, and did not call it with that list.
    #[error(
        "rank {to} finished without taking its part in a multicast or a subset with rank {from}"
    )]
    Unattended { from: Rank, to: Rank },
    /// A multicast or a subset was cancelled or failed, which bars its list in that communicator.
    #[error(
        "rank {rank} left a multicast or a subset half done, so its list of ranks cannot be used again"
    )]
    Forsaken { rank: Rank },
    /// A grid's dimensions do not fit the number of ranks.
    #[error("{size} ranks cannot fill a grid whose given dimensions multiply to {cells}")]
    Unfilled { cells: usize, size: u32 },
    /// The ranks' lists of neighbours do not fit together.
    #[error(
        "ranks {rank} and {other} disagree on the link between them: both must list it, with the same weight"
    )]
    OneSided { rank: Rank, other: Rank },
    /// The ranks' lists of neighbours make more than one graph.
    #[error("the graph is not connected: no path leads from its first rank to rank {rank}")]
    Disconnected { rank: Rank },
    /// An algorithm was given a root or a sink that the graph does not have.
    #[error("the graph has no node {0}")]
    NoSuchNode(Id),
    /// An algorithm was given a kind of network on which it is not right.
    #[error("{algorithm} needs a {needs}, and this graph is not one")]
    WrongShape { algorithm: &'static str, needs: Shape },
    /// Neighbours started different algorithms as the same run.
    #[error(
        "rank {rank} runs {algorithm}, but rank {other} runs another algorithm or gives it other inputs"
    )]
    OtherAlgorithm { rank: Rank, algorithm: &'static str, other: Rank },
    /// A node has not halted, and nothing is left that could make it.
    #[error(
        "{algorithm} has not halted at rank {rank}, and no neighbour is left that it could hear from"
    )]
    Stuck { rank: Rank, algorithm: &'static str },
    /// A node halted too early, or its neighbour sent too much.
    #[error("the node at rank {to} halted without receiving a message from rank {from}")]
    Stranded { from: Rank, to: Rank },
    /// A flow cannot start or go on, or refuses a change.
    #[error("{}: {problem}", InFlow(*stage, *rank))]
    Flow { problem: Problem, stage: Option<&'static str>, rank: Option<Rank> },
    /// An access does not fit the window of `rank`, or with no rank the shared memory. Nothing has been sent.
    #[error("{count} elements at {at} do not fit {}, which has {len}", Target(*rank))]
    OutOfBounds { rank: Option<Rank>, at: u64, count: u64, len: u64 },
    /// A shared memory has no lock of that number.
    #[error("there is no lock {lock}: the shared memory was given {locks}")]
    NoSuchLock { lock: u32, locks: u32 },
    /// A lock can never be had, and what it guards may be half changed.
    #[error("rank {rank} dropped or closed its window or shared memory while it held this lock")]
    Forfeited { rank: Rank },
    /// Another rank has failed to open the same window or shared memory, and has been told why.
    #[error("rank {rank} could not make its part of the window or shared memory")]
    Unopened { rank: Rank },
    /// This rank's storage is too small for what the program does.
    #[error("{0}")]
    Exhausted(Limit),
    /// The communicator has no such rank.
    #[error("there is no rank {rank}: the ranks are 0 to {}", size - 1)]
    NoSuchRank { rank: Rank, size: u32 },
    /// An argument's length does not fit the others. The operation has not started.
    #[error("{argument} has {found} elements, but this call needs {expected}")]
    Length { argument: &'static str, found: usize, expected: usize },
    /// A value could not be serialised.
    #[error("postcard cannot encode this value: maps and sequences must know their length")]
    Encode,
    /// A message is not an encoding of the type that was asked for.
    #[error("rank {from} sent a value with tag {tag} that rank {to} cannot read as {expected}")]
    Decode { from: Rank, to: Rank, tag: Tag, expected: &'static str },
    /// The library was used in a way that cannot work.
    #[error("{0}")]
    Usage(&'static str),
    /// An environment variable is missing or malformed.
    #[error("{name} must be {expected}")]
    Setting { name: &'static str, expected: &'static str },
    /// The coordinator did not introduce this rank to the others.
    #[error("the coordinator {0}")]
    Coordinator(Cause),
    /// Nobody answered to the job's name.
    #[error(
        "no coordinator has answered to the job's name within the join timeout: it is not running, \
         has another name or key, is on another subnet, or a firewall drops UDP port 7399 or its answers"
    )]
    Undiscovered,
    /// Two coordinators answered to the job's name.
    #[error(
        "the coordinators at {} and {} have the same name and key: end one, or give it another name",
        Dotted(.0),
        Dotted(.1)
    )]
    Namesakes(SocketAddrV4, SocketAddrV4),
    /// The operating system refused.
    #[error("cannot {action}: {error}")]
    System { action: &'static str, error: OsError },
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct InFlow(Option<&'static str>, Option<Rank>);

impl fmt::Display for InFlow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the flow")?;
        self.0.iter().try_for_each(|stage| write!(f, "'s stage `{stage}`"))?;
        self.1.iter().try_for_each(|rank| write!(f, ", at rank {rank}"))
    }
}

struct Target(Option<Rank>);

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(rank) => write!(f, "the window of rank {rank}"),
            None => f.write_str("the shared memory"),
        }
    }
}

struct Numbered(u32);

impl fmt::Display for Numbered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("a multicast"),
            number => write!(f, "collective number {number}"),
        }
    }
}

/// The address's own `Display` would cost every firmware that prints errors half a kilobyte.
struct Dotted<'a>(&'a SocketAddrV4);

impl fmt::Display for Dotted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d] = self.0.ip().octets().map(u32::from);
        write!(f, "{a}.{b}.{c}.{d}:{}", u32::from(self.0.port()))
    }
}

struct Remembered<'a>(&'a Option<Call>);

impl fmt::Display for Remembered<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(call) => call.fmt(f),
            None => f.write_str("something else, too long ago to say what"),
        }
    }
}

/// How a peer was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Cause {
    /// Its connection ended without a goodbye.
    #[error("closed its connection: it has probably crashed or been killed")]
    Closed,
    /// Its program returned an error.
    #[error("left the job with an error")]
    Failed,
    /// Nothing came from it for the liveness time.
    #[error("has been silent for longer than the liveness time: it is stopped or cut off")]
    Silent,
    /// Nobody listens at its address.
    #[error(
        "does not accept connections: it has ended, its address is wrong, or a firewall is in the way"
    )]
    Unreachable,
    /// It did not turn up within the join timeout.
    #[error("did not join the job within the join timeout")]
    Absent,
    /// It ended before it had joined.
    #[error("ended without joining the job")]
    Quit,
    /// It came back as a new process, or after a reset.
    #[error("has restarted, and lost its part in the job")]
    Restarted,
    /// It does not hold the same key.
    #[error("holds another key: give every rank the same one")]
    WrongKey,
    /// It speaks no version of the wire protocol that this rank does.
    #[error("has no wire version in common with this end: upgrade the older one")]
    WrongVersion,
    /// It has another idea of the job's identity, size or ranks.
    #[error("belongs to another job, or disagrees on the job's size or on who is which rank")]
    WrongJob,
    /// It sent bytes that break the protocol.
    #[error("sent bytes that are not Convoke's protocol")]
    Garbled,
    /// It has no room for another connection.
    #[error("has no room for another connection: raise its limit `connections`")]
    Full,
    /// It takes this rank for lost, or for present already.
    #[error("refuses this rank, whose place it counts as lost or taken")]
    Dismissed,
    /// This rank could not open a socket.
    #[error("cannot be dialled: this rank is out of sockets (on a PC, raise `ulimit -n`)")]
    NoSocket,
    /// Its storage holds fewer ranks than the job has.
    #[error("has no room for a job of this size: raise its limit `ranks`")]
    Small,
    /// It has no TCP, and another rank has nothing else.
    #[error("has only UDP, and another board only TCP: give the boards of a job one kind of link")]
    OnlyUdp,
    /// The ranks that have shrunk the job count it as lost.
    #[error("has been voted out of the job")]
    VotedOut,
    /// It has shrunk the job, without this rank.
    #[error("has gone on without this rank, which was taken for lost and voted out")]
    Expelled,
    /// It has a rank's address from the job's start, and this rank comes back from another.
    #[error(
        "knows no such rank at this address: a rank must come back where it was, or the roster's file be deleted"
    )]
    Moved,
    /// It has seen every other rank end.
    #[error("has no job left to rejoin: every other rank has ended")]
    Over,
}

/// A part of a rank's storage that has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Limit {
    /// The ranks that the storage has room for.
    #[error("the job has more ranks than the storage holds: raise the limit `ranks`")]
    Ranks,
    /// Peers connected at once.
    #[error("this rank talks to too many peers: raise the limit `connections`")]
    Connections,
    /// Sends, receives and timers started at once.
    #[error("too many operations are in progress: raise the limit `operations`")]
    Operations,
    /// Collectives started at once.
    #[error("too many collectives are in progress: raise the limit `collectives`")]
    Collectives,
    /// Communicators that exist at once.
    #[error("there are too many communicators: drop some, or raise the limit `communicators`")]
    Communicators,
    /// The bytes of one scratch block.
    #[error(
        "a value, view, element or list of ranks does not fit in a scratch block: raise the limit `scratch`, or on a PC for a collective's element `segment`"
    )]
    Scratch,
    /// Scratch blocks lent at once.
    #[error("every scratch block is in use: raise the limit `scratch_blocks`")]
    ScratchBlocks,
    /// The bytes of a connection's buffers.
    #[error("a connection's buffers cannot hold a handshake: raise the limit `buffer`")]
    Buffer,
    /// A node's messages that wait to leave on one link.
    #[error("too many of a node's messages wait for one neighbour: raise its slots' `QUEUE`")]
    SlotQueue,
    /// The bytes of a node's message.
    #[error("a node's message is too long: raise its slots' `BYTES`")]
    SlotBytes,
    /// The edges that a node can gather.
    #[error("the graph has more edges than the node's list holds: give it a longer one")]
    Edges,
    /// Windows and shared memories that are open at once.
    #[error(
        "no room is left for a window or shared memory: close one, or raise the limit `regions`"
    )]
    Regions,
    /// The bytes of this rank's part of one.
    #[error("this rank has too little memory for its part of a window or shared memory")]
    RegionBytes,
    /// The pages that a shared memory can cache.
    #[error("a shared memory needs room for a page: raise the limit `cache`")]
    Cache,
    /// The locks of a window or a shared memory, on a board.
    #[error("a window or shared memory has too many locks: raise the limit `locks`")]
    Locks,
}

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
