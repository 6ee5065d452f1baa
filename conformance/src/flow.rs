//! Delivery, and bounded memory.

#![allow(missing_docs, reason = "each case's name says what it shows")]

use convoke_core::{Any, Cause, Error, Limit, Operation, Sum, join, wait_all};

use crate::*;

pub fn a_thousand_sends_are_received_in_reverse<H: Harness>() {
    succeeds::<H>(2, async |world| {
        if world.rank() == ZERO {
            let data: Vec<_> = (0..1000u32).map(|tag| [tag]).collect();
            let mut sends: Vec<_> =
                data.iter().map(|data| world.send(ONE, Tag(data[0]), data)).collect();
            return wait_all(&mut sends).await;
        }
        for tag in (0..1000).rev() {
            let mut data = [0u32];
            world.recv(ZERO, Tag(tag), &mut data).await?;
            assert_eq!(data, [tag]);
        }
        Ok(())
    });
}

pub fn a_fast_sender_is_slowed<H: Harness>() {
    let mut limits = Limits::SMALLEST;
    limits.credit = 10 * (48 + 8);
    succeeds_with::<H>(2, &[limits], async |world| {
        if world.rank() == ZERO {
            for number in 0..10u64 {
                world.send(ONE, TAG, &[number]).await?;
            }
            assert_eq!(world.send(ONE, TAG, &[99u64]).timeout(H::PAUSE).await, Err(Error::Timeout));
        }
        // A control frame needs no credit.
        world.barrier().await?;
        for number in 0..100u64 {
            let mut got = [0u64];
            match world.rank() {
                ZERO if number >= 10 => world.send(ONE, TAG, &[number]).await?,
                ZERO => {}
                _ => assert_eq!(world.recv(ZERO, TAG, &mut got).await.map(|_| got)?, [number]),
            }
        }
        Ok(())
    });
}

pub fn both_sides_send_more_than_any_buffer_holds<H: Harness>() {
    for (limits, len) in [(Limits::HOST, 6 << 20), (Limits::SMALLEST, LONG)] {
        succeeds_with::<H>(2, &[limits], async |world| {
            let (peer, mut theirs) = (world.neighbour(1), vec![0u8; len]);
            join(
                world.send(peer, TAG, &pattern(world.rank().0, len)),
                world.recv(peer, TAG, &mut theirs),
            )
            .await?;
            assert!(theirs == pattern(peer.0, len));
            Ok(())
        });
    }
}

pub fn the_last_message_arrives_whole<H: Harness>() {
    succeeds_with::<H>(2, &[Limits::HOST], async |world| {
        let mut buffer = vec![0u8; 200_000];
        if world.rank() == ZERO {
            return world.send(ONE, TAG, &pattern(3, buffer.len())).await;
        }
        // Bytes that rank 0's program never reads, which would turn a plain close into a reset.
        world.announce_absence(H::PAUSE).await?;
        world.sleep(H::PAUSE).await?;
        world.recv(ZERO, TAG, &mut buffer).await?;
        assert!(buffer == pattern(3, buffer.len()));
        Ok(())
    });
}

pub fn a_completed_send_outlives_its_failed_sender<H: Harness>() {
    let (failure, lost) =
        (Error::Usage("the program failed"), Error::Lost { rank: ZERO, cause: Cause::Failed });
    for setup in setups::<H>(2, &[Limits::HOST]) {
        let results = run::<H, _>(setup, async |world| {
            if world.rank() == ZERO {
                return world.send(ONE, TAG, &[42u8]).await.and(Err(failure));
            }
            assert_eq!(world.recv(ZERO, Tag(0), &mut [0u8]).await, Err(lost));
            assert_eq!(world.send(ZERO, TAG, &[0u8]).await, Err(lost));
            let mut last_words = [0u8];
            world.recv(ZERO, TAG, &mut last_words).await?;
            assert_eq!(last_words, [42]);
            Ok(())
        });
        assert_eq!(results, [Err(failure), Err(lost)]);
    }
}

pub fn running_out_names_the_limit<H: Harness>() {
    let mut limits = Limits::SMALLEST;
    (limits.operations, limits.collectives, limits.scratch, limits.scratch_blocks) = (3, 1, 64, 1);
    succeeds_with::<H>(1, &[limits], async |world| {
        let mut probes = [(); 4].map(|()| world.probe(Any, Any));
        assert!(message(wait_all(&mut probes).await).ends_with("raise the limit `operations`"));
        drop(probes);
        assert_eq!(
            world.send_value(ZERO, TAG, &[1u8; 64][..]).await,
            Err(Error::Exhausted(Limit::Scratch))
        );
        let both = join(world.send_value(ZERO, TAG, &1), world.send_value(ZERO, TAG, &2));
        assert_eq!(both.await, Err(Error::Exhausted(Limit::ScratchBlocks)));
        assert_eq!(
            world.allreduce(&mut [[0u8; 33]], |a, _| a).await,
            Err(Error::Exhausted(Limit::Scratch))
        );
        world.barrier().await
    });
    succeeds_with::<H>(2, &[limits], async |world| {
        let mut first = world.barrier();
        if world.rank() == ZERO {
            assert_eq!(first.test()?, None);
            assert_eq!(world.barrier().await, Err(Error::Exhausted(Limit::Collectives)));
            world.send(ONE, TAG, &[0u8; 0]).await?;
        } else {
            // Or the first barrier might be over before the second starts.
            world.recv(ZERO, TAG, &mut [0u8; 0]).await?;
        }
        first.await
    });
}

pub fn collectives_keep_to_few_connections<H: Harness>() {
    let mut limits = Limits::SMALLEST;
    limits.connections = 3;
    succeeds_with::<H>(6, &[limits], async |world| {
        let me = world.rank().0;
        let mut blocks: Vec<_> = (0..6 * 20).map(|at| me * 1000 + at).collect();
        world.alltoall_in_place(&mut blocks).await?;
        assert_eq!((blocks[0], blocks[119]), (me * 20, 5000 + me * 20 + 19));
        world.scan(&mut blocks, Sum).await?;
        assert_eq!(blocks[0], 10 * me * (me + 1));
        if world.rank() == ZERO {
            // Ranks 1, 2 and 4 have its three connections.
            assert_eq!(
                world.send(Rank(3), TAG, &[0u8]).await,
                Err(Error::Exhausted(Limit::Connections))
            );
        }
        world.barrier().await
    });
}
