//! Grids and views.

use convoke::{Error, Limit, Limits, Rank, Shift, Tag, View, ViewMut, balanced_dimensions};
use convoke_mem::{Conditions, Simulation};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn balanced_dimensions_are_the_closest_that_there_are() {
    for ranks in 1..=400usize {
        let all = (1..=ranks).flat_map(|a| (1..=a).map(move |b| [a, b, ranks / (a * b)]));
        let exact = all.filter(|&[a, b, c]| a * b * c == ranks && c <= b);
        assert_eq!(
            balanced_dimensions(ranks, [0; 3]).ok(),
            exact.min_by_key(|&[a, b, c]| (a - c, a, b))
        );
    }
    assert_eq!(balanced_dimensions(65_536, [0; 5]), Ok([16, 8, 8, 8, 8]));
    assert_eq!(balanced_dimensions(4_294_967_291, [0, 1, 0]), Ok([4_294_967_291, 1, 1]));
    assert_eq!(
        balanced_dimensions(3_675_672_000, [0; 40]).map(|all| (all[0], all[39])),
        Ok((17, 1))
    );
    assert_eq!((balanced_dimensions(1, []), balanced_dimensions(6, [2, 3])), (Ok([]), Ok([2, 3])));
    assert_eq!(balanced_dimensions(12, [2, 3]), Err(Error::GridSize { cells: 6, size: 12 }));
    assert!(
        balanced_dimensions(0, [0]).is_err() && balanced_dimensions(4, [usize::MAX, 2, 0]).is_err()
    );
}

#[test]
fn ranks_lie_in_row_major_order_and_wrap_where_the_grid_does() {
    let results = Simulation::new(6).run(async |world| {
        assert_eq!(
            world.grid([2, 2], [true; 2]).await.err(),
            Some(Error::GridSize { cells: 4, size: 6 })
        );
        let grid = world.grid([2, 3], [false, true]).await?;
        assert_eq!((grid.rank(), grid.coordinates_of(Rank(5))), (world.rank(), [1, 2]));
        assert_eq!(
            [[1, -1], [0, 7], [2, 0], [-1, 0]].map(|at| grid.rank_at(at)),
            [Some(Rank(5)), Some(Rank(1)), None, None]
        );
        let steps = [(0, 1), (0, -2), (0, isize::MIN), (1, 0), (1, -4), (1, isize::MIN)];
        let plain = |Shift { from, to }| [from, to].map(|rank| rank.map(|rank| rank.0));
        Ok::<_, Error>(steps.map(|(dimension, step)| plain(grid.shift(dimension, step))))
    });
    let around = |from, to| [Some(from), Some(to)];
    // −2⁶³ is 1 more than a multiple of 3.
    assert_eq!(
        results[3],
        Ok([[Some(0), None], [None; 2], [None; 2], around(3, 3), around(4, 5), around(5, 4)])
    );
}

#[test]
fn a_shift_past_an_open_edge_changes_nothing_however_small_the_scratch() {
    let mut limits = Limits::SMALLEST;
    limits.scratch = 64;
    let results = Simulation::new(3).limits(limits).run(async |world| {
        let (line, mut data) = (world.grid([3], [false]).await?, [world.rank().0; 100]);
        let Shift { from, to } = line.shift(0, 1);
        let status = line.sendrecv_replace(to, Tag(0), from, Tag(0), &mut data).await?;
        assert_eq!(line.probe(None, Tag(0)).await?.source, Rank::NOBODY);
        assert!(line.send(Rank::NOBODY, Tag(0), &data).await.is_err());
        Ok::<_, Error>((status.source, status.count, data))
    });
    assert_eq!(
        results,
        [
            Ok((Rank::NOBODY, 0, [0; 100])),
            Ok((Rank(0), 100, [0; 100])),
            Ok((Rank(1), 100, [1; 100]))
        ]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn neighbours_exchange_blocks_and_sub_grids_keep_their_dimensions(
        conditions: Conditions,
        dimensions in [1..=3usize, 1..=3, 1..=2],
        periodic: [bool; 3],
    ) {
        let results = conditions.simulation(dimensions.iter().product::<usize>() as u32).run(async |world| {
            let grid = world.grid(dimensions, periodic).await?;
            let (me, mut one, mut each) = (grid.rank().0, [99; 6], [[99; 2]; 6]);
            grid.neighbour_allgather(&[me], &mut one).await?;
            grid.neighbour_alltoall(&[0, 1, 2, 3, 4, 5].map(|side| [me, side]), &mut each).await?;
            for side in 0..6 {
                let peer = grid.shift(side / 2, if side % 2 == 0 { -1 } else { 1 }).to;
                assert_eq!(each[side], peer.map_or([99; 2], |peer| [peer.0, side as u32 ^ 1]));
                assert_eq!(one[side], each[side][0]);
            }

            let ([x, y, z], plane) = (grid.coordinates(), grid.sub_grid([2, 0]).await?);
            assert_eq!((plane.coordinates(), plane.periodic()), ([z, x], [periodic[2], periodic[0]]));
            assert_eq!(plane.size(), dimensions[0] * dimensions[2]);
            for rank in plane.ranks() {
                let [z, x] = plane.coordinates_of(rank);
                assert_eq!(grid.coordinates_of(plane.translate(rank, &grid).unwrap()), [x, y, z]);
            }
            assert_eq!(grid.sub_grid([]).await?.size(), 1);
            Ok::<_, Error>(())
        });
        prop_assert!(results.iter().all(Result::is_ok), "{results:?}");
    }

    #[test]
    fn a_view_is_the_elements_that_nested_loops_would_visit(
        axes in [(0..4usize, 0..4usize, 0..3usize, 1..4usize), (0..4, 0..4, 0..3, 1..4), (0..4, 0..4, 0..3, 1..4)],
        transposed: bool,
    ) {
        let shape = axes.map(|(before, len, after, _)| before + len + after);
        let (ranges, steps) = (axes.map(|(before, len, ..)| before..before + len), axes.map(|axis| axis.3));
        let along = |axis: usize| ranges[axis].clone().step_by(steps[axis]);
        let mut places: Vec<_> = along(0).flat_map(|i| along(1).flat_map(move |j| along(2).map(move |k| [i, j, k]))).collect();
        if transposed {
            places.sort_by_key(|&[i, j, k]| [k, j, i]);
        }
        let expected: Vec<_> = places.iter().map(|[i, j, k]| ((i * shape[1] + j) * shape[2] + k) as u16 + 1).collect();

        let all: Vec<_> = (1..=shape.iter().product::<usize>() as u16).collect();
        let (view, mut packed) = (View::new(&all, shape).block(ranges.clone()).step_by(steps), vec![0; places.len()]);
        if transposed { view.transposed() } else { view }.copy_to(&mut packed);
        prop_assert_eq!(&packed, &expected);

        let mut filled = vec![0; all.len()];
        let view = ViewMut::new(&mut filled, shape).block(ranges.clone()).step_by(steps);
        if transposed { view.transposed() } else { view }.copy_from(&packed);
        prop_assert_eq!(filled, all.iter().map(|n| if expected.contains(n) { *n } else { 0 }).collect::<Vec<_>>());
    }

    #[test]
    fn uneven_tiles_are_scattered_and_gathered(conditions: Conditions, shape in [0..9usize, 0..9], root in 0..6u32, few: bool) {
        let mut limits = conditions.limits();
        limits.connections = if few { 3 } else { usize::MAX };
        let matrix: Vec<_> = (0..(shape[0] * shape[1]) as u32).collect();
        let results = conditions.simulation(6).limits(limits).run(async |world| {
            let grid = world.grid([2, 3], [false; 2]).await?;
            let tile = |rank| {
                let at = grid.coordinates_of(rank);
                [0, 1].map(|axis| shape[axis] * at[axis] / (2 + axis)..shape[axis] * (at[axis] + 1) / (2 + axis))
            };
            // The tile goes inside a halo.
            let [rows, columns] = tile(grid.rank()).map(|range| range.len());
            let (mut local, mut result) = (vec![0; (rows + 2) * (columns + 2)], vec![0; matrix.len()]);
            let inner = ViewMut::new(&mut local, [rows + 2, columns + 2]).block([1..rows + 1, 1..columns + 1]);
            grid.scatter_views(Rank(root), &|rank| View::new(&matrix, shape).block(tile(rank)), inner).await?;
            let (mut got, mut expected) = (vec![0; rows * columns], vec![0; rows * columns]);
            View::from(inner).copy_to(&mut got);
            View::new(&matrix, shape).block(tile(grid.rank())).copy_to(&mut expected);
            assert_eq!(got, expected);
            let whole = ViewMut::new(&mut result, shape);
            grid.gather_views(Rank(root), inner, &|rank| whole.block(tile(rank))).await?;
            Ok::<_, Error>(result)
        });
        prop_assert!(results.iter().all(Result::is_ok), "{results:?}");
        prop_assert_eq!(&results[root as usize], &Ok(matrix));
    }
}

#[test]
fn a_view_that_does_not_fit_is_an_error() {
    let mut limits = Limits::HOST;
    limits.scratch = 64;
    let results = Simulation::new(1).limits(limits).run(async |world| {
        let (me, mut data) = (world.rank(), [1u8; 100]);
        let all = ViewMut::new(&mut data, [10, 10]);
        assert_eq!(world.send_view(me, Tag(0), all).await, Err(Error::Exhausted(Limit::Scratch)));
        let uneven = world.gather_views(me, all.row(0), &|_| all.block([0..1, 0..9])).await;
        assert_eq!(uneven, Err(Error::Length { argument: "`input`", found: 10, expected: 9 }));

        world.send(me, Tag(0), &[7u8; 3]).await?;
        let short = world.recv_view(me, Tag(0), all.block([0..2, 0..1])).await;
        assert!(matches!(short, Err(Error::TooLong { sent: 3, room: 2, .. })));
        assert_eq!(world.recv_view(me, Tag(0), all.column(1)).await?.count, 3);
        Ok::<_, Error>([1, 11, 21, 31].map(|at| data[at]))
    });
    assert_eq!(results, [Ok([7, 7, 7, 1])]);
}

/// The links between hosts in an open grid, without and with reordering.
fn cut<const D: usize>(dimensions: [usize; D], host: fn(u32) -> u32) -> [usize; 2] {
    let job = Simulation::new(dimensions.iter().product::<usize>() as u32)
        .hosts(move |rank| host(rank.0));
    let results = job.run(async |world| {
        let plain = world.grid(dimensions, [false; D]).await?;
        let moved = world.grid(dimensions, [false; D]).reorder().await?;
        moved.barrier().await?;
        let cuts = [&plain, &moved].map(|grid| {
            let peers = (0..D).filter_map(|axis| grid.translate(grid.shift(axis, 1).to?, world));
            peers.filter(|peer| host(peer.0) != host(world.rank().0)).count()
        });
        Ok::<_, Error>((cuts, moved.rank() == world.rank()))
    });
    let results: Vec<_> = results.into_iter().map(Result::unwrap).collect();
    let cuts = [0, 1].map(|which| results.iter().map(|result| result.0[which]).sum());
    assert_eq!(
        cuts[0] == cuts[1],
        results.iter().all(|result| result.1),
        "ranks move only for a gain"
    );
    cuts
}

#[test]
fn reordering_gives_each_host_a_block() {
    assert_eq!(cut([4, 4], |rank| rank / 4), [12, 8]);
    assert_eq!(cut([4, 4], |rank| rank % 2), [12, 4]);
    assert_eq!(cut([6, 6], |rank| rank / 4), [36, 24]);
    assert_eq!(cut([4, 4, 4], |rank| u32::MAX - rank % 8), [96, 48]);
    assert_eq!(cut([7], |rank| rank % 3), [6, 2]);
    assert_eq!(cut([3, 4], |_| 5), [0, 0]);
    assert_eq!(cut([2, 2], |rank| rank), [4, 4]);
    let [before, after] = cut([5, 5], |rank| [0, 1, 0, 2, 1, 0, 3][rank as usize % 7]);
    assert!(2 * after <= before, "{before}, {after}");
}
