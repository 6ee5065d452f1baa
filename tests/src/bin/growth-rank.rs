//! Measures how costs grow.
//!
//! | command | grows |
//! |---|---|
//! | `convoke run -n 2 growth-rank` | the messages that wait, and a message's length |
//! | `convoke run -n 2 growth-rank reversed N,N..` | joined sends, received in the reverse order of their tags |
//! | `convoke run -n 2 growth-rank communicators N,N..` | the communicators that exist |
//! | `growth-rank workers N,N.. [OPTION..]` | workers that wait 2 s for any source. The options are for `convoke run` |

use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use convoke::{Any, Comm, Error, Job, Limits, Max, Rank, Result, Source, Tag, wait_all};

#[path = "../../../cli/src/bench/method.rs"]
mod method;

const PING: Tag = Tag(0);

async fn round_trip(world: &Comm<'_>, from: Source, data: &mut [u8]) -> Result<f64> {
    let peer = world.neighbour(1);
    let mut run = async |_| match world.rank() {
        Rank(0) => {
            world.send(peer, PING, data).await.and(world.recv(from, PING, data).await.map(drop))
        }
        _ => world.recv(from, PING, data).await.and(world.send(peer, PING, data).await),
    };
    method::microseconds(world, async |runs| method::time(runs, &mut run).await).await
}

/// A round trip while so many messages wait at each rank, each with a tag of its own.
async fn with_waiting(world: &Comm<'_>, count: u32, to: Rank, from: Source) -> Result<f64> {
    for tag in 1..=count {
        world.send(to, Tag(tag), &[0u64]).await?;
    }
    let microseconds = round_trip(world, from, &mut [0; 8]).await?;
    for _ in 0..count {
        world.recv(to, Any, &mut [0u64]).await?;
    }
    Ok(microseconds)
}

async fn messages(world: &Comm<'_>) -> Result<()> {
    let (me, peer) = (world.rank(), world.neighbour(1));
    let say = |line: String| (me == Rank(0)).then(|| println!("{line}"));
    let cases =
        [("other tags", peer, peer.into()), ("another source, and a wildcard", me, Any.into())];
    for (name, sender, from) in cases {
        let mut best = [f64::MAX; 2];
        for turn in 0..10 {
            let took = with_waiting(world, [10, 10_000][turn % 2], sender, from).await?;
            best[turn % 2] = best[turn % 2].min(took);
        }
        let [few, many] = best;
        say(format!(
            "{name}: {few:.2} µs with 10 waiting, {many:.2} with 10,000: {:.2}",
            many / few
        ));
    }
    for mib in [4, 40, 400] {
        let (mut data, mut best) = (vec![1; mib << 20], f64::MAX);
        for _ in 0..3 {
            best = best.min(round_trip(world, peer.into(), &mut data).await?);
        }
        say(format!("{mib} MiB: {:.0} µs for each", best / 2.0 / mib as f64));
    }
    Ok(())
}

/// Prints the cost of one thing at each size, and its ratio to the first. That stays 1 if the whole grows linearly.
fn report(what: &str, unit: &str, costs: &[(u32, f64)]) {
    for (count, cost) in costs {
        println!("{count} {what}: {cost:.2} {unit}: {:.2}", cost / costs[0].1);
    }
}

/// The slowest rank's microseconds since `start`, for each of `count` things.
async fn each_since(world: &Comm<'_>, start: Instant, count: u32) -> Result<f64> {
    let mut slowest = [start.elapsed().as_secs_f64() * 1e6 / f64::from(count)];
    world.allreduce(&mut slowest, Max).await?;
    Ok(slowest[0])
}

/// Rank 0 joins so many sends, and rank 1 receives them one by one, the last first.
async fn reversed(world: &Comm<'_>, counts: &[u32]) -> Result<()> {
    let mut costs = Vec::new();
    for &count in counts {
        let mut best = f64::MAX;
        for _ in 0..3 {
            world.barrier().await?;
            let start = Instant::now();
            if world.rank() == Rank(0) {
                let send = |tag| world.send(Rank(1), Tag(tag), &[0u64]);
                wait_all(&mut (0..count).map(send).collect::<Vec<_>>()).await?;
            } else if world.rank() == Rank(1) {
                for tag in (0..count).rev() {
                    world.recv(Rank(0), Tag(tag), &mut [0u64]).await?;
                }
            }
            best = best.min(each_since(world, start, count).await?);
        }
        costs.push((count, best));
    }
    if world.rank() == Rank(0) {
        report("sends received in reverse", "µs for each", &costs);
    }
    Ok(())
}

/// Makes so many communicators, and reduces on the newest.
async fn communicators(world: &Comm<'_>, counts: &[u32]) -> Result<()> {
    let (mut making, mut reducing) = (Vec::new(), Vec::new());
    for &count in counts {
        let (mut made, mut best) = (Vec::new(), f64::MAX);
        for _ in 0..3 {
            made.clear();
            world.barrier().await?;
            let start = Instant::now();
            for _ in 0..count {
                made.push(world.duplicate().await?);
            }
            best = best.min(each_since(world, start, count).await?);
        }
        making.push((count, best));
        let newest = made.last().expect("no size is 0");
        let run = async |_| newest.allreduce(&mut [0u64], Max).await;
        let batch = async |runs| method::time(runs, &run).await;
        reducing.push((count, method::microseconds(newest, batch).await?));
    }
    if world.rank() == Rank(0) {
        report("communicators", "µs to make each", &making);
        report("communicators", "µs for an allreduce on the newest", &reducing);
    }
    Ok(())
}

/// The others wait for any source while rank 0 is busy. It prints the most descriptors that it saw open in all ranks.
///
/// It counts from outside, since a worker with a deadline would not be waiting as a real one does. Linux only.
async fn keep_waiting(world: &Comm<'_>) -> Result<()> {
    let mut processes = vec![0; world.size()];
    world.gather(Rank(0), &[process::id()], &mut processes).await?;
    if world.rank() != Rank(0) {
        return world.recv(Any, PING, &mut [0u8]).await.map(drop);
    }
    let open = |id| fs::read_dir(format!("/proc/{id}/fd")).expect("a rank on this host").count();
    let sample = |_| {
        thread::sleep(Duration::from_millis(500));
        processes.iter().map(open).sum::<usize>()
    };
    println!("{}", (0..4).map(sample).fold(0, usize::max));
    for worker in world.ranks().skip(1) {
        world.send(worker, PING, &[0u8]).await?;
    }
    Ok(())
}

/// Starts a job of each size, by the `convoke` beside this program, with these `options`.
fn workers(counts: &[u32], options: &[String]) {
    let program = env::current_exe().expect("this program has a path");
    let per_rank = |&count: &u32| {
        let mut job = Command::new(program.with_file_name("convoke"));
        job.args(["run", "-n", &(count + 1).to_string()])
            .args(options)
            .arg(&program)
            .arg("keep-waiting");
        let output = job.stderr(Stdio::inherit()).output().expect("`convoke` has been built");
        assert!(output.status.success(), "the job of {count} workers has failed");
        let total: f64 = String::from_utf8_lossy(&output.stdout).trim().parse().expect("a count");
        println!("{count} waiting workers: {total} descriptors in all");
        (count, total / f64::from(count + 1))
    };
    report(
        "waiting workers",
        "descriptors for each rank",
        &counts.iter().map(per_rank).collect::<Vec<_>>(),
    );
}

fn main() -> Result<()> {
    const USAGE: Error = Error::Usage(
        "growth-rank [reversed N,N.. | communicators N,N.. | workers N,N.. [OPTION..]]",
    );
    let words: Vec<String> = env::args().skip(1).collect();
    let sizes = words.get(1).into_iter().flat_map(|list| list.split(','));
    let size = |word: &str| word.parse().ok().filter(|&size| size > 0).ok_or(USAGE);
    let counts: Vec<u32> = sizes.map(size).collect::<Result<_>>()?;
    match (words.first().map(String::as_str), counts.iter().max()) {
        (None, _) => convoke::run(messages),
        (Some("keep-waiting"), _) => convoke::run(keep_waiting),
        (Some("reversed"), Some(_)) => convoke::run(async |world| reversed(world, &counts).await),
        (Some("communicators"), Some(&most)) => {
            let mut limits = Limits::HOST;
            limits.communicators = limits.communicators.max(most as usize);
            Job::new().limits(limits).run(async |world| communicators(world, &counts).await)
        }
        (Some("workers"), Some(_)) => {
            workers(&counts, &words[2..]);
            Ok(())
        }
        _ => Err(USAGE),
    }
}
