//! A whole network's state as a few words, and the moves from one to the next.
//!
//! A state has a word for each node, then one for each channel, and last the number of mishaps so
//! far. The words number the distinct values seen, and what a node does with an input is worked out
//! once, since it meets the same input in the same state again and again.

use std::rc::Rc;

use convoke_core::Error;
use convoke_core::graph::{Id, Node, Port};
use convoke_core::internals::UNREADABLE;
use convoke_core::internals::{decode_value, with_shape};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::outputs::{Input, Outputs};
use super::{Event, Fault, Member, Mishap, Snapshot, Trial};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Move {
    Deliver {
        end: usize,
    },
    Tick {
        node: usize,
    },
    /// Only where nodes do not halt. Each timer runs out once in a period, at any moment of it, and
    /// the next begins when all have and every message has been taken.
    NextPeriod,
    Inject,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Local<N: Node> {
    node: N,
    links: Vec<N::Link>,
    has_timer: bool,
    stopped: bool,
}

/// In a node's word, beside its `Local`: it has ticked in this period.
const TICKED: u32 = 1 << 31;
/// The channel with nothing in it.
const EMPTY: u32 = 0;
/// In place of a message: the news that a link is lost.
const LOSS: u32 = u32::MAX;

/// A node, its `Local`, and a port and a message or `None` for the timer.
type Cause = (usize, u32, Option<(Port, u32)>);
/// A node's next `Local`, and what it sends to which end.
type Effect = (u32, Rc<[(usize, u32)]>);

pub(super) struct Space<'t, 'n, N: Node> {
    trial: &'t Trial<'n>,
    nodes: usize,
    locals: IndexSet<Local<N>, RandomState>,
    messages: IndexSet<N::Message, RandomState>,
    channels: IndexSet<Vec<u32>, RandomState>,
    /// By channel, and by the message put behind it or `None` for taking the first.
    shifts: HashMap<(u32, Option<u32>), u32>,
    effects: HashMap<Cause, Effect>,
    /// For each end, after how many mishaps it is broken.
    breaks_after: Vec<u32>,
    /// What the channels hold, and the encodings of the messages, which stand in for their heaps.
    bytes: usize,
}

impl<'t, 'n, N: Node> Space<'t, 'n, N> {
    pub(super) fn new(trial: &'t Trial<'n>) -> Self {
        let (network, mut breaks_after) =
            (trial.network, vec![u32::MAX; trial.network.end_count()]);
        for (&mishap, count) in trial.mishaps.iter().zip(1..) {
            for end in network.severed(mishap).into_iter().flat_map(|e| [e, network.opposite(e)]) {
                breaks_after[end] = breaks_after[end].min(count);
            }
        }
        Self {
            trial,
            nodes: network.ids().len(),
            locals: IndexSet::default(),
            messages: IndexSet::default(),
            channels: [Vec::new()].into_iter().collect(),
            shifts: HashMap::default(),
            effects: HashMap::default(),
            breaks_after,
            bytes: 0,
        }
    }

    /// All nodes have started. When each did makes no difference, since none hears anything before.
    pub(super) fn first(&mut self, mut make: impl FnMut(Id) -> N) -> Result<Vec<u32>, Fault> {
        let network = self.trial.network;
        let mut state = vec![EMPTY; self.nodes + network.end_count() + 1];
        for (index, &id) in network.ids().iter().enumerate() {
            let links = vec![N::Link::default(); network.ends::<N>(index).len()];
            let local = Local { node: make(id), links, has_timer: false, stopped: false };
            let effect = self.work_out(index, local, Input::Start)?;
            self.take_effect(&mut state, index, effect);
            state[index] |= if N::HALTS { 0 } else { TICKED };
        }
        Ok(state)
    }

    /// About how many bytes its tables fill.
    pub(super) fn memory(&self) -> usize {
        let degree = self.breaks_after.len().div_ceil(self.nodes);
        let local = size_of::<Local<N>>() + degree * size_of::<N::Link>() + 48;
        let entries = self.channels.len() + self.effects.len() + self.shifts.len();
        let messages = self.messages.len() * (size_of::<N::Message>() + 24);
        self.locals.len() * local + entries * 64 + messages + self.bytes
    }

    fn local(&self, state: &[u32], node: usize) -> &Local<N> {
        &self.locals[(state[node] & !TICKED) as usize]
    }

    fn head(&self, state: &[u32], end: usize) -> Option<u32> {
        self.channels[state[self.nodes + end] as usize].first().copied()
    }

    fn mishaps(&self, state: &[u32]) -> usize {
        state[state.len() - 1] as usize
    }

    pub(super) fn moves(&self, state: &[u32], moves: &mut Vec<Move>) {
        moves.clear();
        for node in 0..self.nodes {
            let local = self.local(state, node);
            for (end, link) in self.trial.network.ends::<N>(node).zip(&local.links) {
                if !local.stopped && state[self.nodes + end] != EMPTY && N::listens(link) {
                    moves.push(Move::Deliver { end });
                }
            }
            if local.has_timer && state[node] & TICKED == 0 {
                moves.push(Move::Tick { node });
            }
        }
        if !N::HALTS && moves.is_empty() {
            moves.push(Move::NextPeriod);
        }
        if self.mishaps(state) < self.trial.mishaps.len() {
            moves.push(Move::Inject);
        }
    }

    pub(super) fn make(&mut self, state: &mut [u32], step: Move) -> Result<(), Fault> {
        let network = self.trial.network;
        let (node, input) = match step {
            Move::Deliver { end } => {
                let message = self.head(state, end).map(|message| (network.port(end), message));
                self.shift(state, end, None);
                (network.owner(end), message)
            }
            Move::Tick { node } => {
                state[node] |= if N::HALTS { 0 } else { TICKED };
                (node, None)
            }
            Move::NextPeriod => {
                state[..self.nodes].iter_mut().for_each(|word| *word &= !TICKED);
                return Ok(());
            }
            Move::Inject => {
                self.inject(state);
                return Ok(());
            }
        };
        let key = (node, state[node] & !TICKED, input);
        let effect = match self.effects.get(&key) {
            Some(effect) => effect.clone(),
            None => {
                let input = match input {
                    None => Input::Tick,
                    Some((port, LOSS)) => Input::Loss(port),
                    Some((port, id)) => Input::Message(port, self.messages[id as usize].clone()),
                };
                let effect = self.work_out(node, self.local(state, node).clone(), input)?;
                self.effects.entry(key).or_insert(effect).clone()
            }
        };
        self.take_effect(state, node, effect);
        Ok(())
    }

    fn work_out(
        &mut self,
        index: usize,
        mut local: Local<N>,
        input: Input<N::Message>,
    ) -> Result<Effect, Fault> {
        let (network, mut outputs) = (self.trial.network, Outputs::new());
        local.has_timer &= !matches!(input, Input::Tick);
        outputs.feed((network, index), (&mut local.node, &mut local.links), input)?;
        local.stopped = outputs.halted;
        local.has_timer = (local.has_timer || outputs.timer.is_some()) && !outputs.halted;
        let address = |(port, message)| {
            let number = self
                .number(message)
                .map_err(|error| Fault::Failed { at: network.ids()[index], error })?;
            Ok((network.opposite(network.end(index, port)), number))
        };
        let sent = outputs.sent.into_iter().map(address).collect::<Result<_, Fault>>()?;
        Ok((self.locals.insert_full(local).0 as u32, sent))
    }

    /// A proof would be idle if the message could not travel between ranks.
    fn number(&mut self, message: N::Message) -> Result<u32, Error> {
        if !self.messages.contains(&message) {
            let bytes = with_shape(&message).and_then(|it| postcard::to_extend(&it, Vec::new()));
            let bytes = bytes.map_err(|_| Error::Encode)?;
            if decode_value(&bytes).as_ref() != Some(&message) {
                return Err(Error::Usage(UNREADABLE));
            }
            self.bytes += bytes.len();
        }
        Ok(self.messages.insert_full(message).0 as u32)
    }

    fn take_effect(&mut self, state: &mut [u32], node: usize, (local, sent): Effect) {
        state[node] = state[node] & TICKED | local;
        for &(end, message) in sent.iter() {
            if self.mishaps(state) < self.breaks_after[end] as usize {
                self.shift(state, end, Some(message));
            }
        }
    }

    fn shift(&mut self, state: &mut [u32], end: usize, message: Option<u32>) {
        let word = &mut state[self.nodes + end];
        *word = *self.shifts.entry((*word, message)).or_insert_with(|| {
            let kept = &self.channels[*word as usize][usize::from(message.is_none())..];
            let next: Vec<_> = kept.iter().copied().chain(message).collect();
            let (bytes, (number, is_new)) =
                (size_of_val(&next[..]), self.channels.insert_full(next));
            self.bytes += if is_new { bytes } else { 0 };
            number as u32
        });
    }

    /// What is on its way to a living node still arrives, and then the news.
    fn inject(&mut self, state: &mut [u32]) {
        let (network, count) = (self.trial.network, self.mishaps(state));
        state[state.len() - 1] += 1;
        if let Mishap::Crash(id) = self.trial.mishaps[count]
            && let Some(node) = network.index(id)
        {
            let dead = Local { has_timer: false, stopped: true, ..self.local(state, node).clone() };
            state[node] = self.locals.insert_full(dead).0 as u32;
        }
        for end in 0..network.end_count() {
            if self.local(state, network.owner(end)).stopped {
                state[self.nodes + end] = EMPTY;
            } else if self.breaks_after[end] as usize == count + 1 && !self.trial.silent {
                self.shift(state, end, Some(LOSS));
            }
        }
    }

    /// Whether the move counts towards an algorithm's cost: in messages, or else in periods.
    pub(super) fn costs(&self, state: &[u32], step: Move) -> bool {
        match step {
            Move::Deliver { end } if N::HALTS => {
                self.head(state, end).is_some_and(|id| !N::is_padding(&self.messages[id as usize]))
            }
            _ => step == Move::NextPeriod,
        }
    }

    pub(super) fn describe(&self, state: &[u32], step: Move) -> String {
        let event = match step {
            Move::Deliver { end } => {
                let (from, to) = self.trial.network.route(end);
                match self.head(state, end).and_then(|id| self.messages.get_index(id as usize)) {
                    Some(message) => Event::Delivery { from, to, message },
                    None => Event::Loss { at: to, neighbour: from },
                }
            }
            Move::Tick { node } => Event::Tick(self.trial.network.ids()[node]),
            Move::NextPeriod => return "a new period begins".into(),
            Move::Inject => Event::Mishap(self.trial.mishaps[self.mishaps(state)]),
        };
        event.to_string()
    }

    /// In a state with no moves, fails unless all have halted and every channel is empty.
    pub(super) fn check_end(&self, state: &[u32]) -> Result<(), Fault> {
        let network = self.trial.network;
        if let Some(node) = (0..self.nodes).find(|&node| !self.local(state, node).stopped) {
            return Err(Fault::Stuck(network.ids()[node]));
        }
        self.undelivered(state).map_or(Ok(()), Err)
    }

    /// A message on its way to a node that has halted.
    pub(super) fn undelivered(&self, state: &[u32]) -> Option<Fault> {
        let network = self.trial.network;
        let is_left = |&end: &usize| {
            state[self.nodes + end] != EMPTY && self.local(state, network.owner(end)).stopped
        };
        let (from, to) =
            network.route((0..network.end_count()).find(is_left).filter(|_| N::HALTS)?);
        Some(Fault::Undelivered { from, to })
    }

    /// All of a state that shows in its snapshot.
    pub(super) fn looks(&self, state: &[u32]) -> Vec<u32> {
        state[..self.nodes].iter().map(|word| word & !TICKED).chain(state.last().copied()).collect()
    }

    pub(super) fn snapshot(&self, state: &[u32]) -> Snapshot<'_, N> {
        let member = |(index, &id)| {
            let Local { node, links, .. } = self.local(state, index);
            Member { id, node, neighbours: self.trial.network.neighbours::<N>(index), links }
        };
        let members = self.trial.network.ids().iter().enumerate().map(member).collect();
        Snapshot { members, mishaps: &self.trial.mishaps[..self.mishaps(state)] }
    }

    pub(super) fn backlog(&self) -> usize {
        self.channels.iter().map(Vec::len).max().unwrap_or(0)
    }
}
