//! Waiting for something other than a message: a deadline, a verdict, or a step in the end of the job.
//!
//! A job ends in three steps. Each rank says that it has finished and hears that all it sent has arrived. A barrier
//! then shows that this holds for everyone. Last, each closes its connections.

use core::task::Poll;

use super::Machine;
use crate::connection::{JobStage, Step};
use crate::matching::{Fault, OperationEntry, Phase};
use crate::region::Task;
use crate::vocabulary::linking::MEMBERSHIP;
use crate::vocabulary::{Caller, Cause, Event, FINISHED, Handle, Instant, Result};

/// For how many milliseconds a rank that has failed waits for its peers to read its last messages.
const LINGER: u32 = 200;

pub(super) struct State {
    pub(super) deadline: Instant,
    /// Whether one waits for an event.
    has_events: bool,
    /// Nobody serves the engine any more.
    is_shut_down: bool,
}

impl State {
    pub(super) const NEW: Self =
        Self { deadline: Instant::NEVER, has_events: false, is_shut_down: false };
}

impl Machine<'_> {
    /// Waits for an `event`, or with none `until` that time.
    pub(crate) fn wait(
        &mut self,
        handle: &mut Handle,
        (event, until): (Option<Event>, Instant),
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let resumed = self.resume(handle, |machine| {
            let (event, until) = match event {
                Some(Event::Abandoned) => {
                    let peers = &mut machine.matching.peers;
                    (
                        Some(Event::Closed),
                        peers.link.now().plus_millis(LINGER + 2 * peers.state.latency),
                    )
                }
                _ => (event, until),
            };
            let phase = match event {
                _ if machine.state.waits.is_shut_down => return Err(Fault::Over),
                None => Phase::Timer,
                Some(Event::Announced(_)) => Phase::Announced,
                Some(Event::Drained) => Phase::Drained,
                Some(Event::Closed | Event::Abandoned) => Phase::Closed,
                Some(Event::Verdict) => Phase::Verdict,
            };
            let id = machine.matching.table.begin_wait(phase, until.as_nanos())?;
            machine.state.waits.deadline = machine.state.waits.deadline.min(until);
            event.into_iter().for_each(|event| machine.bring_about(event));
            Ok(id)
        });
        match resumed {
            Ok(id) => self.conclude(handle, id, caller).map_ok(drop),
            Err(fault) => self.turn_away(fault),
        }
    }

    /// One poll of a task on a window or a shared memory.
    pub(crate) fn advance_task(
        &mut self,
        task: (usize, &mut Task),
        buffers: (&[u8], &mut [u8]),
        handle: &mut Handle,
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let wait = match core::mem::replace(handle, Handle::Finished) {
            Handle::Unstarted => None,
            Handle::Started(id) => Some(id),
            Handle::Finished => return Poll::Ready(Err(FINISHED)),
        };
        let outcome = self.one_sided().advance(task, buffers, wait);
        self.spread_changes();
        match outcome.inspect_err(|error| self.note_error(error))? {
            Some(id) => self.leave(handle, id, caller),
            None => Poll::Ready(Ok(())),
        }
    }

    fn bring_about(&mut self, event: Event) {
        self.state.waits.has_events = true;
        if matches!(event, Event::Drained | Event::Closed) {
            self.matching.peers.state.stage =
                if event == Event::Closed { JobStage::Closing } else { JobStage::Finished };
            // Only an operation that was leaked, or that another thread has, can still be here.
            self.matching.fail_all(Fault::Over, &|_| true);
        }
        if event == Event::Drained {
            self.audit().inspect_all_mail();
        }
        let peers = &mut self.matching.peers;
        for id in peers.channel_ids() {
            match (peers.channel(id).step, event) {
                (Step::Open, Event::Announced(absence)) => {
                    peers.channel(id).heartbeat.due = Some(absence)
                }
                (Step::Greeting | Step::Proving | Step::Proven, Event::Closed) => peers.close(id),
                _ => {}
            }
            peers.mark_dirty(id);
        }
    }

    fn has_come(&mut self, phase: Phase) -> bool {
        let peers = &mut self.matching.peers;
        let is_done = |it: &crate::connection::State| match phase {
            Phase::Announced => it.heartbeat.due.is_none() && it.stream.is_flushed(),
            Phase::Drained => it.ending.heard_drained,
            _ => false,
        };
        if MEMBERSHIP.is_linked() && phase == Phase::Verdict {
            return self.state.services.membership.has_outcome()
                || peers.state.expelled_by.is_some();
        }
        peers.used_channels().all(|it| !it.is_open() || is_done(it))
            && !(phase == Phase::Drained && peers.is_dialling())
            && !(phase == Phase::Closed && peers.link.is_lingering())
    }

    #[inline]
    pub(super) fn review_waits(&mut self, now: Instant) {
        if now >= self.state.waits.deadline || self.state.waits.has_events {
            self.end_waits(now);
        }
    }

    fn end_waits(&mut self, now: Instant) {
        let (mut deadline, mut has_events) = (Instant::NEVER, false);
        let mut next = self.matching.table.next_wait(None);
        while let Some(id) = next {
            next = self.matching.table.next_wait(next);
            let OperationEntry { phase, done, .. } = *self.matching.entry(id);
            let is_event = phase != Phase::Timer;
            if phase == Phase::Region {
            } else if now.as_nanos() >= done || is_event && self.has_come(phase) {
                self.matching.table.end_wait(id);
            } else {
                (deadline, has_events) =
                    (deadline.min(Instant::from_nanos(done)), has_events || is_event);
            }
        }
        (self.state.waits.deadline, self.state.waits.has_events) = (deadline, has_events);
    }

    /// Closes every connection with no word to anybody, and fails whatever is in progress or starts later.
    #[doc(hidden)]
    pub fn shut_down(&mut self) {
        (self.state.waits.is_shut_down, self.matching.peers.state.stage) =
            (true, JobStage::Closing);
        self.matching.fail_all(Fault::Over, &|_| true);
        while let Some(id) = self.matching.table.next_wait(None) {
            self.matching.fail(id, Fault::Over);
        }
        (0..self.matching.peers.size())
            .for_each(|peer| self.matching.peers.lose(peer, Cause::Closed));
        self.spread_changes();
    }
}
