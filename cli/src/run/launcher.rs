//! The process that the user started. It waits for the supervisor, and passes on an interrupt.

use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use super::{Arguments, descendants, exit_code, runtime};

/// Runs the job, and returns the status to exit with.
pub(crate) fn launch(arguments: &Arguments) -> Result<u8> {
    descendants::adopt_orphans()?;
    let strangers = descendants::children();
    let (status, interrupt) = runtime()?.block_on(async {
        let (mut sigint, mut sigterm) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut supervisor = Command::new(std::env::current_exe()?)
            .args(["supervise", &std::process::id().to_string()])
            .args(arguments.words())
            // So that it outlives a signal to the whole job's group.
            .process_group(0)
            .spawn()
            .context("cannot start the supervisor")?;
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
            eprintln!("convoke: the supervisor ended with {status}, so the ranks have been killed");
        }
    }
    if let Some(signal) = interrupt {
        // A shell leaves its loop or script only if the signal is what ended its child.
        signal_hook::low_level::emulate_default_handler(signal.as_raw())?;
    }
    Ok(exit_code(status))
}
