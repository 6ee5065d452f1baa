//! The table of requests, and the changes of one's state.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use convoke::endpoint::{Caller, Wanted};
use convoke_core::internals::{AfterPoll, Delivery, Place};
use convoke_runtime::BiasedLock;

use super::{Generalised, Work, caller};
use crate::abi::{ERR_REQUEST, Handle, REQUEST_NULL};
use crate::argument::Statuses;
use crate::comm::Comm;
use crate::datatype::Data;
use crate::error::{Error, Result};
use crate::handle::{Held, Kind, Slab, invalid};
use crate::p2p::{Receiving, WaitPolicy};
use crate::rank::rank;
use crate::report;
use crate::status::Outcome;

/// What the engine knows the table by. No slice lies at that address.
pub(super) const SET: usize = 1;

/// The request of every send that was complete when its call returned. Those need no place in the table.
pub(crate) const SENT: Handle = Kind::Request.spare();

static TABLE: BiasedLock<Table> =
    BiasedLock::new(Table { slab: Slab::new(Kind::Request), sends: 0 });
/// How many sends and receives it has. It changes only under the lock.
pub(super) static TRANSFERS: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn count_transfers(change: isize) {
    TRANSFERS.store(TRANSFERS.load(Relaxed).wrapping_add_signed(change), Relaxed);
}

/// Ends a receive that owns nothing, and has no error.
#[inline(always)]
fn finish_plainly(work: &mut Work, &Outcome { source, tag, bytes, .. }: &Outcome) {
    std::mem::forget(std::mem::replace(
        work,
        Work::Done(Outcome { source, tag, bytes, ..Outcome::EMPTY }),
    ));
    count_transfers(-1);
}

#[inline(always)]
pub(crate) fn with_table<R>(action: impl FnOnce(&mut Table) -> R) -> R {
    TABLE.prefer_this_thread();
    TABLE.with(action)
}

pub(crate) struct Request {
    pub(super) comm: Option<Held<Comm>>,
    pub(crate) work: Work,
    /// If it is persistent.
    pub(super) restart: Option<Arc<dyn Fn() -> Result<Work> + Send + Sync>>,
    /// The program has no handle of it, so it goes when it is complete.
    is_freed: bool,
}

impl Request {
    #[inline(always)]
    pub(crate) fn new(comm: Option<Held<Comm>>, work: Work) -> Self {
        Self { comm, work, restart: None, is_freed: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RequestState {
    /// It is null or inactive.
    Idle,
    Complete,
    Pending,
    /// It will be complete in a moment whatever happens, so nobody should sleep for it.
    Soon,
    Unsatisfiable,
}

/// What a complete request gives.
pub(super) enum Remains {
    Outcome(Outcome),
    Generalised(Generalised),
    /// It is null or inactive.
    Nothing,
}

pub(crate) struct Table {
    slab: Slab<Request>,
    pub(super) sends: usize,
}

impl Table {
    #[inline(always)]
    fn place(&self, handle: Handle) -> Result<usize> {
        self.slab
            .place(handle)
            .ok_or_else(|| invalid(ERR_REQUEST, "request", handle == REQUEST_NULL))
    }

    #[inline(always)]
    fn at(&mut self, place: usize) -> &mut Request {
        self.slab.at(place).expect("it has been found there")
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, handle: Handle) -> Result<&mut Request> {
        self.place(handle).map(|place| self.at(place))
    }

    pub(super) fn places(&self) -> std::ops::Range<usize> {
        self.slab.places()
    }

    pub(crate) fn add(&mut self, request: Request) -> Result<Handle> {
        let (handle, place) = self.slab.insert(|| request)?;
        self.begin(place);
        Ok(handle)
    }

    /// The same, built in its place.
    #[inline(always)]
    pub(crate) fn add_receive(
        &mut self,
        comm: Held<Comm>,
        wanted: Wanted,
        data: Data,
    ) -> Result<Handle> {
        let (handle, place) = self.slab.insert(
            #[inline(always)]
            || Request::new(Some(comm), Work::Receive(Receiving::new(wanted, data))),
        )?;
        self.begin(place);
        Ok(handle)
    }

    /// The request is inactive, or waits for its partitions.
    pub(crate) fn resume(&mut self, handle: Handle, work: Work) -> Result<()> {
        let place = self.place(handle)?;
        self.at(place).work = work;
        self.begin(place);
        Ok(())
    }

    /// Gives new work its first poll here.
    #[inline(always)]
    fn begin(&mut self, place: usize) {
        if self.count(place, 1) {
            self.poll(place, AfterPoll::More);
            rank().endpoint().flush();
        }
    }

    /// Returns whether it is a transfer.
    #[inline(always)]
    fn count(&mut self, place: usize, change: isize) -> bool {
        match self.at(place).work {
            Work::Send(_) => self.sends = self.sends.wrapping_add_signed(change),
            Work::Receive(_) => {}
            _ => return false,
        }
        count_transfers(change);
        true
    }

    /// Polls the transfer at `place`, if there is one. Returns whether that has ended it.
    pub(super) fn poll(&mut self, place: usize, after_poll: AfterPoll) -> bool {
        let caller = &Caller {
            place: Place { set: SET, index: place },
            ..caller(rank().driver.waker(), after_poll)
        };
        let Some(Request { work, comm, is_freed, .. }) = self.slab.at(place) else { return false };
        let (Work::Receive(receiving), Some(comm)) = (&mut *work, comm) else {
            return self.poll_send(place, caller);
        };
        let Poll::Ready(outcome) = receiving.poll(comm, caller) else { return false };
        if outcome.error.is_none() && receiving.is_plain() && !*is_freed {
            finish_plainly(work, &outcome);
        } else {
            self.end(place, outcome);
        }
        true
    }

    #[inline(never)]
    fn poll_send(&mut self, place: usize, caller: &Caller<'_>) -> bool {
        let Work::Send(sending) = &mut self.at(place).work else { return false };
        sending.poll(caller).map(|result| self.end(place, Outcome::of(result))).is_ready()
    }

    /// Polls those that the engine has woken. Returns whether there were any, and whether one has ended.
    pub(super) fn poll_woken(&mut self) -> (bool, bool) {
        let (mut woken, mut has_ended) = ([0; 8], false);
        let count = rank().engine().take_woken(SET, &mut woken);
        for &place in &woken[..count] {
            has_ended |= self.poll(place, AfterPoll::More);
        }
        (count > 0, has_ended)
    }

    /// Collects requests from the `first` on, for as long as they end well within a moment. Returns where it has
    /// stopped, and whether it has polled any. The caller must then end the turn, and tell other threads.
    #[inline(always)]
    pub(super) fn collect_prompt(
        &mut self,
        handles: &mut [Handle],
        first: usize,
        statuses: Statuses,
    ) -> (usize, bool) {
        let (mut at, mut has_polled) = (first, false);
        while let Some(handle) = handles.get_mut(at) {
            if *handle == SENT {
                Outcome::EMPTY.describe(statuses, at);
                (*handle, at) = (REQUEST_NULL, at + 1);
                continue;
            }
            let Some(place) = self.slab.place(*handle) else { break };
            match self.at(place) {
                Request {
                    work: Work::Done(outcome @ Outcome { error: None, .. }),
                    restart: None,
                    comm,
                    ..
                } => {
                    outcome.describe(statuses, at);
                    *comm = None;
                    self.slab.forget(place);
                    (*handle, at) = (REQUEST_NULL, at + 1);
                }
                Request { work: Work::Receive(receiving), .. } => {
                    has_polled = true;
                    if receiving.source().is_some_and(|from| self.take_deliveries(place, from)) {
                        continue;
                    }
                    // A receive that waits itself can take its message at once.
                    if !self.poll(place, AfterPoll::Wait) && !self.poll_for_a_while() {
                        break;
                    }
                }
                _ => break,
            }
        }
        (at, has_polled)
    }

    /// Has the engine hand over short messages, until the receive at `awaited` has its own or a moment has passed with
    /// none. Returns whether it has.
    #[inline(always)]
    fn take_deliveries(&mut self, awaited: usize, from: convoke::Rank) -> bool {
        let mut has_come = false;
        rank().engine().deliver(SET, (from, true), &mut |place, _, arrival, payload| {
            let Request { work, comm: Some(comm), is_freed: false, .. } = self.slab.at(place)?
            else {
                return None;
            };
            let Work::Receive(receiving) = work else { return None };
            receiving
                .accept(comm, arrival, payload)
                .map(|outcome| finish_plainly(work, &outcome))?;
            has_come |= place == awaited;
            Some(if has_come { Delivery::Enough } else { Delivery::Taken })
        });
        has_come
    }

    /// Returns whether any has ended.
    #[inline(never)]
    fn poll_for_a_while(&mut self) -> bool {
        std::iter::from_fn(|| self.poll_woken().1.then_some(())).count() > 0
    }

    pub(super) fn poll_request(&mut self, handle: Handle, after_poll: AfterPoll) -> Result<()> {
        self.place(handle).map(|place| _ = self.poll(place, after_poll))
    }

    #[inline(never)]
    fn end(&mut self, place: usize, outcome: Outcome) {
        self.count(place, -1);
        let request = self.at(place);
        match outcome.error {
            Some(error) if error.0.is_unsatisfiable => request.work = Work::Unsatisfiable(error),
            _ => request.work = Work::Done(outcome),
        }
        if request.is_freed {
            self.drop_orphan(place);
        }
    }

    /// Nobody is left to be told of its error.
    #[cold]
    fn drop_orphan(&mut self, place: usize) {
        match self.slab.remove(place).map(|request| request.work) {
            Some(Work::Unsatisfiable(error)) => report::warning(
                "unreceived",
                format_args!("a message is left over: {}", error.0.text),
            ),
            Some(Work::Done(Outcome { error: Some(error), .. })) => {
                report::end_job("a freed request", error.0.text, 1, false)
            }
            _ => {}
        }
    }

    /// With `is_awaited`, a short send that has found no receive may go on in the library's memory, and so be complete.
    #[inline(always)]
    pub(crate) fn standing(&mut self, handle: Handle, is_awaited: bool) -> Result<RequestState> {
        if handle == REQUEST_NULL {
            return Ok(RequestState::Idle);
        } else if handle == SENT {
            return Ok(RequestState::Complete);
        }
        let place = self.place(handle)?;
        match self.at(place).work {
            Work::Done(_) => Ok(RequestState::Complete),
            Work::Receive(_) => Ok(RequestState::Pending),
            _ => self.review(place, is_awaited),
        }
    }

    #[inline(never)]
    fn review(&mut self, place: usize, is_awaited: bool) -> Result<RequestState> {
        let outcome = match &mut self.at(place).work {
            Work::Inactive => return Ok(RequestState::Idle),
            Work::Unsatisfiable(_) => return Ok(RequestState::Unsatisfiable),
            Work::Generalised(own) if own.is_complete => return Ok(RequestState::Complete),
            &mut Work::Pair([send, receive]) => {
                return Ok(self.standing(send, is_awaited)?.max(self.standing(receive, false)?));
            }
            Work::Send(sending) if is_awaited => match sending.buffer() {
                WaitPolicy::Waits => None,
                WaitPolicy::WaitsBriefly => return Ok(RequestState::Soon),
                WaitPolicy::IsBuffered => {
                    self.count(place, -1);
                    let work =
                        std::mem::replace(&mut self.at(place).work, Work::Done(Outcome::EMPTY));
                    return self.adopt(work).map(|()| RequestState::Complete);
                }
            },
            Work::Task(task) => task.result(),
            Work::Access(result) => result().map(Outcome::of),
            Work::Flush(flush) => flush.is_over().then_some(Outcome::EMPTY),
            _ => None,
        };
        Ok(outcome
            .map(|outcome| self.end(place, outcome))
            .map_or(RequestState::Pending, |_| RequestState::Complete))
    }

    /// Lets a send whose bytes are its own go on with no handle.
    pub(crate) fn adopt(&mut self, work: Work) -> Result<()> {
        self.add(Request { is_freed: true, ..Request::new(None, work) }).map(drop)
    }

    /// Takes what a request that is not pending has to give. Unless it `stays`, it is then inactive or gone.
    #[inline(always)]
    pub(super) fn collect(&mut self, handle: &mut Handle, stays: bool) -> Result<Remains> {
        if *handle == REQUEST_NULL {
            return Ok(Remains::Nothing);
        } else if *handle == SENT {
            *handle = if stays { SENT } else { REQUEST_NULL };
            return Ok(Remains::Outcome(Outcome::EMPTY));
        }
        let place = self.place(*handle)?;
        let mut remains = match &self.at(place).work {
            Work::Done(outcome) => Remains::Outcome(outcome.clone()),
            _ => self.collect_other(place, stays)?,
        };
        let request = self.at(place);
        if let Remains::Outcome(Outcome { error: Some(error), .. }) = &mut remains {
            request.comm.iter().for_each(|comm| comm.claim(error));
        }
        if stays {
        } else if request.restart.is_some() {
            request.work = Work::Inactive;
        } else {
            self.slab.discard(place);
            *handle = REQUEST_NULL;
        }
        Ok(remains)
    }

    #[inline(never)]
    fn collect_other(&mut self, place: usize, stays: bool) -> Result<Remains> {
        Ok(match self.at(place).work {
            Work::Unsatisfiable(ref error) => return Err(error.clone()),
            Work::Generalised(own) => Remains::Generalised(own),
            Work::Pair(mut parts) => {
                let is_unsatisfiable = |table: &mut Self, part| {
                    Ok::<_, Error>(table.standing(part, false)? == RequestState::Unsatisfiable)
                };
                if is_unsatisfiable(self, parts[1])? {
                    parts.reverse();
                }
                match (self.collect(&mut parts[0], stays)?, self.collect(&mut parts[1], stays)?) {
                    (failed @ Remains::Outcome(Outcome { error: Some(_), .. }), _) => failed,
                    (_, received) => received,
                }
            }
            _ => Remains::Nothing,
        })
    }

    /// Cancels the receive at `place` unless it has a match. Returns whether none is left there.
    pub(super) fn withdraw_receive(&mut self, place: usize) -> bool {
        !matches!(self.slab.at(place), Some(Request { work: Work::Receive(_), .. }))
            || self.withdraw(place)
    }

    fn withdraw(&mut self, place: usize) -> bool {
        let is_cancelled = match &mut self.at(place).work {
            Work::Send(sending) => sending.cancel(),
            Work::Receive(receiving) => receiving.cancel(),
            other => matches!(other, Work::Unsatisfiable(_)),
        };
        if is_cancelled {
            self.end(place, Outcome { is_cancelled, ..Outcome::EMPTY });
        }
        is_cancelled
    }

    /// Gives a generalised request, which is for the caller to cancel.
    pub(super) fn cancel(&mut self, handle: Handle) -> Result<Option<Generalised>> {
        if handle == SENT {
            return Ok(None);
        }
        let place = self.place(handle)?;
        match self.at(place).work {
            Work::Generalised(own) => return Ok(Some(own)),
            Work::Pair(parts) => {
                parts.into_iter().try_for_each(|part| self.cancel(part).map(drop))?
            }
            _ => _ = self.withdraw(place),
        }
        Ok(None)
    }

    /// Gives a generalised request that is complete, which is for the caller to free.
    pub(super) fn free(&mut self, handle: Handle) -> Result<Option<Generalised>> {
        if handle == SENT {
            return Ok(None);
        }
        let place = self.place(handle)?;
        let request = self.at(place);
        request.is_freed = true;
        match request.work {
            Work::Send(_) | Work::Receive(_) => self.slab.invalidate(place),
            // The program completes it by a copy of its handle.
            Work::Generalised(own) if !own.is_complete => {}
            Work::Generalised(own) => return Ok(self.slab.remove(place).map(|_| own)),
            Work::Pair(parts) => {
                self.slab.remove(place);
                parts.into_iter().try_for_each(|part| self.free(part).map(drop))?;
            }
            _ => _ = self.slab.remove(place),
        }
        Ok(None)
    }

    /// Gives it back if it has been freed.
    pub(super) fn complete_generalised(&mut self, handle: Handle) -> Result<Option<Generalised>> {
        match self.find(handle)? {
            Request { work: Work::Generalised(own), is_freed, .. } if !own.is_complete => {
                own.is_complete = true;
                if *is_freed { self.free(handle) } else { Ok(None) }
            }
            _ => {
                Err(Error::new(ERR_REQUEST, "the request is complete, or is not a generalised one"))
            }
        }
    }
}
