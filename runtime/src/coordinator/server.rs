//! The coordinator's thread.

use std::collections::{BTreeMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use convoke_core::internals::{Introduction, Listener, Notice, Query};
use convoke_core::{Cause, Rank};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use super::addressing::Addressing;
use super::client::Client;
use super::places::{Applicant, RankAssignment};
use super::register::Register;
use super::udp_listener::UdpListener;
use super::{CoordinatorEvent, Directory, Ending, KICK, STRANGERS, Terms};
use crate::system::may_have_callers;

/// No more refusals than this are reported.
const REFUSALS: usize = 256;
/// A board that has been silent for this long loses its place. If it is on, it applies anew.
const SILENCE: Duration = Duration::from_secs(4);

pub(super) struct Server {
    poll: Poll,
    listener: TcpListener,
    udp_listener: UdpListener,
    address: SocketAddr,
    terms: Terms,
    report: Box<dyn FnMut(CoordinatorEvent) + Send>,
    seed: u64,
    /// Tokens only grow, so the first is the oldest.
    clients: BTreeMap<Token, Client>,
    next_token: usize,
    places: RankAssignment,
    addressing: Addressing,
    /// The ranks whose processes have ended for good.
    ended: HashSet<Rank>,
    /// The notices of all deaths so far.
    deaths: Vec<u8>,
    /// When the latest place was taken. The job starts once every board has been heard since.
    filled: Instant,
    deadline: Option<Instant>,
    /// When a majority is enough, if an applicant has asked for that.
    majority_at: Option<Instant>,
    /// When it last looked whether the job can start.
    decided: Instant,
    /// While local ranks that are watched are missing: whether they have been reported as late.
    late_reported: Option<bool>,
    /// Why no job can start any more.
    verdict: Option<Notice>,
    /// The number lacking that was last reported.
    lacking: usize,
    refusals: HashSet<(IpAddr, Cause)>,
}

impl Server {
    pub(super) fn new(
        poll: Poll,
        (listener, udp_listener, address): (TcpListener, UdpListener, SocketAddr),
        (terms, register, directory): (Terms, Register, Directory),
        seed: u64,
        report: Box<dyn FnMut(CoordinatorEvent) + Send>,
    ) -> Self {
        Self {
            poll,
            listener,
            udp_listener,
            address,
            places: RankAssignment::new(
                terms.size,
                terms.local,
                terms.local + terms.bridges.len() as u32,
            ),
            addressing: Addressing::new(address.ip(), terms.clone(), register, directory),
            ended: HashSet::new(),
            deaths: Vec::new(),
            terms,
            report,
            seed,
            clients: BTreeMap::new(),
            next_token: KICK.0 + 1,
            filled: Instant::now(),
            deadline: None,
            majority_at: None,
            decided: Instant::now(),
            late_reported: None,
            verdict: None,
            lacking: 0,
            refusals: HashSet::new(),
        }
    }

    pub(super) fn serve(mut self, endings: &Receiver<Ending>) {
        let mut events = Events::with_capacity(256);
        loop {
            // A job that is full waits only until each board is heard or dismissed.
            let deadline = self.deadline.filter(|_| self.places.lacking() != Some(0));
            let majority_at = self.majority_at.filter(|&at| at > self.decided);
            let next = self
                .watched()
                .map(|(_, heard)| heard + SILENCE)
                .chain(deadline)
                .chain(majority_at)
                .min();
            let timeout = next.map(|next| next.saturating_duration_since(Instant::now()));
            let timeout = timeout.into_iter().chain(self.udp_listener.transmit()).min();
            // It fails only when a signal interrupts it, and then there are no events.
            let _ = self.poll.poll(&mut events, timeout);
            for event in &events {
                self.serve_connection(event.token());
            }
            while let Ok((stream, _)) = self.listener.accept().map_err(may_have_callers) {
                self.admit_stream(stream);
            }
            self.udp_listener.refresh();
            while let Some((call, from)) = self.udp_listener.accept(Token(self.next_token)) {
                let (token, introduction) = self.admit();
                self.clients.insert(token, Client::over_udp(call, from, introduction));
                self.serve_connection(token);
            }
            while let Some(token) = self.udp_listener.ready() {
                self.serve_connection(token);
            }
            let known = self.deaths.len();
            loop {
                match endings.try_recv() {
                    Ok(ending) => self.note_ending(ending),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            if self.deaths.len() > known {
                let news = self.deaths[known..].into();
                self.clients.values_mut().for_each(|client| client.tell_of(&news));
            }
            let silent = self.watched().filter(|(_, heard)| heard.elapsed() >= SILENCE);
            for (token, _) in silent.collect::<Vec<_>>() {
                self.dismiss(token, Cause::Closed);
            }
            self.decide();
        }
    }

    fn note_ending(&mut self, Ending { rank, is_final, vote_record }: Ending) {
        if is_final {
            self.ended.insert(rank);
            self.verdict.get_or_insert(Notice::Missing { rank, cause: Cause::Quit });
        }
        // Or each rank of every job would hear of the end of each other.
        if let Some(ballot) = vote_record.filter(|it| !it.is_of_no_interest()).map(|it| it.ballot) {
            self.deaths.extend(Notice::Died { rank, ballot, is_final }.to_bytes());
        }
    }

    /// The boards that hold places, and when each was last heard.
    fn boards(&self) -> impl Iterator<Item = (Token, Instant)> {
        self.watched().filter(|&(token, _)| self.places.holds(token))
    }

    /// Those, and all others that call by UDP, of whose end no kernel tells.
    fn watched(&self) -> impl Iterator<Item = (Token, Instant)> {
        let watched = self.clients.iter();
        let watched = watched.filter(|(token, v)| v.socket.is_some() || self.places.holds(**token));
        watched.filter_map(|(&token, client)| Some((token, client.reminded?)))
    }

    fn fresh_number(&mut self) -> u64 {
        self.seed = self.seed.wrapping_add(1);
        self.seed
    }

    /// Makes room for one more client.
    fn admit(&mut self) -> (Token, Introduction) {
        if self.clients.len() >= self.terms.size as usize + STRANGERS {
            let oldest_of = |answered: bool| {
                let others = self.clients.iter().filter(|(token, _)| !self.places.holds(**token));
                others.filter(|(_, client)| client.has_answer() == answered).map(|v| *v.0).next()
            };
            oldest_of(false).or(oldest_of(true)).and_then(|token| self.clients.remove(&token));
        }
        let (token, seed) = (Token(self.next_token), self.fresh_number());
        self.next_token += 1;
        (token, Introduction::as_coordinator(self.terms.key.clone(), seed, self.terms.size))
    }

    fn admit_stream(&mut self, mut stream: TcpStream) {
        let (token, introduction) = self.admit();
        let both_ways = Interest::READABLE | Interest::WRITABLE;
        let registered = self.poll.registry().register(&mut stream, token, both_ways);
        if let Ok(client) = registered.and_then(|()| Client::over_tcp(stream, introduction)) {
            self.clients.insert(token, client);
        }
    }

    fn serve_connection(&mut self, token: Token) {
        while let Some(client) = self.clients.get_mut(&token) {
            let is_new = !self.places.holds(token) && !client.has_answer();
            match client.listen() {
                Ok(None) => return,
                Ok(Some(
                    notice @ (Notice::Listens { rank, listener }
                    | Notice::Rejoins { rank, listener, .. }),
                )) => {
                    let now = Instant::now();
                    client.reminded = (!listener.backlog).then_some(now);
                    if is_new {
                        self.filled = now;
                        let rejoins = if let Notice::Rejoins { majority, .. } = notice {
                            Some(majority)
                        } else {
                            None
                        };
                        self.apply(token, rank, listener, rejoins);
                    }
                }
                Ok(Some(Notice::Refused { cause })) | Err(cause) => self.dismiss(token, cause),
                Ok(Some(_)) => self.dismiss(token, Cause::Garbled),
            }
        }
    }

    fn apply(
        &mut self,
        token: Token,
        mut rank: Option<Rank>,
        listener: Listener,
        rejoins: Option<u16>,
    ) {
        if rank == Some(Query::OBSERVER) {
            return self.tell(
                token,
                self.addressing.latest.clone(),
                Notice::Go { job: 0, rank: Rank(0), majority: 0 },
            );
        }
        let Client { from, is_near, socket, .. } = self.clients[&token];
        let Terms { size, local, is_spread, ref bridges, .. } = self.terms;
        let is_here = from.is_loopback() || from == self.address.ip();
        let line = socket
            .filter(|_| is_here)
            .and_then(|it| bridges.iter().position(|&port| port == it.port()));
        let mut address = socket.unwrap_or(listener.address());
        let mut allowed =
            if rank.is_some() && (is_near || is_spread) { 0 } else { local + bridges.len() as u32 }
                ..size;
        if let Some(own) = line.map(|line| local + line as u32) {
            (rank, allowed) = (rank.or(Some(Rank(own))), own..own + 1);
            address.set_ip(self.address.ip());
        } else if address.ip().is_unspecified() && !is_near {
            address.set_ip(from);
        }
        let listener = listener.at(address);
        if let Some(entry) = self.addressing.rejoinable().filter(|_| rejoins.is_some()) {
            let found = rank
                .or_else(|| entry.find(allowed.clone(), &listener))
                .map(|rank| (rank, entry.go(rank)));
            return match found {
                _ if !self.ended.is_empty() && self.ended.len() + 1 >= size as usize => {
                    self.refuse(token, Cause::Over)
                }
                Some((rank, go)) if allowed.contains(&rank.0) => {
                    let (list, deaths) =
                        (self.addressing.take_back(rank, listener), self.deaths[..].into());
                    self.tell(token, list.unwrap_or_default(), go);
                    self.clients.get_mut(&token).into_iter().for_each(|it| it.tell_of(&deaths));
                }
                Some(_) => self.refuse(token, Cause::Dismissed),
                None => self.refuse(token, Cause::Moved),
            };
        }
        // A board that is reset while it waits closes no connection.
        if let Some(former) = self.places.listening_at(address) {
            self.dismiss(former, Cause::Closed);
        }
        if let Err(cause) =
            self.places.apply(rank, Applicant { client: token, listener, rejoins }, allowed)
        {
            self.refuse(token, cause);
        }
    }

    fn refuse(&mut self, token: Token, cause: Cause) {
        self.note_refusal(token, cause);
        self.tell(token, Arc::default(), Notice::Refused { cause });
    }

    fn dismiss(&mut self, token: Token, cause: Cause) {
        if !matches!(cause, Cause::Closed | Cause::Garbled) {
            self.note_refusal(token, cause);
        }
        self.places.withdraw(token);
        self.clients.remove(&token);
    }

    fn note_refusal(&mut self, token: Token, cause: Cause) {
        let from = self.clients[&token].from;
        if self.refusals.len() < REFUSALS && self.refusals.insert((from, cause)) {
            (self.report)(CoordinatorEvent::Refused { from, cause });
        }
    }

    fn tell(&mut self, token: Token, shared: Arc<[u8]>, last: Notice) {
        if let Some(client) = self.clients.get_mut(&token) {
            client.tell(shared, last);
        }
    }

    fn decide(&mut self) {
        self.decided = Instant::now();
        if !self.places.have_begun() {
            (self.deadline, self.majority_at, self.late_reported) = (None, None, None);
            return;
        }
        let is_lenient = self.terms.watches_local && self.places.lacking().is_none();
        if is_lenient != self.late_reported.is_some() {
            (self.deadline, self.late_reported) = (None, is_lenient.then_some(false));
        }
        if self.late_reported != Some(true) {
            self.deadline = self.deadline.or(Instant::now().checked_add(self.terms.join_timeout));
        }
        let late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let lacking = self.places.lacking();
        let wait = lacking
            .and_then(|_| self.places.majority_after())
            .map(|it| Duration::from_secs(it.into()));
        self.majority_at = wait.map(|wait| self.majority_at.unwrap_or(self.decided + wait));
        let is_enough = |count| {
            count == 0
                || 2 * count < self.terms.size as usize
                    && self.majority_at.is_some_and(|at| late || at <= self.decided)
        };
        match (self.verdict, lacking) {
            (Some(verdict), _) => {
                let all = self.places.take();
                self.call_off(all, verdict);
            }
            (None, Some(count))
                if is_enough(count) && self.boards().all(|(_, heard)| heard >= self.filled) =>
            {
                self.introduce()
            }
            (None, Some(count)) if is_enough(count) => {
                self.deadline = self.deadline.filter(|_| count == 0 || !late);
                self.majority_at = self.majority_at.map(|at| at.min(self.decided));
                return self.lacking = count;
            }
            _ if late && is_lenient => {
                (self.deadline, self.late_reported) = (None, Some(true));
                let ranks = self.places.unnamed().take_while(|rank| rank.0 < self.terms.local);
                return (self.report)(CoordinatorEvent::Late { ranks: ranks.collect() });
            }
            _ if late => {
                let (rank, all) = (self.places.first_missing(), self.places.take());
                self.call_off(all, Notice::Missing { rank, cause: Cause::Absent });
            }
            (None, Some(count)) if count != self.lacking => {
                self.lacking = count;
                let among = self.places.unnamed().collect();
                return (self.report)(CoordinatorEvent::Waiting { at: self.address, count, among });
            }
            _ => return,
        }
        (self.deadline, self.majority_at, self.late_reported, self.lacking) = (None, None, None, 0);
    }

    fn call_off(&mut self, applicants: Vec<Option<Applicant>>, why: Notice) {
        for applicant in applicants.into_iter().flatten() {
            self.tell(applicant.client, Arc::default(), why);
        }
    }

    fn introduce(&mut self) {
        let (job, majority) = (self.fresh_number(), self.places.majority_after().unwrap_or(0));
        let all = self.places.take();
        let (places, over) = all.split_at(self.terms.size as usize);
        let listeners =
            places.iter().map(|place| place.map_or(Listener::NOWHERE, |it| it.listener)).collect();
        let is_kept = places.iter().flatten().any(|member| member.rejoins.is_some());
        self.addressing.publish((job, majority), listeners, is_kept);
        let places = || places.iter().zip((0..).map(Rank));
        for (place, rank) in places().skip(self.terms.local as usize) {
            (self.report)(match place {
                Some(member) => {
                    CoordinatorEvent::Joined { rank, from: self.clients[&member.client].from }
                }
                None => CoordinatorEvent::Absent { rank },
            });
        }
        for (member, rank) in places().filter_map(|(place, rank)| Some((place.as_ref()?, rank))) {
            self.tell(
                member.client,
                self.addressing.latest.clone(),
                Notice::Go { job, rank, majority },
            );
        }
        for applicant in over.iter().flatten() {
            self.refuse(applicant.client, Cause::Dismissed);
        }
    }
}
