//! One run of a job: its engines and its ranks, and what each step does to them.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use convoke_core::endpoint::{Handle, Intent, Wanted};
use convoke_core::internals::{Executor, Lines, Machine, Tables};
use convoke_core::transport::{Config, Engine, FixedScratch, Guard, Local, Profile, Storage};
use convoke_core::{Error, Instant, Key, Rank, Result, Tag};
use convoke_fiber::{Fibers, Stacks};
use convoke_heap::{HeapScratch, HeapStorage, Limits};

use super::causes::{listen, remember};
use super::forks::{Bounds, Offer, Rules};
use super::proxy::Proxy;
use super::setup::{Buffering, Setup, digest};
use super::state::{Abort, Activity, Effects, OperationStage, State};
use super::step::{Action, Id, Ranks, Scope, Step};
use super::trace::Event;
use super::waiting::Alarm;
use super::wires::{Wire, Wires};

/// An engine looks into a long wait at every second tick, four times a second.
const TICKS: [Duration; 2] = [Duration::from_millis(250); 2];

/// Runs the program on one rank. It gives nothing if the run ends first.
pub(super) type Program<'a> = &'a dyn Fn(&Rc<Proxy>) -> Option<Result<(), String>>;

/// The memory of a job's ranks, which one run after another uses.
pub(super) struct JobMemory {
    profile: Profile,
    limits: Limits,
    per_rank: Vec<(StorageSlot, Rc<HeapScratch>, Rc<Alarm>)>,
    stacks: Stacks,
}

type StorageSlot = Rc<Cell<Option<HeapStorage>>>;

/// Storage that goes back to its slot.
pub(super) struct BorrowedStorage(Option<HeapStorage>, StorageSlot);

impl BorrowedStorage {
    fn storage(&mut self) -> &mut HeapStorage {
        self.0.as_mut().expect("it is given back only when dropped")
    }
}

impl Storage for BorrowedStorage {
    fn tables(&mut self) -> Tables<'_> {
        self.storage().tables()
    }

    fn grow(&mut self) {
        self.storage().grow();
    }

    fn grow_communicators(&mut self) {
        self.storage().grow_communicators();
    }
}

impl Drop for BorrowedStorage {
    fn drop(&mut self) {
        self.1.set(self.0.take());
    }
}

pub(super) type Node = Local<Wire, BorrowedStorage, FixedScratch<0, 0>>;

impl JobMemory {
    pub(super) fn new(ranks: usize, mut limits: Limits, profile: Profile) -> Self {
        limits.connections = ranks;
        let of_rank =
            |_| (StorageSlot::default(), Rc::new(HeapScratch::new(&limits)), Rc::new(Alarm::new()));
        Self {
            profile,
            limits,
            per_rank: (0..ranks).map(of_rank).collect(),
            stacks: Stacks::default(),
        }
    }

    /// Sets up a job, and lets `steer` take its steps.
    pub(super) fn run<R>(
        &mut self,
        program: Program<'_>,
        setup: Setup,
        steer: impl FnOnce(&mut Run<'_>) -> R,
    ) -> R {
        Lines::take();
        let (ranks, profile, limits) = (self.per_rank.len(), self.profile, &self.limits);
        let (wires, state) = (
            &Rc::new(RefCell::new(Wires::new(ranks))),
            &Rc::new(RefCell::new(State::new(ranks, setup))),
        );
        let proxy = |(rank, (slot, scratch, alarm)): (
            usize,
            &(StorageSlot, Rc<HeapScratch>, Rc<Alarm>),
        )| {
            let mut config = Config::new(Rank(rank as u32), ranks as u32, Key::new([0; 32]), 0);
            (config.liveness, config.profile) = (None, Some(profile));
            let storage = BorrowedStorage(
                slot.take().or_else(|| Some(HeapStorage::new(limits, ranks))),
                slot.clone(),
            );
            let mut engine = Engine::new(
                config,
                Wire { wires: wires.clone(), rank, channels: Vec::new() },
                storage,
            )
            .unwrap_or_else(|error| panic!("cannot check with these limits: {error}"));
            for peer in (0..ranks).filter(|&peer| peer != rank) {
                let channel = engine.machine().connect_directly(Rank(peer as u32));
                engine.link().channels.push((peer, channel));
            }
            alarm.take();
            Rc::new(Proxy {
                rank,
                state: state.clone(),
                engine: Local::new(engine, FixedScratch::default()),
                scratch: scratch.clone(),
                executor: Executor::new(alarm.waker.clone()),
                operations: limits.operations,
                alarm: alarm.clone(),
            })
        };
        let proxies: &Vec<_> = &self.per_rank.iter().enumerate().map(proxy).collect();
        let bodies = proxies.iter().map(|proxy| move || proxy.live(program));
        let outcome =
            self.stacks.scope(bodies, |fibers| steer(&mut Run { state, wires, proxies, fibers }));
        outcome.expect("there is address space for the ranks' stacks")
    }
}

/// Reads and writes until there is no more to do.
fn serve(node: &Node) {
    node.service();
    while node.with_engine(|engine| engine.poll_at() == Instant::ZERO) {
        node.service();
    }
}

pub(super) struct Run<'a> {
    state: &'a RefCell<State>,
    pub(super) wires: &'a RefCell<Wires>,
    proxies: &'a [Rc<Proxy>],
    fibers: Fibers<'a>,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.state.borrow_mut().is_over = true;
        self.fibers.resume_all();
    }
}

impl Run<'_> {
    pub(super) fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    fn engine<R>(&self, rank: usize, action: impl FnOnce(&mut Machine<'_>) -> R) -> R {
        self.proxies[rank].engine.with_engine(|engine| action(&mut engine.machine()))
    }

    pub(super) fn offer(&self, rules: Rules) -> Offer {
        let state = self.state();
        let is_punctual = state.setup.buffering == Buffering::All;
        let none = Bounds { misses: Some(0), timeouts: Some(0) };
        let rules = if is_punctual { Rules { bounds: none, is_punctual, ..rules } } else { rules };
        state.offer(&rules, &|outgoing| {
            !is_punctual && self.engine(0, |machine| machine.may_buffer(outgoing))
        })
    }

    /// Whether a rank that waits could go on by buffering.
    pub(super) fn can_buffer(&self) -> bool {
        self.offer(Rules::default()).steps().any(|(step, _)| step.action == Action::Buffer)
    }

    /// From now on, no rank counts as having idled more than another.
    pub(super) fn reset_idling(&mut self) {
        self.state.borrow_mut().reset_idling();
    }

    /// What the end of a real job would report, once every rank has returned.
    pub(super) fn leftovers(&self) -> Result<()> {
        self.state().unreported_loss().map_or(Ok(()), Err)?;
        (0..self.proxies.len())
            .try_for_each(|rank| self.engine(rank, |machine| machine.check_leftovers()))?;
        // These were buffered just before their receiver ended.
        let state = self.state();
        let mail = state.members.iter().flat_map(|member| &member.mail);
        let mut sent = mail.filter_map(|&id| Some((id, state.get(id).outgoing()?)));
        sent.find(|(id, _)| state.get(*id).collective().is_none()).map_or(
            Ok(()),
            |(id, outgoing)| {
                let (from, tag) = (Rank(id.rank as u32), Tag(outgoing.envelope.tag));
                Err(Error::Unreceived { from, to: outgoing.to, tag })
            },
        )
    }

    /// Takes a step of a fork with that `scope`, which has that `place` in the run,
    /// and lets all happen that follows from it alone.
    pub(super) fn take(&mut self, step: Step, scope: Scope, place: usize) -> Effects {
        let rank = step.own.rank;
        {
            let state = &mut *self.state.borrow_mut();
            listen(state, step, scope, place);
            remember(state, step, scope, place);
            if step.is_idle() {
                state.idle(step, place);
            } else if step.action != Action::Hang {
                state.reset_idling();
            }
            state.has_ticked |= step.action == Action::Tick;
            self.apply(state, step, scope);
        }
        match step.action {
            Action::Hang => {}
            Action::Tick => TICKS.into_iter().for_each(|tick| {
                let now = self.wires.borrow().now + tick;
                self.wires.borrow_mut().now = now;
                self.settle(Ranks::ALL);
            }),
            _ => {
                self.fibers.resume(rank);
                self.settle(Ranks::only(rank));
            }
        }
        std::mem::take(&mut self.state.borrow_mut().effects)
    }

    /// Moves bytes and polls ranks until nothing moves, beginning with the `runnable` ones.
    fn settle(&mut self, mut runnable: Ranks) {
        let (mut has_moved, mut served) = (true, Ranks::NONE);
        while std::mem::take(&mut has_moved) && self.state().abort.is_none() {
            for rank in 0..self.proxies.len() {
                if runnable.has(rank) || self.wires.borrow().has_news(rank) {
                    serve(&self.proxies[rank].engine);
                    (runnable, has_moved) = (runnable.without(rank), true);
                    served |= Ranks::only(rank);
                }
                let activity = self.state().members[rank].activity;
                if matches!(activity, Activity::Waiting | Activity::Testing)
                    && self.proxies[rank].alarm.take()
                {
                    self.fibers.resume(rank);
                    runnable |= Ranks::only(rank);
                    has_moved = true;
                }
            }
            if !has_moved {
                // What is not polled by now will not be before the next step.
                let ranks = (0..self.proxies.len()).filter(|&rank| served.has(rank));
                runnable =
                    Ranks::of(ranks.filter(|&rank| self.engine(rank, |it| it.pass_unpolled())));
                has_moved = runnable != Ranks::NONE;
            }
        }
    }

    fn apply(&self, state: &mut State, step: Step, scope: Scope) {
        let Step { action, own, other } = step;
        if let Some(operation) = state.members[own.rank].operations.get_mut(own.serial)
            && !matches!(action, Action::Lapse | Action::Crash | Action::Tick | Action::Hang)
        {
            operation.is_ordered = scope != Scope::Operation;
            if !step.is_idle() {
                state.note_move(own);
            }
        }
        if scope == Scope::Rank {
            state.overtake(step);
        }
        let mut release = |outcome| {
            let operation = state.get_mut(own);
            operation.stage = OperationStage::Released;
            operation.outcome = Option::or(outcome, operation.outcome);
        };
        match action {
            Action::Begin | Action::Withdraw | Action::Tick | Action::Hang => {}
            Action::Bind | Action::Spoil => self.bind(state, own, other.rank, Some(other)),
            Action::Lose => {
                if state.get(own).stage == OperationStage::Held {
                    self.bind(state, own, other.rank, Some(other));
                }
                (state.get_mut(other).is_lost, state.has_lost_message) = (true, true);
            }
            Action::Advance => {
                if state.get(own).stage == OperationStage::Held {
                    self.bind(state, own, other.rank, Some(other));
                }
                state.get_mut(own).stage = OperationStage::Running;
            }
            Action::Take => {
                self.bind(state, own, other.rank, Some(other));
                state.get_mut(own).stage = OperationStage::Released;
            }
            Action::Notice => {
                self.bind(state, own, other.rank, None);
                state.get_mut(own).stage = OperationStage::Released;
            }
            Action::Despair => release(Some(Err(Error::NoSender))),
            Action::End => release(None),
            Action::Buffer | Action::Pardon => {
                if state.get(own).outcome.is_none() {
                    state.abort = Some(Abort::Impossible);
                }
                let send = state.get_mut(own);
                (send.stage, send.outcome) = (OperationStage::Released, Some(Ok(None)));
                let hash = digest((own.rank, send.outgoing().map(|it| (it.to, it.envelope.len))));
                state.buffered = state.buffered.wrapping_add(hash);
                state.events.push(Event::Buffered(own));
            }
            Action::Perform | Action::Repeat => {
                let waits = state.get(own).is_lock() || scope == Scope::Rank && state.may_lag(own);
                let operation = state.get_mut(own);
                operation.stage =
                    if waits { OperationStage::Running } else { OperationStage::Released };
                operation.is_futile = action == Action::Repeat;
                state.events.extend((action == Action::Perform).then_some(Event::Performed(own)));
            }
            Action::Fire | Action::Miss => release(Some(Ok(None))),
            Action::Lapse => state.members[own.rank].has_lapsed = true,
            Action::Crash => {
                self.wires.borrow_mut().cut_off(own.rank);
                state.effects.disturbs |= Ranks::only(own.rank);
                for (_, operation) in state.members[own.rank].live() {
                    state.effects.disturbs |= operation.dependant();
                }
                state.events.push(Event::Left(own.rank, Activity::Crashed));
                state.end_rank(own.rank, Activity::Crashed);
            }
        }
        // A send that is matched can no longer be buffered, and this does not end it either.
        if matches!(action, Action::Bind | Action::Spoil | Action::Lose)
            && state.get(other).stage != OperationStage::Gone
        {
            state.effects.disturbs |= Ranks::only(other.rank);
        }
    }

    /// Tells the engine of a held operation, as one for `source` alone.
    fn bind(&self, state: &mut State, own: Id, source: usize, message: Option<Id>) {
        let Some((&wanted, intent)) = state.get(own).wanted() else { return };
        if let Some(lost) = message.filter(|&it| state.get(it).is_lost) {
            return state.report_loss(own, lost);
        }
        let narrowed = Wanted { from: Some(Rank(source as u32)), ..wanted };
        let intent = if intent == Intent::TryProbe { Intent::Probe } else { intent };
        let entry = self.engine(own.rank, |machine| machine.post(&narrowed, intent));
        let send = message.map(|message| state.get(message));
        let takes = entry.is_ok()
            && intent == Intent::Receive
            && send.and_then(|send| send.outgoing()).is_some_and(|o| wanted.fits(&o.envelope));
        let fails = send.is_none_or(|send| takes && send.outcome.is_none());
        if wanted.from.is_none() && fails && state.members[source].activity.is_lost() {
            state.members[own.rank].reported |= Ranks::only(source);
        }
        if let Some(message) = message {
            state.get_mut(message).is_matched = takes;
            state.note_move(message);
        }
        let operation = state.get_mut(own);
        (operation.stage, operation.message, operation.is_matched) =
            (OperationStage::Bound, message, takes);
        match entry {
            Ok(entry) => operation.handle = Handle::Started(entry),
            Err(error) => operation.outcome = Some(Err(error)),
        }
    }
}
