//! A PC's part in the sensor network that the boards in `examples/firmware` also run.
//!
//! Usage: `sensors [--watch] [ROUNDS]`. With `--watch` it is the network that outlives its nodes.

mod survey;
mod watch;

use std::process::ExitCode;

use convoke::{Job, Result};
use survey::{Round, SAMPLES, Settings, survey};
use watch::{Reading, watch};

fn report(Round { number, mean, hottest }: Round) {
    let (value, rank) = (hottest.value(), hottest.index());
    println!("round {number}: mean {mean:?}, hottest {value:?} at rank {rank}");
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let watches = arguments.first().is_some_and(|first| first == "--watch");
    let rounds = match &arguments[usize::from(watches)..] {
        [] if watches => Some(u32::MAX),
        [] => Some(Settings::default().rounds),
        [text] => text.to_string_lossy().parse().ok(),
        _ => None,
    };
    let Some(rounds) = rounds else {
        eprintln!("usage: sensors [--watch] [ROUNDS], where ROUNDS is a whole number");
        return Ok(ExitCode::from(2));
    };
    if watches {
        let report = |Reading { round, members, mean }| {
            println!("round {round}: mean {mean:?} of ranks {members:b}")
        };
        Job::new().rejoinable().run(async |world| watch(world, rounds, report).await)?;
        return Ok(ExitCode::SUCCESS);
    }
    convoke::run(async |world| {
        let mut archive = vec![[0.0; SAMPLES]; world.size()];
        let settings = Settings { rounds, ..Settings::default() };
        let checksum = survey(world, settings, &mut archive, report).await;
        checksum.map(|checksum| println!("checksum {checksum:08x}"))
    })?;
    Ok(ExitCode::SUCCESS)
}
