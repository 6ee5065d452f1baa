//! The signals that ask a command to end.

use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// Under `nohup` a hang-up is to change nothing.
#[cfg(target_os = "linux")]
fn ignores_hangups() -> bool {
    let status = procfs::process::Process::myself().and_then(|me| me.status());
    status.is_ok_and(|status| status.sigign >> (SIGHUP - 1) & 1 == 1)
}

#[cfg(not(target_os = "linux"))]
fn ignores_hangups() -> bool {
    false
}

/// Calls `act` on a thread of its own, with the first that comes.
pub(crate) fn on_signal(act: impl FnOnce(i32) + Send + 'static) -> io::Result<()> {
    let hangup = (!ignores_hangups()).then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup))?;
    std::thread::Builder::new().spawn(move || signals.forever().next().map(act)).map(drop)
}

/// Gives the first that comes.
pub(crate) fn signal() -> io::Result<impl Future<Output = i32>> {
    let (tell, told) = tokio::sync::oneshot::channel();
    on_signal(move |signal| _ = tell.send(signal))?;
    Ok(async { told.await.unwrap_or(SIGTERM) })
}

/// A shell leaves its loop or script only if the signal is what ended its child.
pub(crate) fn die_of(signal: i32) -> ! {
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}
