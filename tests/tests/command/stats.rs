//! `convoke run --stats`.

use serde_json::{Value, json};

use crate::{outcome, run};

const RANK: &str = env!("CARGO_BIN_EXE_measured-rank");
const RUNNERS: [&str; 2] = ["run", "run_async"];

/// The status, and the figures of both ranks.
fn measure(words: &[&str]) -> (i32, Vec<Value>) {
    let (status, _, error) = outcome(run(2, &["--stats", "--json"]).args(words));
    let summary: Value = serde_json::from_str(error.lines().last().unwrap()).expect(&error);
    let ranks = summary["ranks"].as_array().unwrap().clone();
    assert_eq!(ranks.iter().map(|row| &row["rank"]).collect::<Vec<_>>(), [0, 1]);
    (status, ranks)
}

fn counts(rank: &Value) -> [u64; 4] {
    ["messages_sent", "bytes_sent", "messages_received", "bytes_received"]
        .map(|name| rank[name].as_u64().expect(name))
}

#[test]
fn every_message_and_byte_counts_once() {
    // Both ways: the replacement, a split's entry, and the sum. One way: three messages, the last a string with its digest.
    let (both, one) = (100 + 16 + 24, 1_000_000 + 4 + 5);
    for runner in RUNNERS {
        let (status, ranks) = measure(&[RANK, runner, "traffic"]);
        assert_eq!(status, 0);
        assert_eq!(counts(&ranks[0]), [6, both + one, 3, both]);
        assert_eq!(counts(&ranks[1]), [3, both, 6, both + one]);
    }
}

#[test]
fn the_start_and_the_end_do_not_count() {
    let (_, ranks) = measure(&[RANK, "run", "pause", "compute"]);
    assert_eq!([counts(&ranks[0]), counts(&ranks[1])], [[0; 4]; 2]);
    assert_eq!(ranks[0]["seconds_waiting"], 0.0);
}

#[test]
fn the_table_is_all_that_is_added() {
    let (_, plain_out, plain_error) = outcome(&mut run(2, &[RANK, "run", "traffic"]));
    let (status, out, error) = outcome(&mut run(2, &["--stats", RANK, "run", "traffic"]));
    assert_eq!((status, out, plain_error.as_str()), (0, plain_out, ""));
    let starts = [
        "rank  sent  bytes sent  received  bytes received  computing s  waiting s",
        "   0     6     1000149         3             140  ",
        "   1     3         140         6         1000149  ",
    ];
    assert_eq!(error.lines().count(), 3, "{error}");
    for (line, start) in error.lines().zip(starts) {
        assert!(line.starts_with(start) && line.len() == starts[0].len(), "{error}");
    }
}

/// A slow machine only lengthens a pause.
#[test]
fn a_pause_is_charged_to_its_cause() {
    let (computing, waiting) = ("seconds_computing", "seconds_waiting");
    for runner in RUNNERS {
        for (how, column) in [
            ("await", waiting),
            ("wait", waiting),
            ("compute", computing),
            ("overlap", computing),
            ("foreign", computing),
        ] {
            let (status, ranks) = measure(&[RANK, runner, "pause", how]);
            let is_charged = |rank: &Value| rank[column].as_f64().unwrap() >= 0.2;
            assert!(status == 0 && ranks.iter().all(is_charged), "{runner} {how}: {ranks:?}");
        }
    }
}

#[test]
fn a_job_that_fails_has_figures_too() {
    for (how, expected) in [("error", 1), ("panic", 101), ("deadlock", 1), ("exit", 3)] {
        let (status, ranks) = measure(&["--keep-going", RANK, "run", "fail", how]);
        // Either rank may be the first to exit.
        assert!(status == expected || status == 1, "{how}: {status}");
        assert_eq!(counts(&ranks[1]), [1, 1, 1, 4], "{how}");
        match how {
            "exit" => assert_eq!(ranks[0], json!({ "rank": 0, "reported": false })),
            _ => assert_eq!(counts(&ranks[0]), [1, 4, 1, 1], "{how}"),
        }
    }
}

#[test]
fn a_rank_that_reports_nothing_has_a_row_that_says_so() {
    let script = r#"[ "$CONVOKE_RANK" = 0 ] || exec sleep 600; printf unfinished >&2; exit 7"#;
    let (status, _, error) = outcome(&mut run(2, &["--stats", "--tag-output", "sh", "-c", script]));
    let lines: Vec<_> = error.lines().collect();
    assert_eq!((status, lines[0]), (7, "[0] unfinished"), "{error}");
    assert!(lines[1].starts_with("convoke: rank 0 failed") && lines[2].starts_with("rank  sent"));
    assert!(lines[3].starts_with("   0  no report"), "{error}");
}

#[test]
fn a_restart_costs_no_other_rank_its_row() {
    let script = r#"[ "$CONVOKE_RANK" != 0 ] || { sleep 0.5; exit 7; }"#;
    let (_, _, error) = outcome(&mut run(3, &["--stats", "--restart=1", "sh", "-c", script]));
    assert_eq!(error.matches("no report").count(), 3, "{error}");
}

#[test]
fn no_file_is_left_behind() {
    let script = r#"echo nonsense >"$CONVOKE_STATS" && dirname "$CONVOKE_STATS""#;
    let (status, folder, error) = outcome(&mut run(1, &["--stats", "sh", "-c", script]));
    assert!(status == 0 && error.contains("no report"), "{error}");
    assert!(folder.contains("convoke-stats-") && !std::fs::exists(folder.trim()).unwrap());
}

#[test]
fn json_needs_stats() {
    let (status, _, error) = outcome(&mut run(1, &["--json", "true"]));
    assert!(status == 2 && error.contains("--stats"), "{error}");
}
