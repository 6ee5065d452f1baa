//! Barrier.

pub(super) mod dissemination;
pub(super) mod tree;

use super::schedule::Algorithm;
use super::shape::Shape;

pub(super) fn choose(shape: &Shape<'_>) -> Algorithm {
    if shape.few_peers { tree::plan } else { dissemination::plan }
}
