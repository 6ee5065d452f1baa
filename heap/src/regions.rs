//! The memory of windows and shared memories.

use std::any::Any;

use convoke_core::Limit;
use convoke_core::internals::{
    Exposure, FrameEntry, LockEntry, Mapping, MemberEntry, Needs, RegionEntry, RegionTables,
};
use convoke_core::transport::Regions;

use crate::Limits;

/// How a mapping is handed to this storage, which takes it.
pub type Mapped = Option<Box<dyn Mapping + Send>>;

/// The bytes of all of a window's queues together, and the least and the most for each.
const QUEUES: usize = 512 << 10;
const QUEUE: [usize; 2] = [256, 64 << 10];

pub(crate) struct HeapRegions {
    regions: Vec<Option<Region>>,
    max_regions: usize,
    cache: usize,
}

struct Region {
    entry: RegionEntry,
    members: Vec<MemberEntry>,
    locks: Vec<LockEntry>,
    frames: Vec<FrameEntry>,
    bytes: Vec<u8>,
    queues: Vec<u8>,
    mapping: Mapped,
    exposure: Option<Exposure>,
}

impl HeapRegions {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { regions: Vec::new(), max_regions: limits.regions, cache: limits.cache }
    }
}

impl Regions for HeapRegions {
    fn claim(
        &mut self,
        entry: RegionEntry,
        needs: &Needs,
        mut given: Option<&mut dyn Any>,
    ) -> Result<usize, Limit> {
        let index = self.regions.iter().position(Option::is_none).unwrap_or(self.regions.len());
        if index >= self.max_regions {
            return Err(Limit::Regions);
        }
        let mapping = given.as_mut().and_then(|given| given.downcast_mut::<Mapped>());
        let frames = if mapping.is_some() { needs.frames } else { needs.frames.min(self.cache) };
        if frames == 0 && needs.frames > 0 {
            return Err(Limit::Cache);
        }
        let bytes =
            bytemuck::try_zeroed_vec(needs.bytes(frames)).map_err(|()| Limit::RegionBytes)?;
        let queue = (QUEUES / needs.members.next_power_of_two()).clamp(QUEUE[0], QUEUE[1]);
        self.regions.resize_with(self.regions.len().max(index + 1), || None);
        self.regions[index] = Some(Region {
            entry,
            members: vec![MemberEntry::EMPTY; needs.members],
            locks: vec![LockEntry::EMPTY; needs.locks],
            frames: vec![FrameEntry::EMPTY; frames],
            bytes,
            queues: vec![0; usize::from(needs.has_queues) * needs.members * queue],
            mapping: mapping.and_then(Option::take),
            exposure: given.and_then(|given| given.downcast_mut::<Option<Exposure>>()?.take()),
        });
        Ok(index)
    }

    fn bound(&self) -> usize {
        self.regions.len()
    }

    fn tables(&mut self, index: usize) -> Option<RegionTables<'_>> {
        let Region { entry, members, locks, frames, bytes, queues, mapping, exposure } =
            self.regions.get_mut(index)?.as_mut()?;
        let mapping = mapping.as_mut().map(|mapping| &mut **mapping as _);
        Some(RegionTables {
            entry,
            members,
            locks,
            frames,
            bytes,
            queues,
            mapping,
            exposure: exposure.as_mut(),
        })
    }

    fn free(&mut self, index: usize) {
        self.regions[index] = None;
    }
}
