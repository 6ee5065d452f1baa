//! Every order of delivery, on every small network, with every input.

use convoke::algorithm::Canceller;
use convoke::graph::Shape;
use convoke_mem::graph::Mishap;
use itertools::{Itertools, iproduct};

use super::super::check::Exploration;
use super::Algorithm::{self, *};
use super::{Graph, Problem, algorithms, graph, ring};

type Pairs = Vec<(usize, usize)>;

/// Every connected graph on the ids from 0, so each shape comes with every arrangement of them.
fn connected(nodes: usize) -> impl Iterator<Item = Pairs> {
    (0..nodes).tuple_combinations().powerset().filter(move |pairs: &Pairs| {
        let edges = pairs.iter().map(|&(a, b)| (a as u64, b as u64, 1));
        convoke_mem::graph::Network::new(0..nodes as u64, edges).is_ok()
    })
}

/// The same for all graphs that differ only in their ids.
fn shape(nodes: usize, pairs: &Pairs) -> Option<Pairs> {
    let renamed = |to: Vec<usize>| {
        pairs.iter().map(|&(a, b)| (to[a].min(to[b]), to[a].max(to[b]))).sorted().collect()
    };
    (0..nodes).permutations(nodes).map(renamed).min()
}

/// Equal weights; some equal; and such that every detour is lighter than the edge that it avoids.
const WEIGHTS: [fn(usize, usize) -> u64; 3] =
    [|_, _| 1, |a, b| 1 + (a + 2 * b) as u64 % 3, |a, b| 3u64.pow((b - a) as u32)];

fn graphs(algorithm: Algorithm, nodes: usize, scope: Scope) -> Vec<Graph> {
    let ids: Vec<_> = (0..nodes as u64).collect();
    if algorithm.network() == Shape::Ring {
        return ids.into_iter().permutations(nodes).map(|ids| ring(&ids)).collect();
    }
    let mut all: Vec<_> = connected(nodes).collect();
    all.retain(|pairs| algorithm.network() != Shape::Tree || pairs.len() < nodes);
    if let Scope::Shapes { edges } = scope {
        all = all
            .into_iter()
            .filter(|pairs| pairs.len() <= edges)
            .unique_by(|p| shape(nodes, p))
            .collect();
    }
    let weights =
        &WEIGHTS[..if matches!(algorithm, Mst | ShortestPaths | MaxFlow) { 3 } else { 1 }];
    let weighted = |(pairs, weight): (&Pairs, &fn(usize, usize) -> u64)| {
        graph(&ids, &pairs.iter().map(|&(a, b)| (a, b, weight(a, b))).collect_vec())
    };
    iproduct!(&all, weights).map(weighted).collect()
}

/// Calls `prove` with every input that the algorithm has.
fn with_every_input(problem: &mut Problem, prove: &mut dyn FnMut(&Problem)) {
    let (nodes, algorithm) = (problem.nodes(), problem.algorithm);
    for root in 0..if algorithm.has_root() { nodes } else { 1 } {
        problem.start_at(root);
        match algorithm {
            TreeSearch | TreeSearchAbort => {
                let cancellers = &[Canceller::Holder, Canceller::Root]
                    [..1 + usize::from(algorithm != TreeSearch)];
                for (holders, &canceller) in iproduct!(0..1 << nodes, cancellers) {
                    problem.holds = (0..nodes).map(|node| holders >> node & 1 == 1).collect();
                    problem.canceller = canceller;
                    prove(problem);
                }
            }
            MaxFlow => (0..nodes).filter(|&sink| sink != root).for_each(|sink| {
                problem.sink = sink;
                prove(problem);
            }),
            Floodmax | FloodmaxOpt => {
                [problem.diameter(), nodes as u32].into_iter().for_each(|bound| {
                    problem.diameter_bound = bound;
                    prove(problem);
                })
            }
            Colouring | Mis => (0..3).for_each(|seed| {
                problem.seed = seed;
                prove(problem);
            }),
            Heal => {
                let cuts = problem
                    .graph
                    .edges
                    .iter()
                    .map(|e| Mishap::Cut(problem.id(e.a), problem.id(e.b)));
                let mishaps = (0..nodes).map(|node| Mishap::Crash(problem.id(node))).chain(cuts);
                for (mishap, silent) in iproduct!(mishaps.collect_vec(), [false, true]) {
                    (problem.mishaps, problem.silent) = (vec![mishap], silent);
                    prove(problem);
                }
            }
            _ => prove(problem),
        }
    }
}

#[derive(Clone, Copy)]
enum Scope {
    /// Every arrangement of the ids.
    All,
    /// One arrangement of each shape with at most so many edges.
    Shapes { edges: usize },
}

fn prove(algorithm: Algorithm, nodes: usize, scope: Scope) {
    let (mut cases, mut states, mut largest) = (0, 0, 0);
    for graph in graphs(algorithm, nodes, scope) {
        with_every_input(&mut Problem::new(algorithm, graph).unwrap(), &mut |problem| {
            let edges =
                problem.graph.edges.iter().map(|e| (problem.id(e.a), problem.id(e.b), e.weight));
            let case = format!("{} {:?}", problem.title(), edges.collect_vec());
            let trial = problem.trial().max_memory(4 << 30);
            let proof = problem.apply(Exploration { problem, trial });
            let (proof, theory) =
                (proof.unwrap_or_else(|f| panic!("{case}: {f}")), problem.theory());
            if algorithm == Heal {
                assert!(theory.rounds.allows(proof.periods, false), "{case}: {proof:?}");
            } else {
                let (least, most) = proof.messages.clone().into_inner();
                assert!(
                    [least, most].iter().all(|&n| theory.messages.allows(n, false)),
                    "{case}: {proof:?}"
                );
                // No more than half a slot's queue, so that the driver never holds the node back.
                assert!(
                    proof.backlog <= 4 || algorithm.network() == Shape::Ring,
                    "{case}: {proof:?}"
                );
            }
            (cases, states, largest) =
                (cases + 1, states + proof.states, largest.max(proof.states));
        });
    }
    assert!(cases > 0 || (algorithm, nodes) == (MaxFlow, 1));
    println!("{algorithm}, {nodes} nodes: {cases} cases, {states} states, at most {largest}");
}

#[test]
fn there_are_as_many_graphs_as_have_been_counted() {
    assert_eq!([1, 2, 3, 4, 5].map(|nodes| connected(nodes).count()), [1, 1, 4, 38, 728]);
    assert_eq!(graphs(Echo, 5, Scope::Shapes { edges: 10 }).len(), 21);
    assert_eq!(
        (graphs(TreeEcho, 5, Scope::All).len(), graphs(Hs, 5, Scope::All).len()),
        (125, 120)
    );
}

/// How far each algorithm is proved on five nodes, and whether that is slow. One edge more
/// takes minutes, or gigabytes.
fn reach(algorithm: Algorithm) -> (Scope, bool) {
    match algorithm {
        Echo | Topology => (Scope::All, true),
        Floodmax | FloodmaxOpt | Mis => (Scope::Shapes { edges: 9 }, true),
        SpanningTree | Diameter => (Scope::Shapes { edges: 7 }, true),
        ShortestPaths | MaxFlow => (Scope::Shapes { edges: 6 }, true),
        Heal => (Scope::Shapes { edges: 5 }, true),
        _ => (Scope::All, false),
    }
}

#[test]
fn every_algorithm_is_proved_up_to_three_nodes() {
    iproduct!(algorithms(), 1..=3)
        .for_each(|(algorithm, nodes)| prove(algorithm, nodes, Scope::All));
}

#[test]
#[ignore = "takes a minute: `.ci/run slow`"]
fn every_algorithm_that_halts_is_proved_on_four_nodes() {
    algorithms().filter(|&a| a != Heal).for_each(|a| prove(a, 4, Scope::All));
}

#[test]
#[ignore = "takes a minute: `.ci/run slow`"]
fn heal_settles_on_four_nodes_whichever_node_or_link_fails_and_whenever() {
    prove(Heal, 4, Scope::All);
}

#[test]
#[ignore = "takes a minute: `.ci/run slow`"]
fn those_with_few_states_are_proved_on_five_nodes() {
    algorithms().filter(|&a| !reach(a).1).for_each(|a| prove(a, 5, reach(a).0));
}

#[test]
#[ignore = "takes minutes: `.ci/run slow`"]
fn the_others_are_proved_on_five_nodes_as_far_as_time_allows() {
    algorithms().filter(|&a| reach(a).1).for_each(|a| prove(a, 5, reach(a).0));
}
