//! What two ranks say to each other once both have proved that they hold the key.
//!
//! A frame is a *head* of four bytes, a *body* whose length its code gives, and for some codes a payload. The
//! head is the code, and an argument of 24 bits: the payload's length, or a small field. Bodies are plain
//! structures that travel as they lie in memory.

use bytemuck::{CheckedBitPattern, Pod, Zeroable};

use super::codec::Unreadable;
use crate::vocabulary::{Context, Envelope};

pub(crate) const HEAD: usize = 4;
const BODY_WORDS: usize = 8;
/// No head and body are longer.
pub(crate) const MAX_HEADER: usize = HEAD + 4 * BODY_WORDS;
/// Those of an eager message, and of a chunk of data.
pub(crate) const PAYLOAD_HEADER: usize = HEAD + size_of::<Label>();
pub(crate) const MAX_PAYLOAD: usize = (1 << 24) - 1;
/// Every rank's buffers hold this much of frames, which is any of a service.
pub(crate) const MIN_BUFFER: usize = 80;
/// Each has so many bytes more, for a record's header. With them it holds a handshake and a sealed refusal.
pub(crate) const SLACK: usize = 32;

/// The credit that an eager message or a request to send costs, beside its payload.
pub(crate) const ENVELOPE_COST: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, CheckedBitPattern)]
#[repr(u8)]
pub(crate) enum Code {
    /// From the lower rank: of the connections between us, this is the one that we use.
    Start = 1,
    /// I will not use this connection any more, or any other with you. The argument is the cause.
    Refuse,
    /// You have a `u32` more of credit.
    Credit,
    /// I am alive, and may be silent for a `u32` of milliseconds beyond the liveness time.
    Beat,
    /// My program has returned, and all its messages are ahead of this frame. The argument is the low byte of
    /// the number of verdicts that I have had a part in.
    Finished,
    /// I have read your `Finished`.
    Drained,
    /// My last bytes. Say the same, unless you have, and close the connection.
    Close,
    /// The payload means nothing.
    Padding,

    /// A [`Label`] and a whole message, paid for with credit.
    Eager,
    /// An [`Announcement`] of a message that stays with me for now. The argument is its [`Payment`].
    RequestToSend,
    /// No receive takes your unpaid [`Transfer`]. Keep it; I will ask.
    Decline,
    /// Request to send the oldest declined message that fits this [`Question`]: with any tag, if the argument is 1.
    Ask,
    /// None fits. The argument is 1 if I have other declined messages.
    Nothing,
    /// A receive has matched: see [`Clearance`]. The argument is 1 if you must go back to its `from`.
    ClearToSend,
    /// A [`Chunk`] and its bytes.
    Data,
    /// The same, and I can go on only once you have said that you have it.
    DataToConfirm,
    /// The whole payload is in the receiver's buffer: see [`Pair`].
    Finish,
    /// The receive that matched your [`Transfer`] is cancelled.
    Stop,
    /// My [`Transfer`] is cancelled.
    Abort,
    /// In place of data: see [`Address`]. The argument is 1 if I am receiving too.
    Expose,
    /// The argument is 1 if I have read your exposed [`Transfer`], and 0 if I want it as data.
    Fetched,
    /// My send has completed: see [`Commitment`].
    Commit,

    /// I have got to this `u32` step in the agreements on who is left. The argument is 1 if my side has no quorum.
    Stand,
    /// The payload of each of these is for that service.
    Audit,
    Deadlock,
    Monitor,
    Membership,
    OneSided,
}

impl Code {
    const fn body_len(self) -> usize {
        use Code::*;
        match self {
            Credit | Beat | Stand => 4,
            Decline | Stop | Abort | Fetched => size_of::<Transfer>(),
            Finish => size_of::<Pair>(),
            Commit => size_of::<Commitment>(),
            Ask => size_of::<Question>(),
            Eager => size_of::<Label>(),
            Data | DataToConfirm => size_of::<Chunk>(),
            Expose => size_of::<Address>(),
            RequestToSend => size_of::<Announcement>(),
            ClearToSend => size_of::<Clearance>(),
            _ => 0,
        }
    }

    #[inline]
    pub(crate) fn head(self, argument: usize) -> [u8; HEAD] {
        ((argument as u32) << 8 | self as u32).to_le_bytes()
    }
}

/// A frame that has been read, without its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) code: Code,
    pub(crate) argument: u32,
    body: [u32; BODY_WORDS],
}

impl Frame {
    /// Reads the frame at the start of `bytes`.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let (&head, rest) = bytes.split_first_chunk::<HEAD>().ok_or(Unreadable::Short)?;
        let code: Code = bytemuck::checked::try_cast(head[0]).or(Err(Unreadable::Garbled))?;
        let given = rest.get(..code.body_len()).ok_or(Unreadable::Short)?;
        let mut body = [0; BODY_WORDS];
        bytemuck::bytes_of_mut(&mut body)[..given.len()].copy_from_slice(given);
        Ok(Self { code, argument: u32::from_le_bytes(head) >> 8, body })
    }

    pub(crate) fn header_len(&self) -> usize {
        HEAD + self.code.body_len()
    }

    /// The body, as the type that its code names.
    #[inline]
    pub(crate) fn body<T: Pod>(&self) -> T {
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&self.body)[..size_of::<T>()])
    }
}

/// The envelope of the eager message at the start of `bytes`, if there is one.
#[inline]
pub(crate) fn eager_envelope(bytes: &[u8]) -> Option<Envelope> {
    let [head, context, tag, signature]: [u32; 4] =
        bytemuck::cast(*bytes.first_chunk::<PAYLOAD_HEADER>()?);
    let label = Label { context: Context(context), tag, signature };
    (head as u8 == Code::Eager as u8).then(|| label.envelope((head >> 8).into()))
}

/// An envelope without its length.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Label {
    context: Context,
    tag: u32,
    signature: u32,
}

impl Label {
    #[inline]
    pub(crate) fn of(&Envelope { context, tag, signature, .. }: &Envelope) -> Self {
        Self { context, tag, signature }
    }

    #[inline]
    pub(crate) fn envelope(self, len: u64) -> Envelope {
        Envelope { context: self.context, tag: self.tag, signature: self.signature, len }
    }
}

/// Names a send or a receive to its peer, who only hands it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Transfer {
    pub(crate) entry: u32,
    /// Tells the operation from later ones in the same entry.
    pub(crate) serial: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Announcement {
    pub(crate) label: Label,
    pub(crate) len: u64,
    pub(crate) send: Transfer,
}

/// How a request to send is paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Payment {
    /// With credit, so the receiver keeps it.
    Paid,
    /// The receiver must clear it or decline it now.
    Unpaid,
    /// The same, and it answers an `Ask`.
    Asked,
    /// Unpaid, and the sender holds no message that has been declined.
    First,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Question {
    pub(crate) context: Context,
    pub(crate) tag: u32,
}

/// I have the payload's bytes up to `from`, and room for those up to `upto`. It is repeated as they change.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Clearance {
    pub(crate) send: Transfer,
    pub(crate) receive: Transfer,
    pub(crate) from: u64,
    pub(crate) upto: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Chunk {
    pub(crate) receive: Transfer,
    /// The low bits of where it lies in the payload, which tell it from one that was sent before a rewind.
    pub(crate) offset: u32,
}

/// Both ends of a message.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Pair {
    pub(crate) send: Transfer,
    pub(crate) receive: Transfer,
}

/// The message is your receive's. The label says what is lost if that is gone.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Commitment {
    pub(crate) receive: Transfer,
    pub(crate) label: Label,
}

/// You may read the whole payload at this address of mine.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Address {
    pub(crate) receive: Transfer,
    pub(crate) address: u64,
}
