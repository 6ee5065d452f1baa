//! Requests.
//!
//! Sends and receives lie in one table, and are polled with the rank's own waker and their place in it. So the engine says
//! which can go on, and whoever waits for anything polls those, as does the progress thread while the program computes.
//! A collective is a request of the core's, and runs in the rank's executor.
//!
//! The table's lock is taken before the engine's. No callback of the program's runs under it.

pub(crate) mod completion;
mod draining;
pub(crate) mod generalised;
mod progress;
mod table;
mod task;

use std::sync::Arc;

pub(crate) use self::draining::drain;
use self::generalised::Generalised;
pub(crate) use self::progress::{
    Transfers, block, caller, catch_up, complete, complete_in_place, give_way, keep_moving, listen,
    move_on, notify,
};
pub(crate) use self::table::{Request, RequestState, SENT, with_table};
pub(crate) use self::task::{Task, on_programs_thread};
use crate::abi::{ERR_REQUEST, Handle, REQUEST_NULL};
use crate::argument::{Array, Out, Statuses};
use crate::comm::Comm;
use crate::error::{Error, Result, ensure};
use crate::handle::Held;
use crate::info::Hints;
use crate::p2p::partitioned::Unready;
use crate::p2p::{Receiving, Sending};
use crate::send_buffer::Flush;
use crate::status::Outcome;

pub(crate) type AccessResult = Box<dyn Fn() -> Option<Result<()>> + Send + Sync>;

/// What a request is doing.
pub(crate) enum Work {
    /// It is persistent, and has not been started.
    Inactive,
    Done(Outcome),
    /// Its peer has finished. It may still be tested and cancelled, and only to wait for it is an error.
    Unsatisfiable(Error),
    Send(Box<Sending>),
    Receive(Receiving),
    /// A send and a receive, which are requests that the program does not know.
    Pair([Handle; 2]),
    Unready(Box<Unready>),
    Task(Task),
    Flush(Flush),
    /// A window's accesses. It gives their result once they are complete.
    Access(AccessResult),
    Generalised(Generalised),
    /// It is pending until the checker completes it.
    Checked,
}

/// The checked arguments of an operation that has a blocking, a nonblocking and a persistent form.
pub(crate) trait Plan: Clone + Send + Sync + 'static {
    fn comm(&self) -> &Held<Comm>;

    /// Starts it.
    fn work(self) -> Result<Work>;

    fn run(self) -> Result<()>;

    fn start(self, request: Out<Handle>) -> Result<()> {
        start(Some(self.comm().clone()), self.work()?, request)
    }

    fn keep(self, request: Out<Handle>) -> Result<()> {
        let comm = self.comm().clone();
        keep(comm, move || self.clone().work(), request)
    }

    fn keep_with_hints(self, _: Hints, request: Out<Handle>) -> Result<()> {
        self.keep(request)
    }
}

/// Gives a handle to work that has started, or is to at its first poll.
pub(crate) fn add(comm: Option<Held<Comm>>, work: Work) -> Result<Handle> {
    with_table(|table| table.add(Request::new(comm, work)))
}

pub(crate) fn start(comm: Option<Held<Comm>>, work: Work, request: Out<Handle>) -> Result<()> {
    request.set(add(comm, work)?)
}

/// Waits for work that needs no handle.
#[inline(never)]
pub(crate) fn finish(comm: Option<Held<Comm>>, work: Work, status: Statuses) -> Result<()> {
    completion::wait_for(&mut add(comm, work)?, status)
}

/// Makes a persistent request.
pub(crate) fn keep(
    comm: Held<Comm>,
    restart: impl Fn() -> Result<Work> + Send + Sync + 'static,
    request: Out<Handle>,
) -> Result<()> {
    let mut own = Request::new(Some(comm), Work::Inactive);
    own.restart = Some(Arc::new(restart));
    request.set(with_table(|table| table.add(own))?)
}

fn restart(handle: Handle) -> Result<()> {
    let (restart, comm) = with_table(|table| {
        let own = table.find(handle)?;
        let restart = own.restart.clone().filter(|_| matches!(own.work, Work::Inactive));
        Ok::<_, Error>((restart, own.comm.clone()))
    })?;
    let work = restart
        .ok_or_else(|| Error::new(ERR_REQUEST, "the request is active, or is not persistent"));
    let work = work.and_then(|restart| restart()).map_err(|mut error| {
        comm.inspect(|comm| comm.claim(&mut error));
        error
    })?;
    with_table(|table| table.resume(handle, work))
}

/// `MPI_Start`.
pub(crate) fn start_persistent(request: Out<Handle>) -> Result<()> {
    restart(request.get())
}

pub(crate) fn startall(count: usize, requests: Array<Handle>) -> Result<()> {
    requests.read(count)?.iter().try_for_each(|handle| restart(*handle))
}

pub(crate) fn cancel(request: Out<Handle>) -> Result<()> {
    // It may have been matched by what has come and has not been read.
    catch_up();
    let generalised = with_table(|table| table.cancel(request.get()))?;
    notify();
    generalised.map_or(Ok(()), Generalised::cancel)
}

pub(crate) fn request_free(request: Out<Handle>) -> Result<()> {
    let generalised = with_table(|table| {
        let is_allowed = table.standing(request.get(), false)? != RequestState::Pending
            || !matches!(table.find(request.get())?.work, Work::Task(_) | Work::Unready(_));
        ensure!(
            is_allowed,
            ERR_REQUEST,
            "an active collective or partitioned request cannot be freed"
        );
        table.free(request.get())
    })?;
    request.set(REQUEST_NULL)?;
    generalised.map_or(Ok(()), Generalised::free)
}
