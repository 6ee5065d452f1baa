//! `iterate [A.mtx x.mtx [y.mtx]]`: x ← A·x until x stands still.
//!
//! Each rank keeps some rows of A. A step costs an allgather of x and an allreduce of two numbers.

mod common;

use std::io::{Write, stdout};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use convoke::{Comm, Max};

use common::tiles::{counts, part, scatter_rows};
use common::{Matrix, ROOT, Whole, files, flat, flat_mut};

/// Repeats x ← A·x until it converges. With no files, it finds where a Markov chain settles.
#[derive(Parser)]
struct Arguments {
    /// An n×n matrix, in Matrix Market format
    #[arg(value_name = "A.mtx", requires = "x")]
    a: Option<PathBuf>,
    /// The n×1 vector to start from
    #[arg(value_name = "x.mtx")]
    x: Option<PathBuf>,
    /// Where to write the result, which is otherwise printed
    #[arg(value_name = "y.mtx")]
    y: Option<PathBuf>,
    /// Stop when no element changes by more than this times the largest, of x or of the start
    #[arg(long, default_value = "1e-12", allow_hyphen_values = true)]
    tolerance: f64,
    /// Give up after this many steps
    #[arg(long, default_value = "10000")]
    max_steps: NonZeroU64,
}

/// The largest magnitude, where NaN counts as infinite.
fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).fold(0.0, f64::max)
}

/// Every rank has all of `x`, before and after. Returns the number of steps.
async fn converge(
    world: &Comm<'_>,
    rows: &Matrix,
    x: &mut Matrix,
    &Arguments { tolerance, max_steps, .. }: &Arguments,
) -> Result<u64> {
    let mine = part(x.len(), world.size(), world.rank().index());
    let counts = counts(world, [x.len(), 1]);
    // Measured only against itself, an x that fades to zero would never be done.
    let start = largest(x.iter().copied());
    let mut last_change = 0.0;
    for step in 1..=max_steps.get() {
        let new = rows.dot(x);
        let changes = new.iter().zip(&flat(x)[mine.clone()]).map(|(new, old)| new - old);
        let mut measures = [largest(changes), largest(new.iter().copied())];
        world.allgatherv(flat(&new), flat_mut(x), &counts).await?;
        world.allreduce(&mut measures, Max).await?;

        // All ranks have the same measures, so they all leave in the same step.
        let [change, size] = measures;
        ensure!(size.is_finite(), "the iteration diverges: x is infinite or NaN in step {step}");
        if change <= tolerance * size.max(start) {
            return Ok(step);
        }
        last_change = change;
    }
    bail!(
        "no convergence in {max_steps} steps: x still changes by {last_change:.3e}. \
         If it is only slow, raise --max-steps or --tolerance"
    )
}

const BALLS: usize = 10;

/// Ehrenfest's two urns: a ball is picked at random, and changes urn on the toss of a coin. The
/// state is how many are in the first urn, and it settles to the binomial distribution.
fn urns((to, from): (usize, usize)) -> f64 {
    let in_first = from as f64 / BALLS as f64;
    match to as isize - from as isize {
        -1 => in_first / 2.0,
        0 => 0.5,
        1 => (1.0 - in_first) / 2.0,
        _ => 0.0,
    }
}

async fn input(world: &Comm<'_>, arguments: &Arguments) -> Result<(Whole, Whole)> {
    let (Some(a_path), Some(x_path)) = (&arguments.a, &arguments.x) else {
        let a = || Ok(Matrix::from_shape_fn([BALLS + 1; 2], urns));
        let x = || Ok(Matrix::from_shape_fn([BALLS + 1, 1], |(state, _)| f64::from(state == 0)));
        return Ok((Whole::new(world, a).await?, Whole::new(world, x).await?));
    };
    let (a, x) = (Whole::read(world, a_path).await?, Whole::read(world, x_path).await?);
    let ([m, n], [rows, columns]) = (a.shape, x.shape);
    ensure!(m == n, "{} must be square, but it is {m}×{n}", a_path.display());
    ensure!(
        x.shape == [n, 1],
        "the shapes do not match: {} is {n}×{n}, so {} must be {n}×1, but it is {rows}×{columns}",
        a_path.display(),
        x_path.display()
    );
    Ok((a, x))
}

async fn iterate(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    let is_valid = (0.0..f64::INFINITY).contains(&arguments.tolerance);
    ensure!(is_valid, "--tolerance must be finite and not negative");
    let (a, x) = input(world, arguments).await?;
    let rows = scatter_rows(world, &a).await?;
    let mut x = if world.rank() == ROOT { x.matrix } else { Matrix::zeros(x.shape) };
    world.broadcast(ROOT, flat_mut(&mut x)).await?;

    let steps = converge(world, &rows, &mut x, arguments).await?;
    if world.rank() == ROOT {
        match &arguments.y {
            Some(path) => files::write(path, &x)?,
            None => x.iter().try_for_each(|value| writeln!(stdout(), "{value:?}"))?,
        }
        writeln!(stdout(), "converged in step {steps}")?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::run(iterate)
}
