//! The guard around every function, which hands an error to its object's handler; and the choice of those handlers.

#![allow(unsafe_code, reason = "it calls the program's handlers")]

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::*;
use crate::argument::{Out, callback};
use crate::comm::Comm;
use crate::errhandler::{Errhandler, OF_FILES, Owner, Slot, give};
use crate::error::{Error, Result};
use crate::file::File;
use crate::handle::{Held, Object};
use crate::session::Session;
use crate::window::Window;
use crate::{checked, error_code, report};

/// Whose handler a function's errors go to.
pub(crate) enum Subject {
    None,
    Comm(Handle),
    Session(Handle),
    Win(Handle),
    File(Handle),
}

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
    let of_comm = |comm: Held<Comm>| comm.handling();
    let found = error.handler.or_else(|| match subject {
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
    let is_set = |comm: &Held<Comm>| comm.errhandler.is_set();
    let fallback =
        || [COMM_SELF, COMM_WORLD].into_iter().flat_map(Comm::find).find(is_set).map(of_comm);
    let (handler, handle) =
        found.or_else(fallback).unwrap_or_else(|| (Slot::default().get(), COMM_NULL));
    if error.ends_job {
        report::end_job(call, error.text, 1, true);
    }
    let mut code = error.code;
    error_code::remember(code, format!("{call}: {}", error.text));
    match handler.function() {
        Some(address) => {
            // SAFETY: that is the type of every handler, on a little-endian machine, where a handle is as wide as that or less.
            let function = unsafe {
                callback::<unsafe extern "C-unwind" fn(&mut FileHandle, &mut i32, ...)>(address)
            };
            let mut handle = handle.into();
            drop(handler);
            // SAFETY: see the crate's.
            function.into_iter().for_each(|function| unsafe { function(&mut handle, &mut code) });
        }
        None if handler.only_returns() => {}
        None => report::end_job(
            call,
            format_args!("{} ({})", error.text, error_code::name(code)),
            1,
            false,
        ),
    }
    code
}

/// The function succeeds, if the handler returns.
fn call(name: &str, subject: Subject, code: i32) -> Result<()> {
    raise(name, subject, Error::new(code, "the program has raised an error"));
    Ok(())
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
