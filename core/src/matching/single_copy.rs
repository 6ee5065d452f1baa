//! A long message in a single copy, which its receiver makes from the sender's memory. Only a host has it.
//!
//! In place of its data, the sender of a cleared message *exposes* the payload: it says where that lies. The receiver
//! fetches it, or would rather have it streamed, and says which. A buffer is lent only for a poll, and
//! this one may have been forgotten and freed meanwhile. So the receiver has the message only once
//! the send has been polled again, with the same buffer, and has [committed](super::commit).

use bytemuck::bytes_of;

use super::{Matching, OperationEntry, Phase};
use crate::link::ChannelId;
use crate::vocabulary::{Cause, HOSTED};
use crate::wire::frame::{Address, Code, Frame};

/// One poll reads so many bytes at most, so that peers go on hearing from this rank.
const BYTES_PER_POLL: u64 = 8 << 20;

/// For so many polls at most, a fetch lets this rank's sends go first.
const YIELDS: u8 = 6;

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
    yields: u8,
    address: [usize; HOSTED as usize],
}

impl Exposure {
    pub(super) const NONE: Self =
        Self { step: Step::None, is_sender_busy: false, yields: 0, address: [0; _] };

    pub(super) fn takes_data(&mut self) -> bool {
        if self.is_fetched() {
            self.step = Step::Over;
        }
        !HOSTED || matches!(self.step, Step::None | Step::Over)
    }

    #[inline]
    pub(super) fn is_yielding(&self) -> bool {
        HOSTED && self.yields > 0 && self.step == Step::Open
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

    /// Whether a send to this channel's peer has yet to say where its payload lies.
    fn has_yet_to_expose(&mut self, channel: u32) -> bool {
        let peer = self.peers.channel(channel).peer;
        let latest = self.lane(channel).latest_request.first().copied();
        self.backlog(peer).fresh.first().or(latest).is_some_and(|id| {
            let entry = self.entry(id);
            (Phase::Fresh..=Phase::Streaming).contains(&entry.phase)
                && (entry.peer, entry.exposure.step) == (peer, Step::None)
        })
    }

    /// Returns whether that is all for this poll of a cleared send.
    pub(super) fn expose(&mut self, channel: u32, id: u32, bytes: &[u8]) -> bool {
        let OperationEntry { remote: receive, envelope, cleared, done, exposure, .. } =
            *self.entry(id);
        let is_whole = bytes.len() as u64 == envelope.len && cleared == envelope.len && done == 0;
        let (here, is_busy) = (bytes.as_ptr().addr(), self.state.receives > 0);
        let address = Address { receive, address: here as u64 };
        match exposure.step {
            // Nothing has been cleared yet.
            Step::None if cleared == 0 => {}
            Step::None if is_whole && self.suits_single_copy(channel, envelope.len) => {
                self.peers
                    .link
                    .single_copy(ChannelId(channel))
                    .into_iter()
                    .for_each(|it| it.expose(bytes));
                if self.peers.put(channel, Code::Expose, is_busy.into(), bytes_of(&address)) {
                    let exposure = &mut self.entry(id).exposure;
                    (exposure.step, exposure.address) = (Step::Open, [here; _]);
                } else {
                    self.await_room(channel, id);
                }
            }
            Step::Open => {}
            Step::Fetched if is_whole && exposure.address == [here; _] => self.commit(id),
            _ => {
                self.entry(id).exposure.step = Step::Over;
                return false;
            }
        }
        true
    }

    /// Returns whether that is all for this poll of a receive.
    pub(super) fn fetch_exposed(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        let OperationEntry { envelope, done, exposure, .. } = *self.entry(id);
        let (Step::Open, Some(&address)) = (exposure.step, exposure.address.first()) else {
            return false;
        };
        // A rank hears nothing while it fetches, and in an exchange its peer could fetch meanwhile.
        if exposure.yields < YIELDS
            && (exposure.yields == 0 && self.table.state.can_any_go_on()
                || exposure.is_sender_busy && self.has_yet_to_expose(channel))
        {
            self.entry(id).exposure.yields += 1;
            self.table.wake_later(id);
            return true;
        }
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
            match has_read {
                true => self.await_commit(id, Code::Fetched),
                false => self.owe(id, Code::Fetched),
            }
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
                entry.exposure = Exposure { step: Step::Open, is_sender_busy, yields: 0, address };
            }
            (Code::Fetched, Step::Open, Phase::Streaming | Phase::Stalled) => {
                entry.exposure.step = if frame.argument == 1 { Step::Fetched } else { Step::Over };
            }
            _ => return Err(Cause::Garbled),
        }
        self.table.wake(id);
        Ok(())
    }
}
