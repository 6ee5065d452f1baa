//! Getting past an operation that the program has started and left alone.
//!
//! Only a poll lends an operation's buffer, so two kinds can hold up others:
//!
//! | it is | and holds up | so |
//! |---|---|---|
//! | a receive whose data is the next thing on its connection | all that is behind | the data is dropped, and its sender rewinds |
//! | a short send that could go eagerly now | later sends to its peer, and probes there | they go by the rendezvous without credit, which keeps the order |
//!
//! Neither changes an outcome, so it does no harm if the operation was only slow. A receive is borne with four
//! times as long after each rewind, so one that is polled now and then still gets through.

use super::entry::Attention;
use super::{Matching, Next, OperationEntry, Phase};
use crate::connection::LONGEST_TICK;
use crate::vocabulary::Instant;
use crate::wire::frame::Code;

/// For how many milliseconds each kind has been in the way on one connection.
#[derive(Clone, Copy, Debug)]
pub(super) struct State {
    receive: u32,
    send: u32,
}

/// The milliseconds for which either is borne with at first.
const PATIENCE: u32 = 2;

impl State {
    pub(super) const NEW: Self = Self { receive: 0, send: 0 };

    pub(super) fn receive_is_polled(&mut self) {
        self.receive = 0;
    }

    pub(super) fn send_is_polled(&mut self) {
        self.send = 0;
    }

    pub(super) fn passes_send(&self) -> bool {
        self.send > PATIENCE
    }
}

pub(crate) struct Timer {
    pub(crate) due: Instant,
    /// The milliseconds from the last look to that.
    pub(super) pause: u32,
    /// A probe has found nothing since then.
    pub(crate) has_missed: bool,
}

impl Matching<'_> {
    /// An operation has been woken that holds up others until it is polled.
    #[inline]
    pub(super) fn watch_for_unpolled(&mut self) {
        if self.state.timer.due == Instant::NEVER || self.state.timer.pause > 1 {
            (self.state.timer.due, self.state.timer.pause) =
                (self.peers.link.lately().plus_millis(1), 1);
        }
    }

    /// Gets past what has been in the way for too long. `elapsed` is in milliseconds.
    pub(crate) fn pass_unpolled(&mut self, now: Instant, elapsed: Option<u32>) {
        let (pause, mut is_any) = (self.state.timer.pause, false);
        let elapsed = elapsed.unwrap_or(pause);
        for channel in self.peers.channel_ids() {
            if self.peers.channel(channel).is_open() {
                is_any |= self.pass_receive(channel, elapsed) | self.pass_send(channel, elapsed);
            }
        }
        let pause = (2 * pause).min(LONGEST_TICK);
        let due = if is_any { now.plus_millis(pause) } else { Instant::NEVER };
        self.state.timer = Timer { due, pause, has_missed: false };
    }

    /// These two return whether something is still in the way.
    fn pass_receive(&mut self, channel: u32, elapsed: u32) -> bool {
        let Next::Data { entry: id, .. } = self.lane(channel).next else { return false };
        let OperationEntry { attention, rewinds, done, .. } = *self.entry(id);
        if attention == Attention::None {
            return false;
        }
        let waited = &mut self.lane(channel).unpolled.receive;
        *waited = waited.saturating_add(elapsed);
        if *waited <= PATIENCE << (2 * rewinds) || !self.is_anybody_waiting() {
            return true;
        }
        self.drop_data(id);
        let entry = self.entry(id);
        (entry.cleared, entry.rewinds, entry.must_rewind) = (done, (rewinds + 1).min(14), true);
        self.owe(id, Code::ClearToSend);
        false
    }

    fn is_anybody_waiting(&self) -> bool {
        let waits =
            |it: &OperationEntry| it.attention == Attention::None && it.phase != Phase::Timer;
        self.state.timer.has_missed || self.peers.state.is_serving || self.table.in_use().any(waits)
    }

    fn pass_send(&mut self, channel: u32, elapsed: u32) -> bool {
        let peer = self.peers.channel(channel).peer;
        let backlog = *self.backlog(peer);
        let is_in_the_way = |id| self.entry(id).attention != Attention::None;
        if backlog.fresh.last().is_none() || !backlog.oldest().is_some_and(is_in_the_way) {
            return false;
        }
        let state = &mut self.lane(channel).unpolled;
        state.send = state.send.saturating_add(elapsed);
        let is_passed = state.passes_send();
        if is_passed {
            self.peers.mark_dirty(channel);
        }
        !is_passed
    }
}
