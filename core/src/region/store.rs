//! The memory of a rank's windows and shared memories. All of it is the caller's.

use core::any::Any;

use self::tables::*;
use super::window::LEAST_QUEUE;
use crate::Limit;

/// What the implementers of [`Regions`] see.
pub(crate) mod tables {
    pub use super::{FixedRegions, Mapping, Needs, RegionTables, Regions};
    pub use crate::region::cache::{Access, FrameEntry};
    pub use crate::region::locks::LockEntry;
    pub use crate::region::state::{MemberEntry, RegionEntry};
    pub use crate::region::window::Exposure;
}

/// The sizes of a region's tables.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Needs {
    pub members: usize,
    pub locks: usize,
    /// The most frames that are of use. Unless that is none, it needs at least one.
    pub frames: usize,
    pub has_queues: bool,
    pub(crate) bytes: usize,
    pub(crate) bytes_per_frame: usize,
}

#[doc(hidden)]
impl Needs {
    pub fn bytes(&self, frames: usize) -> usize {
        self.bytes.saturating_add(frames.saturating_mul(self.bytes_per_frame))
    }
}

/// One region's memory, lent for one call.
#[doc(hidden)]
pub struct RegionTables<'a> {
    pub entry: &'a mut RegionEntry,
    pub members: &'a mut [MemberEntry],
    pub locks: &'a mut [LockEntry],
    pub frames: &'a mut [FrameEntry],
    pub bytes: &'a mut [u8],
    /// One for each member, if it has any. Their bytes are a power of two, and at least 32.
    pub queues: &'a mut [u8],
    pub mapping: Option<&'a mut dyn Mapping>,
    pub exposure: Option<&'a mut Exposure>,
}

/// A frame for every page, which the program also sees as ordinary memory.
///
/// The program's threads may use a frame at any time, as far as its [`Access`] allows. So a frame is lent
/// only while that rules out a conflict, and otherwise bytes are copied in and out.
pub trait Mapping {
    /// Copies from byte `at` of a frame on.
    fn read(&self, index: usize, at: usize, into: &mut [u8]);

    /// Copies to byte `at` of a frame on.
    fn write(&mut self, index: usize, at: usize, from: &[u8]);

    /// A frame that the program cannot write. It panics if the program can.
    fn frozen(&self, index: usize) -> &[u8];

    /// A frame that the program can neither read nor write. It panics if the program can.
    fn vacant(&mut self, index: usize) -> &mut [u8];

    /// Sets what the program may do there. At first that is nothing.
    fn protect(&mut self, index: usize, access: Access);
}

/// Owns the memory of a rank's windows and shared memories.
pub trait Regions {
    /// Makes room for a region, with empty entries and zeroed bytes, and returns its index.
    /// `mapping` is whatever this kind of storage takes for a [`Mapping`], or else an `Option<Exposure>`.
    #[doc(hidden)]
    fn claim(
        &mut self,
        entry: RegionEntry,
        needs: &Needs,
        mapping: Option<&mut dyn Any>,
    ) -> Result<usize, Limit>;

    /// Every index that is in use is below this.
    #[doc(hidden)]
    fn bound(&self) -> usize;

    #[doc(hidden)]
    fn tables(&mut self, index: usize) -> Option<RegionTables<'_>>;

    #[doc(hidden)]
    fn free(&mut self, index: usize);
}

/// Room for `REGIONS` windows or shared memories, fixed when the
/// program is compiled. Give the engine the pair of its `Storage` and a `&mut` to this.
///
/// Each has up to `RANKS` ranks and `BYTES` bytes here. A shared memory caches up to `CACHE` pages,
/// and its locks, rounded up to a multiple of its ranks, must be at most `LOCKS`.
/// The cache is direct-mapped: page p goes in entry p mod `CACHE`, and evicts the page that was there.
///
/// | | needs of `BYTES` |
/// |---|---|
/// | a window | its own, and a scratch block's size or 16 for each rank if that is more |
/// | a shared memory | a page and 1 + ⌈ranks / 8⌉ for each of the ⌈pages / ranks⌉ that this rank keeps, and a page for each that it caches: two with many writers |
#[derive(Clone, Hash)]
pub struct FixedRegions<
    const RANKS: usize,
    const BYTES: usize,
    const CACHE: usize = 0,
    const LOCKS: usize = RANKS,
    const REGIONS: usize = 1,
>([RegionSlot<RANKS, BYTES, CACHE, LOCKS>; REGIONS]);

#[derive(Clone, Hash)]
struct RegionSlot<const RANKS: usize, const BYTES: usize, const CACHE: usize, const LOCKS: usize> {
    /// With how many members, locks and frames it has.
    occupant: Option<(RegionEntry, [usize; 3])>,
    members: [MemberEntry; RANKS],
    locks: [LockEntry; LOCKS],
    frames: [FrameEntry; CACHE],
    bytes: [u8; BYTES],
    queues: [[u8; LEAST_QUEUE]; RANKS],
}

impl<const R: usize, const B: usize, const C: usize, const L: usize, const N: usize>
    FixedRegions<R, B, C, L, N>
{
    /// Room that nothing uses yet.
    #[allow(clippy::new_without_default, reason = "it is large, and meant for a static")]
    pub const fn new() -> Self {
        Self(
            [const {
                RegionSlot {
                    occupant: None,
                    members: [MemberEntry::EMPTY; R],
                    locks: [LockEntry::EMPTY; L],
                    frames: [FrameEntry::EMPTY; C],
                    bytes: [0; B],
                    queues: [[0; _]; R],
                }
            }; N],
        )
    }
}

impl<const R: usize, const B: usize, const C: usize, const L: usize, const N: usize> Regions
    for FixedRegions<R, B, C, L, N>
{
    fn claim(
        &mut self,
        entry: RegionEntry,
        needs: &Needs,
        _: Option<&mut dyn Any>,
    ) -> Result<usize, Limit> {
        let index = self.0.iter().position(|room| room.occupant.is_none()).ok_or(Limit::Regions)?;
        let (room, frames) = (&mut self.0[index], needs.frames.min(C.max(1)));
        room.members.get_mut(..needs.members).ok_or(Limit::Ranks)?.fill(MemberEntry::EMPTY);
        room.locks.get_mut(..needs.locks).ok_or(Limit::Locks)?.fill(LockEntry::EMPTY);
        room.frames.get_mut(..frames).ok_or(Limit::Cache)?.fill(FrameEntry::EMPTY);
        room.bytes.get_mut(..needs.bytes(frames)).ok_or(Limit::RegionBytes)?.fill(0);
        room.occupant = Some((entry, [needs.members, needs.locks, frames]));
        Ok(index)
    }

    fn bound(&self) -> usize {
        N
    }

    fn tables(&mut self, index: usize) -> Option<RegionTables<'_>> {
        let room = self.0.get_mut(index)?;
        let (entry, [members, locks, frames]) = room.occupant.as_mut()?;
        Some(RegionTables {
            entry,
            members: &mut room.members[..*members],
            locks: &mut room.locks[..*locks],
            frames: &mut room.frames[..*frames],
            bytes: &mut room.bytes,
            queues: room.queues[..*members].as_flattened_mut(),
            mapping: None,
            exposure: None,
        })
    }

    fn free(&mut self, index: usize) {
        self.0[index].occupant = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rank;
    use crate::region::{Mode, Plan};
    use crate::vocabulary::Context;
    use crate::wire::one_sided::Name;

    /// A shared memory of 4 pages of 8 bytes, and 3 locks, on 2 ranks.
    fn claim(regions: &mut impl Regions) -> Result<usize, Limit> {
        let plan = Plan::memory(Mode::OneWriter, 1, 32, 8, 3);
        let entry = RegionEntry::new(Name { context: Context::WORLD, number: 1 }, plan, Rank(0));
        regions.claim(entry, &plan.needs(2), None)
    }

    #[test]
    fn fixed_room_is_as_its_docs_say_and_names_what_it_lacks() {
        const BYTES: usize = 2 * (8 + 2) + 8;
        let mut least = FixedRegions::<2, BYTES, 1, 4>::new();
        assert_eq!([claim(&mut least), claim(&mut least)], [Ok(0), Err(Limit::Regions)]);
        assert_eq!(claim(&mut FixedRegions::<1, BYTES, 1, 4>::new()), Err(Limit::Ranks));
        assert_eq!(claim(&mut FixedRegions::<2, 27, 1, 4>::new()), Err(Limit::RegionBytes));
        assert_eq!(claim(&mut FixedRegions::<2, BYTES, 0, 4>::new()), Err(Limit::Cache));
        assert_eq!(claim(&mut FixedRegions::<2, BYTES, 1, 3>::new()), Err(Limit::Locks));
    }
}
