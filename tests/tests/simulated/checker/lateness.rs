//! Results that come later than their effects, or sooner than a rank's next wait.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use convoke_core::{
    Any, Comm, Error, Operation, Rank, Result, Tag, slot, wait_all, wait_any, wait_some,
};
use convoke_mem::{Checker, Simulation, check};
use futures_util::future::{Either, join, poll_immediate, select};

use super::{ROOT, SECOND, assert_stopped, values};

const NOTHING: [u8; 0] = [];

/// The tag that rank 0 gets first, of 0 and 1.
async fn first_of_two(world: &Comm<'_>) -> Result<u32> {
    let (mut a, mut b) = (NOTHING, NOTHING);
    let mut both = [world.recv(Any, Tag(1), &mut a), world.recv(Any, Tag(0), &mut b)];
    let first = wait_any(&mut both).await?.unwrap().1.tag;
    wait_any(&mut both).await.map(|_| first.0)
}

#[test]
fn what_follows_a_synchronous_send_may_arrive_before_it() {
    for ranks in [2, 3] {
        let program = async |world: &Comm<'_>| {
            if world.rank() == ROOT {
                return first_of_two(world).await;
            } else if world.rank() == Rank(1) {
                world.ssend(ROOT, Tag(0), &NOTHING).await?;
            } else {
                world.recv(Rank(1), Tag(1), &mut [0u8; 0]).await?;
            }
            world.send(world.neighbour(1), Tag(1), &NOTHING).await.map(|()| 0)
        };
        assert_eq!(values(Checker::new(ranks), program).0, [0, 1]);
    }
}

#[test]
fn what_follows_a_fetch_may_arrive_before_its_reply() {
    let program = async |world: &Comm<'_>| {
        let (window, mut is_reply_first) = (world.window::<u32>(1).await?, false);
        if world.rank() == ROOT {
            let mut nothing = NOTHING;
            let message = world.recv(Rank(1), Tag(0), &mut nothing);
            is_reply_first = match select(message, window.fetch_and_add(Rank(1), 0, 1)).await {
                Either::Left((_, reply)) => reply.await.map(|_| false)?,
                Either::Right((_, message)) => message.await.map(|_| true)?,
            };
        } else {
            while window.fetch_and_add(Rank(1), 0, 0).await? == 0 {}
            world.send(ROOT, Tag(0), &NOTHING).await?;
        }
        window.close().await.map(|()| is_reply_first)
    };
    assert_eq!(values(Checker::new(2), program).0, [false, true]);
}

async fn answer(world: &Comm<'_>, nothing: &mut [u8; 0]) -> Result<()> {
    world.recv(ROOT, Tag(0), nothing).await?;
    world.send(ROOT, Tag(1), &[7u8]).await
}

#[test]
fn a_request_may_get_further_before_its_program_goes_on() {
    for is_scoped in [false, true] {
        let program = async |world: &Comm<'_>| {
            let mut order = [0u8; 2];
            if world.rank() == ROOT {
                world.send(Rank(1), Tag(0), &NOTHING).await?;
                world.recv(Rank(1), Tag(1), &mut order[..1]).await?;
                world.recv(Rank(1), Tag(1), &mut order[1..]).await?;
            } else if is_scoped {
                slot!(slot);
                world
                    .scope(async |world| {
                        let request = world.request(NOTHING, answer).start(&slot);
                        world.send(ROOT, Tag(1), &[8u8]).await.and(request.await)
                    })
                    .await?;
            } else {
                let request = world.start(NOTHING, async |world, room| answer(world, room).await);
                world.send(ROOT, Tag(1), &[8u8]).await.and(request.await)?;
            }
            Ok(order)
        };
        assert_eq!(values(Checker::new(2), program).0, [[7, 8], [8, 7]]);
    }
}

#[test]
fn an_answer_never_comes_before_the_end_of_the_send_that_asks() {
    let program = async |world: &Comm<'_>| {
        let mut room = [0u8];
        if world.rank() != ROOT {
            return answer(world, &mut []).await.map(|()| true);
        }
        let question = world.send(Rank(1), Tag(0), &NOTHING);
        match select(question, world.recv(Rank(1), Tag(1), &mut room)).await {
            Either::Left((_, answer)) => answer.await.map(|_| true),
            Either::Right((_, question)) => question.await.map(|()| false),
        }
    };
    Checker::new(2).verify(program, |all| assert!(all[0])).assert_proved();
}

#[test]
fn a_test_that_fails_shows_which_operations_have_finished() {
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            return world.send(ROOT, Tag(0), &NOTHING).await.map(|()| None);
        }
        let (mut a, mut b, mut first) = (NOTHING, NOTHING, None);
        let mut both = [world.recv(Rank(1), Tag(0), &mut a), world.recv(Rank(2), Tag(0), &mut b)];
        while wait_all(&mut both).test()?.is_none() {
            first = first.or(both.iter().position(Operation::is_finished));
        }
        Ok(first)
    };
    assert_eq!(values(Checker::new(3), program).0, [None, Some(0), Some(1)]);
}

#[test]
fn a_rank_may_crash_after_its_last_operation() {
    let program = async |world: &Comm<'_>| match world.rank() {
        ROOT => world.ssend(Rank(1), Tag(0), &NOTHING).await,
        _ => world.recv(ROOT, Tag(0), &mut [0u8; 0]).await.map(drop),
    };
    let is_done = |all: &[Option<Result<()>>]| assert_ne!(all, [Some(Ok(())), None]);
    let verdict = Checker::new(2).crashes(1).verify_results(program, is_done);
    let token = &verdict.failure().unwrap_or_else(|| panic!("{verdict}")).token;
    assert!(Checker::new(2).replay(token).verify_results(program, is_done).failure().is_some());
}

#[test]
fn a_join_with_a_future_that_wakes_itself_is_proved() {
    let verdict = check(2, async |world| {
        let mut wakes = 0..3;
        let busy = poll_fn(|cx| match wakes.next() {
            Some(_) => (cx.waker().wake_by_ref(), Poll::Pending).1,
            None => Poll::Ready(()),
        });
        join(world.barrier(), busy).await.0
    });
    verdict.assert_proved();
}

#[test]
fn a_request_that_is_dropped_at_once_may_have_taken_its_message() {
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            return world.send(ROOT, Tag(0), &NOTHING).await.map(|()| false);
        }
        world.probe(Rank(1), Tag(0)).await?;
        drop(world.start(NOTHING, async |world, room| world.recv(Rank(1), Tag(0), room).await));
        let second = world.recv(Rank(1), Tag(0), &mut [0u8; 0]).await;
        Ok(matches!(second, Err(Error::Finished { .. })))
    };
    let mut is_taken = false;
    let verdict =
        Checker::new(2).verify_results(program, |all| is_taken |= all[0] == Some(Ok(true)));
    assert!(is_taken, "{verdict}");
}

#[test]
fn wait_some_may_give_any_number() {
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            return world.send(ROOT, Tag(0), &NOTHING).await.map(|()| 0);
        }
        let mut rooms = [NOTHING; 3];
        let mut all = Vec::from_iter(rooms.iter_mut().map(|room| world.recv(Any, Tag(0), room)));
        let count = wait_some(&mut all, |_, _| ()).await?;
        while wait_some(&mut all, |_, _| ()).await? > 0 {}
        Ok(count)
    };
    assert_eq!(values(Checker::new(4).misses(0), program).0, [1, 2, 3]);
}

#[test]
fn the_loser_of_a_select_may_fail_a_test() {
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            return world.send(ROOT, Tag(0), &NOTHING).await.map(|()| false);
        }
        let (mut a, mut b) = (NOTHING, NOTHING);
        let race = select(world.recv(Rank(1), Tag(0), &mut a), world.recv(Rank(2), Tag(0), &mut b));
        let mut loser = race.await.factor_first().1.into_inner();
        let is_there = loser.test()?.is_some();
        loser.await.map(|_| is_there)
    };
    assert_eq!(values(Checker::new(3), program).0, [false, true]);
}

#[test]
fn an_operation_that_is_polled_once_and_kept_stops_the_check() {
    for waits_between in [false, true] {
        let verdict = check(2, async |world| {
            if world.rank() != ROOT {
                return world.send(ROOT, Tag(0), &NOTHING).await;
            }
            let mut nothing = NOTHING;
            let mut receive = pin!(world.recv(Rank(1), Tag(0), &mut nothing));
            assert!(poll_immediate(&mut receive).await.is_none());
            if waits_between {
                world.sleep(SECOND).await?;
            }
            receive.await.map(drop)
        });
        assert_stopped(verdict, "might have been complete at once");
    }
}

#[test]
fn a_proof_says_that_its_clock_shows_no_lateness() {
    let program = async |world: &Comm<'_>| {
        let start = world.now();
        world.barrier().await.map(|()| assert!(world.now() - start < SECOND))
    };
    let verdict = check(2, program);
    assert!(matches!(verdict.assumptions(), [only] if only.contains("`now`")), "{verdict}");
    let with_timer = check(2, async |world| world.sleep(SECOND).await);
    assert!(with_timer.is_proved() && with_timer.assumptions().is_empty(), "{with_timer}");
}

#[test]
fn a_probe_sees_a_send_that_was_tested_before_its_connection_opened() {
    let program = async |world: &Comm<'_>| {
        if world.rank() == Rank(5) {
            let mut send = world.send(Rank(3), Tag(0), &NOTHING);
            send.test()?;
            world.recv(Rank(3), Tag(1), &mut [0u8; 0]).await?;
            send.await?;
        } else if world.rank() == Rank(3) {
            world.probe(Rank(5), Tag(0)).await?;
            world.send(Rank(5), Tag(1), &NOTHING).await?;
            world.recv(Rank(5), Tag(0), &mut [0u8; 0]).await?;
        }
        Ok::<_, Error>(())
    };
    check(8, program).assert_proved();
    for seed in 0..8 {
        assert_eq!(Simulation::new(8).seed(seed).run(program), [Ok(()); 8]);
    }
}

#[test]
fn what_matched_probes_have_found_tells_states_apart() {
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            return world.send(ROOT, Tag(0), &NOTHING).await.map(|()| Vec::new());
        }
        let mut messages = Vec::new();
        for _ in 0..3 {
            messages.push(world.matched_probe(Any, Tag(0)).await?);
        }
        let sources = Vec::from_iter(messages.iter().map(|message| message.status().source));
        for message in messages {
            message.recv(&mut [0u8; 0]).await?;
        }
        Ok(sources)
    };
    assert_eq!(values(Checker::new(4), program).0.len(), 6);
}

#[test]
fn a_send_may_be_buffered_before_a_matched_probe_that_is_dropped() {
    let program = async |world: &Comm<'_>| -> Result<bool> {
        if world.rank() == ROOT {
            return Ok(world.send(Rank(1), Tag(0), &NOTHING).await.is_ok());
        }
        drop(world.matched_probe(ROOT, Tag(0)).await?);
        Ok(world.recv(ROOT, Tag(0), &mut [0u8; 0]).await.is_ok())
    };
    assert_eq!(values(Checker::new(2), program).0, [false, true]);
}
