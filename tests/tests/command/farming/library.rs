//! The farm as a library.

use convoke_farm::{Error, Farm, Key, Settings, Status, Task, TaskId};

use super::*;

fn open(lab: &Lab, hosts: &[&str], slots: u32) -> Result<Farm, Error> {
    let mut settings = Settings::default();
    settings.hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
    (settings.slots, settings.workdir) = (Some(slots), Some(lab.path("")));
    settings.key = Key::parse(&lab.read("key"));
    Farm::open(settings)
}

#[test]
fn a_task_gives_its_status_output_host_and_time() {
    let lab = Lab::new();
    let farm = open(&lab, &[], 2).unwrap();
    let first = farm.submit(Task::shell("sleep 0.1; echo out; echo error >&2; exit 4")).unwrap();
    farm.submit(Task::new(["printf", "%s", "$HOME *"])).unwrap();
    farm.submit(Task::new([""; 0])).unwrap();
    farm.submit(Task::new(["echo", &"x".repeat(3 << 20)])).unwrap();
    let mut outcome = farm.wait(first).unwrap();
    assert_eq!(
        [outcome.stdout.text().unwrap(), outcome.stderr.text().unwrap()],
        ["out\n", "error\n"]
    );
    assert_eq!((outcome.status, &*outcome.host, outcome.tries), (Status::Exited(4), ":", 1));
    assert!(outcome.time >= Duration::from_millis(100));
    for id in [first, TaskId(9)] {
        assert!(matches!(farm.wait(id), Err(Error::NoSuchTask(_))));
    }
    let mut rest = farm.wait_all();
    assert_eq!(rest[0].stdout.text().unwrap(), "$HOME *");
    assert!(
        rest.len() == 3
            && rest[1..].iter().all(|outcome| matches!(outcome.status, Status::Failed(_)))
    );
    assert!(farm.wait_any().is_none());
    assert_eq!(
        farm.finish().iter().map(|host| (host.succeeded, host.failed)).collect::<Vec<_>>(),
        [(1, 3)]
    );
}

#[test]
fn submitting_waits_for_a_slot_and_aborting_ends_that_too() {
    let lab = Lab::new();
    let farm = open(&lab, &[], 1).unwrap();
    farm.submit(Task::shell("sleep 0.2; touch first")).unwrap();
    let stubborn = farm.submit(Task::shell(STUBBORN)).unwrap();
    assert!(lab.path("first").exists());
    let pid = lab.pids(1).remove(0);
    std::thread::scope(|scope| {
        let third = scope.spawn(|| farm.submit(Task::shell("touch third")));
        farm.abort();
        assert!(matches!(third.join().unwrap(), Err(Error::Halted)));
    });
    assert_eq!(farm.wait(stubborn).unwrap().status, Status::Aborted);
    eventually(|| !is_alive(&pid));
}

#[test]
fn a_faster_host_does_more_and_a_failing_task_does_not_cost_its_host() {
    let lab = Lab::new();
    let ((_fast, fast), (_slow, slow), gone) = (lab.agent(1), lab.agent(2), lab.agent(3).1);
    let farm = open(&lab, &[&fast, &slow, &gone], 1).unwrap();
    // The slow one ends its first task only when the last has run.
    for number in 1..=10 {
        let line = format!(
            "touch {number}; until [ $CONVOKE_HOST = 127.0.0.1 -a -e 2 -o -e 10 ]; do sleep 0.01; done; false"
        );
        farm.submit(Task::shell(line)).unwrap();
    }
    let hosts: Vec<_> =
        farm.finish().iter().map(|host| (host.failed, host.trouble.is_some())).collect();
    assert_eq!(hosts, [(9, false), (1, false), (0, true)]);
    assert!(matches!(open(&lab, &[&gone], 1), Err(Error::NoHosts(errors)) if errors.len() == 1));
}
