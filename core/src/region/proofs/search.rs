//! Visiting every state of a scene, and looking among them for a way to wait for ever.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{EdgeFiltered, EdgeRef};

use super::model::{Scene, World};

#[derive(Debug)]
pub(crate) struct Proof {
    pub(crate) states: usize,
    /// All that the threads can have observed in the end.
    pub(crate) outcomes: BTreeSet<Vec<u8>>,
}

#[derive(Default)]
struct State {
    /// A bit for each thread that is in an operation.
    pending: u8,
    /// The [duties](super::model::Move::duty) that can be done.
    duties: u32,
}

/// Fails with the promise that is broken. States are told apart by 64 bits of a hash.
pub(crate) fn explore(scene: &Scene) -> Result<Proof, &'static str> {
    let (mut graph, mut outcomes) = (DiGraph::<State, u32>::new(), BTreeSet::new());
    let mut stack = vec![(graph.add_node(State::default()), World::new(scene))];
    let mut seen = HashMap::new();
    while let Some((from, world)) = stack.pop() {
        let moves = world.moves(scene);
        let duties = moves.iter().fold(0, |duties, step| duties | step.duty());
        graph[from] = State { pending: world.pending(scene), duties };
        outcomes.extend(world.outcome(scene));
        if moves.is_empty() && graph[from].pending != 0 {
            return Err("deadlock");
        }
        for step in moves {
            let mut next = world.clone();
            next.make(scene, step)?;
            let to = match seen.entry(next.fingerprint()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    stack.push((*new.insert(graph.add_node(State::default())), next));
                    stack[stack.len() - 1].0
                }
            };
            if scene.repeats {
                graph.add_edge(from, to, step.duty());
            }
        }
    }
    if scene.repeats && (0..scene.programs.len()).any(|thread| starves(&graph, thread)) {
        return Err("starvation");
    }
    Ok(Proof { states: graph.node_count(), outcomes })
}

/// Whether `thread` can stay in one operation for ever, while every duty is done again and again or
/// is now and then impossible. That includes standing still where there is no duty.
fn starves(graph: &DiGraph<State, u32>, thread: usize) -> bool {
    let waits = |state: NodeIndex| graph[state].pending >> thread & 1 == 1;
    let waiting = EdgeFiltered::from_fn(graph, |edge| waits(edge.source()) && waits(edge.target()));
    kosaraju_scc(&waiting).into_iter().filter(|states| waits(states[0])).any(|mut states| {
        states.sort_unstable();
        let neglected = |&state: &NodeIndex| {
            let within =
                graph.edges(state).filter(|edge| states.binary_search(&edge.target()).is_ok());
            within.fold(graph[state].duties, |duties, edge| duties & !edge.weight())
        };
        states.iter().map(neglected).fold(u32::MAX, |always, here| always & here) == 0
    })
}
