//! Broadcasts that are sent once, on the simulated network of datagrams.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use convoke_conformance::Setup;
use convoke_core::transport::Guard;
use convoke_core::{
    Cause, Comm, Error, Instant, Operation, Rank, Result, Tag, job, join, wait_all,
};
use convoke_heap::Limits;
use convoke_tests::pattern;

use crate::datagram_faults::{LARGE, cut, run, setup};
use crate::datagrams::{Flight, LATENCY, launch, storm};

const MEGABYTE: usize = 1 << 20;

fn is_cast(flight: &Flight) -> bool {
    flight.bytes[0] == 7
}

/// To all ranks, or to the `listed` ones.
async fn spread(world: &Comm<'_>, root: u32, listed: &[Rank], salt: u32, len: usize) -> Result<()> {
    let (root, me, expected) = (Rank(root), world.rank(), pattern(salt, len));
    let mut data = if me == root { expected.clone() } else { vec![0; len] };
    match listed {
        [] => world.broadcast(root, &mut data).await?,
        _ => world.multicast(root, listed, &mut data).await?,
    }
    let takes_part = listed.is_empty() || listed.contains(&me) || me == root;
    assert!(data == if takes_part { expected } else { vec![0; len] }, "{salt} at rank {me}");
    Ok(())
}

/// Each rank's link carries 100 Mbit/s and queues 20 ms, and the `slow` rank takes in a fifth of that.
/// With `fair`, what is short and for one rank passes the queue. Returns the bytes that the root sent and the time, against those of one copy.
fn cost(loss: u8, slow: Option<usize>, listed: &[Rank], fair: bool) -> (f64, f64) {
    const LEN: usize = 4 * MEGABYTE;
    let (sent, mut lose) = (Rc::new(Cell::new(0)), storm(1, loss, 0));
    let (counter, mut sending, mut receiving) = (sent.clone(), [Instant::ZERO; 8], Instant::ZERO);
    let weather = move |mut flight: Flight| {
        let bytes = flight.bytes.len() + 42;
        let time = Duration::from_nanos(80 * bytes as u64);
        // The copies of a broadcast come in rank order, and the first pays for all.
        if !is_cast(&flight) || flight.to == 1 {
            counter.update(|sum| sum + if flight.from == 0 { bytes } else { 0 });
            sending[flight.from] = sending[flight.from].max(flight.at) + time;
        }
        if !fair || is_cast(&flight) || bytes > 500 {
            flight.at = sending[flight.from];
        }
        if Some(flight.to) == slow {
            if receiving - flight.at > Duration::from_millis(20) {
                return Vec::new();
            }
            receiving = receiving.max(flight.at) + 5 * time;
            flight.at = receiving;
        }
        lose(flight)
    };
    let time = Cell::new(Duration::ZERO);
    let (results, _) = run(setup(8, 0), LARGE, weather, async |world| {
        world.barrier().await?;
        let start = world.now();
        spread(world, 0, listed, 0, LEN).await?;
        time.update(|longest| longest.max(world.now() - start));
        Ok(())
    });
    assert_eq!(results, [Ok(()); 8]);
    (sent.get() as f64 / LEN as f64, time.get().as_secs_f64() / (80e-9 * LEN as f64))
}

/// The time is virtual, so these figures are the same on every machine.
#[test]
fn the_payload_is_sent_once_and_at_the_pace_of_the_slowest() {
    let some = [2, 3, 5, 7].map(Rank);
    for (loss, slow, listed, most_bytes, most_time) in [
        (0, None, &[][..], 1.1, 1.1),
        (0, None, &some, 1.1, 1.1),
        (1, None, &[], 1.15, 1.3),
        (0, Some(4), &[], 1.2, 6.0),
        (0, Some(7), &[], 1.2, 7.5),
    ] {
        for fair in [false, true].into_iter().filter(|&fair| !fair || slow.is_none()) {
            let (bytes, time) = cost(loss, slow, listed, fair);
            assert!(
                bytes < most_bytes && time < most_time,
                "{loss}%, {slow:?}, {fair}: {bytes}, {time}"
            );
        }
    }
}

/// A multicast's list is used again, and only the run's name tells its fragments from the last one's.
async fn medley(world: &Comm<'_>, may_dial_anyone: bool) -> Result<()> {
    let (to, from, some) = (world.neighbour(1), world.neighbour(-1), [4, 1, 2].map(Rank));
    for (len, round) in [4097, 30_000, 30_000, 1181 * 20, 100_000].into_iter().zip(0..) {
        spread(world, round % 5, &[], round, len).await?;
        if may_dial_anyone {
            let mut token = [round];
            world.sendrecv_replace(to, Tag(0), from, Tag(0), &mut token).await?;
            assert_eq!(token, [round]);
            spread(world, 3, &some, round + 10, len).await?;
        }
    }
    let (mut first, mut second) = ([world.rank().0; 5000], [[world.rank().0 as u8; 7]; 5000]);
    join(world.broadcast(Rank(1), &mut first), world.broadcast(Rank(2), &mut second)).await?;
    assert!(first == [1; 5000] && second == [[2; 7]; 5000]);
    Ok(())
}

/// The ranks that were reported as out of reach, in a job that must succeed.
fn complaints(
    setup: Setup,
    weather: impl FnMut(Flight) -> Vec<Flight> + 'static,
    program: impl AsyncFn(&Comm<'_>) -> Result<()>,
) -> Vec<Rank> {
    let window =
        |rank: Rank| [LARGE, (4, 256), LARGE][(setup.seed * u64::from(rank.0)) as usize % 3];
    let said = launch(setup, window, weather, async |node| {
        assert_eq!(job::run(node, &program).await, Ok(()), "seed {}", setup.seed);
        node.with_engine(|engine| engine.link().socket().unreached.clone())
    });
    said.concat()
}

#[test]
fn nothing_is_wrong_with_up_to_30_percent_loss_and_no_false_alarm_is_given() {
    for (seed, loss) in (0..24).zip([0, 5, 10, 30].into_iter().cycle()) {
        let mut limits = Limits::HOST;
        limits.credit = if seed % 5 == 0 { 0 } else { limits.credit };
        limits.connections = if seed % 7 == 1 { 3 } else { limits.connections };
        let program = async |world: &Comm<'_>| medley(world, limits.connections > 3).await;
        assert_eq!(
            complaints(Setup { limits, ..setup(5, seed) }, storm(seed, loss, 5), program),
            []
        );
    }
}

#[test]
fn fragments_of_earlier_broadcasts_and_jobs_change_nothing() {
    let tape = Rc::new(RefCell::new(HashMap::<_, Vec<Flight>>::new()));
    for seed in [0, 3, 6] {
        let (tape, mut random) = (tape.clone(), fastrand::Rng::with_seed(seed));
        let weather = move |flight: Flight| {
            if !is_cast(&flight) {
                return vec![flight];
            }
            // The same piece of every earlier payload comes in its place.
            let mut tape = tape.borrow_mut();
            let same = tape.entry((flight.to, flight.bytes[9..17].to_vec())).or_default();
            let mut flights: Vec<_> =
                same.iter().map(|old| Flight { at: flight.at, ..old.clone() }).collect();
            flights.extend(random.bool().then(|| flight.clone()));
            same.push(flight);
            flights
        };
        assert_eq!(
            complaints(setup(5, seed), weather, async |world| medley(world, true).await),
            []
        );
    }
}

/// Five fragments and two hearers: every choice of those that are lost, and of those that come too late.
#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn a_small_broadcast_survives_every_pattern_of_loss() {
    for (lost, is_late) in (0..1 << 10).flat_map(|lost| [(lost, false), (lost, true)]) {
        let casts = Rc::new(Cell::new(0));
        let counter = casts.clone();
        let weather = move |flight: Flight| {
            if !is_cast(&flight) || lost >> counter.replace(counter.get() + 1) & 1 == 0 {
                return vec![flight];
            }
            is_late.then(|| Flight { at: flight.at + LATENCY, ..flight }).into_iter().collect()
        };
        let setup = Setup { limits: Limits::SMALLEST, ..setup(3, 0) };
        let (results, _) =
            run(setup, (8, 1181), weather, async |world| spread(world, 1, &[], 0, 5000).await);
        assert_eq!((results, casts.get()), (vec![Ok(()); 3], 10), "{lost:b}");
    }
}

#[test]
fn where_broadcast_is_blocked_the_job_says_so_once_and_stops_trying() {
    for (seed, deaf) in [(0, 2..3), (0, 0..5), (1, 4..5)] {
        let (casts, blocked) = (Rc::new(Cell::new(0)), deaf.clone());
        let counter = casts.clone();
        let weather = move |flight: Flight| {
            let is_lost = is_cast(&flight) && blocked.contains(&flight.to);
            counter.update(|count| count + usize::from(is_cast(&flight)));
            (!is_lost).then_some(flight).into_iter().collect()
        };
        let said = complaints(setup(5, seed), weather, async |world| {
            spread(world, 0, &[], 99, MEGABYTE).await?;
            medley(world, true).await
        });
        assert!(matches!(said[..], [rank] if deaf.contains(&rank.index())), "{said:?}");
        assert!(casts.get() < 4 * 64, "{}", casts.get());
    }
}

#[test]
fn a_cut_that_heals_is_not_taken_for_a_firewall() {
    for at_once in [1, 2, 3] {
        let weather = cut(Duration::from_millis(10)..Duration::from_secs(3));
        let said = complaints(setup(8, 0), weather, async |world| {
            let start = world.now();
            let mut data = vec![vec![0u8; 4 * MEGABYTE]; at_once];
            wait_all(&mut Vec::from_iter(
                data.iter_mut().map(|data| world.broadcast(Rank(0), data)),
            ))
            .await?;
            assert!(start - Instant::ZERO < Duration::from_millis(5));
            assert!(world.now() - start > Duration::from_secs(2));
            Ok(())
        });
        assert_eq!(said, []);
    }
}

#[test]
fn a_member_that_is_cut_off_is_named_at_every_rank() {
    let mut cut = cut(Duration::from_millis(10)..Duration::MAX);
    let weather = move |flight: Flight| {
        // It hears on, so it blames nobody first.
        if flight.from == 3 { cut(flight) } else { vec![flight] }
    };
    let (results, _) = run(setup(5, 0), LARGE, weather, async |world| {
        spread(world, 0, &[], 0, 4 * MEGABYTE).await
    });
    for rank in [0, 1, 2, 4] {
        assert_eq!(results[rank], Err(Error::Lost { rank: Rank(3), cause: Cause::Silent }));
    }
}

#[test]
fn ranks_that_disagree_on_the_length_are_told() {
    let listed = [Rank(1), Rank(2)];
    for (is_multicast, lens) in [false, true]
        .into_iter()
        .flat_map(|kind| [[9000, 9001], [9000, 30], [30, 9000]].map(|lens| (kind, lens)))
    {
        let (results, _) = run(
            setup(3, 0),
            LARGE,
            |flight| vec![flight],
            async |world| {
                let len = lens[usize::from(world.rank() == Rank(2))];
                spread(world, 0, if is_multicast { &listed } else { &[] }, 0, len).await
            },
        );
        let Err(error @ Error::Mismatch { .. }) = results[2] else { panic!("{results:?}") };
        let roots = if is_multicast && lens[1] == 30 {
            "more than 4 KiB".into()
        } else {
            lens[0].to_string()
        };
        let said = error.to_string();
        assert!(
            said.contains(&format!("of {roots} ")) && said.contains(&format!("of {} ", lens[1])),
            "{said}"
        );
    }
}

/// More are dropped than a link has entries to listen with.
#[test]
fn broadcasts_that_are_dropped_leave_room_for_the_next() {
    let casts = Rc::new(Cell::new(0));
    let counter = casts.clone();
    let weather = move |flight: Flight| {
        counter.update(|count| count + usize::from(is_cast(&flight)));
        vec![flight]
    };
    let said = complaints(setup(3, 0), weather, async |world| {
        for _ in 0..6 {
            let (copy, mut data) = (world.duplicate().await?, vec![0u8; 4 * MEGABYTE]);
            assert!(copy.broadcast(Rank(0), &mut data).timeout(10 * LATENCY).await.is_err());
        }
        world.barrier().await?;
        let before = casts.get();
        spread(world, 0, &[], 0, 100 * 1181).await?;
        assert_eq!(casts.get() - before, 200);
        Ok(())
    });
    assert_eq!(said, []);
}
