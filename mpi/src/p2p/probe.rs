//! Probes, and the messages that matched ones take.

use std::sync::Arc;
use std::task::{Poll, Waker};

use convoke::endpoint::{self, Arrival, Intent, Wanted};
use convoke_core::internals::AfterPoll;

use super::receiving::describe;
use super::{Receiving, cancel_if_unmatched, wanted};
use crate::abi::{Handle, MESSAGE_NO_PROC, MESSAGE_NULL};
use crate::argument::{Address, Out, Statuses};
use crate::comm::Comm;
use crate::datatype::{Data, Datatype};
use crate::error::Result;
use crate::handle::{Held, Object, object};
use crate::rank::rank;
use crate::request::{self, Work, block, caller, catch_up, give_way, keep_moving};
use crate::status::Outcome;

pub(crate) struct Message {
    comm: Held<Comm>,
    wanted: Wanted,
    handle: endpoint::Handle,
}

impl Object for Message {
    object!(Message, "message", MESSAGE_NULL, ERR_REQUEST);
}

struct Probing {
    wanted: Wanted,
    intent: Intent,
    handle: endpoint::Handle,
}

impl Probing {
    fn new(wanted: Wanted, intent: Intent) -> Self {
        Self { wanted, intent, handle: endpoint::Handle::Unstarted }
    }

    fn poll(
        &mut self,
        waker: &Waker,
        after_poll: AfterPoll,
    ) -> Poll<convoke::Result<Option<Arrival>>> {
        rank().endpoint().probe(
            &mut self.handle,
            &self.wanted,
            self.intent,
            &caller(waker, after_poll),
        )
    }

    fn wait(&mut self) -> Result<Option<Arrival>> {
        keep_moving();
        // One that does not wait only needs the link to be read between two polls.
        let after_poll =
            if self.intent == Intent::TryProbe { AfterPoll::More } else { AfterPoll::Wait };
        let mut outcome = self.poll(rank().driver.waker(), after_poll);
        if outcome.is_pending() && self.intent == Intent::TryProbe {
            catch_up();
            outcome = self.poll(rank().driver.waker(), after_poll);
        }
        rank().endpoint().flush();
        match outcome {
            Poll::Ready(result) => Ok(result?),
            Poll::Pending => Ok(block(|waker| self.poll(waker, after_poll))??),
        }
    }

    /// Gives the program the message that it has taken.
    fn give(self, comm: Held<Comm>, message: Out<Handle>) -> Result<()> {
        message.set(Arc::new(Message { comm, wanted: self.wanted, handle: self.handle }).publish()?)
    }
}

/// Returns whether there is a message.
fn tell(comm: &Comm, arrival: Option<Arrival>, status: Statuses) -> Result<bool> {
    match arrival {
        Some(arrival) => describe(comm, &arrival).tell(status, 0)?,
        None => give_way(),
    }
    Ok(arrival.is_some())
}

fn look(comm: &Comm, source: i32, tag: i32, intent: Intent, status: Statuses) -> Result<bool> {
    match wanted(comm, source, tag)? {
        Some(wanted) => tell(comm, Probing::new(wanted, intent).wait()?, status),
        None => Outcome::NOBODY.tell(status, 0).map(|()| true),
    }
}

pub(crate) fn probe(source: i32, tag: i32, comm: Held<Comm>, status: Statuses) -> Result<()> {
    look(&comm, source, tag, Intent::Probe, status).map(drop)
}

pub(crate) fn iprobe(
    source: i32,
    tag: i32,
    comm: Held<Comm>,
    flag: Out<i32>,
    status: Statuses,
) -> Result<()> {
    flag.set(look(&comm, source, tag, Intent::TryProbe, status)?)
}

fn nobody(message: Out<Handle>, status: Statuses) -> Result<()> {
    message.set(MESSAGE_NO_PROC).and(Outcome::NOBODY.tell(status, 0))
}

pub(crate) fn mprobe(
    source: i32,
    tag: i32,
    comm: Held<Comm>,
    message: Out<Handle>,
    status: Statuses,
) -> Result<()> {
    let Some(wanted) = wanted(&comm, source, tag)? else { return nobody(message, status) };
    let mut probing = Probing::new(wanted, Intent::MatchedProbe);
    tell(&comm, probing.wait()?, status)?;
    probing.give(comm, message)
}

pub(crate) fn improbe(
    source: i32,
    tag: i32,
    comm: Held<Comm>,
    flag: Out<i32>,
    message: Out<Handle>,
    status: Statuses,
) -> Result<()> {
    let Some(wanted) = wanted(&comm, source, tag)? else {
        return flag.set(true).and(nobody(message, status));
    };
    // The one is posted for as long as the other takes to say that there is nothing. So it has any message that there is.
    let mut probing = Probing::new(wanted, Intent::MatchedProbe);
    let arrival = match probing.poll(rank().driver.waker(), AfterPoll::More) {
        Poll::Ready(Err(convoke::Error::Finished { .. })) => None,
        Poll::Ready(result) => result?,
        Poll::Pending => {
            let nothing = Probing::new(wanted, Intent::TryProbe).wait();
            match cancel_if_unmatched(&mut probing.handle) {
                true => nothing.map(|_| None)?,
                false => probing.wait().or_else(|error| {
                    if error.0.is_unsatisfiable { Ok(None) } else { Err(error) }
                })?,
            }
        }
    };
    flag.set(tell(&comm, arrival, status)?)?;
    if arrival.is_some() { probing.give(comm, message) } else { message.set(MESSAGE_NULL) }
}

fn take(
    buffer: Address,
    count: usize,
    datatype: Held<Datatype>,
    message: Out<Handle>,
) -> Result<(Option<Held<Comm>>, Work)> {
    if message.get() == MESSAGE_NO_PROC {
        return message.set(MESSAGE_NULL).map(|()| (None, Work::Done(Outcome::NOBODY)));
    }
    let data = Data::new(buffer, count, datatype)?;
    let own = Message::release(message)?;
    Ok((Some(own.comm.clone()), Work::Receive(Receiving::probed(own.wanted, own.handle, data))))
}

pub(crate) fn mrecv(
    buffer: Address,
    count: usize,
    datatype: Held<Datatype>,
    message: Out<Handle>,
    status: Statuses,
) -> Result<()> {
    take(buffer, count, datatype, message)
        .and_then(|(comm, work)| request::finish(comm, work, status))
}

pub(crate) fn imrecv(
    buffer: Address,
    count: usize,
    datatype: Held<Datatype>,
    message: Out<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    take(buffer, count, datatype, message)
        .and_then(|(comm, work)| request::start(comm, work, request))
}
