//! Every algorithm against a sequential model, with no network and no buffering.

mod player;

use self::player::{Part, mix, play};
use super::schedule::{Algorithm, Schedule};
use super::shape::{Blocks, Place, Shape, Span};
use super::*;

fn pinned(mut level: Vec<u64>) -> u64 {
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair.iter().copied().reduce(mix).unwrap()).collect();
    }
    level[0]
}

fn value(rank: usize, index: usize) -> u64 {
    (rank as u64 + 1) << 32 | index as u64
}

fn values(rank: usize, range: core::ops::Range<usize>) -> Vec<u64> {
    range.map(|index| value(rank, index)).collect()
}

fn reduced(ranks: usize, range: core::ops::Range<usize>) -> Vec<u64> {
    range.map(|index| pinned((0..ranks).map(|rank| value(rank, index)).collect())).collect()
}

#[derive(Clone, Copy, Debug)]
struct Case {
    size: usize,
    root: usize,
    count: usize,
    scratch: usize,
    few_peers: bool,
    in_place: bool,
}

impl Case {
    /// `lens` gives a rank's input and output lengths. The input is filled with its values.
    fn parts(self, lens: impl Fn(usize) -> (usize, usize)) -> Vec<Part> {
        let Self { size, root, count, scratch, few_peers, in_place } = self;
        let part = |me| {
            let (input, output) = lens(me);
            let (place, contents) = match in_place {
                true => (Place::Output, values(me, 0..input)),
                false => (Place::Input, vec![0; output]),
            };
            let (input_blocks, output_blocks) = (Blocks::Equal(count), Blocks::Equal(count));
            let (input, output) = (Span::whole(place, input), Span::whole(Place::Output, output));
            let shape = Shape {
                neighbours: &[],
                leaders: &[],
                is_oversubscribed: false,
                shares_memory: false,
                me,
                size,
                root,
                input,
                output,
                input_blocks,
                output_blocks,
                width: 8,
                scratch,
                few_peers,
                has_multicast: false,
                large: false,
            };
            Part { shape, input: values(me, 0..input.len), output: contents }
        };
        (0..size).map(part).collect()
    }
}

/// What an algorithm asks of its case.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    /// Scratch for everything.
    Room,
    /// It keeps to the job's tree.
    Tree,
}

fn sweep(algorithms: &[(Algorithm, Needs)], forms: &[bool], check: impl Fn(Algorithm, Case)) {
    for (&(algorithm, needs), &in_place) in
        algorithms.iter().flat_map(|a| forms.iter().map(move |f| (a, f)))
    {
        for size in (1..=17).chain([23, 32, 33]) {
            for (count, root) in
                [0, 1, 3, 4, 41].into_iter().zip([0, size - 1, size / 2, size / 3, 1 % size])
            {
                let scratch =
                    if needs == Needs::Room { 2 * size * count.max(1) } else { 4 + size % 2 };
                check(
                    algorithm,
                    Case { size, root, count, scratch, few_peers: needs == Needs::Tree, in_place },
                );
            }
        }
    }
}

fn expect(algorithm: Algorithm, case: Case, parts: Vec<Part>, model: impl Fn(usize) -> Vec<u64>) {
    assert_eq!(play(algorithm, parts).0, (0..case.size).map(model).collect::<Vec<_>>(), "{case:?}");
}

use Needs::{Nothing, Room, Tree};

#[test]
fn broadcasts() {
    use broadcast::*;
    let algorithms: [(Algorithm, _); _] = [
        (binomial::plan, Nothing),
        (linear::plan, Nothing),
        (scatter_allgather::plan, Nothing),
        (binomial::plan, Tree),
    ];
    sweep(&algorithms, &[true], |algorithm, c| {
        expect(algorithm, c, c.parts(|_| (c.count, c.count)), |_| values(c.root, 0..c.count));
    });
}

#[test]
fn scatters() {
    use scatter::*;
    let algorithms: [(Algorithm, _); _] =
        [(binomial::plan, Room), (linear::plan, Nothing), (routed::plan, Tree)];
    sweep(&algorithms, &[false], |algorithm, c| {
        let parts = c.parts(|me| (if me == c.root { c.size * c.count } else { 0 }, c.count));
        expect(algorithm, c, parts, |me| values(c.root, me * c.count..(me + 1) * c.count));
    });
}

fn everyones(c: Case, range: core::ops::Range<usize>) -> Vec<u64> {
    (0..c.size).flat_map(|rank| values(rank, range.clone())).collect()
}

#[test]
fn gathers() {
    use gather::*;
    let algorithms: [(Algorithm, _); _] =
        [(binomial::plan, Room), (linear::plan, Nothing), (routed::plan, Tree)];
    sweep(&algorithms, &[false], |algorithm, c| {
        let parts = c.parts(|me| (c.count, if me == c.root { c.size * c.count } else { 0 }));
        expect(
            algorithm,
            c,
            parts,
            |me| if me == c.root { everyones(c, 0..c.count) } else { vec![] },
        );
    });
}

#[test]
fn allgathers() {
    use allgather::*;
    let algorithms: [(Algorithm, _); _] = [
        (bruck::plan, Nothing),
        (ring::plan, Nothing),
        (pairwise::plan, Nothing),
        (star::plan, Nothing),
        (tree::plan, Tree),
    ];
    sweep(&algorithms, &[false], |algorithm, c| {
        expect(algorithm, c, c.parts(|_| (c.count, c.size * c.count)), |_| {
            everyones(c, 0..c.count)
        });
    });
}

#[test]
fn alltoalls() {
    use alltoall::*;
    let check = |algorithm, c: Case| {
        let parts = c.parts(|_| (c.size * c.count, c.size * c.count));
        expect(algorithm, c, parts, |me| everyones(c, me * c.count..(me + 1) * c.count));
    };
    sweep(&[(bruck::plan, Room), (pairwise::plan, Nothing), (routed::plan, Tree)], &[false], check);
    sweep(&[(star::plan, Room)], &[false], |algorithm, c| {
        check(algorithm, Case { scratch: c.scratch * c.size, ..c })
    });
    sweep(&[(bruck::plan, Room), (swap::plan, Nothing), (swap::plan_routed, Tree)], &[true], check);
}

#[test]
fn reduces() {
    use reduce::*;
    let algorithms: [(Algorithm, _); _] = [
        (binomial::plan, Nothing),
        (rabenseifner::plan, Nothing),
        (rabenseifner::plan, Room),
        (tree::plan, Tree),
    ];
    sweep(&algorithms, &[false, true], |algorithm, c| {
        let parts = c.parts(|me| (c.count, if me == c.root || c.in_place { c.count } else { 0 }));
        expect(algorithm, c, parts, |me| match me == c.root {
            true => reduced(c.size, 0..c.count),
            false => values(me, 0..c.count * usize::from(c.in_place)),
        });
    });
}

#[test]
fn allreduces() {
    use allreduce::*;
    let algorithms: [(Algorithm, _); _] = [
        (doubling::plan, Room),
        (star::plan, Room),
        (rabenseifner::plan, Nothing),
        (rabenseifner::plan, Room),
        (tree::plan, Tree),
    ];
    sweep(&algorithms, &[false, true], |algorithm, c| {
        expect(algorithm, c, c.parts(|_| (c.count, c.count)), |_| reduced(c.size, 0..c.count));
    });
}

#[test]
fn reduce_scatters() {
    use reduce_scatter::*;
    let check = |algorithm, c: Case| {
        let parts = c.parts(|_| (c.size * c.count, c.count));
        expect(algorithm, c, parts, |me| reduced(c.size, me * c.count..(me + 1) * c.count));
    };
    sweep(
        &[(doubling::plan, Room), (block_by_block::plan, Nothing), (block_by_block::plan, Tree)],
        &[false],
        check,
    );
    sweep(&[(pairwise::plan, Nothing)], &[false], |algorithm, c| {
        check(algorithm, Case { scratch: 2 * c.size + 1, ..c })
    });
}

#[test]
fn scans() {
    use scan::*;
    sweep(
        &[(doubling::plan::<true>, Nothing), (tree::plan::<true>, Tree)],
        &[false, true],
        |algorithm, c| {
            expect(algorithm, c, c.parts(|_| (c.count, c.count)), |me| reduced(me + 1, 0..c.count));
        },
    );
}

#[test]
fn exclusive_scans() {
    use scan::*;
    let algorithms: [(Algorithm, _); _] =
        [(doubling::plan::<false>, Nothing), (tree::plan::<false>, Tree)];
    sweep(&algorithms, &[false, true], |algorithm, c| {
        let parts = c.parts(|_| (c.count, c.count));
        let before = parts[0].output.clone();
        expect(algorithm, c, parts, |me| match me {
            0 => before.clone(),
            _ => reduced(me, 0..c.count),
        });
    });
}

/// Each case on hosts with these first ranks, and so many ranks in all.
fn on_hosts(
    layouts: &[(&'static [u32], usize)],
    check: impl Fn(Case, &dyn Fn(Vec<Part>) -> Vec<Part>),
) {
    for (&(leaders, size), count) in
        layouts.iter().flat_map(|it| [0, 1, 5].map(|count| (it, count)))
    {
        let led = |mut parts: Vec<Part>| {
            parts.iter_mut().for_each(|part| part.shape.leaders = leaders);
            parts
        };
        check(
            Case {
                size,
                root: 0,
                count,
                scratch: 4 * size * count.max(1),
                few_peers: false,
                in_place: false,
            },
            &led,
        );
    }
}

/// On these, to combine on each host first is the pinned order.
const ALIGNED: [(&[u32], usize); 6] = [
    (&[0, 2], 3),
    (&[0, 2], 4),
    (&[0, 4, 8], 11),
    (&[0, 8], 9),
    (&[0, 2, 4, 6, 8, 10, 12], 14),
    (&[0, 4, 8, 12, 16], 20),
];

#[test]
fn alltoalls_by_host() {
    let uneven: [(&[u32], _); _] =
        [(&[0, 1], 9), (&[0, 3, 4, 9], 11), (&[0, 7, 12], 23), (&[0, 1, 2, 3, 5], 6)];
    on_hosts(&[&ALIGNED[..], &uneven].concat(), |c, led| {
        for c in [c, Case { in_place: true, ..c }] {
            let parts = led(c.parts(|_| (c.size * c.count, c.size * c.count)));
            expect(alltoall::by_host::plan, c, parts, |me| {
                everyones(c, me * c.count..(me + 1) * c.count)
            });
        }
    });
}

#[test]
fn reduce_scatters_by_host() {
    use reduce_scatter::*;
    on_hosts(&ALIGNED, |c, led| {
        for (algorithm, scratch) in [
            (doubling::plan as Algorithm, c.scratch),
            (by_host::plan, c.scratch),
            (by_host::plan, 2 * c.size + 2),
        ] {
            let c = Case { scratch, ..c };
            let parts = led(c.parts(|_| (c.size * c.count, c.count)));
            expect(algorithm, c, parts, |me| reduced(c.size, me * c.count..(me + 1) * c.count));
        }
    });
}

#[test]
fn scans_by_host() {
    on_hosts(&ALIGNED, |c, led| {
        for c in [c, Case { scratch: 4, in_place: true, ..c }] {
            let parts = || led(c.parts(|_| (c.count, c.count)));
            expect(scan::by_host::plan::<true>, c, parts(), |me| reduced(me + 1, 0..c.count));
            let before = parts().swap_remove(0).output;
            expect(scan::by_host::plan::<false>, c, parts(), |me| {
                if me == 0 { before.clone() } else { reduced(me, 0..c.count) }
            });
        }
    });
}

#[test]
fn latency_algorithms_take_a_logarithmic_number_of_rounds() {
    let c = Case { size: 64, root: 5, count: 1, scratch: 128, few_peers: false, in_place: false };
    let algorithms: [(Algorithm, usize, usize); _] = [
        (barrier::dissemination::plan, 0, 0),
        (broadcast::binomial::plan, 1, 1),
        (scatter::binomial::plan, 64, 1),
        (gather::binomial::plan, 1, 64),
        (allgather::bruck::plan, 1, 64),
        (alltoall::bruck::plan, 64, 64),
        (reduce::binomial::plan, 1, 1),
        (allreduce::doubling::plan, 1, 1),
        (reduce_scatter::doubling::plan, 64, 1),
        (scan::doubling::plan::<true>, 1, 1),
        (scan::doubling::plan::<false>, 1, 1),
    ];
    for (index, (algorithm, input, output)) in algorithms.into_iter().enumerate() {
        assert_eq!(play(algorithm, c.parts(|_| (input, output))).1, 6, "algorithm {index}");
    }
}

/// This holds at compile time, or the tests do not build.
const _: () = {
    const fn may_cross_threads<T: Send + Sync>() {}
    may_cross_threads::<Schedule<'_, '_>>();
};
