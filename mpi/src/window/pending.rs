//! The core's window, and the accesses whose answers are yet to come.
//!
//! A call returns once all that its access has to send has gone, so accesses keep their order. Those that await answers
//! lie in one queue, whose head is polled by whoever waits for any of them.

#![allow(
    unsafe_code,
    reason = "the core's window and its accesses borrow what is kept beside them"
)]

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use convoke::Rank;
use convoke::shared::{Accessing, Window};
use convoke_core::internals::AfterPoll;
use convoke_core::internals::untyped::{Lent, Nearby, UntypedPart, Update};

use super::element;
use crate::comm::{Comm, Core};
use crate::datatype::Data;
use crate::errhandler::Handling;
use crate::error::{Error, Result};
use crate::rank::rank;
use crate::request::AccessResult;
use crate::request::{block, caller, complete, listen, notify};
use crate::sync::lock;

enum Entry {
    Access(Accessing<'static, 'static>),
    /// Bytes that the accesses before it use. They may be to unpack, from this place on.
    Bytes(Vec<u8>, Option<(Data, usize)>),
}

#[derive(Default)]
struct Queue {
    entries: VecDeque<Entry>,
    /// How many have left it.
    done: usize,
    /// Nobody has been told of it yet.
    failure: Option<Error>,
}

#[derive(Default)]
struct Pending {
    queue: Mutex<Queue>,
    /// The queue has entries or a failure.
    is_busy: AtomicBool,
}

/// Any thread may be waiting for an access.
static WAKE_ALL: LazyLock<Waker> = LazyLock::new(|| {
    struct WakeAll;

    impl Wake for WakeAll {
        fn wake(self: Arc<Self>) {
            notify();
        }
    }

    Arc::new(WakeAll).into()
});

#[inline]
fn step(access: &mut Accessing<'_, '_>) -> Poll<Result<()>> {
    access.step(&caller(&WAKE_ALL, AfterPoll::More)).map_err(Into::into)
}

impl Pending {
    fn push(&self, entry: Entry) {
        let queue = &mut *lock(&self.queue);
        queue.entries.push_back(entry);
        self.is_busy.store(true, Release);
    }

    /// The number of entries so far, unless all are complete.
    #[inline]
    fn end(&self) -> Option<usize> {
        self.is_busy
            .load(Acquire)
            .then(|| lock(&self.queue))
            .map(|queue| queue.done + queue.entries.len())
    }

    /// Takes the answers that have come. Gives the outcome if the entries before `end` are complete.
    fn advance(&self, end: usize) -> Option<Result<()>> {
        let queue = &mut *lock(&self.queue);
        while let Some(entry) = queue.entries.front_mut() {
            match entry {
                Entry::Access(access) => match step(access) {
                    Poll::Pending => break,
                    Poll::Ready(result) => queue.failure = queue.failure.take().or(result.err()),
                },
                Entry::Bytes(bytes, place) => {
                    place.iter().for_each(|(data, from)| data.unpack(*from, bytes))
                }
            }
            queue.entries.pop_front();
            queue.done += 1;
        }
        let outcome = (queue.done >= end).then(|| queue.failure.take().map_or(Ok(()), Err));
        self.is_busy.store(!queue.entries.is_empty() || queue.failure.is_some(), Release);
        outcome
    }
}

/// Its fields are dropped in this order.
pub(crate) struct Exposed {
    pending: Arc<Pending>,
    pub(super) nearby: Option<Arc<Nearby>>,
    core: Window<'static, u8>,
    comm: Arc<Core>,
}

impl Exposed {
    /// A collective. With nothing `lent`, the library allocates this rank's `len` bytes. All ranks have the same `flavour`.
    pub(crate) fn open(
        comm: &Comm,
        (len, lent): (usize, Option<Box<dyn Lent>>),
        flavour: Flavour,
    ) -> Result<Self> {
        let comm = Arc::new(complete(comm.intra()?.duplicate())?);
        let (must_be_shared, is_urgent) =
            (flavour == Flavour::Shared, flavour != Flavour::FilePointer);
        let part = UntypedPart {
            len,
            lent,
            must_be_shared,
            is_urgent,
            combine: element::combine,
            widths: element::widths(),
        };
        // SAFETY: the communicator stays where it is, and is dropped after the window.
        let core = complete(part.open(unsafe { &*Arc::as_ptr(&comm) }, flavour as u8))?;
        Ok(Self { pending: Arc::default(), nearby: core.nearby(), core, comm })
    }

    pub(crate) fn comm(&self) -> &Core {
        &self.comm
    }

    pub(crate) fn core(&self) -> &Window<'static, u8> {
        &self.core
    }

    /// Waits for an operation on the core's window, which may need the room that the queue's answers have.
    pub(super) fn complete<T>(
        &self,
        operation: impl Future<Output = convoke::Result<T>>,
    ) -> Result<T> {
        let mut operation = pin!(operation);
        Ok(block(|waker| {
            listen(waker);
            (!self.is_drained()).then(|| self.pending.advance(usize::MAX));
            operation.as_mut().poll(&mut Context::from_waker(waker))
        })??)
    }

    /// Where a member's bytes lie in this process, if they are mapped.
    #[inline(always)]
    pub(super) fn address(&self, member: usize) -> Option<usize> {
        self.nearby.as_ref()?.address(member)
    }

    /// The same after an access, which maps them if they can be.
    pub(super) fn map(&self, member: usize) -> Result<Option<usize>> {
        self.complete(self.core.get(Rank(member as u32), 0, &mut [])).map(|()| self.address(member))
    }

    /// Starts a get, if there is no `update`, or else a put or a fetch. What it reads goes to `output`.
    ///
    /// # Safety
    ///
    /// Unless `output` is empty, both buffers must last until the accesses so far are complete.
    #[inline]
    pub(super) unsafe fn start(
        &self,
        (member, at): (usize, usize),
        update: Option<Update>,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<()> {
        let (place, has_answer) = ((Rank(member as u32), at), !output.is_empty());
        let mut access = match update {
            Some(update) => self.core.update(place, update, input, output),
            None => self.core.get(place.0, at, output),
        };
        let mut attempt = || match step(&mut access) {
            Poll::Pending if has_answer && access.has_asked() => Poll::Ready(Ok(true)),
            polled => polled.map_ok(|()| false),
        };
        let is_pending = match attempt() {
            Poll::Ready(outcome) => outcome,
            // It may need the room that the answers before it have.
            Poll::Pending => block(|waker| {
                listen(waker);
                self.pending.advance(usize::MAX);
                attempt()
            })?,
        }?;
        if is_pending {
            // SAFETY: the caller's, and what it borrows of the window does not move, and outlives the queue's entries.
            self.pending.push(Entry::Access(unsafe {
                std::mem::transmute::<Accessing<'_, '_>, Accessing<'static, 'static>>(access)
            }));
        }
        rank().endpoint().flush();
        if is_pending && rank().has_threads.load(Relaxed) {
            // Its answer may have come before it was in the queue, while another thread waits for its room.
            notify();
        }
        Ok(())
    }

    /// Keeps `bytes` until the accesses so far are complete, and then unpacks them to any `place`.
    pub(super) fn keep(&self, bytes: Vec<u8>, place: Option<(Data, usize)>) {
        match (self.pending.end(), place) {
            _ if bytes.is_empty() => {}
            (Some(_), place) => self.pending.push(Entry::Bytes(bytes, place)),
            (None, place) => place.into_iter().for_each(|(data, from)| data.unpack(from, &bytes)),
        }
    }

    /// For the accesses so far, unless they are complete.
    pub(super) fn access_handle(
        &self,
        handling: impl FnOnce() -> Handling,
    ) -> Option<AccessResult> {
        let (end, pending, handling) = (self.pending.end()?, self.pending.clone(), handling());
        Some(Box::new(move || {
            Some(pending.advance(end)?.map_err(|error| error.handled(handling.clone())))
        }))
    }

    #[inline(always)]
    pub(super) fn is_drained(&self) -> bool {
        !self.pending.is_busy.load(Acquire)
    }

    /// Waits until the accesses so far have their answers.
    #[inline(always)]
    pub(super) fn drain(&self) -> Result<()> {
        self.pending.end().map_or(Ok(()), |end| self.drain_until(end))
    }

    fn drain_until(&self, end: usize) -> Result<()> {
        block(|waker| {
            listen(waker);
            self.pending.advance(end).map_or(Poll::Pending, Poll::Ready)
        })?
    }

    /// A collective that frees it.
    pub(crate) fn close(self) -> Result<()> {
        let drained = self.drain();
        lock(&self.pending.queue).entries.clear();
        complete(self.core.close()).and(drained)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flavour {
    Lent,
    Allocated,
    Shared,
    Dynamic,
    FilePointer,
}
