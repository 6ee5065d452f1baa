//! What two ranks say to each other once both have proved that they hold the key.

use super::codec::{Unreadable, Wire, converted, fields, variants};
use super::word::WORD_LEN;
use crate::{Call, Cause, Rank};

/// No frame is longer, without the payload that follows a `Message` or `Data`.
pub(crate) const MAX_FRAME: usize = 56;

/// The credit that a `Message` or an `Offer` costs, beside its payload.
pub(crate) const ENVELOPE_COST: usize = 48;

/// The code of [`Frame::Message`].
const MESSAGE: u8 = 3;

/// Keeps apart the messages of different communicators, and four kinds within each: four times the
/// communicator's number, plus 0 for the program's own, 1 for collectives, 2 for graph algorithms and
/// 3 for collectives of some of its ranks.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub(crate) u32);

impl Context {
    /// The communicator on which the job itself starts and ends.
    pub(crate) const JOB: Self = Self(0);
    pub(crate) const WORLD: Self = Self(4);
    /// How many numbers those two take, and how many there are below those that shrinks give out.
    pub(crate) const BUILT_IN: u32 = 2;
    pub(crate) const NUMBERS: u32 = 1 << 29;

    pub(crate) fn of_survivors(count: u32) -> Self {
        Self((Self::NUMBERS | count) << 2)
    }

    pub(crate) fn is_of_survivors(self) -> bool {
        self.number() >= Self::NUMBERS
    }

    pub(crate) fn numbered(number: u32) -> Option<Self> {
        (Self::BUILT_IN..Self::NUMBERS).contains(&number).then_some(Self(number << 2))
    }

    pub(crate) fn number(self) -> u32 {
        self.0 >> 2
    }

    pub(crate) fn collective(self) -> Self {
        Self(self.0 & !3 | 1)
    }

    pub(crate) fn nodes(self) -> Self {
        Self(self.0 & !3 | 2)
    }

    pub(crate) fn subset(self) -> Self {
        Self(self.0 | 3)
    }

    #[doc(hidden)]
    pub fn is_collective(self) -> bool {
        self == self.collective()
    }

    pub(crate) fn is_the_programs(self) -> bool {
        self.0 & 3 == 0
    }

    pub(crate) fn is_for_nodes(self) -> bool {
        self == self.nodes()
    }

    pub(crate) fn is_for_subset(self) -> bool {
        self == self.subset()
    }
}

converted!(Context as u32: |context| context.0, |number| Some(Context(number)));

/// Everything about a message but its payload and its sender.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub context: Context,
    /// In a collective, the collective's number. In a graph algorithm, twice the run's number,
    /// plus 1 if it does not halt. Among some ranks, a checksum of their list.
    pub tag: u32,
    /// The payload's bytes.
    pub len: u64,
    /// What sender and receiver must agree on. Point to point, only its element type travels.
    pub call: Call,
}

impl Envelope {
    /// Whether a job may end with it unreceived: a node that runs until it is stopped leaves some.
    pub(crate) fn is_perishable(&self) -> bool {
        self.context.is_for_nodes() && self.tag & 1 == 1
    }

    /// Reads a [`Frame::Message`], to which any other frame is garbled.
    #[inline]
    pub(crate) fn of_message(input: &mut &[u8]) -> Result<Self, Unreadable> {
        if u8::get(input)? == MESSAGE { Self::get(input) } else { Err(Unreadable::Garbled) }
    }

    /// Writes it as a [`Frame::Message`], and returns the length of that.
    #[inline(always)]
    pub(crate) fn write_message(&self, out: &mut [u8]) -> usize {
        MESSAGE.encode(out) + self.encode(&mut out[1..])
    }

    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.len / self.call.element.size() as u64
    }
}

impl Wire for Envelope {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn put(&self, out: &mut &mut [u8]) {
        self.context.put(out);
        self.tag.put(out);
        self.len.put(out);
        if self.context.is_collective() { self.call.put(out) } else { self.call.element.put(out) }
    }

    #[inline]
    fn get(input: &mut &[u8]) -> Result<Self, Unreadable> {
        let (context, tag, len) = (Context::get(input)?, Wire::get(input)?, Wire::get(input)?);
        let call = match context.is_collective() {
            true => Wire::get(input)?,
            false => Call::point_to_point(Wire::get(input)?),
        };
        Ok(Self { context, tag, len, call })
    }
}

/// Names a send or a receive to its peer, who only hands it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Handle {
    pub(crate) slot: u32,
    /// Tells the operation from later ones in the same slot.
    pub(crate) serial: u32,
}

fields!(Handle: slot, serial);

/// Why a communicator can run no more collectives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spoilage {
    Lost { rank: Rank, cause: Cause },
    Abandoned { rank: Rank },
    Mismatch { rank: Rank, call: Call, other: Rank, other_call: Option<Call> },
}

variants! { Spoilage:
    1 Lost { rank, cause },
    2 Abandoned { rank },
    3 Mismatch { rank, call, other, other_call },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// From the lower rank: of the connections between us, this is the one that we use.
    Start,
    /// I will not use this connection, or any other with you.
    Refuse { cause: Cause },

    /// A whole message, paid for with credit. Its payload follows.
    Message { envelope: Envelope },
    /// A message whose payload stays with me until you accept. Costs credit for the envelope.
    Offer { envelope: Envelope, send: Handle },
    /// You have this much more credit.
    Credit { bytes: u32 },

    /// An offer without credit: accept or decline it now. `asked` if it answers your `Ask`.
    Propose { envelope: Envelope, send: Handle, asked: bool },
    /// No receive takes your proposal. Keep it; I will ask.
    Decline { send: Handle },
    /// Propose the oldest declined message that fits. No tag means any.
    Ask { context: Context, tag: Option<u32> },
    /// None fits. `holding` if I have other declined messages.
    Nothing { holding: bool },

    /// A receive has matched: send the payload, as far as byte `upto`. Repeated to raise that.
    Accept { send: Handle, receive: Handle, upto: u64 },
    /// The next `len` bytes of an accepted payload follow.
    Data { receive: Handle, len: u32 },
    /// The whole payload is in the receiver's buffer.
    Done { send: Handle },
    /// The receive that matched your send is cancelled.
    Stop { send: Handle },
    /// My send is cancelled.
    Abort { send: Handle },

    /// I have long been waiting for you in this collective. Did you make the same call?
    Check { context: Context, number: u32, call: Call },
    /// I ended that collective, too long ago to compare.
    Forgotten { context: Context, number: u32 },
    /// This collective and all after it cannot complete.
    Spoiled { context: Context, number: u32, why: Spoilage },

    /// I am alive, and may be silent for `absence` milliseconds beyond the liveness time.
    Beat { absence: u32 },
    /// My program has returned, and all its messages are ahead of this frame.
    Finished,
    /// I have read your `Finished`.
    Drained,
    /// My last bytes. Say the same, unless you have, and close the connection.
    Close,
    /// The next `len` bytes mean nothing.
    Padding { len: u8 },

    /// I can do nothing until I hear from a peer, and have joined this wave.
    Stuck { wave: u64 },
    /// No rank will ever go on.
    Deadlock,

    /// The next `len` bytes are a [`Letter`](super::note::Letter) and its payload.
    Note { len: u16 },

    /// In place of `Data`: you may read the whole payload at this address of mine.
    Lend { receive: Handle, address: u64, is_sender_busy: bool },
    /// I have read it, or else want it as `Data`.
    Return { send: Handle, has_read: bool },
    /// The payload was at that address all the while.
    Kept { receive: Handle },

    /// I have got so far in the agreements on who is left.
    Stand { step: u32 },
    /// A [`Word`](super::word::Word).
    Word { bytes: [u8; WORD_LEN] },
}

variants! { Frame:
    1 Start,
    2 Refuse { cause },
    3 Message { envelope },
    4 Offer { envelope, send },
    5 Credit { bytes },
    6 Propose { envelope, send, asked },
    7 Decline { send },
    8 Ask { context, tag },
    9 Nothing { holding },
    10 Accept { send, receive, upto },
    11 Data { receive, len },
    12 Done { send },
    13 Stop { send },
    14 Abort { send },
    15 Check { context, number, call },
    16 Forgotten { context, number },
    17 Spoiled { context, number, why },
    18 Beat { absence },
    19 Finished,
    20 Drained,
    21 Close,
    22 Padding { len },
    23 Stuck { wave },
    24 Deadlock,
    25 Note { len },
    26 Lend { receive, address, is_sender_busy },
    27 Return { send, has_read },
    28 Kept { receive },
    29 Stand { step },
    30 Word { bytes },
}
