//! An array in one file, of which each rank saves or loads its block. It needs Unix, and a file system that the ranks share.
//!
//! ```
//! use convoke::checkpoint::{self, Block};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("grid");
//! convoke::run(async |world| {
//!     // Each rank saves one column of a grid, and loads one row.
//!     let (me, size) = (world.rank().index(), world.size());
//!     let column = Block { whole: [size, size], start: [0, me], shape: [size, 1] };
//!     checkpoint::save(world, &path, column, &vec![me; size]).await?;
//!
//!     let (row, mut cells) = (Block { start: [me, 0], shape: [1, size], ..column }, vec![0; size]);
//!     checkpoint::load(world, &path, row, &mut cells).await?;
//!     assert_eq!(cells, Vec::from_iter(0..size));
//!     Ok::<_, convoke::Error>(())
//! })?;
//! # Ok::<_, convoke::Error>(())
//! ```
//!
//! The file has the elements and nothing else, with the last index running fastest. Both functions are collectives, block
//! their thread while they use the disk, and give all ranks the same error.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use convoke_core::{Comm, Element, Error, Rank, Result};
use convoke_runtime::system_error;

use crate::caller::for_caller;
use crate::file::{self, Runs, Source};

/// A rank's part of an array of `N` dimensions. Each field counts elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block<const N: usize> {
    /// The shape of the array.
    pub whole: [usize; N],
    /// The index of the block's first element.
    pub start: [usize; N],
    /// The shape of the block, which may be empty.
    pub shape: [usize; N],
}

/// What can go wrong. The ranks tell each other its code.
#[derive(Clone, Copy)]
enum Fault {
    System(i32),
    Outside,
    Length,
    Disagreement,
    Cover,
    Kind,
    Size,
}

const FAULTS: [(Fault, &str); 6] = [
    (Fault::Outside, "a rank's block does not lie within the checkpoint's array"),
    (Fault::Length, "a rank's slice is not as long as its block of the checkpoint"),
    (Fault::Disagreement, "the ranks disagree on the shape or the type of the checkpoint's array"),
    (Fault::Cover, "the ranks' blocks overlap, or leave a part of the checkpoint's array out"),
    (Fault::Kind, "the checkpoint's path names something that is no plain file"),
    (
        Fault::Size,
        "the checkpoint's file is not as long as the array: it has another shape or type, or is damaged",
    ),
];

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::System(error.raw_os_error().unwrap_or(0))
    }
}

fn require(holds: bool, fault: Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault) }
}

/// A collective that fails at every rank if `outcome` has at any.
async fn agree<T>(comm: &Comm<'_>, action: &'static str, outcome: Result<T, Fault>) -> Result<T> {
    let code = |fault: &Fault| match *fault {
        Fault::System(code) => FAULTS.len() + code as usize,
        _ => FAULTS
            .iter()
            .take_while(|it| std::mem::discriminant(&it.0) != std::mem::discriminant(fault))
            .count(),
    };
    let failure = file::agree(comm, outcome.as_ref().err().map(|fault| code(fault) as u32)).await?;
    let code = failure.map_or(0, |(_, code)| code as usize);
    outcome.ok().filter(|_| failure.is_none()).ok_or_else(|| match FAULTS.get(code) {
        Some((_, words)) => Error::Usage(words),
        None => system_error(action)(io::Error::from_raw_os_error((code - FAULTS.len()) as i32)),
    })
}

fn product(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, len| len.saturating_mul(product))
}

impl<const N: usize> Block<N> {
    /// Gives the bytes of the array.
    fn check<T>(&self, data: &[T]) -> Result<u64, Fault> {
        let fits = |axis: usize| {
            self.start[axis]
                .checked_add(self.shape[axis])
                .is_some_and(|end| end <= self.whole[axis])
        };
        let bytes = product(&self.whole).saturating_mul(size_of::<T>());
        require((0..N).all(fits) && isize::try_from(bytes).is_ok(), Fault::Outside)?;
        require(product(&self.shape) == data.len(), Fault::Length).map(|()| bytes as u64)
    }

    fn overlaps(&self, other: &Self) -> bool {
        let end = |block: &Self, axis: usize| block.start[axis].saturating_add(block.shape[axis]);
        (0..N).all(|axis| {
            self.start[axis].max(other.start[axis]) < end(self, axis).min(end(other, axis))
        })
    }

    /// A collective that finds out whether the ranks' blocks are the parts of one array.
    async fn compare<T: Element>(&self, comm: &Comm<'_>) -> Result<Result<(), Fault>> {
        let own = [
            &self.whole[..],
            &self.start,
            &self.shape,
            &[bytemuck::cast::<_, u32>(T::TYPE) as usize],
        ]
        .concat();
        let mut all = vec![0; own.len() * comm.size()];
        comm.allgather(&own, &mut all).await?;
        let mut cells = 0usize;
        for (rank, row) in comm.ranks().zip(all.chunks(own.len())) {
            let [whole, start, shape] =
                [0, 1, 2].map(|field| std::array::from_fn(|axis| row[field * N + axis]));
            if whole != self.whole || row.last() != own.last() {
                return Ok(Err(Fault::Disagreement));
            } else if rank != comm.rank() && self.overlaps(&Self { whole, start, shape }) {
                return Ok(Err(Fault::Cover));
            }
            cells = cells.saturating_add(product(&shape));
        }
        Ok(require(cells == product(&self.whole), Fault::Cover))
    }

    /// A [`file::Placement`], for elements of so many bytes.
    fn walk(&self, width: usize, mut packed: Range<usize>, visit: &mut dyn FnMut(Runs)) {
        // A row has the last dimension that the block does not span, and all after it.
        let axis = (0..N).rfind(|&axis| self.shape[axis] < self.whole[axis]).unwrap_or(0);
        let (row, step) = (width * product(&self.shape[axis..]), |axis: usize| {
            width * product(&self.whole[axis + 1..])
        });
        while !packed.is_empty() {
            let (mut rows, within) = (packed.start / row, packed.start % row);
            let (mut offset, len) = (within, packed.len().min(row - within));
            let count = match axis.checked_sub(1) {
                Some(outer) if len == row => {
                    (packed.len() / row).min(self.shape[outer] - rows % self.shape[outer])
                }
                _ => 1,
            };
            for at in (0..N).rev() {
                let len = if at < axis { self.shape[at] } else { 1 };
                offset += (self.start[at] + rows % len) * step(at);
                rows /= len;
            }
            visit(Runs {
                offset: offset as isize,
                len,
                count,
                stride: (width * product(&self.whole[axis..])) as isize,
            });
            packed.start += count * len;
        }
    }
}

/// The file that is being written. Rank 0 removes it, unless it has been renamed by then.
struct Draft {
    path: PathBuf,
    is_own: bool,
}

impl Draft {
    fn open(&self, target: &Path) -> Result<File, Fault> {
        let former = fs::metadata(target).ok();
        require(former.as_ref().is_none_or(fs::Metadata::is_file), Fault::Kind)?;
        // It gets a former file's permissions only at the end, since they may keep the other ranks out.
        let mode = if former.is_some() { 0o600 } else { 0o666 };
        Ok(File::options().write(true).create_new(self.is_own).mode(mode).open(&self.path)?)
    }

    fn commit(&self, target: &Path) -> io::Result<()> {
        fs::metadata(target)
            .map_or(Ok(()), |former| fs::set_permissions(&self.path, former.permissions()))?;
        fs::rename(&self.path, target)?;
        File::open(target.with_file_name("."))?.sync_all()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.is_own.then(|| fs::remove_file(&self.path));
    }
}

/// Saves the array, of which `data` is this rank's `block`. Together the blocks must have each element once.
///
/// The ranks write a new file beside `path`, which takes its place once all is on the disk. So whatever fails, `path` has
/// either the whole of the former checkpoint or the whole of this one.
#[track_caller]
pub fn save<T: Element, const N: usize>(
    comm: &Comm<'_>,
    path: impl AsRef<Path>,
    block: Block<N>,
    data: &[T],
) -> impl Future<Output = Result<()>> {
    for_caller(async move {
        const ACTION: &str = "save the checkpoint";
        let (is_whole, is_first) = (block.compare::<T>(comm).await?, comm.rank() == Rank(0));
        agree(comm, ACTION, block.check(data).map(drop)).await?;
        agree(comm, ACTION, is_whole).await?;

        // Only a rank that sees rank 0's folder finds a file of this name.
        let mut number = [std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())];
        comm.broadcast(Rank(0), &mut number).await?;
        let target = &fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().into());
        let draft = Draft {
            path: target.with_added_extension(format!("{:016x}.partial", number[0])),
            is_own: is_first,
        };
        let made = agree(comm, ACTION, is_first.then(|| draft.open(target)).transpose()).await?;
        let file = agree(comm, ACTION, made.map_or_else(|| draft.open(target), Ok)).await?;

        let placement: file::Placement<'_> =
            &|packed, visit| block.walk(size_of::<T>(), packed, visit);
        let written =
            file::write_all(comm, &file, placement, Source::Bytes(bytemuck::cast_slice(data)))
                .await?;
        agree(comm, ACTION, written.and_then(|()| file.sync_all()).map_err(Fault::from)).await?;
        let committed = if is_first { draft.commit(target) } else { Ok(()) };
        agree(comm, ACTION, committed.map_err(Fault::from)).await
    })
}

/// Fills `data` with this rank's `block` of a saved array. The blocks need not be those that were saved, and may overlap.
///
/// The file must be as long as the array. It does not say what shape or type that had.
#[track_caller]
pub fn load<T: Element, const N: usize>(
    comm: &Comm<'_>,
    path: impl AsRef<Path>,
    block: Block<N>,
    data: &mut [T],
) -> impl Future<Output = Result<()>> {
    for_caller(async move {
        let mut read = || {
            let (bytes, metadata) = (block.check(data)?, fs::metadata(&path)?);
            require(metadata.is_file(), Fault::Kind)?;
            require(metadata.len() == bytes, Fault::Size)?;
            let placement: file::Placement<'_> =
                &|packed, visit| block.walk(size_of::<T>(), packed, visit);
            let count =
                file::read(&File::open(&path)?, placement, 0, bytemuck::cast_slice_mut(data))?;
            require(count == size_of_val(data), Fault::Size)
        };
        agree(comm, "load the checkpoint", read()).await
    })
}
