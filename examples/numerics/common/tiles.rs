//! Cutting a matrix into strips of rows, or into tiles on a grid.

use std::ops::Range;

use anyhow::{Result, ensure};
use convoke::{Comm, Grid, Rank, Shift, Tag, View, ViewMut};

use super::{Matrix, ROOT, Whole, flat, flat_mut};

/// Part `index` of `len` things cut into `parts`. The first parts are the longer, by one, and the
/// last are empty if there are too few things.
pub(crate) fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// How many elements each rank's strip of rows has.
pub(crate) fn counts(world: &Comm<'_>, [rows, columns]: [usize; 2]) -> Vec<usize> {
    (0..world.size()).map(|rank| part(rows, world.size(), rank).len() * columns).collect()
}

pub(crate) async fn scatter_rows(world: &Comm<'_>, whole: &Whole) -> Result<Matrix> {
    let [rows, columns] = whole.shape;
    let mut strip = Matrix::zeros([part(rows, world.size(), world.rank().index()).len(), columns]);
    let counts = counts(world, whole.shape);
    world.scatterv(ROOT, flat(&whole.matrix), &counts, flat_mut(&mut strip)).await?;
    Ok(strip)
}

/// Gives the root the matrix of this `shape` that the strips make up.
pub(crate) async fn gather_rows(
    world: &Comm<'_>,
    strip: &[f64],
    shape: [usize; 2],
) -> Result<Option<Matrix>> {
    let mut whole = (world.rank() == ROOT).then(|| Matrix::zeros(shape));
    let output = whole.as_mut().map(flat_mut).unwrap_or_default();
    world.gatherv(ROOT, strip, output, &counts(world, shape)).await?;
    Ok(whole)
}

pub(crate) fn view(matrix: &Matrix) -> View<'_, f64, 2> {
    View::new(flat(matrix), matrix.dim().into())
}

pub(crate) fn view_mut(matrix: &mut Matrix) -> ViewMut<'_, f64, 2> {
    let shape = matrix.dim().into();
    ViewMut::new(flat_mut(matrix), shape)
}

/// All ranks as a q×q torus. They keep their order, so that the root stays the rank with the files.
pub(crate) async fn square_torus<'e>(world: &Comm<'e>) -> Result<Grid<'e, 2>> {
    let (ranks, q) = (world.size(), world.size().isqrt());
    ensure!(
        q * q == ranks,
        "the torus needs a square number of ranks, such as {} or {}, and this job has {ranks}: \
         set CONVOKE_RANKS, or -n of `convoke run`",
        q * q,
        (q + 1) * (q + 1)
    );
    Ok(world.grid([q, q], [true, true]).await?)
}

/// The rows and the columns of `rank`'s tile, in a matrix of this `shape`.
pub(crate) fn tile(grid: &Grid<'_, 2>, shape: [usize; 2], rank: Rank) -> [Range<usize>; 2] {
    [0, 1].map(|axis| part(shape[axis], grid.dimensions()[axis], grid.coordinates_of(rank)[axis]))
}

/// Gives each rank a block with its tile in the top left corner. Zeros pad all blocks to one shape,
/// so that any can take the place of another, and add nothing to a product.
pub(crate) async fn scatter_tiles(grid: &Grid<'_, 2>, whole: &Whole) -> Result<Matrix> {
    let tile = |rank| tile(grid, whole.shape, rank);
    let mut block = Matrix::zeros(tile(ROOT).map(|range| range.len()));
    let corner = view_mut(&mut block).block(tile(grid.rank()).map(|range| 0..range.len()));
    grid.scatter_views(ROOT, &|rank| view(&whole.matrix).block(tile(rank)), corner).await?;
    Ok(block)
}

/// Gives the root the matrix of this `shape` whose tiles are in the top left corners of the blocks.
pub(crate) async fn gather_tiles(
    grid: &Grid<'_, 2>,
    block: View<'_, f64, 2>,
    shape: [usize; 2],
) -> Result<Option<Matrix>> {
    let (tile, is_root) = (|rank| tile(grid, shape, rank), grid.rank() == ROOT);
    let mut whole = Matrix::zeros(if is_root { shape } else { [0, 0] });
    let output = view_mut(&mut whole);
    let corner = block.block(tile(grid.rank()).map(|range| 0..range.len()));
    grid.gather_views(ROOT, corner, &|rank| output.block(tile(rank))).await?;
    Ok(is_root.then_some(whole))
}

/// Moves every rank's block `step` places along a dimension of the torus.
pub(crate) async fn shift(
    torus: &Grid<'_, 2>,
    dimension: usize,
    step: isize,
    block: &mut Matrix,
) -> Result<()> {
    let (Shift { from, to }, tag) = (torus.shift(dimension, step), Tag(dimension as u32));
    torus.sendrecv_replace(to, tag, from, tag, flat_mut(block)).await?;
    Ok(())
}
