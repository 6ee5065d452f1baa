//! Arguments, input and output of programs that know nothing of Convoke.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;

use super::*;

#[test]
fn each_rank_learns_its_place() {
    assert_eq!(
        lines(&mut shell(3, "echo $CONVOKE_RANK of $CONVOKE_SIZE")),
        ["0 of 3", "1 of 3", "2 of 3"]
    );
}

#[test]
fn arguments_pass_byte_for_byte() {
    let words: [&[u8]; 8] =
        [b"", b"--", b"-n", b"--help", b"--tag-output", b"a  b\n", b"$HOME '\"*", b"\xff\xfe"];
    for separator in [&[][..], &["--"]] {
        let output = run(1, separator)
            .args(["printf", "<%s>"])
            .args(words.map(OsStr::from_bytes))
            .output()
            .unwrap();
        assert_eq!(output.stdout, words.map(|word| [b"<", word, b">"].concat()).concat());
    }
    assert_eq!(lines(&mut run(1, &["echo", "--", "x"])), ["-- x"]);
    assert_eq!(lines(&mut run(1, &["echo", "--tag-output"])), ["--tag-output"]);
}

#[test]
fn only_rank_0_gets_the_input() {
    let mut child = run(3, &["--tag-output", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"one\ntwo\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"[0] one\n[0] two\n");
}

#[test]
fn lines_never_mix_even_in_one_pipe() {
    let script = r#"i=0; while [ $i -lt 200 ]; do
        printf "out $CONVOKE_RANK"; printf "error $CONVOKE_RANK" >&2
        printf " %9000s\n" x; printf " %9000s\n" x >&2; i=$((i + 1))
    done"#;
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut child =
        shell(4, script).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert!(child.wait().unwrap().success());
    for (stream, rank) in
        ["out", "error"].into_iter().flat_map(|stream| (0..4).map(move |rank| (stream, rank)))
    {
        let whole = format!("{stream} {rank} {:>9000}", "x");
        assert_eq!(text.lines().filter(|line| *line == whole).count(), 200);
    }
}

#[test]
fn an_unfinished_line_survives_a_crash() {
    let (status, out, error) = outcome(&mut run(
        1,
        &["--tag-output", "sh", "-c", "printf 'a\\nlast'; printf oops >&2; kill -KILL $$"],
    ));
    assert_eq!((status, out.as_str()), (137, "[0] a\n[0] last"));
    assert_eq!(error, "[0] oops\nconvoke: rank 0 failed with signal: 9 (SIGKILL)\n");
}

#[test]
fn unfinished_lines_of_different_ranks_stay_apart() {
    assert_eq!(lines(&mut shell(3, "printf $CONVOKE_RANK")), ["0", "1", "2"]);
}

#[test]
fn one_ranks_bytes_are_unchanged_however_long_the_line() {
    let output = run(1, &["head", "-c", "40000000", "/dev/zero"]).output().unwrap();
    assert!(output.stdout == vec![0; 40_000_000]);
}

#[test]
fn a_reader_that_leaves_ends_the_job() {
    let mut child = run(2, &["yes"]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn a_failure_is_told_while_nobody_reads_the_output() {
    let mut child =
        shell(2, "[ $CONVOKE_RANK = 0 ] && exec yes; sleep 0.5; exit 3").spawn().unwrap();
    let first = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(first, "convoke: rank 1 failed with exit status: 3");
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(3));
}

#[test]
fn bad_command_lines_are_explained() {
    let (status, _, error) = outcome(&mut run(2, &["no-such-program"]));
    assert!(
        status == 127
            && error
                .starts_with("convoke: cannot start \"no-such-program\" as rank 0: No such file"),
        "{error}"
    );
    assert_eq!(outcome(&mut run(1, &["/"])).0, 126);
    assert!(outcome(program("convoke").args(["run", "-np", "2", "true"])).2.contains("-n here"));
    let beside = outcome(run(1, &["Cargo.toml"]).current_dir(env!("CARGO_MANIFEST_DIR"))).2;
    assert!(beside.ends_with("the one in this directory is \"./Cargo.toml\"\n"), "{beside}");
    let folder = tempfile::tempdir().unwrap();
    let crlf = "printf '#!/bin/sh\\r\\n' >crlf; chmod +x crlf";
    assert_eq!(outcome(command("sh").args(["-c", crlf]).current_dir(&folder)).0, 0);
    let crlf = outcome(run(1, &["./crlf"]).current_dir(&folder)).2;
    assert!(crlf.ends_with("or its #! line ends in CRLF\n"), "{crlf}");
    let limited = format!("ulimit -n 40; exec '{}' run -n 100 sleep 600", PROGRAMS["convoke"]);
    let limited = outcome(command("sh").args(["-c", &limited])).2;
    assert!(limited.ends_with("100 ranks need `ulimit -n` to be 556\n"), "{limited}");
    for (ranks, words, complaint) in [
        (0, &["true"][..], "a number from 1 to 65536"),
        (65_537, &["true"], "a number from 1 to 65536"),
        (1, &[], "<PROGRAM>"),
        (1, &["--liveness=soon", "true"], "a positive number of seconds"),
        (1, &["--transport=pigeon", "true"], "possible values: auto, shm, tcp"),
        (1, &["--tag-outptu", "true"], "--tag-output"),
    ] {
        let (status, _, error) = outcome(&mut run(ranks, words));
        assert!(status == 2 && error.contains(complaint), "{error}");
    }
}

#[test]
fn a_line_that_is_redrawn_shows_at_once() {
    for (options, script, expected) in [
        ("--", r"printf '\r1%%'; printf '\r2%%'", "\r1%\r2%"),
        ("--", r"printf '1%%\r'", "1%\r"),
        ("--tag-output", r"printf 'a\r\n1%%\r2%%'", "[0] a\r\n[0] 1%\r[0] 2%"),
    ] {
        let mut job = run(1, &[options, "sh", "-c", &format!("{script}; cat")]);
        let (mut job, mut shown) =
            (job.stdin(Stdio::piped()).spawn().unwrap(), vec![0; expected.len()]);
        job.stdout.as_mut().unwrap().read_exact(&mut shown).unwrap();
        assert_eq!(String::from_utf8(shown).unwrap(), expected);
        assert!(job.wait().unwrap().success());
    }
}
