//! No silent wrong answer, the same bits everywhere, and nobody gets in.

#![allow(missing_docs, reason = "each case's name says what it shows")]

use convoke_core::{Any, Cause, Error, Key, Max, Sum};

use crate::*;

pub fn a_message_that_does_not_fit_stays<H: Harness>() {
    succeeds::<H>(2, async |world| {
        if world.rank() == ZERO {
            return world.send(ONE, TAG, &[1.5f64; 4]).await;
        }
        let mut short = [0f64; 3];
        assert_eq!(
            message(world.recv(Any, Any, &mut [0i64; 4]).await),
            "rank 0 sent f64 with tag 7, but rank 1 is receiving i64"
        );
        assert_eq!(
            message(world.recv(ZERO, TAG, &mut short).await),
            "rank 0 sent 4 elements with tag 7, but rank 1 has room for 3"
        );
        let mut enough = [0f64; 5];
        world.recv(ZERO, TAG, &mut enough).await?;
        assert_eq!((short, enough), ([0.0; 3], [1.5, 1.5, 1.5, 1.5, 0.0]));
        Ok(())
    });
}

pub fn a_message_left_over_fails_the_job<H: Harness>() {
    for setup in setups::<H>(3, &[Limits::HOST]) {
        let results = run::<H, _>(setup, async |world| {
            if world.rank() == TWO {
                world.send(ONE, TAG, &[1u8]).await?;
            }
            world.barrier().await
        });
        assert_eq!(
            results,
            [Ok(()), Err(Error::Unreceived { from: TWO, to: ONE, tag: TAG }), Ok(())]
        );
    }
}

/// Rank 1 makes one call and the others another.
async fn disagree(world: &Comm<'_>, case: usize) -> Result<()> {
    let (odd, size) = (world.rank() == ONE, world.size());
    let (mut ints, mut all) = ([1i32; 2], vec![0i32; 2 * size]);
    match (case, odd) {
        (0, true) => world.barrier().await,
        (1, true) => world.allreduce(&mut [1f32; 2], Sum).await,
        (2, true) => world.allreduce(&mut ints, Max).await,
        (3, true) => world.allreduce(&mut [0i32; 0], Sum).await,
        // Long enough for another algorithm.
        (4, true) => world.allreduce(&mut vec![1i32; 100_000], Sum).await,
        (0..=4, _) => world.allreduce(&mut ints, Sum).await,
        // Two roots, which only send; and then none, so that all only wait.
        (5, _) => world.broadcast(if odd { ONE } else { ZERO }, &mut ints).await,
        (6, _) => world.broadcast(if odd { ZERO } else { ONE }, &mut ints).await,
        (7, _) => {
            world.gatherv(ZERO, &ints[..2 - usize::from(odd)], &mut all, &vec![2; size]).await
        }
        _ => {
            let mut counts = vec![2; size];
            (counts[0], counts[1]) = if odd { (1, 3) } else { (3, 1) };
            world.allgatherv_in_place(&mut all, &counts).await
        }
    }
}

pub fn disagreeing_collectives_name_both_sides<H: Harness>() {
    let usual = "allreduce of 2 × i32 with Sum";
    let cases = [
        ("barrier", usual),
        ("allreduce of 2 × f32 with Sum", usual),
        ("allreduce of 2 × i32 with Max", usual),
        ("allreduce of 0 × i32 with Sum", usual),
        ("allreduce of 100000 × i32 with Sum", usual),
        ("broadcast of 2 × i32 from root 1", "broadcast of 2 × i32 from root 0"),
        ("broadcast of 2 × i32 from root 0", "broadcast of 2 × i32 from root 1"),
        ("gatherv of 1 × i32 to root 0", "gatherv of 2 × i32 to root 0"),
        ("allgatherv of", "(counts with checksum"),
    ];
    for (case, (odd, usual)) in cases.into_iter().enumerate() {
        for setup in [2, 5]
            .into_iter()
            .flat_map(|ranks| setups::<H>(ranks, &[Limits::HOST, Limits::SMALLEST]))
        {
            let results = run::<H, _>(setup, async |world| {
                world.barrier().await?;
                disagree(world, case).await
            });
            let names_both = |text: String| {
                text.contains("number 2")
                    && text.contains(&format!("rank 1 called {odd}"))
                    && text.contains(usual)
            };
            let told = results
                .iter()
                .filter_map(|result| result.err())
                .any(|error| names_both(error.to_string()));
            assert!(told, "case {case} with {setup:?} gave {results:?}");
        }
    }
}

pub fn a_late_rank_learns_of_a_disagreement_that_the_other_ignores<H: Harness>() {
    succeeds::<H>(2, async |world| {
        world.sleep(H::PAUSE * world.rank().0).await?;
        let result = world.broadcast(world.rank(), &mut vec![0u8; LONG]).await;
        assert!(matches!(result, Err(Error::Mismatch { number: 1, .. })), "{result:?}");
        Ok(())
    });
}

pub fn a_collective_that_one_rank_skips_is_named<H: Harness>() {
    for setup in setups::<H>(2, &storages()) {
        let results = run::<H, _>(setup, async |world| match world.rank() {
            ZERO => Ok(()),
            _ => world.broadcast(ZERO, &mut [0u8]).await,
        });
        let expected = "ranks disagree on collective number 1: rank 1 called broadcast of 1 × u8 from root 0, \
                        but rank 0 called nothing more";
        assert_eq!([message(results[0]), message(results[1])], [expected; 2]);
    }
}

pub fn a_disagreement_is_found_however_old<H: Harness>() {
    let mut forgetful = Limits::HOST;
    forgetful.collectives = 1;
    for setup in setups::<H>(2, &[forgetful]) {
        let results = run::<H, _>(setup, async |world| {
            // Each takes itself for the root, so neither ever waits for the other.
            for _ in 0..5 {
                world.broadcast(world.rank(), &mut [1u8]).await?;
            }
            Ok(())
        });
        assert!(
            results.iter().any(|result| matches!(result, Err(Error::Mismatch { .. }))),
            "{results:?}"
        );
    }
}

pub fn reductions_give_the_same_bits<H: Harness>() {
    let value = |rank: u32, at: usize| [1e16, 1.0, -1e16][(rank as usize + at) % 3];
    let sum = |ranks: u32, at: usize| {
        pinned((0..ranks).map(|rank| value(rank, at)), |a: f64, b| a + b).to_bits()
    };
    assert_eq!([0, 1, 2].map(|at| f64::from_bits(sum(3, at))), [0.0, 0.0, 1.0]);
    for ranks in [3, 6] {
        for (limits, len) in [(Limits::HOST, 3), (Limits::HOST, 9000), (Limits::SMALLEST, 30)] {
            succeeds_with::<H>(ranks, &[limits], async |world| {
                let me = world.rank().0;
                let check = |result: &[f64], ranks: u32| {
                    assert!(result.iter().enumerate().all(|(at, x)| x.to_bits() == sum(ranks, at)))
                };
                let (mine, mut result) =
                    ((0..len).map(|at| value(me, at)).collect::<Vec<_>>(), vec![0.5; len]);
                world.scan_into(&mine, &mut result, Sum).await?;
                check(&result, me + 1);
                world.reduce_into(TWO, &mine, &mut result, Sum).await?;
                check(&result, if me == 2 { ranks } else { me + 1 });
                world.allreduce_into(&mine, &mut result, Sum).await?;
                check(&result, ranks);
                world.reduce_scatter(&mine.repeat(world.size()), &mut result, Sum).await?;
                check(&result, ranks);
                Ok(())
            });
        }
    }
}

/// Rank 1 has been given other settings. Whoever dials learns why; the other may see a stranger.
fn is_refused<H: Harness>(configure: fn(&mut Config), cause: Cause) {
    for setup in setups::<H>(2, &[Limits::SMALLEST]) {
        let results =
            run::<H, ()>(Setup { configure, ..setup }, async |_| panic!("the job has started"));
        let told = [ONE, ZERO]
            .iter()
            .zip(&results)
            .any(|(&rank, result)| *result == Err(Error::Lost { rank, cause }));
        assert!(told && results.iter().all(Result::is_err), "{results:?}");
    }
}

pub fn another_key_is_refused<H: Harness>() {
    is_refused::<H>(|config| config.key = Key::new([config.rank.0 as u8; 32]), Cause::WrongKey);
}

pub fn another_job_is_refused<H: Harness>() {
    is_refused::<H>(|config| config.job += u64::from(config.rank.0), Cause::WrongJob);
}
