//! Looking at a flow and changing it, from any of its ranks.

use core::future::pending;
use core::marker::PhantomData;

use embassy_futures::join::join;
use serde::{Deserialize, Serialize};

use super::buffer::encode;
use super::messenger::{Messenger, ShortMessage, Topic, is_peers};
use super::problem::Fault;
use super::{Buffer, Report};
use crate::{Rank, Result};

/// A change to a flow that runs. None loses, doubles or reorders an item.
///
/// A channel is named by the stages at its ends, with `.first` or `.second` after a branch and `.left` or `.right` after a
/// join where that is needed. A stage whose copies have been changed so is left alone by the balancing,
/// until that is switched on again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's description covers its fields")]
pub enum Change<'a> {
    /// Items wait in the channel, and soon hold back their source.
    Disconnect { from: &'a str, to: &'a str },
    /// Leads a disconnected channel of `from` to any stage that takes its type. If there is none, it adds a channel, which
    /// gets every item from some item on.
    Connect { from: &'a str, to: &'a str },
    /// Leads a channel to the stage `instead`.
    Redirect { from: &'a str, to: &'a str, instead: &'a str },
    /// Lets so many items a second through a channel, or with `None` any number.
    Limit { from: &'a str, to: &'a str, rate: Option<f32> },
    /// Adds a copy on `rank`, or on the best spare rank.
    Replicate { stage: &'a str, rank: Option<Rank> },
    /// Moves the copy on the rank `from`, or the slowest, to the rank `to`, or to the best spare rank.
    Move { stage: &'a str, from: Option<Rank>, to: Option<Rank> },
    /// Ends the copy on `rank`, or the slowest, once it has done what it has.
    Retire { stage: &'a str, rank: Option<Rank> },
    /// Switches the balancing on or off.
    Balance(bool),
    /// Takes a channel away for good, unless it is the last of its output. The items that are in it still arrive.
    Remove { from: &'a str, to: &'a str },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request<'a> {
    pub(super) serial: u8,
    pub(super) is_second: bool,
    /// For the answer.
    pub(super) room: u32,
    /// `None` asks for a report.
    #[serde(borrow)]
    pub(super) change: Option<Change<'a>>,
}

/// A report's rows may follow.
pub(super) type Answer = (u8, Option<Fault>);

/// A rank's line to the conductor of its flow, which serves one request at a time.
///
/// On a rank that grants no credit, a call that is dropped half done holds up all others until that rank makes the next.
pub struct Control<'a, B> {
    messenger: &'a Messenger<'a>,
    is_second: bool,
    /// It tells an answer from that to a request that was dropped.
    serial: u8,
    buffer: PhantomData<B>,
}

impl<'a, B: Buffer> Control<'a, B> {
    pub(super) fn new(messenger: &'a Messenger<'a>) -> Self {
        Self { messenger, is_second: false, serial: 0, buffer: PhantomData }
    }

    /// One more, for the requests that come from outside the job.
    #[doc(hidden)]
    pub fn second(&self) -> Self {
        Self { is_second: true, ..Self::new(self.messenger) }
    }

    /// What the stages and channels are doing.
    pub async fn status(&mut self) -> Result<Report<B>> {
        self.ask(None).await.map(Report::new)
    }

    /// It returns when the change is in force, and a refusal leaves the flow as it was. Items that are already on their
    /// way along a channel still arrive where it led.
    pub async fn change(&mut self, change: Change<'_>) -> Result<()> {
        self.ask(Some(change)).await.map(drop)
    }

    async fn ask(&mut self, change: Option<Change<'_>>) -> Result<B> {
        self.serial = self.serial.wrapping_add(1);
        let Self { messenger, is_second, serial, .. } = *self;
        let (mut short, mut answer, conductor) =
            (ShortMessage::new(), B::default(), messenger.flow.conductor);
        // Only a name that no stage can have makes it too long.
        encode(&mut short, &Request { serial, is_second, room: B::CAPACITY as u32, change })
            .map_err(|_| messenger.error(super::Problem::NoSuchStage.into()))?;
        let receive = async {
            loop {
                messenger.receive(conductor.into(), Topic::Answer(is_second), &mut answer).await?;
                match postcard::from_bytes::<Answer>(&answer) {
                    Ok((number, fault)) if number == serial => return Ok(fault),
                    _ => {}
                }
            }
        };
        let (sent, answered) =
            join(messenger.send(conductor, Topic::Request, &short), receive).await;
        match sent.and(answered) {
            Ok(None) => Ok(answer),
            Ok(Some(fault)) => Err(messenger.error(fault)),
            // The flow is at its end.
            Err(error) if is_peers(&error) => pending().await,
            Err(error) => Err(error),
        }
    }
}
