//! A board asks the coordinator for a place in a job, through the link that will then serve the job.

mod locator;

use core::net::IpAddr;
use core::pin::Pin;
use core::task::{Context, Poll};

pub use locator::{ByName, Locator};

use super::address::low_bits;
use super::{Address, Applicant, Application, ChannelId, Config, Idle, Link, LinkError};
use crate::vocabulary::time::millis;
use crate::vocabulary::{FINISHED, Listener};
use crate::{Cause, Error, Instant, Rank, Result};

/// No engine has a channel yet.
const CHANNEL: ChannelId = ChannelId(0);
/// Milliseconds between two calls.
const RETRY: u32 = 250;
/// Milliseconds after which the application is sent again. Only that shows the coordinator that
/// this board is still on, and the board that the coordinator's host has not been restarted.
const REMINDER: u32 = 500;

const CLOSED: Error = Error::Coordinator(Cause::Closed);

/// What applying needs of a link. Only this crate's have it.
#[allow(missing_docs, reason = "only Convoke's own crates see it")]
pub trait Caller: Link + Idle {
    type Address: Address;

    /// How peers are to reach this board.
    fn listener(&self) -> Listener;

    /// This board's address, if it is known.
    fn own_address(&self) -> Option<IpAddr>;

    /// Room for every rank's address.
    fn addresses(&mut self) -> &mut [Self::Address];

    /// The board is about to apply.
    fn begin(&mut self, _application: &Application) {}

    /// Starts to connect `channel` to the coordinator.
    fn call(&mut self, channel: ChannelId, address: Self::Address) -> Result<(), LinkError>;

    /// Whether the call that was made at `called` is in vain, on a link that would not say so itself.
    fn is_unanswered(&mut self, _channel: ChannelId, _called: Instant) -> bool {
        false
    }

    /// That rank listens there.
    fn note(&mut self, rank: Rank, listener: &Listener);

    /// The board has been given its part in the job.
    fn take_place(&mut self, _config: &Config) {}
}

/// A board's application to the coordinator, made by [`Pool::apply`](super::Pool::apply) or
/// [`Reliable::apply`](super::Reliable::apply). It can be awaited, waited for or tested, and gives the
/// board's part in the job.
#[must_use = "an application starts when it is awaited, waited for or tested"]
pub struct Applying<'a, L, W> {
    link: &'a mut L,
    locator: W,
    application: &'a Application,
    applicant: Option<Applicant<'a>>,
    attempts: u32,
    called: Instant,
    /// When to call, or to remind.
    next: Instant,
    give_up: Instant,
    finished: bool,
}

impl<'a, L: Caller, W: Locator<L>> Applying<'a, L, W> {
    #[doc(hidden)]
    pub fn new(link: &'a mut L, locator: W, application: &'a Application) -> Self {
        link.begin(application);
        let now = link.now();
        Self {
            link,
            locator,
            application,
            applicant: None,
            attempts: 0,
            called: now,
            next: now,
            give_up: now.plus_millis(millis(application.join_timeout)),
            finished: false,
        }
    }

    /// Blocks until it is complete.
    pub fn wait(mut self) -> Result<Config> {
        loop {
            if let Some(config) = self.test()? {
                return Ok(config);
            }
            self.link.sleep(self.poll_at())?;
        }
    }

    /// Moves it on without blocking, and returns its value if it is complete.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn test(&mut self) -> Result<Option<Config>> {
        if self.finished {
            return Err(FINISHED);
        }
        let now = self.link.now();
        let mut outcome = self.exchange(now);
        let applied = self.applicant.as_ref().is_some_and(Applicant::has_applied);
        match &outcome {
            Ok(None) | Err(Error::Coordinator(Cause::Closed)) if now >= self.give_up => {
                let cause = if applied { Cause::Silent } else { Cause::Unreachable };
                let is_lost = self.attempts == 0 && self.locator.poll_at().is_some();
                outcome =
                    Err(if is_lost { Error::Undiscovered } else { Error::Coordinator(cause) });
            }
            Err(Error::Coordinator(Cause::Closed)) => {
                self.hang_up();
                (self.next, outcome) = (now.plus_millis(RETRY), Ok(None));
            }
            Ok(Some(config)) => self.link.take_place(config),
            _ => {}
        }
        if !matches!(outcome, Ok(None)) {
            self.finished = true;
            self.hang_up();
        }
        self.link.transmit();
        outcome
    }

    /// When it next needs testing, if no frame arrives before then.
    pub fn poll_at(&self) -> Instant {
        let calling = || self.link.poll_at().min(self.next);
        self.locator.poll_at().unwrap_or_else(calling).min(self.give_up)
    }

    fn hang_up(&mut self) {
        self.applicant = None;
        self.link.close(CHANNEL);
    }

    fn exchange(&mut self, now: Instant) -> Result<Option<Config>> {
        let (link, is_due, mut coordinator) = (&mut *self.link, now >= self.next, None);
        if is_due && self.applicant.is_none() {
            // The link is left alone during a search, since it would take the answers from its socket.
            coordinator = self.locator.find(link, self.application, self.attempts)?;
            if coordinator.is_none() {
                return Ok(None);
            }
        }
        link.refresh();
        if is_due {
            self.next = now.plus_millis(REMINDER);
        }
        if let Some(coordinator) = coordinator {
            (self.attempts, self.called) = (self.attempts.wrapping_add(1), now);
            // An application that was dropped half done still has its connection.
            link.close(CHANNEL);
            link.call(CHANNEL, coordinator).map_err(failure)?;
            let room = link.addresses().len() as u32;
            // The time keeps apart two applications with one seed, of which the first has failed.
            let serial = self.attempts.wrapping_add((now.as_nanos() >> 10) as u32);
            let attempt = (link.own_address().map(low_bits), serial);
            self.applicant = Some(Applicant::new(self.application, attempt, link.listener(), room));
        }
        let Some(applicant) = &mut self.applicant else { return Ok(None) };
        let had_applied = applicant.has_applied();
        if is_due && had_applied {
            applicant.apply();
        }
        let mut outcome = Ok(None);
        while matches!(outcome, Ok(None)) {
            let space = applicant.introduction.space();
            let len @ 1.. = link.read(CHANNEL, [space, &mut []]).map_err(failure)? else {
                if link.is_unanswered(CHANNEL, self.called) {
                    return Err(CLOSED);
                }
                break;
            };
            outcome = applicant.received(len, &mut |rank, listener| link.note(rank, listener));
        }
        // If this fails, the next read does.
        let sent = link.write(CHANNEL, [applicant.introduction.outgoing(), &[]]);
        applicant.introduction.sent(sent.unwrap_or(0));
        if !had_applied && applicant.has_applied() {
            let patience = millis(self.application.join_timeout);
            self.give_up = now.plus_millis(patience.saturating_add(millis(Applicant::GRACE)));
        }
        outcome
    }
}

fn failure(error: LinkError) -> Error {
    Error::Coordinator(match error {
        LinkError::Closed => Cause::Closed,
        LinkError::Refused(cause) => cause,
        LinkError::Unreachable | LinkError::NoSocket => Cause::Unreachable,
    })
}

impl<L: Caller, W: Locator<L> + Unpin> Future for Applying<'_, L, W> {
    type Output = Result<Config>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Config>> {
        let this = self.get_mut();
        if let Some(config) = this.test()? {
            return Poll::Ready(Ok(config));
        }
        this.locator.watch(cx.waker());
        this.link.wake_at(this.poll_at(), cx.waker());
        Poll::Pending
    }
}
