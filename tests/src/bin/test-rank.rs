//! A rank that misbehaves or measures itself on request, for the tests that need whole processes.

use std::alloc::System;
use std::time::Duration;
use std::{env, process};

use convoke::{Any, Comm, Error, Max, Operation, Rank, Result, Sum, Tag, wait_all};
use convoke_tests::pattern;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, TryFutureExt, TryStreamExt};
#[cfg(target_os = "linux")]
use procfs::process::{MMPermissions, MemoryMap, VmFlags};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[path = "../../../examples/firmware/qemu/src/crowd.rs"]
mod crowd;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TAG: Tag = Tag(0);

/// Rank 2 ends in the way named, while the others wait for it.
async fn fail(world: &Comm<'_>, how: &str) -> Result<()> {
    world.barrier().await?;
    match (world.rank(), how) {
        (Rank(2), "error") => Err(Error::Usage("rank 2 gives up")),
        (Rank(2), "panic") => panic!("rank 2 gives up"),
        (Rank(2), "abort") => process::abort(),
        (Rank(2), status) => process::exit(status.parse().expect("a status")),
        _ => world.barrier().await,
    }
}

/// Rank 0 drops a collective and goes on. The others wait for rank 1, which fails by that.
async fn withdraw(world: &Comm<'_>) -> Result<()> {
    if world.rank() == Rank(0) {
        assert_eq!(world.barrier().timeout(Duration::from_millis(1)).await, Err(Error::Timeout));
        world.send(Rank(1), TAG, &[0u8]).await?;
    } else if world.rank() == Rank(1) {
        world.recv(Rank(0), TAG, &mut [0u8]).await?;
        return world.barrier().await;
    } else if world.rank() == Rank(2) {
        // It has no connection to rank 1, and calls that only once it has failed.
        world.sleep(Duration::from_millis(200)).await?;
    }
    world.recv(Rank(1), TAG, &mut [0u8]).await.map(drop)
}

/// Rank 1 exits after the only `regroup`. Rank 0 waits for a line, and so stays until rank 1 is back.
async fn miss_the_end(world: &Comm<'_>) -> Result<()> {
    world.regroup().await?;
    world.barrier().await?;
    if world.rank() == Rank(1) {
        world.recv(Rank(0), TAG, &mut [0u8]).await?;
        process::exit(3);
    }
    world.send(Rank(1), TAG, &[0u8]).await?;
    std::io::stdin().lines().next();
    Ok(())
}

/// Rank 2 is stopped. In a job of three, only rank 0 is connected to it.
async fn fall_silent(world: &Comm<'_>) -> Result<()> {
    if world.rank() == Rank(2) {
        shell(&format!("kill -STOP {}", process::id()));
    }
    world.recv(world.neighbour(-1), TAG, &mut [0u8]).await.map(drop)
}

/// Rank 0 returns, rank 1 waits for anybody, and the others wait for each other in a circle.
async fn deadlock(world: &Comm<'_>) -> Result<()> {
    let next = Rank(world.neighbour(1).0.max(2));
    match world.rank() {
        Rank(0) => Ok(()),
        Rank(1) => world.probe(Any, Any).await.map(drop),
        Rank(me) => world.recv(next, Tag(me), &mut [0u8]).await.map(drop),
    }
}

/// Rank 0 waits for rank 1, which computes for so many `seconds` with a receive posted.
async fn late_send(world: &Comm<'_>, seconds: u64) -> Result<()> {
    let (peer, mut byte) = (world.neighbour(1), [0u8]);
    let mut answer = world.recv(peer, TAG, &mut byte);
    if world.rank() == Rank(0) {
        answer.await?;
        return world.send(peer, TAG, &[0u8]).await;
    }
    assert!(answer.test()?.is_none());
    std::thread::sleep(Duration::from_secs(seconds));
    world.send(peer, TAG, &[0u8]).await?;
    answer.await.map(drop)
}

/// Rank 0 blocks for a message that rank 1 sends only after a long one, whose receive rank 0 has left alone.
async fn unpolled_deadlock(world: &Comm<'_>) -> Result<()> {
    let (peer, mut long) = (world.neighbour(1), vec![0u8; 8 << 20]);
    if world.rank() == Rank(1) {
        // If it were on its way before that, the one test could fetch all of it.
        world.recv(peer, Tag(0), &mut [0u8]).await?;
        world.send(peer, Tag(1), &long).await?;
        return world.send(peer, Tag(2), &[0u8]).await;
    }
    let (mut left, line) = (world.recv(peer, Tag(1), &mut long), line!());
    println!("{line}");
    assert!(left.test()?.is_none());
    world.send(peer, Tag(0), &[0u8]).await?;
    world.recv(peer, Tag(2), &mut [0u8]).wait().map(drop)
}

/// Every rank waits for the wrong tag, in a future that has wakers of its own. Rank 0 also waits for
/// a thread, which takes so many `seconds`.
async fn hidden_deadlock(world: &Comm<'_>, seconds: u64) -> Result<()> {
    world.send(world.neighbour(1), Tag(1), &[0u8]).await?;
    let (done, is_done) = futures_channel::oneshot::channel();
    let delay = Duration::from_secs(if world.rank() == Rank(0) { seconds } else { 0 });
    std::thread::spawn(move || (std::thread::sleep(delay), done.send(())));
    let probe = world.probe(world.neighbour(-1), Tag(2)).map_ok(drop).boxed_local();
    let thread = is_done.map(|_| println!("the thread is done")).map(Ok).boxed_local();
    FuturesUnordered::from_iter([probe, thread]).try_collect().await
}

/// A thread allocates as it starts, which may be late. The rank's own have started once they have run a request.
async fn await_background_threads(world: &Comm<'_>) -> Result<()> {
    let (program, (has_run, wait)) = (std::thread::current().id(), std::sync::mpsc::channel());
    let request = world.start((), async move |world, ()| {
        while std::thread::current().id() == program {
            world.sleep(Duration::from_millis(1)).await?;
        }
        has_run.send(()).expect("the program waits");
        Ok(())
    });
    wait.recv().expect("the request ends");
    request.await.map(drop)
}

/// Prints how often the heap was used by a thousand rounds of every kind of message.
async fn allocations(world: &Comm<'_>) -> Result<()> {
    let (peer, data, mut buffer) =
        (world.neighbour(1), vec![1.0f64; 100_000], vec![0.0f64; 100_000]);
    let mut round = async |len: usize| {
        world.sendrecv(peer, TAG, &data[..len], Any, Any, &mut buffer).await?;
        world
            .sendrecv_replace(peer, TAG, peer, TAG, &mut buffer[..len])
            .timeout(Duration::MAX)
            .wait()?;
        wait_all(&mut [(); 8].map(|()| world.send_value(peer, TAG, &7u32))).await?;
        wait_all(&mut [(); 8].map(|()| world.recv_value::<u32>(peer, TAG))).await?;
        world.allreduce_into(&data[..len], &mut buffer[..len], Sum).await
    };
    await_background_threads(world).await?;
    round(data.len()).await?;
    let before = ALLOCATOR.stats();
    for turn in 0..1000 {
        round(if turn % 100 == 0 { data.len() } else { turn }).await?;
    }
    let used = ALLOCATOR.stats() - before;
    println!("{}", used.allocations + used.reallocations);
    Ok(())
}

/// Rank 1 sends a million messages to rank 0, which waits for rank 2 until rank 1 is held up.
/// Prints by how many KiB the rank's peak memory grew.
#[cfg(target_os = "linux")]
async fn flood(world: &Comm<'_>) -> Result<()> {
    let peak = || procfs::process::Process::myself().and_then(|me| me.status()).ok()?.vmhwm;
    let (before, mut message) = (peak().expect("a peak"), [0u64; 8]);
    match world.rank() {
        Rank(0) => {
            world.recv(Rank(2), TAG, &mut [0u8; 0]).await?;
            for number in 0..1_000_000 {
                world.recv(Rank(1), TAG, &mut message).await?;
                assert_eq!(message[0], number);
            }
        }
        Rank(1) => {
            for number in 0..1_000_000 {
                message[0] = number;
                world.send(Rank(0), TAG, &message).await?;
            }
        }
        _ => {
            world.sleep(Duration::from_secs(2)).await?;
            world.send(Rank(0), TAG, &[0u8; 0]).await?;
        }
    }
    println!("{}", peak().expect("a peak") - before);
    Ok(())
}

/// Prints the percentage of a core that the rank used while it waited.
#[cfg(target_os = "linux")]
async fn idle(world: &Comm<'_>, seconds: u64) -> Result<()> {
    let nanos = || -> u64 {
        let threads =
            procfs::process::Process::myself().and_then(|me| me.tasks()).expect("threads");
        threads
            .flatten()
            .map(|thread| thread.schedstat().expect("statistics").sum_exec_runtime)
            .sum()
    };
    let before = nanos();
    if world.rank() == Rank(0) {
        std::thread::sleep(Duration::from_secs(seconds));
    }
    world.barrier().await?;
    println!("{:.3}", (nanos() - before) as f64 / 1e7 / seconds as f64);
    Ok(())
}

/// Prints the KiB that the process has mapped for rings, once every rank has talked to every other.
#[cfg(target_os = "linux")]
async fn mapped(world: &Comm<'_>) -> Result<()> {
    for steps in 1..world.size() as i32 {
        world
            .sendrecv_replace(world.neighbour(steps), TAG, world.neighbour(-steps), TAG, &mut [0u8])
            .await?;
    }
    let maps = procfs::process::Process::myself().and_then(|me| me.maps()).expect("maps");
    let rings = maps.iter().filter(|map| format!("{:?}", map.pathname).contains("memfd:convoke"));
    println!("{}", rings.map(|map| map.address.1 - map.address.0).sum::<u64>() >> 10);
    world.barrier().await
}

/// Every rank calls every other at the same time.
async fn all_at_once(world: &Comm<'_>) -> Result<()> {
    let (mut got, own) = (vec![[0]; world.size()], [world.rank().0]);
    let ranks = || (0..world.size() as u32).map(Rank);
    let mut sends: Vec<_> = ranks().map(|rank| world.send(rank, TAG, &own)).collect();
    let mut receives: Vec<_> =
        ranks().zip(&mut got).map(|(rank, one)| world.recv(rank, TAG, one)).collect();
    futures_util::future::try_join(wait_all(&mut sends), wait_all(&mut receives)).await?;
    drop(receives);
    assert!(ranks().zip(got).all(|(rank, got)| got == [rank.0]));
    world.barrier().await
}

/// Prints the KiB of the process's memory that huge pages may back, in mappings of over 16 MiB.
#[cfg(target_os = "linux")]
fn huge_pages() {
    let maps = procfs::process::Process::myself().and_then(|me| me.smaps()).expect("maps");
    let is_written = |map: &&MemoryMap| map.perms.contains(MMPermissions::WRITE);
    let large =
        maps.iter().filter(is_written).filter(|map| map.address.1 - map.address.0 > 16 << 20);
    let eligible = large.filter(|map| !map.extension.vm_flags.contains(VmFlags::NH));
    println!("{}", eligible.map(|map| map.address.1 - map.address.0).sum::<u64>() >> 10);
}

/// Runs a line of the shell.
fn shell(line: &str) {
    assert!(process::Command::new("sh").args(["-c", line]).status().expect("a shell").success());
}

/// Prints the cores that the rank may use.
#[cfg(target_os = "linux")]
fn cores() {
    let status = procfs::process::Process::myself().and_then(|me| me.status()).expect("a status");
    let ranges = status.cpus_allowed_list.into_iter().flatten();
    ranges.flat_map(|(first, last)| first..=last).for_each(|core| println!("{core}"));
}

/// Messages of many lengths go round the ring for so many `seconds`, and every byte is checked.
async fn circle(world: &Comm<'_>, seconds: u64) -> Result<()> {
    let (to, from, end) =
        (world.neighbour(1), world.neighbour(-1), world.now() + Duration::from_secs(seconds));
    for round in 0.. {
        let len = [0, 1, 1000, 20_000, 400_000][round as usize % 5];
        let (mut data, mut goes_on) =
            (pattern(world.rank().0 + 10 * round, len), [u8::from(world.now() < end)]);
        world.sendrecv_replace(to, TAG, from, TAG, &mut data).await?;
        assert!(data == pattern(from.0 + 10 * round, len), "round {round}");
        world.broadcast(Rank(0), &mut goes_on).await?;
        match (round, world.rank(), goes_on) {
            (_, _, [0]) => break,
            (0, Rank(0), _) => println!("started"),
            _ => {}
        }
    }
    Ok(())
}

/// A text goes round the ring, short and long, and is broadcast.
async fn secret(world: &Comm<'_>) -> Result<()> {
    for times in [1, 1, 1, 100, 10_000] {
        let text = b"attack at dawn".repeat(times);
        let mut data = text.clone();
        world
            .sendrecv_replace(world.neighbour(1), TAG, world.neighbour(-1), TAG, &mut data)
            .await?;
        world.broadcast(Rank(0), &mut data).await?;
        assert!(data == text);
    }
    Ok(())
}

/// All ranks work together until some are lost, and then say how many are left. The `victims` kill themselves.
async fn survive(world: &Comm<'_>, victims: &[&str]) -> Result<()> {
    world.barrier().await?;
    if world.rank() == Rank(0) {
        println!("started");
    }
    if victims.contains(&world.rank().to_string().as_str()) {
        shell(&format!("kill -KILL {}", process::id()));
    }
    while world.barrier().await.is_ok() {
        world.sleep(Duration::from_millis(20)).await?;
    }
    loop {
        let living = world.shrink().await?;
        if living.barrier().await.is_ok() {
            println!("{} are left", living.size());
            return Ok(());
        }
    }
}

/// Rank 1 exits as soon as it has sent ten messages, of so many bytes, to rank 0.
async fn desert(world: &Comm<'_>, len: usize) -> Result<()> {
    for turn in 0..10 {
        let mut data = pattern(turn, len);
        match world.rank() {
            Rank(0) => world.recv(Rank(1), TAG, &mut data).await.map(drop)?,
            _ => world.send(Rank(0), TAG, &data).await?,
        }
        assert!(data == pattern(turn, len));
    }
    match world.rank() {
        Rank(0) => println!("all have come"),
        _ => process::exit(0),
    }
    Ok(())
}

/// Each line of rank 0's input goes from rank to rank, and the last one prints it.
async fn parrot(world: &Comm<'_>) -> Result<()> {
    let (mut lines, is_first) = (std::io::stdin().lines(), world.rank() == Rank(0));
    loop {
        let line: Option<String> = match is_first {
            true => lines.next().map(|line| line.expect("text")),
            false => world.recv_value(world.neighbour(-1), TAG).await?.0,
        };
        match &line {
            _ if world.neighbour(1) != Rank(0) => {
                world.send_value(world.neighbour(1), TAG, &line).await?
            }
            Some(line) => println!("{line}"),
            None => {}
        }
        if line.is_none() {
            return Ok(());
        }
    }
}

/// Prints the seconds of each broadcast from rank 0: the slowest rank's, after a barrier.
async fn broadcast(world: &Comm<'_>, len: usize, times: u32) -> Result<()> {
    for turn in 0..times {
        let expected = pattern(turn, len);
        let mut data = if world.rank() == Rank(0) { expected.clone() } else { vec![0; len] };
        world.barrier().await?;
        let start = world.now();
        world.broadcast(Rank(0), &mut data).await?;
        let mut seconds = [(world.now() - start).as_secs_f64()];
        world.allreduce(&mut seconds, Max).await?;
        assert!(data == expected, "broadcast {turn}");
        if world.rank() == Rank(0) {
            println!("{}", seconds[0]);
        }
    }
    Ok(())
}

/// The PCs' side of the firmware `echo-and-job`, which is the last rank.
async fn meet_board(world: &Comm<'_>) -> Result<()> {
    let (board, mut number) = (world.size() as u32 - 1, [1u32]);
    world.barrier().await?;
    world.broadcast(Rank(0), &mut number).await?;
    if world.rank() == Rank(board & (board - 1)) {
        world.recv(Rank(board), TAG, &mut number).await?;
        world.send(Rank(board), TAG, &[number[0] + 100]).await?;
    }
    world.allreduce(&mut number, Sum).await
}

/// The word `then` starts another job.
fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    arguments.split(|word| word == "then").try_for_each(run)
}

/// Sends a board a message, and prints the bytes a second that it has gone at, there and back.
async fn mirror(world: &Comm<'_>, len: usize) -> Result<()> {
    let (sent, mut back, start) = (convoke_tests::pattern(1, len), vec![0; len], world.now());
    world.send(Rank(1), Tag(7), &sent).await?;
    world.recv(Rank(1), Tag(8), &mut back).await?;
    assert!(sent == back);
    println!("rate {:.0}", 2.0 * len as f64 / (world.now() - start).as_secs_f64());
    Ok(())
}

fn run(arguments: &[String]) -> Result<()> {
    if let [word, line] = arguments
        && word == "outside"
    {
        shell(line);
        return Ok(());
    } else if arguments == ["async-deadlock"] {
        return futures_executor::block_on(convoke::run_async(deadlock));
    } else if arguments == ["miss-the-end"] {
        return convoke::Job::new().rejoinable().run(miss_the_end);
    }
    convoke::run(async |world| match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["barrier"] => world.barrier().await,
        ["mirror", len] => mirror(world, len.parse().expect("bytes")).await,
        ["await-mirror"] => world.recv(Rank(1), Tag(8), &mut [0u8]).await.map(drop),
        ["meet-board"] => meet_board(world).await,
        ["crowd"] => crowd::program(world, &mut [0; _]).await.map(|sum| println!("sum {sum}")),
        ["circle", seconds] => circle(world, seconds.parse().expect("seconds")).await,
        ["broadcast", len, times] => {
            broadcast(world, len.parse().expect("bytes"), times.parse().expect("a count")).await
        }
        ["all-at-once"] => all_at_once(world).await,
        ["shell", line] => world.barrier().await.map(|()| shell(line)),
        #[cfg(target_os = "linux")]
        ["huge-pages"] => all_at_once(world).await.map(|()| huge_pages()),
        ["fall-silent"] => fall_silent(world).await,
        ["withdraw"] => withdraw(world).await,
        ["secret"] => secret(world).await,
        ["survive", ref victims @ ..] => survive(world, victims).await,
        ["desert", len] => desert(world, len.parse().expect("bytes")).await,
        ["parrot"] => parrot(world).await,
        ["late-send", seconds] => late_send(world, seconds.parse().expect("seconds")).await,
        ["deadlock"] => deadlock(world).await,
        ["unpolled-deadlock"] => unpolled_deadlock(world).await,
        ["hidden-deadlock", seconds] => {
            hidden_deadlock(world, seconds.parse().expect("seconds")).await
        }
        ["fail", how] => fail(world, how).await,
        ["allocations"] => allocations(world).await,
        #[cfg(target_os = "linux")]
        ["flood"] => flood(world).await,
        #[cfg(target_os = "linux")]
        ["mapped"] => mapped(world).await,
        #[cfg(target_os = "linux")]
        ["cores"] => world.barrier().await.map(|()| cores()),
        #[cfg(target_os = "linux")]
        ["cores", line] => world.barrier().await.map(|()| (cores(), shell(line)).0),
        #[cfg(target_os = "linux")]
        ["idle", seconds] => idle(world, seconds.parse().expect("seconds")).await,
        _ => Err(Error::Usage("no such case")),
    })
}
