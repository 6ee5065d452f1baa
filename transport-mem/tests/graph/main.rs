//! The simulator and the explorer of nodes, and the traps that they must find.

mod hostile;
mod traps;
mod trial;

use convoke_core::graph::{Id, Node};
use convoke_mem::graph::{Failure, Fault, Network, Proof, Snapshot, Trial};

/// The nodes are those that the edges name, or else node 0 alone.
fn network(edges: &[(u64, u64)]) -> Network {
    let mut ids: std::collections::BTreeSet<_> = edges.iter().flat_map(|&(a, b)| [a, b]).collect();
    ids.extend(edges.is_empty().then_some(0));
    Network::new(ids, edges.iter().map(|&(a, b)| (a, b, 1))).unwrap()
}

fn ring(ids: &[u64]) -> Network {
    let edges = (0..ids.len()).map(|at| (ids[at], ids[(at + 1) % ids.len()], 1));
    Network::new(ids.to_vec(), edges.take(ids.len() - usize::from(ids.len() < 3))).unwrap()
}

const PAIR: &[(u64, u64)] = &[(0, 1)];
const PATH: &[(u64, u64)] = &[(0, 1), (1, 2)];
const TRIANGLE: &[(u64, u64)] = &[(0, 1), (1, 2), (0, 2)];

/// A judge that holds every node to `is_right`.
fn each<N: Node>(
    is_right: impl Fn(Id, &N) -> bool,
) -> impl Fn(&Snapshot<'_, N>) -> Result<(), String> {
    move |end| match end.members.iter().find(|member| !is_right(member.id, member.node)) {
        Some(member) => Err(format!("at {}", member.id)),
        None => Ok(()),
    }
}

fn explore<N: Node>(
    network: &Network,
    make: impl FnMut(Id) -> N,
    is_right: impl Fn(Id, &N) -> bool,
) -> Result<Proof, Failure> {
    Trial::new(network).explore(make, each(is_right))
}

#[track_caller]
fn fault(outcome: Result<Proof, Failure>) -> Fault {
    outcome.unwrap_err().fault
}
