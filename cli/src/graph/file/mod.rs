//! Reading an edge list, as people and tools write it.
//!
//! Text is cut into [`rows`], the first of which may be a [`header`] that says what the
//! [`columns`] mean, and the edges that the others hold go to the [`builder`]. Whatever could be
//! meant in two ways is refused, with its line and a way to make it plain.

mod builder;
mod columns;
mod header;
mod number;
mod rows;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use self::builder::Builder;
use self::columns::Columns;
use self::rows::Row;
use super::Graph;

const MAX_MEBIBYTES: u64 = 256;

pub(super) fn read(path: &Path) -> Result<Graph> {
    if path == Path::new("-") {
        load(io::stdin()).context("cannot read a graph from the standard input")
    } else {
        let read = || load(File::open(path)?);
        read().with_context(|| format!("cannot read a graph from {path:?}"))
    }
}

fn load(input: impl Read) -> Result<Graph> {
    let (mut bytes, limit) = (Vec::new(), MAX_MEBIBYTES << 20);
    let length = input.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= limit, "it is longer than the limit of {MAX_MEBIBYTES} MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "it is not text: unpack it, or save it as CSV in UTF-8");
    match text.trim_start().lines().next().map(|line| line.split_at_checked(BANNER.len())) {
        Some(Some((start, kind))) if start.eq_ignore_ascii_case(BANNER) => matrix(&text, kind),
        _ => edge_list(&text),
    }
}

fn edge_list(text: &str) -> Result<Graph> {
    let (columns, header_rows) = header::find(text)?;
    let builder = collect(rows::split(text).skip(header_rows), &columns)?;
    if columns.header_line().is_none() {
        builder.refuse_count_line()?;
    }
    builder.finish()
}

fn collect<'a>(rows: impl Iterator<Item = Result<Row<'a>>>, columns: &Columns) -> Result<Builder> {
    let mut builder = Builder::default();
    for row in rows {
        let row = row?;
        let line = row.line;
        let added = columns.read(row).and_then(|(ends, weight)| builder.add(line, ends, weight));
        added.with_context(|| format!("line {line}"))?;
    }
    Ok(builder)
}

/// How a Matrix Market file begins. Its first row gives its size, and is no edge.
const BANNER: &str = "%%MatrixMarket";

fn matrix(text: &str, kind: &str) -> Result<Graph> {
    ensure!(
        kind.to_ascii_lowercase().contains("coordinate"),
        "line 1: this Matrix Market file lists no edges: save it in the coordinate format"
    );
    let mut rows = rows::split(text);
    let Row { line, fields, .. } = rows.next().context(builder::NO_EDGES)??;
    let (nodes, entries) =
        match fields.iter().map(|field| field.parse::<usize>()).collect::<Vec<_>>()[..] {
            [Ok(rows), Ok(columns), Ok(entries)] if rows == columns => (rows, entries),
            _ => bail!(
                "line {line}: a graph's matrix is square, so give its size as \"N N ENTRIES\""
            ),
        };
    let builder = collect(rows, &Columns::PLAIN)?;
    let found = builder.rows();
    ensure!(
        found == entries,
        "line {line} announces {entries} entries, and {found} follow: correct the one or the other"
    );
    let graph = builder.finish()?;
    let found = graph.ids.len();
    ensure!(
        found == nodes,
        "line {line} announces {nodes} nodes, and the edges join {found}: the graph must be \
         connected, so add the missing edges or correct that line"
    );
    Ok(graph)
}
