//! One connection, from its opening to its end, and all that it sends.

use super::fragments::{Fate, Window};
use super::receiver::Receiver;
use super::sender::{Sender, after, micros_between};
use super::{Datagrams, Post};
use crate::link::{ChannelId, LinkError};
use crate::vocabulary::mix;
use crate::wire::datagram::{Header, Packets, Receipt, Signet, Terms};
use crate::{Cause, Instant};

/// A closed connection sends on for this long after its peer's last word, in milliseconds. Its last
/// acknowledgement may be lost, and the peer gone.
const LINGER: u32 = 1000;
/// And for no longer than this, even if the peer answers and does not read.
const LONGEST_LINGER: u32 = 10_000;
/// How long an `Accept` may still come after a refusal.
const DOUBT: u32 = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Free,
    /// Sends `Open` until it is accepted.
    Dialling,
    /// The `Open` may be a replay. Only a segment, which is bound to our nonce, shows that it is not.
    Called,
    Open,
    /// The engine is done with it. `sealed` once the end of the stream has its fragment.
    Closing {
        sealed: bool,
        by: Instant,
    },
    /// What has arrived can still be read.
    Ended(LinkError),
    /// It is no connection, but holds a broadcast's fragments from `next` on. None has come from `reach` on.
    Listening {
        next: u64,
        reach: u64,
    },
}

/// Room for one connection of a [`Reliable`](super::Reliable) link, without its windows.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionEntry<A> {
    pub(super) phase: Phase,
    pub(super) address: Option<A>,
    pub(super) id: u64,
    /// The called end's.
    pub(super) nonce: u64,
    pub(super) is_dialler: bool,
    /// Whom it dialled.
    pub(super) target: u32,
    pub(super) peer_name: u64,
    /// The [`echo`](crate::wire::datagram::echo) of the last packet that it has sent.
    pub(super) last_echo: u64,
    /// While dialling: why it has been refused, and when that counts.
    pub(super) refusal: Option<(Cause, Instant)>,
    /// For what the dialler sends, and what it receives.
    packets: [Packets; 2],
    pub(super) channel: Option<ChannelId>,
    /// When the peer was last heard; while dialling, when it was last called.
    pub(super) heard: Instant,
    /// The engine's last read, or write, fell short.
    pub(super) wants_to_read: bool,
    pub(super) wants_to_write: bool,
    /// There may be something to send.
    pub(super) is_dirty: bool,
    pub(super) sender: Sender,
    pub(super) receiver: Receiver,
}

impl<A> ConnectionEntry<A> {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self {
        phase: Phase::Free,
        address: None,
        id: 0,
        nonce: 0,
        is_dialler: false,
        target: 0,
        peer_name: 0,
        last_echo: 0,
        refusal: None,
        packets: [Packets::NONE; 2],
        channel: None,
        heard: Instant::ZERO,
        wants_to_read: false,
        wants_to_write: false,
        is_dirty: false,
        sender: Sender::new(0, 0),
        receiver: Receiver::NEW,
    };

    /// When it next has something to do by itself.
    pub(super) fn alarm(&self) -> Instant {
        match self.phase {
            Phase::Dialling | Phase::Open => self.sender.alarm.min(self.receiver.alarm),
            Phase::Closing { by, .. } => {
                self.sender.alarm.min(self.receiver.alarm).min(self.give_up(by))
            }
            Phase::Free | Phase::Called | Phase::Ended(_) | Phase::Listening { .. } => {
                Instant::NEVER
            }
        }
    }

    fn give_up(&self, by: Instant) -> Instant {
        by.min(self.heard.plus_millis(LINGER))
    }

    fn sealer(&self) -> Packets {
        self.packets[usize::from(!self.is_dialler)]
    }
}

pub(super) struct Connection<'a, A> {
    pub(super) entry: &'a mut ConnectionEntry<A>,
    pub(super) outgoing: Window<'a>,
    pub(super) incoming: Window<'a>,
}

impl<A: Copy> Connection<'_, A> {
    pub(super) fn begin(&mut self, phase: Phase, address: Option<A>, id: u64, now: Instant) {
        let is_dialler = phase == Phase::Dialling;
        *self.entry = ConnectionEntry {
            phase,
            address,
            id,
            is_dialler,
            heard: now,
            ..ConnectionEntry::EMPTY
        };
        let fragments = self.incoming.entries.iter_mut().chain(&mut *self.outgoing.entries);
        fragments.for_each(|entry| entry.fate = Fate::Vacant);
    }

    pub(super) fn agree(&mut self, nonce: u64, (signet, ours): (&Signet, Terms), theirs: Terms) {
        let ends = if self.entry.is_dialler { [ours, theirs] } else { [theirs, ours] };
        self.entry.packets = signet.packets(self.entry.id, nonce, ends);
        (self.entry.nonce, self.entry.peer_name) = (nonce, theirs.name);
        self.entry.sender = Sender::new(ours.fragment.min(theirs.fragment).max(1), theirs.window);
    }

    pub(super) fn on_accept(
        &mut self,
        nonce: u64,
        ours: (&Signet, Terms),
        theirs: Terms,
        now: Instant,
    ) {
        self.agree(nonce, ours, theirs);
        // It may answer an earlier call, and be too short. A timeout then mends that.
        self.entry.sender.pace.measure(micros_between(self.entry.heard, now));
        (self.entry.phase, self.entry.heard) = (Phase::Open, now);
    }

    /// Anybody may have made it, so the peer is called for a while longer.
    pub(super) fn on_refusal(&mut self, cause: Cause, now: Instant) {
        let (_, at) = *self.entry.refusal.get_or_insert((cause, now.plus_millis(DOUBT)));
        self.entry.sender.alarm = self.entry.sender.alarm.min(at);
    }

    /// Gives its fragment, if it is the peer's and new.
    pub(super) fn on_segment<'d>(
        &mut self,
        (low, receipt): (u32, Receipt),
        open: impl FnOnce(&Packets, u64) -> Option<&'d [u8]>,
        now: Instant,
    ) -> Option<&'d [u8]> {
        let entry = &mut *self.entry;
        let is_live = matches!(entry.phase, Phase::Called | Phase::Open | Phase::Closing { .. });
        let packet = entry.receiver.fresh(low).filter(|_| is_live);
        let packets = &entry.packets[usize::from(entry.is_dialler)];
        let Some((packet, fragment)) =
            packet.and_then(|packet| Some((packet, open(packets, packet)?)))
        else {
            // Its caller may have been accepted before, by an entry that has since made way. It is reset next.
            if entry.phase == Phase::Called && now >= entry.heard.plus_millis(LINGER) {
                entry.phase = Phase::Free;
            }
            return None;
        };
        if entry.phase == Phase::Called {
            entry.phase = Phase::Open;
        }
        entry.receiver.count(packet);
        entry.sender.on_receipt(&mut self.outgoing, receipt, now);
        (entry.heard, entry.is_dirty) = (now, true);
        Some(fragment)
    }

    pub(super) fn end(&mut self, error: LinkError) {
        self.entry.phase =
            if self.entry.channel.is_some() { Phase::Ended(error) } else { Phase::Free };
    }

    pub(super) fn close(&mut self, now: Instant) {
        let closing = Phase::Closing { sealed: false, by: now.plus_millis(LONGEST_LINGER) };
        self.entry.phase = if self.entry.phase == Phase::Open { closing } else { Phase::Free };
        (self.entry.channel, self.entry.is_dirty) = (None, true);
        // The engine may not have been served for long, and the peer is not to blame for that.
        self.entry.heard = now;
    }

    /// Whether what the engine waits for has happened, or never will.
    pub(super) fn has_news(&self) -> bool {
        let ConnectionEntry { phase, wants_to_read, wants_to_write, sender, receiver, .. } =
            &*self.entry;
        match phase {
            Phase::Open => {
                *wants_to_read && receiver.has_news()
                    || *wants_to_write && sender.has_room(&self.outgoing)
            }
            Phase::Ended(_) => *wants_to_read || *wants_to_write,
            _ => false,
        }
    }

    /// Runs its timers, and sends all that is due.
    pub(super) fn dispatch<D: Datagrams<Address = A>>(
        &mut self,
        post: &mut Post<D>,
        spare: &mut [u8],
        now: Instant,
    ) {
        let Self { entry, outgoing, incoming } = self;
        let Some(to) = entry.address else { return };
        entry.is_dirty = false;
        match entry.phase {
            Phase::Dialling if now >= entry.sender.alarm => {
                if let Some((cause, _)) = entry.refusal.filter(|&(_, at)| now >= at) {
                    return self.end(LinkError::Refused(cause));
                }
                post.send(
                    to,
                    Header::Open { id: entry.id, target: entry.target, terms: post.terms },
                    Some([0; 2]),
                );
                // At odd times, so that no absent peer can keep in step with a stack's one ARP request a second.
                let (wait, lot) =
                    (entry.sender.pace.timeout(), mix(entry.id, now.as_nanos()) as u32);
                entry.sender.alarm = after(now, wait / 2 + lot % wait);
                entry.sender.pace.time_out();
                entry.heard = now;
                return;
            }
            Phase::Open => {}
            Phase::Closing { sealed, by } => {
                entry.receiver.discard(incoming);
                entry.phase = Phase::Closing { sealed: sealed || entry.sender.cut(outgoing), by };
            }
            _ => return,
        }
        let probes = now >= entry.sender.alarm && entry.sender.time_out(outgoing);
        let (id, sealer) = (entry.id, entry.sealer());
        while let Some((sequence, packet)) = entry.sender.dispatch(outgoing, now) {
            let (receipt, (fragment, bytes)) =
                (entry.receiver.receipt(incoming), outgoing.fragment(sequence));
            let header = Header::Segment {
                id,
                packet: packet as u32,
                receipt,
                sequence: Some(sequence as u32),
            };
            entry.last_echo = post.send_sealed(
                to,
                (sealer, [packet, 0]),
                header,
                &bytes[..fragment.len.into()],
                spare,
            );
        }
        let is_over = match entry.phase {
            Phase::Closing { sealed, by } => {
                sealed && entry.sender.is_drained() || now >= entry.give_up(by)
            }
            _ => false,
        };
        if probes
            || now >= entry.receiver.alarm
            || is_over && entry.receiver.alarm != Instant::NEVER
        {
            let (number, receipt) = (entry.sender.next_packet(), entry.receiver.receipt(incoming));
            let header = match (probes, number as u32) {
                (true, packet) => Header::Probe { id, packet, receipt },
                (false, packet) => Header::Segment { id, packet, receipt, sequence: None },
            };
            entry.last_echo = post.send_sealed(to, (sealer, [number, 0]), header, &[], spare);
        }
        if is_over {
            entry.phase = Phase::Free;
        }
    }
}
