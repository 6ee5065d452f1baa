//! Safe ways to pass a block to the next rank of a ring, at any length and with no buffering.

use convoke::{Comm, Rank, Result, Tag, join};

pub(crate) const NAMES: [&str; 4] = ["ordered", "odd-even", "sendrecv", "joined"];

/// Returns the previous rank's block of `len` elements, passed on in the way called `name`.
pub(crate) async fn shift(world: &Comm<'_>, name: &str, len: usize) -> Result<Vec<u32>> {
    let (me, next, previous) = (world.rank(), world.neighbour(1), world.neighbour(-1));
    let (mine, mut theirs) = (vec![me.0; len], vec![0; len]);
    let sends_first = match name {
        "sendrecv" => {
            world.sendrecv(next, Tag(0), &mine, previous, Tag(0), &mut theirs).await?;
            return Ok(theirs);
        }
        "joined" => {
            join(world.recv(previous, Tag(0), &mut theirs), world.send(next, Tag(0), &mine))
                .await?;
            return Ok(theirs);
        }
        // A rank that is its own neighbour cannot take turns with itself.
        _ if world.size() == 1 => return Ok(mine),
        // One rank breaks the circle, and the blocks go one after another.
        "ordered" => me == Rank(0),
        // Every other rank does, and it takes two steps, or three on an odd ring.
        "odd-even" => me.0 % 2 == 0,
        _ => unreachable!("`main` knows the names"),
    };
    if sends_first {
        world.send(next, Tag(0), &mine).await?;
        world.recv(previous, Tag(0), &mut theirs).await?;
    } else {
        world.recv(previous, Tag(0), &mut theirs).await?;
        world.send(next, Tag(0), &mine).await?;
    }
    Ok(theirs)
}
