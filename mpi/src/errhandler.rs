//! Error handlers, and the place for one in an object.

use std::sync::Mutex;

use crate::abi::*;
use crate::argument::{Address, Out};
use crate::error::{Result, ensure};
use crate::handle::{Held, Object, object};
use crate::sync::lock;

/// The kinds of object that have a handler.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    Comm,
    Session,
    Win,
    File,
}

pub(crate) struct Errhandler {
    function: Option<(Owner, Address)>,
    /// Its handle, and how many copies of that the program has yet to free.
    handle: Mutex<(Handle, usize)>,
}

const fn predefined(handle: Handle) -> Errhandler {
    Errhandler { function: None, handle: Mutex::new((handle, 1)) }
}

static FATAL: Errhandler = predefined(ERRORS_ARE_FATAL);
static ABORT: Errhandler = predefined(ERRORS_ABORT);
static RETURN: Errhandler = predefined(ERRORS_RETURN);

impl Errhandler {
    /// The program's own, if it is not predefined.
    pub(crate) fn function(&self) -> Option<Address> {
        self.function.map(|(_, address)| address)
    }

    pub(crate) fn only_returns(&self) -> bool {
        std::ptr::eq(self, &RETURN)
    }
}

impl Object for Errhandler {
    object!(Errhandler, "error handler", ERRHANDLER_NULL, ERR_ERRHANDLER);

    fn predefined(handle: Handle) -> Option<&'static Self> {
        [&FATAL, &ABORT, &RETURN].into_iter().find(|it| lock(&it.handle).0 == handle)
    }
}

/// An object's handler, which is fatal until one is set.
#[derive(Default)]
pub(crate) struct Slot(Mutex<Option<Held<Errhandler>>>);

impl Slot {
    pub(crate) fn of(owner: Owner, handler: Option<Held<Errhandler>>) -> Result<Self> {
        let slot = Self::default();
        handler.map_or(Ok(()), |handler| slot.set(owner, handler)).map(|()| slot)
    }

    /// That of the predefined communicators, which `mpiexec` may have chosen.
    pub(crate) fn initial() -> Self {
        let returns = std::env::var(convoke::variables::ERRHANDLER)
            .is_ok_and(|name| name == "mpi_errors_return");
        Self(Mutex::new(returns.then_some(Held::predefined(&RETURN))))
    }

    /// For a new object, which has its parent's.
    pub(crate) fn inherit(&self) -> Self {
        Self(Mutex::new(lock(&self.0).clone()))
    }

    pub(crate) fn get(&self) -> Held<Errhandler> {
        lock(&self.0).clone().unwrap_or(Held::predefined(&FATAL))
    }

    pub(crate) fn is_set(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub(crate) fn set(&self, owner: Owner, handler: Held<Errhandler>) -> Result<()> {
        let suits = handler.function.is_none_or(|(own, _)| own == owner);
        ensure!(suits, ERR_ERRHANDLER, "the error handler is for another kind of object");
        *lock(&self.0) = Some(handler);
        Ok(())
    }
}

/// A handler, and the handle to call it with.
pub(crate) type Handling = (Held<Errhandler>, Handle);

/// That of `MPI_FILE_NULL`, which a new file gets.
pub(crate) static OF_FILES: Slot = Slot(Mutex::new(Some(Held::predefined(&RETURN))));

fn create(owner: Owner, function: Address, errhandler: Out<Handle>) -> Result<()> {
    ensure!(function.0 != 0, ERR_ARG, "the function is null");
    let handle = Mutex::new((ERRHANDLER_NULL, 0));
    give(Held::new(Errhandler { function: Some((owner, function)), handle }), errhandler)
}

/// Every copy of a handler's handle is the same, and each is to be freed.
pub(crate) fn give(handler: Held<Errhandler>, errhandler: Out<Handle>) -> Result<()> {
    let (handle, copies) = &mut *lock(&handler.handle);
    if let Some(made) = handler.to_made() {
        if *copies == 0 {
            *handle = made.publish()?;
        }
        *copies += 1;
    }
    errhandler.set(*handle)
}

pub(crate) fn errhandler_free(errhandler: Out<Handle>) -> Result<()> {
    if let Some(handler) = Errhandler::find(errhandler.get())?.to_made() {
        let (_, copies) = &mut *lock(&handler.handle);
        *copies -= 1;
        if *copies == 0 {
            Errhandler::release(errhandler)?;
        }
    }
    errhandler.set(ERRHANDLER_NULL)
}

pub(crate) fn comm_create_errhandler(function: Address, errhandler: Out<Handle>) -> Result<()> {
    create(Owner::Comm, function, errhandler)
}

pub(crate) fn session_create_errhandler(function: Address, errhandler: Out<Handle>) -> Result<()> {
    create(Owner::Session, function, errhandler)
}

pub(crate) fn win_create_errhandler(function: Address, errhandler: Out<Handle>) -> Result<()> {
    create(Owner::Win, function, errhandler)
}

pub(crate) fn file_create_errhandler(function: Address, errhandler: Out<Handle>) -> Result<()> {
    create(Owner::File, function, errhandler)
}
