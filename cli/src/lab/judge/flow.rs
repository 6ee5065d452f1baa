//! A flow is greatest if no path to the sink has room left.

use anyhow::{Result, ensure};

use super::Case;

pub(super) fn judge(case: &Case<'_>) -> Result<()> {
    let problem = case.problem;
    let share = |from: usize, to: usize| {
        case.answers[from].shares.as_ref().and_then(|shares| shares.get(&problem.id(to))).copied()
    };
    case.no_edge("disagree on their link's share", |a, b, _| {
        share(a, b).is_none_or(|flow| Some(-flow) != share(b, a))
    })?;
    let flow = |from, to| share(from, to).unwrap_or(0);
    case.no_edge("exceed their link's capacity", |a, b, weight| {
        flow(a, b).unsigned_abs() > weight
    })?;

    let outflow =
        |node: usize| problem.adjacent[node].iter().map(|link| flow(node, link.0)).sum::<i64>();
    let is_terminal = |node| node == problem.root || node == problem.sink;
    for node in (0..problem.nodes()).filter(|&node| !is_terminal(node)) {
        ensure!(outflow(node) == 0, "node {} does not pass on what it gets", problem.id(node));
    }
    let value = u64::try_from(outflow(problem.root)).ok();
    case.expect("flow", |answer| answer.flow, |node| value.filter(|_| is_terminal(node)))?;
    let reached = problem.hops(problem.root, |from, to, weight| flow(from, to) < weight as i64);
    ensure!(reached[problem.sink].is_none(), "a path to the sink has room for more");
    Ok(())
}
