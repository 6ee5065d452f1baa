//! `transpose A.mtx T.mtx`: strips of A's rows become strips of T's rows, in one alltoall.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use convoke::Comm;

use common::tiles::{counts, gather_rows, part, scatter_rows, view, view_mut};
use common::{Matrix, Whole, files, flat};

/// Transposes a matrix. The files are in Matrix Market format.
#[derive(Parser)]
struct Arguments {
    /// An m×n matrix
    #[arg(value_name = "A.mtx")]
    a: PathBuf,
    /// Where to write its transpose
    #[arg(value_name = "T.mtx")]
    t: PathBuf,
}

/// From this rank's rows of an m×n matrix to its rows of the transpose.
async fn exchange(world: &Comm<'_>, strip: &Matrix, [m, n]: [usize; 2]) -> Result<Matrix> {
    let height = part(n, world.size(), world.rank().index()).len();

    // Taken column by column, the strip is one transposed block for each rank, in rank order.
    let (mut outgoing, mut incoming) = (vec![0.0; strip.len()], vec![0.0; height * m]);
    view(strip).transposed().copy_to(&mut outgoing);

    // The blocks differ in size unless the ranks divide m and n, hence the form with counts.
    let (sent, received) = (counts(world, [n, strip.nrows()]), counts(world, [m, height]));
    world.alltoallv(&outgoing, &sent, &mut incoming, &received).await?;

    // The blocks that came stand side by side.
    let mut transposed = Matrix::zeros([height, m]);
    for rank in 0..world.size() {
        let columns = part(m, world.size(), rank);
        let block = &incoming[height * columns.start..height * columns.end];
        view_mut(&mut transposed).block([0..height, columns]).copy_from(block);
    }
    Ok(transposed)
}

async fn transpose(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    let a = Whole::read(world, &arguments.a).await?;
    let [m, n] = a.shape;
    let strip = scatter_rows(world, &a).await?;
    let strip = exchange(world, &strip, [m, n]).await?;
    let t = gather_rows(world, flat(&strip), [n, m]).await?;
    t.map_or(Ok(()), |t| files::write(&arguments.t, &t))
}

fn main() -> ExitCode {
    common::run(transpose)
}
