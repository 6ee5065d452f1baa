//! How the figures are printed.

use std::io::{self, Write};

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
    pub(super) fn begin(format: Format) -> Result<Self> {
        if format == Format::Table {
            writeln!(
                io::stdout(),
                "{:10}{:>6}{:>9}{:>14}",
                "case",
                "ranks",
                "bytes",
                "microseconds"
            )?;
        }
        Ok(Self { format, rows: Vec::new() })
    }

    pub(super) fn add(&mut self, row: Row) -> Result<()> {
        let Row { case, ranks, bytes, microseconds } = &row;
        match self.format {
            Format::Table => {
                writeln!(io::stdout(), "{case:10}{ranks:6}{bytes:9}{microseconds:14.2}")?
            }
            Format::Csv => writeln!(io::stdout(), "{case},{ranks},{bytes},{microseconds:.3}")?,
            Format::Json => self.rows.push(row),
        }
        Ok(())
    }

    pub(super) fn end(self) -> Result<()> {
        if self.format == Format::Json {
            writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&self.rows)?)?;
        }
        Ok(())
    }
}
