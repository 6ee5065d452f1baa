//! Telling a wildcard receive of the ranks that it has no connection to: that one is lost, or that none is left.
//!
//! In a small job, a rank whose wildcard has waited dials every peer. In a large one that would take p² connections, so
//! only the lowest living rank does, the *monitor*, and the others subscribe to its hints. A hint is no evidence: it
//! makes the subscriber dial that rank and see for itself. So a loss costs a dial for each subscriber.
//!
//! If some rank has few connections nobody dials, and a wildcard hears of the job's first loss from the audit.

use bytemuck::{Pod, Zeroable};

use super::{Service, ServiceEntry};
use crate::connection::JobStage;
use crate::matching::{ANY, Fault, Matching};
use crate::peers::{Change, PeerEntry, PeerState};
use crate::vocabulary::linking::WILDCARDS;
use crate::vocabulary::{Cause, HOSTED};
use crate::wire::frame::Code;

/// The most ranks that all dial each other.
const SMALL: u32 = 8;

/// A frame's payload. One with none subscribes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Hint {
    /// This rank is lost. With [`ANY`], every rank but the two of us is away.
    rank: u32,
    /// 1 if it has been silent for the liveness time already.
    is_silent: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Subscriber {
    is_one: bool,
    /// It has been told of the losses of the ranks below this.
    told: u32,
    is_last: bool,
}

impl Subscriber {
    pub(super) const NONE: Self = Self { is_one: false, told: 0, is_last: false };
}

pub(crate) struct State {
    /// The rank that is to be subscribed to, and whether that has been said.
    monitor: Option<(u32, bool)>,
    has_subscribers: bool,
}

impl State {
    pub(crate) const NEW: Self = Self { monitor: None, has_subscribers: false };
}

pub(crate) struct Monitor<'m, 'a> {
    pub(crate) state: &'m mut State,
    pub(crate) entries: &'m mut [ServiceEntry],
    pub(crate) below: &'m mut Matching<'a>,
}

impl Service for Monitor<'_, '_> {
    fn on_frame(&mut self, channel: u32, len: usize) -> Result<(), Cause> {
        let (peers, mut hint) = (&mut self.below.peers, Hint::zeroed());
        if !HOSTED || peers.state.few_peers && peers.run() != 0 {
            return Err(Cause::Garbled);
        }
        peers.take_payload(channel, len, bytemuck::bytes_of_mut(&mut hint))?;
        peers.state.has_activity = true;
        if len == 0 {
            let peer = peers.channel(channel).peer;
            self.entries[peer as usize].subscriber =
                [Subscriber { is_one: true, ..Subscriber::NONE }; _];
            self.state.has_subscribers = true;
            self.inform();
        } else if peers.state.stage != JobStage::Running {
        } else if hint.rank == ANY {
            self.dial_all();
        } else if peers.table.get(hint.rank as usize).ok_or(Cause::Garbled)?.standing
            == PeerState::Idle
        {
            peers.want(hint.rank);
            // It need not be given the whole time again.
            peers.peer(hint.rank).waited =
                hint.is_silent.min(1) * (peers.state.me.identity.liveness / 8 * 7);
        }
        Ok(())
    }

    fn on_change(&mut self, peer: u32, change: Change) {
        if !HOSTED {
            return;
        }
        if change.has(Change::LOST) {
            self.entries[peer as usize].subscriber = [Subscriber::NONE; _];
            for subscriber in self.entries.iter_mut().flat_map(|entry| &mut entry.subscriber) {
                subscriber.told = subscriber.told.min(peer);
            }
        }
        if self.state.monitor.is_some_and(|(monitor, _)| monitor == peer) {
            self.state.monitor = Some((peer, false)).filter(|_| !change.has(Change::LOST));
            self.subscribe();
        }
        if change.has(Change::LOST) || change.has(Change::FINISHED) {
            self.inform();
        }
    }

    fn on_tick(&mut self) {
        let mut has_senders = None;
        for id in self.below.table.ids() {
            if WILDCARDS.is_linked()
                && self.below.entry(id).peer == ANY
                && self.below.has_waited_long(id)
            {
                let has_senders = *has_senders.get_or_insert_with(|| self.watch());
                // A program of MPI's may yet cancel it, or send to itself. If not, that is a deadlock.
                let may_stay = HOSTED && self.below.peers.state.is_mpi;
                if !has_senders && !may_stay && !self.below.entry(id).is_try_probe() {
                    self.below.fail(id, Fault::NoSender);
                }
            }
        }
        if HOSTED {
            self.inform();
        }
    }
}

impl Monitor<'_, '_> {
    /// Whether every living rank is connected to one that this rank is connected to, or soon will be.
    pub(crate) fn reaches_all(&self) -> bool {
        self.state.monitor.is_some_and(|(_, is_said)| is_said)
    }

    /// Sees to it that a wildcard learns of every peer's end. Returns whether any may yet send.
    fn watch(&mut self) -> bool {
        let peers = &mut self.below.peers;
        let (me, lowest) =
            (peers.rank(), peers.table.iter().position(|peer| peer.loss().is_none()));
        // A monitor that has entered a shrink cannot tell who else has.
        let is_large = HOSTED
            && peers.state.is_all_hosts
            && peers.size() > SMALL
            && !peers.table.iter().any(|peer| peer.is_shrinking);
        match lowest.map(|rank| rank as u32).filter(|&rank| is_large && rank != me) {
            _ if peers.state.few_peers => {}
            Some(monitor) => {
                self.state.monitor =
                    self.state.monitor.filter(|it| it.0 == monitor).or(Some((monitor, false)));
                peers.want(monitor);
                self.subscribe();
            }
            None => self.dial_all(),
        }
        // A loss that has just been found is reported first.
        self.below.peers.has_changes()
            || self.others().any(|(_, peer)| !peer.is_away())
            || self.below.has_loopback_traffic()
    }

    fn others(&self) -> impl Iterator<Item = (u32, &PeerEntry)> {
        (0..)
            .zip(self.below.peers.table.iter())
            .filter(|&(rank, _)| rank != self.below.peers.rank())
    }

    /// Every rank has room for every peer.
    fn dial_all(&mut self) {
        (0..self.below.peers.size()).for_each(|rank| _ = self.below.peers.want(rank));
    }

    fn subscribe(&mut self) {
        if let Some((monitor, is_said @ false)) = &mut self.state.monitor
            && let Some(channel) = self.below.peers.peer(*monitor).open_channel()
        {
            *is_said = self.below.peers.say(channel, Code::Monitor, &[]);
        }
    }

    /// The monitor's part. What finds no room is said at the next tick.
    fn inform(&mut self) {
        if !self.state.has_subscribers || self.below.peers.state.stage == JobStage::Closing {
            return;
        }
        let present = self.others().filter(|(_, peer)| !peer.is_away()).count();
        let mut is_needed = false;
        for rank in 0..self.below.peers.size() {
            let (peers, peer) = (&mut self.below.peers, rank as usize);
            let channel = peers.table[peer].open_channel().filter(|_| !peers.table[peer].finished);
            let subscriber = self.entries[peer].subscriber.first_mut().filter(|it| it.is_one);
            let Some((channel, subscriber)) = channel.zip(subscriber) else { continue };
            is_needed = true;
            while let Some(loss) = peers.table.get(subscriber.told as usize).map(PeerEntry::loss) {
                let hint =
                    Hint { rank: subscriber.told, is_silent: (loss == Some(Cause::Silent)).into() };
                if loss.is_some() && !peers.say(channel, Code::Monitor, bytemuck::bytes_of(&hint)) {
                    break;
                }
                subscriber.told += 1;
            }
            let all = Hint { rank: ANY, is_silent: 0 };
            subscriber.is_last = present == 1
                && (subscriber.is_last
                    || peers.say(channel, Code::Monitor, bytemuck::bytes_of(&all)));
        }
        if is_needed {
            self.dial_all();
        }
    }
}
