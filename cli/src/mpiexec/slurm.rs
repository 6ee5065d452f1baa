//! In a Slurm allocation, a job that names no hosts runs on the allocation's.

use std::env;
use std::iter::repeat_n;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use convoke_farm::Host;

use super::options::Options;

/// In place of ssh, which a cluster may not allow. Unless it is `--unbuffered`, it holds bytes back until a line ends.
const SRUN: &str = "srun --quiet --nodes=1 --ntasks=1 --overlap --whole --cpu-bind=none --mpi=none --unbuffered --nodelist";

pub(super) fn use_allocation(options: &mut Options) -> Result<()> {
    let has_hosts = !options.hosts.is_empty() || !options.parts[0].hosts.is_empty();
    let (false, Some(nodes)) = (has_hosts, env::var_os("SLURM_JOB_NODELIST")) else {
        return Ok(());
    };
    let listed = Command::new("scontrol").args(["show", "hostnames"]).arg(nodes).output();
    let listed = listed.context("cannot run scontrol to list Slurm's allocation: give -host")?;
    ensure!(listed.status.success(), "{}", String::from_utf8_lossy(&listed.stderr).trim());
    let tasks = env::var("SLURM_TASKS_PER_NODE").context("cannot read SLURM_TASKS_PER_NODE")?;
    let lines = lines(&String::from_utf8_lossy(&listed.stdout), &tasks);
    options.hosts = Host::of_lines(&lines.with_context(|| {
        format!("SLURM_TASKS_PER_NODE is {tasks:?}, which is no list like 2(x3),1")
    })?)?;
    options.of_run.splice(..0, ["--ssh".into(), SRUN.into()]);
    Ok(())
}

/// A hosts file, of a name on each line and their `tasks`, in which `2(x3)` is `2,2,2`.
pub(super) fn lines(names: &str, tasks: &str) -> Option<String> {
    let runs = tasks.split(',').map(|run| {
        let (slots, times) = run.trim_end_matches(')').split_once("(x").unwrap_or((run, "1"));
        Some(repeat_n(slots.parse::<u32>().ok()?, times.parse().ok()?))
    });
    let slots = runs.collect::<Option<Vec<_>>>()?.into_iter().flatten();
    Some(names.lines().zip(slots).map(|(name, slots)| format!("{name} slots={slots}\n")).collect())
}
