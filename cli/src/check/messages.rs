//! A proxy's sends, receives and probes.
//!
//! The program's message waits in the run's [`Undelivered`], and the checked one only has its number and its sender's digest.
//! So a payload with a pointer or with padding in it does not make two runs differ, and a message of any length may be
//! buffered.

use std::collections::BTreeMap;

use convoke::{Any, Comm, Error, Rank, Source, Tag, TagFilter};
use convoke_runtime::check_protocol::{Message, Mode, Selector};

use super::arbiter::Arbitration;
use super::clock::{Clock, Moment};
use super::proxy::{Proxy, Result};
use super::requests::Part;
use super::trace::Finding;

/// A probe sees only the length of a checked message. So that tells it from others too, and is at most this.
const LONGEST: usize = 512;

/// A message's sender, and how many that had sent before.
pub(super) type Id = (u32, u32);

pub(super) struct Sent {
    pub(super) message: Message,
    pub(super) clock: Clock,
    digest: u32,
    mode: Mode,
    /// It stays, for a probe that has seen it before.
    pub(super) is_cancelled: bool,
}

/// The messages that no process has been given yet.
pub(super) type Undelivered = BTreeMap<Id, Sent>;

/// For a rank and a selector, when the latest such receive was posted.
pub(super) type Posts = BTreeMap<(u32, Selector), Clock>;

fn filters(selector: &Selector) -> (Source, TagFilter) {
    (
        selector.from.map_or(Any.into(), |it| Rank(it).into()),
        selector.tag.map_or(Any.into(), |it| Tag(it).into()),
    )
}

/// Where a checked message goes, and what it has.
type Outgoing = (Rank, Tag, Vec<u32>);

fn length(number: u32, digest: u32) -> usize {
    2 + number.wrapping_add(digest) as usize % (LONGEST - 1)
}

async fn transmit(
    comm: &Comm<'_>,
    (to, tag, payload): Outgoing,
    mode: Mode,
) -> convoke::Result<()> {
    loop {
        // A buffered send is complete at once anyway, and need not be tried both ways.
        let outcome = match mode {
            Mode::Synchronous | Mode::Buffered => comm.ssend(to, tag, &payload).await,
            Mode::Standard | Mode::Ready => comm.send(to, tag, &payload).await,
        };
        // In MPI, a receive that is cancelled leaves its message to the next.
        if !matches!(outcome, Err(Error::Cancelled { .. })) {
            return outcome;
        }
    }
}

async fn take(comm: &Comm<'_>, selector: Selector) -> convoke::Result<Id> {
    let ((from, tag), mut payload) = (filters(&selector), vec![0u32; LONGEST]);
    loop {
        // And a send that is cancelled leaves its receive to the next.
        match comm.recv(from, tag, &mut payload).await {
            Err(Error::Cancelled { .. }) => {}
            outcome => return Ok((outcome?.source.0, payload[0])),
        }
    }
}

impl Proxy<'_> {
    fn post(&mut self, message: Message, mode: Mode) -> (Comm<'static>, Outgoing) {
        let (number, digest) = (self.sent, self.digest);
        let mut payload = vec![digest; length(number, digest)];
        payload[0] = number;
        let (comm, outgoing) =
            (self.within(message.context), (Rank(message.to), Tag(message.tag), payload));
        let sent = Sent { message, clock: self.clock.clone(), digest, mode, is_cancelled: false };
        if sent.message.room.is_some() {
            self.buffered.push(((self.rank, number), sent.message.heading()));
        }
        self.run.mail.borrow_mut().insert((self.rank, number), sent);
        self.sent += 1;
        (comm, outgoing)
    }

    pub(super) async fn send(&mut self, message: Message, mode: Mode) -> Result<()> {
        if mode == Mode::Buffered {
            let part = self.start_send(message, mode);
            self.detached.push(part);
            return Ok(());
        }
        let (heading, (comm, outgoing)) = (message.heading(), self.post(message, mode));
        transmit(&comm, outgoing, mode).await?;
        if mode == Mode::Synchronous {
            self.follow_receive(&heading);
        }
        Ok(())
    }

    /// A synchronous send has ended, so its receive has been posted. Which that is may not be known yet: it takes the latest
    /// that could be, which may hide a race and never makes one up.
    pub(super) fn follow_receive(&mut self, message: &Message) {
        let posts = self.run.posts.borrow();
        let candidates =
            posts.iter().filter(|((rank, it), _)| *rank == message.to && it.selects(message));
        candidates.for_each(|(_, clock)| self.clock.join(clock));
    }

    pub(super) fn start_send(&mut self, message: Message, mode: Mode) -> Part {
        let (comm, outgoing) = self.post(message, mode);
        let mode = if self.arbitration == Arbitration::Cancels { Mode::Synchronous } else { mode };
        comm.start((), async move |comm, ()| transmit(comm, outgoing, mode).await.map(|()| None))
    }

    pub(super) async fn receive(&mut self, selector: Selector) -> Result<Message> {
        let posted = self.clock.moment(self.rank);
        let id = take(&self.start_of_receive(selector), selector).await?;
        self.collect(id, (posted, &self.call.clone()))
    }

    /// Two operations that are joined cost the checker less than two requests.
    pub(super) async fn exchange(
        &mut self,
        message: Message,
        selector: Selector,
    ) -> Result<Message> {
        let (posted, comm) = (self.clock.moment(self.rank), self.start_of_receive(selector));
        let ((_, (to, tag, payload)), (from, wanted)) =
            (self.post(message, Mode::Standard), filters(&selector));
        let mut room = vec![0u32; LONGEST];
        let status = comm.sendrecv(to, tag, &payload, from, wanted, &mut room).await?;
        self.collect((status.source.0, room[0]), (posted, &self.call.clone()))
    }

    pub(super) fn start_receive(&self, selector: Selector) -> Part {
        self.start_of_receive(selector)
            .start((), async move |comm, ()| take(comm, selector).await.map(Some))
    }

    fn start_of_receive(&self, selector: Selector) -> Comm<'static> {
        self.run.posts.borrow_mut().insert((self.rank, selector), self.clock.clone());
        self.run.receives.borrow_mut().open.insert(self.clock.moment(self.rank), selector);
        self.within(selector.context)
    }

    /// Takes a message out of the mail, for the receive that was posted at that moment by that call.
    pub(super) fn collect(&mut self, id: Id, (posted, receive): (Moment, &str)) -> Result<Message> {
        let Sent { message, clock, digest, mode, .. } =
            self.run.mail.borrow_mut().remove(&id).expect("it has been sent");
        let receives = &mut *self.run.receives.borrow_mut();
        receives.open.remove(&posted);
        receives.given.extend(message.room.map(|_| (id, posted)));
        let Message { from, call: send, .. } = &message;
        self.tell(format!("gets the message of rank {from}'s {send}"));
        if mode == Mode::Ready && !clock.follows(posted) {
            return Err(Finding::Fault(format!(
                "rank {from}, in {send}:\n  a ready send may start before its receive is posted, by rank {}'s {receive}",
                self.rank
            )));
        }
        self.clock.join(&clock);
        self.learn((id, digest));
        Ok(message)
    }

    /// It gives the message with no payload.
    pub(super) async fn probe(
        &mut self,
        selector: Selector,
        waits: bool,
    ) -> Result<Option<Message>> {
        let (comm, (from, tag)) = (self.within(selector.context), filters(&selector));
        let status = match waits {
            true => Some(comm.probe(from, tag).await?),
            false => comm.try_probe(from, tag).await?,
        };
        let Some(status) = status else { return Ok(None) };
        let (from, mail) = (status.source.0, self.run.mail.borrow());
        let seen = Selector { from: Some(from), tag: Some(status.tag.0), ..selector };
        let mut candidates = mail.range((from, 0)..=(from, u32::MAX));
        let found = candidates.find(|((_, number), Sent { message, digest, .. })| {
            length(*number, *digest) == status.count
                && message.to == self.rank
                && seen.selects(message)
        });
        let Sent { message, clock, .. } = found.expect("it has been sent").1;
        self.clock.join(clock);
        self.learn((from, status.tag.0, status.count));
        self.tell(format!("sees the message of rank {from}'s {}", message.call));
        Ok(Some(message.heading()))
    }

    pub(super) fn check_all_is_received(&self) -> Result<()> {
        let mail = self.run.mail.borrow();
        let left = mail
            .values()
            .filter(|sent| !sent.is_cancelled)
            .map(|sent| &sent.message)
            .find(|message| message.to == self.rank);
        left.map_or(Ok(()), |Message { from, to, call, .. }| {
            Err(Finding::Fault(format!(
                "rank {from}, in {call}:\n  rank {to} never receives the message"
            )))
        })
    }
}
