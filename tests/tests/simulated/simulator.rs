//! The simulator itself.

use std::collections::BTreeSet;
use std::time::Duration;

use convoke_core::{Any, Cause, Comm, Error, Operation, Rank, Result, Sum, Tag};
use convoke_mem::{Conditions, Simulation};
use proptest::arbitrary::any;
use proptest::test_runner::{TestCaseError, TestError, TestRunner};

/// The order in which rank 0 hears from the others.
async fn race(world: &Comm<'_>) -> Result<Vec<Rank>> {
    let mut order = Vec::new();
    world.barrier().await?;
    for _ in world.ranks().skip(1).filter(|_| world.rank() == Rank(0)) {
        order.push(world.recv(Any, Tag(0), &mut [0u8]).await?.source);
    }
    if world.rank() != Rank(0) {
        world.send(Rank(0), Tag(0), &[1u8]).await?;
    }
    Ok(order)
}

#[test]
fn a_seed_decides_the_run() {
    let order = |seed| Simulation::new(4).seed(seed).run(race).remove(0).unwrap();
    assert!((0..20).all(|seed| order(seed) == order(seed)));
    assert_eq!((0..100).map(order).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
#[should_panic(expected = "ranks [0, 1] still wait after 60s of virtual time, with seed 5
  rank 0 waits to probe rank 1 with any tag, at tests/")]
fn a_deadlock_fails_the_test() {
    let simulation = Simulation::new(2).seed(5).time_limit(Duration::from_secs(60));
    simulation.run(async |world| world.probe(world.neighbour(1), Any).await);
}

#[test]
fn blocking_is_refused() {
    let results = Simulation::new(1).run(async |world| world.sleep(Duration::from_secs(1)).wait());
    assert!(results[0].unwrap_err().to_string().ends_with("use .await, not .wait()"));
}

#[test]
#[should_panic(expected = "keeps polling without awaiting anything")]
fn spinning_is_refused() {
    Simulation::new(1).run(async |world| {
        let mut sleep = world.sleep(Duration::from_secs(1));
        while sleep.test()?.is_none() {}
        Ok::<_, convoke_core::Error>(())
    });
}

/// How long so many bytes take to rank 1 and one takes back, once the ranks are connected.
fn round_trip(simulation: Simulation, bytes: usize) -> Duration {
    let results = simulation.run(async |world| {
        let (peer, mut data, mut start) = (world.neighbour(1), vec![0u8; bytes], world.now());
        for _ in 0..2 {
            start = world.now();
            if world.rank() == Rank(0) {
                world.send(peer, Tag(0), &data).await?;
                world.recv(peer, Tag(0), &mut data).await?;
            } else {
                world.recv(peer, Tag(0), &mut data).await?;
                world.send(peer, Tag(0), &[0u8]).await?;
            }
        }
        Ok::<_, Error>(world.now() - start)
    });
    results[0].unwrap()
}

#[test]
fn latency_and_bandwidth_take_virtual_time() {
    let far = Simulation::new(2).latency(Duration::from_millis(40));
    assert_eq!(round_trip(far.clone(), 8).as_millis(), 80);
    // Half a second for the payload, and 2 ms for the frame and the padding ahead of it.
    assert_eq!(round_trip(far.bandwidth(100_000), 50_000).as_millis(), 582);
}

async fn survey(world: &Comm<'_>) -> Result<()> {
    for _ in 0..30 {
        world.sleep(Duration::from_secs(1)).await?;
        world.barrier().await?;
    }
    Ok(())
}

#[test]
fn a_short_partition_only_delays_and_a_long_one_loses_the_other_side() {
    let cut = |end| {
        Simulation::new(4).partition([Rank(2), Rank(3)], Duration::from_secs(5)..end).run(survey)
    };
    assert_eq!(cut(Duration::from_secs(12)), [Ok(()); 4]);
    for (rank, result) in (0..).zip(cut(Duration::MAX)) {
        let across = |lost: Rank| lost.0 / 2 != rank / 2;
        assert!(
            matches!(result, Err(Error::Lost { rank, cause: Cause::Silent }) if across(rank)),
            "{result:?}"
        );
    }
}

#[test]
fn every_rank_names_the_one_that_crashes() {
    for seed in 0..10 {
        let simulation = Simulation::new(5).seed(seed).latency(Duration::from_micros(seed * 100));
        let results = simulation.crash(Rank(3), Duration::from_millis(2500)).run(survey);
        assert_eq!(results, [Err(Error::Lost { rank: Rank(3), cause: Cause::Closed }); 5]);
    }
}

#[test]
fn a_thousand_ranks_and_what_they_send() {
    let (results, traffic) =
        Simulation::new(1000).latency(Duration::from_micros(50)).measure(async |world| {
            let mut sum = [world.rank().0];
            world.reduce(Rank(0), &mut sum, Sum).await?;
            world.broadcast(Rank(0), &mut sum).await.map(|()| sum[0])
        });
    assert_eq!(results, [Ok(499_500); 1000]);
    // The deepest rank of a binomial tree has the most ones in its number.
    assert_eq!((traffic.messages, traffic.bytes, traffic.rounds), (1998, 7992, 18));
}

#[test]
fn a_barrier_takes_its_textbook_rounds_on_every_schedule() {
    for seed in 0..20 {
        let (_, traffic) =
            Simulation::new(13).seed(seed).measure(async |world| world.barrier().await);
        assert_eq!((traffic.messages, traffic.bytes, traffic.rounds), (13 * 4, 0, 4));
    }
}

#[test]
fn conditions_shrink_to_what_a_failure_needs() {
    let relies_on_buffering = async |world: &Comm<'_>| {
        world.send(world.neighbour(1), Tag(0), &[0u8; 8]).timeout(Duration::from_secs(1)).await?;
        world.recv(Any, Any, &mut [0u8; 8]).await
    };
    let failure = TestRunner::new(crate::seeded(100)).run(&any::<Conditions>(), |conditions| {
        let results = conditions.simulation(2).run(relies_on_buffering);
        results[0].map(drop).map_err(TestCaseError::from)
    });
    let Err(TestError::Fail(_, Conditions { seed, link_capacity, latency, buffer, credit, .. })) =
        failure
    else {
        panic!("{failure:?}");
    };
    // A message takes 48 bytes of credit beside its payload.
    assert_eq!(
        (seed, link_capacity, latency, buffer, credit),
        (0, 5000, Duration::ZERO, 20_000, 55)
    );
}
