//! Whose rank the variables name. A script that wraps a program passes its rank on, and a Convoke program keeps it.
//!
//! Children inherit the variables either way. So a Convoke program adds one with its process id and the rank that
//! it has found, and a program that finds another's for the same rank is a job of its own.

use std::env;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::foreign;
use crate::environment::is_set;
use crate::environment::variables::{COORDINATOR, JOB, LAUNCHER, RANK, SIZE};

/// The variables by which one kind of launcher names a rank.
pub(super) struct Identity {
    owner: &'static str,
    names: &'static [&'static str],
    /// It stays so in a fork.
    is_claimed: AtomicBool,
}

pub(super) static OURS: Identity =
    Identity::new("CONVOKE_OWNER", &[RANK, SIZE, LAUNCHER, COORDINATOR, JOB]);
pub(super) static FOREIGN: Identity = Identity::new("CONVOKE_OWNER_FOREIGN", foreign::NAMES);

impl Identity {
    const fn new(owner: &'static str, names: &'static [&'static str]) -> Self {
        Self { owner, names, is_claimed: AtomicBool::new(false) }
    }

    fn values(&self) -> String {
        self.names.iter().map(|name| env::var(name).unwrap_or_default() + ";").collect()
    }

    /// Whether it is that of a program that has started this one.
    pub(super) fn is_inherited(&self) -> bool {
        let mark = env::var(self.owner).unwrap_or_default();
        let is_other = |(id, values): (&str, &str)| {
            id.parse() != Ok(std::process::id()) && values == self.values()
        };
        !self.is_claimed.load(Relaxed) && mark.split_once(';').is_some_and(is_other)
    }

    #[allow(unsafe_code, reason = "there is no other way to change what children inherit")]
    fn claim(&self) {
        #[cfg(unix)]
        let is_safe = num_threads::is_single_threaded;
        #[cfg(not(unix))]
        let is_safe = || Some(cfg!(windows));
        if self.names.iter().any(|name| is_set(name))
            && !self.is_inherited()
            && is_safe() == Some(true)
        {
            // SAFETY: there is no other thread that could be reading the environment, or Windows locks it.
            unsafe {
                env::set_var(self.owner, format!("{};{}", std::process::id(), self.values()))
            };
            self.is_claimed.store(true, Relaxed);
        }
    }
}

/// From now on, this process's children do not take its place.
pub(crate) fn claim() {
    OURS.claim();
    FOREIGN.claim();
}

static CLAIMS_LATE: AtomicBool = AtomicBool::new(false);

/// A shared library may be loaded into a process that only wraps the rank's program. So it calls this as it is loaded,
/// and then only to join a job claims the rank.
pub fn claim_late() {
    CLAIMS_LATE.store(true, Relaxed);
}

// Before `main`, since that may start threads and programs first. Until then, any number of processes may be meant
// to ask for any rank.
#[cfg(unix)]
ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn claim_at_start() {
        if CLAIMS_LATE.load(Relaxed) {
            return;
        }
        let has_rank = env::var(RANK).is_ok_and(|rank| rank.trim().parse::<u32>().is_ok());
        if has_rank || matches!(foreign::Foreign::from_environment(), Ok(Some(_))) {
            OURS.claim();
        }
        FOREIGN.claim();
    }
}
