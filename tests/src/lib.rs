//! What the tests of several crates share.

pub mod conformance;

/// Bytes that differ with their position and with `salt`, so that a misplaced one shows.
pub fn pattern(salt: u32, len: usize) -> Vec<u8> {
    (0..len as u32)
        .map(|at| (at.wrapping_add(salt << 20 | salt).wrapping_mul(0x9e37_79b1) >> 24) as u8)
        .collect()
}

/// FNV-1a, which goes on from `sum`.
pub fn digest(sum: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(sum, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The pinned order of reduction: adjacent pairs, level by level, an odd one carried up.
pub fn pinned<T: Copy>(values: impl IntoIterator<Item = T>, combine: impl Fn(T, T) -> T) -> T {
    let mut level: Vec<T> = values.into_iter().collect();
    while level.len() > 1 {
        level = level.chunks(2).filter_map(|pair| pair.iter().copied().reduce(&combine)).collect();
    }
    level[0]
}

/// The manual's programs are compiled and run.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/programming.md")]
#[doc = include_str!("../../docs/groups.md")]
#[doc = include_str!("../../docs/recovery.md")]
#[doc = include_str!("../../docs/boards.md")]
#[doc = include_str!("../../docs/checking.md")]
#[doc = include_str!("../../docs/algorithms.md")]
#[doc = include_str!("../../docs/mpi.md")]
#[doc = include_str!("../../docs/flow.md")]
#[doc = include_str!("../../docs/sharing.md")]
struct Manual;
