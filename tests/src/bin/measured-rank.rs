//! Programs of two ranks whose traffic and time are known, for the tests of `convoke run --stats`.

use std::time::Duration;
use std::{env, process, thread};

use convoke::{Comm, Error, Operation, Rank, Result, Sum, Tag, overlap};

const TAG: Tag = Tag(0);
const PAUSE: Duration = Duration::from_millis(200);

/// Every way to send, with some that move no message.
async fn traffic(world: &Comm<'_>) -> Result<()> {
    let (peer, mut long) = (world.neighbour(1), vec![0u8; 1_000_000]);
    if world.rank() == Rank(0) {
        world.send(peer, TAG, &long).await?;
        world.ssend(peer, TAG, &[0u8; 0]).wait()?;
        world.send_value(peer, TAG, "four").await?;
        world.send(None, TAG, &long).await?;
    } else {
        world.probe(peer, TAG).await?;
        assert!(world.recv(peer, TAG, &mut long[..1]).await.is_err());
        world.recv(peer, TAG, &mut long).await?;
        world.recv(peer, TAG, &mut long).wait()?;
        world.recv_value::<String>(peer, TAG).await?;
        assert_eq!(world.recv(peer, Tag(1), &mut long).test()?, None);
    }
    world.sendrecv_replace(peer, TAG, peer, TAG, &mut [0u16; 50]).await?;
    world.duplicate().await?.allreduce(&mut [1.0f64; 3], Sum).await?;
    print!("done");
    Ok(())
}

/// After one message, rank 0 ends in the way named while rank 1 waits for another.
async fn fail(world: &Comm<'_>, how: &str) -> Result<()> {
    let peer = world.neighbour(1);
    if world.rank() == Rank(1) {
        world.recv(peer, TAG, &mut [0u32]).await?;
        world.send(peer, TAG, &[0u8]).await?;
        return world.probe(peer, TAG).await.map(drop);
    }
    world.send(peer, TAG, &[0u32]).await?;
    world.recv(peer, TAG, &mut [0u8]).await?;
    match how {
        "error" => Err(Error::Usage("rank 0 gives up")),
        "panic" => panic!("rank 0 gives up"),
        "deadlock" => world.probe(peer, TAG).await.map(drop),
        _ => process::exit(3),
    }
}

/// Spends at least `PAUSE` in the way named.
async fn pause(world: &Comm<'_>, how: &str) -> Result<()> {
    // The library's clock may lag behind, so its sleep may be that much shorter.
    let sleep = world.sleep(2 * PAUSE);
    match how {
        "await" => sleep.await?,
        "wait" => sleep.wait()?,
        "overlap" => _ = overlap(world.sleep(PAUSE), || thread::sleep(PAUSE))?,
        "compute" => thread::sleep(PAUSE),
        _ => {
            world.barrier().await?;
            let (done, is_done) = futures_channel::oneshot::channel();
            thread::spawn(move || (thread::sleep(PAUSE), done.send(())));
            is_done.await.expect("the thread sends");
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    let program = async |world: &Comm<'_>| match words[1..] {
        ["traffic"] => traffic(world).await,
        ["fail", how] => fail(world, how).await,
        ["pause", how] => pause(world, how).await,
        _ => Err(Error::Usage("no such case")),
    };
    match words[0] {
        "run" => convoke::run(program),
        _ => futures_executor::block_on(convoke::run_async(program)),
    }
}
