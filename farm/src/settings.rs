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
            key: None,
            // It runs outside the terminal's process group, where it could not ask for a password.
            ssh: ["ssh", "-T", "-oBatchMode=yes"].map(OsString::from).into(),
            command: None,
            workdir: None,
            makes_workdir: false,
            env: Vec::new(),
            liveness: Some(Config::LIVENESS),
            retries: 0,
            halt_after: None,
            queues_ahead: false,
        }
    }
}
