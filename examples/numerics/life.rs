//! `life FILE`: Conway's game of life on a torus, which stops at a checkpoint and goes on from there on any number of ranks.
//!
//! Each rank has a strip of columns, which in the file is a short piece of every row.

mod common;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use convoke::checkpoint::{self, Block};
use convoke::{Comm, Error, Sum, Tag};

use common::ROOT;
use common::tiles::part;

const SIDE: usize = 200;

/// Plays the game of life from a checkpoint, or from the start if there is none, and saves it there.
#[derive(Parser)]
struct Arguments {
    /// The checkpoint
    file: PathBuf,
    /// The number of generations
    #[arg(long, default_value_t = 100)]
    steps: u64,
}

/// One generation of a strip that is so many cells wide.
async fn step(world: &Comm<'_>, cells: &[u8], width: usize) -> Result<Vec<u8>> {
    let column = |at: usize| Vec::from_iter(cells.chunks(width).map(|row| row[at]));
    let (mut left, mut right) = (column(width - 1), column(0));
    let (before, after) = (world.neighbour(-1), world.neighbour(1));
    world.sendrecv_replace(after, Tag(0), before, Tag(0), &mut left).await?;
    world.sendrecv_replace(before, Tag(1), after, Tag(1), &mut right).await?;

    // Its columns count from the left neighbour's last.
    let cell = |row: usize, column: usize| match column {
        0 => left[row % SIDE],
        _ if column > width => right[row % SIDE],
        _ => cells[row % SIDE * width + column - 1],
    };
    let next = |at: usize| {
        let around =
            (0..9).map(|near| cell(at / width + SIDE - 1 + near / 3, at % width + near % 3));
        u8::from(matches!((around.sum(), cells[at]), (3, _) | (4, 1)))
    };
    Ok((0..cells.len()).map(next).collect())
}

async fn life(world: &Comm<'_>, Arguments { file, steps }: &Arguments) -> Result<()> {
    ensure!(world.size() <= SIDE, "there are only {SIDE} columns to share out");
    let columns = part(SIDE, world.size(), world.rank().index());
    let block =
        Block { whole: [SIDE, SIDE], start: [0, columns.start], shape: [SIDE, columns.len()] };
    let seeded = |row: usize| {
        columns.clone().map(move |column| u8::from((row * row + 3 * column * row + column) % 7 < 3))
    };
    let mut cells = Vec::from_iter((0..SIDE).flat_map(seeded));

    // All ranks get these together, so one report will do.
    let with_name = |error| match error {
        Error::Usage(_) | Error::System { .. } => anyhow!("{}: {error}", file.display()),
        other => other.into(),
    };
    let mut is_saved = [u8::from(file.exists())];
    world.broadcast(ROOT, &mut is_saved).await?;
    if is_saved == [1] {
        checkpoint::load(world, file, block, &mut cells).await.map_err(with_name)?;
    }
    for _ in 0..*steps {
        cells = step(world, &cells, columns.len()).await?;
    }
    checkpoint::save(world, file, block, &cells).await.map_err(with_name)?;

    let mut alive = [cells.iter().map(|cell| u32::from(*cell)).sum::<u32>()];
    world.allreduce(&mut alive, Sum).await?;
    if world.rank() == ROOT {
        writeln!(stdout(), "{} cells are alive; saved {}", alive[0], file.display())?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::run(life)
}
