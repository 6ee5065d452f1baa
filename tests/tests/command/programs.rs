//! Programs that link Convoke, as threads and as processes.

use super::*;

/// Both ways of running an example must print the same.
fn example(name: &str, ranks: u32, words: &[&str]) -> Vec<String> {
    let threads = lines(program(name).args(words).env("CONVOKE_RANKS", ranks.to_string()));
    assert_eq!(lines(run(ranks, &[&PROGRAMS[name]]).args(words)), threads);
    threads
}

#[test]
fn pi() {
    assert_eq!(lines(&mut program("pi")), ["pi = 3.141592653590"]);
    assert_eq!(example("pi", 4, &[]), ["pi = 3.141592653590"]);
    assert_eq!(example("pi", 3, &["1"]), ["pi = 3.200000000000"]);
    for bad in ["0", "-5", "many"] {
        let (status, _, error) = outcome(program("pi").arg(bad));
        assert!(status == 2 && error.starts_with("usage: pi [INTERVALS]"));
    }
}

#[test]
fn counter() {
    assert_eq!(example("counter", 1, &[]), ["dsm = 10000", "window = 10000"]);
    assert_eq!(lines(&mut run(4, &[&PROGRAMS["counter"], "500"])), ["dsm = 2000", "window = 2000"]);
    assert_eq!(example("counter", 3, &["7"]), ["dsm = 21", "window = 21"]);
}

#[test]
#[ignore = "on a busy machine each of its steps waits for a core: `.ci/run slow`"]
fn counter_at_full_length() {
    assert_eq!(lines(&mut run(4, &[&PROGRAMS["counter"]])), ["dsm = 40000", "window = 40000"]);
}

#[test]
fn hello() {
    assert_eq!(example("hello", 2, &[]), ["hello from rank 0 of 2", "hello from rank 1 of 2"]);
}

#[test]
fn ring() {
    assert_eq!(example("ring", 1, &[]).len(), 2);
    let blocks = [(0, 2), (1, 0), (2, 1)]
        .map(|(rank, from)| format!("rank {rank} now has the block of rank {from}"));
    assert_eq!(
        example("ring", 3, &[]),
        [&blocks[..], &["the token is back at rank 0 after 3 hops".into()]].concat()
    );
}

#[test]
fn sensors() {
    let said = example("sensors", 3, &["1"]);
    assert!(said[0].starts_with("checksum") && said[3].starts_with("round 1: mean"), "{said:?}");
    assert_eq!(said, [&said[0], &said[3]].map(|line| vec![line.clone(); 3]).concat());
}

#[test]
fn tokio_service() {
    let counts = ["1229 primes below 10000", "25 primes below 100", "78498 primes below 1000000"];
    assert_eq!(example("tokio_service", 3, &[]), counts.map(|count| format!("there are {count}")));
}

#[test]
fn pitfalls_are_explained() {
    let waits = |what: &str| [format!("rank 0 waits to {what}"), "pitfalls/mistakes.rs:".into()];
    let calls = |first: &str, second: &str| {
        [format!("rank 0 called {first}"), format!("rank 1 called {second}")]
    };
    let sum = "allreduce of 1 × i32 with Sum";
    let from = |root| format!("broadcast of 1 × i32 from root {root}");
    for (case, explanation) in [
        ("recv-recv", waits("receive from rank 1 with tag 1")),
        ("send-send", waits("send 1048576 × f64 to rank 1 with tag 2")),
        ("type", calls(sum, "allreduce of 1 × f32")),
        ("op", calls(sum, "allreduce of 1 × i32 with Max")),
        ("count", calls("allreduce of 3 × i32", "allreduce of 4 × i32")),
        ("root", calls(&from(0), &from(1))),
        ("kind", calls("barrier", sum)),
        ("unreceived", ["rank 1 finished without receiving".into(), "rank 0 with tag 3".into()]),
    ] {
        let jobs = [program("pitfalls"), run(2, &[&PROGRAMS["pitfalls"]])];
        for job in jobs.map(|mut job| job.arg(case).spawn().unwrap()) {
            let Output { status, stderr, .. } = job.wait_with_output().unwrap();
            let error = String::from_utf8(stderr).unwrap();
            assert_eq!(status.code(), Some(1), "{case}: {error}");
            assert!(explanation.iter().all(|part| error.contains(part)), "{case}: {error}");
        }
    }
    for case in ["ordered", "odd-even", "sendrecv", "joined"] {
        let blocks = ["rank 0 has the block of rank 1", "rank 1 has the block of rank 0"];
        assert_eq!(example("pitfalls", 2, &[case]), blocks);
    }
    assert_eq!(outcome(program("pitfalls").arg("Type")).0, 2);
}

#[test]
fn every_rank_of_a_deadlock_says_what_it_waits_for() {
    let (status, _, error) = outcome(&mut run(4, &[TEST_RANK, "deadlock"]));
    let mut waits: Vec<_> = (error.lines())
        .filter_map(|line| line.strip_prefix("convoke: deadlock: "))
        .map(|wait| wait.trim_end_matches(|last: char| last.is_ascii_digit()))
        .collect();
    waits.sort();
    let expected = [
        "rank 0 waits to end the job, its program having returned",
        "rank 1 waits to probe any rank with any tag, at tests/src/bin/test-rank.rs:",
        "rank 2 waits to receive from rank 3 with tag 2, at tests/src/bin/test-rank.rs:",
        "rank 3 waits to receive from rank 2 with tag 3, at tests/src/bin/test-rank.rs:",
    ];
    assert_eq!((status, &waits[..]), (1, &expected[..]));
}

#[test]
fn a_deadlock_behind_an_unpolled_operation_gives_its_line_and_the_remedy() {
    let (status, line, error) = outcome(&mut run(2, &[TEST_RANK, "unpolled-deadlock"]));
    let blame = format!("test-rank.rs:{}, and no longer polls that", line.trim());
    assert_eq!(status, 1);
    assert!(error.contains(&blame) && error.contains("make it a request with `start`"), "{error}");
    assert!(error.contains("rank 0 waits to receive from rank 1 with tag 2"), "{error}");
}

#[test]
fn a_deadlock_behind_other_wakers_is_found_once_no_thread_could_use_them() {
    let (mut threads, words) = (command(TEST_RANK), ["hidden-deadlock", "3"]);
    threads.env("CONVOKE_RANKS", "3").stdout(Stdio::piped()).stderr(Stdio::piped());
    for job in [threads, run(3, &[TEST_RANK])].map(|mut job| job.args(words).spawn().unwrap()) {
        let Output { status, stdout, stderr } = job.wait_with_output().unwrap();
        let error = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), stdout), (Some(1), b"the thread is done\n".repeat(3)));
        assert!(error.contains("rank 2 waits to probe rank 1 with tag 2"), "{error}");
        assert!(error.contains("rank 2 has not asked for a message from rank 1 with tag 1"));
    }
}

#[test]
fn a_job_of_256_ranks() {
    assert_eq!(lines(&mut run(256, &[&PROGRAMS["hello"]])).len(), 256);
}

#[test]
fn ranks_run_one_job_after_another() {
    let pi = &PROGRAMS["pi"];
    assert_eq!(
        lines(&mut shell(3, &format!("'{pi}' 1 && '{pi}' 2"))),
        ["pi = 3.162352941176", "pi = 3.200000000000"]
    );
}

#[test]
fn without_a_launcher_rank_0_coordinates_even_if_it_starts_last() {
    let address = launchers::free_address(77);
    let ranks = ["2", "1", "0"].map(|rank| {
        let place =
            [("CONVOKE_RANK", rank), ("CONVOKE_SIZE", "3"), ("CONVOKE_COORDINATOR", &address)];
        std::thread::sleep(std::time::Duration::from_millis(100));
        program("pi").envs(place).env("CONVOKE_KEY", "aB".repeat(32)).spawn().unwrap()
    });
    let outputs = ranks.map(|rank| rank.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    assert_eq!(outputs[2].stdout, b"pi = 3.141592653590\n");
}

#[test]
fn a_bad_setting_is_named() {
    let place = "CONVOKE_RANK=0 CONVOKE_SIZE=2 CONVOKE_COORDINATOR=127.0.0.1:9";
    for (settings, name) in [
        ("CONVOKE_RANKS=0", "RANKS"),
        ("CONVOKE_RANKS=four", "RANKS"),
        ("CONVOKE_LIVENESS=-1", "LIVENESS"),
        ("CONVOKE_RANK=0", "SIZE"),
        ("CONVOKE_RANK=2 CONVOKE_SIZE=2", "RANK"),
        ("CONVOKE_RANK=0 CONVOKE_SIZE=2", "COORDINATOR"),
        (place, "KEY"),
        (&format!("{place} CONVOKE_KEY=secret"), "KEY"),
    ] {
        let (status, _, error) = outcome(
            program("hello").envs(settings.split(' ').filter_map(|pair| pair.split_once('='))),
        );
        assert!(
            status == 1 && error.starts_with(&format!("Error: CONVOKE_{name} must be")),
            "{error}"
        );
        assert!(!error.contains("secret"));
    }
}

#[test]
fn messages_allocate_nothing() {
    assert_eq!(lines(&mut run(2, &[TEST_RANK, "allocations"])), ["0", "0"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_million_unwanted_messages_leave_memory_flat() {
    let growth = lines(&mut run(3, &[TEST_RANK, "flood"]));
    // Their payloads alone are 61 MiB, and the credit is 1 MiB.
    assert!(
        growth.len() == 3 && growth.iter().all(|kib| kib.parse::<u32>().unwrap() < 3 << 10),
        "{growth:?}"
    );
}

#[test]
fn bench_reports_each_size() {
    let bench = |words: &[&str]| outcome(program("convoke").args(["bench", "-n"]).args(words));
    let (_, csv, _) = bench(&["2", "--transport", "tcp", "--csv", "allreduce", "barrier"]);
    let rows: Vec<_> = csv.lines().map(|row| row.rsplit_once(',').unwrap()).collect();
    let sizes =
        ["8", "1024", "65536", "1048576", "4194304"].map(|bytes| format!("allreduce,2,{bytes}"));
    assert!(
        rows.iter()
            .map(|row| row.0)
            .eq(["barrier,2,0"].into_iter().chain(sizes.iter().map(String::as_str))),
        "{csv}"
    );
    assert!(rows.iter().all(|row| row.1.parse::<f64>().unwrap() > 0.0));

    let json: serde_json::Value =
        serde_json::from_str(&bench(&["3", "--json", "barrier"]).1).unwrap();
    assert_eq!((json[0]["case"].as_str(), json[0]["ranks"].as_u64()), (Some("barrier"), Some(3)));
    assert_eq!(
        bench(&["1"]),
        (1, String::new(), "convoke: the benchmark needs at least 2 ranks\n".into())
    );
}

/// That they really use it is for `.ci/run network` to show.
#[test]
fn ranks_and_threads_can_be_told_to_use_udp() {
    let (done, mut threads) = ((0, String::new(), String::new()), command(TEST_RANK));
    assert_eq!(outcome(&mut run(5, &["--transport", "udp", TEST_RANK, "circle", "0"])), done);
    threads.args(["circle", "0"]).env("CONVOKE_RANKS", "3");
    assert_eq!(outcome(threads.env("CONVOKE_TRANSPORT", "UDP")), done);
    let (status, _, error) = outcome(threads.env("CONVOKE_TRANSPORT", "pigeon"));
    assert!(
        status == 1 && error.contains("CONVOKE_TRANSPORT must be `auto`, `shm`, `tcp` or `udp`"),
        "{error}"
    );
}
