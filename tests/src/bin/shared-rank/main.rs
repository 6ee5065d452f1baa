//! Convoke's side of `bench/shared.py`. Rank 0 prints `case,ranks,bytes,figure` lines, in which a figure
//! is microseconds or a number of messages.

#[path = "../../../../cli/src/bench/method.rs"]
mod method;
#[cfg(target_os = "linux")]
mod transparent;
mod window;

use std::time::{Duration, Instant};

use convoke::{Comm, Error, Rank, Result};

/// The rank that is timed, and the one that has what it wants.
const ORIGIN: Rank = Rank(0);
const TARGET: Rank = Rank(1);
const WORD: usize = size_of::<u64>();

fn report(world: &Comm<'_>, case: &str, bytes: usize, figure: f64) {
    if world.rank() == ORIGIN {
        println!("{case},{},{bytes},{figure:.4}", world.size());
    }
}

fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

fn main() -> Result<()> {
    convoke::run(async |world| match std::env::args().nth(1).as_deref() {
        _ if world.size() < 2 => Err(Error::Usage("it needs at least 2 ranks")),
        Some("window") => window::accesses(world).await,
        #[cfg(target_os = "linux")]
        Some("faults") => transparent::faults(world).await,
        #[cfg(target_os = "linux")]
        Some("false-sharing") => transparent::false_sharing(world).await,
        _ => Err(Error::Usage("no such case")),
    })
}
