//! Info objects.

use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, LazyLock, Mutex};

use crate::abi::*;
use crate::argument::{Address, Out, Text};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object, object};
use crate::sync::lock;

/// Keys and values, in the order in which they were first set.
#[derive(Clone, Default)]
pub(crate) struct Pairs(Vec<(Vec<u8>, Vec<u8>)>);

impl Pairs {
    pub(crate) fn of(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    fn place(&self, key: &[u8]) -> Option<usize> {
        self.0.iter().position(|(own, _)| own == key)
    }

    fn set(&mut self, key: &[u8], value: &[u8]) {
        match self.place(key) {
            Some(at) => self.0[at].1 = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.place(key).map(|at| &*self.0[at].1)
    }

    /// Takes the hints that it has already, and the standard's assertions, which an object must report.
    pub(crate) fn apply_hints(&mut self, hints: &Hints) {
        for (key, value) in hints.iter().flat_map(|info| info.pairs().0) {
            if key.starts_with(b"mpi_assert_") || self.place(&key).is_some() {
                self.set(&key, &value);
            }
        }
    }

    /// As a new info object.
    pub(crate) fn give(self, info: Out<Handle>) -> Result<()> {
        info.set(Arc::new(Info(Mutex::new(self))).publish()?)
    }
}

pub(crate) struct Info(Mutex<Pairs>);

/// An argument that may be `MPI_INFO_NULL`.
pub(crate) type Hints = Option<Held<Info>>;

impl Info {
    pub(crate) fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        lock(&self.0).get(key).map(Into::into)
    }

    pub(crate) fn pairs(&self) -> Pairs {
        lock(&self.0).clone()
    }
}

impl Object for Info {
    object!(Info, "info", INFO_NULL, ERR_INFO);

    fn predefined(handle: Handle) -> Option<&'static Self> {
        static ENVIRONMENT: LazyLock<Info> = LazyLock::new(|| Info(Mutex::new(environment())));
        (handle == INFO_ENV).then(|| &*ENVIRONMENT)
    }
}

/// It is the same before `MPI_Init` and after.
fn environment() -> Pairs {
    let size = [convoke::variables::SIZE, "PMI_SIZE"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    let (mut pairs, mut words) = (
        Pairs::of(size.map(|size| ("maxprocs".into(), size))),
        std::env::args_os().map(OsStringExt::into_vec),
    );
    words.next().into_iter().for_each(|command| pairs.set(b"command", &command));
    let arguments = Vec::from_iter(words).join(&b' ');
    if (1..=MAX_INFO_VAL as usize).contains(&arguments.len()) {
        pairs.set(b"argv", &arguments);
    }
    pairs
}

fn key(text: &Text) -> Result<&[u8]> {
    let key = text.read()?;
    ensure!(
        (1..=MAX_INFO_KEY as usize).contains(&key.len()),
        ERR_INFO_KEY,
        "a key has 1 to {MAX_INFO_KEY} bytes"
    );
    Ok(key)
}

pub(crate) fn info_create(info: Out<Handle>) -> Result<()> {
    Pairs::default().give(info)
}

pub(crate) fn info_create_env(_: i32, _: Address, info: Out<Handle>) -> Result<()> {
    environment().give(info)
}

pub(crate) fn info_dup(info: Held<Info>, copy: Out<Handle>) -> Result<()> {
    info.pairs().give(copy)
}

pub(crate) fn info_free(info: Out<Handle>) -> Result<()> {
    Info::release(info).map(drop)
}

pub(crate) fn info_set(info: Held<Info>, name: Text, value: Text) -> Result<()> {
    let (key, value) = (key(&name)?, value.read()?);
    ensure!(
        value.len() <= MAX_INFO_VAL as usize,
        ERR_INFO_VALUE,
        "a value has at most {MAX_INFO_VAL} bytes"
    );
    lock(&info.0).set(key, value);
    Ok(())
}

pub(crate) fn info_delete(info: Held<Info>, name: Text) -> Result<()> {
    let pairs = &mut *lock(&info.0);
    let at = pairs
        .place(key(&name)?)
        .ok_or_else(|| Error::new(ERR_INFO_NOKEY, "the info has no such key"))?;
    pairs.0.remove(at);
    Ok(())
}

pub(crate) fn info_get(
    info: Held<Info>,
    name: Text,
    len: usize,
    value: Text,
    flag: Out<i32>,
) -> Result<()> {
    let found = info.get(key(&name)?).map(|found| value.write(&found, len + 1)).transpose()?;
    flag.set(found.is_some())
}

pub(crate) fn info_get_valuelen(
    info: Held<Info>,
    name: Text,
    len: Out<i32>,
    flag: Out<i32>,
) -> Result<()> {
    let found = info.get(key(&name)?).map(|found| len.set(found.len() as i32));
    flag.set(found.is_some())
}

/// Writes as much as there is `room` for, which then becomes what the whole needs.
pub(crate) fn write_sized(string: &[u8], room: Out<i32>, into: Text) -> Result<()> {
    ensure!(room.get() >= 0, ERR_ARG, "the length is {}", room.get());
    into.write(string, room.get() as usize)?;
    room.set(string.len() as i32 + 1)
}

pub(crate) fn info_get_string(
    info: Held<Info>,
    name: Text,
    room: Out<i32>,
    value: Text,
    flag: Out<i32>,
) -> Result<()> {
    let found = info.get(key(&name)?).map(|found| write_sized(&found, room, value)).transpose()?;
    flag.set(found.is_some())
}

pub(crate) fn info_get_nkeys(info: Held<Info>, count: Out<i32>) -> Result<()> {
    count.set(lock(&info.0).0.len() as i32)
}

pub(crate) fn info_get_nthkey(info: Held<Info>, index: i32, key: Text) -> Result<()> {
    let pairs = lock(&info.0);
    let pair = pairs.0.get(index as usize);
    let (own, _) =
        pair.ok_or_else(|| Error::new(ERR_ARG, format!("the info has no key number {index}")))?;
    key.write(own, own.len() + 1).map(drop)
}
