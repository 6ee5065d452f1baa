//! The options that say where a farm's tasks run.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use convoke_farm::{Farm, Host, Key, Settings};

#[derive(Args)]
pub(crate) struct Hosts {
    /// A file with a host on each line [default: this machine]
    #[arg(long, value_name = "FILE")]
    hosts: Option<PathBuf>,
    /// The key of the resident agents among them
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl Hosts {
    pub(crate) fn read(&self) -> Result<Vec<Host>> {
        Ok(self.hosts.as_ref().map_or(Ok(vec![Host::HERE]), Host::read_file)?)
    }

    /// Those that cannot be reached are reported, and left out.
    pub(crate) fn open(&self, hosts: &[Host]) -> Result<Farm> {
        let mut settings = Settings::default();
        settings.hosts = hosts.into();
        // Tasks bring their files, so a host need not have this directory.
        settings.makes_workdir = true;
        if let Some(file) = &self.key_file {
            let text = fs::read_to_string(file).with_context(|| format!("cannot read {file:?}"))?;
            settings.key = Some(Key::parse(&text).with_context(|| format!("{file:?} is no key"))?);
        }
        let farm = Farm::open(settings)?;
        for tally in farm.hosts() {
            tally.trouble.inspect(|trouble| eprintln!("{} is left out: {trouble}", tally.host));
        }
        Ok(farm)
    }
}
