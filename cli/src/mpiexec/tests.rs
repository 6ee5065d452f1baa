use std::ffi::OsString;

use super::options::{Invocation, parse};
use crate::run::plan::Plan;

fn plan(line: &str) -> anyhow::Result<Plan> {
    let Invocation::Job(options) = parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())?
    else {
        panic!("{line} describes no job")
    };
    super::placing::plan(&options)
}

fn hosts(line: &str) -> String {
    let plan = plan(line).unwrap();
    plan.places.iter().map(|place| plan.hosts[*place].login()).collect()
}

#[test]
fn ranks_fill_the_slots_of_their_hosts() {
    for (line, expected) in [
        ("-n 3 -host a,b x", "aba"),
        ("--host a:2,b x", "aab"),
        ("-np 4 -H a,a,b x", "aaba"),
        ("-hosts a,b -ppn 2 x", "aabb"),
        ("-hosts a:9,b:9 -n 3 --map-by node x", "aba"),
        ("-hosts a,b -n 5 --map-by ppr:2:node x", "aabba"),
        ("-hosts a,b,c -n 2 x : -n 2 y", "abca"),
        ("-n 1 -host a x : -n 2 -host b y : -n 1 -host localhost z", "abb:"),
        ("-n 2 -host localhost:2 x", ""),
    ] {
        assert_eq!(hosts(line), expected, "{line}");
    }
}

#[test]
fn each_program_has_its_own_ranks_arguments_and_variables() {
    let plan =
        plan("--oversubscribe -genv A 1 -x B=2 --mca btl self -np=2 x -n 7 : -env A=3 y").unwrap();
    let told = plan
        .programs
        .iter()
        .map(|it| format!("{} {:?} {:?}", it.ranks, it.command, it.env).replace('"', ""));
    let expected = [
        "2 [x, -n, 7] [(A, 1), (B, 2), (CONVOKE_PROGRAM, 0)]",
        "1 [y] [(A, 1), (B, 2), (A, 3), (CONVOKE_PROGRAM, 1)]",
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
}

#[test]
fn soft_takes_the_largest_number_that_is_allowed() {
    let ranks = |line| plan(line).unwrap().programs[0].ranks;
    assert_eq!(
        [ranks("-n 9 -soft 2:10:2,7 x"), ranks("-soft 1:3 x"), ranks("-n 7 -soft 2:10:2,7 x")],
        [8, 3, 7]
    );
}

#[test]
fn a_mistake_is_named() {
    for (line, words) in [
        ("-n 2", "no program"),
        ("-n 2 x :", "no program"),
        ("-n two x", "-n takes a number"),
        ("-n", "-n needs a value"),
        ("-frobnicate x", "no option -frobnicate"),
        ("-wdir /no/such/folder x", "no directory"),
        ("-n 65536 x : y", "at most 65536"),
        ("-soft 1:x x", "-soft takes"),
    ] {
        let error = plan(line).err().expect(line).to_string();
        assert!(error.contains(words), "{line}: {error}");
    }
}

#[test]
fn slurms_tasks_are_the_slots() {
    let lines = |tasks| super::slurm::lines("a\nb\nc\n", tasks);
    assert_eq!(lines("2(x2),1").unwrap(), "a slots=2\nb slots=2\nc slots=1\n");
    assert_eq!(lines("2(3)"), None);
}

#[test]
fn a_file_of_programs_is_read_as_people_save_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in [
        &b"-n 2 x a\ny 'b c'\n"[..],
        b"\xef\xbb\xbf# caf\xe9 \\\r\n-n 2 x a :\r\n\r\n\ty \\\r\n 'b c' # it's\r\n",
        b"-n 2\\\nx a : y \"b c\"",
        b"-n 2 x a # \\\ry 'b c'\r",
    ] {
        std::fs::write(&file, text).unwrap();
        let plan = plan(&format!("-n 3 -configfile {}", file.path().display())).unwrap();
        let told =
            Vec::from_iter(plan.programs.iter().map(|it| format!("{} {:?}", it.ranks, it.command)));
        assert_eq!(told, [r#"2 ["x", "a"]"#, r#"3 ["y", "b c"]"#], "{}", text.escape_ascii());
    }
}
