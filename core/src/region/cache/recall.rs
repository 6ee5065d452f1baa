//! Giving up a page when its home asks.

use super::Access;
use crate::Cause;
use crate::region::state::{GARBLED, require};
use crate::region::{Region, RegionIo};
use crate::wire::one_sided::Message;

/// A `Recall` that has yet to be answered.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Recall {
    page: u32,
    keeps_copy: bool,
    /// Once the program has lost its access: the bytes that need not, or no longer, be returned.
    sent: Option<u32>,
}

impl Region<'_> {
    pub(crate) fn on_recall(
        &mut self,
        io: &mut dyn RegionIo,
        from: u32,
        page: u32,
        requester: u32,
        keeps_copy: bool,
    ) -> Result<(), Cause> {
        require(self.is_home(from, page) && requester < self.size())?;
        let mut places = self.member(requester).recalls.iter_mut();
        *places.find(|place| place.is_none()).ok_or(GARBLED)? =
            Some(Recall { page, keeps_copy, sent: None });
        self.handle_recall(io, requester);
        Ok(())
    }

    pub(crate) fn handle_recall(&mut self, io: &mut dyn RegionIo, requester: u32) {
        let recalls = self.member(requester).recalls;
        self.member(requester).recalls =
            recalls.map(|recall| self.apply_recall(io, requester, recall?));
    }

    /// Gives back what is left to do.
    fn apply_recall(
        &mut self,
        io: &mut dyn RegionIo,
        requester: u32,
        recall @ Recall { page, .. }: Recall,
    ) -> Option<Recall> {
        let Some(mut sent) = recall.sent.or_else(|| self.withdraw(io, requester, recall)) else {
            return Some(recall);
        };
        let (index, home) = (self.frame_of(page), page % self.size());
        let was_returning = sent < self.state.plan.unit as u32;
        let mut outcome = Ok(true);
        if was_returning {
            let (to, bytes) = (&self.members[home as usize], self.cache.frozen(index));
            let piece = |offset| Message::Return { page, offset };
            outcome = self.state.send_page(io, to, (bytes, &mut sent), &piece);
            if outcome != Ok(false) {
                self.frames[index].is_busy = false;
            }
        }
        if outcome == Ok(true) {
            outcome = self.tell(io, home, Message::Yield { requester });
        }
        (outcome == Ok(false)).then_some(Recall { sent: Some(sent), ..recall })
    }

    /// Takes the page from the program, unless it is held. Returns the bytes that need not go home.
    fn withdraw(&mut self, io: &mut dyn RegionIo, requester: u32, recall: Recall) -> Option<u32> {
        let (index, all) = (self.frame_of(recall.page), self.state.plan.unit as u32);
        let frame = self.frames[index];
        if !frame.allows(recall.page, Access::Read) {
            return Some(all);
        }
        if self.is_held(io, index) {
            return None;
        }
        self.state.counters.invalidations +=
            u64::from(!recall.keeps_copy && requester != self.state.me);
        if frame.has_twin {
            self.frames[index].is_stale = true;
            return Some(all);
        }
        self.allow(index, if recall.keeps_copy { Access::Read } else { Access::None });
        self.frames[index].is_busy |= frame.access == Access::Write;
        Some(if frame.access == Access::Write { 0 } else { all })
    }
}
