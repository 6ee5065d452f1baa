//! `--stats`: each rank leaves its figures in a file, so that they never mix with its output.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use convoke::{Figures, Rank};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::table::table;

const HEADINGS: [&str; 7] =
    [">rank", ">sent", ">bytes sent", ">received", ">bytes received", ">computing s", ">waiting s"];
const NO_REPORT: &str = "no report: it was ended early, or ran no Convoke program";

pub(super) struct Reports {
    folder: TempDir,
    as_json: bool,
    /// How many ranks have been started.
    started: u32,
}

impl Reports {
    pub(super) fn new(as_json: bool) -> Result<Self> {
        let folder = TempDir::with_prefix("convoke-stats-");
        Ok(Self {
            folder: folder.context("cannot make a folder for --stats")?,
            as_json,
            started: 0,
        })
    }

    pub(super) fn file(&self, rank: Rank) -> PathBuf {
        self.folder.path().join(rank.to_string())
    }

    /// Ranks start in order, but any may start again.
    pub(super) fn expect(&mut self, rank: Rank) {
        self.started = self.started.max(rank.0 + 1);
    }

    fn of(&self, rank: Rank) -> Option<Figures> {
        Figures::parse(&fs::read_to_string(self.file(rank)).ok()?)
    }

    pub(super) async fn wait_for(&self, ranks: impl Iterator<Item = Rank>) {
        for rank in ranks {
            while self.of(rank).is_none() {
                sleep(Duration::from_millis(10)).await;
            }
        }
    }

    /// In whole lines.
    pub(super) fn summary(&self) -> String {
        let rows = (0..self.started).map(|rank| (rank, self.of(Rank(rank))));
        match self.as_json {
            true => format!("{}\n", json!({ "ranks": rows.map(object).collect::<Value>() })),
            false => table(&HEADINGS, rows.map(row)),
        }
    }
}

fn object((rank, figures): (u32, Option<Figures>)) -> Value {
    let Some(figures) = figures else { return json!({ "rank": rank, "reported": false }) };
    json!({
        "rank": rank,
        "reported": true,
        "messages_sent": figures.messages_sent,
        "bytes_sent": figures.bytes_sent,
        "messages_received": figures.messages_received,
        "bytes_received": figures.bytes_received,
        "seconds_computing": figures.computing.as_micros() as f64 / 1e6,
        "seconds_waiting": figures.waiting.as_micros() as f64 / 1e6,
    })
}

/// What follows the rank.
fn cells(figures: Figures) -> impl Iterator<Item = String> {
    let Figures { messages_sent, bytes_sent, messages_received, bytes_received, .. } = figures;
    let counts = [messages_sent, bytes_sent, messages_received, bytes_received];
    let times =
        [figures.computing, figures.waiting].map(|time| format!("{:.3}", time.as_secs_f64()));
    counts.map(|count| count.to_string()).into_iter().chain(times)
}

fn row((rank, figures): (u32, Option<Figures>)) -> Vec<String> {
    let cells = figures.map_or(vec![NO_REPORT.into()], |figures| cells(figures).collect());
    [vec![rank.to_string()], cells].concat()
}
