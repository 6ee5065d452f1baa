//! What one node knows at the end, whatever its algorithm.

use std::collections::BTreeMap;

use convoke::graph::Id;
use serde::Serialize;

/// The fields are the keys of `--json`. An algorithm fills only its own.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct Answer {
    pub(super) crashed: Option<bool>,
    pub(super) leader: Option<Id>,
    pub(super) parent: Option<Id>,
    pub(super) children: Option<Vec<Id>>,
    pub(super) distance: Option<u64>,
    /// The root's id.
    pub(super) value: Option<u128>,
    /// The sum of the ids, here and below.
    pub(super) total: Option<u128>,
    pub(super) searched: Option<bool>,
    pub(super) holder: Option<Option<Id>>,
    pub(super) next: Option<Id>,
    /// Two ids and a weight.
    pub(super) edges: Option<Vec<(Id, Id, u64)>>,
    pub(super) diameter: Option<u32>,
    pub(super) colour: Option<u32>,
    pub(super) in_set: Option<bool>,
    pub(super) flow: Option<u64>,
    /// What flows to each neighbour.
    pub(super) shares: Option<BTreeMap<Id, i64>>,
}
