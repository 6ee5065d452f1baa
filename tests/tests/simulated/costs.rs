//! What collectives send, against the formulas that head their files.

use convoke_core::{Comm, Error, Rank, Result, Sum};
use convoke_mem::{Limits, Simulation};

const P: u64 = 1024;
const LOG: u64 = 10;
const ROOT: Rank = Rank(0);

/// The rounds and the bytes in all, when a rank's block has `n` bytes.
fn cost(
    n: u64,
    collective: impl AsyncFn(&Comm<'_>, &mut [u8], &mut [u8]) -> Result<()>,
) -> [u64; 2] {
    // The buffers of two million channels must fit in the address space.
    let mut limits = Limits::HOST;
    (limits.buffer, limits.total_credit, limits.scratch_blocks) = (1024, 1 << 20, 1);
    let (results, traffic) = Simulation::new(P as u32).limits(limits).measure(async |world| {
        collective(world, &mut vec![0; n as usize], &mut vec![0; (n * P).min(1 << 19) as usize])
            .await
    });
    assert_eq!(results, vec![Ok::<_, Error>(()); P as usize]);
    [traffic.rounds, traffic.bytes]
}

/// Each level of a binomial tree moves half of all blocks.
const BINOMIAL: u64 = LOG * P / 2;

macro_rules! costs {
    ($($name:ident: $n:expr, |$world:ident, $one:pat_param, $all:pat_param| $call:expr => $cost:expr;)*) => {$(
        #[test]
        #[ignore = "1,024 ranks take long: `.ci/run slow`"]
        fn $name() {
            assert_eq!(cost($n, async |$world, $one, $all| $call.await), $cost);
        }
    )*};
}

costs! {
    dissemination_barrier: 0, |world, _, _| world.barrier() => [LOG, 0];
    binomial_broadcast: 8, |world, one, _| world.broadcast(ROOT, one) => [LOG, 8 * (P - 1)];
    binomial_scatter: 8, |world, one, all| world.scatter(ROOT, all, one) => [LOG, 8 * BINOMIAL];
    binomial_gather: 8, |world, one, all| world.gather(ROOT, one, all) => [LOG, 8 * BINOMIAL];
    linear_scatter: 64, |world, one, all| world.scatter(ROOT, all, one) => [1, 64 * (P - 1)];
    linear_gather: 64, |world, one, all| world.gather(ROOT, one, all) => [1, 64 * (P - 1)];
    bruck_allgather: 8, |world, one, all| world.allgather(one, all) => [LOG, 8 * (P - 1) * P];
    bruck_alltoall: 1, |world, _, all| world.alltoall_in_place(all) => [LOG, LOG * P / 2 * P];
    binomial_reduce: 8, |world, one, _| world.reduce(ROOT, one, Sum) => [LOG, 8 * (P - 1)];
    doubling_allreduce: 8, |world, one, _| world.allreduce(one, Sum) => [LOG, 8 * LOG * P];
    doubling_reduce_scatter: 1, |world, one, all| world.reduce_scatter(all, one, Sum) => [LOG, P * LOG * P];
    doubling_scan: 8, |world, one, _| world.scan(one, Sum) => [LOG, 8 * LOG * P];
    rabenseifner_allreduce: 1 << 17, |world, one, _| world.allreduce(one, Sum) => [2 * LOG, (2 << 17) * (P - 1)];
    rabenseifner_reduce: 1 << 17, |world, one, _| world.reduce(ROOT, one, Sum)
        => [LOG + 1, (1 << 17) * (P - 1) + (1 << 17) / P * (P - 1)];
    ring_allgather: 512, |world, one, all| world.allgather(one, all) => [P - 1, 512 * (P - 1) * P];
    scatter_allgather_broadcast: 1 << 19, |world, one, _| world.broadcast(ROOT, one)
        => [LOG + P - 1, 512 * (BINOMIAL + (P - 1) * P)];
}

/// Checks every collective among `p` ranks, `k` to a host, against the textbook's bounds on its rounds and on the bytes
/// that cross the network. Both numbers are powers of two.
fn check_bounds(p: u64, k: u64) {
    let h = p / k;
    let [log_p, log_k, log_h] = [p, k, h].map(|it| u64::from(it.ilog2()));
    // Up a tree on each host, among their leaders, and down again.
    let by_leaders = 2 * log_k + log_h;
    let mut limits = Limits::HOST;
    (limits.buffer, limits.total_credit, limits.scratch_blocks) = (1024, 1 << 20, 1);
    let simulation = Simulation::new(p as u32).limits(limits).hosts(move |rank| rank.0 / k as u32);
    macro_rules! check {
        ($($n:expr, |$world:ident, $one:pat_param, $all:pat_param| $call:expr => $rounds:expr, $bytes:expr;)*) => {$(
            let (results, traffic) = simulation.measure(async |$world| {
                let ($one, $all) = (&mut vec![0u8; $n as usize], &mut vec![0u8; ($n * p).min(1 << 20) as usize]);
                $call.await
            });
            assert_eq!(results, vec![Ok::<_, Error>(()); p as usize]);
            let (name, bounds) = (stringify!($call), [$rounds, $bytes]);
            let found = [traffic.rounds, traffic.network_bytes];
            println!("{p:4} ranks, {k:2} a host: {name} of {}: {found:?} within {bounds:?}", $n);
            assert!(found[0] <= bounds[0] && found[1] <= bounds[1]);
        )*};
    }
    // So many bytes for each rank make a vector that is long, and blocks that are not short.
    let (long, block) = (1 << 19, (1 << 20) / p);
    check! {
        0, |world, _, _| world.barrier() => by_leaders, 0;
        8, |world, one, _| world.broadcast(ROOT, one) => log_p, 8 * (h - 1);
        long, |world, one, _| world.broadcast(ROOT, one) => log_p + p - 1, long * (2 * h + log_h) / 2;
        8, |world, one, all| world.scatter(ROOT, all, one) => log_p, 8 * p * log_h / 2;
        block, |world, one, all| world.scatter(ROOT, all, one) => 1, block * (p - k);
        8, |world, one, all| world.gather(ROOT, one, all) => log_p, 8 * p * log_h / 2;
        block, |world, one, all| world.gather(ROOT, one, all) => 1, block * (p - k);
        8, |world, one, all| world.allgather(one, all) => by_leaders, 8 * p * (h - 1);
        block, |world, one, all| world.allgather(one, all) => p - 1, block * (p - 1) * h;
        1, |world, _, all| world.alltoall_in_place(all) => log_p.max(k + h.min(8)), p * p * (log_h + 2) / 2;
        8, |world, one, _| world.reduce(ROOT, one, Sum) => log_p, 8 * (h - 1);
        long / 4, |world, one, _| world.reduce(ROOT, one, Sum) => log_p + 1, long / 4 * h;
        8, |world, one, _| world.allreduce(one, Sum) => by_leaders, 8 * h * log_h;
        long / 4, |world, one, _| world.allreduce(one, Sum) => 2 * log_p + 1, long / 2 * (h - 1);
        8, |world, one, all| world.reduce_scatter(all, one, Sum) => by_leaders, 8 * p * h * log_h;
        8, |world, one, _| world.scan(one, Sum) => by_leaders, 8 * h * log_h;
    }
    // These connect each rank to k + h others.
    if p * (k + h) < 100_000 && k > 1 {
        check! {
            512 / k, |world, _, all| world.alltoall_in_place(all) => k + h, 512 / k * p * (p - k);
            block, |world, one, all| world.reduce_scatter(all, one, Sum) => 2 * p, block * p * (h - 1);
        }
    }
}

#[test]
fn small_jobs_keep_to_the_bounds() {
    [(4, 1), (4, 2), (4, 4), (16, 1), (16, 4), (32, 2)]
        .into_iter()
        .for_each(|(p, k)| check_bounds(p, k));
}

#[test]
#[ignore = "it takes long: `.ci/run slow`"]
fn large_jobs_do() {
    [(64, 1), (64, 8), (64, 64), (256, 4), (256, 16)]
        .into_iter()
        .for_each(|(p, k)| check_bounds(p, k));
}

#[test]
#[ignore = "1,024 ranks take long: `.ci/run slow`"]
fn so_do_those_of_the_largest_hosts() {
    check_bounds(P, 64);
}
