//! Tasks that fail, take too long, or are ended.

use std::os::unix::process::ExitStatusExt;

use super::*;

#[test]
fn a_failure_is_named_and_the_rest_still_run() {
    let (status, out, error) =
        Lab::new().farm("-k", &[":::", "kill -9 $$", "echo ok", "exit 3 # \x1b[2J"]);
    let expected = "convoke: task 1 failed (signal 9): kill -9 $$\n\
        convoke: task 3 failed (exit status 3): exit 3 # \\u{1b}[2J\n";
    assert_eq!((status, &*out, &*error), (1, "ok\n", expected));
}

#[test]
fn a_task_is_tried_again_and_only_its_last_output_shown() {
    let (lab, third) = (Lab::new(), "echo >>{}; wc -l <{} | tr -d ' '; [ $(wc -l <{}) = 3 ]");
    assert_eq!(lab.output("--retries 5", &[third, ":::", "a"]), "3\n");
    let (status, out, _) = lab.farm("--retries 1", &[third, ":::", "b"]);
    assert_eq!((status, &*out), (1, "2\n"));
}

#[test]
fn a_timeout_ends_the_whole_task() {
    let lab = Lab::new();
    // On a busy machine the time may be up before the task has started its child.
    eventually(|| {
        let (status, _, error) = lab.farm("--timeout 0.5", &[STUBBORN, ":::", "a"]);
        assert!(status == 1 && error.contains("(timed out)"), "{error}");
        !lab.read("pids").is_empty()
    });
    eventually(|| !is_alive(&lab.pids(1)[0]));
}

#[test]
fn what_a_task_leaves_behind_is_ended_only_if_it_holds_the_output_and_then_the_task_has_failed() {
    let lab = Lab::new();
    let tasks = [
        ":::",
        "sleep 600 & echo $!",
        "sleep 600 >/dev/null 2>&1 & echo $!",
        "(sleep 2; echo late) &",
    ];
    let (status, out, error) = lab.farm("-k -j3 --joblog log", &tasks);
    let [holder, daemon, "late"] = out.lines().collect::<Vec<_>>()[..] else { panic!("{out}") };
    assert!(is_alive(daemon));
    kill_process(Pid::from_raw(daemon.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    eventually(|| !is_alive(holder));
    assert!(
        status == 1 && error.starts_with("convoke: task 1 failed (processes that it left"),
        "{error}"
    );
    assert_eq!(lab.output("--joblog log --resume --dry-run", &tasks), format!("{}\n", tasks[1]));
}

#[test]
fn a_users_signal_reaches_every_rank() {
    let lab = lab_with("127.0.0.2\n:");
    let script = "trap 'echo one >>got' USR1; trap 'exit 0' USR2; echo $$ >>pids; while :; do sleep 0.05; done";
    for options in ["run -n 2", &format!("run -n 2 {OVER_SSH}")] {
        ["pids", "got"].into_iter().for_each(|name| lab.write(name, ""));
        let process = lab.start(options, &["sh", "-c", script]);
        lab.pids(2);
        process.signal(Signal::USR1);
        eventually(|| lab.read("got") == "one\none\n");
        process.signal(Signal::USR2);
        assert_eq!(process.end().0, Some(0), "{options}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_with_a_group_of_its_own_is_still_the_tasks() {
    let lab = Lab::new();
    assert_eq!(lab.output("", &[":::", "timeout 60 sh -c 'sleep 2; echo late' &"]), "late\n");
    let stray = "timeout 600 sh -c 'echo $$ >>pids; exec sleep 600'";
    for ending in ["sleep 600", "kill -9 $$", "kill -9 $PPID; sleep 600"] {
        lab.write("pids", "");
        let task = format!(
            "[ -s pids ] && exit 1; {stray} >&- 2>&- & until [ -s pids ]; do sleep 0.01; done; {ending}"
        );
        assert_eq!(lab.farm("--timeout 3", &[":::", &task]).0, 1);
        eventually(|| !is_alive(&lab.pids(1)[0]));
    }
}

#[test]
fn halting_starts_no_more_tasks() {
    let (lab, tasks) = (Lab::new(), ["echo {}; exit {}", ":::", "0", "1", "0", "2", "0"]);
    for (options, expected) in [("--halt", "0\n1\n"), ("--halt soon,fail=2 -k", "0\n1\n0\n2\n")] {
        let (status, out, _) = lab.farm(&format!("-j1 {options}"), &tasks);
        assert_eq!((status, &*out), (1, expected));
    }
    let outlasting = "until grep -q exited log; do sleep 0.01; done; echo ended";
    let soon = lab.farm("-j2 --halt --joblog log", &[":::", outlasting, "false", "echo never"]);
    assert_eq!((soon.0, &*soon.1), (1, "ended\n"));
    assert_eq!(
        lab.farm("-j2 --halt=now", &[":::", STUBBORN, "until [ -s pids ]; do :; done; false"]).0,
        1
    );
    eventually(|| !is_alive(&lab.pids(1)[0]));
}

#[test]
fn a_signal_ends_every_task_here_and_elsewhere() {
    for signal in [Signal::INT, Signal::TERM, Signal::QUIT, Signal::HUP, Signal::KILL] {
        let lab = Lab::new();
        let (_agent, line) = lab.agent(1);
        lab.write("hosts", format!("{line}\n:\n127.0.0.2"));
        // Its input stays open.
        let mut command =
            lab.convoke("farm -j1 --hosts hosts --ssh ./ssh --key-file key", &[STUBBORN]);
        let mut farm = Process(command.stdin(Stdio::piped()).spawn().unwrap());
        let mut input = farm.0.stdin.take().unwrap();
        std::io::Write::write_all(&mut input, b"a\nb\nc\nd\n").unwrap();
        let pids = lab.pids(3);
        farm.signal(signal);
        assert_eq!(farm.0.wait().unwrap().signal(), Some(signal.as_raw()));
        eventually(|| !pids.iter().any(|pid| is_alive(pid)));
        assert_eq!(lab.pids(3), pids);
    }
}

#[test]
fn a_reader_that_leaves_ends_the_farm() {
    let lab = Lab::new();
    let mut farm =
        lab.start("farm --quiet -j2", &[":::", STUBBORN, "until [ -s pids ]; do :; done; echo a"]);
    drop(farm.0.stdout.take());
    assert_eq!(farm.end(), (Some(141), String::new()));
    eventually(|| !is_alive(&lab.pids(1)[0]));
}
