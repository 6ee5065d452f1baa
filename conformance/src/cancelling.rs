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

/// Repeats an `attempt` until it says that it has cut a transfer short. One `test` moves a whole message if the peer keeps
/// pace, as a peer on the same core may.
async fn until_cut(world: &Comm<'_>, mut attempt: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    for _ in 0..100 {
        if attempt().await? {
            return swap_ranks(world).await;
        }
    }
    panic!("every transfer was complete before it could be cancelled");
}

/// Tells the peer how this side has ended, and gives the same of the other.
async fn compare_ends(world: &Comm<'_>, is_cut: bool) -> Result<bool> {
    let (peer, mut flag) = (world.neighbour(1), [u8::from(is_cut)]);
    world.sendrecv_replace(peer, Tag(1), peer, Tag(1), &mut flag).await?;
    Ok(flag == [1])
}

/// Tests a `send` again once its receive has accepted, which leaves it in the middle of the payload. Returns whether it has.
async fn leave_halfway(world: &Comm<'_>, send: &mut impl Operation) -> Result<bool> {
    let is_pending = send.test()?.is_none();
    world.recv(ONE, Tag(0), &mut [0u8; 0]).await?;
    Ok(is_pending && send.test()?.is_none())
}

pub fn a_matched_send_fails_its_receive<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let mut data = vec![0u8; HUGE];
        let attempt = async || {
            let is_cut = if world.rank() == ZERO {
                leave_halfway(world, &mut world.send(ONE, TAG, &data)).await?
            } else {
                world.probe(ZERO, TAG).await?;
                let mut receive = world.recv(ZERO, TAG, &mut data);
                receive.test()?;
                world.send(ZERO, Tag(0), &[0u8; 0]).await?;
                let error = receive.await.err();
                error.inspect(|error| assert_eq!(*error, Error::Cancelled { rank: ZERO })).is_some()
            };
            assert_eq!(compare_ends(world, is_cut).await?, is_cut);
            Ok(is_cut)
        };
        until_cut(world, attempt).await
    });
}

pub fn a_matched_receive_fails_its_send<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let mut data = vec![world.rank().0 as u8; HUGE];
        let attempt = async || {
            if world.rank() == ZERO {
                let error = world.send(ONE, TAG, &data).await.err();
                let is_dropped = compare_ends(world, error.is_some()).await?;
                assert!(
                    error.is_none() || is_dropped && error == Some(Error::Cancelled { rank: ONE })
                );
                return Ok(error.is_some());
            }
            world.probe(ZERO, TAG).await?;
            let (mut receive, mut is_pending) = (world.recv(ZERO, TAG, &mut data), true);
            for _ in 0..2 {
                is_pending = is_pending && receive.test()?.is_none();
                world.sleep(H::PAUSE).await?;
            }
            drop(receive);
            let is_cut = compare_ends(world, is_pending).await?;
            if is_pending && !is_cut {
                let next = world.recv(ZERO, TAG, &mut data).await;
                assert_eq!(next, Err(Error::Dropped { from: ZERO, tag: TAG }));
            }
            Ok(is_cut)
        };
        until_cut(world, attempt).await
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
        let attempt = async || {
            if world.rank() == ZERO {
                let mut send = world.send(ONE, TAG, &data);
                let is_cut = leave_halfway(world, &mut send).await?;
                if is_cut {
                    std::mem::forget(send);
                    data.fill(2);
                }
                return compare_ends(world, is_cut).await.map(|_| is_cut);
            }
            world.probe(ZERO, TAG).await?;
            let mut receive = world.recv(ZERO, TAG, &mut data);
            receive.test()?;
            world.send(ZERO, Tag(0), &[0u8; 0]).await?;
            let early = (&mut receive).timeout(5 * H::PAUSE).await;
            let is_cut = compare_ends(world, false).await?;
            match early {
                Err(Error::Timeout) if is_cut => {
                    assert_eq!(receive.timeout(H::PAUSE).await, Err(Error::Timeout));
                }
                Err(Error::Timeout) => _ = receive.await?,
                _ => assert!(early.is_ok() && !is_cut, "{early:?}"),
            }
            Ok(is_cut)
        };
        until_cut(world, attempt).await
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
