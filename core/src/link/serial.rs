//! Datagrams on a serial line.
//!
//! Each is a frame: a label of two bytes and the datagram, encoded by COBS, between two zeros. So whatever noise does
//! to one, the next is found. There is no checksum, since the datagram has a MAC.

use core::task::Waker;

use cobs::{CobsEncoder, DecodeResult, DecoderState};

use super::{Datagrams, Stream};
use crate::vocabulary::move_to_start;
use crate::wire::datagram::LEAST_MTU;
use crate::{Instant, Rank};

const LABEL: usize = 2;

/// The bytes that are left to write when the next frame may follow, so that the line need not fall idle. That also leaves
/// room for a short answer behind any frame.
const LEAD: usize = 32;
const SHORT_FRAME: usize = framed(LEAST_MTU);

/// One poll reads no more bytes than this, so that a babbling line does not shut out the program.
const BATCH: usize = 4096;

/// The most bytes that a frame has.
const fn framed(datagram: usize) -> usize {
    LABEL + datagram + (LABEL + datagram) / 254 + 3
}

/// [`Datagrams`] on a UART or a USB serial port, for a [`Reliable`](super::Reliable) link. The line may flip, lose and
/// invent bytes, and either end may start first.
///
/// Its other end is another board, or a PC that runs `convoke run --serial` and passes on what is for other ranks.
/// An address is the rank at the far end.
pub struct Serial<'a, S> {
    stream: S,
    baud: u32,
    decoder: DecoderState,
    /// The frame that is arriving, and how many bytes it has had, which may be more than fit.
    inbound: &'a mut [u8],
    arrived: usize,
    /// Frames, of which the bytes from `written` to `queued` are yet to go.
    outbound: &'a mut [u8],
    written: usize,
    queued: usize,
}

impl Serial<'static, ()> {
    /// The coordinator's address, to [apply](super::Reliable::apply) to.
    pub const PC: Rank = Rank(u16::MAX as u32);

    /// The bytes of buffer that it needs for [fragments](super::FixedFragments) of so many.
    pub const fn buffer_for(fragment: usize) -> usize {
        2 * framed(fragment + super::reliable::FragmentEntry::OVERHEAD) + LEAD + SHORT_FRAME
    }
}

impl<'a, S: Stream> Serial<'a, S> {
    /// The `stream` carries `baud` bits a second, ten for each byte; for USB, give what it reaches at least. If the
    /// `buffer` is shorter than [`buffer_for`](Serial::buffer_for) says, fragments are too.
    pub fn new(mut stream: S, baud: u32, buffer: &'a mut [u8]) -> Self {
        let (inbound, outbound) =
            buffer.split_at_mut(buffer.len().saturating_sub(LEAD + SHORT_FRAME) / 2);
        let decoder = DecoderState::Idle;
        stream.tolerate_errors();
        Self { stream, baud, decoder, inbound, arrived: 0, outbound, written: 0, queued: 0 }
    }

    /// The stream.
    pub fn stream(&mut self) -> &mut S {
        &mut self.stream
    }

    /// Bytes that the stream refuses are lost, as if to noise.
    fn flush(&mut self) {
        while let Some(bytes @ [_, ..]) = self.outbound.get(self.written..self.queued)
            && self.stream.can_write()
        {
            self.written += self.stream.write(bytes).unwrap_or(bytes.len());
        }
    }
}

impl<S: Stream> Datagrams for Serial<'_, S> {
    type Address = Rank;

    const MAY_BROADCAST: bool = false;

    /// A UART reports noise and overruns as errors, so reading goes on after one.
    fn receive(&mut self, take: &mut dyn FnMut(Rank, &[u8])) -> bool {
        for _ in 0..BATCH {
            let mut byte = [0];
            if !self.stream.can_read() || self.stream.read(&mut byte).is_err() {
                return false;
            }
            match self.decoder.feed(byte[0]) {
                Ok(DecodeResult::NoData) => {}
                Ok(DecodeResult::DataContinue(byte)) => {
                    self.inbound.get_mut(self.arrived).into_iter().for_each(|place| *place = byte);
                    self.arrived = self.arrived.saturating_add(1);
                }
                end => {
                    let frame = self
                        .inbound
                        .get(..core::mem::take(&mut self.arrived))
                        .filter(|_| end.is_ok());
                    if let Some((&label, datagram)) = frame.and_then(<[u8]>::split_first_chunk) {
                        take(Rank(u16::from_le_bytes(label).into()), datagram);
                        break;
                    }
                }
            }
        }
        true
    }

    fn send(&mut self, to: Rank, parts: [&[u8]; 3]) {
        move_to_start(self.outbound, self.written..self.queued);
        (self.queued, self.written) = (self.queued - self.written, 0);
        let Some([first, room @ .., _]) =
            self.outbound.get_mut(self.queued..).filter(|room| room.len() > 2)
        else {
            return;
        };
        let (mut encoder, label) = (CobsEncoder::new(room), (to.0 as u16).to_le_bytes());
        if [&label, parts[0], parts[1], parts[2]].iter().all(|part| encoder.push(part).is_ok()) {
            *first = 0;
            self.queued += encoder.finalize() + 2;
            self.outbound[self.queued - 1] = 0;
            self.flush();
        }
    }

    fn mtu(&self) -> usize {
        let len = self.inbound.len();
        len.saturating_sub(framed(0) + len / 254)
    }

    fn byte_rate(&self) -> Option<u32> {
        Some(self.baud / 10)
    }

    fn has_room(&mut self) -> bool {
        self.flush();
        self.queued - self.written <= LEAD
    }

    fn poll(&mut self, _: Instant) {
        self.flush();
    }

    /// A stream need not wake anybody when it has room again.
    fn poll_at(&self, now: Instant) -> Instant {
        if self.written < self.queued { now.plus_millis(1) } else { Instant::NEVER }
    }

    fn watch(&mut self, waker: &Waker) {
        self.stream.watch(waker);
    }
}
