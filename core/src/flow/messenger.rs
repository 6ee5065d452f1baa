//! A flow's messages on a communicator.
//!
//! They have the context of graph algorithms, and tags that are numbered like the runs of those. So they meet no
//! others, and one that the flow's end has overtaken is no error.

use core::cell::Cell;
use core::task::{Poll, ready};
use core::time::Duration;

use super::problem::Fault;
use super::{Buffer, Flow};
use crate::endpoint::Moved;
use crate::operations::CommPort;
use crate::operations::{Claim, Turn, future};
use crate::vocabulary::{Caller, Handle};
use crate::vocabulary::{Intent, Status, Wanted};
use crate::{Comm, ElementType, Error, Operation, Rank, Result, Source, Tag};

const FIRST_ROOM: usize = 1 << 20;

/// For a message with no items.
pub(super) type ShortMessage = heapless::Vec<u8, 128>;

#[derive(Clone, Copy)]
pub(super) enum Topic {
    Order,
    Note,
    Stop,
    Request,
    /// A rank has two controls, each with its own answers.
    Answer(bool),
}

pub(super) struct Messenger<'a> {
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

impl<'a> Messenger<'a> {
    pub(super) fn new(comm: &'a Comm<'a>, flow: &'a Flow) -> Result<Self> {
        let mut tags = [Tag(0); _];
        tags.iter_mut().try_for_each(|tag| comm.begin_run(false).map(|fresh| *tag = fresh))?;
        let messenger = Self { comm: comm.for_nodes(), flow, tags, away: Cell::default() };
        messenger.comm.check_rank(flow.conductor)?;
        match flow.fault {
            Some(fault) => Err(messenger.error(fault)),
            None => Ok(messenger),
        }
    }

    pub(super) fn error(&self, Fault { problem, stage, rank }: Fault) -> Error {
        crate::vocabulary::linking::FLOWS.link();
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

    /// The handle can be used again once this is ready.
    pub(super) fn poll_send(
        &self,
        (handle, caller): (&mut Handle, &Caller<'_>),
        to: Rank,
        topic: Topic,
        bytes: &[u8],
    ) -> Poll<Result<()>> {
        let outgoing =
            self.comm.outgoing(to.into(), self.tag(topic), ElementType::VALUE, bytes.len());
        let sent = ready!(self.comm.poll_send(handle, &outgoing, bytes, caller));
        *handle = Handle::Unstarted;
        Poll::Ready(sent)
    }

    /// The same. The buffer grows to the message's length as the bytes come, and not on the sender's word.
    pub(super) fn poll_receive<B: Buffer>(
        &self,
        (handle, caller): (&mut Handle, &Caller<'_>),
        from: Source,
        topic: Topic,
        buffer: &mut B,
    ) -> Poll<Result<Rank>> {
        let wanted =
            self.comm.wanted(from, self.tag(topic).into(), ElementType::VALUE, B::CAPACITY);
        if *handle == Handle::Unstarted {
            buffer.resize(0);
        }
        let received = ready!(self.fill(handle, &wanted, buffer, caller));
        *handle = Handle::Unstarted;
        Poll::Ready(received.map(|status| status.source))
    }

    fn fill(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut impl Buffer,
        caller: &Caller<'_>,
    ) -> Poll<Result<Status>> {
        let extension = self.comm.endpoint.extension();
        if buffer.is_empty() {
            let len = ready!(self.comm.poll_probe(handle, wanted, Intent::MatchedProbe, caller))?
                .map_or(0, |it| it.count);
            buffer.resize(extension.map_or(len, |_| len.min(FIRST_ROOM)));
        }
        loop {
            let (outcome, room) =
                (self.comm.poll_receive(handle, wanted, buffer, caller), buffer.len());
            let (Poll::Pending, Handle::Started(id), Some(extension)) =
                (outcome, *handle, extension)
            else {
                return outcome;
            };
            match extension.moved(id) {
                Moved { done, len } if done < room as u64 || len <= room as u64 => {
                    return Poll::Pending;
                }
                Moved { len, .. } => buffer.resize((len as usize).min(room.saturating_mul(4))),
            }
        }
    }

    pub(super) async fn send(&self, to: Rank, topic: Topic, bytes: &[u8]) -> Result<()> {
        let mut claim = Claim::new(&self.comm.endpoint);
        self.drive(|caller| self.poll_send((&mut claim.handle, caller), to, topic, bytes)).await
    }

    pub(super) async fn receive(
        &self,
        from: Source,
        topic: Topic,
        buffer: &mut impl Buffer,
    ) -> Result<Rank> {
        let mut claim = Claim::new(&self.comm.endpoint);
        self.drive(|caller| self.poll_receive((&mut claim.handle, caller), from, topic, buffer))
            .await
    }

    /// An operation whose every advance is a `step`.
    pub(super) fn drive<T, F: FnMut(&Caller<'_>) -> Poll<Result<T>>>(
        &self,
        step: F,
    ) -> Driven<'_, F> {
        Driven { endpoint: &self.comm.endpoint, step, is_finished: false }
    }
}

pub(super) struct Driven<'a, F> {
    endpoint: CommPort<'a>,
    step: F,
    is_finished: bool,
}

impl<'a, T, F: FnMut(&Caller<'_>) -> Poll<Result<T>>> Operation for Driven<'a, F> {
    type Value = T;
    type Port = CommPort<'a>;

    fn port(&self) -> Self::Port {
        self.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<T>> {
        let outcome = (self.step)(&turn.racing().caller);
        self.is_finished = outcome.is_ready();
        outcome
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }
}

future!([T, F: FnMut(&Caller<'_>) -> Poll<Result<T>>] Driven<'_, F>);
