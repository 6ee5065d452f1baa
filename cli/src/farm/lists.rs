//! The lists of arguments after `:::` and its kin, and their combinations. Only the first is read as it is needed.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;
use regex::bytes::Regex;

use super::lines::Lines;

pub(super) type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;
/// One argument from each of some lists.
pub(super) type Row = Vec<Vec<u8>>;

#[derive(Clone)]
pub(super) enum List {
    Words(Vec<OsString>),
    File(OsString),
}

/// A list, and whether it is linked to the one before.
type Linked = (List, bool);

impl List {
    /// In a list that goes with another, a blank line holds a place.
    pub(super) fn open(&self, null: bool, is_paired: bool) -> Result<Stream<Vec<u8>>> {
        Ok(match self {
            Self::Words(words) => {
                Box::new(words.clone().into_iter().map(|word| Ok(word.into_encoded_bytes())))
            }
            Self::File(path) => {
                let mut lines = Lines::open(path, null)?;
                lines.keeps_blanks |= is_paired;
                Box::new(lines)
            }
        })
    }

    /// On macOS `/dev/stdin` and its kin go on where they were, even in a regular file.
    pub(super) fn can_be_read_twice(&self) -> bool {
        let Self::File(path) = self else { return true };
        let (path, is_input) = (Path::new(path), path == "-" || path == "/dev/stdin");
        path.is_file() && !is_input && !path.starts_with("/dev/fd")
    }
}

/// The command, and the lists that follow it.
pub(super) fn split(words: &[OsString]) -> Result<(&[OsString], Vec<Linked>)> {
    let is_mark =
        |word: &OsString| matches!(word.to_str(), Some(":::" | "::::" | ":::+" | "::::+"));
    let (command, rest) = words.split_at(words.iter().position(is_mark).unwrap_or(words.len()));
    let mut lists = Vec::new();
    for group in rest.chunk_by(|_, word| !is_mark(word)) {
        let (mark, words) = (group[0].as_bytes(), &group[1..]);
        let is_linked = mark.ends_with(b"+");
        match words {
            _ if !mark.starts_with(b"::::") => lists.push((List::Words(words.into()), is_linked)),
            [] => bail!("a file must follow ::::"),
            _ => lists.extend(words.iter().map(|file| (List::File(file.clone()), is_linked))),
        }
    }
    Ok((command, lists))
}

/// All lists but the first.
#[derive(Clone)]
pub(super) struct Others {
    /// The rows that go with the first list's arguments one by one, if any list is linked to that.
    linked: Option<Vec<Row>>,
    /// The rows of each further run of linked lists, which ends with its shortest.
    runs: Vec<Vec<Row>>,
    has_arguments: bool,
}

impl Others {
    /// As in GNU parallel, a list that is empty has one empty argument, unless all are empty.
    pub(super) fn read(lists: &[Linked], null: bool) -> Result<Self> {
        let mut others = Self { linked: None, runs: Vec::new(), has_arguments: false };
        for (place, (list, is_linked)) in lists.iter().enumerate() {
            let is_paired = *is_linked || lists.get(place + 1).is_some_and(|next| next.1);
            let mut rows: Vec<_> =
                list.open(null, is_paired)?.map_ok(|one| vec![one]).try_collect()?;
            others.has_arguments |= !rows.is_empty();
            rows.resize(rows.len().max(1), vec![Vec::new()]);
            match (is_linked, others.runs.last_mut().or(others.linked.as_mut())) {
                (false, _) => others.runs.push(rows),
                (true, None) => others.linked = Some(rows),
                (true, Some(run)) => {
                    *run = run
                        .drain(..)
                        .zip(rows)
                        .map(|(left, right)| [left, right].concat())
                        .collect();
                }
            }
        }
        Ok(others)
    }

    /// Every combination with the `first` list, in which the last changes fastest.
    pub(super) fn combine(self, first: &List, null: bool) -> Result<Stream<Row>> {
        let Self { linked, runs, mut has_arguments } = self;
        let mut first = first.open(null, linked.is_some())?.fuse();
        let first = std::iter::from_fn(move || {
            let stands_in = std::mem::take(&mut has_arguments);
            first.next().or(stands_in.then(|| Ok(Vec::new())))
        });
        let linked: Box<dyn Iterator<Item = Row> + Send> = match linked {
            Some(rows) => Box::new(rows.into_iter()),
            None => Box::new(std::iter::repeat(Row::new())),
        };
        let rows = linked.zip(first).map(|(rest, first)| Ok([vec![first?], rest].concat()));
        let combine = move |row| {
            let all = [vec![row]].into_iter().chain(runs.clone()).multi_cartesian_product();
            all.map(|rows| rows.concat())
        };
        Ok(Box::new(rows.map_ok(combine).flatten_ok()))
    }
}

/// Each argument's columns, without the blanks around them.
pub(super) fn columns(row: &Row, separator: &Regex) -> Row {
    row.iter()
        .flat_map(|one| separator.split(one))
        .map(|column| column.trim_ascii().into())
        .collect()
}
