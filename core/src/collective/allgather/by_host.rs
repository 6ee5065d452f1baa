//! Allgather on h hosts: a gather on each, Bruck's allgather among their leaders, and a broadcast on each.
//!
//! ⌈log₂ h⌉ rounds cross the network, and each block enters each other host once.

use crate::collective::hosts::between;
use crate::collective::schedule::Plan;
use crate::collective::shape::{Blocks, Counts, Shape};
use crate::collective::tree::edges;

/// A host's block is those of all its ranks.
struct ByHost<'a>(&'a Shape<'a>);

impl Counts for ByHost<'_> {
    fn of(&self, host: usize) -> usize {
        self.0.output_blocks.of_all(self.0.hosts().ranks(host..host + 1)).len()
    }
}

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let (hosts, counts) = (shape.hosts(), ByHost(shape));
    let here = hosts.around(shape.me);
    super::tree::climb(plan, shape, edges(shape, 0).filter(|edge| here.contains(&edge.peer)));
    let input = shape.output.part(shape.output_blocks.of_all(here));
    let output_blocks = Blocks::Tiled(&counts, hosts.count() as u32);
    between(plan, &Shape { input, output_blocks, ..*shape }, |_| super::bruck::plan);
}
