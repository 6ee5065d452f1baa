//! Ranks that share memory, as processes.

use std::io::{BufRead, BufReader, Read};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

fn figures(command: &mut Command) -> Vec<u64> {
    lines(command).iter().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn it_is_the_default_and_64_ranks_map_under_256_mib() {
    let kib = figures(&mut run(64, &[TEST_RANK, "mapped"]));
    assert!(kib.len() == 64 && !kib.contains(&0) && kib.iter().sum::<u64>() < 256 << 10, "{kib:?}");
    assert_eq!(figures(&mut run(2, &["--transport=tcp", TEST_RANK, "mapped"])), [0, 0]);
}

#[test]
fn threads_share_it_too() {
    let mut threads = command(TEST_RANK);
    let kib = figures(threads.arg("mapped").env("CONVOKE_RANKS", "2"));
    assert!(kib.len() == 2 && !kib.contains(&0), "{kib:?}");
}

#[test]
fn every_byte_arrives_with_one_copy_and_without() {
    for one_copy in ["on", "OFF"] {
        let mut job = run(3, &["--transport=shm", TEST_RANK, "circle", "1"]);
        assert_eq!(lines(job.env("CONVOKE_ONE_COPY", one_copy)), ["started"]);
    }
}

/// What a process has mapped for all to see, and the sockets at which it is called, have no name in any folder.
#[test]
fn a_killed_rank_is_named_and_leaves_nothing() {
    let script = format!("[ $CONVOKE_RANK = 1 ] && echo $$; exec '{TEST_RANK}' circle 600");
    let words = ["--transport=shm", "--keep-going", "--liveness=off", "sh", "-c", &script];
    let mut job = run(2, &words).spawn().unwrap();
    let said = BufReader::new(job.stdout.take().unwrap()).lines();
    let pid = said.take(2).filter_map(|line| line.unwrap().parse().ok()).last().unwrap();

    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let shared: Vec<_> = maps.lines().filter(|line| line.contains(" rw-s ")).collect();
    let is_nameless = |line: &&str| line.ends_with("/memfd:convoke (deleted)");
    assert!(!shared.is_empty() && shared.iter().all(is_nameless), "{shared:?}");

    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    let mut error = String::new();
    job.stderr.take().unwrap().read_to_string(&mut error).unwrap();
    assert!(error.contains("Error: rank 1 "), "{error}");
    assert_eq!(job.wait().unwrap().code(), Some(137));
}

#[test]
fn ranks_share_out_the_cores_if_there_are_enough() {
    let cores = std::thread::available_parallelism().unwrap().get() as u64;
    let all = figures(&mut run(1, &[TEST_RANK, "cores"]));
    // Each rank prints the cores that it may use, and a lone core cannot be shared out.
    // Other tests' jobs may have them for a while.
    let apart = if cores > 1 { all.clone() } else { all.repeat(2) };
    eventually(|| figures(&mut run(2, &[TEST_RANK, "cores"])) == apart);
    let unpinned = figures(run(2, &[TEST_RANK, "cores"]).env("CONVOKE_PIN", "off"));
    let crowded = figures(&mut run(cores as u32 + 1, &[TEST_RANK, "cores"]));
    assert_eq!(
        [unpinned.len(), crowded.len()],
        [2, cores as usize + 1].map(|ranks| ranks * all.len())
    );
}

#[test]
fn two_jobs_are_never_pinned_to_one_core() {
    let all = figures(&mut run(1, &[TEST_RANK, "cores"])).len();
    // Each rank prints its cores and an empty line. Rank 0 then waits for its input.
    let mut first = run(2, &[TEST_RANK, "cores", "echo; cat"]);
    eventually(|| {
        let mut job = first.stdin(Stdio::piped()).spawn().unwrap();
        let (mut said, mut cores) = (BufReader::new(job.stdout.take().unwrap()).lines(), 0);
        for _ in 0..2 {
            cores += said.by_ref().take_while(|line| !line.as_ref().unwrap().is_empty()).count();
        }
        let is_pinned = cores == all.max(2);
        if is_pinned {
            assert_eq!(figures(&mut run(2, &[TEST_RANK, "cores"])).len(), 2 * all);
        }
        assert!(job.wait().unwrap().success());
        is_pinned
    });
}

#[test]
fn huge_pages_do_not_back_the_buffers() {
    assert_eq!(figures(&mut run(8, &[TEST_RANK, "huge-pages"])), [0; 8]);
}
