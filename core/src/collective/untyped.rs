//! The collectives on bytes, whose element type and operator are known only at run time, as MPI's are.
//!
//! Peers cannot tell them from the typed forms, unless they have a [`TypeCheck`].

#![allow(missing_docs, reason = "only Convoke's own crates see it")]

use core::ops::Range;
use core::task::Poll;

use super::builder::Builder;
use super::builder::Side::{Input, Output};
use super::schedule::Algorithm;
use super::shape::Shape;
use super::{
    Collective, Executor, Placing, allgather, allreduce, alltoall, broadcast, gather, reduce,
    reduce_scatter, scan, scatter,
};
use crate::operations::{CommPort, Turn, future};
use crate::vocabulary::{Kind, TypeCheck};
use crate::{Comm, ElementType, Operation, Rank, Result};

type Ranges<'b> = &'b [Range<usize>];

/// Which collective. Counts and ranges are in elements.
#[derive(Clone, Copy)]
pub enum Pattern<'b> {
    Broadcast(Rank),
    Scatter(Rank),
    Gather(Rank),
    Allgather,
    Alltoall,
    Scatterv(Rank, Ranges<'b>),
    Gatherv(Rank, Ranges<'b>),
    Allgatherv(Ranges<'b>),
    Alltoallv(Ranges<'b>, Ranges<'b>),
    /// `steps` has two entries for each: to whom it sends, and from whom it receives. All ranks have the same `terms`.
    Sparse {
        terms: u32,
        steps: &'b [Option<Rank>],
        input: Ranges<'b>,
        output: Ranges<'b>,
    },
    Reduce(Rank, Combiner<'b>),
    Allreduce(Combiner<'b>),
    ReduceScatter(Combiner<'b>),
    ReduceScatterv(&'b [usize], Combiner<'b>),
    Scan(Combiner<'b>),
    Exscan(Combiner<'b>),
}

/// An operator.
#[derive(Clone, Copy)]
pub struct Combiner<'b> {
    /// That of a built-in one, or 0.
    pub code: u8,
    /// It gives the same bits however its operands are bracketed.
    pub is_exact: bool,
    /// The bytes of an element, which may be more than its type can say.
    pub width: usize,
    /// `(from, into, from_is_left)`.
    pub combine: Combine<'b>,
}

type Combine<'b> = &'b (dyn Fn(&[u8], &mut [u8], bool) + Sync);

#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Untyped<'c, 'b>(Form<'c, 'b>);

enum Form<'c, 'b> {
    Packed(Collective<'c, 'b>, Option<Combiner<'b>>),
    Placed(Placing<'c, 'b>),
}

impl<'c, 'b> Untyped<'c, 'b> {
    /// With no `input` it is in place, which of the forms with ranges only an allgather can be.
    #[inline(always)]
    pub fn new(
        comm: &'c Comm<'c>,
        pattern: Pattern<'b>,
        (element, type_check): (ElementType, Option<TypeCheck>),
        input: Option<&'b [u8]>,
        output: &'b mut [u8],
    ) -> Self {
        let given = input.unwrap_or_default();
        let mut placing = match pattern {
            Pattern::Scatterv(root, blocks) => {
                comm.scatter_placed(element, root, given, blocks, output)
            }
            Pattern::Gatherv(root, blocks) => {
                comm.gather_placed(element, root, given, output, blocks)
            }
            Pattern::Allgatherv(blocks) => comm.allgather_placed(element, input, output, blocks),
            Pattern::Alltoallv(sent, received) => {
                comm.alltoall_placed(element, (given, sent), output, received)
            }
            Pattern::Sparse { terms, steps, input: sent, output: received } => {
                comm.sparse_placed(element, (terms, steps), (given, sent), output, received)
            }
            _ => return Self(packed(comm, pattern, (element, type_check), input, output)),
        };
        placing.executor.type_check = [type_check];
        Self(Form::Placed(placing))
    }

    #[inline(always)]
    fn executor(&self) -> &Executor<'c, 'b> {
        match &self.0 {
            Form::Packed(collective, _) => &collective.executor,
            Form::Placed(placing) => &placing.executor,
        }
    }
}

#[inline(always)]
fn packed<'c, 'b>(
    comm: &'c Comm<'c>,
    pattern: Pattern<'b>,
    (element, type_check): (ElementType, Option<TypeCheck>),
    input: Option<&'b [u8]>,
    output: &'b mut [u8],
) -> Form<'c, 'b> {
    use Pattern::*;
    let (kind, choose, combiner): (_, fn(&Shape<'_>) -> Algorithm, _) = match pattern {
        Broadcast(_) => (Kind::Broadcast, broadcast::choose(usize::MAX), None),
        Scatter(_) => (Kind::Scatter, scatter::choose, None),
        Gather(_) => (Kind::Gather, gather::choose, None),
        Allgather => (Kind::Allgather, allgather::choose, None),
        Alltoall if input.is_none() => (Kind::AlltoallInPlace, alltoall::choose_in_place, None),
        Alltoall => (Kind::Alltoall, alltoall::choose, None),
        Reduce(_, it) => (Kind::Reduce, reduce::choose, Some(it)),
        Allreduce(it) => (Kind::Allreduce, allreduce::choose, Some(it)),
        ReduceScatter(it) => (Kind::ReduceScatter, reduce_scatter::choose, Some(it)),
        ReduceScatterv(_, it) => (Kind::ReduceScatterv, reduce_scatter::choose, Some(it)),
        Scan(it) => (Kind::Scan, scan::choose, Some(it)),
        Exscan(it) => (Kind::Exscan, scan::choose_exclusive, Some(it)),
        _ => unreachable!("the forms with ranges are placed"),
    };
    let width = combiner.map_or(element.size(), |it| it.width);
    let (given, room) = (input.map(|it| it.len() / width), output.len() / width);
    let (whole, block) = (given.unwrap_or(room), || given.unwrap_or(room / comm.size()));
    let mut builder = Builder::untyped(comm, kind, (element, width), input, output);
    match pattern {
        Broadcast(root) => builder.root(root).count(room),
        Scatter(root) => builder
            .root(root)
            .count(if given.is_some() { room } else { block() })
            .at_root(|builder| builder.equal_blocks(Input).own_block(Input)),
        Gather(root) => builder
            .root(root)
            .count(block())
            .at_root(|builder| builder.equal_blocks(Output).own_block(Output)),
        Allgather => builder.count(block()).equal_blocks(Output).own_block(Output),
        Alltoall => builder.count(whole / comm.size()).equal_blocks(Input).equal_blocks(Output),
        Reduce(root, _) => {
            builder.root(root).count(whole).at_root(|builder| builder.len(Output, whole))
        }
        ReduceScatter(_) => builder.count(room).equal_blocks(Input),
        ReduceScatterv(counts, _) => builder.shared_counts(Input, counts).own_block(Input),
        _ => builder.count(whole).len(Output, whole),
    };
    if let Some(Combiner { code, is_exact, .. }) = combiner {
        builder.operator(code, is_exact);
    }
    Form::Packed(builder.type_check(type_check).run(choose), combiner)
}

impl<'c> Operation for Untyped<'c, '_> {
    type Value = ();
    type Port = CommPort<'c>;

    #[inline]
    fn port(&self) -> Self::Port {
        self.executor().endpoint()
    }

    #[inline(always)]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        match &mut self.0 {
            Form::Packed(Collective { executor, input, output }, Some(combiner)) => {
                executor.advance_with(turn, input, output, combiner.combine)
            }
            Form::Packed(collective, None) => collective.advance(turn),
            Form::Placed(placing) => placing.advance(turn),
        }
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.executor().is_finished()
    }
}

future!([] Untyped<'_, '_>);
