//! A link over one datagram socket: reliable, ordered and sealed streams, with no heap.
//!
//! | file | job |
//! |---|---|
//! | `arrivals` | what a datagram means |
//! | `connection` | opening, closing, and what to send |
//! | `sender`, `receiver` | the two ends of a stream |
//! | `hearing` | datagrams that go to everybody |
//! | `introducing` | a board that applies, and the coordinator |
//! | `pace` | round trips and congestion |
//! | `datagrams`, `fragments` | the socket and the memory, which are the caller's |

mod arrivals;
mod connection;
mod datagrams;
mod fragments;
mod hearing;
mod introducing;
mod pace;
mod receiver;
mod sender;

use core::marker::PhantomData;
use core::task::Waker;

pub use connection::ConnectionEntry;
pub use datagrams::Datagrams;
pub use fragments::{FixedFragments, FragmentEntry, FragmentTables, Fragments};

use self::connection::{Connection, Phase};
use super::{Broadcaster, ChannelId, Clock, Config, Idle, Incoming, Link, LinkError};
use crate::wire::cipher::{Nonce, Sealing};
use crate::wire::codec::Wire;
use crate::wire::datagram::{Header, Implied, MAX_HEADER, Packets, Signet, Terms, VERSION, echo};
use crate::{Error, Instant, Rank, Result};

/// Packets and fragments count from here, so the 32 bits that travel wrap early in every connection,
/// and a fault in that could not stay hidden.
const FIRST: u64 = u32::MAX as u64 - 5;

/// One refresh takes no more datagrams than this, so that a flood does not shut out the program.
const BATCH: usize = 64;

/// A [`Link`] over one socket for [`Datagrams`].
///
/// Every datagram is sealed with a key of its connection's, and a replay is
/// dropped. No kernel stands behind it, so it sends again only while the engine is served. Dropping
/// it tells the peers, once and with no guarantee.
pub struct Reliable<D: Datagrams, A, W: Fragments<D::Address>, C> {
    post: Post<D>,
    table: Table<D, W>,
    addresses: A,
    clock: C,
    now: Instant,
    /// The earliest alarm of any connection.
    alarm: Instant,
    has_more: bool,
    /// How much of what went to everybody has been missed in a row, and whether the job has given that up.
    unheard: u8,
    is_blocked: bool,
}

struct Post<D> {
    socket: D,
    signet: Signet,
    terms: Terms,
    casts: Packets,
}

impl<D: Datagrams> Post<D> {
    /// A header alone, signed with what is `implied`. With none it is a refusal, which ends with the version.
    fn send(&mut self, to: D::Address, header: Header, implied: Option<Implied>) {
        let mut bytes = [0; MAX_HEADER];
        let len = header.encode(&mut bytes);
        let mac = implied.map(|implied| self.signet.sign(implied, &bytes[..len]));
        self.socket.send(to, [&bytes[..len], &[], mac.as_ref().map_or(&[VERSION], |mac| mac)]);
    }

    /// Returns its [`echo`].
    fn send_sealed(
        &mut self,
        to: D::Address,
        (packets, nonce): (Packets, Nonce),
        header: Header,
        fragment: &[u8],
        spare: &mut [u8],
    ) -> u64 {
        let (datagram, mac) = packets.seal(nonce, header, fragment, spare);
        let (header, fragment) = datagram.split_at(datagram.len() - fragment.len());
        self.socket.send(to, [header, fragment, &mac]);
        echo(&mac)
    }
}

struct Table<D, W> {
    windows: W,
    /// Entries from here on have never been used.
    unused: usize,
    /// The rank and its seed, and how many nonces have been drawn from them.
    origin: [u64; 2],
    drawn: u64,
    socket: PhantomData<D>,
}

impl<D: Datagrams, W: Fragments<D::Address>> Table<D, W> {
    fn get(&mut self, index: usize) -> Connection<'_, D::Address> {
        self.windows.tables().open(index).0
    }

    fn used(&mut self) -> &[ConnectionEntry<D::Address>] {
        &self.windows.tables().connections[..self.unused]
    }

    fn find(&mut self, test: impl Fn(&ConnectionEntry<D::Address>) -> bool) -> Option<usize> {
        self.used().iter().position(|entry| entry.phase != Phase::Free && test(entry))
    }

    fn of(&mut self, channel: ChannelId) -> Result<Connection<'_, D::Address>, LinkError> {
        let index = self.find(|entry| entry.channel == Some(channel)).ok_or(LinkError::Closed)?;
        Ok(self.get(index))
    }

    /// A free entry, if need be at the cost of the oldest caller that has not shown itself alive, or
    /// the oldest broadcast.
    fn vacancy(&mut self) -> Option<usize> {
        if let Some(free) = self.used().iter().position(|entry| entry.phase == Phase::Free) {
            return Some(free);
        } else if self.unused < self.windows.tables().connections.len() {
            self.unused += 1;
            return Some(self.unused - 1);
        }
        let entries = self.used().iter().zip(0..);
        let spare =
            entries.filter(|(e, _)| matches!(e.phase, Phase::Called | Phase::Listening { .. }));
        spare.min_by_key(|(entry, _)| entry.heard).map(|(_, index)| index)
    }

    fn draw(&mut self, signet: &Signet) -> u64 {
        self.drawn += 1;
        signet.draw(self.origin, self.drawn)
    }

    fn waiting(&mut self) -> Option<usize> {
        self.find(|entry| entry.phase == Phase::Open && entry.channel.is_none())
    }
}

impl<D: Datagrams, A: AsRef<[D::Address]>, W: Fragments<D::Address>, C: Clock>
    Reliable<D, A, W, C>
{
    /// A link for the rank that `config` describes. `addresses` has every rank's, and peers may start
    /// in any order. Whatever `windows` held is forgotten.
    pub fn new(
        config: &Config,
        socket: D,
        addresses: A,
        mut windows: W,
        mut clock: C,
    ) -> Result<Self> {
        let (window, fragment) = windows.tables().sizes();
        let fragment = u16::try_from(fragment).ok().filter(|&bytes| bytes > 0);
        let (Some(fragment), 1..=FragmentEntry::MAX_WINDOW) = (fragment, window) else {
            return Err(Error::Usage("a window must have 1 to 64 fragments, of 1 to 65535 bytes"));
        };
        let terms = Terms {
            oldest: VERSION,
            newest: VERSION,
            name: 0,
            fragment,
            window: window as u8,
            sealing: Sealing::new(config.sealing),
        };
        let mut link = Self {
            post: Post { socket, signet: Signet(config.key.clone()), terms, casts: Packets::NONE },
            table: Table { windows, unused: 0, origin: [0; 2], drawn: 0, socket: PhantomData },
            addresses,
            now: clock.now(),
            clock,
            alarm: Instant::NEVER,
            has_more: false,
            unheard: 0,
            is_blocked: false,
        };
        link.identify(config);
        Ok(link)
    }

    fn identify(&mut self, config: &Config) {
        let rank = u64::from(config.rank.0);
        self.table.origin = [rank, config.seed];
        self.post.terms.name = self.post.signet.draw([rank, config.job], 0);
        self.post.casts = self.post.signet.casts(config.job, self.post.terms.sealing);
    }

    fn open(&mut self, channel: ChannelId, to: D::Address, target: u32) -> Result<(), LinkError> {
        let index = self.table.vacancy().ok_or(LinkError::Closed)?;
        let (id, now) = (self.table.draw(&self.post.signet), self.now());
        let mut connection = self.table.get(index);
        connection.begin(Phase::Dialling, Some(to), id, now);
        connection.entry.target = target;
        (connection.entry.channel, connection.entry.sender.alarm, self.alarm) =
            (Some(channel), now, now);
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
            let mut connection = self.table.get(index);
            match connection.entry.phase {
                _ if connection.entry.address != Some(address) => {}
                Phase::Dialling => connection.end(LinkError::Unreachable),
                Phase::Called | Phase::Open | Phase::Closing { .. } => {
                    connection.end(LinkError::Closed)
                }
                _ => {}
            }
        }
        self.alarm = Instant::ZERO;
    }

    /// The socket.
    pub fn socket(&mut self) -> &mut D {
        &mut self.post.socket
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
        self.post.socket.poll(now);
        self.has_more = (0..BATCH).all(|_| {
            let (Post { socket, signet, terms, casts }, mut reply) = (&mut self.post, None);
            let has_come = socket.receive(&mut |from, datagram| {
                reply = self
                    .table
                    .take((signet, *terms, casts), from, datagram, now)
                    .map(|reply| (from, reply));
            });
            if let Some((to, (header, implied))) = reply {
                self.post.send(to, header, implied);
            }
            has_come
        });
        self.transmit();
    }

    fn ready(&mut self) -> Option<ChannelId> {
        let index = (0..self.table.unused).find(|&index| self.table.get(index).has_news())?;
        let entry = self.table.get(index).entry;
        (entry.wants_to_read, entry.wants_to_write) = (false, false);
        entry.channel
    }

    fn poll_at(&self) -> Instant {
        if self.has_more {
            Instant::ZERO
        } else {
            self.alarm.min(self.post.socket.poll_at(self.now))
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
            self.table.get(index).entry.channel = Some(channel);
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let Connection { entry, mut incoming, .. } = self.table.of(channel)?;
        let offered = buffers[0].len() + buffers[1].len();
        let len =
            buffers.into_iter().map(|buffer| entry.receiver.read(&mut incoming, buffer)).sum();
        let end = match entry.phase {
            _ if entry.receiver.is_at_end(&mut incoming) => Some(LinkError::Closed),
            Phase::Ended(error) if !entry.receiver.has_news() => Some(error),
            _ => None,
        };
        entry.wants_to_read = len < offered;
        // The engine must come back for an end that follows bytes.
        self.alarm = if end.is_some() { Instant::ZERO } else { self.alarm.min(entry.alarm()) };
        end.filter(|_| len == 0).map_or(Ok(len), Err)
    }

    fn write(
        &mut self,
        channel: ChannelId,
        [first, second]: [&[u8]; 2],
    ) -> Result<usize, LinkError> {
        let (Connection { entry, mut outgoing, .. }, mut len) = (self.table.of(channel)?, 0);
        match entry.phase {
            Phase::Ended(error) => return Err(error),
            Phase::Open => {
                len = entry.sender.write(&mut outgoing, first);
                len +=
                    if len == first.len() { entry.sender.write(&mut outgoing, second) } else { 0 };
                (entry.is_dirty, self.alarm) = (true, Instant::ZERO);
            }
            _ => {}
        }
        entry.wants_to_write = len < first.len() + second.len();
        Ok(len)
    }

    fn is_private(&self, _: ChannelId) -> bool {
        self.post.terms.sealing.is_on()
    }

    fn transmit(&mut self) {
        let now = self.now();
        self.alarm = Instant::NEVER;
        for index in 0..self.table.unused {
            let (mut connection, spare) = self.table.windows.tables().open(index);
            if connection.entry.is_dirty || connection.entry.alarm() <= now {
                connection.dispatch(&mut self.post, spare, now);
            }
            let alarm =
                if connection.has_news() { Instant::ZERO } else { connection.entry.alarm() };
            self.alarm = self.alarm.min(alarm);
        }
        self.post.socket.transmit(now);
    }

    fn broadcaster(&mut self) -> Option<Broadcaster<'_>> {
        Some(Broadcaster(self))
    }

    fn is_lingering(&mut self) -> bool {
        self.table.find(|entry| matches!(entry.phase, Phase::Closing { .. })).is_some()
    }

    fn close(&mut self, channel: ChannelId) {
        let now = self.now();
        if let Ok(mut connection) = self.table.of(channel) {
            connection.close(now);
            self.alarm = now;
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
        self.post.socket.watch(waker);
        self.clock.wake_at(until, waker);
    }
}

impl<D: Datagrams, A, W: Fragments<D::Address>, C> Drop for Reliable<D, A, W, C> {
    fn drop(&mut self) {
        for entry in self.table.used() {
            if let (Phase::Called | Phase::Open | Phase::Closing { .. }, Some(to)) =
                (entry.phase, entry.address)
            {
                self.post.send(
                    to,
                    Header::Reset { id: entry.id },
                    Some([self.post.terms.name, entry.nonce]),
                );
            }
        }
        self.post.socket.transmit(self.now);
    }
}
