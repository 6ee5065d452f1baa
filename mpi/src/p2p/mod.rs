//! Sends and receives, straight on the endpoint.

mod gathering;
pub(crate) mod partitioned;
pub(crate) mod probe;
mod receiving;
mod sending;
pub(crate) mod sendrecv;

use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use convoke::endpoint::{self, Envelope, Outgoing, Wanted};
use convoke::{Limits, Rank};
use convoke_core::internals::{AfterPoll, Origin};

pub(crate) use self::gathering::end_burst;
pub(crate) use self::receiving::Receiving;
pub(crate) use self::sending::{Sending, WaitPolicy};
use crate::abi::*;
use crate::argument::{Address, Out, Statuses};
use crate::buffered;
use crate::comm::Comm;
use crate::datatype::{Data, Datatype};
use crate::error::{Error, Result};
use crate::handle::Held;
use crate::rank::rank;
use crate::request::{self, Plan, SENT, Work, block, caller, keep_moving, with_table};
use crate::status::Outcome;

/// The bytes of a strided message that are packed at a time. No longer message is eager.
const PIECE: usize = Limits::HOST.credit / 4;
/// A longer send may save a copy if its rank's receive is posted first.
const BRIEF: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

#[derive(Clone)]
pub(crate) struct Send {
    comm: Held<Comm>,
    /// None to `MPI_PROC_NULL`.
    outgoing: Option<Outgoing>,
    data: Data,
    mode: Mode,
}

#[derive(Clone)]
pub(crate) struct Receive {
    comm: Held<Comm>,
    wanted: Option<Wanted>,
    data: Data,
}

#[cold]
fn invalid_tag(tag: i32) -> Error {
    Error::new(ERR_TAG, format!("the tag is {tag}"))
}

#[inline(always)]
fn in_job(comm: &Comm, peer: i32) -> Result<Rank> {
    Ok(Rank(comm.peers().members[comm.peers().check(peer, ERR_RANK)?]))
}

/// It takes any type and length. There is none for `MPI_PROC_NULL`.
#[inline(always)]
fn wanted(comm: &Comm, source: i32, tag: i32) -> Result<Option<Wanted>> {
    let from = match source {
        _ if tag < 0 && tag != ANY_TAG => return Err(invalid_tag(tag)),
        PROC_NULL => return Ok(None),
        ANY_SOURCE => None,
        _ => Some(in_job(comm, source)?),
    };
    let envelope = Envelope {
        context: comm.cores()?.contexts[0],
        tag: tag.max(0) as u32,
        signature: 0,
        len: u64::MAX,
    };
    Ok(Some(Wanted { from, envelope, any_tag: tag == ANY_TAG, origin: Origin::NONE }))
}

fn cancel_if_unmatched(handle: &mut endpoint::Handle) -> bool {
    let endpoint::Handle::Started(id) = *handle else { return false };
    let is_cancelled = rank().engine().engine(|machine| machine.cancel_if_unmatched(id));
    if is_cancelled {
        *handle = endpoint::Handle::Finished;
        rank().endpoint().flush();
    }
    is_cancelled
}

impl Send {
    #[inline(always)]
    fn new(comm: Held<Comm>, data: Data, destination: i32, tag: i32, mode: Mode) -> Result<Self> {
        if tag < 0 {
            return Err(invalid_tag(tag));
        }
        let (context, signature) = (comm.cores()?.contexts[0], bytemuck::cast(data.element()));
        let outgoing = match destination {
            PROC_NULL => None,
            _ => Some(Outgoing {
                to: in_job(&comm, destination)?,
                envelope: Envelope { context, tag: tag as u32, signature, len: data.len as u64 },
                synchronous: mode == Mode::Synchronous,
                offset: 0,
                origin: Origin::NONE,
            }),
        };
        Ok(Self { comm, outgoing, data, mode })
    }

    /// The same as a message of the library's own, which no receive of the program's takes.
    fn private(mut self, tag: u32) -> Result<Self> {
        let context = self.comm.cores()?.contexts[1];
        self.outgoing
            .iter_mut()
            .for_each(|it| (it.envelope.context, it.envelope.tag) = (context, tag));
        Ok(self)
    }

    /// Its first poll. It gives nothing if that completes it.
    #[inline(always)]
    fn attempt(&self, after_poll: AfterPoll) -> Result<Option<Box<Sending>>> {
        let Some(outgoing) = self.outgoing else { return Ok(None) };
        let outgoing = &outgoing;
        let (caller, mut handle) =
            (&caller(rank().driver.waker(), after_poll), endpoint::Handle::Unstarted);
        let Some(bytes) = self.data.bytes() else {
            std::hint::cold_path();
            let mut sending = Sending::new(*outgoing, handle, self.data.clone());
            return Ok(sending.poll(caller)?.is_pending().then_some(sending));
        };
        match &rank().endpoint().send(&mut handle, outgoing, bytes, caller) {
            Poll::Ready(Ok(())) => Ok(None),
            Poll::Ready(Err(error)) => sending::fail(error, outgoing).map(|()| None),
            Poll::Pending => Ok(Some(Sending::new(*outgoing, handle, self.data.clone()))),
        }
    }

    /// The same in any mode.
    #[inline(always)]
    fn launch(&self, after_poll: AfterPoll) -> Result<Option<Box<Sending>>> {
        if self.mode == Mode::Buffered {
            self.clone().buffer().map(|()| None)
        } else {
            self.attempt(after_poll)
        }
    }

    #[inline(always)]
    fn may_gather(&self) -> bool {
        self.outgoing.as_ref().is_some_and(|it| rank().is_remote[it.to.index()])
            && self.data.len <= BRIEF
            && !rank().has_threads.load(Relaxed)
    }

    #[inline(never)]
    fn buffer(self) -> Result<()> {
        let charge =
            self.outgoing.map(|_| buffered::charge(&self.comm, self.data.len)).transpose()?;
        self.attempt(AfterPoll::End)?.map_or(Ok(()), |mut sending| {
            sending.copy_payload(charge);
            with_table(|table| table.adopt(Work::Send(sending)))
        })
    }
}

impl Plan for Send {
    #[inline(always)]
    fn comm(&self) -> &Held<Comm> {
        &self.comm
    }

    fn work(self) -> Result<Work> {
        work_after(self.launch(AfterPoll::End))
    }

    #[inline(always)]
    fn run(self) -> Result<()> {
        keep_moving();
        match self.launch(AfterPoll::End) {
            Ok(None) => Ok(()),
            launched => finish(launched),
        }
    }

    #[inline(always)]
    fn start(self, request: Out<Handle>) -> Result<()> {
        let may_gather = self.may_gather();
        let launched =
            self.launch(if may_gather { gathering::before_send() } else { AfterPoll::End });
        if may_gather {
            gathering::after_send();
        }
        match launched {
            Ok(None) => request.set(SENT),
            launched => start(self.comm, launched, request),
        }
    }
}

fn work_after(launched: Result<Option<Box<Sending>>>) -> Result<Work> {
    match launched {
        Ok(None) => Ok(Work::Done(Outcome::EMPTY)),
        Ok(Some(sending)) => Ok(Work::Send(sending)),
        Err(error) if error.0.is_unsatisfiable => Ok(Work::Unsatisfiable(error)),
        Err(error) => Err(error),
    }
}

#[inline(never)]
fn finish(launched: Result<Option<Box<Sending>>>) -> Result<()> {
    request::finish(None, work_after(launched)?, Statuses::IGNORED)
}

#[inline(never)]
fn start(
    comm: Held<Comm>,
    launched: Result<Option<Box<Sending>>>,
    request: Out<Handle>,
) -> Result<()> {
    request::start(Some(comm), work_after(launched)?, request)
}

impl Receive {
    #[inline(always)]
    fn new(comm: Held<Comm>, data: Data, source: i32, tag: i32) -> Result<Self> {
        Ok(Self { wanted: wanted(&comm, source, tag)?, comm, data })
    }

    fn private(mut self, tag: u32) -> Result<Self> {
        let context = self.comm.cores()?.contexts[1];
        self.wanted
            .iter_mut()
            .for_each(|it| (it.envelope.context, it.envelope.tag) = (context, tag));
        Ok(self)
    }

    /// It needs no place in the table.
    #[inline(always)]
    fn run_here(self, status: Statuses) -> Result<()> {
        let Some(wanted) = self.wanted else { return Outcome::NOBODY.tell(status, 0) };
        let mut receiving = Receiving::new(wanted, self.data);
        keep_moving();
        match receiving.poll(&self.comm, &caller(rank().driver.waker(), AfterPoll::End)) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => wait_for(&mut receiving, &self.comm)?,
        }
        .tell(status, 0)
    }
}

#[inline(never)]
fn wait_for(receiving: &mut Receiving, comm: &Comm) -> Result<Outcome> {
    block(|waker| receiving.poll(comm, &caller(waker, AfterPoll::Wait)))
}

impl Plan for Receive {
    #[inline(always)]
    fn comm(&self) -> &Held<Comm> {
        &self.comm
    }

    #[inline(always)]
    fn work(self) -> Result<Work> {
        Ok(self.wanted.map_or(Work::Done(Outcome::NOBODY), |wanted| {
            Work::Receive(Receiving::new(wanted, self.data))
        }))
    }

    fn run(self) -> Result<()> {
        self.run_here(Statuses::IGNORED)
    }

    #[inline(always)]
    fn start(self, request: Out<Handle>) -> Result<()> {
        let Self { comm, wanted: Some(wanted), data } = self else {
            return request::start(None, Work::Done(Outcome::NOBODY), request);
        };
        request.set(with_table(
            #[inline(always)]
            |table| table.add_receive(comm, wanted, data),
        )?)
    }
}

type Type = Held<Datatype>;

#[inline(always)]
pub(crate) fn send(
    buffer: Address,
    count: usize,
    datatype: Type,
    to: i32,
    tag: i32,
    comm: Held<Comm>,
) -> Result<Send> {
    Send::new(comm, Data::new(buffer, count, datatype)?, to, tag, Mode::Standard)
}

pub(crate) fn ssend(
    buffer: Address,
    count: usize,
    datatype: Type,
    to: i32,
    tag: i32,
    comm: Held<Comm>,
) -> Result<Send> {
    Send::new(comm, Data::new(buffer, count, datatype)?, to, tag, Mode::Synchronous)
}

pub(crate) fn bsend(
    buffer: Address,
    count: usize,
    datatype: Type,
    to: i32,
    tag: i32,
    comm: Held<Comm>,
) -> Result<Send> {
    Send::new(comm, Data::new(buffer, count, datatype)?, to, tag, Mode::Buffered)
}

#[inline(always)]
fn receive(
    buffer: Address,
    count: usize,
    datatype: Type,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
) -> Result<Receive> {
    Receive::new(comm, Data::new(buffer, count, datatype)?, from, tag)
}

#[inline(always)]
pub(crate) fn recv(
    buffer: Address,
    count: usize,
    datatype: Type,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    status: Statuses,
) -> Result<()> {
    receive(buffer, count, datatype, from, tag, comm)?.run_here(status)
}

#[inline(always)]
pub(crate) fn irecv(
    buffer: Address,
    count: usize,
    datatype: Type,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    request: Out<Handle>,
) -> Result<()> {
    receive(buffer, count, datatype, from, tag, comm)?.start(request)
}

pub(crate) fn recv_init(
    buffer: Address,
    count: usize,
    datatype: Type,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    request: Out<Handle>,
) -> Result<()> {
    receive(buffer, count, datatype, from, tag, comm)?.keep(request)
}
