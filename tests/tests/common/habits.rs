//! What MPI's users write, as requests. Each runs on threads, in the simulator and under the checker.

use std::time::Duration;

use convoke::{
    Any, Comm, Operation, Rank, Request, Result, Status, Sum, Tag, wait_all, wait_any, wait_some,
};

const TAG: Tag = Tag(0);

/// Irecv, Send, Wait, round a ring.
pub(crate) async fn post_send_wait(world: &Comm<'_>, len: usize) -> Result<()> {
    let (from, to) = (world.neighbour(-1), world.neighbour(1));
    let receive =
        world.start(vec![-1.0; len], async move |world, room| world.recv(from, TAG, room).await);
    world.send(to, TAG, &vec![f64::from(world.rank().0); len]).await?;
    let (theirs, status) = receive.await?;
    assert_eq!((status.source, status.count), (from, len));
    assert!(theirs.iter().all(|&number| number == f64::from(from.0)));
    Ok(())
}

/// Iallreduce, an exchange with a peer that is `late`, Wait.
pub(crate) async fn reduce_around_an_exchange(
    world: &Comm<'_>,
    late: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    let sum = world.start([1u64], async |world, one| world.allreduce(one, Sum).await);
    let (peer, mut theirs) = (Rank(world.rank().0 ^ 1), [0]);
    if world.rank() == Rank(1) {
        late().await?;
    }
    world.sendrecv(peer, TAG, &[world.rank().0], peer, TAG, &mut theirs).await?;
    assert_eq!((theirs, sum.await?.0), ([peer.0], [world.size() as u64]));
    Ok(())
}

/// The sparse exchange NBX: Issend, Iprobe, Ibarrier. Gives the senders, in order.
pub(crate) async fn sparse_exchange(world: &Comm<'_>, targets: &[Rank]) -> Result<Vec<u64>> {
    let me = u64::from(world.rank().0);
    let issend =
        |&to: &Rank| world.start([me], async move |world, word| world.ssend(to, TAG, word).await);
    let mut sends: Vec<_> = targets.iter().map(issend).collect();
    let (mut senders, mut barrier) = (Vec::new(), None::<Request<()>>);
    loop {
        if let Some(status) = world.try_probe(Any, TAG).await? {
            let mut word = [0];
            world.recv(status.source, TAG, &mut word).await?;
            senders.extend(word);
        }
        match &mut barrier {
            Some(barrier) if barrier.is_finished() => break,
            Some(barrier) => _ = barrier.test()?,
            None if wait_all(&mut sends).test()?.is_some() => {
                barrier = Some(world.start((), async |world, ()| world.barrier().await));
            }
            None => {}
        }
    }
    senders.sort();
    Ok(senders)
}

/// Two allreduces that are started in one order, and awaited in another at each rank.
pub(crate) async fn awaited_in_any_order(world: &Comm<'_>) -> Result<[u64; 2]> {
    let start =
        |value| world.start([value], async |world, value| world.allreduce(value, Sum).await);
    let (small, large) = (start(1), start(100));
    Ok(match world.rank() {
        Rank(0) => [small.await?.0[0], large.await?.0[0]],
        _ => {
            let large = large.await?.0[0];
            [small.await?.0[0], large]
        }
    })
}

/// The same with operations, which start only when they are awaited.
pub(crate) async fn started_in_any_order(world: &Comm<'_>) -> Result<[u64; 2]> {
    let (mut small, mut large) = ([1], [100]);
    let first = world.allreduce(&mut small, Sum);
    let second = world.allreduce(&mut large, Sum);
    let [early, late] = if world.rank() == Rank(0) { [first, second] } else { [second, first] };
    early.await?;
    late.await?;
    Ok([small[0], large[0]])
}

/// The lines of those two.
pub(crate) const ALLREDUCES: [u32; 2] = [line!() - 9, line!() - 8];

/// A type that keeps an exchange between `begin` and `end`.
pub(crate) struct Halo(Option<Request<[Vec<u32>; 2], Status>>, [Vec<u32>; 2]);

impl Halo {
    pub(crate) fn new(len: usize) -> Self {
        Self(None, [vec![0; len], vec![0; len]])
    }

    pub(crate) fn begin(&mut self, world: &Comm<'_>, edge: u32) {
        self.1[0].fill(edge);
        self.0 = Some(world.start(std::mem::take(&mut self.1), async |world, [mine, theirs]| {
            world.sendrecv(world.neighbour(1), TAG, mine, world.neighbour(-1), TAG, theirs).await
        }));
    }

    pub(crate) async fn end(&mut self) -> Result<&[u32]> {
        self.1 = self.0.take().expect("it has begun").await?.0;
        Ok(&self.1[1])
    }
}

pub(crate) async fn halo_steps(world: &Comm<'_>, len: usize) -> Result<()> {
    let mut halo = Halo::new(len);
    for step in 0..2 {
        halo.begin(world, 10 * step + world.rank().0);
        world.barrier().await?;
        assert_eq!(halo.end().await?, vec![10 * step + world.neighbour(-1).0; len]);
    }
    Ok(())
}

/// Rank 0 keeps two receives posted, and posts each again with the buffer that it has read.
pub(crate) async fn pool_of_receives(
    world: &Comm<'_>,
    each: u32,
    takes_several: bool,
) -> Result<()> {
    if world.rank() != Rank(0) {
        for number in 1..=each {
            world.send(Rank(0), TAG, &[number]).await?;
        }
        return world.barrier().await;
    }
    let post = |room: Box<[u32; 1]>| {
        world.start(room, async |world, room| world.recv(Any, TAG, &mut room[..]).await)
    };
    let (mut pool, senders) =
        (vec![post(Box::default()), post(Box::default())], world.size() as u32 - 1);
    let mut read = Vec::new();
    while read.len() < (each * senders) as usize {
        let mut ended = Vec::new();
        match takes_several {
            true => assert_eq!(
                wait_some(&mut pool, |at, value| ended.push((at, value))).await?,
                ended.len()
            ),
            false => ended.extend(wait_any(&mut pool).await?),
        }
        for (at, (room, _)) in ended {
            read.push(room[0]);
            pool[at] = post(room);
        }
    }
    assert_eq!(read.iter().sum::<u32>(), senders * each * (each + 1) / 2);
    for idle in pool {
        assert!(idle.cancel()?.1.is_none());
    }
    world.barrier().await
}

/// Two requests of several collectives each, which move beside the program's own.
pub(crate) async fn collectives_in_requests(world: &Comm<'_>) -> Result<()> {
    let size = world.size() as u64;
    let twice = |value: u64| {
        world.start([value], async |world, value| {
            world.allreduce(value, Sum).await?;
            world.sleep(Duration::from_micros(u64::from(world.rank().0) * value[0] % 7)).await?;
            world.allreduce(value, Sum).await
        })
    };
    let (mut requests, mut own) = ([twice(1), twice(100)], [10_000]);
    world.allreduce(&mut own, Sum).await?;
    wait_all(&mut requests).await?;
    let [first, second] = requests;
    assert_eq!(
        [first.await?.0, second.await?.0, own],
        [[size * size], [100 * size * size], [10_000 * size]]
    );
    Ok(())
}
