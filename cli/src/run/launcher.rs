//! The process that the user started. It waits for the supervisor, and passes on signals.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use super::{descendants, exit_code, relay, runtime};

/// For a supervisor that passes its input on to another host. It may not read the terminal itself, and we
/// may only in the foreground.
fn relay_input() -> io::Result<Stdio> {
    if !io::stdin().is_terminal() {
        return Ok(Stdio::inherit());
    } else if rustix::termios::tcgetpgrp(io::stdin()) != Ok(rustix::process::getpgrp()) {
        return Ok(Stdio::null());
    }
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || io::copy(&mut io::stdin(), &mut writer))?;
    Ok(reader.into())
}

/// Runs the job that these `words` describe to that `supervisor` command, and returns the status to exit with.
pub(crate) fn launch(
    supervisor: &str,
    words: impl IntoIterator<Item = OsString>,
    has_hosts: bool,
) -> Result<u8> {
    descendants::adopt_orphans()?;
    let strangers = descendants::children();
    let (status, interrupt) = runtime()?.block_on(async {
        let (mut sigint, mut sigterm) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut supervisor = Command::new(std::env::current_exe()?)
            .args([supervisor, &std::process::id().to_string()])
            .args(words)
            .stdin(if has_hosts { relay_input()? } else { Stdio::inherit() })
            // So that it outlives a signal to the whole job's group.
            .process_group(0)
            .spawn()
            .context("cannot start the supervisor")?;
        let pid = supervisor.id().and_then(|id| Pid::from_raw(id as i32));
        relay::pass_on(pid.context("the supervisor has no id")?, has_hosts)?;
        let interrupt = tokio::select! {
            biased;
            _ = sigint.recv() => Some(Signal::INT),
            _ = sigterm.recv() => Some(Signal::TERM),
            _ = supervisor.wait() => None,
        };
        if let Some(pid) = supervisor.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process(pid, Signal::TERM)?;
        }
        anyhow::Ok((supervisor.wait().await?, interrupt))
    })?;
    if status.signal().is_some() {
        descendants::kill_all_but(&strangers);
        if interrupt.is_none() {
            convoke_runtime::warn(format_args!(
                "the supervisor ended with {status}, so the ranks have been killed"
            ));
        }
    }
    if let Some(signal) = interrupt {
        crate::signals::die_of(signal.as_raw());
    }
    Ok(exit_code(status))
}
