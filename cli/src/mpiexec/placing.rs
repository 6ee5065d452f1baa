//! From the options to each rank's program and host.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use convoke::variables::{MAX_RANKS, PROGRAM};
use convoke_farm::Host;

use super::options::{Options, Part};
use crate::run::is_this_machine;
use crate::run::plan::{Plan, Program, places};

/// The starts of the names of variables that describe this login, or this process's own place in a job.
const LOCAL: [&str; 14] = [
    "CONVOKE_", "PMI", "OMPI_", "SLURM", "SSH_", "XDG_", "DBUS_", "HOST", "DISPLAY", "HOME",
    "USER", "LOGNAME", "PWD", "TMPDIR",
];
/// Those of Convoke's that only a rank reads.
const PASSED: [&str; 2] = [convoke::variables::PIN, convoke::variables::ONE_COPY];

pub(super) fn plan(options: &Options) -> Result<Plan> {
    let mut plan = Plan { programs: Vec::new(), hosts: Vec::new(), places: Vec::new() };
    // The hosts of the first program are also those of any that has none.
    let common = if options.hosts.is_empty() { &options.parts[0].hosts } else { &options.hosts };
    let mut taken = 0;
    for (number, part) in options.parts.iter().enumerate() {
        let is_own = !part.hosts.is_empty() && part.hosts != *common;
        let hosts = [&*part.hosts, common, const { &[Host::HERE] }]
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default();
        let slots = hosts
            .iter()
            .map(|host| options.per_host.unwrap_or(host.slots(1)))
            .fold(0, u32::saturating_add);
        let ranks = part
            .soft
            .as_deref()
            .map_or(Ok(part.ranks.unwrap_or(slots)), |soft| largest(soft, part.ranks))?;
        ensure!(
            plan.places.len() + ranks as usize <= MAX_RANKS as usize,
            "a job has at most {MAX_RANKS} ranks"
        );
        let first = if is_own { 0 } else { taken };
        taken += if is_own { 0 } else { ranks };
        let own = match options.per_host {
            Some(count) => {
                (0..first + ranks).map(|rank| (rank / count) as usize % hosts.len()).collect()
            }
            None => places(hosts, first + ranks)?,
        };
        let mut known = vec![None; hosts.len()];
        for &place in &own[first as usize..] {
            let at = *known[place].get_or_insert_with(|| enter(&mut plan.hosts, &hosts[place]));
            plan.places.push(at);
        }
        let env = options
            .env
            .iter()
            .chain(&part.env)
            .cloned()
            .chain([(PROGRAM.into(), number.to_string().into())])
            .collect();
        plan.programs.push(Program {
            ranks,
            command: command(part),
            env,
            workdir: part.workdir.clone(),
        });
    }
    if plan.hosts == [Host::HERE] {
        (plan.hosts, plan.places) = Default::default();
        let missing = plan
            .programs
            .iter()
            .filter_map(|it| it.workdir.as_ref())
            .find(|folder| !folder.is_dir());
        return missing
            .map_or(Ok(()), |folder| Err(anyhow::anyhow!("there is no directory {folder:?}")))
            .map(|()| plan);
    }
    let is_one_folder = plan.programs.iter().all(|it| it.workdir == plan.programs[0].workdir);
    ensure!(is_one_folder, "on several hosts, all programs must have the same -wdir");
    let passes = |name: &str| {
        PASSED.contains(&name)
            || !options.is_selective && !LOCAL.iter().any(|it| name.starts_with(it))
    };
    for program in &mut plan.programs {
        program
            .env
            .splice(..0, env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passes)));
    }
    Ok(plan)
}

/// Gives its place among `hosts`. This machine is not reached by ssh, unless its line says how.
fn enter(hosts: &mut Vec<Host>, host: &Host) -> usize {
    let is_own_name = |name: &str| {
        name.as_bytes().eq_ignore_ascii_case(rustix::system::uname().nodename().to_bytes())
    };
    let is_plain = host.name().is_none_or(|name| host.to_string() == name);
    let is_here = is_plain && (is_this_machine(host) || host.name().is_some_and(is_own_name));
    let host = if is_here { &Host::HERE } else { host };
    hosts
        .iter()
        .position(|known| known == host)
        .unwrap_or_else(|| (hosts.push(host.clone()), hosts.len() - 1).1)
}

/// Of the numbers in a list of `A`, `A:B` and `A:B:STEP`.
fn largest(list: &str, most: Option<u32>) -> Result<u32> {
    let allows = |item: &str, count: i64| {
        let (first, last, step) = match *item
            .split(':')
            .map(|it| it.trim().parse().ok())
            .collect::<Option<Vec<i64>>>()?
        {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] => (first, last, step),
            _ => return None,
        };
        Some(
            (first.min(last)..=first.max(last)).contains(&count)
                && count.checked_sub(first)?.checked_rem(step)? == 0,
        )
    };
    ensure!(
        list.split(',').all(|item| allows(item, 1).is_some()),
        "-soft takes a list like 2:10:2,7, and not {list:?}"
    );
    let is_allowed =
        |count: &u32| list.split(',').any(|item| allows(item, (*count).into()) == Some(true));
    (1..=most.unwrap_or(MAX_RANKS))
        .rfind(is_allowed)
        .with_context(|| format!("-soft {list} allows no number of ranks"))
}

/// A bare name is looked for in `-path`, in `PATH`, and last where the program is to start.
fn command(part: &Part) -> Vec<OsString> {
    let (mut command, folder) =
        (part.command.clone(), part.workdir.as_deref().unwrap_or(Path::new(".")));
    let name = &command[0];
    if Path::new(name).components().count() == 1 {
        let in_path =
            part.path.as_ref().and_then(|path| which::which_in(name, Some(path), folder).ok());
        let here = || {
            (which::which(name).is_err() && folder.join(name).is_file())
                .then(|| Path::new(".").join(name))
        };
        command[0] = in_path.or_else(here).map_or(name.clone(), Into::into);
    }
    command
}
