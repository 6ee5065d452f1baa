//! Byte streams and a clock that the fuzzer controls, and the loop that runs ranks on them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use convoke_core::transport::{Clock, Config, LinkError, Stream};
use convoke_core::{Instant, Key, Rank, Result};

pub const CAPACITY: usize = 150;
pub const PATIENCE: Duration = Duration::from_secs(3);
/// Far more than a program's deadlines add up to.
const HUNG: Duration = Duration::from_secs(600);
/// A peer that holds the key may keep a job waiting. So after this many honest rounds, all wires are cut.
const ROUNDS: usize = 800;

/// One direction: the fuzzer stands between `written` and `readable`.
#[derive(Default)]
pub struct Wire {
    pub written: VecDeque<u8>,
    pub readable: VecDeque<u8>,
    pub cut: bool,
}

pub struct End<'a> {
    pub inbound: &'a RefCell<Wire>,
    pub outbound: &'a RefCell<Wire>,
}

impl Stream for End<'_> {
    fn can_read(&mut self) -> bool {
        self.inbound.borrow().cut || !self.inbound.borrow().readable.is_empty()
    }

    fn can_write(&mut self) -> bool {
        self.outbound.borrow().written.len() < CAPACITY
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, LinkError> {
        let len = std::io::Read::read(&mut self.inbound.borrow_mut().readable, buffer);
        len.ok().filter(|&len| len > 0).ok_or(LinkError::Closed)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, LinkError> {
        let wire = &mut *self.outbound.borrow_mut();
        let len = bytes.len().min(CAPACITY - wire.written.len());
        wire.written.extend(&bytes[..len]);
        if wire.cut { Err(LinkError::Closed) } else { Ok(len) }
    }

    fn watch(&mut self, _: &Waker) {}
}

#[derive(Default)]
pub struct Time(Cell<Instant>);

impl Time {
    pub fn now(&self) -> Instant {
        self.0.get()
    }

    pub fn pass(&self, millis: u64) {
        self.0.set(self.0.get() + Duration::from_millis(millis));
    }
}

impl Clock for &Time {
    fn now(&mut self) -> Instant {
        self.0.get()
    }
}

pub fn config(rank: u32, size: u32) -> Config {
    let mut config = Config::new(Rank(rank), size, Key::new([0; 32]), rank.into());
    (config.liveness, config.join_timeout) = (Some(PATIENCE), PATIENCE);
    config
}

/// Whoever stands between the ranks.
pub trait Meddler {
    /// Makes its next move, and returns false if this round is to be an honest one.
    fn meddle(&mut self) -> bool;

    /// Passes on all that has been written, and returns whether there was anything.
    fn pass_all(&mut self) -> bool;
}

/// A rank's whole part in a job. It gives the number of its steps that have failed.
pub type Task<'a> = Pin<Box<dyn Future<Output = Result<usize>> + 'a>>;

/// Polls every task and then lets the meddler move, until all have ended. Returns whether with no error.
pub fn play(
    mut tasks: Vec<Task<'_>>,
    wires: &[RefCell<Wire>],
    time: &Time,
    meddler: &mut impl Meddler,
) -> bool {
    let (mut is_flawless, mut honest_rounds, mut limit) = (true, 0, Instant::NEVER);
    while !tasks.is_empty() {
        tasks.retain_mut(|task| {
            let outcome = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            is_flawless &= matches!(outcome, Poll::Pending | Poll::Ready(Ok(0)));
            outcome.is_pending()
        });
        if !meddler.meddle() {
            time.pass(if meddler.pass_all() { 1 } else { 100 });
            honest_rounds += 1;
        }
        if honest_rounds == ROUNDS {
            wires.iter().for_each(|wire| wire.borrow_mut().cut = true);
            limit = time.0.get() + HUNG;
        }
        assert!(time.0.get() < limit, "{} ranks hang", tasks.len());
    }
    is_flawless
}
