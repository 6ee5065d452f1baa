//! The lines of a task file or of a list of arguments, as they come.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::table::printable;

/// Linux passes no longer argument to a program.
const LONGEST: usize = (128 << 10) - 1;

pub(super) struct Lines {
    reader: Box<dyn BufRead + Send>,
    name: String,
    number: u64,
    end: u8,
    pub(super) keeps_blanks: bool,
}

impl Lines {
    /// `-` is the standard input. With `null`, a NUL byte ends each, and all else is kept as it is.
    pub(super) fn open(path: &OsStr, null: bool) -> Result<Self> {
        let (reader, name): (Box<dyn Read + Send>, _) = match path == "-" {
            true => {
                if io::stdin().is_terminal() {
                    convoke_runtime::warn(
                        "reading the terminal until Ctrl-D; arguments can follow :::",
                    );
                }
                (Box::new(io::stdin()), "standard input".into())
            }
            false => {
                let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
                (Box::new(file), printable(path.as_encoded_bytes()))
            }
        };
        let end = if null { 0 } else { b'\n' };
        Ok(Self {
            reader: Box::new(BufReader::new(reader)),
            name,
            number: 0,
            end,
            keeps_blanks: null,
        })
    }

    /// The file and line of the last one, for an error.
    pub(super) fn place(&self) -> String {
        format!("{}:{}", self.name, self.number)
    }

    /// Only where a byte-order mark may begin: the decoder waits for three bytes, and a first line may have two.
    fn decode(&mut self) -> io::Result<()> {
        if self.end != 0 && matches!(self.reader.fill_buf()?, [0xef | 0xfe | 0xff, ..]) {
            let raw = std::mem::replace(&mut self.reader, Box::new(io::empty()));
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(raw);
            self.reader = Box::new(BufReader::new(text));
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            let mut line = Vec::new();
            self.number += 1;
            if self.number == 1 {
                self.decode()?;
            }
            if (&mut self.reader).take(LONGEST as u64 + 2).read_until(self.end, &mut line)? == 0 {
                return Ok(None);
            }
            line.pop_if(|last| *last == self.end);
            line.pop_if(|last| *last == b'\r' && self.end != 0);
            ensure!(line.len() <= LONGEST, "a line must be shorter than 128 KiB");
            ensure!(!line.contains(&0), "it has a NUL byte; if that ends each argument, give -0");
            ensure!(
                self.end == 0 || !line.contains(&b'\r'),
                "it has a lone CR: save it with LF or CRLF line ends"
            );
            if self.keeps_blanks || !line.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
    }
}

impl Iterator for Lines {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().with_context(|| self.place()).transpose()
    }
}
