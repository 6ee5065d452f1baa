//! From the command line to tasks, and their output.

use super::*;

const HOSTILE: [&str; 10] = [
    "a b",
    "'",
    "\"",
    "$(touch hit)",
    "`touch hit`; touch hit",
    "two\nlines",
    "",
    "*",
    "{} -n",
    "\\'\\",
];

#[test]
fn an_argument_stays_data_wherever_it_stands() {
    let (lab, expected) = (Lab::new(), HOSTILE.map(|word| format!("<{word}>")).concat());
    lab.write_program("show", "printf '<%s>' \"$@\"");
    lab.write("list", HOSTILE.join("\0"));
    for command in [
        "./show",
        "./show {} | cat",
        "./show \"{}\"",
        "./show '{}'",
        "./show {} # {}",
        "# it's\n./show {}",
        "./show \\{}",
        "x=\"\\{}\"; ./show \"${x#?}\"",
        "[ $(($(printf 1%.0s {}) + (0))) = 1 ] && ./show {}",
        "f() { ./show {}; }; set -- other; f another",
        "x=\"$(./show {})\"; printf %s \"$x\"",
        "printf %s \"`./show {}`\"",
        "./show \"it's\" >/dev/null; (./show \\\" $((({#}))) >&2 2>&-) 2>/dev/null; ./show {}",
    ] {
        let words = [&[command, ":::"], &HOSTILE[..]].concat();
        assert_eq!(lab.output("", &words), expected, "{command}");
        assert_eq!(lab.output("-0", &[command, "::::", "list"]), expected, "{command}");
        assert_eq!(lab.output("--shell bash", &words), expected, "{command}");
        // What a dry run prints does the same.
        let script = lab.output("--dry-run", &words);
        let shell =
            crate::command("sh").args(["-c", &script]).current_dir(&lab.0).output().unwrap();
        assert_eq!(String::from_utf8(shell.stdout).unwrap(), expected, "{script}");
    }
    assert!(!lab.path("hit").exists());
}

#[test]
fn fields_and_lists() {
    let lab = Lab::new();
    lab.write("list", "\u{feff}x\r\n\r\ny y");
    for (words, expected) in [
        (
            &["echo", "{#}", "{.}", "{/}", "{//}", "{/.}", ":::", "a.d/b.tar.gz", "a.d/c"][..],
            "1 a.d/b.tar b.tar.gz a.d b.tar\n2 a.d/c c a.d c\n",
        ),
        (&["echo", ":::", "1", "2", "::::", "list"], "1 x\n1 y y\n2 x\n2 y y\n"),
        (&["echo {2}-{1.} ${#}", ":::", "a.c", ":::", "b"], "b-a 0\n"),
        (&["-q", "printf", "%s;\\n", "a  b", ":::", "c"], "a  b;\nc;\n"),
        (&["--tag", "printf 'a\\nb' #", ":::", "x y"], "x y\ta\nx y\tb\n"),
        (&[":::", "echo a", "echo b | cat"], "a\nb\n"),
        (&["echo", ":::"], ""),
    ] {
        assert_eq!(lab.output("", words), expected, "{words:?}");
    }
    let from_input = |words| {
        outcome(
            lab.convoke("farm --quiet -k", words).stdin(fs::File::open(lab.path("list")).unwrap()),
        )
        .1
    };
    assert_eq!(from_input(&["echo"]), "x\ny y\n");
    assert_eq!(from_input(&["/bin/echo"]), "x\ny y\n");
    assert_eq!(from_input(&["echo {}{}"]), "xx\ny yy y\n");
}

#[test]
fn a_task_starts_as_soon_as_its_line_has_come() {
    let lab = Lab::new();
    let mut farm = Process(lab.convoke("farm touch", &[]).stdin(Stdio::piped()).spawn().unwrap());
    for name in ["a", "b"] {
        std::io::Write::write_fmt(farm.0.stdin.as_mut().unwrap(), format_args!("{name}\n"))
            .unwrap();
        eventually(|| lab.path(name).exists());
    }
}

#[test]
fn the_shell_is_skipped_where_none_is_needed() {
    let lab = Lab::new();
    let arguments = match cfg!(target_os = "linux") {
        true => "tr '\\0' ' ' </proc/$PPID/cmdline",
        false => "ps -o args= -p $PPID",
    };
    lab.write_program("parent", &format!("#!/bin/sh\n{arguments}"));
    assert!(lab.output("", &["./parent", ":::", "a b"]).contains("agent --stdio"));
    assert!(lab.output("", &["./parent {}; :", ":::", "a b"]).starts_with("/bin/sh"));
    assert!(lab.farm("", &["exit", ":::", "3"]).2.contains("(exit status 3): exit 3"));
    assert!(lab.farm("", &["no-such-program", ":::", "3"]).2.contains("(exit status 127)"));
}

#[test]
fn wait_holds_back_what_follows_and_after_a_failure_ends_the_run() {
    let lab = Lab::new();
    let tasks =
        "\u{feff}# first\r\nsleep 0.3; echo a >a\r\n\r\ntrue\r\n WAIT # for both\r\ncat a\r\n";
    lab.write("tasks", tasks);
    assert_eq!(lab.output("-j4 tasks --tag", &[]), "cat a\ta\n");
    lab.write("tasks", "false\nsleep 0.2; echo slow\nwait\necho never");
    let (status, out, error) = lab.farm("-j4 tasks", &[]);
    assert!(
        (status, &*out) == (1, "slow\n") && error.contains("above `wait` has failed"),
        "{error}"
    );
}

#[test]
fn with_one_slot_tasks_run_in_their_order() {
    let (lab, numbers) =
        (Lab::new(), (1..=400).map(|number| format!("{number}\n")).collect::<String>());
    lab.write("numbers", &numbers);
    lab.output("-j1", &["echo {} >>ran", "::::", "numbers"]);
    assert_eq!(lab.read("ran"), numbers);
}

#[test]
fn numbers_stand_in_arithmetic_and_so_do_the_digits_after_a_base() {
    let lab = Lab::new();
    assert_eq!(
        lab.output("", &["echo $(({} + 1))", ":::", "1", "-3", " 4", "0x10"]),
        "2\n-2\n5\n17\n"
    );
    assert_eq!(lab.output("", &["echo $((0x{}))", ":::", "ff", "10"]), "255\n16\n");
}

#[test]
fn what_is_ambiguous_or_malformed_is_refused_before_anything_runs() {
    let lab = Lab::new();
    lab.write("continued", "touch ran\necho \\\nb");
    lab.write("long", format!("touch ran\n{}", "x".repeat(200_000)));
    lab.write("mac", "touch ran\recho b\r");
    lab.write("nul", "ran\0b\0");
    lab.write("background", "touch ran \\&\ntrue & \nwait");
    lab.write_program("both", "touch ran");
    for (words, part) in [
        ("continued", "continued:2: it ends in \\"),
        ("background", "background:2: it ends in &"),
        ("--fetch {%} touch ran ::: a", "cannot have {%}"),
        ("touch {1= s/a/b/ =} ::: ran", "{= =} is not supported"),
        ("touch {-2} ::: ran", "no list of arguments for {-2}"),
        ("--colsep | touch ::: ran", "between any two letters"),
        ("--shell missing touch ::: ran", "there is no shell"),
        ("-j 5000 touch ::: ran", "up to 4096"),
        ("(({}>0)); touch ran ::: a[$(>ran)]", "is not a whole number"),
        ("touch {= s/a/b/ =} ::: ran", "{= =} is not supported"),
        ("touch ran $(({})) ::: -1 a[$(>ran)]", "is not a whole number"),
        ("touch ran $(({}+1)) ::: count", "count stands in ((...)), and is not a whole number"),
        ("touch ran $(({}*2)) ::: 2024-01-05", "is not a whole number"),
        ("touch ran $((0x{})) ::: a[$(>ran)]", "is not a whole number"),
        ("true; ::: ./both", "would be run as a program"),
        ("true | ::: ./both", "would be run as a program"),
        ("touch :::: - -", "only one of the lists"),
        ("--halt 1 touch ::: ran", "give now, soon or never"),
        ("long", "long:2: a line must be shorter"),
        ("mac", "mac:1: it has a lone CR"),
        ("touch :::: nul", "give -0"),
        ("./both", "may be a task file or a program"),
        ("both", "may be a task file or a program"),
        ("missing.txt", "neither a task file nor a program"),
        ("touch {2} ::: ran", "no list of arguments for {2}"),
        ("touch ::::", "a file must follow"),
        ("--halt now,done=1 touch ::: ran", "give now, soon or never"),
        ("--env NOT_SET_HERE touch ::: ran", "not set here"),
    ] {
        let (status, _, error) = lab.farm(words, &[]);
        assert!(
            status != 0 && error.contains(part) && !lab.path("ran").exists(),
            "{words}: {error}"
        );
    }
    // As an unset variable gives it.
    assert!(lab.farm("", &["", ":::", "./both"]).2.contains("would be run as a program"));
}

#[test]
fn large_outputs_do_not_mix_and_keep_their_order_if_asked() {
    let (lab, command) = (Lab::new(), "sleep 0.$((4 - {})); yes {} | head -n 300000; echo {} >&2");
    let block = |number: &str| format!("{number}\n").repeat(300_000);
    let (_, out, error) = lab.farm("-j4", &[command, ":::", "1", "2", "3", "4"]);
    assert!(error.len() == 8 && out == error.lines().map(block).collect::<String>(), "{error}");
    let (_, out, error) = lab.farm("-j4 --keep-order", &[command, ":::", "1", "2", "3", "4"]);
    assert!(
        error == "1\n2\n3\n4\n" && out == error.lines().map(block).collect::<String>(),
        "{error}"
    );
}

#[test]
fn a_host_runs_as_many_at_once_as_it_has_slots() {
    let lab = Lab::new();
    // Each waits until three have begun.
    let command =
        "echo + >>log; until [ $(grep -c + log) -ge 3 ]; do sleep 0.01; done; echo - >>log #";
    lab.output("-j3", &[command, ":::", "1", "2", "3", "4", "5", "6", "7"]);
    let log = lab.read("log");
    let at_once = log.lines().scan(0, |count, line| {
        *count += if line == "+" { 1 } else { -1 };
        Some(*count)
    });
    assert_eq!(at_once.max(), Some(3));
}

#[test]
fn the_summary_counts_each_hosts_tasks() {
    let error = outcome(&mut Lab::new().convoke("farm -j2 --json exit ::: 0 0 4", &[])).2;
    let summary: serde_json::Value = serde_json::from_str(error.lines().last().unwrap()).unwrap();
    let host = &summary["hosts"][0];
    assert_eq!(
        [&summary["failed"], &host["succeeded"], &host["failed"], &host["slots"]],
        [1, 2, 1, 2]
    );
}
