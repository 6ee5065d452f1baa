//! Thousands of strangers at a rank and at an agent.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process as Running};

use super::*;

/// Under half a page for each stranger.
const SLACK_KIB: u64 = 2000;

fn listener(process: &Running) -> SocketAddr {
    let owns =
        |inode| process.fd().unwrap().flatten().any(|file| file.target == FDTarget::Socket(inode));
    let sockets = process.tcp().unwrap().into_iter();
    sockets
        .filter(|socket| socket.state == TcpState::Listen)
        .find(|socket| owns(socket.inode))
        .unwrap()
        .local_address
}

/// A thousand connections that stay open: every other one silent, and the rest after some garbage.
fn flood(address: SocketAddr) -> Vec<TcpStream> {
    assert!(rlimit::increase_nofile_limit(8192).unwrap() >= 8192, "raise `ulimit -Hn`");
    let call = |number: u32| {
        let mut stream = TcpStream::connect(address).unwrap();
        // It may have hung up already.
        let _ = stream.write_all(&convoke_tests::pattern(number, (number % 2 * number) as usize));
        stream
    };
    (0..1000).map(call).collect()
}

/// `works` must return while the strangers are there. The first flood fills the places that are set aside for them.
fn withstands(pid: i32, mut works: impl FnMut()) {
    let process = Running::new(pid).unwrap();
    let (address, files) = (listener(&process), process.fd_count().unwrap());
    let mut strangers = Vec::new();
    let [first, _, last] = [(); 3].map(|()| {
        strangers.extend(flood(address));
        works();
        process.status().unwrap().rssanon.unwrap()
    });
    assert!(last < first + SLACK_KIB, "from {first} KiB to {last}");
    assert!(process.fd_count().unwrap() < files + 300);
}

#[test]
fn a_job_goes_on_and_its_rank_does_not_grow() {
    let script = format!("[ $CONVOKE_RANK = 1 ] && echo $$; exec '{TEST_RANK}' parrot");
    let job = run(3, &["--transport=tcp", "sh", "-c", &script]).stdin(Stdio::piped()).spawn();
    let mut job = Process(job.unwrap());
    let (mut input, output) = (job.0.stdin.take().unwrap(), job.0.stdout.take().unwrap());
    let mut said = BufReader::new(output).lines().map(Result::unwrap);
    let pid = said.next().unwrap().parse().unwrap();
    let mut works = || {
        input.write_all(b"line\n").unwrap();
        assert_eq!(said.next().unwrap(), "line");
    };
    works();
    withstands(pid, works);
    drop(input);
    assert_eq!(job.end(), (Some(0), String::new()));
}

#[test]
fn an_agent_serves_and_does_not_grow() {
    let lab = Lab::new();
    let (agent, line) = lab.agent(1);
    lab.write("hosts", line);
    let works = || assert_eq!(lab.output("--hosts hosts --key-file key echo ::: a", &[]), "a\n");
    withstands(agent.0.id() as i32, works);
}
