//! A command means what it means to GNU parallel. The `cluster` suite compares the two.

use super::*;

#[test]
fn the_shell_is_the_one_in_which_the_command_was_typed() {
    let lab = lab_with("127.0.0.2");
    lab.write_program("work", "sleep 0.2; echo out $1; echo error >&2");
    let script = format!(
        r#"farm() {{ '{}' farm --quiet -k "$@"; }}
        farm './work {{}} &> {{}}.log' ::: a; cat a.log
        twice() {{ echo "$1$1"; }}; cat() {{ echo mine; }}; export -f twice cat
        farm twice ::: 'b c'; farm cat ::: a.log; farm {OVER_SSH} --env twice twice ::: d
        farm echo '{{1..2}}{{}}' ::: e; farm echo '{{1..{{}}}}' ::: 3
        farm "printf %s \$'{{}}\n'" ::: "it's"; farm echo ::: --version
        echo '[[ a < b ]] && echo line' | farm -"#,
        PROGRAMS["convoke"]
    );
    let mut bash = command("bash");
    bash.args(["-c", &script]).current_dir(&lab.0).env_remove("PARALLEL_SHELL");
    let expected = "out a\nerror\nb cb c\nmine\ndd\n1e 2e\n1 2 3\nit's\n--version\nline\n";
    // The host does not inherit the functions.
    lab.write_program(
        "ssh",
        &SSH.replace("exec sh", "exec env -u BASH_FUNC_twice%% -u BASH_FUNC_cat%% sh"),
    );
    assert_eq!(outcome(bash.env("SHELL", "/bin/false")), (0, expected.into(), String::new()));
}

#[test]
fn lists_and_columns() {
    let lab = Lab::new();
    lab.write("none", "");
    lab.write("numbers", "1\n2\n3\n");
    lab.write("gap", "a\n\nc\n");
    lab.write("table", "\u{feff}a.x, b c\r\n\r\nd\r\ne,,f");
    for (words, expected) in [
        ("echo {-1} {-2.} ::: a.x b ::: c", "c a\nc b\n"),
        ("echo {1}-{2} :::: gap ::::+ numbers", "a-1\n-2\nc-3\n"),
        ("v{}=3;x=a; echo $v1 $x{} $PARALLEL_SEQ {}>&1 ::: 1", "3 a1 1 1\n"),
        ("echo {0} ::: a ::: c", "a c\n"),
        ("echo {1}-{2} ::: a b :::", "a-\nb-\n"),
        ("echo {1}-{2} :::: none ::: a b", "-a\n-b\n"),
        ("echo ::: :::: none", ""),
        ("echo ::: a b c :::+ 1 2", "a 1\nb 2\n"),
        (
            "echo ::: a b ::::+ numbers numbers ::: X Y :::+ p q r",
            "a 1 1 X p\na 1 1 Y q\nb 2 2 X p\nb 2 2 Y q\n",
        ),
        ("--colsep , -q printf (%s) {1.} {2} {-1} :::: table", "(a)(b c)(b c)(d)(d)(e)()(f)"),
        ("--colsep \\s+|; echo {3} ::: a;b ::: c;d", "c\n"),
        ("-j1 -q printf %s' {%}-{} ::: a$b", "1-a$b'"),
    ] {
        assert_eq!(lab.output(words, &[]), expected, "{words}");
    }
}

#[test]
fn jobs_count_from_a_hosts_slots() {
    let lab = lab_with("4/:");
    let slots = |jobs: &str| {
        let mut farm = lab.convoke(&format!("farm --hosts hosts --json {jobs} true ::: a"), &[]);
        serde_json::from_str::<serde_json::Value>(&outcome(&mut farm).2).unwrap()["hosts"][0]["slots"].clone()
    };
    for (jobs, expected) in
        [("-j +2", 6), ("-j -1", 3), ("-j-9", 1), ("-j50%", 2), ("--jobs 130%", 6), ("-P3", 3)]
    {
        assert_eq!(slots(jobs), expected, "{jobs}");
    }
    // Each waits for all, and then they need more files than there are.
    lab.write("list", "a\n".repeat(40));
    lab.output(
        "-j0",
        &["echo >>begun; until [ $(wc -l <begun) = 40 ]; do sleep 0.1; done #", "::::", "list"],
    );
    let words = [&PROGRAMS["convoke"], "farm", "--quiet", "-j0", "sleep 0.1 #", "::::", "list"];
    assert_eq!(outcome(limited("-n 100", &words).current_dir(&lab.0)).0, 0);
}

#[test]
fn tasks_that_run_together_have_different_slots() {
    let lab = lab_with("127.0.0.2:2\n1/:");
    lab.write("list", "a\n".repeat(30));
    let task = "mkdir {%} && touch seen-{%} && until [ -e seen-1 -a -e seen-2 -a -e seen-3 ]; do sleep 0.01; done && rmdir {%} && echo {%}";
    for options in ["-j3", OVER_SSH] {
        ["seen-1", "seen-2", "seen-3"]
            .into_iter()
            .for_each(|name| _ = fs::remove_file(lab.path(name)));
        let out = lab.output(options, &[task, "::::", "list"]);
        assert_eq!(
            Vec::from_iter(std::collections::BTreeSet::from_iter(out.lines())),
            ["1", "2", "3"]
        );
    }
}

#[test]
fn a_table_with_another_separator_is_pointed_out() {
    let (_, out, error) = Lab::new().farm("--colsep , echo {1} ::: a;1", &[]);
    assert!(out == "a;1\n" && error.contains("matches nothing in the first line"), "{error}");
}
