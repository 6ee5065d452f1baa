//! `--joblog` and `--resume`.

use super::*;

/// Users keep their logs, so this one must be read by every later release.
const VERSION_1: &str = include_str!("../../../golden/joblog-1.jsonl");

#[test]
fn a_resumed_run_does_exactly_what_had_not_succeeded() {
    let (lab, resume) = (Lab::new(), "--joblog log --resume echo ::: new e d c b a a old");
    lab.write("log", VERSION_1);
    assert_eq!(lab.output(&format!("--dry-run {resume}"), &[]).lines().count(), 6);
    assert_eq!(lab.output(resume, &[]), "new\ne\nd\nb\na\nold\n");
    assert_eq!(lab.output(resume, &[]), "");
    assert_eq!(lab.output("--joblog log echo ::: a", &[]), "a\n");
    assert_eq!(lab.output("--joblog log --resume echo ::: a b", &[]), "b\n");
    assert!(lab.read("log").starts_with(VERSION_1));
}

#[test]
fn what_is_written_is_pinned() {
    let lab = Lab::new();
    lab.write("tasks", b"echo a\nexit 3\nkill -9 $$\nsleep 600\n: \xff\n");
    lab.farm("-j1 --timeout 5 --joblog log tasks", &[]);
    lab.write("tasks", "echo a");
    lab.farm("--joblog log --resume tasks", &[]);
    let without_time = |line: &str| match line.split_once(r#""seconds":"#) {
        Some((start, rest)) => {
            format!("{start}\"seconds\":0.0{}\n", &rest[rest.find(',').unwrap()..])
        }
        None => format!("{line}\n"),
    };
    let written: String = lab.read("log").lines().map(without_time).collect();
    assert_eq!(written, include_str!("../../../golden/joblog-written.jsonl"));
}

#[test]
fn a_log_that_is_cut_short_anywhere_is_resumed() {
    let (lab, resume) = (Lab::new(), "-j1 --joblog log --resume echo ::: é b");
    lab.output(resume, &[]);
    let log = fs::read(lab.path("log")).unwrap();
    let ends: Vec<_> = (1..=log.len()).filter(|&len| log[len - 1] == b'\n').collect();
    for len in
        (0..log.len()).filter(|len| len % 7 == 0 || ends.iter().any(|end| end.abs_diff(*len) < 5))
    {
        lab.write("log", &log[..len]);
        assert_eq!(lab.output(resume, &[]), if len < ends[1] { "é\nb\n" } else { "b\n" }, "{len}");
        assert_eq!(lab.output(resume, &[]), "");
    }
}

#[test]
fn a_farm_that_is_killed_loses_only_what_was_running() {
    let (lab, words) = (
        Lab::new(),
        ["[ {} != 3 -o -e go ] || sleep 600; echo {} >>ran", ":::", "1", "2", "3", "4"],
    );
    let farm = lab.start("farm -j2 --joblog log", &words);
    eventually(|| lab.read("log").lines().count() == 4);
    assert!(lab.farm("--joblog log --resume", &words).2.contains("another farm is writing it"));
    drop(farm);
    lab.write("go", "");
    lab.output("--joblog log --resume", &words);
    assert!(lab.read("ran").len() == 8 && lab.read("ran").ends_with("3\n"));
}

#[test]
fn an_output_that_still_waits_its_turn_does_not_count_as_done() {
    let lab = Lab::new();
    lab.write("tasks", "[ -e go ] || sleep 600; echo a\necho b\necho >>silent");
    let farm = lab.start("farm -k -j2 --joblog log tasks", &[]);
    eventually(|| lab.read("log").contains("silent"));
    drop(farm);
    lab.write("go", "");
    assert_eq!(lab.output("--joblog log --resume tasks", &[]), "a\nb\n");
    assert_eq!(lab.output("--joblog log --resume tasks", &[]), "");
    assert_eq!(lab.read("silent"), "\n");
}

#[test]
fn a_file_that_cannot_be_used_is_left_as_it_is() {
    let lab = Lab::new();
    for (text, part) in [
        ("my notes", "not a job log"),
        ("{\"convoke_joblog\":1}\r{}\r", "a lone CR"),
        ("{\"convoke_joblog\":2}\n", "a later version"),
        ("{\"convoke_joblog\":1}\n{\"task\":\n{", "line 2 is damaged"),
        (
            &format!("{{\"convoke_joblog\":1}}\n{}", "x".repeat(64 << 20)),
            "line 2 is longer than 64 MiB",
        ),
    ] {
        lab.write("log", text);
        let (status, out, error) = lab.farm("--joblog log echo ::: a", &[]);
        assert!(
            (status, &*out) == (1, "") && error.contains(part) && lab.read("log") == text,
            "{error}"
        );
    }
}
