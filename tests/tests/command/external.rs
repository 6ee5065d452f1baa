//! Key files, and jobs with ranks that the launcher does not start.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, ChildStderr};

use super::*;

const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

thread_local! {
    /// Each test has a thread of its own.
    static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap();
}

fn path(name: &str) -> String {
    FOLDER.with(|folder| format!("{}/{name}.key", folder.path().display()))
}

fn key_file(name: &str, text: impl AsRef<[u8]>) -> String {
    let path = path(name);
    fs::write(&path, text).unwrap();
    path
}

#[test]
fn keygen_makes_a_private_file_and_overwrites_none() {
    let (file, keygen) =
        (path("made"), |words: &[&str]| outcome(program("convoke").arg("keygen").args(words)));
    assert_eq!(keygen(&[&file]), (0, String::new(), String::new()));
    let key = fs::read_to_string(&file).unwrap();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(lines(&mut run(1, &["--key-file", &file, "printenv", "CONVOKE_KEY"])), [key.trim()]);

    let (status, _, error) = keygen(&["--key-file", &file]);
    assert!(status == 1 && error.contains("File exists"), "{error}");
    assert_eq!(fs::read_to_string(&file).unwrap(), key);
    let printed = keygen(&[]).1;
    assert!(printed.len() == 65 && printed != key);
}

#[test]
fn a_key_file_is_read_as_editors_save_it() {
    let read = |text: &str| {
        outcome(&mut run(1, &["--key-file", &key_file("saved", text), "printenv", "CONVOKE_KEY"]))
    };
    for text in [KEY, &format!("\u{feff}{KEY}\r\n"), &format!("\n {} \n\n", KEY.to_uppercase())] {
        assert_eq!(read(text), (0, format!("{KEY}\n"), String::new()));
    }
    for text in ["", &KEY[1..], &format!("{KEY}\n{KEY}")] {
        let (status, _, error) = read(text);
        assert!(
            status == 1 && error.contains("64 hexadecimal digits") && !error.contains("abcdef"),
            "{error}"
        );
    }
}

/// A launcher that waits for ranks from elsewhere.
struct Waiting {
    launcher: Child,
    news: Lines<BufReader<ChildStderr>>,
    address: String,
}

impl Waiting {
    /// For three ranks, beside two of its own.
    fn start(name: &str, options: &[&str]) -> Self {
        let words =
            ["--external", "3", "--listen", "127.0.0.1:0", "--key-file", &key_file(name, KEY)];
        let mut launcher = run(2, &words).args(options).arg(&PROGRAMS["hello"]).spawn().unwrap();
        let mut news = BufReader::new(launcher.stderr.take().unwrap()).lines();
        let first = news.next().unwrap().unwrap();
        let address = first
            .strip_prefix("convoke: waiting at ")
            .and_then(|rest| rest.strip_suffix(" for ranks 2, 3, 4"));
        Self { address: address.expect(&first).into(), launcher, news }
    }

    fn applicant(&self, rank: &str, key: &str) -> Command {
        let mut command = program("hello");
        command.envs([
            ("CONVOKE_RANK", rank),
            ("CONVOKE_COORDINATOR", &self.address),
            ("CONVOKE_KEY", key),
        ]);
        command
    }

    #[track_caller]
    fn says(&mut self, ending: &str) {
        let mut said = Vec::new();
        let news = self.news.by_ref().map(Result::unwrap).inspect(|line| said.push(line.clone()));
        assert!({ news }.any(|line| line.ends_with(ending)), "{said:?}");
    }
}

#[test]
fn the_launcher_shows_who_is_missing_and_whom_it_refuses() {
    let mut job = Waiting::start("missing", &[]);
    let first = job.applicant("any", KEY).spawn().unwrap();
    job.says("for 2 of ranks 2, 3, 4");
    let second = job.applicant("2", KEY).spawn().unwrap();
    job.says("for 1 of ranks 3, 4");

    let (status, _, error) = outcome(&mut job.applicant("3", &"1".repeat(64)));
    assert!(status == 1 && error.contains("the coordinator holds another key"), "{error}");
    job.says("a caller at 127.0.0.1 holds another key: give every rank the same one");
    let (status, _, error) = outcome(&mut job.applicant("5", KEY));
    assert!(status == 1 && error.contains("there is no rank 5: the ranks are 0 to 4"), "{error}");
    job.says("asks for a rank that is taken, or not in the job");

    let third = job.applicant("3", KEY).spawn().unwrap();
    job.says("rank 4 is at 127.0.0.1");
    let outputs =
        [first, second, third, job.launcher].map(|child| child.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    let greetings = (0..5).map(|rank| format!("hello from rank {rank} of 5"));
    assert!(outputs[3].stdout.lines().map(Result::unwrap).eq(greetings), "{outputs:?}");
}

#[test]
fn a_rank_that_never_comes_is_named() {
    let mut job = Waiting::start("never", &["--join-timeout", "5"]);
    job.says("rank 2 did not join the job within the join timeout");
    assert_eq!(job.launcher.wait().unwrap().code(), Some(1));
}

#[test]
fn external_ranks_need_an_address_and_a_key() {
    let (status, _, error) = outcome(&mut run(1, &["--external", "1", "true"]));
    assert!(status == 2 && error.contains("--listen") && error.contains("--key-file"), "{error}");
    assert!(error.contains("--job"), "{error}");
}

#[test]
fn a_named_job_with_no_external_ranks_stays_on_loopback() {
    let script = "echo $CONVOKE_JOB ${CONVOKE_LAUNCHER%:*}";
    assert_eq!(lines(&mut run(1, &["--job=-a b", "sh", "-c", script])), ["-a b 127.0.0.1"]);
    let (status, _, error) = outcome(&mut run(1, &["--job", " ", "true"]));
    assert!(status == 2 && error.contains("not blank"), "{error}");
}
