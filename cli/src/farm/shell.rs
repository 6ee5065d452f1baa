//! Which shell a user means, by GNU parallel's rule: the one in which the command was typed.

use std::ffi::OsString;

/// The nearest among this process's ancestors, or else the login shell.
pub(super) fn users_shell() -> OsString {
    let login = || std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
    nearest().or_else(login).unwrap_or_else(|| "/bin/sh".into())
}

#[cfg(target_os = "linux")]
fn nearest() -> Option<OsString> {
    use procfs::process::Process;

    const SHELLS: [&str; 13] = [
        "ash", "bash", "csh", "dash", "fish", "ksh", "ksh93", "lksh", "mksh", "sh", "tcsh", "yash",
        "zsh",
    ];
    let parent = |child: &Process| Process::new(child.stat().ok()?.ppid).ok();
    std::iter::successors(parent(&Process::myself().ok()?), parent).find_map(|ancestor| {
        let words = ancestor.cmdline().ok()?;
        // A login shell has a dash before its name.
        let program = words.first()?.trim_start_matches('-');
        let name = program.rsplit('/').next().filter(|name| SHELLS.contains(name))?;
        Some(if program.starts_with('/') { program } else { name }.into())
    })
}

#[cfg(not(target_os = "linux"))]
fn nearest() -> Option<OsString> {
    None
}
