//! Scan on h hosts of k ranks: recursive doubling on each, and then among their leaders, each of which broadcasts on its
//! host the totals that it gets from below.
//!
//! ⌈log₂ h⌉ rounds cross the network, with one message from each host. Needs an operator for which the order does not
//! matter, or hosts that make this the pinned order.

use super::doubling::double;
use crate::collective::broadcast;
use crate::collective::hosts::within;
use crate::collective::schedule::Plan;
use crate::collective::shape::Shape;
use crate::collective::tree::levels;

pub(crate) fn plan<const INCLUSIVE: bool>(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    super::each_segment::<INCLUSIVE>(plan, shape, |plan, shape, work| {
        let hosts = shape.hosts();
        let (host, here) = (hosts.of(shape.me), hosts.around(shape.me));
        let is_leader = shape.me == here.start;
        plan.among(&|place| here.start + place, &|plan| {
            double(plan, shape.me - here.start, here.len(), work)
        });
        for other in
            levels(hosts.count()).map(|half| host ^ half).filter(|&other| other < hosts.count())
        {
            if is_leader {
                let peer = hosts.ranks(other..other).start;
                plan.exchange(peer, work.total, peer, work.incoming);
                plan.combine(work.incoming, work.total, other < host);
            }
            if other < host {
                within(plan, &Shape { output: work.incoming, ..*shape }, |_| {
                    broadcast::binomial::plan
                });
                work.extend_prefix(plan, is_leader && super::is_nearest(host, host - other));
            }
        }
    });
}
