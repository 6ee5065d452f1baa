//! A message without its payload: what is sent, what is wanted, and what has arrived.

use super::{Context, ElementType, HOSTED, Origin, Rank};

/// What travels with a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Envelope {
    /// A receive selects only messages of its own context.
    pub context: Context,
    /// In a collective, the collective's number. In a graph algorithm, twice the run's number,
    /// plus 1 if it does not halt. Among some ranks, a checksum of their list.
    pub tag: u32,
    /// What sender and receiver must agree on: the element type, or a hash of a collective's call.
    pub signature: u32,
    /// The payload's bytes.
    pub len: u64,
}

impl Envelope {
    /// The signature of a receive that takes any.
    pub(crate) const ANY_SIGNATURE: u32 = 0;

    /// Whether a job may end with it unreceived: a node that runs until it is stopped leaves some.
    pub(crate) fn may_go_unreceived(&self) -> bool {
        self.context.is_for_nodes() && self.tag & 1 == 1
    }

    /// The elements of a message that is no collective's.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn count(&self) -> u64 {
        match ElementType(self.signature).size().max(1) {
            // A division takes as long as the rest of a short receive's return.
            width if HOSTED && width.is_power_of_two() => self.len >> width.trailing_zeros(),
            width => super::divide(self.len, width as u32),
        }
    }

    #[inline]
    pub(crate) fn is_selected_by(&self, context: Context, tag: Option<u32>) -> bool {
        self.context == context && tag.is_none_or(|tag| tag == self.tag)
    }

    /// A copy, made field by field. To load several at once just after they were stored stalls a processor.
    #[inline(always)]
    pub(crate) fn repack(&self) -> Self {
        let Self { context, tag, signature, len } = *self;
        if HOSTED { Self { context, tag, signature, len } } else { *self }
    }

    /// Whether a receive that wants this selects `message`. In a collective, one of another call is left for the audit.
    #[inline]
    pub(crate) fn selects(&self, any_tag: bool, message: &Self) -> bool {
        // The tag is what most often differs.
        (message.tag == self.tag || any_tag)
            && message.context == self.context
            && (message.is_of_call(self.signature) || !message.context.is_collective())
    }

    /// Whether this, a collective's message, is of the call with that signature. Its low byte may be a [`TypeCheck`], so a
    /// host leaves that to the collective.
    #[inline]
    pub(crate) fn is_of_call(&self, signature: u32) -> bool {
        (self.signature ^ signature) >> (8 * HOSTED as u32) == 0
    }

    /// Whether a receive that wants this takes a `message` that it has selected.
    #[inline]
    pub(crate) fn has_room_for(&self, message: &Self) -> bool {
        (self.signature == message.signature
            || self.signature == Self::ANY_SIGNATURE
            || HOSTED && self.context.is_collective() && message.is_of_call(self.signature))
            && self.len >= message.len
    }
}

/// MPI lets ranks give one collective different datatypes. So in a job of its ranks alone, a call names no type. Each
/// message has a code for its sender's as the low byte of its signature, and the receiver judges that.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct TypeCheck {
    pub sent: u8,
    pub expected: u8,
    /// Whether that rank may send this code, which is not the expected one. It may change what is sent on.
    pub judge: fn(&mut Self, Rank, u8) -> bool,
}

/// A message to send.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    /// Its receiver, among all ranks of the job. That may be this one.
    pub to: Rank,
    /// What travels with it.
    pub envelope: Envelope,
    /// It is complete only once a receive has taken it.
    pub synchronous: bool,
    /// Where the bytes that are lent lie in the payload. Only the engine takes a payload in pieces.
    #[doc(hidden)]
    pub offset: u64,
    #[doc(hidden)]
    pub origin: Origin,
}

/// The message that a receive or probe waits for.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// Its sender, among all ranks of the job, or `None` for any.
    pub from: Option<Rank>,
    /// Its `len` is the most that there is room for.
    #[doc(hidden)]
    pub envelope: Envelope,
    #[doc(hidden)]
    pub any_tag: bool,
    #[doc(hidden)]
    pub origin: Origin,
}

impl Wanted {
    /// Whether it waits for such a message. It ends with the oldest one that it selects.
    pub fn selects(&self, source: Rank, message: &Envelope) -> bool {
        let tag = (!self.any_tag).then_some(self.envelope.tag);
        self.from.is_none_or(|from| from == source)
            && message.is_selected_by(self.envelope.context, tag)
    }

    /// Whether a `message` that it has selected fits. One that does not stays where it is.
    #[inline]
    pub fn fits(&self, message: &Envelope) -> bool {
        self.envelope.has_room_for(message)
    }
}

/// What is to be done with the message that is [`Wanted`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intent {
    /// Take it, if it fits.
    Receive,
    /// Describe it, and leave it.
    Probe,
    /// The same, but end with `None` if there is none now.
    TryProbe,
    /// Take it if it fits, and keep it for a receive that goes on with the same handle.
    MatchedProbe,
}

impl Intent {
    /// Whether a message that fits is taken.
    pub fn takes(self) -> bool {
        matches!(self, Self::Receive | Self::MatchedProbe)
    }
}

/// The message that a receive or probe has selected.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Its sender, among all ranks of the job.
    pub source: Rank,
    /// What came with it.
    pub envelope: Envelope,
    /// If not, it is still there for another receive.
    pub taken: bool,
}
