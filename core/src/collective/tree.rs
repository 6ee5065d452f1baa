//! Binomial trees, and routes over the job's own.
//!
//! At each level, aligned blocks of 1, 2, 4, … ranks merge in pairs. A block is held by the root
//! if that is in it, and else by its lowest rank. So a subtree is always a run of consecutive
//! ranks, and the merges are those of the pinned order of reduction, whatever the root.
//!
//! Where [hosts](super::hosts) are known, the ranks of each merge first, and then the hosts in the same
//! way. So one edge leads into each host.
//!
//! The tree with root 0 is the *job's tree*: it starts and ends the job, and is all that is used
//! when a rank has room for few peers. No rank has more than ⌈log₂ p⌉ neighbours in it.

use core::ops::Range;

use super::hosts::HEEDS_HOSTS;
use super::schedule::{Direction, Plan, Transfer, receive};
use super::shape::{Shape, Span};

/// 1, 2, 4, … below `size`: the width of the blocks that merge at each level.
pub(super) fn levels(size: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..depth(size)).map(|level| 1 << level)
}

fn depth(size: usize) -> u32 {
    usize::BITS - (size - 1).leading_zeros()
}

/// The block of `place` at a level, and the one with which that merges.
fn pair(place: usize, level: u32) -> [Range<usize>; 2] {
    let (mine, other) = (place >> level, place >> level ^ 1);
    [mine << level..(mine + 1) << level, other << level..(other + 1) << level]
}

pub(super) struct Edge {
    pub(super) peer: usize,
    pub(super) to_parent: bool,
    /// The subtree below the edge.
    pub(super) below: Range<usize>,
}

/// This rank's edges: to its children, the smallest subtree first, and then to its parent.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) fn edges(shape: &Shape<'_>, root: usize) -> impl DoubleEndedIterator<Item = Edge> {
    let (me, hosts) = (shape.me, shape.hosts());
    let (host, Range { start: first, end }) = (hosts.of(me), hosts.around(me));
    let (within, between) = (depth(end - first), depth(hosts.count()));
    (0..within + between).filter_map(move |level| {
        let [mine, other] = match level.checked_sub(within).filter(|_| HEEDS_HOSTS) {
            None => {
                pair(me - first, level).map(|block| first + block.start..end.min(first + block.end))
            }
            Some(level) => pair(host, level).map(|block| hosts.ranks(block)),
        };
        let holder = |block: &Range<usize>| if block.contains(&root) { root } else { block.start };
        if other.is_empty() || holder(&mine) != me {
            return None;
        }
        let (peer, to_parent) =
            (holder(&other), me != root && (other.contains(&root) || other.start < me));
        Some(Edge { peer, to_parent, below: if to_parent { mine } else { other } })
    })
}

/// The neighbour in the job's tree that leads to `target`, unless this rank is it.
pub(super) fn toward(shape: &Shape<'_>, target: usize) -> Option<usize> {
    edges(shape, 0)
        .find(|edge| edge.below.contains(&target) != edge.to_parent)
        .map(|edge| edge.peer)
}

/// The tree along which data spreads from the root: the job's, if some rank has room for few peers.
fn spreading(shape: &Shape<'_>) -> usize {
    if shape.few_peers { 0 } else { shape.root }
}

/// Whom this rank gets the root's data from.
#[inline]
pub(super) fn upstream(shape: &Shape<'_>) -> Option<usize> {
    if shape.me == shape.root {
        return None;
    }
    let mut edges = edges(shape, spreading(shape));
    edges.find(|edge| edge.below.contains(&shape.root) != edge.to_parent).map(|edge| edge.peer)
}

/// Whom it passes that on to, the largest subtree first.
pub(super) fn downstream(
    shape: &Shape<'_>,
    upstream: Option<usize>,
) -> impl Iterator<Item = usize> {
    let peers = edges(shape, spreading(shape)).rev().map(|edge| edge.peer);
    peers.filter(move |&peer| Some(peer) != upstream)
}

/// Carries a block from rank `from` to rank `to` over the job's tree. Every rank calls it, and
/// only those two need know the block's length: it goes in pieces that fill the scratch, ended by
/// one that does not.
pub(super) fn route(
    plan: &mut Plan<'_>,
    shape: &Shape<'_>,
    (from, source): (usize, &dyn Fn() -> Span),
    (to, destination): (usize, &dyn Fn() -> Span),
) {
    let pieces = |plan: &mut Plan<'_>, whole: Span, transfer: &dyn Fn(Span) -> Transfer| {
        plan.each(whole.len / shape.scratch + 1, &|plan, piece| {
            plan.together([transfer(
                whole.part(piece * shape.scratch..(piece + 1) * shape.scratch),
            )]);
        });
    };
    match (toward(shape, from), toward(shape, to)) {
        (None, None) => plan.copy(source(), destination()),
        (None, Some(next)) => pieces(plan, source(), &|piece| super::schedule::send(next, piece)),
        (Some(previous), None) => pieces(plan, destination(), &|piece| Transfer {
            direction: Direction::Receive { origin: from as u32 },
            ..receive(previous, piece)
        }),
        (Some(previous), Some(next)) if previous != next => plan.relay(previous, next),
        _ => {}
    }
}
