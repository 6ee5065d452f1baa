//! Waiting for something other than a message: a deadline, or a step in the end of the job.
//!
//! A job ends in three steps. Each rank says `Finished` on every connection and hears `Drained`,
//! so all that it sent has arrived. A barrier then shows that this holds for everyone. Last, each
//! says `Close` and reads on until the peer closes, so no socket is closed with bytes unread.

use core::task::Poll;

use super::channel::{LOOPBACK, Standing, Step};
use super::list::{List, QUEUE};
use super::notes::Wait;
use super::slot::{Fault, Phase};
use super::{Caller, Intent, Machine, Stage, Ticket};
use crate::wire::frame::Frame;
use crate::{Cause, Error, Instant, Rank, Result, Tag};

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Time(Instant),
    /// Other operations and the link have had a turn.
    Paused,
    /// Peers are told of an absence of this many milliseconds, and that has been written.
    Announced(u32),
    /// Peers are told that the program has returned, and have all that it sent.
    Drained,
    /// Peers are told goodbye, and every connection is closed.
    Closed,
    /// The ranks have agreed on who is left, or this one will not learn of that.
    Verdict,
    /// A region has said that its task can go on.
    Region(Wait),
}

impl Machine<'_> {
    pub(crate) fn watch(
        &mut self,
        ticket: &mut Ticket,
        condition: Condition,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        let start = |machine: &mut Self| {
            let id = machine.occupy()?;
            machine.slot(id).phase = Phase::Watching(condition);
            machine.state.watchers.push(machine.slots, id);
            machine.bring_about(condition);
            Ok(id)
        };
        self.poll_slot(ticket, caller, start, |_, _| (), |_| ())
    }

    fn bring_about(&mut self, condition: Condition) {
        match condition {
            Condition::Time(at) => return self.state.deadline = self.state.deadline.min(at),
            Condition::Paused => return self.state.deadline = Instant::ZERO,
            Condition::Region(_) => return,
            Condition::Verdict => return self.state.watching_channels = true,
            Condition::Announced(_) => {}
            Condition::Drained => self.state.stage = Stage::Finished,
            Condition::Closed => self.state.stage = Stage::Closing,
        }
        self.state.watching_channels = true;
        if self.state.stage >= Stage::Finished {
            // Only an operation that was leaked can still be here.
            self.fail_all(Fault::Cancelled, &|_| true);
        }
        for id in self.channel_ids() {
            match (self.channel(id).step, condition) {
                (Step::Open, Condition::Announced(absence)) => {
                    self.channel(id).beat = Some(absence)
                }
                (Step::Greeting | Step::Proving | Step::Proven, Condition::Closed) => {
                    self.close(id)
                }
                _ => {}
            }
            self.mark_dirty(id);
        }
    }

    fn holds(&mut self, condition: Condition, now: Instant) -> bool {
        let mut open = self.channels.iter().filter(|channel| channel.step == Step::Open);
        match condition {
            Condition::Time(at) => now >= at,
            Condition::Paused => true,
            Condition::Verdict => self.state.muster.has_outcome(),
            Condition::Region(_) => false,
            Condition::Announced(_) => open.all(|c| c.beat.is_none() && c.pipe.is_flushed()),
            Condition::Drained => {
                open.all(|channel| channel.ending.heard_drained)
                    && self.peers.iter().all(|peer| peer.standing != Standing::Wanted)
            }
            Condition::Closed => open.next().is_none() && !self.link.is_lingering(),
        }
    }

    pub(super) fn review_watchers(&mut self, now: Instant) {
        (self.state.deadline, self.state.watching_channels) = (Instant::NEVER, false);
        let mut next = self.state.watchers.first();
        while let Some(id) = next {
            next = List::<QUEUE>::after(self.slots, id);
            let phase = self.slot(id).phase;
            match phase {
                Phase::Watching(condition) if self.holds(condition, now) => {
                    self.state.watchers.remove(self.slots, id);
                    self.conclude(id, Phase::Complete);
                }
                Phase::Watching(Condition::Time(at)) => {
                    self.state.deadline = self.state.deadline.min(at)
                }
                Phase::Watching(Condition::Region(_)) => {}
                _ => self.state.watching_channels = true,
            }
        }
    }

    pub(super) fn on_finished(&mut self, channel: u32) {
        let peer = self.channel(channel).peer;
        self.peer(peer).finished = true;
        self.state.muster.stir();
        self.fail_all(Fault::Finished, &|slot| {
            let peeks = slot.phase == Phase::Posted(Intent::Peek);
            slot.peer == peer && !slot.envelope.context.is_collective() && !peeks
        });
        self.channel(channel).ending.owes_drained = true;
        self.mark_dirty(channel);
    }

    /// A serial line has no end that the peer could see, so it needs our `Close` too. One that has
    /// finished waits for that, however slow the line. One that has failed may not.
    pub(super) fn on_close(&mut self, channel: u32) -> Result<(), Cause> {
        let peer = self.channel(channel).peer;
        if !self.peer(peer).finished {
            self.pipe(channel).put(Frame::Close);
            self.pipe(channel).flush();
            return Err(Cause::Failed);
        }
        self.channel(channel).ending.heard_close = true;
        self.mark_dirty(channel);
        Ok(())
    }

    /// Fails if any message was left over, once all have arrived.
    #[doc(hidden)]
    pub fn check_leftovers(&mut self) -> Result<()> {
        if let Some(hooks) = self.state.muster.hooks.filter(|_| self.has_lost_any()) {
            (hooks.sweep)(self);
        }
        self.final_audit()?;
        self.unreceived().next().map_or(Ok(()), Err)
    }

    /// From each peer, the oldest message that has come and has no receive, as the error that it is
    /// if the job ends so.
    #[doc(hidden)]
    pub fn unreceived(&mut self) -> impl Iterator<Item = Error> {
        (LOOPBACK..self.state.unused_channel).filter_map(|id| {
            let envelope = self.left_over(id, &|_, context| !context.is_collective())?;
            let (from, to) = (Rank(self.channel(id).peer), self.rank());
            Some(match envelope.context {
                context if context.is_for_nodes() => Error::Stranded { from, to },
                context if context.is_for_subset() => Error::Unattended { from, to },
                _ => Error::Unreceived { from, to, tag: Tag(envelope.tag) },
            })
        })
    }
}
