//! Asking the coordinator for a place in a job, through one of a pool's sockets.

use core::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use core::pin::Pin;
use core::task::{Context, Poll};

use super::{Pool, Sockets};
use crate::operation::FINISHED;
use crate::time::millis;
use crate::transport::{
    Applicant, Application, ChannelId, Clock, Config, Idle, Link, LinkError, Listener,
};
use crate::{Cause, Error, Instant, Result};

/// No engine has a channel yet.
const CHANNEL: ChannelId = ChannelId(0);
/// Milliseconds between two calls.
const RETRY: u32 = 250;
/// Milliseconds after which the application is sent again. Only that shows the coordinator that
/// this board is still on, and the board that the coordinator's host has not been restarted.
const REMINDER: u32 = 500;

const CLOSED: Error = Error::Coordinator(Cause::Closed);

/// A board's application to the coordinator, made by [`Pool::apply`]. It can be awaited, waited
/// for or tested, and gives the board's part in the job.
#[must_use = "an application starts when it is awaited, waited for or tested"]
pub struct Applying<'p, 'a, S: Sockets<N>, C, const N: usize> {
    pool: &'p mut Pool<'a, S, C, N>,
    coordinator: SocketAddrV4,
    application: &'p Application,
    applicant: Option<Applicant<'p>>,
    attempts: u32,
    /// When to call, or to remind.
    next: Instant,
    give_up: Instant,
    finished: bool,
}

impl<'a, S: Sockets<N>, C: Clock, const N: usize> Pool<'a, S, C, N> {
    /// Applies to the `coordinator`, which may start later, and waits until the job is complete.
    /// The pool then knows every rank's address.
    ///
    /// The job may have as many ranks as the pool has room for addresses.
    pub fn apply<'p>(
        &'p mut self,
        coordinator: SocketAddrV4,
        application: &'p Application,
    ) -> Applying<'p, 'a, S, C, N> {
        let (next, finished) = (self.now(), false);
        let give_up = next.plus_millis(millis(application.join_timeout));
        let (pool, applicant) = (self, None);
        Applying { pool, coordinator, application, applicant, attempts: 0, next, give_up, finished }
    }
}

impl<S: Sockets<N>, C: Clock, const N: usize> Applying<'_, '_, S, C, N> {
    /// Blocks until it is complete.
    pub fn wait(mut self) -> Result<Config> {
        loop {
            if let Some(config) = self.test()? {
                return Ok(config);
            }
            self.pool.sleep(self.poll_at())?;
        }
    }

    /// Moves it on without blocking, and returns its value if it is complete.
    pub fn test(&mut self) -> Result<Option<Config>> {
        if self.finished {
            return Err(FINISHED);
        }
        self.pool.refresh();
        let (now, mut outcome) = (self.pool.now, self.converse());
        let applied = self.applicant.as_ref().is_some_and(Applicant::has_applied);
        match outcome {
            Ok(None) | Err(Error::Coordinator(Cause::Closed)) if now >= self.give_up => {
                let cause = if applied { Cause::Silent } else { Cause::Unreachable };
                outcome = Err(Error::Coordinator(cause));
            }
            Err(Error::Coordinator(Cause::Closed)) => {
                self.hang_up();
                (self.next, outcome) = (now.plus_millis(RETRY), Ok(None));
            }
            _ => {}
        }
        if !matches!(outcome, Ok(None)) {
            self.finished = true;
            self.hang_up();
        }
        self.pool.transmit();
        outcome
    }

    /// When it next needs testing, if no frame arrives before then.
    pub fn poll_at(&self) -> Instant {
        self.pool.poll_at().min(self.next).min(self.give_up)
    }

    fn hang_up(&mut self) {
        self.applicant = None;
        self.pool.close(CHANNEL);
    }

    fn converse(&mut self) -> Result<Option<Config>> {
        let (now, pool) = (self.pool.now, &mut *self.pool);
        let is_due = now >= self.next;
        if is_due {
            self.next = now.plus_millis(REMINDER);
        }
        let applicant = match &mut self.applicant {
            Some(applicant) => applicant,
            None if !is_due => return Ok(None),
            none => {
                // An application that was dropped half done still has its socket.
                pool.close(CHANNEL);
                pool.call(CHANNEL, self.coordinator).map_err(|error| match error {
                    LinkError::Closed => CLOSED,
                    _ => Error::Coordinator(Cause::Unreachable),
                })?;
                self.attempts = self.attempts.wrapping_add(1);
                let address = (Ipv4Addr::UNSPECIFIED, pool.port).into();
                let (listener, room) = (
                    Listener { address, backlog: false, streams: true, datagrams: false },
                    pool.addresses.len(),
                );
                let coordinator = (*self.coordinator.ip()).into();
                none.insert(Applicant::new(
                    self.application,
                    self.attempts,
                    listener,
                    coordinator,
                    room as u32,
                ))
            }
        };
        let had_applied = applicant.has_applied();
        if is_due && had_applied {
            applicant.apply();
        }
        let mut outcome = Ok(None);
        while matches!(outcome, Ok(None)) {
            let space = applicant.introduction.space();
            let len @ 1.. = pool.read(CHANNEL, [space, &mut []]).map_err(|_| CLOSED)? else {
                break;
            };
            outcome = applicant.received(len, &mut |rank, listener| {
                pool.addresses[rank.index()] = match listener.address {
                    SocketAddr::V4(address) => address,
                    SocketAddr::V6(_) => SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0),
                };
            });
        }
        // If this fails, the next read does.
        let sent = pool.write(CHANNEL, [applicant.introduction.outgoing(), &[]]);
        applicant.introduction.sent(sent.unwrap_or(0));
        if !had_applied && applicant.has_applied() {
            let patience = millis(self.application.join_timeout);
            self.give_up = now.plus_millis(patience.saturating_add(millis(Applicant::GRACE)));
        }
        outcome
    }
}

impl<S: Sockets<N>, C: Clock, const N: usize> Future for Applying<'_, '_, S, C, N> {
    type Output = Result<Config>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Config>> {
        let this = self.get_mut();
        if let Some(config) = this.test()? {
            return Poll::Ready(Ok(config));
        }
        this.pool.wake_at(this.poll_at(), cx.waker());
        Poll::Pending
    }
}
