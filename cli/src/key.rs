//! Key files: 64 hexadecimal digits on one line.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use convoke::variables::key_text;
use convoke_core::Key;

/// Far more than a key and any white space around it.
const LONGEST_FILE: u64 = 4096;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The file to make, which only you can read. It must not exist [default: standard output]
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    key_file: Option<PathBuf>,
}

pub(crate) fn generate(arguments: Arguments) -> Result<()> {
    let line = key_text(&convoke_runtime::fresh_key()?) + "\n";
    let Some(path) = arguments.file.or(arguments.key_file) else {
        return io::stdout().write_all(line.as_bytes()).context("cannot write the key");
    };
    let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
    // An empty file would keep the next try from making one.
    let write = |mut file: File| {
        file.write_all(line.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path))
    };
    file.and_then(write).with_context(|| format!("cannot make the key file {path:?}"))
}

pub(crate) fn read(path: &Path) -> Result<Key> {
    let read = || {
        let text = io::read_to_string(File::open(path)?.take(LONGEST_FILE))?;
        Key::parse(&text).context("a key is 64 hexadecimal digits")
    };
    read().with_context(|| {
        format!("cannot read a key, as `convoke keygen` makes them, from {path:?}")
    })
}
