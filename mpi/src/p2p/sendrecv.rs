//! `MPI_Sendrecv` and its kin: a send and a receive at once.

use convoke_core::internals::AfterPoll;

use super::{BRIEF, Receive, Send, Sending, Type, in_job, receive, send};
use crate::abi::*;
use crate::argument::{Address, Out, Statuses};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::error::Result;
use crate::handle::{Held, Object};
use crate::rank::rank;
use crate::request::{self, Plan, Work};

/// A send and a receive at once.
#[derive(Clone)]
struct Exchange(Send, Receive);

impl Exchange {
    /// Starts the send first if it is brief, or if its buffer is about to be `replaced`. If that completes it, the receive
    /// is left unstarted.
    #[inline(always)]
    fn begin(&self, is_replaced: bool) -> Result<Option<[Handle; 2]>> {
        if self.0.data.len > BRIEF && !is_replaced {
            return self.clone().pair(None).map(Some);
        }
        let Some(mut sending) = self.0.attempt(AfterPoll::End)? else { return Ok(None) };
        if is_replaced {
            sending.copy_payload(None);
        }
        self.clone().pair(Some(sending)).map(Some)
    }

    /// Makes requests of both. The send may have been started.
    #[inline(never)]
    fn pair(self, sending: Option<Box<Sending>>) -> Result<[Handle; 2]> {
        let add = |work| request::add(Some(self.1.comm.clone()), work);
        let sent = sending.map(|sending| add(Work::Send(sending))).transpose()?;
        let received = add(self.1.clone().work()?)?;
        Ok([sent.map_or_else(|| add(self.0.clone().work()?), Ok)?, received])
    }

    #[inline(always)]
    fn run(self, is_replaced: bool, status: Statuses) -> Result<()> {
        match self.begin(is_replaced)? {
            Some(both) => request::finish(None, Work::Pair(both), status),
            None => self.1.run_here(status),
        }
    }

    fn start(self, is_replaced: bool, request: Out<Handle>) -> Result<()> {
        match self.begin(is_replaced)? {
            Some(both) => request::start(Some(self.1.comm), Work::Pair(both), request),
            None => self.1.start(request),
        }
    }
}

#[inline(always)]
pub(crate) fn sendrecv(
    outgoing: Address,
    sent: usize,
    sent_type: Type,
    to: i32,
    sent_tag: i32,
    incoming: Address,
    count: usize,
    datatype: Type,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    status: Statuses,
) -> Result<()> {
    let send = send(outgoing, sent, sent_type, to, sent_tag, comm.clone())?;
    Exchange(send, receive(incoming, count, datatype, from, tag, comm)?).run(false, status)
}

pub(crate) fn isendrecv(
    outgoing: Address,
    sent: usize,
    sent_type: Type,
    to: i32,
    sent_tag: i32,
    incoming: Address,
    count: usize,
    datatype: Type,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    request: Out<Handle>,
) -> Result<()> {
    let send = send(outgoing, sent, sent_type, to, sent_tag, comm.clone())?;
    Exchange(send, receive(incoming, count, datatype, from, tag, comm)?).start(false, request)
}

fn replacing(send: Send, from: i32, tag: i32) -> Result<Exchange> {
    Receive::new(send.comm.clone(), send.data.clone(), from, tag)
        .map(|receive| Exchange(send, receive))
}

pub(crate) fn sendrecv_replace(
    buffer: Address,
    count: usize,
    datatype: Type,
    to: i32,
    sent_tag: i32,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    status: Statuses,
) -> Result<()> {
    replacing(send(buffer, count, datatype, to, sent_tag, comm)?, from, tag)?.run(true, status)
}

pub(crate) fn isendrecv_replace(
    buffer: Address,
    count: usize,
    datatype: Type,
    to: i32,
    sent_tag: i32,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    request: Out<Handle>,
) -> Result<()> {
    replacing(send(buffer, count, datatype, to, sent_tag, comm)?, from, tag)?.start(true, request)
}

/// Gives `peer` a list of the job's ranks, and gets its own.
pub(crate) fn swap(comm: Held<Comm>, peer: i32, tag: i32, members: &[u32]) -> Result<Vec<u32>> {
    in_job(&comm, peer)?;
    let (mut theirs, unsigned) = (vec![u32::MAX; rank().job.size()], Datatype::find(UNSIGNED)?);
    let own = send(
        Address(members.as_ptr().expose_provenance()),
        members.len(),
        unsigned.clone(),
        peer,
        tag,
        comm.clone(),
    )?;
    let room = receive(
        Address(theirs.as_mut_ptr().expose_provenance()),
        theirs.len(),
        unsigned,
        peer,
        tag,
        comm,
    )?;
    let tag = (tag as u32) << 2 >> 1;
    Exchange(own.private(tag)?, room.private(tag)?).run(false, Statuses::IGNORED)?;
    theirs.retain(|member| *member != u32::MAX);
    Ok(theirs)
}
