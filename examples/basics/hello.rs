//! Every rank sends rank 0 a greeting, and rank 0 prints them in order.

use convoke::{Comm, Rank, Result, Tag};

const GREETING: Tag = Tag(0);

async fn hello(world: &Comm<'_>) -> Result<()> {
    let greeting = format!("hello from rank {} of {}", world.rank(), world.size());
    if world.rank() != Rank(0) {
        return world.send_value(Rank(0), GREETING, &greeting).await;
    }
    println!("{greeting}");
    for rank in world.ranks().skip(1) {
        let (greeting, _status) = world.recv_value::<String>(rank, GREETING).await?;
        println!("{greeting}");
    }
    Ok(())
}

fn main() -> Result<()> {
    convoke::run(hello)
}
