//! Running the ranks in turns, and what befalls them meanwhile.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use convoke_core::internals::{Lines, UNPOLLED};
use convoke_core::transport::{Driver, Guard};
use convoke_core::{Instant, Rank};

use super::network::Network;
use super::{MemoryDriver, Simulation};

/// The virtual time in which each rank that can run gets a turn, on average.
const TURN: Duration = Duration::from_micros(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Crash,
    Off,
    On,
    /// After a failure, if it has power.
    Restart,
}

impl Simulation {
    pub(super) fn take_turns<R>(
        &self,
        body: impl AsyncFn(&Rc<MemoryDriver>) -> R,
        crashed: impl Fn(Rank) -> R,
        has_failed: impl Fn(&R) -> bool,
    ) -> Vec<R> {
        Lines::take();
        let ranks = self.ranks as usize;
        let network = Rc::new(RefCell::new(Network::new(ranks, self.seed, self.routes.clone())));
        let (runnable, nodes) = (
            Arc::new(Mutex::new(Vec::new())),
            RefCell::new(Vec::from_iter((0..ranks).map(|_| Weak::new()))),
        );
        let boot = |rank: usize| {
            network.borrow_mut().switch_on(rank);
            let waker = Waker::from(Arc::new(Turn { rank, runnable: runnable.clone() }));
            let (node, body) =
                (Life(Rc::new(self.node(Rank(rank as u32), &network, waker.clone()))), &body);
            nodes.borrow_mut()[rank] = Rc::downgrade(&node.0);
            waker.wake_by_ref();
            Some((Box::pin(async move { body(node.driver()).await }), waker))
        };
        let mut tasks: Vec<_> = (0..ranks).map(boot).collect();
        let (mut results, mut events) = (BTreeMap::new(), self.events.clone());

        while results.len() < ranks {
            let next_event = events.first().map_or(Instant::NEVER, |event| event.0);
            let next = next_turn(&mut network.borrow_mut(), &runnable, next_event);
            let now = network.borrow().now;
            if now > Instant::ZERO + self.time_limit {
                let hung: Vec<_> = (0..ranks).filter(|rank| !results.contains_key(rank)).collect();
                panic!(
                    "ranks {hung:?} still wait after {:?} of virtual time, with seed {}{}",
                    self.time_limit,
                    self.seed,
                    waits(&nodes.borrow())
                );
            }
            while let Some(&(_, rank, event)) = events.first().filter(|event| event.0 <= now) {
                events.pop_first();
                let index = rank.index();
                match event {
                    _ if results.contains_key(&index) => {}
                    Event::Crash => {
                        network.borrow_mut().shut_down(index);
                        results.insert(index, crashed(rank));
                        tasks[index] = None;
                    }
                    Event::Off => {
                        network.borrow_mut().switch_off(index);
                        tasks[index] = None;
                    }
                    Event::Restart if !network.borrow().has_power(index) => {}
                    Event::On | Event::Restart if tasks[index].is_none() => {
                        tasks[index] = boot(index)
                    }
                    Event::On | Event::Restart => {}
                }
            }
            if let Some(rank) = next
                && let Some((task, waker)) = &mut tasks[rank]
                && let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(waker))
            {
                tasks[rank] = None;
                match self.restart_pause.filter(|_| has_failed(&result)) {
                    Some(pause) => {
                        _ = events.insert((now + pause, Rank(rank as u32), Event::Restart))
                    }
                    None => _ = results.insert(rank, result),
                }
            }
        }
        results.into_values().collect()
    }
}

/// A rank's driver. Its requests hold on to it, so they are cancelled when this ends.
struct Life(Rc<MemoryDriver>);

impl Life {
    fn driver(&self) -> &Rc<MemoryDriver> {
        &self.0
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.0.executor().into_iter().for_each(|executor| executor.cancel_all());
    }
}

/// The first few things that the ranks which have not ended wait for, as indented lines.
fn waits(nodes: &[Weak<MemoryDriver>]) -> String {
    let lines = nodes.iter().filter_map(Weak::upgrade).flat_map(|node| {
        node.with_engine(|engine| {
            let rank = engine.rank();
            let mut lines = Vec::new();
            engine.machine().transfers(&mut |transfer, is_unpolled| match is_unpolled {
                true => {
                    lines.push(format!("\n  rank {rank} has started to {transfer}, {UNPOLLED}"))
                }
                false => lines.push(format!("\n  rank {rank} waits to {transfer}")),
            });
            lines
        })
    });
    lines.take(30).collect()
}

/// Picks a rank that can run. If there is none, moves the clock on, at most to `until`.
fn next_turn(network: &mut Network, runnable: &Mutex<Vec<usize>>, until: Instant) -> Option<usize> {
    network.catch_up();
    let mut runnable = runnable.lock().unwrap_or_else(PoisonError::into_inner);
    if runnable.is_empty() {
        network.now = network.next_event().min(until);
        return None;
    }
    network.now = network.now + (TURN / runnable.len() as u32).max(Duration::from_nanos(1));
    let pick = network.random.usize(..runnable.len());
    Some(runnable.swap_remove(pick))
}

struct Turn {
    rank: usize,
    runnable: Arc<Mutex<Vec<usize>>>,
}

impl Wake for Turn {
    fn wake(self: Arc<Self>) {
        let mut runnable = self.runnable.lock().unwrap_or_else(PoisonError::into_inner);
        if !runnable.contains(&self.rank) {
            runnable.push(self.rank);
        }
    }
}
