//! Collectives with a bug planted in them, which the checks that the real ones pass must find.

use convoke_core::{Any, Comm, Rank, Result, Source, Tag, join};
use convoke_mem::{Checker, Fault, Verdict, check};

use crate::checker::fence;

fn fault(verdict: &Verdict) -> Option<Fault> {
    assert!(verdict.is_proved() || verdict.failure().is_some(), "{verdict}");
    verdict.failure().map(|failure| failure.fault)
}

#[test]
fn a_dissemination_barrier_that_rounds_its_logarithm_down() {
    let barrier = async |world: &Comm<'_>| {
        for round in 0..world.size().ilog2() {
            let (to, from) = (world.neighbour(1 << round), world.neighbour(-(1 << round)));
            world.sendrecv_replace(to, Tag(round), from, Tag(round), &mut [0u8]).await?;
        }
        Ok(())
    };
    let faults = [1, 2, 3, 4, 5]
        .map(|ranks| fault(&check(ranks, async |world| fence(world, barrier(world)).await)));
    assert_eq!(faults, [None, None, Some(Fault::Panic), None, Some(Fault::Panic)]);
}

/// Recursive doubling, for a power of two, with an operator that does not commute.
async fn allreduce(world: &Comm<'_>, source: fn(Rank) -> Source, is_joined: bool) -> Result<u32> {
    let (me, mut mine, mut theirs) = (world.rank().0, [world.rank().0 + 1], [0]);
    for bit in 0..world.size().ilog2() {
        let peer = Rank(me ^ 1 << bit);
        let (send, receive) =
            (world.send(peer, Tag(0), &mine), world.recv(source(peer), Tag(0), &mut theirs));
        if is_joined {
            join(send, receive).await?;
        } else {
            send.await.and(receive.await)?;
        }
        let (left, right) = if me < peer.0 { (mine[0], theirs[0]) } else { (theirs[0], mine[0]) };
        mine[0] = left * 10u32.pow(1 << bit) + right;
    }
    Ok(mine[0])
}

fn doubling(source: fn(Rank) -> Source, is_joined: bool) -> Option<Fault> {
    let program = async |world: &Comm<'_>| allreduce(world, source, is_joined).await;
    fault(&Checker::new(4).verify(program, |results| assert_eq!(results, [1234; 4])))
}

#[test]
fn recursive_doubling_that_takes_a_later_round_for_this_one() {
    assert_eq!(doubling(Source::from, true), None);
    assert_eq!(doubling(|_| Any.into(), true), Some(Fault::Assertion));
}

#[test]
fn recursive_doubling_that_relies_on_buffering() {
    assert_eq!(doubling(Source::from, false), Some(Fault::Deadlock));
}
