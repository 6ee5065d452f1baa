//! The wires between the simulated ranks, and their clock.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::task::Waker;

use convoke_core::Instant;
use convoke_core::internals::Ballot;
use convoke_core::transport::{ChannelId, LinkError};

use super::route::Routes;

/// One end of a connection. Its other end has the number with the lowest bit flipped.
pub(super) type EndId = usize;

#[derive(Default)]
struct End {
    rank: usize,
    /// None until it has been accepted.
    channel: Option<ChannelId>,
    /// All that is on its way to this end, of which the first bytes have `arrived`.
    inbound: VecDeque<u8>,
    arrived: usize,
    /// When the last thing that is on its way will arrive.
    last_arrival: Instant,
    closed: bool,
    has_heard_close: bool,
    /// Its rank has lost power, and knows nothing of it.
    is_forgotten: bool,
}

/// What reaches an end.
enum Delivery {
    Call,
    Bytes(usize),
    Close,
    /// As in TCP, closing with bytes unread loses what was written.
    Reset,
}

pub(super) struct Host {
    pub(super) backlog: VecDeque<EndId>,
    pub(super) news: Vec<ChannelId>,
    pub(super) waker: Option<Waker>,
    pub(super) alarm: Instant,
    /// That of its present life, and those of the lives that a launcher would have seen end.
    pub(super) ballot: Option<Ballot>,
    pub(super) deaths: Vec<Ballot>,
    is_up: bool,
    /// While it has no power: the ends that have been called or written to, and get no answer until it has.
    unanswered: Option<Vec<EndId>>,
    ends: Vec<EndId>,
    /// When it will have put out all that it has written.
    busy_until: Instant,
}

pub(super) struct Network {
    pub(super) now: Instant,
    pub(super) random: fastrand::Rng,
    pub(super) hosts: Vec<Host>,
    /// No host's alarm is earlier.
    pub(super) first_alarm: Instant,
    ends: Vec<End>,
    routes: Routes,
    /// By time of arrival, and then in the order sent.
    deliveries: BTreeMap<(Instant, u64), (EndId, Delivery)>,
    dispatched: u64,
}

impl Network {
    pub(super) fn new(ranks: usize, seed: u64, routes: Routes) -> Self {
        let host = || Host {
            backlog: VecDeque::new(),
            news: Vec::new(),
            waker: None,
            alarm: Instant::NEVER,
            ballot: Some(Ballot::BLANK),
            deaths: Vec::new(),
            is_up: true,
            unanswered: None,
            ends: Vec::new(),
            busy_until: Instant::ZERO,
        };
        Self {
            now: Instant::ZERO,
            random: fastrand::Rng::with_seed(seed),
            hosts: std::iter::repeat_with(host).take(ranks).collect(),
            first_alarm: Instant::NEVER,
            ends: Vec::new(),
            routes,
            deliveries: BTreeMap::new(),
            dispatched: 0,
        }
    }

    fn wake(&mut self, rank: usize) {
        if let Some(waker) = self.hosts[rank].waker.take() {
            waker.wake();
        }
    }

    /// When something next happens by itself.
    pub(super) fn next_event(&self) -> Instant {
        self.deliveries.keys().next().map_or(Instant::NEVER, |key| key.0).min(self.first_alarm)
    }

    /// Delivers what is due, and wakes the hosts whose alarms are.
    pub(super) fn catch_up(&mut self) {
        while let Some(due) = self.deliveries.first_entry().filter(|due| due.key().0 <= self.now) {
            let (end, delivery) = due.remove();
            self.deliver(end, delivery);
        }
        if self.first_alarm > self.now {
            return;
        }
        self.first_alarm = Instant::NEVER;
        for rank in 0..self.hosts.len() {
            if self.hosts[rank].alarm <= self.now {
                self.hosts[rank].alarm = Instant::NEVER;
                self.wake(rank);
            }
            self.first_alarm = self.first_alarm.min(self.hosts[rank].alarm);
        }
    }

    /// Sends something to `end`, from the other end.
    fn dispatch(&mut self, end: EndId, delivery: Delivery) {
        let (from, to) = (self.ends[end ^ 1].rank, self.ends[end].rank);
        let len = if let Delivery::Bytes(len) = delivery { len } else { 0 };
        let busy_until = &mut self.hosts[from].busy_until;
        *busy_until = self.now.max(*busy_until) + self.routes.transmission(from, len);
        let arrival = self.routes.arrival(from, to, *busy_until).max(self.ends[end].last_arrival);
        (self.ends[end].last_arrival, self.dispatched) = (arrival, self.dispatched + 1);
        self.deliveries.insert((arrival, self.dispatched), (end, delivery));
        self.catch_up();
    }

    fn deliver(&mut self, id: EndId, delivery: Delivery) {
        let end = &mut self.ends[id];
        if let Some(unanswered) = &mut self.hosts[end.rank].unanswered {
            return unanswered.push(id);
        }
        match delivery {
            _ if end.is_forgotten => return self.close(id),
            Delivery::Call if !self.hosts[end.rank].is_up => return self.close(id),
            Delivery::Call => {
                let rank = end.rank;
                self.hosts[rank].backlog.push_back(id);
                self.hosts[rank].ends.push(id);
                return self.wake(rank);
            }
            Delivery::Bytes(len) => end.arrived += len,
            Delivery::Close => end.has_heard_close = true,
            Delivery::Reset => (end.has_heard_close, end.arrived) = (true, 0),
        }
        self.notify(id);
    }

    fn notify(&mut self, end: EndId) {
        let End { rank, channel: Some(channel), closed: false, .. } = self.ends[end] else {
            return;
        };
        if !self.hosts[rank].news.contains(&channel) {
            self.hosts[rank].news.push(channel);
        }
        self.wake(rank);
    }

    pub(super) fn connect(
        &mut self,
        from: usize,
        channel: ChannelId,
        to: usize,
    ) -> Result<EndId, LinkError> {
        if !self.hosts[to].is_up && self.hosts[to].unanswered.is_none() || !self.hosts[from].is_up {
            return Err(LinkError::Unreachable);
        }
        let end = self.ends.len();
        self.ends.push(End { rank: from, channel: Some(channel), ..End::default() });
        self.ends.push(End { rank: to, ..End::default() });
        self.hosts[from].ends.push(end);
        self.dispatch(end + 1, Delivery::Call);
        Ok(end)
    }

    pub(super) fn attach(&mut self, end: EndId, channel: ChannelId) {
        self.ends[end].channel = Some(channel);
    }

    /// Half the time all that is `possible`, and else any part of it.
    fn portion(&mut self, possible: usize) -> usize {
        if self.random.bool() { possible } else { self.random.usize(0..=possible) }
    }

    pub(super) fn read(&mut self, end: EndId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let End { arrived, has_heard_close, closed, .. } = self.ends[end];
        if arrived == 0 || closed {
            return if has_heard_close || closed { Err(LinkError::Closed) } else { Ok(0) };
        }
        if self.ends[end].inbound.len() == self.routes.capacity {
            self.notify(end ^ 1);
        }
        let len = self.portion(arrived.min(buffers[0].len() + buffers[1].len()));
        let first = len.min(buffers[0].len());
        for (buffer, len) in buffers.into_iter().zip([first, len - first]) {
            self.ends[end].inbound.read_exact(&mut buffer[..len]).expect("so many have arrived");
        }
        self.ends[end].arrived -= len;
        if len < arrived || has_heard_close {
            self.notify(end);
        }
        Ok(len)
    }

    pub(super) fn write(&mut self, end: EndId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        if self.ends[end].has_heard_close || self.ends[end].closed {
            return Err(LinkError::Closed);
        }
        let room = self.routes.capacity - self.ends[end ^ 1].inbound.len();
        let possible = room.min(buffers[0].len() + buffers[1].len());
        let len = self.portion(possible);
        let first = len.min(buffers[0].len());
        self.ends[end ^ 1].inbound.extend(&buffers[0][..first]);
        self.ends[end ^ 1].inbound.extend(&buffers[1][..len - first]);
        if len < possible {
            self.notify(end);
        }
        if len > 0 {
            self.dispatch(end ^ 1, Delivery::Bytes(len));
        }
        Ok(len)
    }

    pub(super) fn close(&mut self, end: EndId) {
        if !std::mem::replace(&mut self.ends[end].closed, true) {
            let is_clean = self.ends[end].arrived == 0;
            let rank = self.ends[end].rank;
            self.hosts[rank].ends.retain(|&other| other != end);
            self.dispatch(end ^ 1, if is_clean { Delivery::Close } else { Delivery::Reset });
        }
    }

    /// From now on `rank` says nothing, and closes nothing.
    pub(super) fn switch_off(&mut self, rank: usize) {
        for end in std::mem::take(&mut self.hosts[rank].ends) {
            (self.ends[end].is_forgotten, self.ends[end].channel) = (true, None);
        }
        self.hosts[rank].unanswered.get_or_insert_default();
        self.hosts[rank].ballot = None;
        self.shut_down(rank);
    }

    pub(super) fn has_power(&self, rank: usize) -> bool {
        self.hosts[rank].unanswered.is_none()
    }

    pub(super) fn switch_on(&mut self, rank: usize) {
        let host = &mut self.hosts[rank];
        (host.is_up, host.news) = (true, Vec::new());
        // It would pass for the new life's.
        host.deaths.retain(|ballot| *ballot != Ballot::BLANK);
        host.unanswered.take().into_iter().flatten().for_each(|end| self.close(end));
    }

    /// Closes all that `rank` has open. Nothing that it does afterwards reaches a peer.
    pub(super) fn shut_down(&mut self, rank: usize) {
        let host = &mut self.hosts[rank];
        (host.is_up, host.waker, host.alarm) = (false, None, Instant::NEVER);
        host.backlog.clear();
        host.deaths.extend(host.ballot.take());
        std::mem::take(&mut host.ends).into_iter().for_each(|end| self.close(end));
    }
}
