//! Keeping each rank of a host to its own share of the cores, so that two that spin never take turns on one.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The cores that this thread had before.
pub(crate) struct Pinned(CpuSet);

/// Confines this thread, and those that it starts, unless there are more `ranks` than cores.
pub(crate) fn pin((place, ranks): (usize, usize)) -> Option<Pinned> {
    let cores = std::thread::available_parallelism().ok()?.get();
    let all = sched_getaffinity(None).ok().filter(|_| (2..=cores).contains(&ranks))?;
    let mut cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| all.is_set(cpu)).collect();
    cpus.sort_by_cached_key(|&cpu| first_sibling(cpu).unwrap_or(cpu));
    let [start, end] = [0, 1].map(|past| (place + past) * cpus.len() / ranks);
    let mut own = CpuSet::new();
    cpus[start..end].iter().for_each(|&cpu| own.set(cpu));
    sched_setaffinity(None, &own).ok().map(|()| Pinned(all))
}

/// The lowest of the hardware threads that share a core with `cpu`.
fn first_sibling(cpu: usize) -> Option<usize> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    std::fs::read_to_string(path).ok()?.split([',', '-', '\n']).next()?.parse().ok()
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // It fails only if all those cores have been taken from the process meanwhile.
        let _ = sched_setaffinity(None, &self.0);
    }
}
