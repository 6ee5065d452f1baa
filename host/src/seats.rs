//! The ranks that this process runs, each ready to start.

use std::time::Duration;

use convoke_core::transport::{Config, Guard};
use convoke_core::{Key, Rank, Result};
use convoke_tcp::{Coordinator, Node, Roster, fresh_key, fresh_seed};

use crate::Job;
use crate::environment::variables::{JOIN_TIMEOUT, LIVENESS};
use crate::environment::{Place, time_limit};

/// Long enough for the launcher to see a failed rank exit, and short enough to end in a second.
const LINGER: Duration = Duration::from_millis(400);

pub(crate) struct Seat {
    pub(crate) node: Node,
    launched: bool,
    _coordinator: Option<Coordinator>,
}

/// Finds this process's place, and waits until its peers have been introduced.
pub(crate) fn take(job: &Job) -> Result<Vec<Seat>> {
    let liveness = time_limit(LIVENESS)?.unwrap_or(job.liveness);
    let join_timeout =
        time_limit(JOIN_TIMEOUT)?.map_or(job.join_timeout, |limit| limit.unwrap_or(Duration::MAX));
    let config = |rank, size, key: &Key| -> Result<Config> {
        let mut config = Config::new(rank, size, key.clone(), fresh_seed()?);
        (config.liveness, config.join_timeout) = (liveness, join_timeout);
        Ok(config)
    };
    match Place::from_environment(job.threads)? {
        Place::Alone { size } => {
            make_room_for_files(u64::from(size) * (2 * u64::from(size) + 4));
            let key = fresh_key()?;
            let seat = |(roster, rank)| {
                let node = Node::new(config(Rank(rank), size, &key)?, roster, &job.limits)?;
                Ok(Seat { node, launched: false, _coordinator: None })
            };
            Roster::on_loopback(size)?.into_iter().zip(0..).map(seat).collect()
        }
        Place::Among { rank, size, key, coordinator, launched } => {
            make_room_for_files(3 * u64::from(size));
            let config = config(rank, size, &key)?;
            let coordinates = !launched && rank == Rank(0);
            let own = coordinates
                .then(|| Coordinator::start(coordinator[0], key, size, join_timeout))
                .transpose()?;
            let roster = Roster::from_coordinator(&coordinator, &config)?;
            Ok(vec![Seat {
                node: Node::new(config, roster, &job.limits)?,
                launched,
                _coordinator: own,
            }])
        }
    }
}

/// The usual soft limit of 1,024 open files is too low for 32 threads that all talk to each other.
fn make_room_for_files(sockets: u64) {
    // If it cannot be raised, a rank that runs out says so.
    let _ = rlimit::increase_nofile_limit(sockets + 256);
}

impl Seat {
    /// The rank has failed. Returns whether a peer is the likely cause, and if so lets the launcher
    /// see that one exit first.
    pub(crate) fn excuse(&self) -> bool {
        let excused = self.node.with_engine(|engine| engine.was_let_down());
        if excused && self.launched {
            std::thread::sleep(LINGER);
        }
        excused
    }
}
