//! One connection, from its opening to its end, and all that it sends.

use bytemuck::bytes_of;

use super::congestion::{after, stamp};
use super::fragments::{FragmentEntry, Window};
use super::receiver::Receiver;
use super::sender::Sender;
use super::{Datagrams, SecureSocket};
use crate::link::{ChannelId, LinkError};
use crate::wire::datagram::{NOTHING, OPEN, Open, Packets, Segment, Signer, Terms, echo};
use crate::{Cause, Instant};

/// A closed connection sends on for this long after its peer's last word, in microseconds, and on a slow network for
/// some round trips more. Its last acknowledgement may be lost, and the peer gone.
const LINGER: u32 = 1_000_000;
/// And for no more than so many times that, even if the peer answers and does not read.
const LINGERS: u32 = 10;
/// How long an `Accept` may still come after a refusal.
const REFUSAL_GRACE: u32 = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Phase {
    Free,
    /// Sends `Open` until it is accepted.
    Dialling,
    /// The `Open` may be a replay. Only a segment, which is bound to our nonce, shows that it is not.
    Called,
    Open,
    /// The engine is done with it. It is `Ending` once the end of the stream has its fragment.
    Closing,
    Ending,
    /// What has arrived can still be read.
    Ended,
    /// It is no connection, but holds a broadcast's fragments.
    Listening,
}

impl Phase {
    pub(super) fn is_live(self) -> bool {
        matches!(self, Self::Called | Self::Open | Self::Closing | Self::Ending)
    }

    pub(super) fn is_closing(self) -> bool {
        matches!(self, Self::Closing | Self::Ending)
    }
}

/// Room for one connection of a [`Reliable`](super::Reliable) link, without its windows.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionEntry<A> {
    pub(super) state: State<A>,
    /// Where the outgoing window and the incoming one begin.
    pub(super) firsts: [u16; 2],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct State<A> {
    pub(super) phase: Phase,
    /// Why it has ended, unless it was closed; while dialling, why it has been refused.
    pub(super) cause: Option<Cause>,
    /// The engine's last read, or write, fell short.
    pub(super) wants_to_read: bool,
    pub(super) wants_to_write: bool,
    /// There may be something to send.
    pub(super) is_dirty: bool,
    pub(super) address: Option<A>,
    pub(super) channel: Option<ChannelId>,
    /// Whom it dialled.
    pub(super) target: u32,
    pub(super) id: u64,
    /// The called end's. While listening, the next fragment that the broadcast takes.
    pub(super) nonce: u64,
    pub(super) peer_name: u64,
    /// The [`echo`] of the last packet that it has sent. While listening, none has come from this fragment on.
    pub(super) last_echo: u64,
    /// For what it sends, and what it receives.
    pub(super) packets: [Packets; 2],
    /// When the peer was last heard; while dialling, when it was last called.
    pub(super) heard: Instant,
    /// When a refusal counts, or closing is given up.
    deadline: Instant,
    pub(super) sender: Sender,
    pub(super) receiver: Receiver,
}

impl<A> ConnectionEntry<A> {
    /// An entry that is not in use. It is all zeros, so that a static of these takes no flash.
    pub const EMPTY: Self = Self { state: State::EMPTY, firsts: [0; 2] };
}

impl<A> State<A> {
    const EMPTY: Self = Self {
        phase: Phase::Free,
        cause: None,
        wants_to_read: false,
        wants_to_write: false,
        is_dirty: false,
        address: None,
        channel: None,
        target: 0,
        id: 0,
        nonce: 0,
        peer_name: 0,
        last_echo: 0,
        packets: [Packets::NONE; 2],
        heard: Instant::ZERO,
        deadline: Instant::ZERO,
        sender: Sender::ZERO,
        receiver: Receiver::ZERO,
    };

    /// When it next has something to do by itself.
    pub(super) fn alarm(&self) -> Instant {
        let timers = self.sender.alarm.min(self.receiver.alarm);
        match self.phase {
            Phase::Dialling | Phase::Open => timers,
            Phase::Closing | Phase::Ending => timers.min(self.give_up()),
            _ => Instant::NEVER,
        }
    }

    pub(super) fn linger(&self) -> u32 {
        let congestion = &self.sender.congestion;
        LINGER + 4 * congestion.round_trip + 32 * congestion.ack_delay()
    }

    fn give_up(&self) -> Instant {
        self.deadline.min(after(self.heard, self.linger()))
    }

    pub(super) fn error(&self) -> LinkError {
        match self.cause {
            None => LinkError::Closed,
            Some(Cause::Unreachable) => LinkError::Unreachable,
            Some(cause) => LinkError::Refused(cause),
        }
    }

    /// Both ends have made their offers.
    pub(super) fn agree(&mut self, nonce: u64, (signer, ours): (&Signer, &Terms), theirs: &Terms) {
        let is_called = self.phase == Phase::Called;
        let [dialler, called] = if is_called { [theirs, ours] } else { [ours, theirs] };
        let mut context = [self.id, nonce, dialler.name, called.name, is_called.into()];
        for packets in &mut self.packets {
            *packets = signer.packets(&context, [ours.sealing, theirs.sealing]);
            context[4] ^= 1;
        }
        (self.nonce, self.peer_name, self.cause) = (nonce, theirs.name, None);
        let sender = &mut self.sender;
        (sender.limit, sender.alarm) = (theirs.window, Instant::NEVER);
        sender.congestion.fragment = ours.fragment.min(theirs.fragment).max(1);
        sender.congestion.byte_time = ours.byte_time.max(theirs.byte_time);
    }

    pub(super) fn on_accept(
        &mut self,
        nonce: u64,
        ours: (&Signer, &Terms),
        theirs: &Terms,
        now: Instant,
    ) {
        self.agree(nonce, ours, theirs);
        // After more than one call, nobody knows which this answers.
        if core::mem::take(&mut self.sender.congestion.backoffs) == 1 {
            self.sender.congestion.measure(stamp(now).wrapping_sub(stamp(self.heard)));
        }
        (self.phase, self.heard, self.is_dirty) = (Phase::Open, now, true);
    }

    /// Anybody may have made it, so the peer is called for a while longer.
    pub(super) fn on_refusal(&mut self, cause: Cause, now: Instant) {
        if self.cause.is_none() {
            (self.cause, self.deadline) = (Some(cause), after(now, REFUSAL_GRACE));
            self.sender.alarm = self.sender.alarm.min(self.deadline);
        }
    }

    pub(super) fn end(&mut self) {
        self.phase = if self.channel.is_some() { Phase::Ended } else { Phase::Free };
    }

    pub(super) fn close(&mut self, now: Instant) {
        self.phase = if self.phase == Phase::Open { Phase::Closing } else { Phase::Free };
        (self.channel, self.is_dirty) = (None, true);
        // The engine may not have been served for long, and the peer is not to blame for that.
        (self.heard, self.deadline) = (now, after(now, LINGERS * self.linger()));
    }
}

pub(super) struct Connection<'a, A> {
    pub(super) state: &'a mut State<A>,
    pub(super) outgoing: Window<'a>,
    pub(super) incoming: Window<'a>,
    /// Where a datagram is sealed or opened.
    pub(super) spare: &'a mut [u8],
}

impl<A: Copy> Connection<'_, A> {
    pub(super) fn begin(&mut self, phase: Phase, address: Option<A>, id: u64, now: Instant) {
        let state = &mut *self.state;
        *state = State::EMPTY;
        (state.phase, state.address, state.id, state.heard) = (phase, address, id, now);
        state.sender.begin();
        state.receiver.begin();
        for window in [&mut self.outgoing, &mut self.incoming] {
            window.entries.fill(FragmentEntry::EMPTY);
            window.advance(super::FIRST_FRAGMENT.wrapping_sub(window.number(0)));
        }
    }

    /// Gives nothing unless the segment is the peer's, and new.
    pub(super) fn on_segment(
        &mut self,
        segment: &Segment,
        sealed: (&[u8], usize, &[u8; 16]),
        now: Instant,
    ) -> Option<()> {
        let Self { state, outgoing, incoming, spare } = self;
        let (number, ahead) =
            state.receiver.fresh(segment.packet).filter(|_| state.phase.is_live())?;
        let fragment = state.packets[1].open([number, 0], sealed, spare)?;
        if state.phase == Phase::Called {
            state.phase = Phase::Open;
        }
        (state.heard, state.is_dirty) = (now, true);
        state.receiver.count(ahead);
        if ahead > 0 {
            state.sender.on_receipt(outgoing, &segment.receipt, now);
        }
        if let Some(number) = segment.sequence {
            let may_wait = state.receiver.on_fragment(incoming, number, fragment);
            let delay = if may_wait { state.sender.congestion.ack_delay() } else { 0 };
            state.receiver.alarm = state.receiver.alarm.min(after(now, delay));
        }
        Some(())
    }

    /// Whether what the engine waits for has happened, or never will.
    pub(super) fn has_news(&self) -> bool {
        let State { phase, wants_to_read, wants_to_write, sender, receiver, .. } = &*self.state;
        let (is_open, has_ended) = (*phase == Phase::Open, *phase == Phase::Ended);
        *wants_to_read && (has_ended || is_open && receiver.next > 0)
            || *wants_to_write && (has_ended || is_open && sender.has_room(&self.outgoing))
    }

    /// Runs its timers, and sends the next datagram that is due. Returns whether there may be another.
    pub(super) fn dispatch<D: Datagrams<Address = A>>(
        &mut self,
        secure: &mut SecureSocket<D>,
        now: Instant,
    ) -> bool {
        let Self { state, outgoing, incoming, spare } = self;
        let (is_late, Some(to)) = (now >= state.sender.alarm, state.address) else { return false };
        match state.phase {
            Phase::Dialling if is_late && state.cause.is_some() && now >= state.deadline => {
                state.end()
            }
            Phase::Dialling if is_late => {
                let open =
                    Open { code: OPEN, id: state.id, target: state.target, terms: secure.terms };
                secure.send_signed(to, bytes_of(&open), NOTHING);
                // At odd times, so that no absent peer can keep in step with a stack's one ARP request a second.
                let (wait, lot) = (state.sender.congestion.timeout(), stamp(now) ^ state.id as u32);
                state.sender.alarm = after(now, wait / 2 + lot.wrapping_mul(0x9e37_79b1) % wait);
                state.sender.congestion.backoffs =
                    state.sender.congestion.backoffs.saturating_add(1);
                state.heard = now;
            }
            Phase::Open | Phase::Closing | Phase::Ending => {
                // Nobody will read it, and the peer must not wait for room.
                while state.phase != Phase::Open && state.receiver.next > 0 {
                    state.receiver.pass(incoming);
                }
                if state.phase == Phase::Closing && state.sender.cut(outgoing) {
                    state.phase = Phase::Ending;
                }
                // A probe is an old fragment's number, which the peer answers at once.
                let probe = (is_late && state.sender.time_out(outgoing)).then_some(u8::MAX);
                let due = state.sender.dispatch(outgoing, now);
                let is_over = state.phase == Phase::Ending && state.sender.end == 0;
                let owes_receipt = now >= state.receiver.alarm
                    || is_over && state.receiver.alarm != Instant::NEVER;
                if due.or(probe).is_some() || owes_receipt {
                    state.sender.packet += 1;
                    let segment = Segment {
                        tag: state.id as u16,
                        packet: state.sender.packet as u32,
                        receipt: state.receiver.receipt(incoming),
                        sequence: due.or(probe).map(|at| outgoing.number(at)),
                    };
                    let len = spare.first_chunk_mut().map_or(0, |room| segment.encode(room));
                    let fragment = due.map_or(&[][..], |at| {
                        let (entry, bytes) = outgoing.fragment(at);
                        &bytes[..entry.len.into()]
                    });
                    let sealer = (&state.packets[0], [state.sender.packet, 0]);
                    state.last_echo = echo(&secure.send_sealed(to, sealer, (spare, len), fragment));
                    return true;
                } else if is_over {
                    state.phase = Phase::Free;
                }
            }
            _ => {}
        }
        false
    }

    /// Ends one whose peer has been given its time to take the last bytes.
    pub(super) fn expire(&mut self, now: Instant) {
        if self.state.phase.is_closing() && now >= self.state.give_up() {
            self.state.phase = Phase::Free;
        }
    }
}
