//! Two ways round a ring: a token that visits one rank after another, and a shift by all at once.

use convoke::{Comm, Rank, Result, Tag, join};

const TOKEN: Tag = Tag(0);
const SHIFT: Tag = Tag(1);

async fn ring(world: &Comm<'_>) -> Result<()> {
    let (me, next, previous) = (world.rank(), world.neighbour(1), world.neighbour(-1));

    let mut hops = [0u32];
    if me == Rank(0) {
        // Joined, so that it works on a ring of one, where rank 0 is its own neighbour.
        join(world.send(next, TOKEN, &[1u32]), world.recv(previous, TOKEN, &mut hops)).await?;
        println!("the token is back at rank 0 after {} hops", hops[0]);
    } else {
        world.recv(previous, TOKEN, &mut hops).await?;
        world.send(next, TOKEN, &[hops[0] + 1]).await?;
    }

    // If every rank sent this much before it received, all would wait for ever.
    let mut block = vec![me.0; 1 << 20];
    world.sendrecv_replace(next, SHIFT, previous, SHIFT, &mut block).await?;
    println!("rank {me} now has the block of rank {}", block[0]);
    Ok(())
}

fn main() -> Result<()> {
    convoke::run(ring)
}
