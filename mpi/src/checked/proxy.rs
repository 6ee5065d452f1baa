//! The process's connection to its proxy.

#![allow(unsafe_code, reason = "it waits for a socket, and ends the process, as C does")]

use std::env;
use std::fmt::Display;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{LazyLock, Mutex};

use convoke_runtime::check_protocol::{self, Action, Record, Reply};

use super::{memory, requests};
use crate::abi::{ERR_INTERN, ERR_NO_MEM, ERR_PROC_ABORTED, ERR_UNSUPPORTED_OPERATION};
use crate::error::Details;
use crate::request::catch_up;
use crate::sync::lock;
use crate::{rank, report};

/// How often a process that waits for its proxy serves its windows and collectives.
const PAUSE_MILLISECONDS: i32 = 1;

static STREAM: LazyLock<UnixStream> = LazyLock::new(|| {
    // SAFETY: it takes any signal. A program that is in a loop must not outlive a checker that is killed.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    let path = env::var_os(check_protocol::SOCKET).unwrap_or_default();
    UnixStream::connect(path).unwrap_or_else(|_| leave())
});

/// " at FILE:LINE". It is slow to look up, so only the run that is reported has it.
pub(super) fn at(line: impl FnOnce() -> Option<String>) -> String {
    static IS_WANTED: LazyLock<bool> =
        LazyLock::new(|| env::var_os(check_protocol::LINES).is_some());
    let line = IS_WANTED.then(line).flatten();
    line.map(|line| format!(" at {line}")).unwrap_or_default()
}

/// That of the call that this thread is in.
pub(super) fn line() -> String {
    at(report::line)
}

/// Whether this run has the checks that are slow.
pub(super) fn is_thorough() -> bool {
    static IS_THOROUGH: LazyLock<bool> =
        LazyLock::new(|| env::var_os(check_protocol::THOROUGH).is_some());
    *IS_THOROUGH
}

/// The run is over.
fn leave() -> ! {
    // SAFETY: both always can be called.
    unsafe {
        if env::var_os(check_protocol::DEBUGGED).is_some() {
            libc::raise(libc::SIGTRAP);
        }
        libc::_exit(1)
    }
}

fn await_end() -> ! {
    while check_protocol::read::<Reply>(&*STREAM).is_ok() {}
    leave()
}

fn tell(call: impl Display, action: Action) {
    /// A thread of the library's may find a fault.
    static TURN: Mutex<()> = Mutex::new(());
    let record = Record { call: call.to_string(), own: memory::take(), action };
    let _turn = lock(&TURN);
    check_protocol::write(&*STREAM, &record).unwrap_or_else(|_| leave());
}

fn reply() -> Reply {
    let mut socket = libc::pollfd { fd: STREAM.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given one such struct.
    while !rank::is_finalised() && unsafe { libc::poll(&mut socket, 1, PAUSE_MILLISECONDS) } < 1 {
        catch_up();
    }
    let mut reply: Reply = check_protocol::read(&*STREAM).unwrap_or_else(|_| leave());
    reply.delivered.drain(..).for_each(|(number, message)| requests::deliver(number, message));
    reply
}

pub(super) fn ask(call: impl Display, action: Action) -> Reply {
    tell(call, action);
    reply()
}

/// Makes the `real` call of a blocking collective, together with the other members.
pub(super) fn together<T>(call: &impl Display, action: Action, real: impl FnOnce() -> T) -> T {
    ask(call, action);
    let value = real();
    ask(call, Action::Returned);
    value
}

fn end(call: impl Display, action: Action) -> ! {
    // SAFETY: null stands for every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    tell(call, action);
    await_end()
}

/// The program is wrong.
pub(super) fn report_fault(call: impl Display, words: impl Display) -> ! {
    end(call, Action::Fault(words.to_string()))
}

/// The check can have no answer.
pub(super) fn give_up(call: impl Display, words: impl Display) -> ! {
    end(call, Action::GiveUp(words.to_string()))
}

/// The library has found the program wrong, in that `function`.
pub(super) fn fail(function: &str, words: &dyn Display) -> ! {
    report_fault(format_args!("{function}{}", line()), words)
}

/// Keeps from the program's handler an error that is no fault of the program's.
pub(crate) fn review(function: &str, error: &Details) {
    let is_joining = function.starts_with("MPI_Init") && error.ends_job;
    if error.code == ERR_PROC_ABORTED {
        // The checker learns of that rank's end by itself.
        await_end()
    } else if is_joining
        || [ERR_UNSUPPORTED_OPERATION, ERR_INTERN, ERR_NO_MEM].contains(&error.code)
    {
        give_up(format_args!("{function}{}", line()), &error.text)
    }
}

/// `MPI_Wtime`, which must be the same whenever a run is repeated.
pub(crate) fn seconds() -> f64 {
    memory::around(|| ask(format_args!("MPI_Wtime{}", line()), Action::Clock).seconds)
}
