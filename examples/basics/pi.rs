//! π as the integral of 4 / (1 + x²) from 0 to 1, by the midpoint rule.
//!
//! Usage: `pi [INTERVALS]`

use std::num::NonZeroU64;
use std::process::ExitCode;

use convoke::{Comm, Rank, Result, Sum};

const INTERVALS: u64 = 10_000_000;

/// This rank's part of the integral: every `size`th interval.
fn share(rank: Rank, size: usize, intervals: u64) -> f64 {
    let width = 1.0 / intervals as f64;
    // Kahan's summation, or rounding would reach the twelfth place.
    let (mut sum, mut lost) = (0.0, 0.0);
    for interval in (u64::from(rank.0)..intervals).step_by(size) {
        let x = (interval as f64 + 0.5) * width;
        let term = 4.0 / (1.0 + x * x) - lost;
        let next = sum + term;
        (sum, lost) = (next, (next - sum) - term);
    }
    sum * width
}

async fn pi(world: &Comm<'_>, intervals: u64) -> Result<()> {
    let mut sum = [share(world.rank(), world.size(), intervals)];
    world.allreduce(&mut sum, Sum).await?;
    if world.rank() == Rank(0) {
        println!("pi = {:.12}", sum[0]);
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let intervals = match &arguments[..] {
        [] => Some(INTERVALS),
        [text] => text.to_string_lossy().parse().ok().map(NonZeroU64::get),
        _ => None,
    };
    let Some(intervals) = intervals else {
        eprintln!("usage: pi [INTERVALS], where INTERVALS is a whole number above 0");
        return Ok(ExitCode::from(2));
    };
    convoke::run(async |world| pi(world, intervals).await)?;
    Ok(ExitCode::SUCCESS)
}
