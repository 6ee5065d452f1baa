//! `convoke bench`: the cases and the method of `bench/mpi_bench.c`, through the public API.

mod cases;
mod method;
mod report;

use std::ffi::OsString;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use convoke::{Comm, Rank};

use self::cases::{Buffers, Case};
use self::report::{Format, Report, Row};
use crate::run::{self, Placement};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Args)]
pub(crate) struct Selection {
    /// Print `case,ranks,bytes,microseconds` lines
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Only run each case's first size so many times, for callgrind
    #[arg(long, hide = true)]
    repeat: Option<u64>,
    /// What to measure [default: everything]
    #[arg(value_enum, value_name = "CASE", ignore_case = true)]
    cases: Vec<Case>,
}

/// Starts this very program as each rank.
pub(crate) fn launch(Arguments { placement, selection }: Arguments) -> Result<u8> {
    ensure!(placement.ranks >= 2, "the benchmark needs at least 2 ranks");
    let mut command = placement.words();
    command.extend(["--".into(), std::env::current_exe()?.into(), OsString::from("bench-rank")]);
    command.extend(selection.csv.then(|| "--csv".into()));
    command.extend(selection.json.then(|| "--json".into()));
    command.extend(selection.repeat.map(|runs| format!("--repeat={runs}").into()));
    command.extend(selection.cases.iter().map(|case| crate::values::word(case).into()));
    run::launch("supervise", command, false)
}

/// The microseconds that one operation takes. Its answer is checked once, outside the timed loop.
async fn measure(world: &Comm<'_>, case: Case, bytes: usize, buffers: &mut Buffers) -> Result<f64> {
    let count = bytes / size_of::<f64>();
    buffers.clear(count, world.size());
    case.run(world, count, 0, buffers).await?;
    let is_right = world.rank() != Rank(1) || case.is_right(count, world.size(), buffers);
    ensure!(is_right, "{} gave a wrong answer at {bytes} bytes", crate::values::word(&case));

    let batch = async |runs| {
        method::time(runs, async |turn| case.run(world, count, turn, buffers).await).await
    };
    Ok(method::microseconds(world, batch).await? / case.operations_per_run() as f64)
}

/// Callgrind counts what happens in here, which leaves out the driver's waits.
#[inline(never)]
fn counted<F: Future>(runs: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<F::Output> {
    runs.poll(cx)
}

async fn repeat(world: &Comm<'_>, case: Case, runs: u64, buffers: &mut Buffers) -> Result<()> {
    const WARMING_RUNS: u64 = 3000;
    let count = case.sizes()[0] / size_of::<f64>();
    let mut batch = async |runs| {
        method::time(runs, async |turn| case.run(world, count, turn, buffers).await).await
    };
    batch(WARMING_RUNS / case.operations_per_run() as u64).await?;
    let mut runs = pin!(batch(runs));
    Ok(poll_fn(|cx| counted(runs.as_mut(), cx)).await.map(drop)?)
}

pub(crate) fn rank(selection: &Selection) -> Result<()> {
    let format = match (selection.csv, selection.json) {
        (true, _) => Format::Csv,
        (_, true) => Format::Json,
        _ => Format::Table,
    };
    let is_wanted = |case: &&Case| selection.cases.is_empty() || selection.cases.contains(case);
    convoke::run(async |world| {
        let mut buffers = Buffers::new(world);
        let mut report = (world.rank().0 == 0).then(|| Report::begin(format)).transpose()?;
        for &case in Case::value_variants().iter().filter(is_wanted) {
            if let Some(runs) = selection.repeat {
                repeat(world, case, runs, &mut buffers).await?;
                continue;
            }
            for &bytes in case.sizes() {
                let microseconds = measure(world, case, bytes, &mut buffers).await?;
                if let Some(report) = &mut report {
                    report.add(Row {
                        case: crate::values::word(&case),
                        ranks: world.size(),
                        bytes,
                        microseconds,
                    })?;
                }
            }
        }
        report.map_or(Ok(()), Report::end)
    })
}
