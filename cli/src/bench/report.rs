//! How the figures are printed.

use anyhow::Result;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) case: String,
    pub(super) ranks: usize,
    pub(super) bytes: usize,
    pub(super) microseconds: f64,
}

pub(super) struct Report {
    format: Format,
    rows: Vec<Row>,
}

impl Report {
    pub(super) fn begin(format: Format) -> Self {
        if format == Format::Table {
            println!("{:10}{:>6}{:>9}{:>14}", "case", "ranks", "bytes", "microseconds");
        }
        Self { format, rows: Vec::new() }
    }

    pub(super) fn add(&mut self, row: Row) {
        let Row { case, ranks, bytes, microseconds } = &row;
        match self.format {
            Format::Table => println!("{case:10}{ranks:6}{bytes:9}{microseconds:14.2}"),
            Format::Csv => println!("{case},{ranks},{bytes},{microseconds:.3}"),
            Format::Json => self.rows.push(row),
        }
    }

    pub(super) fn end(self) -> Result<()> {
        if self.format == Format::Json {
            println!("{}", serde_json::to_string_pretty(&self.rows)?);
        }
        Ok(())
    }
}
