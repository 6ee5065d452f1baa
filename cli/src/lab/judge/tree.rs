//! The tree that the nodes' parents make, and what each kind of tree must be.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Context, Result, ensure};

use super::Case;

pub(super) struct Tree<'a> {
    case: &'a Case<'a>,
    /// With the weight of the link to it. The root is its own, at 0.
    parents: Vec<(usize, u64)>,
    children: Vec<Vec<usize>>,
    /// Every node, each followed by all that are below it.
    order: Vec<usize>,
}

impl<'a> Tree<'a> {
    /// Fails unless the parents make a spanning tree with this root.
    pub(super) fn new(case: &'a Case<'a>, root: usize) -> Result<Self> {
        let problem = case.problem;
        let (mut parents, mut children) = (Vec::new(), vec![Vec::new(); problem.nodes()]);
        for (node, parent) in
            case.all("parent", |answer| case.index(answer.parent))?.into_iter().enumerate()
        {
            let (id, parent_id) = (problem.id(node), problem.id(parent));
            if node == root {
                ensure!(parent == root, "the root {id} has the parent {parent_id}");
                parents.push((root, 0));
            } else {
                let link = problem.adjacent[node].iter().find(|link| link.0 == parent);
                parents.push(
                    *link.with_context(|| format!("{id}'s parent {parent_id} is no neighbour"))?,
                );
                children[parent].push(node);
            }
        }
        let (mut order, mut stack) = (Vec::new(), vec![root]);
        while let Some(node) = stack.pop() {
            order.push(node);
            stack.extend(&children[node]);
        }
        ensure!(order.len() == problem.nodes(), "some parents make a cycle");
        Ok(Self { case, parents, children, order })
    }

    /// For each node, the sum of `value` over it and all below it.
    fn sums(&self, value: impl Fn(usize) -> u128) -> Vec<u128> {
        let mut sums: Vec<_> = (0..self.order.len()).map(value).collect();
        self.order[1..].iter().rev().for_each(|&node| sums[self.parents[node].0] += sums[node]);
        sums
    }

    pub(super) fn totals(&self) -> Result<()> {
        let totals = self.sums(|node| self.case.problem.id(node).0.into());
        self.case.expect("total", |answer| answer.total, |node| Some(totals[node]))
    }

    pub(super) fn children(&self) -> Result<()> {
        let right = |node: usize| {
            let mut ids: Vec<_> =
                self.children[node].iter().map(|&c| self.case.problem.id(c)).collect();
            ids.sort();
            Some(ids)
        };
        self.case.expect("children", |answer| answer.children.clone(), right)
    }

    /// The distances are those along the tree, and no edge gives a shorter way.
    pub(super) fn distances(&self, length: impl Fn(u64) -> u64) -> Result<()> {
        let mut distances = vec![0; self.order.len()];
        for &node in &self.order[1..] {
            distances[node] = distances[self.parents[node].0] + length(self.parents[node].1);
        }
        self.case.expect("distance", |answer| answer.distance, |node| Some(distances[node]))?;
        self.case.no_edge("have a shorter way to the root through each other", |a, b, weight| {
            distances[a].abs_diff(distances[b]) > length(weight)
        })
    }

    pub(super) fn is_depth_first(&self) -> Result<()> {
        let (sizes, mut places) = (self.sums(|_| 1), vec![0; self.order.len()]);
        self.order.iter().zip(0..).for_each(|(&node, place)| places[node] = place);
        let is_below = |low: usize, high: usize| {
            (places[high]..places[high] + sizes[high]).contains(&places[low])
        };
        self.case.no_edge("are in different branches, so the tree is not depth-first", |a, b, _| {
            !is_below(a, b) && !is_below(b, a)
        })
    }

    /// It is as light as Prim's.
    pub(super) fn is_minimal(&self) -> Result<()> {
        let (mut least, mut is_in) = (0, vec![false; self.order.len()]);
        let mut border = BinaryHeap::from([Reverse((0, 0))]);
        while let Some(Reverse((weight, node))) = border.pop() {
            if !std::mem::replace(&mut is_in[node], true) {
                least += weight;
                let links = self.case.problem.adjacent[node].iter().filter(|link| !is_in[link.0]);
                border.extend(links.map(|&(next, weight)| Reverse((weight, next))));
            }
        }
        let weight: u64 = self.parents.iter().map(|parent| parent.1).sum();
        ensure!(weight == least, "the tree weighs {weight}, and another only {least}");
        Ok(())
    }
}
