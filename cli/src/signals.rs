//! The signals that a command acts on.

use std::io;
use std::sync::Arc;

use convoke_farm::internals::Notice;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, raise};

/// Under `nohup` a hang-up is to change nothing, and the same goes for Ctrl-Z where that is ignored.
#[cfg(target_os = "linux")]
fn is_ignored(signal: i32) -> bool {
    let status = procfs::process::Process::myself().and_then(|me| me.status());
    status.is_ok_and(|status| status.sigign >> (signal - 1) & 1 == 1)
}

#[cfg(not(target_os = "linux"))]
fn is_ignored(_: i32) -> bool {
    false
}

/// Calls `act` on a thread of its own, with each of the `signals` that comes.
fn on(signals: Vec<i32>, act: impl FnMut(i32) + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new(signals)?;
    std::thread::Builder::new().spawn(move || signals.forever().for_each(act)).map(drop)
}

/// Calls `act` with the first that asks the command to end.
pub(crate) fn on_interrupt(act: impl FnOnce(i32) + Send + 'static) -> io::Result<()> {
    let (hangup, mut act) = ((!is_ignored(SIGHUP)).then_some(SIGHUP), Some(act));
    let signals = [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup).collect();
    on(signals, move |signal| act.take().into_iter().for_each(|act| act(signal)))
}

/// Gives the first of those.
pub(crate) fn interrupt() -> io::Result<impl Future<Output = i32>> {
    let (tell, told) = tokio::sync::oneshot::channel();
    on_interrupt(move |signal| _ = tell.send(signal))?;
    Ok(async { told.await.unwrap_or(SIGTERM) })
}

/// Calls `act` with each that is meant for the user's programs.
pub(crate) fn on_notice(mut act: impl FnMut(Notice) + Send + 'static) -> io::Result<()> {
    let number = |notice: &Notice| notice.signal().as_raw();
    on(Notice::ALL.iter().map(number).collect(), move |signal| {
        Notice::ALL.into_iter().filter(|notice| number(notice) == signal).for_each(&mut act);
    })
}

/// At Ctrl-Z, calls `suspend(true)` and stops this process. When that goes on, calls `suspend(false)`.
pub(crate) fn on_suspension(mut suspend: impl FnMut(bool) + Send + 'static) -> io::Result<()> {
    on(Vec::from_iter((!is_ignored(SIGTSTP)).then_some(SIGTSTP)), move |_| {
        suspend(true);
        let _ = raise(SIGSTOP);
        suspend(false);
    })
}

/// A write past `ulimit -f` is then an error that can be told. Children do not inherit that.
pub(crate) fn survive_file_limit() {
    // It fails only for a signal that cannot be caught.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
}

/// A shell leaves its loop or script only if the signal is what ended its child.
pub(crate) fn die_of(signal: i32) -> ! {
    let _ = emulate_default_handler(signal);
    std::process::exit(128 + signal)
}
