//! Where a farm runs its tasks, and how.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use convoke_core::Key;
use convoke_core::transport::Config;

use crate::Host;

/// For [`Farm::open`](crate::Farm::open). Start from the default, and set what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// With none, tasks run on this machine.
    pub hosts: Vec<Host>,
    /// The slots of each host, in place of its own. A host that gives none has one for each core.
    pub slots: Option<u32>,
    /// Gives each host's slots in terms of its own, unless `slots` is set.
    #[doc(hidden)]
    pub scale: Scale,
    /// What reads the line of a [`Task::shell`](crate::Task::shell): `/bin/sh` unless set. A host that has none of that
    /// name uses its login shell.
    pub shell: OsString,
    /// The key of the resident agents.
    pub key: Option<Key>,
    /// The program that reaches a host, and its first arguments. The host and a command follow.
    pub ssh: Vec<OsString>,
    /// The `convoke` command, which is copied to hosts that are reached by ssh; unless set, the one on the
    /// `PATH`. If set, it also runs this machine's tasks, so that they end even if this process is killed.
    pub command: Option<PathBuf>,
    /// Where tasks start; unless set, the current directory. A relative one counts from where a host's agent
    /// starts, which under ssh is the home directory.
    pub workdir: Option<PathBuf>,
    /// Whether that directory is made where it is missing. If not, such a host is left out.
    pub makes_workdir: bool,
    /// Variables that tasks get, beside those of their host.
    pub env: Vec<(OsString, OsString)>,
    /// How long a host or this process may be silent before the other gives it up; `None` for ever.
    pub liveness: Option<Duration>,
    /// A lost host is dialled again for as long as the farm lasts. If every host has been lost for this long, the tasks
    /// that are left fail. It is a minute unless set.
    pub patience: Duration,
    /// How many more times a task that fails is tried.
    pub retries: u32,
    /// Once so many tasks have failed, no more start.
    pub halt_after: Option<u64>,
    /// Each slot's next task already waits at its host, which spares the slot a round trip. That task can no longer go
    /// elsewhere, or be held back by a failure.
    #[doc(hidden)]
    pub queues_ahead: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            hosts: Vec::new(),
            slots: None,
            scale: Scale::Plus(0),
            shell: "/bin/sh".into(),
            key: None,
            // It runs outside the terminal's process group, where it could not ask for a password.
            ssh: ["ssh", "-T", "-oBatchMode=yes"].map(OsString::from).into(),
            command: None,
            workdir: None,
            makes_workdir: false,
            env: Vec::new(),
            liveness: Some(Config::LIVENESS),
            patience: Duration::from_secs(60),
            retries: 0,
            halt_after: None,
            queues_ahead: false,
        }
    }
}

/// A number of slots, in terms of those that a host has.
#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// So many more, or fewer.
    Plus(i32),
    /// It is rounded up.
    Percent(f64),
    /// As many as the host's limits allow.
    Most,
}

impl Settings {
    /// The slots of a `host` whose agent has so many `cores`, and the `capacity` for so many tasks.
    pub(crate) fn slots_of(&self, host: &Host, cores: u32, capacity: u32) -> u32 {
        let scaled = match self.scale {
            Scale::Plus(more) => host.slots(cores).saturating_add_signed(more),
            Scale::Percent(percent) => {
                (f64::from(host.slots(cores)) * percent / 100.0).ceil() as u32
            }
            Scale::Most => capacity,
        };
        self.slots.unwrap_or(scaled).clamp(1, Host::MAX_SLOTS)
    }
}
