//! Reading and writing pieces of a file that the ranks share, for checkpoints and for MPI's files.
//!
//! A rank's pieces, one after another, are its *packed* bytes.

mod gathering;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use convoke_core::{Comm, Max, Rank, Result};

pub use self::gathering::write_all;

/// The bytes that are packed at once, or read ahead.
pub const PIECE: usize = 1 << 20;
/// Pieces that on average begin within so many bytes of each other are read together with their gaps.
const DENSE: u64 = 8 << 10;

/// So many runs of one length, each a `stride` after the last.
#[derive(Clone, Copy)]
pub struct Runs {
    pub offset: isize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
}

impl Runs {
    #[inline]
    pub fn one(offset: isize, len: usize) -> Self {
        Self { offset, len, count: 1, stride: 0 }
    }

    #[inline]
    pub fn starts(self) -> impl Iterator<Item = isize> {
        (0..self.count)
            .map(move |at| self.offset.wrapping_add(self.stride.wrapping_mul(at as isize)))
    }
}

/// Visits the places in the file of some packed bytes, in their order. None is negative.
pub type Placement<'a> = &'a (dyn Fn(Range<usize>, &mut dyn FnMut(Runs)) + Sync);

/// The packed bytes that are to be written.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Bytes(&'a [u8]),
    /// How many there are, and what fills a slice with those from some place on.
    Packer(usize, &'a (dyn Fn(usize, &mut [u8]) + Sync)),
}

impl<'a> Source<'a> {
    fn len(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Packer(len, _) => len,
        }
    }

    fn piece<'b>(self, packed: Range<usize>, scratch: &'b mut Vec<u8>) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Bytes(bytes) => &bytes[packed],
            Self::Packer(_, pack) => {
                scratch.resize(packed.len(), 0);
                pack(packed.start, scratch);
                scratch
            }
        }
    }
}

/// Where some packed bytes lie.
pub struct Survey {
    /// From the first byte to the last. It is empty if there are none.
    pub span: Range<u64>,
    runs: u64,
    /// Each run lies after the one before.
    is_ordered: bool,
}

impl Survey {
    pub fn of(placement: Placement<'_>, packed: Range<usize>) -> Self {
        let (mut low, mut high, mut runs, mut is_ordered) = (isize::MAX, 0, 0, true);
        placement(packed, &mut |Runs { offset, len, count, stride }| {
            let last = offset + stride * (count as isize - 1);
            is_ordered &= offset >= high && (count == 1 || stride >= len as isize);
            (low, high) = (low.min(offset).min(last), high.max(offset.max(last) + len as isize));
            runs += count as u64;
        });
        Self { span: low.min(high) as u64..high as u64, runs, is_ordered }
    }
}

/// Calls `each` with the offset of each run, and its place among the `packed` bytes. Runs that touch count as one. It
/// stops once that gives `false` or an error.
fn each_run(
    placement: Placement<'_>,
    packed: Range<usize>,
    mut each: impl FnMut(u64, Range<usize>) -> io::Result<bool>,
) -> io::Result<()> {
    let (mut offset, mut run, mut outcome) = (0, 0..0, Ok(true));
    placement(packed, &mut |runs| {
        for start in runs.starts().map(|start| start as u64) {
            if !matches!(outcome, Ok(true)) {
                return;
            } else if start != offset + run.len() as u64 {
                outcome = each(offset, run.clone());
                (offset, run.start) = (start, run.end);
            }
            run.end += runs.len;
        }
    });
    if outcome? { each(offset, run).map(drop) } else { Ok(()) }
}

/// Writes each run by itself, and never what lies between them.
pub fn write(file: &File, placement: Placement<'_>, source: Source<'_>) -> io::Result<()> {
    let (step, mut scratch) =
        (if let Source::Bytes(_) = source { usize::MAX } else { PIECE }, Vec::new());
    (0..source.len()).step_by(step).try_for_each(|start| {
        let packed = start..source.len().min(start.saturating_add(step));
        let bytes = source.piece(packed.clone(), &mut scratch);
        each_run(placement, packed, |offset, run| {
            file.write_all_at(&bytes[run], offset).map(|()| true)
        })
    })
}

/// Gives how many bytes there were before the end of the file.
fn read_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut done = 0;
    while done < into.len() {
        match file.read_at(&mut into[done..], offset + done as u64) {
            Ok(0) => break,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            count => done += count?,
        }
    }
    Ok(done)
}

/// Fills `into` with the packed bytes from `start` on, and gives how many there were before the end of the file.
pub fn read(
    file: &File,
    placement: Placement<'_>,
    start: usize,
    into: &mut [u8],
) -> io::Result<usize> {
    let packed = start..start + into.len();
    let Survey { span, runs, is_ordered } = Survey::of(placement, packed.clone());
    let is_dense = is_ordered && runs > 1 && (span.end - span.start) / runs <= DENSE;
    let (mut ahead, mut held, mut done) = (Vec::new(), 0..0, 0);
    each_run(placement, packed, |offset, run| {
        let (into, end) = (&mut into[run.clone()], offset + run.len() as u64);
        if is_dense && end > held.end && (1..PIECE).contains(&run.len()) {
            ahead.resize((span.end - offset).min(PIECE as u64) as usize, 0);
            held = offset..offset + read_at(file, &mut ahead, offset)? as u64;
        }
        done += if held.start <= offset && end <= held.end {
            into.copy_from_slice(&ahead[(offset - held.start) as usize..][..run.len()]);
            run.len()
        } else {
            read_at(file, into, offset)?
        };
        Ok(done == run.end)
    })?;
    Ok(done)
}

/// A collective that tells all ranks of the lowest that has failed, and its code.
pub async fn agree(comm: &Comm<'_>, failure: Option<u32>) -> Result<Option<(Rank, u32)>> {
    let mut worst = [failure.map_or(0, |code| u64::from(!comm.rank().0) << 32 | u64::from(code))];
    comm.allreduce(&mut worst, Max).await?;
    Ok((worst[0] > 0).then_some((Rank(!(worst[0] >> 32) as u32), worst[0] as u32)))
}
