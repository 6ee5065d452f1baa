//! A link's connection to whoever has started the ranks, and so sees them end.

use crate::Rank;
use crate::wire::membership::Ballot;

/// A closed connection proves no death, and a rank that is dead may have voted first. So each rank leaves its
/// ballot where the launcher finds it afterwards, and the launcher passes that on with its word of the death.
pub trait Launcher {
    /// This rank's ballot. It is safe before this returns.
    fn record(&mut self, ballot: Ballot);

    /// The last ballot of that `life` of `rank`, once it is known to have ended.
    fn death(&mut self, rank: Rank, life: u32) -> Option<Ballot>;

    /// Whether `rank` has ended, and will not be started again.
    fn has_ended(&self, _rank: Rank) -> bool {
        false
    }
}
