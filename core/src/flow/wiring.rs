//! What leads where, as it is now.
//!
//! An item is always at a *place*: before a stage, before a fork, inside a flat map or a join, or held in a channel. An
//! output is a *fork* if it has *twins*: channels that each get a new item for each of its own. That goes on along the
//! *main* channel, or ends there if that has been removed.

use super::graph::{Edge, Kind};
use super::problem::Fault;
use super::{Flow, MOST, Problem, each, has};

/// A stage's place is its index, a fork's is `FORK` plus its outlet, and a channel's `HELD` plus its index. From `INNER`
/// on, a flat map has a place for its bundles, and a join one for each input.
pub(super) const FORK: usize = MOST;
pub(super) const INNER: usize = 2 * MOST;
pub(super) const HELD: usize = 3 * MOST;
pub(super) const PLACES: usize = 4 * MOST;

/// The channels of an output.
#[derive(Clone, Copy, Default)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Outlet {
    pub(super) main: Option<u8>,
    pub(super) twins: u32,
}

impl Outlet {
    #[inline]
    pub(super) fn channels(self) -> u32 {
        self.twins | self.main.map_or(0, |main| 1 << main)
    }
}

/// A change to one channel.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Hash))]
pub(super) enum Edit {
    Cut(usize),
    /// The channel is to be connected, with these ends.
    Lead(usize, Edge),
    Add(Edge),
    Remove(usize),
}

#[derive(Clone)]
pub(super) struct Wiring<'a> {
    pub(super) flow: &'a Flow,
    pub(super) edges: [Edge; MOST],
    /// The channels that there are, and those that are disconnected.
    pub(super) live: u32,
    pub(super) cut: u32,
    /// The channels along which a trip may go on.
    pub(super) direct: u32,
    /// Each has the number of the main channel that it began with.
    pub(super) outlets: [Outlet; MOST],
    outlet_of: [[Option<u8>; 2]; MOST],
    /// The first inner place of each stage that has any, and the stage of each such place.
    inner: [u8; MOST],
    owners: heapless::Vec<u8, MOST>,
    /// The places that take items in order.
    pub(super) gates: u128,
    /// The places to which an item may yet come from each, that one included. Past a cut that is all.
    pub(super) reach: [u128; PLACES],
    /// The places whose queues hold back what a stage makes.
    pub(super) backpressure: [u128; MOST],
    /// Each stage and all after it, as if no channel were cut.
    pub(super) downstream: [u32; MOST],
    /// For each join, the stages whose work could bring it an item, or make room for one.
    pub(super) tied: [u32; MOST],
}

impl<'a> Wiring<'a> {
    pub(super) fn new(flow: &'a Flow) -> Result<Self, Fault> {
        let mut this = Self {
            flow,
            edges: core::array::from_fn(|at| flow.channels.get(at).copied().unwrap_or_default()),
            live: ((1u64 << flow.channels.len()) - 1) as u32,
            cut: 0,
            direct: 0,
            outlets: [Outlet::default(); _],
            outlet_of: [[None; 2]; _],
            inner: [0; _],
            owners: heapless::Vec::new(),
            gates: 0,
            reach: [0; _],
            backpressure: [0; _],
            downstream: [0; _],
            tied: [0; _],
        };
        this.look_downstream();
        for (stage, node) in flow.stages.iter().enumerate() {
            for port in 0..node.kind.outputs() {
                let all = this.channels(|edge| (edge.from, edge.port) == (stage as u8, port));
                let main =
                    each(all).find(|&channel| this.is_in_cycle(channel)).or(each(all).next());
                let main = main.ok_or(Problem::LooseEnd.of(stage))?;
                this.outlet_of[stage][usize::from(port)] = Some(main as u8);
                this.outlets[main] = Outlet { main: Some(main as u8), twins: all & !(1 << main) };
            }
            this.inner[stage] = (INNER + this.owners.len()) as u8;
            for _ in 0..node.kind.inner_places() {
                this.owners.push(stage as u8).or(Err(Problem::TooLarge))?;
            }
        }
        this.survey()
    }

    pub(super) fn edited(&self, edit: Edit) -> Result<Self, Fault> {
        let mut this = self.clone();
        match edit {
            Edit::Cut(channel) => this.cut |= 1 << channel,
            Edit::Lead(channel, edge) => {
                (this.edges[channel], this.cut) = (edge, this.cut & !(1 << channel));
            }
            Edit::Add(edge) => {
                let channel = each(!this.live).next().ok_or(Problem::TooLarge)?;
                (this.edges[channel], this.live) = (edge, this.live | 1 << channel);
                let outlet = this.outlet_for(channel);
                this.outlets[outlet].twins |= 1 << channel;
            }
            Edit::Remove(channel) => {
                let (outlet, others) =
                    (&mut this.outlets[self.outlet_for(channel)], !(1 << channel));
                outlet.main.take_if(|main| usize::from(*main) == channel);
                outlet.twins &= others;
                if outlet.channels() == 0 {
                    return Err(Problem::LastChannel.of(self.from(channel)));
                }
                (this.live, this.cut) = (this.live & others, this.cut & others);
            }
        }
        this.look_downstream();
        this.survey()
    }

    pub(super) fn from(&self, channel: usize) -> usize {
        self.edges[channel].from.into()
    }

    #[inline]
    pub(super) fn to(&self, channel: usize) -> usize {
        self.edges[channel].to.into()
    }

    /// The place that a channel leads to.
    #[inline]
    pub(super) fn end(&self, channel: usize) -> usize {
        let to = self.to(channel);
        match self.flow.stages[to].kind {
            Kind::Join => self.inner(to) + usize::from(self.edges[channel].side),
            _ => to,
        }
    }

    #[inline]
    pub(super) fn inner(&self, stage: usize) -> usize {
        self.inner[stage].into()
    }

    pub(super) fn owner(&self, inner: usize) -> usize {
        self.owners[inner - INNER].into()
    }

    #[inline]
    pub(super) fn outlet(&self, stage: usize, port: usize) -> Option<usize> {
        self.outlet_of[stage].get(port).copied().flatten().map(usize::from)
    }

    fn outlet_for(&self, channel: usize) -> usize {
        self.outlet(self.from(channel), self.edges[channel].port.into()).unwrap_or_default()
    }

    pub(super) fn twins(&self) -> u32 {
        self.outlets.iter().fold(0, |all, outlet| all | outlet.twins)
    }

    pub(super) fn channels(&self, holds: impl Fn(&Edge) -> bool) -> u32 {
        each(self.live).fold(0, |set, at| set | u32::from(holds(&self.edges[at])) << at)
    }

    pub(super) fn outputs(&self, stage: usize) -> u32 {
        self.channels(|edge| usize::from(edge.from) == stage)
    }

    pub(super) fn inputs(&self, stage: usize) -> u32 {
        self.channels(|edge| usize::from(edge.to) == stage)
    }

    /// The channels that lead to one input of a stage.
    pub(super) fn side(&self, stage: usize, side: usize) -> u32 {
        self.channels(|edge| [edge.to, edge.side].map(usize::from) == [stage, side])
    }

    /// The stages from which something may come into `channels`, as if none were cut.
    pub(super) fn upstream(&self, channels: u32) -> u32 {
        let starts = each(channels).fold(0, |set, channel| set | 1 << self.from(channel));
        let stages = 0..self.flow.stages.len();
        stages.fold(0, |set, at| set | u32::from(self.downstream[at] & starts != 0) << at)
    }

    /// The same for places.
    pub(super) fn places_before(&self, channels: u32) -> u128 {
        let stages = self.upstream(channels);
        let channels = channels | self.channels(|edge| has(stages, edge.to.into()));
        let forks = (0..MOST).filter(|&at| self.outlets[at].channels() & channels != 0);
        let inner = (INNER..INNER + self.owners.len()).filter(|&at| has(stages, self.owner(at)));
        let others = forks.map(|outlet| FORK + outlet).chain(inner);
        others.fold(u128::from(channels) << HELD | u128::from(stages), |set, at| set | 1 << at)
    }

    /// The places before and inside `stages`, and those by which their items leave.
    pub(super) fn places_of(&self, stages: u32) -> u128 {
        let channels = self.channels(|edge| has(stages, edge.from.into()));
        let forks = each(channels).map(|channel| FORK + self.outlet_for(channel));
        let inner = (INNER..INNER + self.owners.len()).filter(|&at| has(stages, self.owner(at)));
        let others = forks.chain(inner);
        others.fold(u128::from(channels) << HELD | u128::from(stages), |set, at| set | 1 << at)
    }

    /// The flat maps and joins on only one of the ways from two stages to where those meet.
    pub(super) fn renumbering(&self, one: usize, other: usize) -> u32 {
        let (one, other) = (self.downstream[one], self.downstream[other]);
        let apart = (one ^ other) & self.flow.set(|node| node.kind.inner_places() > 0);
        each(apart).fold(0, |set, at| set | u32::from(self.downstream[at] & one & other != 0) << at)
    }

    /// Whether a source leads to any of `channels`.
    pub(super) fn is_fed(&self, channels: u32) -> bool {
        self.upstream(channels) & self.flow.set(|node| node.kind == Kind::Source) != 0
    }

    fn look_downstream(&mut self) {
        self.downstream = core::array::from_fn(|stage| 1 << stage);
        for _ in each(self.live) {
            for channel in each(self.live) {
                self.downstream[self.from(channel)] |= self.downstream[self.to(channel)];
            }
        }
    }

    fn is_in_cycle(&self, channel: usize) -> bool {
        has(self.downstream[self.to(channel)], self.from(channel))
    }

    fn check(&self, channel: usize) -> Result<(), Problem> {
        let (from, side) = (self.from(channel), self.edges[channel].side.into());
        let kind = self.flow.stages[from].kind;
        if (self.outputs(from) & self.side(self.to(channel), side)).count_ones() > 1 {
            Err(Problem::Twice)
        } else if self.downstream[from] & self.flow.set(|node| node.kind == Kind::Sink) == 0 {
            Err(Problem::NoWayOut)
        } else if self.is_in_cycle(channel) && kind.inner_places() > 0 {
            Err(Problem::InCycle)
        } else if self.is_in_cycle(channel) && has(self.twins(), channel) {
            Err(Problem::Multiplies)
        } else if kind == Kind::Join
            && self.is_fed(self.side(from, 0)) != self.is_fed(self.side(from, 1))
        {
            Err(Problem::OneSided)
        } else {
            Ok(())
        }
    }

    /// A trip passes only what can neither drop, fork nor remember an item. It goes only to later stages, which is what
    /// keeps ranks from waiting for each other in a circle, and to none with another input, which it could starve.
    fn is_direct(&self, channel: usize) -> bool {
        let (from, to, stages) = (self.from(channel), self.to(channel), &self.flow.stages);
        matches!(stages[from].kind, Kind::Plain | Kind::Join)
            && stages[to].kind.inner_places() == 0
            && !(stages[from].keeps_state || stages[to].keeps_state)
            && !has(self.cut | self.twins(), channel)
            && from < to
            && [self.outputs(from), self.inputs(to)] == [1 << channel; 2]
    }

    /// Where a stage's items go first: to its forks, or into its channels.
    fn exits(&self, stage: usize) -> u128 {
        let outlets = (0..2).filter_map(|port| self.outlet(stage, port));
        outlets.fold(0, |set, outlet| match self.outlets[outlet] {
            Outlet { main: Some(main), twins: 0 } => set | 1 << (HELD + usize::from(main)),
            _ => set | 1 << (FORK + outlet),
        })
    }

    fn survey(mut self) -> Result<Self, Fault> {
        // Where an item itself goes next, and where it or a twin of it does.
        let (mut own, mut any) = ([0u128; PLACES], [0u128; PLACES]);
        (self.direct, self.gates) = (0, 0);
        for channel in each(self.live) {
            self.check(channel).map_err(|problem| problem.of(self.from(channel)))?;
            self.direct |= u32::from(self.is_direct(channel)) << channel;
            any[HELD + channel] = 1 << self.end(channel);
            own[HELD + channel] = if has(self.cut, channel) { !0 } else { any[HELD + channel] };
        }
        for (at, outlet) in self.outlets.iter().enumerate() {
            own[FORK + at] = u128::from(outlet.channels() & !outlet.twins) << HELD;
            any[FORK + at] = u128::from(outlet.channels()) << HELD;
            self.gates |= u128::from(outlet.twins != 0) << (FORK + at);
        }
        for (stage, node) in self.flow.stages.iter().enumerate() {
            let inner = 1 << self.inner(stage);
            own[stage] = if node.kind == Kind::FlatMap { inner } else { self.exits(stage) };
            any[stage] = own[stage];
            self.gates |= u128::from(node.keeps_state && node.kind != Kind::Source) << stage;
            self.gates |= match node.kind {
                // With state, its bundles come in the order in which it has made them.
                Kind::FlatMap if !node.keeps_state => inner,
                Kind::Join => inner | inner << 1,
                _ => 0,
            };
        }
        self.reach = core::array::from_fn(|place| closure(&own, 1 << place));
        for (stage, node) in self.flow.stages.iter().enumerate() {
            let start = if node.kind == Kind::Join { 1 << stage } else { self.exits(stage) };
            self.backpressure[stage] = closure(&any, start) & !self.both_sides(stage);
            self.tied[stage] = if node.kind == Kind::Join { self.tied_to(stage) } else { 0 };
        }
        Ok(self)
    }

    /// All that follows from the stages before a join, and the same for each join among that. What stands by waits for
    /// every source, and so ties in the whole flow.
    fn tied_to(&self, join: usize) -> u32 {
        let (joins, mut tied) = (self.flow.set(|node| node.kind == Kind::Join), 1 << join);
        let waiting = self.flow.set(|node| node.kind.inner_places() > 0);
        for _ in each(joins) {
            let before = self.upstream(self.channels(|edge| has(tied & joins, edge.to.into())));
            if each((before | tied & joins) & waiting).any(|at| !self.is_fed(self.inputs(at))) {
                return u32::MAX;
            }
            tied = each(before).fold(tied, |set, stage| set | self.downstream[stage]);
        }
        tied
    }

    /// The inputs of the joins that `stage` feeds on both sides. To hold it back for one would starve the other.
    fn both_sides(&self, stage: usize) -> u128 {
        let joins = each(self.flow.set(|node| node.kind == Kind::Join));
        joins
            .filter(|&join| (0..2).all(|side| has(self.upstream(self.side(join, side)), stage)))
            .fold(0, |set, join| set | 0b11 << self.inner(join))
    }
}

/// The places in `start`, and all that follow from them by steps of `next`.
fn closure(next: &[u128; PLACES], start: u128) -> u128 {
    let (mut all, mut new) = (0, start);
    while new != 0 {
        all |= new;
        new = each(new).fold(0, |set, place| set | next[place]) & !all;
    }
    all
}
