//! Jobs whose ranks are threads or tasks of this process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use std::{sync::Mutex, thread};

use convoke::{Any, Comm, Error, Job, Operation, Rank, Result, Sum, Tag, join, overlap};

const TAG: Tag = Tag(0);
/// Only a hang takes this long.
const FOR_EVER: Duration = Duration::from_secs(60);

fn pair() -> Job {
    Job::new().threads(2)
}

fn words(rank: Rank, bytes: usize) -> impl Iterator<Item = u64> {
    (0..bytes as u64 / 8).map(move |at| at << 1 | u64::from(rank.0))
}

#[test]
fn both_sides_send_64_mib_while_both_receive() -> Result<()> {
    pair().run(async |world| {
        let (peer, mine) = (world.neighbour(1), words(world.rank(), 64 << 20).collect::<Vec<_>>());
        let mut theirs = vec![0u64; mine.len()];
        join(world.send(peer, TAG, &mine), world.recv(peer, TAG, &mut theirs)).await?;
        assert!(theirs.into_iter().eq(words(peer, 64 << 20)));
        Ok(())
    })
}

#[test]
#[ignore = "it takes 9 GiB of memory; `.ci/run slow` runs it"]
fn a_message_over_4_gib_arrives_whole() -> Result<()> {
    const BYTES: usize = (4 << 30) + 8008;
    pair().run(async |world| {
        if world.rank() == Rank(0) {
            return world.send(Rank(1), TAG, &words(Rank(0), BYTES).collect::<Vec<_>>()).await;
        }
        let mut buffer = vec![0u64; world.probe(Any, Any).await?.count];
        assert_eq!(world.recv(Rank(0), TAG, &mut buffer).await?.count, BYTES / 8);
        assert!(buffer.into_iter().eq(words(Rank(0), BYTES)));
        Ok(())
    })
}

#[test]
fn waiting_and_testing_do_what_awaiting_does() -> Result<()> {
    let sum = Job::new().threads(3).run(async |world| {
        let mut sum = vec![1u64; 100_000];
        world.allreduce(&mut sum, Sum).wait()?;
        let mut second = world.allreduce(&mut sum, Sum);
        while second.test()?.is_none() {
            thread::yield_now();
        }
        assert!(second.is_finished());
        world.allreduce(&mut sum, Sum).await.map(|()| sum)
    })?;
    assert!(sum.iter().all(|&element| element == 27));
    Ok(())
}

#[test]
fn overlap_moves_messages_while_the_program_computes() -> Result<()> {
    let (arrived, has_arrived) = mpsc::channel();
    let has_arrived = Mutex::new(has_arrived);
    pair().run(async |world| {
        let mut block = vec![world.rank().0 + 5; 8 << 20];
        if world.rank() == Rank(1) {
            world.recv(Rank(0), TAG, &mut block).await?;
            arrived.send(block[block.len() - 1]).unwrap();
            return Ok(());
        }
        // The computation cannot end until the message has arrived.
        let compute = || has_arrived.lock().unwrap().recv_timeout(FOR_EVER);
        assert_eq!(overlap(world.send(Rank(1), TAG, &block), compute)?, ((), Ok(5)));
        Ok(())
    })
}

#[test]
fn a_rank_that_computes_is_not_silent_and_its_completed_sends_arrive() -> Result<()> {
    let mut limits = convoke::Limits::HOST;
    // More than the sockets hold, so the last send completes in the write buffer.
    (limits.credit, limits.total_credit, limits.buffer) = (128 << 20, 256 << 20, 33 << 20);
    let arrived = AtomicBool::new(false);
    pair().limits(limits).liveness(Some(Duration::from_secs(1))).run(async |world| {
        let mut block = vec![world.rank().0 as u8 + 1; 32 << 20];
        if world.rank() == Rank(0) {
            world.send(Rank(1), TAG, &block).await?;
            thread::sleep(Duration::from_millis(2500));
            assert!((0..FOR_EVER.as_millis()).any(|_| {
                thread::sleep(Duration::from_millis(1));
                arrived.load(Ordering::Relaxed)
            }));
        } else {
            world.recv(Rank(0), TAG, &mut block).await?;
            arrived.store(block.ends_with(&[1]), Ordering::Relaxed);
        }
        world.barrier().await
    })
}

#[test]
fn a_long_serde_value_needs_no_buffer_of_the_callers() -> Result<()> {
    let names: Vec<String> = (0..500_000).map(|number| format!("name {number}")).collect();
    pair().run(async |world| {
        let peer = world.neighbour(1);
        let ((), (theirs, _)) =
            join(world.send_value(peer, TAG, &names), world.recv_value::<Vec<String>>(peer, TAG))
                .await?;
        assert!(theirs == names);
        Ok(())
    })
}

#[test]
fn the_error_is_that_of_the_rank_that_failed_first() {
    let result = Job::new().threads(4).run(async |world| match world.rank() {
        Rank(2) => Err(Error::Usage("rank 2's own")),
        _ => world.barrier().await,
    });
    assert_eq!(result, Err(Error::Usage("rank 2's own")));
}

#[test]
fn a_rank_that_gives_up_a_collective_is_to_blame_however_slowly_it_leaves() {
    let result = pair().run(async |world| {
        if world.rank() == Rank(0) {
            world.probe(Rank(1), TAG).await?;
            return world.barrier().await;
        }
        let gave_up = world.barrier().timeout(Duration::from_millis(10)).await;
        world.send(Rank(0), TAG, &[0u8]).await?;
        thread::sleep(Duration::from_millis(200));
        gave_up
    });
    assert_eq!(result, Err(Error::Timeout));
}

#[test]
#[should_panic(expected = "rank 1's own")]
fn a_panic_ends_the_other_ranks_and_is_passed_on() {
    let _ = Job::new().threads(3).run(async |world| {
        assert!(world.rank() != Rank(1), "rank 1's own");
        world.barrier().await.unwrap();
        Ok::<_, Error>(())
    });
}

#[test]
fn operations_of_two_jobs_are_not_joined() -> Result<()> {
    let nap = Duration::from_millis(1);
    Job::new().threads(1).run(async |outer| {
        let inner = async |inner: &Comm<'_>| join(outer.sleep(nap), inner.sleep(nap)).await;
        assert!(
            Job::new()
                .threads(1)
                .run_async(inner)
                .await
                .unwrap_err()
                .to_string()
                .contains("different jobs")
        );
        Ok(())
    })
}

#[tokio::test]
async fn ranks_share_a_tokio_thread_with_other_tasks() -> Result<()> {
    let (go, gone) = tokio::sync::oneshot::channel();
    let gone = Mutex::new(Some(gone));
    tokio::spawn(async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        go.send(7u32)
    });
    let job = Job::new().threads(3);
    let sum = job.run_async(async |world| {
        let gone = gone.lock().unwrap().take_if(|_| world.rank() == Rank(2));
        let mut values = vec![if let Some(gone) = gone { gone.await.unwrap() } else { 1 }; 1 << 20];
        assert_eq!(
            world.probe(Any, Any).timeout(Duration::from_millis(5)).await,
            Err(Error::Timeout)
        );
        world.allreduce(&mut values, Sum).await.map(|()| values[12345])
    });
    assert_eq!(sum.await?, 9);
    Ok(())
}
