//! What other launchers say of a process's rank.

use convoke_core::{Error, Rank, Result};

use super::slurm::Slurm;
use crate::environment::{A_SIZE, is_set, optional, required, size};
use crate::pmi::Pmi;

struct Kind {
    rank: &'static str,
    size: Option<&'static str>,
    /// What to do if there is no way to find the other ranks.
    refusal: &'static str,
}

macro_rules! refusal {
    ($launcher:literal, $remedy:literal) => {
        concat!(
            "this process was started by ",
            $launcher,
            ", which does not tell it where the other ranks are: ",
            $remedy,
            " CONVOKE_KEY, and CONVOKE_COORDINATOR to a HOST:PORT of rank 0. \
             For a separate job in each process, set CONVOKE_LAUNCHER=none"
        )
    };
}

/// The MPI launchers come first, since they start their own daemons by `srun`, and any may run in a pod.
const KINDS: [Kind; 6] = [
    Kind {
        rank: "OMPI_COMM_WORLD_RANK",
        size: Some("OMPI_COMM_WORLD_SIZE"),
        refusal: refusal!("Open MPI's mpirun", "pass on with -x"),
    },
    Kind {
        rank: PMI_RANK,
        size: Some("PMI_SIZE"),
        refusal: refusal!("a launcher whose PMI_FD is not open here", "set"),
    },
    Kind {
        rank: "PMI_ID",
        size: None,
        refusal: refusal!("mpiexec -pmi-port", "leave that option out, or set CONVOKE_SIZE,"),
    },
    Kind {
        rank: SLURM_RANK,
        size: Some("SLURM_STEP_NUM_TASKS"),
        refusal: refusal!("srun without --mpi=pmi2", "add that, or set"),
    },
    Kind {
        rank: "PMIX_RANK",
        size: None,
        refusal: refusal!("a PMIx launcher", "set CONVOKE_SIZE,"),
    },
    Kind {
        rank: POD_RANK,
        size: None,
        refusal: refusal!("a Kubernetes indexed job", "set CONVOKE_SIZE,"),
    },
];
const PMI_RANK: &str = "PMI_RANK";
const SLURM_RANK: &str = "SLURM_PROCID";
const POD_RANK: &str = "JOB_COMPLETION_INDEX";
/// MPICH's launcher sets it beside PMI's variables, and Slurm does not.
const HYDRA: &str = "MPI_LOCALNRANKS";
/// Together they tell one launcher's process from any other's.
pub(super) const NAMES: &[&str] = &[
    "OMPI_COMM_WORLD_RANK",
    PMI_RANK,
    "PMI_SIZE",
    "PMI_FD",
    "PMI_ID",
    HYDRA,
    "PMIX_RANK",
    "PMIX_NAMESPACE",
    SLURM_RANK,
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    POD_RANK,
];

pub(super) struct Foreign {
    kind: &'static Kind,
    pub(super) rank: Rank,
    pub(super) size: Option<u32>,
}

pub(super) fn number(name: &'static str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

/// Whether PMI's variables are left from the step in which this one was asked for.
fn is_pmi_stale() -> bool {
    let slurms = [SLURM_RANK, "SLURM_STEP_NUM_TASKS"].map(number);
    !is_set(HYDRA) && [PMI_RANK, "PMI_SIZE"].map(number) != slurms && Pmi::find().is_none()
}

impl Foreign {
    pub(super) fn from_environment() -> Result<Option<Self>> {
        let slurm = Slurm::from_environment();
        let is_task = matches!(slurm, Slurm::Task);
        let applies = |kind: &&Kind| match kind.rank {
            rank if !is_set(rank) || slurm.has_left(NAMES) => false,
            SLURM_RANK => is_task,
            PMI_RANK => !(is_task && is_pmi_stale()),
            _ => true,
        };
        let Some(kind) = KINDS.iter().find(applies) else { return Ok(None) };
        let rank = required(kind.rank, "a rank", |text| text.parse().ok().map(Rank))?;
        let size = kind.size.map(|name| optional(name, A_SIZE, size)).transpose()?.flatten();
        Ok(Some(Self { kind, rank, size }))
    }

    pub(super) fn offers_pmi(&self) -> bool {
        self.kind.rank == PMI_RANK
    }

    /// A pod gets its name in the DNS some time after it has started.
    pub(super) fn names_come_late(&self) -> bool {
        self.kind.rank == POD_RANK
    }

    /// Whether the launcher says that every rank is on this host.
    pub(super) fn is_local(&self) -> bool {
        match number(HYDRA) {
            Some(here) => Some(here) == self.size,
            None => number("SLURM_STEP_NUM_NODES") == Some(1),
        }
    }

    pub(super) fn refusal(&self) -> Error {
        Error::Usage(self.kind.refusal)
    }
}
