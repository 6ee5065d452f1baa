//! Whether a process is one of a Slurm step's tasks, or was started from a shell that Slurm has given its user.
//!
//! The variables cannot tell: `srun` and `sbatch` pass on all that they do not set, those of an earlier step too. So
//! this looks at the process that Slurm has started, which `SLURM_TASK_PID` names.

use std::fs;

use super::foreign::number;
use crate::environment::is_set;

/// Slurm numbers its batch script and its interactive shell as steps from here on.
const SPECIAL_STEPS: u32 = 0xffff_fff0;
/// Linux's number. A shell with job control ignores it.
const SIGTTOU: u32 = 22;

fn read(process: u32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{process}/{file}")).ok()?).into())
}

fn status(process: u32, key: &str) -> Option<String> {
    read(process, "status")?.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().into()))
}

fn is_batch_script(task: u32) -> bool {
    let step = || read(status(task, "PPid:")?.parse().ok()?, "cmdline");
    // Other users' processes may be hidden.
    step().is_some_and(|title| title.starts_with("slurmstepd") && title.contains(".batch]"))
        || read(task, "cmdline").is_some_and(|words| words.contains("/slurm_script\0"))
}

/// `srun --pty` gives its first task a terminal. A shell there, or a further one within it, has job control.
fn is_typed(task: u32) -> bool {
    let has_job_control = |process: &u32| {
        let ignored =
            status(*process, "SigIgn:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
        let stat = read(*process, "stat").unwrap_or_default();
        let terminal = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(4));
        ignored.is_some_and(|mask| mask >> (SIGTTOU - 1) & 1 == 1)
            && terminal.is_some_and(|it| it != "0")
    };
    let parent = |&child: &u32| status(child, "PPid:").filter(|_| child != task)?.parse().ok();
    let mut shells = std::iter::successors(parent(&std::process::id()), parent).chain([task]);
    is_set("SLURM_PTY_PORT")
        && number("SLURM_PROCID") == Some(0)
        && shells.any(|it| has_job_control(&it))
}

pub(super) enum Slurm {
    Task,
    /// A batch script or an interactive shell, and the variables with which that was started.
    Shell(String),
}

impl Slurm {
    pub(super) fn from_environment() -> Self {
        let task = number("SLURM_TASK_PID");
        match number("SLURM_STEP_ID").is_some_and(|step| step < SPECIAL_STEPS) {
            true if !task.is_some_and(|task| is_batch_script(task) || is_typed(task)) => Self::Task,
            _ => Self::Shell(task.and_then(|task| read(task, "environ")).unwrap_or_default()),
        }
    }

    /// Whether the shell had all these variables as we have them, so that no launcher within it has set them.
    pub(super) fn has_left(&self, names: &[&str]) -> bool {
        let Self::Shell(variables) = self else { return false };
        let theirs = |name: &str| {
            variables.split('\0').find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
        };
        names.iter().all(|name| theirs(name) == std::env::var(name).ok().as_deref())
    }
}
