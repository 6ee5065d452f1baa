//! The table of peers and their connections: dialling, admitting and losing them. It knows nothing of messages.
//!
//! | file | job |
//! |---|---|
//! | `dialling` | a peer is dialled when an operation first needs it |
//! | `admitting` | who is let in after the handshake, and on which connection |
//! | `losing` | connections that end |
//! | `ticking` | the slow clock, which finds peers that are silent or absent |
//! | `probing` | calls that find out why a connection has gone quiet |
//! | `queue` | channels and peers that need a visit |
//!
//! It calls nothing above it. What has become of a peer is noted as a [`Change`], for the next layer to take.

mod admitting;
mod dialling;
mod losing;
mod probing;
mod queue;
#[cfg(test)]
pub(crate) mod tests;
mod ticking;

use self::queue::{Next, Queue};
use self::ticking::Ticker;
use crate::connection::{self, BEATS, Connection, Credentials, JobStage, LOOPBACK};
use crate::link::{ChannelId, Link};
use crate::vocabulary::time::millis;
use crate::vocabulary::{Cause, Config, HOSTED, Instant, Profile, Rank, whole};
use crate::wire::cipher::Sealing;
use crate::wire::frame::{Code, Frame};
use crate::wire::handshake::{Identity, Services};
use crate::wire::membership::Ballot;

/// Where counters start, so that no fault in their wrapping round waits for years to show.
pub(crate) const SOON_WRAPPING: u32 = u32::MAX - 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum PeerState {
    /// Not needed so far.
    Idle,
    /// Needed, and being dialled.
    Wanted,
    Open,
    Lost(Cause),
}

/// What has become of a peer since the next layer last looked: any of these bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Change(u8);

impl Change {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const OPENED: Self = Self(1);
    pub(crate) const FINISHED: Self = Self(2);
    pub(crate) const LOST: Self = Self(4);
    /// It is wanted, but for too long no channel has come free to dial it on.
    pub(crate) const NO_ROOM: Self = Self(8);
    /// It has closed or replaced the connection that this rank asked to hang up.
    pub(crate) const HUNG_UP: Self = Self(16);

    pub(crate) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// Room for one rank of the job, connected or not.
#[derive(Clone, Copy, Debug)]
pub struct PeerEntry {
    pub(crate) standing: PeerState,
    /// Its program has returned.
    pub(crate) finished: bool,
    /// If so, the verdicts that it has had a part in.
    pub(crate) verdicts: u8,
    /// It waits for this rank to shrink the job too, unless it has finished.
    pub(crate) is_shrinking: bool,
    /// Why a dial was turned away, which is the cause if no later one gets through.
    refusal_cause: Option<Cause>,
    change: Change,
    next_changed: Next,
    /// The dial in flight, the open channel, or the dead one whose messages are still waiting.
    pub(crate) channel: Option<u32>,
    /// For how many milliseconds it has been wanted.
    pub(crate) waited: u32,
}

impl PeerEntry {
    /// A peer that nothing is known of.
    pub const EMPTY: Self = Self {
        standing: PeerState::Idle,
        finished: false,
        verdicts: 0,
        is_shrinking: false,
        refusal_cause: None,
        change: Change::NONE,
        next_changed: Next::NONE,
        channel: None,
        waited: 0,
    };

    #[inline]
    pub(crate) fn open_channel(&self) -> Option<u32> {
        self.channel.filter(|_| self.standing == PeerState::Open)
    }

    #[inline]
    pub(crate) fn loss(&self) -> Option<Cause> {
        if let PeerState::Lost(cause) = self.standing { Some(cause) } else { None }
    }

    /// Whether it will send nothing more, unless this rank shrinks the job.
    #[inline]
    pub(crate) fn is_away(&self) -> bool {
        self.finished || self.is_shrinking || self.loss().is_some()
    }
}

/// Room for one connection, without its buffers.
#[derive(Clone, Copy, Debug)]
pub struct ChannelEntry {
    connection: connection::State,
    next_readable: Next,
    next_dirty: Next,
}

impl ChannelEntry {
    /// A channel that is not in use.
    pub const EMPTY: Self = Self {
        connection: connection::State::FREE,
        next_readable: Next::NONE,
        next_dirty: Next::NONE,
    };
}

pub(crate) struct State {
    pub(crate) me: Credentials,
    /// In milliseconds, as are all spans of time here.
    pub(crate) join_timeout: u32,
    /// How long the job's start waits for all ranks, or 0 if it needs them all.
    pub(crate) majority_after: u32,
    /// The link's, as of the latest tick.
    pub(crate) latency: u32,
    pub(crate) stage: JobStage,
    /// Peers, other than this rank, that have a channel or are being dialled.
    pub(crate) connections: u32,
    /// Channels from here on have never been used.
    unused: u32,
    pub(crate) handshakes: u32,
    /// Some rank of the job cannot connect to all others, or that is not known yet.
    pub(crate) few_peers: bool,
    /// No rank of the job is a board.
    pub(crate) is_all_hosts: bool,
    /// The job can shrink, so this rank may go over its limit of connections until it has hung up on others.
    pub(crate) is_elastic: bool,
    pub(crate) has_shrunk: bool,
    /// How many verdicts this rank's program has had a part in.
    pub(crate) verdicts: u8,
    /// Peers may ask something of this rank at any time, so no connection is idle.
    pub(crate) is_serving: bool,
    /// This rank runs a program of MPI's; and so do all, by the bootstrap.
    pub(crate) is_mpi: bool,
    pub(crate) is_all_mpi: bool,
    /// Who has said that this rank is voted out.
    pub(crate) expelled_by: Option<Rank>,
    /// Something has come or changed that a rank which is stuck might be waiting for.
    pub(crate) has_activity: bool,
    /// A channel has been opened, closed or proved.
    pub(crate) channels_changed: bool,
    readable: Queue,
    dirty: Queue,
    changed: Queue,
    pub(crate) redial_at: Instant,
    pub(crate) ticker: Ticker,
}

impl State {
    /// This rank grants each peer so much `credit`. On a slow link it bears more silence, and so gets fewer heartbeats.
    pub(crate) fn new(config: &Config, credit: u32, link: &mut dyn Link) -> Self {
        let (now, latency) = (link.now(), link.latency());
        let liveness = config.liveness.map_or(0, |it| millis(it).max(2 * BEATS * latency));
        let identity = Identity {
            job: config.job
                ^ config
                    .profile
                    .map_or(u64::from(config.majority_after.is_some()) << 63, Profile::fingerprint),
            incarnation: config.seed,
            rank: config.rank.0,
            size: config.size,
            credit,
            liveness,
            services: Services::OWN,
            sealing: Sealing::new(config.sealing),
            ..Identity::default()
        };
        Self {
            me: Credentials {
                key: config.key.clone(),
                identity,
                is_returning: false,
                weight: 0,
                listener: config.listener,
            },
            join_timeout: millis(config.join_timeout),
            majority_after: config.majority_after.map_or(0, millis),
            latency,
            stage: JobStage::Running,
            connections: 0,
            unused: LOOPBACK + 1,
            handshakes: SOON_WRAPPING,
            few_peers: config.profile.is_none_or(|profile| profile.has_few_peers(config.size)),
            is_all_hosts: false,
            is_elastic: false,
            has_shrunk: false,
            verdicts: 0,
            is_serving: false,
            is_mpi: false,
            is_all_mpi: false,
            expelled_by: None,
            has_activity: false,
            channels_changed: false,
            readable: Queue::EMPTY,
            dirty: Queue::EMPTY,
            changed: Queue::EMPTY,
            redial_at: Instant::NEVER,
            ticker: Ticker::new(liveness, now),
        }
    }

    /// Whether no channel has frames to write.
    #[inline]
    pub(crate) fn is_clean(&self) -> bool {
        self.dirty.is_empty()
    }

    /// The same rank, as it was before it had done anything.
    pub(crate) fn renewed(&self, link: &mut dyn Link) -> Self {
        let Identity { rank, size, incarnation, liveness, credit, .. } = self.me.identity;
        let config = Config::new(Rank(rank), size, self.me.key.clone(), incarnation);
        let mut fresh = Self::new(&Config { listener: self.me.listener, ..config }, credit, link);
        (fresh.me.identity, fresh.ticker) =
            (Identity { run: 0, ..self.me.identity }, Ticker::new(liveness, link.now()));
        let Self { join_timeout, majority_after, handshakes, .. } = *self;
        Self { join_timeout, majority_after, handshakes, ..fresh }
    }

    /// When it next has something to do, if the link has no news.
    #[inline]
    pub(crate) fn poll_at(&self) -> Instant {
        // A host's progress thread writes what the program has left to gather.
        if self.readable.is_empty() && (!crate::vocabulary::HOSTED || self.is_clean()) {
            self.redial_at.min(self.ticker.next())
        } else {
            Instant::ZERO
        }
    }
}

/// This layer's state and tables, for one call.
pub(crate) struct Peers<'a> {
    pub(crate) link: &'a mut dyn Link,
    pub(crate) state: &'a mut State,
    pub(crate) table: &'a mut [PeerEntry],
    pub(crate) channels: &'a mut [ChannelEntry],
    /// For each channel, a read buffer and a write buffer of these lengths.
    pub(crate) bytes: &'a mut [u8],
    pub(crate) buffers: [u32; 2],
}

impl Peers<'_> {
    /// Forgets whatever the tables hold, and connects this rank to itself.
    pub(crate) fn clear(&mut self) {
        self.table.fill(PeerEntry::EMPTY);
        self.channels.fill(ChannelEntry::EMPTY);
        self.open_unproved(LOOPBACK, self.rank());
    }

    #[inline]
    pub(crate) fn rank(&self) -> u32 {
        self.state.me.identity.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> u32 {
        self.state.me.identity.size
    }

    /// What the bootstrap has drawn. While it is 0, peers may not have started yet.
    pub(crate) fn run(&self) -> u32 {
        self.state.me.identity.run
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn peer(&mut self, rank: u32) -> &mut PeerEntry {
        &mut whole(self).table[rank as usize]
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn channel(&mut self, id: u32) -> &mut connection::State {
        &mut whole(self).channels[id as usize].connection
    }

    /// Every channel that has ever been in use.
    #[inline]
    pub(crate) fn channel_ids(&self) -> core::ops::Range<u32> {
        0..self.state.unused
    }

    /// Those but the one to this rank itself.
    fn remote_channel_ids(&self) -> core::ops::Range<u32> {
        LOOPBACK + 1..self.state.unused
    }

    /// The states of all that have been in use, this rank's own first.
    pub(crate) fn used_channels(&self) -> impl Iterator<Item = &connection::State> {
        self.channels[..self.state.unused as usize].iter().map(|entry| &entry.connection)
    }

    /// Leaves this rank's ballot for its launcher, if it has one.
    pub(crate) fn record(&mut self, ballot: Ballot) {
        if HOSTED && let Some(launcher) = self.link.launcher() {
            launcher.record(ballot);
        }
    }

    pub(crate) fn is_dialling(&self) -> bool {
        self.table.iter().any(|peer| peer.standing == PeerState::Wanted)
    }

    /// On a host it is inlined, so that a caller builds only what it uses. A board saves flash.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn connection(&mut self, id: u32) -> Connection<'_> {
        let [read, write] = self.buffers.map(|len| len as usize);
        let (start, state) =
            (id as usize * (read + write), &mut self.channels[id as usize].connection);
        let (read, write) = match HOSTED {
            // A check that can panic would stay even where the buffers are not used.
            true => (self.bytes.get_mut(start..start + read + write))
                .and_then(|it| it.split_at_mut_checked(read))
                .unwrap_or_default(),
            false => self.bytes[start..][..read + write].split_at_mut(read),
        };
        Connection { link: self.link, id: ChannelId(id), state, read, write }
    }

    /// The [`input`](Connection::input) of a channel.
    #[inline(always)]
    pub(crate) fn input(&mut self, id: u32) -> &[u8] {
        let (bytes, [read, write]) = (&*self.bytes, self.buffers.map(|len| len as usize));
        let buffer = || &bytes[id as usize * (read + write)..][..read];
        self.channels[id as usize].connection.stream.input(self.link, ChannelId(id), buffer)
    }

    /// Queues a frame on a channel, unless there is no room.
    pub(crate) fn put(&mut self, id: u32, code: Code, argument: usize, body: &[u8]) -> bool {
        self.connection(id).put(code, argument, body)
    }

    /// Has a service's frame written to an open channel, unless there is no room or the peer has no such service.
    pub(crate) fn say(&mut self, id: u32, code: Code, payload: &[u8]) -> bool {
        if HOSTED && !self.channel(id).services.has(code) {
            return true;
        }
        let is_put = self.connection(id).put_for_service(code, payload, &[]);
        // A channel that is being written is not visited again for a frame that it has just refused.
        if is_put {
            self.mark_dirty(id);
        }
        is_put
    }

    /// The same to every peer's open channel, but for one `except`.
    pub(crate) fn tell(&mut self, code: Code, payload: &[u8], except: Option<u32>) {
        for id in self.remote_channel_ids() {
            if self.channel(id).is_open() && Some(id) != except {
                self.say(id, code, payload);
            }
        }
    }

    /// The channel may have frames to write.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn mark_dirty(&mut self, id: u32) {
        self.state.dirty.push(self.channels, |entry| &mut entry.next_dirty, id);
    }

    #[inline]
    pub(crate) fn next_dirty(&mut self) -> Option<u32> {
        self.state.dirty.pop(self.channels, |entry| &mut entry.next_dirty)
    }

    /// A part of the channel's input has been consumed. A link that works in place names it if there is more.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn mark_unread(&mut self, id: u32) {
        if !self.channel(id).stream.is_watched() {
            self.mark_readable(id);
        } else if self.state.readable.starts_with(id) {
            self.next_readable();
        }
    }

    /// The channel may have bytes to read.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn mark_readable(&mut self, id: u32) {
        self.state.readable.push(self.channels, |entry| &mut entry.next_readable, id);
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn next_readable(&mut self) -> Option<u32> {
        self.state.readable.pop(self.channels, |entry| &mut entry.next_readable)
    }

    #[inline]
    pub(crate) fn readable_count(&self) -> u32 {
        self.state.readable.len()
    }

    /// The link has named this channel. Returns whether it is one to read.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn take_news(&mut self, id: u32) -> bool {
        let Some(ChannelEntry { connection, .. }) = self.channels.get_mut(id as usize) else {
            return false;
        };
        let is_connected = connection.is_connected();
        connection.stream.is_readable = is_connected;
        if core::mem::take(&mut connection.stream.is_stalled) {
            self.mark_dirty(id);
        }
        is_connected
    }

    fn note(&mut self, rank: u32, change: Change) {
        self.peer(rank).change.0 |= change.0;
        self.state.changed.push(self.table, |peer| &mut peer.next_changed, rank);
        self.state.has_activity = true;
    }

    #[inline]
    pub(crate) fn has_changes(&self) -> bool {
        !self.state.changed.is_empty()
    }

    /// The peer that has waited longest with a change.
    pub(crate) fn next_change(&mut self) -> Option<(u32, Change)> {
        let rank = self.state.changed.pop(self.table, |peer| &mut peer.next_changed)?;
        Some((rank, self.take_change(rank)))
    }

    pub(crate) fn take_change(&mut self, rank: u32) -> Change {
        core::mem::replace(&mut self.peer(rank).change, Change::NONE)
    }

    /// Moves the payload of a service's frame, of `len` bytes, to the start of `into`.
    pub(crate) fn take_payload(
        &mut self,
        id: u32,
        len: usize,
        into: &mut [u8],
    ) -> Result<(), Cause> {
        let (into, mut connection) =
            (into.get_mut(..len).ok_or(Cause::Garbled)?, self.connection(id));
        if len > 0 {
            into.copy_from_slice(connection.input().get(..len).ok_or(Cause::Garbled)?);
            connection.consume(len);
        }
        Ok(())
    }

    /// Acts on a frame of an open connection's own.
    pub(crate) fn on_frame(&mut self, id: u32, frame: &Frame) -> Result<(), Cause> {
        self.connection(id).on_frame(frame)?;
        if frame.code == Code::Finished {
            let peer = self.channel(id).peer;
            let entry = self.peer(peer);
            (entry.finished, entry.verdicts) = (true, frame.argument as u8);
            self.note(peer, Change::FINISHED);
        }
        if !matches!(frame.code, Code::Beat | Code::Padding) {
            self.state.has_activity = true;
            self.mark_dirty(id);
        }
        Ok(())
    }
}
