//! The waits and the tests.

use std::task::{Poll, Waker};

use convoke_core::internals::AfterPoll;

use super::progress::listen;
use super::table::Remains;
use super::{RequestState, block, catch_up, give_way, notify, with_table};
use crate::abi::{ERR_IN_STATUS, Handle, REQUEST_NULL, SUCCESS, UNDEFINED};
use crate::argument::{Array, Out, Statuses};
use crate::error::{Error, Result};
use crate::p2p::end_burst;
use crate::rank::rank;
use crate::status::Outcome;

/// What a call does with a request that is complete.
#[derive(Clone, Copy, PartialEq)]
enum CompletionMode {
    Wait,
    Test,
    /// It is a test that leaves the request as it is.
    Look,
}

#[inline(always)]
fn collect(
    handle: &mut Handle,
    mode: CompletionMode,
    mut statuses: Statuses,
    index: usize,
) -> Result<()> {
    match with_table(
        #[inline(always)]
        |table| table.collect(handle, mode == CompletionMode::Look),
    )? {
        Remains::Outcome(outcome) => outcome,
        Remains::Generalised(own) => own.outcome(mode == CompletionMode::Look),
        Remains::Nothing => {
            statuses.at(index).into_iter().for_each(|status| status.error = SUCCESS);
            Outcome::EMPTY
        }
    }
    .tell(statuses, index)
}

/// A send is about to be complete, so the thread may not sleep.
fn stay_awake(waker: &Waker) {
    std::thread::yield_now();
    waker.wake_by_ref();
}

/// Until it is no longer pending.
#[inline]
fn settle(handle: Handle) -> Result<()> {
    if with_table(|table| table.standing(handle, false))? <= RequestState::Complete {
        return Ok(());
    }
    let mut is_awaited = false;
    block(|waker| {
        listen(waker);
        let is_first = !std::mem::replace(&mut is_awaited, true);
        let (standing, has_sends) = with_table(|table| {
            // A receive that waits itself can take its message at once.
            table.poll_request(handle, AfterPoll::Wait)?;
            table.standing(handle, !is_first).map(|standing| (standing, table.sends > 0))
        })?;
        match standing {
            // A send is buffered only after the link has been read, so it needs a second look.
            RequestState::Pending if is_first && has_sends => waker.wake_by_ref(),
            RequestState::Pending => {}
            RequestState::Soon => stay_awake(waker),
            _ => return Poll::Ready(Ok(())),
        }
        Poll::Pending
    })?
}

/// The same for all, each of which is looked at until it is, and then no more.
fn settle_all(mut handles: &[Handle]) -> Result<()> {
    loop {
        handles = with_table(|table| {
            while let [first, rest @ ..] = handles
                && table.standing(*first, false)? <= RequestState::Complete
            {
                handles = rest;
            }
            Ok::<_, Error>(handles)
        })?;
        let Some(first) = handles.split_off_first() else { return Ok(()) };
        settle(*first)?;
    }
}

/// Collects those from the `first` on that end well within a moment, and returns where it has stopped.
fn collect_prompt(handles: &mut [Handle], first: usize, statuses: Statuses) -> usize {
    end_burst();
    let (next, has_polled) = with_table(
        #[inline(always)]
        |table| table.collect_prompt(handles, first, statuses),
    );
    if has_polled {
        notify();
        rank().endpoint().flush();
    }
    next
}

pub(super) fn wait_for(handle: &mut Handle, status: Statuses) -> Result<()> {
    if collect_prompt(std::slice::from_mut(handle), 0, status) == 1 {
        return Ok(());
    }
    settle(*handle)?;
    collect(handle, CompletionMode::Wait, status, 0)
}

/// Waits for a request that the program does not know.
pub(crate) fn outcome(handle: &mut Handle) -> Outcome {
    match settle(*handle).and_then(|()| with_table(|table| table.collect(handle, false))) {
        Ok(Remains::Outcome(outcome)) => outcome,
        other => Outcome::of(other.map(drop)),
    }
}

/// Of several requests.
#[derive(Default)]
struct Survey {
    /// The places of the first so many that are complete.
    complete: Vec<usize>,
    /// How many are not, how many of those never will be, and the last of these.
    incomplete: usize,
    unsatisfiable: (usize, usize),
    has_soon: bool,
}

impl Survey {
    fn of(handles: &[Handle], most: usize, is_awaited: bool) -> Result<Self> {
        let mut survey = Self::default();
        with_table(|table| {
            for (at, handle) in handles.iter().enumerate() {
                let standing = table.standing(*handle, is_awaited)?;
                survey.incomplete += usize::from(standing > RequestState::Complete);
                match standing {
                    RequestState::Complete if survey.complete.len() < most => {
                        survey.complete.push(at)
                    }
                    RequestState::Soon => survey.has_soon = true,
                    RequestState::Unsatisfiable => {
                        survey.unsatisfiable = (survey.unsatisfiable.0 + 1, at)
                    }
                    _ => {}
                }
                if most > 0 && survey.complete.len() == most {
                    break;
                }
            }
            Ok(survey)
        })
    }

    /// Whether one is complete, or none is active.
    fn has_news(&self) -> bool {
        !self.complete.is_empty() || self.incomplete == 0
    }

    /// Looks for the `most` that are complete, or with 0 for whether all are.
    fn take(handles: &[Handle], most: usize, mode: CompletionMode) -> Result<Self> {
        end_burst();
        let mut survey = Self::of(handles, most, false)?;
        if survey.has_news() {
        } else if mode != CompletionMode::Wait {
            catch_up();
            survey = Self::of(handles, most, true)?;
            if !survey.has_news() {
                give_way();
            }
        } else {
            survey = block(|waker| {
                listen(waker);
                let mut survey = Self::of(handles, most, true)?;
                if !survey.has_news() && survey.unsatisfiable.0 == survey.incomplete {
                    // To collect it gives its error.
                    survey.complete.push(survey.unsatisfiable.1);
                } else if survey.has_soon {
                    stay_awake(waker);
                }
                if survey.has_news() { Poll::Ready(Ok::<_, Error>(survey)) } else { Poll::Pending }
            })??;
        }
        Ok(survey)
    }
}

/// Tells the program of the requests at `places`, each with its index in `statuses`.
fn collect_many(
    handles: &mut [Handle],
    places: impl Iterator<Item = (usize, usize)>,
    mut statuses: Statuses,
    mode: CompletionMode,
) -> Result<()> {
    let mut first: Option<Error> = None;
    for (index, at) in places {
        if mode == CompletionMode::Wait {
            settle(handles[at])?;
        }
        let error = collect(&mut handles[at], mode, statuses, index).err();
        if let Some(fatal) = error.as_ref().filter(|error| error.0.ends_job) {
            return Err(fatal.clone());
        }
        // Only a call that fails may write these.
        let earlier = if first.is_none() && error.is_some() { 0 } else { index };
        for own in (earlier..=index).filter(|_| first.is_some() || error.is_some()) {
            let code =
                error.as_ref().filter(|_| own == index).map_or(SUCCESS, |error| error.0.code);
            statuses.at(own).into_iter().for_each(|status| status.error = code);
        }
        first = first.or(error);
    }
    first.map_or(Ok(()), |mut error| {
        error.0.code = ERR_IN_STATUS;
        Err(error)
    })
}

fn all(
    count: usize,
    mut requests: Array<Handle>,
    flag: Out<i32>,
    statuses: Statuses,
    mode: CompletionMode,
) -> Result<()> {
    let handles = requests.open(count)?;
    let are_complete = match mode {
        CompletionMode::Wait => settle_all(handles).map(|()| true)?,
        _ => Survey::take(handles, 0, mode)?.incomplete == 0,
    };
    flag.set(are_complete)?;
    collect_many(handles, (0..if are_complete { count } else { 0 }).enumerate(), statuses, mode)
}

/// Gives the place of one that is complete, and whether there is that or none is active.
fn any(
    handles: &mut [Handle],
    status: Statuses,
    mode: CompletionMode,
    tell: impl FnOnce(i32, bool) -> Result<()>,
) -> Result<()> {
    let survey = Survey::take(handles, 1, mode)?;
    tell(survey.complete.first().map_or(UNDEFINED, |at| *at as i32), survey.has_news())?;
    match survey.complete.first() {
        Some(at) => collect(&mut handles[*at], mode, status, 0),
        None if survey.has_news() => collect(&mut { REQUEST_NULL }, mode, status, 0),
        None => Ok(()),
    }
}

fn some(
    count: usize,
    mut requests: Array<Handle>,
    found: Out<i32>,
    places: Array<i32>,
    statuses: Statuses,
    mode: CompletionMode,
) -> Result<()> {
    let handles = requests.open(count)?;
    catch_up();
    let Survey { complete, incomplete, .. } = Survey::take(handles, usize::MAX, mode)?;
    found.set(if complete.len() + incomplete == 0 { UNDEFINED } else { complete.len() as i32 })?;
    places.write(complete.iter().map(|at| *at as i32))?;
    collect_many(handles, complete.into_iter().enumerate(), statuses, mode)
}

pub(crate) fn wait(request: Out<Handle>, status: Statuses) -> Result<()> {
    wait_for(&mut request.as_array().open(1)?[0], status)
}

pub(crate) fn test(request: Out<Handle>, flag: Out<i32>, status: Statuses) -> Result<()> {
    any(request.as_array().open(1)?, status, CompletionMode::Test, |_, is_over| flag.set(is_over))
}

pub(crate) fn request_get_status(request: Handle, flag: Out<i32>, status: Statuses) -> Result<()> {
    any(&mut [request], status, CompletionMode::Look, |_, is_over| flag.set(is_over))
}

pub(crate) fn waitall(count: usize, mut requests: Array<Handle>, statuses: Statuses) -> Result<()> {
    let handles = requests.open(count)?;
    let mut next = collect_prompt(handles, 0, statuses);
    while next < count {
        settle(handles[next])?;
        match collect_prompt(handles, next, statuses) {
            further if further > next => next = further,
            _ => {
                return collect_many(
                    handles,
                    (next..count).map(|at| (at, at)),
                    statuses,
                    CompletionMode::Wait,
                );
            }
        }
    }
    Ok(())
}

pub(crate) fn testall(
    count: usize,
    requests: Array<Handle>,
    flag: Out<i32>,
    statuses: Statuses,
) -> Result<()> {
    all(count, requests, flag, statuses, CompletionMode::Test)
}

pub(crate) fn request_get_status_all(
    count: usize,
    requests: Array<Handle>,
    flag: Out<i32>,
    statuses: Statuses,
) -> Result<()> {
    all(count, requests, flag, statuses, CompletionMode::Look)
}

pub(crate) fn waitany(
    count: usize,
    mut requests: Array<Handle>,
    place: Out<i32>,
    status: Statuses,
) -> Result<()> {
    any(requests.open(count)?, status, CompletionMode::Wait, |at, _| place.set(at))
}

pub(crate) fn testany(
    count: usize,
    mut requests: Array<Handle>,
    place: Out<i32>,
    flag: Out<i32>,
    status: Statuses,
) -> Result<()> {
    any(requests.open(count)?, status, CompletionMode::Test, |at, is_over| {
        place.set(at).and(flag.set(is_over))
    })
}

pub(crate) fn request_get_status_any(
    count: usize,
    mut requests: Array<Handle>,
    place: Out<i32>,
    flag: Out<i32>,
    status: Statuses,
) -> Result<()> {
    any(requests.open(count)?, status, CompletionMode::Look, |at, is_over| {
        place.set(at).and(flag.set(is_over))
    })
}

pub(crate) fn waitsome(
    count: usize,
    requests: Array<Handle>,
    found: Out<i32>,
    places: Array<i32>,
    statuses: Statuses,
) -> Result<()> {
    some(count, requests, found, places, statuses, CompletionMode::Wait)
}

pub(crate) fn testsome(
    count: usize,
    requests: Array<Handle>,
    found: Out<i32>,
    places: Array<i32>,
    statuses: Statuses,
) -> Result<()> {
    some(count, requests, found, places, statuses, CompletionMode::Test)
}

pub(crate) fn request_get_status_some(
    count: usize,
    requests: Array<Handle>,
    found: Out<i32>,
    places: Array<i32>,
    statuses: Statuses,
) -> Result<()> {
    some(count, requests, found, places, statuses, CompletionMode::Look)
}
