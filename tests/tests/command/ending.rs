//! However a job ends, it is said why, and nothing is left running.

use super::*;

#[test]
fn the_failing_rank_is_named_and_gives_the_status() {
    for (how, status, words) in [
        ("error", 1, "exit status: 1"),
        ("panic", 101, "exit status: 101"),
        ("abort", 134, "signal: 6 (SIGABRT)"),
        ("7", 7, "exit status: 7"),
    ] {
        let (code, _, error) = outcome(&mut run(4, &[TEST_RANK, "fail", how]));
        let last = error.lines().last().unwrap();
        assert!(
            code == status && last.starts_with(&format!("convoke: rank 2 failed with {words}")),
            "{error}"
        );
    }
}

#[test]
fn a_rank_that_exits_in_mid_job_with_status_0_is_named_by_the_others() {
    let (status, _, error) = outcome(&mut run(4, &[TEST_RANK, "fail", "0"]));
    assert!(status == 1 && error.starts_with("Error: rank 2 "), "{error}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_stopped_rank_is_named_beside_the_one_that_gave_up_on_it() {
    let script = "[ $CONVOKE_RANK = 1 ] && ln -s /proc/$$ other && kill -STOP $$
        until grep -qs '^State:.T' other/status; do sleep 0.01; done; sleep 0.5; exit 1";
    let folder = tempfile::tempdir().unwrap();
    let error = outcome(shell(2, script).current_dir(&folder)).2;
    assert!(error.contains("exit status: 1, while rank 1 was stopped: for a debugger"), "{error}");
}

/// Rank 1 waits only for rank 0, which waits for rank 2.
#[test]
fn the_rank_that_has_seen_a_loss_is_heard_before_those_that_it_lets_down() {
    let (status, _, error) = outcome(&mut run(3, &["--liveness=2", TEST_RANK, "fall-silent"]));
    assert!(status == 1 && error.starts_with("Error: rank 2 has been silent"), "{error}");
}

#[test]
fn the_rank_that_fails_by_a_cancellation_is_heard_before_the_one_that_cancelled_and_went_on() {
    let (status, _, error) = outcome(&mut run(4, &[TEST_RANK, "withdraw"]));
    assert!(status == 1 && error.starts_with("Error: rank 0 "), "{error}");
    assert!(error.ends_with("convoke: rank 1 failed with exit status: 1\n"), "{error}");
}

#[test]
fn a_rank_that_never_joins_is_named() {
    let script =
        |other: &str| format!("[ $CONVOKE_RANK = 1 ] && exec {other}; exec '{TEST_RANK}' barrier");
    let (status, _, error) = outcome(&mut shell(2, &script("true")));
    assert!(
        status == 1 && error.starts_with("Error: rank 1 ended without joining the job"),
        "{error}"
    );
    let (status, _, error) =
        outcome(&mut run(2, &["--join-timeout=3", "sh", "-c", &script("sleep 600")]));
    assert!(
        status == 1 && error.starts_with("Error: rank 1 did not join the job within"),
        "{error}"
    );
}

#[test]
#[ignore = "takes over a minute: `.ci/run slow`"]
fn a_rank_that_is_only_late_is_waited_for() {
    let script = format!("[ $CONVOKE_RANK = 1 ] && sleep 70; exec '{TEST_RANK}' crowd");
    let (status, out, error) = outcome(&mut shell(2, &script));
    assert_eq!((status, &*out), (0, "sum 3\nsum 3\n"));
    assert!(error.starts_with("convoke: still waiting for rank 1 to join"), "{error}");
}

mod keep_going {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Child;

    use rustix::process::{Pid, Signal, kill_process_group};

    use super::*;

    /// Rank 1 fails, and that has been said. Rank 0 does `then` once it is sent a line.
    fn after_a_failure(then: &str) -> Child {
        let script = format!("[ $CONVOKE_RANK = 1 ] && exit 7; read line; {then}");
        let mut command = run(2, &["--keep-going", "sh", "-c", &script]);
        let mut child = command.stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let said = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap();
        assert_eq!(said.unwrap(), "convoke: rank 1 failed with exit status: 7");
        child
    }

    #[test]
    fn the_others_run_on_and_the_first_failure_gives_the_status() {
        let mut child = after_a_failure("echo $line; exit 3");
        child.stdin.as_mut().unwrap().write_all(b"still here\n").unwrap();
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        assert_eq!((status.code(), &stdout[..]), (Some(7), &b"still here\n"[..]));
        assert_eq!(
            String::from_utf8(stderr).unwrap(),
            "convoke: rank 0 failed with exit status: 3\n\
             convoke: rank 1 was the first to fail, with exit status: 7\n"
        );
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_stopped_rank_is_named_once_only_it_is_waited_for() {
        let script = "[ $CONVOKE_RANK = 1 ] && ln -s /proc/$$ other && kill -STOP $$
            until grep -qs '^State:.T' other/status; do sleep 0.01; done";
        let folder = tempfile::tempdir().unwrap();
        let mut command = run(2, &["--keep-going", "sh", "-c", script]);
        let mut child = command.current_dir(&folder).process_group(0).spawn().unwrap();
        let said = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap();
        kill_process_group(Pid::from_child(&child), Signal::TERM).unwrap();
        child.wait().unwrap();
        assert!(said.unwrap().starts_with("convoke: waiting for rank 1, which is stopped"));
    }

    #[test]
    fn a_job_without_failures_succeeds() {
        assert_eq!(lines(&mut run(2, &["--keep-going", "echo", "done"])), ["done", "done"]);
    }

    #[test]
    fn nobody_waits_for_a_rank_that_failed_before_it_joined() {
        let script = format!("[ $CONVOKE_RANK = 1 ] && exit 7; exec '{TEST_RANK}' barrier");
        let (status, _, error) = outcome(&mut run(3, &["--keep-going", "sh", "-c", &script]));
        let told = error.matches("Error: rank 1 ended without joining the job").count();
        assert_eq!((status, told), (7, 2), "{error}");
    }

    #[test]
    fn an_interrupt_still_ends_the_job() {
        let mut child = after_a_failure("true");
        let _open = child.stdin.take();
        kill_process_group(Pid::from_child(&child), Signal::TERM).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }

    #[test]
    fn a_broken_output_still_ends_the_job() {
        let mut child = after_a_failure("echo $line; exec sleep 600");
        child.stdout = None;
        child.stdin.as_mut().unwrap().write_all(b"to nobody\n").unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(141));
    }
}

#[cfg(target_os = "linux")]
mod descendants {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Child;

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};

    use super::*;

    /// Three ranks that ignore signals, each with a grandchild in a session of its own. Each of the
    /// six prints its id, and the rank its parent's too. Rank 0 then does `then`.
    fn stubborn(then: &str) -> (Child, Vec<i32>, Pid) {
        let script = format!(
            "trap '' TERM INT HUP
             (setsid sh -c 'echo $$; exec sleep 600' &)
             echo $$ $PPID; [ $CONVOKE_RANK = 0 ] && read line && {then}; exec sleep 600"
        );
        let mut child = shell(3, &script).stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().take(6);
        let ids: Vec<Vec<i32>> = lines
            .map(|line| line.unwrap().split(' ').map(|id| id.parse().unwrap()).collect())
            .collect();
        let supervisor = ids.iter().find_map(|line| Pid::from_raw(*line.get(1)?)).unwrap();
        (child, ids.concat(), supervisor)
    }

    fn assert_all_end(ids: &[i32]) {
        let lives = |&id: &i32| {
            procfs::process::Process::new(id)
                .and_then(|p| p.stat())
                .is_ok_and(|stat| stat.state != 'Z')
        };
        eventually(|| !ids.iter().any(lives));
    }

    #[test]
    fn end_after_a_signal_to_the_launcher_or_its_group() {
        for signal in [Signal::INT, Signal::TERM, Signal::KILL, Signal::HUP] {
            let jobs = [kill_process, kill_process_group].map(|kill| {
                let (child, ids, _) = stubborn("true");
                kill(Pid::from_child(&child), signal).unwrap();
                (child, ids)
            });
            for (mut child, ids) in jobs {
                assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
                assert_all_end(&ids);
            }
        }
    }

    #[test]
    fn end_after_the_supervisor_is_killed() {
        let (mut child, ids, supervisor) = stubborn("true");
        kill_process(supervisor, Signal::KILL).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(137));
        assert_all_end(&ids);
    }

    #[test]
    fn end_after_a_rank_fails() {
        let (mut child, ids, _) = stubborn("exit 3");
        std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"go\n").unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(3));
        assert_all_end(&ids);
    }

    #[test]
    fn end_after_a_job_that_went_well() {
        let ids = lines(&mut shell(2, "sleep 600 & echo $!"));
        assert_all_end(&ids.iter().map(|id| id.parse().unwrap()).collect::<Vec<_>>());
    }
}
