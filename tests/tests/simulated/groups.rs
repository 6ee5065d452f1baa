//! Communicators of some of the ranks.

use std::time::Duration;

use convoke::algorithm::Hs;
use convoke::graph::{Graph, Id, Neighbour, Slot};
use convoke::{Any, Cause, Comm, Error, Limit, Limits, Operation, Rank, Result, Sum, Tag, join};
use convoke_mem::{Conditions, Simulation, check};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SECOND: Duration = Duration::from_secs(1);

async fn members(comm: &Comm<'_>, world: &Comm<'_>) -> Result<Vec<u32>> {
    let mut all = vec![0; comm.size()];
    comm.allgather(&[world.rank().0], &mut all).await?;
    for (rank, &member) in comm.ranks().zip(&all) {
        assert_eq!(comm.translate(rank, world), Some(Rank(member)));
        assert_eq!(world.translate(Rank(member), comm), Some(rank));
    }
    assert_eq!(world.ranks().filter_map(|rank| world.translate(rank, comm)).count(), all.len());
    assert_eq!(comm.translate(Rank(all.len() as u32), world), None);
    Ok(all)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_split_is_a_stable_sort_within_each_colour(
        conditions: Conditions,
        choices in prop::collection::vec((prop::option::of(prop::sample::select(&[0, 1, u32::MAX])), prop::sample::select(&[i32::MIN, -1, 0, 5])), 1..10),
    ) {
        let results = conditions.simulation(choices.len() as u32).run(async |world| {
            let (colour, key) = choices[world.rank().index()];
            let Some(part) = world.split(colour, key).await? else { return Ok(Vec::new()) };
            // It outlives its parent, and ties now go by the rank there.
            let inner = part.split(0, 7).await?.unwrap();
            drop(part);
            members(&inner, world).await
        });
        for (result, &(colour, _)) in results.into_iter().zip(&choices) {
            let same = |&rank: &u32| colour.is_some() && choices[rank as usize].0 == colour;
            let mut expected: Vec<_> = (0..choices.len() as u32).filter(same).collect();
            expected.sort_by_key(|&rank| choices[rank as usize].1);
            prop_assert_eq!(result, Ok(expected));
        }
    }

    #[test]
    fn a_list_makes_a_subset_and_takes_a_multicast(
        conditions: Conditions,
        list in prop::sample::subsequence((0..9).map(Rank).collect::<Vec<_>>(), 0..=9).prop_shuffle(),
        root in (0..9u32).prop_map(Rank),
    ) {
        let results = conditions.simulation(9).run(async |world| {
            let mut data = [world.rank().0; 50];
            world.multicast(root, &list, &mut data).await?;
            let subset = world.subset(&list).await?;
            let all = match subset { Some(subset) => Some(members(&subset, world).await?), None => None };
            Ok::<_, Error>((data, all))
        });
        for (result, rank) in results.into_iter().zip((0..).map(Rank)) {
            let all = list.contains(&rank).then(|| list.iter().map(|rank| rank.0).collect());
            prop_assert_eq!(result, Ok(([if all.is_some() { root.0 } else { rank.0 }; 50], all)));
        }
    }
}

fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::HOST;
    change(&mut limits);
    limits
}

#[test]
fn a_key_may_be_a_rank_but_must_fit() {
    let results = Simulation::new(2).run(async |world| {
        let error = world.split(0, u32::MAX).await.err().unwrap();
        assert!(error.to_string().contains("must fit in an `i32`"), "{error}");
        Ok::<_, Error>(world.split(0, 1 - world.rank().0).await?.unwrap().rank())
    });
    assert_eq!(results, [Ok(Rank(1)), Ok(Rank(0))]);
}

#[test]
fn a_hundred_thousand_communicators_fit_in_one_place() {
    let job = Simulation::new(2).limits(limits(|l| (l.communicators, l.scratch_blocks) = (1, 2)));
    let results = job.run(async |world| {
        for round in 0..100_000 {
            let mirror = world.split(0, -(world.rank().0 as i32)).await?.unwrap();
            let mut word = [round * world.rank().0];
            mirror.broadcast(Rank(0), &mut word).await?;
            assert_eq!(word, [round]);
        }
        let _kept = world.duplicate().await?;
        assert_eq!(world.duplicate().await.err(), Some(Error::Exhausted(Limit::Communicators)));
        Ok::<_, Error>(())
    });
    assert_eq!(results, [Ok(()); 2]);
}

#[test]
fn a_message_left_in_a_dropped_communicator_reaches_no_other_and_fails_the_job() {
    let results = Simulation::new(2).run(async |world| {
        let first = world.duplicate().await?;
        first.send((world.rank() == Rank(0)).then_some(Rank(1)), Tag(4), &[1u8]).await?;
        drop(first);
        let second = world.duplicate().await?;
        world.sleep(SECOND).await?;
        assert_eq!(second.try_probe(Any, Any).await?, None);
        Ok::<_, Error>(())
    });
    assert_eq!(results[1], Err(Error::Unreceived { from: Rank(0), to: Rank(1), tag: Tag(4) }));
}

/// What the ranks say that have noticed something themselves, on PCs and with no credit.
#[track_caller]
fn complaints(ranks: u32, program: impl AsyncFn(&Comm<'_>) -> Result<()>, expected: &[&str]) {
    for (seed, limits) in (0..6).zip([Limits::HOST, Limits::SMALLEST].into_iter().cycle()) {
        let errors = Simulation::new(ranks).seed(seed).limits(limits).run(&program).into_iter();
        let said: Vec<_> = errors.filter_map(Result::err).map(|error| error.to_string()).collect();
        assert!(
            said.iter().any(|line| expected.iter().all(|part| line.contains(part))),
            "{said:?}"
        );
    }
}

/// Ranks 3 and 1 of the job, in that order, and the two others.
async fn pairs<'e>(world: &Comm<'e>) -> Result<Comm<'e>> {
    Ok(world.split(world.rank().0 % 2, -(world.rank().0 as i32)).await?.unwrap())
}

#[test]
fn disagreements_are_found_in_any_communicator_and_name_the_jobs_ranks() {
    let counts = async |world: &Comm<'_>| {
        let mut data = vec![0u8; if world.rank() == Rank(3) { 2 } else { 1 }];
        pairs(world).await?.allreduce(&mut data, Sum).await
    };
    complaints(4, counts, &["rank 3 called allreduce of 2", "rank 1 called allreduce of 1"]);

    // Each may be done, and have dropped the communicator, before it hears of the other.
    let roots = async |world: &Comm<'_>| {
        let pair = pairs(world).await?;
        pair.broadcast(if world.rank() == Rank(1) { Rank(1) } else { Rank(0) }, &mut [0u8]).await
    };
    complaints(4, roots, &["disagree on collective number 1", "rank 3", "rank 1"]);

    let skipped = async |world: &Comm<'_>| {
        let pair = pairs(world).await?;
        if world.rank() != Rank(1) {
            pair.barrier().await?;
        }
        drop(pair);
        world.barrier().await
    };
    complaints(4, skipped, &["rank 1 abandoned collective number 1"]);

    // Making another communicator must not pass for still making this one.
    let hidden = async |world: &Comm<'_>| {
        let twin = world.duplicate().await?;
        if world.rank() == Rank(0) {
            twin.barrier().await?;
        }
        drop(twin);
        world.duplicate().await.map(drop)
    };
    complaints(2, hidden, &["rank 1 abandoned collective number 1"]);

    // Nor must one failure that was handled excuse the next.
    let later = async |world: &Comm<'_>| {
        let first = world.duplicate().await?;
        if world.rank() == Rank(0) {
            assert_eq!(first.barrier().timeout(SECOND).await, Err(Error::Timeout));
        }
        world.barrier().await?;
        drop(first);
        world.duplicate().await?.broadcast(world.rank(), &mut [0u8]).await
    };
    complaints(2, later, &["disagree on collective number 1", "from root 0", "from root 1"]);

    let kinds = async |world: &Comm<'_>| match world.rank() {
        Rank(0) => world.duplicate().await.map(drop),
        _ => world.split(0, 0).await.map(drop),
    };
    complaints(2, kinds, &["rank 0 called duplicate", "rank 1 called split"]);

    let shapes = async |world: &Comm<'_>| {
        world.grid(if world.rank() == Rank(0) { [1, 2] } else { [2, 1] }, [true; 2]).await.map(drop)
    };
    complaints(2, shapes, &["rank 0 called grid", "rank 1 called grid"]);

    let types = async |world: &Comm<'_>| {
        let pair = pairs(world).await?;
        let (to, from) = (
            (world.rank() == Rank(3)).then_some(Rank(1)),
            (world.rank() == Rank(1)).then_some(Rank(0)),
        );
        pair.sendrecv(to, Tag(0), &[1u8], from, Tag(0), &mut [0i8]).await.map(drop)
    };
    complaints(4, types, &["rank 3 sent u8 with tag 0, but rank 1 is receiving i8"]);
}

#[test]
fn a_multicast_that_goes_wrong_is_an_error() {
    let lengths = async |world: &Comm<'_>| {
        world.multicast(Rank(2), &[Rank(0)], &mut vec![0u8; 1 + world.rank().index()]).await
    };
    complaints(
        3,
        lengths,
        &[
            "disagree on a multicast",
            "rank 2 called multicast of 3 × u8",
            "rank 0 called multicast of 1",
        ],
    );

    let twice =
        async |world: &Comm<'_>| world.multicast(Rank(0), &[Rank(1), Rank(1)], &mut [0u8]).await;
    complaints(2, twice, &["listed twice"]);
    complaints(2, async |world| world.subset(&[Rank(2)]).await.map(drop), &["there is no rank 2"]);

    let together = async |world: &Comm<'_>| {
        let (list, mut first, mut second) = ([Rank(1)], [0u8], [0u8]);
        join(
            world.multicast(Rank(0), &list, &mut first),
            world.multicast(Rank(0), &list, &mut second),
        )
        .await
        .map(drop)
    };
    let results = Simulation::new(2).limits(Limits::SMALLEST).run(together);
    assert!(results.iter().all(Result::is_err));
    assert!(format!("{results:?}").contains("one after the other"), "{results:?}");

    let results = Simulation::new(2).run(async |world| match world.rank() {
        Rank(0) => world.multicast(Rank(0), &[Rank(1)], &mut [0u8]).await,
        _ => world.sleep(SECOND).await,
    });
    assert_eq!(results[1], Err(Error::NotCalled { from: Rank(0), to: Rank(1) }));
}

#[test]
fn a_cancelled_collective_poisons_only_its_own_communicator() {
    let results = Simulation::new(4).run(async |world| {
        let pair = pairs(world).await?;
        let spoiled = match world.rank().0 {
            1 => pair.barrier().timeout(SECOND).await,
            3 => world.sleep(2 * SECOND).await,
            _ => Ok(()),
        };
        assert_eq!(spoiled.is_err(), world.rank() == Rank(1));
        let after = pair.barrier().await;
        drop(pair);
        pairs(world).await?.barrier().await?;
        Ok::<_, Error>(after)
    });
    let abandoned = Ok(Err(Error::Abandoned { rank: Rank(1), number: 1 }));
    assert_eq!(results, [Ok(Ok(())), abandoned, Ok(Ok(())), abandoned]);
}

#[test]
fn the_living_can_still_make_a_subset_and_reduce_in_it() {
    let sums = std::cell::Cell::new(0);
    let results = Simulation::new(4).crash(Rank(1), SECOND).run(async |world| {
        world.sleep(2 * SECOND).await?;
        let (living, mut sum) = (world.subset(&[Rank(0), Rank(2), Rank(3)]).await?.unwrap(), [1]);
        living.allreduce(&mut sum, Sum).await.map(|()| sums.update(|all| all + sum[0]))
    });
    assert_eq!(
        (sums.get(), results[0]),
        (9, Err(Error::Lost { rank: Rank(1), cause: Cause::Closed }))
    );
}

#[test]
fn boards_with_few_connections_split_and_run_algorithms_in_their_parts() {
    let mut few = Limits::SMALLEST;
    (few.connections, few.scratch, few.scratch_blocks) = (5, 256, 2);
    let results = Simulation::new(8).limits(few).run(async |world| {
        let (half, mut sum) = (
            world.split(world.rank().0 / 4, -(world.rank().0 as i32)).await?.unwrap(),
            [world.rank().0],
        );
        half.allreduce(&mut sum, Sum).await?;
        let mut neighbours = [1, -1].map(|step| Neighbour::new(half.neighbour(step)));
        let ring = Graph::new(&half, &mut neighbours).await?;
        let leader =
            ring.run(Hs::new(), &mut [Slot::new(), Slot::new()]).await?.leader().map(Id::rank);
        Ok::<_, Error>((sum[0], half.translate(leader.unwrap(), world).unwrap().0))
    });
    assert_eq!(results, [[Ok((6, 0)); 4], [Ok((22, 4)); 4]].concat());
}

#[test]
fn the_checker_proves_programs_with_several_communicators_and_finds_their_deadlocks() {
    let program = async |world: &Comm<'_>| {
        let (twin, part) = join(world.duplicate(), world.split(world.rank().0 / 2, 0)).await?;
        let (part, mut all, mut some) = (part.unwrap(), [1u8], [1u8]);
        join(twin.allreduce(&mut all, Sum), part.allreduce(&mut some, Sum)).await?;
        world.multicast(Rank(0), &[Rank(2)], &mut some).await?;
        assert_eq!((all, some), ([3], [2]));
        Ok::<_, Error>(())
    };
    check(3, program).assert_proved();

    let crossed = check(2, async |world: &Comm<'_>| {
        let twin = world.duplicate().await?;
        let order = if world.rank() == Rank(0) { [world, &twin] } else { [&twin, world] };
        order[0].barrier().await?;
        order[1].barrier().await
    });
    let report = crossed.to_string();
    assert!(
        report.contains("deadlock") && report.contains("barrier on communicator 2"),
        "{report}"
    );
}

#[test]
fn a_list_whose_call_was_cancelled_never_gives_stale_data() {
    let abandoned = Some(Error::ListAbandoned { rank: Rank(1) });
    let results = Simulation::new(2).run(async |world| {
        let (list, mut data) = ([Rank(0), Rank(1)], [1u8]);
        if world.rank() == Rank(1) {
            assert_eq!(
                world.multicast(Rank(0), &list, &mut data).timeout(SECOND).await,
                Err(Error::Timeout)
            );
            assert_eq!(world.subset(&list).timeout(SECOND).await.err(), Some(Error::Timeout));
            world.sleep(5 * SECOND).await?;
            assert_eq!(world.multicast(Rank(0), &list, &mut data).await.err(), abandoned);
            assert_eq!(world.subset(&list).await.err(), abandoned);
        } else {
            world.sleep(3 * SECOND).await?;
            world.multicast(Rank(0), &list, &mut data).await?;
            // It has rank 1's colour and key, and learns only now that rank 1 has no such communicator.
            let alone = world.subset(&list).await?.unwrap();
            assert_eq!(
                alone.allreduce(&mut data, Sum).await,
                Err(Error::Abandoned { rank: Rank(1), number: 1 })
            );
        }
        world.barrier().await
    });
    // Rank 0's part of the allreduce is all that is left unexplained.
    assert_eq!(results, [Ok(()), Err(Error::Abandoned { rank: Rank(1), number: 1 })]);
}

#[test]
fn a_failure_among_some_ranks_reaches_all_that_wait_in_it() {
    for (seed, limits) in (0..6).zip([Limits::HOST, Limits::SMALLEST].into_iter().cycle()) {
        let sums = std::cell::Cell::new(0);
        Simulation::new(8).seed(seed).limits(limits).crash(Rank(5), SECOND).run(async |world| {
            world.sleep(2 * SECOND).await?;
            let mut ranks: Vec<_> = world.ranks().collect();
            assert!(matches!(world.subset(&ranks).await, Err(Error::Lost { rank: Rank(5), .. })));
            ranks.remove(5);
            let (living, mut sum) = (world.subset(&ranks).await?.unwrap(), [1]);
            living.allreduce(&mut sum, Sum).await.map(|()| sums.update(|all| all + sum[0]))
        });
        assert_eq!(sums.get(), 49);

        // Rank 2 is to pass it on to rank 3.
        let results = Simulation::new(4).seed(seed).limits(limits).run(async |world| {
            let (all, mut data) = (
                world.ranks().collect::<Vec<_>>(),
                vec![0u8; 1 + usize::from(world.rank() == Rank(2))],
            );
            let outcome = world.multicast(Rank(0), &all, &mut data).await;
            world.barrier().await.map(|()| outcome)
        });
        assert_eq!(results[3], Ok(Err(Error::ListAbandoned { rank: Rank(2) })));
    }
}
