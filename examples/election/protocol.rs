//! Electing a leader, and finding another when it dies. PCs and firmware compile this same file.

use core::time::Duration;

use convoke_core::algorithm::{Branch, Heal, Hs, SpanningTree, TreeEcho};
use convoke_core::graph::{Graph, Id, Neighbour, Running, Slot};
use convoke_core::{Comm, Error, Result};

/// How often neighbours tell each other of the leader. A message must take less.
pub(crate) const PERIOD: Duration = Duration::from_millis(100);

pub(crate) const NO_RESULT: Error = Error::Usage("a node that has halted has its result");

pub(crate) fn ring(world: &Comm<'_>) -> [Neighbour; 2] {
    [1, -1].map(|step| Neighbour::new(world.neighbour(step)))
}

/// Stands in for a meter.
pub(crate) fn reading(world: &Comm<'_>) -> u32 {
    10 * (world.rank().0 + 1)
}

/// Elects a leader, builds a tree from it, and adds the readings up along the tree. Returns the
/// leader, and the sum of this node's part of the tree.
pub(crate) async fn elect_and_add(world: &Comm<'_>, ring: &Graph<'_>) -> Result<(Id, u32)> {
    let elected = ring.run(Hs::new(), &mut [Slot::new(), Slot::new()]).await?;
    let leader = elected.leader().ok_or(NO_RESULT)?;

    let mut slots = [Slot::new(), Slot::new()];
    ring.run(SpanningTree::new(leader), &mut slots).await?;
    let links = ring.neighbours().iter().zip(&slots);
    let branches = links.filter(|(_, slot)| *slot.link() != Branch::None);
    let mut branches: heapless::Vec<_, 2> = branches.map(|(&neighbour, _)| neighbour).collect();

    let tree = Graph::new(world, &mut branches).await?;
    let adder = TreeEcho::new(leader, reading(world), u32::wrapping_add);
    let added = tree.run(adder, &mut [Slot::new(), Slot::new()]).await?;
    Ok((leader, *added.total().ok_or(NO_RESULT)?))
}

/// Runs on until another than `leader` leads.
pub(crate) async fn successor(healing: &mut Running<'_, '_, Heal>, leader: Id) -> Result<Id> {
    loop {
        healing.until(|node| node.leader() != Some(leader)).await?;
        let settled = healing.settle().await?;
        if settled != leader {
            return Ok(settled);
        }
    }
}
