//! The farm, the agent and jobs on several hosts. Here a host is a loopback address with a home of its own.

mod agents;
mod commands;
mod ending;
mod examples;
mod files;
#[cfg(target_os = "linux")]
mod floods;
mod joblog;
mod library;
#[cfg(target_os = "linux")]
mod outages;
mod over_ssh;
mod parallel;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::*;

/// It logs each call, prints as a careless login script does, and has no way to 127.0.0.9.
const SSH: &str = r#"#!/bin/sh
echo "$*" >>calls
[ "$1" != 127.0.0.9 ] || { echo "ssh: no route to $1" >&2; exit 255; }
mkdir -p "home/$1" && cd "home/$1" && shift && printf 'Welcome!\nand' &&
  PATH=$PWD/bin:$PATH HOME=$PWD XDG_CACHE_HOME= exec sh -c "$*"
"#;

/// A folder to work in.
struct Lab(TempDir);

/// It is killed with the test.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Process {
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// The status and the standard error.
    fn end(mut self) -> (Option<i32>, String) {
        let error = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        (self.0.wait().unwrap().code(), error)
    }
}

/// In a container an orphan may stay a zombie, which still takes signals.
#[cfg(target_os = "linux")]
fn is_alive(pid: &str) -> bool {
    let process = procfs::process::Process::new(pid.trim().parse().unwrap());
    process.is_ok_and(|process| process.is_alive())
}

#[cfg(not(target_os = "linux"))]
fn is_alive(pid: &str) -> bool {
    rustix::process::test_kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap()).is_ok()
}

impl Lab {
    fn new() -> Self {
        let lab = Self(TempDir::new().unwrap());
        lab.write("key", "11".repeat(32));
        lab.write_program("ssh", SSH);
        lab
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn write_program(&self, name: &str, text: &str) {
        self.write(name, text);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Empty if it is missing.
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The `options` are split at blanks, and the `words` that follow are not.
    fn convoke(&self, options: &str, words: &[&str]) -> Command {
        let mut command = program("convoke");
        command.current_dir(&self.0).args(options.split_whitespace()).args(words);
        command.env("PARALLEL_SHELL", "/bin/sh");
        command
    }

    /// In a process group of its own, as from a shell. Ours may be orphaned, and the kernel would then hang up on
    /// a stopped member whenever another test's job ends.
    fn start(&self, options: &str, words: &[&str]) -> Process {
        Process(self.convoke(options, words).process_group(0).spawn().unwrap())
    }

    fn farm(&self, options: &str, words: &[&str]) -> (i32, String, String) {
        outcome(&mut self.convoke(&format!("farm --quiet {options}"), words))
    }

    /// The output of a farm that succeeds, in the order of its tasks.
    #[track_caller]
    fn output(&self, options: &str, words: &[&str]) -> String {
        let (status, out, error) = self.farm(&format!("-k {options}"), words);
        assert_eq!((status, &*error), (0, ""));
        out
    }

    /// A resident agent at 127.0.0.`number`, and its line for a hosts file.
    fn agent(&self, number: u8) -> (Process, String) {
        let mut agent =
            self.start(&format!("agent --key-file key --listen 127.0.0.{number}:0"), &[]);
        let mut line = String::new();
        BufReader::new(agent.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        (agent, line.trim().rsplit(' ').next().unwrap().replace(':', " port="))
    }

    /// Waits until the file `pids` has so many lines.
    fn pids(&self, count: usize) -> Vec<String> {
        eventually(|| self.read("pids").lines().count() >= count);
        self.read("pids").lines().map(String::from).collect()
    }
}

const OVER_SSH: &str = "--hosts hosts --ssh ./ssh";

fn lab_with(hosts: &str) -> Lab {
    let lab = Lab::new();
    lab.write("hosts", hosts);
    lab
}

/// A task that ignores SIGTERM, with a child that does too, whose id it notes.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $! >>pids; wait; :";
