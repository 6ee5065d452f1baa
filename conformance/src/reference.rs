//! The data that the cases send, and the results that they expect.

/// Bytes that differ with their position and with `salt`, so that a misplaced one shows.
pub fn pattern(salt: u32, len: usize) -> Vec<u8> {
    (0..len as u32)
        .map(|at| (at.wrapping_add(salt << 20 | salt).wrapping_mul(0x9e37_79b1) >> 24) as u8)
        .collect()
}

/// The pinned order of reduction: adjacent pairs, level by level, an odd one carried up.
pub fn pinned<T: Copy>(values: impl IntoIterator<Item = T>, combine: impl Fn(T, T) -> T) -> T {
    let mut level: Vec<T> = values.into_iter().collect();
    while level.len() > 1 {
        level = level.chunks(2).filter_map(|pair| pair.iter().copied().reduce(&combine)).collect();
    }
    level[0]
}
