//! `rowfarm A.mtx B.mtx C.mtx`: C = A·B, with B sent to each worker once and the rows of A on demand.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use convoke::Comm;
use convoke::flow::Map;
use ndarray::ArrayView2;

use common::{Matrix, ROOT, Whole, files};

/// Multiplies two matrices, a row at a time on whichever rank is free. The files are in Matrix Market format.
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
    /// Imitate workers of speeds 1, 2, 4, 1, …, the slowest of which takes so long for a row. Halfway each takes
    /// on the speed of the next. It prints the time beside the ideal
    #[arg(long, value_name = "MILLISECONDS", value_parser = clap::value_parser!(u64).range(1..=60_000))]
    uneven: Option<u64>,
}

fn speed(worker: usize, workers: usize, is_late: bool) -> u32 {
    1 << ((worker + usize::from(is_late)) % workers % 3)
}

async fn rowfarm(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    let a = Whole::read(world, &arguments.a).await?;
    let b = Whole::read(world, &arguments.b).await?;
    let ([m, k], [rows, n]) = (a.shape, b.shape);
    ensure!(
        k == rows,
        "the shapes do not match: {} is {m}×{k}, so {} must have {k} rows, but it is {rows}×{n}",
        arguments.a.display(),
        arguments.b.display()
    );
    files::check_size([m, n])?;

    let (slowest, workers) =
        (arguments.uneven.map(Duration::from_millis), (world.size() - 1).max(1));
    let input = || {
        (
            b.matrix.into_raw_vec_and_offset().0,
            a.matrix.rows().into_iter().map(|row| row.to_vec()).enumerate(),
        )
    };
    let multiply = async |b: &Vec<f64>, (index, row): (usize, Vec<f64>)| {
        if let Some(slowest) = slowest {
            std::thread::sleep(
                slowest / speed(world.rank().index() % workers, workers, index >= m / 2),
            );
        }
        let b = ArrayView2::from_shape([k, n], b).expect("every rank knows the shape");
        let mut product = ndarray::Array1::zeros(n);
        row.iter().zip(b.rows()).for_each(|(&factor, row)| product.scaled_add(factor, &row));
        product.to_vec()
    };
    let (mut c, start) = (Vec::new(), world.now());
    Map::new().run(world, input, multiply, async |row| c.extend(row)).await?;
    if world.rank() != ROOT {
        return Ok(());
    }
    if let Some(slowest) = slowest {
        let together: u32 = (0..workers).map(|worker| speed(worker, workers, false)).sum();
        let (time, ideal) = (
            (world.now() - start).as_secs_f64(),
            slowest.as_secs_f64() * m as f64 / f64::from(together),
        );
        println!("{time:.3} s, which is {:.3} times the ideal", time / ideal);
    }
    files::write(&arguments.c, &Matrix::from_shape_vec([m, n], c)?)
}

fn main() -> ExitCode {
    common::run(rowfarm)
}
