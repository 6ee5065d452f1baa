//! A flow's messages on a communicator.
//!
//! They have the context of graph algorithms, and tags that are numbered like the runs of those. So they meet no
//! others, and one that the flow's end has overtaken is no error.

use core::cell::Cell;
use core::task::{Poll, ready};
use core::time::Duration;

use super::problem::Fault;
use super::{Buffer, Flow};
use crate::endpoint::Endpoint;
use crate::engine::{Caller, Part, Ticket};
use crate::operation::{Claim, Turn, future};
use crate::{Comm, ElementType, Error, Operation, Rank, Result, Source, Tag};

const FIRST_ROOM: usize = 1 << 20;

/// For a message with no items.
pub(super) type Slip = heapless::Vec<u8, 128>;

#[derive(Clone, Copy)]
pub(super) enum Topic {
    Order,
    Note,
    Stop,
    Request,
    /// A rank has two controls, each with its own answers.
    Answer(bool),
}

pub(super) struct Post<'a> {
    pub(super) comm: Comm<'a>,
    pub(super) flow: &'a Flow,
    tags: [Tag; 6],
    /// For how long this rank's stages have kept its thread.
    pub(super) away: Cell<Duration>,
}

/// Whether an operation has failed only because of what has become of its peer.
pub(super) fn is_peers(error: &Error) -> bool {
    matches!(
        error,
        Error::Lost { .. } | Error::Finished { .. } | Error::Cancelled { .. } | Error::NoSender
    )
}

impl<'a> Post<'a> {
    pub(super) fn new(comm: &'a Comm<'a>, flow: &'a Flow) -> Result<Self> {
        let comm = comm.in_context(comm.context.nodes());
        let tags = [(); _]
            .map(|()| comm.endpoint.engine(|machine| machine.begin_run(comm.context, false)));
        let post = Self { comm, flow, tags, away: Cell::default() };
        post.comm.check_rank(flow.conductor)?;
        match flow.fault {
            Some(fault) => Err(post.error(fault)),
            None => Ok(post),
        }
    }

    pub(super) fn error(&self, Fault { problem, stage, rank }: Fault) -> Error {
        let stage = stage.and_then(|stage| self.flow.stages.get(usize::from(stage)));
        let in_job = |rank| self.comm.check_rank(rank).map_or(rank, |()| self.comm.in_job(rank));
        Error::Flow {
            problem,
            stage: stage.map(|node| node.name),
            rank: rank.map(Rank).map(in_job),
        }
    }

    fn tag(&self, topic: Topic) -> Tag {
        self.tags[match topic {
            Topic::Order => 0,
            Topic::Note => 1,
            Topic::Stop => 2,
            Topic::Request => 3,
            Topic::Answer(is_second) => 4 + usize::from(is_second),
        }]
    }

    /// The ticket can be used again once this is ready.
    pub(super) fn poll_send(
        &self,
        (ticket, caller): (&mut Ticket, Caller<'_>),
        to: Rank,
        topic: Topic,
        bytes: &[u8],
    ) -> Poll<Result<()>> {
        let outgoing =
            self.comm.outgoing(to.into(), self.tag(topic), ElementType::VALUE, bytes.len());
        let sent = ready!(self.comm.poll_send(ticket, &outgoing, Part::whole(bytes), caller));
        *ticket = Ticket::Unstarted;
        Poll::Ready(sent)
    }

    /// The same. The buffer grows to the message's length as the bytes come, and not on the sender's word.
    pub(super) fn poll_receive<B: Buffer>(
        &self,
        (ticket, caller): (&mut Ticket, Caller<'_>),
        from: Source,
        topic: Topic,
        buffer: &mut B,
    ) -> Poll<Result<Rank>> {
        let wanted =
            self.comm.wanted(from, self.tag(topic).into(), ElementType::VALUE, B::CAPACITY);
        if *ticket == Ticket::Unstarted {
            buffer.resize(0);
        }
        let received = loop {
            match (self.comm.poll_receive(ticket, &wanted, buffer, caller), *ticket) {
                (Poll::Ready(received), _) => break received,
                (_, Ticket::Started(id)) => {
                    let (endpoint, room) = (self.comm.endpoint, buffer.len());
                    let len =
                        endpoint.matched_len(id).unwrap_or(0).min(B::CAPACITY as u64) as usize;
                    if len <= room || room > 0 && endpoint.moved(id) < room as u64 {
                        return Poll::Pending;
                    }
                    buffer.resize(len.min(FIRST_ROOM.max(room.saturating_mul(4))));
                }
                _ => return Poll::Pending,
            }
        };
        *ticket = Ticket::Unstarted;
        Poll::Ready(received.map(|status| status.source))
    }

    pub(super) async fn send(&self, to: Rank, topic: Topic, bytes: &[u8]) -> Result<()> {
        let mut claim = Claim::new(self.comm.endpoint);
        self.drive(|caller| self.poll_send((&mut claim.ticket, caller), to, topic, bytes)).await
    }

    pub(super) async fn receive(
        &self,
        from: Source,
        topic: Topic,
        buffer: &mut impl Buffer,
    ) -> Result<Rank> {
        let mut claim = Claim::new(self.comm.endpoint);
        self.drive(|caller| self.poll_receive((&mut claim.ticket, caller), from, topic, buffer))
            .await
    }

    /// An operation whose every advance is a `step`.
    pub(super) fn drive<T, F: FnMut(Caller<'_>) -> Poll<Result<T>>>(
        &self,
        step: F,
    ) -> Driven<'a, F> {
        Driven { endpoint: self.comm.endpoint, step, is_finished: false }
    }
}

pub(super) struct Driven<'a, F> {
    endpoint: &'a dyn Endpoint,
    step: F,
    is_finished: bool,
}

impl<'a, T, F: FnMut(Caller<'_>) -> Poll<Result<T>>> Operation for Driven<'a, F> {
    type Value = T;
    type Port = &'a dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<T>> {
        let outcome = (self.step)(turn.racing().caller);
        self.is_finished = outcome.is_ready();
        outcome
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }
}

future!([T, F: FnMut(Caller<'_>) -> Poll<Result<T>>] Driven<'_, F>);
