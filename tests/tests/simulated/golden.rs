//! What collectives send, in wire version 2. If a digest in `golden.txt` changes, older ranks can no longer take part.

use std::cell::RefCell;
use std::collections::BTreeMap;

use convoke_core::endpoint::{Envelope, Outgoing};
use convoke_core::graph::{Graph, Neighbour};
use convoke_core::internals::{self, Observed, Observer};
use convoke_core::shared::{Mode, Sharing};
use convoke_core::{Comm, Error, Rank, Result, Sum, job};
use convoke_mem::{Limits, Simulation};
use convoke_tests::{digest, pattern};

/// The columns of the file. Each is for these numbers of ranks, at which some choice of algorithm changes.
const SETTINGS: [&str; 6] = ["apart", "hosts", "crowded", "boards", "small", "crowded sockets"];
const SIZES: [u32; 6] = [2, 3, 4, 5, 8, 9];
const ROOT: Rank = Rank(1);

/// A digest of the envelopes and payloads for each peer, in their order.
#[derive(Default)]
struct Record(RefCell<BTreeMap<Rank, u64>>);

impl Observer for Record {
    fn starting(&self, outgoing: &Outgoing, payload: &[u8]) {
        let mut digests = self.0.borrow_mut();
        let sum = digests.entry(outgoing.to).or_insert(outgoing.to.0.into());
        let Envelope { context, tag, signature, .. } = outgoing.envelope;
        *sum = digest(
            digest(*sum, [context.0, tag, signature].map(u32::to_le_bytes).as_flattened()),
            payload,
        );
    }
}

/// One call with blocks of `n` bytes.
async fn call(world: &Comm<'_>, name: &str, n: usize) -> Result<()> {
    let (me, p) = (world.rank(), world.size());
    let bytes = |len| pattern(me.0, len);
    let counts: Vec<_> = (0..p).map(|rank| n + rank).collect();
    let (mine, all) = (counts[me.index()], counts.iter().sum());
    let some: Vec<_> = world.ranks().skip(1).step_by(2).collect();
    let grid = || world.grid([1, p], [true, false]);
    match name {
        "barrier" => world.barrier().await,
        "broadcast" => world.broadcast(ROOT, &mut bytes(n)).await,
        "multicast" => world.multicast(Rank(0), &some, &mut bytes(n)).await,
        "scatter" => world.scatter(ROOT, &bytes(n * p), &mut bytes(n)).await,
        "scatterv" => world.scatterv(ROOT, &bytes(all), &counts, &mut bytes(mine)).await,
        "gather" => world.gather(ROOT, &bytes(n), &mut bytes(n * p)).await,
        "gatherv" => world.gatherv(ROOT, &bytes(mine), &mut bytes(all), &counts).await,
        "allgather" => world.allgather(&bytes(n), &mut bytes(n * p)).await,
        "allgatherv" => world.allgatherv(&bytes(mine), &mut bytes(all), &counts).await,
        "alltoall" => world.alltoall(&bytes(n * p), &mut bytes(n * p)).await,
        "alltoall_in_place" => world.alltoall_in_place(&mut bytes(n * p)).await,
        "alltoallv" => {
            world.alltoallv(&bytes(all), &counts, &mut bytes(mine * p), &vec![mine; p]).await
        }
        "reduce" => world.reduce(ROOT, &mut bytes(n), Sum).await,
        "allreduce" => world.allreduce(&mut bytes(n), Sum).await,
        "allreduce_floats" => world.allreduce(&mut [1.0 / f64::from(me.0 + 3)], Sum).await,
        "reduce_scatter" => world.reduce_scatter(&bytes(n * p), &mut bytes(n), Sum).await,
        "reduce_scatterv" => {
            world.reduce_scatterv(&bytes(all), &counts, &mut bytes(mine), Sum).await
        }
        "scan" => world.scan(&mut bytes(n), Sum).await,
        "exscan" => world.exscan(&mut bytes(n), Sum).await,
        "split" => world.split(me.0 % 2, -i64::from(me.0)).await.map(drop),
        "duplicate" => world.duplicate().await?.barrier().await,
        "subset" => world.subset(&some).await.map(drop),
        "grid" => grid().reorder().await.map(drop),
        "neighbour_allgather" => {
            grid().await?.neighbour_allgather(&bytes(n), &mut bytes(4 * n)).await
        }
        "neighbour_alltoall" => {
            grid().await?.neighbour_alltoall(&bytes(4 * n), &mut bytes(4 * n)).await
        }
        "window" => world.window::<u16>(n).await?.close().await,
        "share" => world.share::<u16>(n, Sharing::new(Mode::OneWriter)).await?.close().await,
        "graph" => {
            let line = world.ranks().filter(|rank| rank.0.abs_diff(me.0) == 1);
            Graph::new(world, &mut Vec::from_iter(line.map(Neighbour::new))).await.map(drop)
        }
        _ => panic!("there is no collective {name}"),
    }
}

/// The longest blocks for which a collective takes one algorithm, and not the next.
fn thresholds(name: &str, p: usize) -> Vec<usize> {
    const KIB: usize = 1 << 10;
    match name {
        "broadcast" => vec![256 * KIB],
        "scatter" | "gather" => vec![32 * KIB / p],
        "allgather" => vec![64 * KIB / p, 256 * KIB / p],
        "alltoall" | "alltoall_in_place" => vec![256, 64 * KIB / p / p],
        "reduce" => vec![64 * KIB],
        "allreduce" => vec![64 * KIB / p, 64 * KIB],
        "reduce_scatter" | "scan" | "exscan" => vec![4 * KIB / p],
        _ => vec![3],
    }
}

fn sent(name: &str, setting: &str, ranks: u32) -> Vec<u64> {
    let (mut simulation, mut limits) = (Simulation::new(ranks), Limits::HOST);
    match setting {
        "hosts" => simulation = simulation.hosts(|rank| rank.0 / 3),
        "boards" => (limits.connections, limits.segment) = (7, 1000),
        "small" => limits.segment = 511,
        _ => {}
    }
    let digests = simulation.limits(limits).run_drivers(async |driver| {
        let observed = Observed { inner: driver, observer: Record::default() };
        let program = async |world: &Comm<'_>| {
            let world = &internals::through(world, &observed);
            let crowded = internals::as_if_oversubscribed(world, setting == "crowded");
            let world = if setting.starts_with("crowded") { &crowded } else { world };
            for n in thresholds(name, world.size()).into_iter().flat_map(|n| [n, n + 1]) {
                call(world, name, n).await?;
            }
            Ok::<_, Error>(())
        };
        job::run(driver, program)
            .await
            .unwrap_or_else(|error| panic!("{name}, {setting}: {error}"));
        observed.observer.0.take().into_values()
    });
    digests.into_iter().flatten().collect()
}

#[test]
fn every_collective_sends_what_it_always_has() {
    let golden = include_str!("golden.txt");
    let line = |line: &str| {
        let name = line.split(' ').next().unwrap();
        let column = |setting| {
            let all = SIZES.into_iter().flat_map(|ranks| sent(name, setting, ranks));
            format!("{:016x}", all.fold(0, |sum, one| digest(sum, &one.to_le_bytes())))
        };
        format!("{name:20}{}\n", SETTINGS.map(column).join(" "))
    };
    let now: String = golden.lines().map(line).collect();
    assert!(now.lines().eq(golden.lines()), "they now send:\n{now}");
}
