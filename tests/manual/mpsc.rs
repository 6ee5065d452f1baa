use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::task::{Poll, ready};
use std::time::Duration;

use convoke::endpoint::*;
use convoke::{Comm, Error, HeapScratch, Instant, Limits, Rank, Result, Sum};

/// Its sender, its envelope and its payload.
type Message = (Rank, Envelope, Arc<[u8]>);

struct Channels {
    rank: Rank,
    inbox: mpsc::Receiver<Message>,
    outboxes: Vec<mpsc::Sender<Message>>,
    queues: RefCell<Queues>,
    numbers: Cell<u32>,
    scratch: HeapScratch,
    epoch: std::time::Instant,
}

#[derive(Default)]
struct Queues {
    /// Oldest first, each with the receive that has taken it and has yet to copy it.
    messages: Vec<(Message, Option<u32>)>,
    /// Operations are numbered in the order started.
    latest: u32,
    sends: BTreeMap<u32, Arc<[u8]>>,
    receives: BTreeMap<u32, (Wanted, Intent, Option<Arrival>)>,
}

impl Channels {
    /// An operation's number. A channel wakes no task, so one that waits is polled again.
    fn enter(&self, handle: &mut Handle, caller: &Caller<'_>) -> u32 {
        caller.waker.wake_by_ref();
        let latest = &mut self.queues.borrow_mut().latest;
        let id = if let Handle::Started(id) = *handle { id } else { *latest + 1 };
        (*handle, *latest) = (Handle::Started(id), id.max(*latest));
        id
    }

    fn finish<T>(&self, handle: &mut Handle, id: u32, value: T) -> Poll<Result<T>> {
        self.cancel(id);
        *handle = Handle::Finished;
        Poll::Ready(Ok(value))
    }
}

impl Endpoint for Channels {
    fn send(
        &self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        payload: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let (is_new, id) = (*handle == Handle::Unstarted, self.enter(handle, caller));
        let copy =
            self.queues.borrow_mut().sends.entry(id).or_insert_with(|| payload.into()).clone();
        if is_new {
            let message = (self.rank, outgoing.envelope, copy.clone());
            let sent = self.outboxes[outgoing.to.index()].send(message);
            sent.or(Err(Error::Usage("a message was sent to a rank that has ended")))?;
        }
        // The third holder is the message, until it has been received.
        let must_wait = outgoing.synchronous && Arc::strong_count(&copy) > 2;
        if must_wait { Poll::Pending } else { self.finish(handle, id, ()) }
    }

    fn probe(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        let id = self.enter(handle, caller);
        self.queues.borrow_mut().receives.entry(id).or_insert((*wanted, intent, None));
        self.progress(false);
        let (.., found) = self.queues.borrow().receives[&id];
        match found {
            None if intent != Intent::TryProbe => Poll::Pending,
            // The handle stays `Started`, for the receive that goes on with it.
            Some(Arrival { taken: true, .. }) => Poll::Ready(Ok(found)),
            _ => self.finish(handle, id, found),
        }
    }

    fn receive(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let found = ready!(self.probe(handle, wanted, Intent::Receive, caller))?;
        let arrival = found.expect("only a `TryProbe` ends with none");
        let Handle::Started(id) = *handle else { return Poll::Ready(Ok(arrival)) };
        let is_mine = |(_, taker): &mut (_, _)| *taker == Some(id);
        for ((.., payload), _) in self.queues.borrow_mut().messages.extract_if(.., is_mine) {
            buffer[..payload.len()].copy_from_slice(&payload);
        }
        self.finish(handle, id, arrival)
    }

    fn cancel(&self, id: u32) {
        let Queues { messages, sends, receives, .. } = &mut *self.queues.borrow_mut();
        sends.remove(&id);
        receives.remove(&id);
        // A message that it had taken is free again, in its old place.
        messages.iter_mut().for_each(|(_, taker)| _ = taker.take_if(|taker| *taker == id));
    }

    /// Each receive in its turn gets the oldest message that it selects, whichever is being polled.
    fn progress(&self, may_wait: bool) -> bool {
        let first = self.inbox.recv_timeout(Duration::from_micros(200) * may_wait.into()).ok();
        let (has_news, queues) = (first.is_some(), &mut *self.queues.borrow_mut());
        queues.messages.extend(first.into_iter().chain(self.inbox.try_iter()).map(|it| (it, None)));
        for (&id, (wanted, intent, found)) in &mut queues.receives {
            for &mut ((source, envelope, _), ref mut taker) in &mut queues.messages {
                if found.is_none() && taker.is_none() && wanted.selects(source, &envelope) {
                    let taken = intent.takes() && wanted.fits(&envelope);
                    (*found, *taker) =
                        (Some(Arrival { source, envelope, taken }), taken.then_some(id));
                }
            }
        }
        has_news
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.epoch.elapsed()
    }

    fn scratch(&self) -> &dyn Scratch {
        &self.scratch
    }

    fn fresh_number(&self) -> u32 {
        self.numbers.replace(self.numbers.get().wrapping_add(1))
    }
}

/// Runs `program` on `size` ranks, each a thread.
fn run(size: u32, program: impl AsyncFn(&Comm<'_>) -> Result<()> + Sync) -> Result<()> {
    let (outboxes, inboxes): (Vec<_>, Vec<_>) = (0..size).map(|_| mpsc::channel()).unzip();
    let run_rank = &|rank, inbox| {
        let endpoint = Channels {
            rank,
            inbox,
            outboxes: outboxes.clone(),
            queues: RefCell::default(),
            numbers: Cell::new(0),
            scratch: HeapScratch::new(&Limits::HOST),
            epoch: std::time::Instant::now(),
        };
        let profile = Profile::new(Limits::HOST.segment as u32, size);
        futures_executor::block_on(program(&Comm::over(&endpoint, rank, size, profile)?))
    };
    std::thread::scope(|scope| {
        let spawn = |(inbox, rank)| scope.spawn(move || run_rank(Rank(rank), inbox));
        let ranks: Vec<_> = inboxes.into_iter().zip(0..).map(spawn).collect();
        ranks.into_iter().try_for_each(|rank| rank.join().expect("a rank has panicked"))
    })
}

fn main() -> Result<()> {
    run(4, async |world| {
        let mut total = [world.rank().0];
        world.allreduce(&mut total, Sum).await?;
        assert_eq!(total, [6]);
        Ok(())
    })
}
