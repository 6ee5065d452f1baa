//! The simulator itself.

use std::collections::BTreeSet;
use std::time::Duration;

use convoke_core::{Any, Comm, Operation, Rank, Result, Tag};
use convoke_mem::Simulation;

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
#[should_panic(expected = "ranks [0, 1] still wait after 60s of virtual time, with seed 5")]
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
