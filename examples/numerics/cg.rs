//! `cg [x.mtx]`: solves a sparse system A·x = b by conjugate gradients.
//!
//! Each rank has some rows of A, and the same part of every vector. Its rows also need a few elements
//! of other ranks, its ghosts. A step costs one exchange of those, and two allreduces of a number.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Write, stdout};
use std::iter::zip;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Parser, value_parser};
use convoke::{Any, Comm, Element, Operation, Rank, Sum, Tag, wait_all};

use common::tiles::{gather_rows, part};
use common::{ROOT, files};

/// Solves a Poisson problem on a square grid, in which some distant cells are tied by springs.
#[derive(Parser)]
struct Arguments {
    /// Where to write the solution, in Matrix Market format
    #[arg(value_name = "x.mtx")]
    x: Option<PathBuf>,
    /// The cells along each side of the grid
    #[arg(long, default_value = "100", value_parser = value_parser!(u16).range(1..=1 << 14))]
    side: u16,
    /// Stop when the residual's norm is at most this times that of b
    #[arg(long, default_value = "1e-10", allow_hyphen_values = true)]
    tolerance: f64,
    /// Give up after this many steps
    #[arg(long, default_value = "10000")]
    max_steps: NonZeroU64,
}

// A rank may leave one sparse exchange while another still probes in it, so each has its own tag.
const SPRINGS: Tag = Tag(0);
const NEEDS: Tag = Tag(1);
const GHOSTS: Tag = Tag(2);

/// A list for each of some ranks.
type Lists<T> = BTreeMap<Rank, Vec<T>>;

/// The sparse exchange NBX: delivers each list to its rank, which does not know that one is coming.
async fn sparse_exchange<T: Element + Send>(
    world: &Comm<'_>,
    tag: Tag,
    lists: Lists<T>,
) -> Result<Lists<T>> {
    let ssend = |(to, list): (Rank, Vec<T>)| {
        world.start(list, async move |world, list| world.ssend(to, tag, list).await)
    };
    let mut sends: Vec<_> = lists.into_iter().map(ssend).collect();
    let (mut received, mut barrier) = (Lists::new(), None);
    loop {
        if let Some(status) = world.try_probe(Any, tag).await? {
            received.insert(status.source, world.recv_vec(status.source, tag).await?.0);
        }
        // A rank enters the barrier once its own lists have been received. So when it ends, all have.
        if barrier.is_none() && wait_all(&mut sends).test()?.is_some() {
            barrier = Some(world.start((), async |world, ()| world.barrier().await));
        }
        if let Some(barrier) = &mut barrier
            && barrier.test()?.is_some()
        {
            return Ok(received);
        }
    }
}

/// Where each rank's rows start.
struct Owners(Vec<usize>);

impl Owners {
    fn of(&self, row: usize) -> Rank {
        Rank(self.0.partition_point(|&start| start <= row) as u32 - 1)
    }
}

/// A row, a column and a value. Those for the same place add up.
type Entry = (usize, usize, f64);

/// The entries of the rows `mine`: the five-point stencil, and a spring from every seventh cell.
async fn assemble(
    world: &Comm<'_>,
    side: usize,
    owners: &Owners,
    mine: Range<usize>,
) -> Result<Vec<Entry>> {
    let (n, mut entries, mut springs) = (side * side, Vec::new(), Lists::new());
    for cell in mine {
        let (i, j) = (cell / side, cell % side);
        let around = [(i.wrapping_sub(1), j), (i + 1, j), (i, j.wrapping_sub(1)), (i, j + 1)];
        let inside = around.into_iter().filter(|&(i, j)| i < side && j < side);
        entries.push((cell, cell, 4.0));
        entries.extend(inside.map(|(i, j)| (cell, i * side + j, -1.0)));
        if cell % 7 == 0 {
            let far = ((cell as u64 * 7919 + 13) % n as u64) as usize;
            for ends in [[cell, far], [far, cell]] {
                springs.entry(owners.of(ends[0])).or_default().push(ends);
            }
        }
    }
    for [row, column] in sparse_exchange(world, SPRINGS, springs).await?.into_values().flatten() {
        entries.extend([(row, row, 1.0), (row, column, -1.0)]);
    }
    Ok(entries)
}

/// One rank's rows, numbered from 0, and the plan of its exchange.
struct Rows {
    /// Their columns are places in this rank's part of a vector; and among its ghosts.
    local: Vec<Entry>,
    remote: Vec<Entry>,
    /// The places that other ranks need, and how many ghosts come from each, in the order of ranks.
    exports: Lists<usize>,
    imports: Vec<(Rank, usize)>,
}

impl Rows {
    async fn new(
        world: &Comm<'_>,
        entries: Vec<Entry>,
        owners: &Owners,
        mine: Range<usize>,
    ) -> Result<Self> {
        let (mut local, mut remote): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(_, column, _)| mine.contains(column));
        let ghosts = Vec::from_iter(BTreeSet::from_iter(remote.iter().map(|entry| entry.1)));
        for (row, column, _) in &mut local {
            (*row, *column) = (*row - mine.start, *column - mine.start);
        }
        for (row, column, _) in &mut remote {
            (*row, *column) = (*row - mine.start, ghosts.partition_point(|ghost| ghost < column));
        }
        let mut needs = Lists::new();
        for ghost in ghosts {
            let owner = owners.of(ghost);
            needs.entry(owner).or_default().push(ghost - owners.0[owner.index()]);
        }
        let imports = needs.iter().map(|(&owner, places)| (owner, places.len())).collect();
        Ok(Self { local, remote, imports, exports: sparse_exchange(world, NEEDS, needs).await? })
    }

    /// This rank's part of A·x, from its part of x.
    async fn times(&self, world: &Comm<'_>, x: &[f64]) -> Result<Vec<f64>> {
        let receive = |&(from, len): &(Rank, usize)| {
            world.start(vec![0.0; len], async move |world, room| {
                world.recv(from, GHOSTS, room).await
            })
        };
        let send = |(&to, places): (&Rank, &Vec<usize>)| {
            let values: Vec<_> = places.iter().map(|&place| x[place]).collect();
            world.start(values, async move |world, values| world.send(to, GHOSTS, values).await)
        };
        let receives: Vec<_> = self.imports.iter().map(receive).collect();
        let mut sends: Vec<_> = self.exports.iter().map(send).collect();

        let (mut y, mut ghosts) = (vec![0.0; x.len()], Vec::<f64>::new());
        self.local.iter().for_each(|&(row, column, value)| y[row] += value * x[column]);
        for request in receives {
            ghosts.extend(request.await?.0);
        }
        self.remote.iter().for_each(|&(row, ghost, value)| y[row] += value * ghosts[ghost]);
        wait_all(&mut sends).await?;
        Ok(y)
    }
}

async fn dot(world: &Comm<'_>, a: &[f64], b: &[f64]) -> Result<f64> {
    let mut sum = [zip(a, b).map(|(a, b)| a * b).sum()];
    world.allreduce(&mut sum, Sum).await?;
    Ok(sum[0])
}

/// Gives this rank's part of x, and the number of steps.
async fn solve(
    world: &Comm<'_>,
    a: &Rows,
    b: &[f64],
    &Arguments { tolerance, max_steps, .. }: &Arguments,
) -> Result<(Vec<f64>, u64)> {
    let (mut x, mut r, mut p) = (vec![0.0; b.len()], b.to_vec(), b.to_vec());
    let mut rr = dot(world, &r, &r).await?;
    let goal = tolerance * rr.sqrt();
    for step in 1..=max_steps.get() {
        let ap = a.times(world, &p).await?;
        let alpha = rr / dot(world, &p, &ap).await?;
        zip(&mut x, &p).for_each(|(x, p)| *x += alpha * p);
        zip(&mut r, &ap).for_each(|(r, ap)| *r -= alpha * ap);
        let next = dot(world, &r, &r).await?;
        // All ranks have the same bits, so they all leave in the same step.
        if next.sqrt() <= goal {
            return Ok((x, step));
        }
        zip(&mut p, &r).for_each(|(p, r)| *p = r + next / rr * *p);
        rr = next;
    }
    bail!("no convergence in {max_steps} steps: raise --max-steps or --tolerance")
}

async fn cg(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    ensure!(arguments.tolerance > 0.0, "--tolerance must be above 0");
    let side = usize::from(arguments.side);
    let strip = |rank: Rank| part(side * side, world.size(), rank.index());
    let (owners, mine) =
        (Owners(world.ranks().map(|rank| strip(rank).start).collect()), strip(world.rank()));
    let entries = assemble(world, side, &owners, mine.clone()).await?;
    let (b, a) = (vec![1.0; mine.len()], Rows::new(world, entries, &owners, mine).await?);

    let (x, steps) = solve(world, &a, &b, arguments).await?;
    // The residual that the steps carry along drifts from the true one.
    let r: Vec<_> = zip(&b, a.times(world, &x).await?).map(|(b, ax)| b - ax).collect();
    let residual = (dot(world, &r, &r).await? / dot(world, &b, &b).await?).sqrt();
    if let Some(path) = &arguments.x
        && let Some(x) = gather_rows(world, &x, [side * side, 1]).await?
    {
        files::write(path, &x)?;
    }
    if world.rank() == ROOT {
        writeln!(
            stdout(),
            "converged in step {steps}, with a relative residual of {residual:.2e}"
        )?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::run(cg)
}
