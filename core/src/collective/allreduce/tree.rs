//! Allreduce for few peers: a binomial reduce up the job's tree, and a broadcast down it.
//!
//! 2⌈log₂ p⌉ rounds of n bytes.

use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::{broadcast, reduce};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let shape = &shape.with_first_as_root();
    reduce::binomial::plan(plan, shape);
    broadcast::binomial::plan(plan, shape);
}
