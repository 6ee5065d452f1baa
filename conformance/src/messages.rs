//! Order, and every kind of point-to-point operation.

#![allow(missing_docs, reason = "each case's name says what it shows")]

use convoke_core::{Any, Element, Error, Operation, Sum, join, wait_all, wait_any};
use serde::{Deserialize, Serialize};

use crate::*;

pub fn arrive_in_the_order_sent<H: Harness>() {
    let lens = [0, 1, 9_000, 3, 0, LONG, 47, 48, 20_000, 2];
    succeeds::<H>(2, async |world| {
        let messages: Vec<_> =
            lens.iter().zip(0..).map(|(&len, salt)| pattern(salt, len)).collect();
        if world.rank() == ZERO {
            let mut sends: Vec<_> = messages
                .iter()
                .zip(0..)
                .map(|(data, i)| world.send(ONE, Tag(i % 3), data))
                .collect();
            return wait_all(&mut sends).await;
        }
        let mut buffer = vec![0u8; LONG];
        for (expected, i) in messages.iter().zip(0..) {
            let status = world.recv(ZERO, Any, &mut buffer).await?;
            assert_eq!(status.tag, Tag(i % 3));
            assert!(buffer[..status.count] == *expected, "message {i}");
        }
        Ok(())
    });
}

pub fn receives_match_in_the_order_started<H: Harness>() {
    for late in [ZERO, ONE] {
        succeeds::<H>(2, async |world| {
            if world.rank() == late {
                world.sleep(H::PAUSE).await?;
            }
            if world.rank() == ZERO {
                let tags = [5, 3, 5, 3].map(Tag);
                let data = [[0u32], [1], [2], [3]];
                return wait_all(&mut [0, 1, 2, 3].map(|i| world.send(ONE, tags[i], &data[i])))
                    .await;
            }
            let [mut a, mut b, mut c, mut d] = [[9u32]; 4];
            let mut receives = [
                world.recv(ZERO, Tag(3), &mut a),
                world.recv(Any, Any, &mut b),
                world.recv(ZERO, Tag(5), &mut c),
                world.recv(ZERO, Any, &mut d),
            ];
            wait_all(&mut receives).await?;
            assert_eq!([a, b, c, d], [[1], [0], [2], [3]]);
            Ok(())
        });
    }
}

pub fn wildcards_say_what_they_took<H: Harness>() {
    succeeds::<H>(4, async |world| {
        let me = world.rank();
        if me != ZERO {
            for round in 0..10i16 {
                world.send(ZERO, Tag(u32::MAX - me.0), &vec![round; me.index()]).await?;
            }
            return Ok(());
        }
        let mut rounds = [0i16; 4];
        for _ in 0..30 {
            let mut buffer = [-1i16; 4];
            let status = world.recv(Any, Any, &mut buffer).await?;
            let from = status.source.index();
            assert_eq!(
                (status.tag.0, status.count, status.element),
                (u32::MAX - from as u32, from, i16::TYPE)
            );
            assert_eq!((buffer[0], buffer[from]), (rounds[from], -1));
            rounds[from] += 1;
        }
        assert_eq!(rounds, [0, 10, 10, 10]);
        Ok(())
    });
}

pub fn a_wildcard_never_catches_a_collective<H: Harness>() {
    succeeds::<H>(3, async |world| {
        let (mut caught, mut sum) = ([0u32], [1u32]);
        let mut wildcard = world.recv(Any, Any, &mut caught);
        assert_eq!(wildcard.test()?, None);
        world.allreduce(&mut sum, Sum).await?;
        // The first collective's number is 1.
        let (status, ()) = join(wildcard, world.send(world.neighbour(1), Tag(1), &[77u32])).await?;
        assert_eq!((status.source, caught, sum), (world.neighbour(-1), [77], [3]));
        Ok(())
    });
}

pub fn reach_oneself<H: Harness>() {
    for ranks in [1, 2] {
        succeeds::<H>(ranks, async |world| {
            for len in [0, 5, 20_000, LONG] {
                let (me, data, mut buffer) = (world.rank(), pattern(1, len), vec![0u8; len]);
                let (status, ()) =
                    join(world.recv(Any, TAG, &mut buffer), world.send(me, TAG, &data)).await?;
                assert!(buffer == data && status.source == me);
                buffer.fill(0);
                join(world.ssend(me, TAG, &data), world.recv(me, Any, &mut buffer)).await?;
                assert!(buffer == data);
            }
            Ok(())
        });
    }
}

pub fn a_synchronous_send_waits_for_its_receive<H: Harness>() {
    succeeds::<H>(2, async |world| {
        for data in [&[][..], &[1u8]] {
            if world.rank() == ZERO {
                let mut send = world.ssend(ONE, TAG, data);
                assert_eq!((&mut send).timeout(H::PAUSE).await, Err(Error::Timeout));
                join(send, world.send(ONE, Tag(0), &[0u8; 0])).await?;
            } else {
                world.recv(ZERO, Tag(0), &mut [0u8; 0]).await?;
                assert_eq!(world.recv(ZERO, TAG, &mut [0u8]).await?.count, data.len());
            }
        }
        Ok(())
    });
}

pub fn probes_see_without_taking<H: Harness>() {
    succeeds::<H>(2, async |world| {
        if world.rank() == ZERO {
            world.barrier().await?;
            return join(
                world.send(ONE, Tag(1), &[1.0f32; 3]),
                world.send(ONE, Tag(2), &[2u64; 900]),
            )
            .await
            .map(drop);
        }
        assert_eq!(world.try_probe(Any, Any).await?, None);
        world.barrier().await?;
        let second = loop {
            if let Some(status) = world.try_probe(Any, Tag(2)).await? {
                break status;
            }
        };
        assert_eq!((second.source, second.count, second.element), (ZERO, 900, u64::TYPE));
        assert_eq!(world.try_probe(ZERO, Tag(3)).await?, None);
        let first = world.probe(ZERO, Any).await?;
        assert_eq!((first.tag, first.count, world.probe(Any, Any).await?), (Tag(1), 3, first));
        assert_eq!(world.recv(ZERO, Tag(2), &mut vec![0u64; second.count]).await?, second);
        assert_eq!(world.recv(ZERO, Any, &mut [0f32; 3]).await?, first);
        Ok(())
    });
}

pub fn shift_round_a_ring<H: Harness>() {
    for ranks in [1, 2, 3] {
        succeeds::<H>(ranks, async |world| {
            let (to, from) = (world.neighbour(1), world.neighbour(-1));
            for len in [0, 1, 1001, 30_000] {
                let (mut mine, mut theirs) = (pattern(world.rank().0, len), vec![0u8; len]);
                world.sendrecv(to, TAG, &mine, from, TAG, &mut theirs).await?;
                let status = world.sendrecv_replace(to, TAG, Any, Any, &mut mine).await?;
                assert!(theirs == pattern(from.0, len) && mine == theirs && status.source == from);
                world.barrier().await?;
            }
            Ok(())
        });
    }
}

pub fn replacing_works_with_plain_sends_and_receives<H: Harness>() {
    succeeds::<H>(2, async |world| {
        for reply in [90, 5000] {
            let mut buffer = pattern(world.rank().0, 5000);
            if world.rank() == ZERO {
                assert_eq!(
                    world.sendrecv_replace(ONE, TAG, ONE, TAG, &mut buffer).await?.count,
                    reply
                );
                assert!(
                    buffer[..reply] == pattern(1, reply)
                        && buffer[reply..] == pattern(0, 5000)[reply..]
                );
            } else {
                world.sendrecv(ZERO, TAG, &pattern(1, reply), ZERO, TAG, &mut buffer).await?;
                assert!(buffer == pattern(0, 5000));
            }
        }
        Ok(())
    });
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    Stop,
    Work { name: String, samples: Vec<f64>, limit: Option<u64> },
}

pub fn carry_serde_values<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let work =
            Order::Work { name: "größe".into(), samples: vec![0.5; 100], limit: Some(1 << 40) };
        if world.rank() == ZERO {
            join(world.send_value(ONE, TAG, &work), world.send_value(ONE, TAG, &Order::Stop))
                .await?;
            world.send_value(ONE, TAG, &()).await?;
            return world.send_value(ONE, TAG, "text").await;
        }
        assert_eq!(world.recv_value::<Order>(Any, Any).await?.0, work);
        assert_eq!(
            message(world.recv(ZERO, TAG, &mut [0u8; 9]).await),
            "rank 0 sent a serde value with tag 7, but rank 1 is receiving u8"
        );
        assert_eq!(world.recv_value::<Order>(ZERO, TAG).await?.0, Order::Stop);
        assert_eq!(world.recv_value::<()>(ZERO, TAG).await?.1.count, 4);
        assert_eq!(
            message(world.recv_value::<u8>(ZERO, TAG).await),
            "rank 0 sent a value with tag 7 that rank 1 cannot read as u8: the types differ"
        );
        // It has stayed if it was buffered.
        match world.recv_value::<String>(ZERO, TAG).await {
            Err(Error::Finished { .. }) => Ok(()),
            other => other.map(|(text, _)| assert_eq!(text, "text")),
        }
    });
}

pub fn a_value_of_another_type_is_refused_and_stays_if_short<H: Harness>() {
    succeeds_with::<H>(2, &[Limits::HOST], async |world| {
        let (medium, long) = (vec![7u32; 100_000], vec![7u32; 300_000]);
        if world.rank() == ZERO {
            world.send_value(ONE, TAG, &1000u32).await?;
            world.send_value(ONE, TAG, &[1u32, 2, 3][..]).await?;
            world.send_value(ONE, TAG, &medium).await?;
            world.send_value(ONE, TAG, &long).await?;
            return world.send_value(ONE, TAG, "last").await;
        }
        let refusal = |expected| Some(Error::Decode { from: ZERO, to: ONE, tag: TAG, expected });
        assert_eq!(world.recv_value::<i32>(Any, Any).await.err(), refusal("i32"));
        assert_eq!(world.recv_value::<u32>(Any, Any).await?.0, 1000);
        for sent in [Some(vec![1, 2, 3]), Some(medium), None] {
            let other = std::any::type_name::<Vec<i64>>();
            assert_eq!(world.recv_value::<Vec<i64>>(ZERO, TAG).await.err(), refusal(other));
            if let Some(sent) = sent {
                assert!(world.recv_value::<Vec<u32>>(ZERO, TAG).await?.0 == sent);
            }
        }
        assert_eq!(world.recv_value::<String>(ZERO, TAG).await?.0, "last");
        Ok(())
    });
}

pub fn wait_any_gives_each_operation_once<H: Harness>() {
    succeeds::<H>(2, async |world| {
        if world.rank() == ZERO {
            for tag in [2, 0, 1] {
                world.sendrecv(ONE, Tag(tag), &[tag + 10], ONE, TAG, &mut [0u8; 0]).await?;
            }
            return Ok(());
        }
        let mut buffers = [[0u32]; 3];
        let mut receives: Vec<_> = buffers
            .iter_mut()
            .zip(0..)
            .map(|(buffer, tag)| world.recv(ZERO, Tag(tag), buffer))
            .collect();
        let mut order = Vec::new();
        while let Some((index, status)) = wait_any(&mut receives).await? {
            order.push((index, status.tag.0));
            world.send(ZERO, TAG, &[0u8; 0]).await?;
        }
        assert_eq!((order, buffers), (vec![(2, 2), (0, 0), (1, 1)], [[10], [11], [12]]));
        Ok(())
    });
}

pub fn bad_arguments_start_nothing<H: Harness>() {
    succeeds::<H>(2, async |world| {
        let no_rank = "there is no rank 2: the ranks are 0 to 1";
        assert_eq!(message(world.send(TWO, TAG, &[1u8]).await), no_rank);
        assert_eq!(message(world.recv(TWO, TAG, &mut [1u8]).await), no_rank);
        assert_eq!(message(world.probe(TWO, TAG).await), no_rank);
        assert_eq!(message(world.sendrecv_replace(TWO, TAG, Any, TAG, &mut [1u8]).await), no_rank);
        assert_eq!(message(world.gather_in_place(TWO, &mut [1u8]).await), no_rank);
        assert_eq!(
            message(world.allgather(&[1u8; 2], &mut [0; 3]).await),
            "`output` has 3 elements, but this call needs 4"
        );
        assert_eq!(
            message(world.alltoall_in_place(&mut [0u8; 3]).await),
            "`data` has 3 elements, but this call needs 4"
        );
        assert_eq!(
            message(world.allgatherv(&[1u8], &mut [0], &[1]).await),
            "the list of counts has 1 elements, but this call needs 2"
        );
        let mut barrier = world.barrier();
        (&mut barrier).await?;
        assert_eq!(message(barrier.await), "this operation has already given its result");
        Ok(())
    });
}
