//! Hosts that are lost and come back, and farms that are suspended.

use super::*;

const GATED: &str = "echo $$ >>pids; until [ -e go ]; do sleep 0.02; done; echo";

fn is_stopped(pid: &str) -> bool {
    let process = procfs::process::Process::new(pid.parse().unwrap());
    process.and_then(|process| process.stat()).is_ok_and(|stat| "TD".contains(stat.state))
}

#[test]
fn an_agent_that_is_started_again_gets_tasks_again() {
    let lab = Lab::new();
    let line = launchers::free_address(80);
    lab.write("hosts", line.replace(':', " port="));
    let start = || {
        let mut agent = lab.start(&format!("agent --key-file key --listen {line}"), &[]);
        BufReader::new(agent.0.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        agent
    };
    let agent = start();
    let farm =
        lab.start("farm -j1 --liveness 2 --hosts hosts --key-file key", &[GATED, ":::", "a", "b"]);
    let pid = lab.pids(1).remove(0);
    drop(agent);
    eventually(|| !is_alive(&pid));
    lab.write("go", "");
    let _agent = start();
    let (status, error) = farm.end();
    assert!(
        status == Some(0) && error.contains(" is back\n") && error.contains("2 succeeded"),
        "{error}"
    );
}

#[test]
fn a_farm_whose_hosts_stay_away_ends() {
    let lab = Lab::new();
    let (agent, line) = lab.agent(1);
    lab.write("hosts", line);
    let options = "farm -j1 --liveness 2 --patience 1 --hosts hosts --key-file key";
    let farm = lab.start(options, &[GATED, ":::", "a", "b"]);
    lab.pids(1);
    drop(agent);
    let (status, error) = farm.end();
    assert!(status == Some(1) && error.contains("no host is left"), "{error}");
}

#[test]
fn a_task_that_kills_its_agent_fails_alone_and_never_runs_twice_at_once() {
    for options in ["", OVER_SSH] {
        let lab = lab_with("127.0.0.2");
        let killer = "exec 9>lock; flock -n 9 || touch twice; sleep 0.2; kill -9 $PPID; sleep 600";
        let tasks = [":::", killer, "sleep 0.5; echo a", "sleep 0.5; echo b", "echo c"];
        let (status, out, error) = lab.farm(&format!("-k -j3 {options}"), &tasks);
        assert_eq!((status, &*out), (1, "a\nb\nc\n"), "{error}");
        assert!(error.contains("(its host was lost)") && !lab.path("twice").exists(), "{error}");
    }
}

#[test]
fn the_task_of_a_host_that_is_cut_off_has_ended_before_it_runs_again() {
    let lab = lab_with("127.0.0.2");
    // The agent hears the farm for longer than the farm hears it.
    lab.write_program(
        "ssh",
        &SSH.replace(
            r#"exec sh -c "$*""#,
            r#"sh -c "$*" | sh -c 'echo $$ >../../relay; exec cat'"#,
        ),
    );
    let task = "trap '' TERM; exec 9>lock; flock -n 9 || exit; echo $$ >>pids; [ $(wc -l <pids) = 2 ] || sleep 600";
    let farm = lab.start(&format!("farm --liveness 2 {OVER_SSH}"), &[":::", task]);
    lab.pids(1);
    let relay = Pid::from_raw(lab.read("relay").trim().parse().unwrap()).unwrap();
    kill_process(relay, Signal::STOP).unwrap();
    let (status, error) = farm.end();
    let _ = kill_process(relay, Signal::KILL);
    assert!(status == Some(0) && error.contains("silent"), "{error}");
}

#[test]
fn ctrl_z_stops_every_task_and_its_clock_and_loses_no_host() {
    let ranks = format!("run -n 2 --liveness 2 {OVER_SSH}");
    let tasks = format!("farm --quiet -j1 --liveness 2 --timeout 4 {OVER_SSH}");
    let started = [(ranks, &["sh", "-c", GATED][..]), (tasks, &[GATED, ":::", "a", "b"])].map(
        |(options, words)| {
            let lab = lab_with("127.0.0.2\n:");
            let process = lab.start(&options, words);
            let pids = lab.pids(2);
            process.signal(Signal::TSTP);
            eventually(|| {
                pids.iter().all(|pid| is_stopped(pid)) && is_stopped(&process.0.id().to_string())
            });
            (lab, process)
        },
    );
    std::thread::sleep(Duration::from_secs(5));
    for (lab, process) in started {
        lab.write("go", "");
        process.signal(Signal::CONT);
        assert_eq!((process.end(), lab.pids(2).len()), ((Some(0), String::new()), 2));
    }
}
