//! The same nodes between ranks, through the driver and the engine.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use convoke::graph::{Graph, Id, Neighbour, Slot};
use convoke::{Comm, Error, Job, Limits, Operation, Result};
use convoke_mem::Conditions;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::super::catalogue::{Readable, Task};
use super::super::judge::judge;
use super::{Algorithm, Answer, Problem, algorithms, random_graph, simulate};

enum Transport {
    Tcp(Limits),
    Memory(Conditions),
}

struct Between<'a>(&'a Problem, Transport);

async fn take_part<N: Readable>(
    problem: &Problem,
    world: &Comm<'_>,
    make: impl Fn(Id) -> N,
) -> Result<Answer> {
    let id = Id::from(world.rank());
    let links = problem.adjacent[problem.network.index(id).unwrap()].iter();
    let links = links.map(|&(other, weight)| Neighbour::weighted(problem.id(other), weight));
    let mut neighbours: Vec<_> = links.chain([Neighbour::new(id)]).collect();
    let graph = Graph::new(world, &mut neighbours).await?;
    let mut slots = vec![Slot::<N, 8, 256>::default(); graph.neighbours().len()];
    let node = if N::HALTS {
        // The first run's messages must not reach the second, however far ahead a neighbour is.
        graph.run(make(id), &mut slots).await?;
        graph.run(make(id), &mut slots).await?
    } else {
        let mut running = graph.run(make(id), &mut slots);
        let waited = running.until(|_| false).timeout(Duration::from_millis(1500)).await;
        assert_eq!(waited, Err(Error::Timeout));
        running.node().clone()
    };
    let links: Vec<_> = slots.iter().map(|slot| slot.link().clone()).collect();
    world.barrier().await?;
    Ok(problem.answer(id, &node, graph.neighbours(), &links))
}

impl Task for Between<'_> {
    type Output = ();

    fn perform<N: Readable>(self, make: impl Fn(Id) -> N + Sync) {
        let Self(problem, transport) = self;
        let (ranks, answers) =
            (problem.nodes() as u32, Mutex::new(vec![Answer::default(); problem.nodes()]));
        let program = async |world: &Comm<'_>| {
            let answer = take_part(problem, world, &make).await?;
            answers.lock().unwrap()[problem.network.index(world.rank().into()).unwrap()] = answer;
            Ok::<_, Error>(())
        };
        let outcome = match transport {
            Transport::Tcp(limits) => Job::new().threads(ranks).limits(limits).run(program),
            Transport::Memory(conditions) => {
                conditions.simulation(ranks).run(program).into_iter().collect()
            }
        };
        assert_eq!(outcome, Ok(()), "{}", problem.title());
        judge(problem, &answers.into_inner().unwrap(), &[]).context(problem.title()).unwrap();
    }
}

/// Its ids are ranks.
fn problem(algorithm: Algorithm, nodes: usize, seed: u64) -> Problem {
    let mut graph = random_graph(algorithm, nodes, 3 * nodes, seed);
    graph.ids.iter_mut().for_each(|id| *id = *id >> 56 | *id & 0xff);
    Problem::new(algorithm, graph).unwrap()
}

#[test]
fn every_algorithm_runs_over_tcp() {
    // Nodes that do not halt are right only in time, which a test cannot count on.
    for algorithm in algorithms().filter(|&algorithm| algorithm != Algorithm::Heal) {
        let problem = problem(algorithm, 7, 1);
        for limits in [Limits::HOST, Limits::SMALLEST] {
            problem.apply(Between(&problem, Transport::Tcp(limits)));
        }
    }
}

#[test]
fn every_algorithm_runs_between_simulated_ranks_however_little_they_buffer() {
    for algorithm in algorithms() {
        let cases = std::env::var("PROPTEST_CASES").map_or(10, |cases| cases.parse().unwrap());
        let config = ProptestConfig {
            cases,
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..Default::default()
        };
        let least = if algorithm == Algorithm::MaxFlow { 2 } else { 1 };
        let outcome = TestRunner::new(config).run(
            &(least..=9usize, any::<Conditions>()),
            |(nodes, conditions)| {
                let problem = problem(algorithm, nodes, conditions.seed);
                problem.apply(Between(&problem, Transport::Memory(conditions)));
                Ok(())
            },
        );
        outcome.unwrap_or_else(|failure| panic!("{algorithm}: {failure}"));
    }
}

/// On falling ids nearly all of them queue up, far more than a slot holds.
#[test]
fn a_long_ring_is_slowed_and_does_not_overflow() {
    for algorithm in [Algorithm::Lcr, Algorithm::Hs] {
        let problem =
            Problem::new(algorithm, super::ring(&(0..60).rev().collect::<Vec<_>>())).unwrap();
        assert!(algorithm == Algorithm::Hs || simulate(&problem, false).1.backlog > 8);
        let mut runner = TestRunner::deterministic();
        let mut conditions = proptest::strategy::ValueTree::current(
            &any::<Conditions>().new_tree(&mut runner).unwrap(),
        );
        conditions.credit = 0;
        problem.apply(Between(&problem, Transport::Memory(conditions)));
    }
}
