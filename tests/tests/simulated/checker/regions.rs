//! Windows and shared memories.

use convoke_core::shared::{Mode, Sharing, Window};
use convoke_core::{Any, Comm, Error, Operation, Rank, Result, Sum, Tag, join};
use convoke_mem::{Checker, Fault, Verdict, check};

use super::{ROOT, SECOND, assert_fails, assert_stopped, fault, values};

/// Gives rank 0's four elements after `body`.
async fn windowed(
    world: &Comm<'_>,
    body: impl AsyncFnOnce(&Window<'_, u32>) -> Result<()>,
) -> Result<[u32; 4]> {
    let (window, mut all) = (world.window::<u32>(4).await?, [0; 4]);
    body(&window).await?;
    window.fence().await?;
    window.get(ROOT, 0, &mut all).await?;
    window.close().await.map(|()| all)
}

#[test]
fn two_puts_to_one_place_conflict_with_both_lines() {
    const LINE: u32 = line!();
    let program = async |world: &Comm<'_>| {
        let body = async |window: &Window<'_, u32>| match world.rank().0 {
            1 => window.put(ROOT, 0, &[1, 1]).await,
            2 => window.put(ROOT, 1, &[2]).await,
            _ => Ok(()),
        };
        windowed(world, body).await
    };
    assert_eq!(fault(Checker::new(3), program), Fault::Conflict);
    let words = format!(
        "nothing orders them\n  rank 1 goes to put to elements 0..2 of rank 0's window, at {file}:{}\n  \
         rank 2 goes to put to element 1 of rank 0's window, at {file}:{}",
        LINE + 3,
        LINE + 4,
        file = file!()
    );
    assert_fails(check(3, program), Fault::Conflict, &words);
}

#[test]
fn puts_to_different_places_and_accumulates_take_one_run() {
    let program = async |world: &Comm<'_>| {
        let me = world.rank();
        let body = async |window: &Window<'_, u32>| {
            window.put(ROOT, me.index(), &[me.0]).await?;
            window.accumulate(ROOT, 3, &[me.0], Sum).await
        };
        windowed(world, body).await
    };
    assert_eq!(values(Checker::new(3), program), (vec![[0, 1, 2, 3]], 3));
}

/// Rank 1 puts, and then tells rank 2, which gets.
fn handing_over(flushes: bool, tell: &str) -> Verdict {
    check(3, async |world| {
        let body = async |window: &Window<'_, u32>| {
            let mut got = [0];
            if world.rank() == Rank(1) {
                window.put(ROOT, 0, &[7]).await?;
                if flushes {
                    window.flush(ROOT).await?;
                }
                match tell {
                    "message" => world.send(Rank(2), Tag(0), &got).await?,
                    "ssend" => drop(world.recv(Any, Any, &mut got).await?),
                    "flag" => window.accumulate(ROOT, 1, &[1], Sum).await?,
                    _ => drop(window.swap(Rank(2), 1, 1).await?),
                }
            } else if world.rank() == Rank(2) {
                let keeper = if tell == "flag" { ROOT } else { Rank(2) };
                match tell {
                    "message" => drop(world.recv(Any, Any, &mut got).await?),
                    "ssend" => world.ssend(Rank(1), Tag(0), &got).await?,
                    _ => while window.fetch_and_add(keeper, 1, 0).await? == 0 {},
                }
                window.get(ROOT, 0, &mut got).await?;
                assert_eq!(got, [7]);
            }
            Ok(())
        };
        windowed(world, body).await
    })
}

#[test]
fn a_put_is_ordered_only_by_what_follows_its_flush() {
    for tell in ["message", "ssend", "flag elsewhere"] {
        handing_over(true, tell).assert_proved();
        assert_fails(handing_over(false, tell), Fault::Conflict, "the first is not flushed");
    }
    // One target takes a rank's accesses in order.
    handing_over(false, "flag").assert_proved();
}

/// Every rank adds 1, by a get and a put.
async fn counting(world: &Comm<'_>, guard: &str) -> Result<u32> {
    let body = async |window: &Window<'_, u32>| {
        let mut count = [0];
        match guard {
            "lock" => window.lock(ROOT).await?,
            "shared" => window.lock_shared(ROOT).await?,
            _ => while window.compare_and_swap(ROOT, 1, 0, 1).await? != 0 {},
        }
        window.get(ROOT, 0, &mut count).await?;
        window.put(ROOT, 0, &[count[0] + 1]).await?;
        if guard == "spin" {
            window.swap(ROOT, 1, 0).await.map(drop)
        } else {
            window.unlock(ROOT).await
        }
    };
    Ok(windowed(world, body).await?[0])
}

#[test]
fn a_lock_orders_its_holders_unless_they_share_it() {
    for guard in ["lock", "spin"] {
        assert_eq!(values(Checker::new(3), async |world| counting(world, guard).await).0, [3]);
    }
    assert_eq!(
        fault(Checker::new(2), async |world| counting(world, "shared").await),
        Fault::Conflict
    );
}

#[test]
fn atomics_and_locks_come_in_every_order() {
    for locks in [false, true] {
        let program = async |world: &Comm<'_>| {
            let body = async |window: &Window<'_, u32>| {
                let mut place = [0];
                if locks {
                    window.lock(ROOT).await?;
                    window.get(ROOT, 3, &mut place).await?;
                    window.put(ROOT, 3, &[place[0] + 1]).await?;
                    window.unlock(ROOT).await?;
                } else {
                    place = [window.fetch_and_add(ROOT, 3, 1).await?];
                }
                window.put(ROOT, place[0] as usize, &[world.rank().0]).await
            };
            windowed(world, body).await
        };
        assert_eq!(values(Checker::new(3), program).0.len(), 6, "{locks}");
    }
}

#[test]
fn locks_that_are_taken_crosswise_may_deadlock() {
    let program = async |world: &Comm<'_>| {
        let (own, other) = (world.rank(), world.neighbour(1));
        let body = async |window: &Window<'_, u32>| {
            window.lock(own).await?;
            window.lock(other).await?;
            window.unlock(other).await.and(window.unlock(own).await)
        };
        windowed(world, body).await
    };
    assert_fails(check(2, program), Fault::Deadlock, "rank 0 waits to lock rank 1's window, at");
    assert_eq!(fault(Checker::new(2), program), Fault::Deadlock);
}

#[test]
fn one_ranks_accesses_conflict_only_if_they_are_joined() {
    let program = |joins| {
        async move |world: &Comm<'_>| {
            let body = async |window: &Window<'_, u32>| {
                let (first, second) = (window.put(ROOT, 0, &[1]), window.put(ROOT, 0, &[2]));
                if joins {
                    join(first, second).await.map(drop)
                } else {
                    first.await.and(second.await)
                }
            };
            windowed(world, body).await
        }
    };
    check(1, program(false)).assert_proved();
    assert_eq!(fault(Checker::new(1), program(true)), Fault::Conflict);
}

#[test]
fn an_accumulate_that_may_still_be_on_its_way_leaves_no_proof() {
    let program = async |world: &Comm<'_>| {
        let body = async |window: &Window<'_, u32>| {
            if world.rank() != ROOT {
                window.accumulate(ROOT, 0, &[1], Sum).await?;
            }
            world.barrier().await?;
            window.fetch_and_add(ROOT, 0, 0).await.map(drop)
        };
        windowed(world, body).await
    };
    assert_stopped(check(2, program), "not flushed");
}

/// Rank 0 writes, and the others read after `between`.
fn publishing(mode: Mode, between: &str) -> Verdict {
    check(3, async |world| {
        let memory = world.share::<u32>(2000, Sharing::new(mode)).await?;
        let is_locked = between == "lock";
        if is_locked {
            memory.lock(0).await?;
        }
        if world.rank() == ROOT {
            memory.store(1500, 7).await?;
        }
        match between {
            "its barrier" => memory.barrier().await?,
            "barrier" => world.barrier().await?,
            _ => {}
        }
        let value = memory.load(1500).await?;
        assert!(value == 7 || !between.contains("barrier"));
        if is_locked {
            memory.unlock(0).await?;
        }
        memory.close().await?;
        Ok::<_, Error>(())
    })
}

#[test]
fn what_orders_a_shared_memory_depends_on_its_mode() {
    for mode in [Mode::Migrating, Mode::OneWriter, Mode::ManyWriters] {
        publishing(mode, "its barrier").assert_proved();
        publishing(mode, "lock").assert_proved();
        assert_fails(
            publishing(mode, "nothing"),
            Fault::Conflict,
            "element 1500 of a shared memory",
        );
        match mode {
            Mode::ManyWriters => {
                assert_fails(publishing(mode, "barrier"), Fault::Conflict, "only a lock")
            }
            _ => publishing(mode, "barrier").assert_proved(),
        }
    }
}

#[test]
fn an_empty_get_flushes_nothing() {
    let verdict = check(3, async |world| {
        let body = async |window: &Window<'_, u32>| match world.rank().0 {
            1 => {
                window.put(ROOT, 0, &[7]).await?;
                window.get(ROOT, 0, &mut []).await?;
                world.send(Rank(2), Tag(0), &[0u32]).await
            }
            2 => {
                world.recv(Rank(1), Tag(0), &mut [0u32]).await?;
                window.get(ROOT, 0, &mut [0]).await
            }
            _ => Ok(()),
        };
        windowed(world, body).await
    });
    assert_fails(verdict, Fault::Conflict, "the first is not flushed");
}

/// Rank 0 gets after one message, which orders that only if it is the writer's.
#[test]
fn states_that_differ_in_what_is_ordered_are_not_merged() {
    for writer in [1, 2] {
        let verdict = check(3, async |world| {
            let body = async |window: &Window<'_, u32>| {
                if world.rank() == ROOT {
                    world.recv(Any, Tag(0), &mut [0u8; 0]).await?;
                    world.note_state(());
                    window.get(ROOT, 0, &mut [0]).await?;
                    return world.recv(Any, Tag(0), &mut [0u8; 0]).await.map(drop);
                } else if world.rank().0 == writer {
                    window.put(ROOT, 0, &[7]).await?;
                    window.flush(ROOT).await?;
                }
                world.send(ROOT, Tag(0), &[0u8; 0]).await
            };
            windowed(world, body).await
        });
        assert_fails(verdict, Fault::Conflict, "conflict");
    }
}

#[test]
fn a_lock_that_is_given_up_is_free() {
    let verdict = check(3, async |world| {
        let body = async |window: &Window<'_, u32>| {
            let patience = if world.rank() == Rank(1) { Some(SECOND) } else { None };
            match patience {
                Some(limit) if window.lock(ROOT).timeout(limit).await.is_err() => return Ok(()),
                Some(_) => {}
                None => window.lock(ROOT).await?,
            }
            window.unlock(ROOT).await
        };
        windowed(world, body).await
    });
    verdict.assert_proved();
}

#[test]
fn a_fetch_that_times_out_may_have_taken_effect() {
    let program = async |world: &Comm<'_>| {
        let mut is_late = false;
        let body = async |window: &Window<'_, u32>| {
            if world.rank() == ROOT {
                is_late = window.fetch_and_add(Rank(1), 0, 1).timeout(SECOND).await.is_err();
                let count = window.fetch_and_add(Rank(1), 0, 0).await?;
                window.put(ROOT, 0, &[count]).await?;
            }
            Ok(())
        };
        windowed(world, body).await.map(|all| (is_late, all[0]))
    };
    assert_eq!(values(Checker::new(2), program).0, [(false, 1), (true, 0), (true, 1)]);
}

#[test]
fn a_hinted_loop_waits_for_one_count_after_another() {
    let verdict = check(2, async |world| {
        let body = async |window: &Window<'_, u32>| {
            for target in [1, 2] {
                if world.rank() != ROOT {
                    window.fetch_and_add(ROOT, 0, 1).await?;
                    continue;
                }
                while window.fetch_and_add(ROOT, 0, 0).await? < target {
                    world.note_state(target);
                }
                world.note_state(target);
            }
            Ok(())
        };
        windowed(world, body).await
    });
    verdict.assert_proved();
}

#[test]
fn a_proof_says_that_it_takes_accumulates_for_instant() {
    let dekker = |flushes: bool| {
        check(2, async |world| {
            let body = async |window: &Window<'_, u32>| {
                window.accumulate(world.neighbour(1), 0, &[1], Sum).await?;
                if flushes {
                    window.flush_all().await?;
                }
                window.fetch_and_add(world.rank(), 0, 0).await.map(drop)
            };
            windowed(world, body).await
        })
    };
    assert!(dekker(false).to_string().contains("sees one that is not flushed"));
    assert!(dekker(true).is_proved() && dekker(true).assumptions().is_empty());
}

#[test]
fn many_reads_of_a_table_are_no_polling() {
    let verdict = Checker::new(2).timeouts(0).run(async |world| {
        let table = world.share::<u32>(16, Sharing::new(Mode::OneWriter)).await?;
        if world.rank() == ROOT {
            world.recv(Rank(1), Tag(0), &mut [0u32]).timeout(SECOND).await?;
        } else {
            let mut sum = [0];
            for at in 0..11_000 {
                sum[0] += table.load(at % 16).await?;
            }
            world.send(ROOT, Tag(0), &sum).await?;
        }
        table.close().await
    });
    verdict.assert_proved();
}
