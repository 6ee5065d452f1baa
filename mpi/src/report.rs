//! What the library says on standard error, with the program's source line, and how it ends the job.

#![allow(
    unsafe_code,
    reason = "it asks the loader about addresses, and ends the process as C does"
)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use convoke_runtime::warn;

use crate::rank;
use crate::sync::lock;

/// Time for other ranks that have found the same fault to look up their lines, before this one's exit ends the job.
const REPORT_TIME: Duration = Duration::from_millis(400);

/// Where the file that holds this code is loaded.
pub(crate) fn file_of(code: usize) -> Option<usize> {
    let (code, mut info) = (ptr::without_provenance(code), MaybeUninit::uninit());
    // SAFETY: `dladdr` takes any address, and fills in the rest unless it returns 0.
    unsafe {
        (libc::dladdr(code, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase.addr())
    }
}

/// "FILE:LINE" for the call that this thread is in, if its caller has debug information. So the error of a request gives
/// the line of the wait or test, and not of the call that started it.
pub(crate) fn line() -> Option<String> {
    /// For each address that has been on the stack: whether it is the library's, and if it has called that, its line.
    static IS_OWN: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());
    static LINES: Mutex<BTreeMap<usize, Option<String>>> = Mutex::new(BTreeMap::new());
    let (mut has_entered, mut line) = (false, None);
    backtrace::trace(|frame| {
        let address = frame.ip().addr();
        let is_own = || file_of(address) == file_of((file_of as *const c_void).addr());
        let is_own = *lock(&IS_OWN).entry(address).or_insert_with(is_own);
        has_entered |= is_own;
        if has_entered && !is_own {
            line = lock(&LINES).entry(address).or_insert_with(|| line_before(address)).clone();
        }
        is_own || !has_entered
    });
    line
}

/// Where that is loaded.
pub(crate) fn executable() -> usize {
    // SAFETY: it takes any number.
    let headers = unsafe { libc::getauxval(libc::AT_PHDR) } as usize;
    file_of(headers).unwrap_or(0)
}

/// "FILE:LINE" for the instruction that ends at this address.
pub(crate) fn line_before(code: usize) -> Option<String> {
    let mut line = None;
    backtrace::resolve(ptr::without_provenance_mut(code), |symbol| {
        if let (Some(file), Some(number), None) = (symbol.filename(), symbol.lineno(), &line) {
            line = Some(format!("{}:{number}", file.display()));
        }
    });
    line
}

fn say(call: &str, words: impl Display) {
    let rank = rank::joined().map(|rank| format!("rank {}: ", rank.job.rank())).unwrap_or_default();
    let is_in_call = rank::joined().is_none_or(|rank| !rank.driver.is_standing_in());
    let line = is_in_call.then(line).flatten().map(|line| format!(", at {line}"));
    warn(format_args!("{rank}{call}{}: {words}", line.unwrap_or_default()));
}

/// Says it only for the first of its `kind`.
#[cold]
pub(crate) fn warning(kind: &'static str, words: impl Display) {
    static SAID: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let said = &mut *lock(&SAID);
    if !said.contains(&kind) {
        said.push(kind);
        say("warning", words);
    }
}

/// Takes a call's name and the words, and ends the job.
type Failing = fn(&str, &dyn Display) -> !;

static DIVERSION: OnceLock<Failing> = OnceLock::new();

/// From now on `fail` takes the place of [`end_job`].
pub(crate) fn divert_to(fail: Failing) {
    DIVERSION.get_or_init(|| fail);
}

/// `others_may_know` if other ranks are likely to have something to say too.
#[cold]
pub(crate) fn end_job(call: &str, words: impl Display, status: u8, others_may_know: bool) -> ! {
    if let Some(fail) = DIVERSION.get() {
        fail(call, &words);
    }
    // SAFETY: null stands for every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
    say(call, words);
    if others_may_know && rank::joined().is_some_and(|rank| rank.job.size() > 1) {
        std::thread::sleep(REPORT_TIME);
    }
    rank::defer_to_failed_peer();
    // SAFETY: it always can be called. The program's exit handlers are not run, since they may call MPI.
    unsafe { libc::_exit(status.into()) }
}
