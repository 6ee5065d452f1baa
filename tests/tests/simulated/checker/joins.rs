//! Joins of other crates, which may or may not be races.

use std::cell::RefCell;
use std::pin::pin;

use convoke_core::{Any, Comm, Error, Rank, Result, Tag};
use convoke_mem::{Checker, Fault, check};
use futures_util::future::{Either, join, join3, select};

use super::{ROOT, arrivals, assert_fails, fault, values};

/// The order in which three operations of one join end.
async fn order(world: &Comm<'_>) -> Result<Vec<u32>> {
    let order = RefCell::new(Vec::new());
    let note = |number| order.borrow_mut().push(number);
    let (a, b, c) = join3(
        async { world.send(world.neighbour(1), Tag(0), &[0u8]).await.map(|()| note(0)) },
        async { world.recv(world.neighbour(-1), Tag(0), &mut [0u8]).await.map(|_| note(1)) },
        async { world.start((), async |world, ()| world.barrier().await).await.map(|_| note(2)) },
    )
    .await;
    a.and(b).and(c).map(|()| order.take())
}

#[test]
fn a_join_that_notes_its_order_shows_every_one() {
    assert_eq!(values(Checker::new(2), order).0.len(), 6);
}

#[test]
fn a_fault_may_need_one_order_at_one_rank_and_another_at_the_next() {
    let unlucky = |orders: &[Vec<u32>]| assert_ne!(orders, [[2, 1, 0], [1, 0, 2]]);
    assert_fails(Checker::new(2).verify(order, unlucky), Fault::Assertion, "");
}

#[test]
fn an_order_that_shows_in_a_later_message_makes_it_a_race() {
    let program = async |world: &Comm<'_>| {
        let (own, mut all) = (order(world).await?, [0; 6]);
        world.allgather(&own, &mut all).await.map(|()| assert_ne!(all, [1, 2, 0, 2, 0, 1]))
    };
    assert_eq!(fault(Checker::new(2), program), Fault::Panic);
}

#[test]
fn a_select_need_not_wait_for_both() {
    let program = async |world: &Comm<'_>| {
        if world.rank() != ROOT {
            return arrivals(world).await.map(|_| 0);
        }
        let (one, two) = (pin!(world.probe(Rank(1), Any)), pin!(world.probe(Rank(2), Any)));
        let Either::Left(_) = select(one, two).await else { return Ok(2) };
        world.recv(Any, Any, &mut [0u8]).await.map(|_| 1)
    };
    let program = async |world: &Comm<'_>| {
        let first = if world.rank() == Rank(2) { 0 } else { program(world).await? };
        world.barrier().await.map(|()| first)
    };
    assert_eq!(values(Checker::new(3), program).0, [1]);
}

#[test]
fn a_join_whose_parts_wait_for_each_other_ends() {
    let program = async |world: &Comm<'_>| {
        let (peer, mut buffer) = (world.neighbour(1), [0u8]);
        let answering = async {
            world.recv(peer, Tag(0), &mut [0u8]).await?;
            world.send(peer, Tag(1), &[0u8]).await
        };
        let asking = world.sendrecv(peer, Tag(0), &[0u8], peer, Tag(1), &mut buffer);
        let (a, b) = join(answering, asking).await;
        a.and(b).map(drop)
    };
    check(2, program).assert_proved();
}

#[test]
fn many_joins_are_tried_side_by_side_and_the_verdict_says_so() {
    let program = async |world: &Comm<'_>| {
        for _ in 0..20 {
            order(world).await?;
        }
        Ok::<_, Error>(())
    };
    let verdict = check(3, program);
    assert!(verdict.is_proved() && verdict.runs < 10, "{verdict}");
    assert!(verdict.to_string().contains("another crate's join"), "{verdict}");
}

#[test]
fn the_order_of_a_join_counts_in_a_noted_state() {
    let program = async |world: &Comm<'_>| {
        let order = order(world).await?;
        world.note_state(&order);
        world.barrier().await?;
        world.note_state(&order);
        world.barrier().await.map(|()| order)
    };
    assert_eq!(values(Checker::new(2), program).0.len(), 6);
}
