//! The squarest grid for a number of ranks.

use crate::{Error, Result};

/// Dimensions whose product is `ranks`. Those given as 0 are chosen, in falling order and with the
/// largest and the smallest as close as can be. The others stay.
///
/// ```
/// use convoke_core::balanced_dimensions;
///
/// assert_eq!(balanced_dimensions(72, [0, 0]), Ok([9, 8]));
/// assert_eq!(balanced_dimensions(24, [0, 3, 0]), Ok([4, 3, 2]));
/// assert!(balanced_dimensions(7, [0, 3]).is_err());
/// ```
pub fn balanced_dimensions<const D: usize>(
    ranks: usize,
    mut dimensions: [usize; D],
) -> Result<[usize; D]> {
    let size = u32::try_from(ranks).ok().filter(|&size| size > 0);
    let size = size.ok_or(Error::Usage("a grid has from 1 to 2^32 - 1 ranks"))?;
    let given =
        dimensions.iter().fold(1, |cells: usize, &extent| cells.saturating_mul(extent.max(1)));
    let free = dimensions.iter().filter(|&&extent| extent == 0).count();
    if !ranks.is_multiple_of(given) || free == 0 && given != ranks {
        crate::vocabulary::linking::TOPOLOGIES.link();
        return Err(Error::GridSize { cells: given, size });
    }
    let (mut chosen, mut best) = ([1; D], [1; D]);
    best.iter_mut().take(1).for_each(|first| *first = ranks / given);
    search(ranks / given, 0, &mut chosen[..free], &mut best[..free]);
    dimensions
        .iter_mut()
        .filter(|extent| **extent == 0)
        .zip(best)
        .for_each(|(to, from)| *to = from);
    Ok(dimensions)
}

/// Tries every way to make `rest` of the factors from `at` on, none above the one before it.
fn search(rest: usize, at: usize, chosen: &mut [usize], best: &mut [usize]) {
    if rest == 1 {
        chosen[at..].fill(1);
        let spread = |all: &[usize]| all.first().zip(all.last()).map(|(high, low)| high - low);
        if spread(chosen).cmp(&spread(best)).then_with(|| chosen.iter().cmp(best.iter())).is_lt() {
            best.copy_from_slice(chosen);
        }
    } else if at < chosen.len() {
        let most = at.checked_sub(1).map_or(rest, |before| chosen[before]);
        let pairs = (1..=rest.isqrt()).filter(|&low| rest.is_multiple_of(low));
        for factor in
            pairs.flat_map(|low| [low, rest / low]).filter(|factor| (2..=most).contains(factor))
        {
            if factor.saturating_pow((chosen.len() - at).min(32) as u32) >= rest {
                chosen[at] = factor;
                search(rest / factor, at + 1, chosen, best);
            }
        }
    }
}
