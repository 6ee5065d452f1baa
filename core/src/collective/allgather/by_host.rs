//! Allgather on h hosts: a gather on each, Bruck's allgather among their leaders, and a broadcast on each.
//!
//! ⌈log₂ h⌉ rounds cross the network, and each block enters each other host once.

use core::ops::Range;

use crate::collective::hosts::between;
use crate::collective::schedule::Plan;
use crate::collective::shape::{Blocks, Layout, Shape};
use crate::collective::tree::edges;

/// A host's block is those of all its ranks.
struct ByHost<'a>(&'a Shape<'a>);

impl Layout for ByHost<'_> {
    fn of_all(&self, hosts: Range<usize>) -> Range<usize> {
        self.0.output_blocks.of_all(self.0.hosts().ranks(hosts))
    }
}

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let (hosts, layout) = (shape.hosts(), ByHost(shape));
    let here = hosts.around(shape.me);
    super::tree::fan_in(plan, shape, edges(shape, 0).filter(|edge| here.contains(&edge.peer)));
    let input = shape.output.part(shape.output_blocks.of_all(here));
    let output_blocks = Blocks::Computed(&layout, hosts.count() as u32);
    between(plan, &Shape { input, output_blocks, ..*shape }, |_| super::bruck::plan);
}
