//! A fault's course: changes go home, the home is asked, and the page comes.

use super::{Access, Fault, FaultStage, HOLD};
use crate::Cause;
use crate::region::state::{GARBLED, part, require};
use crate::region::{Key, Region, RegionIo, diff};
use crate::wire::one_sided::{Message, Refusal, Want};

/// The longest payload of a `Diff`, which is put together on the stack.
const DIFF: usize = if cfg!(target_os = "none") { 144 } else { 2304 };

impl Region<'_> {
    pub(crate) fn advance_fault(&mut self, io: &mut dyn RegionIo) {
        let Some(mut fault) = self.state.cache.fault else { return };
        match self.advance_step(io, &mut fault) {
            Ok(true) => self.state.cache.fault = Some(fault),
            outcome => self.end_fault(io, fault, outcome.err()),
        }
    }

    /// Returns whether the fault goes on.
    fn advance_step(&mut self, io: &mut dyn RegionIo, fault: &mut Fault) -> Result<bool, Refusal> {
        let Fault { page, want, ref mut stage, .. } = *fault;
        let (home, index) = (page % self.size(), self.frame_of(page));
        self.check(io, home)?;
        if let FaultStage::Diffing { at } = stage {
            if !self.send_changes(io, page, at)? {
                return Ok(true);
            }
            self.drop_twin(index);
            if *at == 0 {
                return Ok(false);
            }
            self.state.counters.diffs += 1;
            *stage = FaultStage::Due;
        }
        let has_copy = self.frames[index].allows(page, Access::Read);
        if *stage == FaultStage::Due
            && self.tell(io, home, Message::Request { page, want, has_copy })?
        {
            *stage = FaultStage::Asked;
        }
        Ok(true)
    }

    /// Returns whether all have gone. If there were none, `at` stays 0.
    fn send_changes(
        &mut self,
        io: &mut dyn RegionIo,
        page: u32,
        at: &mut u32,
    ) -> Result<bool, Refusal> {
        let (index, unit) = (self.frame_of(page), self.state.plan.unit);
        let home = &self.members[(page % self.size()) as usize];
        let (new, old) = (self.cache.frozen(index), &self.twins[index * unit..][..unit]);
        let out = &mut [0; DIFF][..DIFF.min(self.state.chunk)];
        while let Some(ahead) = diff::first_change(&new[*at as usize..], &old[*at as usize..]) {
            let start = *at as usize + ahead;
            let (covered, len) = diff::encode(&new[start..], &old[start..], out);
            if !self.state.send(
                io,
                home,
                Message::Diff { page, offset: start as u32 },
                &out[..len],
            )? {
                return Ok(false);
            }
            *at = (start + covered) as u32;
        }
        Ok(true)
    }

    fn drop_twin(&mut self, index: usize) {
        let frame = &mut self.frames[index];
        (frame.has_twin, frame.is_busy) = (false, false);
        if core::mem::take(&mut frame.is_stale) {
            self.allow(index, Access::None);
        }
    }

    /// The fault that has been put to the home `from`.
    fn asked_of(&self, from: u32) -> Result<Fault, Cause> {
        let is_meant =
            |fault: &Fault| fault.stage == FaultStage::Asked && self.is_home(from, fault.page);
        self.state.cache.fault.filter(is_meant).ok_or(GARBLED)
    }

    /// The frame that a fault is to fill. Nobody can use it meanwhile.
    fn vacant(&mut self, fault: Fault) -> Result<&mut [u8], Cause> {
        let index = self.frame_of(fault.page);
        require(fault.need != Access::None && self.frames[index].access == Access::None)?;
        Ok(self.cache.vacant(index))
    }

    pub(crate) fn on_fill(&mut self, from: u32, offset: u32, piece: &[u8]) -> Result<(), Cause> {
        self.count_transfer(from, offset);
        let frame = self.vacant(self.asked_of(from)?)?;
        part(frame, offset.into(), piece.len()).map(|into| into.copy_from_slice(piece))
    }

    pub(crate) fn count_transfer(&mut self, from: u32, offset: u32) {
        self.state.counters.transfers += u64::from(offset == 0 && from != self.state.me);
    }

    pub(crate) fn on_grant(
        &mut self,
        io: &mut dyn RegionIo,
        from: u32,
        is_blank: bool,
        refusal: Option<Refusal>,
    ) -> Result<(), Cause> {
        let fault = self.asked_of(from)?;
        if is_blank {
            self.vacant(fault)?.fill(0);
        }
        if refusal.is_none() && fault.need != Access::None {
            let index = self.frame_of(fault.page);
            self.allow(index, if fault.want == Want::Write { Access::Write } else { Access::Read });
            let frame = &mut self.frames[index];
            (frame.held_for, frame.held_until) = (fault.need, io.now() + HOLD);
        }
        self.end_fault(io, fault, refusal);
        Ok(())
    }

    fn end_fault(
        &mut self,
        io: &mut dyn RegionIo,
        Fault { page, want, .. }: Fault,
        failure: Option<Refusal>,
    ) {
        let (index, cache) = (self.frame_of(page), &mut self.state.cache);
        cache.fault = None;
        cache.failure = failure.map(|refusal| (page, refusal)).or(cache.failure);
        if failure.is_some() && matches!(want, Want::Publish | Want::Nothing) {
            // Its bytes have nowhere to go, and other pages need the frame.
            cache.unpublished = failure.filter(|_| want == Want::Publish).or(cache.unpublished);
            self.frames[index].is_stale = true;
            self.drop_twin(index);
        }
        io.wake(Key::Grant);
        if core::mem::take(&mut self.state.cache.is_awaited) {
            io.wake(Key::Later);
        }
        if !self.state.cache.wait_queue.is_reserved {
            self.pass_on(io, Key::Cache);
        }
    }
}
