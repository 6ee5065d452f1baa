//! No silent hang, and no work while idle.

#![allow(missing_docs, reason = "each case's name says what it shows")]

use std::future::poll_fn;
use std::pin::pin;

use convoke_core::transport::Guard;
use convoke_core::{Any, Cause, Error, Operation, Sum, wait_all};

use crate::*;

fn impatient<H: Harness>(ranks: u32) -> impl Iterator<Item = Setup> {
    let configure = |config: &mut Config| config.liveness = Some(H::LIVENESS);
    setups::<H>(ranks, &[Limits::HOST]).map(move |setup| Setup { configure, ..setup })
}

/// Runs `program` on all but the `crashing` ranks, which vanish once the job has started.
fn survives<H: Harness>(
    ranks: u32,
    crashing: &[Rank],
    program: impl AsyncFn(&Comm<'_>) -> Result<()> + Sync,
) {
    let run = |setup| {
        let results = launch::<H, _>(setup, async |node| {
            let world = job::start(node).await?;
            if crashing.contains(&world.rank()) {
                return world.sleep(H::PAUSE).await;
            }
            program(&world).await?;
            assert!(crashing.contains(&lost(job::finish(node).await)));
            Ok(())
        });
        assert_eq!(results, vec![Ok(()); ranks as usize], "{setup:?}");
    };
    // Side by side, since over UDP each waits out the liveness time.
    std::thread::scope(|scope| {
        for limits in storages() {
            scope.spawn(move || setups::<H>(ranks, &[limits]).for_each(run));
        }
    });
}

pub fn a_crash_names_the_rank<H: Harness>() {
    // Rank 1 has no connection to rank 2 until it waits for it.
    survives::<H>(3, &[TWO], async |world| {
        assert_eq!(lost(world.recv(TWO, TAG, &mut [0u8]).await), TWO);
        assert_eq!(lost(world.send(TWO, TAG, &[0u8]).await), TWO);
        let peer = Rank(1 - world.rank().0);
        world.sendrecv_replace(peer, TAG, peer, TAG, &mut [0u8]).await.map(drop)
    });
}

pub fn a_crash_ends_a_collective_everywhere<H: Harness>() {
    survives::<H>(6, &[Rank(3)], async |world| {
        assert_eq!(lost(world.allreduce(&mut [1u8], Sum).await), Rank(3));
        Ok(())
    });
}

pub fn the_survivors_of_a_crash_shrink_and_end_well<H: Harness>() {
    for (setup, victim) in setups::<H>(4, &storages()).zip((0..4).map(Rank).cycle()) {
        let results = launch::<H, _>(setup, async |node| {
            let world = job::start(node).await?;
            world.shrink().await?.barrier().await?;
            if world.rank() == victim {
                return world.sleep(H::PAUSE).await;
            }
            assert!(world.barrier().await.is_err());
            let (living, mut sum) = (world.shrink().await?, [world.rank().0]);
            living.allreduce(&mut sum, convoke_core::Sum).await?;
            assert_eq!((living.size(), sum), (3, [6 - victim.0]));
            job::finish(node).await
        });
        assert_eq!(results, [Ok(()); 4], "{setup:?}");
    }
}

pub fn a_wildcard_reports_each_death_once<H: Harness>() {
    let dead = [TWO, Rank(3)];
    survives::<H>(4, &dead, async |world| {
        if world.rank() == ZERO {
            world.recv(ONE, TAG, &mut [0u8]).await?;
            return world.send(ONE, TAG, &[1u8]).await;
        }
        let mut reported =
            [lost(world.recv(Any, Any, &mut [0u8]).await), lost(world.probe(Any, Any).await)];
        reported.sort();
        assert_eq!(reported, dead);
        assert_eq!(world.sendrecv_replace(ZERO, TAG, Any, Any, &mut [0u8]).await?.source, ZERO);
        Ok(())
    });
}

pub fn a_dead_ranks_offers_are_one_report<H: Harness>() {
    for setup in setups::<H>(2, &[Limits::HOST]) {
        let results = launch::<H, _>(setup, async |node| {
            let world = job::start(node).await?;
            if world.rank() == ONE {
                let mut offers = [(); 3].map(|()| world.ssend(ZERO, TAG, &[1u8]));
                assert_eq!(wait_all(&mut offers).timeout(H::PAUSE).await, Err(Error::Timeout));
                std::mem::forget(offers);
                return Ok(());
            }
            assert_eq!(lost(world.probe(ONE, Tag(0)).await), ONE);
            assert_eq!(lost(world.recv(Any, Any, &mut [0u8]).await), ONE);
            world.recv(Any, Any, &mut [0u8]).await.map(drop)
        });
        assert_eq!(results, [Err(Error::NoSender), Ok(())]);
    }
}

/// Rank 1 does `meanwhile` and then sends. Returns what rank 0's receive gives.
fn wait_for_rank_one<H: Harness>(
    setup: Setup,
    meanwhile: impl AsyncFn(&H::Node, &Comm<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let results = launch::<H, _>(setup, async |node| {
        let world = job::start(node).await?;
        if world.rank() == ZERO {
            world.recv(ONE, TAG, &mut [0u8]).await?;
        } else {
            meanwhile(node, &world).await?;
            world.send(ZERO, TAG, &[1u8]).await?;
        }
        job::finish(node).await
    });
    results[0]
}

pub fn silence_names_the_rank<H: Harness>() {
    for setup in impatient::<H>(2) {
        let result = wait_for_rank_one::<H>(setup, async |node, _| {
            H::freeze(node, 3 * H::LIVENESS).await;
            Ok(())
        });
        assert_eq!(result, Err(Error::Lost { rank: ONE, cause: Cause::Silent }));
    }
}

pub fn an_announced_absence_is_borne<H: Harness>() {
    for setup in impatient::<H>(2) {
        let result = wait_for_rank_one::<H>(setup, async |node, world| {
            world.announce_absence(2 * H::LIVENESS).await?;
            H::freeze(node, 2 * H::LIVENESS).await;
            Ok(())
        });
        assert_eq!(result, Ok(()));
    }
}

pub fn a_slow_rank_is_not_silent<H: Harness>() {
    for setup in impatient::<H>(2) {
        assert_eq!(
            wait_for_rank_one::<H>(setup, async |_, world| world.sleep(2 * H::LIVENESS).await),
            Ok(())
        );
    }
}

pub fn waiting_for_a_finished_rank_fails<H: Harness>() {
    succeeds::<H>(3, async |world| {
        if world.rank() == ONE {
            assert_eq!(
                world.recv(ZERO, TAG, &mut [0u8]).await,
                Err(Error::Finished { rank: ZERO })
            );
            assert_eq!(world.send(ZERO, TAG, &[0u8]).await, Err(Error::Finished { rank: ZERO }));
            assert_eq!(world.recv(Any, Any, &mut [0u8]).await, Err(Error::NoSender));
        }
        Ok(())
    });
}

pub fn an_absent_rank_is_named<H: Harness>() {
    let configure = |config: &mut Config| {
        (config.liveness, config.join_timeout) = (Some(H::LIVENESS), H::LIVENESS)
    };
    for setup in setups::<H>(3, &[Limits::HOST]) {
        let results = launch::<H, _>(Setup { configure, ..setup }, async |node| {
            if node.with_engine(|engine| engine.rank()) == TWO {
                H::freeze(node, 3 * H::LIVENESS).await;
                return Ok(());
            }
            job::start(node).await.map(drop)
        });
        assert_eq!(results[..2], [Err(Error::Lost { rank: TWO, cause: Cause::Absent }); 2]);
    }
}

pub fn a_waiting_rank_is_left_asleep<H: Harness>() {
    succeeds_with::<H>(2, &[Limits::HOST], async |world| {
        if world.rank() == ZERO {
            world.sleep(Duration::from_secs(1)).await?;
        }
        let (mut barrier, mut polls) = (pin!(world.barrier()), 0);
        poll_fn(|cx| {
            polls += 1;
            barrier.as_mut().poll(cx)
        })
        .await?;
        assert!(polls < 100, "{polls} polls");
        Ok(())
    });
}
