//! What the numerical programs share: their start and end, matrix files, tiles, and a plate that cools.

#![allow(dead_code, reason = "each program uses only a part")]

pub(crate) mod files;
pub(crate) mod plate;
pub(crate) mod tiles;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use convoke::{Comm, Job, Limits, Rank};

/// The rank that reads, writes and speaks.
pub(crate) const ROOT: Rank = Rank(0);

/// Always in row-major order, as Convoke's views are.
pub(crate) type Matrix = ndarray::Array2<f64>;

pub(crate) fn flat(matrix: &Matrix) -> &[f64] {
    matrix.as_slice().expect("matrices are row-major")
}

pub(crate) fn flat_mut(matrix: &mut Matrix) -> &mut [f64] {
    matrix.as_slice_mut().expect("matrices are row-major")
}

/// A matrix whose elements are at the root, and whose shape every rank knows.
pub(crate) struct Whole {
    pub(crate) shape: [usize; 2],
    /// Empty on the other ranks.
    pub(crate) matrix: Matrix,
}

impl Whole {
    /// A collective in which only the root calls `make`. If that fails, every rank does.
    pub(crate) async fn new(
        world: &Comm<'_>,
        make: impl FnOnce() -> Result<Matrix>,
    ) -> Result<Self> {
        let made = if world.rank() == ROOT { make() } else { Ok(Matrix::zeros([0, 0])) };
        let mut news = made.as_ref().map_or([0; 3], |m| [1, m.nrows(), m.ncols()]);
        world.broadcast(ROOT, &mut news).await?;
        let (matrix, [1, rows, columns]) = (made?, news) else { bail!("the root has no matrix") };
        Ok(Self { shape: [rows, columns], matrix })
    }

    /// A collective that reads a Matrix Market file at the root.
    pub(crate) async fn read(world: &Comm<'_>, path: &Path) -> Result<Self> {
        Self::new(world, || files::read(path)).await
    }
}

/// Parses the command line and runs `program` on every rank.
///
/// An error that is not Convoke's must be one that all ranks return together, or that the root meets
/// after its last message. The job then ends in good order, and only the root reports it.
pub(crate) fn run<A: Parser + Sync>(
    program: impl AsyncFn(&Comm<'_>, &A) -> Result<()> + Sync,
) -> ExitCode {
    let arguments = A::try_parse();
    // The root packs a whole matrix in one scratch block.
    let mut limits = Limits::HOST;
    limits.scratch = usize::MAX;
    let ending = Job::new().limits(limits).run(async |world| {
        let outcome = match &arguments {
            Ok(arguments) => program(world, arguments).await,
            Err(_) => Ok(()),
        };
        match outcome {
            Err(error) if error.is::<convoke::Error>() => Err(error),
            outcome => Ok((world.rank() == ROOT).then_some(outcome)),
        }
    });
    match (ending, arguments) {
        (Ok(Some(_)), Err(usage)) => usage.exit(),
        (Ok(Some(Err(error))) | Err(error), _) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
