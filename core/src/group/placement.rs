//! Giving each host a compact part of a grid, by recursive bisection.

use super::split::Ballot;

/// The ballots are in rank order, and their keys are hosts. Makes each key the rank's cell.
pub(super) fn place<const D: usize>(
    dimensions: &[usize; D],
    periodic: &[bool; D],
    ballots: &mut [Ballot],
    spare: &mut [u32],
) {
    let (cells, hosts) = spare.split_at_mut(ballots.len());
    for (at, ballot) in ballots.iter_mut().enumerate() {
        // All have the same colour, so for now its word can keep the old rank.
        (cells[at], hosts[at], ballot.colour) = (at as u32, ballot.key as u32, at as u32);
    }
    let before = links_cut(dimensions, periodic, hosts);
    ballots.sort_unstable_by_key(|ballot| (ballot.key, ballot.colour));
    let most = ballots.chunk_by(|a, b| a.key == b.key).map(<[_]>::len).max().unwrap_or(1);
    bisect(dimensions, &tile(dimensions, most), ballots, cells);
    ballots
        .iter()
        .zip(&*cells)
        .for_each(|(ballot, &cell)| hosts[cell as usize] = ballot.key as u32);
    let is_better = links_cut(dimensions, periodic, hosts) < before;
    for (ballot, &cell) in ballots.iter_mut().zip(&*cells) {
        (ballot.key, ballot.colour) = (if is_better { cell } else { ballot.colour } as i32, 0);
    }
}

/// The squarest block of `cells` that tiles the grid, or of a divisor if there is none.
fn tile<const D: usize>(dimensions: &[usize; D], mut cells: usize) -> [usize; D] {
    let mut tile = [1; D];
    for factor in (2..=cells).rev().filter(|&n| (2..=n.isqrt()).all(|d| !n.is_multiple_of(d))) {
        while cells.is_multiple_of(factor) {
            cells /= factor;
            let roomy = (0..D).filter(|&axis| dimensions[axis].is_multiple_of(tile[axis] * factor));
            if let Some(axis) = roomy.min_by_key(|&axis| tile[axis]) {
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

/// Orders `cells` so that each host's run of `ballots` gets a compact part.
fn bisect(dimensions: &[usize], tile: &[usize], mut ballots: &[Ballot], mut cells: &mut [u32]) {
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
        let borders = (1..cells.len()).filter(|&at| ballots[at - 1].key != ballots[at].key);
        let flaws = |&at: &usize| {
            let (before, after) = (layer(cells[at - 1]), layer(cells[at]));
            (before / side == after / side, before == after, (2 * at).abs_diff(cells.len()))
        };
        let Some(at) = borders.min_by_key(flaws) else { return cells.sort_unstable() };
        let ((low, high), (low_cells, high_cells)) = (ballots.split_at(at), cells.split_at_mut(at));
        let mut halves = [(low, low_cells), (high, high_cells)];
        // Only the smaller half is a call, which bounds the stack.
        halves.sort_unstable_by_key(|half| half.0.len());
        let [smaller, larger] = halves;
        bisect(dimensions, tile, smaller.0, smaller.1);
        (ballots, cells) = larger;
    }
}
