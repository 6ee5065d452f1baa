//! Fitting a job into the limits that `ulimit` sets.

use convoke_heap::Limits;

/// A peer's socket, doorbell and memory, twice over while both are dialling.
const FILES_OF_A_PEER: u64 = 6;
/// What one rank hands another when it calls it through shared memory, and is handed back.
const FILES_OF_A_CALL: u64 = 3;
/// A write buffer is not made shorter than this.
#[cfg(unix)]
const LEAST_BUFFER: usize = 16 << 10;

/// The usual soft limit of 1,024 open files is too low for 32 threads that all talk to each other.
pub(crate) fn make_room_for_files(files: u64) {
    // If it cannot be raised, a rank that runs out says so.
    let _ = rlimit::increase_nofile_limit(files + 256);
}

/// For a process with so many `ranks` of a job of `size`, of which so many are `nearby`. Linux also holds the files
/// that all of a user's processes are handing to each other against the limit of each.
pub(crate) fn make_room_for_ranks(ranks: u32, size: u32, nearby: usize) {
    let own = u64::from(ranks) * (FILES_OF_A_PEER * u64::from(size) + 8);
    make_room_for_files(own.max(FILES_OF_A_CALL * (nearby as u64).pow(2)));
}

/// Buffers are mostly addresses that are never used. Under `ulimit -v`, those of this process's `ranks` shrink until
/// they leave the program three quarters.
#[cfg(unix)]
pub(crate) fn within_address_space(mut limits: Limits, ranks: u32, size: u32) -> Limits {
    let share = rlimit::Resource::AS.get_soft().unwrap_or(u64::MAX) / 4 / u64::from(ranks);
    while limits.buffer_bytes(size as usize) as u64 > share && limits.buffer >= 2 * LEAST_BUFFER {
        limits.buffer /= 2;
        limits.credit = limits.credit.min(limits.total_credit / size as usize) / 2;
    }
    limits
}

#[cfg(not(unix))]
pub(crate) fn within_address_space(limits: Limits, _: u32, _: u32) -> Limits {
    limits
}
