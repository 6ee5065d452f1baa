//! In each part that the failures have left, a breadth-first tree towards the highest id.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use convoke_mem::graph::Mishap;

use super::Case;

pub(super) fn judge(case: &Case<'_>, mishaps: &[Mishap]) -> Result<()> {
    let (problem, mishaps) = (case.problem, mishaps.iter().copied().collect::<HashSet<_>>());
    let lives = |node| !mishaps.contains(&Mishap::Crash(problem.id(node)));
    let is_cut = |a, b| mishaps.contains(&Mishap::Cut(problem.id(a), problem.id(b)));
    let is_open = |a, b| lives(b) && !is_cut(a, b) && !is_cut(b, a);

    let mut candidates: Vec<_> = (0..problem.nodes()).filter(|&node| lives(node)).collect();
    candidates.sort_by_key(|&node| std::cmp::Reverse(problem.id(node)));
    // Each node's leader and distance.
    let mut places = vec![None; problem.nodes()];
    for leader in candidates {
        let mut queue = std::collections::VecDeque::from([(leader, 0)]);
        while let Some((node, distance)) = queue.pop_front() {
            if places[node].is_none() {
                places[node] = Some((problem.id(leader), distance));
                let next = problem.adjacent[node].iter().filter(|link| is_open(node, link.0));
                queue.extend(next.map(|link| (link.0, distance + 1)));
            }
        }
    }
    case.expect("leader", |answer| answer.leader, |node| places[node].map(|place| place.0))?;
    case.expect("distance", |answer| answer.distance, |node| places[node].map(|place| place.1))?;

    for (node, (leader, distance)) in
        places.iter().enumerate().filter_map(|(at, place)| Some((at, (*place)?)))
    {
        let is_right = |parent: usize| match distance {
            0 => parent == node,
            _ => {
                problem.adjacent[node].iter().any(|link| link.0 == parent)
                    && is_open(node, parent)
                    && places[parent] == Some((leader, distance - 1))
            }
        };
        let parent = case.index(case.answers[node].parent);
        ensure!(
            parent.is_some_and(is_right),
            "node {}'s parent is no nearer to the leader",
            problem.id(node)
        );
    }
    Ok(())
}
