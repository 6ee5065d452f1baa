//! Ending every process that a job has started, however it has tried to get away.
//!
//! On Linux an orphan becomes a child of ours. So it is enough to kill our children until there
//! are none, and a child's id cannot pass to another process before we have reaped it. Other
//! systems have no such thing, and there only the ranks themselves are ended.

use std::io;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

#[cfg(target_os = "linux")]
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

#[cfg(target_os = "linux")]
pub(super) fn children() -> Vec<Pid> {
    let me = std::process::id() as i32;
    // A process that cannot be read has just ended.
    let everyone = procfs::process::all_processes().into_iter().flatten().flatten();
    let stats = everyone.filter_map(|process| process.stat().ok());
    stats.filter(|stat| stat.ppid == me).filter_map(|stat| Pid::from_raw(stat.pid)).collect()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn children() -> Vec<Pid> {
    Vec::new()
}

/// Kills and reaps these children. Returns whether there was any that we may kill.
pub(super) fn kill(children: impl IntoIterator<Item = Pid>) -> bool {
    let killed: Vec<_> =
        children.into_iter().filter(|&child| kill_process(child, Signal::KILL).is_ok()).collect();
    for &child in &killed {
        // If a signal cuts this short, the next round finds the child again.
        let _ = waitpid(Some(child), WaitOptions::empty());
    }
    !killed.is_empty()
}

/// `spared` are children that this process had before it ran our code, as after a shell's `exec`.
pub(super) fn kill_all_but(spared: &[Pid]) {
    while kill(children().into_iter().filter(|child| !spared.contains(child))) {}
}
