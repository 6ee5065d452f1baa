//! Exclusive scans, displacements, arrays and sizes as elements, and communicators of a host.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::task::Poll;
use std::time::Duration;

use convoke_core::endpoint::{Handle, Outgoing};
use convoke_core::internals::{self, Observed, Observer};
use convoke_core::{
    Comm, Error, Located, Max, MaxLoc, Min, Operation, Rank, Result, Sum, Tag, View, ViewMut, job,
};
use convoke_mem::{Checker, Limits, Simulation};
use convoke_tests::pinned;

const GAP: u32 = u32::MAX;

fn few_connections(mut limits: Limits, size: u32) -> Limits {
    limits.connections = size.next_power_of_two().ilog2() as usize;
    limits
}

/// A block is lent only if it is short, as on a board.
fn little_scratch() -> Limits {
    let mut limits = Limits::SMALLEST;
    limits.scratch = 64;
    limits
}

fn simulations(size: u32) -> [Simulation; 6] {
    let with = |limits| Simulation::new(size).limits(limits);
    [
        with(Limits::HOST),
        with(Limits::HOST).hosts(|rank| rank.0 / 3),
        with(Limits::SMALLEST),
        with(few_connections(Limits::HOST, size)),
        with(few_connections(Limits::SMALLEST, size)),
        with(few_connections(little_scratch(), size)),
    ]
}

fn succeed(simulation: &Simulation, program: impl AsyncFn(&Comm<'_>) -> Result<()>) {
    let results = simulation.run(program);
    assert!(results.iter().all(Result::is_ok), "{results:?}");
}

/// The program is given a length, and asserts what it gets.
fn sweep(program: impl AsyncFn(&Comm<'_>, usize) -> Result<()>) {
    for simulation in (1..=9).flat_map(simulations) {
        succeed(&simulation, async |world| {
            for len in [0, 1, 21] {
                program(world, len).await?;
            }
            Ok(())
        });
    }
}

fn prove(program: impl AsyncFn(&Comm<'_>, usize) -> Result<()>) {
    for size in 1..=5 {
        for (segment, scratch, connections) in
            [(4096, 4096, 5), (16, 16, 5), (16, 4096, 0), (16, 16, 0)]
        {
            let mut limits = Limits::SMALLEST;
            (limits.buffer, limits.credit) = (400, 4000);
            (limits.segment, limits.scratch, limits.connections) = (segment, scratch, connections);
            for len in [0, 3] {
                let checker = Checker::new(size).limits(limits);
                checker.run(async |world| program(world, len).await).assert_proved();
            }
        }
    }
}

/// Neither commutative nor associative, so that any other order of combination shows.
fn mix(left: u32, right: u32) -> u32 {
    left.rotate_left(7).wrapping_mul(0x9e37_79b1).wrapping_add(right)
}

fn values(rank: usize, range: Range<usize>) -> Vec<u32> {
    range.map(|at| (rank << 24 | at) as u32).collect()
}

async fn exscans(world: &Comm<'_>, len: usize) -> Result<()> {
    let me = world.rank().index();
    // Ranks mix the two forms, both ways round.
    for in_place in [me % 2 == 1, me % 2 != 1] {
        let mine = values(me, 0..len);
        let before = if in_place { mine.clone() } else { vec![GAP; len] };
        let mut got = before.clone();
        match in_place {
            true => world.exscan(&mut got, mix).await?,
            false => world.exscan_into(&mine, &mut got, mix).await?,
        }
        let below = |at| pinned((0..me).flat_map(|rank| values(rank, at..at + 1)), mix);
        assert_eq!(got, if me == 0 { before } else { (0..len).map(below).collect() });
    }
    Ok(())
}

#[test]
fn an_exscan_combines_the_lower_ranks_in_the_pinned_order() {
    sweep(exscans);
    prove(exscans);
}

#[test]
fn an_exscan_is_not_taken_for_a_scan() {
    let results = Simulation::new(2).run(async |world| match world.rank() {
        Rank(0) => world.scan(&mut [1u8], Sum).await,
        _ => world.exscan(&mut [1u8], Sum).await,
    });
    let error = results[1].unwrap_err();
    assert!(matches!(error, Error::Mismatch { .. }), "{error}");
    assert!(error.to_string().contains("exscan of 1 × u8 with Sum"), "{error}");
}

/// What `from` has for `to`. Some are 0.
fn count(len: usize, from: usize, to: usize) -> usize {
    len * ((from * 5 + to * 3 + 1) % 4)
}

/// A buffer's blocks, as one rank lays them out.
struct Layout {
    counts: Vec<usize>,
    blocks: Vec<Range<usize>>,
    len: usize,
}

/// Style 0 has no displacements. The others have gaps, in rising, falling and shuffled order.
const STYLES: usize = 4;

impl Layout {
    fn new(world: &Comm<'_>, style: usize, count: impl Fn(usize) -> usize) -> Self {
        let counts: Vec<_> = (0..world.size()).map(count).collect();
        let mut order: Vec<_> = (0..world.size()).collect();
        match style {
            2 => order.reverse(),
            3 => order.sort_by_key(|rank| (rank * 7 + world.rank().index()) % 11),
            _ => {}
        }
        let (mut blocks, mut len) = (vec![0..0; world.size()], style);
        for rank in order {
            blocks[rank] = len..len + counts[rank];
            len = blocks[rank].end + style * (rank % 3);
        }
        Self { counts, blocks, len }
    }

    fn filled(&self, block: impl Fn(usize) -> Vec<u32>) -> Vec<u32> {
        let mut all = vec![GAP; self.len];
        for (rank, range) in self.blocks.iter().enumerate() {
            all[range.clone()].copy_from_slice(&block(rank));
        }
        all
    }
}

async fn rooted(world: &Comm<'_>, len: usize) -> Result<()> {
    let me = world.rank().index();
    for style in 1..STYLES {
        let root = Rank((style * 2 % world.size()) as u32);
        let layout = Layout::new(world, style, |rank| count(len, rank, 0));
        let block = |rank| values(rank, 0..layout.counts[rank]);
        let (all, mut mine) = (layout.filled(block), vec![GAP; layout.counts[me]]);
        if world.rank() == root {
            let mut back = vec![GAP; layout.len];
            world.scatterv_at(root, &all, &layout.blocks, &mut mine).await?;
            world.gatherv_at(root, &mine, &mut back, &layout.blocks).await?;
            assert_eq!(back, all);
        } else if me % 2 == 1 {
            world.scatterv_at(root, &[], &[], &mut mine).await?;
            world.gatherv(root, &mine, &mut [], &[]).await?;
        } else {
            world.scatterv(root, &[], &[], &mut mine).await?;
            world.gatherv_at(root, &mine, &mut [], &[]).await?;
        }
        assert_eq!(mine, block(me));
    }
    Ok(())
}

async fn allgather_in_style(world: &Comm<'_>, len: usize, style: usize) -> Result<()> {
    let (me, layout) =
        (world.rank().index(), Layout::new(world, style, |rank| count(len, rank, 0)));
    let block = |rank| values(rank, 0..layout.counts[rank]);
    for in_place in [me % 2 == 1, me % 2 != 1] {
        let mut all = vec![GAP; layout.len];
        if in_place {
            all[layout.blocks[me].clone()].copy_from_slice(&block(me));
        }
        match (style, in_place) {
            (0, false) => world.allgatherv(&block(me), &mut all, &layout.counts).await?,
            (0, true) => world.allgatherv_in_place(&mut all, &layout.counts).await?,
            (_, false) => world.allgatherv_at(&block(me), &mut all, &layout.blocks).await?,
            (_, true) => world.allgatherv_in_place_at(&mut all, &layout.blocks).await?,
        }
        assert_eq!(all, layout.filled(block));
    }
    Ok(())
}

async fn alltoall_in_style(world: &Comm<'_>, len: usize, style: usize) -> Result<()> {
    let me = world.rank().index();
    let block = |from, to| values(from * 16 + to, 0..count(len, from, to));
    let sent = Layout::new(world, (STYLES - style) % STYLES, |to| count(len, me, to));
    let received = Layout::new(world, style, |from| count(len, from, me));
    let (input, mut output) = (sent.filled(|to| block(me, to)), vec![GAP; received.len]);
    match style {
        0 => world.alltoallv(&input, &sent.counts, &mut output, &received.counts).await?,
        _ => world.alltoallv_at(&input, &sent.blocks, &mut output, &received.blocks).await?,
    }
    assert_eq!(output, received.filled(|from| block(from, me)));
    Ok(())
}

/// Every rank has each style in turn, and its neighbours another.
async fn unrooted(world: &Comm<'_>, len: usize) -> Result<()> {
    for style in (0..STYLES).map(|turn| (turn + world.rank().index()) % STYLES) {
        allgather_in_style(world, len, style).await?;
        alltoall_in_style(world, len, style).await?;
    }
    Ok(())
}

#[test]
fn a_root_may_have_its_blocks_anywhere() {
    sweep(rooted);
    prove(rooted);
}

#[test]
fn every_rank_may_have_its_blocks_anywhere() {
    sweep(unrooted);
    prove(unrooted);
}

#[test]
fn so_may_the_ranks_of_a_crowded_host() {
    for shares_memory in [true, false] {
        sweep(async |world, len| {
            unrooted(&internals::as_if_oversubscribed(world, shares_memory), len).await
        });
    }
}

struct Log<'a>(&'a RefCell<Vec<(Rank, Rank, u64)>>, Rank);

impl Observer for Log<'_> {
    fn sending(&self, [before, _]: [Handle; 2], outgoing: &Outgoing, _: Poll<Result<()>>) {
        if before == Handle::Unstarted {
            self.0.borrow_mut().push((self.1, outgoing.to, outgoing.envelope.len));
        }
    }
}

/// The sender, receiver and bytes of every message.
fn messages(
    simulation: &Simulation,
    program: impl AsyncFn(&Comm<'_>) -> Result<()>,
) -> Vec<(Rank, Rank, u64)> {
    let log = RefCell::default();
    let results = simulation.run_drivers(async |node| {
        let watched = async |world: &Comm<'_>| {
            let observer = Log(&log, world.rank());
            program(&internals::through(world, &Observed { inner: node, observer })).await
        };
        job::run::<_, Error>(node, watched).await
    });
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    let mut log = log.take();
    log.sort();
    log
}

#[test]
fn displacements_change_no_message() {
    for (simulation, len) in simulations(5).iter().flat_map(|each| [(each, 1), (each, 21)]) {
        let [plain, displaced] = [0, 3].map(|style| {
            messages(simulation, async |world| {
                allgather_in_style(world, len, style).await?;
                alltoall_in_style(world, len, style).await
            })
        });
        assert!(!plain.is_empty());
        assert_eq!(plain, displaced);
    }
}

#[test]
fn blocks_of_an_input_may_overlap() {
    sweep(async |world, len| {
        let (me, size) = (world.rank().index(), world.size());
        let windows: Vec<_> = (0..size).map(|rank| rank..rank + len).collect();
        let (input, mut mine) = (values(me, 0..size + len), vec![GAP; len]);
        world.scatterv_at(Rank(0), &input, &windows, &mut mine).await?;
        assert_eq!(mine, values(0, me..me + len));

        let (layout, mut all) = (Layout::new(world, 0, |_| len), vec![GAP; size * len]);
        world.alltoallv_at(&input, &windows, &mut all, &layout.blocks).await?;
        assert_eq!(all, layout.filled(|rank| values(rank, me..me + len)));
        Ok(())
    });
}

#[test]
fn wrong_blocks_are_refused_before_anything_is_sent() {
    let sent = messages(&Simulation::new(2), async |world| {
        let (me, mut all, fine) = (world.rank(), [GAP; 5], [0..2, 2..4]);
        let backwards = Range { start: 2, end: 0 };
        let cases: [(&[_], _); _] = [
            (&[2..4, 1..3], "two blocks of the output overlap"),
            (&[0..2, 4..6], "has 5 elements, but this call needs 6"),
            (&[0..2, 2..usize::MAX], "has 5 elements, but"),
            (&[backwards, 2..4], "ends before it starts"),
            (&[0..2, 2..4, 4..4], "the list of blocks has 3 elements, but this call needs 2"),
        ];
        for (case, (blocks, expected)) in cases.into_iter().enumerate() {
            let mut outcomes = vec![
                world.gatherv_at(me, &[1, 2], &mut all, blocks).await,
                world.allgatherv_at(&[1, 2], &mut all, blocks).await,
                world.allgatherv_in_place_at(&mut all, blocks).await,
                world.alltoallv_at(&[1; 5], &fine, &mut all, blocks).await,
            ];
            if case > 0 {
                outcomes.push(world.scatterv_at(me, &[1; 5], blocks, &mut all[..2]).await);
                outcomes.push(world.alltoallv_at(&[1; 5], blocks, &mut all, &fine).await);
            }
            for error in outcomes.into_iter().map(Result::unwrap_err) {
                assert!(error.to_string().contains(expected), "{error}");
            }
        }
        for own_block in [
            world.scatterv_at(me, &[1; 5], &fine, &mut all[..1]).await,
            world.gatherv_at(me, &[1], &mut all, &fine).await,
            world.allgatherv_at(&[1], &mut all, &fine).await,
            world.alltoallv_at(&[1; 5], &[0..1, 0..1], &mut all, &fine).await,
        ] {
            assert!(matches!(own_block, Err(Error::Length { found: 1, expected: 2, .. })));
        }
        assert_eq!(all, [GAP; 5]);
        Ok(())
    });
    assert_eq!(sent, []);
}

#[test]
fn a_cancelled_allgather_leaves_the_gaps_as_they_were() {
    let kept = Cell::new(false);
    Simulation::new(4).limits(few_connections(little_scratch(), 4)).run(async |world| {
        if world.rank() != Rank(0) {
            return world.sleep(Duration::from_secs(2)).await;
        }
        let (mut all, blocks) = (values(9, 0..100), [70..90, 5..25, 50..70, 28..48]);
        let gathering = world.allgatherv_at(&[1; 20], &mut all, &blocks);
        assert_eq!(gathering.timeout(Duration::from_secs(1)).await, Err(Error::Timeout));
        let gaps = [0..5, 25..28, 48..50, 90..100];
        kept.set(gaps.into_iter().all(|gap| all[gap.clone()] == values(9, gap)));
        Ok(())
    });
    assert!(kept.get());
}

#[test]
fn arrays_are_reduced_element_by_element() {
    sweep(async |world, len| {
        // Sums of these round, so hosts of three ranks must not change the order.
        let point = |rank: usize| {
            [0.1, 1e9, -3.7].map(|x: f64| x.powi(rank as i32 % 3) / (rank + 3) as f64)
        };
        let (me, size) = (world.rank().index(), world.size());
        let mut points = vec![point(me); len];
        world.allreduce(&mut points, Sum).await?;
        let sum =
            [0, 1, 2].map(|axis| pinned((0..size).map(|rank| point(rank)[axis]), |a, b| a + b));
        assert_eq!(points, vec![sum; len]);

        let mut nested = vec![[[me, size - me], [7, me % 2]]; len];
        world.allreduce(&mut nested, Max).await?;
        assert_eq!(nested, vec![[[size - 1, size], [7, usize::from(size > 1)]]; len]);
        Ok(())
    });
}

#[test]
fn windows_accumulate_arrays_even_if_a_message_holds_only_part_of_one() {
    for limits in [Limits::HOST, Limits::SMALLEST] {
        for size in 1..=9 {
            succeed(&Simulation::new(size).limits(limits), async |world| {
                let (me, root) = (world.rank(), Rank(0));
                let window = world.window::<[[usize; 3]; 100]>(2).await?;
                window.accumulate(root, 1, &[[[1, 2, 3]; 100]], Sum).await?;
                window.fence().await?;
                let mut got = [[[9; 3]; 100]; 2];
                window.get(root, 0, &mut got).await?;
                assert_eq!(got, [[[0; 3]; 100], [[1, 2, 3].map(|n| n * world.size()); 100]]);
                window.close().await?;

                // Numbers of five bytes do not fill a message evenly.
                let window = world.window::<[Located<u8>; 501]>(1).await?;
                window
                    .accumulate(root, 0, &[[Located::new(me.0 as u8 + 1, me.0); 501]], MaxLoc)
                    .await?;
                window.fence().await?;
                let mut got = [[Located::default(); 501]];
                window.get(root, 0, &mut got).await?;
                assert_eq!(got, [[Located::new(size as u8, size - 1); 501]]);
                window.close().await
            });
        }
    }
}

#[test]
fn sizes_are_reduced_like_other_integers() {
    sweep(async |world, len| {
        let (mut counts, mut steps) = (vec![len; len], vec![-(world.rank().0 as isize); len]);
        world.allreduce(&mut counts, Sum).await?;
        world.allreduce(&mut steps, Min).await?;
        assert_eq!(counts, vec![len * world.size(); len]);
        assert_eq!(steps, vec![1 - world.size() as isize; len]);
        Ok(())
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_size_is_taken_only_as_an_integer_of_its_width() {
    succeed(&Simulation::new(2), async |world| {
        if world.rank() == Rank(0) {
            return world.send(Rank(1), Tag(0), &[usize::MAX]).await;
        }
        let as_on_a_board = world.recv(Rank(0), Tag(0), &mut [0u32; 2]).await;
        assert!(matches!(as_on_a_board, Err(Error::WrongType { .. })));
        let mut wide = [0u64];
        world.recv(Rank(0), Tag(0), &mut wide).await?;
        assert_eq!(wide, [u64::MAX]);
        Ok(())
    });
}

#[test]
fn a_host_gets_a_communicator_of_its_ranks_in_order() {
    let layouts: [fn(Rank) -> u32; _] =
        [|_| u32::MAX, |rank| rank.0, |rank| rank.0 / 4, |rank| rank.0 % 3];
    for (size, host) in (1..=9).flat_map(|size| layouts.map(|host| (size, host))) {
        // The host's own tree needs connections beside the job's.
        let mut few = Limits::SMALLEST;
        few.connections = 6;
        for limits in [Limits::HOST, Limits::SMALLEST, few] {
            succeed(&Simulation::new(size).limits(limits).hosts(host), async |world| {
                let here = world.split_by_host().await?;
                let mut members = vec![0; here.size()];
                here.allgather(&[world.rank().0], &mut members).await?;
                let expected = world.ranks().filter(|&rank| host(rank) == host(world.rank()));
                assert_eq!(members, expected.map(|rank| rank.0).collect::<Vec<_>>());
                Ok(())
            });
        }
    }
}

#[test]
fn tiles_may_come_from_a_closure_that_is_not_sync() {
    // The root keeps the counts of over 64 tiles in another place.
    let many = [64, 65].map(Simulation::new);
    let few = (1..=9).flat_map(|size| simulations(size).into_iter().take(5));
    for simulation in few.chain(many) {
        succeed(&simulation, async |world| {
            let (me, len) = (world.rank(), 3 * world.size());
            let width = Cell::new(3);
            let part =
                |rank: Rank| 3 * rank.index()..3 * rank.index() + (rank.index() + 1) % width.get();
            let (all, mut mine): (Vec<_>, _) = ((1..=len as u8).collect(), vec![0; part(me).len()]);
            let tile = |rank| View::new(&all, [len]).block([part(rank)]);
            world.scatter_views(Rank(0), &tile, ViewMut::new(&mut mine, [part(me).len()])).await?;
            assert_eq!(mine, all[part(me)]);

            let mut back = vec![0; len];
            let whole = ViewMut::new(&mut back, [len]);
            let tile = |rank| whole.block([part(rank)]);
            world.gather_views(Rank(0), View::new(&mine, [mine.len()]), &tile).await?;
            assert!(me != Rank(0) || world.ranks().all(|rank| back[part(rank)] == all[part(rank)]));
            Ok(())
        });
    }
}
