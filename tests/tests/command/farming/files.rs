//! A task gets the files that were sent for it, and only what it has written comes back.

use super::*;

const WORK: &str = "--hosts hosts --ssh ./ssh --workdir work";

#[test]
fn a_good_file_is_replaced_only_by_what_a_task_that_succeeds_has_written() {
    let lab = lab_with("127.0.0.2");
    for (options, task, complaint) in [
        ("", "exit 1", "exit status 1"),
        ("", ": >out; exit 1", "exit status 1"),
        ("", "true", "has not written it"),
        ("", "chmod g+w out", "has not written it"),
        (
            "--retries 1",
            "[ -e tried ] || { touch tried; echo half >out; false; }",
            "has not written it",
        ),
        ("--timeout 1", "echo half >out; sleep 600", "timed out"),
        ("--fetch other", "echo new >out", "cannot fetch \"other\""),
    ] {
        lab.write("out", "good");
        lab.write("home/127.0.0.2/work/out", "stale");
        let (status, _, error) = lab.farm(&format!("{WORK} --fetch out {options}"), &[":::", task]);
        assert!(
            status == 1 && error.contains(complaint) && lab.read("out") == "good",
            "{task}: {error}"
        );
    }
    // The same bytes again are new all the same.
    lab.output(&format!("{WORK} --fetch out"), &[":::", "echo new >out", "echo new >out"]);
    assert_eq!(lab.read("out"), "new\n");
    lab.output(
        &format!("{WORK} --send key --fetch copy -j1"),
        &[":::", "cp -p key copy", "cp -p key copy"],
    );
    assert_eq!(lab.farm(&format!("{WORK} --fetch log"), &[":::", "echo why >log; false"]).0, 1);
    assert_eq!(lab.read("log"), "why\n");
    let names =
        fs::read_dir(&lab.0).unwrap().chain(fs::read_dir(lab.path("home/127.0.0.2/work")).unwrap());
    assert!(
        !names.map(|file| file.unwrap().file_name()).any(|name| name.as_encoded_bytes()[0] == b'.')
    );
}

#[test]
fn every_task_gets_a_file_as_it_is_here_whatever_others_do_to_theirs() {
    let lab = lab_with("127.0.0.2\n127.0.0.3");
    lab.write("in", "first\n");
    let shared = format!("{OVER_SSH} --workdir {}", lab.path("shared").display());
    for options in [format!("{WORK} -j1"), format!("{WORK} -j3"), format!("{shared} -j1")] {
        for change in ["echo {} >>in", "rm in", "echo FIRST >in"] {
            let task = format!("sleep 0.0{{}}; cat in; {change}");
            let out = lab.output(
                &format!("{options} --send in"),
                &[&task, ":::", "1", "2", "3", "4", "5", "6"],
            );
            assert_eq!(out, "first\n".repeat(6), "{options} {change}");
        }
    }
    assert_eq!(lab.read("in"), "first\n");
}

#[test]
fn tasks_that_only_read_a_file_run_together_and_one_that_owns_it_runs_once() {
    let lab = lab_with("127.0.0.2:2");
    ["in", "1", "2"].into_iter().for_each(|name| lab.write(name, ""));
    let task = "chmod +x in; ln in {}.link; echo >>ran; until [ $(wc -l <ran) -ge 2 ]; do sleep 0.01; done; rm {}";
    lab.output(&format!("{WORK} --send in --send {{}}"), &[task, ":::", "1", "2"]);
    assert_eq!(lab.read("home/127.0.0.2/work/ran"), "\n\n");
    // Here the file is the user's own.
    lab.output(&format!("{OVER_SSH} --send in"), &["echo >>in; sleep 0.1 #", ":::", "1", "2", "3"]);
    assert_eq!(lab.read("in"), "\n\n\n");
}

#[test]
fn two_projects_with_one_workdir_each_get_their_own_files() {
    let (lab, other) = (lab_with("127.0.0.2"), lab_with("127.0.0.2"));
    lab.write("in", "first");
    other.write("in", "second");
    let options =
        format!("{OVER_SSH} --workdir {} --send in --fetch out", lab.path("work").display());
    let task = "echo >../pids; until [ -e ../go ]; do sleep 0.01; done; cp in out";
    let first = lab.start(&format!("farm {options}"), &[":::", task]);
    lab.pids(1);
    let (status, _, error) =
        outcome(&mut other.convoke(&format!("farm {options}"), &[":::", "cp in out"]));
    assert!(status == 0 && error.contains("since another project's farm"), "{error}");
    lab.write("go", "");
    assert_eq!(first.end().0, Some(0));
    assert_eq!([lab.read("out"), other.read("out")], ["first", "second"]);
}
