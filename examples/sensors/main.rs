//! A PC's part in the sensor network that the boards in `examples/firmware` also run.
//!
//! Usage: `sensors [ROUNDS]`

mod survey;

use std::process::ExitCode;

use convoke::Result;
use survey::{Round, SAMPLES, Settings, survey};

fn report(Round { number, mean, hottest }: Round) {
    let (value, rank) = (hottest.value(), hottest.index());
    println!("round {number}: mean {mean:?}, hottest {value:?} at rank {rank}");
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let rounds = match &arguments[..] {
        [] => Some(Settings::default().rounds),
        [text] => text.to_string_lossy().parse().ok(),
        _ => None,
    };
    let Some(rounds) = rounds else {
        eprintln!("usage: sensors [ROUNDS], where ROUNDS is a whole number");
        return Ok(ExitCode::from(2));
    };
    convoke::run(async |world| {
        let mut archive = vec![[0.0; SAMPLES]; world.size()];
        let settings = Settings { rounds, ..Settings::default() };
        let checksum = survey(world, settings, &mut archive, report).await;
        checksum.map(|checksum| println!("checksum {checksum:08x}"))
    })?;
    Ok(ExitCode::SUCCESS)
}
