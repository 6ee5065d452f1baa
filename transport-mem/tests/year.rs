//! A gateway and twelve boards, through resets and pulled cables.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use convoke_core::transport::Uptime;
use convoke_core::{Error, Instant, Max, Rank, Sum};
use convoke_mem::{Limits, Simulation};

const RANKS: u32 = 13;
const ALL: u32 = (1 << RANKS) - 1;

struct Plan {
    faults: u32,
    /// From one fault to the next, on average.
    interval: Duration,
    liveness: Duration,
    period: Duration,
}

/// What a rank has seen of a round.
#[derive(Clone, Copy, Debug)]
struct Round {
    /// When it began to try for it.
    began: Instant,
    ended: Instant,
    present: u32,
}

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn reading(rank: u32, round: u64) -> u64 {
    (round + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(rank)
}

/// Every table has a board's fixed size and a little credit, so whatever leaked would end the job or stall it.
fn endure(Plan { faults, interval, liveness, period }: Plan) {
    let mut limits = Limits::SMALLEST;
    (limits.connections, limits.operations, limits.collectives, limits.communicators) =
        (4, 8, 2, 1);
    (limits.credit, limits.scratch, limits.scratch_blocks) = (200, 64, 2);
    let (end, mut random) = (interval * (faults + 1), fastrand::Rng::with_seed(12));
    let mut simulation = Simulation::new(RANKS)
        .latency(Duration::from_micros(200))
        .limits(limits)
        .configure(move |config| config.liveness = Some(liveness))
        .wrapping_clocks()
        .restart_after(seconds(1))
        .time_limit(end + interval);
    let mut outages = Vec::new();
    for fault in 0..faults {
        let start = interval * fault + interval.mul_f64(0.1 + 0.4 * random.f64());
        let during = start..start + liveness.mul_f64(4.0 * random.f64().powi(2));
        let rank = Rank(random.u32(..RANKS));
        outages.push((rank.0, Instant::ZERO + during.start, Instant::ZERO + during.end));
        simulation = if random.bool() {
            simulation.reset(rank, during)
        } else {
            simulation.partition([rank], during)
        };
    }

    let (calendar, log) =
        (RefCell::new(Uptime::new(1000)), RefCell::new(BTreeMap::<_, Vec<_>>::new()));
    let rejoins = RefCell::new(0);
    let results = simulation.run_or_rejoin(async |world| {
        let now = || calendar.borrow_mut().now((world.now().as_nanos() / 1_000_000) as u32);
        let (me, mut number, mut began) = (world.rank().0, [0], now());
        *rejoins.borrow_mut() += u32::from(world.has_rejoined());
        loop {
            let living = world.regroup().with_majority().await?;
            let round = async {
                living.allreduce(&mut number, Max).await?;
                let mut sums =
                    [reading(me, number[0]), 1 << me, u64::from(now() > Instant::ZERO + end)];
                living.allreduce(&mut sums, Sum).await.map(|()| sums)
            };
            let Ok([sum, present, late]) = round.await else { continue };
            let named = (0..RANKS).filter(|rank| present >> rank & 1 == 1);
            assert!(
                living
                    .ranks()
                    .map(|rank| living.translate(rank, world).unwrap().0)
                    .eq(named.clone())
            );
            assert_eq!(
                sum,
                named.fold(0u64, |sum, rank| sum.wrapping_add(reading(rank, number[0])))
            );
            log.borrow_mut().entry(me).or_default().push(Round {
                began,
                ended: now(),
                present: present as u32,
            });
            if late > 0 {
                return Ok::<_, Error>(present as u32);
            }
            drop(living);
            world.sleep(period).await?;
            (number[0], began) = (number[0] + 1, now());
        }
    });
    assert_eq!(results, [Ok(ALL); RANKS as usize]);

    let (mut slowest, mut rounds) = (Duration::ZERO, 0);
    for (rank, round) in
        log.take().into_iter().flat_map(|(rank, all)| all.into_iter().map(move |it| (rank, it)))
    {
        // A rank is missed only from its fault until its next two chances to come back.
        let is_recent = |&&(_, start, end): &&_| {
            start <= round.ended && round.began <= end + liveness + 2 * period
        };
        let stricken = outages.iter().filter(is_recent).fold(0, |set, outage| set | 1 << outage.0);
        assert_eq!(round.present | stricken, ALL, "{round:?}");
        if stricken >> rank & 1 == 0 {
            (slowest, rounds) = (slowest.max(round.ended - round.began), rounds + 1);
        }
    }
    let rejoins = rejoins.take();
    println!(
        "{} rounds and {rejoins} rejoins; the slowest recovery took {slowest:?}",
        rounds / RANKS
    );
    assert!(slowest > liveness / 2 && slowest <= liveness + seconds(1), "{slowest:?}");
    assert!(rejoins > faults / 2);
}

#[test]
fn a_rank_that_sleeps_wakes_only_for_heartbeats() {
    let simulation = Simulation::new(2)
        .configure(|config| config.liveness = Some(seconds(400)))
        .time_limit(seconds(2000));
    let wakes = simulation.run(async |world| {
        let (mut sleep, mut wakes) = (pin!(world.sleep(seconds(1000))), 0);
        poll_fn(|cx| {
            wakes += 1;
            sleep.as_mut().poll(cx)
        })
        .await?;
        Ok::<_, Error>(wakes)
    });
    // Ten beats go each way. With no rest there would be 4,000 ticks.
    assert!(wakes.iter().all(|wakes| matches!(wakes, Ok(10..100))), "{wakes:?}");
}

#[test]
fn some_hours() {
    endure(Plan { faults: 60, interval: seconds(150), liveness: seconds(10), period: seconds(5) });
}

#[test]
#[ignore = "it takes minutes; `.ci/run slow` runs it"]
fn a_year() {
    endure(Plan {
        faults: 1000,
        interval: seconds(31_536),
        liveness: seconds(600),
        period: seconds(1800),
    });
}
