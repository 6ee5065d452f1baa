//! Alltoall on h hosts of k ranks: each host's blocks for a rank are collected by its [aggregator](super::super::aggregators)
//! there, which sends them as one message.
//!
//! A rank sends k − 1 messages of pn/k bytes on its host, and about h of kn bytes to others. Each block crosses the
//! network once. Needs equal blocks, and 4pn ≤ s.

use core::ops::Range;

use crate::collective::aggregators::Aggregators;
use crate::collective::alltoall::pairwise::STEPS;
use crate::collective::schedule::{Plan, receive, send};
use crate::collective::shape::{Shape, Span};

pub(crate) fn plan(plan: &mut Plan<'_>, shape: &Shape<'_>) {
    let aggregators = Aggregators::of(shape);
    let (here, own) = (aggregators.here.clone(), aggregators.clients(shape.me));
    let blocks = |all: Span, range: Range<usize>| all.part(shape.input_blocks.of_all(range));
    let scratch = Span::scratch(0, shape.scratch);
    // The first half has a row for each rank of the host, and the second one for each client.
    let row = |rank: usize| (rank - here.start) * own.len()..(rank - here.start + 1) * own.len();
    let column = |client: usize| {
        let start = (own.len() + client - own.start) * here.len();
        start..start + here.len()
    };

    plan.copy(blocks(shape.input, own.clone()), blocks(scratch, row(shape.me)));
    plan.segments(here.len() - 1, STEPS, &|plan, steps| {
        plan.together(steps.flat_map(|step| {
            let (to, from) = aggregators.partners(step + 1);
            [
                receive(from, blocks(scratch, row(from))),
                send(to, blocks(shape.input, aggregators.clients(to))),
            ]
        }));
    });
    plan.each(own.len() * here.len(), &|plan, at| {
        let to = column(own.start + at % own.len()).start + at / own.len();
        plan.copy(blocks(scratch, at..at + 1), blocks(scratch, to..to + 1));
    });

    if own.contains(&shape.me) {
        plan.copy(blocks(scratch, column(shape.me)), blocks(shape.output, here.clone()));
    }
    plan.segments(aggregators.steps, STEPS, &|plan, steps| {
        plan.together(steps.flat_map(|step| {
            let incoming = aggregators.source(step).map(|(host, aggregator)| {
                receive(aggregator, blocks(shape.output, shape.hosts().ranks(host..host + 1)))
            });
            let outgoing = aggregators
                .client(shape.me, step)
                .map(|client| send(client, blocks(scratch, column(client))));
            incoming
                .into_iter()
                .chain(outgoing)
                .filter(|transfer| transfer.peer as usize != shape.me)
        }));
    });
}
