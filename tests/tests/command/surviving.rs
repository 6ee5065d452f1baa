//! Jobs of processes that outlive their ranks.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::*;

const TRANSPORTS: [&str; 3] = ["--transport=auto", "--transport=tcp", "--transport=udp"];

#[test]
fn the_lowest_survivor_counts_the_others() {
    for (transport, victims) in
        TRANSPORTS.iter().cycle().zip(["", "3", "0", "0 1", "4 0 2 1", "2,3"])
    {
        let mut job = run(5, &["--keep-going", "--liveness=3", transport, &PROGRAMS["survivors"]]);
        let (status, out, error) = outcome(job.args(victims.split_whitespace()));
        let dead = victims.matches(char::is_numeric).count();
        assert_eq!(out, format!("members = {}\n", 5 - dead), "{error}");
        assert_eq!(status, if dead == 0 { 0 } else { 137 });
        assert_eq!(error.matches("failed with").count(), dead, "{error}");
    }
}

/// With no liveness time, only the launcher's word can tell of a death over UDP.
#[test]
fn a_minority_goes_on_if_the_launcher_has_seen_the_others_die() {
    for transport in TRANSPORTS {
        for (ranks, victims) in [(5, "1 2 4"), (8, "1 2 3 5 6 7")] {
            let mut job =
                run(ranks, &["--keep-going", "--liveness=off", transport, TEST_RANK, "survive"]);
            let (_, out, error) = outcome(job.args(victims.split(' ')));
            assert_eq!(out.matches("2 are left\n").count(), 2, "{transport}: {out}{error}");
        }
    }
}

#[test]
fn a_rank_that_exits_after_its_sends_is_named_and_its_receiver_is_not_blamed() {
    for transport in TRANSPORTS {
        for len in ["8", "30000"] {
            let (status, _, error) =
                outcome(&mut run(2, &["--liveness=off", transport, TEST_RANK, "desert", len]));
            let blames_the_sender =
                error.contains("after rank 1 had exited in the middle of its job");
            assert!(status != 0 && blames_the_sender, "{transport}: {error}");
        }
    }
}

#[test]
fn a_failed_process_is_restarted_so_many_times() {
    let folder = TempDir::new().unwrap();
    let script =
        "[ $CONVOKE_RANK = 0 ] && exit; echo life >>lives; [ $(wc -l <lives) = $0 ] || exit 7";
    for (lives, expected) in [("3", 0), ("4", 7)] {
        let _ = std::fs::remove_file(folder.path().join("lives"));
        let mut job = run(2, &["--restart", "2", "sh", "-c", script, lives]);
        let (status, _, error) = outcome(job.current_dir(&folder));
        assert_eq!(status, expected, "{error}");
        assert!(error.contains("rank 1 failed with exit status: 7; restart 2 of 2"), "{error}");
    }
}

#[test]
fn restarts_are_told_although_the_job_ends_before_there_is_room_to() {
    let script = "if [ $CONVOKE_RANK = 1 ]; then sleep 0.3; exit 7; fi
        trap 'echo ended; exit' TERM; yes >&2 & wait";
    let mut job = run(2, &["--restart", "2", "sh", "-c", script]).spawn().unwrap();
    // Until rank 0 is ended, nobody reads its errors.
    BufReader::new(job.stdout.take().unwrap()).lines().next();
    let error = String::from_utf8(job.wait_with_output().unwrap().stderr).unwrap();
    let said: Vec<_> = error.lines().filter(|line| line.starts_with("convoke")).collect();
    let failure = "convoke: rank 1 failed with exit status: 7";
    assert_eq!(
        said,
        ["; restart 1 of 2", "; restart 2 of 2", ""].map(|end| [failure, end].concat())
    );
}

/// With no join timeout, only the launcher's word can end its wait.
#[test]
fn a_rank_that_is_restarted_after_the_last_regroup_is_told_when_the_job_is_over() {
    for transport in TRANSPORTS {
        let mut job =
            run(2, &["--restart=1", "--join-timeout=off", transport, TEST_RANK, "miss-the-end"]);
        let mut job = job.stdin(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(job.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(said.next().unwrap().ends_with("restart 1 of 1"));
        // The answer is the same if it applies later, but then it is the coordinator's.
        std::thread::sleep(std::time::Duration::from_millis(300));
        job.stdin = None;
        let rest = said.collect::<Vec<_>>().join("\n");
        assert!(rest.contains("has no job left to rejoin"), "{transport}: {rest}");
        assert_eq!(job.wait().unwrap().code(), Some(1));
    }
}

/// A process, and its output.
struct Running(Child, Lines<BufReader<ChildStdout>>);

impl Running {
    fn new(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::inherit()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    /// The rest of the next line that has `text` in it.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        let rest = |line: std::io::Result<String>| Some(line.ok()?.split_once(text)?.1.to_owned());
        self.1.by_ref().take(2000).find_map(rest).expect(text)
    }

    fn round_of(&mut self, members: &str) -> u32 {
        let round = |line: std::io::Result<String>| {
            let line = line.ok()?;
            line.strip_suffix(&format!(" of ranks {members}"))?
                .split([' ', ':'])
                .nth(1)?
                .parse()
                .ok()
        };
        self.1.by_ref().take(2000).find_map(round).expect(members)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_rank_that_the_launcher_restarts_rejoins() {
    for (transport, victim) in TRANSPORTS.into_iter().zip([0, 2, 1]) {
        let script = format!(
            "[ $CONVOKE_RANK = {victim} ] || exec >/dev/null; echo pid $$; exec '{}' --watch 1000",
            PROGRAMS["sensors"]
        );
        let mut job = Running::new(&mut run(
            4,
            &["--restart=2", "--liveness=3", transport, "sh", "-c", &script],
        ));
        let mut latest = 0;
        for life in 0..3 {
            let pid = Pid::from_raw(job.until("pid ").parse().unwrap()).unwrap();
            assert!(
                std::mem::replace(&mut latest, job.round_of("1111")) < latest,
                "it has started afresh"
            );
            if life < 2 {
                kill_process(pid, Signal::KILL).unwrap();
            }
        }
    }
}

#[test]
fn so_does_a_coordinator_that_has_its_roster() {
    let (folder, address) = (TempDir::new().unwrap(), launchers::free_address(83));
    let start = |rank: u32| {
        let mut command = program("sensors");
        command.args(["--watch", "1000"]).env("CONVOKE_ROSTER", folder.path().join("roster"));
        command.env("CONVOKE_KEY", "12".repeat(32)).env("CONVOKE_COORDINATOR", &address);
        Running::new(command.env("CONVOKE_SIZE", "3").env("CONVOKE_RANK", rank.to_string()))
    };
    let mut ranks = Vec::from([0, 1, 2].map(start));
    ranks[1].round_of("111");
    for (victim, without) in [(0, "110"), (2, "11")] {
        drop(ranks.remove(victim));
        let before = ranks[usize::from(victim > 1)].round_of(without);
        ranks.insert(victim, start(victim as u32));
        assert!(ranks[victim].round_of("111") > before);
    }
}

#[test]
fn a_file_that_is_no_roster_is_refused_and_kept() {
    let folder = TempDir::new().unwrap();
    let job = |ranks, file| {
        let mut job = run(ranks, &["--roster", file, &PROGRAMS["sensors"], "--watch", "1"]);
        outcome(job.current_dir(&folder))
    };
    assert_eq!([job(2, "roster").0, job(2, "roster").0], [0, 0]);
    std::fs::write(folder.path().join("notes"), "mine").unwrap();
    for (ranks, file) in [(3, "roster"), (2, "notes")] {
        let (status, _, error) = job(ranks, file);
        assert!(status == 1 && error.contains("is not that of a job of this size"), "{error}");
    }
    assert_eq!(std::fs::read(folder.path().join("notes")).unwrap(), b"mine");
}

#[test]
fn a_rank_that_was_stopped_learns_that_it_is_voted_out() {
    let script = format!(
        "[ $CONVOKE_RANK = 2 ] && echo pid $$; exec '{}' --watch 1000 2>&1",
        PROGRAMS["sensors"]
    );
    let mut job = Running::new(&mut run(3, &["--keep-going", "--liveness=1", "sh", "-c", &script]));
    let pid = Pid::from_raw(job.until("pid ").parse().unwrap()).unwrap();
    job.round_of("111");
    kill_process(pid, Signal::STOP).unwrap();
    job.round_of("11");
    kill_process(pid, Signal::CONT).unwrap();
    job.until("has gone on without this rank, which was taken for lost and voted out");
    job.round_of("11");
}
