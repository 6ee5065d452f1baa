//! Of the ranks that fail, `run` returns the error of the one that is nearest to the cause.

use std::time::Duration;

use convoke::{Comm, Error, Job, Operation, Rank, Result, Tag};

const TAG: Tag = Tag(1);

/// Rank 0 cancels a send that rank 1 has matched, and then returns what `then` does. Rank 2 waits for rank 1.
async fn cancel_a_send(world: &Comm<'_>, then: impl AsyncFn() -> Result<()>) -> Result<()> {
    match world.rank() {
        Rank(0) => {
            let long = vec![0u8; 1 << 20];
            let mut send = world.send(Rank(1), Tag(2), &long);
            assert!(send.test()?.is_none());
            world.recv(Rank(1), TAG, &mut [0u8]).await?;
            drop(send);
            world.send(Rank(1), TAG, &[0u8]).await?;
            then().await
        }
        Rank(1) => {
            let message = world.matched_probe(Rank(0), Tag(2)).await?;
            world.send(Rank(0), TAG, &[0u8]).await?;
            world.recv(Rank(0), TAG, &mut [0u8]).await?;
            message.recv(&mut vec![0u8; 1 << 20]).await.map(drop)
        }
        _ => {
            // It has no connection to rank 1, and calls that only once it has failed.
            world.sleep(Duration::from_millis(200)).await?;
            world.recv(Rank(1), TAG, &mut [0u8]).await.map(drop)
        }
    }
}

#[test]
fn a_rank_that_cancels_and_goes_on_does_not_hide_the_error_of_its_peer() {
    let program = async |world: &Comm<'_>| {
        cancel_a_send(world, async || world.recv(Rank(1), TAG, &mut [0u8]).await.map(drop)).await
    };
    assert_eq!(Job::new().threads(3).run(program), Err(Error::Cancelled { rank: Rank(0) }));
}

#[test]
fn a_rank_that_cancels_and_fails_is_the_cause() {
    let own = Error::Usage("rank 0 gives up");
    let program = async |world: &Comm<'_>| cancel_a_send(world, async || Err(own)).await;
    assert_eq!(Job::new().threads(3).run(program), Err(own));
}

#[test]
fn a_rank_that_drops_a_collective_and_goes_on_does_not_hide_the_error_of_its_peer() {
    let program = async |world: &Comm<'_>| {
        if world.rank() == Rank(0) {
            assert_eq!(
                world.barrier().timeout(Duration::from_millis(1)).await,
                Err(Error::Timeout)
            );
            world.send(Rank(1), TAG, &[0u8]).await?;
            return world.recv(Rank(1), TAG, &mut [0u8]).await.map(drop);
        }
        world.recv(Rank(0), TAG, &mut [0u8]).await?;
        world.barrier().await
    };
    let outcome = Job::new().threads(2).run(program);
    assert!(matches!(outcome, Err(Error::Abandoned { rank: Rank(0), .. })), "{outcome:?}");
}
