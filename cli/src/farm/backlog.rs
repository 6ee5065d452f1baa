//! What waits for an earlier task under `--keep-order`. Behind a slow one that may be all the others, so
//! none of it is in memory.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Take};
use std::os::unix::fs::FileExt;

/// Where each of a task's three parts starts, and where the last one ends.
type Entry = [[u8; 8]; 4];

/// No part starts at 0, so a hole in the index reads as no entry.
const START: u64 = 1;

pub(super) struct Backlog {
    /// The parts, one after another.
    parts: File,
    end: u64,
    /// An entry for each task from the number `first` on.
    index: File,
    first: u64,
    /// The number of the task whose turn it is.
    next: u64,
    waiting: u64,
}

impl Backlog {
    pub(super) fn new() -> io::Result<Self> {
        let (parts, index) = (tempfile::tempfile()?, tempfile::tempfile()?);
        Ok(Self { parts, end: START, index, first: 1, next: 1, waiting: 0 })
    }

    pub(super) fn holds_back(&self, number: u64) -> bool {
        number != self.next
    }

    fn place(&self, number: u64) -> u64 {
        (number - self.first) * size_of::<Entry>() as u64
    }

    /// `write` is called for the parts 0, 1 and 2.
    pub(super) fn keep(
        &mut self,
        number: u64,
        mut write: impl FnMut(usize, &File) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.waiting == 0 {
            self.parts.set_len(0).and(self.index.set_len(0))?;
            (self.end, self.first) = (START, self.next);
        }
        let mut entry: Entry = [self.parts.seek(SeekFrom::Start(self.end))?.to_le_bytes(); 4];
        for part in 0..3 {
            write(part, &self.parts)?;
            self.end = self.parts.stream_position()?;
            entry[part + 1] = self.end.to_le_bytes();
        }
        self.waiting += 1;
        self.index.write_all_at(entry.as_flattened(), self.place(number))
    }

    /// One task has had its turn. Gives the parts of the next, if it waits here, to be read in their order.
    pub(super) fn advance(&mut self) -> io::Result<Option<[BufReader<Take<&File>>; 3]>> {
        self.next += 1;
        let mut entry = Entry::default();
        if self.waiting > 0 {
            self.index.read_exact_at(entry.as_flattened_mut(), self.place(self.next))?;
        }
        let bounds = entry.map(u64::from_le_bytes);
        if bounds[0] < START {
            return Ok(None);
        }
        self.waiting -= 1;
        self.parts.seek(SeekFrom::Start(bounds[0]))?;
        let part =
            |part: usize| BufReader::new((&self.parts).take(bounds[part + 1] - bounds[part]));
        Ok(Some(std::array::from_fn(part)))
    }
}
