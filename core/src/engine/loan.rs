//! A long message in one copy, which its receiver makes from the sender's memory.
//!
//! In place of its `Data`, the sender of an accepted message says where the payload lies. The receiver
//! reads it, or would rather have it streamed, and says which. A buffer is lent only for a poll, and
//! this one may have been forgotten and freed meanwhile. So the receiver has the message only once
//! the send has been polled again, with the same buffer, and has said so.

use super::slot::{Debt, Phase};
use super::{Machine, OperationEntry, Part};
use crate::Cause;
use crate::transport::ChannelId;
use crate::wire::frame::Frame;

/// One poll reads so many bytes at most, so that peers go on hearing from this rank.
const BYTES_PER_POLL: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loan {
    /// There has been no talk of one.
    None,
    /// The receiver has yet to decide.
    Open {
        is_sender_busy: bool,
    },
    /// It has read the whole payload, and the sender has yet to vouch for that.
    Read,
    Over,
}

/// This file's entries.
pub(crate) struct Loans {
    /// Returns whether that is all for this poll.
    pub(super) lend: fn(&mut Machine<'_>, u32, u32, Part<'_>) -> bool,
    pub(super) read: fn(&mut Machine<'_>, u32, u32, &mut [u8]),
    pub(super) on_frame: fn(&mut Machine<'_>, u32, Frame) -> Result<(), Cause>,
}

pub(crate) static LOANS: Loans = Loans { lend, read, on_frame };

impl Machine<'_> {
    pub(super) fn loans(&mut self, channel: u32) -> Option<&'static Loans> {
        Some(self.link.lender(ChannelId(channel))?.code)
    }

    /// Whether a payload of `len` bytes is worth lending.
    pub(super) fn is_for_loan(&mut self, channel: u32, len: u64) -> bool {
        self.link.lender(ChannelId(channel)).is_some_and(|it| len >= it.memory.least() as u64)
    }
}

fn lend(machine: &mut Machine<'_>, channel: u32, id: u32, part: Part<'_>) -> bool {
    let OperationEntry { remote: receive, envelope, granted, done, loan, address, .. } =
        *machine.slot(id);
    let is_whole = part.bytes.len() as u64 == envelope.len && granted == envelope.len && done == 0;
    let (here, is_sender_busy) = (part.bytes.as_ptr().addr(), machine.state.receives > 0);
    let (frame, next, done) = match loan {
        Loan::None if is_whole && machine.is_for_loan(channel, envelope.len) => {
            let frame = Frame::Lend { receive, address: here as u64, is_sender_busy };
            (frame, Loan::Open { is_sender_busy }, 0)
        }
        Loan::Open { .. } => return true,
        Loan::Over => return false,
        Loan::Read if is_whole && here == address => {
            (Frame::Kept { receive }, Loan::Over, envelope.len)
        }
        _ => {
            machine.slot(id).loan = Loan::Over;
            return false;
        }
    };
    let queued = !machine.pipe(channel).put(frame);
    if !queued {
        let slot = machine.slot(id);
        (slot.loan, slot.address, slot.done) = (next, here, done);
    }
    machine.await_room(channel, id, queued);
    true
}

fn read(machine: &mut Machine<'_>, channel: u32, id: u32, buffer: &mut [u8]) {
    // The peer may be waiting for a loan of this rank's, which it can read meanwhile.
    machine.flush();
    let OperationEntry { envelope, done, loan, address, .. } = *machine.slot(id);
    let (Loan::Open { is_sender_busy }, Some(lender)) =
        (loan, machine.link.lender(ChannelId(channel)))
    else {
        return;
    };
    let end = envelope.len.min(done + BYTES_PER_POLL);
    let has_read = (done > 0 || lender.memory.prefers(envelope.len, is_sender_busy))
        && lender
            .memory
            .pull((address as u64).wrapping_add(done), &mut buffer[done as usize..end as usize]);
    if has_read && end < envelope.len {
        machine.slot(id).done = end;
        return machine.wake_later(id);
    }
    let slot = machine.slot(id);
    (slot.loan, slot.done) = (if has_read { Loan::Read } else { Loan::Over }, 0);
    machine.owe(id, Debt::Return);
}

fn on_frame(machine: &mut Machine<'_>, channel: u32, frame: Frame) -> Result<(), Cause> {
    let id = match frame {
        Frame::Lend { receive, .. } | Frame::Kept { receive } => machine.pulling(channel, receive),
        Frame::Return { send, .. } => machine.announced_send(channel, send),
        _ => None,
    };
    // It has been cancelled.
    let Some(id) = id else { return Ok(()) };
    let slot = machine.slot(id);
    let is_clear = slot.granted == slot.envelope.len && slot.done == 0 && slot.debt.is_none();
    match (frame, slot.loan, slot.phase) {
        (Frame::Lend { address, is_sender_busy, .. }, Loan::None, _) if is_clear => {
            // An address that is cut short is one that cannot be read.
            let address = address.try_into().unwrap_or(0);
            (slot.loan, slot.address) = (Loan::Open { is_sender_busy }, address);
        }
        (Frame::Return { has_read, .. }, Loan::Open { .. }, Phase::Streaming { .. }) => {
            slot.loan = if has_read { Loan::Read } else { Loan::Over };
        }
        (Frame::Kept { .. }, Loan::Read, _) => {
            (slot.loan, slot.done) = (Loan::Over, slot.envelope.len);
        }
        _ => return Err(Cause::Garbled),
    }
    machine.wake(id);
    Ok(())
}
