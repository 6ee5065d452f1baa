//! A rank whose program is no Rust function, but joins and leaves its job by calls of its own, as MPI's do.

use std::sync::Arc;

use convoke_core::transport::{Driver, Guard};
use convoke_core::{Comm, Result, job};
use convoke_runtime::{Pinned, Shared};

use crate::Job;
use crate::local_ranks::{self, LocalRank};
use crate::stats::{self, Measurement};

/// This process's part in a job of MPI's C interface.
pub struct Member {
    local: LocalRank,
    measurement: Option<Measurement>,
    _pinned: Option<Pinned>,
}

impl Member {
    /// Also gives the communicator of all ranks. With no launcher it is a job of one.
    pub fn join(settings: Job) -> Result<(Self, Comm<'static>)> {
        crate::place::claim();
        let local =
            local_ranks::prepare(&settings.threads(1))?.pop().expect("a process has a rank");
        let _pinned = local.share.and_then(convoke_runtime::pin);
        local.node.with_engine(|engine| engine.machine().declare_mpi());
        let started = local.node.block_on(job::start(&*local.node)).flatten();
        let world = started.inspect_err(|_| _ = local.defer_to_failed_peer())?;
        let (kept, measurement) = stats::begin(local.report().as_deref(), &local.node, &world);
        drop(world);
        Ok((Self { local, measurement, _pinned }, kept))
    }

    /// The rank's driver.
    pub fn driver(&self) -> Arc<Shared> {
        self.local.node.share()
    }

    /// Whether `convoke run --stats` times its waits.
    pub fn is_measured(&self) -> bool {
        self.measurement.is_some()
    }

    /// Waits until every rank has finished.
    pub fn finish(&mut self) -> Result<()> {
        self.measurement = None;
        self.local.node.block_on(job::finish(&*self.local.node))?
    }

    /// Tells the launcher that the rank has ended well, and closes its connections.
    pub fn leave(self) {
        self.local.node.with_engine(|engine| engine.link().leave(true));
    }

    /// The process is about to exit with an error. If a peer is the likely cause, this lets that one exit first.
    pub fn defer_to_failed_peer(&self) {
        self.local.defer_to_failed_peer();
    }
}
