//! Shrinking, byte by byte.

use convoke_core::operation::Shrinking;
use convoke_mem::Conditions;
use proptest::prelude::*;

use super::*;
use crate::seeded;

/// Counts the members in each round, until all have had one after `end`.
pub(super) async fn rounds(world: &Comm<'_>, end: Duration, pause: Duration) -> Result<u32> {
    rounds_of(world, |it| it, end, pause).await
}

pub(super) async fn rounds_of<'e>(
    world: &Comm<'e>,
    how: fn(Shrinking<'e>) -> Shrinking<'e>,
    end: Duration,
    pause: Duration,
) -> Result<u32> {
    loop {
        let living = how(world.shrink()).await?;
        let mut is_late = [u8::from(world.now() - convoke_core::Instant::ZERO > end)];
        let present = roll(&living, world).await;
        if living.allreduce(&mut is_late, Max).await.is_ok() && is_late == [1] {
            return present;
        }
        world.sleep(pause).await?;
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// The rounds follow each other at once, so the crashes fall into agreements too.
    #[test]
    fn whoever_crashes_and_when(
        size in 2..=9u32,
        crashes in proptest::collection::vec((0..9u32, 0..30_000u64), 1..4),
        conditions: Conditions,
        has_few_peers: bool,
    ) {
        let mut simulation = conditions.simulation(size);
        if has_few_peers {
            simulation = simulation.limits(board(size));
        }
        let mut alive = (1 << size) - 1;
        for (rank, micros) in crashes {
            alive &= !(1 << (rank % size));
            simulation = simulation.crash(Rank(rank % size), seconds(1) + Duration::from_micros(micros));
        }
        let results = simulation.run(async |world| {
            world.sleep(seconds(1) - (world.now() - convoke_core::Instant::ZERO).min(seconds(1))).await?;
            rounds(world, Duration::from_millis(1040), Duration::from_micros(50)).await
        });
        for (rank, result) in results.into_iter().enumerate().filter(|(rank, _)| alive >> rank & 1 == 1) {
            prop_assert_eq!(result, Ok(alive), "rank {}", rank);
        }
    }
}

#[test]
fn everything_works_among_the_living_and_the_job_ends_well() {
    let results = lan(5).crash(Rank(1), seconds(1)).run(async |world| {
        let halves = world.split(world.rank().0 % 2, 0).await?.unwrap();
        world.sleep(seconds(2)).await?;
        assert!(matches!(world.barrier().await, Err(Error::Lost { rank: Rank(1), .. })));
        assert!(matches!(halves.shrink().await.err(), Some(Error::Usage(_))));
        let living = world.shrink().await?;
        assert_eq!(roll(&living, world).await?, 0b11101);
        if world.rank().0 % 2 == 0 {
            assert_eq!(roll(&halves, world).await?, 0b10101);
        }
        let pairs = living.split(living.rank().0 / 2, 0).await?.unwrap();
        assert_eq!(roll(&pairs, world).await?.count_ones(), 2);
        let mut from = [0];
        living
            .sendrecv(living.neighbour(1), Tag(0), &[living.rank().0], Any, Any, &mut from)
            .await?;
        assert_eq!(from, [living.neighbour(-1).0]);
        let window = living.window::<u32>(1).await?;
        window.close().await?;
        living.shrink().await.map(|again| again.size())
    });
    assert_eq!(results.iter().filter(|&&result| result == Ok(4)).count(), 4, "{results:?}");
}

#[test]
fn whatever_waits_for_a_rank_that_shrinks_is_told() {
    let results = lan(4).run(async |world| {
        let outcome = match world.rank().0 {
            0 => Ok(()),
            1 => world.ssend(Rank(0), Tag(0), &[0u8]).await,
            2 => world.recv(Rank(1), Tag(0), &mut [0u8]).await.map(drop),
            _ => world.recv(Any, Any, &mut [0u8]).await.map(drop),
        };
        world.shrink().await?.barrier().await.map(|()| outcome)
    });
    let shrinking = |rank| Ok(Err(Error::Shrinking { rank: Rank(rank) }));
    assert_eq!(results, [Ok(Ok(())), shrinking(0), shrinking(1), Ok(Err(Error::NoSender))]);
}

#[test]
fn a_rank_that_has_finished_is_not_waited_for() {
    let results = lan(3).run(async |world| match world.rank() {
        Rank(1) => Ok(0),
        _ => roll(&world.shrink().await?, world).await,
    });
    assert!(matches!(results[..], [Ok(0b101), Err(Error::Lost { .. }), Ok(0b101)]), "{results:?}");
}

#[test]
fn a_shrink_that_is_dropped_goes_on() {
    let results = lan(3).run(async |world| {
        match world.rank() {
            Rank(1) => world.sleep(seconds(2)).await?,
            _ => assert_eq!(world.shrink().timeout(seconds(1)).await.err(), Some(Error::Timeout)),
        }
        world.sleep(seconds(3 * u64::from(world.rank().0))).await?;
        roll(&world.shrink().await?, world).await
    });
    assert_eq!(results, [Ok(0b111); 3]);
}

/// However soon or late the cable comes back, and whether or not it had room for all.
#[test]
fn a_rank_that_was_cut_off_learns_that_it_is_out_and_disturbs_nobody() {
    for (seed, back) in
        [12, 15, 25, 70].into_iter().flat_map(|back| (0..10).map(move |seed| (seed, back)))
    {
        let (victim, limits) = (seed as usize % 5, if seed < 5 { Limits::HOST } else { board(5) });
        let cut = lan(5)
            .seed(seed)
            .limits(limits)
            .partition([Rank(victim as u32)], seconds(1)..seconds(back));
        let mut results = cut.run(async |world| {
            rounds_of(world, Shrinking::allow_minority, seconds(100), seconds(1)).await
        });
        assert!(
            matches!(results.remove(victim), Err(Error::Lost { cause: Cause::Expelled, .. })),
            "{seed} {back}"
        );
        assert_eq!(results, [Ok(0b11111 ^ 1 << victim); 4], "{seed} {back}");
    }
}

#[test]
fn a_short_cut_is_not_noticed() {
    let cut = lan(4).partition([Rank(2)], seconds(1)..seconds(1) + LIVENESS / 2);
    assert_eq!(
        cut.run(async |world| rounds(world, seconds(30), seconds(1)).await),
        [Ok(0b1111); 4]
    );
}

#[test]
fn ranks_that_end_early_fail_no_wildcard() {
    for limits in [Limits::HOST, board(9)] {
        let results = lan(9).limits(limits).run(async |world| {
            let living = world.shrink().await?;
            match world.rank().0 {
                5 => living.recv(Any, Any, &mut [0u8]).await.map(drop),
                4 => world.sleep(seconds(30)).await.and(living.send(Rank(5), Tag(0), &[0u8]).await),
                _ => Ok(()),
            }
        });
        assert_eq!(results, [Ok(()); 9]);
    }
}

#[test]
fn those_that_end_do_not_mislead_those_that_shrink_again() {
    for ended in 1..31u32 {
        let results = lan(5).seed(ended.into()).run(async |world| {
            world.shrink().await?;
            world.sleep(seconds(u64::from(world.rank().0 * ended % 3))).await?;
            match ended >> world.rank().0 & 1 {
                1 => Ok(31 ^ ended),
                _ => roll(&world.shrink().await?, world).await,
            }
        });
        assert_eq!(results, [Ok(31 ^ ended); 5]);
    }
}

#[test]
fn what_a_failure_leaves_on_a_dropped_communicator_is_no_error() {
    let results = lan(3).crash(Rank(2), seconds(1)).run(async |world| {
        let pair = world.split(world.rank().0 / 2, 0).await?.unwrap();
        if world.rank() == Rank(0) {
            pair.broadcast(Rank(0), &mut [0u8]).await?;
        }
        world.sleep(seconds(2)).await?;
        drop(pair);
        world.shrink().await.map(|living| living.size())
    });
    assert_eq!(results[..2], [Ok(2); 2]);
}

#[test]
fn the_first_shrink_of_a_rank_that_is_voted_out_says_so() {
    let results = lan(2).partition([Rank(1)], seconds(1)..seconds(20)).run(async |world| {
        world.sleep(seconds(15 + 10 * u64::from(world.rank().0))).await?;
        let size = world.shrink().await?.size();
        world.sleep(seconds(30)).await.map(|()| size)
    });
    assert_eq!(results, [Ok(1), Err(Error::Lost { rank: Rank(0), cause: Cause::Expelled })]);
}

#[test]
fn a_rank_with_no_connection_to_spare_blames_itself() {
    let results = lan(6).limits_of(Rank(5), board(4)).run(async |world| {
        world.shrink().await?;
        if world.rank() == Rank(5) {
            let mut buffers = [[0u8]; 5];
            let receives =
                world.ranks().zip(&mut buffers).map(|(from, into)| world.recv(from, Tag(0), into));
            let outcome = convoke_core::wait_all(&mut receives.collect::<Vec<_>>()).await;
            assert_eq!(outcome, Err(Error::Exhausted(convoke_core::Limit::Connections)));
        }
        world.sleep(seconds(30)).await?;
        roll(&world.shrink().await?, world).await
    });
    assert_eq!(results, [Ok(0b111111); 6]);
}
