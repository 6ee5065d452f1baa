//! Which side goes on. The simulator is a launcher that sees every crash, and no loss of power.

use convoke_core::operation::Shrinking;
use proptest::prelude::*;

use super::shrinking::{rounds, rounds_of};
use super::*;
use crate::seeded;

const FOR_EVER: Duration = Duration::from_secs(3000);

fn ranks_of(bits: u32) -> impl Iterator<Item = Rank> {
    (0..32).filter(move |rank| bits >> rank & 1 == 1).map(Rank)
}

/// The members that each rank ends with, or 0 in a minority.
fn sides(results: Vec<Result<u32>>) -> Vec<Option<u32>> {
    let side = |result| match result {
        Err(Error::Minority { .. }) => Some(0),
        other => other.ok(),
    };
    results.into_iter().map(side).collect()
}

#[test]
fn the_larger_side_goes_on_or_of_equal_ones_that_with_the_lowest_rank() {
    for (size, side, winner) in [(5, 0b01001, 0b10110), (4, 0b1001, 0b1001), (2, 0b10, 0b01)] {
        let cut = lan(size).partition(ranks_of(side), seconds(1)..FOR_EVER);
        let results = cut.run(async |world| rounds(world, seconds(100), seconds(1)).await);
        assert_eq!(
            sides(results),
            Vec::from_iter((0..size).map(|rank| Some(winner * (winner >> rank & 1))))
        );
    }
}

#[test]
fn a_minority_goes_on_if_it_asks_to() {
    let cut = lan(5).partition(ranks_of(0b01001), seconds(1)..FOR_EVER);
    let results = cut.run(async |world| {
        rounds_of(world, Shrinking::allow_minority, seconds(100), seconds(1)).await
    });
    assert_eq!(results, [0b01001, 0b10110, 0b10110, 0b01001, 0b10110].map(Ok));
}

#[test]
fn a_rack_may_lose_its_boards_one_by_one_but_not_most_at_once() {
    let last = |apart: u64, how| {
        let off = |rack: Simulation, rank: u32| {
            rack.reset(Rank(rank), seconds(1 + apart * u64::from(rank))..FOR_EVER)
        };
        let program = async |world: &Comm<'_>| match (world.rank(), how) {
            (_, false) => rounds(world, seconds(200), seconds(1)).await,
            (_, true) => rounds_of(world, Shrinking::with_majority, seconds(200), seconds(1)).await,
        };
        (1..5).fold(lan(5), off).run(program).remove(0)
    };
    assert_eq!(last(30, false), Ok(1));
    assert_eq!(last(0, false), Err(Error::Minority { members: 1, size: 5 }));
    assert_eq!(last(30, true), Err(Error::Minority { members: 2, size: 5 }));
}

#[test]
fn deaths_lower_the_quorum_unless_the_dead_had_gone_on_by_themselves() {
    for (crashes_at, side) in [(5, 0b00011), (40, 0)] {
        let cut = lan(5).partition(ranks_of(0b00011), seconds(1)..FOR_EVER);
        let cut = (2..5).fold(cut, |it, rank| it.crash(Rank(rank), seconds(crashes_at)));
        let results = cut.run(async |world| {
            world.sleep(seconds(if world.rank().0 < 2 { 60 } else { 2 })).await?;
            rounds(world, seconds(100), seconds(1)).await
        });
        assert_eq!(sides(results)[..2], [Some(side); 2]);
    }
}

#[test]
fn a_side_whose_rivals_have_gone_on_and_finished_is_still_a_minority() {
    let results = lan(5).partition(ranks_of(0b00011), seconds(1)..seconds(50)).run(async |world| {
        world.sleep(seconds(if world.rank().0 < 2 { 60 } else { 2 })).await?;
        roll(&world.shrink().await?, world).await
    });
    assert_eq!(sides(results), [0, 0, 0b11100, 0b11100, 0b11100].map(Some));
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Rounds follow each other at once, so the cut falls into agreements.
    #[test]
    fn the_members_that_go_on_only_ever_get_fewer(
        size in 2..=7u32,
        side in 1..127u32,
        micros in 0..20_000u64,
        crashes in proptest::collection::vec((0..7u32, 0..40_000u64), 0..4),
        seed: u64,
    ) {
        let at = seconds(1) + Duration::from_micros(micros);
        let mut cut = lan(size).seed(seed).partition(ranks_of(side % (1 << size)), at..FOR_EVER);
        for (rank, millis) in crashes {
            cut = cut.crash(Rank(rank % size), at + Duration::from_millis(millis));
        }
        let seen = std::cell::RefCell::new(std::collections::BTreeMap::new());
        cut.run(async |world| {
            world.sleep(seconds(1) - (world.now() - convoke_core::Instant::ZERO).min(seconds(1))).await?;
            for round in 0..40 {
                let living = world.shrink().await?;
                let members: Vec<_> = living.ranks().map(|rank| living.translate(rank, world)).collect();
                assert_eq!(*seen.borrow_mut().entry(round).or_insert(members.clone()), members);
                world.sleep(seconds(u64::from(round > 20))).await?;
            }
            Ok::<_, Error>(())
        });
        let seen: Vec<_> = seen.take().into_values().collect();
        prop_assert!(seen.is_sorted_by(|older, newer| newer.iter().all(|it| older.contains(it))));
    }
}
