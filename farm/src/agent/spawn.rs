//! From a task's words to a process, with a shell only if they need one.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::{Child, Command};

use super::group::{Group, Watchdog};
use crate::protocol::{Launch, Terms};
use crate::shell::{is_builtin, script};
use crate::task::Form;

const SH: &str = "/bin/sh";

/// This host's shell of that name, or else its login shell.
pub(super) fn find_shell(wanted: &OsStr) -> OsString {
    let (name, login) = (Path::new(wanted).file_name(), std::env::var_os("SHELL"));
    let mut shells = [Some(wanted), name, login.as_deref()].into_iter().flatten();
    shells.find_map(|shell| which::which(shell).ok()).map_or(SH.into(), Into::into)
}

/// Whether bash's `export -f` has shared a function of that name.
fn is_function(name: &OsStr, terms: &Terms) -> bool {
    let variable = OsString::from_iter(["BASH_FUNC_".as_ref(), name, "%%".as_ref()]);
    terms.env.iter().any(|(name, _)| *name == variable) || std::env::var_os(variable).is_some()
}

pub(super) fn spawn(
    launch: &Launch,
    terms: &Terms,
    input: Option<&PipeReader>,
    watchdog: &Arc<Watchdog>,
) -> io::Result<(Child, Group)> {
    let start = |program: &OsStr, arguments: &[OsString], values: &[(OsString, OsString)]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&terms.directory);
        let env = terms.env.iter().chain(&launch.env).chain(values);
        command.envs(env.map(|(name, value)| (name, value)));
        command
            .stdin(input.map(PipeReader::try_clone).transpose()?.map_or(Stdio::null(), Into::into));
        Group::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()), watchdog)
    };
    // Without the blank a text might pass for options, and not every shell knows `--`.
    let read_by = |shell: &OsStr, text: &OsStr, values: &[_]| {
        start(shell, &["-c".into(), OsString::from_iter([" ".as_ref(), text])], values)
    };
    let run_by = |shell: &OsStr| {
        let (text, values) = script(&launch.words);
        read_by(shell, text.as_ref(), &values)
    };
    let (first, arguments) = launch.words.split_first().ok_or(io::Error::other("it is empty"))?;
    match launch.form {
        Form::Script => read_by(&terms.shell, first, &[]),
        Form::Command if is_builtin(&launch.words) || is_function(first, terms) => {
            run_by(&terms.shell)
        }
        // A shell would know it as a builtin or a script with no `#!`, or else say what is wrong.
        Form::Command => start(first, arguments, &[]).or_else(|_| run_by(&terms.shell)),
        Form::Program => start(first, arguments, &[]).or_else(|_| run_by(SH.as_ref())),
    }
}
