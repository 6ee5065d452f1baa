//! Sharing out a host's cores, so that two ranks that spin never take turns on one.
//!
//! A process tells others that it has a core by holding an abstract socket of that name, which goes when it ends.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use convoke_core::Key;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

fn hold(name: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

fn members(set: &CpuSet) -> Vec<usize> {
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// It counts a container's quota too.
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// One of the cores that a rank may use, which no other rank of its job has; or else a mark that there was none.
///
/// A launcher may have bound each rank to a core, so no rank can tell from its own how many there are for all.
#[derive(Debug)]
pub(crate) struct Reservation {
    _held: Option<UnixDatagram>,
    /// The name of the mark.
    shortage: String,
    is_short: bool,
}

impl Reservation {
    /// Each rank of the job with this `key` takes one before they are introduced.
    pub(crate) fn take(key: &Key) -> Option<Self> {
        let (cpus, mut job) = (members(&sched_getaffinity(None).ok()?), DefaultHasher::new());
        key.reveal().hash(&mut job);
        let name = |what: &dyn std::fmt::Display| format!("convoke-job-{:x}-{what}", job.finish());
        let is_taken =
            |held: &io::Result<_>| held.as_ref().is_err_and(|e| e.kind() == ErrorKind::AddrInUse);
        let held = cpus.iter().map(|cpu| hold(&name(cpu))).find(|held| !is_taken(held));
        let (shortage, is_short) = (name(&"short"), held.is_none() || cores() < cpus.len());
        let held = held.unwrap_or_else(|| hold(&shortage)).ok();
        Some(Self { _held: held, shortage, is_short })
    }

    fn is_one_short(&self) -> bool {
        let look = || {
            UnixDatagram::unbound()?.connect_addr(&SocketAddr::from_abstract_name(&self.shortage)?)
        };
        self.is_short || look().is_ok()
    }
}

/// Whether the `ranks` of this host, once introduced, have fewer cores than that.
pub(crate) fn is_oversubscribed(ranks: usize, own: Option<&Reservation>) -> bool {
    ranks > cores() && own.is_none_or(Reservation::is_one_short)
}

/// A thread's share of the cores.
pub struct Pinned {
    before: CpuSet,
    _held: Vec<UnixDatagram>,
}

/// Confines this thread, and those that it starts, to the share at its `place` among the `ranks`. It stays free if
/// there are more of those than cores, or if another job's rank is pinned there.
pub fn pin((place, ranks): (usize, usize)) -> Option<Pinned> {
    let before = sched_getaffinity(None).ok().filter(|_| (2..=cores()).contains(&ranks))?;
    let mut cpus = members(&before);
    cpus.sort_by_cached_key(|&cpu| first_sibling(cpu).unwrap_or(cpu));
    let [start, end] = [0, 1].map(|past| (place + past) * cpus.len() / ranks);
    let held = cpus[start..end].iter().map(|cpu| hold(&format!("convoke-core-{cpu}")).ok());
    let (held, mut own) = (held.collect::<Option<_>>()?, CpuSet::new());
    cpus[start..end].iter().for_each(|&cpu| own.set(cpu));
    sched_setaffinity(None, &own).ok().map(|()| Pinned { before, _held: held })
}

/// Runs `sleep` on the core that is this thread's by its `place` among the `ranks`, if they outnumber the cores.
///
/// Linux wakes a thread on the core of whoever wakes it, and can take a tenth of a second to spread those that then take
/// turns. While it is awake, the thread is free to be moved.
pub(crate) fn at_home((place, ranks): (usize, usize), sleep: impl FnOnce()) {
    let confine = |before: &CpuSet| {
        let (count, mut own) = (before.count() as usize, CpuSet::new());
        let home = (0..CpuSet::MAX_CPU).filter(|&cpu| before.is_set(cpu)).nth(place % count);
        home.into_iter().for_each(|cpu| own.set(cpu));
        (2..ranks).contains(&count) && sched_setaffinity(None, &own).is_ok()
    };
    let _pinned = sched_getaffinity(None)
        .ok()
        .filter(confine)
        .map(|before| Pinned { before, _held: Vec::new() });
    sleep();
}

/// For how long this thread has had a core.
pub(crate) fn time_used() -> Option<Duration> {
    clock_gettime(ClockId::ThreadCPUTime).try_into().ok()
}

/// The lowest of the hardware threads that share a core with `cpu`.
fn first_sibling(cpu: usize) -> Option<usize> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    std::fs::read_to_string(path).ok()?.split([',', '-', '\n']).next()?.parse().ok()
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // It fails only if all those cores have been taken from the process meanwhile.
        let _ = sched_setaffinity(None, &self.before);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `.ci/run` repeats it under valgrind, which hides the vDSO.
    #[test]
    fn time_is_used_by_running() {
        let before = time_used().unwrap();
        assert!((0..100_000_000).any(|_| time_used().unwrap() > before));
    }

    /// What ranks that are bound to these of our cores each find.
    fn oversubscription(places: &[usize]) -> Vec<bool> {
        let (cpus, key) = (members(&sched_getaffinity(None).unwrap()), crate::fresh_key().unwrap());
        let introduced = std::sync::Barrier::new(places.len());
        let rank = |place: usize| {
            let mut own = CpuSet::new();
            own.set(cpus[place % cpus.len()]);
            sched_setaffinity(None, &own).unwrap();
            let core = Reservation::take(&key);
            introduced.wait();
            (is_oversubscribed(places.len(), core.as_ref()), core)
        };
        std::thread::scope(|scope| {
            let ranks: Vec<_> =
                places.iter().map(|&place| scope.spawn(move || rank(place))).collect();
            let found: Vec<_> = ranks.into_iter().map(|rank| rank.join().unwrap()).collect();
            found.iter().map(|found| found.0).collect()
        })
    }

    #[test]
    fn ranks_that_outnumber_the_cores_sleep_on_each_in_turn_and_are_then_free() {
        let own = || members(&sched_getaffinity(None).unwrap());
        let cpus = own();
        for place in 0..2 * cpus.len() {
            at_home((place, 2 * cpus.len()), || assert_eq!(own(), [cpus[place % cpus.len()]]));
            at_home((place, cpus.len()), || assert_eq!(own(), cpus));
        }
    }

    #[test]
    fn bound_ranks_are_oversubscribed_only_if_two_share_a_core() {
        let has_one = sched_getaffinity(None).unwrap().count() == 1;
        assert_eq!(oversubscription(&[0, 1]), [has_one; 2]);
        assert_eq!(oversubscription(&[0, 0]), [true; 2]);
        assert_eq!(oversubscription(&[0, 1, 1]), [true; 3]);
    }
}
