use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Poll, ready};
use std::time::Duration;

use convoke::endpoint::{
    Arrival, Caller, Endpoint, Envelope, Handle, Intent, Outgoing, Profile, Scratch, Wanted,
};
use convoke::{Comm, Error, HeapScratch, Instant, Limits, Rank, Result, Sum};

enum Packet {
    Message(Message),
    /// The synchronous send with this number has been received.
    Receipt(u32),
}

struct Message {
    source: Rank,
    envelope: Envelope,
    payload: Vec<u8>,
    /// The number of its send, if that is synchronous.
    receipt: Option<u32>,
    /// The number of the receive that has taken it, and has yet to copy it.
    taker: Option<u32>,
}

/// A receive or a probe that has started.
struct Posted {
    id: u32,
    wanted: Wanted,
    intent: Intent,
    found: Option<Arrival>,
}

#[derive(Default)]
struct Queues {
    /// Both are oldest first.
    messages: Vec<Message>,
    posted: Vec<Posted>,
    /// The synchronous sends that wait for their receipts.
    unanswered: HashSet<u32>,
}

impl Queues {
    /// Each in its turn gets the oldest message that it selects, whichever of them is being polled.
    fn match_up(&mut self) {
        for Posted { id, wanted, intent, found } in &mut self.posted {
            let mut free = self.messages.iter_mut().filter(|m| m.taker.is_none());
            if found.is_none()
                && let Some(message) = free.find(|m| wanted.selects(m.source, &m.envelope))
            {
                let taken = intent.takes() && wanted.fits(&message.envelope);
                message.taker = taken.then_some(*id);
                *found =
                    Some(Arrival { source: message.source, envelope: message.envelope, taken });
            }
        }
    }
}

struct Channels {
    rank: Rank,
    inbox: Receiver<Packet>,
    outboxes: Vec<Sender<Packet>>,
    queues: RefCell<Queues>,
    ids: Cell<u32>,
    numbers: Cell<u32>,
    scratch: HeapScratch,
    epoch: std::time::Instant,
}

impl Channels {
    /// An operation's number, and whether this is its first poll.
    fn start(&self, handle: &mut Handle) -> (u32, bool) {
        if let Handle::Started(id) = *handle {
            return (id, false);
        }
        let id = self.ids.replace(self.ids.get().wrapping_add(1));
        *handle = Handle::Started(id);
        (id, true)
    }

    fn finish<T>(&self, handle: &mut Handle, id: u32, value: T) -> Poll<Result<T>> {
        self.cancel(id);
        *handle = Handle::Finished;
        Poll::Ready(Ok(value))
    }
}

/// A channel wakes no task, so whoever waits is polled again. `progress` keeps that from spinning.
fn poll_again<T>(caller: &Caller<'_>) -> Poll<T> {
    caller.waker.wake_by_ref();
    Poll::Pending
}

impl Endpoint for Channels {
    fn send(
        &self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        payload: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let (id, is_new) = self.start(handle);
        if is_new {
            let (source, envelope) = (self.rank, outgoing.envelope);
            let receipt = outgoing.synchronous.then_some(id);
            let message =
                Message { source, envelope, payload: payload.into(), receipt, taker: None };
            let sent = self.outboxes[outgoing.to.index()].send(Packet::Message(message));
            sent.map_err(|_| Error::Usage("a message was sent to a rank that has ended"))?;
            self.queues.borrow_mut().unanswered.extend(receipt);
        }
        self.progress(false);
        if self.queues.borrow().unanswered.contains(&id) {
            return poll_again(caller);
        }
        self.finish(handle, id, ())
    }

    fn probe(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        let (id, is_new) = self.start(handle);
        if is_new {
            let posted = Posted { id, wanted: *wanted, intent, found: None };
            self.queues.borrow_mut().posted.push(posted);
        }
        self.progress(false);
        let found = self.queues.borrow().posted.iter().find(|p| p.id == id).and_then(|p| p.found);
        match found {
            None if intent != Intent::TryProbe => poll_again(caller),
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
        let message =
            self.queues.borrow_mut().messages.extract_if(.., |m| m.taker == Some(id)).next();
        let Message { source, payload, receipt, .. } = message.expect("it has been taken");
        buffer[..payload.len()].copy_from_slice(&payload);
        if let Some(send) = receipt {
            // A sender that has ended needs none.
            _ = self.outboxes[source.index()].send(Packet::Receipt(send));
        }
        self.finish(handle, id, arrival)
    }

    fn cancel(&self, id: u32) {
        let Queues { messages, posted, unanswered } = &mut *self.queues.borrow_mut();
        unanswered.remove(&id);
        posted.retain(|posted| posted.id != id);
        // A message that it had taken is free again, in its old place.
        messages.iter_mut().filter(|m| m.taker == Some(id)).for_each(|m| m.taker = None);
    }

    fn progress(&self, may_wait: bool) -> bool {
        let moment = Duration::from_micros(if may_wait { 200 } else { 0 });
        let first = self.inbox.recv_timeout(moment).ok();
        let (has_news, mut queues) = (first.is_some(), self.queues.borrow_mut());
        for packet in first.into_iter().chain(self.inbox.try_iter()) {
            match packet {
                Packet::Message(message) => queues.messages.push(message),
                Packet::Receipt(send) => _ = queues.unanswered.remove(&send),
            }
        }
        queues.match_up();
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
    let (outboxes, inboxes): (Vec<_>, Vec<_>) = (0..size).map(|_| channel()).unzip();
    let run_rank = &|rank, inbox| {
        let endpoint = Channels {
            rank,
            inbox,
            outboxes: outboxes.clone(),
            queues: RefCell::default(),
            ids: Cell::new(0),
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
