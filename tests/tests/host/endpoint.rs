//! The layers above the engine, over the manual's endpoint, which has no engine.

include!("../../manual/mpsc.rs");

use convoke::algorithm::Hs;
use convoke::graph::{Graph, Neighbour, Node, Port, Site, Slot};
use convoke::{Any, Max, Operation, Tag, join, slot, wait_all};

const TAG: Tag = Tag(0);
const SOON: Duration = Duration::from_millis(20);

/// This endpoint tells nobody of a failure, so the other ranks would wait for ever.
fn on(size: u32, program: impl AsyncFn(&Comm<'_>) -> Result<()> + Send + Sync + 'static) {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        done.send(run(size, async |world| {
            program(world).await.inspect_err(|error| eprintln!("{world:?}: {error}"))
        }))
    });
    outcome.recv_timeout(Duration::from_secs(120)).expect("every rank ends").unwrap();
}

#[test]
fn the_manual_shows_this_endpoint() {
    let block = concat!("```rust\n", include_str!("../../manual/mpsc.rs"), "```\n");
    let page = include_str!("../../../docs/transports.md");
    assert!(page.contains(block), "docs/transports.md and tests/manual/mpsc.rs differ");
    main().unwrap();
}

/// What rank `from` has for rank `to`.
fn block(from: usize, to: usize, len: usize) -> Vec<u64> {
    (0..len).map(|at| (at * 100 + from * 10 + to) as u64).collect()
}

/// The sum of the blocks that the first so many `ranks` have for `to`.
fn sum(ranks: usize, to: usize, len: usize) -> Vec<u64> {
    (0..len).map(|at| (0..ranks).map(|from| (at * 100 + from * 10 + to) as u64).sum()).collect()
}

fn each(world: &Comm<'_>, block: impl Fn(usize) -> Vec<u64>) -> Vec<u64> {
    (0..world.size()).flat_map(block).collect()
}

/// Runs a collective whose output starts as `$start`, and must end as `$expected`.
macro_rules! gives {
    ($expected:expr, $out:ident = $start:expr, $call:expr) => {{
        let mut buffer: Vec<u64> = $start;
        let $out = &mut buffer[..];
        $call.await?;
        assert!(buffer == $expected, "{}", stringify!($call));
    }};
    ($expected:expr, $out:ident, $call:expr) => {{
        let expected: Vec<u64> = $expected;
        gives!(expected, $out = vec![u64::MAX; expected.len()], $call)
    }};
}

async fn even_blocks(world: &Comm<'_>, len: usize) -> Result<()> {
    let (me, last) = (world.rank().index(), world.size() - 1);
    let (root, mine) = (Rank(last as u32), block(me, 0, len));
    let (all, dealt) = (each(world, |r| block(r, 0, len)), each(world, |r| block(me, r, len)));
    let (collected, share) = (each(world, |r| block(r, me, len)), block(last, me, len));
    let only_mine = each(world, |r| if r == me { mine.clone() } else { vec![0; len] });
    let at_root =
        |here: &[u64], elsewhere: &[u64]| Vec::from(if me == last { here } else { elsewhere });

    world.barrier().await?;
    gives!(block(last, 0, len), out = mine.clone(), world.broadcast(root, out));
    let listed = if me == 0 { block(last, 0, len) } else { mine.clone() };
    gives!(listed, out = mine.clone(), world.multicast(root, &[Rank(0)], out));
    gives!(share.clone(), out, world.scatter(root, &dealt, out));
    gives!(
        at_root(&dealt, &share),
        out = at_root(&dealt, &mine),
        world.scatter_in_place(root, out)
    );
    gives!(at_root(&all, &[]), out, world.gather(root, &mine, out));
    gives!(
        at_root(&all, &mine),
        out = at_root(&only_mine, &mine),
        world.gather_in_place(root, out)
    );
    gives!(all.clone(), out, world.allgather(&mine, out));
    gives!(all, out = only_mine, world.allgather_in_place(out));
    gives!(collected.clone(), out, world.alltoall(&dealt, out));
    gives!(collected, out = dealt, world.alltoall_in_place(out));
    Ok(())
}

async fn uneven_blocks(world: &Comm<'_>, len: usize) -> Result<()> {
    let (me, size, root) = (world.rank().index(), world.size(), Rank(0));
    let count = |rank: usize| len * ((rank + 1) % 3) / 2;
    let counts: Vec<_> = (0..size).map(count).collect();
    let (of, from) = (|r| block(r, 0, count(r)), |r| block(r, me, count(r + me)));
    let (mine, all) = (of(me), each(world, of));
    let blank = |r| if r == me { of(r) } else { vec![0; count(r)] };
    let at_root = |all: &[u64]| Vec::from(if me == 0 { all } else { &[] });
    let dealt = each(world, |r| block(me, r, count(r + me)));
    let pairs: Vec<_> = (0..size).map(|r| count(r + me)).collect();

    gives!(mine.clone(), out, world.scatterv(root, &all, &counts, out));
    gives!(at_root(&all), out, world.gatherv(root, &mine, out, &counts));
    gives!(all.clone(), out, world.allgatherv(&mine, out, &counts));
    gives!(all, out = each(world, blank), world.allgatherv_in_place(out, &counts));
    gives!(each(world, from), out, world.alltoallv(&dealt, &pairs, out, &pairs));

    // The same, with the blocks in the opposite order.
    let backwards = |block: &dyn Fn(usize) -> Vec<u64>| each(world, |r| block(size - 1 - r));
    let places = |counts: &[usize]| -> Vec<_> {
        (0..size).map(|r| counts[r + 1..].iter().sum()..counts[r..].iter().sum()).collect()
    };
    let (all, blocks, pairs) = (backwards(&of), places(&counts), places(&pairs));
    let dealt = backwards(&|r| block(me, r, count(r + me)));
    gives!(mine.clone(), out, world.scatterv_at(root, &all, &blocks, out));
    gives!(at_root(&all), out, world.gatherv_at(root, &mine, out, &blocks));
    gives!(all.clone(), out, world.allgatherv_at(&mine, out, &blocks));
    gives!(all, out = backwards(&blank), world.allgatherv_in_place_at(out, &blocks));
    gives!(backwards(&from), out, world.alltoallv_at(&dealt, &pairs, out, &pairs));
    Ok(())
}

async fn reductions(world: &Comm<'_>, len: usize) -> Result<()> {
    let (me, size, root) = (world.rank().index(), world.size(), Rank(0));
    let (mine, total) = (block(me, 0, len), sum(size, 0, len));
    let at_root = if me == 0 { total.clone() } else { mine.clone() };
    let below = if me == 0 { mine.clone() } else { sum(me, 0, len) };

    gives!(at_root, out = mine.clone(), world.reduce(root, out, Sum));
    gives!(at_root, out = mine.clone(), world.reduce_into(root, &mine, out, Sum));
    gives!(total, out = mine.clone(), world.allreduce(out, Sum));
    gives!(block(size - 1, 0, len), out, world.allreduce_into(&mine, out, Max));
    gives!(sum(me + 1, 0, len), out = mine.clone(), world.scan(out, Sum));
    gives!(sum(me + 1, 0, len), out, world.scan_into(&mine, out, Sum));
    gives!(below, out = mine.clone(), world.exscan(out, Sum));
    gives!(below, out = mine.clone(), world.exscan_into(&mine, out, Sum));
    let dealt = each(world, |r| block(me, r, len));
    gives!(sum(size, me, len), out, world.reduce_scatter(&dealt, out, Sum));
    let counts: Vec<_> = (0..size).map(|r| len / (r + 1)).collect();
    let dealt = each(world, |r| block(me, r, counts[r]));
    gives!(sum(size, me, counts[me]), out, world.reduce_scatterv(&dealt, &counts, out, Sum));
    Ok(())
}

#[test]
fn every_collective_short_and_long() {
    // The longest does not fit in a scratch block.
    let long = Limits::HOST.segment / 8 + 1_000;
    for (size, len) in [(1, 3), (2, 0), (2, 3), (5, 3), (9, 3), (2, long), (5, long)] {
        on(size, async move |world| {
            even_blocks(world, len).await?;
            uneven_blocks(world, len).await?;
            reductions(world, len).await
        });
    }
}

#[test]
fn new_communicators_keep_their_messages_apart() {
    on(6, async |world| {
        let me = world.rank().0;
        let half = world.split(me % 2, -i64::from(me)).await?.expect("it has a colour");
        assert_eq!((half.rank(), half.size()), (Rank(2 - me / 2), 3));
        let evens_or_odds = [4, 2, 0].map(|rank| u64::from(rank + me % 2));
        gives!(evens_or_odds.into(), out, half.allgather(&[me.into()], out));

        let twin = world.duplicate().await?;
        world.send(world.neighbour(1), TAG, &[1u64]).await?;
        twin.send(twin.neighbour(1), TAG, &[2u64]).await?;
        gives!(vec![2], out, twin.recv(Any, Any, out));
        gives!(vec![1], out, world.recv(Any, Any, out));

        let grid = world.grid([2, 3], [true, true]).await?;
        let around = [(0, -1), (0, 1), (1, -1), (1, 1)].map(|(axis, step)| grid.shift(axis, step));
        let around = around.map(|shift| u64::from(shift.to.expect("it wraps round").0));
        gives!(around.into(), out, grid.neighbour_allgather(&[me.into()], out));
        gives!(around.into(), out, grid.neighbour_alltoall(&[me.into(); 4], out));
        let row = grid.sub_grid([1]).await?;
        gives!([u64::from(me / 3 * 9 + 3)], out = vec![me.into()], row.allreduce(out, Sum));
        Ok(())
    });
}

#[test]
fn values_vectors_and_replacements() {
    on(3, async |world| {
        let (me, from, to) = (world.rank(), world.neighbour(-1), world.neighbour(1));
        world.send_value(to, TAG, &(me.0, "text")).await?;
        let (value, status) = world.recv_value::<(u32, String)>(Any, TAG).await?;
        assert_eq!((value, status.source), ((from.0, "text".into()), from));
        for len in [0, 3, 100_000] {
            let (mine, theirs) = (block(me.index(), 0, len), block(from.index(), 0, len));
            let (_, (received, _)) =
                join(world.ssend(to, TAG, &mine), world.recv_vec::<u64>(from, TAG)).await?;
            assert!(received == theirs);
            gives!(theirs, out = mine, world.sendrecv_replace(to, TAG, from, TAG, out));
        }
        Ok(())
    });
}

#[test]
fn receives_match_in_the_order_in_which_they_started() {
    on(1, async |world| {
        let (me, mut first, mut second) = (world.rank(), [0], [0]);
        let mut early = world.recv(Any, Any, &mut first);
        assert_eq!(early.test()?, None);
        for number in [1u64, 2] {
            world.send(me, TAG, &[number]).await?;
        }
        world.recv(me, TAG, &mut second).await?;
        early.await?;
        assert_eq!([first, second], [[1u64], [2]]);
        Ok(())
    });
}

#[test]
fn probes_and_misfits_leave_the_message_and_a_matched_probe_takes_it() {
    on(1, async |world| {
        let me = world.rank();
        assert_eq!(world.try_probe(Any, Any).await?, None);
        world.send(me, TAG, &[1u64, 2]).await?;
        world.send(me, TAG, &[3u64]).await?;
        assert!(matches!(world.recv(me, TAG, &mut [0u64]).await, Err(Error::TooLong { .. })));
        assert!(matches!(world.recv(me, TAG, &mut [0u8; 16]).await, Err(Error::WrongType { .. })));
        assert_eq!(world.probe(Any, Any).await?.count, 2);

        drop(world.matched_probe(Any, TAG).await?);
        let message = world.matched_probe(Any, TAG).await?;
        assert_eq!(message.status().count, 2);
        assert_eq!(world.try_probe(Any, Any).await?.map(|status| status.count), Some(1));
        gives!(vec![3], out, world.recv(me, TAG, out));
        gives!(vec![1, 2], out, message.recv(out));
        Ok(())
    });
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    on(1, async |world| {
        let mut send = world.ssend(world.rank(), TAG, &[7u64]);
        assert_eq!((&mut send).timeout(SOON).await, Err(Error::Timeout));
        world.probe(Any, TAG).await?;
        assert_eq!(send.test()?, None);
        gives!(vec![7], out, world.recv(Any, TAG, out));
        send.wait()
    });
}

#[test]
fn many_joined_operations_all_end() {
    on(2, async |world| {
        let (peer, tags, mut rooms) = (world.neighbour(1), Vec::from_iter(0..200), [[0]; 200]);
        let mut sends: Vec<_> =
            tags.chunks(1).map(|tag| world.ssend(peer, Tag(tag[0]), tag)).collect();
        let receive = |(room, tag): (_, &u32)| world.recv::<u32>(peer, Tag(*tag), room);
        let mut receives: Vec<_> =
            rooms.iter_mut().map(|room| &mut room[..]).zip(&tags).rev().map(receive).collect();
        join(wait_all(&mut receives), wait_all(&mut sends)).await?;
        assert_eq!(rooms.as_flattened(), tags);
        Ok(())
    });
}

#[test]
fn a_deadline_cancels_its_receive() {
    on(2, async |world| {
        let (peer, at) = (world.neighbour(1), world.now() + SOON);
        assert_eq!(world.recv(peer, TAG, &mut [0u64]).deadline(at).await, Err(Error::Timeout));
        assert!(world.now() >= at);
        world.barrier().await?;
        gives!(vec![5], out, world.sendrecv(peer, TAG, &[5u64], peer, TAG, out));
        Ok(())
    });
}

#[test]
fn scoped_requests_move_while_the_body_waits() {
    on(4, async |world| {
        let (me, from, to) = (world.rank().0, world.neighbour(-1), world.neighbour(1));
        let mut theirs = [0];
        slot!(receive);
        slot!(total);
        slot!(idle);
        let body = world.scope(async |world| {
            let receive = world
                .request(&mut theirs, async |world, room| world.recv(from, TAG, *room).await)
                .start(&receive);
            let mut total = [world
                .request([me], async |world, me| world.allreduce(me, Sum).await)
                .start(&total)];
            let idle = world
                .request([0u8], async |world, room| world.recv(Any, Tag(1), room).await)
                .start(&idle);
            // Every rank waits here, so only the requests can take these.
            world.ssend(to, TAG, &[me]).await?;
            world.barrier().wait()?;
            wait_all(&mut total).await?;
            let [total] = total;
            assert_eq!((total.await?.0, *receive.await?.0), ([6], [from.0]));
            assert_eq!(idle.cancel()?, ([0], None));
            Ok(())
        });
        body.await
    });
}

#[test]
fn a_ring_elects_its_highest_rank() {
    for size in [2, 7] {
        on(size, async move |world| {
            let mut neighbours = [1, -1].map(|step| Neighbour::new(world.neighbour(step)));
            let ring = Graph::new(world, &mut neighbours).await?;
            let elected = ring.run(Hs::new(), &mut [Slot::new(), Slot::new()]).await?;
            assert_eq!(elected.leader().map(|id| id.rank()), Some(Rank(size - 1)));
            Ok(())
        });
    }
}

/// Always has its timer run out, so that its driver must give way and be woken again.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Restless(u32);

impl Node for Restless {
    const NAME: &'static str = "restless";
    type Message = ();
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        site.set_timer(Duration::ZERO);
    }

    fn receive(&mut self, _: &mut Site<'_, Self>, _: Port, (): ()) {}

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        self.0 += 1;
        if self.0 < 10_000 { self.start(site) } else { site.halt() }
    }
}

#[test]
fn a_node_that_is_always_busy_goes_on() {
    on(1, async |world| {
        let graph = Graph::new(world, &mut []).await?;
        assert_eq!(graph.run(Restless(0), &mut [] as &mut [Slot<_>]).await?.0, 10_000);
        Ok(())
    });
}

#[test]
fn what_needs_an_engine_is_refused() {
    #[track_caller]
    fn refused<T>(outcome: Result<T>, cause: &str) {
        let error = outcome.err().expect("it is refused");
        assert!(matches!(error, Error::Usage(text) if text.contains(cause)), "{error}");
    }
    on(3, async |world| {
        refused(world.window::<u64>(1).await, "need Convoke's engine");
        refused(world.shrink().await, "need Convoke's engine");
        refused(world.to_static(), "only borrows its endpoint");
        refused(world.start((), async |world, ()| world.barrier().await).await, "`scope`");
        world.barrier().await
    });
}
