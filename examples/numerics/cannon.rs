//! `cannon A.mtx B.mtx C.mtx [--overlap] [--work K]`: C = A·B by Cannon's algorithm.
//!
//! On a q×q torus, each rank multiplies q pairs of blocks, and sends a block of A and one of B
//! q + 2 times. It holds three blocks, or five with `--overlap`.

mod common;

use std::io::{Write, stdout};
use std::mem::swap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use convoke::{Comm, Grid, Max, Tag, join, overlap};
use ndarray::linalg::general_mat_mul;

use common::tiles::{gather_tiles, scatter_tiles, shift, square_torus, view};
use common::{Matrix, Whole, files, flat, flat_mut};

/// Multiplies two matrices on a square number of ranks. The files are in Matrix Market format.
#[derive(Parser)]
struct Arguments {
    /// An m×k matrix
    #[arg(value_name = "A.mtx")]
    a: PathBuf,
    /// A k×n matrix
    #[arg(value_name = "B.mtx")]
    b: PathBuf,
    /// Where to write A·B
    #[arg(value_name = "C.mtx")]
    c: PathBuf,
    #[command(flatten)]
    method: Method,
}

#[derive(clap::Args, Clone, Copy)]
struct Method {
    /// Shift the blocks while they are multiplied
    #[arg(long)]
    overlap: bool,
    /// Compute each block's product K times, to stand for heavier work. The result is the same
    #[arg(long, value_name = "K", default_value = "1")]
    work: NonZeroU32,
}

/// A moves along its row, in which the second coordinate changes, and B along its column.
const ALONG_ROW: usize = 1;
const ALONG_COLUMN: usize = 0;

/// c += a·b
fn multiply(a: &Matrix, b: &Matrix, c: &mut Matrix, work: NonZeroU32) {
    general_mat_mul(1.0, a, b, 1.0, c);
    for _ in 1..work.get() {
        std::hint::black_box(a.dot(b));
    }
}

/// Returns this rank's block of A·B, and the seconds that the slowest rank spent in the loop. `a`
/// and `b` travel, and are this rank's own again at the end.
async fn product(
    torus: &Grid<'_, 2>,
    a: &mut Matrix,
    b: &mut Matrix,
    method: Method,
) -> Result<(Matrix, f64)> {
    let [q, _] = torus.dimensions();
    let [row, column] = torus.coordinates().map(|at| at as isize);
    let mut c = Matrix::zeros([a.nrows(), b.ncols()]);

    // The skew: rank (i, j) then has A(i, k) and B(k, j), where k = i + j mod q.
    shift(torus, ALONG_ROW, -row, a).await?;
    shift(torus, ALONG_COLUMN, -column, b).await?;

    // The barrier is only for the clock.
    torus.barrier().await?;
    let start = Instant::now();
    if method.overlap {
        let (left, up) = (torus.shift(ALONG_ROW, -1), torus.shift(ALONG_COLUMN, -1));
        let (mut next_a, mut next_b) = (a.clone(), b.clone());
        for _ in 0..q {
            let shifts = join(
                torus.sendrecv(left.to, Tag(1), flat(a), left.from, Tag(1), flat_mut(&mut next_a)),
                torus.sendrecv(up.to, Tag(0), flat(b), up.from, Tag(0), flat_mut(&mut next_b)),
            );
            overlap(shifts, || multiply(a, b, &mut c, method.work))?;
            // So `a` and `b` are always the current blocks, whether q is odd or even.
            swap(a, &mut next_a);
            swap(b, &mut next_b);
        }
    } else {
        for _ in 0..q {
            multiply(a, b, &mut c, method.work);
            shift(torus, ALONG_ROW, -1, a).await?;
            shift(torus, ALONG_COLUMN, -1, b).await?;
        }
    }
    let mut seconds = [start.elapsed().as_secs_f64()];
    torus.allreduce(&mut seconds, Max).await?;

    // The q shifts were a whole turn, which leaves only the skew to undo.
    shift(torus, ALONG_ROW, row, a).await?;
    shift(torus, ALONG_COLUMN, column, b).await?;
    Ok((c, seconds[0]))
}

async fn cannon(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    let torus = square_torus(world).await?;
    let a = Whole::read(world, &arguments.a).await?;
    let b = Whole::read(world, &arguments.b).await?;
    let ([m, k], [rows, n]) = (a.shape, b.shape);
    ensure!(
        rows == k,
        "the shapes do not match: {} is {m}×{k}, so {} must be {k}×{n}, but it is {rows}×{n}",
        arguments.a.display(),
        arguments.b.display()
    );
    files::check_size([m, n]).context("cannot hold the product")?;

    let (mut a, mut b) = (scatter_tiles(&torus, &a).await?, scatter_tiles(&torus, &b).await?);
    let (c, seconds) = product(&torus, &mut a, &mut b, arguments.method).await?;
    if let Some(c) = gather_tiles(&torus, view(&c), [m, n]).await? {
        files::write(&arguments.c, &c)?;
        writeln!(stdout(), "multiply-and-shift loop: {seconds:.6} s")?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::run(cannon)
}

#[cfg(test)]
mod tests {
    use convoke::{Job, Limits};

    use super::*;

    /// Whole numbers, so that the order of a sum does not matter, and no two alike.
    fn numbered(shape: [usize; 2], first: usize) -> Matrix {
        Matrix::from_shape_fn(shape, |(row, column)| (first + row * shape[1] + column) as f64)
    }

    async fn check(world: &Comm<'_>, [m, k, n]: [usize; 3], method: Method) -> Result<()> {
        let torus = square_torus(world).await?;
        let (a, b) = (numbered([m, k], 1), numbered([k, n], 1000));
        let element = |(i, j)| (0..k).map(|l| a[[i, l]] * b[[l, j]]).sum();
        let expected =
            (world.rank() == common::ROOT).then(|| Matrix::from_shape_fn([m, n], element));

        let mut a = scatter_tiles(&torus, &Whole::new(world, || Ok(a)).await?).await?;
        let mut b = scatter_tiles(&torus, &Whole::new(world, || Ok(b)).await?).await?;
        let before = (a.clone(), b.clone());
        let (c, _) = product(&torus, &mut a, &mut b, method).await?;
        assert_eq!((a, b), before, "the blocks of rank {}", world.rank());
        assert_eq!(gather_tiles(&torus, view(&c), [m, n]).await?, expected);
        Ok(())
    }

    /// With no credit, a send waits for its receive, so buffering cannot hide a wrong partner.
    fn check_all(overlap: bool) {
        let mut limits = Limits::HOST;
        limits.credit = 0;
        for q in 1..=4 {
            let job = Job::new().limits(limits).threads(q * q);
            job.run(async |world| {
                for (sizes, work) in [([12; 3], 1), ([7, 11, 5], 3), ([2, 1, 3], 1), ([1, 9, 1], 1)]
                {
                    check(world, sizes, Method { overlap, work: work.try_into()? }).await?;
                }
                anyhow::Ok(())
            })
            .unwrap_or_else(|error| panic!("q = {q}: {error}"));
        }
    }

    #[test]
    fn the_blocking_form_multiplies_and_restores_the_blocks() {
        check_all(false);
    }

    #[test]
    fn the_overlapped_form_multiplies_and_restores_the_blocks() {
        check_all(true);
    }
}
