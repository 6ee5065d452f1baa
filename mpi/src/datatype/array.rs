//! The constructors of a part of an array, which is made one dimension at a time from the fastest on.

use super::{Contents, Datatype, Shape};
use crate::abi::*;
use crate::argument::{Integers, Out, Width};
use crate::error::{Result, ensure};
use crate::handle::Held;

/// `part` gives the cells of one dimension, from the shape of one.
fn nest(
    old: &Shape,
    sizes: &[usize],
    order: i32,
    part: impl Fn(usize, &Shape) -> Result<Shape>,
) -> Result<Shape> {
    ensure!(
        [ORDER_C, ORDER_FORTRAN].contains(&order),
        ERR_ARG,
        "the order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN"
    );
    let mut axes =
        (0..sizes.len()).map(|at| if order == ORDER_C { sizes.len() - 1 - at } else { at });
    axes.try_fold(old.clone(), |cell, axis| {
        part(axis, &cell)?.resized(0, sizes[axis] as i128 * cell.extent() as i128)
    })
}

pub(crate) fn type_create_subarray(
    dimensions: usize,
    sizes: Integers,
    subsizes: Integers,
    starts: Integers,
    order: i32,
    old: Held<Datatype>,
    new: Out<Handle>,
) -> Result<()> {
    let (whole, lens, firsts) =
        (sizes.counts(dimensions)?, subsizes.counts(dimensions)?, starts.counts(dimensions)?);
    let contents = Contents::new(COMBINER_SUBARRAY, [old]).list(Width::Int, [dimensions as i64]);
    let counts = [&whole, &lens, &firsts].into_iter().flatten().map(|count| *count as i64);
    let contents = contents.list(sizes.1, counts).list(Width::Int, [order.into()]);
    contents.give(new, move |old| {
        nest(old[0], &whole, order, |axis, cell| {
            ensure!(
                firsts[axis] + lens[axis] <= whole[axis],
                ERR_ARG,
                "the subarray ends past the array in dimension {axis}"
            );
            Shape::joined([(firsts[axis] as i128 * cell.extent() as i128, lens[axis], cell)])
        })
    })
}

pub(crate) fn type_create_darray(
    size: usize,
    rank: usize,
    dimensions: usize,
    sizes: Integers,
    distributions: Integers,
    arguments: Integers,
    grid: Integers,
    order: i32,
    old: Held<Datatype>,
    new: Out<Handle>,
) -> Result<()> {
    let (whole, grid) = (sizes.counts(dimensions)?, grid.counts(dimensions)?);
    let (ways, arguments) = (distributions.read(dimensions)?, arguments.read(dimensions)?);
    let cells = grid.iter().fold(1, |cells: usize, extent| cells.saturating_mul(*extent));
    ensure!(
        cells == size && rank < size,
        ERR_ARG,
        "rank {rank} of {size} is not in a grid of {cells}"
    );
    let wide = |values: &[usize]| Vec::from_iter(values.iter().map(|value| *value as i64));
    let contents =
        Contents::new(COMBINER_DARRAY, [old]).list(Width::Int, wide(&[size, rank, dimensions]));
    let rest = [&ways[..], &arguments, &wide(&grid), &[order.into()]].concat();
    let contents = contents.list(sizes.1, wide(&whole)).list(Width::Int, rest);
    contents.give(new, move |old| {
        nest(old[0], &whole, order, |axis, cell| {
            let (len, ranks) = (whole[axis], grid[axis]);
            // Each way deals out blocks in turn.
            let block = match (ways[axis] as i32, arguments[axis] as i32) {
                (DISTRIBUTE_NONE, _) => len.max(1),
                (DISTRIBUTE_BLOCK, DISTRIBUTE_DFLT_DARG) => len.div_ceil(ranks).max(1),
                (DISTRIBUTE_CYCLIC, DISTRIBUTE_DFLT_DARG) => 1,
                (DISTRIBUTE_BLOCK, block @ 1..) if block as usize * ranks >= len => block as usize,
                (DISTRIBUTE_CYCLIC, block @ 1..) => block as usize,
                _ => 0,
            };
            ensure!(block > 0, ERR_ARG, "dimension {axis} cannot be distributed so");
            let own = rank / grid[axis + 1..].iter().product::<usize>() % ranks;
            let (first, period, extent) =
                (own.saturating_mul(block), ranks.saturating_mul(block), cell.extent() as i128);
            let full =
                len.saturating_sub(first).checked_sub(block).map_or(0, |rest| rest / period + 1);
            let (blocks, last) = (
                cell.contiguous(block)?.repeated(full, period as i128 * extent)?,
                first + full * period,
            );
            Shape::joined([
                (first as i128 * extent, 1, &blocks),
                (last as i128 * extent, len.saturating_sub(last), cell),
            ])
        })
    })
}
