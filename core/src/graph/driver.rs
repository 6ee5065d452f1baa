//! The one driver, which runs any node on any transport.
//!
//! It keeps a receive posted on every link and a send going wherever messages wait, so it needs no
//! buffering from the transport. A node is held back while the queue to a neighbour is crowded,
//! but never from that neighbour's own messages: two nodes cannot then wait for each other.
//!
//! It uses no wildcard, so it sees the loss of each neighbour and dials no other rank. It sends only the nodes'
//! messages, so the counts on the wire are those of the theory.

use core::task::{Poll, ready};
use core::time::Duration;

use postcard::ser_flavors::Flavor;

use super::run_until::Drive;
use super::site::Outlet;
use super::slot::{Incoming, Run};
use super::{Graph, Id, Neighbour, Node, Port, Site, Slot};
use crate::operations::CommPort;
use crate::operations::{FINISHED, Turn, future};
use crate::vocabulary::mix;
use crate::vocabulary::origin::Origin;
use crate::vocabulary::{Caller, Handle};
use crate::{Error, Instant, Limit, Operation, Result, Tag};

/// How often one poll goes round the links.
const SWEEPS: usize = 32;

/// A node that runs until it halts, made by [`Graph::run`].
///
/// Dropping it stops the node. Its neighbours are not told, so unless they do the same, or do not
/// halt, they wait until this rank's program ends.
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Running<'g, 's, N: Node, const QUEUE: usize = 8, const BYTES: usize = 48> {
    graph: Graph<'g>,
    run: Run<'g>,
    neighbours: &'g [Neighbour],
    node: N,
    state: State<'s, N, QUEUE, BYTES>,
    stage: DriverStage,
    timer: Handle,
    timer_at: Option<Instant>,
    pause: Handle,
    is_tested: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DriverStage {
    Unstarted,
    Started,
    Finished,
}

/// What the node can change.
struct State<'s, N: Node, const QUEUE: usize, const BYTES: usize> {
    slots: &'s mut [Slot<N, QUEUE, BYTES>],
    size: u32,
    timer: Option<Duration>,
    halted: bool,
    failure: Option<Error>,
}

impl<'g, 's, N: Node, const QUEUE: usize, const BYTES: usize> Running<'g, 's, N, QUEUE, BYTES> {
    #[track_caller]
    pub(super) fn new(graph: Graph<'g>, node: N, slots: &'s mut [Slot<N, QUEUE, BYTES>]) -> Self {
        crate::vocabulary::linking::TOPOLOGIES.link();
        let comm = graph.comm.for_nodes();
        let run = Run { comm, tag: Tag(0), seal: 0, halts: N::HALTS, origin: Origin::here() };
        Self {
            graph,
            run,
            neighbours: &[],
            node,
            state: State {
                slots,
                size: graph.comm.size,
                timer: None,
                halted: false,
                failure: None,
            },
            stage: DriverStage::Unstarted,
            timer: Handle::Unstarted,
            timer_at: None,
            pause: Handle::Unstarted,
            is_tested: false,
        }
    }

    /// The node as it is now.
    pub fn node(&self) -> &N {
        &self.node
    }

    fn start(&mut self) -> Result<()> {
        self.run.tag = self.graph.comm.begin_run(N::HALTS)?;
        let neighbours = self.graph.fit(N::NAME, N::NETWORK)?;
        let (found, expected) = (self.state.slots.len(), neighbours.len());
        let slots = core::mem::take(&mut self.state.slots).get_mut(..expected);
        self.state.slots = slots.ok_or(Error::Length { argument: "slots", found, expected })?;
        self.state.slots.fill_with(Slot::default);
        self.neighbours = neighbours;
        self.run.seal =
            postcard::serialize_with_flavor(&(N::NAME, self.node.terms()), Fingerprint(0))
                .map_err(|_| Error::Encode)?;
        self.feed(N::start)
    }

    fn endpoint(&self) -> CommPort<'g> {
        &self.graph.comm.endpoint
    }

    fn feed(&mut self, event: impl FnOnce(&mut N, &mut Site<'_, N>)) -> Result<()> {
        let id = self.run.comm.rank.into();
        event(&mut self.node, &mut Site::new(id, self.neighbours, &mut self.state));
        if let Some(after) = self.state.timer.take() {
            self.endpoint().withdraw(&mut self.timer);
            (self.timer, self.timer_at) = (Handle::Unstarted, Some(self.endpoint().now() + after));
        }
        self.state.failure.map_or(Ok(()), Err)
    }

    fn work(&mut self, caller: &Caller<'_>, stop: &mut dyn FnMut(&N) -> bool) -> Result<Poll<()>> {
        self.endpoint().withdraw(&mut self.pause);
        for _ in 0..SWEEPS {
            let is_flushed = self.flush(caller)?;
            if self.state.halted {
                self.check_for_strays()?;
                return Ok(if is_flushed { Poll::Ready(()) } else { Poll::Pending });
            } else if stop(&self.node) {
                return Ok(Poll::Ready(()));
            } else if !self.sweep(caller, stop)? {
                return self.check_for_senders().map(|()| Poll::Pending);
            }
        }
        self.pause = Handle::Unstarted;
        let _ = self.endpoint().sleep(&mut self.pause, Instant::ZERO, caller)?;
        Ok(Poll::Pending)
    }

    /// Returns whether all has been sent.
    fn flush(&mut self, caller: &Caller<'_>) -> Result<bool> {
        let mut is_flushed = true;
        for (slot, neighbour) in self.state.slots.iter_mut().zip(self.neighbours) {
            slot.flush(&self.run, neighbour.id.rank(), caller)?;
            is_flushed &= slot.lane.outgoing.is_none();
        }
        Ok(is_flushed)
    }

    /// Gives the node at most one event from each link, and its timer. Returns whether there was any.
    fn sweep(&mut self, caller: &Caller<'_>, stop: &mut dyn FnMut(&N) -> bool) -> Result<bool> {
        let mut has_moved = false;
        for (port, neighbour) in (0..).map(Port).zip(self.neighbours) {
            let (from, slot) = (neighbour.id.rank(), &mut self.state.slots[port.index()]);
            slot.fetch(&self.run, from, caller)?;
            let slot = &self.state.slots[port.index()];
            match slot.lane.incoming {
                Incoming::Arrived { len } if self.takes(Some(port)) => {
                    let message = slot.decode(&self.run, from, len)?;
                    self.state.slots[port.index()].lane.incoming = Incoming::Awaited;
                    self.feed(|node, site| node.receive(site, port, message))?;
                }
                Incoming::Ended => {
                    self.state.slots[port.index()].lane.incoming = Incoming::Closed;
                    self.feed(|node, site| node.link_lost(site, port))?;
                }
                _ => continue,
            }
            if self.state.halted || stop(&self.node) {
                return Ok(true);
            }
            has_moved = true;
        }
        if let Some(at) = self.timer_at
            && (self.timer == Handle::Finished
                || self
                    .endpoint()
                    .sleep(&mut self.timer, at.max(Instant::from_nanos(1)), caller)?
                    .is_ready())
            && self.takes(None)
        {
            self.timer_at = None;
            self.feed(N::tick)?;
            has_moved = true;
        }
        Ok(has_moved)
    }

    /// Whether the node can have a message from `port` now, or else its timer.
    fn takes(&self, port: Option<Port>) -> bool {
        let mut others = self.state.slots.iter().zip(0..).filter(|&(_, at)| Some(Port(at)) != port);
        port.is_none_or(|port| N::listens(&self.state.slots[port.index()].link))
            && !(N::HALTS && others.any(|(slot, _)| slot.is_half_full()))
    }

    /// Fails if the node waits, and nothing can come.
    fn check_for_senders(&self) -> Result<()> {
        let is_dead = |slot: &Slot<N, QUEUE, BYTES>| {
            slot.lane.outgoing.is_none()
                && (slot.lane.incoming == Incoming::Closed || !N::listens(&slot.link))
        };
        if N::HALTS && self.timer_at.is_none() && self.state.slots.iter().all(is_dead) {
            return Err(Error::Stuck {
                rank: self.run.comm.in_job(self.run.comm.rank),
                algorithm: N::NAME,
            });
        }
        Ok(())
    }

    /// The node has halted. What comes later is found when the job ends.
    fn check_for_strays(&mut self) -> Result<()> {
        let endpoint = self.endpoint();
        for (slot, neighbour) in self.state.slots.iter_mut().zip(self.neighbours) {
            endpoint.withdraw(&mut slot.lane.receiving);
            if N::HALTS && matches!(slot.lane.incoming, Incoming::Arrived { .. }) {
                let [from, to] = [neighbour.id.rank(), self.run.comm.rank]
                    .map(|rank| self.run.comm.in_job(rank));
                return Err(Error::Undelivered { from, to });
            }
        }
        endpoint.withdraw(&mut self.timer);
        Ok(())
    }

    fn finish(&mut self) {
        self.stage = DriverStage::Finished;
        let endpoint = self.endpoint();
        for slot in self.state.slots.iter_mut().take(self.neighbours.len()) {
            endpoint.withdraw(&mut slot.lane.sending);
            endpoint.withdraw(&mut slot.lane.receiving);
        }
        endpoint.withdraw(&mut self.timer);
        endpoint.withdraw(&mut self.pause);
    }
}

impl<N: Node, const QUEUE: usize, const BYTES: usize> Drive<N>
    for Running<'_, '_, N, QUEUE, BYTES>
{
    fn drive(&mut self, turn: &Turn<'_>, stop: &mut dyn FnMut(&N) -> bool) -> Poll<Result<()>> {
        let caller = turn.caller_at(self.endpoint())?;
        let started = match core::mem::replace(&mut self.stage, DriverStage::Started) {
            DriverStage::Unstarted => self.start(),
            DriverStage::Started => Ok(()),
            DriverStage::Finished => Err(FINISHED),
        };
        let outcome = started.and_then(|()| self.work(caller, stop));
        if let Err(error) = &outcome {
            crate::operations::note(error, self.run.origin);
            self.finish();
        }
        outcome.map_or_else(|error| Poll::Ready(Err(error)), |poll| poll.map(Ok))
    }

    /// A transfer that is left unpolled would hold up the neighbour's other messages.
    fn rest(&mut self) {
        let (endpoint, links) = (self.endpoint(), if N::HALTS { 0 } else { self.neighbours.len() });
        for lane in self.state.slots.iter_mut().take(links).map(|slot| &mut slot.lane) {
            endpoint.withdraw(&mut lane.sending);
            endpoint.withdraw(&mut lane.receiving);
            (lane.sending, lane.receiving, lane.outgoing) =
                (Handle::Unstarted, Handle::Unstarted, None);
        }
    }
}

impl<N: Node, const QUEUE: usize, const BYTES: usize> Outlet<N> for State<'_, N, QUEUE, BYTES> {
    fn has(&self, id: Id) -> bool {
        id.0 < self.size.into()
    }

    fn nodes(&self) -> u64 {
        self.size.into()
    }

    fn link(&mut self, port: Port) -> &mut N::Link {
        &mut self.slots[port.index()].link
    }

    fn send(&mut self, port: Port, message: N::Message) {
        let queue = &mut self.slots[port.index()].queue;
        if !N::HALTS && queue.is_full() {
            queue.pop_front();
        }
        if queue.push_back(message).is_err() {
            self.fail(Error::Exhausted(Limit::SlotQueue));
        }
    }

    fn set_timer(&mut self, after: Duration) {
        self.timer = Some(after);
    }

    fn halt(&mut self) {
        self.halted = true;
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }
}

/// Hashes an encoding, which unlike `Hash` is the same on every processor.
struct Fingerprint(u64);

impl Flavor for Fingerprint {
    type Output = u32;

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0 = mix(self.0, byte.into());
        Ok(())
    }

    fn finalize(self) -> postcard::Result<u32> {
        Ok(self.0 as u32)
    }
}

impl<N: Node, const QUEUE: usize, const BYTES: usize> Drop for Running<'_, '_, N, QUEUE, BYTES> {
    fn drop(&mut self) {
        self.finish();
    }
}

impl<'g, N: Node, const QUEUE: usize, const BYTES: usize> Operation
    for Running<'g, '_, N, QUEUE, BYTES>
{
    type Value = N;
    type Port = CommPort<'g>;

    fn port(&self) -> Self::Port {
        self.endpoint()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<N>> {
        ready!(self.drive(turn, &mut |_| false))?;
        self.finish();
        self.is_tested = turn.is_test;
        Poll::Ready(Ok(self.node.clone()))
    }

    fn is_finished(&self) -> bool {
        self.stage == DriverStage::Finished
    }

    fn take_tested(&mut self) -> Option<N> {
        core::mem::take(&mut self.is_tested).then(|| self.node.clone())
    }
}

future!([N: Node, const QUEUE: usize, const BYTES: usize] Running<'_, '_, N, QUEUE, BYTES>);
