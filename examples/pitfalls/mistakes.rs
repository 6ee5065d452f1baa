//! Mistakes for two ranks. Under MPI they hang, or go unnoticed.

use convoke::{Comm, Max, Rank, Result, Sum, Tag};

pub(crate) const NAMES: [&str; 8] =
    ["recv-recv", "send-send", "type", "op", "count", "root", "kind", "unreceived"];

/// Makes the mistake called `name`. Where it matters, messages have `len` elements.
pub(crate) async fn make(world: &Comm<'_>, name: &str, len: usize) -> Result<()> {
    let (peer, is_first) = (world.neighbour(1), world.rank() == Rank(0));
    let (mine, mut theirs) = (vec![1.0f64; len], vec![0.0f64; len]);
    match name {
        "recv-recv" => {
            world.recv(peer, Tag(1), &mut theirs).await?;
            world.send(peer, Tag(1), &mine).await
        }
        // This one works for as long as the messages are short enough to be buffered.
        "send-send" => {
            world.send(peer, Tag(2), &mine).await?;
            world.recv(peer, Tag(2), &mut theirs).await.map(drop)
        }
        "type" if is_first => world.allreduce(&mut [1i32], Sum).await,
        "type" => world.allreduce(&mut [1.0f32], Sum).await,
        "op" if is_first => world.allreduce(&mut [1i32], Sum).await,
        "op" => world.allreduce(&mut [1i32], Max).await,
        "count" if is_first => world.allreduce(&mut [1i32; 3], Sum).await,
        "count" => world.allreduce(&mut [1i32; 4], Sum).await,
        "root" => world.broadcast(world.rank(), &mut [1i32]).await,
        "kind" if is_first => world.barrier().await,
        "kind" => world.allreduce(&mut [1i32], Sum).await,
        "unreceived" => {
            if is_first {
                world.send(peer, Tag(3), &[1i32]).await?;
            }
            world.barrier().await
        }
        _ => unreachable!("`main` knows the names"),
    }
}
