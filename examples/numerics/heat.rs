//! `heat [PICTURE]`: heat spreads through a plate, by the five-point stencil on a grid of ranks.
//!
//! Each rank has a tile inside a frame, the halo, which holds its neighbours' nearest cells. Only
//! the tile's rim needs those, so the interior is computed while they travel.

mod common;

use std::mem::swap;
use std::ops::Range;
use std::process::ExitCode;

use anyhow::Result;
use convoke::{Comm, Rank, Request, Status, Tag, balanced_dimensions};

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

/// A side's rim on its way out, and its halo on its way in.
type Strips = [Vec<f64>; 2];

/// The exchange with all four neighbours. It moves by itself between `begin` and `end`.
struct Halo {
    sides: [Side; 4],
    /// Each side's strips are either here, or lent to its request.
    idle: Vec<Strips>,
    requests: Vec<Request<Strips, Status>>,
}

impl Halo {
    /// For a tile of `h`×`w` cells. Its neighbours are above, below, to the left and to the right.
    fn new([h, w]: [usize; 2], [up, down, left, right]: [Option<Rank>; 4]) -> Self {
        let (row, column) = (|at| [at..at + 1, 1..w + 1], |at| [1..h + 1, at..at + 1]);
        let sides = [
            Side { neighbour: up, rim: row(1), halo: row(0) },
            Side { neighbour: down, rim: row(h), halo: row(h + 1) },
            Side { neighbour: left, rim: column(1), halo: column(0) },
            Side { neighbour: right, rim: column(w), halo: column(w + 1) },
        ];
        // Where there is no neighbour the halo stays 0, which is the plate's cold edge.
        let idle = [w, w, h, h].map(|len| [vec![0.0; len], vec![0.0; len]]).into();
        Self { sides, idle, requests: Vec::new() }
    }

    fn begin(&mut self, grid: &Comm<'_>, tile: &Matrix) {
        for (side, mut strips) in self.sides.iter().zip(self.idle.drain(..)) {
            view(tile).block(side.rim.clone()).copy_to(&mut strips[0]);
            let peer = side.neighbour;
            self.requests.push(grid.start(strips, async move |grid, [rim, halo]| {
                grid.sendrecv(peer, Tag(0), rim, peer, Tag(0), halo).await
            }));
        }
    }

    async fn end(&mut self, tile: &mut Matrix) -> Result<()> {
        for (side, request) in self.sides.iter().zip(self.requests.drain(..)) {
            let (strips, _) = request.await?;
            view_mut(tile).block(side.halo.clone()).copy_from(&strips[1]);
            self.idle.push(strips);
        }
        Ok(())
    }
}

/// Advances a framed tile.
async fn diffuse(
    grid: &Comm<'_>,
    neighbours: [Option<Rank>; 4],
    now: &mut Matrix,
    steps: u64,
) -> Result<()> {
    let (h, w) = (now.nrows() - 2, now.ncols() - 2);
    let (mut halo, mut next) = (Halo::new([h, w], neighbours), now.clone());
    for _ in 0..steps {
        halo.begin(grid, now);
        relax(now, &mut next, [2..h, 2..w]);
        halo.end(now).await?;
        for side in &halo.sides {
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
        diffuse(&grid, neighbours, &mut framed, arguments.steps).await?;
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
