//! The bytes in which a page differs from its twin, and only those: another rank may have written
//! the very next one.

/// The bytes that share a mask. A page is a whole number of groups.
pub(crate) const GROUP: usize = 8;

/// Where the first group that differs lies, if one does.
pub(crate) fn first_change(page: &[u8], twin: &[u8]) -> Option<usize> {
    groups(page, twin).position(|(new, old)| new != old).map(|group| group * GROUP)
}

fn groups<'a>(
    page: &'a [u8],
    twin: &'a [u8],
) -> impl Iterator<Item = (&'a [u8; GROUP], &'a [u8; GROUP])> {
    page.as_chunks().0.iter().zip(twin.as_chunks().0)
}

/// Writes the changes of as many groups as fit in `out`. Returns the bytes of the page that are
/// covered, and those of `out` that are used.
pub(crate) fn encode(page: &[u8], twin: &[u8], out: &mut [u8]) -> (usize, usize) {
    let (mut covered, mut len, mut used) = (0, 0, 0);
    for (new, old) in groups(page, twin) {
        let Some([mask, changed @ ..]) = out[len..].first_chunk_mut::<{ 1 + GROUP }>() else {
            break;
        };
        *mask = 0;
        for at in (0..GROUP).filter(|&at| new[at] != old[at]) {
            changed[mask.count_ones() as usize] = new[at];
            *mask |= 1 << at;
        }
        (covered, len) = (covered + GROUP, len + 1 + mask.count_ones() as usize);
        if *mask != 0 {
            used = len;
        }
    }
    (covered, used)
}

/// Fails if the changes are cut short, or reach past the page.
pub(crate) fn apply(changes: &[u8], page: &mut [u8]) -> Option<()> {
    let (mut changes, mut groups) = (changes.iter(), page.as_chunks_mut::<GROUP>().0.iter_mut());
    while let Some(mask) = changes.next() {
        let group = groups.next()?;
        for at in (0..GROUP).filter(|at| mask >> at & 1 == 1) {
            group[at] = *changes.next()?;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changed_bytes_travel() {
        let (twin, mut page, mut out) = ([1; 32], [1; 32], [0; 64]);
        (page[1], page[7], page[16]) = (20, 70, 160);
        assert_eq!(encode(&page, &twin, &mut out), (32, 6));
        assert_eq!(out[..6], [0x82, 20, 70, 0, 0x01, 160]);

        let mut home = [9; 32];
        assert_eq!(apply(&out[..6], &mut home), Some(()));
        let changed: Vec<_> =
            (0..32).filter(|&at| home[at] != 9).map(|at| (at, home[at])).collect();
        assert_eq!(changed, [(1, 20), (7, 70), (16, 160)]);
    }

    #[test]
    fn changes_must_be_whole_and_fit() {
        assert_eq!(apply(&[0x03, 1], &mut [0; 8]), None);
        assert_eq!(apply(&[0, 0x01, 1], &mut [0; 8]), None);
    }
}
