//! Printing each task's output in one piece.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use convoke::farm::{Outcome, TaskId};

use super::progress::Progress;

pub(super) struct Printer {
    progress: Progress,
    backlog: Option<Backlog>,
}

/// The outputs that wait for an earlier task, one after another in a temporary file.
struct Backlog {
    file: File,
    next: TaskId,
    /// Where each one's standard output starts, where its standard error does, and where that ends.
    waiting: BTreeMap<TaskId, [u64; 3]>,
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
        let file = keeps_order.then(tempfile::tempfile).transpose();
        let file = file.context("cannot make a temporary file for --keep-order")?;
        let backlog = file.map(|file| Backlog { file, next: TaskId(1), waiting: BTreeMap::new() });
        Ok(Self { progress, backlog })
    }

    pub(super) fn print(
        &mut self,
        outcome: &mut Outcome,
        tag: Option<&str>,
        complaint: Option<String>,
    ) -> Result<()> {
        let (mut out, mut error) =
            (BufReader::new(&mut outcome.stdout), BufReader::new(&mut outcome.stderr));
        let complaint = complaint.unwrap_or_default();
        if let Some(Backlog { file, waiting, .. }) =
            self.backlog.as_mut().filter(|b| b.next != outcome.id)
        {
            let mut keep = || {
                let start = file.seek(SeekFrom::End(0))?;
                let middle = copy(&mut out, &*file, tag).and_then(|()| file.stream_position())?;
                copy(&mut error, &*file, tag)?;
                file.write_all(complaint.as_bytes())?;
                io::Result::Ok([start, middle, file.stream_position()?])
            };
            waiting
                .insert(outcome.id, keep().context("cannot keep an output in a temporary file")?);
            return Ok(());
        }
        if !out.fill_buf()?.is_empty() || !error.fill_buf()?.is_empty() || !complaint.is_empty() {
            self.progress.aside(|| {
                copy(&mut out, io::stdout(), tag)?;
                copy(&mut error, io::stderr(), tag)?;
                io::stderr().write_all(complaint.as_bytes())
            })?;
        }
        Ok(self.backlog.iter_mut().try_for_each(|backlog| backlog.advance(&self.progress))?)
    }
}

impl Backlog {
    /// The next one has been printed, so those right behind it follow.
    fn advance(&mut self, progress: &Progress) -> io::Result<()> {
        self.next.0 += 1;
        while let Some([start, middle, end]) = self.waiting.remove(&self.next) {
            self.next.0 += 1;
            self.file.seek(SeekFrom::Start(start))?;
            let part = |len| BufReader::new((&self.file).take(len));
            progress.aside(|| {
                copy(&mut part(middle - start), io::stdout(), None)?;
                copy(&mut part(end - middle), io::stderr(), None)
            })?;
            if self.waiting.is_empty() {
                self.file.set_len(0)?;
            }
        }
        Ok(())
    }
}
