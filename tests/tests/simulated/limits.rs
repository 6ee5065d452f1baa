//! The rows of `docs/limits.md` that belong to no one feature.

use convoke::shared::{Mode, Sharing};
use convoke::{Any, Error, Limit, Limits, Rank, Sum, Tag, join};
use convoke_mem::{Checker, Simulation};

#[test]
fn the_highest_tag_is_no_wildcard() {
    let tags = Simulation::new(2).run(async |world| {
        let (peer, mut byte) = (world.neighbour(1), [0u8]);
        for tag in [0, u32::MAX, 1] {
            world.send(peer, Tag(tag), &[tag as u8]).await?;
        }
        world.recv(peer, Tag(u32::MAX), &mut byte).await?;
        let (first, second) =
            join(world.recv(Any, Any, &mut [0u8]), world.recv(Any, Any, &mut [0u8])).await?;
        Ok::<_, Error>((byte, first.tag, second.tag))
    });
    assert_eq!(tags, [Ok(([255], Tag(0), Tag(1))); 2]);
}

#[test]
fn a_reduction_takes_an_element_of_half_a_segment() {
    let mut limits = Limits::HOST;
    limits.segment = 64;
    let outcomes = Simulation::new(3).limits(limits).run(async |world| {
        let (mut half, add) =
            ([[1u8; 32]], |left: [u8; 32], right: [u8; 32]| left.map(|it| it + right[0]));
        world.allreduce(&mut half, add).await?;
        let refusal = world.allreduce(&mut [[1u8; 33]], |left: [u8; 33], _: [u8; 33]| left).await;
        world.allreduce(&mut [1], Sum).await.map(|()| (half, refusal))
    });
    assert_eq!(outcomes, [Ok(([[3; 32]], Err(Error::Exhausted(Limit::Scratch)))); 3]);
}

#[test]
fn a_shared_memory_with_no_cache_names_that_limit() {
    let mut limits = Limits::HOST;
    limits.cache = 0;
    let outcomes = Simulation::new(2).limits_of(Rank(1), limits).run(async |world| {
        Ok::<_, Error>(world.share::<u8>(1, Sharing::new(Mode::OneWriter)).await.err())
    });
    assert_eq!(
        outcomes,
        [Error::Unopened { rank: Rank(1) }, Error::Exhausted(Limit::Cache)].map(|it| Ok(Some(it)))
    );
}

#[test]
#[should_panic = "raise the limit `buffer`"]
fn a_buffer_that_holds_no_handshake_names_that_limit() {
    let mut limits = Limits::HOST;
    limits.buffer = 8;
    Simulation::new(2).limits(limits).run(async |world| world.barrier().await);
}

#[test]
#[should_panic = "1 to 64 ranks"]
fn the_checker_takes_64_ranks() {
    Checker::new(64).run(async |world| world.barrier().await).assert_proved();
    let _ = Checker::new(65);
}
