//! Measures how costs grow, on two ranks: with the messages that wait, and with a message's length.

use convoke::{Any, Comm, Rank, Result, Source, Tag};

#[path = "../../../cli/src/bench/method.rs"]
mod method;

const PING: Tag = Tag(0);

async fn round_trip(world: &Comm<'_>, from: Source, data: &mut [u8]) -> Result<f64> {
    let peer = world.neighbour(1);
    let mut run = async |_| match world.rank() {
        Rank(0) => {
            world.send(peer, PING, data).await.and(world.recv(from, PING, data).await.map(drop))
        }
        _ => world.recv(from, PING, data).await.and(world.send(peer, PING, data).await),
    };
    method::microseconds(world, async |runs| method::time(runs, &mut run).await).await
}

/// A round trip while so many messages wait at each rank, each with a tag of its own.
async fn with_waiting(world: &Comm<'_>, count: u32, to: Rank, from: Source) -> Result<f64> {
    for tag in 1..=count {
        world.send(to, Tag(tag), &[0u64]).await?;
    }
    let microseconds = round_trip(world, from, &mut [0; 8]).await?;
    for _ in 0..count {
        world.recv(to, Any, &mut [0u64]).await?;
    }
    Ok(microseconds)
}

fn main() -> Result<()> {
    convoke::run(async |world| {
        let (me, peer) = (world.rank(), world.neighbour(1));
        let say = |line: String| (me == Rank(0)).then(|| println!("{line}"));
        let cases =
            [("other tags", peer, peer.into()), ("another source, and a wildcard", me, Any.into())];
        for (name, sender, from) in cases {
            let mut best = [f64::MAX; 2];
            for turn in 0..10 {
                let took = with_waiting(world, [10, 10_000][turn % 2], sender, from).await?;
                best[turn % 2] = best[turn % 2].min(took);
            }
            let [few, many] = best;
            say(format!(
                "{name}: {few:.2} µs with 10 waiting, {many:.2} with 10,000: {:.2}",
                many / few
            ));
        }
        for mib in [4, 40, 400] {
            let (mut data, mut best) = (vec![1; mib << 20], f64::MAX);
            for _ in 0..3 {
                best = best.min(round_trip(world, peer.into(), &mut data).await?);
            }
            say(format!("{mib} MiB: {:.0} µs for each", best / 2.0 / mib as f64));
        }
        Ok(())
    })
}
