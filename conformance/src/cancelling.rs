//! Operations that are dropped, time out, or are left alone.

#![allow(missing_docs, reason = "each case's name says what it shows")]

use convoke_core::{Error, Operation, Sum, wait_all};

use crate::*;

const HUGE: usize = 32 << 20;

/// The link must still work.
async fn swap_ranks(world: &Comm<'_>) -> Result<()> {
    let (peer, mut rank) = (world.neighbour(1), [world.rank().0]);
    world.sendrecv_replace(peer, TAG, peer, TAG, &mut rank).await?;
    assert_eq!(rank, [peer.0]);
    Ok(())
}

pub fn before_a_match_loses_nothing<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let deadline = world.now() + H::PAUSE;
        let result = match world.rank() {
            ZERO => world.ssend(ONE, TAG, &[99u32]).deadline(deadline).await,
            _ => world.recv(ZERO, Tag(0), &mut [0u32]).deadline(deadline).await.map(drop),
        };
        assert!(result == Err(Error::Timeout) && world.now() >= deadline);
        world.barrier().await?;
        swap_ranks(world).await
    });
}

pub fn a_matched_send_fails_its_receive<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let mut data = vec![0u8; HUGE];
        if world.rank() == ZERO {
            let mut send = world.send(ONE, TAG, &data);
            assert_eq!(send.test()?, None);
            world.recv(ONE, Tag(0), &mut [0u8; 0]).await?;
            // The receive has accepted, so this leaves in the middle of the payload.
            assert_eq!(send.test()?, None);
        } else {
            world.probe(ZERO, TAG).await?;
            let mut receive = world.recv(ZERO, TAG, &mut data);
            assert_eq!(receive.test()?, None);
            world.send(ZERO, Tag(0), &[0u8; 0]).await?;
            assert_eq!(receive.await, Err(Error::Cancelled { rank: ZERO }));
        }
        swap_ranks(world).await
    });
}

pub fn a_matched_receive_fails_its_send<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let mut data = vec![world.rank().0 as u8; HUGE];
        if world.rank() == ZERO {
            assert_eq!(world.send(ONE, TAG, &data).await, Err(Error::Cancelled { rank: ONE }));
        } else {
            world.probe(ZERO, TAG).await?;
            let mut receive = world.recv(ZERO, TAG, &mut data);
            for _ in 0..2 {
                assert_eq!(receive.test()?, None);
                world.sleep(H::PAUSE).await?;
            }
        }
        swap_ranks(world).await
    });
}

/// Each is tried with ever longer limits, so that these end at every step of the rendezvous.
pub fn a_send_that_times_out_is_not_received<H: Harness>() {
    const SENDS: u8 = 20;
    succeeds_with::<H>(2, &[Limits::HOST], async |world| {
        let mut data = vec![0u8; 320_000];
        world.barrier().await?;
        for number in 0..SENDS {
            if world.rank() == ZERO {
                data.fill(number);
                let mut limit = Duration::from_micros(number.into());
                while let Err(error) = world.send(ONE, TAG, &data).timeout(limit).await {
                    assert_eq!(error, Error::Timeout);
                    limit += limit / 2 + Duration::from_micros(1);
                }
            } else {
                while let Err(error) = world.recv(ZERO, TAG, &mut data).await {
                    assert_eq!(error, Error::Cancelled { rank: ZERO });
                }
                assert!(data == vec![number; data.len()], "send {number} has {}", data[0]);
            }
        }
        swap_ranks(world).await
    });
}

/// Its buffer is the program's again, though a peer on the same host may have been told where it lies.
pub fn a_forgotten_send_is_never_received<H: Harness>() {
    succeeds_with::<H>(2, &[Limits::HOST], async |world| {
        let mut data = vec![1u8; HUGE];
        if world.rank() == ZERO {
            let mut send = world.send(ONE, TAG, &data);
            assert_eq!(send.test()?, None);
            world.recv(ONE, Tag(0), &mut [0u8; 0]).await?;
            assert_eq!(send.test()?, None);
            std::mem::forget(send);
            data.fill(2);
            world.sleep(10 * H::PAUSE).await?;
        } else {
            world.probe(ZERO, TAG).await?;
            let mut receive = world.recv(ZERO, TAG, &mut data);
            assert_eq!(receive.test()?, None);
            world.send(ZERO, Tag(0), &[0u8; 0]).await?;
            assert_eq!(receive.timeout(5 * H::PAUSE).await, Err(Error::Timeout));
        }
        swap_ranks(world).await
    });
}

pub fn a_collective_poisons_only_collectives<H: Harness>() {
    succeeds::<H>(2, async |world| {
        if world.rank() == ZERO {
            assert_eq!(
                world.allreduce(&mut [1u8], Sum).timeout(H::PAUSE).await,
                Err(Error::Timeout)
            );
        }
        swap_ranks(world).await?;
        assert_eq!(
            world.allreduce(&mut [1u8], Sum).await,
            Err(Error::Abandoned { rank: ZERO, number: 1 })
        );
        swap_ranks(world).await
    });
}

pub fn an_unpolled_operation_does_not_fail_a_wait_for_another_rank<H: Harness>() {
    succeeds_with::<H>(3, &[Limits::HOST], async |world| match world.rank() {
        ZERO => {
            let mut data = vec![0u8; LONG];
            let mut receive = world.recv(ONE, TAG, &mut data);
            assert_eq!(receive.test()?, None);
            world.send(ONE, TAG, &[0u8]).await?;
            world.recv(TWO, TAG, &mut [0u8]).await?;
            receive.await.map(drop)
        }
        ONE => {
            world.recv(ZERO, TAG, &mut [0u8]).await?;
            world.send(ZERO, TAG, &vec![1u8; LONG]).await
        }
        _ => world.sleep(Duration::from_secs(3)).await.and(world.send(ZERO, TAG, &[2u8]).await),
    });
}

pub fn an_unpolled_operation_holds_up_no_other<H: Harness>() {
    succeeds_with::<H>(2, &[Limits::HOST, Limits::SMALLEST], async |world| {
        let (mut data, mut word) = (pattern(world.rank().0, LONG), [0u8]);
        if world.rank() == ZERO {
            let mut long = world.send(ONE, TAG, &data);
            // The payload is under way, and the short message goes behind it.
            let is_sent = (&mut long).timeout(Duration::from_millis(50)).await.is_ok();
            let mut sends = [long, world.send(ONE, Tag(0), &[7u8])];
            wait_all(&mut sends[usize::from(is_sent)..]).await?;
        } else {
            world.probe(ZERO, TAG).await?;
            let mut receive = world.recv(ZERO, TAG, &mut data);
            let early = receive.test()?;
            world.recv(ZERO, Tag(0), &mut word).await?;
            assert_eq!(
                (early.map_or(LONG, |it| it.count), receive.await?.count, word),
                (LONG, LONG, [7])
            );
            assert!(data == pattern(0, LONG));
        }
        swap_ranks(world).await
    });
}
