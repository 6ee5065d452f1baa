//! One run of a job: its engines and its ranks, and what each step does to them.

use std::cell::{Ref, RefCell};
use std::time::Duration;

use convoke_core::internals::{Endpoint, Intent, Machine, Ticket, Wanted};
use convoke_core::transport::{Config, Engine, FixedScratch, Guard, Local, Profile};
use convoke_core::{Error, Instant, Key, Rank, Result, Tag};
use convoke_heap::{HeapScratch, HeapStorage, Limits};

use super::causes::{listen, remember};
use super::fiber::{Fiber, Stack};
use super::forks::{Rules, next_look};
use super::proxy::Proxy;
use super::state::{Activity, Effects, Kind, Mishap, Setback, Spent, Stage, State};
use super::step::{Action, Fork, Id, Ranks, Scope, Step};
use super::trace::Event;
use super::waiting::Alarm;
use super::wires::{Wire, Wires};

/// An engine looks into a long wait at every second tick, four times a second.
const TICKS: [Duration; 2] = [Duration::from_millis(250); 2];

/// Runs the program on one rank. It gives nothing if the run ends first.
pub(super) type Program<'a> = &'a dyn Fn(&Proxy<'_>) -> Option<Result<(), String>>;

/// Which sends the engines buffer. They must know when a send starts, so a run that decides to
/// buffer one is begun again.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Buffering {
    Only(Vec<Id>),
    /// All that there is room for, and those are complete at once. This is the run of a job on a
    /// fast and idle machine, so its timers also end in order, however many deadlines that takes.
    All,
}

impl Buffering {
    /// What a run needs that takes these `steps`.
    pub(super) fn of(steps: impl Iterator<Item = Step>) -> Self {
        Self::Only(
            steps.filter(|step| step.action == Action::Buffer).map(|step| step.own).collect(),
        )
    }

    pub(super) fn covers(&self, send: Id) -> bool {
        match self {
            Self::Only(sends) => sends.contains(&send),
            Self::All => true,
        }
    }
}

/// The memory of a job's ranks, which one run after another uses.
pub(super) struct Bench {
    profile: Profile,
    operations: usize,
    seats: Vec<(HeapStorage, HeapScratch, Alarm)>,
    stacks: Vec<Stack>,
}

type Node<'a> = Local<Wire<'a>, &'a mut HeapStorage, FixedScratch<0, 0>>;

impl Bench {
    pub(super) fn new(ranks: usize, mut limits: Limits, profile: Profile) -> Self {
        limits.connections = ranks;
        let seat = |_| (HeapStorage::new(&limits, ranks), HeapScratch::new(&limits), Alarm::new());
        let stacks = (0..ranks).map(|_| Stack::new()).collect();
        Self {
            profile,
            operations: limits.operations,
            seats: (0..ranks).map(seat).collect(),
            stacks,
        }
    }

    pub(super) fn ranks(&self) -> usize {
        self.seats.len()
    }

    /// Sets up a job, and lets `steer` take its steps.
    pub(super) fn run<R>(
        &mut self,
        program: Program<'_>,
        buffering: &Buffering,
        steer: impl FnOnce(&mut Run<'_>) -> R,
    ) -> R {
        let (ranks, profile, operations) = (self.seats.len(), self.profile, self.operations);
        let (wires, state) = (&RefCell::new(Wires::new(ranks)), &RefCell::new(State::new(ranks)));
        let (mut nodes, mut seats) = (Vec::new(), Vec::new());
        for (rank, (storage, scratch, alarm)) in self.seats.iter_mut().enumerate() {
            let mut config = Config::new(Rank(rank as u32), ranks as u32, Key::new([0; 32]), 0);
            (config.liveness, config.profile) = (None, Some(profile));
            let mut engine =
                Engine::new(config, Wire { wires, rank, channels: Vec::new() }, storage)
                    .unwrap_or_else(|error| panic!("cannot check with these limits: {error}"));
            for peer in (0..ranks).filter(|&peer| peer != rank) {
                let channel = engine.machine().connect_directly(Rank(peer as u32));
                engine.link().channels.push((peer, channel));
            }
            nodes.push(Local::new(engine, FixedScratch::default()));
            alarm.take();
            seats.push((&*scratch, &*alarm));
        }
        let fiber = |(rank, stack)| {
            let (engine, (scratch, alarm)): (&Node<'_>, (&HeapScratch, _)) =
                (&nodes[rank], seats[rank]);
            Fiber::new(stack, move |pause| {
                Proxy { rank, state, engine, scratch, operations, buffering, alarm, pause }
                    .live(program);
            })
        };
        let fibers = self.stacks.iter_mut().enumerate().map(fiber).collect();
        let alarms = seats.iter().map(|seat| seat.1).collect();
        let engines = nodes.iter().map(|node| node as &dyn Served).collect();
        steer(&mut Run { state, wires, buffering, engines, alarms, fibers })
    }
}

/// A node, without the lifetimes in its type.
trait Served: Endpoint {
    /// Reads and writes until there is no more to do.
    fn serve(&self);
}

impl Served for Node<'_> {
    fn serve(&self) {
        self.service();
        while self.with_engine(|engine| engine.poll_at() == Instant::ZERO) {
            self.service();
        }
    }
}

pub(super) struct Run<'a> {
    state: &'a RefCell<State>,
    pub(super) wires: &'a RefCell<Wires>,
    buffering: &'a Buffering,
    engines: Vec<&'a dyn Served>,
    alarms: Vec<&'a Alarm>,
    fibers: Vec<Fiber<'a>>,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.state.borrow_mut().is_over = true;
        self.fibers.iter_mut().for_each(Fiber::resume);
    }
}

impl Run<'_> {
    pub(super) fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    fn engine<R>(&self, rank: usize, action: impl FnMut(&mut Machine<'_>) -> R) -> R {
        (self.engines[rank] as &dyn Endpoint).engine(action)
    }

    pub(super) fn forks(&self, budget: Spent, victims: Ranks) -> Vec<Fork> {
        let is_punctual = *self.buffering == Buffering::All;
        let budget = if is_punctual { Spent::default() } else { budget };
        let may_buffer =
            &|outgoing: &_| !is_punctual && self.engine(0, |machine| machine.may_buffer(outgoing));
        self.state().forks(&Rules { budget, is_punctual, victims, may_buffer })
    }

    /// Whether a rank that waits could go on by buffering.
    pub(super) fn can_buffer(&self) -> bool {
        let forks = self.forks(Spent::default(), Ranks::NONE);
        forks.iter().flat_map(|fork| &fork.steps).any(|step| step.action == Action::Buffer)
    }

    /// What the end of a real job would report, once every rank has returned.
    pub(super) fn leftovers(&self) -> Result<()> {
        (0..self.engines.len())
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

    /// Takes a step of a fork with that `scope`, which has that `place` in the search's stack,
    /// and lets all happen that follows from it alone.
    pub(super) fn take(&mut self, step: Step, scope: Scope, place: usize) -> Effects {
        let rank = step.own.rank;
        {
            let state = &mut *self.state.borrow_mut();
            listen(state, step, scope, place);
            remember(state, step, scope, place);
            state.has_ticked = step.action == Action::Tick;
            self.apply(state, step, place);
        }
        match step.action {
            Action::Hang => {}
            Action::Tick => TICKS.into_iter().for_each(|tick| {
                let now = self.wires.borrow().now + tick;
                self.wires.borrow_mut().now = now;
                self.settle(Ranks::ALL);
            }),
            _ => {
                self.fibers[rank].resume();
                self.settle(Ranks::only(rank));
            }
        }
        std::mem::take(&mut self.state.borrow_mut().effects)
    }

    /// Moves bytes and polls ranks until nothing moves, beginning with the `stirred` ones.
    fn settle(&mut self, mut stirred: Ranks) {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) && self.state().mishap.is_none() {
            for rank in 0..self.fibers.len() {
                if stirred.has(rank) || self.wires.borrow().has_news(rank) {
                    self.engines[rank].serve();
                    (stirred, has_moved) = (stirred.without(rank), true);
                }
                let activity = self.state().members[rank].activity;
                if matches!(activity, Activity::Waiting | Activity::Testing)
                    && self.alarms[rank].take()
                {
                    self.fibers[rank].resume();
                    stirred |= Ranks::only(rank);
                    has_moved = true;
                }
            }
        }
    }

    fn apply(&self, state: &mut State, Step { action, own, other }: Step, place: usize) {
        let mut release = |outcome| {
            let operation = state.get_mut(own);
            operation.stage = Stage::Released;
            operation.outcome = Option::or(outcome, operation.outcome);
        };
        match action {
            Action::Begin | Action::Withdraw | Action::Tick | Action::Hang => {}
            Action::Bind | Action::Spoil => self.bind(state, own, other.rank, Some(other)),
            Action::Take => {
                self.bind(state, own, other.rank, Some(other));
                state.get_mut(own).stage = Stage::Released;
            }
            Action::Notice => {
                self.bind(state, own, other.rank, None);
                state.get_mut(own).stage = Stage::Released;
            }
            Action::Despair => release(Some(Err(Error::NoSender))),
            Action::End => release(None),
            Action::Buffer | Action::Pardon => {
                if state.get(own).outcome.is_none() {
                    state.mishap = Some(Mishap::Impossible);
                }
                let send = state.get_mut(own);
                (send.stage, send.outcome) = (Stage::Released, Some(Ok(None)));
                state.events.push(Event::Buffered(own));
            }
            Action::Fire | Action::Miss => {
                release(Some(Ok(None)));
                spend(state, action, own, place);
            }
            Action::Lapse => {
                state.members[own.rank].has_lapsed = true;
                spend(state, action, own, place);
            }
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
        if matches!(action, Action::Bind | Action::Spoil) && state.get(other).stage != Stage::Gone {
            state.effects.disturbs |= Ranks::only(other.rank);
        }
    }

    /// Tells the engine of a held operation, as one for `source` alone.
    fn bind(&self, state: &mut State, own: Id, source: usize, message: Option<Id>) {
        let Some((&wanted, intent)) = state.get(own).wanted() else { return };
        let narrowed = Wanted { from: Some(Rank(source as u32)), ..wanted };
        let intent = if intent == Intent::Peek { Intent::Probe } else { intent };
        let entry = self.engine(own.rank, |machine| machine.post(&narrowed, intent));
        let send = message.map(|message| state.get(message));
        let takes = entry.is_ok()
            && intent == Intent::Receive
            && send
                .and_then(|send| send.outgoing())
                .is_some_and(|o| wanted.envelope.has_room_for(&o.envelope));
        let is_streaming = takes
            && send.is_some_and(|send| {
                send.stage != Stage::Gone && send.transfer().is_some_and(|t| t.envelope().len > 0)
            });
        let fails = send.is_none_or(|send| takes && send.outcome.is_none());
        if wanted.from.is_none() && fails && state.members[source].activity.is_lost() {
            state.members[own.rank].reported |= Ranks::only(source);
        }
        message.into_iter().for_each(|message| state.get_mut(message).is_matched = takes);
        let operation = state.get_mut(own);
        (operation.stage, operation.message, operation.is_matched) = (Stage::Bound, message, takes);
        operation.is_streaming = is_streaming;
        match entry {
            Ok(entry) => operation.ticket = Ticket::Started(entry),
            Err(error) => operation.outcome = Some(Err(error)),
        }
    }
}

/// Counts a miss or a timeout against what the rank waits for, and moves its clock on.
fn spend(state: &mut State, action: Action, own: Id, place: usize) {
    let member = &mut state.members[own.rank];
    if action == Action::Fire {
        let timer = &member.operations[own.serial];
        if let Kind::Timer(at) = timer.kind {
            member.clock = member.clock.max(at);
        }
        if !timer.is_racing && member.awaited <= 1 {
            return;
        }
    } else {
        (member.clock, member.idleness) = (next_look(member), member.idleness + 1);
    }
    let is_missed = |&(serial, _): &(usize, _)| action != Action::Miss || serial == own.serial;
    let missed: Vec<_> =
        member.attended().filter(is_missed).map(|(at, o)| (at, o.selector())).collect();
    let is_timeout = action == Action::Fire;
    member.setbacks.extend(missed.iter().map(|&(_, selector)| Setback {
        selector,
        is_timeout,
        place,
    }));
    let transfer = missed.iter().find(|(_, selector)| selector.is_some());
    let subject = transfer.map(|&(serial, _)| Id { serial, ..own });
    state.events.extend(subject.map(|subject| Event::Missed(action, subject)));
}
