//! The room that buffered sends may take. Their bytes lie on the heap, so a buffer that the program attaches only sets a limit.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::abi::{BUFFER_AUTOMATIC, ERR_BUFFER, Handle};
use crate::argument::{Address, Integers, Out, Statuses};
use crate::comm::Comm;
use crate::error::{Error, Result, ensure};
use crate::handle::Held;
use crate::request::{self, Work, move_on};
use crate::session::Session;
use crate::sync::lock;

pub(crate) struct Account(Mutex<Balance>);

#[derive(Default)]
struct Balance {
    free: usize,
    /// How many charges have been made, and the numbers of those that stand.
    count: u64,
    open: BTreeSet<u64>,
}

/// The room of one message, until this is dropped.
pub(crate) struct Charge {
    account: Arc<Account>,
    bytes: usize,
    number: u64,
}

impl Account {
    pub(crate) fn new(free: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Balance { free, ..Balance::default() })))
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        let balance = &mut *lock(&self.0);
        balance.free = balance.free.checked_sub(bytes)?;
        balance.count += 1;
        balance.open.insert(balance.count);
        Some(Charge { account: self.clone(), bytes, number: balance.count })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let balance = &mut *lock(&self.account.0);
        balance.free += self.bytes;
        balance.open.remove(&self.number);
    }
}

/// A wait for the charges up to a number.
pub(crate) struct Flush(Option<(Arc<Account>, u64)>);

impl Flush {
    pub(crate) fn is_over(&self) -> bool {
        self.0.as_ref().is_none_or(|(account, last)| {
            lock(&account.0).open.first().is_none_or(|first| first > last)
        })
    }
}

/// The buffer of the process, of a session or of a communicator.
#[derive(Default)]
pub(crate) struct Attachment(Mutex<Option<(Address, usize, Arc<Account>)>>);

static PROCESS: Attachment = Attachment(Mutex::new(None));

impl Attachment {
    fn account(&self) -> Option<Arc<Account>> {
        lock(&self.0).as_ref().map(|(_, _, account)| account.clone())
    }

    fn attach(&self, buffer: Address, size: i64) -> Result<()> {
        let own = &mut *lock(&self.0);
        ensure!(own.is_none(), ERR_BUFFER, "a buffer is attached already");
        *own = Some(match buffer.0 {
            BUFFER_AUTOMATIC => (buffer, 0, Account::new(usize::MAX)),
            _ => crate::argument::count(size).map(|size| (buffer, size, Account::new(size)))?,
        });
        Ok(())
    }

    fn flushing(&self) -> Work {
        Work::Flush(Flush(self.account().map(|account| (account.clone(), lock(&account.0).count))))
    }

    fn flush(&self) -> Result<()> {
        request::finish(None, self.flushing(), Statuses::IGNORED)
    }

    fn detach(&self, buffer: Out<usize>, size: Integers) -> Result<()> {
        self.flush()?;
        let (address, len) =
            lock(&self.0).take().map_or((0, 0), |(address, len, _)| (address.0, len));
        buffer.set(address).and(size.set(len))
    }
}

/// For a buffered send of so many `bytes`.
pub(crate) fn charge(comm: &Comm, bytes: usize) -> Result<Charge> {
    let of_session = || comm.group.session.as_ref()?.buffer.account();
    let account = comm.buffer.account().or_else(of_session).or_else(|| PROCESS.account());
    let account = account.ok_or_else(|| Error::new(ERR_BUFFER, "no buffer is attached"))?;
    loop {
        if let Some(charge) = account.charge(bytes) {
            return Ok(charge);
        }
        // Room that a receive has freed counts, even if this rank has yet to hear of that.
        ensure!(
            move_on(true),
            ERR_BUFFER,
            "the attached buffer has no room for {bytes} more bytes"
        );
    }
}

pub(crate) fn buffer_attach(buffer: Address, size: i64) -> Result<()> {
    PROCESS.attach(buffer, size)
}

pub(crate) fn buffer_detach(buffer: Out<usize>, size: Integers) -> Result<()> {
    PROCESS.detach(buffer, size)
}

pub(crate) fn buffer_flush() -> Result<()> {
    PROCESS.flush()
}

pub(crate) fn buffer_iflush(request: Out<Handle>) -> Result<()> {
    request::start(None, PROCESS.flushing(), request)
}

macro_rules! functions {
    ($owner:ty: $attach:ident $detach:ident $flush:ident $iflush:ident) => {
        pub(crate) fn $attach(owner: Held<$owner>, buffer: Address, size: i64) -> Result<()> {
            owner.buffer.attach(buffer, size)
        }

        pub(crate) fn $detach(
            owner: Held<$owner>,
            buffer: Out<usize>,
            size: Integers,
        ) -> Result<()> {
            owner.buffer.detach(buffer, size)
        }

        pub(crate) fn $flush(owner: Held<$owner>) -> Result<()> {
            owner.buffer.flush()
        }

        pub(crate) fn $iflush(owner: Held<$owner>, request: Out<Handle>) -> Result<()> {
            request::start(None, owner.buffer.flushing(), request)
        }
    };
}

functions!(Comm: comm_attach_buffer comm_detach_buffer comm_flush_buffer comm_iflush_buffer);
functions!(Session: session_attach_buffer session_detach_buffer session_flush_buffer session_iflush_buffer);
