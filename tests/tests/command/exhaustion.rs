//! Running out of file descriptors, wherever that happens.

use std::thread;

use super::*;

fn is_told((status, _, error): (i32, String, String)) -> bool {
    let names_files = error.contains("ulimit -n") || error.contains("Too many open files");
    assert!(status == 0 || names_files, "{error}");
    status != 0
}

/// Of the runs under ever higher limits, the first fails and the last does not.
fn tells_until_there_are_enough(limits: &[u32], command: impl Fn(&str) -> Command + Sync) {
    let fails =
        |limit| is_told(outcome(&mut command(&format!(r#"ulimit -n {limit}; exec "$0" "$@""#))));
    // Side by side, since some wait out the join timeout.
    let failures: Vec<_> = thread::scope(|scope| {
        let runs: Vec<_> = limits.iter().map(|limit| scope.spawn(move || fails(limit))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    assert!(failures[0] && !failures[limits.len() - 1], "{failures:?}");
}

fn limited(script: &str, words: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).args(words).stdin(Stdio::null());
    command
}

#[test]
fn a_rank_says_so_whether_it_sets_up_dials_or_accepts() {
    for transport in ["--transport=shm", "--transport=tcp"] {
        tells_until_there_are_enough(&[6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 64], |script| {
            let script = format!("[ $CONVOKE_RANK = 0 ] || exec \"$0\" \"$@\"; {script}");
            run(4, &[transport, "--join-timeout=5", "sh", "-c", &script, TEST_RANK, "mapped"])
        });
    }
}

#[test]
fn so_does_the_thread_that_could_not_dial_and_not_one_that_it_lets_down() {
    let limits: Vec<_> = (8..48).chain([256]).collect();
    tells_until_there_are_enough(&limits, |script| {
        let mut threads = limited(script, &[TEST_RANK, "barrier"]);
        threads.env("CONVOKE_RANKS", "4").env("CONVOKE_JOIN_TIMEOUT", "5");
        threads
    });
}

#[test]
fn so_do_the_launcher_and_the_farm() {
    let (convoke, limits) = (&*PROGRAMS["convoke"], [8, 11, 14, 17, 20, 24, 30, 40, 256]);
    for words in [
        &[convoke, "run", "-n4", "--join-timeout=5", TEST_RANK, "barrier"][..],
        &[convoke, "farm", "-j4", "sleep", ":::", "0.1", "0.1", "0.1", "0.1"],
    ] {
        tells_until_there_are_enough(&limits, |script| limited(script, words));
    }
}
