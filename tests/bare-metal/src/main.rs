//! Calls every collective and graph algorithm, starts a request, conducts a flow and shares memory, on a Cortex-M0,
//! which has no atomics, with no allocator to link.
//!
//! It is linked and never run, so its serial port is only opaque to the optimiser.

#![no_std]
#![no_main]

use core::convert::Infallible;
use core::hint::black_box;

use convoke_core::flow::{Change, Tables};
use convoke_core::transport::{
    Clock, Config, Driver, Engine, FixedRegions, FixedScratch, FixedStorage, Local, Polled, Streams,
};
use convoke_core::{
    Any, Comm, Instant, Key, Located, MaxLoc, Rank, Result, Sum, Tag, ViewMut, balanced_dimensions,
    job, join, slot,
};
use panic_halt as _;

#[path = "../../../examples/tour/tour.rs"]
mod tour;

#[path = "../../../examples/counter/counter.rs"]
mod counter;

#[path = "../../../examples/stage/stage.rs"]
mod stage;

struct Serial;

impl embedded_io::ErrorType for Serial {
    type Error = Infallible;
}

impl embedded_io::Read for Serial {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        Ok(black_box(buffer).len())
    }
}

impl embedded_io::Write for Serial {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        Ok(black_box(bytes).len())
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl embedded_io::ReadReady for Serial {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(black_box(true))
    }
}

impl embedded_io::WriteReady for Serial {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(black_box(true))
    }
}

struct Timer;

impl Clock for Timer {
    fn now(&mut self) -> Instant {
        black_box(Instant::ZERO)
    }
}

async fn program(world: &Comm<'_>) -> Result<()> {
    let (root, peer) = (Rank(0), world.neighbour(1));
    let (mut mine, mut all, mut more) = ([1.0f32; 4], [0.0f32; 8], [0.0f32; 8]);
    world.barrier().await?;
    world.regroup().with_majority().await?;
    world.broadcast(root, &mut mine).await?;
    world.gather(root, &mine, &mut all).await?;
    world.scatter(root, &all, &mut mine).await?;
    world.allgather(&mine, &mut all).await?;
    world.alltoall(&all, &mut more).await?;
    world.reduce(root, &mut mine, Sum).await?;
    world.allreduce(&mut [Located::new(mine[0], world.rank().0)], MaxLoc).await?;
    world.reduce_scatter(&more, &mut mine, Sum).await?;
    world.scan(&mut mine, Sum).await?;
    join(world.send_value(peer, Tag(0), &mine), world.recv_value::<[f32; 4]>(Any, Any)).await?;
    let grid = world.grid(balanced_dimensions(world.size(), [0, 0])?, [true; 2]).reorder().await?;
    let (row, whole) = (grid.sub_grid([1]).await?, ViewMut::new(&mut all, [2, 4]));
    row.multicast(root, &[peer], &mut mine).await?;
    grid.neighbour_allgather(&mine[..2], &mut more).await?;
    join(grid.send_view(peer, Tag(0), whole.column(0)), grid.recv_view(Any, Any, whole.column(1)))
        .await?;
    grid.gather_views(root, whole.row(0), &|rank| whole.row(rank.index())).await?;
    shift(world, &mine, &mut all).await?;
    conduct(world).await?;
    black_box(counter::in_a_window(world, 9).await? + counter::in_shared_memory(world, 9).await?);
    tour::tour(world, |name, result| _ = black_box((name, result))).await
}

async fn shift(world: &Comm<'_>, mine: &[f32], theirs: &mut [f32]) -> Result<()> {
    slot!(receive);
    world
        .scope(async |world| {
            let request = world
                .request(theirs, async |world, theirs| world.recv(Any, Tag(0), theirs).await)
                .start(&receive);
            world.send(world.neighbour(1), Tag(0), mine).await?;
            request.await.map(drop)
        })
        .await
}

async fn conduct(world: &Comm<'_>) -> Result<()> {
    let (graph, mut ranks, mut items) =
        (stage::Power::new(), <[_; 2]>::default(), <[_; 4]>::default());
    let tables = Tables::<heapless::Vec<u8, 128>> { ranks: &mut ranks, items: &mut items };
    let stages = (
        graph.ends.0.items([[1; _]]),
        graph.stage(),
        graph.ends.1.with(async |power| _ = black_box(power)),
    );
    graph
        .flow
        .run(world, tables, stages, async |control| control.change(Change::Balance(true)).await)
        .await
}

fn run() -> Result<()> {
    let config = black_box(Config::new(Rank(0), 2, Key::new([0; 32]), 0));
    let link = Streams::new([(Rank(1), Polled(Serial))], Timer);
    let mut regions = FixedRegions::<2, 256, 1>::new();
    let engine =
        Engine::new(config, link, (FixedStorage::<2, 3, 8, 80, 0, 2, 2>::new(), &mut regions))?;
    let board = Local::new(engine, FixedScratch::<64, 4>::default());
    board.block_on(job::run(&board, program))?
}

#[cortex_m_rt::entry]
fn main() -> ! {
    loop {
        black_box(run().is_ok());
    }
}
