//! What the ranks do while they are attacked. Each goes on after an error, and returns how many there were.

use convoke_core::algorithm::{Echo, Hs, Mst};
use convoke_core::flow::{Branch, Change, Control, Flow, ItemEntry, RankEntry, Tables};
use convoke_core::graph::{Graph, Id, Neighbour, Slot};
use convoke_core::shared::{Mode, Sharing};
use convoke_core::{Any, Comm, Error, Max, Operation, Rank, Result, Sum, Tag, join, wait_all};
use convoke_heap::HeapBuffer;

use crate::wire::PATIENCE;

/// Runs the operations in turn, each with a deadline, and counts those that fail.
macro_rules! failures {
    ($($operation:expr),* $(,)?) => {
        0 $(+ usize::from($operation.timeout(PATIENCE).await.is_err()))*
    };
}

/// Every way of sending, and a shrink.
pub async fn messages(world: &Comm<'_>) -> usize {
    let (to, from, data) = (world.neighbour(1), world.neighbour(-1), [7u16; 100]);
    let (mut a, mut b, mut c) = ([0u16; 100], [0u16; 100], [0u16; 120]);
    let mut sends = [(0, 4), (1, 100), (2, 0), (0, 20)]
        .map(|(tag, len)| world.send(to, Tag(tag), &data[..len]));
    let mut receives = [
        world.recv(from, Tag(2), &mut a),
        world.recv(Any, Tag(1), &mut b),
        world.recv(from, Any, &mut c),
    ];
    let failed = failures![
        join(wait_all(&mut sends[..3]), wait_all(&mut receives)),
        join(&mut sends[3], world.recv(Any, Any, &mut a)),
    ];
    let is_taken = world.ssend(to, Tag(5), &data).timeout(PATIENCE / 9).await.is_ok();
    let counts = &[40; 3][..world.size()];
    let failed = failed
        + failures![
            world.allreduce(&mut [1.0f32; 30], Sum),
            world.try_probe(Any, Tag(9)),
            world.sendrecv_replace(to, Tag(3), from, Tag(3), &mut b),
            join(world.ssend(to, Tag(6), &data), world.recv(from, Tag(6), &mut a)),
            join(
                world.send_value(to, Tag(4), &(1u8, 'x')),
                world.recv_value::<(u8, char)>(from, Tag(4))
            ),
            world.sleep(PATIENCE / 5 * world.rank().0),
            world.gatherv(Rank(0), &data[..40], &mut c[..40 * world.size()], counts),
        ];
    failed
        + usize::from(is_taken)
        + match world.regroup().timeout(PATIENCE).await {
            Ok(living) => failures![living.barrier()],
            Err(_) => 1,
        }
}

/// Communicators, multicast and graph algorithms.
pub async fn groups(world: &Comm<'_>) -> usize {
    let (me, mut data) = (world.rank(), [1u8; 300]);
    let failed = match world.split(Some(me.0 / 2), 0).timeout(PATIENCE).await {
        Ok(Some(part)) => failures![part.scan(&mut data[..5], Max)],
        _ => 1,
    };
    let on_ring = async {
        let mut neighbours = [1, -1].map(|step| Neighbour::new(world.neighbour(step)));
        let ring = Graph::new(world, &mut neighbours).await?;
        let counter = Echo::new(Id::from(Rank(0)), 1u32, u32::wrapping_add);
        Result::<_>::Ok(failures![
            ring.run(Hs::new(), &mut [Slot::new(), Slot::new()]),
            ring.run(counter, &mut [Slot::new(), Slot::new()]),
            ring.run(Mst::new(), &mut [Slot::new(), Slot::new()]),
        ])
    };
    failed
        + on_ring.await.unwrap_or(1)
        + failures![
            world.multicast(Rank(1), &[Rank(0), Rank(2)], &mut data[..20]),
            world.alltoall_in_place(&mut data),
            world.broadcast(Rank(2), &mut data),
        ]
}

pub async fn window(world: &Comm<'_>) -> usize {
    let Ok(window) = world.window::<u32>(80).timeout(PATIENCE).await else { return 1 };
    let (next, mut buffer) = (world.neighbour(1), [0; 70]);
    failures![
        window.put(next, 3, &[5; 70]),
        window.fetch_and_add(Rank(0), 0, 1),
        window.fence(),
        window.lock(Rank(1)),
        window.accumulate(Rank(1), 1, &[9, 8], Max),
        window.compare_and_swap(Rank(1), 2, 8, 1),
        window.unlock(Rank(1)),
        window.lock_shared(next),
        window.get(next, 10, &mut buffer),
        window.unlock(next),
        window.flush_all(),
        window.close(),
    ]
}

pub async fn memory(world: &Comm<'_>, variant: u8) -> usize {
    let mode = [Mode::Migrating, Mode::OneWriter, Mode::ManyWriters][usize::from(variant % 3)];
    let sharing = Sharing::new(mode).page(if variant & 4 == 0 { 32 } else { 320 }).locks(2);
    let Ok(memory) = world.share::<u64>(100, sharing).timeout(PATIENCE).await else { return 1 };
    let (me, mut buffer) = (world.rank().index(), [0; 12]);
    failures![
        memory.write(3 * me, &[7; 3]),
        memory.lock(1),
        memory.load(50),
        memory.store(50, 1),
        memory.unlock(1),
        memory.barrier(),
        memory.read(0, &mut buffer),
        memory.store(99 - me, 2),
        memory.close(),
    ]
}

/// A chain, a branch and a fork, which rank 1 looks at and changes.
pub async fn flow(world: &Comm<'_>, variant: u8) -> usize {
    let mut graph = Flow::new();
    let source = graph.source::<u32>("source");
    let first = graph.stage::<u32, (u32, char)>("first");
    let second = graph.filter::<(u32, char), u32>("second");
    let test = graph.branch::<u32, u32, u32>("test");
    let [odd, even] = ["odd", "even"].map(|name| graph.sink::<u32>(name));
    graph.connect(source, first);
    graph.connect(first, second);
    graph.connect(second, test);
    graph.connect(test.first(), odd);
    graph.connect(test.second(), even);
    graph.connect(source, even);
    graph.place(odd, Rank(u32::from(variant) % 3));
    graph.place(source, Rank(u32::from(variant) / 3 % 3));
    let stages = (
        source.items(0..6),
        first.with(async |number| (number, 'x')),
        second.with(async |(number, _)| (number != 3).then_some(number)),
        test.with(
            async |number| {
                if number % 2 == 1 { Branch::First(number) } else { Branch::Second(number) }
            },
        ),
        odd.with(async |_| ()),
        even.with(async |_| ()),
    );
    let supervise = async |control: &mut Control<'_, HeapBuffer>| {
        if world.rank() == Rank(1) {
            if let Ok(report) = control.status().await {
                let rows =
                    (report.stages().count(), report.copies().count(), report.channels().count());
                std::hint::black_box(rows);
            }
            let (from, to) = ("first", "second");
            for change in [
                Change::Replicate { stage: from, rank: None },
                Change::Limit { from, to, rate: Some(50.0) },
                Change::Move { stage: to, from: None, to: Some(Rank(1)) },
            ] {
                // It may be too late, or have no rank to spare.
                let _ = control.change(change).await;
            }
        }
        // A peer may have asked for a cut, or for a limit that takes years. To obey that is no hang.
        while world.rank() == Rank(0) {
            world.sleep(30 * PATIENCE).await?;
            if control.status().await?.channels().any(|it| !it.is_connected || it.limit.is_some()) {
                return Err(Error::Timeout);
            }
        }
        Ok(())
    };
    let (mut ranks, mut items) = (vec![RankEntry::default(); 3], vec![ItemEntry::default(); 16]);
    let tables = Tables { ranks: &mut ranks, items: &mut items };
    graph.run(world, tables, stages, supervise).await.is_err().into()
}
