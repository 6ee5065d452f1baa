//! Reading a graph file, as people and tools write it.
//!
//! The content tells the format. Each format's reader hands nodes and edges to a [`builder`], of which
//! [`finish`] makes a graph that the algorithms can run on. Whatever could be meant in two ways is
//! refused, with its line and a way to make it plain.
//!
//! Text may be UTF-8, or UTF-16 with a byte-order mark, and may have any line ending.

mod builder;
mod dimacs;
mod dot;
mod edge_list;
mod finish;
mod matrix;
mod metis;
mod number;
#[cfg(test)]
mod tests;
mod weights;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use flate2::read::MultiGzDecoder;

use self::builder::Builder;
use self::edge_list::Dialect;
use super::{Graph, Needs};

const MAX_MEBIBYTES: u64 = 256;
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// The formats that have no mark of their own, and so may look like each other.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    /// An edge list
    Edges,
    /// An edge list in which every node is a name, even one of digits
    Names,
    /// An edge list with a weight and a time
    Konect,
    /// The counts, and then each node's neighbours on a line
    Metis,
}

pub(super) fn read(path: &Path, format: Option<Format>, needs: Needs) -> Result<Graph> {
    if path == Path::new("-") {
        load(io::stdin(), path, format, needs)
            .context("cannot read a graph from the standard input")
    } else {
        let read = || load(File::open(path)?, path, format, needs);
        read().with_context(|| format!("cannot read a graph from {path:?}"))
    }
}

fn load(input: impl Read, path: &Path, format: Option<Format>, needs: Needs) -> Result<Graph> {
    let mut bytes = read_to_limit(input)?;
    if bytes.starts_with(&GZIP) {
        bytes = read_to_limit(MultiGzDecoder::new(&bytes[..])).context("unpacking it")?;
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "it is not text: unpack it, or save it as CSV in UTF-8");
    let builder = match format {
        Some(Format::Edges) => edge_list::read(&text, Dialect::Any),
        Some(Format::Names) => edge_list::read(&text, Dialect::Names),
        Some(Format::Konect) => edge_list::read(&text, Dialect::Konect),
        Some(Format::Metis) => metis::read(&text),
        None => recognise(&text, path),
    };
    builder?.finish(needs)
}

fn read_to_limit(input: impl Read) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), MAX_MEBIBYTES << 20);
    let length = input.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= limit, "it is longer than the limit of {MAX_MEBIBYTES} MiB");
    Ok(bytes)
}

fn recognise(text: &str, path: &Path) -> Result<Builder> {
    if convoke_matrix_market::has_banner(text) {
        matrix::read(text)
    } else if dot::begins(text) {
        dot::read(text)
    } else if dimacs::has_problem_line(text) {
        dimacs::read(text)
    } else if let Some((line, format)) = foreign(text) {
        bail!(
            "line {line}: this is {format}, which is not read: save the graph as an edge list, or \
             as DOT, METIS, DIMACS or Matrix Market"
        )
    } else {
        metis_or_edge_list(text, path)
    }
}

/// A format that is known only so as not to take it for a list of named nodes.
fn foreign(text: &str) -> Option<(usize, &'static str)> {
    let mut top = lines(text).filter(|(_, text)| !is_blank_or_comment(text)).take(5).peekable();
    let first = top.peek()?.0;
    top.find_map(|(line, text)| {
        let start: String = text.chars().take(40).filter(|c| !c.is_whitespace()).collect();
        let start = start.to_ascii_lowercase();
        let begins = |marks: &[&str]| marks.iter().any(|mark| start.starts_with(mark));
        let format = match &*start {
            "[" | "{" if line == first => "JSON",
            _ if begins(&["{\"", "[{", "[["]) => "JSON",
            "[" => "GML",
            _ if begins(&["graph["]) => "GML",
            _ if begins(&["<?xml", "<graphml", "<gexf", "<!doctype", "<!--"]) => "XML",
            _ if begins(&["*vertices", "*network"]) => "Pajek's format",
            _ if begins(&["leda.graph"]) => "LEDA's format",
            _ if start == "dl" || begins(&["dln="]) => "UCINET's format",
            _ => return None,
        };
        Some((line, format))
    })
}

/// Both are rows of numbers. An edge list hardly keeps METIS's counts and symmetry by chance.
fn metis_or_edge_list(text: &str, path: &Path) -> Result<Builder> {
    let mut suffixes =
        path.file_name().and_then(|name| name.to_str()).unwrap_or("").split('.').skip(1);
    let is_named_so = suffixes
        .any(|suffix| ["graph", "mgraph", "metis"].iter().any(|s| suffix.eq_ignore_ascii_case(s)));
    let has_its_lines = metis::has_a_line_for_each_node(text);
    match metis::read(text) {
        Ok(_) if !is_named_so && metis::may_be_edges(text) => bail!(
            "it may be an edge list or in METIS's format: give --graph-format edges, or metis"
        ),
        Ok(builder) => Ok(builder),
        Err(fault) if is_named_so && has_its_lines => {
            Err(fault.context("as METIS (for an edge list, give --graph-format edges)"))
        }
        Err(fault) => edge_list::read(text, Dialect::Any).map_err(|other| {
            if has_its_lines && !metis::is_as_wide_as_edges(text)
                || is_named_so && metis::has_header(text)
            {
                fault.context("as METIS (for an edge list, give --graph-format edges)")
            } else {
                other
            }
        }),
    }
}

/// The lines and their numbers, whether they end in LF, CRLF or CR.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    (1..).zip(text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')))
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', '%'])
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || is_comment(line)
}
