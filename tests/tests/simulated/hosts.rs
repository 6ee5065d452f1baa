//! Collectives of ranks that share hosts.

use std::cell::RefCell;
use std::task::Poll;

use convoke_core::endpoint::{Handle, Outgoing};
use convoke_core::internals::{self, Observed, Observer};
use convoke_core::{Comm, Error, Max, Rank, Result, Sum, job};
use convoke_mem::Simulation;
use convoke_tests::pinned;

/// How many ranks each host has.
type Layout = &'static [u32];

const UNEVEN: Layout = &[3, 1, 5, 2];
const ALIGNED: Layout = &[4, 4, 4, 3];

fn host(layout: Layout, rank: Rank) -> u32 {
    (1..layout.len()).filter(|&hosts| layout[..hosts].iter().sum::<u32>() <= rank.0).count() as u32
}

/// The bytes of each message that has gone from one host to another.
struct Crossings<'a> {
    layout: Layout,
    rank: Rank,
    seen: &'a RefCell<Vec<u64>>,
}

impl Observer for Crossings<'_> {
    fn sending(&self, [before, _]: [Handle; 2], outgoing: &Outgoing, _: Poll<Result<()>>) {
        if before == Handle::Unstarted
            && host(self.layout, self.rank) != host(self.layout, outgoing.to)
        {
            self.seen.borrow_mut().push(outgoing.envelope.len);
        }
    }
}

/// The messages and the bytes that cross the network.
fn crossings(layout: Layout, program: impl AsyncFn(&Comm<'_>) -> Result<()>) -> (usize, u64) {
    let seen = RefCell::default();
    let simulation = Simulation::new(layout.iter().sum()).hosts(move |rank| host(layout, rank));
    let results = simulation.run_drivers(async |node| {
        let watched = async |world: &Comm<'_>| {
            let observer = Crossings { layout, rank: world.rank(), seen: &seen };
            program(&internals::through(world, &Observed { inner: node, observer })).await
        };
        job::run::<_, Error>(node, watched).await
    });
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    let seen = seen.take();
    (seen.len(), seen.iter().sum())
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
            Ok(())
        });
    }
}
