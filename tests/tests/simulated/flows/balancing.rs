//! Measurement, and automatic repair. The times are virtual, so the rates are exact.

use convoke::flow::Map;

use super::*;

fn lan(ranks: u32) -> Simulation {
    Simulation::new(ranks).latency(Duration::from_micros(100))
}

fn times(times: [u64; 4]) -> impl Fn(usize) -> Duration {
    move |stage| millis(times[stage])
}

fn is_after(world: &Comm<'_>, seconds: u64) -> bool {
    world.now() > convoke::Instant::ZERO + Duration::from_secs(seconds)
}

#[test]
fn true_rates_leave_out_the_waiting_and_one_more_copy_doubles_the_flow() {
    let watch = async |watch: &mut Watch<'_, '_>| {
        watch.rate(1).await?;
        let before = watch.rate(4).await?;
        watch.control.change(Change::Replicate { stage: "b", rank: None }).await?;
        Ok((before, watch.rate(4).await?.0))
    };
    let ((rate, report), doubled) = seen(
        lan(5).run(async |world| endless(world, (false, 100), times([0, 5, 10, 2]), watch).await),
    );
    assert_near(rate, 100.0, 0.02);
    assert!(doubled >= 1.9 * rate, "{doubled}");
    for (copy, expected) in report.copies().skip(1).zip([200.0, 100.0, 500.0]) {
        assert_near(copy.service_rate.unwrap(), expected, 0.02);
    }
    assert!(report.stages().filter(|stage| stage.is_bottleneck).map(|stage| stage.name).eq(["b"]));
    let [_, full, free, _] = report.channels().collect::<Vec<_>>()[..] else { panic!() };
    assert_near(full.rate, 100.0, 0.05);
    assert_near(full.byte_rate, 100.0 * 103.0, 0.05);
    assert!(full.blocked > 0.9 && full.blocked_seconds > 4.0 && full.backlog > 1, "{full:?}");
    assert!(free.blocked == 0.0 && free.backlog <= 1, "{free:?}");
    assert!(full.direct_items == full.items && free.direct_items == free.items);
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn a_bottleneck_that_moves_is_repaired_in_one_plan_each_time() {
    let program = async |world: &Comm<'_>| {
        let service = |stage: usize| {
            millis(
                [0, 4, 4, 4][stage]
                    * if stage == 1 + usize::from(is_after(world, 6)) { 3 } else { 1 },
            )
        };
        let watch = async |watch: &mut Watch<'_, '_>| {
            let mut halves = Vec::new();
            for _ in 0..2 {
                watch.rate(2).await?;
                halves.push(watch.rate(4).await?);
            }
            Ok(halves)
        };
        endless(world, (true, 0), service, watch).await
    };
    for seed in 0..8 {
        for ((rate, report), plans) in seen(lan(8).seed(seed).run(program)).iter().zip(1..) {
            assert_near(*rate, 250.0, 0.03);
            assert_eq!(report.plans(), plans, "seed {seed}");
        }
    }
}

#[test]
fn copies_go_when_the_load_does() {
    let program = async |world: &Comm<'_>| {
        let service =
            |stage: usize| millis([if is_after(world, 4) { 40 } else { 0 }, 2, 10, 2][stage]);
        let watch = async |watch: &mut Watch<'_, '_>| {
            Ok([watch.rate(4).await?.1, watch.rate(10).await?.1, watch.rate(30).await?.1])
        };
        endless(world, (true, 0), service, watch).await
    };
    let [busy, idle, later] = seen(lan(8).run(program));
    assert_eq!([&busy, &idle].map(|report| ranks_of(report, "b").len()), [5, 1]);
    assert_eq!(idle.plans(), later.plans());
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn noisy_rates_do_not_make_it_oscillate() {
    for seed in 0..4 {
        let program = async |world: &Comm<'_>| {
            let random =
                RefCell::new(fastrand::Rng::with_seed(seed * 100 + u64::from(world.rank().0)));
            let service = |stage: usize| {
                millis([0, 10, 40, 10][stage]).mul_f64(-(1.0 - random.borrow_mut().f64()).ln())
            };
            let watch = async |watch: &mut Watch<'_, '_>| {
                Ok([watch.rate(30).await?, watch.rate(90).await?])
            };
            endless(world, (true, 0), service, watch).await
        };
        let [(_, early), (rate, late)] = seen(lan(7).seed(seed).run(program));
        assert!(
            early.plans() <= 2 && late.plans() == early.plans(),
            "{} and {}",
            early.plans(),
            late.plans()
        );
        assert_eq!((ranks_of(&late, "b").len(), rate > 70.0), (4, true), "{rate}");
    }
}

#[test]
fn copies_go_to_fast_ranks_and_of_equals_to_those_on_the_same_host() {
    let placed = |network: Simulation, slow: fn(u32) -> bool| {
        let program = async |world: &Comm<'_>| {
            let service = |stage: usize| {
                millis([0, 1, 20, 1][stage] * if slow(world.rank().0) { 4 } else { 1 })
            };
            let watch = async |watch: &mut Watch<'_, '_>| {
                watch
                    .control
                    .change(Change::Limit { from: "source", to: "a", rate: Some(70.0) })
                    .await?;
                Ok(watch.rate(15).await?.1)
            };
            endless(world, (true, 0), service, watch).await
        };
        ranks_of(&seen(network.run(program)), "b")
    };
    assert_eq!(placed(lan(9), |rank| [4, 5, 7].contains(&rank)), [2, 6, 8]);
    assert_eq!(
        placed(lan(9).hosts(|rank| u32::from([4, 6, 8].contains(&rank.0))), |_| false),
        [2, 5, 7]
    );
}

#[test]
fn a_slow_link_is_told_from_a_slow_stage_and_left() {
    let watch = async |watch: &mut Watch<'_, '_>| {
        let before = watch.rate(4).await?;
        watch.control.change(Change::Balance(true)).await?;
        watch.rate(6).await?;
        Ok([before, watch.rate(20).await?])
    };
    let network = lan(5).bandwidth_of(Rank(1), 200_000);
    let [(slow, before), (fast, after)] = seen(
        network
            .run(async |world| endless(world, (false, 10_000), times([0, 4, 4, 4]), watch).await),
    );
    assert!(
        before
            .channels()
            .filter(|channel| channel.is_bottleneck)
            .map(|it| (it.from, it.to))
            .eq([("a", "b")])
    );
    assert!(before.stages().all(|stage| !stage.is_bottleneck));
    assert_near(slow, 20.0, 0.1);
    assert!(fast > 225.0 && after.plans() <= 3, "{fast} after {} plans", after.plans());
    assert!(!ranks_of(&after, "a").contains(&1));
}

#[test]
fn a_long_way_is_no_slow_link() {
    let watch = async |watch: &mut Watch<'_, '_>| watch.rate(5).await.and(watch.rate(10).await);
    let network = Simulation::new(4).latency(millis(20));
    let (rate, report) = seen(
        network.run(async |world| endless(world, (true, 0), times([0, 5, 10, 5]), watch).await),
    );
    assert_near(rate, 100.0, 0.03);
    assert!(
        report.stages().any(|stage| stage.is_bottleneck && stage.name == "b")
            && report.plans() == 0
    );
}

#[test]
fn a_limit_holds_within_a_twentieth() {
    for limit in [2.0, 30.0, 700.0] {
        let watch = async |watch: &mut Watch<'_, '_>| {
            watch.control.change(Change::Limit { from: "a", to: "b", rate: Some(limit) }).await?;
            watch.rate(1).await.and(watch.rate(20).await)
        };
        let (rate, report) = seen(
            lan(4).run(async |world| endless(world, (true, 0), times([0, 1, 1, 1]), watch).await),
        );
        assert_near(rate, limit.into(), 0.05);
        assert!(
            report.channels().any(|channel| channel.is_bottleneck && channel.limit == Some(limit))
        );
    }
}

#[test]
fn a_map_keeps_unequal_workers_busy_when_their_speeds_change() {
    for (latency, collector) in [(0, 0), (5, 0), (1, 4)] {
        let program = async |world: &Comm<'_>| {
            let (start, mut results) = (world.now(), Vec::new());
            let speed = |item: u32| 1 << ((world.rank().0 + u32::from(item >= 350)) % 3);
            let work = async |base: &u32, item: u32| {
                after(world, millis(40) / speed(item), base + item).await
            };
            Map::new()
                .collector(Rank(collector))
                .run(world, || (7, 0..700), work, async |result| results.push(result))
                .await?;
            Ok::<_, Error>((results, (world.now() - start).as_secs_f64()))
        };
        let network = Simulation::new(4.max(collector + 1)).latency(millis(latency));
        let (results, seconds) = network.run(program).swap_remove(collector as usize).unwrap();
        assert!(results.into_iter().eq(7..707));
        assert_near(seconds, 4.0, 0.1);
    }
}

/// After the move, the stage's one copy is faster than the stage has usually been, and so than a rank on trial is taken to be.
#[test]
fn a_rank_on_trial_does_not_keep_the_last_items_from_the_others() {
    for items in 20..60 {
        let program = async |world: &Comm<'_>| {
            let mut graph = Flow::new();
            let (source, sink) = (graph.source::<u32>("source"), graph.sink::<u32>("sink"));
            let round = graph.branch::<u32, u32, u32>("round");
            graph.connect(source, round);
            graph.connect(round.first(), round);
            graph.connect(round.second(), sink);
            let mut done = 0;
            let turn = async |left: u32| {
                let time =
                    [10, 50][left as usize % 2] * if world.rank() == Rank(1) { 4 } else { 1 };
                let next = left.checked_sub(1).map_or(Branch::Second(0), Branch::First);
                after(world, millis(time), next).await
            };
            let stages = (source.items([items]), round.with(turn), sink.with(async |_| done += 1));
            let supervise = async |control: &mut Control<'_>| {
                if world.rank() == Rank(0) {
                    world.sleep(millis(1000)).await?;
                    control.change(Change::Move { stage: "round", from: None, to: None }).await?;
                    control.change(Change::Balance(true)).await?;
                }
                Ok(())
            };
            graph.balance(false);
            flow::run_with(world, &graph, stages, supervise).await.map(|()| done)
        };
        assert_eq!(lan(4).run(program), [1, 0, 0, 0].map(Ok), "{items}");
    }
}

#[test]
fn heavy_items_after_light_ones_are_shared_out_too() {
    let program = async |world: &Comm<'_>| {
        let (start, mut results) = (world.now(), Vec::new());
        let work = async |(): &(), item: u32| {
            if item < 20_000 { item } else { after(world, millis(100), item).await }
        };
        Map::new().run(world, || ((), 0..20_400), work, async |item| results.push(item)).await?;
        Ok::<_, Error>((results, (world.now() - start).as_secs_f64()))
    };
    let (results, seconds) = lan(9).run(program).swap_remove(0).unwrap();
    assert!(results.into_iter().eq(0..20_400));
    assert_near(seconds, 5.0, 0.25);
}

#[test]
fn of_two_chains_on_one_far_rank_neither_starves() {
    let program = async |world: &Comm<'_>| {
        let (mut graph, done) = (Flow::new(), [const { std::cell::Cell::new(0) }; 2]);
        let chains =
            [(0, ["s", "a", "x"]), (1, ["t", "b", "y"])].map(|(at, [source, stage, sink])| {
                let (source, stage, sink) =
                    (graph.source::<u8>(source), graph.stage::<u8, u8>(stage), graph.sink(sink));
                graph.connect(source, stage);
                graph.connect(stage, sink);
                let (items, done) =
                    (std::iter::repeat(0).take_while(|_| !is_after(world, 3)), &done[at]);
                let count = async move |_| done.set(done.get() + u32::from(!is_after(world, 3)));
                (
                    source.items(items),
                    stage.with(async |item| after(world, millis(2), item).await),
                    sink.with(count),
                )
            });
        flow::run(world, &graph, chains).await?;
        Ok::<_, Error>(done.map(|done| f64::from(done.get())))
    };
    let [first, second] = Simulation::new(2).latency(millis(20)).run(program)[0].unwrap();
    assert!(first.min(second) > (first + second) / 4.0, "{first} and {second}");
}
