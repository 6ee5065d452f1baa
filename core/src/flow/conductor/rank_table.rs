//! What the conductor knows of each rank, and of the trips that start there.

use core::time::Duration;

use super::estimate::CostEstimate;
use super::item_table::Queue;
use crate::Instant;
use crate::flow::message::{HOPS, Task};
use crate::flow::{Buffer, MOST, has};
use crate::vocabulary::Handle;

/// How many trips can have started at one rank.
pub(super) const DEPTH: usize = 16;

/// A moment, and for how long until then the conductor's own stages have kept it from listening.
#[derive(Clone, Copy, Default)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Stamp {
    pub(super) at: Instant,
    pub(super) away: Duration,
}

#[derive(Clone, Copy)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Hop {
    pub(super) rank: usize,
    pub(super) stage: usize,
    /// The channel by which the trip comes, unless it starts here.
    pub(super) via: usize,
    /// The nanoseconds that it is expected to take.
    pub(super) cost: u64,
    pub(super) sent: Option<Stamp>,
    pub(super) is_done: bool,
    /// The rank is only being tried out.
    pub(super) is_trial: bool,
    /// The trip counts towards the rank's [key](RankEntry::key).
    pub(super) holds_key: bool,
}

/// It has no hops while its slot is free.
#[derive(Clone, Default)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Trip {
    pub(super) serial: u32,
    pub(super) hops: heapless::Vec<Hop, HOPS>,
    pub(super) task: Task,
    /// Empty once the results are back.
    pub(super) load: Queue,
    /// How many items it set out with, or a source or a piece may make.
    pub(super) count: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(Hash))]
pub(super) enum RankState {
    #[default]
    Awaited,
    Present,
    Lost,
}

#[derive(Clone, Default)]
pub(super) struct Mailbox<B> {
    pub(super) inbox: B,
    pub(super) receiving: Handle,
    /// Empty unless it is to be sent.
    pub(super) outbox: B,
    pub(super) sending: Handle,
}

/// Room for one rank, in a conductor's [`Tables`](super::Tables): about 12 KiB, and two buffers.
#[derive(Clone, Default)]
pub struct RankEntry<B> {
    pub(super) mail: Mailbox<B>,
    pub(super) standing: RankState,
    pub(super) has_large_buffers: bool,
    pub(super) host: u32,
    /// The stages that it has code for, and those of which it is a copy.
    pub(super) able: u32,
    pub(super) placed: u32,
    /// A stage of which it is to get one batch, to show its speed.
    pub(super) trial: Option<usize>,

    pub(super) trips: [Trip; DEPTH],
    /// The hops of each stage that it has yet to do, and the cost of all.
    pub(super) assigned: [u16; MOST],
    pub(super) assigned_cost: u64,
    pub(super) last_heard: Stamp,
    pub(super) estimates: [CostEstimate; MOST],

    /// A rank that hands a batch on may have to wait until the next takes it. So that none wait in a circle, a rank is in
    /// such trips for one stage at a time, its key, and they lead only to higher keys. This is the stage, and how many.
    pub(super) key: (usize, u32),
    /// A rank that it has lost, or itself if those are several that live.
    pub(super) broken_link: Option<usize>,

    /// The planner's: its time for an item relative to others', what is planned for it, and the stages on its host.
    pub(super) pace: Option<f32>,
    pub(super) planned: u32,
    pub(super) near: u32,
}

impl<B> RankEntry<B> {
    pub(super) fn can_run(&self, stage: usize) -> bool {
        self.standing == RankState::Present && has(self.able, stage)
    }

    /// Whether a trip could start there.
    pub(super) fn can_start(&self) -> bool
    where
        B: Buffer,
    {
        self.mail.outbox.is_empty() && self.trips.iter().any(|trip| trip.hops.is_empty())
    }

    pub(super) fn takes_key(&self, stage: usize) -> bool {
        self.has_large_buffers && (self.key.0 == stage || self.key.1 == 0)
    }

    /// A new copy is measured afresh.
    pub(super) fn place(&mut self, stages: u32) {
        for stage in crate::flow::each(stages & !self.placed) {
            self.estimates[stage] = CostEstimate::default();
        }
        (self.placed, self.trial) = (stages, None);
    }
}
