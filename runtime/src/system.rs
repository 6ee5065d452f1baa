//! What the operating system gives: randomness, errors and locks.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, Once};

use convoke_core::{Error, Key, OsError, Result};

/// The same on every Unix.
const ENOMEM: i32 = 12;
const EMFILE: i32 = 24;
const EFBIG: i32 = 27;
/// Linux's, for a thread that cannot be started.
const EAGAIN: i32 = 11;

/// Turns an I/O error into one that says what was being done: "cannot `action`".
pub fn system_error(action: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| {
        let code = error.raw_os_error().unwrap_or(0);
        let error = OsError::new(code, |code, f| match code {
            0 => f.write_str("the system gave no reason"),
            EMFILE if cfg!(unix) => f.write_str("too many open files: raise `ulimit -n`"),
            ENOMEM if cfg!(unix) => {
                f.write_str("there is not enough memory, or `ulimit -v` is too low")
            }
            EFBIG if cfg!(unix) => f.write_str("the file is too large: raise `ulimit -f`"),
            EAGAIN if cfg!(target_os = "linux") => {
                f.write_str("the system has no room for it: see `ulimit -u` and `ulimit -v`")
            }
            _ => write!(f, "{}", io::Error::from_raw_os_error(code)),
        });
        Error::System { action, error }
    }
}

/// Writes a line on the standard error, in one piece. If that is full or closed, there is nobody to tell.
pub fn warn(words: impl Display) {
    let _ = io::stderr().write_all(format!("convoke: {words}\n").as_bytes());
}

/// Looks at why no connection could be accepted, and returns whether one may be waiting all the same. A lack of
/// files is no error, since it may pass. But the caller would only time out, so it is said once.
pub(crate) fn may_have_callers(error: io::Error) -> bool {
    static SAID: Once = Once::new();
    let kind = error.kind();
    if cfg!(unix) && error.raw_os_error() == Some(EMFILE) {
        SAID.call_once(|| warn(system_error("accept a connection")(error)));
    }
    kind != io::ErrorKind::WouldBlock
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| system_error("get random numbers")(error.into()))?;
    Ok(bytes)
}

/// A new random key.
pub fn fresh_key() -> Result<Key> {
    random().map(Key::new)
}

/// A new random [`Config::seed`](convoke_core::transport::Config::seed).
pub fn fresh_seed() -> Result<u64> {
    random().map(u64::from_le_bytes)
}

/// None of the program's code runs under a lock. So poison means a bug of ours, after which nothing can be trusted.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .expect("a thread panicked while it held this lock, so what it guards may be half changed")
}
