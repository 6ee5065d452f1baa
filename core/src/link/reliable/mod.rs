//! A link over one datagram socket: reliable, ordered and sealed streams, with no heap.
//!
//! | file | job |
//! |---|---|
//! | `table` | the connections |
//! | `arrivals` | what a datagram means |
//! | `connection` | opening, closing, and what to send |
//! | `sender`, `receiver` | the two ends of a stream |
//! | `multicast` | datagrams that go to everybody |
//! | `introducing` | a board that applies, and the coordinator |
//! | `congestion` | round trips and congestion |
//! | `datagrams`, `fragments` | the socket and the memory, which are the caller's |
//!
//! # The protocol
//!
//! - Opening: the caller sends a nonce, which identifies the connection, and the peer answers with its own. The
//!   engine's handshake follows. A connection uses the smaller of the two ends' fragment sizes.
//! - Refusal: a peer with another key or version cannot authenticate its refusal. So the caller keeps trying for 0.5 s,
//!   or after the bootstrap for the liveness time.
//! - Encryption: each direction has its own key, and the packet number is the nonce. With sealing off, datagrams are
//!   still authenticated, so damaged data is retransmitted.
//! - Replay: a packet is dropped if its number has been seen before, or is 32 or more behind the highest.
//! - Acknowledgement: it gives the first missing fragment, the free room in the window, and a bitmap if there are gaps.
//!   That of a single in-order fragment may wait 1 ms for outgoing data to carry it.
//! - Fast retransmission: a fragment is resent when three later packets have been acknowledged. One is enough once 9/8
//!   of a round trip has passed.
//! - Timeout: a fragment is also resent after the round trip plus four times its variation. Each timeout doubles the
//!   next, up to 0.5 s or twice the round trip, whichever is longer.
//! - Slow networks: the time to send 16 bytes is added to an acknowledgement's delay, and that of a fragment to the
//!   timeout. Without a `byte_rate`, the link learns the rate from round trips, which takes longer.
//! - Congestion control: NewReno, from 10 fragments up to the window.
//! - Closing: an empty fragment ends the stream. A rank exits when that is acknowledged, or when the peer has been
//!   silent for a second plus four round trips.

mod arrivals;
mod congestion;
mod connection;
mod datagrams;
mod fragments;
mod introducing;
mod multicast;
mod receiver;
mod sender;
mod table;

use core::task::Waker;

use bytemuck::bytes_of;
pub use connection::ConnectionEntry;
pub use datagrams::Datagrams;
pub use fragments::{FixedFragments, FragmentEntry, FragmentTables, Fragments};

use self::arrivals::{Arrival, Reply};
use self::congestion::{GRAIN, after};
use self::connection::{Connection, Phase};
use self::table::Table;
use super::{Broadcaster, ChannelId, Clock, Config, Idle, Incoming, Link, LinkError};
use crate::vocabulary::linking::{LONG_BROADCASTS, MEMBERSHIP};
use crate::vocabulary::{Listener, Mac};
use crate::wire::cipher::{Nonce, Sealing};
use crate::wire::datagram::{Implied, LEAST_MTU, Packets, RESET, Reset, Signer, Terms, VERSION};
use crate::{Error, Instant, Rank, Result};

/// Packets and fragments count from here, so the bits that travel wrap early in every connection,
/// and a fault in that could not stay hidden.
const FIRST_PACKET: u64 = u32::MAX as u64 - 5;
const FIRST_FRAGMENT: u8 = u8::MAX - 5;

/// One refresh takes no more datagrams than this, so that a flood does not shut out the program.
const BATCH: usize = 64;

/// On a slow network, the engine's timers leave each rank time for so many bytes between two ticks.
const BYTES_PER_TICK: u32 = 500;

const _: () = assert!(LEAST_MTU == 49, "an error and the manual give this number");

/// A [`Link`] over one socket for [`Datagrams`]: UDP, a bus, or a [`Serial`](super::Serial) line.
///
/// Every datagram is sealed with a key of its connection's, and a replay is
/// dropped. No kernel stands behind it, so it sends again only while the engine is served. Dropping
/// it tells the peers, once and with no guarantee.
pub struct Reliable<D: Datagrams, A, W: Fragments<D::Address>, C> {
    secure: SecureSocket<D>,
    table: Table<D, W>,
    addresses: A,
    coordinator: Option<D::Address>,
    /// Changes an address, if they can be changed.
    note: Option<fn(&mut Self, Rank, &Listener)>,
    clock: C,
    now: Instant,
    /// The earliest alarm of any connection.
    alarm: Instant,
    /// The connection that sends first, so that a socket with little room serves all in turn.
    turn: usize,
    has_more: bool,
    /// How much of what went to everybody has been missed in a row, and whether the job has given that up.
    unheard: u8,
    is_blocked: bool,
}

struct SecureSocket<D> {
    socket: D,
    signer: Signer,
    terms: Terms,
    casts: Packets,
}

impl<D: Datagrams> SecureSocket<D> {
    /// A header alone, signed with what is `implied`.
    fn send_signed(&mut self, to: D::Address, header: &[u8], implied: &Implied) {
        self.socket.send(to, [header, &[], &self.signer.sign(implied, header)]);
    }

    /// `spare` begins with a header of `len` bytes. Returns the MAC.
    fn send_sealed(
        &mut self,
        to: D::Address,
        (packets, nonce): (&Packets, Nonce),
        (spare, len): (&mut [u8], usize),
        fragment: &[u8],
    ) -> Mac {
        let datagram = &mut spare[..len + fragment.len()];
        datagram[len..].copy_from_slice(fragment);
        let mac = packets.seal(nonce, datagram, len);
        self.socket.send(to, [&datagram[..len], &datagram[len..], &mac]);
        mac
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock>
    Reliable<D, A, W, C>
{
    /// A link for the rank that `config` describes. `addresses` has every rank's, and peers may start
    /// in any order. Whatever `windows` held is forgotten.
    #[cfg_attr(target_os = "none", inline(always))]
    pub fn new(config: &Config, socket: D, addresses: A, mut windows: W, clock: C) -> Result<Self> {
        let (window, fragment) = windows.tables().sizes();
        let (Ok(fragment @ 1..), 1..=FragmentEntry::MAX_WINDOW) = (u16::try_from(fragment), window)
        else {
            return Err(Error::Usage("a window must have 1 to 64 fragments, of 1 to 65535 bytes"));
        };
        if socket.mtu() < LEAST_MTU {
            return Err(Error::Usage(
                "the network's frames are too short: one must hold a datagram of 49 bytes",
            ));
        }
        let byte_time = socket.byte_rate().map_or(0, |rate| 1_000_000 / rate.max(16));
        let terms = Terms {
            oldest: VERSION,
            newest: VERSION,
            fragment: (socket.mtu() - FragmentEntry::OVERHEAD).min(fragment.into()) as u16,
            window: window as u8,
            byte_time: byte_time as u16,
            ..Terms::default()
        };
        let mut link = Self {
            secure: SecureSocket {
                socket,
                signer: Signer(config.key.clone()),
                terms,
                casts: Packets::NONE,
            },
            table: Table::new(windows),
            addresses,
            coordinator: None,
            note: None,
            clock,
            now: Instant::ZERO,
            alarm: Instant::ZERO,
            turn: 0,
            has_more: false,
            unheard: 0,
            is_blocked: false,
        };
        link.identify(config);
        Ok(link)
    }

    fn identify(&mut self, config: &Config) {
        let (rank, secure) = (u64::from(config.rank.0), &mut self.secure);
        self.table.origin[..2].copy_from_slice(&[rank, config.seed]);
        (secure.signer.0, secure.terms.sealing) =
            (config.key.clone(), Sealing::new(config.sealing));
        secure.terms.name = secure.signer.draw(&[rank, config.job, 0]);
        if D::MAY_BROADCAST {
            secure.casts = secure.signer.casts(config.job, secure.terms.sealing);
            (self.unheard, self.is_blocked) = (0, false);
        }
    }

    fn open(&mut self, channel: ChannelId, to: D::Address, target: u32) -> Result<(), LinkError> {
        let index = self.table.vacancy().ok_or(LinkError::Closed)?;
        let (id, now) = (self.table.draw(&self.secure.signer), self.now());
        self.table.get(index).begin(Phase::Dialling, Some(to), id, now);
        let state = self.table.state(index);
        (state.target, state.channel, self.alarm) = (target, Some(channel), Instant::ZERO);
        state.sender.congestion.byte_time = self.secure.terms.byte_time;
        Ok(())
    }

    /// The process at `address` is known to have ended. What has come from it can still be read.
    #[doc(hidden)]
    pub fn note_death(&mut self, address: D::Address) {
        // As many as all windows hold, so that a flood does not keep it here.
        for _ in 0..=self.table.unused * FragmentEntry::MAX_WINDOW / BATCH {
            self.refresh();
            if !self.has_more {
                break;
            }
        }
        for index in 0..self.table.unused {
            let state = self.table.state(index);
            if state.address == Some(address)
                && (state.phase.is_live() || state.phase == Phase::Dialling)
            {
                state.cause = (!state.phase.is_live()).then_some(crate::Cause::Unreachable);
                state.end();
            }
        }
        self.alarm = Instant::ZERO;
    }

    /// The socket.
    pub fn socket(&mut self) -> &mut D {
        &mut self.secure.socket
    }

    /// Where it dials each rank.
    #[doc(hidden)]
    pub fn addresses(&mut self) -> &mut A {
        &mut self.addresses
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock> Link
    for Reliable<D, A, W, C>
{
    fn now(&mut self) -> Instant {
        self.now = self.clock.now();
        self.now
    }

    fn refresh(&mut self) {
        let now = self.now();
        self.secure.socket.poll(now);
        self.has_more = (0..BATCH).all(|_| {
            let SecureSocket { socket, signer, terms, casts } = &mut self.secure;
            let (mut reply, mut sender) = (Reply::new(), None);
            let has_come = socket.receive(&mut |from, datagram| {
                sender = Some(from);
                self.table.take(&mut Arrival {
                    from,
                    datagram,
                    now,
                    signer,
                    terms,
                    casts,
                    reply: &mut reply,
                });
            });
            if let Some(to) = sender.filter(|_| !reply.is_empty()) {
                socket.send(to, [&reply, &[], &[]]);
            }
            has_come
        });
        self.transmit();
    }

    fn ready(&mut self) -> Option<ChannelId> {
        let index = (0..self.table.unused).find(|&index| self.table.get(index).has_news())?;
        let state = self.table.state(index);
        (state.wants_to_read, state.wants_to_write) = (false, false);
        state.channel
    }

    fn poll_at(&self) -> Instant {
        if self.has_more {
            Instant::ZERO
        } else {
            self.alarm.min(self.secure.socket.poll_at(self.now))
        }
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        let address = *self.addresses.as_ref().get(peer.index()).ok_or(LinkError::Unreachable)?;
        self.open(channel, address, peer.0)
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.table.waiting().map(|_| Incoming::Stranger)
    }

    fn accept(&mut self, channel: ChannelId) {
        if let Some(index) = self.table.waiting() {
            self.table.state(index).channel = Some(channel);
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let index = self.table.of(channel)?;
        let (Connection { state, mut incoming, .. }, mut len) = (self.table.get(index), 0);
        state.wants_to_read = false;
        for buffer in buffers {
            let more = state.receiver.read(&mut incoming, buffer);
            (len, state.wants_to_read) = (len + more, state.wants_to_read || more < buffer.len());
        }
        let has_ended = state.receiver.is_at_end(&mut incoming)
            || state.phase == Phase::Ended && state.receiver.next == 0;
        // The engine must come back for an end that follows bytes.
        self.alarm = self.alarm.min(if has_ended { Instant::ZERO } else { state.receiver.alarm });
        if has_ended && len == 0 { Err(state.error()) } else { Ok(len) }
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let index = self.table.of(channel)?;
        let (Connection { state, mut outgoing, .. }, mut len) = (self.table.get(index), 0);
        state.wants_to_write = state.phase != Phase::Open;
        if state.phase == Phase::Ended {
            return Err(state.error());
        }
        for bytes in buffers {
            if !state.wants_to_write {
                let more = state.sender.write(&mut outgoing, bytes);
                (len, state.wants_to_write) = (len + more, more < bytes.len());
                (state.is_dirty, self.alarm) = (true, Instant::ZERO);
            }
        }
        Ok(len)
    }

    fn is_private(&self, _: ChannelId) -> bool {
        self.secure.terms.sealing.is_on()
    }

    fn seals_itself() -> bool {
        true
    }

    fn transmit(&mut self) {
        let (now, first, all) = (self.now(), self.turn, self.table.unused);
        self.alarm = Instant::NEVER;
        for index in (first..first + all).map(|index| index % all) {
            let mut connection = self.table.get(index);
            connection.expire(now);
            let mut is_due = connection.state.is_dirty || connection.state.alarm() <= now;
            while is_due && self.secure.socket.has_room() {
                is_due = connection.dispatch(&mut self.secure, now);
                self.turn = if is_due { index + 1 } else { self.turn };
            }
            connection.state.is_dirty = is_due;
            self.alarm = self.alarm.min(match is_due {
                _ if connection.has_news() => Instant::ZERO,
                true => after(now, GRAIN),
                false => connection.state.alarm(),
            });
        }
        self.secure.socket.transmit(now);
    }

    fn latency(&mut self) -> u32 {
        let known = BYTES_PER_TICK * u32::from(self.secure.terms.byte_time);
        self.table
            .used()
            .fold(known, |longest, state| longest.max(2 * state.sender.congestion.round_trip))
            / 1000
    }

    fn relocate(&mut self, rank: Rank, listener: &Listener) {
        MEMBERSHIP.keep(self.note).into_iter().for_each(|note| note(self, rank, listener));
    }

    fn broadcaster(&mut self) -> Option<Broadcaster<'_>> {
        D::MAY_BROADCAST.then(|| Broadcaster(LONG_BROADCASTS.keep(Some(self as _))))
    }

    fn is_lingering(&mut self) -> bool {
        self.table.find(|state| state.phase.is_closing()).is_some()
    }

    fn close(&mut self, channel: ChannelId) {
        if let Ok(index) = self.table.of(channel) {
            self.alarm = self.now();
            self.table.state(index).close(self.now);
        }
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock> Idle
    for Reliable<D, A, W, C>
{
    fn sleep(&mut self, until: Instant) -> Result<()> {
        if self.now() < until {
            self.clock.sleep(until);
        }
        Ok(())
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        self.secure.socket.watch(waker);
        self.clock.wake_at(until, waker);
    }
}

impl<D: Datagrams, A, W: Fragments<D::Address>, C> Drop for Reliable<D, A, W, C> {
    fn drop(&mut self) {
        for index in 0..self.table.unused {
            let state = self.table.state(index);
            if let Some(to) = state.address.filter(|_| state.phase.is_live()) {
                let reset = Reset { code: RESET, tag: state.id as u16 };
                self.secure.send_signed(
                    to,
                    bytes_of(&reset),
                    &[self.secure.terms.name, state.nonce],
                );
            }
        }
        self.secure.socket.transmit(self.now);
    }
}
