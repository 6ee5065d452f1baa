//! The ranks that this process runs, each ready to start.

use std::path::PathBuf;
use std::time::Duration;

use convoke_core::internals::RemoteCause;
use convoke_core::transport::{Config, Guard};
use convoke_core::{Comm, Error, Rank, Result, job};
use convoke_runtime::{Coordinator, Node, Roster, fresh_key, fresh_seed};

use crate::bootstrap::Bootstrap;
use crate::environment::variables::{JOIN_TIMEOUT, LIVENESS, PIN, SEALING, STATS, VOTE_FILE};
use crate::environment::{file, listening, switch, time_limit, transport};
use crate::limits::{make_room_for_ranks, within_address_space};
use crate::place::Place;
use crate::{Job, stats};

/// How long a rank that has failed stays, so that the launcher first sees those exit which are nearer to the cause.
const fn linger(cause: RemoteCause) -> Duration {
    Duration::from_millis(match cause {
        // Short enough for the job to end in a second.
        RemoteCause::Lost => 400,
        // Each of these waits for the last messages and the lingering of the one before as well.
        RemoteCause::Withdrew => 1200,
        RemoteCause::Unreachable => 1600,
        RemoteCause::Failed => 2400,
    })
}

pub(crate) struct LocalRank {
    pub(crate) node: Node,
    launched: bool,
    rejoins: bool,
    /// Its place among the ranks of its host, and their number, if it is to keep to a share of the cores.
    pub(crate) share: Option<(usize, usize)>,
    _coordinator: Option<Coordinator>,
}

/// Finds this process's place, and waits until its peers have been introduced.
pub(crate) fn prepare(job: &Job) -> Result<Vec<LocalRank>> {
    let liveness = time_limit(LIVENESS)?.unwrap_or(job.liveness);
    let join_timeout = time_limit(JOIN_TIMEOUT)?.map(|limit| limit.unwrap_or(Duration::MAX));
    let join_timeout = join_timeout.or(job.join_timeout);
    let sealing = switch(SEALING)?;
    let place = Place::from_environment(job.threads)?;
    let ranks = if let Place::Alone { size } = place { size } else { 1 };
    let local = |(mut roster, mut config): (Roster, Config), launched, coordinator| {
        make_room_for_ranks(ranks, config.size, roster.place_on_host(config.rank).1);
        let limits = within_address_space(job.limits, ranks, config.size);
        (config.liveness, config.join_timeout) =
            (liveness, join_timeout.unwrap_or(Config::JOIN_TIMEOUT));
        config.sealing = sealing;
        if let Some(path) = file(VOTE_FILE).filter(|_| launched) {
            roster.under_launcher(&path);
        }
        // Another launcher may have shared out the cores already.
        let share = (switch(PIN)? && launched).then(|| roster.place_on_host(config.rank));
        let node = Node::new(config, roster, &limits)?;
        Ok(LocalRank { node, launched, rejoins: job.rejoins, share, _coordinator: coordinator })
    };
    let bootstrap = || {
        Ok::<_, Error>(Bootstrap {
            listening: listening()?,
            join_timeout,
            rejoins: job.rejoins,
            majority_after: job.majority_after,
        })
    };
    match place {
        Place::Alone { size } => {
            make_room_for_ranks(size, size, size as usize);
            let (key, transport) = (fresh_key()?, transport()?);
            let local = |(roster, rank)| {
                let mut config = Config::new(Rank(rank), size, key.clone(), fresh_seed()?);
                config.majority_after = job.majority_after;
                local((roster, config), false, None)
            };
            Roster::on_loopback((0..size).map(|_| transport.clone()))?
                .into_iter()
                .zip(0..)
                .map(local)
                .collect()
        }
        Place::Among(among) => {
            let launched = among.launched;
            let (joined, own) = bootstrap()?.among(among)?;
            Ok(vec![local(joined, launched, own)?])
        }
        Place::UnderPmi { pmi, rank, size, is_local } => {
            Ok(vec![local(bootstrap()?.through(pmi, rank, size, is_local)?, false, None)?])
        }
    }
}

impl LocalRank {
    /// The rank's part in the job, from start to end.
    pub(crate) async fn run<T, E: From<Error>>(
        &self,
        program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let report = self.report();
        let measured = async |world: &Comm<'_>| {
            stats::measure(report.as_deref(), &self.node, world, program).await
        };
        let result = match self.rejoins {
            true => job::run_or_rejoin(&*self.node, measured).await,
            false => job::run(&*self.node, measured).await,
        };
        self.node.with_engine(|engine| engine.link().leave(result.is_ok()));
        result
    }

    /// Where the launcher wants the rank's figures.
    pub(crate) fn report(&self) -> Option<PathBuf> {
        file(STATS).filter(|_| self.launched)
    }

    /// The rank has failed. If a peer is the likely cause, this says how, and lets the launcher
    /// see that one exit first.
    pub(crate) fn defer_to_failed_peer(&self) -> Option<RemoteCause> {
        let cause = self.node.with_engine(|engine| engine.remote_cause())?;
        if self.launched {
            std::thread::sleep(linger(cause));
        }
        Some(cause)
    }
}
