//! The hashes that ranks compare. Neither is meant to withstand an attacker.

/// FNV-1a, a count at a time.
#[inline]
pub(crate) fn checksum(counts: impl IntoIterator<Item = usize>) -> u32 {
    let step = |sum: u32, count| (sum ^ count as u32).wrapping_mul(0x0100_0193);
    counts.into_iter().fold(0x811c_9dc5, step)
}

/// A hash of two words, with SplitMix64's finaliser. Ranks compare its values, so it is part of the
/// wire protocol, and no crate's promise would keep it the same.
pub(crate) fn mix(first: u64, second: u64) -> u64 {
    let stir = |word: u64| {
        let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    };
    stir(stir(first) ^ second)
}
