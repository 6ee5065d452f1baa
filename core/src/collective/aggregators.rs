//! Sharing out a host's traffic among its ranks, where every rank has something for every other.
//!
//! The ranks of a host divide all ranks into runs, and each is the host's *aggregator* for one run, its *clients*. Host H
//! serves client c in step (H + c) mod m, where m is at least the number of hosts and the longest run. So in a step an
//! aggregator serves at most one client, and a client hears from at most one host.

use core::ops::Range;

use super::hosts::Hosts;
use super::shape::Shape;

pub(super) struct Aggregators<'a> {
    hosts: Hosts<'a>,
    me: usize,
    size: usize,
    /// This rank's host, and its ranks.
    host: usize,
    pub(super) here: Range<usize>,
    pub(super) steps: usize,
}

impl<'a> Aggregators<'a> {
    pub(super) fn of(shape: &Shape<'a>) -> Self {
        let (hosts, Shape { me, size, .. }) = (shape.hosts(), *shape);
        let steps = hosts.count().max(size.div_ceil(hosts.sizes().min().unwrap_or(size)));
        Self { hosts, me, size, host: hosts.of(me), here: hosts.around(me), steps }
    }

    /// Those of an `aggregator` on this host. The last aggregators may have none.
    pub(super) fn clients(&self, aggregator: usize) -> Range<usize> {
        let (place, run) = (aggregator - self.here.start, self.size.div_ceil(self.here.len()));
        self.size.min(place * run)..self.size.min((place + 1) * run)
    }

    /// The one that it serves in this `step`.
    pub(super) fn client(&self, aggregator: usize, step: usize) -> Option<usize> {
        let clients = self.clients(aggregator);
        let offset = (step + self.steps - (self.host + clients.start) % self.steps) % self.steps;
        (offset < clients.len()).then_some(clients.start + offset)
    }

    /// The host that serves this rank in this `step`, and its aggregator.
    pub(super) fn source(&self, step: usize) -> Option<(usize, usize)> {
        let host = (step + self.steps - self.me % self.steps) % self.steps;
        let ranks = self.hosts.ranks(host..host + 1);
        (!ranks.is_empty()).then(|| (host, ranks.start + self.me / self.size.div_ceil(ranks.len())))
    }

    /// The ranks of this host that are so many places ahead of this one, and behind it.
    pub(super) fn partners(&self, places: usize) -> (usize, usize) {
        let after =
            |places| self.here.start + (self.me - self.here.start + places) % self.here.len();
        (after(places), after(self.here.len() - places))
    }
}
