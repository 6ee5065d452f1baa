//! Bytes in atomic words. Whatever lies within one word is read and changed whole.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use bytemuck::{cast_slice, cast_slice_mut};

const WORD: usize = size_of::<u64>();

/// The bytes before the first whole word.
#[inline]
fn head(offset: usize, len: usize) -> usize {
    (offset.wrapping_neg() % WORD).min(len)
}

#[inline(always)]
pub(super) fn read(words: &[AtomicU64], offset: usize, into: &mut [u8]) {
    match into.len() {
        WORD if offset.is_multiple_of(WORD) => {
            into.copy_from_slice(&words[offset / WORD].load(Acquire).to_ne_bytes())
        }
        _ => read_any(words, offset, into),
    }
}

#[inline(always)]
pub(super) fn write(words: &[AtomicU64], offset: usize, from: &[u8]) {
    match from.try_into() {
        Ok(word) if offset.is_multiple_of(WORD) => {
            words[offset / WORD].store(u64::from_ne_bytes(word), Release)
        }
        _ => write_any(words, offset, from),
    }
}

fn read_any(words: &[AtomicU64], offset: usize, into: &mut [u8]) {
    let load = |word: &AtomicU64| word.load(Acquire).to_ne_bytes();
    let read_part = |offset: usize, part: &mut [u8]| {
        if !part.is_empty() {
            part.copy_from_slice(&load(&words[offset / WORD])[offset % WORD..][..part.len()]);
        }
    };
    let (end, first) = (offset + into.len(), offset.div_ceil(WORD));
    let (start, rest) = into.split_at_mut(head(offset, into.len()));
    let (whole, last) = rest.as_chunks_mut();
    read_part(offset, start);
    whole.iter_mut().zip(&words[first..]).for_each(|(into, word)| *into = load(word));
    read_part(end - last.len(), last);
}

fn write_any(words: &[AtomicU64], offset: usize, from: &[u8]) {
    let write_part = |offset, part: &[u8]| {
        if !part.is_empty() {
            change::<1>(words, offset, part.len(), &mut [], &mut |into, _| {
                into.copy_from_slice(part)
            });
        }
    };
    let (start, rest) = from.split_at(head(offset, from.len()));
    let (whole, last) = rest.as_chunks();
    write_part(offset, start);
    let pairs = whole.iter().zip(&words[offset.div_ceil(WORD)..]);
    pairs.for_each(|(from, word)| word.store(u64::from_ne_bytes(*from), Release));
    write_part(offset + from.len() - last.len(), last);
}

/// Lets `edit` change `len` bytes, a part at a time, and tells it which part. It is called again for a word that another
/// has changed meanwhile. What they were goes to `before`, unless that is empty.
#[inline]
pub(super) fn update(
    words: &[AtomicU64],
    offset: usize,
    len: usize,
    before: &mut [u8],
    edit: &mut impl FnMut(&mut [u8], Range<usize>),
) {
    match len {
        // With constants, nothing is left of the loops.
        WORD if offset.is_multiple_of(WORD) => {
            change::<1>(&words[offset / WORD..], 0, WORD, before, edit)
        }
        ..=WORD => change::<1>(words, offset, len, before, edit),
        _ => change::<64>(words, offset, len, before, edit),
    }
}

/// `N` words at a time.
#[inline(always)]
fn change<const N: usize>(
    words: &[AtomicU64],
    offset: usize,
    len: usize,
    before: &mut [u8],
    edit: &mut impl FnMut(&mut [u8], Range<usize>),
) {
    let mut done = 0;
    while done < len {
        let (first, skipped) = ((offset + done) / WORD, (offset + done) % WORD);
        let end = (N * WORD).min(skipped + len - done);
        let (words, mut old) = (&words[first..][..end.div_ceil(WORD)], [0; N]);
        old.iter_mut().zip(words).for_each(|(old, word)| *old = word.load(Relaxed));
        let (mut new, part) = (old, |at: usize| done + at - skipped);
        edit(&mut cast_slice_mut(&mut new)[skipped..end], done..part(end));
        for (at, word) in words.iter().enumerate() {
            while let Err(now) = word.compare_exchange(old[at], new[at], SeqCst, Relaxed) {
                (old[at], new[at]) = (now, now);
                let (from, to) = (skipped.max(at * WORD), end.min((at + 1) * WORD));
                edit(&mut cast_slice_mut(&mut new)[from..to], part(from)..part(to));
            }
        }
        if let Some(before) = before.get_mut(done..part(end)) {
            before.copy_from_slice(&cast_slice(&old)[skipped..end]);
        }
        done = part(end);
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn any_range_is_as_in_plain_bytes() {
        let (words, mut plain) = ([0; 160].map(AtomicU64::new), [0u8; 160 * WORD]);
        for (offset, len) in
            (0..18).flat_map(|at| (0..20).chain([511, 1100]).map(move |len| (at, len)))
        {
            let data: Vec<u8> = (0..len).map(|at| (at * 7 + offset) as u8).collect();
            let add = &mut |into: &mut [u8], part: Range<usize>| {
                into.iter_mut()
                    .zip(&data[part])
                    .for_each(|(own, more)| *own = own.wrapping_add(*more))
            };
            let (mut before, mut after) = (data.clone(), data.clone());
            write(&words, offset, &data);
            before.fill(0);
            update(&words, offset, len, &mut before, add);
            read(&words, offset, &mut after);
            plain[offset..][..len].copy_from_slice(&data);
            add(&mut plain[offset..][..len], 0..len);
            let all = words.each_ref().map(|word| word.load(Relaxed));
            assert_eq!((&before, &*after), (&data, &plain[offset..][..len]));
            assert_eq!(cast_slice::<_, u8>(&all), plain);
        }
    }

    #[test]
    fn a_word_that_changes_meanwhile_is_edited_again() {
        let (words, mut before, mut rival) = ([1, 2, 3].map(AtomicU64::new), [0u64; 3], Some(10));
        update(&words, 0, 24, cast_slice_mut(&mut before), &mut |into, _| {
            rival.take().into_iter().for_each(|value| words[1].store(value, Relaxed));
            cast_slice_mut::<_, u64>(into).iter_mut().for_each(|own| *own *= 2);
        });
        assert_eq!((before, words.map(AtomicU64::into_inner)), ([1, 10, 3], [2, 20, 6]));
    }
}
