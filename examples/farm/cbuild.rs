//! `cbuild -o PROGRAM FILE... [-- FLAG...]`: compiles C files on many hosts, and links them here.

mod hosts;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use convoke_farm::Task;

/// Compiles each C file in the next free slot, and links once all have succeeded.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    hosts: hosts::Hosts,
    /// The compiler, here and on every host
    #[arg(long, default_value = "cc")]
    cc: OsString,
    /// The program to make
    #[arg(short, default_value = "a.out")]
    output: PathBuf,
    /// The .c files, and the headers that a host may lack
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// For compiling and for linking, such as -O2 -lm
    #[arg(last = true)]
    flags: Vec<OsString>,
}

fn main() -> Result<()> {
    let Arguments { hosts, cc, output, files, flags } = Arguments::parse();
    // No shell reads a name, and after `./` the compiler cannot take it for an option.
    let files = files.iter().map(|file| Path::new(".").join(file));
    let (sources, headers): (Vec<_>, Vec<_>) =
        files.partition(|file| file.extension() == Some("c".as_ref()));
    ensure!(!sources.is_empty(), "none of the files ends in .c");
    let objects: Vec<_> = sources.iter().map(|source| source.with_extension("o")).collect();

    let farm = hosts.open(&hosts.read()?)?;
    for (source, object) in sources.iter().zip(&objects) {
        let words: [&OsStr; _] =
            [&cc, "-c".as_ref(), source.as_ref(), "-o".as_ref(), object.as_ref()];
        let task = Task::new(words.into_iter().chain(flags.iter().map(AsRef::as_ref)));
        farm.submit(headers.iter().fold(task.send(source).fetch(object), Task::send))?;
    }

    // The last one submitted need not be the last to end.
    let mut failures = 0;
    for (mut outcome, source) in farm.wait_all().into_iter().zip(&sources) {
        if !outcome.status.is_success() {
            eprintln!("{source:?} failed on {} ({})", outcome.host, outcome.status);
            failures += 1;
        }
        io::copy(&mut outcome.stdout, &mut io::stdout())?;
        io::copy(&mut outcome.stderr, &mut io::stderr())?;
    }
    farm.finish();
    ensure!(failures == 0, "{failures} of {} files failed, so nothing is linked", sources.len());

    let linked = Command::new(&cc).args(&objects).arg("-o").arg(output).args(flags).status();
    ensure!(linked.with_context(|| format!("cannot start {cc:?}"))?.success(), "linking failed");
    Ok(())
}
