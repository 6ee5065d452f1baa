//! Reduce-scatter for few peers or a small scratch: a reduce of each block to its owner.
//!
//! p times the cost of a reduce of n bytes.

use crate::collective::reduce;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let reduce = if shape.few_peers { reduce::tree::plan } else { reduce::binomial::plan };
    plan.each(shape.size, &|plan, root| {
        reduce(plan, &Shape { root, input: shape.input_block(root), ..*shape })
    });
}
