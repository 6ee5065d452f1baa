//! Every collective, through the public API, against a sequential model.

use std::ops::Range;

use convoke_core::{Comm, Located, MaxLoc, MinLoc, Rank, Result, Sum, join};
use convoke_mem::{Checker, Conditions, Limits, Simulation};
use convoke_tests::pinned;
use proptest::prelude::*;

use crate::seeded;

/// Neither commutative nor associative, so that any other order of combination shows.
fn mix(left: u32, right: u32) -> u32 {
    left.rotate_left(7).wrapping_mul(0x9e37_79b1).wrapping_add(right)
}

fn value(rank: usize, at: usize) -> u32 {
    (rank << 24 | at) as u32
}

fn values(rank: usize, range: Range<usize>) -> Vec<u32> {
    range.map(|at| value(rank, at)).collect()
}

fn reduced(ranks: usize, range: Range<usize>) -> Vec<u32> {
    range.map(|at| pinned((0..ranks).map(|rank| value(rank, at)), mix)).collect()
}

fn block(counts: &[usize], rank: usize) -> Range<usize> {
    let start = counts[..rank].iter().sum();
    start..start + counts[rank]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Plain,
    InPlace,
    Uneven,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    size: usize,
    root: Rank,
    count: usize,
    form: Form,
}

impl Case {
    /// What `from` has for `to`. Some of the uneven counts are 0.
    fn count(self, from: usize, to: usize) -> usize {
        if self.form == Form::Uneven {
            self.count * ((from * 5 + to * 3 + self.root.index()) % 4) / 2
        } else {
            self.count
        }
    }

    fn counts(self, to: usize) -> Vec<usize> {
        (0..self.size).map(|from| self.count(from, to)).collect()
    }

    fn gathered(self) -> Vec<u32> {
        (0..self.size).flat_map(|rank| values(rank, 0..self.count(rank, 0))).collect()
    }
}

/// Each gives what it got and what the model says.
type Compared = Result<(Vec<u32>, Vec<u32>)>;

async fn broadcast(world: &Comm<'_>, c: Case) -> Compared {
    let mut data = values(world.rank().index(), 0..c.count);
    world.broadcast(c.root, &mut data).await?;
    Ok((data, values(c.root.index(), 0..c.count)))
}

async fn scatter(world: &Comm<'_>, c: Case) -> Compared {
    let (me, counts) = (world.rank().index(), c.counts(0));
    let at_root = world.rank() == c.root;
    let mut all = values(me, 0..if at_root { counts.iter().sum() } else { 0 });
    let mut mine = vec![0; counts[me]];
    match c.form {
        Form::Plain => world.scatter(c.root, &all, &mut mine).await?,
        Form::Uneven => {
            world.scatterv(c.root, &all, if at_root { &counts } else { &[] }, &mut mine).await?
        }
        Form::InPlace if at_root => {
            world.scatter_in_place(c.root, &mut all).await?;
            return Ok((all, values(me, 0..c.size * c.count)));
        }
        Form::InPlace => world.scatter_in_place(c.root, &mut mine).await?,
    }
    Ok((mine, values(c.root.index(), block(&counts, me))))
}

async fn gather(world: &Comm<'_>, c: Case) -> Compared {
    let (me, counts) = (world.rank().index(), c.counts(0));
    let at_root = world.rank() == c.root;
    let expected = if at_root { c.gathered() } else { vec![] };
    let (mut mine, mut all) = (values(me, 0..counts[me]), vec![0; expected.len()]);
    match c.form {
        Form::Plain => world.gather(c.root, &mine, &mut all).await?,
        Form::Uneven => {
            world.gatherv(c.root, &mine, &mut all, if at_root { &counts } else { &[] }).await?
        }
        Form::InPlace if at_root => {
            all[block(&counts, me)].copy_from_slice(&mine);
            world.gather_in_place(c.root, &mut all).await?;
        }
        Form::InPlace => world.gather_in_place(c.root, &mut mine).await?,
    }
    Ok((all, expected))
}

async fn allgather(world: &Comm<'_>, c: Case) -> Compared {
    let (me, counts) = (world.rank().index(), c.counts(0));
    let (mine, mut all) = (values(me, 0..counts[me]), vec![0; counts.iter().sum()]);
    if c.form == Form::InPlace || c.form == Form::Uneven && me % 2 == 1 {
        all[block(&counts, me)].copy_from_slice(&mine);
    }
    match c.form {
        Form::Plain => world.allgather(&mine, &mut all).await?,
        Form::InPlace => world.allgather_in_place(&mut all).await?,
        Form::Uneven if me % 2 == 1 => world.allgatherv_in_place(&mut all, &counts).await?,
        Form::Uneven => world.allgatherv(&mine, &mut all, &counts).await?,
    }
    Ok((all, c.gathered()))
}

async fn alltoall(world: &Comm<'_>, c: Case) -> Compared {
    let me = world.rank().index();
    let sent_by = |from: usize| (0..c.size).map(|to| c.count(from, to)).collect::<Vec<_>>();
    let expected: Vec<_> =
        (0..c.size).flat_map(|from| values(from, block(&sent_by(from), me))).collect();
    let (mut input, mut output) =
        (values(me, 0..sent_by(me).iter().sum()), vec![0; expected.len()]);
    match c.form {
        Form::Plain => world.alltoall(&input, &mut output).await?,
        Form::Uneven => world.alltoallv(&input, &sent_by(me), &mut output, &c.counts(me)).await?,
        Form::InPlace => {
            return world.alltoall_in_place(&mut input).await.map(|()| (input, expected));
        }
    }
    Ok((output, expected))
}

/// Reductions have no uneven form, so there the ranks mix the other two.
fn in_place(world: &Comm<'_>, c: Case) -> bool {
    c.form == Form::InPlace || c.form == Form::Uneven && world.rank().0 % 2 == 1
}

async fn reduce(world: &Comm<'_>, c: Case) -> Compared {
    let input = values(world.rank().index(), 0..c.count);
    let mut output = if in_place(world, c) { input.clone() } else { vec![7; c.count] };
    let expected =
        if world.rank() == c.root { reduced(c.size, 0..c.count) } else { output.clone() };
    match in_place(world, c) {
        true => world.reduce(c.root, &mut output, mix).await?,
        false => world.reduce_into(c.root, &input, &mut output, mix).await?,
    }
    Ok((output, expected))
}

async fn allreduce(world: &Comm<'_>, c: Case) -> Compared {
    let (mut input, mut output) = (values(world.rank().index(), 0..c.count), vec![0; c.count]);
    let result = match in_place(world, c) {
        true => world.allreduce(&mut input, mix).await.map(|()| input),
        false => world.allreduce_into(&input, &mut output, mix).await.map(|()| output),
    };
    Ok((result?, reduced(c.size, 0..c.count)))
}

async fn reduce_scatter(world: &Comm<'_>, c: Case) -> Compared {
    let (me, counts) = (world.rank().index(), c.counts(0));
    let (input, mut output) = (values(me, 0..counts.iter().sum()), vec![0; counts[me]]);
    match c.form {
        Form::Uneven => world.reduce_scatterv(&input, &counts, &mut output, mix).await?,
        _ => world.reduce_scatter(&input, &mut output, mix).await?,
    }
    Ok((output, reduced(c.size, block(&counts, me))))
}

async fn scan(world: &Comm<'_>, c: Case) -> Compared {
    let me = world.rank().index();
    let (mut input, mut output) = (values(me, 0..c.count), vec![0; c.count]);
    let result = match in_place(world, c) {
        true => world.scan(&mut input, mix).await.map(|()| input),
        false => world.scan_into(&input, &mut output, mix).await.map(|()| output),
    };
    Ok((result?, reduced(me + 1, 0..c.count)))
}

fn case(counts: impl Strategy<Value = usize>) -> impl Strategy<Value = Case> {
    let form = prop_oneof![Just(Form::Plain), Just(Form::InPlace), Just(Form::Uneven)];
    (1..=17usize, any::<u32>(), counts, form).prop_map(|(size, root, count, form)| Case {
        size,
        root: Rank(root % size as u32),
        count,
        form,
    })
}

/// A board among the ranks sets the job's profile: its scratch, and perhaps few connections.
fn board(limits: Limits, size: usize, segment: usize, few_peers: bool) -> Limits {
    let mut board = limits;
    board.segment = segment;
    if few_peers {
        board.connections = size.next_power_of_two().ilog2() as usize;
    }
    board
}

fn simulate(
    simulation: Simulation,
    c: Case,
    collective: impl AsyncFn(&Comm<'_>, Case) -> Compared,
) {
    for (rank, result) in
        simulation.run(async |world| collective(world, c).await).into_iter().enumerate()
    {
        let (got, expected) = result.unwrap();
        assert!(
            got == expected,
            "rank {rank} got {:x?}",
            got.iter().zip(&expected).find(|(a, b)| a != b)
        );
    }
}

/// Limits under which blocks of 3 elements get each of a collective's algorithms.
fn checkers(size: usize) -> impl Iterator<Item = Checker> {
    // Blocks that are short, that fit the scratch together, and that are long; and the job's tree.
    [(4096, size), (12 * size, size), (16, size), (16, 0)].into_iter().flat_map(
        move |(segment, connections)| {
            let mut limits = Limits::SMALLEST;
            (limits.buffer, limits.credit, limits.scratch_blocks) = (400, 4000, 1);
            (limits.segment, limits.connections) = (segment, connections);
            let checker = Checker::new(size as u32).limits(limits);
            [checker.clone(), checker.as_if_large()]
        },
    )
}

fn prove(collective: impl AsyncFn(&Comm<'_>, Case) -> Compared) {
    for (size, root) in
        (1..=5).flat_map(|size| (0..size as u32).map(move |root| (size, Rank(root))))
    {
        for form in [Form::Plain, Form::InPlace, Form::Uneven] {
            for (checker, count) in
                checkers(size).flat_map(|checker| [(checker.clone(), 0), (checker, 3)])
            {
                let c = Case { size, root, count, form };
                let agree = |results: &[_]| {
                    results.iter().for_each(|(got, expected)| assert_eq!(got, expected))
                };
                let verdict = checker.verify(async |world| collective(world, c).await, agree);
                assert!(verdict.is_proved() && verdict.runs == 3, "{c:?}, {checker:?}: {verdict}");
            }
        }
    }
}

#[test]
fn a_barrier_is_proved_for_up_to_five_ranks() {
    for checker in (1..=5).flat_map(checkers) {
        checker
            .run(async |world| crate::checker::fence(world, world.barrier()).await)
            .assert_proved();
    }
}

macro_rules! against_the_model {
    ($($collective:ident $large:literal)*) => {$(
        mod $collective {
            use super::*;

            #[test]
            fn is_proved_for_up_to_five_ranks() {
                prove($collective);
            }

            proptest! {
                #![proptest_config(seeded(60))]

                #[test]
                fn short(
                    c in case(prop_oneof![0..3usize, 3..17usize, Just(37usize)]),
                    conditions: Conditions,
                    (segment, few_peers) in (prop_oneof![8..200usize, Just(1usize << 16)], any::<bool>()),
                    per_host in 1..6u32,
                ) {
                    let mut limits = conditions.limits();
                    limits.segment = 1 << 16;
                    let board = board(limits, c.size, segment, few_peers);
                    simulate(conditions.simulation(c.size as u32).hosts(move |rank| rank.0 / per_host).limits(limits).limits_of(c.root, board), c, $collective);
                }
            }

            proptest! {
                #![proptest_config(seeded(4))]

                /// Past the length at which a PC changes algorithm.
                #[test]
                fn large(c in case($large..$large * 3 / 2usize), seed in any::<u64>(), per_host in 1..4u32) {
                    simulate(Simulation::new(c.size as u32).hosts(move |rank| rank.0 / per_host).seed(seed), c, $collective);
                }
            }
        }
    )*};
}

against_the_model! {
    broadcast 70_000 scatter 9_000 gather 9_000 allgather 20_000 alltoall 3_000
    reduce 70_000 allreduce 20_000 reduce_scatter 9_000 scan 20_000
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn nobody_leaves_a_barrier_before_all_have_come(size in 1..=17u32, conditions: Conditions, few_peers: bool, late: u32) {
        let board = board(conditions.limits(), size as usize, 64, few_peers);
        let times = conditions.simulation(size).limits_of(Rank(0), board).run(async |world| {
            let delay = if world.rank().0 == late % size { 500 } else { 0 };
            world.sleep(std::time::Duration::from_millis(delay)).await?;
            let came = world.now();
            world.barrier().await.map(|()| (came, world.now()))
        });
        let (came, left): (Vec<_>, Vec<_>) = times.into_iter().map(Result::unwrap).unzip();
        prop_assert!(came.iter().max() <= left.iter().min());
    }

    #[test]
    fn joined_collectives_do_not_mix(size in 1..=9u32, conditions: Conditions) {
        let results = conditions.simulation(size).run(async |world| {
            let me = world.rank().0;
            let (mut sums, mut extremes) = ([i8::MAX; 40], [Located::new(f64::from(me % 3), me); 2]);
            let (low, high) = extremes.split_at_mut(1);
            join(world.allreduce(&mut sums, Sum), join(world.allreduce(low, MinLoc), world.allreduce(high, MaxLoc))).await?;
            Ok::<_, convoke_core::Error>((sums, extremes))
        });
        let highest = size.min(3) - 1;
        let expected = ([i8::MAX.wrapping_mul(size as i8); 40], [Located::new(0.0, 0), Located::new(highest.into(), highest)]);
        prop_assert_eq!(results, vec![Ok(expected); size as usize]);
    }
}
