//! A job whose ranks all wait for each other ends, and no other does.

use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use convoke::{Any, Comm, Error, Job, Limits, Operation, Rank, Result, Tag, join, overlap};

const TAG: Tag = Tag(0);
/// Twice as long as it takes to find a deadlock.
const LONG: Duration = Duration::from_secs(3);

async fn hear(world: &Comm<'_>, from: u32) -> Result<()> {
    world.recv(Rank(from), TAG, &mut [0u8]).await.map(drop)
}

async fn tell(world: &Comm<'_>, to: u32) -> Result<()> {
    world.send(Rank(to), TAG, &[0u8]).await
}

/// Jobs that mostly sleep are run side by side, as tests are only for each core.
macro_rules! side_by_side {
    ($expected:expr; $($job:expr => $program:expr),+ $(,)?) => {
        thread::scope(|scope| {
            for (job, program) in [$((scope.spawn(|| $job.run($program)), stringify!($program))),+] {
                assert_eq!(job.join().unwrap(), $expected, "{program}");
            }
        })
    };
}

fn ranks(count: u32) -> Job {
    Job::new().threads(count)
}

#[test]
fn every_kind_of_wait_can_be_part_of_one() {
    let mut few = Limits::HOST;
    few.connections = 3;
    let mut unbuffered = Limits::HOST;
    unbuffered.credit = 0;
    side_by_side! { Err(Error::Deadlock);
        ranks(1) => async |world| hear(world, 0).await,
        ranks(1) => async |_| pending::<Result<()>>().await,
        ranks(17) => async |world| hear(world, world.neighbour(1).0).await,
        ranks(5) => async |world| world.probe(Any, Any).await.map(drop),
        ranks(6).limits(few) => async |world| world.probe(Any, Any).await.map(drop),
        ranks(3) => async |world| world.ssend(world.neighbour(1), TAG, &[0u8]).await,
        ranks(3).limits(unbuffered) => async |world| tell(world, world.neighbour(1).0).await,
        ranks(2) => async |world| world.recv(Any, TAG, &mut [0u8]).wait().map(drop),
        ranks(2).liveness(None) => async |world| hear(world, world.neighbour(1).0).await,
        ranks(2) => async |world| {
            let peer = world.neighbour(1);
            world.sendrecv(peer, Tag(1), &[0u8], peer, Tag(2), &mut [0u8]).await.map(drop)
        },
        ranks(4) => async |world| match world.rank() {
            Rank(2) => hear(world, 0).await,
            _ => world.barrier().await,
        },
        ranks(2) => async |world| {
            let window = world.window::<u8>(0).await?;
            window.lock(world.rank()).await?;
            world.barrier().await?;
            window.lock(world.neighbour(1)).await?;
            world.sleep(LONG).await
        },
        ranks(2) => async |world| {
            let nap = || thread::sleep(Duration::from_millis(100));
            overlap(world.recv(Any, TAG, &mut [0u8]), nap).map(drop)
        },
        ranks(2) => async |world| {
            join(world.sleep(Duration::from_millis(100)), world.probe(Any, Any)).await.map(drop)
        },
    }
}

#[test]
fn ranks_that_have_returned_do_not_hide_one() {
    side_by_side! { Err(Error::Deadlock);
        ranks(7) => async |world| match world.rank().0 {
            rank @ (3 | 6) => hear(world, 9 - rank).await,
            _ => Ok(()),
        },
        ranks(3) => async |world| match world.rank().0 {
            1 => hear(world, 1).await,
            _ => Ok(()),
        },
    }
}

#[test]
fn a_program_that_ignores_the_error_still_fails() {
    let ignore = async |world: &Comm<'_>| {
        for _ in 0..3 {
            assert_eq!(world.probe(Any, Any).wait(), Err(Error::Deadlock));
        }
        Ok(())
    };
    assert_eq!(ranks(2).run(ignore), Err(Error::Deadlock));
}

/// The others wait for the last rank, which does `meanwhile` first.
async fn await_last(world: &Comm<'_>, meanwhile: impl AsyncFn() -> Result<()>) -> Result<()> {
    if world.neighbour(1) == Rank(0) {
        meanwhile().await?;
    }
    world.barrier().await
}

#[test]
fn one_rank_that_will_go_on_is_enough() {
    side_by_side! { Ok(());
        ranks(4) => async |world| await_last(world, async || {
            thread::sleep(LONG);
            Ok(())
        }).await,
        ranks(4) => async |world| await_last(world, async || world.sleep(LONG).await).await,
        ranks(4) => async |world| await_last(world, async || {
            assert_eq!(world.probe(Any, Any).timeout(LONG).await, Err(Error::Timeout));
            Ok(())
        }).await,
        ranks(4) => async |world| await_last(world, async || {
            let (done, is_done) = tokio::sync::oneshot::channel();
            thread::spawn(move || (thread::sleep(LONG), done.send(())));
            is_done.await.map_err(|_| Error::Usage("the thread has panicked"))
        }).await,
        ranks(4) => async |world| await_last(world, async || {
            let end = world.now() + LONG;
            while world.now() < end && world.try_probe(Any, Any).wait()?.is_none() {
                thread::sleep(Duration::from_millis(300));
            }
            Ok(())
        }).await,
    }
}

#[test]
fn a_rank_that_overlaps_is_computing() {
    let computed = AtomicBool::new(false);
    let result = ranks(2).run(async |world| {
        if world.rank() == Rank(0) {
            let result = world.probe(Any, Any).wait();
            assert!(computed.load(SeqCst));
            return result.map(drop);
        }
        let compute = || (thread::sleep(LONG), computed.store(true, SeqCst));
        overlap(world.probe(Any, Any), compute).map(drop)
    });
    assert_eq!(result, Err(Error::Deadlock));
}

#[test]
fn ranks_that_take_turns_to_be_slow_are_not_stuck() {
    // Each pause is a little longer than a rank waits before it joins a wave.
    let relay = async |world: &Comm<'_>| {
        let (me, last) = (world.rank().0, world.size() as u32 - 1);
        if me < last {
            hear(world, me + 1).await?;
        }
        thread::sleep(Duration::from_millis(1600));
        if me > 0 {
            tell(world, me - 1).await?;
        }
        world.barrier().await
    };
    assert_eq!(ranks(3).run(relay), Ok(()));
}
