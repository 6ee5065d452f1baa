//! Ranks that block while they share one task.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::sync::{Mutex, mpsc};
use std::task::Poll;
use std::time::Duration;

use convoke::{Comm, Error, Job, Operation, Rank, Result, Sum, Tag, overlap};
use futures_util::future::join;

const TAG: Tag = Tag(0);
/// Only a hang takes this long.
const FOR_EVER: Duration = Duration::from_secs(60);

fn job(ranks: u32) -> Job {
    Job::new().threads(ranks)
}

fn count(world: &Comm<'_>) -> Result<u32> {
    let mut members = [1];
    world.allreduce(&mut members, Sum).wait()?;
    Ok(members[0])
}

#[tokio::test]
async fn every_rank_waits() -> Result<()> {
    for ranks in 1..=3 {
        assert_eq!(job(ranks).run_async(async |world| count(world)).await?, ranks);
    }
    Ok(())
}

#[tokio::test]
async fn some_wait_while_others_await() -> Result<()> {
    for ranks in [2, 3] {
        let program = async |world: &Comm<'_>| {
            for round in 0..30 {
                let mut values = vec![round; if round % 10 == 0 { 1 << 18 } else { 1 }];
                let sum = world.allreduce(&mut values, Sum);
                if (round + world.rank().0) % 3 == 0 {
                    sum.wait()?
                } else {
                    sum.await?
                }
                assert!(values.iter().all(|&value| value == round * ranks));
            }
            Ok::<_, Error>(())
        };
        job(ranks).run_async(program).await?;
    }
    Ok(())
}

#[tokio::test]
async fn waits_end_in_the_order_in_which_they_began() -> Result<()> {
    let (began, ended) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let program = async |world: &Comm<'_>| {
        let me = world.rank();
        world.barrier().await?;
        began.borrow_mut().push(me);
        // The last to come lets the first go, which is two calls deep if they share a stack.
        if began.borrow().len() == 3 {
            let first = began.borrow()[0];
            world.send(first, TAG, &[0u8]).wait()?;
        }
        world.recv(convoke::Any, TAG, &mut [0u8]).wait()?;
        ended.borrow_mut().push(me);
        let next = began.borrow().get(ended.borrow().len()).copied();
        next.map_or(Ok(()), |next| world.send(next, TAG, &[0u8]).wait())
    };
    job(3).run_async(program).await?;
    assert_eq!((ended.borrow().len(), &ended), (3, &began));
    Ok(())
}

#[tokio::test]
async fn every_rank_overlaps() -> Result<()> {
    for ranks in [2, 3] {
        let program = async |world: &Comm<'_>| {
            let (to, from) = (world.neighbour(1), world.neighbour(-1));
            let (block, mut next) = (vec![world.rank().0; 1 << 18], vec![9; 1 << 18]);
            let shift = world.sendrecv(to, TAG, &block, from, TAG, &mut next);
            let (_, sum) = overlap(shift, || block.iter().sum::<u32>())?;
            assert_eq!((sum, next[77]), (block[0] << 18, (block[0] + ranks - 1) % ranks));
            world.barrier().await
        };
        job(ranks).run_async(program).await?;
    }
    Ok(())
}

#[tokio::test]
async fn others_run_while_a_computation_outlasts_its_operation() -> Result<()> {
    let (tell, told) = mpsc::channel();
    let told = Mutex::new(told);
    let program = async |world: &Comm<'_>| {
        if world.rank() == Rank(0) {
            let compute = || told.lock().unwrap().recv_timeout(FOR_EVER);
            assert_eq!(overlap(world.send(Rank(1), TAG, &[0u8]), compute)?.1, Ok(7));
        } else {
            world.recv(Rank(0), TAG, &mut [0u8]).await?;
            world.sleep(Duration::from_millis(20)).await?;
            tell.send(7).unwrap();
        }
        Ok::<_, Error>(())
    };
    job(2).run_async(program).await
}

#[tokio::test]
async fn the_executor_runs_between_waits() -> Result<()> {
    let program = async |world: &Comm<'_>| {
        let before = count(world)?;
        let spawned = tokio::spawn(async { 10 }).await.unwrap();
        world.barrier().await?;
        Ok::<_, Error>(before + spawned + count(world)?)
    };
    assert_eq!(job(2).run_async(program).await?, 14);
    Ok(())
}

#[tokio::test]
async fn a_wait_does_not_swallow_the_wake_up_of_the_future_around_it() -> Result<()> {
    let program = async |world: &Comm<'_>| {
        let mut has_yielded = false;
        let yielding = poll_fn(|cx| {
            cx.waker().wake_by_ref();
            if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
        });
        join(yielding, async { count(world) }).await.1
    };
    assert_eq!(job(2).run_async(program).await?, 2);
    Ok(())
}

#[tokio::test]
#[should_panic = "rank 1's own"]
async fn a_panic_propagates_past_a_blocked_rank_and_a_pending_one() {
    let program = async |world: &Comm<'_>| {
        world.barrier().await?;
        match world.rank().0 {
            0 => _ = world.recv(Rank(1), TAG, &mut [0u8]).wait().unwrap(),
            1 => {
                world.sleep(Duration::from_millis(20)).wait()?;
                panic!("rank 1's own");
            }
            _ => pending().await,
        }
        Ok::<_, Error>(())
    };
    let _ = job(3).run_async(program).await;
}

#[tokio::test]
async fn a_failure_ends_the_waits_of_the_others() {
    let program = async |world: &Comm<'_>| match world.rank() {
        Rank(2) => Err(Error::Usage("its own")),
        _ => count(world),
    };
    assert_eq!(job(3).run_async(program).await, Err(Error::Usage("its own")));
}

#[tokio::test]
async fn the_checker_runs_within_a_rank() -> Result<()> {
    let program = async |world: &Comm<'_>| {
        let before = count(world)?;
        convoke_mem::check(2, async |checked| count(checked)).assert_proved();
        Ok::<_, Error>(before + count(world)?)
    };
    assert_eq!(job(3).run_async(program).await?, 6);
    Ok(())
}

#[tokio::test]
async fn a_job_within_a_rank_waits_for_the_outer_job() -> Result<()> {
    let program = async |outer: &Comm<'_>| {
        let inner = async |inner: &Comm<'_>| {
            let outside = if inner.rank() == Rank(0) { count(outer)? } else { 0 };
            Ok::<_, Error>(10 * outside + count(inner)?)
        };
        job(3).run_async(inner).await
    };
    assert_eq!(job(2).run_async(program).await?, 23);
    Ok(())
}
