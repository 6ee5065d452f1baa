//! Collectives of ranks that share hosts.

use convoke_core::{Comm, Max, Rank, Result, Sum};
use convoke_mem::Simulation;
use convoke_tests::pinned;

/// How many ranks each host has.
type Layout = &'static [u32];

const UNEVEN: Layout = &[3, 1, 5, 2];
const ALIGNED: Layout = &[4, 4, 4, 3];

fn host(layout: Layout, rank: Rank) -> u32 {
    (1..layout.len()).filter(|&hosts| layout[..hosts].iter().sum::<u32>() <= rank.0).count() as u32
}

/// The messages and the bytes that cross the network.
fn crossings(layout: Layout, program: impl AsyncFn(&Comm<'_>) -> Result<()>) -> (u64, u64) {
    let simulation = Simulation::new(layout.iter().sum()).hosts(move |rank| host(layout, rank));
    let (results, traffic) = simulation.measure(program);
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    (traffic.network_messages, traffic.network_bytes)
}

#[test]
fn what_has_a_root_crosses_once_for_each_other_host() {
    for root in (0..11).map(Rank) {
        for len in [1, 300_000] {
            let broadcast =
                async |world: &Comm<'_>| world.broadcast(root, &mut vec![0u8; len]).await;
            assert_eq!(crossings(UNEVEN, broadcast), (3, 3 * len as u64));
        }
        assert_eq!(
            crossings(UNEVEN, async |world| world.reduce(root, &mut [1u8], Sum).await),
            (3, 3)
        );
        assert_eq!(
            crossings(UNEVEN, async |world| world.gather(root, &[1u8], &mut [0; 11]).await).0,
            3
        );
        assert_eq!(
            crossings(UNEVEN, async |world| world.scatter(root, &[1u8; 11], &mut [0]).await).0,
            3
        );
    }
}

#[test]
fn the_others_cross_as_if_each_host_were_one_rank() {
    assert_eq!(crossings(UNEVEN, async |world| world.barrier().await), (8, 0));
    assert_eq!(crossings(UNEVEN, async |world| world.allreduce(&mut [1u8], Sum).await), (8, 8));
    assert_eq!(crossings(UNEVEN, async |world| world.allreduce(&mut [1f32], Max).await), (8, 32));
    assert_eq!(crossings(ALIGNED, async |world| world.allreduce(&mut [1f32], Sum).await), (8, 32));
    assert_eq!(
        crossings(UNEVEN, async |world| world.allgather(&[1u8], &mut [0; 11]).await).1,
        3 * 11
    );
    assert_eq!(crossings(UNEVEN, async |world| world.scan(&mut [1u8], Sum).await), (8, 8));
    assert_eq!(
        crossings(UNEVEN, async |world| world.reduce_scatter(&[1u8; 11], &mut [0], Sum).await),
        (8, 8 * 11)
    );
}

#[test]
fn what_a_host_has_for_a_rank_goes_as_one_message() {
    let between_hosts = 11 * 11 - UNEVEN.iter().map(|ranks| u64::from(ranks * ranks)).sum::<u64>();
    let alltoall = async |world: &Comm<'_>| {
        let (me, mut blocks) = (world.rank().0, [0; 11]);
        world.alltoall(&Vec::from_iter((0..11).map(|to| 100 * me + to)), &mut blocks).await?;
        assert!(blocks.into_iter().eq((0..11).map(|from| 100 * from + me)));
        Ok(())
    };
    assert_eq!(crossings(UNEVEN, alltoall), (3 * 11, 4 * between_hosts));

    let counts = &Vec::from_iter((0..11).map(|rank| rank % 4 * 700));
    let (total, start) =
        (counts.iter().sum::<usize>(), |rank| counts[..rank].iter().sum::<usize>());
    let reduce_scatter = async |world: &Comm<'_>| {
        let (me, input) = (world.rank().index(), Vec::from_iter(0..total as u32));
        let mut block = vec![0; counts[me]];
        world.reduce_scatterv(&input, counts, &mut block, Sum).await?;
        assert!(block.into_iter().eq(input[start(me)..start(me + 1)].iter().map(|it| 11 * it)));
        Ok(())
    };
    assert_eq!(crossings(UNEVEN, reduce_scatter), (3 * 11, 3 * 4 * total as u64));
}

#[test]
fn a_communicator_has_hosts_of_its_own() {
    let split = |calls| {
        crossings(ALIGNED, async move |world| {
            let half = world.split(world.rank().0 % 2, -(world.rank().0 as i32)).await?.unwrap();
            for _ in 0..calls {
                half.broadcast(Rank(1), &mut [0u8]).await?;
            }
            Ok(())
        })
    };
    assert_eq!(split(1).0 - split(0).0, 2 * 3);
}

#[test]
fn sums_have_the_same_bits_wherever_the_ranks_are() {
    let value = |rank: u32| {
        1.1f32.powi(rank as i32 * 17 % 40) * if rank.is_multiple_of(3) { -1.0 } else { 1.0 }
    };
    for layout in [UNEVEN, ALIGNED, &[2, 2, 4], &[6, 6], &[1, 8]] {
        let size = layout.iter().sum();
        crossings(layout, async |world| {
            let (mut sum, mut count) = ([value(world.rank().0)], vec![1u32; 40_000]);
            world.allreduce(&mut sum, Sum).await?;
            world.allreduce(&mut count, Sum).await?;
            assert_eq!(sum, [pinned((0..size).map(value), |a, b| a + b)], "{layout:?}");
            assert!(count.iter().all(|&count| count == size));

            let (me, mut below, mut fewer) = (world.rank().0, [value(world.rank().0)], [0]);
            world.scan(&mut below, Sum).await?;
            world.exscan_into(&[me + 1], &mut fewer, Sum).await?;
            assert_eq!(
                (below, fewer),
                ([pinned((0..=me).map(value), |a, b| a + b)], [me * (me + 1) / 2])
            );
            for len in [1, 300] {
                let mut block = vec![0.0; len];
                world
                    .reduce_scatter(&vec![value(me); len * size as usize], &mut block, Sum)
                    .await?;
                assert_eq!(block, vec![sum[0]; len], "{layout:?}");
            }
            Ok(())
        });
    }
}
