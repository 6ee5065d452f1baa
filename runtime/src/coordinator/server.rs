//! The coordinator's thread.

use std::collections::{BTreeMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use convoke_core::internals::{Introduction, Listener, Notice};
use convoke_core::{Cause, Rank};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use super::places::{Applicant, Places};
use super::register::{Entry, Register};
use super::udp_listener::UdpListener;
use super::visitor::Visitor;
use super::{Ending, KICK, News, STRANGERS, Terms};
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
    report: Box<dyn FnMut(News) + Send>,
    seed: u64,
    /// Tokens only grow, so the first is the oldest.
    visitors: BTreeMap<Token, Visitor>,
    next_token: usize,
    places: Places,
    register: Register,
    /// The ranks whose processes have ended for good.
    ended: HashSet<Rank>,
    /// The notices of all deaths so far.
    deaths: Vec<u8>,
    /// When the latest place was taken. The job starts once every board has been heard since.
    filled: Instant,
    deadline: Option<Instant>,
    /// While local ranks that are watched are missing: whether they have been reported as late.
    lenience: Option<bool>,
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
        (terms, register): (Terms, Register),
        seed: u64,
        report: Box<dyn FnMut(News) + Send>,
    ) -> Self {
        Self {
            poll,
            listener,
            udp_listener,
            address,
            places: Places::new(terms.size, terms.local),
            register,
            ended: HashSet::new(),
            deaths: Vec::new(),
            terms,
            report,
            seed,
            visitors: BTreeMap::new(),
            next_token: KICK.0 + 1,
            filled: Instant::now(),
            deadline: None,
            lenience: None,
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
            let next = self.watched().map(|(_, heard)| heard + SILENCE).chain(deadline).min();
            let timeout = next.map(|next| next.saturating_duration_since(Instant::now()));
            let timeout = timeout.into_iter().chain(self.udp_listener.transmit()).min();
            // It fails only when a signal interrupts it, and then there are no events.
            let _ = self.poll.poll(&mut events, timeout);
            for event in &events {
                self.attend(event.token());
            }
            while let Ok((stream, _)) = self.listener.accept().map_err(may_have_callers) {
                self.admit_stream(stream);
            }
            self.udp_listener.refresh();
            while let Some((call, from)) = self.udp_listener.accept(Token(self.next_token)) {
                let (token, introduction) = self.admit();
                self.visitors.insert(token, Visitor::over_udp(call, from, introduction));
                self.attend(token);
            }
            while let Some(token) = self.udp_listener.ready() {
                self.attend(token);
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
                self.visitors.values_mut().for_each(|visitor| visitor.tell_of(&news));
            }
            let silent = self.watched().filter(|(_, heard)| heard.elapsed() >= SILENCE);
            for (token, _) in silent.collect::<Vec<_>>() {
                self.dismiss(token, Cause::Closed);
            }
            self.decide();
        }
    }

    fn note_ending(&mut self, Ending { rank, is_final, testament }: Ending) {
        if is_final {
            self.ended.insert(rank);
            self.verdict.get_or_insert(Notice::Missing { rank, cause: Cause::Quit });
        }
        // Or each rank of every job would hear of the end of each other.
        if let Some(ballot) = testament.filter(|it| !it.is_of_no_interest()).map(|it| it.ballot) {
            self.deaths.extend(Notice::Died { rank, ballot, is_final }.to_bytes());
        }
    }

    /// The boards that hold places, and when each was last heard.
    fn boards(&self) -> impl Iterator<Item = (Token, Instant)> {
        self.watched().filter(|&(token, _)| self.places.holds(token))
    }

    /// Those, and all others that call by UDP, of whose end no kernel tells.
    fn watched(&self) -> impl Iterator<Item = (Token, Instant)> {
        let watched = self.visitors.iter();
        let watched = watched.filter(|(token, v)| v.socket.is_some() || self.places.holds(**token));
        watched.filter_map(|(&token, visitor)| Some((token, visitor.reminded?)))
    }

    fn fresh_number(&mut self) -> u64 {
        self.seed = self.seed.wrapping_add(1);
        self.seed
    }

    /// Makes room for one more visitor.
    fn admit(&mut self) -> (Token, Introduction) {
        if self.visitors.len() >= self.terms.size as usize + STRANGERS {
            let oldest_of = |answered: bool| {
                let others = self.visitors.iter().filter(|(token, _)| !self.places.holds(**token));
                others.filter(|(_, visitor)| visitor.has_answer() == answered).map(|v| *v.0).next()
            };
            oldest_of(false).or(oldest_of(true)).and_then(|token| self.visitors.remove(&token));
        }
        let (token, seed) = (Token(self.next_token), self.fresh_number());
        self.next_token += 1;
        (token, Introduction::as_coordinator(self.terms.key.clone(), seed, self.terms.size))
    }

    fn admit_stream(&mut self, mut stream: TcpStream) {
        let (token, introduction) = self.admit();
        let both_ways = Interest::READABLE | Interest::WRITABLE;
        let registered = self.poll.registry().register(&mut stream, token, both_ways);
        if let Ok(visitor) = registered.and_then(|()| Visitor::over_tcp(stream, introduction)) {
            self.visitors.insert(token, visitor);
        }
    }

    fn attend(&mut self, token: Token) {
        while let Some(visitor) = self.visitors.get_mut(&token) {
            let is_new = !self.places.holds(token) && !visitor.has_answer();
            match visitor.listen() {
                Ok(None) => return,
                Ok(Some(
                    notice @ (Notice::Listens { rank, listener }
                    | Notice::Rejoins { rank, listener }),
                )) => {
                    let now = Instant::now();
                    visitor.reminded = (!listener.backlog).then_some(now);
                    if is_new {
                        self.filled = now;
                        self.apply(token, rank, listener, matches!(notice, Notice::Rejoins { .. }));
                    }
                }
                Ok(Some(Notice::Refused { cause })) | Err(cause) => self.dismiss(token, cause),
                Ok(Some(_)) => self.dismiss(token, Cause::Garbled),
            }
        }
    }

    fn apply(&mut self, token: Token, rank: Option<Rank>, mut listener: Listener, rejoins: bool) {
        let Visitor { from, is_near, socket, .. } = self.visitors[&token];
        listener.address = socket.unwrap_or(listener.address);
        if listener.address.ip().is_unspecified() && !is_near {
            listener.address.set_ip(from);
        }
        if let Some(entry) = self.register.entry.as_ref().filter(|_| rejoins) {
            let Terms { size, local, is_spread, .. } = self.terms;
            let first = if rank.is_some() && (is_near || is_spread) { 0 } else { local };
            let ranks = (first..size).filter(|&it| rank.is_none_or(|rank| rank.0 == it));
            return match entry.find(ranks, &listener) {
                _ if !self.ended.is_empty() && self.ended.len() + 1 >= size as usize => {
                    self.refuse(token, Cause::Over)
                }
                Some(rank) => {
                    self.tell(token, entry.list.clone(), Notice::Go { job: entry.job, rank });
                    let deaths = self.deaths[..].into();
                    self.visitors.get_mut(&token).into_iter().for_each(|it| it.tell_of(&deaths));
                }
                None => self.refuse(token, Cause::Moved),
            };
        }
        // A board that is reset while it waits closes no connection.
        if let Some(former) = self.places.listening_at(listener.address) {
            self.dismiss(former, Cause::Closed);
        }
        if let Err(cause) = self.places.apply(
            rank,
            Applicant { visitor: token, listener, rejoins },
            is_near || self.terms.is_spread,
        ) {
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
        self.visitors.remove(&token);
    }

    fn note_refusal(&mut self, token: Token, cause: Cause) {
        let from = self.visitors[&token].from;
        if self.refusals.len() < REFUSALS && self.refusals.insert((from, cause)) {
            (self.report)(News::Refused { from, cause });
        }
    }

    fn tell(&mut self, token: Token, shared: Arc<[u8]>, last: Notice) {
        if let Some(visitor) = self.visitors.get_mut(&token) {
            visitor.tell(shared, last);
        }
    }

    fn decide(&mut self) {
        if !self.places.have_begun() {
            (self.deadline, self.lenience) = (None, None);
            return;
        }
        let is_lenient = self.terms.watches_local && self.places.lacking().is_none();
        if is_lenient != self.lenience.is_some() {
            (self.deadline, self.lenience) = (None, is_lenient.then_some(false));
        }
        if self.lenience != Some(true) {
            self.deadline = self.deadline.or(Instant::now().checked_add(self.terms.join_timeout));
        }
        let late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        match (self.verdict, self.places.lacking()) {
            (Some(verdict), _) => {
                let all = self.places.take();
                self.call_off(all, verdict);
            }
            (None, Some(0)) if self.boards().all(|(_, heard)| heard >= self.filled) => {
                self.introduce()
            }
            (None, Some(0)) => return self.lacking = 0,
            _ if late && is_lenient => {
                (self.deadline, self.lenience) = (None, Some(true));
                let ranks = self.places.unnamed().take_while(|rank| rank.0 < self.terms.local);
                return (self.report)(News::Late { ranks: ranks.collect() });
            }
            _ if late => {
                let (rank, all) = (self.places.first_missing(), self.places.take());
                self.call_off(all, Notice::Missing { rank, cause: Cause::Absent });
            }
            (None, Some(count)) if count != self.lacking => {
                self.lacking = count;
                let among = self.places.unnamed().collect();
                return (self.report)(News::Waiting { at: self.address, count, among });
            }
            _ => return,
        }
        (self.deadline, self.lenience, self.lacking) = (None, None, 0);
    }

    fn call_off(&mut self, applicants: Vec<Applicant>, why: Notice) {
        for applicant in applicants {
            self.tell(applicant.visitor, Arc::default(), why);
        }
    }

    fn introduce(&mut self) {
        let (job, all) = (self.fresh_number(), self.places.take());
        let (members, over) = all.split_at(self.terms.size as usize);
        let members = || members.iter().zip((0..).map(Rank));
        if members().any(|(member, _)| !member.listener.datagrams)
            && let Some((_, rank)) = members().find(|(member, _)| !member.listener.has_tcp())
        {
            return self.call_off(all, Notice::Missing { rank, cause: Cause::OnlyUdp });
        }
        let entry = Entry::new(job, members().map(|(member, _)| member.listener).collect());
        let list = entry.list.clone();
        if members().any(|(member, _)| member.rejoins)
            && let Err(error) = self.register.record(entry)
        {
            crate::warn(format_args!(
                "cannot write the roster's file, so the coordinator cannot rejoin: {error}"
            ));
        }
        for (member, rank) in members().skip(self.terms.local as usize) {
            (self.report)(News::Joined { rank, from: self.visitors[&member.visitor].from });
        }
        for (member, rank) in members() {
            self.tell(member.visitor, list.clone(), Notice::Go { job, rank });
        }
        for applicant in over {
            self.refuse(applicant.visitor, Cause::Dismissed);
        }
    }
}
