//! Error handlers, and the guard around every function that hands its error to one.

#![allow(unsafe_code, reason = "it calls the program's handlers")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::abi::*;
use crate::argument::{Address, Out, callback};
use crate::comm::Comm;
use crate::error::{Error, Result, ensure};
use crate::file::File;
use crate::handle::{Held, Object, object};
use crate::session::Session;
use crate::sync::lock;
use crate::window::Window;
use crate::{checked, error_code, report};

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

    fn set(&self, owner: Owner, handler: Held<Errhandler>) -> Result<()> {
        let suits = handler.function.is_none_or(|(own, _)| own == owner);
        ensure!(suits, ERR_ERRHANDLER, "the error handler is for another kind of object");
        *lock(&self.0) = Some(handler);
        Ok(())
    }
}

/// Whose handler a function's errors go to.
pub(crate) enum Subject {
    None,
    Comm(Handle),
    Session(Handle),
    Win(Handle),
    File(Handle),
}

/// A handler, and the handle to call it with.
pub(crate) type Handling = (Held<Errhandler>, Handle);

/// That of `MPI_FILE_NULL`, which a new file gets.
pub(crate) static OF_FILES: Slot = Slot(Mutex::new(Some(Held::predefined(&RETURN))));

/// Runs a function's `work`, and gives what the function is to return.
#[inline(always)]
pub(crate) fn guard(
    call: &str,
    subject: impl FnOnce() -> Subject,
    work: impl FnOnce() -> Result<()>,
) -> i32 {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => SUCCESS,
        Ok(Err(error)) => raise(call, subject(), error),
        // Its words have been printed.
        Err(_) => {
            raise(call, subject(), Error::new(ERR_INTERN, "Convoke has panicked").ending_job())
        }
    }
}

#[cold]
#[inline(never)]
fn raise(call: &str, subject: Subject, Error(error): Error) -> i32 {
    if checked::is_on() {
        checked::review(call, &error);
    }
    let of_comm = |comm: Held<Comm>| (comm.errhandler.get(), comm.handle());
    let found = error.handler.or(error.comm.map(of_comm)).or_else(|| match subject {
        Subject::None => None,
        Subject::Comm(handle) => Comm::find(handle).ok().map(of_comm),
        Subject::Session(handle) => {
            Session::find(handle).ok().map(|it| (it.errhandler.get(), handle))
        }
        Subject::Win(handle) => Window::find(handle).ok().map(|it| (it.errhandler.get(), handle)),
        Subject::File(handle) => Some(
            File::find(handle)
                .map_or((OF_FILES.get(), FILE_NULL), |it| (it.errhandler.get(), handle)),
        ),
    });
    // Programs from before MPI 4 expect the world's handler to get those of no object.
    let is_set = |comm: &Held<Comm>| lock(&comm.errhandler.0).is_some();
    let fallback =
        || [COMM_SELF, COMM_WORLD].into_iter().flat_map(Comm::find).find(is_set).map(of_comm);
    let (handler, handle) =
        found.or_else(fallback).unwrap_or((Held::predefined(&FATAL), COMM_NULL));
    if error.ends_job {
        report::end_job(call, error.text, 1, true);
    }
    let mut code = error.code;
    error_code::remember(code, format!("{call}: {}", error.text));
    match handler.function {
        Some((_, address)) => {
            // SAFETY: that is the type of every handler, on a little-endian machine, where a handle is as wide as that or less.
            let function = unsafe {
                callback::<unsafe extern "C-unwind" fn(&mut FileHandle, &mut i32, ...)>(address)
            };
            let mut handle = handle.into();
            drop(handler);
            // SAFETY: see the crate's.
            function.into_iter().for_each(|function| unsafe { function(&mut handle, &mut code) });
        }
        None if std::ptr::eq(&*handler, &RETURN) => {}
        None => report::end_job(
            call,
            format_args!("{} ({})", error.text, error_code::name(code)),
            1,
            false,
        ),
    }
    code
}

fn create(owner: Owner, function: Address, errhandler: Out<Handle>) -> Result<()> {
    ensure!(function.0 != 0, ERR_ARG, "the function is null");
    let handle = Mutex::new((ERRHANDLER_NULL, 0));
    give(Held::new(Errhandler { function: Some((owner, function)), handle }), errhandler)
}

/// Every copy of a handler's handle is the same, and each is to be freed.
fn give(handler: Held<Errhandler>, errhandler: Out<Handle>) -> Result<()> {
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

/// The function succeeds, if the handler returns.
fn call(name: &str, subject: Subject, code: i32) -> Result<()> {
    raise(name, subject, Error::new(code, "the program has raised an error"));
    Ok(())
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

pub(crate) fn comm_get_errhandler(comm: Held<Comm>, errhandler: Out<Handle>) -> Result<()> {
    give(comm.errhandler.get(), errhandler)
}

pub(crate) fn session_get_errhandler(
    session: Held<Session>,
    errhandler: Out<Handle>,
) -> Result<()> {
    give(session.errhandler.get(), errhandler)
}

pub(crate) fn comm_set_errhandler(comm: Held<Comm>, handler: Held<Errhandler>) -> Result<()> {
    comm.errhandler.set(Owner::Comm, handler)
}

pub(crate) fn session_set_errhandler(
    session: Held<Session>,
    handler: Held<Errhandler>,
) -> Result<()> {
    session.errhandler.set(Owner::Session, handler)
}

pub(crate) fn comm_call_errhandler(comm: Held<Comm>, code: i32) -> Result<()> {
    call("MPI_Comm_call_errhandler", Subject::Comm(comm.handle()), code)
}

pub(crate) fn session_call_errhandler(session: Handle, code: i32) -> Result<()> {
    Session::find(session)?;
    call("MPI_Session_call_errhandler", Subject::Session(session), code)
}

pub(crate) fn win_get_errhandler(window: Held<Window>, errhandler: Out<Handle>) -> Result<()> {
    give(window.errhandler.get(), errhandler)
}

pub(crate) fn win_set_errhandler(window: Held<Window>, handler: Held<Errhandler>) -> Result<()> {
    window.errhandler.set(Owner::Win, handler)
}

pub(crate) fn win_call_errhandler(window: Handle, code: i32) -> Result<()> {
    Window::find(window)?;
    call("MPI_Win_call_errhandler", Subject::Win(window), code)
}

fn with_files_slot(file: Handle, action: impl FnOnce(&Slot) -> Result<()>) -> Result<()> {
    if file == FILE_NULL { action(&OF_FILES) } else { action(&File::find(file)?.errhandler) }
}

pub(crate) fn file_get_errhandler(file: Handle, errhandler: Out<Handle>) -> Result<()> {
    with_files_slot(file, |slot| give(slot.get(), errhandler))
}

pub(crate) fn file_set_errhandler(file: Handle, handler: Held<Errhandler>) -> Result<()> {
    with_files_slot(file, |slot| slot.set(Owner::File, handler))
}

pub(crate) fn file_call_errhandler(file: Handle, code: i32) -> Result<()> {
    with_files_slot(file, |_| call("MPI_File_call_errhandler", Subject::File(file), code))
}
