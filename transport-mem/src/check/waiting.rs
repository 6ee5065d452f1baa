//! How a checked rank waits, and how the checker learns what for.
//!
//! Any operation may have been left unpolled, by `test` or `wait_any`. So the program is polled
//! in *rounds*, with all its operations woken, until one round passes in which nothing starts or
//! ends. What it polled then is what it waits for.

use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use convoke_core::endpoint::{Caller, Handle};
use convoke_core::internals::{self, Extension, Inspector};

use super::operations::POLLED_ONCE;
use super::proxy::Proxy;
use super::setup::Refinement;
use super::state::{Abort, Activity, Operation, Polling};
use super::step::Ranks;
use super::trace::Event;
use super::verdict::Fault;

/// A program that is polled this often with no pause will go on so for ever.
const POLLS: u32 = 1_000_000;

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Says that a rank is to be polled.
pub(super) struct Alarm {
    flag: Arc<Flag>,
    pub(super) waker: Waker,
}

impl Alarm {
    pub(super) fn new() -> Self {
        let flag = Arc::new(Flag(false.into()));
        Self { waker: flag.clone().into(), flag }
    }

    pub(super) fn take(&self) -> bool {
        self.flag.0.load(Relaxed) && self.flag.0.swap(false, Relaxed)
    }
}

/// Unwinds a rank that is blocked in the program's own code when its run ends.
struct Ended;

impl Proxy {
    /// Runs a rank's whole life. `program` gives nothing if the run ended first.
    pub(super) fn live(self: &Rc<Self>, program: super::run::Program<'_>) {
        if self.live_state().is_none() {
            return;
        }
        internals::Lines::take();
        let result = panic::catch_unwind(AssertUnwindSafe(|| program(self)));
        self.executor.cancel_all();
        if self.live_state().is_some_and(|state| state.setup.may_crash) && result.is_ok() {
            let mut handle = Handle::Unstarted;
            self.block_on(poll_fn(|cx| self.poll_yield(&mut handle, cx.waker())));
        }
        let (rank, Some(mut state)) = (self.rank, self.live_state()) else { return };
        let (activity, event) = match result {
            Ok(None) => return,
            Ok(Some(Ok(()))) => (Activity::Returned, internals::Event::Drained),
            Ok(Some(Err(error))) => {
                state.error.get_or_insert((rank, error));
                (Activity::Failed, internals::Event::Closed)
            }
            Err(payload) => {
                let summary = format!("rank {rank} panics: {}", super::panic_message(&*payload));
                state.abort.get_or_insert(Abort::Fault(Fault::Panic, summary));
                (Activity::Failed, internals::Event::Closed)
            }
        };
        state.events.push(Event::Left(rank, activity));
        state.end_rank(rank, activity);
        // It only starts to tell the peers. Nothing that the rank would wait for can fail.
        let caller = Caller::new(Waker::noop());
        let _ = self.engine.wait_for(&mut Handle::Unstarted, event, &caller);
    }

    /// Gives nothing if the run ends first.
    pub(super) fn block_on<F: Future>(&self, future: F) -> Option<F::Output> {
        let (mut future, mut output) = (pin!(future), None);
        let mut poll =
            |cx: &mut Context<'_>| future.as_mut().poll(cx).map(|value| output = Some(value));
        self.wait(&mut poll, Activity::Waiting, true);
        output
    }

    pub(super) fn block_within_program(
        &self,
        poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>,
        activity: Activity,
    ) {
        if !self.wait(poll, activity, false) && !std::thread::panicking() {
            panic::resume_unwind(Box::new(Ended));
        }
        self.state.borrow_mut().members[self.rank].has_moved = true;
    }

    /// Returns whether the run goes on.
    fn wait(
        &self,
        poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>,
        activity: Activity,
        is_outermost: bool,
    ) -> bool {
        let (mut polls, mut is_new_round) = (0, true);
        while self.live_state().is_some() {
            if is_new_round {
                self.begin_round();
            }
            self.executor.run();
            if poll(&mut Context::from_waker(&self.alarm.waker)).is_ready() {
                if let Some(mut state) = self.live_state().filter(|_| activity == Activity::Testing)
                {
                    state.note_sight(self.rank);
                }
                return true;
            }
            let Some(mut state) = self.live_state() else { break };
            (polls, is_new_round) = (polls + 1, state.members[self.rank].has_moved);
            if polls == POLLS {
                state.give_up(self.rank, "keeps waking itself, and never waits");
            } else if is_new_round || self.alarm.take() {
                continue;
            } else if state.give_result(self.rank) {
                is_new_round = true;
                continue;
            }
            // A call that blocks keeps its rank from polling what it is joined with.
            let member = &state.members[self.rank];
            let is_left = |it: &Operation| it.round != member.round && it.may_be_ready();
            if is_outermost && member.futures == 0 && member.live().any(|(_, it)| is_left(it)) {
                state.give_up(self.rank, POLLED_ONCE);
            }
            drop(state);
            self.pause(activity);
            if std::mem::take(&mut self.state.borrow_mut().members[self.rank].has_lapsed) {
                let state = &mut *self.state.borrow_mut();
                if state.members[self.rank].history.is_visible {
                    state.note_sight(self.rank);
                }
                return true;
            }
            (polls, is_new_round) = (0, true);
        }
        false
    }

    fn begin_round(&self) {
        let member = &mut self.state.borrow_mut().members[self.rank];
        (member.round, member.polling, member.has_moved) =
            (member.round + 1, Polling::default(), false);
        member.requests.iter_mut().filter_map(|request| request.waker.take()).for_each(Waker::wake);
        for &serial in &member.live {
            member.operations[serial].waker.take().into_iter().for_each(Waker::wake);
        }
        self.alarm.take();
    }

    /// Notes what the rank waits for, and lets the checker go on.
    pub(super) fn pause(&self, activity: Activity) {
        {
            let state = &mut *self.state.borrow_mut();
            let member = &mut state.members[self.rank];
            // A failure can change only what is joined with it in one task.
            let is_joined = |operation: &Operation| {
                member.live().any(|(_, other)| {
                    (other.round, other.owner) == (member.round, operation.owner)
                        && !std::ptr::eq(other, operation)
                        && (other.collective().is_none()
                            || other.collective() != operation.collective())
                })
            };
            let joined = Vec::from_iter(member.live().map(|(_, it)| it.is_joined || is_joined(it)));
            for (&serial, is_joined) in member.live.iter().zip(joined) {
                let operation = &mut member.operations[serial];
                let is_attended = operation.round == member.round;
                if std::mem::replace(&mut operation.is_attended, is_attended) != is_attended {
                    state.effects.disturbs |= operation.dependant();
                    // A send that a probe has matched can no longer be buffered, and does not end either.
                    let reserved = operation.message.filter(|_| operation.is_matched);
                    state.effects.disturbs |= Ranks::of(reserved.map(|message| message.rank));
                }
                operation.is_joined |= is_joined && is_attended;
                operation.is_just_awaited = None;
            }
            let mut open_collectives = std::mem::take(&mut member.open_collectives);
            open_collectives
                .retain(|it| member.live().any(|(_, o)| o.collective() == Some(it.name)));
            (member.open_collectives, member.activity) = (open_collectives, activity);

            let waits = !matches!(activity, Activity::Dropping(_));
            member.requests.iter_mut().for_each(|request| request.has_waited |= waits);
            member.has_branches = member.polling.awaited > 1;
            let is_neglected = member.requests.iter().any(|it| it.round != Some(member.round));
            match activity {
                Activity::Dropping(_) => {}
                _ if is_neglected || member.running.is_some() => {
                    state.refine(Refinement::StepsRace)
                }
                Activity::Testing => member.name_test(),
                _ => state.hold_results(self.rank, &self.alarm.waker),
            }
        }
        // The ranks share a thread, and each one's errors name its own lines.
        let lines = internals::Lines::take();
        convoke_fiber::suspend();
        internals::Lines::take();
        lines.adopt();
    }
}
