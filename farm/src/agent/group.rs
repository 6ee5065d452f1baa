//! A task's process group, which is ended as a whole, even if the agent is killed.
//!
//! A farm runs the tasks of a dead agent again, so they must not run on. A shell waits for the end of a pipe that only
//! the agent holds, and then kills the groups that a file lists. Since it sleeps until then, a task costs it nothing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use crate::lock;

const SCRIPT: &str = r#"trap '' HUP INT TERM USR1 USR2; read -r _
while read -r group; do [ -z "$group" ] || kill -s KILL -- "-$group"; done <&1"#;
/// The characters of a line in the file.
const WIDTH: usize = 11;

pub(super) struct Watchdog {
    _shell: Child,
    list: File,
    /// The lines that are blank, and how many there are in all.
    lines: Mutex<(Vec<usize>, usize)>,
}

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let list = File::from(rustix::fs::memfd_create("groups", rustix::fs::MemfdFlags::CLOEXEC)?);
        #[cfg(not(target_os = "linux"))]
        let list = tempfile::tempfile()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).current_dir("/").process_group(0);
        shell.stdin(Stdio::piped()).stdout(list.try_clone()?).stderr(Stdio::null());
        Ok(Self { _shell: shell.spawn()?, list, lines: Mutex::default() })
    }

    fn write(&self, line: usize, text: &str) -> io::Result<()> {
        self.list.write_all_at(format!("{text:WIDTH$}\n").as_bytes(), (line * (WIDTH + 1)) as u64)
    }
}

/// It is killed when this is dropped, unless it has been let go.
pub(super) struct Group {
    leader: Option<Pid>,
    watchdog: Arc<Watchdog>,
    line: usize,
}

impl Group {
    /// Starts the `command` as the leader of a new one.
    pub(super) fn start(
        command: &mut Command,
        watchdog: &Arc<Watchdog>,
    ) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let (id, (blank, count)) = (child.id().unwrap_or(0), &mut *lock(&watchdog.lines));
        let line = blank.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1));
        // It runs by now, so it must not count as one that could not be started.
        let _ = watchdog.write(line, &id.to_string());
        Ok((child, Self { leader: Pid::from_raw(id as i32), watchdog: watchdog.clone(), line }))
    }

    pub(super) fn signal(&self, signal: Signal) {
        // It may have ended by itself.
        let _ = self.leader.map(|group| kill_process_group(group, signal));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.leader.is_none_or(|group| test_kill_process_group(group).is_err())
    }

    pub(super) fn let_go(mut self) {
        self.leader = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        // To write over what is there needs no room.
        let _ = self.watchdog.write(self.line, "");
        lock(&self.watchdog.lines).0.push(self.line);
    }
}
