//! A long message in a single copy, which its receiver makes from the sender's memory. Only a host has it.
//!
//! In place of its data, the sender of a cleared message *exposes* the payload: it says where that lies. The receiver
//! fetches it, or would rather have it streamed, and says which. A buffer is lent only for a poll, and
//! this one may have been forgotten and freed meanwhile. So the receiver has the message only once
//! the send has been polled again, with the same buffer, and has said so.

use bytemuck::bytes_of;

use super::{Matching, OperationEntry, Phase};
use crate::link::ChannelId;
use crate::vocabulary::{Cause, HOSTED};
use crate::wire::frame::{Address, Code, Frame};

/// One poll reads so many bytes at most, so that peers go on hearing from this rank.
const BYTES_PER_POLL: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// There has been no talk of it.
    None,
    /// The receiver has yet to decide.
    Open,
    /// It has fetched the whole payload, and the sender has yet to vouch for that.
    Fetched,
    Over,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Exposure {
    step: Step,
    is_sender_busy: bool,
    address: [usize; HOSTED as usize],
}

impl Exposure {
    pub(super) const NONE: Self = Self { step: Step::None, is_sender_busy: false, address: [0; _] };

    /// Data in place of `Kept` means that the payload has moved, so what was fetched is void.
    pub(super) fn takes_data(&mut self) -> bool {
        if self.is_fetched() {
            self.step = Step::Over;
        }
        !HOSTED || matches!(self.step, Step::None | Step::Over)
    }

    pub(super) fn is_fetched(&self) -> bool {
        HOSTED && self.step == Step::Fetched
    }
}

impl Matching<'_> {
    /// Whether a payload of `len` bytes is worth exposing.
    #[inline]
    pub(super) fn suits_single_copy(&mut self, channel: u32, len: u64) -> bool {
        HOSTED
            && self
                .peers
                .link
                .single_copy(ChannelId(channel))
                .is_some_and(|it| len >= it.least() as u64)
    }

    /// Returns whether that is all for this poll of a cleared send.
    pub(super) fn expose(&mut self, channel: u32, id: u32, bytes: &[u8]) -> bool {
        let OperationEntry { remote: receive, envelope, cleared, done, exposure, .. } =
            *self.entry(id);
        let is_whole = bytes.len() as u64 == envelope.len && cleared == envelope.len && done == 0;
        let (here, is_busy) = (bytes.as_ptr().addr(), self.state.receives > 0);
        let address = Address { receive, address: here as u64 };
        let (code, body, step, done) = match exposure.step {
            // Nothing has been cleared yet.
            Step::None if cleared == 0 => return true,
            Step::None if is_whole && self.suits_single_copy(channel, envelope.len) => {
                (Code::Expose, bytes_of(&address), Step::Open, 0)
            }
            Step::Open => return true,
            Step::Fetched if is_whole && exposure.address == [here; _] => {
                (Code::Kept, bytes_of(&receive), Step::Over, envelope.len)
            }
            _ => {
                self.entry(id).exposure.step = Step::Over;
                return false;
            }
        };
        if self.peers.put(channel, code, (code == Code::Expose && is_busy).into(), body) {
            let entry = self.entry(id);
            (entry.exposure.step, entry.exposure.address, entry.done) = (step, [here; _], done);
        } else {
            self.await_room(channel, id);
        }
        true
    }

    /// Returns whether that is all for this poll of a receive.
    pub(super) fn fetch_exposed(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        let OperationEntry { envelope, done, exposure, .. } = *self.entry(id);
        let (Step::Open, Some(&address)) = (exposure.step, exposure.address.first()) else {
            return false;
        };
        // The peer may be waiting for a payload of this rank's, which it can fetch meanwhile.
        self.write(channel);
        self.peers.connection(channel).flush();
        self.peers.link.transmit();
        let end = envelope.len.min(done + BYTES_PER_POLL);
        let has_read = self.peers.link.single_copy(ChannelId(channel)).is_some_and(|memory| {
            (done > 0 || memory.prefers(envelope.len, exposure.is_sender_busy))
                && memory.pull(
                    (address as u64).wrapping_add(done),
                    &mut buffer[done as usize..end as usize],
                )
        });
        if has_read && end < envelope.len {
            self.entry(id).done = end;
            self.table.wake_later(id);
        } else {
            let entry = self.entry(id);
            (entry.exposure.step, entry.done) =
                (if has_read { Step::Fetched } else { Step::Over }, 0);
            self.owe(id, Code::Fetched);
        }
        true
    }

    pub(super) fn on_single_copy(&mut self, channel: u32, frame: &Frame) -> Result<(), Cause> {
        self.peers.link.single_copy(ChannelId(channel)).ok_or(Cause::Garbled)?;
        let Address { receive: name, address } = frame.body();
        let id = match frame.code {
            Code::Fetched => self.announced_send(channel, name),
            _ => self.pulling(channel, name),
        };
        // It has been cancelled.
        let Some(id) = id else { return Ok(()) };
        let entry = self.entry(id);
        let is_clear =
            entry.cleared == entry.envelope.len && entry.done == 0 && entry.pending.is_none();
        match (frame.code, entry.exposure.step, entry.phase) {
            (Code::Expose, Step::None, _) if is_clear => {
                // An address that is cut short is one that cannot be read.
                let (address, is_sender_busy) =
                    ([address.try_into().unwrap_or(0); _], frame.argument == 1);
                entry.exposure = Exposure { step: Step::Open, is_sender_busy, address };
            }
            (Code::Fetched, Step::Open, Phase::Streaming | Phase::Stalled) => {
                entry.exposure.step = if frame.argument == 1 { Step::Fetched } else { Step::Over };
            }
            (Code::Kept, Step::Fetched, _) => {
                (entry.exposure.step, entry.done) = (Step::Over, entry.envelope.len)
            }
            _ => return Err(Cause::Garbled),
        }
        self.table.wake(id);
        Ok(())
    }
}
