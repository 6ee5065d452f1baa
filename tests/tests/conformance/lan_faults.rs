//! What goes wrong between boards on one Ethernet.

use std::cell::Cell;
use std::time::Duration;

use convoke_conformance::Setup;
use convoke_core::transport::{Config, Engine, FixedScratch, FixedStorage, Guard, Local, Profile};
use convoke_core::{
    Any, Cause, Comm, Error, Instant, Limit, Operation, Rank, Result, Tag, job, wait_all,
};
use convoke_heap::Limits;
use futures_util::future::join;

use crate::boards;
use crate::ethernet::{Lan, Node, Powered};

fn setup(ranks: u32, seed: u64) -> Setup {
    Setup { ranks, limits: Limits::SMALLEST, configure: |_| (), seed }
}

#[test]
fn seven_ranks_dial_one_board_at_once() {
    let mut lost = 0;
    for seed in 0..10 {
        let program = async |world: &Comm<'_>| {
            let mut heard = [[0u32]; 7];
            if world.rank() != Rank(7) {
                return world.send(Rank(7), Tag(0), &[world.rank().0]).await;
            }
            for place in &mut heard {
                world.recv(Any, Tag(0), place).await?;
            }
            heard.sort();
            assert_eq!(heard.concat(), [0, 1, 2, 3, 4, 5, 6]);
            Ok(())
        };
        let lan = Lan::new(8, 10, seed);
        let outcomes = lan.launch(setup(8, seed), async |node| job::run(node, program).await);
        assert_eq!(outcomes, [Ok(()); 8], "seed {seed}");
        lost += lan.lost();
    }
    assert!(lost > 10, "the network lost only {lost} frames");
}

#[test]
fn boards_may_power_up_in_any_order() {
    for delays in [[20, 0, 0, 0], [0, 20, 0, 0], [0, 30, 20, 10], [30, 0, 20, 0]] {
        let results = Lan::new(4, 5, 0).launch(setup(4, 0), async |node| {
            let rank = node.with_engine(|engine| engine.rank());
            crate::freeze_local(node, Duration::from_secs(delays[rank.index()])).await;
            job::run(node, async |world| world.barrier().await).await
        });
        assert_eq!(results, [Ok(()); 4], "{delays:?}");
    }
}

/// Virtual time passes only for a timer here, so this shows that none is involved.
#[test]
fn send_send_receive_waits_for_no_timer() {
    let mut setup = setup(2, 0);
    setup.limits.credit = 1000;
    let program = async |world: &Comm<'_>| -> Result<Duration> {
        let (peer, start): (_, Instant) = (world.neighbour(1), world.now());
        for _ in 0..10 {
            world.send(peer, Tag(0), &[1u8]).await?;
            world.send(peer, Tag(0), &[2u8]).await?;
            wait_all(&mut [
                world.recv(peer, Tag(0), &mut [0u8]),
                world.recv(peer, Tag(0), &mut [0u8]),
            ])
            .await?;
        }
        Ok(world.now() - start)
    };
    for took in Lan::new(2, 0, 0).launch(setup, async |node| job::run(node, program).await) {
        assert!(took.unwrap() < Duration::from_millis(1), "{took:?}");
    }
}

/// The board's part in its `life`th job.
fn node(board: &Powered, setup: Setup, rank: Rank, life: u64) -> Node {
    let setup = Setup { seed: setup.seed * 1000 + life, ..setup };
    boards::node(setup, rank, board.link(boards::config(setup, rank).seed))
}

#[test]
fn a_boot_counter_that_is_the_same_on_every_board_is_seed_enough() {
    let setup = Setup { configure: |config| config.seed = 1, ..setup(4, 0) };
    let barrier = async |node: &Node| job::run(node, async |world| world.barrier().await).await;
    assert_eq!(Lan::new(4, 0, 0).launch(setup, barrier), [Ok(()); 4]);
}

#[test]
fn a_listed_peer_is_absent_while_the_others_talk() {
    const ABSENT: Rank = Rank(0);
    let program = async |world: &Comm<'_>| {
        let (next, mut token) = (Rank(world.rank().0 % 3 + 1), [world.rank().0]);
        let talk = async {
            // By now the absent one's address is being asked for, again and again.
            world.sleep(Duration::from_secs(3)).await?;
            world.sendrecv_replace(next, Tag(0), Any, Tag(0), &mut token).await?;
            Ok::<_, Error>(world.now() < Instant::ZERO + Duration::from_secs(15))
        };
        let (sent, talked) = join(world.send(ABSENT, Tag(0), &[0u8]), talk).await;
        assert_eq!((talked, token[0] % 3 + 1), (Ok(true), world.rank().0));
        sent
    };
    for seed in 0..10 {
        let configure = |config: &mut Config| config.profile = Some(Profile::new(64, 3));
        let setup = Setup { configure, ..setup(4, seed) };
        let lan = Lan::new(4, 0, seed);
        let results = lan.run(async |rank, board| match rank {
            ABSENT => {
                crate::freeze_local(&node(board, setup, rank, 0), Duration::from_secs(90)).await;
                Ok(())
            }
            _ => job::run(&node(board, setup, rank, 0), program).await,
        });
        assert_eq!(results[1..], [Err(Error::Lost { rank: ABSENT, cause: Cause::Absent }); 3]);
    }
}

#[test]
fn a_given_profile_is_checked() {
    let run = |configure| {
        let barrier = async |node: &Node| job::run(node, async |world| world.barrier().await).await;
        Lan::new(2, 0, 0).launch(Setup { configure, ..setup(2, 0) }, barrier)
    };
    assert_eq!(run(|config| config.profile = Some(Profile::new(64, 1))), [Ok(()); 2]);
    let too_large = run(|config| config.profile = Some(Profile::new(65, 1)));
    assert_eq!(too_large, [Err(Error::Exhausted(Limit::Scratch)); 2]);
    let different = run(|config| config.profile = Some(Profile::new(32 << config.rank.0, 1)));
    let refused =
        |result: &Result<()>| matches!(result, Err(Error::Lost { cause: Cause::WrongJob, .. }));
    assert!(different.iter().any(refused) && !different.contains(&Ok(())), "{different:?}");
}

/// Every rank tells every other the number that rank 0 gives this job.
async fn greet_all(world: &Comm<'_>, number: u64) -> Result<()> {
    let (mut number, mut heard) = ([number], [0]);
    world.broadcast(Rank(0), &mut number).await?;
    for step in 1..world.size() as i32 {
        let (to, from) = (world.neighbour(step), world.neighbour(-step));
        world.sendrecv(to, Tag(0), &number, from, Tag(0), &mut heard).await?;
        assert_eq!(heard, number, "a message from another job");
    }
    Ok(())
}

#[test]
fn a_board_that_is_reset_is_named_and_joins_the_next_job() {
    for (seed, victim, dark) in (0..16).map(|seed| (seed, Rank(seed as u32 % 4), seed / 4 * 8)) {
        let (mut setup, lan, reset_at) =
            (setup(4, seed), Lan::new(4, 0, seed), Cell::new(Instant::NEVER));
        setup.limits.credit = 400;
        let outcomes = lan.run(async |rank, board| {
            let first = node(board, setup, rank, 0);
            let world = job::start(&first).await.unwrap();
            greet_all(&world, 0).await.unwrap();
            world.send(world.neighbour(1), Tag(0), &[0u64]).await.unwrap();
            world.sleep(Duration::from_secs(5)).await.unwrap();
            if rank == victim {
                reset_at.set(world.now());
                crate::freeze_local(&first, Duration::from_secs(dark)).await;
                drop(world);
                drop(first);
                *board = lan.power_up(rank);
            } else {
                let error = world.probe(victim, Tag(1)).await.unwrap_err();
                assert!(matches!(error, Error::Lost { rank, .. } if rank == victim), "{error}");
                // The liveness time counts from when a heartbeat was due.
                assert!(world.now() - reset_at.get() <= Config::LIVENESS + Duration::from_secs(1));
                job::abandon(&first).await;
                drop(world);
                drop(first);
            }
            job::run(&node(board, setup, rank, 1), async |world| greet_all(world, 1).await).await
        });
        assert_eq!(outcomes, [Ok(()); 4], "seed {seed}");
    }
}

#[test]
fn a_rank_that_lingers_in_the_last_job_gets_no_message_into_the_next() {
    let mut setup = setup(4, 0);
    setup.limits.credit = 400;
    let outcomes = Lan::new(4, 0, 0).run(async |rank, board| {
        // Ranks 1 and 3 are no neighbours in the job's tree, and have not met.
        let lingering = async |world: &Comm<'_>| {
            if world.rank() == Rank(3) {
                world.sleep(Duration::from_secs(5)).await?;
                let late =
                    world.send(Rank(1), Tag(0), &[0u64]).timeout(Duration::from_secs(5)).await;
                assert_eq!(late, Err(Error::Timeout));
            }
            Err::<(), _>(Error::Usage("the first job fails"))
        };
        job::run(&node(board, setup, rank, 0), lingering).await.unwrap_err();
        job::run(&node(board, setup, rank, 1), async |world| greet_all(world, 1).await).await
    });
    assert_eq!(outcomes, [Ok(()); 4]);
}

#[test]
fn a_pc_floods_a_board_that_waits_for_another() {
    const FLOOD: u32 = 2000;
    let (setup, sent) = (Setup { limits: Limits::HOST, ..setup(3, 0) }, Cell::new(0));
    let program = async |world: &Comm<'_>| {
        let (pc, board, mut message) = (Rank(1), Rank(0), [0u32; 8]);
        if world.rank() == pc {
            for number in 0..FLOOD {
                world.send(board, Tag(0), &[number; 8]).await?;
                sent.set(number + 1);
            }
        } else if world.rank() == board {
            world.recv(Rank(2), Tag(0), &mut message).await?;
            assert_eq!(sent.get(), 4, "the credit holds four messages");
            for number in 0..FLOOD {
                world.recv(pc, Tag(0), &mut message).await?;
                assert_eq!(message, [number; 8]);
            }
        } else {
            world.sleep(2 * Config::LIVENESS).await?;
            world.send(board, Tag(0), &message).await?;
        }
        Ok::<_, Error>(())
    };
    let outcomes = Lan::new(3, 2, 0).run(async |rank, board| {
        if rank != Rank(0) {
            return job::run(&node(board, setup, rank, 0), program).await;
        }
        let storage = FixedStorage::<3, 4, 2, 80, { 4 * (48 + 32) }>::new();
        let engine = Engine::new(boards::config(setup, rank), board.link(0), storage)?;
        job::run(&Local::new(engine, FixedScratch::<16>::default()), program).await
    });
    assert_eq!(outcomes, [Ok(()); 3]);
}
