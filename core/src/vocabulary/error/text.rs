//! Errors in words.

use core::fmt;
use core::net::SocketAddrV4;

use super::{Error, lines};
use crate::vocabulary::linking::{FLOWS, ONE_SIDED, SEARCHES, TOPOLOGIES};
use crate::vocabulary::{Call, Rank};

/// Only the program itself can have made such an error.
const UNLINKED: &str = "an error of a part of Convoke that this firmware does not call";

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::GridSize { .. } | Self::OneSided { .. } | Self::Disconnected { .. } | Self::NoSuchNode(_) | Self::WrongShape { .. }
            | Self::OtherAlgorithm { .. } | Self::Stuck { .. } if !TOPOLOGIES.has_texts() => f.write_str(UNLINKED),
            Self::OutOfBounds { .. } | Self::NoSuchLock { .. } | Self::Forfeited { .. } | Self::Unopened { .. }
                if !ONE_SIDED.has_texts() => f.write_str(UNLINKED),
            Self::Flow { .. } if !FLOWS.has_texts() => f.write_str(UNLINKED),
            Self::Undiscovered | Self::AmbiguousName(..) if !SEARCHES.has_texts() => f.write_str(UNLINKED),
            Self::Lost { rank, cause } => write!(f, "rank {rank} {cause}"),
            Self::Finished { rank } => write!(f, "rank {rank} has finished its program, and will not send or receive any more"),
            Self::Shrinking { rank } => write!(f, "rank {rank} is shrinking the job: call `shrink` or `regroup` too"),
            Self::Minority { members, size } => write!(f, "this side, with at most {members} of the job's {size} ranks, has no majority, so another may be going on"),
            Self::NoSender => f.write_str("a receive from any source cannot complete: every other rank has finished, is lost or shrinks"),
            Self::Cancelled { rank } => write!(f, "rank {rank} cancelled its side of the transfer"),
            Self::Timeout => f.write_str("the operation did not complete by its deadline"),
            Self::Deadlock => f.write_str("deadlock: every rank waits for another, and no message is on its way"),
            Self::WrongType { from, to, tag, sent, expected } => write!(f, "rank {from} sent {sent} with tag {tag}, but rank {to} is receiving {expected}"),
            Self::TooLong { from, to, tag, sent, room } => write!(f, "rank {from} sent {sent} elements with tag {tag}, but rank {to} has room for {room}"),
            Self::Mismatch { number, rank, call, other, other_call } => write!(f, "ranks disagree on {}: rank {rank} called {call}, but rank {other} called {}",
        Numbered(number),
        other_call.unwrap_or(Call::UNKNOWN)),
            Self::Abandoned { rank, number } => write!(f, "rank {rank} abandoned collective number {number}, \
         so this communicator can run no more collectives"),
            Self::Dropped { from, tag } => write!(f, "a message from rank {from} with tag {tag} is lost: its receive was cancelled just as its send completed"),
            Self::Unreceived { from, to, tag } => write!(f, "rank {to} finished without receiving a message from rank {from} with tag {tag}"),
            Self::NotCalled { from, to } => write!(f, "rank {to} finished without taking its part in a multicast or a subset with rank {from}"),
            Self::ListAbandoned { rank } => write!(f, "rank {rank} left a multicast or a subset half done, so its list of ranks cannot be used again"),
            Self::GridSize { cells, size } => write!(f, "{size} ranks cannot fill a grid whose given dimensions multiply to {cells}"),
            Self::OneSided { rank, other } => write!(f, "ranks {rank} and {other} disagree on the link between them: both must list it, with the same weight"),
            Self::Disconnected { rank } => write!(f, "the graph is not connected: no path leads from its first rank to rank {rank}"),
            Self::NoSuchNode(what) => write!(f, "the graph has no node {what}"),
            Self::WrongShape { algorithm, needs } => write!(f, "{algorithm} needs a {needs}, and this graph is not one"),
            Self::OtherAlgorithm { rank, algorithm, other } => write!(f, "rank {rank} runs {algorithm}, but rank {other} runs another algorithm or gives it other inputs or types"),
            Self::Stuck { rank, algorithm } => write!(f, "{algorithm} has not halted at rank {rank}, and no neighbour is left that it could hear from"),
            Self::Undelivered { from, to } => write!(f, "the node at rank {to} halted without receiving a message from rank {from}"),
            Self::Flow { problem, stage, rank } => write!(f, "{}: {problem}", InFlow(stage, rank)),
            Self::OutOfBounds { rank, at, count, len } => write!(f, "{count} elements at {at} do not fit {}, which has {len}", Target(rank)),
            Self::NoSuchLock { lock, locks } => write!(f, "there is no lock {lock}: the shared memory was given {locks}"),
            Self::Forfeited { rank } => write!(f, "rank {rank} dropped or closed its window or shared memory while it held this lock"),
            Self::Unopened { rank } => write!(f, "rank {rank} could not make its part of the window or shared memory"),
            Self::Exhausted(what) => write!(f, "{what}"),
            Self::NoSuchRank { rank, size } => write!(f, "there is no rank {rank}: the ranks are 0 to {}", size - 1),
            Self::Length { argument, found, expected } => write!(f, "{argument} has {found} elements, but this call needs {expected}"),
            Self::Encode => f.write_str("postcard cannot encode this value: maps and sequences must know their length"),
            Self::Decode { from, to, tag, expected } => write!(f, "rank {from} sent a value with tag {tag} that rank {to} cannot read as {expected}: the types differ"),
            Self::Usage(what) => write!(f, "{what}"),
            Self::Setting { name, expected } => write!(f, "{name} must be {expected}"),
            Self::Coordinator(what) => write!(f, "the coordinator {what}"),
            Self::Undiscovered => f.write_str("no coordinator has answered to the job's name within the join timeout: it is not running, \
         has another name or key, speaks wire version 1 and this end version 2, is on another subnet, or a firewall drops UDP port 7399 or its answers"),
            Self::AmbiguousName(first, second) => write!(f, "the coordinators at {} and {} have the same name and key: end one, or give it another name",
        Dotted(&first),
        Dotted(&second)),
            Self::System { action, error } => write!(f, "cannot {action}: {error}"),
        }?;
        lines::write(self, f)
    }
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
