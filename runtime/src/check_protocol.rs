//! What a process under `convoke check` and its *proxy*, the rank of the checker that stands for it, say to each other.
//!
//! The process sends a [`Record`], and goes no further than its call until it has the [`Reply`]. All ranks here are the
//! job's. A *context* names a communicator, a window or a file, and is the same at all its members.
#![allow(missing_docs, reason = "only the command and the MPI library see it")]

use std::io::{self, Read, Write};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The variable that turns checking on. It has the path of the proxy's socket.
pub const SOCKET: &str = "CONVOKE_CHECK";
/// If these are set, the process looks up the line of each call; makes the slow checks; stops in its debugger at the end;
/// or may leak objects.
pub const LINES: &str = "CONVOKE_CHECK_LINES";
pub const THOROUGH: &str = "CONVOKE_CHECK_THOROUGH";
pub const DEBUGGED: &str = "CONVOKE_CHECK_DEBUGGED";
pub const LEAKS: &str = "CONVOKE_CHECK_LEAKS";

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The function, its main arguments and its line.
    pub call: String,
    /// What the program has done in its own windows since the last record.
    pub own: Vec<OwnAccess>,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    Send(Message, Mode),
    Receive(Selector),
    /// A standard send and a receive at once.
    Exchange(Message, Selector),
    Probe {
        selector: Selector,
        waits: bool,
    },
    /// One blocking collective after another. The first reply lets the process make the real call, and when it has
    /// `Returned` from that, the second lets it go on.
    Collectives(Vec<Collective>),
    Finalize(Collective),
    Returned,
    /// Adds an operation to the request of this number.
    Start(u32, Operation),
    /// A request that has no operations is complete.
    Complete {
        requests: Vec<u32>,
        needs_all: bool,
        waits: bool,
    },
    Cancel(u32),
    Free(u32),
    /// Asks which buffered sends have given their room back.
    Vacate,
    Window(u32, OneSided),
    Clock,
    /// The program is wrong.
    Fault(String),
    /// It does what cannot be checked.
    GiveUp(String),
}

#[derive(Serialize, Deserialize)]
pub enum Operation {
    Send(Message, Mode),
    Receive(Selector),
    Collective(Collective),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    /// The requests that are now complete, each with what it has received.
    pub completed: Vec<(u32, Option<Message>)>,
    /// What a blocking receive has got, or a probe has seen.
    pub message: Option<Message>,
    /// What has come for receives that were freed.
    pub delivered: Vec<(u32, Message)>,
    /// The numbers of the rooms that have been given back.
    pub vacated: Vec<u32>,
    pub seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
    Ready,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Message {
    pub context: u32,
    pub from: u32,
    pub to: u32,
    pub tag: u32,
    /// The call that has sent it.
    pub call: String,
    pub contents: Contents,
    /// The number of the room that it takes in an attached buffer.
    pub room: Option<u32>,
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
}

impl Message {
    /// A copy with no payload.
    pub fn heading(&self) -> Self {
        Self {
            call: self.call.clone(),
            contents: self.contents.clone(),
            payload: Vec::new(),
            ..*self
        }
    }
}

/// `None` is a wildcard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Selector {
    pub context: u32,
    pub from: Option<u32>,
    pub tag: Option<u32>,
}

impl Selector {
    pub fn selects(&self, message: &Message) -> bool {
        self.context == message.context
            && self.from.is_none_or(|from| from == message.from)
            && self.tag.is_none_or(|tag| tag == message.tag)
    }
}

/// The type signature of some data.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents {
    pub bytes: usize,
    /// Of its sequence of numbers, unless it has `MPI_BYTE` or `MPI_PACKED` in it.
    pub hash: Option<u32>,
    /// The code of the one kind of number that it has, if there is one. The hash leaves out signs.
    pub basic: Option<u32>,
    /// As in "2 × MPI_INT".
    pub words: String,
}

impl Contents {
    pub fn agrees_with(&self, other: &Self) -> bool {
        let are_same = |own: Option<u32>, other| own.zip(other).is_none_or(|(a, b)| a == b);
        self.bytes == other.bytes
            && (self.bytes == 0
                || are_same(self.hash, other.hash) && are_same(self.basic, other.basic))
    }
}

/// One rank's call of a collective.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Collective {
    pub context: u32,
    /// In ascending order.
    pub members: Vec<u32>,
    /// Those whose real calls are made when all members have entered it.
    pub performers: Vec<u32>,
    /// What all members must give alike, each with its name: the function, the root, the operator.
    pub terms: Vec<(String, String)>,
    pub operands: Option<Contents>,
    pub sends: Vec<(u32, Contents)>,
    pub receives: Vec<(u32, Contents)>,
    /// Those that must have entered it before this rank leaves, in any MPI, unless that is all.
    pub sources: Option<Vec<u32>>,
}

/// What is done with a window.
#[derive(Serialize, Deserialize)]
pub enum OneSided {
    Lock {
        target: u32,
        is_exclusive: bool,
    },
    Unlock {
        target: u32,
        is_exclusive: bool,
    },
    /// These two enclose an atomic access that fetches.
    TakeTurn {
        target: u32,
    },
    EndTurn {
        target: u32,
    },
    /// What one call touches: at its target, and at its origin where a buffer lies in a window.
    Access {
        number: u32,
        target: u32,
        touches: Vec<(Footprint, Effect)>,
    },
    /// The accesses to one target or to all are complete, at the origin or at both ends.
    Flush {
        target: Option<u32>,
        is_local: bool,
    },
    /// The request of the access with this number is.
    Finish(u32),
    /// The rank may now see what others have put in its memory.
    Sync,
}

/// A load or a store.
#[derive(Serialize, Deserialize)]
pub struct OwnAccess {
    pub footprint: Footprint,
    pub writes: bool,
    /// " at FILE:LINE", or nothing.
    pub line: String,
}

/// Some bytes of one rank's part of a window.
#[derive(Serialize, Deserialize)]
pub struct Footprint {
    pub window: u32,
    pub owner: u32,
    /// In ascending order.
    pub ranges: Vec<Range<usize>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Effect {
    pub writes: bool,
    /// It is over when it is complete at its origin.
    pub ends_locally: bool,
    /// The hash of its basic type, if it is an accumulate.
    pub atomic: Option<u32>,
    /// By how many bytes the elements of an accumulate lie past a multiple of their size, if all do alike.
    pub phase: Option<usize>,
}

impl Effect {
    pub fn is_atomic_with(&self, other: &Self) -> bool {
        self.atomic.is_some()
            && self.atomic == other.atomic
            && self.phase.zip(other.phase).is_none_or(|(own, other)| own == other)
    }
}

/// The first bytes that two lists of ascending ranges share.
pub fn overlap(mut a: &[Range<usize>], mut b: &[Range<usize>]) -> Option<Range<usize>> {
    while let (Some(first), Some(second)) = (a.first(), b.first()) {
        let shared = first.start.max(second.start)..first.end.min(second.end);
        if !shared.is_empty() {
            return Some(shared);
        } else if first.end <= second.end {
            a = &a[1..];
        } else {
            b = &b[1..];
        }
    }
    None
}

const HEADER: usize = size_of::<usize>();

pub fn write(mut stream: impl Write, value: &impl Serialize) -> io::Result<()> {
    let invalid = |error: postcard::Error| io::Error::other(error.to_string());
    let counter = postcard::ser_flavors::Size::default();
    let len: usize = postcard::serialize_with_flavor(value, counter).map_err(invalid)?;
    let mut frame = vec![0; HEADER + len];
    frame[..HEADER].copy_from_slice(&len.to_le_bytes());
    postcard::to_slice(value, &mut frame[HEADER..]).map_err(invalid)?;
    stream.write_all(&frame)
}

pub fn read<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut header = [0; HEADER];
    stream.read_exact(&mut header)?;
    let mut frame = vec![0; usize::from_le_bytes(header)];
    stream.read_exact(&mut frame)?;
    postcard::from_bytes(&frame).map_err(|_| io::ErrorKind::InvalidData.into())
}
