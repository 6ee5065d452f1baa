//! Every state of the real agreement among a few ranks: frame by frame, with crashes, cuts, partitions and
//! restarts at every moment. The engine's connections are modelled, and states are told apart by 64 bits of a hash.

mod model;

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use self::model::{Flaw, Setup, World};

/// In how many states something has been reached.
#[derive(Debug, Default, PartialEq)]
struct Reached {
    /// A rank that has restarted has been given a communicator.
    returns: usize,
    /// One side has gone on, and another is a minority.
    splits: usize,
}

fn explore(setup: Setup) -> Result<Reached, &'static str> {
    let (hasher, mut seen, mut reached) =
        (FixedState::default(), HashSet::default(), Reached::default());
    let mut open = vec![World::new(setup)];
    while let Some(world) = open.pop() {
        let mut is_still = true;
        world.successors(&mut |next, is_due| {
            is_still &= !is_due;
            open.extend(seen.insert(hasher.hash_one(next)).then_some(next));
        });
        world.judge(is_still).inspect_err(|_| println!("{world:?}"))?;
        reached.splits += usize::from(
            world.formed[0].is_some() && world.members.iter().any(|it| it.own.is_minority),
        );
        reached.returns +=
            usize::from(world.members.iter().any(|it| it.life > 0 && it.views != [None; _]));
    }
    println!("{} states for {setup:?}", seen.len());
    Ok(reached)
}

fn of(ranks: u32) -> Setup {
    Setup { ranks, eras: 1, has_launcher: true, ..Setup::default() }
}

#[test]
fn three_ranks_agree_whoever_crashes() {
    for is_meshed in [false, true] {
        explore(Setup { crashes: 2, is_meshed, ..of(3) }).unwrap();
    }
    explore(Setup { crashes: 1, eras: 2, ..of(3) }).unwrap();
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn four_ranks_agree_whoever_crashes() {
    explore(Setup { crashes: 2, ..of(4) }).unwrap();
}

#[test]
fn those_who_have_not_lost_each_other_agree_after_a_cut() {
    explore(Setup { crashes: 1, cuts: 1, ..of(3) }).unwrap();
}

#[test]
fn a_rank_comes_back_at_any_moment() {
    assert!(explore(Setup { crashes: 1, restarts: 1, ..of(3) }).unwrap().returns > 0);
}

fn partitioned(ranks: u32) -> Setup {
    Setup { has_partition: true, ..of(ranks) }
}

#[test]
fn at_most_one_side_goes_on_whoever_dies_after_the_partition() {
    for has_launcher in [false, true] {
        assert!(explore(Setup { crashes: 2, has_launcher, ..partitioned(3) }).unwrap().splits > 0);
    }
    assert!(explore(Setup { crashes: 1, eras: 2, ..partitioned(2) }).unwrap().splits > 0);
}

#[test]
#[ignore = "it takes minutes; `.ci/run slow` runs it"]
fn larger_partitions() {
    explore(Setup { crashes: 2, eras: 2, ..partitioned(3) }).unwrap();
    explore(Setup { crashes: 1, restarts: 1, ..partitioned(3) }).unwrap();
}

#[test]
#[ignore = "it takes minutes; `.ci/run slow` runs it"]
fn larger_ones() {
    explore(Setup { crashes: 1, eras: 2, ..of(4) }).unwrap();
    explore(Setup { cuts: 1, eras: 2, ..of(3) }).unwrap();
    explore(Setup { crashes: 1, restarts: 1, eras: 2, ..of(3) }).unwrap();
}

#[test]
fn planted_faults_are_found() {
    let flawed = |flaw| explore(Setup { crashes: 2, flaw, ..of(4) });
    assert_eq!(flawed(Flaw::NoConfirmation), Err("two ranks disagree"));
    assert!(flawed(Flaw::NoGossip).is_err());
    for flaw in [Flaw::NoBallots, Flaw::NoLauncher] {
        assert_eq!(explore(Setup { crashes: 2, flaw, ..partitioned(3) }), Err("two sides go on"));
    }
}
