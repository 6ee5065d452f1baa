//! Reduce-scatter on h hosts of k ranks: each host's parts of a block are combined by its owner's
//! [aggregator](super::super::aggregators) there, and the owner combines the hosts' results.
//!
//! For each segment of s/(h + k) bytes, a rank sends about p messages on its host and h to others. Each host sends each
//! block once. Needs an operator for which the order does not matter, or hosts that make this the pinned order.

use crate::collective::aggregators::Aggregators;
use crate::collective::alltoall::pairwise::STEPS;
use crate::collective::reduce::side_by_side;
use crate::collective::schedule::{Plan, receive, send};
use crate::collective::shape::{Shape, Span};

/// The elements of a block that go at a time.
pub(super) fn segment(shape: &Shape<'_>) -> usize {
    shape.scratch / (shape.hosts().count() + shape.hosts().sizes().max().unwrap_or(1))
}

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let (aggregators, hosts, segment) =
        (Aggregators::of(shape), shape.hosts().count(), segment(shape));
    let here = &aggregators.here;
    plan.segments(shape.input_blocks.longest(), segment, &|plan, part| {
        let (result, input) = (shape.output.part(part.clone()), |owner: usize| {
            shape.input_block(owner).part(part.clone())
        });
        let of_host = |host: usize| Span::scratch(host * result.len, result.len);
        plan.each(aggregators.steps, &|plan, step| {
            let client = aggregators.client(shape.me, step);
            let len = client.map_or(0, |client| input(client).len);
            let of_rank =
                |rank: usize| Span::scratch(hosts * segment + (rank - here.start) * len, len);
            plan.segments(here.len() - 1, STEPS, &|plan, places| {
                plan.together(places.flat_map(|places| {
                    let (to, from) = aggregators.partners(places + 1);
                    let outgoing =
                        aggregators.client(to, step).map(|client| send(to, input(client)));
                    client.map(|_| receive(from, of_rank(from))).into_iter().chain(outgoing)
                }));
            });
            let total = of_rank(here.start);
            if let Some(client) = client {
                plan.copy(input(client), of_rank(shape.me));
                side_by_side(plan, here.len(), total, total);
            }
            match aggregators.source(step) {
                Some((host, aggregator)) if aggregator == shape.me => {
                    plan.copy(total, of_host(host))
                }
                source => {
                    let incoming =
                        source.map(|(host, aggregator)| receive(aggregator, of_host(host)));
                    plan.together(
                        incoming.into_iter().chain(client.map(|client| send(client, total))),
                    );
                }
            }
        });
        side_by_side(plan, hosts, of_host(0), result);
    });
}
