//! Printing each task's output in one piece.

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use anyhow::{Context, Result};
use convoke_farm::Outcome;

use super::backlog::Backlog;
use super::progress::Progress;

const UNPRINTABLE: &str = "cannot print a task's output";

pub(super) struct Printer {
    progress: Progress,
    backlog: Option<Backlog>,
}

/// With a `tag`, each line gets that, and the last one an end.
fn copy(from: &mut impl BufRead, to: impl Write, tag: Option<&str>) -> io::Result<()> {
    let (mut to, mut is_midway) = (BufWriter::new(to), false);
    while let bytes @ [_, ..] = from.fill_buf()? {
        for line in bytes.split_inclusive(|&byte| byte == b'\n' && tag.is_some()) {
            to.write_all(tag.filter(|_| !is_midway).unwrap_or("").as_bytes())?;
            to.write_all(line)?;
            is_midway = !line.ends_with(b"\n");
        }
        let len = bytes.len();
        from.consume(len);
    }
    to.write_all(if is_midway && tag.is_some() { b"\n" } else { b"" })?;
    to.flush()
}

impl Printer {
    pub(super) fn new(keeps_order: bool, progress: Progress) -> Result<Self> {
        let backlog = keeps_order.then(Backlog::new).transpose();
        Ok(Self {
            progress,
            backlog: backlog.context("cannot make a temporary file for --keep-order")?,
        })
    }

    /// Each task's `receipt` is handed to `deliver` once its output has been printed, now or in a later call.
    pub(super) fn print(
        &mut self,
        outcome: &mut Outcome,
        tag: Option<&str>,
        complaint: &str,
        receipt: &str,
        mut deliver: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (mut out, mut error) =
            (BufReader::new(&mut outcome.stdout), BufReader::new(&mut outcome.stderr));
        let is_silent = out.fill_buf()?.is_empty() && error.fill_buf()?.is_empty();
        let mut write = |part, to: &mut dyn Write| match part {
            0 => copy(&mut out, to, tag),
            1 => copy(&mut error, &mut *to, tag).and_then(|()| to.write_all(complaint.as_bytes())),
            _ => to.write_all(if is_silent { b"" } else { receipt.as_bytes() }),
        };
        if let Some(backlog) = self.backlog.as_mut().filter(|b| b.holds_back(outcome.id.0)) {
            let kept = backlog.keep(outcome.id.0, |part, mut file| write(part, &mut file));
            kept.context("cannot keep an output in a temporary file")?;
            return if is_silent { deliver(receipt) } else { Ok(()) };
        }
        if !is_silent || !complaint.is_empty() {
            self.progress
                .aside(|| write(0, &mut io::stdout()).and_then(|()| write(1, &mut io::stderr())))
                .context(UNPRINTABLE)?;
        }
        deliver(receipt)?;
        let Some(backlog) = &mut self.backlog else { return Ok(()) };
        while let Some([mut out, mut error, receipt]) = backlog.advance()? {
            self.progress
                .aside(|| {
                    copy(&mut out, io::stdout(), None)?;
                    copy(&mut error, io::stderr(), None)
                })
                .context(UNPRINTABLE)?;
            deliver(&io::read_to_string(receipt)?)?;
        }
        Ok(())
    }
}
