//! A program under the variables of other launchers. The `cluster` suite has the real ones.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Barrier, Mutex};
use std::thread;

use super::*;

const SLURM_TASK: &str = "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=";

fn with(settings: &str, mut command: Command) -> Command {
    command.envs(settings.split_whitespace().filter_map(|pair| pair.split_once('=')));
    command
}

/// On another address than the tests' own listeners, so that none takes the port meanwhile.
pub(super) fn free_address(number: u8) -> String {
    let host = [127, 0, 0, if cfg!(target_os = "linux") { number } else { 1 }];
    TcpListener::bind((std::net::Ipv4Addr::from(host), 0))
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string()
}

#[test]
fn with_a_coordinator_and_a_key_the_rank_is_the_launchers() {
    for launcher in [
        // Open MPI's daemons are tasks of Slurm's.
        &format!("{SLURM_TASK}1 PMIX_RANK=7 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK="),
        "PMI_SIZE=2 PMI_RANK=",
        SLURM_TASK,
        "CONVOKE_SIZE=2 JOB_COMPLETION_INDEX=",
    ] {
        let job =
            format!("CONVOKE_KEY={} CONVOKE_COORDINATOR={}", "1".repeat(64), free_address(78));
        let rank = |rank| with(&format!("{job} {launcher}{rank}"), program("hello"));
        let second = rank(1).spawn().unwrap();
        assert_eq!(lines(&mut rank(0)), ["hello from rank 0 of 2", "hello from rank 1 of 2"]);
        assert!(second.wait_with_output().unwrap().status.success());
    }
}

#[test]
fn a_launcher_that_cannot_be_used_is_named_and_nothing_runs() {
    let job = format!("CONVOKE_KEY={} CONVOKE_COORDINATOR=127.0.0.1:9", "1".repeat(64));
    for (settings, part) in [
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 CONVOKE_RANKS=2", "Open MPI's mpirun"),
        (&format!("{SLURM_TASK}0"), "srun without --mpi=pmi2"),
        ("PMI_RANK=0 PMI_SIZE=2 PMI_FD=1", "PMI_FD is not open"),
        ("PMI_RANK=0 PMI_SIZE=2 PMI_FD=900", "PMI_FD is not open"),
        // These are left from the shell in which `srun` was typed.
        (&format!("{SLURM_TASK}0 SLURM_PTY_PORT=1"), "srun without --mpi=pmi2"),
        (&format!("{SLURM_TASK}1 PMI_RANK=0 PMI_SIZE=1 PMI_FD=900"), "srun without --mpi=pmi2"),
        ("PMI_ID=0", "-pmi-port"),
        ("PMIX_RANK=0", "PMIx"),
        ("JOB_COMPLETION_INDEX=0", "Kubernetes"),
        (&format!("{job} JOB_COMPLETION_INDEX=1"), "CONVOKE_SIZE must be"),
        (&format!("{job} JOB_COMPLETION_INDEX=2 CONVOKE_SIZE=2"), "CONVOKE_SIZE must be"),
        (&format!("{job} {SLURM_TASK}0 CONVOKE_SIZE=1"), "CONVOKE_SIZE must be"),
        (&format!("{job} {SLURM_TASK}1 CONVOKE_PORTS=9-8"), "CONVOKE_PORTS must be"),
        (&format!("{job} {SLURM_TASK}1 CONVOKE_INTERFACE=none0"), "CONVOKE_INTERFACE must be"),
    ] {
        let (status, out, error) = outcome(&mut with(settings, program("hello")));
        assert!((status, &*out) == (1, "") && error.contains(part), "{settings}: {error}");
    }
}

#[test]
fn a_process_that_is_no_task_of_many_is_the_whole_job() {
    for (settings, size) in [
        ("CONVOKE_RANKS=3 SLURM_PROCID=0 SLURM_NTASKS=8", 3),
        (&format!("CONVOKE_RANKS=3 {SLURM_TASK}0 SLURM_STEP_ID=4294967290"), 3),
        (&format!("CONVOKE_RANKS=3 {SLURM_TASK}1 CONVOKE_LAUNCHER=none"), 3),
        ("CONVOKE_RANKS=3 PMI_RANK=0 PMI_SIZE=1", 3),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", 1),
    ] {
        assert_eq!(lines(&mut with(settings, program("hello"))).len(), size, "{settings}");
    }
    let hello = &PROGRAMS["hello"];
    assert_eq!(lines(&mut with(&format!("{SLURM_TASK}1"), run(3, &[hello]))).len(), 3);
}

/// `script` gives the shell a terminal, as `srun --pty` does.
#[test]
#[cfg(target_os = "linux")]
fn what_is_typed_into_a_steps_shell_is_the_whole_job() {
    let typed = format!("exec sh -ic 'SLURM_TASK_PID=$$ {}; :'", PROGRAMS["hello"]);
    for left in ["", "PMIX_RANK=0", "PMI_RANK=0 PMI_SIZE=2 PMI_FD=0"] {
        let settings =
            format!("SHELL=/bin/sh CONVOKE_RANKS=3 {SLURM_TASK}0 SLURM_PTY_PORT=1 {left}");
        let (_, out, error) =
            outcome(with(&settings, command("script")).args(["-qc", &typed, "/dev/null"]));
        assert_eq!(out.matches(" of 3").count(), 3, "{left}: {out}{error}");
    }
}

/// Serves a process as a launcher does, and returns its last command.
fn serve_pmi(socket: UnixStream, stored: &Mutex<Option<String>>, barrier: &Barrier) -> String {
    let mut last = String::new();
    for line in BufReader::new(&socket).lines() {
        last = line.unwrap();
        let answer = match last.split([' ', '=']).nth(1).unwrap() {
            "get_my_kvsname" => "kvsname=store".into(),
            "put" => {
                *stored.lock().unwrap() = last.split_once("value=").map(|(_, value)| value.into());
                "rc=0".into()
            }
            "get" => {
                stored.lock().unwrap().as_ref().map_or("rc=-1".into(), |v| format!("value={v}"))
            }
            "barrier_in" => format!("leader={}", barrier.wait().is_leader()),
            _ => "rc=0".into(),
        };
        writeln!(&socket, "cmd=answer {answer}").unwrap();
    }
    last
}

/// The socket is each process's standard input.
fn under_pmi(settings: [&str; 2], words: &[&str]) -> [(i32, String, String); 2] {
    let (stored, barrier) = (Mutex::new(None), Barrier::new(2));
    let rank = |rank: usize| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let settings =
            format!("PMI_FD=0 PMI_SIZE=2 MPI_LOCALNRANKS=2 PMI_RANK={rank} {}", settings[rank]);
        let mut command = with(&settings, command(TEST_RANK));
        command.args(words).stdin(OwnedFd::from(theirs));
        thread::scope(|scope| {
            let process = scope.spawn(move || outcome(&mut command));
            assert_eq!(serve_pmi(ours, &stored, &barrier), "cmd=finalize");
            process.join().unwrap()
        })
    };
    thread::scope(|scope| {
        [0, 1].map(|number| scope.spawn(move || rank(number))).map(|it| it.join().unwrap())
    })
}

#[test]
fn under_pmi_a_process_runs_one_job_after_another_with_no_settings() {
    for outcome in under_pmi(["", ""], &["crowd", "then", "crowd"]) {
        assert_eq!(outcome, (0, "sum 3\nsum 3\n".into(), String::new()));
    }
}

#[test]
fn under_pmi_nobody_waits_for_a_rank_0_that_cannot_listen() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!("CONVOKE_PORTS={}", taken.local_addr().unwrap().port());
    let [first, second] = under_pmi([&ports, ""], &["crowd"]);
    assert!(first.0 == 1 && first.2.contains("every port of the range"), "{first:?}");
    assert!(second.0 == 1 && second.2.contains("rank 0 has not said"), "{second:?}");
}
