//! The two-phase write: short pieces that interleave go to *aggregators*, which write them as long ones.
//!
//! In each round every aggregator has one stripe of the file. A rank's pieces are in order, so those of a stripe are one
//! range of its packed bytes. An aggregator writes only the bytes that it was given, and so reads nothing and needs no lock.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use convoke_core::{Comm, Result};

use super::{Placement, Runs, Source, Survey, write};

const STRIPE: usize = if cfg!(test) { 256 } else { 1 << 20 };
const AGGREGATORS: usize = 32;
/// Pieces that have so many bytes on average are written as they are.
const LONG: u64 = 64 << 10;
/// So are those that fill less than one part in so many of their span.
const SPARSE: u64 = 16;

/// A collective. It gives the outcome of this rank's writes, which need not have been of its own bytes: the ranks have
/// yet to [agree](super::agree).
pub async fn write_all(
    comm: &Comm<'_>,
    file: &File,
    placement: Placement<'_>,
    source: Source<'_>,
) -> Result<io::Result<()>> {
    let (Survey { span, runs, is_ordered }, size) =
        (Survey::of(placement, 0..source.len()), comm.size());
    let mut surveys = vec![[0; 5]; size];
    comm.allgather(
        &[[span.start, span.end, runs, source.len() as u64, is_ordered.into()]],
        &mut surveys,
    )
    .await?;
    let Some(span) = worth_gathering(surveys) else { return Ok(write(file, placement, source)) };

    let aggregators = size.min(AGGREGATORS);
    let stripe_of = |rank: usize| {
        (rank.is_multiple_of(size / aggregators))
            .then_some(rank / (size / aggregators))
            .filter(|it| *it < aggregators)
    };
    let (mut stripe, mut outcome, mut done) = (Stripe::default(), Ok(()), 0);
    let (mut sent, mut received, mut scratch) =
        (vec![[0; 2]; size], vec![[0; 2]; size], Vec::new());
    let (mut runs, mut their_runs, mut their_bytes) = (Vec::new(), Vec::new(), Vec::new());
    for round in (span.start - span.start % STRIPE as u64..span.end).step_by(aggregators * STRIPE) {
        let (first, start_of) = (done, |stripe: usize| round + (stripe * STRIPE) as u64);
        runs.clear();
        for (counts, start) in sent
            .iter_mut()
            .enumerate()
            .filter_map(|(rank, counts)| Some((counts, start_of(stripe_of(rank)?))))
        {
            let (end, known) = (
                first_at(placement, done..source.len().min(done + STRIPE), start + STRIPE as u64),
                runs.len(),
            );
            placement(done..end, &mut |it| {
                runs.push(
                    [it.offset as u64 - start, it.len as u64, it.count as u64, it.stride as u64]
                        .map(|it| it as u32),
                )
            });
            (*counts, done) = ([runs.len() - known, end - done], end);
        }
        comm.alltoall(&sent, &mut received).await?;
        let [sent, received] = [&sent, &received]
            .map(|all| [0, 1].map(|at| Vec::from_iter(all.iter().map(|it| it[at]))));
        their_runs.resize(received[0].iter().sum(), [0; 4]);
        their_bytes.resize(received[1].iter().sum(), 0);
        comm.alltoallv(&runs, &sent[0], &mut their_runs, &received[0]).await?;
        comm.alltoallv(
            source.piece(first..done, &mut scratch),
            &sent[1],
            &mut their_bytes,
            &received[1],
        )
        .await?;
        if let Some(own) =
            stripe_of(comm.rank().index()).filter(|_| outcome.is_ok() && !their_runs.is_empty())
        {
            stripe.fill(&their_runs, &their_bytes);
            outcome = stripe.parts().try_for_each(|part| {
                file.write_all_at(&stripe.bytes[part.clone()], start_of(own) + part.start as u64)
            });
        }
    }
    Ok(outcome)
}

/// The span of all pieces, if they are short and interleave.
fn worth_gathering(mut surveys: Vec<[u64; 5]>) -> Option<Range<u64>> {
    surveys.retain(|&[start, end, ..]| start < end);
    surveys.sort_unstable();
    let [runs, bytes, ordered] = [2, 3, 4].map(|at| surveys.iter().map(|it| it[at]).sum::<u64>());
    let span = surveys.first()?[0]..surveys.iter().map(|it| it[1]).max()?;
    let interleave = surveys.windows(2).any(|pair| pair[1][0] < pair[0][1]);
    let suit = ordered == surveys.len() as u64
        && bytes / runs < LONG
        && (span.end - span.start) / SPARSE <= bytes;
    (interleave && suit).then_some(span)
}

/// The first of the `packed` bytes that lies at `offset` or after it, or else their end.
fn first_at(placement: Placement<'_>, mut packed: Range<usize>, offset: u64) -> usize {
    while !packed.is_empty() {
        let middle = packed.start.midpoint(packed.end);
        placement(middle..middle + 1, &mut |runs| match (runs.offset as u64) < offset {
            true => packed.start = middle + 1,
            false => packed.end = middle,
        });
    }
    packed.start
}

#[derive(Default)]
struct Stripe {
    bytes: Vec<u8>,
    /// For each of those, 1 if it has been given.
    given: Vec<u8>,
}

impl Stripe {
    fn fill(&mut self, runs: &[[u32; 4]], mut bytes: &[u8]) {
        self.bytes.resize(STRIPE, 0);
        self.given.clear();
        self.given.resize(STRIPE, 0);
        for &[offset, len, count, stride] in runs {
            let runs = Runs {
                offset: offset as isize,
                len: len as usize,
                count: count as usize,
                stride: stride as isize,
            };
            let own;
            (own, bytes) = bytes.split_at(runs.len * runs.count);
            // A constant length is a move of a register.
            match runs.len {
                4 => self.place(runs, 4, own),
                8 => self.place(runs, 8, own),
                len => self.place(runs, len, own),
            }
        }
    }

    #[inline(always)]
    fn place(&mut self, runs: Runs, len: usize, bytes: &[u8]) {
        for (start, run) in runs.starts().zip(bytes.chunks_exact(len)) {
            self.bytes[start as usize..][..len].copy_from_slice(run);
            self.given[start as usize..][..len].fill(1);
        }
    }

    /// The ranges that have been given.
    fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let (find, mut end) =
            (|mark, from: usize| memchr::memchr(mark, &self.given[from..]).map(|at| from + at), 0);
        std::iter::from_fn(move || {
            let start = find(1, end)?;
            end = find(0, start).unwrap_or(STRIPE);
            Some(start..end)
        })
    }
}
