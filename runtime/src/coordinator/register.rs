//! The addresses of a job that can be rejoined, which hold for as long as that runs.
//!
//! Its file has the notices that the ranks are told: one for each rank, and a `Go` with the job's size.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use convoke_core::internals::{Listener, Notice};
use convoke_core::{Error, Rank, Result};

use crate::system_error;

const FOREIGN: Error = Error::Usage(
    "the roster's file is not that of a job of this size: name another, or delete it to start a new job",
);

pub(super) struct Entry {
    pub(super) job: u64,
    pub(super) listeners: Vec<Listener>,
    /// The same, as notices.
    pub(super) list: Arc<[u8]>,
}

impl Entry {
    pub(super) fn new(job: u64, listeners: Vec<Listener>) -> Self {
        let notice = |(&listener, rank)| Notice::Listens { rank: Some(Rank(rank)), listener };
        let list = listeners.iter().zip(0..).map(notice).flat_map(Notice::to_bytes).collect();
        Self { job, listeners, list }
    }

    fn parse(bytes: &[u8], size: u32) -> Option<Self> {
        let ([list @ .., last], []) = bytes.as_chunks() else { return None };
        let listener = |(bytes, place)| match Notice::from_bytes(bytes)? {
            Notice::Listens { rank, listener } if rank == Some(Rank(place)) => Some(listener),
            _ => None,
        };
        let listeners: Vec<_> = list.iter().zip(0..).map(listener).collect::<Option<_>>()?;
        match Notice::from_bytes(last)? {
            Notice::Go { job, rank } if rank.0 == size && listeners.len() == size as usize => {
                Some(Self::new(job, listeners))
            }
            _ => None,
        }
    }

    /// The one of the `ranks` that was at this address. A PC takes up its old port once it is told that.
    pub(super) fn find(&self, ranks: impl Iterator<Item = u32>, new: &Listener) -> Option<Rank> {
        let fits = |old: &Listener| match new.backlog {
            true => old.backlog && old.address.ip() == new.address.ip(),
            false => old == new,
        };
        let mut found = ranks.filter(|&rank| self.listeners.get(rank as usize).is_some_and(fits));
        found.next().filter(|_| found.next().is_none()).map(Rank)
    }
}

#[derive(Default)]
pub(super) struct Register {
    pub(super) entry: Option<Entry>,
    file: Option<File>,
}

impl Register {
    /// The file is made at once, so that a bad path is an error before the job starts.
    pub(super) fn open(path: &Path, size: u32) -> Result<Self> {
        let failed = system_error("open the roster's file");
        let mut options = OpenOptions::new();
        let file = options.read(true).append(true).create(true).open(path).map_err(&failed)?;
        let (mut bytes, most) = (Vec::new(), (u64::from(size) + 2) * Notice::LEN as u64);
        (&file).take(most).read_to_end(&mut bytes).map_err(&failed)?;
        let entry = (!bytes.is_empty()).then(|| Entry::parse(&bytes, size).ok_or(FOREIGN));
        Ok(Self { entry: entry.transpose()?, file: Some(file) })
    }

    pub(super) fn record(&mut self, entry: Entry) -> io::Result<()> {
        let Entry { job, listeners, list } = self.entry.insert(entry);
        let last = Notice::Go { job: *job, rank: Rank(listeners.len() as u32) }.to_bytes();
        let Some(mut file) = self.file.take() else { return Ok(()) };
        file.write_all(&[list, &last[..]].concat())?;
        file.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A coordinator that is upgraded reads the file that it has left.
    #[test]
    fn the_file_is_pinned() {
        let listens = [
            &[1, 1, 0, 0, 0, 0][..],
            &[0; 10],
            &[255, 255, 192, 0, 2, 1],
            &[0xe8, 0x1c, 1, 1, 0],
            &[0; 5],
        ];
        let go = [&[2][..], &[7, 0, 0, 0, 0, 0, 0, 0], &[1, 0, 0, 0], &[0; 19]];
        let entry = Entry::parse(&[listens.concat(), go.concat()].concat(), 1).unwrap();
        let address = "192.0.2.1:7400".parse().unwrap();
        let listener = Listener { address, backlog: true, streams: true, datagrams: false };
        assert_eq!(
            (entry.job, entry.listeners, &*entry.list),
            (7, vec![listener], &*listens.concat())
        );
    }
}
