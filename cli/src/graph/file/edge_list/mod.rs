//! An edge on each line: `A B [WEIGHT]`, or a table with more columns.
//!
//! Text is cut into [`rows`], the first of which may be a [`header`] that says what the [`columns`]
//! mean. Where nodes have [`names`], a header looks much like an edge. KONECT's files are such lists, with
//! a time in a fourth column and their kind in a first comment.
//!
//! A weight may be written `3`, `0.5`, `0,5`, `5e-1`, or as networkx's `{'weight': 3}`. One such as `1,250` is refused,
//! unless another weight shows that the mark is a decimal separator. A word among numbered nodes is refused as a
//! probable typo. Names are compared exactly, with a warning if two differ only in case, Unicode form or a final stop.

mod columns;
mod counts;
mod header;
mod names;
mod rows;

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::columns::Columns;
use self::counts::Counts;
use self::rows::Row;
use super::builder::Builder;
use super::number::{self, DecimalMarks};
use crate::graph::quote;

/// How many rows show what kind of list it is. Titles and a header must be among them.
const SAMPLE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Any,
    Names,
    Konect,
}

pub(super) fn read(text: &str, dialect: Dialect) -> Result<Builder> {
    let konect = konect_kind(text)?;
    let is_konect = konect.is_some() || dialect == Dialect::Konect;
    let sample = rows::split(text).take(2 * SAMPLE).collect::<Result<Vec<_>>>()?;
    let (mut columns, top) = if dialect == Dialect::Names || names::prevail(&sample) {
        names::find_header(text, &sample)?
    } else {
        header::find(text, &sample)?
    };
    if is_konect && columns.header_line().is_none() {
        columns = Columns::KONECT;
    }
    let ends =
        sample.iter().skip(top).filter_map(|row| columns.read(row).ok()).flat_map(|edge| edge.0);
    let (numbers, words): (Vec<_>, Vec<_>) = ends.partition(|end| number::is_number(end));
    let header = sample.iter().find(|row| Some(row.line) == columns.header_line());
    let header_separator = header.and_then(|row| row.separator);
    let mut list = List {
        builder: Builder::default(),
        has_names: dialect == Dialect::Names || words.len() > numbers.len(),
        is_bipartite: konect == Some("bip"),
        separator: header_separator.or_else(|| sample.get(top)?.separator),
        columns,
        marks: DecimalMarks::new(is_konect),
        counts: Counts::default(),
    };
    list.builder.is_directed = konect == Some("asym");
    if list.has_names {
        list.builder.notes.extend(names::skipped(&sample[..top], &list.columns));
    }
    for row in rows::split(text).skip(top) {
        let mut row = row?;
        // A name may hold what would be a separator in another file.
        if list.has_names && header_separator.is_some() && row.separator != header_separator {
            row = Row::cut(row.line, row.text, header_separator)?;
        }
        list.add(&row).with_context(|| format!("line {}", row.line))?;
    }
    let List { mut builder, marks, counts, .. } = list;
    if let Some((line, fault)) = marks.doubt() {
        builder.distrust_weights(line, || fault);
    }
    if list.columns.header_line().is_none() && !is_konect {
        counts.refuse_count_line(&builder)?;
        counts::refuse_matrix(&sample[top..])?;
    }
    builder.notes.extend(names::lookalikes(&builder));
    if list.is_bipartite {
        builder
            .notes
            .push("the graph is bipartite: its nodes are L1, L2, ... and R1, R2, ...".into());
    }
    Ok(builder)
}

/// The first word of a first line such as `% sym unweighted`.
fn konect_kind(text: &str) -> Result<Option<&'static str>> {
    let first = super::lines(text).find(|(_, text)| !text.trim().is_empty());
    let Some((line, comment)) =
        first.and_then(|(line, text)| Some((line, text.trim().strip_prefix('%')?)))
    else {
        return Ok(None);
    };
    let mut words = comment.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty());
    let word = words.next().unwrap_or_default();
    let kind = ["sym", "asym", "bip"].into_iter().find(|kind| word.eq_ignore_ascii_case(kind));
    ensure!(
        kind.is_none() || !words.any(|word| word.eq_ignore_ascii_case("dynamic")),
        "line {line}: a dynamic network also removes edges: list only those that are left"
    );
    Ok(kind)
}

struct List {
    builder: Builder,
    columns: Columns,
    has_names: bool,
    /// Each column numbers its own nodes from 1.
    is_bipartite: bool,
    /// That of the header, or else of the first edge.
    separator: Option<char>,
    marks: DecimalMarks,
    counts: Counts,
}

impl List {
    fn add(&mut self, row: &Row) -> Result<()> {
        let ([a, b], weight) = self.columns.read(row)?;
        let ends = if self.is_bipartite {
            let [a, b] = [format!("L{}", number::id(a)?), format!("R{}", number::id(b)?)];
            [self.builder.named(&a)?, self.builder.named(&b)?]
        } else if self.has_names {
            self.check_names(row, weight)?;
            let [a, b] = [a, b].map(|name| name.replace("\"\"", "\""));
            [self.builder.named(&a)?, self.builder.named(&b)?]
        } else {
            let ids = [number::id(a)?, number::id(b)?];
            self.counts.see(row.line, ids, weight);
            [self.builder.numbered(ids[0])?, self.builder.numbered(ids[1])?]
        };
        let weight = match weight {
            None => Ok(1.0),
            Some(attributes) if attributes.starts_with('{') => columns::weight_among(attributes)
                .and_then(|weight| weight.map_or(Ok(1.0), number::real)),
            Some(field) => self.marks.weight(row.line, field),
        };
        self.builder.edge(row.line, ends, weight)
    }

    /// Anything is a name, so only a row's shape can show that it was cut in the wrong places.
    fn check_names(&self, row: &Row, weight: Option<&str>) -> Result<()> {
        let has_open_quote =
            |field: &&str| field.starts_with('"') && field.matches('"').count() % 2 == 1;
        ensure!(
            !row.fields.iter().any(has_open_quote),
            "a quote is not closed: keep each edge on one line"
        );
        let is_spaced = |separator| matches!(separator, None | Some('\t'));
        let has_space = || row.fields.iter().take(2).any(|field| field.contains(' '));
        if row.separator != self.separator
            && !(is_spaced(row.separator) && is_spaced(self.separator) && !has_space())
        {
            bail!(
                "{} has another separator than the first edge: use one throughout, and put quotes \
                 around a name that holds one",
                quote(row.text)
            );
        }
        let is_plain = self.columns.header_line().is_some() && row.separator.is_some();
        match weight.filter(|weight| !is_plain && !names::is_weight(weight)) {
            Some(field) => Err(anyhow!(
                "{} is no weight: put quotes around a name with a space in it, or add a header such \
                 as \"source target label\"",
                quote(field)
            )),
            None => Ok(()),
        }
    }
}
