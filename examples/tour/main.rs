//! Runs every built-in graph algorithm once, on a ring of 2 to 8 ranks, as the boards can too.
//!
//! Usage: `CONVOKE_RANKS=4 tour`

mod tour;

use convoke::{Error, Result};

fn main() -> Result<()> {
    convoke::run(async |world| {
        if !(2..=tour::RANKS).contains(&world.size()) {
            return Err(Error::Usage("the tour is for 2 to 8 ranks: set CONVOKE_RANKS"));
        }
        let report =
            |name: &str, result: Option<u64>| println!("rank {}: {name} {result:?}", world.rank());
        tour::tour(world, report).await
    })
}
