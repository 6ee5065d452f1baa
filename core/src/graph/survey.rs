//! Checking, with no storage, that the ranks' lists of neighbours make one connected graph.

use super::Neighbour;
use crate::endpoint::Role;
use crate::vocabulary::mix;
use crate::{BitXor, Comm, Error, Max, Min, Rank, Result, Sum, Tag};

#[derive(Clone, Copy, Debug)]
pub(super) struct Figures {
    pub(super) edges: u64,
    /// The highest.
    pub(super) degree: u64,
}

/// `neighbours` are in the order of their ranks.
pub(super) async fn survey(comm: &Comm<'_>, neighbours: &[Neighbour]) -> Result<Figures> {
    if comm.size == 1 {
        return Ok(Figures { edges: 0, degree: 0 });
    }
    check_symmetry(comm, neighbours).await?;
    check_connection(comm, neighbours).await?;
    let (mut ends, mut degree) = ([neighbours.len() as u64], [neighbours.len() as u64]);
    comm.allreduce(&mut ends, Sum).await?;
    comm.allreduce(&mut degree, Max).await?;
    Ok(Figures { edges: ends[0] / 2, degree: degree[0] })
}

/// A link that both ends list alike cancels out of a checksum. If some does not, bisection finds
/// the first.
async fn check_symmetry(comm: &Comm<'_>, neighbours: &[Neighbour]) -> Result<()> {
    let (me, size) = (u64::from(comm.rank.0), u64::from(comm.size));
    let all_match_below = async |end: u64| {
        let mut sum = [0];
        for &Neighbour { id, weight } in neighbours {
            let link = me.min(id.0) * size + me.max(id.0);
            sum[0] ^= if link < end { mix(link, weight) } else { 0 };
        }
        comm.allreduce(&mut sum, BitXor).await.map(|()| sum == [0])
    };
    let (mut good, mut bad) = (0, size * size);
    if all_match_below(bad).await? {
        return Ok(());
    }
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *(if all_match_below(middle).await? { &mut good } else { &mut bad }) = middle;
    }
    let [rank, other] = [good / size, good % size].map(|rank| comm.in_job(Rank(rank as u32)));
    Err(Error::OneSided { rank, other })
}

/// Word from rank 0 spreads in sweeps. All take their links in one global order, so the exchanges
/// cannot deadlock, and a sweep carries the word along any path of rising ranks. Most regular
/// graphs need only one.
async fn check_connection(comm: &Comm<'_>, neighbours: &[Neighbour]) -> Result<()> {
    // A request's messages must not meet those of another survey.
    let (private, is_request) = (comm.for_nodes(), comm.endpoint.role() != Role::Program);
    let tag = if is_request { comm.begin_run(true)? } else { Tag(0) };
    let mut reached = comm.rank == Rank(0);
    loop {
        let before = reached;
        for peer in neighbours.iter().map(|neighbour| neighbour.id.rank()) {
            let mut theirs = [0u8];
            private.sendrecv(peer, tag, &[u8::from(reached)], peer, tag, &mut theirs).await?;
            reached |= theirs != [0];
        }
        let mut least =
            [if reached { u64::MAX } else { comm.rank.0.into() }, (reached == before).into()];
        comm.allreduce(&mut least, Min).await?;
        match least {
            [u64::MAX, _] => return Ok(()),
            [rank, 1] => {
                let rank = comm.ranks().nth(rank as usize).unwrap_or(comm.rank);
                return Err(Error::Disconnected { rank: comm.in_job(rank) });
            }
            _ => {}
        }
    }
}
