//! Shared memory in software.

#![allow(missing_docs, reason = "each case's name says what it shows")]

use convoke_core::shared::{Mode, Sharing};

use crate::*;

const MODES: [Mode; 3] = [Mode::Migrating, Mode::OneWriter, Mode::ManyWriters];

/// All but a PC's have room for only two pages.
fn caches() -> [Limits; 3] {
    let mut all = storages();
    (all[1].cache, all[2].cache) = (2, 2);
    all
}

/// The ranks write stripes that cut across pages, and take over each other's in the next round.
pub fn every_mode_keeps_every_write<H: Harness>() {
    const STRIPE: usize = 77;
    succeeds_with::<H>(3, &caches(), async |world| {
        for mode in MODES {
            let memory = world.share::<u8>(9 * STRIPE, Sharing::new(mode).page(120)).await?;
            for round in 0..2 {
                let (all, mut copy) = (pattern(round, 9 * STRIPE), [0; 9 * STRIPE]);
                let stripes = all.chunks(STRIPE).enumerate();
                for (at, stripe) in stripes.skip(world.neighbour(round as i32).index()).step_by(3) {
                    memory.write(at * STRIPE, stripe).await?;
                }
                memory.barrier().await?;
                memory.read(0, &mut copy).await?;
                assert_eq!(copy[..], all, "{mode:?}");
                memory.barrier().await?;
            }
            memory.close().await?;
        }
        Ok(())
    });
}

/// Two counts share a page, and each has a lock of its own.
pub fn a_lock_hands_on_what_it_guards<H: Harness>() {
    succeeds_with::<H>(3, &caches(), async |world| {
        for mode in MODES {
            let memory = world.share::<u32>(2, Sharing::new(mode).page(8).locks(2)).await?;
            for lock in (0..6).map(|turn| (turn + world.rank().0) % 2) {
                memory.lock(lock).await?;
                memory.store(lock as usize, memory.load(lock as usize).await? + 1).await?;
                memory.unlock(lock).await?;
            }
            world.barrier().await?;
            assert_eq!([memory.load(0).await?, memory.load(1).await?], [9, 9], "{mode:?}");
            memory.close().await?;
        }
        Ok(())
    });
}

/// The loops never wait, once they have the page.
pub fn a_flag_that_is_watched_changes<H: Harness>() {
    succeeds_with::<H>(2, &[Limits::HOST], async |world| {
        for mode in [Mode::Migrating, Mode::OneWriter] {
            let memory = world.share::<u64>(1, Sharing::new(mode).page(8)).await?;
            for turn in (0..6).skip(world.rank().index()).step_by(2) {
                while memory.load(0).await? != turn {}
                memory.store(0, turn + 1).await?;
            }
            memory.close().await?;
        }
        Ok(())
    });
}

/// Rank 2 dies with page 0, whose home is rank 0. It is itself the home of page 2.
pub fn a_dead_owner_is_named<H: Harness>() {
    for (mode, page) in [(Mode::Migrating, 0), (Mode::OneWriter, 0), (Mode::ManyWriters, 2)] {
        for setup in setups::<H>(3, &[Limits::HOST]) {
            let results = launch::<H, _>(setup, async |node| {
                let world = job::start(node).await?;
                let memory = world.share::<u64>(3, Sharing::new(mode).page(8)).await?;
                if world.rank() == TWO {
                    memory.store(0, 1).await?;
                    world.barrier().await?;
                    return world.sleep(H::PAUSE).await;
                }
                world.barrier().await?;
                assert_eq!(lost(world.recv(TWO, TAG, &mut [0u8]).await), TWO);
                assert_eq!(lost(memory.load(page).await), TWO);
                let peer = Rank(1 - world.rank().0);
                world.sendrecv_replace(peer, TAG, peer, TAG, &mut [0u8]).await?;
                assert_eq!([lost(memory.barrier().await), lost(job::finish(node).await)], [TWO; 2]);
                Ok(())
            });
            assert_eq!(results, [Ok(()); 3], "{mode:?} {setup:?}");
        }
    }
}
