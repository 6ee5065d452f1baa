//! What the coordinator has to tell the user.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use convoke_core::{Cause, Rank};

/// Something that a person who waits for ranks from elsewhere would want to know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's description covers its fields")]
pub enum CoordinatorEvent {
    /// The coordinator, which listens `at` that address, lacks `count` of the ranks `among`.
    Waiting { at: SocketAddr, count: usize, among: Vec<Rank> },
    /// The join timeout has passed, and these local ranks, which are still waited for, have not applied.
    Late { ranks: Vec<Rank> },
    /// A caller `from` there does not take part. It is said once for each host and cause.
    Refused { from: IpAddr, cause: Cause },
    /// The job starts, with the applicant `from` there as `rank`.
    Joined { rank: Rank, from: IpAddr },
    /// The job starts with a majority, and without `rank`.
    Absent { rank: Rank },
}

fn listed(ranks: &[Rank]) -> String {
    let runs = ranks.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| match run {
        [first, _, _, .., last] => format!("{first} to {last}"),
        few => few.iter().map(Rank::to_string).collect::<Vec<_>>().join(", "),
    });
    runs.collect::<Vec<_>>().join(", ")
}

impl fmt::Display for CoordinatorEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting { at, count, among } => {
                write!(f, "waiting at {at} for ")?;
                match among.len() {
                    1 => f.write_str("rank ")?,
                    all if all == *count => f.write_str("ranks ")?,
                    _ => write!(f, "{count} of ranks ")?,
                }
                f.write_str(&listed(among))
            }
            Self::Late { ranks } => {
                let plural = if ranks.len() > 1 { "s" } else { "" };
                write!(
                    f,
                    "still waiting for rank{plural} {} to join the job; --join-timeout sets a limit",
                    listed(ranks)
                )
            }
            Self::Refused { from, cause: Cause::Dismissed } => {
                write!(f, "a caller at {from} asks for a rank that is taken, or not in the job")
            }
            Self::Refused { from, cause: Cause::Moved } => {
                write!(
                    f,
                    "a caller at {from} would rejoin the job from a new address, and must ask for its rank by number"
                )
            }
            Self::Refused { from, cause: Cause::Over } => {
                write!(f, "a caller at {from} is too late to rejoin the job")
            }
            Self::Refused { from, cause } => write!(f, "a caller at {from} {cause}"),
            Self::Absent { rank } => {
                write!(f, "starting without rank {rank}, which can join later")
            }
            Self::Joined { rank, from } => write!(f, "rank {rank} is at {from}"),
        }
    }
}
