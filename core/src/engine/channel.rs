//! What the engine keeps for a peer, and for a connection.

use super::Machine;
use super::held::{AsReceiver, AsSender};
use super::inbox::{Inbox, InboxState};
use super::list::{List, NIL, QUEUE};
use super::pipe::{Pipe, PipeState};
use crate::Cause;
use crate::recovery::agreement::Seat;
use crate::transport::ChannelId;

/// The channel on which a rank talks to itself. It takes the same frames as any other.
pub(super) const LOOPBACK: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Not needed so far.
    Idle,
    /// Needed, and being dialled.
    Wanted,
    Open,
    Lost(Cause),
}

/// Room for one rank of the job, connected or not.
#[derive(Clone, Copy, Debug)]
pub struct PeerEntry {
    pub(super) standing: Standing,
    /// Its program has returned.
    pub(super) finished: bool,
    /// It is lost, and no wildcard has said so yet.
    pub(super) unreported: bool,
    /// It has turned a dial away, being still in an earlier run of the job.
    pub(super) rebuffed: bool,
    /// The dial in flight, the open channel, or the dead one whose inbox is not yet empty.
    pub(super) channel: u32,
    /// How long it has been wanted.
    pub(super) waited: u32,
    /// Sends that it has no record of, oldest first. Every declined one is older than any fresh.
    pub(super) declined: List<QUEUE>,
    pub(super) fresh: List<QUEUE>,
    pub(super) seat: Seat,
}

impl PeerEntry {
    /// A peer that nothing is known of.
    pub const EMPTY: Self = Self {
        standing: Standing::Idle,
        finished: false,
        unreported: false,
        rebuffed: false,
        channel: NIL,
        waited: 0,
        declined: List::EMPTY,
        fresh: List::EMPTY,
        seat: Seat::NEW,
    };

    pub(super) fn open_channel(&self) -> Option<u32> {
        (self.standing == Standing::Open).then_some(self.channel)
    }

    pub(super) fn oldest_held(&self) -> Option<u32> {
        self.declined.first().or(self.fresh.first())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Free,
    /// Waits for the other end's greeting.
    Greeting,
    /// Waits for its proof.
    Proving,
    /// Waits for the lower rank to choose this connection.
    Proven,
    Open,
    /// Closes once the refusal has been written.
    Parting,
    /// Closed, but its inbox still holds messages.
    Dead,
}

/// The payload that the next bytes of a channel belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Body {
    None,
    Eager {
        record: u32,
        left: u32,
    },
    Data {
        slot: u32,
        left: u32,
    },
    /// It is read whole.
    Note {
        len: u16,
    },
    /// Its receive is gone.
    Skip {
        left: u32,
    },
}

/// How far the end of the job has got on one channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ending {
    pub(super) said_finished: bool,
    pub(super) owes_drained: bool,
    pub(super) heard_drained: bool,
    pub(super) heard_close: bool,
}

/// Room for one connection, without its buffers.
#[derive(Clone, Copy, Debug)]
pub struct ChannelEntry {
    pub(super) step: Step,
    /// Before the handshake, whom we dialled, if anyone.
    pub(super) peer: u32,
    pub(super) dialled: bool,
    /// No operation needs it, and it ends with the handshake.
    pub(super) is_call: bool,
    /// This rank has asked to hang up; or must still say that it will not.
    pub(super) is_hanging_up: bool,
    pub(super) must_stay: bool,
    /// Which of this rank's handshakes opened it.
    pub(super) serial: u32,
    pub(super) incarnation: u64,
    queues: [Option<u32>; 2],

    pub(super) pipe: PipeState,
    pub(super) body: Body,
    pub(super) inbox: InboxState,
    /// The credit that the peer granted at first, and what is left of it.
    pub(super) window: u32,
    pub(super) credit: u32,
    pub(super) as_sender: AsSender,
    pub(super) as_receiver: AsReceiver,
    pub(super) outbox: List<QUEUE>,
    pub(super) writers: List<QUEUE>,
    pub(super) ending: Ending,

    /// The peer's liveness time.
    pub(super) liveness: u32,
    /// How long the peer has been silent; before the channel opens, its age.
    pub(super) silent: u32,
    /// What is left of an absence that the peer announced.
    pub(super) excused: u32,
    /// How long we have been silent.
    pub(super) quiet: u32,
    /// A heartbeat that is due, and the absence that it announces.
    pub(super) beat: Option<u32>,
    /// The latest wave in which the peer has said that it is stuck.
    pub(super) wave: u64,
}

impl ChannelEntry {
    /// A channel that is not in use.
    pub const EMPTY: Self = Self {
        step: Step::Free,
        peer: NIL,
        dialled: false,
        is_call: false,
        is_hanging_up: false,
        must_stay: false,
        serial: 0,
        incarnation: 0,
        queues: [None; 2],
        pipe: PipeState::NEW,
        body: Body::None,
        inbox: InboxState::EMPTY,
        window: 0,
        credit: 0,
        as_sender: AsSender::NEW,
        as_receiver: AsReceiver::NEW,
        outbox: List::EMPTY,
        writers: List::EMPTY,
        ending: Ending {
            said_finished: false,
            owes_drained: false,
            heard_drained: false,
            heard_close: false,
        },
        liveness: 0,
        silent: 0,
        excused: 0,
        quiet: 0,
        beat: None,
        wave: 0,
    };

    /// Frees the channel. It may still be in a queue, whose reader passes over it.
    pub(super) fn reset(&mut self) {
        *self = Self { queues: self.queues, ..Self::EMPTY };
    }

    /// Whether a message may be announced on it.
    pub(super) fn is_free(&self) -> bool {
        self.as_sender.is_free() && !self.is_hanging_up
    }

    /// Whether the payload of the message at this place in its inbox is still arriving.
    pub(super) fn is_receiving(&self, at: u32) -> bool {
        matches!(self.body, Body::Eager { record, .. } if record == at)
    }

    /// Whether the link has a connection under this number.
    pub(super) fn is_connected(&self) -> bool {
        !matches!(self.step, Step::Free | Step::Dead)
    }
}

pub(super) const READABLE: usize = 0;
pub(super) const WRITABLE: usize = 1;

/// Channels that need a visit, each at most once, threaded through their `queues[WHICH]`.
pub(super) struct Queue<const WHICH: usize> {
    head: u32,
    tail: u32,
    len: u32,
}

impl<const WHICH: usize> Queue<WHICH> {
    pub(super) const EMPTY: Self = Self { head: NIL, tail: NIL, len: 0 };

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn push(&mut self, channels: &mut [ChannelEntry], id: u32) {
        let link = &mut channels[id as usize].queues[WHICH];
        if link.is_none() {
            *link = Some(NIL);
            match self.len {
                0 => self.head = id,
                _ => channels[self.tail as usize].queues[WHICH] = Some(id),
            }
            (self.tail, self.len) = (id, self.len + 1);
        }
    }

    pub(super) fn pop(&mut self, channels: &mut [ChannelEntry]) -> Option<u32> {
        self.len = self.len.checked_sub(1)?;
        let id = self.head;
        self.head = channels[id as usize].queues[WHICH].take()?;
        Some(id)
    }
}

impl Machine<'_> {
    pub(super) fn channel(&mut self, id: u32) -> &mut ChannelEntry {
        &mut self.channels[id as usize]
    }

    pub(super) fn peer(&mut self, rank: u32) -> &mut PeerEntry {
        &mut self.peers[rank as usize]
    }

    /// Every channel that has ever been in use.
    pub(super) fn channel_ids(&self) -> core::ops::Range<u32> {
        0..self.state.unused_channel
    }

    /// The channel may have frames to write.
    pub(super) fn mark_dirty(&mut self, id: u32) {
        self.state.dirty.push(self.channels, id);
    }

    /// The channel may have bytes to read.
    pub(super) fn mark_readable(&mut self, id: u32) {
        self.state.readable.push(self.channels, id);
    }

    /// On a host these are inlined, so that a caller builds only what it uses. A board saves flash.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn buffers(&mut self, id: u32) -> (Pipe<'_>, Inbox<'_>) {
        let (layout, channel) = (self.layout, &mut self.channels[id as usize]);
        let bytes = &mut self.bytes[id as usize * layout.total()..][..layout.total()];
        let (read, bytes) = bytes.split_at_mut(layout.read);
        let (write, inbox) = bytes.split_at_mut(layout.write);
        let pipe =
            Pipe { link: self.link, id: ChannelId(id), state: &mut channel.pipe, read, write };
        (pipe, Inbox { state: &mut channel.inbox, bytes: inbox, slots: self.slots })
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn pipe(&mut self, id: u32) -> Pipe<'_> {
        self.buffers(id).0
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn inbox(&mut self, id: u32) -> Inbox<'_> {
        self.buffers(id).1
    }
}
