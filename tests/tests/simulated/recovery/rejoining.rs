//! Ranks that come back.

use std::cell::{Cell, RefCell};

use convoke_core::Instant;
use proptest::prelude::*;

use super::*;
use crate::seeded;

/// Returns the members once a round after `end` has all of them. `log` is told of each.
async fn rounds(world: &Comm<'_>, end: Duration, log: impl Fn(u32)) -> Result<u32> {
    loop {
        let living = world.regroup().await?;
        let mut is_late = [u8::from(world.now() > Instant::ZERO + end)];
        if let Ok(present) = roll(&living, world).await
            && living.allreduce(&mut is_late, Max).await.is_ok()
        {
            log(present);
            if is_late == [1] {
                return Ok(present);
            }
        }
        world.sleep(Duration::from_millis(300)).await?;
    }
}

#[test]
fn any_rank_comes_back_under_its_number() {
    for (rank, away) in (0..4).flat_map(|rank| [(rank, 0), (rank, 30)]) {
        let (seen, lives) = (RefCell::new(Vec::new()), Cell::new(0));
        let results =
            lan(4).reset(Rank(rank), seconds(5)..seconds(5 + away)).run_or_rejoin(async |world| {
                lives.set(lives.get() + u32::from(world.has_rejoined()));
                let log = |present| {
                    seen.borrow_mut().extend((world.rank().0 == (rank + 1) % 4).then_some(present))
                };
                rounds(world, seconds(50), log).await
            });
        assert_eq!((results, lives.get()), (vec![Ok(0b1111); 4], 1));
        seen.borrow_mut().dedup();
        assert!(away == 0 || seen.take() == [0b1111, 0b1111 ^ 1 << rank, 0b1111]);
    }
}

#[test]
fn it_chooses_the_same_algorithms_as_those_that_stayed() {
    let simulation = lan(4).reset(Rank(3), seconds(5)..seconds(5));
    let results = simulation.run_or_rejoin(async |world| {
        let crowded = convoke_core::internals::as_if_oversubscribed(world, true);
        let own = if world.has_rejoined() { world } else { &crowded };
        rounds(own, seconds(20), |_| ()).await?;
        let mut data = vec![world.rank().0 + 7; 1 << 14];
        own.regroup().await?.broadcast(Rank(0), &mut data).await.map(|()| data[data.len() - 1])
    });
    assert_eq!(results, [Ok(7); 4]);
}

proptest! {
    #![proptest_config(seeded(30))]

    /// They overlap, so ranks come back together, are reset as they do, and at times all start afresh.
    #[test]
    fn whoever_is_reset_and_when(
        size in 2..=9u32,
        resets in proptest::collection::vec((0..9u32, 0..6000u64, prop_oneof![0..50u64, 0..30_000u64]), 1..7),
        seed: u64,
        has_few_peers: bool,
    ) {
        let limits = if has_few_peers { board(size) } else { Limits::HOST };
        let mut simulation = lan(size).seed(seed).limits(limits).restart_after(seconds(1));
        for (rank, at, away) in resets {
            simulation = simulation.reset(Rank(rank % size), Duration::from_millis(at)..Duration::from_millis(at + away));
        }
        let results = simulation.run_or_rejoin(async |world| rounds(world, seconds(120), drop).await);
        prop_assert_eq!(results, vec![Ok((1 << size) - 1); size as usize]);
    }
}

#[test]
fn nothing_of_its_former_life_is_delivered() {
    let results = lan(3).reset(Rank(1), seconds(2)..seconds(3)).run_or_rejoin(async |world| {
        let (peer, mut got) = (Rank(1 - world.rank().0 % 2), [0u8]);
        if !world.has_rejoined() {
            let older = world.duplicate().await?;
            if world.rank().0 < 2 {
                world.send(peer, Tag(0), &[1u8]).await?;
            }
            world.sleep(seconds(6)).await?;
            assert_eq!(world.regroup().await?.size(), 3);
            assert!(older.barrier().await.is_err());
        } else {
            world.regroup().await?;
        }
        assert!(world.barrier().await.is_err());
        if world.rank().0 < 2 {
            world.sendrecv(peer, Tag(0), &[2u8], peer, Any, &mut got).await?;
        }
        Ok::<_, Error>(got[0])
    });
    assert_eq!(results, [Ok(2), Ok(2), Ok(0)]);
}

#[test]
fn it_waits_until_the_program_lets_it_in() {
    let results = lan(3).reset(Rank(2), seconds(2)..seconds(3)).run_or_rejoin(async |world| {
        if !world.has_rejoined() {
            world.sleep(seconds(30)).await?;
            assert_eq!(roll(&world.shrink().await?, world).await?, 0b011);
            world.sleep(seconds(600)).await?;
        }
        roll(&world.regroup().await?, world).await
    });
    assert_eq!(results, [Ok(0b111); 3]);
}

#[test]
fn it_gives_up_once_the_job_has_ended() {
    let results = lan(3).reset(Rank(2), seconds(2)..seconds(3)).run_or_rejoin(async |world| {
        world.sleep(seconds(30)).await?;
        world.shrink().await.map(|living| living.size())
    });
    assert!(matches!(results[..], [Ok(2), Ok(2), Err(Error::Lost { .. })]), "{results:?}");
}
