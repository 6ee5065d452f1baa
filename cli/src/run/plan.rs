//! Which program each rank runs, and on which host.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use convoke::Rank;
use convoke_farm::Host;

use super::Arguments;

#[derive(Clone)]
pub(crate) struct Plan {
    /// In the order of their ranks.
    pub(crate) programs: Vec<Program>,
    /// Those that get a rank. With none, all run here.
    pub(crate) hosts: Vec<Host>,
    /// Each rank's among those.
    pub(crate) places: Vec<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Program {
    pub(crate) ranks: u32,
    pub(crate) command: Vec<OsString>,
    /// What it has beside the job's own.
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) workdir: Option<PathBuf>,
}

impl Plan {
    /// The number of its program.
    pub(super) fn program(&self, rank: Rank) -> usize {
        let mut end = 0;
        self.programs.iter().take_while(|program| (end += program.ranks, end <= rank.0).1).count()
    }

    pub(super) fn host(&self, rank: Rank) -> Host {
        self.places.get(rank.index()).map_or(Host::HERE, |place| self.hosts[*place].clone())
    }
}

/// Each rank's host, by its place: they fill the slots in order, and wrap round past hosts that are full.
pub(crate) fn places(hosts: &[Host], ranks: u32) -> Result<Vec<usize>> {
    let (mut places, mut room) = (Vec::new(), Vec::new());
    room.extend(hosts.iter().map(|host| host.max_slots().unwrap_or(u32::MAX)).enumerate());
    while let left @ 1.. = ranks - places.len() as u32 {
        ensure!(!room.is_empty(), "the hosts' max_slots leave no room for {left} of the ranks");
        room.retain_mut(|(place, room)| {
            let count = hosts[*place].slots(1).min(*room).min(ranks - places.len() as u32);
            places.extend(std::iter::repeat_n(*place, count as usize));
            *room -= count;
            *room > 0
        });
    }
    Ok(places)
}

impl Arguments {
    pub(super) fn plan(&self) -> Result<Plan> {
        if let Some(plan) = &self.plan {
            return Ok(plan.clone());
        }
        let (ranks, command) = (self.placement.ranks, self.command.clone());
        let mut hosts =
            self.reach.hosts.as_ref().map(Host::read_file).transpose()?.unwrap_or_default();
        let places = if hosts.is_empty() { Vec::new() } else { places(&hosts, ranks)? };
        hosts.truncate(places.iter().max().map_or(0, |last| last + 1));
        Ok(Plan { programs: vec![Program { ranks, command, ..Program::default() }], hosts, places })
    }
}
