//! Every built-in algorithm, once. PCs and firmware compile this same file.

use core::time::Duration;

use convoke_core::algorithm::*;
use convoke_core::graph::{Graph, Id, Neighbour, Node, Slot};
use convoke_core::{Comm, Result};

/// The most ranks whose edges it has room for.
pub(crate) const RANKS: usize = 8;
const ROOT: Id = Id(0);

/// No rank has more than two neighbours here.
async fn run<N: Node>(graph: &Graph<'_>, node: N) -> Result<N> {
    graph.run(node, &mut [Slot::new(), Slot::new()]).await
}

/// Tells `report` each algorithm's name, and a part of its result that timing cannot change.
pub(crate) async fn tour(world: &Comm<'_>, report: impl Fn(&str, Option<u64>)) -> Result<()> {
    let (me, size) = (Id::from(world.rank()), world.size());
    let (last, tell_id) =
        (Id(size as u64 - 1), |name, id: Option<Id>| report(name, id.map(|id| id.0)));
    // A ring whose links weigh more as the ranks rise, and the line that is left without one link.
    let link = |step| {
        let other = Id::from(world.neighbour(step));
        Neighbour::weighted(other, me.0 + other.0 + 1)
    };
    let mut around = [link(1), link(-1)];
    let mut along: heapless::Vec<_, 2> =
        around.into_iter().filter(|n| n.id.0.abs_diff(me.0) == 1).collect();
    let ring = &Graph::new(world, &mut around).await?;
    let line = &Graph::new(world, &mut along).await?;

    tell_id("lcr", run(ring, Lcr::new(world.neighbour(1))).await?.leader());
    tell_id("hs", run(ring, Hs::new()).await?.leader());
    tell_id("floodmax", run(ring, FloodMax::new(size as u32)).await?.leader());
    tell_id("floodmax-opt", run(ring, FloodMax::optimised(size as u32)).await?.leader());

    report("tree-wave", run(line, TreeWave::new(last, me.0)).await?.value().copied());
    let added = run(line, TreeEcho::new(ROOT, me.0, u64::wrapping_add)).await?;
    report("tree-echo", added.total().copied());
    report("echo", run(ring, Echo::new(last, me.0, Ord::max)).await?.value().copied());
    tell_id("tree-search", run(line, TreeSearch::new(ROOT, me == last)).await?.holder());
    let search =
        TreeSearchAbort::new(ROOT, me == last, Duration::from_millis(1), Canceller::Holder);
    tell_id("tree-search-abort", run(line, search).await?.holder());

    tell_id("spanning-tree", run(line, SpanningTree::new(ROOT)).await?.parent());
    report("bfs", run(ring, Bfs::new(ROOT)).await?.distance().map(u64::from));
    tell_id("dfs", run(ring, Dfs::new(ROOT)).await?.parent());
    tell_id("ring", run(line, Ring::new(ROOT)).await?.next());
    report("shortest-paths", run(ring, ShortestPaths::new(ROOT)).await?.distance());
    tell_id("mst", run(ring, Mst::new()).await?.parent());

    // Its messages are long, and only two ever wait.
    let mut slots: [Slot<Topology<heapless::Vec<Edge, RANKS>>, 2, 64>; 2] = Default::default();
    let mapped = ring.run(Topology::new(ROOT), &mut slots).await?;
    report("topology", mapped.edges().map(|edges| edges.iter().map(|edge| edge.weight).sum()));
    report("diameter", run(ring, Diameter::new(ROOT)).await?.diameter().map(u64::from));
    report("max-flow", run(ring, MaxFlow::new(ROOT, last)).await?.flow());

    report("colouring", run(ring, Colouring::new(7)).await?.colour().map(u64::from));
    report("mis", run(ring, Mis::new(7)).await?.in_set().map(u64::from));

    // It does not halt, so it runs on until a barrier shows that all have found the leader.
    let mut slots = [Slot::new(), Slot::new()];
    let mut healing = ring.run(Heal::new(Duration::from_millis(50), size), &mut slots);
    healing.until(|node| node.leader() == Some(last)).await?;
    tell_id("heal", healing.node().leader());
    healing.during(world.barrier()).await
}
