//! Under the checker, with crashes at every point of a program.

use convoke_mem::{Checker, Fault};

use super::*;

/// Of the ranks that did not crash: their bits, and their values.
fn survivors<T: Copy>(results: &[Option<Result<T>>]) -> (u32, Vec<T>) {
    let alive = (0..).zip(results).filter(|(_, result)| result.is_some());
    (
        alive.map(|(rank, _)| 1 << rank).sum(),
        results.iter().flatten().map(|it| it.unwrap()).collect(),
    )
}

fn all_agree(results: &[Option<Result<u32>>]) {
    let (alive, views) = survivors(results);
    assert!(views.iter().all(|&view| view == views[0] && view & alive == alive), "{results:?}");
}

async fn shrink_after_a_barrier(world: &Comm<'_>) -> Result<u32> {
    let _ = world.barrier().await;
    Ok(members(&world.shrink().await?, world))
}

#[test]
fn the_survivors_agree() {
    for (ranks, crashes) in [(3, 1), (3, 2), (4, 1), (4, 2)] {
        let mut sizes = std::collections::BTreeSet::new();
        let program = async |world: &Comm<'_>| Ok(members(&world.shrink().await?, world));
        let verdict = Checker::new(ranks).crashes(crashes).verify_results(program, |results| {
            all_agree(results);
            sizes.extend(survivors(results).1.iter().map(|view| view.count_ones()));
        });
        verdict.assert_proved();
        assert!(sizes.into_iter().eq(ranks - crashes..=ranks));
    }
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn a_collective_in_progress_ends() {
    for crashes in [1, 2] {
        Checker::new(3)
            .crashes(crashes)
            .verify_results(shrink_after_a_barrier, all_agree)
            .assert_proved();
    }
}

#[test]
#[ignore = "it takes minutes; `.ci/run slow` runs it"]
fn also_among_four() {
    let checker = Checker::new(4).max_runs(u64::MAX).crashes(2);
    let program = async |world: &Comm<'_>| {
        let _ = world.broadcast(Rank(0), &mut [0u8]).await;
        Ok(members(&world.shrink().await?, world))
    };
    checker.verify_results(program, all_agree).assert_proved();
}

/// Each takes the first sum that it gets, and they need not get the same one.
#[test]
fn every_sum_is_right_for_its_members() {
    let program = async |world: &Comm<'_>| loop {
        if let Ok(present) = roll(&world.shrink().await?, world).await {
            return Ok::<_, Error>(present);
        }
    };
    let holds_all = |results: &[_]| {
        let (alive, sums) = survivors(results);
        assert!(sums.iter().any(|sum| sum & alive == alive) || alive == 0);
    };
    Checker::new(3).crashes(1).verify_results(program, holds_all).assert_proved();
}

#[test]
fn a_receive_from_a_rank_that_shrinks_ends() {
    let program = async |world: &Comm<'_>| {
        let me = world.rank().0;
        if me > 0 && world.recv(Rank(me - 1), Tag(0), &mut [0u8]).await.is_err() {
            return Ok(members(&world.shrink().await?, world));
        } else if me < 2 {
            let _ = world.ssend(Rank(me + 1), Tag(0), &[0u8]).await;
        }
        Ok(members(&world.shrink().await?, world))
    };
    Checker::new(3).crashes(1).verify_results(program, all_agree).assert_proved();
}

#[test]
fn a_program_that_counts_on_its_members_is_found_out() {
    let program = async |world: &Comm<'_>| roll(&world.shrink().await?, world).await;
    let verdict =
        Checker::new(3).crashes(1).verify_results(program, |results| drop(survivors(results)));
    assert_eq!(verdict.failure().unwrap().fault, Fault::Assertion);
    assert!(verdict.to_string().contains("starts to shrink the job"), "{verdict}");
}
