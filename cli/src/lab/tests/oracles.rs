//! Random graphs of up to 200 nodes, against petgraph's answers and the costs in theory.

use std::collections::HashMap;

use convoke::algorithm::Canceller;
use convoke::graph::Shape;
use convoke_mem::graph::{Costs, Mishap};
use petgraph::algo;
use petgraph::data::Element;
use petgraph::graph::{DiGraph, NodeIndex, UnGraph};
use petgraph::visit::{Dfs as Walk, EdgeRef};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::Algorithm::*;
use super::{Answer, Problem, algorithms, random_graph, ring, simulate};

type Oracle = UnGraph<(), u64, usize>;

fn oracle(nodes: usize, edges: impl Iterator<Item = (usize, usize, u64)>) -> Oracle {
    let mut graph = Oracle::default();
    (0..nodes).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges);
    graph
}

fn distances(graph: &Oracle, from: usize, length: fn(u64) -> u64) -> HashMap<usize, u64> {
    let all = algo::dijkstra(graph, from.into(), None, |edge| length(*edge.weight()));
    all.into_iter().map(|(node, distance)| (node.index(), distance)).collect()
}

fn compare(problem: &Problem, answers: &[Answer]) {
    let (nodes, root) = (problem.nodes(), problem.root);
    let edges = || problem.graph.edges.iter();
    let graph = oracle(nodes, edges().map(|e| (e.a, e.b, e.weight)));
    let in_tree = edges().filter(|edge| problem.parent_of(answers, edge).is_some());
    let tree = oracle(nodes, in_tree.map(|e| (e.a, e.b, e.weight)));
    if answers[root].parent.is_some() && problem.algorithm != Heal {
        assert_eq!((algo::connected_components(&tree), tree.edge_count()), (1, nodes - 1));
    }
    let each =
        |check: &dyn Fn(usize, &Answer)| answers.iter().enumerate().for_each(|(n, a)| check(n, a));
    match problem.algorithm {
        Lcr | Hs | Floodmax | FloodmaxOpt => {
            each(&|_, a| {
                assert_eq!(a.leader.map(|id| id.0), problem.graph.ids.iter().copied().max())
            });
        }
        TreeEcho | Echo => {
            assert_eq!(
                answers[root].total,
                Some(problem.graph.ids.iter().map(|&id| u128::from(id)).sum())
            );
        }
        Bfs | ShortestPaths => {
            let length = if problem.algorithm == Bfs { |_| 1 } else { |weight| weight };
            let right = distances(&graph, root, length);
            each(&|node, answer| assert_eq!(answer.distance, Some(right[&node])));
            assert_eq!(distances(&tree, root, length), right);
        }
        Dfs => {
            let depths = distances(&tree, root, |_| 1);
            for edge in edges() {
                assert_eq!(
                    distances(&tree, edge.a, |_| 1)[&edge.b],
                    depths[&edge.a].abs_diff(depths[&edge.b])
                );
            }
        }
        Ring => {
            let next = |(node, a): (usize, &Answer)| {
                (node, problem.network.index(a.next.unwrap()).unwrap())
            };
            let ring = DiGraph::<(), (), usize>::from_edges(answers.iter().enumerate().map(next));
            assert_eq!(algo::tarjan_scc(&ring).len(), 1);
            let hops = |edge: &petgraph::graph::Edge<(), usize>| {
                distances(&graph, edge.source().index(), |_| 1)[&edge.target().index()]
            };
            assert!(ring.raw_edges().iter().map(hops).sum::<u64>() <= 2 * (nodes as u64 - 1));
        }
        Diameter => {
            let right =
                (0..nodes).flat_map(|from| distances(&graph, from, |_| 1).into_values()).max();
            each(&|_, answer| assert_eq!(answer.diameter.map(u64::from), right));
        }
        Mst => {
            let weight =
                |element| if let Element::Edge { weight, .. } = element { weight } else { 0 };
            assert_eq!(
                tree.edge_weights().sum::<u64>(),
                algo::min_spanning_tree(&graph).map(weight).sum::<u64>()
            );
        }
        MaxFlow => {
            let both_ways = edges().flat_map(|e| [(e.a, e.b, e.weight), (e.b, e.a, e.weight)]);
            let pipes = DiGraph::<(), u64, usize>::from_edges(both_ways);
            let (right, _) = algo::ford_fulkerson(&pipes, root.into(), problem.sink.into());
            assert_eq!([answers[root].flow, answers[problem.sink].flow], [Some(right); 2]);
            assert!(answers[root].shares.iter().flatten().all(|(_, &share)| share >= 0));
        }
        Heal => {
            let is_left = |e: &&crate::graph::Edge| {
                let (a, b) = (problem.id(e.a), problem.id(e.b));
                !problem
                    .mishaps
                    .iter()
                    .any(|m| [Mishap::Crash(a), Mishap::Crash(b), Mishap::Cut(a, b)].contains(m))
            };
            let left = oracle(nodes, edges().filter(is_left).map(|e| (e.a, e.b, 1)));
            for (node, answer) in answers.iter().enumerate().filter(|(_, a)| a.crashed.is_none()) {
                let part = distances(&left, node, |_| 1).into_iter();
                let (leader, distance) =
                    part.map(|(other, hops)| (problem.id(other), hops)).max().unwrap();
                assert_eq!((answer.leader, answer.distance), (Some(leader), Some(distance)));
            }
        }
        TreeSearch | TreeSearchAbort => {
            let (mut walk, mut is_held) = (Walk::new(&graph, NodeIndex::new(root)), false);
            while let Some(node) = walk.next(&graph) {
                is_held |= problem.holds[node.index()];
            }
            assert_eq!(answers[root].holder.unwrap().is_some(), is_held);
        }
        Colouring => graph.edge_references().for_each(|edge| {
            assert_ne!(
                answers[edge.source().index()].colour,
                answers[edge.target().index()].colour
            );
        }),
        Mis => each(&|node, answer| {
            let is_covered =
                graph.neighbors(node.into()).any(|n| answers[n.index()].in_set.unwrap());
            assert_eq!(answer.in_set, Some(!is_covered));
        }),
        Topology => {
            assert_eq!(answers[root].edges.as_ref().map(Vec::len), Some(graph.edge_count()))
        }
        TreeWave => each(&|_, answer| assert_eq!(answer.value, Some(problem.id(root).0.into()))),
        SpanningTree => each(&|node, answer| {
            let below = tree.neighbors(node.into()).count() - usize::from(node != root);
            assert_eq!(answer.children.as_ref().map(Vec::len), Some(below));
        }),
    }
}

fn check_costs(problem: &Problem, answers: &[Answer], costs: Costs, lock_step: bool) {
    let (theory, n, m) = (problem.theory(), problem.nodes() as u64, problem.edges() as u64);
    let case = format!("{}: {costs:?}", problem.title());
    assert!(theory.messages.allows(costs.messages, lock_step), "{case}");
    match problem.algorithm {
        Heal => assert!(theory.rounds.allows(costs.periods, lock_step), "{case}"),
        _ => assert!(!lock_step || theory.rounds.allows(costs.rounds, true), "{case}"),
    }
    assert!(costs.backlog <= 4 || problem.algorithm.network() == Shape::Ring, "{case}");
    assert_eq!(costs.undelivered, 0);
    match problem.algorithm {
        Floodmax | FloodmaxOpt => {
            let d = u64::from(problem.diameter_bound);
            assert_eq!((costs.messages + costs.padding, costs.rounds), (2 * m * d, d));
        }
        TreeSearchAbort => {
            let reached = answers.iter().filter(|answer| answer.searched.unwrap()).count() as u64;
            assert_eq!(costs.messages, 3 * (reached - 1) + n - reached);
        }
        Lcr => assert!((3 * n - 1..=n * (n + 1) / 2 + n).contains(&costs.messages)),
        _ => {}
    }
}

#[test]
fn every_algorithm_agrees_with_petgraph_and_keeps_to_its_costs() {
    for algorithm in algorithms() {
        let cases = std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap());
        let config = ProptestConfig {
            cases,
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..Default::default()
        };
        let nodes = prop_oneof![2..=12usize, 2..=200usize];
        let outcome = TestRunner::new(config).run(
            &(nodes, 0..8usize, any::<u64>()),
            |(nodes, density, seed)| {
                let mut problem =
                    Problem::new(algorithm, random_graph(algorithm, nodes, density * nodes, seed))
                        .unwrap();
                let mut random = fastrand::Rng::with_seed(seed);
                problem.start_at(random.usize(..nodes));
                problem.holds = (0..nodes).map(|_| random.usize(..nodes) == 0).collect();
                problem.canceller = random.choice([Canceller::Holder, Canceller::Root]).unwrap();
                (problem.seed, problem.silent) = (seed, random.bool());
                if algorithm == Heal {
                    let edge = random.choice(&problem.graph.edges).unwrap();
                    let cut = Mishap::Cut(problem.id(edge.a), problem.id(edge.b));
                    let leader = problem.network.ids().iter().copied().max().unwrap();
                    problem.mishaps =
                        vec![cut, Mishap::Crash(problem.id(problem.root)), Mishap::Crash(leader)];
                    random.shuffle(&mut problem.mishaps);
                }
                for lock_step in [false, true] {
                    let (answers, costs) = simulate(&problem, lock_step);
                    compare(&problem, &answers);
                    check_costs(&problem, &answers, costs, lock_step);
                }
                Ok(())
            },
        );
        outcome.unwrap_or_else(|failure| panic!("{algorithm}: {failure}"));
    }
}

#[test]
fn lcr_takes_its_least_on_rising_ids_and_its_most_on_falling_ones() {
    let messages =
        |ids: Vec<u64>| simulate(&Problem::new(Lcr, ring(&ids)).unwrap(), false).1.messages;
    for n in [1, 2, 3, 50] {
        assert_eq!(messages((0..n).collect()), 3 * n - 1);
        assert_eq!(messages((0..n).rev().collect()), n * (n + 1) / 2 + n);
    }
}

#[test]
fn cancelling_saves_messages_when_the_holder_is_near_the_root_and_costs_when_it_is_far() {
    let search = |algorithm, holder, canceller| {
        let mut problem =
            Problem::new(algorithm, crate::graph::Graph::generate("tree:1023", 0).unwrap())
                .unwrap();
        (problem.holds, problem.canceller) =
            ((0..1023).map(|node| node == holder).collect(), canceller);
        simulate(&problem, true).1.messages
    };
    for canceller in [Canceller::Holder, Canceller::Root] {
        assert!(search(TreeSearchAbort, 1, canceller) < search(TreeSearch, 1, canceller));
        assert!(search(TreeSearchAbort, 1022, canceller) > search(TreeSearch, 1022, canceller));
    }
    // Below the holder's sibling, the holder's wave is there two hops before the root's.
    assert!(
        search(TreeSearchAbort, 3, Canceller::Holder) < search(TreeSearchAbort, 3, Canceller::Root)
    );
}

#[test]
fn floodmax_opt_sends_far_fewer_ids() {
    let ids = |algorithm| {
        simulate(&Problem::new(algorithm, random_graph(Echo, 100, 50, 1)).unwrap(), false)
            .1
            .messages
    };
    assert!(2 * ids(FloodmaxOpt) < ids(Floodmax));
}
