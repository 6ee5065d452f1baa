//! The rendezvous without credit, in which the receiver keeps nothing.
//!
//! The sender requests to send each new message, one at a time. If a posted receive takes it, it is cleared like any
//! other. If not it is *declined*, and the receiver notes only that this peer holds something. From then on it *asks*
//! on behalf of each new receive, in the order started, and the sender requests to send its oldest declined message
//! that fits, or says that there is none.
//!
//! A receive for which that answer was "none" is *up to date*. Only such a receive may take a new request, since it
//! would otherwise overtake an older message. Each send and each receive costs one round trip, in whatever order
//! they come.

use bytemuck::bytes_of;

use super::list::{List, QUEUE};
use super::{ANY, Matching, OperationEntry, Phase};
use crate::vocabulary::Envelope;
use crate::vocabulary::linking::{PROBES, WILDCARDS};
use crate::wire::frame::{Code, Payment, Question, Transfer};

/// Receives are named by their serial numbers, which are never 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct State {
    /// The send that the peer is deciding on. Until it has, nothing else is announced.
    request: Option<u32>,
    /// An `Ask` that is still to be answered, and whether it takes any tag.
    question: Option<(Question, u8)>,
    /// The first receive that is not up to date, or 0 while the peer holds nothing.
    outdated: u64,
    /// The receive that we have asked for, or 0.
    asking: u64,
    decline: Option<Transfer>,
}

impl State {
    pub(super) const NEW: Self =
        Self { request: None, question: None, outdated: 0, asking: 0, decline: None };

    pub(super) fn is_free(&self) -> bool {
        self.request.is_none()
    }

    pub(super) fn awaits_answer(&self) -> bool {
        !self.is_free() || self.asking != 0
    }

    pub(super) fn has_requested(&self, id: u32) -> bool {
        self.request == Some(id)
    }

    #[inline]
    pub(super) fn is_up_to_date(&self) -> bool {
        self.outdated == 0
    }

    /// So every receive is up to date.
    pub(super) fn peer_holds_nothing(&mut self) {
        self.outdated = 0;
    }

    /// The peer is no longer deciding on this send. Returns whether it was.
    pub(super) fn settle(&mut self, id: u32) -> bool {
        self.request.take_if(|request| *request == id).is_some()
    }

    #[inline]
    fn is_outdated(&self, serial: u64) -> bool {
        self.outdated != 0 && serial >= self.outdated
    }
}

/// The sender's side.
impl Matching<'_> {
    fn request(&mut self, channel: u32, id: u32, payment: Payment) -> bool {
        let is_put = self.put_request(channel, id, payment);
        self.lane(channel).unpaid.request = is_put.then_some(id);
        is_put
    }

    pub(super) fn request_unpaid(&mut self, channel: u32) {
        let peer = self.peers.channel(channel).peer;
        if let Some(id) = self.backlog(peer).fresh.first() {
            let is_first = self.backlog(peer).declined.is_empty();
            self.request(channel, id, if is_first { Payment::First } else { Payment::Unpaid });
        }
    }

    pub(super) fn on_decline(&mut self, channel: u32, send: Transfer) {
        if let Some(id) = self.announced_send(channel, send)
            && self.lane(channel).unpaid.settle(id)
        {
            if self.entry(id).phase == Phase::Fresh {
                self.detach_send(id);
                self.entry(id).phase = Phase::Declined;
                let peer = self.entry(id).peer;
                self.backlogs[peer as usize].declined.push(self.table.entries, id);
            }
            self.peers.mark_dirty(channel);
        }
    }

    pub(super) fn on_ask(&mut self, channel: u32, question: Question, any_tag: bool) {
        self.lane(channel).unpaid.question = Some((question, any_tag.into()));
        self.peers.mark_dirty(channel);
    }

    pub(super) fn answer(&mut self, channel: u32) {
        let state = &self.lane(channel).unpaid;
        let Some((Question { context, tag }, any_tag)) = state.question.filter(|_| state.is_free())
        else {
            return;
        };
        let peer = self.peers.channel(channel).peer;
        let holds_any = !self.backlog(peer).declined.is_empty();
        let is_answered = match self.oldest_declined(peer, context, (any_tag == 0).then_some(tag)) {
            Some(id) => self.request(channel, id, Payment::Asked),
            None => self.peers.put(channel, Code::Nothing, holds_any.into(), &[]),
        };
        if is_answered {
            self.lane(channel).unpaid.question = None;
        }
    }
}

/// The receiver's side.
impl Matching<'_> {
    /// Returns whether it is declined.
    pub(super) fn on_unpaid_request(
        &mut self,
        channel: u32,
        envelope: &Envelope,
        send: Transfer,
        is_answer: bool,
    ) -> bool {
        let (state, next) = (self.lane(channel).unpaid, self.table.state.serial + 1);
        let asker =
            if is_answer { core::mem::take(&mut self.lane(channel).unpaid.asking) } else { 0 };
        let receive = self.find_receive(channel, envelope, &|serial| {
            !state.is_outdated(serial) || serial == asker
        });
        if let Some(id) = receive {
            self.begin_to_pull(id, send);
            // The sender announces nothing else until it has an answer.
            self.owe(id, Code::ClearToSend);
        } else {
            let outdated = if state.outdated == 0 { next } else { state.outdated };
            // In a collective it may be of another call than the asker's, and would be asked for again and again.
            let passed = if envelope.context.is_collective() { asker + 1 } else { 0 };
            let state = &mut self.lane(channel).unpaid;
            (state.outdated, state.decline) = (outdated.max(passed), Some(send));
        }
        self.peers.mark_dirty(channel);
        receive.is_none()
    }

    pub(super) fn on_nothing(&mut self, channel: u32, holds_any: bool) {
        let state = &mut self.lane(channel).unpaid;
        let asker = core::mem::take(&mut state.asking);
        state.outdated =
            if holds_any && state.outdated != 0 { state.outdated.max(asker + 1) } else { 0 };
        self.peers.mark_dirty(channel);
        self.wake_try_probes();
    }

    pub(super) fn wake_try_probes(&mut self) {
        let mut next = PROBES.keep(self.state.posted.list.first());
        while let Some(id) = next {
            if self.entry(id).is_try_probe() {
                self.table.wake(id);
            }
            next = List::<QUEUE>::after(self.table.entries, id);
        }
    }

    /// The channels whose peers could send what this posted operation selects.
    #[inline]
    fn channels_for(&mut self, id: u32) -> core::ops::Range<u32> {
        match self.entry(id).peer {
            ANY if WILDCARDS.is_linked() => self.peers.channel_ids(),
            peer => self.peers.peer(peer).open_channel().map_or(0..0, |one| one..one + 1),
        }
    }

    /// Whether no peer can hold a declined message that this posted operation selects.
    pub(super) fn is_cleared_everywhere(&mut self, id: u32) -> bool {
        let serial = self.entry(id).serial;
        !self.channels_for(id).any(|channel| self.lane(channel).unpaid.is_outdated(serial))
    }

    /// The operation has just been posted.
    #[inline]
    pub(super) fn consider_asking(&mut self, id: u32) {
        for channel in self.channels_for(id) {
            if self.lane(channel).unpaid.outdated != 0 {
                self.peers.mark_dirty(channel);
            }
        }
    }

    /// Writes the answer that is due, and the next question.
    pub(super) fn decline_and_ask(&mut self, channel: u32) {
        let (state, peer) = (self.lane(channel).unpaid, self.peers.channel(channel).peer);
        if let Some(send) = state.decline
            && self.peers.put(channel, Code::Decline, 0, bytes_of(&send))
        {
            self.lane(channel).unpaid.decline = None;
            self.peers.connection(channel).return_credit();
        }
        if state.outdated == 0 || state.asking != 0 {
            return;
        }
        let is_next = |it: &OperationEntry| it.serial >= state.outdated && it.listens_to(peer);
        if let Some(id) = self.state.posted.list.find(self.table.entries, is_next) {
            let OperationEntry { serial, envelope: Envelope { context, tag, .. }, any_tag, .. } =
                *self.entry(id);
            if self.peers.put(
                channel,
                Code::Ask,
                any_tag.into(),
                bytes_of(&Question { context, tag }),
            ) {
                self.lane(channel).unpaid.asking = serial;
            }
        }
    }
}
