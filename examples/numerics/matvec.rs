//! `matvec A.mtx x.mtx y.mtx [--torus]`: y = A·x, by strips of rows or by tiles on a torus.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use convoke::Comm;

use common::tiles::{
    gather_rows, gather_tiles, scatter_rows, scatter_tiles, shift, square_torus, view,
};
use common::{Matrix, ROOT, Whole, files, flat, flat_mut};

/// Multiplies a matrix by a vector. The files are in Matrix Market format.
#[derive(Parser)]
struct Arguments {
    /// An m×n matrix
    #[arg(value_name = "A.mtx")]
    a: PathBuf,
    /// An n×1 vector
    #[arg(value_name = "x.mtx")]
    x: PathBuf,
    /// Where to write A·x
    #[arg(value_name = "y.mtx")]
    y: PathBuf,
    /// Skew and shift on a torus, which needs a square number of ranks
    #[arg(long)]
    torus: bool,
}

/// Each rank gets some rows of A and all of x, and so has those rows of y.
async fn by_rows(world: &Comm<'_>, a: &Whole, x: Whole) -> Result<Option<Matrix>> {
    let rows = scatter_rows(world, a).await?;
    let mut x = if world.rank() == ROOT { x.matrix } else { Matrix::zeros(x.shape) };
    world.broadcast(ROOT, flat_mut(&mut x)).await?;
    gather_rows(world, flat(&rows.dot(&x)), [a.shape[0], 1]).await
}

/// Each rank gets one tile of A and needs only one of the q pieces of x.
async fn on_torus(world: &Comm<'_>, a: &Whole, x: Whole) -> Result<Option<Matrix>> {
    let torus = square_torus(world).await?;
    let ([q, _], [i, j]) = (torus.dimensions(), torus.coordinates());

    // The pieces of x land in the first column, and spread along the rows.
    let mut tile = scatter_tiles(&torus, a).await?;
    let mut piece = scatter_tiles(&torus, &x).await?;
    let row = torus.sub_grid([1]).await?;
    row.broadcast(ROOT, flat_mut(&mut piece)).await?;

    // The skew: rank (i, j) then has A(i, k) and x(k), where k = i + j mod q.
    shift(&torus, 1, -(i as isize), &mut tile).await?;
    shift(&torus, 0, -(j as isize), &mut piece).await?;

    // A row of ranks now has the q terms of y(i). They go round it, and are added as they pass.
    let mut term = tile.dot(&piece);
    let mut y = term.clone();
    for _ in 1..q {
        shift(&torus, 1, -1, &mut term).await?;
        y += &term;
    }
    gather_tiles(&torus, view(&y), [a.shape[0], 1]).await
}

async fn matvec(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    let a = Whole::read(world, &arguments.a).await?;
    let x = Whole::read(world, &arguments.x).await?;
    let ([m, n], [rows, columns]) = (a.shape, x.shape);
    ensure!(
        x.shape == [n, 1],
        "the shapes do not match: {} is {m}×{n}, so {} must be {n}×1, but it is {rows}×{columns}",
        arguments.a.display(),
        arguments.x.display()
    );
    let y =
        if arguments.torus { on_torus(world, &a, x).await } else { by_rows(world, &a, x).await };
    y?.map_or(Ok(()), |y| files::write(&arguments.y, &y))
}

fn main() -> ExitCode {
    common::run(matvec)
}
