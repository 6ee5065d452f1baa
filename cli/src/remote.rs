//! The options that say which hosts there are, and how to reach them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use convoke::variables::parse_time_limit;
use convoke_farm::{Host, Settings};

#[derive(Args, Default)]
pub(crate) struct Reach {
    /// A file with a host on each line: host, host:4, user@host slots=4, n[01-04], ssh -p 2222 host, host port=7402 for an agent, or : for this machine
    #[arg(long, value_name = "FILE")]
    pub(crate) hosts: Option<PathBuf>,
    /// What to run in place of ssh. It is given a host and a command [default: ssh -T -oBatchMode=yes]
    #[arg(long, value_name = "COMMAND", requires = "hosts")]
    ssh: Option<String>,
}

/// What commands find on a host.
#[derive(Args, Default)]
pub(crate) struct RemoteEnvironment {
    /// The directory to start in, which is made if it is missing. Over ssh a relative one is in your home [default: this one]
    #[arg(long, value_name = "DIR")]
    pub(crate) workdir: Option<PathBuf>,
    /// Pass on this variable or exported function from here, or set the variable
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    pub(crate) env: Vec<(OsString, OsString)>,
}

pub(crate) fn variable(text: &str) -> Result<(OsString, OsString), &'static str> {
    match text.split_once('=') {
        Some(("", _)) => Err("a variable needs a name"),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => {
            // The second is how bash's `export -f` shares a function.
            let mut names = [text.into(), format!("BASH_FUNC_{text}%%")].into_iter();
            let set = |name: String| std::env::var_os(&name).map(|value| (name.into(), value));
            names.find_map(set).ok_or("it is not set here")
        }
    }
}

impl Reach {
    pub(crate) fn settings(
        &self,
        key_file: Option<&Path>,
        liveness: Option<&str>,
    ) -> Result<Settings> {
        let mut settings = self.settings_but_hosts(key_file, liveness)?;
        settings.hosts = self.hosts.as_ref().map(Host::read_file).transpose()?.unwrap_or_default();
        Ok(settings)
    }

    pub(crate) fn settings_but_hosts(
        &self,
        key_file: Option<&Path>,
        liveness: Option<&str>,
    ) -> Result<Settings> {
        let mut settings = Settings::default();
        if let Some(ssh) = &self.ssh {
            let words =
                shlex::split(ssh).context("the --ssh command has a quote that is not closed")?;
            settings.ssh = words.into_iter().map(OsString::from).collect();
        }
        settings.key = key_file.map(crate::key::read).transpose()?;
        settings.command = Some(std::env::current_exe()?);
        settings.liveness = liveness.and_then(parse_time_limit).unwrap_or(settings.liveness);
        Ok(settings)
    }
}

impl RemoteEnvironment {
    /// Hosts that are given their files need not have the directory either.
    pub(crate) fn apply(&self, settings: &mut Settings, copies_files: bool) {
        (settings.workdir, settings.env) = (self.workdir.clone(), self.env.clone());
        settings.makes_workdir = copies_files || self.workdir.is_some();
    }
}
