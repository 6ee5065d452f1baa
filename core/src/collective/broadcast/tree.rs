//! Broadcast for few peers: outwards from the root, along the edges of the job's tree.
//!
//! At most 2⌈log₂ p⌉ rounds of n bytes.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::{edges, toward};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let upstream = toward(shape, shape.root);
    if let Some(peer) = upstream {
        plan.receive(peer, shape.output);
    }
    for edge in edges(shape, 0).rev().filter(|edge| Some(edge.peer) != upstream) {
        plan.send(edge.peer, shape.output);
    }
}
