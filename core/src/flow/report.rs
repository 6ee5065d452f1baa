//! What a flow is doing. Rates are a second's, and look back about one.

use core::ops::Deref;

use serde::{Deserialize, Serialize};

use super::control::Answer;
use crate::Rank;

/// A flow's state at one moment, from [`Control::status`](super::Control::status).
#[derive(Clone, Debug)]
pub struct Report<B>(B);

/// A stage, with all its copies.
///
/// A flat map's rates count its input items, plus one for each piece of a long item. A join's rates count pairs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageReport<'a> {
    /// Its name.
    pub name: &'a str,
    /// Whether it keeps state.
    pub keeps_state: bool,
    /// Whether a change to its copies keeps the balancing from it.
    pub is_pinned: bool,
    /// The items that it has done.
    pub items: u64,
    /// Those in a second.
    pub rate: f32,
    /// That, as a share of what its copies and their links could do.
    pub load: f32,
    /// Whether its own work is what holds the flow back.
    pub is_bottleneck: bool,
}

/// A stage on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CopyReport<'a> {
    /// The stage's name.
    pub stage: &'a str,
    /// In the flow's communicator.
    pub rank: Rank,
    /// The items that it has done since it was put there.
    pub items: u64,
    /// Its true rate: the items for each second in the stage's code, with no waiting. `None` before the first.
    pub service_rate: Option<f32>,
    /// The seconds that each item costs it beyond that, for lack of bandwidth.
    pub link_seconds: f32,
}

/// A channel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChannelReport<'a> {
    /// The stage at its start.
    pub from: &'a str,
    /// The stage that it leads to, or last did.
    pub to: &'a str,
    /// Whether it does.
    pub is_connected: bool,
    /// In items a second.
    pub limit: Option<f32>,
    /// The items that have passed it.
    pub items: u64,
    /// How many of those have gone straight from rank to rank, and not by way of the conductor.
    pub direct_items: u64,
    /// Items a second.
    pub rate: f32,
    /// Their bytes a second.
    pub byte_rate: f32,
    /// The items that have entered it, and that its stage has not yet done.
    pub backlog: u32,
    /// The seconds for which it has had to refuse items, since it or its stage had no room.
    pub blocked_seconds: f32,
    /// The share of the time for which it does so now.
    pub blocked: f32,
    /// Whether it holds the flow back: by a slow link, by its limit, or since it is disconnected.
    pub is_bottleneck: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Row<'a> {
    Balancing { is_on: bool, plans: u32 },
    Stage(#[serde(borrow)] StageReport<'a>),
    Copy(#[serde(borrow)] CopyReport<'a>),
    Channel(#[serde(borrow)] ChannelReport<'a>),
}

impl<B: Deref<Target = [u8]>> Report<B> {
    #[doc(hidden)]
    pub fn new(bytes: B) -> Self {
        Self(bytes)
    }

    #[doc(hidden)]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest =
            postcard::take_from_bytes::<Answer>(&self.0).map_or(&[][..], |(_, rest)| rest);
        core::iter::from_fn(move || {
            let row;
            (row, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(row)
        })
    }

    /// Whether the flow balances itself.
    pub fn is_balancing(&self) -> bool {
        matches!(self.rows().next(), Some(Row::Balancing { is_on: true, .. }))
    }

    /// How often the balancing has changed the flow, each time by any number of moves.
    pub fn plans(&self) -> u32 {
        if let Some(Row::Balancing { plans, .. }) = self.rows().next() { plans } else { 0 }
    }

    /// In the order in which they were added.
    pub fn stages(&self) -> impl Iterator<Item = StageReport<'_>> {
        self.rows().filter_map(|row| if let Row::Stage(stage) = row { Some(stage) } else { None })
    }

    /// By stage, and then by rank.
    pub fn copies(&self) -> impl Iterator<Item = CopyReport<'_>> {
        self.rows().filter_map(|row| if let Row::Copy(copy) = row { Some(copy) } else { None })
    }

    /// In the order in which they were added, but a new one takes the place of one that was removed.
    pub fn channels(&self) -> impl Iterator<Item = ChannelReport<'_>> {
        self.rows().filter_map(|row| if let Row::Channel(it) = row { Some(it) } else { None })
    }
}
