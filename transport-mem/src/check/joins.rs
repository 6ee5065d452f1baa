//! Operations that another crate joins.
//!
//! Such a join might be a race, for all that can be seen of it. But most do nothing until all their operations have ended.
//! So the results are *held* until all are there, and then given one by one. The run is repeated for the other orders.
//! If the rank does anything in between, or anything else afterwards, the join is a race from then on.

use std::task::Waker;

use convoke_core::endpoint::Intent;

use super::setup::{Refinement, digest};
use super::state::{Kind, Member, Operation, OperationStage, State};
use super::step::Id;

/// With so many orders of all a rank's joins together, each is tried.
const FEW: u64 = 64;
/// No more than these are.
const MOST: u64 = 720;

/// In which order held results are given: a number, whose digits choose one after another.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    digits: u64,
    /// Each join begins again with the first digit.
    is_repeated: bool,
}

#[derive(Default)]
pub(super) struct Joins {
    order: Order,
    digits: u64,
    held: Vec<usize>,
    /// The one whose turn it is.
    next: Option<usize>,
    /// The lines of each join so far.
    sites: Vec<u64>,
    /// How many orders they have had together, and the largest alone.
    orders: (u64, u64),
}

impl Joins {
    pub(super) fn new(order: Option<Order>) -> Self {
        let order = order.unwrap_or_default();
        Self { order, digits: order.digits, orders: (1, 1), ..Self::default() }
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn has_held(&self) -> bool {
        !self.sites.is_empty()
    }

    pub(super) fn holds(&self, serial: usize) -> bool {
        self.held.contains(&serial)
    }

    /// Whether the operation may give its result, which it then must.
    pub(super) fn lets_go(&mut self, serial: usize) -> bool {
        let is_next = self.next.take_if(|next| *next == serial).is_some();
        self.held.retain(|&held| !is_next || held != serial);
        !self.holds(serial)
    }
}

/// It ends once, with nothing of Convoke's to follow, and wakes the task itself.
fn is_simple(operation: &Operation, task: &Waker) -> bool {
    let is_plain = match operation.kind {
        Kind::Transfer(_) => operation.wanted().is_none_or(|wanted| wanted.1 != Intent::TryProbe),
        kind => matches!(kind, Kind::Request),
    };
    is_plain
        && operation.collective().is_none()
        && !operation.is_racing
        && operation.waker.as_ref().is_some_and(|waker| waker.data() == task.data())
}

impl State {
    /// The rank has done what it should not have while it holds results.
    pub(super) fn refute_join(&mut self, rank: usize) {
        let joins = &self.members[rank].joins;
        if joins.is_holding() {
            self.refine(Refinement::JoinsRace(Vec::from_iter(joins.sites.last().copied())));
        }
    }

    /// If results have been held in this run, its failure may come of that.
    pub(super) fn blame_joins(&self) -> Option<Refinement> {
        let sites = self.members.iter().flat_map(|member| &member.joins.sites);
        Some(Vec::from_iter(sites.copied()))
            .filter(|sites| !sites.is_empty())
            .map(Refinement::JoinsRace)
    }

    /// The rank is about to pause, and `task` wakes its program.
    pub(super) fn hold_results(&mut self, rank: usize, task: &Waker) {
        let member = &self.members[rank];
        if !member.awaits_several()
            || member.polling.has_request
            || self.setup.order.is_none()
            || !member.awaited().all(|(_, operation)| is_simple(operation, task))
        {
            return;
        }
        let line = |(_, it): (_, &Operation)| it.transfer().map(|transfer| transfer.origin());
        let site = digest(Vec::from_iter(member.awaited().map(line)));
        if !self.setup.refinements.racing_joins.contains(&site) {
            let held = Vec::from_iter(member.awaited().map(|(serial, _)| serial));
            let orders = (1..=held.len() as u64).fold(1, u64::saturating_mul);
            let joins = &mut self.members[rank].joins;
            joins.orders = (joins.orders.0.saturating_mul(orders), joins.orders.1.max(orders));
            joins.sites.push(site);
            joins.held = held;
            if joins.order.is_repeated {
                joins.digits = joins.order.digits;
            }
        }
    }

    /// The rank has been polled until nothing moves. Returns whether it is the turn of a held result.
    pub(super) fn give_result(&mut self, rank: usize) -> bool {
        let Member { joins, operations, round, .. } = &mut self.members[rank];
        let held = || joins.held.iter().map(|&serial| &operations[serial]);
        let has_failed = |it: &Operation| it.outcome.is_some_and(|outcome| outcome.is_err());
        if held().any(|it| it.round != *round || has_failed(it)) || joins.next.is_some() {
            self.refute_join(rank);
            return false;
        }
        let count = joins.held.len() as u64;
        if count > 0
            && held().all(|it| it.stage == OperationStage::Released && it.outcome.is_some())
        {
            joins.next = Some(joins.held[(joins.digits % count) as usize]);
            joins.digits /= count;
        }
        joins.next.is_some()
    }

    pub(super) fn is_held(&self, id: Id) -> bool {
        self.members[id.rank].joins.holds(id.serial)
    }

    /// The orders in which this run is to be repeated, and whether those are all.
    pub(super) fn other_orders(&self) -> (Vec<Order>, bool) {
        let orders = || self.members.iter().map(|member| member.joins.orders);
        let together = orders().map(|it| it.0).max().unwrap_or(1);
        let alone = orders().map(|it| it.1).max().unwrap_or(1);
        let is_all = together <= FEW.max(alone.min(MOST));
        let order = |number| Order {
            digits: if alone > MOST { digest(number) } else { number },
            is_repeated: !is_all,
        };
        ((1..if is_all { together } else { alone.min(MOST) }).map(order).collect(), is_all)
    }
}
