//! Requests under seeded schedules, and under all.

use std::cell::Cell;
use std::time::Duration;

use convoke::{Any, Comm, Error, Limits, Operation, Rank, Result, Sum, Tag, join, slot, wait_all};
use convoke_mem::{Checker, Fault, Simulation, check};

use crate::habits::*;

const TAG: Tag = Tag(0);
const MOMENT: Duration = Duration::from_millis(1);

#[track_caller]
fn always(ranks: u32, program: impl AsyncFn(&Comm<'_>) -> Result<()>) {
    let mut unbuffered = Limits::HOST;
    unbuffered.credit = 0;
    for (seed, limits) in (0..6).zip([Limits::HOST, unbuffered].into_iter().cycle()) {
        let results = Simulation::new(ranks).seed(seed).limits(limits).run(&program);
        assert_eq!(results, vec![Ok(()); ranks as usize], "seed {seed}");
    }
}

#[test]
fn a_posted_receive_lets_a_send_of_any_length_through() {
    for len in [0, 32_000, 33_000, 200_000] {
        always(3, async |world| post_send_wait(world, len).await);
    }
    check(3, async |world| post_send_wait(world, 1).await).assert_proved();
}

#[test]
fn a_collective_waits_for_a_late_peer_for_as_long_as_it_takes() {
    for late in [1, 3, 100].map(Duration::from_secs) {
        always(4, async |world| {
            reduce_around_an_exchange(world, async || world.sleep(late).await).await
        });
    }
    check(2, async |world| reduce_around_an_exchange(world, async || Ok(())).await).assert_proved();
}

#[test]
fn the_sparse_exchange_finds_every_sender() {
    let program = async |world: &Comm<'_>| {
        let sends_to = |from: u32, to: u32| from != to && (from * 7 + to * 3) % 4 < 2;
        let me = world.rank().0;
        let targets: Vec<_> = world.ranks().filter(|to| sends_to(me, to.0)).collect();
        let senders =
            world.ranks().filter(|from| sends_to(from.0, me)).map(|from| u64::from(from.0));
        assert_eq!(sparse_exchange(world, &targets).await?, senders.collect::<Vec<_>>());
        Ok(())
    };
    always(7, program);
    let one_way =
        async |world: &Comm<'_>| sparse_exchange(world, &[Rank(1)][world.rank().index()..]).await;
    Checker::new(2)
        .verify(one_way, |senders| assert_eq!(senders, [vec![], vec![0]]))
        .assert_proved();
}

#[test]
fn collectives_are_not_mixed_up() {
    Checker::new(2)
        .verify(awaited_in_any_order, |sums| assert_eq!(sums, [[2, 200]; 2]))
        .assert_proved();
    for ranks in [1, 2, 5] {
        always(ranks, collectives_in_requests);
    }
    let results = Simulation::new(2).run(async |world| {
        Ok::<_, Error>(started_in_any_order(world).await.unwrap_err().to_string())
    });
    for text in results.into_iter().map(Result::unwrap) {
        assert!(text.contains("out of the order"), "{text}");
        assert!(
            ALLREDUCES.iter().all(|line| text.contains(&format!("habits.rs:{line}"))),
            "{text}"
        );
    }
}

#[test]
fn a_request_that_has_no_place_among_the_collectives_is_refused() {
    always(2, async |world| {
        let late = || {
            world.start([1u32], async |world, one| {
                world.sleep(MOMENT).await?;
                world.allreduce(one, Sum).await
            })
        };
        let (first, second) = (late(), late());
        assert!(
            matches!(second.await, Err(Error::Usage(text)) if text.contains("begin it with one"))
        );
        assert_eq!((first.await?.0, late().await?.0), ([2], [2]));
        Ok(())
    });
}

#[test]
fn requests_are_kept_in_structs_and_pools() {
    for len in [1, 100_000] {
        always(3, async |world| halo_steps(world, len).await);
    }
    for takes_several in [false, true] {
        always(4, async |world| pool_of_receives(world, 20, takes_several).await);
        check(3, async |world| pool_of_receives(world, 1, takes_several).await).assert_proved();
    }
}

#[test]
fn the_checker_sees_a_test_come_early_and_late() {
    let assumes = |has_come: bool| {
        check(2, async move |world| {
            if world.rank() == Rank(0) {
                return world.send(Rank(1), TAG, &[1u8]).await;
            }
            let mut receive =
                world.start([0u8], async |world, room| world.recv(Rank(0), TAG, room).await);
            assert_eq!(receive.test()?.is_some(), has_come);
            wait_all(&mut [receive]).await
        })
    };
    for has_come in [false, true] {
        assert!(matches!(assumes(has_come).failure().unwrap().fault, Fault::Panic));
    }
}

#[test]
fn a_request_gives_its_buffers_back_whatever_happens() {
    always(2, async |world| {
        let peer = world.neighbour(1);
        let post = |tag| {
            world.start(vec![9u8], async move |world, room| world.recv(peer, Tag(tag), room).await)
        };
        let (idle, mut failing, done) = (post(0), post(1), post(2));
        join(world.send(peer, Tag(2), &[5u8]), world.send(peer, Tag(1), &[1u8, 2]))
            .timeout(MOMENT)
            .await
            .ok();
        assert!(matches!((&mut failing).await, Err(Error::TooLong { .. })));
        assert_eq!((idle.cancel()?, failing.cancel()?), ((vec![9], None), (vec![9], None)));
        let (room, status) = done.cancel()?;
        assert_eq!((room, status.map(|status| status.count)), (vec![5], Some(1)));
        world.recv(peer, Tag(1), &mut [0u8; 2]).timeout(MOMENT).await.ok();
        world.barrier().await
    });
}

#[test]
fn scoped_requests_borrow_and_use_their_slots_again() {
    let program = async |world: &Comm<'_>, len: usize, rounds: u32| {
        let (from, to, polls) = (world.neighbour(-1), world.neighbour(1), Cell::new(0));
        let (mine, mut theirs) = (vec![world.rank().0; len], vec![u32::MAX; len]);
        slot!(halo);
        slot!(sum);
        let exchange = world.scope(async |world| {
            let sum = world
                .request([1u32], async |world, one| world.allreduce(one, Sum).await)
                .start(&sum);
            let mut room = &mut theirs[..];
            for round in 0..=rounds {
                let receive = async |world: &Comm<'_>, room: &mut &mut [u32]| {
                    polls.set(polls.get() + 1);
                    world.recv(from, TAG, room).await
                };
                let request = world.request(room, receive).start(&halo);
                if round == rounds {
                    assert!(request.cancel()?.1.is_none());
                    break;
                }
                world.send(to, TAG, &mine).await?;
                room = request.await?.0;
            }
            Ok::<_, Error>(sum.await?.0)
        });
        assert_eq!(exchange.await?, [world.size() as u32]);
        Ok::<_, Error>(polls.get())
    };
    for len in [1, 100_000] {
        always(3, async |world| program(world, len, 2).await.map(|polls| assert_eq!(polls, 3)));
    }
    check(2, async |world| program(world, 1, 0).await).assert_proved();
}

#[test]
fn awaiting_what_a_test_has_finished_gives_the_same() {
    always(1, async |world| {
        let (me, mut room, mut sum) = (world.rank(), [0u8], [1u8]);
        let mut both =
            join(world.send_value(me, TAG, "word"), world.recv_value::<String>(Any, TAG));
        while both.test()?.is_none() {}
        assert_eq!(both.await?.1.0, "word");
        let mut exchange = world.sendrecv(me, TAG, &[7u8], me, TAG, &mut room).timeout(MOMENT);
        while exchange.test()?.is_none() {}
        assert_eq!((&mut exchange).await?.count, 1);
        assert!(matches!(exchange.await, Err(Error::Usage(_))));
        let mut reduction = world.allreduce(&mut sum, Sum);
        assert_eq!(reduction.test()?, Some(()));
        reduction.await
    });
}

#[test]
fn messages_of_unknown_length_are_received_whole() {
    let program = async |world: &Comm<'_>, len: usize| {
        let numbers: Vec<_> = (0..len as u32).collect();
        if world.rank() == Rank(0) {
            for _ in 0..2 {
                world.send(Rank(1), TAG, &numbers).await?;
            }
            return Ok(());
        }
        let message = world.matched_probe(Any, Any).await?;
        let mut first = vec![0u32; message.status().count];
        let (status, (second, _)) =
            join(message.recv(&mut first), world.recv_vec::<u32>(Any, TAG)).await?;
        assert_eq!((status.source, &first, &second), (Rank(0), &numbers, &numbers));
        Ok(())
    };
    for len in [0, 3, 200_000] {
        always(2, async |world| program(world, len).await);
    }
    check(2, async |world| program(world, 3).await).assert_proved();
}

#[test]
fn an_error_names_its_line_and_a_message_that_waits() {
    let results = Simulation::new(2).run(async |world| {
        if world.rank() == Rank(0) {
            return world.send(Rank(1), Tag(4), &[0u8]).await.map(|()| Vec::new());
        }
        let finished = (world.recv(Rank(0), TAG, &mut [0u8]).await.map(drop), line!());
        let late = (world.sleep(MOMENT).timeout(Duration::ZERO).await, line!());
        let nobody = (world.broadcast(Rank(2), &mut [0u8]).await, line!());
        let request = (
            world
                .start((), async |world, ()| world.send(Rank(3), TAG, &[0u8]).await)
                .await
                .map(drop),
            line!(),
        );
        world.recv(Rank(0), Tag(4), &mut [0u8]).await?;
        Ok([finished, late, nobody, request]
            .map(|(result, line)| (result.unwrap_err().to_string(), line))
            .to_vec())
    });
    let errors = results[1].as_ref().unwrap();
    assert!(errors[0].0.contains("its message with tag 4 is waiting"), "{errors:?}");
    for (text, line) in errors {
        let named: u32 = text.rsplit_once("requests.rs:").expect(text).1.parse().expect(text);
        assert!((line - 3..=*line).contains(&named), "{text}, not {line}");
    }
}
