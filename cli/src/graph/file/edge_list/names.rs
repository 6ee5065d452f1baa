//! Telling titles and a header from edges, where nodes are words too.
//!
//! What gives an edge away is that its nodes are in other rows as well. Two words that are in no other
//! row and name no columns count as an edge, which then is a component of its own and is reported so.
//! A row that is skipped is reported too, unless a header beyond doubt shows where the edges begin.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;

use super::SAMPLE;
use super::columns::{Columns, Meaning};
use super::header::{commented, is_header, is_numeric, is_words, names_both_ends};
use super::rows::{self, Row};
use crate::graph::file::builder::Builder;
use crate::graph::file::number::{is_number, is_time};
use crate::graph::quote;

/// Whether most edges are between names. Words above a list of numbers are only its titles.
pub(super) fn prevail(sample: &[Row]) -> bool {
    let (titles, rest) =
        sample.split_at(sample.iter().position(is_numeric).unwrap_or(sample.len()));
    let Some(first) = rest.first() else { return true };
    let alike: Vec<_> = titles.iter().filter(|row| is_edge(row, first.separator)).collect();
    let are_joined = alike.windows(2).any(|pair| shares_a_name(pair[0], pair[1]));
    let is_alone = |header: &Row| !titles.iter().any(|row| shares_a_name(header, row));
    let has_header = titles.last().is_some_and(|row| names_both_ends(row) && is_alone(row));
    are_joined && !has_header || 2 * rest.iter().filter(|row| is_numeric(row)).count() < rest.len()
}

/// A note on the first two names that may be one node, typed in two ways.
pub(super) fn lookalikes(builder: &Builder) -> Option<String> {
    let mut names: Vec<_> = builder.by_name.iter().collect();
    names.sort_unstable_by_key(|&(_, node)| node);
    let mut seen = HashMap::new();
    names.into_iter().find_map(|(name, _)| {
        let key: String = name.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
        let first = seen.insert(key, name)?;
        Some(format!("{} and {} look alike, and are taken as two nodes", quote(first), quote(name)))
    })
}

pub(super) fn is_weight(field: &str) -> bool {
    is_number(field)
        || field.parse::<f64>().is_ok()
        || field.starts_with('{') && field.ends_with('}')
}

fn is_edge(row: &Row, separator: Option<char>) -> bool {
    let spaced = |separator: Option<char>| separator.filter(|&separator| separator != '\t');
    let filled: Vec<_> = row.fields.iter().filter(|field| !field.is_empty()).collect();
    spaced(row.separator) == spaced(separator)
        && match filled[..] {
            [_, _] => true,
            [_, _, weight] => is_weight(weight),
            [_, _, weight, time] => is_weight(weight) && is_time(time),
            _ => false,
        }
}

/// Whether any field of `row` is a node of `edge`.
fn shares_a_name(row: &Row, edge: &Row) -> bool {
    let mut nodes = edge.fields.iter().take(2).filter(|node| !node.is_empty());
    row.line != edge.line && nodes.any(|node| row.fields.contains(node))
}

/// Single letters are too common as names to say anything.
fn is_known(field: &&str) -> bool {
    field.len() > 1 && Meaning::of(field) != Meaning::Unknown
}

/// Whether it has a word that is far more often a column's name than a node's.
fn says_source(row: &Row) -> bool {
    let says = |word| row.fields.iter().any(|field| field.eq_ignore_ascii_case(word));
    ["source", "src", "from"].into_iter().any(says)
}

/// A note on the rows above the first edge, if one of them may have been meant as an edge.
pub(super) fn skipped(top: &[Row], columns: &Columns) -> Option<String> {
    let header = top.last().filter(|row| Some(row.line) == columns.header_line());
    let is_certain = header.is_some_and(|row| {
        says_source(row) || !is_edge(row, row.separator) && row.fields.iter().any(is_known)
    });
    let rows: Vec<_> = top.iter().filter(|row| !is_certain && row.fields.len() > 1).collect();
    let (first, last) = (rows.first()?, rows.last()?);
    let more = (rows.len() > 1).then(|| format!(", and the rows as far as line {}", last.line));
    Some(format!(
        "left out {} on line {} as a title or header{}",
        quote(first.text),
        first.line,
        more.unwrap_or_default()
    ))
}

/// What the columns mean, and how many rows come before the first edge.
pub(super) fn find_header(text: &str, sample: &[Row]) -> Result<(Columns, usize)> {
    let Some(typical) = sample.get(sample.len() * 3 / 4) else { return Ok((Columns::PLAIN, 0)) };
    let is_edge = |row: &Row| is_edge(row, typical.separator);
    let is_joined = |row: &Row| sample.iter().any(|edge| is_edge(edge) && shares_a_name(row, edge));

    if let Some(row) = sample.iter().find(|row| matches!(row.fields[..], [_, "->" | "--", _, ..])) {
        bail!(
            "line {}: an edge list has no arrows: remove them, or make it DOT with graph {{ }}",
            row.line
        );
    }
    let joins_letters = |row: &Row| is_edge(row) && row.fields[..2].iter().all(|it| it.len() == 1);
    for (at, row) in sample.iter().enumerate().take(SAMPLE) {
        let all_known = row.fields.len() > 1 && row.fields.iter().all(is_known);
        let is_like_the_rest = joins_letters(row) && joins_letters(typical);
        if is_words(row) && (names_both_ends(row) || all_known) && !is_like_the_rest {
            // "a b" may name the columns, or two nodes.
            let recurs = || rows::split(text).flatten().any(|edge| shares_a_name(row, &edge));
            if !is_edge(row) && row.fields.iter().any(is_known) || !recurs() {
                return Ok((Columns::named(row)?, at + 1));
            }
            ensure!(
                !says_source(row),
                "line {}: {} may be a header or an edge: put # before a header, and give an edge \
                 the weight 1",
                row.line,
                quote(row.text)
            );
            break;
        } else if is_edge(row) && is_joined(row) {
            break;
        }
    }
    let Some(top) = sample.iter().take(SAMPLE).position(is_edge) else {
        // Reading the first row says why it is no edge.
        return Ok((Columns::PLAIN, 0));
    };
    if let Some(row) = sample[..top].iter().find(|row| row.fields.len() > 1 && is_joined(row)) {
        bail!(
            "line {}: {} is neither an edge nor a header: put quotes around a name with a space in \
             it, and # before a title",
            row.line,
            quote(row.text)
        );
    }
    let width = sample[top].fields.len();
    match sample[..top].last().filter(|row| is_words(row) && is_header(row, width)) {
        Some(header) => Ok((Columns::named(header)?, top)),
        None => Ok((commented(text, sample[top].line, width)?.unwrap_or(Columns::PLAIN), top)),
    }
}
