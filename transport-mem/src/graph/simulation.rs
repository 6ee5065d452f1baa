//! One run, on a virtual clock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use convoke_core::graph::{Id, Node};
use postcard::ser_flavors::Size;

use super::outputs::{Input, Outputs};
use super::{Event, Fault, Member, Mishap, Network, Snapshot, Trial};

/// What a simulated run took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Costs {
    /// The algorithm's own.
    pub messages: u64,
    /// Their encodings, without what a transport adds.
    pub bytes: u64,
    /// The messages that only kept rounds in step.
    pub padding: u64,
    /// Their encodings.
    pub padding_bytes: u64,
    /// The longest chain of messages, each sent after the one before had been received.
    pub rounds: u64,
    /// The messages that no node had taken at the end. If the nodes halt, any is a fault.
    pub undelivered: usize,
    /// The most messages that were on one link one way at once.
    pub backlog: usize,
    /// If the nodes do not halt: the periods that they took to settle, from the last mishap or else
    /// from the start. In a period every timer runs out and every message arrives.
    pub periods: u64,
}

/// The end of a simulation.
pub struct Run<'n, N: Node> {
    network: &'n Network,
    mishaps: Vec<Mishap>,
    nodes: Vec<N>,
    links: Vec<N::Link>,
    /// What it took.
    pub costs: Costs,
}

impl<N: Node> Run<'_, N> {
    /// The nodes as they ended.
    pub fn snapshot(&self) -> Snapshot<'_, N> {
        let member = |(index, (&id, node))| Member {
            id,
            node,
            neighbours: self.network.neighbours::<N>(index),
            links: &self.links[self.network.ends::<N>(index)],
        };
        let members = self.network.ids().iter().zip(&self.nodes).enumerate().map(member).collect();
        Snapshot { members, mishaps: &self.mishaps }
    }
}

impl<'n> Trial<'n> {
    /// Runs the nodes that `make` gives until all have halted and every channel is empty, or if they
    /// do not halt until a period has changed nothing. Their timers must then be longer than
    /// any message takes, which is twenty [steps](Self::STEP).
    pub fn simulate<N: Node>(&self, make: impl FnMut(Id) -> N) -> Result<Run<'n, N>, Fault> {
        self.trace(make, |_, _| ())
    }

    /// Like [`simulate`](Self::simulate), and tells `observe` of each event, with the round that its
    /// node has reached.
    pub fn trace<N: Node>(
        &self,
        make: impl FnMut(Id) -> N,
        observe: impl FnMut(u64, Event<&N::Message>),
    ) -> Result<Run<'n, N>, Fault> {
        self.admit::<N>()?;
        let (network, ends) = (self.network, self.network.end_count());
        let run = Run {
            network,
            mishaps: self.mishaps.clone(),
            nodes: network.ids().iter().copied().map(make).collect(),
            links: vec![N::Link::default(); ends],
            costs: Costs::default(),
        };
        let mut world = World {
            trial: self,
            run,
            observe,
            status: vec![NodeStatus::default(); network.ids().len()],
            channels: (0..ends).map(|_| Channel::new()).collect(),
            event_queue: BinaryHeap::new(),
            ready: VecDeque::new(),
            outputs: Outputs::new(),
            random: fastrand::Rng::with_seed(self.seed),
            now: 0,
            events: 0,
            in_flight: 0,
        };
        (0..network.ids().len()).try_for_each(|node| world.feed(node, Input::Start))?;
        if N::HALTS { world.run_to_the_end() } else { world.run_through_mishaps() }?;
        world.run.costs.undelivered = world.channels.iter().map(|c| c.messages.len()).sum();
        Ok(world.run)
    }
}

#[derive(Clone, Default)]
struct NodeStatus {
    stopped: bool,
    round: u64,
    /// The event that its timer is.
    timer: Option<u64>,
    has_ticked: bool,
}

struct Channel<M> {
    /// Each with its round.
    messages: VecDeque<(u64, M)>,
    /// How many of them have come to the end, and wait for the node to listen.
    arrived: u32,
    is_broken: bool,
    last_arrival: u64,
}

impl<M> Channel<M> {
    fn new() -> Self {
        Self { messages: VecDeque::new(), arrived: 0, is_broken: false, last_arrival: 0 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Arrival { end: u32 },
    Timer { node: u32 },
}

struct World<'t, 'n, N: Node, O> {
    trial: &'t Trial<'n>,
    run: Run<'n, N>,
    observe: O,
    status: Vec<NodeStatus>,
    channels: Vec<Channel<N::Message>>,
    /// By time in nanoseconds, and then by the event's number.
    event_queue: BinaryHeap<Reverse<(u64, u64, Due)>>,
    /// The ends at which a message may be ready for its node.
    ready: VecDeque<usize>,
    outputs: Outputs<N::Message>,
    random: fastrand::Rng,
    now: u64,
    events: u64,
    in_flight: usize,
}

impl<N: Node, O: FnMut(u64, Event<&N::Message>)> World<'_, '_, N, O> {
    fn run_to_the_end(&mut self) -> Result<(), Fault> {
        while self.step()? {}
        let network = self.run.network;
        if let Some(node) = self.status.iter().position(|status| !status.stopped) {
            return Err(Fault::Stuck(network.ids()[node]));
        }
        let undelivered = self.channels.iter().position(|channel| !channel.messages.is_empty());
        undelivered
            .map(|end| network.route(end))
            .map_or(Ok(()), |(from, to)| Err(Fault::Undelivered { from, to }))
    }

    fn run_through_mishaps(&mut self) -> Result<(), Fault> {
        self.settle()?;
        for &mishap in &self.trial.mishaps {
            self.inject(mishap)?;
            self.settle()?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Fault> {
        self.run.costs.periods = 0;
        self.run_until_quiet()?;
        loop {
            let before = (self.run.nodes.clone(), self.run.links.clone());
            self.status.iter_mut().for_each(|status| status.has_ticked = false);
            for node in 0..self.status.len() {
                let is_due = |status: &NodeStatus| status.timer.is_some() && !status.has_ticked;
                while is_due(&self.status[node]) && self.step()? {}
            }
            self.run_until_quiet()?;
            if (&before.0, &before.1) == (&self.run.nodes, &self.run.links) {
                return Ok(());
            }
            self.run.costs.periods += 1;
        }
    }

    fn run_until_quiet(&mut self) -> Result<(), Fault> {
        while self.in_flight > 0 && self.step()? {}
        Ok(())
    }

    /// No message is on its way.
    fn inject(&mut self, mishap: Mishap) -> Result<(), Fault> {
        let network = self.run.network;
        (self.observe)(self.run.costs.rounds, Event::Mishap(mishap));
        if let Mishap::Crash(id) = mishap
            && let Some(node) = network.index(id)
        {
            (self.status[node].stopped, self.status[node].timer) = (true, None);
        }
        let ends = network.severed(mishap).into_iter().flat_map(|end| [end, network.opposite(end)]);
        let ends: Vec<_> = ends
            .filter(|&end| !std::mem::replace(&mut self.channels[end].is_broken, true))
            .collect();
        for end in ends {
            let (node, (neighbour, at)) = (network.owner(end), network.route(end));
            if !self.trial.silent && !self.status[node].stopped {
                (self.observe)(self.status[node].round, Event::Loss { at, neighbour });
                self.feed(node, Input::Loss(network.port(end)))?;
            }
        }
        Ok(())
    }

    /// Returns whether anything was left to happen.
    fn step(&mut self) -> Result<bool, Fault> {
        let Some(Reverse((time, number, due))) = self.event_queue.pop() else { return Ok(false) };
        self.now = time;
        match due {
            Due::Arrival { end } => {
                self.channels[end as usize].arrived += 1;
                self.in_flight -= 1;
                self.ready.push_back(end as usize);
            }
            Due::Timer { node } => {
                let status = &mut self.status[node as usize];
                if status.timer.take_if(|timer| *timer == number).is_some() {
                    status.has_ticked = true;
                    (self.observe)(
                        status.round,
                        Event::Tick(self.run.network.ids()[node as usize]),
                    );
                    self.feed(node as usize, Input::Tick)?;
                }
            }
        }
        while let Some(end) = self.ready.pop_front() {
            self.deliver(end)?;
        }
        Ok(true)
    }

    fn deliver(&mut self, end: usize) -> Result<(), Fault> {
        let (network, node) = (self.run.network, self.run.network.owner(end));
        while self.channels[end].arrived > 0
            && !self.status[node].stopped
            && N::listens(&self.run.links[end])
            && let Some((round, message)) = self.channels[end].messages.pop_front()
        {
            self.channels[end].arrived -= 1;
            self.status[node].round = self.status[node].round.max(round);
            let (from, to) = network.route(end);
            (self.observe)(round, Event::Delivery { from, to, message: &message });
            self.feed(node, Input::Message(network.port(end), message))?;
        }
        Ok(())
    }

    fn feed(&mut self, node: usize, input: Input<N::Message>) -> Result<(), Fault> {
        let (network, mut outputs) =
            (self.run.network, std::mem::replace(&mut self.outputs, Outputs::new()));
        let links = &mut self.run.links[network.ends::<N>(node)];
        outputs.feed((network, node), (&mut self.run.nodes[node], links), input)?;
        for (port, message) in outputs.sent.drain(..) {
            self.send(
                network.opposite(network.end(node, port)),
                self.status[node].round + 1,
                message,
            )?;
        }
        let touched = outputs.touched.iter().map(|&port| network.end(node, port));
        self.ready.extend(touched.filter(|&end| self.channels[end].arrived > 0));
        if outputs.halted {
            (self.status[node].stopped, self.status[node].timer) = (true, None);
        } else if let Some(after) = outputs.timer {
            let time = self.now.saturating_add(after.as_nanos().try_into().unwrap_or(u64::MAX));
            self.status[node].timer = Some(self.schedule(time, Due::Timer { node: node as u32 })?);
        }
        self.outputs = outputs;
        Ok(())
    }

    fn send(&mut self, end: usize, round: u64, message: N::Message) -> Result<(), Fault> {
        let (costs, channel) = (&mut self.run.costs, &mut self.channels[end]);
        if channel.is_broken {
            return Ok(());
        }
        let bytes = postcard::serialize_with_flavor(&message, Size::default()).map_err(|_| {
            Fault::Failed { at: self.run.network.route(end).0, error: convoke_core::Error::Encode }
        })?;
        let (messages, total) = match N::is_padding(&message) {
            true => (&mut costs.padding, &mut costs.padding_bytes),
            false => (&mut costs.messages, &mut costs.bytes),
        };
        (*messages, *total) = (*messages + 1, *total + bytes as u64);
        // Most channels never hold more than one.
        channel.messages.reserve_exact(usize::from(channel.messages.capacity() == 0));
        channel.messages.push_back((round, message));
        costs.backlog = costs.backlog.max(channel.messages.len());
        costs.rounds = costs.rounds.max(round);

        let step = Trial::STEP.as_nanos() as u64;
        let delay = match self.trial.lock_step {
            true => step,
            false => self.random.u64(1..=2 * step) * if self.random.u8(..16) == 0 { 10 } else { 1 },
        };
        channel.last_arrival = channel.last_arrival.max(self.now.saturating_add(delay));
        let time = channel.last_arrival;
        self.in_flight += 1;
        self.schedule(time, Due::Arrival { end: end as u32 }).map(drop)
    }

    fn schedule(&mut self, time: u64, due: Due) -> Result<u64, Fault> {
        if self.events == self.trial.max_events {
            return Err(Fault::TooLarge);
        }
        self.events += 1;
        self.event_queue.push(Reverse((time, self.events, due)));
        Ok(self.events)
    }
}
