//! Running out of files, addresses or room for output, wherever that happens.

use std::thread;

use super::*;

fn is_told((status, _, error): (i32, String, String)) -> bool {
    let names_files = error.contains("ulimit -n") || error.contains("Too many open files");
    assert!(status == 0 || names_files, "{error}");
    status != 0
}

/// Of the runs under ever higher limits, the first fails and the last does not.
fn tells_until_there_are_enough(limits: &[u32], command: impl Fn(&str) -> Command + Sync) {
    let fails = |limit| is_told(outcome(&mut command(&format!("-n {limit}"))));
    // Side by side, since some wait out the join timeout.
    let failures: Vec<_> = thread::scope(|scope| {
        let runs: Vec<_> = limits.iter().map(|limit| scope.spawn(move || fails(limit))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    assert!(failures[0] && !failures[limits.len() - 1], "{failures:?}");
}

#[test]
fn a_rank_says_so_whether_it_sets_up_dials_or_accepts() {
    for transport in ["--transport=shm", "--transport=tcp"] {
        tells_until_there_are_enough(&[6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 64], |limit| {
            let script = format!(r#"[ $CONVOKE_RANK != 0 ] || ulimit {limit}; exec "$0" "$@""#);
            run(4, &[transport, "--join-timeout=5", "sh", "-c", &script, TEST_RANK, "mapped"])
        });
    }
}

#[test]
fn so_does_the_thread_that_could_not_dial_and_not_one_that_it_lets_down() {
    let limits: Vec<_> = (8..48).chain([256]).collect();
    tells_until_there_are_enough(&limits, |limit| {
        let mut threads = limited(limit, &[TEST_RANK, "barrier"]);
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
        tells_until_there_are_enough(&limits, |limit| limited(limit, words));
    }
}

#[test]
fn a_limit_on_the_length_of_files_makes_the_rings_shorter_or_leaves_tcp() {
    for (blocks, has_rings) in [(100, true), (4, false)] {
        let words = [
            &PROGRAMS["convoke"],
            "run",
            "-n3",
            TEST_RANK,
            "mapped",
            "then",
            "broadcast",
            "400000",
            "1",
        ];
        let said = lines(&mut limited(&format!("-f {blocks}"), &words));
        assert!(said.len() == 4 && said.contains(&"0".into()) != has_rings, "{said:?}");
    }
    let words =
        [&PROGRAMS["convoke"], "farm", "--quiet", "head -c 1000000 /dev/zero #", ":::", "a"];
    let (status, _, error) = outcome(&mut limited("-f 100", &words));
    assert!(status == 1 && error.contains("File too large"), "{error}");
    let (status, _, error) =
        outcome(limited("-f 1", &[&PROGRAMS["dsm_heat"], "/dev/null"]).env("CONVOKE_RANKS", "2"));
    assert!(status == 1 && error.contains("ulimit -f"), "{error}");
}

#[test]
fn a_limit_on_addresses_makes_the_buffers_shorter_or_is_named() {
    let threads =
        |limit| outcome(limited(limit, &[TEST_RANK, "all-at-once"]).env("CONVOKE_RANKS", "48"));
    assert_eq!(threads("-v 8000000"), (0, String::new(), String::new()));
    let (status, _, error) = threads("-v 100000");
    assert!(status == 1 && error.contains("ulimit -v"), "{error}");
}

#[test]
fn an_output_that_is_full_is_an_error_only_if_something_is_lost() {
    for (words, redirection, expected) in [
        ("farm echo ::: a", "2>", 0),
        ("farm exit ::: 3", "2>", 1),
        ("farm echo ::: a", ">", 1),
        ("farm 'echo >&2' ::: a", "2>", 1),
        ("farm --hosts missing echo ::: a", "2>", 1),
        ("run -n 2 true", "2>", 0),
        ("run -n 2 sh -c 'exit 3'", "2>", 3),
        ("run -n 2 sh -c 'echo >&2'", "2>", 1),
        ("run -n 2 missing", "2>", 127),
        ("run -n 2 echo", ">", 1),
        ("sim echo --topology ring:3", ">", 1),
    ] {
        let script = format!("'{}' {words} {redirection}/dev/full", PROGRAMS["convoke"]);
        assert_eq!(outcome(command("sh").args(["-c", &script])).0, expected, "{script}");
    }
}
