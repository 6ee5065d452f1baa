//! One poll of a collective: carrying out each kind of round, until one must wait.

use core::task::Poll;

use super::broadcast::once::MulticastState;
use super::schedule::{Round, Schedule, WIDTH, receive, send};
use super::shape::{Shape, Span};
use super::transmitter::Transmitter;
use crate::vocabulary::linking::{LONG_BROADCASTS, MULTICAST, RELAYS};
use crate::vocabulary::{Error, Handle, Instant, Result};

/// After this many rounds in one poll, other operations and the link get a turn.
const ROUNDS_PER_POLL: u32 = 256;

/// Combines two runs of elements: `(from, into, from_is_left)`.
pub(super) type Combine<'a> = &'a dyn Fn(&[u8], &mut [u8], bool);

/// How far the round at the cursor has got, beside what its handles say.
pub(super) enum Progress {
    None,
    /// It has not begun, and others have their turn first.
    Pausing,
    Multicasting(MulticastState),
    /// The scratch holds so many elements to pass on.
    Relaying(usize),
}

pub(super) struct RoundRunner<'a, 'c> {
    pub(super) transmitter: Transmitter<'a, 'c>,
    pub(super) handles: &'a mut [Handle; WIDTH],
    pub(super) progress: &'a mut Progress,
    pub(super) combine: Combine<'a>,
    pub(super) failure: &'a mut Option<Error>,
}

impl RoundRunner<'_, '_> {
    /// Returns whether the collective is over.
    #[inline]
    pub(super) fn perform(&mut self, schedule: &mut Schedule<'_, '_>) -> bool {
        let (mut budget, mut is_cut_short) = (ROUNDS_PER_POLL, false);
        let is_done = schedule.resume(|shape, round| {
            if budget == 0 || matches!(self.progress, Progress::Pausing) {
                budget = ROUNDS_PER_POLL;
                if !self.attempt(Self::pause) {
                    return false;
                }
            }
            budget -= 1;
            self.round(shape, round, &mut is_cut_short) && !is_cut_short
        });
        is_done || is_cut_short || self.failure.is_some()
    }

    /// Returns whether it is complete. The rounds that are left are not needed if it `is_enough`.
    #[inline]
    fn round(&mut self, shape: &Shape<'_>, round: &Round<'_>, is_enough: &mut bool) -> bool {
        let (from, into, from_is_left) = match *round {
            Round::Transfers(transfers) => {
                return self.transmitter.transfer_all(transfers, self.handles, self.failure);
            }
            Round::Multicast => {
                MULTICAST.enter();
                LONG_BROADCASTS.enter();
                return self.attempt(|it| {
                    it.multicast(shape).map_ok(|is_through| *is_enough = is_through)
                });
            }
            Round::Relay { from, to } => {
                RELAYS.enter();
                return self.attempt(|it| it.relay(from, to, shape.scratch).map(Ok));
            }
            Round::Copy { from, into } => (from, into, None),
            Round::Combine { from, into, from_is_left } => (from, into, Some(from_is_left)),
        };
        match (self.transmitter.memory.both(from, into), from_is_left) {
            (Ok((from, into)), None) => into.copy_from_slice(from),
            (Ok((from, into)), Some(from_is_left)) => (self.combine)(from, into, from_is_left),
            (Err(limit), _) => *self.failure = Some(Error::Exhausted(limit)),
        }
        self.failure.is_none()
    }

    /// One poll of a step that uses the first handle. Returns whether it is complete.
    #[inline(never)]
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Poll<Result<()>>) -> bool {
        let outcome = step(self);
        self.settle(&outcome)
    }

    #[inline(never)]
    fn settle(&mut self, outcome: &Poll<Result<()>>) -> bool {
        match *outcome {
            Poll::Ready(Ok(())) => {
                (*self.progress, self.handles[0]) = (Progress::None, Handle::Unstarted)
            }
            Poll::Ready(Err(error)) => *self.failure = Some(error),
            Poll::Pending => return false,
        }
        self.failure.is_none()
    }

    fn pause(&mut self) -> Poll<Result<()>> {
        *self.progress = Progress::Pausing;
        self.transmitter.endpoint().sleep(
            &mut self.handles[0],
            Instant::ZERO,
            self.transmitter.caller,
        )
    }

    /// Gives whether the data has got through.
    fn multicast(&mut self, shape: &Shape<'_>) -> Poll<Result<bool>> {
        if matches!(self.progress, Progress::None) {
            *self.progress = Progress::Multicasting(MulticastState::NEW);
        }
        match self.progress {
            Progress::Multicasting(multicast) => {
                multicast.advance(&mut self.transmitter, shape, &mut self.handles[0])
            }
            _ => Poll::Ready(Ok(false)),
        }
    }

    /// It stays pending if it fails.
    fn relay(&mut self, from: u32, to: u32, room: usize) -> Poll<()> {
        loop {
            let (handle, after_poll) = (&mut self.handles[0], self.transmitter.caller.after_poll);
            let (transmitter, failure) = (&mut self.transmitter, &mut *self.failure);
            *self.progress = if let Progress::Relaying(len) = *self.progress {
                match transmitter.send(
                    &send(to as usize, Span::scratch(0, len)),
                    after_poll,
                    handle,
                    failure,
                ) {
                    None => return Poll::Pending,
                    Some(len) if len < room => return Poll::Ready(()),
                    Some(_) => Progress::None,
                }
            } else {
                let piece = &receive(from as usize, Span::scratch(0, room));
                let Some(len) = transmitter.receive(piece, (false, after_poll), handle, failure)
                else {
                    return Poll::Pending;
                };
                Progress::Relaying(len)
            };
            *handle = Handle::Unstarted;
        }
    }
}
