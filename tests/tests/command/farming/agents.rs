//! Resident agents, and what `convoke hosts` and `convoke tasks` show of them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use serde_json::Value;

use super::*;

const BY_AGENTS: &str = "--hosts hosts --key-file key";

fn address(line: &str) -> String {
    line.replace(" port=", ":")
}

#[test]
fn only_the_key_gets_in() {
    let lab = Lab::new();
    let (status, _, error) = outcome(&mut lab.convoke("agent", &[]));
    assert!(status != 0 && error.contains("--key-file"), "{error}");
    let (_agent, line) = lab.agent(1);
    lab.write("hosts", &line);
    lab.write("other", "22".repeat(32));
    for (options, part) in [("--key-file other", "holds another key"), ("", "give --key-file")] {
        let (status, _, error) = lab.farm(&format!("--hosts hosts {options} touch ::: ran"), &[]);
        assert!(status == 1 && error.contains(part) && !lab.path("ran").exists(), "{error}");
    }
    assert_eq!(lab.output(&format!("{BY_AGENTS} echo ::: a"), &[]), "a\n");
}

/// Passes on one connection, with one bit of the client's bytes flipped, if it sends so many. Gives all that it saw.
fn eavesdrop(lab: &Lab, line: &str, flipped: usize, words: &[&str]) -> (i32, Vec<u8>) {
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    lab.write("hosts", format!("127.0.0.1 port={}", relay.local_addr().unwrap().port()));
    let farm = lab.start(&format!("farm --patience 1 {BY_AGENTS}"), words);
    let (client, agent) = (relay.accept().unwrap().0, TcpStream::connect(address(line)).unwrap());
    let pass = |from: &TcpStream, mut to: &TcpStream, flipped: usize| {
        let bytes = io::BufReader::new(from).bytes().map_while(Result::ok).enumerate();
        let bytes = bytes.map(|(at, byte)| byte ^ u8::from(at == flipped));
        let seen: Vec<_> = bytes.take_while(|&byte| to.write_all(&[byte]).is_ok()).collect();
        let _ = to.shutdown(Shutdown::Write);
        seen
    };
    let seen = std::thread::scope(|scope| {
        let answers = scope.spawn(|| pass(&agent, &client, usize::MAX));
        [pass(&client, &agent, flipped), answers.join().unwrap()].concat()
    });
    (farm.end().0.unwrap(), seen)
}

#[test]
fn the_channel_can_be_neither_read_nor_altered_nor_replayed() {
    let (lab, words) = (Lab::new(), ["echo {} | tee -a ran", ":::", "classified"]);
    let (_agent, line) = lab.agent(1);
    let (status, seen) = eavesdrop(&lab, &line, usize::MAX, &words);
    assert!(
        status == 0 && seen.len() > 300 && !seen.windows(10).any(|bytes| bytes == b"classified")
    );
    let mut replay = TcpStream::connect(address(&line)).unwrap();
    let _ = (replay.write_all(&seen), replay.read_to_end(&mut Vec::new()));
    for flipped in [10, 60] {
        assert_eq!(eavesdrop(&lab, &line, flipped, &words).0, 1);
    }
    assert_eq!(lab.read("ran"), "classified\n");
}

#[test]
fn a_dead_hosts_tasks_run_elsewhere() {
    for signal in [Signal::KILL, Signal::TERM, Signal::STOP] {
        let lab = Lab::new();
        let ((_first, first), (second, line)) = (lab.agent(1), lab.agent(2));
        lab.write("hosts", format!("{first}\n{line}"));
        // The first host is busy until the second has its two.
        let command = "[ $CONVOKE_HOST = 127.0.0.1 ] || { echo $$ >>pids; echo half; exec sleep 20; }; \
            until [ -e go ]; do sleep 0.01; done; echo {} >>ran";
        let farm = lab.start(
            &format!("farm -j2 --liveness 3 {BY_AGENTS}"),
            &[command, ":::", "1", "2", "3", "4", "5"],
        );
        let pids = lab.pids(2);
        second.signal(signal);
        lab.write("go", "");
        let (status, error) = farm.end();
        assert!(
            status == Some(0) && error.contains(&format!("convoke: {line} is lost: ")),
            "{error}"
        );
        assert_eq!(lab.read("ran").len(), 10);
        for pid in pids.iter().filter(|_| signal == Signal::STOP) {
            let _ = kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL);
        }
    }
}

#[test]
fn a_task_that_kills_its_hosts_gets_only_three() {
    let lab = Lab::new();
    let agents: Vec<_> = (1..=4).map(|number| lab.agent(number)).collect();
    lab.write("hosts", agents.iter().map(|agent| agent.1.clone() + "\n").collect::<String>());
    lab.write("tasks", "kill -9 $PPID; :\nsleep 1; echo fine");
    let (status, out, error) = lab.farm(&format!("-j1 --liveness 2 {BY_AGENTS} tasks"), &[]);
    assert!(
        (status, &*out) == (1, "fine\n") && error.matches(" is lost: ").count() == 3,
        "{error}"
    );
    assert!(error.contains("(its host was lost)"), "{error}");
}

#[test]
fn the_tasks_of_a_client_that_falls_silent_are_ended() {
    let lab = Lab::new();
    let (_agent, line) = lab.agent(1);
    lab.write("hosts", line);
    let farm = lab.start(&format!("farm --liveness 2 {BY_AGENTS}"), &[STUBBORN, ":::", "a"]);
    let pid = lab.pids(1).remove(0);
    farm.signal(Signal::STOP);
    eventually(|| !is_alive(&pid));
}

#[test]
fn tasks_are_started_shown_and_killed() {
    let lab = Lab::new();
    let (_agent, line) = lab.agent(1);
    lab.write("hosts", &line);
    let tasks = |options: &str, words: &[&str]| {
        outcome(&mut lab.convoke(&format!("tasks {BY_AGENTS} {options}"), words))
    };
    let scripts = [
        "echo hello",
        "exit 3",
        "kill -9 $$",
        "sleep 60",
        "(while :; do :; done); :",
        "while echo; do sleep 0.1; done",
    ];
    for (script, number) in scripts.iter().zip(1..) {
        assert_eq!(
            tasks("start --timeout 60 127.0.0.1", &["sh", "-c", script]).1,
            format!("{number}\n")
        );
    }
    tasks(&format!("start --timeout 0.1 {} sleep 60", address(&line)), &[]);
    let list = |options| serde_json::from_str::<Vec<Value>>(&tasks(options, &[]).1).unwrap();
    let states = |options| {
        list(options)
            .iter()
            .map(|task| task["state"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    eventually(|| states("--json --idle 2") == "done failed failed hung running running hung");
    assert_eq!(states("--json --limit 1"), "done failed failed hung hung hung hung");
    let all = list("--json");
    assert_eq!(
        [&all[0]["last_output"], &all[1]["why"], &all[2]["why"]],
        ["hello\n", "exit status 3", "signal 9"]
    );
    for number in ["4", "5", "6"] {
        assert_eq!(tasks("kill 127.0.0.1", &[number]).0, 0);
    }
    eventually(|| tasks("", &[]).1.matches(" aborted ").count() == 3);
    assert!(tasks("kill 127.0.0.1 4", &[]).2.ends_with("no task 4 is running\n"));
}

#[test]
fn hosts_are_described_and_measured() {
    let lab = Lab::new();
    let (_agent, line) = lab.agent(1);
    lab.write("hosts", format!("{line}\n127.0.0.9\n127.0.0.2"));
    let (status, out, error) =
        outcome(&mut lab.convoke(&format!("hosts --json --ssh ./ssh {BY_AGENTS}"), &[]));
    assert!(status == 1 && error.starts_with("convoke: 127.0.0.9: "), "{error}");
    let hosts: Vec<Value> = serde_json::from_str(&out).unwrap();
    assert_eq!(hosts.iter().map(|host| &host["host"]).collect::<Vec<_>>(), [&line, "127.0.0.2"]);
    assert_eq!(hosts[0]["cores"], std::thread::available_parallelism().unwrap().get());
    for figure in ["memory_bytes", "megaflops", "latency_seconds", "bytes_per_second"] {
        assert!(hosts[1][figure].as_f64().unwrap() > 0.0, "{figure}");
    }
}

#[test]
fn a_host_on_which_everything_fails_does_not_use_up_the_retries() {
    let lab = Lab::new();
    let ((_good, good), (_bad, bad)) = (lab.agent(1), lab.agent(2));
    lab.write("hosts", format!("{good}\n{bad}"));
    lab.write("list", "a\n".repeat(200));
    // The good one is busy until the bad one has had several.
    let command = "[ $CONVOKE_HOST = 127.0.0.1 ] || { touch bad{#}; exit 1; }; \
        until [ -e bad9 ]; do sleep 0.01; done; echo {}";
    let out = lab.output(&format!("-j1 --retries 1 {BY_AGENTS}"), &[command, "::::", "list"]);
    assert_eq!(out, lab.read("list"));
}

#[test]
fn a_farm_names_its_task_that_somebody_else_has_killed() {
    let lab = Lab::new();
    let (_agent, line) = lab.agent(1);
    lab.write("hosts", &line);
    let farm = lab.start(&format!("farm --quiet {BY_AGENTS}"), &[STUBBORN, ":::", "a"]);
    lab.pids(1);
    assert_eq!(outcome(&mut lab.convoke(&format!("tasks {BY_AGENTS} kill 127.0.0.1 1"), &[])).0, 0);
    let (status, error) = farm.end();
    assert!(
        status == Some(1) && error.contains(&format!("1 failed on {line} (aborted)")),
        "{error}"
    );
}
