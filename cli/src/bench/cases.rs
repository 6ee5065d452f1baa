//! What is measured.

use std::array;

use clap::ValueEnum;
use convoke::{Any, Comm, Rank, Result, Sum, Tag, join, wait_all};

const WINDOW: usize = 64;
const DEEPEST: usize = 1000;
const MAX_BYTES: usize = 4 << 20;
const MAX_COUNT: usize = MAX_BYTES / size_of::<f64>();
const FIRST: Rank = Rank(0);
const SECOND: Rank = Rank(1);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Case {
    /// Half a round trip between ranks 0 and 1
    Pingpong,
    /// One message of a window of 64, sent from rank 0 to rank 1
    Stream,
    Barrier,
    /// A broadcast whose root moves on by one rank each time
    Bcast,
    /// A sum of f64
    Allreduce,
    Allgather,
    Alltoall,
    /// A send to each neighbour on a ring and a receive from each, waited for together
    Halo,
    /// A send to the next rank, joined with a receive from the one before
    Swap,
    /// Rank 0 answers each other rank, and receives from any with any tag
    Wild,
    /// A round trip in which each receiver first asks for the length
    Probe,
    /// A posted receive for each number, matched from the last to the first, and an answer
    Deep,
    /// A sum of a few f64
    Dot,
}

pub(super) struct Buffers {
    /// Every element is this rank's number plus 1.
    outgoing: Vec<f64>,
    incoming: Vec<f64>,
}

impl Buffers {
    pub(super) fn new(world: &Comm<'_>) -> Self {
        Self {
            outgoing: vec![f64::from(world.rank().0 + 1); MAX_COUNT * world.size()],
            incoming: vec![0.0; MAX_COUNT * world.size().max(WINDOW)],
        }
    }

    pub(super) fn clear(&mut self, count: usize, ranks: usize) {
        self.incoming[..count * ranks.max(WINDOW)].fill(0.0);
    }
}

impl Case {
    /// The bytes of one rank's block.
    pub(super) fn sizes(self) -> &'static [usize] {
        match self {
            Self::Barrier => &[0],
            Self::Halo => &[64, 4 << 10, 16 << 10, 256 << 10],
            Self::Swap => &[64, 16 << 10, 256 << 10],
            Self::Wild | Self::Probe => &[64],
            Self::Deep => &[32 * 8, DEEPEST * 8],
            Self::Dot => &[24, 16 << 10],
            _ => &[8, 1 << 10, 64 << 10, 1 << 20, MAX_BYTES],
        }
    }

    pub(super) fn operations_per_run(self) -> usize {
        match self {
            Self::Pingpong => 2,
            Self::Stream => WINDOW,
            _ => 1,
        }
    }

    pub(super) async fn run(
        self,
        world: &Comm<'_>,
        count: usize,
        turn: u64,
        buffers: &mut Buffers,
    ) -> Result<()> {
        let Buffers { outgoing, incoming } = buffers;
        let (me, all) = (world.rank(), count * world.size());
        match (self, me) {
            (Self::Pingpong, FIRST) => {
                world.send(SECOND, Tag(0), &outgoing[..count]).await?;
                world.recv(SECOND, Tag(0), &mut incoming[..count]).await.map(drop)
            }
            (Self::Pingpong, SECOND) => {
                world.recv(FIRST, Tag(0), &mut incoming[..count]).await?;
                world.send(FIRST, Tag(0), &outgoing[..count]).await
            }
            (Self::Stream, FIRST) => {
                let mut sends: [_; WINDOW] =
                    array::from_fn(|_| world.send(SECOND, Tag(0), &outgoing[..count]));
                wait_all(&mut sends).await?;
                world.recv(SECOND, Tag(1), &mut incoming[..1]).await.map(drop)
            }
            (Self::Stream, SECOND) => {
                let mut blocks = incoming.chunks_mut(count);
                let mut receives: [_; WINDOW] = array::from_fn(|_| {
                    world.recv(FIRST, Tag(0), blocks.next().unwrap_or_default())
                });
                wait_all(&mut receives).await?;
                world.send(FIRST, Tag(1), &outgoing[..1]).await
            }
            (Self::Probe, FIRST | SECOND) => probe(world, &outgoing[..count], incoming).await,
            (Self::Deep, FIRST | SECOND) => {
                deep(world, &outgoing[..1], &mut incoming[..count]).await
            }
            (Self::Pingpong | Self::Stream | Self::Probe | Self::Deep, _) => Ok(()),
            (Self::Halo, _) => {
                halo(world, &outgoing[..2 * count], &mut incoming[..2 * count]).await
            }
            (Self::Swap, _) => {
                let receive = world.recv(world.neighbour(-1), Tag(0), &mut incoming[..count]);
                join(receive, world.send(world.neighbour(1), Tag(0), &outgoing[..count]))
                    .await
                    .map(drop)
            }
            (Self::Wild, _) => wild(world, &outgoing[..count], &mut incoming[..count]).await,
            (Self::Barrier, _) => world.barrier().await,
            (Self::Bcast, _) => {
                let root = Rank((turn % world.size() as u64) as u32);
                world
                    .broadcast(root, &mut if me == root { outgoing } else { incoming }[..count])
                    .await
            }
            (Self::Allreduce | Self::Dot, _) => {
                world.allreduce_into(&outgoing[..count], &mut incoming[..count], Sum).await
            }
            (Self::Allgather, _) => world.allgather(&outgoing[..count], &mut incoming[..all]).await,
            (Self::Alltoall, _) => world.alltoall(&outgoing[..all], &mut incoming[..all]).await,
        }
    }

    /// Whether rank 1 holds what it must after turn 0.
    pub(super) fn is_right(
        self,
        count: usize,
        ranks: usize,
        Buffers { incoming, .. }: &Buffers,
    ) -> bool {
        match self {
            Self::Barrier => true,
            Self::Stream => incoming[WINDOW * count - 1] == 1.0,
            Self::Allreduce | Self::Dot => incoming[count - 1] == (ranks * (ranks + 1) / 2) as f64,
            Self::Allgather | Self::Alltoall => {
                incoming[0] == 1.0 && incoming[ranks * count - 1] == ranks as f64
            }
            _ => incoming[count - 1] == 1.0,
        }
    }
}

async fn halo(world: &Comm<'_>, outgoing: &[f64], incoming: &mut [f64]) -> Result<()> {
    let (below, above, half) = (world.neighbour(-1), world.neighbour(1), outgoing.len() / 2);
    let ((up, down), (from_below, from_above)) =
        (outgoing.split_at(half), incoming.split_at_mut(half));
    let receives =
        &mut [world.recv(below, Tag(0), from_below), world.recv(above, Tag(1), from_above)];
    let sends = &mut [world.send(above, Tag(0), up), world.send(below, Tag(1), down)];
    join(wait_all(receives), wait_all(sends)).await.map(drop)
}

async fn wild(world: &Comm<'_>, outgoing: &[f64], incoming: &mut [f64]) -> Result<()> {
    if world.rank() != FIRST {
        world.send(FIRST, Tag(world.rank().0), outgoing).await?;
        return world.recv(FIRST, Any, incoming).await.map(drop);
    }
    for _ in world.ranks().skip(1) {
        let asker = world.recv(Any, Any, incoming).await?.source;
        world.send(asker, Tag(0), outgoing).await?;
    }
    Ok(())
}

async fn probe(world: &Comm<'_>, outgoing: &[f64], incoming: &mut [f64]) -> Result<()> {
    let peer = if world.rank() == FIRST { SECOND } else { FIRST };
    if peer == SECOND {
        world.send(peer, Tag(0), outgoing).await?;
    }
    let length = world.probe(peer, Tag(0)).await?.count;
    world.recv(peer, Tag(0), &mut incoming[..length]).await?;
    if peer == FIRST { world.send(peer, Tag(0), outgoing).await } else { Ok(()) }
}

async fn deep(world: &Comm<'_>, number: &[f64], incoming: &mut [f64]) -> Result<()> {
    let (tags, last) = ((0..incoming.len() as u32).map(Tag), Tag(DEEPEST as u32));
    if world.rank() == FIRST {
        wait_all(&mut Vec::from_iter(tags.rev().map(|tag| world.send(SECOND, tag, number))))
            .await?;
        return world.recv(SECOND, last, &mut incoming[..1]).await.map(drop);
    }
    let receives =
        tags.zip(incoming.chunks_mut(1)).map(|(tag, place)| world.recv(FIRST, tag, place));
    wait_all(&mut Vec::from_iter(receives)).await?;
    world.send(FIRST, last, number).await
}
