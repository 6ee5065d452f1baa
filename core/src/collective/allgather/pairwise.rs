//! Pairwise allgather: in step k, send one's block to the rank k ahead and receive from the one k behind.
//! Four steps run at once.
//!
//! p − 1 messages of n bytes from each rank. Where ranks take turns on the cores, none waits for a third.

use crate::collective::alltoall::pairwise::exchange;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    exchange(plan, shape, &|_| shape.input);
}
