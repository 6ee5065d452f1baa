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
