//! Requests and threads on real links.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{mem, panic, thread};

use convoke::{Any, Comm, Error, Job, Operation, Rank, Result, Sum, Tag, slot};

use crate::habits::*;

const TAG: Tag = Tag(0);
/// Twice as long as it takes to find a deadlock.
const LONG: Duration = Duration::from_secs(3);

#[track_caller]
fn on(ranks: u32, program: impl AsyncFn(&Comm<'_>) -> Result<()> + Sync) {
    assert_eq!(Job::new().threads(ranks).run(program), Ok(()));
}

#[test]
fn the_habits_of_mpi_work() {
    on(4, async |world| {
        for len in [32_000, 33_000, 2_000_000] {
            post_send_wait(world, len).await?;
            halo_steps(world, len).await?;
        }
        let everybody: Vec<_> = world.ranks().collect();
        assert_eq!(sparse_exchange(world, &everybody).await?, [0, 1, 2, 3]);
        assert_eq!(awaited_in_any_order(world).await?, [4, 400]);
        collectives_in_requests(world).await?;
        pool_of_receives(world, 1000, true).await
    });
}

#[test]
fn a_receive_that_has_left_a_set_keeps_its_message() {
    let are_sent = AtomicBool::new(false);
    on(2, async |world| {
        let (first, second) = (Rank(0), Rank(1));
        if world.rank() == second {
            world.send(first, Tag(2), &[2u32]).await?;
            world.recv(first, TAG, &mut [0u32]).await?;
            for tag in [0, 1] {
                world.send(first, Tag(tag), &[tag]).await?;
            }
            are_sent.store(true, SeqCst);
            return Ok(());
        }
        let mut got = [[9u32]; 3];
        let mut receives: Vec<_> =
            (0..).zip(&mut got).map(|(tag, it)| world.recv(second, Tag(tag), it)).collect();
        convoke::wait_any(&mut receives).await?;
        let left = receives.remove(0);
        world.send(second, TAG, &[0u32]).await?;
        while !are_sent.load(SeqCst) {
            thread::yield_now();
        }
        convoke::wait_all(&mut receives[..1]).await?;
        left.await?;
        drop(receives);
        assert_eq!(got, [[0], [1], [2]]);
        Ok(())
    });
}

#[test]
fn a_peer_may_compute_for_long() {
    let compute = async || {
        thread::sleep(LONG);
        Ok(())
    };
    on(2, async |world| reduce_around_an_exchange(world, compute).await);
}

#[test]
fn operations_started_in_different_orders_fail() {
    let error = Job::new().threads(2).run(started_in_any_order).unwrap_err().to_string();
    assert!(ALLREDUCES.iter().all(|line| error.contains(&format!("habits.rs:{line}"))), "{error}");
}

/// Neither rank calls the library until both requests have ended, so only another thread can have moved them.
#[test]
fn requests_move_while_the_ranks_compute() {
    on(2, async |world| {
        let (ended, end) = mpsc::channel();
        let request = world.start(vec![1u32; 1 << 20], async move |world, numbers| {
            world.allreduce(numbers, Sum).await?;
            world.allreduce(numbers, Sum).await?;
            ended.send(()).unwrap();
            Ok(())
        });
        end.recv().unwrap();
        assert!(request.await?.0.iter().all(|&number| number == 4));
        Ok(())
    });
}

/// The buffers are freed or used again, and the peer sends to those receives all the same. valgrind runs this too.
#[test]
fn forgetting_a_request_or_a_scope_is_sound() {
    on(2, async |world| {
        if world.rank() == Rank(0) {
            world.barrier().await?;
            let long = vec![7u8; 1 << 20];
            world.send(Rank(1), Tag(0), &long).await?;
            for tag in [1, 2] {
                let late =
                    world.send(Rank(1), Tag(tag), &long).timeout(Duration::from_millis(100)).await;
                assert_eq!(late, Err(Error::Timeout));
            }
            return world.barrier().await;
        }
        mem::forget(
            world
                .start(vec![0u8; 1 << 20], async |world, room| world.recv(Any, Tag(0), room).await),
        );
        let mut rooms = [vec![0u8; 1 << 20], vec![0u8; 1 << 20]];
        {
            let [first, second] = &mut rooms;
            let mut storage = Box::pin(None);
            let slot = convoke::request::Slot::new(storage.as_mut());
            let mut scope = Box::pin(world.scope(async |world| {
                mem::forget(
                    world
                        .request(first, async |world, room| world.recv(Any, Tag(1), room).await)
                        .start(&slot),
                );
                world.recv(Any, Tag(2), second).await
            }));
            assert!(futures_util::FutureExt::now_or_never(&mut scope).is_none());
            mem::forget(scope);
            mem::forget(storage);
        }
        let [freed, kept] = rooms;
        drop(freed);
        world.barrier().await?;
        world.barrier().await?;
        assert!(kept.iter().all(|&byte| byte == 0));
        Ok(())
    });
}

#[test]
fn a_scope_cancels_what_was_forgotten_in_it() {
    on(1, async |world| {
        slot!(idle);
        let receive = async |world: &Comm<'_>, room: &mut [u8; 1]| world.recv(Any, TAG, room).await;
        world.scope(async |world| mem::forget(world.request([0], receive).start(&idle))).await;
        let mut room = [0u8];
        world.sendrecv(Rank(0), TAG, &[3u8], Any, TAG, &mut room).await?;
        assert_eq!(room, [3]);
        Ok(())
    });
}

#[test]
fn a_panic_in_a_request_reaches_its_owner() {
    let program = async |world: &Comm<'_>| {
        let request = world.start((), async |world, ()| {
            world.sleep(Duration::from_millis(1)).await?;
            assert_eq!(world.size(), 0, "planted");
            Ok(())
        });
        thread::sleep(Duration::from_millis(30));
        request.await
    };
    let payload = panic::catch_unwind(|| Job::new().threads(1).run(program)).unwrap_err();
    assert!(payload.downcast_ref::<String>().unwrap().contains("planted"));
}

#[test]
fn several_threads_send_and_receive_at_once() {
    const EACH: usize = 300;
    on(2, async |world| {
        let peer = world.neighbour(1);
        let send = || {
            (0..EACH).try_for_each(|len| {
                world.send(peer, TAG, &vec![len as u32; len * len % 70_001]).wait()
            })
        };
        let receive = |_| {
            let message = world.matched_probe(Any, TAG).wait()?;
            let mut room = vec![0u32; message.status().count];
            message.recv(&mut room).wait()?;
            assert!(room.iter().all(|&len| (len * len % 70_001) as usize == room.len()));
            Ok(room.len())
        };
        let received = thread::scope(|scope| {
            let senders = [scope.spawn(send), scope.spawn(send)];
            let other = scope.spawn(|| (0..EACH).map(receive).sum::<Result<usize>>());
            let own = (0..EACH).map(receive).sum::<Result<usize>>()?;
            senders.into_iter().try_for_each(|sender| sender.join().unwrap())?;
            Ok::<_, Error>(own + other.join().unwrap()?)
        })?;
        assert_eq!(received, 2 * (0..EACH).map(|len| len * len % 70_001).sum::<usize>());
        Ok(())
    });
}

#[test]
fn a_slow_thread_is_no_deadlock() {
    let scoped = async |world: &Comm<'_>| {
        let peer = world.neighbour(1);
        thread::scope(|scope| {
            let late =
                scope.spawn(|| (thread::sleep(LONG), world.send(peer, TAG, &[0u8]).wait()).1);
            world.recv(peer, TAG, &mut [0u8]).wait().and(late.join().unwrap())
        })
    };
    let detached = async |world: &Comm<'_>| {
        let (own, peer) = (world.to_static()?, world.neighbour(1));
        let late =
            thread::spawn(move || (thread::sleep(LONG), own.send(peer, TAG, &[0u8]).wait()).1);
        world.recv(peer, TAG, &mut [0u8]).await.and(late.join().unwrap())
    };
    thread::scope(|scope| {
        scope.spawn(|| on(2, scoped));
        on(2, detached);
    });
}

#[test]
fn futures_go_to_tokio() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let job = Job::new().threads(3);
    let sums = runtime.block_on(job.run_async(async |world| {
        let mut tasks = Vec::new();
        for value in [1u64, 100] {
            let own = world.duplicate().await?.to_static()?;
            tasks.push(tokio::spawn(async move {
                let mut sum = [value];
                for _ in 0..50 {
                    sum = [value];
                    convoke::join(own.allreduce(&mut sum, Sum), own.barrier()).await?;
                    post_send_wait(&own, 50_000).await?;
                }
                Ok::<_, Error>(sum[0])
            }));
        }
        let mut sums = Vec::new();
        for task in tasks {
            sums.push(task.await.unwrap()?);
        }
        Ok::<_, Error>(sums)
    }));
    assert_eq!(sums, Ok(vec![3, 300]));
}

#[test]
fn a_handle_that_outlives_the_job_fails() {
    let has_failed = Arc::new(AtomicBool::new(false));
    let (own, waiter) = Job::new()
        .threads(1)
        .run(async |world| {
            let (other, has_failed) = (world.to_static()?, has_failed.clone());
            let wait = move || {
                has_failed.store(other.recv(Rank(0), TAG, &mut [0u8]).wait().is_err(), SeqCst)
            };
            Ok::<_, Error>((world.to_static()?, thread::spawn(wait)))
        })
        .unwrap();
    waiter.join().unwrap();
    assert!(has_failed.load(SeqCst));
    assert!(matches!(own.send(Rank(0), TAG, &[0u8]).wait(), Err(Error::Usage(_))));
}
