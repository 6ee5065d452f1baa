//! What leads where, as it is now.
//!
//! An item is always at a *place*: before a stage, before a fork, or held in a channel. An output with several channels
//! is a *fork*. The item goes on along one of them, and the others, its *twins*, each get a new item.

use super::graph::{Edge, Kind};
use super::problem::Fault;
use super::{Flow, MOST, Problem, each, has};

/// A stage's place is its index, a fork's is `FORK` plus its channel, and a channel's `HELD` plus its index.
pub(super) const FORK: usize = MOST;
pub(super) const HELD: usize = 2 * MOST;
pub(super) const PLACES: usize = 3 * MOST;

#[derive(Clone)]
pub(super) struct Wiring<'a> {
    pub(super) flow: &'a Flow,
    edges: heapless::Vec<Edge, MOST>,
    /// The channels that are disconnected.
    pub(super) cut: u32,
    /// The channel by which items leave each output.
    outlets: [[Option<u8>; 2]; MOST],
    pub(super) twins: [u32; MOST],
    /// The places that take items in order: forks, and stages that keep state.
    pub(super) gates: u64,
    /// The places to which an item may yet come from each, that one included. Past a cut that is all.
    pub(super) reach: [u128; PLACES],
    /// The channels along which a trip may go on.
    pub(super) direct: u32,
}

impl<'a> Wiring<'a> {
    pub(super) fn new(flow: &'a Flow) -> Result<Self, Fault> {
        let gates = flow.set(|node| node.keeps_state && node.kind != Kind::Source).into();
        let (edges, outlets, twins, reach) =
            (flow.channels.clone(), [[None; 2]; _], [0; _], [0; _]);
        let mut this = Self { flow, edges, cut: 0, outlets, twins, gates, reach, direct: 0 };
        for (stage, node) in flow.stages.iter().enumerate() {
            let ports = match node.kind {
                Kind::Sink => 0,
                Kind::Branch => 2,
                _ => 1,
            };
            for port in 0..ports {
                let all = this.channels(|edge| (edge.from, edge.port) == (stage as u8, port));
                let main =
                    each(all).find(|&channel| this.is_in_cycle(channel)).or(each(all).next());
                let main = main.ok_or(Problem::LooseEnd.of(stage))?;
                this.outlets[stage][usize::from(port)] = Some(main as u8);
                this.twins[main] = all & !(1 << main);
                this.gates |= u64::from(this.twins[main] != 0) << (FORK + main);
            }
        }
        this.survey()
    }

    /// With `channel` led to a stage, or with `None` cut.
    pub(super) fn changed(&self, channel: usize, to: Option<usize>) -> Result<Self, Fault> {
        let (mut this, from) = (self.clone(), self.from(channel));
        this.cut = this.cut & !(1 << channel) | u32::from(to.is_none()) << channel;
        this.edges[channel].to = to.unwrap_or(self.to(channel)) as u8;
        if !self.fits(channel, this.to(channel)) {
            return Err(Problem::WrongType.of(from));
        }
        this.survey()
    }

    pub(super) fn fits(&self, channel: usize, stage: usize) -> bool {
        let [old, new] = [self.to(channel), stage].map(|stage| &self.flow.stages[stage]);
        old.takes == new.takes && new.kind != Kind::Source
    }

    pub(super) fn len(&self) -> usize {
        self.edges.len()
    }

    pub(super) fn from(&self, channel: usize) -> usize {
        self.edges[channel].from.into()
    }

    #[inline]
    pub(super) fn to(&self, channel: usize) -> usize {
        self.edges[channel].to.into()
    }

    #[inline]
    pub(super) fn outlet(&self, stage: usize, port: usize) -> Option<usize> {
        self.outlets[stage].get(port).copied().flatten().map(usize::from)
    }

    fn channels(&self, holds: impl Fn(&Edge) -> bool) -> u32 {
        self.edges.iter().rev().fold(0, |set, edge| set << 1 | u32::from(holds(edge)))
    }

    pub(super) fn outputs(&self, stage: usize) -> u32 {
        self.channels(|edge| usize::from(edge.from) == stage)
    }

    pub(super) fn inputs(&self, stage: usize) -> u32 {
        self.channels(|edge| usize::from(edge.to) == stage)
    }

    /// `stage` and all after it, as if no channel were cut.
    fn downstream(&self, stage: usize) -> u32 {
        let step = |set: u32, edge: &Edge| set | (set >> edge.from & 1) << edge.to;
        self.edges.iter().fold(1 << stage, |set, _| self.edges.iter().fold(set, step))
    }

    fn is_in_cycle(&self, channel: usize) -> bool {
        has(self.downstream(self.to(channel)), self.from(channel))
    }

    fn check(&self, channel: usize) -> Result<(), Problem> {
        let (from, to) = (self.from(channel), self.to(channel));
        if (self.outputs(from) & self.inputs(to)).count_ones() > 1 {
            Err(Problem::Twice)
        } else if self.downstream(from) & self.flow.set(|node| node.kind == Kind::Sink) == 0 {
            Err(Problem::NoWayOut)
        } else if each(self.twins[channel]).any(|twin| self.is_in_cycle(twin)) {
            Err(Problem::Multiplies)
        } else {
            Ok(())
        }
    }

    /// A trip passes only what can neither drop, fork nor remember an item. It goes only to later stages, which is what
    /// keeps ranks from waiting for each other in a circle, and to none with another input, which it could starve.
    fn is_direct(&self, channel: usize) -> bool {
        let (from, to, stages) = (self.from(channel), self.to(channel), &self.flow.stages);
        stages[from].kind == Kind::Plain
            && !(stages[from].keeps_state || stages[to].keeps_state || has(self.cut, channel))
            && from < to
            && [self.outputs(from), self.inputs(to)] == [1 << channel; 2]
    }

    fn survey(mut self) -> Result<Self, Fault> {
        let mut next = [0u128; PLACES];
        self.direct = 0;
        for channel in 0..self.len() {
            let from = self.from(channel);
            self.check(channel).map_err(|problem| problem.of(from))?;
            self.direct |= u32::from(self.is_direct(channel)) << channel;
            next[from] |=
                1 << (HELD + channel) | u128::from(self.twins[channel] != 0) << (FORK + channel);
            next[FORK + channel] = u128::from(self.twins[channel] | 1 << channel) << HELD;
            next[HELD + channel] =
                if has(self.cut, channel) { (1 << PLACES) - 1 } else { 1 << self.to(channel) };
        }
        for (place, reach) in self.reach.iter_mut().enumerate() {
            let mut new = 1 << place;
            *reach = 0;
            while new != 0 {
                *reach |= new;
                new = each(new).fold(0, |set, place| set | next[place]) & !*reach;
            }
        }
        Ok(self)
    }
}
