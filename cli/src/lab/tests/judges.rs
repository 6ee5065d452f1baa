//! A proof is worth what its judge is, so the judges are shown wrong answers.

use std::collections::BTreeMap;

use convoke::graph::Id;

use super::super::judge::judge;
use super::Algorithm::{self, *};
use super::{Answer, Problem, algorithms, graph, random_graph, simulate};

/// Each makes an answer wrong, if it has that field.
const SLIPS: [fn(&mut Answer); 14] = [
    |a| a.leader.iter_mut().for_each(|id| id.0 ^= 1),
    |a| a.parent.iter_mut().for_each(|id| id.0 = 77),
    |a| a.children.iter_mut().for_each(|ids| ids.push(Id(0))),
    |a| a.distance.iter_mut().for_each(|distance| *distance += 1),
    |a| a.value.iter_mut().for_each(|value| *value += 1),
    |a| a.total.iter_mut().for_each(|total| *total += 1),
    |a| a.holder.iter_mut().for_each(|holder| *holder = None),
    |a| a.next.iter_mut().for_each(|id| id.0 = u64::from(id.0 == 0)),
    |a| a.edges.iter_mut().for_each(|edges| edges[0].2 += 1),
    |a| a.diameter.iter_mut().for_each(|diameter| *diameter += 1),
    |a| a.colour.iter_mut().for_each(|colour| *colour += 9),
    |a| a.in_set.iter_mut().for_each(|in_set| *in_set ^= true),
    |a| a.flow.iter_mut().for_each(|flow| *flow += 1),
    |a| a.shares.iter_mut().for_each(|shares| *shares.values_mut().next().unwrap() += 1),
];

#[test]
fn one_wrong_field_at_any_node_is_noticed() {
    for algorithm in algorithms() {
        let problem = Problem::new(algorithm, random_graph(algorithm, 7, 12, 3)).unwrap();
        let (right, mut slips) = (simulate(&problem, false).0, 0);
        for (node, slip) in itertools::iproduct!(0..7, SLIPS) {
            let mut answers = right.clone();
            slip(&mut answers[node]);
            slips += usize::from(answers != right);
            assert_eq!(
                judge(&problem, &answers, &[]).is_ok(),
                answers == right,
                "{algorithm}: {answers:?}"
            );
        }
        assert!(slips > 0, "{algorithm}");
    }
}

/// On a triangle whose edge from 0 to 2 weighs 5, and the others 1.
#[track_caller]
fn objects(algorithm: Algorithm, answer: impl Fn(usize) -> Answer, expected: &str) {
    let problem =
        Problem::new(algorithm, graph(&[0, 1, 2], &[(0, 1, 1), (1, 2, 1), (0, 2, 5)])).unwrap();
    let objection = judge(&problem, &[0, 1, 2].map(answer), &[]).unwrap_err().to_string();
    assert!(objection.contains(expected), "{objection}");
}

#[test]
fn answers_that_fit_together_and_are_not_the_best_are_noticed() {
    let tree = |parents: [u64; 3], distances: [u64; 3]| {
        move |node: usize| Answer {
            parent: Some(Id(parents[node])),
            distance: Some(distances[node]),
            leader: Some(Id(2)),
            ..Answer::default()
        }
    };
    objects(Bfs, tree([0, 0, 1], [0, 1, 2]), "shorter way");
    objects(ShortestPaths, tree([0, 0, 0], [0, 1, 5]), "shorter way");
    objects(Dfs, tree([0, 0, 0], [0; 3]), "not depth-first");
    objects(Dfs, tree([0, 2, 1], [0; 3]), "cycle");
    objects(Mst, tree([0, 0, 0], [0; 3]), "weighs 6, and another only 2");
    objects(Heal, tree([1, 2, 2], [1, 1, 0]), "no nearer");
    objects(
        Colouring,
        |node| Answer { colour: Some(node as u32 % 2), ..Answer::default() },
        "same colour",
    );

    let flow = |[ab, bc, ac]: [i64; 3]| {
        move |node: usize| {
            let shares = [[(1, ab), (2, ac)], [(0, -ab), (2, bc)], [(0, -ac), (1, -bc)]][node];
            let shares = Some(BTreeMap::from(shares.map(|(id, share)| (Id(id), share))));
            Answer { flow: (node != 1).then_some((ab + ac) as u64), shares, ..Answer::default() }
        }
    };
    objects(MaxFlow, flow([0, 0, 5]), "room for more");
    objects(MaxFlow, flow([2, 2, 5]), "capacity");
    objects(MaxFlow, flow([1, 0, 5]), "does not pass on");
}
