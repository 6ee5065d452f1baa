//! What the checker explores, and at what cost.

mod cancelling;
mod closures;
mod hints;
mod joins;
mod lateness;
mod patterns;
mod polling;
mod regions;
mod verdicts;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use convoke::overlap;
use convoke_core::{
    Any, Cause, Comm, Error, Operation, Rank, Result, Sum, Tag, join, wait_all, wait_any,
};
use convoke_mem::{Checker, Conclusion, Fault, Limits, Verdict, check};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

const ROOT: Rank = Rank(0);
const SECOND: Duration = Duration::from_secs(1);

/// Every value that rank 0 can return, and the runs that it took.
#[track_caller]
fn values<T: Ord + Clone>(
    checker: Checker,
    program: impl AsyncFn(&Comm<'_>) -> Result<T>,
) -> (Vec<T>, u64) {
    let mut seen = BTreeSet::new();
    let verdict = checker.verify(program, |values| _ = seen.insert(values[0].clone()));
    verdict.assert_proved();
    (seen.into_iter().collect(), verdict.runs)
}

#[track_caller]
fn assert_fails(verdict: Verdict, fault: Fault, words: &str) {
    assert!(verdict.failure().is_some_and(|failure| failure.fault == fault), "{verdict}");
    assert!(verdict.to_string().contains(words), "{verdict}");
}

#[track_caller]
fn assert_stopped(verdict: Verdict, words: &str) {
    let report = verdict.to_string();
    assert!(
        matches!(verdict.conclusion, Conclusion::Stopped(_)) && !verdict.is_proved(),
        "{report}"
    );
    assert!(report.starts_with("stopped at a bound") && report.contains(words), "{report}");
    assert!(std::panic::catch_unwind(|| verdict.assert_proved()).is_err());
}

/// The failure's token must make the same one.
#[track_caller]
fn fault<T, E: Debug>(checker: Checker, program: impl AsyncFn(&Comm<'_>) -> Result<T, E>) -> Fault {
    let verdict = checker.run(&program);
    let failure = verdict.failure().unwrap_or_else(|| panic!("{verdict}"));
    let again = checker.replay(&failure.token).run(&program);
    assert_eq!(again.failure().map(ToString::to_string), Some(failure.to_string()), "{again}");
    assert!(failure.token.len() < 200, "{failure}");
    failure.fault
}

/// Fails if, across `barrier`, some rank's message from after it can overtake one from before it.
pub(crate) async fn fence(
    world: &Comm<'_>,
    barrier: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (me, mut barrier) = (world.rank(), std::pin::pin!(barrier));
    // Only a rank that has left the barrier sends, so nobody who has not entered it gets anything.
    let early = world.try_probe(Any, Tag(7)).await?;
    assert_eq!(early, None, "rank {me} has not yet entered");
    barrier.as_mut().await?;
    let mut sends: Vec<_> = world.ranks().map(|to| world.send(to, Tag(7), &[0u8; 0])).collect();
    let mut receives: Vec<_> =
        world.ranks().map(|from| world.recv(from, Tag(7), &mut [0u8; 0])).collect();
    join(wait_all(&mut sends), wait_all(&mut receives)).await.map(drop)
}

#[test]
fn a_program_without_choices_takes_a_run_for_each_buffering_mode() {
    let program = async |world: &Comm<'_>| {
        let (mut total, to, from) = ([world.rank().0], world.neighbour(1), world.neighbour(-1));
        for _ in 0..50 {
            world.sendrecv_replace(to, Tag(0), from, Tag(0), &mut total).await?;
            world.sleep(SECOND).await?;
            let (mut copy, text) = (total, "text");
            let exchange =
                join(world.send_value(to, Tag(1), text), world.recv_value::<String>(from, Any));
            join(world.allreduce(&mut copy, Sum), exchange).await?;
        }
        Ok(total[0])
    };
    assert_eq!(values(Checker::new(16), program), (vec![14], 3), "the first is made twice");
}

async fn arrivals(world: &Comm<'_>) -> Result<Vec<u32>> {
    let mut order = Vec::new();
    for _ in world.ranks().skip(1).filter(|_| world.rank() == ROOT) {
        order.push(world.recv(Any, Tag(0), &mut [0u8]).await?.source.0);
    }
    if world.rank() != ROOT {
        world.send(ROOT, Tag(0), &[1u8]).await?;
    }
    Ok(order)
}

#[test]
fn a_wildcard_takes_one_run_for_each_order() {
    let (orders, runs) = values(Checker::new(6), arrivals);
    assert_eq!((orders.len(), runs), (120, 122));
}

/// Hands out so many `tasks`, each to whichever worker has just answered, and adds up the answers.
async fn farm(world: &Comm<'_>, tasks: u32) -> Result<u32> {
    let (work, stop, mut number) = (Tag(0), Tag(1), [0]);
    if world.rank() != ROOT {
        while world.recv(ROOT, Any, &mut number).await?.tag == work {
            world.send(ROOT, work, &[number[0] * number[0]]).await?;
        }
        return Ok(0);
    }
    let (mut tasks, mut idle, mut busy, mut sum) =
        (1..=tasks, world.ranks().skip(1).collect::<Vec<_>>(), 0, 0);
    loop {
        while let Some(worker) = idle.pop() {
            let task = tasks.next();
            world.send(worker, task.map_or(stop, |_| work), task.as_slice()).await?;
            busy += task.iter().len();
        }
        if busy == 0 {
            return Ok(sum);
        }
        idle.push(world.recv(Any, work, &mut number).await?.source);
        (sum, busy) = (sum + number[0], busy - 1);
    }
}

#[test]
fn a_master_and_five_workers() {
    // Any of five answers for each further task, and then the last five in any order.
    assert_eq!(
        values(Checker::new(6), async |world| farm(world, 7).await),
        (vec![140], 5 * 5 * 120 + 2)
    );
}

/// Rank 2's message can come first only if rank 1's is buffered.
async fn overtaking(world: &Comm<'_>) -> Result<Vec<u32>> {
    match world.rank().0 {
        0 => return arrivals(world).await,
        1 => {
            world.send(ROOT, Tag(0), &[1u8]).await.and(world.send(Rank(2), Tag(0), &[1u8]).await)?
        }
        _ => world
            .recv(Rank(1), Any, &mut [0u8])
            .await
            .and(world.send(ROOT, Tag(0), &[1u8]).await)?,
    }
    Ok(Vec::new())
}

#[test]
fn buffering_lets_a_message_overtake() {
    assert_eq!(values(Checker::new(3), overtaking).0, [[1, 2], [2, 1]]);
    assert_eq!(values(Checker::new(3).limits(Limits::SMALLEST), overtaking).0, [[1, 2]]);
}

#[test]
fn a_deadlock_that_needs_one_send_buffered_and_others_not() {
    let program = async |world: &Comm<'_>| {
        let mut order = [u8::from(overtaking(world).await? == [2, 1])];
        world.broadcast(ROOT, &mut order).await?;
        if order == [1] {
            world.send(world.neighbour(1), Tag(5), &order).await?;
            world.recv(world.neighbour(-1), Tag(5), &mut order).await?;
        }
        Ok::<_, Error>(())
    };
    assert_eq!(fault(Checker::new(3), program), Fault::Deadlock);
    Checker::new(3).limits(Limits::SMALLEST).run(program).assert_proved();
}

#[test]
fn a_collective_may_or_may_not_hold_ranks_back() {
    let crossed = async |world: &Comm<'_>| match world.rank() {
        ROOT => {
            world.broadcast(ROOT, &mut [0u8]).await.and(world.send(Rank(1), Tag(0), &[0u8]).await)
        }
        _ => world.recv(ROOT, Any, &mut [0u8]).await.and(world.broadcast(ROOT, &mut [0u8]).await),
    };
    assert_eq!(fault(Checker::new(2), crossed), Fault::Deadlock);
    let as_barrier = async |world: &Comm<'_>| fence(world, world.broadcast(ROOT, &mut [0u8])).await;
    assert_eq!(fault(Checker::new(3), as_barrier), Fault::Panic);
}

#[test]
fn what_a_probe_has_shown_is_not_missed() {
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            return world.send(ROOT, Tag(0), &[0u8]).await;
        }
        let status = world.probe(Any, Any).await?;
        assert_eq!(world.try_probe(status.source, Any).await?, Some(status));
        world.recv(Any, Any, &mut [0u8]).await.map(drop)
    };
    check(2, program).assert_proved();
}

#[test]
fn deadlines_that_a_sleep_outlasts_pass_even_if_no_other_does() {
    let patient_for = |tries| {
        async move |world: &Comm<'_>| {
            if world.rank() != ROOT {
                return world.sleep(SECOND).await.and(world.send(ROOT, Tag(0), &[0u8; 0]).await);
            }
            let mut receive = world.recv(Rank(1), Any, &mut [0u8; 0]);
            for _ in 1..tries {
                if (&mut receive).timeout(SECOND / 10).await.is_ok() {
                    return Ok(());
                }
            }
            receive.timeout(SECOND / 10).await.map(drop)
        }
    };
    assert_eq!(fault(Checker::new(2).timeouts(0), patient_for(9)), Fault::Error);
    Checker::new(2).timeouts(0).run(patient_for(11)).assert_proved();
    assert_eq!(fault(Checker::new(2), patient_for(11)), Fault::Error, "a sender may be late");
}

#[test]
fn receives_count_against_the_limit_on_operations() {
    let program = async |world: &Comm<'_>| {
        if world.rank() == ROOT {
            return wait_all(&mut [(); 17].map(|()| world.recv(Any, Any, &mut [0u8; 0]))).await;
        }
        for _ in 0..17 {
            world.send(ROOT, Tag(0), &[0u8; 0]).await?;
        }
        Ok(())
    };
    let mut limits = Limits::HOST;
    limits.operations = 17;
    Checker::new(2).limits(limits).run(program).assert_proved();
    limits.operations = 16;
    let report = Checker::new(2).limits(limits).run(program).to_string();
    assert!(report.starts_with("failed") && report.contains("limit `operations`"), "{report}");
}

#[test]
fn a_deadline_may_cancel_a_transfer_that_has_begun() {
    let (mut seen, program) = (BTreeSet::new(), async |world: &Comm<'_>| {
        let receive = async || world.recv(Any, Any, &mut [0u8]).timeout(SECOND).await.map(drop);
        match world.rank() {
            ROOT => receive().await.or(receive().await),
            _ => world.send(ROOT, Tag(0), &[0u8]).await,
        }
    });
    let verdict = Checker::new(2).verify_results(program, |results| {
        _ = seen.insert(results[1].unwrap().map_err(convoke_conformance::sentence))
    });
    verdict.assert_proved();
    assert_eq!(
        Vec::from_iter(seen),
        [
            Ok(()),
            Err("rank 0 cancelled its side of the transfer".into()),
            Err("rank 0 left the job with an error".into())
        ]
    );
}

#[test]
fn when_nothing_else_can_happen_the_earliest_deadline_passes() {
    let program = async |world: &Comm<'_>| match world.rank() {
        ROOT => world.recv(Rank(1), Any, &mut [0u8]).timeout(9 * SECOND).await.map(|_| world.now()),
        _ => {
            assert_eq!(world.probe(ROOT, Any).timeout(2 * SECOND).await, Err(Error::Timeout));
            world.send(ROOT, Tag(0), &[0u8]).await.map(|()| world.now())
        }
    };
    let times = values(Checker::new(2).timeouts(0), program).0;
    assert_eq!(times.iter().map(|time| time.as_nanos() / 1_000_000).collect::<Vec<_>>(), [2000]);
}

#[test]
fn any_operation_may_end_first() {
    let program = |how| {
        async move |world: &Comm<'_>| {
            if world.rank() != ROOT {
                return arrivals(world).await;
            }
            let (mut order, mut buffers) = (Vec::new(), [[0u8]; 3]);
            let pairs = world.ranks().skip(1).zip(&mut buffers);
            let mut receives: Vec<_> =
                pairs.map(|(from, buffer)| world.recv(from, Any, buffer)).collect();
            match how {
                "wait_any" => {
                    while let Some((_, status)) = wait_any(&mut receives).await? {
                        order.push(status.source.0);
                    }
                }
                "for_each" => {
                    wait_all(&mut receives)
                        .for_each(|_, status| order.push(status.source.0))
                        .await?
                }
                _ => {
                    let statuses = receives.into_iter().collect::<FuturesUnordered<_>>();
                    order = statuses.map(|status| status.unwrap().source.0).collect().await;
                }
            }
            Ok(order)
        }
    };
    for how in ["wait_any", "for_each", "futures"] {
        let (orders, runs) = values(Checker::new(4), program(how));
        assert_eq!((orders.len(), runs), (6, 8), "{how}");
    }
}

#[test]
fn ranks_may_block() {
    let program = async |world: &Comm<'_>| {
        let (mut sum, mut count) = ([world.rank().0], [1]);
        world.allreduce(&mut sum, Sum).wait()?;
        let ((), square) = overlap(world.allreduce(&mut count, Sum), || sum[0] * sum[0])?;
        Ok(square + count[0])
    };
    assert_eq!(values(Checker::new(4), program), (vec![40], 3));
    assert_eq!(
        fault(Checker::new(2), async |world| overlap(world.probe(Any, Any), || ())),
        Fault::Deadlock
    );
}

#[test]
fn a_wildcard_ends_when_everybody_else_has() {
    let program = async |world: &Comm<'_>| {
        arrivals(world).await?;
        let last = async || world.recv(Any, Any, &mut [0u8]).await.unwrap_err().to_string();
        Ok(if world.rank() == ROOT { last().await } else { String::new() })
    };
    assert_eq!(values(Checker::new(3), program).0, [Error::NoSender.to_string()]);
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn a_crash_at_any_point_of_a_collective_is_an_error_or_harmless() {
    let (mut endings, program) = (BTreeSet::new(), async |world: &Comm<'_>| {
        let mut sum = [1];
        world.allreduce(&mut sum, Sum).await?;
        world.broadcast(ROOT, &mut sum).await.map(|()| sum[0])
    });
    let verdict = Checker::new(4).crashes(1).verify_results(program, |results| {
        let victim = results.iter().position(Option::is_none).map(|rank| Rank(rank as u32));
        for result in results.iter().flatten() {
            assert!(
                *result == Ok(4)
                    || *result == Err(Error::Lost { rank: victim.unwrap(), cause: Cause::Closed }),
                "{result:?}"
            );
        }
        endings.insert((victim, results.iter().filter(|result| **result == Some(Ok(4))).count()));
    });
    verdict.assert_proved();
    // Whoever crashes, any number of the others may have got the sum.
    assert_eq!(endings.len(), 1 + 4 * 4, "{endings:?}");
}

#[test]
fn a_hang_that_needs_a_crash() {
    // The root overlooks a lost worker, and the others wait for its word.
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            world.send(ROOT, Tag(0), &[0u8]).await?;
            return world.recv(ROOT, Any, &mut [0u8]).await.map(drop);
        }
        for _ in 1..world.size() {
            while world
                .recv(Any, Any, &mut [0u8])
                .await
                .is_err_and(|error| error != Error::NoSender)
            {}
        }
        let mut words: Vec<_> =
            world.ranks().skip(1).map(|to| world.send(to, Tag(0), &[0u8])).collect();
        wait_all(&mut words).await
    };
    check(3, program).assert_proved();
    let verdict = Checker::new(3).crashes(1).run(program);
    let failure = verdict.failure().unwrap();
    assert!(
        failure.fault == Fault::Deadlock && failure.to_string().contains("rank 1 crashes"),
        "{failure}"
    );
    let again = Checker::new(3).crashes(1).replay(&failure.token).run(program);
    assert_eq!(again.failure().unwrap().to_string(), failure.to_string());
}
