//! A task's processes, which are ended together, even if the agent is killed.
//!
//! A farm runs the tasks of a dead agent again, so they must not run on. A shell waits for the end of a pipe that only
//! the agent holds, and then kills the tasks that a file lists. Since it sleeps until then, a task costs it nothing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use super::strays::Strays;
use crate::sync::lock;

/// `$0` is the variable that marks tasks, and a line has its value and the task's group. The second loop is for
/// [`Strays`], whose group and session are the third and fourth fields after the name.
const SCRIPT: &str = r#"trap '' HUP INT TERM USR1 USR2; read -r _
while read -r mark group; do
  [ -z "$group" ] || kill -s KILL -- "-$group"
  [ -z "$mark" ] || marks="$marks -e $0=$mark"
done <&1
[ -n "$marks" ] && read -r stat </proc/$$/stat && set -- ${stat##*) } && session=$4 || exit
for file in $(grep -lzxF $marks /proc/[0-9]*/environ); do
  read -r stat <"${file%environ}stat" && set -- ${stat##*) } && [ "$4" = "$session" ] && kill -s KILL -- "-$3"
done"#;
/// The characters of a line in the file.
const WIDTH: usize = 31;

pub(super) struct Watchdog {
    _shell: Child,
    list: File,
    /// Each agent has its own, since a task may be a farm.
    variable: String,
    lines: Mutex<Lines>,
    strays: Mutex<Strays>,
}

#[derive(Default)]
struct Lines {
    blank: Vec<usize>,
    count: usize,
    /// The mark of the latest task.
    mark: u64,
}

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let list = File::from(rustix::fs::memfd_create("groups", rustix::fs::MemfdFlags::CLOEXEC)?);
        #[cfg(not(target_os = "linux"))]
        let list = tempfile::tempfile()?;
        let (mut shell, variable) =
            (Command::new("/bin/sh"), format!("CONVOKE_TASK_{:X}", fastrand::u64(..)));
        shell.args(["-c", SCRIPT, &variable]).current_dir("/").process_group(0);
        shell.stdin(Stdio::piped()).stdout(list.try_clone()?).stderr(Stdio::null());
        let (lines, strays) = Default::default();
        Ok(Self { _shell: shell.spawn()?, list, variable, lines, strays })
    }
}

/// Its processes are killed when this is dropped, unless they have been let go.
pub(super) struct Group {
    leader: Option<Pid>,
    watchdog: Arc<Watchdog>,
    line: usize,
    mark: String,
}

impl Group {
    /// Starts the `command` as the leader of a new one.
    pub(super) fn start(
        command: &mut Command,
        watchdog: &Arc<Watchdog>,
    ) -> io::Result<(Child, Self)> {
        let mut this = {
            let Lines { blank, count, mark } = &mut *lock(&watchdog.lines);
            let line = blank.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1));
            *mark += 1;
            Self { leader: None, watchdog: watchdog.clone(), line, mark: mark.to_string() }
        };
        // The task may kill us before we have learnt its id.
        this.list(&this.mark)?;
        let child = command.env(&watchdog.variable, &this.mark).process_group(0).spawn()?;
        let id = child.id().unwrap_or(0);
        this.leader = Pid::from_raw(id as i32);
        // To write over what is there needs no room.
        let _ = this.list(&format!("{} {id}", this.mark));
        Ok((child, this))
    }

    fn list(&self, text: &str) -> io::Result<()> {
        let at = (self.line * (WIDTH + 1)) as u64;
        self.watchdog.list.write_all_at(format!("{text:WIDTH$}\n").as_bytes(), at)
    }

    /// Its own, and those of its strays.
    fn groups(&self) -> Vec<Pid> {
        let Some(leader) = self.leader else { return Vec::new() };
        let strays = lock(&self.watchdog.strays).of(&self.watchdog.variable, &self.mark);
        [leader].into_iter().chain(strays.into_iter().filter(|&group| group != leader)).collect()
    }

    pub(super) fn signal(&self, signal: Signal) {
        // They may have ended by themselves.
        self.groups().into_iter().for_each(|group| _ = kill_process_group(group, signal));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.groups().into_iter().all(|group| test_kill_process_group(group).is_err())
    }

    pub(super) fn let_go(mut self) {
        self.leader = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.list("");
        lock(&self.watchdog.lines).blank.push(self.line);
    }
}
