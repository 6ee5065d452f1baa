//! Farms and jobs on hosts that have nothing installed.

use super::*;

#[test]
fn each_host_is_called_once_and_one_that_is_unreachable_left_out() {
    let lab = lab_with("127.0.0.2:1\n127.0.0.9\nme@127.0.0.3 slots=1\n");
    // Each of the first two waits for the other.
    let command = "touch {}; until [ -e 1 -a -e 2 ]; do sleep 0.01; done; echo $CONVOKE_HOST $A $B";
    let mut farm = lab.convoke(
        &format!("farm -k --quiet --env A --env B=b {OVER_SSH}"),
        &[command, ":::", "1", "2", "3"],
    );
    let (status, out, error) = outcome(farm.env("A", "a"));
    assert!(status == 0 && out.starts_with("127.0.0.2 a b\nme@127.0.0.3 a b\n"), "{out}");
    assert_eq!(error, "convoke: 127.0.0.9 is left out: ssh: no route to 127.0.0.9\n");
    let mut calls: Vec<_> = lab.read("calls").lines().map(String::from).collect();
    calls.sort();
    assert_eq!(calls, ["127.0.0.2 sh", "127.0.0.9 sh", "me@127.0.0.3 sh"]);
}

#[test]
fn a_host_that_cannot_take_a_copy_says_why() {
    let lab = lab_with("127.0.0.2\n127.0.0.3\n");
    lab.write_program("home/127.0.0.2/bin/uname", "echo Plan9 mips");
    lab.write("home/127.0.0.3/.cache", "a file");
    let mut farm = lab.convoke(&format!("farm {OVER_SSH} echo ::: a"), &[]);
    let (status, _, error) = outcome(farm.env("PATH", "/usr/bin:/bin"));
    assert!(status == 1 && error.contains("127.0.0.2: it is Plan9 mips, so a copy"), "{error}");
    assert!(error.contains("127.0.0.3: mkdir: "), "{error}");

    std::os::unix::fs::symlink(&PROGRAMS["convoke"], lab.path("home/127.0.0.2/bin/convoke"))
        .unwrap();
    assert_eq!(lab.farm(&format!("{OVER_SSH} echo ::: a"), &[]).1, "a\n");
}

#[test]
fn files_travel_to_hosts_that_share_none() {
    let lab = lab_with("127.0.0.2:2");
    lab.write_program("tool", "tr a-z A-Z <\"$1\"");
    lab.write("in/a b.txt", "a".repeat(200_000));
    lab.write("in/c.txt", "");
    let options = format!("{OVER_SSH} --workdir work --send tool --send {{}} --fetch {{.}}.out");
    lab.output(&options, &["./tool {} >{.}.out", ":::", "in/a b.txt", "in/c.txt"]);
    assert!(lab.read("in/a b.out") == "A".repeat(200_000) && lab.path("in/c.out").exists());
    assert!(lab.path("home/127.0.0.2/work/in/c.out").exists());

    lab.write("d.txt", "");
    let (status, _, error) = lab.farm(&options, &["true", ":::", "missing", "d.txt"]);
    assert!(
        status == 1
            && error.contains("cannot send \"missing\"")
            && error.contains("cannot fetch \"d.out\""),
        "{error}"
    );
}

#[test]
fn a_file_is_replaced_whatever_its_length_and_time() {
    let (lab, long) = (lab_with("127.0.0.2"), "a".repeat(100_000));
    for text in ["", "b", "c", &format!("{long}b"), &format!("{long}c"), &long, ""] {
        lab.write("in", text);
        fs::File::open(lab.path("in")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        lab.output(
            &format!("{OVER_SSH} --workdir work --send in --fetch out cp -p in ::: out"),
            &[],
        );
        assert!(lab.path("out").exists() && lab.read("out") == text, "{}", text.len());
    }
}

#[test]
fn a_file_that_the_host_shares_is_only_read() {
    let lab = lab_with("127.0.0.2");
    lab.write("data/in", "a".repeat(100_000));
    let folder = fs::File::open(lab.path("data")).unwrap();
    folder.set_modified(std::time::UNIX_EPOCH).unwrap();
    lab.output(&format!("{OVER_SSH} --send {{}} --fetch {{}} true ::: data/in"), &[]);
    assert_eq!(folder.metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
}

#[test]
fn a_task_with_no_shell_has_its_directory_in_pwd() {
    let lab = lab_with("127.0.0.2");
    let out = lab.output(&format!("{OVER_SSH} --workdir work printenv ::: PWD"), &[]);
    assert_eq!(PathBuf::from(out.trim()), lab.path("home/127.0.0.2/work").canonicalize().unwrap());
}

#[test]
fn an_installed_command_serves_where_a_copy_cannot() {
    let lab = lab_with("127.0.0.2\n127.0.0.3\n");
    lab.write("home/127.0.0.2/.cache", "a file");
    // The copy stays without permission to run, as on a file system that is mounted noexec.
    lab.write_program("home/127.0.0.3/bin/chmod", "");
    let mut farm = lab.convoke(&format!("farm {OVER_SSH} echo ::: a"), &[]);
    let error = outcome(farm.env("PATH", "/usr/bin:/bin")).2;
    assert_eq!(error.matches(": install convoke there").count(), 2, "{error}");
    for host in ["127.0.0.2", "127.0.0.3"] {
        let script = format!("exec '{}' \"$@\"", PROGRAMS["convoke"]);
        lab.write_program(&format!("home/{host}/bin/convoke"), &script);
    }
    assert_eq!(lab.output(&format!("{OVER_SSH} echo ::: a"), &[]), "a\n");
}

#[test]
fn a_dry_run_places_the_ranks_and_calls_nobody() {
    let lab = lab_with("a:2\nme@b\n:\na\n");
    let out = outcome(&mut lab.convoke(&format!("run -n 7 --dry-run {OVER_SSH} true"), &[])).1;
    assert_eq!(out, "0 a\n1 a\n2 a\n3 me@b\n4 :\n5 a\n6 a\n");
    let out =
        outcome(&mut lab.convoke(&format!("run -n 1 --dry-run --json {OVER_SSH} true"), &[])).1;
    assert_eq!(out, "{\"ranks\":[{\"host\":\"a\",\"rank\":0}]}\n");
    assert_eq!(lab.output(&format!("--dry-run {OVER_SSH} echo ::: a"), &[]), "echo a\n");
    lab.write("hosts", "a\n-oProxyCommand=x");
    for command in ["run -n 1", "farm"] {
        let (status, _, error) =
            outcome(&mut lab.convoke(&format!("{command} {OVER_SSH} true ::: a"), &[]));
        assert!(status == 1 && error.starts_with("convoke: hosts:2: "), "{error}");
    }
    assert!(!lab.path("calls").exists());
}

#[test]
fn a_job_spans_ssh_an_agent_and_this_machine() {
    let lab = Lab::new();
    let (_agent, line) = lab.agent(3);
    // The last host gets no rank, and is not called.
    lab.write("hosts", format!("127.0.0.2:2\n{line}\n:\n127.0.0.9"));
    let run = |options: &str, words: &[&str]| {
        lab.convoke(&format!("run -n 4 --key-file key {OVER_SSH} {options}"), words)
    };
    let (status, _, error) =
        outcome(&mut run("--send --stats", &[TEST_RANK, "broadcast", "100000", "2"]));
    assert!(status == 0 && error.lines().count() == 5 && !error.contains("no report"), "{error}");

    lab.write("input", "x".repeat(300_000));
    let mut job = run("--tag-output", &["sh", "-c", "echo $CONVOKE_HOST $(wc -c) $(ls input)"]);
    assert_eq!(
        lines(job.stdin(fs::File::open(lab.path("input")).unwrap())),
        [
            "[0] 127.0.0.2 300000 input",
            "[1] 127.0.0.2 0 input",
            "[2] 127.0.0.3 0 input",
            "[3] : 0 input"
        ]
    );

    let (status, _, error) = outcome(&mut run("", &[TEST_RANK, "fail", "7"]));
    assert!(
        status == 7 && error.ends_with(&format!("rank 2 failed with exit status 7 on {line}\n")),
        "{error}"
    );
}

#[test]
fn a_job_needs_all_its_hosts_and_leaves_nothing_on_them() {
    let lab = lab_with("127.0.0.2\n127.0.0.3\n127.0.0.9");
    let (status, _, error) =
        outcome(&mut lab.convoke(&format!("run -n 3 {OVER_SSH} touch ran"), &[]));
    assert!(
        status == 1 && error.contains("no route to 127.0.0.9") && !lab.path("ran").exists(),
        "{error}"
    );
    for signal in [Signal::TERM, Signal::KILL] {
        lab.write("pids", "");
        let job = lab.start(&format!("run -n 2 {OVER_SSH}"), &["sh", "-c", STUBBORN]);
        let pids = lab.pids(2);
        job.signal(signal);
        eventually(|| !pids.iter().any(|pid| is_alive(pid)));
    }
}

#[test]
fn a_rank_takes_only_what_it_reads_of_the_input() {
    let lab = lab_with("127.0.0.2");
    lab.write("lines", "1\n2\n3\n4\n");
    let run = format!("'{}' run -n 1 {OVER_SSH}", PROGRAMS["convoke"]);
    let each = format!("while read x; do {run} echo $x; {run} sh -c 'read y; echo $y+'; done");
    let files = [format!("{each} <lines")];
    // Elsewhere a pipe cannot be looked into.
    for script in
        files.into_iter().chain(cfg!(target_os = "linux").then(|| format!("cat lines | {each}")))
    {
        let out = outcome(command("sh").args(["-c", &script]).current_dir(&lab.0)).1;
        assert_eq!(out, "1\n2+\n3\n4+\n", "{script}");
    }
    let script = format!("seq 300000 | {run} cksum; seq 300000 | cksum");
    let sums = lines(command("sh").args(["-c", &script]).current_dir(&lab.0));
    assert!(sums.len() == 2 && sums[0] == sums[1], "{sums:?}");
}

#[test]
fn a_host_that_is_turned_away_is_called_again_with_its_own_options() {
    let lab = lab_with("ssh -p 2222 127.0.0.2");
    let busy = r#"[ "$1 $2" = "-p 2222" ] && shift 2 || exit
        echo >>tries
        [ $(wc -l <tries) = 3 ] || { echo "kex_exchange_identification: read: Connection reset by peer" >&2; exit 255; }
        echo "$*" >>calls"#;
    lab.write_program("ssh", &SSH.replace(r#"echo "$*" >>calls"#, busy));
    assert_eq!(lab.output(&format!("{OVER_SSH} echo ::: a"), &[]), "a\n");
    lab.write("hosts", "127.0.0.2 port=2222");
    assert!(lab.farm(&format!("{OVER_SSH} echo ::: a"), &[]).2.contains("`ssh -p 2222 127.0.0.2`"));
}

#[test]
fn many_hosts_share_a_home_and_a_low_limit_on_files() {
    let lab = lab_with("127.0.1.[1-20]");
    // Each host notes the copy that it runs, once all have begun to make one.
    lab.write_program("ssh", &SSH.replace("home/$1", "home"));
    let chmod = "echo >>~/copying; until [ $(wc -l <~/copying) = 20 ]; do sleep 0.1; done; PATH=${PATH#*:} chmod \"$@\"";
    lab.write_program("home/bin/chmod", chmod);
    let task = if cfg!(target_os = "linux") { "stat -Lc %i /proc/$PPID/exe" } else { "echo" };
    for (options, words) in
        [("run -n 20", &["sh", "-c", task][..]), ("farm --quiet", &[":::", task])]
    {
        let line = format!("{options} {OVER_SSH}");
        let mut all = limited("-Sn 64", &[&PROGRAMS["convoke"]]);
        let mut copies = lines(all.args(line.split(' ')).args(words).current_dir(&lab.0));
        copies.dedup();
        assert_eq!(copies.len(), 1);
    }
    assert_eq!(fs::read_dir(lab.path("home/.cache/convoke")).unwrap().count(), 1);
}

#[test]
fn no_host_gets_more_ranks_than_its_max_slots() {
    let lab = lab_with("a slots=1 max_slots=2\nb max_slots=1\n");
    let placed = |ranks| {
        outcome(&mut lab.convoke(&format!("run -n {ranks} --dry-run {OVER_SSH} true"), &[]))
    };
    assert_eq!(placed(3).1, "0 a\n1 b\n2 a\n");
    assert!(placed(4).2.contains("no room for 1 of the ranks"));
}
