//! Counts the ranks in each of 20 rounds, and goes on when some of them die.
//!
//! Usage: `convoke run -n 5 --keep-going survivors [RANK...]`. Those ranks kill themselves, in different rounds.

use anyhow::{Result, ensure};
use clap::Parser;
use convoke::{Comm, Error, Min, Rank, Sum};
use rustix::process::{Signal, getpid, kill_process};

const ROUNDS: u32 = 20;

#[derive(Parser)]
struct Arguments {
    /// The ranks that kill themselves
    #[arg(value_name = "RANK", value_delimiter = ',')]
    victims: Vec<u32>,
}

async fn survivors(world: &Comm<'_>, victims: &[u32]) -> Result<()> {
    let size = world.size();
    ensure!(victims.iter().all(|&rank| (rank as usize) < size), "the ranks are 0 to {}", size - 1);
    ensure!(
        victims.len() < ROUNDS as usize,
        "at most {} ranks can die, one in each round",
        ROUNDS - 1
    );
    let place = victims.iter().position(|&rank| rank == world.rank().0);
    let fatal_round = place.map(|place| (place as u32 + 1) * ROUNDS / (victims.len() as u32 + 1));

    let (mut living, mut round, mut members) = (world.shrink().await?, [0], [0]);
    while round[0] < ROUNDS {
        if fatal_round == Some(round[0]) {
            kill_process(getpid(), Signal::KILL)?;
        }
        members = [1];
        match living.allreduce(&mut members, Sum).await {
            Ok(()) => round[0] += 1,
            Err(Error::Lost { .. } | Error::Shrinking { .. } | Error::Abandoned { .. }) => {
                living = living.shrink().await?;
                // Some may have got through the round that others failed in. If this fails, so does the next.
                let _ = living.allreduce(&mut round, Min).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
    if living.rank() == Rank(0) {
        println!("members = {}", members[0]);
    }
    Ok(())
}

fn main() -> Result<()> {
    let Arguments { victims } = Arguments::parse();
    ensure!(
        victims.is_empty() || std::env::var_os("CONVOKE_RANK").is_some(),
        "ranks that die must be processes: start this with `convoke run -n 5 --keep-going`"
    );
    convoke::run(async |world| survivors(world, &victims).await)
}
