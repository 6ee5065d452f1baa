//! What is measured.

use std::array;

use clap::ValueEnum;
use convoke::{Comm, Rank, Result, Sum, Tag, wait_all};

const WINDOW: usize = 64;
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
        if self == Self::Barrier { &[0] } else { &[8, 1 << 10, 64 << 10, 1 << 20, MAX_BYTES] }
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
            (Self::Pingpong | Self::Stream, _) => Ok(()),
            (Self::Barrier, _) => world.barrier().await,
            (Self::Bcast, _) => {
                let root = Rank((turn % world.size() as u64) as u32);
                world
                    .broadcast(root, &mut if me == root { outgoing } else { incoming }[..count])
                    .await
            }
            (Self::Allreduce, _) => {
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
            Self::Pingpong | Self::Bcast => incoming[count - 1] == 1.0,
            Self::Stream => incoming[WINDOW * count - 1] == 1.0,
            Self::Allreduce => incoming[count - 1] == (ranks * (ranks + 1) / 2) as f64,
            Self::Allgather | Self::Alltoall => {
                incoming[0] == 1.0 && incoming[ranks * count - 1] == ranks as f64
            }
        }
    }
}
