//! Makes an async byte stream into one that can be polled.

use core::cell::{Cell, RefCell};
use core::future::poll_fn;
use core::pin::pin;
use core::task::{Poll, Waker};

use embedded_io_async::{Read, Write};

use super::{LinkError, Stream};

/// Joins an [`embedded_io_async`] stream to [`Streams`](super::Streams) or [`Serial`](super::Serial), through `N` bytes of
/// buffer each way.
///
/// `&Bridge` is the [`Stream`]. Run [`carry`](Self::carry) beside the job, in its task or in
/// another of the same executor. A read or write is never cancelled while the stream lives, so the
/// stream need not be cancel-safe.
#[derive(Default)]
pub struct Bridge<const N: usize> {
    inbound: RefCell<Lane<N>>,
    outbound: RefCell<Lane<N>>,
    is_lossy: Cell<bool>,
}

/// One direction.
#[derive(Default)]
struct Lane<const N: usize> {
    bytes: heapless::Deque<u8, N>,
    ended: bool,
    /// The carrier holds bytes that have left the queue.
    in_flight: bool,
    producer: Option<Waker>,
    consumer: Option<Waker>,
}

impl<const N: usize> Lane<N> {
    fn push(&mut self, bytes: &[u8]) -> usize {
        let len = bytes.iter().take_while(|&&byte| self.bytes.push_back(byte).is_ok()).count();
        self.consumer.take_if(|_| len > 0).into_iter().for_each(Waker::wake);
        len
    }

    fn pop(&mut self, buffer: &mut [u8]) -> usize {
        let bytes = core::iter::from_fn(|| self.bytes.pop_front());
        let len = buffer.iter_mut().zip(bytes).map(|(place, byte)| *place = byte).count();
        self.producer.take().into_iter().for_each(Waker::wake);
        len
    }

    fn end(&mut self) {
        self.ended = true;
        self.producer.take().into_iter().chain(self.consumer.take()).for_each(Waker::wake);
    }
}

impl<const N: usize> Bridge<N> {
    /// Moves bytes between the two halves of a stream and the bridge, until both have ended.
    pub async fn carry(&self, reader: impl Read, writer: impl Write) {
        self.carry_with(reader, writer, true).await;
    }

    /// Makes it ready for another stream.
    pub(super) fn reset(&self) {
        for mut lane in [self.inbound.borrow_mut(), self.outbound.borrow_mut()] {
            lane.bytes.clear();
            (lane.ended, lane.in_flight) = (false, false);
        }
    }

    /// With `flushes`, the writer is flushed whenever there is no more to write.
    pub(super) async fn carry_with(&self, reader: impl Read, writer: impl Write, flushes: bool) {
        let (mut inbound, mut outbound) =
            (pin!(self.carry_in(reader)), pin!(self.carry_out(writer, flushes)));
        poll_fn(|cx| {
            if !self.inbound.borrow().ended && inbound.as_mut().poll(cx).is_ready() {
                self.inbound.borrow_mut().end();
            }
            if !self.outbound.borrow().ended && outbound.as_mut().poll(cx).is_ready() {
                self.outbound.borrow_mut().end();
            }
            let ended = self.inbound.borrow().ended && self.outbound.borrow().ended;
            if ended { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Waits until all that the job has written has been passed on. Await it after the job and
    /// before dropping [`carry`](Self::carry), or the peer misses this rank's goodbye.
    pub async fn flush(&self) {
        poll_fn(|cx| {
            let mut lane = self.outbound.borrow_mut();
            lane.producer = Some(cx.waker().clone());
            let flushed = lane.ended || lane.bytes.is_empty() && !lane.in_flight;
            if flushed { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    async fn carry_in(&self, mut reader: impl Read) {
        let mut buffer = [0; N];
        loop {
            let len = match reader.read(&mut buffer).await {
                Ok(len @ 1..) => len,
                // A UART reports noise so, and USB a pulled cable. It takes a turn, in case that stays.
                _ if self.is_lossy.get() => {
                    embassy_futures::yield_now().await;
                    continue;
                }
                _ => return,
            };
            let mut rest = &buffer[..len];
            poll_fn(|cx| {
                let mut lane = self.inbound.borrow_mut();
                rest = &rest[lane.push(rest)..];
                if rest.is_empty() {
                    return Poll::Ready(());
                }
                lane.producer = Some(cx.waker().clone());
                Poll::Pending
            })
            .await;
        }
    }

    async fn carry_out(&self, mut writer: impl Write, flushes: bool) {
        let mut buffer = [0; N];
        loop {
            let len = poll_fn(|cx| {
                let mut lane = self.outbound.borrow_mut();
                let was_in_flight = lane.in_flight;
                lane.in_flight = !lane.bytes.is_empty();
                let len = if was_in_flight || lane.in_flight { lane.pop(&mut buffer) } else { 0 };
                if len > 0 {
                    return Poll::Ready(len);
                }
                lane.consumer = Some(cx.waker().clone());
                Poll::Pending
            })
            .await;
            let written = writer.write_all(&buffer[..len]).await.is_ok();
            let more = !self.outbound.borrow().bytes.is_empty();
            let has_failed = !written || flushes && !more && writer.flush().await.is_err();
            if has_failed && !self.is_lossy.get() {
                return;
            }
        }
    }
}

impl<const N: usize> Stream for &Bridge<N> {
    fn can_read(&mut self) -> bool {
        let lane = self.inbound.borrow();
        lane.ended || !lane.bytes.is_empty()
    }

    fn can_write(&mut self) -> bool {
        let lane = self.outbound.borrow();
        lane.ended || !lane.bytes.is_full()
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, LinkError> {
        Some(self.inbound.borrow_mut().pop(buffer)).filter(|&len| len > 0).ok_or(LinkError::Closed)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, LinkError> {
        let mut lane = self.outbound.borrow_mut();
        if lane.ended { Err(LinkError::Closed) } else { Ok(lane.push(bytes)) }
    }

    fn tolerate_errors(&mut self) {
        self.is_lossy.set(true);
    }

    fn watch(&mut self, waker: &Waker) {
        self.inbound.borrow_mut().consumer = Some(waker.clone());
        self.outbound.borrow_mut().producer = Some(waker.clone());
    }
}
