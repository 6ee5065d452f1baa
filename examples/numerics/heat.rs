//! `heat [PICTURE]`: heat spreads through a plate, by the five-point stencil on a grid of ranks.
//!
//! Each rank has a tile inside a frame, the halo, which holds its neighbours' nearest cells. Only
//! the tile's rim needs those, so the interior is computed while they travel.

mod common;

use std::mem::swap;
use std::ops::Range;
use std::process::ExitCode;

use anyhow::Result;
use convoke::{Comm, Grid, Rank, Tag, balanced_dimensions, join, overlap, wait_all};

use common::plate::{Arguments, relax_row};
use common::tiles::{gather_tiles, tile, view, view_mut};
use common::{Matrix, flat, flat_mut};

/// One time step for these cells.
fn relax(now: &Matrix, next: &mut Matrix, [rows, columns]: [Range<usize>; 2]) {
    let (width, now, next) = (now.ncols(), flat(now), flat_mut(next));
    for row in rows {
        let around = [row - 1, row, row + 1].map(|row| &now[row * width..][..width]);
        relax_row(around, &mut next[row * width..][..width], columns.clone());
    }
}

/// One side of a tile.
struct Side {
    neighbour: Option<Rank>,
    /// The tile's outermost cells, which the neighbour needs.
    rim: [Range<usize>; 2],
    /// Where the neighbour's go.
    halo: [Range<usize>; 2],
}

/// Advances a framed tile. `neighbours` are above, below, to the left and to the right.
fn diffuse(
    grid: &Grid<'_, 2>,
    [up, down, left, right]: [Option<Rank>; 4],
    now: &mut Matrix,
    steps: u64,
) -> Result<()> {
    let (h, w) = (now.nrows() - 2, now.ncols() - 2);
    let (row, column) = (|at| [at..at + 1, 1..w + 1], |at| [1..h + 1, at..at + 1]);
    let sides = [
        Side { neighbour: up, rim: row(1), halo: row(0) },
        Side { neighbour: down, rim: row(h), halo: row(h + 1) },
        Side { neighbour: left, rim: column(1), halo: column(0) },
        Side { neighbour: right, rim: column(w), halo: column(w + 1) },
    ];
    // Another thread reads `now` during the exchange, so the halos arrive beside it. Where there is
    // no neighbour they stay 0, which is the plate's cold edge.
    let mut halos = [w, w, h, h].map(|len| vec![0.0; len]);
    let mut next = now.clone();
    for _ in 0..steps {
        {
            let mut sends = sides.each_ref().map(|side| {
                grid.send_view(side.neighbour, Tag(0), view(now).block(side.rim.clone()))
            });
            let mut receives: Vec<_> = (sides.iter().zip(&mut halos))
                .map(|(side, halo)| grid.recv(side.neighbour, Tag(0), halo))
                .collect();
            let exchange = join(wait_all(&mut receives), wait_all(&mut sends));
            overlap(exchange, || relax(now, &mut next, [2..h, 2..w]))?;
        }
        for (side, halo) in sides.iter().zip(&halos) {
            view_mut(now).block(side.halo.clone()).copy_from(halo);
        }
        for side in &sides {
            relax(now, &mut next, side.rim.clone());
        }
        swap(now, &mut next);
    }
    Ok(())
}

async fn heat(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    let shape = arguments.shape()?;
    let [across, down] = balanced_dimensions(world.size(), [0, 0])?;
    let grid = world.grid([down, across], [false, false]).await?;

    let [rows, columns] = tile(&grid, shape, grid.rank());
    let (h, w) = (rows.len(), columns.len());
    let mut framed = Matrix::zeros([h + 2, w + 2]);
    for (i, j) in ndarray::indices((h, w)) {
        framed[[i + 1, j + 1]] = arguments.initial(rows.start + i, columns.start + j);
    }

    // A plate smaller than the grid leaves some ranks without cells. They are past its edge.
    let has_cells = |&rank: &Rank| tile(&grid, shape, rank).iter().all(|range| !range.is_empty());
    if has_cells(&grid.rank()) {
        let neighbours = [(0, -1), (0, 1), (1, -1), (1, 1)]
            .map(|(dimension, step)| grid.shift(dimension, step).to.filter(has_cells));
        diffuse(&grid, neighbours, &mut framed, arguments.steps)?;
    }

    let cells = view(&framed).block([1..h + 1, 1..w + 1]);
    if let Some(plate) = gather_tiles(&grid, cells, shape).await? {
        arguments.report(&plate, &format!("{down}×{across}"))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::run(heat)
}
