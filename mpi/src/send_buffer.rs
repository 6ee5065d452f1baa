//! The room that buffered sends may take. Their bytes lie on the heap, so a buffer that the program attaches only sets a limit.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::abi::{BUFFER_AUTOMATIC, ERR_BUFFER};
use crate::argument::Address;
use crate::error::{Result, ensure};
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

pub(crate) static PROCESS: Attachment = Attachment(Mutex::new(None));

impl Attachment {
    pub(crate) fn account(&self) -> Option<Arc<Account>> {
        lock(&self.0).as_ref().map(|(_, _, account)| account.clone())
    }

    pub(crate) fn attach(&self, buffer: Address, size: i64) -> Result<()> {
        let own = &mut *lock(&self.0);
        ensure!(own.is_none(), ERR_BUFFER, "a buffer is attached already");
        *own = Some(match buffer.0 {
            BUFFER_AUTOMATIC => (buffer, 0, Account::new(usize::MAX)),
            _ => crate::argument::count(size).map(|size| (buffer, size, Account::new(size)))?,
        });
        Ok(())
    }

    pub(crate) fn flush(&self) -> Flush {
        Flush(self.account().map(|account| (account.clone(), lock(&account.0).count)))
    }

    /// Gives the buffer's address and size, or zeros.
    pub(crate) fn take(&self) -> (usize, usize) {
        lock(&self.0).take().map_or((0, 0), |(address, len, _)| (address.0, len))
    }
}
