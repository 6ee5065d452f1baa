//! A proxy's requests. One of the program's has a *part*, which is one of the checker's, for each message that it needs.

use convoke::{Operation as _, wait_any};
use convoke_runtime::check_protocol::{Message, Mode, Operation, Selector};

use super::arbiter::Arbitration;
use super::clock::Moment;
use super::collectives::Key;
use super::messages::{Id, Sent};
use super::proxy::{Proxy, Result};
use super::trace::Finding;

/// That of a receive gives its message.
pub(super) type Part = convoke::Request<(), Option<Id>>;

type Completed = (u32, Option<Message>);

pub(super) struct Request {
    call: String,
    started: Moment,
    /// Those that have not ended.
    parts: Vec<Part>,
    selector: Option<Selector>,
    received: Option<Id>,
    sent: Option<Id>,
    /// The part of a buffered send, which nothing waits for.
    buffered: Option<Part>,
    /// The heading of its message, if it is a synchronous send.
    synchronous: Option<Message>,
    collective: Option<Key>,
    is_freed: bool,
}

impl Request {
    fn end_part(&mut self, at: usize, received: Option<Id>) {
        drop(self.parts.remove(at));
        self.received = self.received.or(received);
    }

    async fn wait(&mut self) -> Result<()> {
        while let Some(part) = self.parts.first_mut() {
            let ((), received) = part.await?;
            self.end_part(0, received);
        }
        Ok(())
    }

    fn test(&mut self) -> Result<bool> {
        while let Some(part) = self.parts.first_mut() {
            let Some(((), received)) = part.test()? else { return Ok(false) };
            self.end_part(0, received);
        }
        Ok(true)
    }
}

impl Proxy<'_> {
    pub(super) fn start(&mut self, number: u32, operation: Operation) -> Result<()> {
        let mut request = self.requests.remove(&number).unwrap_or_else(|| {
            let (parts, selector, received, sent, buffered, synchronous, collective, is_freed) =
                Default::default();
            let (call, started) = (self.call.clone(), self.clock.moment(self.rank));
            Request {
                call,
                started,
                parts,
                selector,
                received,
                sent,
                buffered,
                synchronous,
                collective,
                is_freed,
            }
        });
        match operation {
            Operation::Send(message, mode) => {
                request.synchronous = (mode == Mode::Synchronous).then(|| message.heading());
                request.sent = Some((self.rank, self.sent));
                let part = self.start_send(message, mode);
                match mode {
                    Mode::Buffered => request.buffered = Some(part),
                    _ => request.parts.push(part),
                }
            }
            Operation::Receive(selector) => {
                request.selector = Some(selector);
                request.parts.push(self.start_receive(selector));
            }
            Operation::Collective(collective) => {
                let (key, parts) = self.start_collective(collective)?;
                (request.collective, request.parts) = (Some(key), parts);
            }
        }
        self.requests.insert(number, request);
        Ok(())
    }

    /// Gives all of them or none if it `needs_all`, and else one at most.
    pub(super) async fn complete(
        &mut self,
        numbers: &[u32],
        needs_all: bool,
        waits: bool,
    ) -> Result<Vec<Completed>> {
        if !needs_all {
            let first = self.complete_any(numbers, waits).await?;
            return first.into_iter().map(|number| self.end(number)).collect();
        }
        for &number in numbers {
            self.note_wait(&[number]);
            let Some(request) = self.requests.get_mut(&number) else { continue };
            if waits {
                request.wait().await?;
            } else if !request.test()? {
                return Ok(Vec::new());
            }
        }
        numbers.iter().map(|&number| self.end(number)).collect()
    }

    async fn complete_any(&mut self, numbers: &[u32], waits: bool) -> Result<Option<u32>> {
        self.note_wait(numbers);
        loop {
            let is_complete =
                |number: &&u32| self.requests.get(number).is_none_or(|it| it.parts.is_empty());
            if let Some(&number) = numbers.iter().find(is_complete) {
                return Ok(Some(number));
            }
            // A request needs all its parts, so it may as well wait for one after another.
            let open = self
                .requests
                .iter_mut()
                .filter(|(number, _)| numbers.binary_search(number).is_ok());
            let mut parts: Vec<_> = open.map(|(_, request)| &mut request.parts[0]).collect();
            let ended = if waits {
                wait_any(&mut parts).await?
            } else {
                wait_any(&mut parts).test()?.flatten()
            };
            let Some((at, ((), received))) = ended else { return Ok(None) };
            self.requests.entry(numbers[at]).and_modify(|request| request.end_part(0, received));
        }
    }

    /// For the report of a deadlock.
    fn note_wait(&self, numbers: &[u32]) {
        let calls = numbers.iter().filter_map(|number| Some(&*self.requests.get(number)?.call));
        let calls: Vec<_> = calls.filter(|call| *call != self.call).collect();
        if !calls.is_empty() {
            let words = format!("{}, for {}", self.call, calls.join(", or "));
            self.run.trace.borrow_mut().calls.insert(self.rank, words);
        }
    }

    /// Its parts have ended.
    fn end(&mut self, number: u32) -> Result<Completed> {
        let Some(request) = self.requests.remove(&number) else { return Ok((number, None)) };
        self.detached.extend(request.buffered);
        request.synchronous.iter().for_each(|message| self.follow_receive(message));
        request.collective.iter().for_each(|key| self.leave(key));
        let message = request.received.map(|id| self.collect(id, (request.started, &request.call)));
        Ok((number, message.transpose()?))
    }

    /// Gives one that has been matched first.
    pub(super) fn cancel(&mut self, number: u32) -> Result<Option<Completed>> {
        let is_cancelled = match self.requests.get(&number) {
            Some(&Request { sent: Some(id), selector: None, .. }) => {
                self.cancel_send(number, id)?
            }
            _ => self.cancel_receive(number)?,
        };
        self.learn((number, is_cancelled));
        if is_cancelled {
            self.requests.remove(&number);
            return Ok(None);
        }
        self.end(number).map(Some)
    }

    fn cancel_send(&mut self, number: u32, id: Id) -> Result<bool> {
        self.require(Arbitration::Cancels)?;
        let request = self.requests.get_mut(&number).expect("it has been started");
        let Some(part) = request.parts.pop().or(request.buffered.take()) else { return Ok(false) };
        let is_cancelled = part.cancel()?.1.is_none();
        let mail = &mut *self.run.mail.borrow_mut();
        let Some(sent) = mail.get_mut(&id).filter(|_| is_cancelled) else { return Ok(false) };
        sent.is_cancelled = true;
        Ok(true)
    }

    fn cancel_receive(&mut self, number: u32) -> Result<bool> {
        if let Some(request) = self.requests.get_mut(&number)
            && !request.test()?
        {
            for part in std::mem::take(&mut request.parts) {
                request.received = request.received.or(part.cancel()?.1.flatten());
            }
            return Ok(request.received.is_none());
        }
        Ok(false)
    }

    pub(super) fn free(&mut self, number: u32) {
        match self.requests.get_mut(&number) {
            Some(request) if request.selector.is_some() => request.is_freed = true,
            _ => self.detached.extend(
                self.requests
                    .remove(&number)
                    .into_iter()
                    .flat_map(|it| it.parts.into_iter().chain(it.buffered)),
            ),
        }
    }

    /// Completes the receives that were freed, and that the process can know to have a message.
    pub(super) async fn settle_freed(&mut self) -> Result<Vec<(u32, Message)>> {
        let mut delivered = Vec::new();
        let freed = self.requests.iter().filter(|(_, request)| request.is_freed);
        for number in Vec::from_iter(freed.map(|(number, _)| *number)) {
            if self.must_have_message(number) {
                self.requests.get_mut(&number).expect("it has been freed").wait().await?;
                delivered.extend(self.end(number)?.1.map(|message| (number, message)));
            }
        }
        Ok(delivered)
    }

    fn must_have_message(&self, number: u32) -> bool {
        self.run.mail.borrow().values().any(|Sent { message, clock, is_cancelled, .. }| {
            let selects =
                |(_, it): &(_, &Request)| it.selector.is_some_and(|it| it.selects(message));
            message.to == self.rank
                && !is_cancelled
                && self.clock.follows(clock.moment(message.from))
                && self.requests.iter().find(selects).is_some_and(|(oldest, _)| *oldest == number)
        })
    }

    pub(super) fn check_freed_have_ended(&self) -> Result<()> {
        self.requests.values().find(|request| request.is_freed).map_or(Ok(()), |request| {
            Err(Finding::Fault(format!(
                "rank {}, in {}:\n  the request of {} has been freed, and never gets a message",
                self.rank, self.call, request.call
            )))
        })
    }
}
