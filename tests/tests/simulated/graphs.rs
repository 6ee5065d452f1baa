//! Graphs on a communicator, and the driver of their nodes. The command's tests run each algorithm.

use std::time::Duration;

use convoke::algorithm::{Bfs, Dfs, Echo, Edge, Heal, Hs, Topology, TreeWave};
use convoke::graph::{Graph, Id, Neighbour, Node, Port, Shape, Site, Slot};
use convoke::{Any, Cause, Comm, Error, Limit, Limits, Operation, Rank, Result, Sum, Tag, join};
use convoke_mem::{Simulation, check};

const SECOND: Duration = Duration::from_secs(1);

fn ring(world: &Comm<'_>) -> [Neighbour; 2] {
    [1, -1].map(|step| Neighbour::new(world.neighbour(step)))
}

async fn on_ring<N: Node>(world: &Comm<'_>, node: N) -> Result<N> {
    Graph::new(world, &mut ring(world)).await?.run(node, &mut [Slot::new(), Slot::new()]).await
}

/// What each rank makes of these lists of neighbours and weights. All must fail alike.
#[track_caller]
fn survey(lists: &[&[(u32, u64)]]) -> Result<()> {
    let results = Simulation::new(lists.len() as u32).run(async |world| {
        let list = lists[world.rank().index()].iter();
        let mut neighbours: Vec<_> = list.map(|&(r, w)| Neighbour::weighted(Rank(r), w)).collect();
        Ok::<_, Error>(Graph::new(world, &mut neighbours).await.map(drop))
    });
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    results[0]?
}

#[test]
fn lists_that_make_no_connected_graph_are_refused_by_every_rank() {
    let one_sided = |rank, other| Err(Error::OneSided { rank: Rank(rank), other: Rank(other) });
    assert_eq!(survey(&[&[(1, 1)], &[(0, 1), (2, 1)], &[]]), one_sided(1, 2));
    assert_eq!(survey(&[&[(1, 1), (2, 4)], &[(0, 1)], &[(0, 5)]]), one_sided(0, 2));
    let apart = survey(&[&[(2, 1)], &[(3, 1)], &[(0, 1)], &[(1, 1)]]);
    assert_eq!(apart, Err(Error::Disconnected { rank: Rank(1) }));
    // The ranks fall along this path, so it takes a sweep for each link.
    assert_eq!(survey(&[&[(3, 1)], &[(2, 1)], &[(3, 1), (1, 1)], &[(0, 1), (2, 1)]]), Ok(()));

    assert_eq!(survey(&[&[(1, 1)]]), Err(Error::NoSuchRank { rank: Rank(1), size: 1 }));
    assert!(survey(&[&[(0, 0)]]).unwrap_err().to_string().contains("weight must be"));
    assert!(survey(&[&[(0, 1), (0, 2)]]).unwrap_err().to_string().contains("listed twice"));
}

#[test]
fn ports_are_by_weight_and_a_neighbour_counts_once() {
    let results = Simulation::new(4).run(async |world| {
        let links = [(3, 2), (1, 7), (2, 2), (3, 2), (0, 1)];
        let mut neighbours = links.map(|(rank, weight)| Neighbour::weighted(Rank(rank), weight));
        let graph = Graph::unchecked(world, &mut neighbours)?;
        Ok::<Vec<_>, Error>(graph.neighbours().iter().map(|neighbour| neighbour.id.0).collect())
    });
    assert_eq!(results[0], Ok(vec![2, 3, 1]));
}

/// The error of the rank that failed first.
#[track_caller]
fn cause<T>(ranks: u32, program: impl AsyncFn(&Comm<'_>) -> Result<T>) -> Error {
    let errors = Simulation::new(ranks).run(program).into_iter().filter_map(Result::err);
    errors.min_by_key(|error| matches!(error, Error::Lost { .. })).unwrap()
}

#[test]
fn a_run_that_cannot_work_is_an_error() {
    let error = cause(3, async |world| on_ring(world, TreeWave::new(Id(0), 0u8)).await);
    assert_eq!(error, Error::WrongShape { algorithm: "tree-wave", needs: Shape::Tree });
    assert_eq!(
        cause(3, async |world| on_ring(world, Bfs::new(Id(3))).await),
        Error::NoSuchNode(Id(3))
    );
    let error = cause(3, async |world| {
        Graph::new(world, &mut ring(world)).await?.run(Hs::new(), &mut [Slot::new()]).await
    });
    assert_eq!(error, Error::Length { argument: "slots", found: 1, expected: 2 });
    let error = cause(2, async |world| on_ring(world, TreeWave::new(Id(0), [u64::MAX; 5])).await);
    assert_eq!(error, Error::Exhausted(Limit::SlotBytes));
    let short_list = || Topology::<heapless::Vec<Edge, 2>>::new(Id(0));
    let error = cause(3, async |world| on_ring(world, short_list()).await);
    assert_eq!(error, Error::Exhausted(Limit::Edges));
}

#[test]
fn ranks_that_run_different_algorithms_or_roots_are_told() {
    let other = Error::OtherAlgorithm { rank: Rank(1), algorithm: "dfs", other: Rank(0) };
    let error = cause(2, async |world| match world.rank() {
        Rank(0) => on_ring(world, Bfs::new(Id(0))).await.map(drop),
        _ => on_ring(world, Dfs::new(Id(0))).await.map(drop),
    });
    assert_eq!(error, other);
    let error = cause(2, async |world| on_ring(world, Dfs::new(world.rank())).await);
    assert!(matches!(error, Error::OtherAlgorithm { algorithm: "dfs", .. }), "{error}");
}

/// Sends so many messages on each link, and halts when it has had so many in all.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Counting(u8, u8);

impl Node for Counting {
    const NAME: &str = "counting";
    type Message = ();
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        (0..self.0).for_each(|_| site.send_all(()));
        if self.1 == 0 {
            site.halt();
        }
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, _: Port, (): ()) {
        *self = Self(0, self.1 - 1);
        self.start(site);
    }
}

#[test]
fn a_faulty_node_is_an_error_and_no_hang() {
    let pair = |first: Counting, second: Counting| {
        cause(2, async |world| {
            on_ring(world, [&first, &second][world.rank().index()].clone()).await
        })
    };
    assert_eq!(
        pair(Counting(2, 0), Counting(0, 1)),
        Error::Undelivered { from: Rank(0), to: Rank(1) }
    );
    assert_eq!(
        pair(Counting(1, 0), Counting(0, 2)),
        Error::Stuck { rank: Rank(1), algorithm: "counting" }
    );
    assert_eq!(pair(Counting(9, 0), Counting(0, 9)), Error::Exhausted(Limit::SlotQueue));
}

#[test]
fn a_run_and_the_programs_own_messages_never_meet() {
    for seed in 0..10 {
        let results = Simulation::new(4).seed(seed).run(async |world| {
            let (mut neighbours, mut got, mut sum) = (ring(world), [0u8], [1u32]);
            let graph = Graph::new(world, &mut neighbours).await?;
            let mut wildcard = world.recv(Any, Any, &mut got);
            assert_eq!(wildcard.test()?, None);
            let slots = &mut [Slot::new(), Slot::new()];
            let (node, ()) =
                join(graph.run(Hs::new(), slots), world.allreduce(&mut sum, Sum)).await?;
            join(wildcard, world.send(world.neighbour(1), Tag(2), &[9u8])).await?;
            Ok::<_, Error>((node.leader(), got, sum))
        });
        assert_eq!(results, [Ok((Some(Id(3)), [9], [4])); 4]);
    }
}

#[test]
fn a_run_takes_exactly_its_algorithms_messages() {
    let (results, traffic) = Simulation::new(6).measure(async |world| {
        let mut neighbours = ring(world);
        let echo = Echo::new(Id(0), 1u8, u8::wrapping_add);
        let graph = Graph::unchecked(world, &mut neighbours)?;
        Ok::<_, Error>(graph.run(echo, &mut [Slot::new(), Slot::new()]).await?.total().copied())
    });
    assert_eq!((results[0], traffic.messages), (Ok(Some(6)), 12));
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn the_checker_proves_the_driver() {
    let verdict = check(3, async |world: &Comm<'_>| {
        let mut neighbours = ring(world);
        let (graph, slots) =
            (Graph::unchecked(world, &mut neighbours)?, &mut [Slot::new(), Slot::new()]);
        let node = graph.run(Echo::new(Id(0), 1u8, u8::wrapping_add), slots).await?;
        assert!(world.rank() != Rank(0) || node.total() == Some(&3));
        Ok::<_, Error>(())
    });
    verdict.assert_proved();
}

#[test]
fn an_algorithm_that_halts_fails_when_a_neighbour_dies() {
    let results = Simulation::new(4).crash(Rank(2), SECOND).run(async |world| {
        let mut neighbours = ring(world);
        let graph = Graph::new(world, &mut neighbours).await?;
        world.sleep(if world.rank() == Rank(2) { 2 * SECOND } else { Duration::ZERO }).await?;
        graph.run(Hs::new(), &mut [Slot::new(), Slot::new()]).await.map(drop)
    });
    assert!(results.iter().all(|result| matches!(result, Err(Error::Lost { .. }))), "{results:?}");
    assert!(results.contains(&Err(Error::Lost { rank: Rank(2), cause: Cause::Closed })));
}

/// Each rank's leader and distance at `seconds` after its start, on a ring of 6.
fn healing(simulation: Simulation, seconds: &[u64]) -> Vec<Vec<(u64, u32)>> {
    let views = std::cell::RefCell::new(vec![Vec::new(); seconds.len()]);
    simulation.run(async |world| {
        let (mut neighbours, mut slots) = (ring(world), [Slot::new(), Slot::new()]);
        let graph = Graph::new(world, &mut neighbours).await?;
        let mut running = graph.run(Heal::new(SECOND / 10, 6), &mut slots);
        for (index, &second) in seconds.iter().chain(&[seconds[seconds.len() - 1] + 1]).enumerate()
        {
            let at = convoke::Instant::ZERO + Duration::from_secs(second);
            assert_eq!(running.until(|_| false).deadline(at).await, Err(Error::Timeout));
            let view = (
                world.rank(),
                (running.node().leader().unwrap().0, running.node().distance().unwrap()),
            );
            views.borrow_mut().get_mut(index).into_iter().for_each(|views| views.push(view));
        }
        Ok::<_, Error>(())
    });
    let by_rank = |mut views: Vec<(Rank, _)>| {
        views.sort();
        views.into_iter().map(|view| view.1).collect()
    };
    views.take().into_iter().map(by_rank).collect()
}

#[test]
fn heal_outlives_two_leaders_and_a_partition() {
    let whole = [(5, 1), (5, 2), (5, 3), (5, 2), (5, 1), (5, 0)];
    for limits in [Limits::HOST, Limits::SMALLEST] {
        let job = || Simulation::new(6).limits(limits).latency(Duration::from_millis(1));
        let views =
            healing(job().crash(Rank(5), 3 * SECOND).crash(Rank(4), 6 * SECOND), &[2, 5, 8]);
        assert_eq!(views[0], whole);
        assert_eq!(views[1], [(4, 4), (4, 3), (4, 2), (4, 1), (4, 0)]);
        assert_eq!(views[2], [(3, 3), (3, 2), (3, 1), (3, 0)]);

        // It is too short for the engine to give the peers up, so the two sides meet again.
        let views = healing(job().partition([Rank(1), Rank(2)], 3 * SECOND..7 * SECOND), &[6, 10]);
        assert_eq!(views[0], [(5, 1), (2, 1), (2, 0), (5, 2), (5, 1), (5, 0)]);
        assert_eq!(views[1], whole);
    }
}

#[test]
fn a_node_at_rest_holds_up_no_collective_even_without_credit() {
    for seed in 0..10 {
        let job = Simulation::new(4).seed(seed).limits(Limits::SMALLEST).latency(SECOND / 1000);
        let results = job.run(async |world| {
            let (mut neighbours, mut slots) = (ring(world), [Slot::new(), Slot::new()]);
            let graph = Graph::new(world, &mut neighbours).await?;
            let mut running = graph.run(Heal::new(SECOND / 10, 4), &mut slots);
            running.during(world.sleep(world.rank().0 * 3 * SECOND + SECOND / 2)).await?;
            world.barrier().await?;
            let leader = running.settle().await?;
            running.during(world.barrier()).await.map(|()| leader)
        });
        assert_eq!(results, [Ok(Id(3)); 4]);
    }
}
