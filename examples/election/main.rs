//! Elects a leader on a ring, builds a spanning tree, and adds up a reading along it.
//!
//! Usage: `election [--kill-leader]`
//!
//! With the option the leader's process then dies, and the survivors agree on another and add up
//! again. That needs processes: `convoke run -n 5 --keep-going election --kill-leader`.

mod protocol;

use std::process::ExitCode;

use convoke::algorithm::{Echo, Heal};
use convoke::graph::{Graph, Id, Slot};
use convoke::{Comm, Error, Result};
use protocol::{NO_RESULT, PERIOD, elect_and_add, reading, ring, successor};

async fn program(world: &Comm<'_>, kill_leader: bool) -> Result<()> {
    let (me, mut neighbours) = (Id::from(world.rank()), ring(world));
    let graph = Graph::new(world, &mut neighbours).await?;
    let (first, sum) = elect_and_add(world, &graph).await?;
    println!("rank {me}: the leader is {first}");
    if me == first {
        println!("the readings add up to {sum}");
    }
    if !kill_leader {
        return Ok(());
    }

    let mut slots = [Slot::new(), Slot::new()];
    let mut healing = graph.run(Heal::new(PERIOD, world.size()), &mut slots);
    if me == first {
        healing.settle().await?;
        std::process::abort();
    }
    let second = successor(&mut healing, first).await?;
    println!("rank {me}: the new leader is {second}");
    // Others may settle later, and would take our silence for another death.
    healing.settle().await?;
    drop(healing);

    // Collectives need every rank, and so does `Graph::new`. Messages among the living still work.
    let mut living: Vec<_> = ring(world).into_iter().filter(|other| other.id != first).collect();
    let graph = Graph::unchecked(world, &mut living)?;
    let adder = Echo::new(second, reading(world), u32::wrapping_add);
    let added = graph.run(adder, &mut [Slot::new(), Slot::new()]).await?;
    if me == second {
        println!("the survivors' readings add up to {}", added.total().ok_or(NO_RESULT)?);
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let kill_leader = arguments == ["--kill-leader"];
    if !arguments.is_empty() && (!kill_leader || std::env::var_os("CONVOKE_RANK").is_none()) {
        eprintln!("usage: election, or convoke run -n N --keep-going election --kill-leader");
        return Ok(ExitCode::from(2));
    }
    let is_done = std::sync::OnceLock::new();
    let outcome =
        convoke::run(async |world| program(world, kill_leader).await.map(|()| _ = is_done.set(())));
    match outcome {
        // A job that has lost a rank ends with that error, even after the program has returned.
        Err(Error::Lost { .. }) if kill_leader && is_done.get().is_some() => Ok(ExitCode::SUCCESS),
        other => other.map(|()| ExitCode::SUCCESS),
    }
}
