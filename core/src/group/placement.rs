//! Giving each host a compact part of a grid, by recursive bisection.

use super::split::SplitEntry;

/// The entries are in rank order, and their keys are hosts. Makes each key the rank's cell.
pub(super) fn place<const D: usize>(
    dimensions: &[usize; D],
    periodic: &[bool; D],
    entries: &mut [SplitEntry],
    spare: &mut [u32],
) {
    let (cells, hosts) = spare.split_at_mut(entries.len());
    for (at, entry) in entries.iter_mut().enumerate() {
        // All have the same colour, so for now its word can keep the old rank.
        (cells[at], hosts[at], entry.colour) = (at as u32, entry.key as u32, at as u32);
    }
    let before = links_cut(dimensions, periodic, hosts);
    entries.sort_unstable_by_key(|entry| (entry.key, entry.colour));
    let most = entries.chunk_by(|a, b| a.key == b.key).map(<[_]>::len).max().unwrap_or(1);
    bisect(dimensions, &tile(dimensions, most), entries, cells);
    entries.iter().zip(&*cells).for_each(|(entry, &cell)| hosts[cell as usize] = entry.key as u32);
    let is_better = links_cut(dimensions, periodic, hosts) < before;
    for (entry, &cell) in entries.iter_mut().zip(&*cells) {
        (entry.key, entry.colour) = (if is_better { cell } else { entry.colour } as i32, 0);
    }
}

/// The squarest block of `cells` that tiles the grid, or of a divisor if there is none.
fn tile<const D: usize>(dimensions: &[usize; D], mut cells: usize) -> [usize; D] {
    let mut tile = [1; D];
    for factor in (2..=cells).rev().filter(|&n| (2..=n.isqrt()).all(|d| !n.is_multiple_of(d))) {
        while cells.is_multiple_of(factor) {
            cells /= factor;
            let divisible =
                (0..D).filter(|&axis| dimensions[axis].is_multiple_of(tile[axis] * factor));
            if let Some(axis) = divisible.min_by_key(|&axis| tile[axis]) {
                tile[axis] *= factor;
            }
        }
    }
    tile
}

/// Each dimension's extent, and the step from a cell to the next along it.
fn axes(dimensions: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    (0..dimensions.len()).map(|axis| (dimensions[axis], dimensions[axis + 1..].iter().product()))
}

fn links_cut(dimensions: &[usize], periodic: &[bool], hosts: &[u32]) -> usize {
    let along = |((extent, stride), &wraps): ((usize, usize), &bool)| {
        let next = |cell: usize| match cell / stride % extent + 1 < extent {
            true => cell + stride,
            false if wraps => cell - (extent - 1) * stride,
            false => cell,
        };
        (0..hosts.len()).filter(|&cell| hosts[cell] != hosts[next(cell)]).count()
    };
    axes(dimensions).zip(periodic).map(along).sum()
}

/// Orders `cells` so that each host's run of `entries` gets a compact part.
fn bisect(dimensions: &[usize], tile: &[usize], mut entries: &[SplitEntry], mut cells: &mut [u32]) {
    loop {
        let tiles = |&((extent, stride), side): &((usize, usize), &usize)| {
            let along = cells.iter().map(|&cell| cell as usize / stride % extent);
            let span = along.clone().max().unwrap_or(0) - along.min().unwrap_or(0);
            (span >= *side, span)
        };
        let Some(((extent, stride), side)) = axes(dimensions).zip(tile).max_by_key(tiles) else {
            return;
        };
        let layer = |cell: u32| cell as usize / stride % extent;
        cells.sort_unstable_by_key(|&cell| (layer(cell), cell));
        // Between two hosts: if possible where a tile ends, or else a layer, and near the middle.
        let borders = (1..cells.len()).filter(|&at| entries[at - 1].key != entries[at].key);
        let flaws = |&at: &usize| {
            let (before, after) = (layer(cells[at - 1]), layer(cells[at]));
            (before / side == after / side, before == after, (2 * at).abs_diff(cells.len()))
        };
        let Some(at) = borders.min_by_key(flaws) else { return cells.sort_unstable() };
        let ((low, high), (low_cells, high_cells)) = (entries.split_at(at), cells.split_at_mut(at));
        let mut halves = [(low, low_cells), (high, high_cells)];
        // Only the smaller half is a call, which bounds the stack.
        halves.sort_unstable_by_key(|half| half.0.len());
        let [smaller, larger] = halves;
        bisect(dimensions, tile, smaller.0, smaller.1);
        (entries, cells) = larger;
    }
}
