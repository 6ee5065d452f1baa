//! `convoke hosts`.
//!
//! The speed is that of one core, multiplying small matrices for 0.1 s. The latency is half the median of 11 round
//! trips to the agent. The throughput is measured through ssh or the encrypted connection. In JSON the fields are
//! `host`, `name`, `processor`, `cores`, `memory_bytes`, `load`, `megaflops`, `latency_seconds` and `bytes_per_second`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use convoke_farm::Host;
use convoke_farm::internals::{CHUNK, Event, Machine, Request, Session};
use serde_json::{Value, json};

use crate::remote::Reach;
use crate::table::table;

const PINGS: usize = 11;
/// Bytes are sent in bursts of twice the length each time, until one takes this long.
const BURST: Duration = Duration::from_millis(100);
const MOST_CHUNKS: usize = 1024;
const HEADINGS: [&str; 9] = [
    "host",
    "name",
    "processor",
    ">cores",
    ">memory GiB",
    ">load",
    ">MFLOP/s",
    ">latency ms",
    ">MB/s",
];

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    reach: Reach,
    /// The key of the resident agents. Without --hosts, they are searched for on the local network
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

struct Measures {
    machine: Machine,
    round_trip: Duration,
    bytes_per_second: f64,
}

/// How long it takes until so many chunks of `bytes` have all been answered.
async fn burst(session: &Session, chunks: usize, bytes: &[u8]) -> Result<Duration> {
    let (mut exchange, started) = (session.exchange(), Instant::now());
    for _ in 1..chunks {
        // Nobody waits for its answer.
        session.exchange().send(Request::Ping(bytes.into())).await;
    }
    exchange.send(Request::Ping(bytes.into())).await;
    exchange.next().await?;
    Ok(started.elapsed())
}

async fn measure(session: &Session) -> Result<Measures> {
    let machine = match session.ask(Request::Describe).await? {
        Event::Machine(machine) => machine,
        other => return Err(session.refusal(other).into()),
    };
    let mut round_trips = [Duration::ZERO; PINGS];
    for round_trip in &mut round_trips {
        *round_trip = burst(session, 1, &[]).await?;
    }
    round_trips.sort();
    // Random, since ssh may compress.
    let (mut bytes, mut chunks) = (vec![0; CHUNK], 1);
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    loop {
        let time = burst(session, chunks, &bytes).await?.saturating_sub(round_trips[0]);
        if time >= BURST || chunks == MOST_CHUNKS {
            let bytes_per_second = (chunks * CHUNK) as f64 / time.as_secs_f64();
            return Ok(Measures { machine, round_trip: round_trips[PINGS / 2], bytes_per_second });
        }
        chunks *= 2;
    }
}

fn object((host, Measures { machine, round_trip, bytes_per_second }): &(Host, Measures)) -> Value {
    let mut object = json!(machine);
    object["host"] = host.to_string().into();
    object["latency_seconds"] = (round_trip.as_secs_f64() / 2.0).into();
    object["bytes_per_second"] = bytes_per_second.round().into();
    object
}

fn row(
    (host, Measures { machine, round_trip, bytes_per_second }): &(Host, Measures),
) -> Vec<String> {
    vec![
        host.to_string(),
        machine.name.clone(),
        machine.processor.clone(),
        machine.cores.to_string(),
        format!("{:.1}", machine.memory_bytes as f64 / f64::from(1 << 30)),
        format!("{:.2}", machine.load),
        format!("{:.0}", machine.megaflops),
        format!("{:.3}", round_trip.as_secs_f64() * 500.0),
        format!("{:.1}", bytes_per_second / 1e6),
    ]
}

pub(crate) fn run(arguments: &Arguments) -> Result<u8> {
    let settings = arguments.reach.settings(arguments.key_file.as_deref(), None)?;
    let (all, is_complete) =
        super::ask_all(&super::listed_or_found(&settings)?, settings, measure)?;
    let (json, table) = (all.iter().map(object).collect(), table(&HEADINGS, all.iter().map(row)));
    super::print(arguments.json, json, table, is_complete)
}
