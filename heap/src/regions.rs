//! The memory of windows and shared memories.

use std::any::Any;

use convoke_core::Limit;
use convoke_core::internals::{
    FrameEntry, LockEntry, Mapping, MemberEntry, Needs, RegionEntry, RegionTables,
};
use convoke_core::transport::Regions;

use crate::Limits;

/// How a mapping is handed to this storage, which takes it.
pub type Mapped = Option<Box<dyn Mapping + Send>>;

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
    mapping: Mapped,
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
        mapping: Option<&mut dyn Any>,
    ) -> Result<usize, Limit> {
        let index = self.regions.iter().position(Option::is_none).unwrap_or(self.regions.len());
        if index >= self.max_regions {
            return Err(Limit::Regions);
        }
        let mapping = mapping.and_then(|mapping| mapping.downcast_mut::<Mapped>()?.take());
        let frames = if mapping.is_some() { needs.frames } else { needs.frames.min(self.cache) };
        if frames == 0 && needs.frames > 0 {
            return Err(Limit::Cache);
        }
        let bytes =
            bytemuck::try_zeroed_vec(needs.bytes(frames)).map_err(|()| Limit::RegionBytes)?;
        self.regions.resize_with(self.regions.len().max(index + 1), || None);
        self.regions[index] = Some(Region {
            entry,
            members: vec![MemberEntry::EMPTY; needs.members],
            locks: vec![LockEntry::EMPTY; needs.locks],
            frames: vec![FrameEntry::EMPTY; frames],
            bytes,
            mapping,
        });
        Ok(index)
    }

    fn bound(&self) -> usize {
        self.regions.len()
    }

    fn tables(&mut self, index: usize) -> Option<RegionTables<'_>> {
        let Region { entry, members, locks, frames, bytes, mapping } =
            self.regions.get_mut(index)?.as_mut()?;
        let mapping = mapping.as_mut().map(|mapping| &mut **mapping as _);
        Some(RegionTables { entry, members, locks, frames, bytes, mapping })
    }

    fn free(&mut self, index: usize) {
        self.regions[index] = None;
    }
}
