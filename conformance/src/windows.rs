//! One-sided communication.

#![allow(missing_docs, reason = "each case's name says what it shows")]

use convoke_core::{Error, Max, Operation, Sum, wait_all};

use crate::*;

/// Each rank's window has another length. An element of 3 bytes fits no buffer evenly.
pub fn puts_and_gets_carry_any_length<H: Harness>() {
    succeeds::<H>(3, async |world| {
        let len = |rank: Rank| [0, 5, LONG / 100][rank.index()];
        let data = |rank: Rank| pattern(rank.0, 3 * len(rank)).as_chunks::<3>().0.to_vec();
        let window = world.window::<[u8; 3]>(len(world.rank())).await?;
        window.put(world.neighbour(1), 0, &data(world.neighbour(1))).await?;
        window.fence().await?;
        let mut copies: Vec<_> = world.ranks().map(|rank| vec![[0; 3]; len(rank)]).collect();
        let mut gets: Vec<_> =
            world.ranks().zip(&mut copies).map(|(rank, copy)| window.get(rank, 0, copy)).collect();
        wait_all(&mut gets).await?;
        drop(gets);
        assert_eq!(copies, world.ranks().map(data).collect::<Vec<_>>());
        window.close().await
    });
}

pub fn no_addition_is_lost<H: Harness>() {
    succeeds::<H>(4, async |world| {
        let window = world.window::<u32>(42).await?;
        let mut tickets = [0; 10];
        let mut draws = tickets.map(|_| window.fetch_and_add(ONE, 0, 1));
        wait_all(&mut draws).for_each(|at, ticket| tickets[at] = ticket).await?;
        window.accumulate(ONE, 1, &[world.rank().0], Max).await?;
        window.accumulate(ONE, 2, &[world.rank().0; 40], Sum).await?;
        window.fence().await?;

        let (mut all, mut result) = ([0; 40], [0; 42]);
        world.allgather(&tickets, &mut all).await?;
        all.sort();
        assert_eq!(all, core::array::from_fn(|at| at as u32));
        window.get(ONE, 0, &mut result).await?;
        assert_eq!((&result[..2], &result[2..]), (&[40, 3][..], &[6; 40][..]));
        Ok(())
    });
}

pub fn compare_and_swap_has_one_winner<H: Harness>() {
    succeeds::<H>(4, async |world| {
        let (window, mine) =
            (world.window::<u128>(2).await?, u128::MAX - u128::from(world.rank().0));
        let mut seen = [0; 4];
        world.allgather(&[window.compare_and_swap(TWO, 1, 0, mine).await?], &mut seen).await?;
        let winner = seen.iter().position(|&before| before == 0).unwrap();
        seen[winner] = u128::MAX - winner as u128;
        assert_eq!(seen, [seen[winner]; 4]);
        if world.rank() == ZERO {
            assert_eq!(
                [window.swap(TWO, 1, 5).await?, window.swap(TWO, 1, 6).await?],
                [seen[0], 5]
            );
        }
        window.close().await
    });
}

/// The data goes from 0 to 1, and the word of it by way of 2.
pub fn a_flush_comes_before_a_message<H: Harness>() {
    succeeds::<H>(3, async |world| {
        let (window, data) = (world.window::<u8>(LONG / 30).await?, pattern(1, LONG / 30));
        if world.rank() == ZERO {
            window.put(ONE, 0, &data).await?;
            window.flush(ONE).await?;
            return world.send(TWO, TAG, &[0u8]).await;
        }
        world.recv(world.neighbour(1), TAG, &mut [0u8]).await?;
        if world.rank() == TWO {
            return world.send(ONE, TAG, &[0u8]).await;
        }
        let mut copy = vec![0; data.len()];
        window.get(ONE, 0, &mut copy).await?;
        assert!(copy == data);
        Ok(())
    });
}

pub fn locks_keep_out_and_share<H: Harness>() {
    succeeds::<H>(4, async |world| {
        let (window, mut count) = (world.window::<u64>(1).await?, [0]);
        for _ in 0..5 {
            window.lock(TWO).await?;
            window.get(TWO, 0, &mut count).await?;
            window.put(TWO, 0, &[count[0] + 1]).await?;
            window.unlock(TWO).await?;
        }
        world.barrier().await?;
        window.lock_shared(TWO).await?;
        world.barrier().await?;
        window.get(TWO, 0, &mut count).await?;
        assert_eq!(count, [20]);
        assert_eq!(
            message(window.lock(TWO).await),
            "this rank already holds that lock, or waits for it"
        );
        window.unlock(TWO).await?;
        assert_eq!(
            message(window.unlock(TWO).await),
            "this rank does not hold the lock that it unlocks"
        );
        window.close().await
    });
}

pub fn out_of_bounds_harms_nothing<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let window = world.window::<u16>(3 + world.rank().index()).await?;
        assert_eq!(
            message(window.put(ZERO, 1, &[1; 3]).await),
            "3 elements at 1 do not fit the window of rank 0, which has 3"
        );
        let beyond =
            |at: usize, count| Error::OutOfBounds { rank: Some(ONE), at: at as u64, count, len: 4 };
        assert_eq!(
            window.accumulate(ONE, usize::MAX, &[1; 2], Sum).await,
            Err(beyond(usize::MAX, 2))
        );
        assert_eq!(window.get(ONE, 5, &mut []).await, Err(beyond(5, 0)));
        assert_eq!(window.fetch_and_add(ONE, 4, 1).await, Err(beyond(4, 1)));
        let nobody = Err(Error::NoSuchRank { rank: TWO, size: 2 });
        assert_eq!(
            [window.put(TWO, 0, &[]).await, window.flush(TWO).await, window.lock(TWO).await],
            [nobody; 3]
        );
        window.fence().await?;
        let mut all = [9; 7];
        window.get(ZERO, 0, &mut all[..3]).await?;
        window.get(ONE, 0, &mut all[3..]).await?;
        assert_eq!(all, [0; 7]);
        window.close().await
    });
}

pub fn a_cancelled_operation_leaves_the_window_usable<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let window = world.window::<u8>(1000).await?;
        if world.rank() == ONE {
            window.put(ONE, 0, &pattern(1, 1000)).await?;
            window.lock(ONE).await?;
            world.barrier().await?;
            world.barrier().await?;
            window.unlock(ONE).await?;
        } else {
            world.barrier().await?;
            let mut part = [0; 100];
            window.get(ONE, 0, &mut [0; 1000]).test()?;
            window.get(ONE, 900, &mut part).await?;
            assert_eq!(part, pattern(1, 1000)[900..]);
            assert_eq!(window.lock(ONE).timeout(H::PAUSE).await, Err(Error::Timeout));
            world.barrier().await?;
        }
        // The lock that nobody waits for any more comes back by itself.
        window.lock_shared(ONE).await?;
        world.barrier().await?;
        window.unlock(ONE).await?;
        window.close().await
    });
}

pub fn a_dead_target_or_holder_is_named<H: Harness>() {
    for setup in setups::<H>(3, &storages()) {
        let results = launch::<H, _>(setup, async |node| {
            let world = job::start(node).await?;
            let window = world.window::<u8>(1).await?;
            if world.rank() == TWO {
                window.lock(ZERO).await?;
            }
            world.barrier().await?;
            if world.rank() == TWO {
                std::mem::forget(window);
                return world.sleep(H::PAUSE).await;
            }
            assert_eq!(lost(window.lock(ZERO).await), TWO);
            assert_eq!(lost(window.get(TWO, 0, &mut [0]).await), TWO);
            assert_eq!(lost(window.put(TWO, 0, &[0]).await), TWO);
            let peer = Rank(1 - world.rank().0);
            assert_eq!(window.fetch_and_add(peer, 0, 1).await?, 0);
            world.sendrecv_replace(peer, TAG, peer, TAG, &mut [0u8]).await?;
            assert_eq!([lost(window.close().await), lost(job::finish(node).await)], [TWO; 2]);
            Ok(())
        });
        assert_eq!(results, [Ok(()); 3], "{setup:?}");
    }
}
