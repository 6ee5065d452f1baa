//! Which ranks share a host, so that a collective can cross the network once for each.
//!
//! Here a *host* is a run of consecutive ranks on one machine, and its *leader* is the first of them.
//! Ranks that were dealt out to the machines in turn make no runs, and are treated as all apart.

use core::ops::Range;

use super::broadcast;
use super::schedule::{Algorithm, Plan};
use super::shape::Shape;

/// A board saves the flash, and has the bootstrap tell the other ranks so.
pub(super) const HEEDS_HOSTS: bool = cfg!(feature = "std");

/// If no leaders are listed, all ranks count as on one host.
#[derive(Clone, Copy)]
pub(super) struct Hosts<'a> {
    leaders: &'a [u32],
    size: usize,
}

impl<'a> Shape<'a> {
    pub(super) fn hosts(&self) -> Hosts<'a> {
        Hosts { leaders: if HEEDS_HOSTS { self.leaders } else { &[] }, size: self.size }
    }

    /// Calls `action` with the same shape, but with these `leaders`.
    #[inline]
    pub(super) fn led_by<R>(&self, leaders: &[u32], action: impl FnOnce(&Shape<'_>) -> R) -> R {
        if HEEDS_HOSTS && !leaders.is_empty() {
            action(&Shape { leaders, ..*self })
        } else {
            action(self)
        }
    }

    pub(super) fn spans_hosts(&self) -> bool {
        self.hosts().count() > 1
    }
}

impl Hosts<'_> {
    pub(super) fn count(self) -> usize {
        self.leaders.len().max(1)
    }

    pub(super) fn of(self, rank: usize) -> usize {
        self.leaders.partition_point(|&leader| leader as usize <= rank).saturating_sub(1)
    }

    /// Hosts past the last have no ranks.
    pub(super) fn ranks(self, hosts: Range<usize>) -> Range<usize> {
        let first = |host: usize| match self.leaders.get(host) {
            _ if host == 0 => 0,
            leader => leader.map_or(self.size, |&leader| leader as usize),
        };
        first(hosts.start)..first(hosts.end)
    }

    /// How many ranks each has.
    pub(super) fn sizes(self) -> impl Iterator<Item = usize> {
        (0..self.count()).map(move |host| self.ranks(host..host + 1).len())
    }

    /// The ranks on the host of `rank`.
    pub(super) fn around(self, rank: usize) -> Range<usize> {
        if !HEEDS_HOSTS {
            return 0..self.size;
        }
        let host = self.of(rank);
        self.ranks(host..host + 1)
    }
}

/// Whether to combine on each host and then between them is the pinned order of reduction.
pub(super) fn are_aligned(leaders: &[u32], size: usize) -> bool {
    let [_, width, ..] = *leaders else { return true };
    width.is_power_of_two()
        && size <= width as usize * leaders.len()
        && (0..).zip(leaders).all(|(host, &leader)| host * width == leader)
}

/// Runs what `choose` picks on each host by itself, with the leader as the root.
pub(super) fn within(plan: &mut Plan<'_>, shape: &Shape<'_>, choose: fn(&Shape<'_>) -> Algorithm) {
    let here = shape.hosts().around(shape.me);
    let (me, size) = (shape.me - here.start, here.len());
    let shape = &Shape { me, size, root: 0, leaders: &[], ..*shape };
    plan.among(&|place| here.start + place, &|plan| choose(shape)(plan, shape));
}

/// Runs what `choose` picks among the leaders, each of which then broadcasts the output on its host.
pub(super) fn between(plan: &mut Plan<'_>, shape: &Shape<'_>, choose: fn(&Shape<'_>) -> Algorithm) {
    let hosts = shape.hosts();
    if hosts.around(shape.me).start == shape.me {
        let (me, size) = (hosts.of(shape.me), hosts.count());
        let shape = &Shape { me, size, root: 0, leaders: &[], is_oversubscribed: false, ..*shape };
        plan.among(&|host| hosts.ranks(host..host).start, &|plan| choose(shape)(plan, shape));
    }
    within(plan, shape, |_| broadcast::binomial::plan);
}
