//! `convoke farm`.
//!
//! | file | job |
//! |---|---|
//! | `arguments`, `shell` | the command line, and the shell in which it was typed |
//! | `source`, `lists`, `lines`, `template`, `script` | from a task file, or a command and its arguments, to tasks |
//! | `feeder` | submits them, on a thread of its own, since its input may block |
//! | `collector`, `output`, `backlog` | takes the outcomes; prints their output; keeps what must wait its turn |
//! | `joblog`, `progress` | what has been done: for a later run, and for the user |
//!
//! SIGINT, SIGTERM, SIGQUIT and SIGHUP end every task, and then the farm. SIGUSR1, SIGUSR2 and SIGURG are ignored. The
//! farm exits with 141 if the reader of its output has closed the pipe.

mod arguments;
mod backlog;
mod collector;
mod feeder;
mod joblog;
mod lines;
mod lists;
mod output;
mod progress;
mod script;
mod shell;
mod source;
mod template;

use std::io::{self, Write};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use convoke_farm::Farm;

pub(crate) use self::arguments::Arguments;
use self::collector::{Collector, Note};
use self::feeder::{Feeder, Options};
use self::joblog::{Done, Joblog};
use self::output::Printer;
use self::progress::Progress;
use self::source::{Item, Source};
use crate::signals;

/// How many outcomes may wait for a slow reader of the output, before no more tasks start.
const UNPRINTED: usize = 64;
/// How long the last output and the summary may take after a signal.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(crate) fn run(arguments: Arguments) -> Result<u8> {
    let (source, settings) = (Source::open(&arguments)?, arguments.settings()?);
    let options = Options::new(&arguments, source.width)?;
    if arguments.dry_run {
        let resumed = arguments.joblog.as_deref().filter(|_| arguments.resume);
        return dry_run(source, resumed.map(Done::read).transpose()?.unwrap_or_default());
    }
    let (mut joblog, done) = arguments.joblog.as_deref().map(Joblog::open).transpose()?.unzip();
    let done = done.filter(|_| arguments.resume).unwrap_or_default();
    let farm = Arc::new(Farm::open(settings)?);
    joblog.iter_mut().try_for_each(|joblog| joblog.begin(arguments.resume))?;

    let slots: usize = farm.hosts().iter().map(|host| host.slots as usize).sum();
    let ((notes, noted), signal) =
        (mpsc::sync_channel(slots + UNPRINTED), Arc::new(OnceLock::new()));
    signals::on_interrupt({
        let (farm, notes, signal) = (farm.clone(), notes.clone(), signal.clone());
        move |number| {
            signal.get_or_init(|| number);
            farm.abort();
            let _ = notes.try_send(Note::Interrupted);
            thread::sleep(LAST_WORDS);
            signals::die_of(number)
        }
    })?;
    // A batch system may send them to every process of a job.
    signals::on_notice(drop)?;
    let suspended = farm.clone();
    signals::on_suspension(move |is_suspended| suspended.suspend(is_suspended))?;
    let progress = Progress::start(&farm, source.len, arguments.quiet)?;
    let printer = Printer::new(arguments.keep_order, progress.clone())?;
    let feeder = Feeder { farm: farm.clone(), done, notes, progress: progress.clone(), options };
    thread::Builder::new().spawn(move || feeder.feed(source))?;

    let collector = Collector {
        farm: &farm,
        halt: arguments.halt(),
        signal: &signal,
        printer,
        joblog: joblog.as_mut(),
        progress: progress.clone(),
    };
    let collected = collector.collect(&noted);
    farm.abort();
    let closed = joblog.map_or(Ok(()), Joblog::close);
    progress.finish(&farm, arguments.json);
    signal.get().inspect(|&&signal| signals::die_of(signal));
    collected.and_then(|failures| closed.map(|()| u8::from(failures > 0)))
}

fn dry_run(source: Source, mut done: Done) -> Result<u8> {
    let mut out = io::BufWriter::new(io::stdout());
    for item in source.items {
        match item? {
            Item::Job(job) if done.take(&job.text) => {}
            Item::Job(job) => out.write_all(&[&job.text[..], b"\n"].concat())?,
            Item::Wait => out.write_all(b"wait\n")?,
        }
    }
    Ok(out.flush().map(|()| 0)?)
}
