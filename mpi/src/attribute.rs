//! What a program attaches to objects: attributes and names.

#![allow(unsafe_code, reason = "it calls the program's callbacks")]

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::argument::{Address, Out, Text, callback};
use crate::error::{Error, Result, ensure};
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    Comm,
    Datatype,
    Win,
}

/// An attribute keeps a copy, and so outlives its key.
#[derive(Clone, Copy)]
struct Key {
    number: i32,
    owner: Owner,
    copy: Address,
    delete: Address,
    state: Address,
}

static KEYS: Mutex<BTreeMap<i32, Key>> = Mutex::new(BTreeMap::new());
/// Numbers are not used again. These are clear of the predefined ones.
const NUMBERS: std::ops::Range<i32> = 0x1000..0x2000_0000;
/// The standard interface's `MPI_COMM_DUP_FN` and its like.
const DUPLICATE: Address = Address(1);

type CopyFunction = unsafe extern "C" fn(Handle, i32, usize, usize, &mut usize, &mut i32) -> i32;
type DeleteFunction = unsafe extern "C" fn(Handle, i32, usize, usize) -> i32;

impl Key {
    fn find(owner: Owner, number: i32) -> Result<Self> {
        let key = lock(&KEYS).get(&number).copied().filter(|key| key.owner == owner);
        key.ok_or_else(|| {
            Error::new(ERR_KEYVAL, "the key is invalid, predefined, or for another kind of object")
        })
    }

    fn copy(&self, object: Handle, value: usize) -> Result<Option<usize>> {
        if self.copy == DUPLICATE {
            return Ok(Some(value));
        }
        let (mut copy, mut is_copied) = (0, 0);
        // SAFETY: see the crate's.
        let code = unsafe {
            callback::<CopyFunction>(self.copy)
                .map(|it| it(object, self.number, self.state.0, value, &mut copy, &mut is_copied))
        };
        Error::of_callback(code.unwrap_or(0), "copy").map(|()| (is_copied != 0).then_some(copy))
    }

    fn delete(&self, object: Handle, value: usize) -> Result<()> {
        // SAFETY: see the crate's.
        let code = unsafe {
            callback::<DeleteFunction>(self.delete)
                .map(|it| it(object, self.number, value, self.state.0))
        };
        Error::of_callback(code.unwrap_or(0), "delete")
    }
}

/// In the order in which they were set. No callback runs under the lock.
#[derive(Default)]
pub(crate) struct Attributes(Mutex<Vec<(Key, usize)>>);

impl Attributes {
    fn find(&self, owner: Owner, number: i32) -> Result<Option<(Key, usize)>> {
        let found = lock(&self.0).iter().find(|(key, _)| key.number == number).copied();
        found.map_or_else(|| Key::find(owner, number).map(|_| None), |found| Ok(Some(found)))
    }

    pub(crate) fn get(
        &self,
        owner: Owner,
        number: i32,
        value: Out<usize>,
        flag: Out<i32>,
    ) -> Result<()> {
        flag.set(self.find(owner, number)?.map(|(_, found)| value.set(found)).is_some())
    }

    pub(crate) fn set(
        &self,
        owner: Owner,
        object: Handle,
        number: i32,
        value: Address,
    ) -> Result<()> {
        let key = Key::find(owner, number)?;
        self.delete(owner, object, number)?;
        lock(&self.0).push((key, value.0));
        Ok(())
    }

    pub(crate) fn delete(&self, owner: Owner, object: Handle, number: i32) -> Result<()> {
        self.find(owner, number)?.map_or(Ok(()), |(key, value)| key.delete(object, value))?;
        lock(&self.0).retain(|(key, _)| key.number != number);
        Ok(())
    }

    /// The newest first.
    pub(crate) fn delete_all(&self, object: Handle) -> Result<()> {
        while let Some((key, _)) = { lock(&self.0).last().copied() } {
            self.delete(key.owner, object, key.number)?;
        }
        Ok(())
    }

    /// For a duplicate of `object`.
    pub(crate) fn copy(&self, object: Handle) -> Result<Self> {
        let own = lock(&self.0).clone();
        let copy =
            |(key, value): (Key, usize)| Ok(key.copy(object, value)?.map(|copy| (key, copy)));
        Ok(Self(Mutex::new(
            own.into_iter().filter_map(|it| copy(it).transpose()).collect::<Result<_>>()?,
        )))
    }
}

#[derive(Default)]
pub(crate) struct Name(Mutex<Vec<u8>>);

impl Name {
    pub(crate) fn new(name: &str) -> Self {
        Self(Mutex::new(name.into()))
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&lock(&self.0)).into()
    }

    pub(crate) fn get(&self, name: Text, len: Out<i32>) -> Result<()> {
        len.set(name.write(&lock(&self.0), MAX_OBJECT_NAME as usize)?)
    }

    pub(crate) fn set(&self, name: Text) -> Result<()> {
        *lock(&self.0) = name.read()?.trim_ascii_end().into();
        Ok(())
    }
}

fn create_key(
    owner: Owner,
    copy: Address,
    delete: Address,
    out: Out<i32>,
    state: Address,
) -> Result<()> {
    static NEXT: AtomicI32 = AtomicI32::new(NUMBERS.start);
    let number = NEXT.fetch_add(1, Relaxed);
    ensure!(NUMBERS.contains(&number), ERR_NO_MEM, "the program has made too many keys");
    lock(&KEYS).insert(number, Key { number, owner, copy, delete, state });
    out.set(number)
}

fn free_key(owner: Owner, number: Out<i32>) -> Result<()> {
    let key = Key::find(owner, number.get())?;
    lock(&KEYS).remove(&key.number);
    number.set(KEYVAL_INVALID)
}

pub(crate) fn comm_create_keyval(
    copy: Address,
    delete: Address,
    key: Out<i32>,
    state: Address,
) -> Result<()> {
    create_key(Owner::Comm, copy, delete, key, state)
}

pub(crate) fn type_create_keyval(
    copy: Address,
    delete: Address,
    key: Out<i32>,
    state: Address,
) -> Result<()> {
    create_key(Owner::Datatype, copy, delete, key, state)
}

pub(crate) fn win_create_keyval(
    copy: Address,
    delete: Address,
    key: Out<i32>,
    state: Address,
) -> Result<()> {
    create_key(Owner::Win, copy, delete, key, state)
}

pub(crate) fn comm_free_keyval(key: Out<i32>) -> Result<()> {
    free_key(Owner::Comm, key)
}

pub(crate) fn type_free_keyval(key: Out<i32>) -> Result<()> {
    free_key(Owner::Datatype, key)
}

pub(crate) fn win_free_keyval(key: Out<i32>) -> Result<()> {
    free_key(Owner::Win, key)
}
