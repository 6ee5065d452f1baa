//! The built-in algorithms, held to their promises.

mod exhaustive;
mod golden;
mod judges;
mod oracles;
mod ranks;

use clap::ValueEnum;
use convoke::graph::Shape;
use convoke_mem::graph::Costs;

use super::answer::Answer;
use super::catalogue::Algorithm;
use super::problem::Problem;
use super::sim::Simulation;
use crate::graph::{Edge, Graph};

fn graph(ids: &[u64], edges: &[(usize, usize, u64)]) -> Graph {
    Graph::new(ids.to_vec(), edges.iter().map(|&(a, b, weight)| Edge { a, b, weight }).collect())
}

fn ring(ids: &[u64]) -> Graph {
    let len = if ids.len() > 2 { ids.len() } else { ids.len() - 1 };
    graph(ids, &(0..len).map(|a| (a, (a + 1) % ids.len(), 1)).collect::<Vec<_>>())
}

/// A graph that `algorithm` is for, with ids in no order, 0 among them, and weights that repeat.
fn random_graph(algorithm: Algorithm, nodes: usize, more_edges: usize, seed: u64) -> Graph {
    let mut random = fastrand::Rng::with_seed(seed);
    let (gap, heaviest) =
        (random.choice([1, 1 << 56]).unwrap(), random.choice([1, 3, 1000]).unwrap());
    let mut ids: Vec<_> = (0..nodes as u64).map(|id| id * gap).collect();
    random.shuffle(&mut ids);
    // From bushes to paths.
    let reach = random.choice([2, 8, nodes]).unwrap();
    let mut pairs: std::collections::BTreeSet<_> =
        (1..nodes).map(|b| (random.usize(b.saturating_sub(reach)..b), b)).collect();
    match algorithm.network() {
        Shape::Ring => return ring(&ids),
        Shape::Tree => {}
        _ => {
            let more = (0..more_edges).map(|_| (random.usize(..nodes), random.usize(..nodes)));
            pairs.extend(more.filter(|(a, b)| a < b));
        }
    }
    graph(
        &ids,
        &pairs.into_iter().map(|(a, b)| (a, b, random.u64(1..=heaviest))).collect::<Vec<_>>(),
    )
}

fn algorithms() -> impl Iterator<Item = Algorithm> {
    Algorithm::value_variants().iter().copied()
}

/// The judge has accepted the answers.
#[track_caller]
fn simulate(problem: &Problem, lock_step: bool) -> (Vec<Answer>, Costs) {
    let trial = problem.trial().lock_step(lock_step);
    let outcome = problem.apply(Simulation { problem, trial, trace: None });
    outcome.unwrap_or_else(|fault| panic!("{}: {fault}", problem.title()))
}
