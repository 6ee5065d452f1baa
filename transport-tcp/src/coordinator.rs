//! Introducing the ranks of a job to each other.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use convoke_core::transport::{Introduction, Learnt, Notice};
use convoke_core::{Cause, Key, Rank, Result};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use crate::roster::listen;
use crate::{fresh_seed, system_error};

const LISTENER: Token = Token(0);
const KICK: Token = Token(1);
/// Connections beyond one for each rank. Past that, the oldest that has not applied is dropped.
const STRANGERS: usize = 64;

/// A thread that waits until every rank has said where it listens, and then tells them all.
///
/// It has no further part in the job. It then waits for the same ranks again, so they can run one
/// job after another. Dropping it ends the thread.
#[derive(Debug)]
pub struct Coordinator {
    address: SocketAddr,
    ended: Option<Sender<Rank>>,
    kick: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Coordinator {
    /// Listens at `address` for `size` ranks that hold `key`. The join timeout runs from when the
    /// first of them applies.
    pub fn start(address: SocketAddr, key: Key, size: u32, join_timeout: Duration) -> Result<Self> {
        let seed = fresh_seed()?;
        let start = || {
            let (listener, address) = listen(address)?;
            listener.set_nonblocking(true)?;
            let (mut listener, poll) = (TcpListener::from_std(listener), Poll::new()?);
            poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
            let kick = Waker::new(poll.registry(), KICK)?;
            let (ended, endings) = mpsc::channel();
            let desk = Desk {
                poll,
                listener,
                key,
                size,
                join_timeout,
                seed,
                visitors: BTreeMap::new(),
                next_token: KICK.0 + 1,
                applicants: BTreeMap::new(),
                deadline: None,
                verdict: None,
            };
            let thread = thread::Builder::new()
                .name("convoke-coordinator".into())
                .spawn(move || desk.serve(&endings))?;
            Ok(Self { address, ended: Some(ended), kick, thread: Some(thread) })
        };
        start().map_err(system_error("listen as the coordinator"))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `rank`'s process has ended, so ranks that wait for it, now or later, are told at once.
    pub fn rank_has_ended(&self, rank: Rank) {
        // Should either fail, the join timeout still ends their wait.
        let _ = self.ended.as_ref().map(|ended| ended.send(rank));
        let _ = self.kick.wake();
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.ended = None;
        if let (Ok(()), Some(thread)) = (self.kick.wake(), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

struct Visitor {
    stream: TcpStream,
    introduction: Introduction,
    input: Vec<u8>,
    rank: Option<Rank>,
    /// The last words, and how much of them has been written. The visitor closes once it has them.
    answer: Option<(Arc<[u8]>, usize)>,
}

impl Visitor {
    /// Reads up to the next notice. An error means that the connection is of no further use.
    fn listen(&mut self) -> io::Result<Option<Notice>> {
        loop {
            // The handshake is far shorter than any socket's buffer.
            self.stream.write_all(self.introduction.outgoing().as_ref())?;
            let missing = self.introduction.wants() - self.input.len();
            match (&self.stream).take(missing as u64).read_to_end(&mut self.input) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Ok(len) if len == missing => {}
                _ => return Err(ErrorKind::UnexpectedEof.into()),
            }
            match self.introduction.feed(&std::mem::take(&mut self.input)) {
                Ok(Learnt::Notice(notice)) => return Ok(Some(notice)),
                Ok(_) => {}
                Err(_) => {
                    self.stream.write_all(self.introduction.outgoing().as_ref())?;
                    return Err(ErrorKind::InvalidData.into());
                }
            }
        }
    }

    /// If this fails the visitor has gone, which the next read shows.
    fn speak(&mut self) {
        while let Some((answer, written)) = &mut self.answer
            && *written < answer.len()
            && let Ok(len @ 1..) = self.stream.write(&answer[*written..])
        {
            *written += len;
        }
    }

    fn tell(&mut self, answer: Arc<[u8]>) {
        (self.rank, self.answer) = (None, Some((answer, 0)));
        self.speak();
    }
}

struct Desk {
    poll: Poll,
    listener: TcpListener,
    key: Key,
    size: u32,
    join_timeout: Duration,
    seed: u64,
    /// Tokens only grow, so the first is the oldest.
    visitors: BTreeMap<Token, Visitor>,
    next_token: usize,
    applicants: BTreeMap<Rank, SocketAddr>,
    deadline: Option<Instant>,
    /// Why no job can start any more.
    verdict: Option<Notice>,
}

impl Desk {
    fn serve(mut self, endings: &Receiver<Rank>) {
        let mut events = Events::with_capacity(256);
        loop {
            let timeout =
                self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            // It fails only when a signal interrupts it, and then there are no events.
            let _ = self.poll.poll(&mut events, timeout);
            for event in &events {
                self.attend(event.token());
            }
            while let Ok((stream, _)) = self.listener.accept() {
                self.admit(stream);
            }
            loop {
                match endings.try_recv() {
                    Ok(rank) => {
                        _ = self.verdict.get_or_insert(Notice::Missing { rank, cause: Cause::Quit })
                    }
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            self.decide();
        }
    }

    fn fresh_number(&mut self) -> u64 {
        self.seed = self.seed.wrapping_add(1);
        self.seed
    }

    fn admit(&mut self, mut stream: TcpStream) {
        if self.visitors.len() >= self.size as usize + STRANGERS {
            let is_stranger =
                |visitor: &Visitor| visitor.rank.is_none() && visitor.answer.is_none();
            let oldest = self
                .visitors
                .iter()
                .find(|(_, visitor)| is_stranger(visitor))
                .map(|(&token, _)| token);
            oldest.and_then(|token| self.visitors.remove(&token));
        }
        let token = Token(self.next_token);
        self.next_token += 1;
        let registered = self.poll.registry().register(
            &mut stream,
            token,
            Interest::READABLE | Interest::WRITABLE,
        );
        if registered.and(stream.set_nodelay(true)).is_ok() {
            let introduction =
                Introduction::as_coordinator(self.key.clone(), self.fresh_number(), self.size);
            self.visitors.insert(
                token,
                Visitor { stream, introduction, input: Vec::new(), rank: None, answer: None },
            );
        }
    }

    fn attend(&mut self, token: Token) {
        while let Some(visitor) = self.visitors.get_mut(&token) {
            visitor.speak();
            let is_new = visitor.rank.is_none() && visitor.answer.is_none();
            match visitor.listen() {
                Ok(None) => return,
                Ok(Some(Notice::Listens { rank, address })) if is_new => {
                    if rank.0 >= self.size || self.applicants.contains_key(&rank) {
                        visitor.tell(Notice::Refused { cause: Cause::Dismissed }.to_bytes().into());
                    } else {
                        visitor.rank = Some(rank);
                        self.applicants.insert(rank, address);
                        self.deadline =
                            self.deadline.or(Instant::now().checked_add(self.join_timeout));
                    }
                }
                _ => {
                    visitor.rank.and_then(|rank| self.applicants.remove(&rank));
                    self.visitors.remove(&token);
                }
            }
        }
    }

    fn decide(&mut self) {
        let notices = if let Some(verdict) = self.verdict {
            vec![verdict]
        } else if self.applicants.len() == self.size as usize {
            let go = Notice::Go { job: self.fresh_number() };
            self.applicants
                .iter()
                .map(|(&rank, &address)| Notice::Listens { rank, address })
                .chain([go])
                .collect()
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            let rank = (0..self.size).map(Rank).find(|rank| !self.applicants.contains_key(rank));
            vec![Notice::Missing { rank: rank.unwrap_or_default(), cause: Cause::Absent }]
        } else {
            return;
        };
        let answer: Arc<[u8]> = notices.into_iter().flat_map(Notice::to_bytes).collect();
        for visitor in self.visitors.values_mut().filter(|visitor| visitor.rank.is_some()) {
            visitor.tell(answer.clone());
        }
        self.applicants.clear();
        self.deadline = None;
    }
}
