//! Matching a message for which the sender has no credit, so that the receiver keeps nothing.
//!
//! The sender *proposes* each new send, one at a time. If a posted receive takes it, it is
//! accepted like any offer. If not it is *declined*, and the receiver notes only that this peer
//! holds something. From then on it *asks* on behalf of each new receive, in the order started, and
//! the sender proposes its oldest declined send that fits, or says that there is none.
//!
//! A receive for which that answer was "none" is *cleared*. Only a cleared receive may take a
//! new proposal, since it would otherwise overtake an older message. Each send and each receive
//! costs one round trip, in whatever order they come.

use super::channel::{ChannelEntry, Step};
use super::list::{List, NIL, QUEUE};
use super::slot::Phase;
use super::{Intent, Machine};
use crate::Cause;
use crate::wire::frame::{Context, Envelope, Frame, Handle};

#[derive(Clone, Copy, Debug)]
pub(super) struct AsSender {
    /// The send that the peer is deciding on. Until it has, nothing else is announced.
    proposal: u32,
    /// An `Ask` that is still to be answered.
    question: Option<(Context, Option<u32>)>,
}

impl AsSender {
    pub(super) const NEW: Self = Self { proposal: NIL, question: None };

    pub(super) fn is_free(&self) -> bool {
        self.proposal == NIL
    }

    pub(super) fn proposed(&self, id: u32) -> bool {
        self.proposal == id
    }

    /// The send is no longer proposed. Returns whether it was.
    pub(super) fn settle(&mut self, id: u32) -> bool {
        let proposed = self.proposed(id);
        if proposed {
            self.proposal = NIL;
        }
        proposed
    }
}

/// Receives are named by their serial numbers, which are never 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct AsReceiver {
    /// Receives up to this one are cleared: all of them, while the peer holds nothing.
    cleared: u64,
    /// The receive that we have asked for, or 0.
    asking: u64,
    decline: Option<Handle>,
}

const ALL: u64 = u64::MAX;

impl AsReceiver {
    pub(super) const NEW: Self = Self { cleared: ALL, asking: 0, decline: None };
}

impl ChannelEntry {
    /// Whether the peer has yet to answer a proposal or a question.
    pub(super) fn awaits_verdict(&self) -> bool {
        !self.as_sender.is_free() || self.as_receiver.asking != 0
    }
}

impl Machine<'_> {
    fn propose(&mut self, channel: u32, id: u32, asked: bool) -> bool {
        let slot = self.slot(id);
        let frame = Frame::Propose { envelope: slot.envelope, send: slot.handle(id), asked };
        let put = self.pipe(channel).put(frame);
        if put {
            self.channel(channel).as_sender.proposal = id;
        }
        put
    }

    pub(super) fn propose_fresh(&mut self, channel: u32) {
        let peer = self.channel(channel).peer;
        if let Some(id) = self.peer(peer).fresh.first() {
            self.propose(channel, id, false);
        }
    }

    pub(super) fn on_decline(&mut self, channel: u32, send: Handle) {
        let proposed = |&id: &u32| self.channels[channel as usize].as_sender.proposed(id);
        if let Some(id) = self.announced_send(channel, send).filter(proposed) {
            if self.slot(id).phase == Phase::Fresh {
                self.detach_send(id);
                self.slot(id).phase = Phase::Declined;
                let peer = self.channel(channel).peer;
                self.peers[peer as usize].declined.push(self.slots, id);
            }
            self.channel(channel).as_sender.settle(id);
            self.mark_dirty(channel);
        }
    }

    pub(super) fn on_ask(&mut self, channel: u32, context: Context, tag: Option<u32>) {
        self.channel(channel).as_sender.question = Some((context, tag));
        self.mark_dirty(channel);
    }

    pub(super) fn answer(&mut self, channel: u32) {
        let state = self.channel(channel).as_sender;
        let Some((context, tag)) = state.question.filter(|_| state.is_free()) else { return };
        let peer = self.channel(channel).peer;
        let holding = self.peer(peer).declined.first().is_some();
        let answered = match self.oldest_declined(peer, (context, tag)) {
            Some(id) => self.propose(channel, id, true),
            None => self.pipe(channel).put(Frame::Nothing { holding }),
        };
        if answered {
            self.channel(channel).as_sender.question = None;
        }
    }

    pub(super) fn on_propose(
        &mut self,
        channel: u32,
        envelope: Envelope,
        send: Handle,
        asked: bool,
    ) -> Result<(), Cause> {
        let (source, newest) = (self.channel(channel).peer, self.state.serial);
        self.inspect(source, &envelope)?;
        let state = &mut self.channel(channel).as_receiver;
        let (cleared, asker) =
            (state.cleared, if asked { core::mem::take(&mut state.asking) } else { 0 });
        match self.find_receive(source, &envelope, |serial| serial <= cleared || serial == asker) {
            Some(id) => self.accept(id, send),
            None => {
                let state = &mut self.channel(channel).as_receiver;
                (state.cleared, state.decline) = (cleared.min(newest), Some(send));
            }
        }
        self.mark_dirty(channel);
        Ok(())
    }

    pub(super) fn on_nothing(&mut self, channel: u32, holding: bool) {
        let state = &mut self.channel(channel).as_receiver;
        let asker = core::mem::take(&mut state.asking);
        state.cleared = if holding { state.cleared.max(asker) } else { ALL };
        self.mark_dirty(channel);
        self.wake_peeks();
    }

    /// The peer will answer nothing more.
    pub(super) fn forget_held(&mut self, channel: u32) {
        self.channel(channel).as_receiver = AsReceiver::NEW;
        self.wake_peeks();
    }

    fn wake_peeks(&mut self) {
        let mut next = self.state.posted.first();
        while let Some(id) = next {
            if self.slot(id).phase == Phase::Posted(Intent::Peek) {
                self.wake(id);
            }
            next = List::<QUEUE>::after(self.slots, id);
        }
    }

    /// The channels whose peers may hold a message that this posted operation selects.
    fn uncleared(&self, id: u32) -> impl Iterator<Item = u32> {
        let slot = &self.slots[id as usize];
        let channels = match slot.peer {
            NIL => self.channel_ids(),
            peer => self.peers[peer as usize].open_channel().map_or(0..0, |one| one..one + 1),
        };
        channels.filter(|&channel| {
            let channel = &self.channels[channel as usize];
            channel.as_receiver.cleared < slot.serial && channel.step == Step::Open
        })
    }

    pub(super) fn is_cleared_everywhere(&self, id: u32) -> bool {
        self.uncleared(id).next().is_none()
    }

    /// The operation has just been posted.
    pub(super) fn consider_asking(&mut self, id: u32) {
        let mut from = 0;
        loop {
            let Some(channel) = self.uncleared(id).find(|&channel| channel >= from) else { return };
            self.mark_dirty(channel);
            from = channel + 1;
        }
    }

    /// Writes the verdict that is due, and the next question.
    pub(super) fn decline_and_ask(&mut self, channel: u32) {
        let (state, peer) = (self.channel(channel).as_receiver, self.channel(channel).peer);
        if let Some(send) = state.decline
            && self.pipe(channel).put(Frame::Decline { send })
        {
            self.channel(channel).as_receiver.decline = None;
            self.return_credit(channel);
        }
        if state.cleared == ALL || state.asking != 0 {
            return;
        }
        let next =
            self.state.posted.find(self.slots, |s| s.serial > state.cleared && s.listens_to(peer));
        if let Some(id) = next {
            let slot = self.slot(id);
            let (serial, context, tag) = (slot.serial, slot.envelope.context, slot.tag_filter());
            if self.pipe(channel).put(Frame::Ask { context, tag }) {
                self.channel(channel).as_receiver.asking = serial;
            }
        }
    }
}
