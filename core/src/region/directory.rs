//! A page's home, rank `page mod N`: it knows who has copies, and keeps the page while nobody may write.
//!
//! ```text
//! requester            home            each rank whose copy is in the way
//!     | --- Request ---> |
//!                        | --- Recall ---> |
//!                        | <-- Return ---- |   if it could write
//!                        | <-- Yield ----- |
//!     | <--- Fill ------ |                     unless it has the bytes
//!     | <--- Grant ----- |
//! ```
//!
//! That is two round trips at most. The home serves one request for a page at a time, in turn round
//! the ranks, and all that it says to a rank arrives in order. So there are no states in between, and
//! nobody is told to try again.
//!
//! Forwarding a page directly would take only one and a half round trips, but a death would not be seen in one place.

use super::state::{GARBLED, part, require};
use super::{Plan, Region, RegionIo, diff};
use crate::Cause;
use crate::wire::one_sided::{Message, Refusal, Want};

/// The one rank with a copy may write it.
const OWNED: u8 = 1;
/// Until then it is all zeros, and its bytes need neither be sent nor touched.
const WRITTEN: u8 = 2;

/// A request that the home has yet to meet.
#[derive(Clone, Copy, Hash)]
pub(crate) struct PageRequest {
    page: u32,
    want: Want,
    has_copy: bool,
    stage: RequestStage,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum RequestStage {
    Queued,
    /// Ranks below `next` have been recalled, if they had to be.
    Recalling {
        next: u32,
    },
    Granting {
        sent: u32,
        is_blank: bool,
        refusal: Option<Refusal>,
    },
}

/// A page's flags, and then a bit for each rank that may have a copy.
struct Entry<'a>(&'a mut [u8]);

impl Entry<'_> {
    fn is(&self, flag: u8) -> bool {
        self.0[0] & flag != 0
    }

    fn lists(&self, rank: u32) -> bool {
        self.0[1 + rank as usize / 8] >> (rank % 8) & 1 == 1
    }

    fn set(&mut self, rank: u32, has_copy: bool, owns: bool) {
        let (byte, bit) = (&mut self.0[1 + rank as usize / 8], rank % 8);
        *byte = *byte & !(1 << bit) | u8::from(has_copy) << bit;
        self.0[0] = self.0[0] & !OWNED | if owns { OWNED } else { 0 };
    }

    fn is_in_the_way(&self, rank: u32, requester: u32, want: Want) -> bool {
        self.lists(rank)
            && match want {
                Want::Read => self.is(OWNED),
                Want::Write | Want::Publish => rank != requester,
                Want::Nothing => rank == requester && self.is(OWNED),
            }
    }
}

impl Region<'_> {
    pub(crate) fn is_home(&self, rank: u32, page: u32) -> bool {
        (page as usize) < self.state.plan.pages && page % self.size() == rank
    }

    fn entry(&mut self, page: u32) -> Entry<'_> {
        let (len, place) = (Plan::entry_len(self.members.len()), page / self.size());
        Entry(&mut self.side[place as usize * len..][..len])
    }

    fn place(&self, page: u32) -> core::ops::Range<usize> {
        let start = (page / self.size()) as usize * self.state.plan.unit;
        start..start + self.state.plan.unit
    }

    /// The home's own copy, for a change.
    fn original(&mut self, page: u32) -> &mut [u8] {
        self.entry(page).0[0] |= WRITTEN;
        let place = self.place(page);
        &mut self.memory[place]
    }

    pub(crate) fn on_request(
        &mut self,
        io: &mut dyn RegionIo,
        from: u32,
        page: u32,
        want: Want,
        has_copy: bool,
    ) -> Result<(), Cause> {
        require(self.is_home(self.state.me, page) && self.member(from).page_request.is_none())?;
        let is_busy = (0..self.size()).any(|rank| self.has_request(rank, page));
        let stage =
            if is_busy { RequestStage::Queued } else { RequestStage::Recalling { next: 0 } };
        self.member(from).page_request = Some(PageRequest { page, want, has_copy, stage });
        self.serve_requests(io, from);
        Ok(())
    }

    fn has_request(&self, rank: u32, page: u32) -> bool {
        self.members[rank as usize]
            .page_request
            .is_some_and(|page_request| page_request.page == page)
    }

    pub(crate) fn on_return(
        &mut self,
        from: u32,
        page: u32,
        offset: u32,
        piece: &[u8],
    ) -> Result<(), Cause> {
        require(self.is_home(self.state.me, page))?;
        require(self.entry(page).is(OWNED) && self.entry(page).lists(from))?;
        self.count_transfer(from, offset);
        part(self.original(page), offset.into(), piece.len())
            .map(|into| into.copy_from_slice(piece))
    }

    pub(crate) fn on_diff(&mut self, page: u32, offset: u32, changes: &[u8]) -> Result<(), Cause> {
        require(self.is_home(self.state.me, page) && self.state.plan.has_twins())?;
        let rest = self.original(page).get_mut(offset as usize..);
        rest.and_then(|rest| diff::apply(changes, rest)).ok_or(GARBLED)
    }

    pub(crate) fn on_yield(
        &mut self,
        io: &mut dyn RegionIo,
        from: u32,
        requester: u32,
    ) -> Result<(), Cause> {
        let page_request =
            self.members.get(requester as usize).and_then(|member| member.page_request);
        let Some(PageRequest { page, want, stage: RequestStage::Recalling { next }, .. }) =
            page_request
        else {
            return Err(GARBLED);
        };
        require(from < next && self.entry(page).is_in_the_way(from, requester, want))?;
        self.entry(page).set(from, want == Want::Read, false);
        self.serve_requests(io, requester);
        Ok(())
    }

    /// Goes on with this rank's request, and after that with the others for the same page.
    pub(crate) fn serve_requests(&mut self, io: &mut dyn RegionIo, mut requester: u32) {
        while let Some(mut page_request) = self.member(requester).page_request {
            if !self.run(io, requester, &mut page_request) {
                return self.member(requester).page_request = Some(page_request);
            }
            self.member(requester).page_request = None;
            let next =
                self.in_turn(requester).find(|&rank| self.has_request(rank, page_request.page));
            requester = next.unwrap_or(requester);
            if let Some(page_request) = &mut self.member(requester).page_request {
                page_request.stage = RequestStage::Recalling { next: 0 };
            }
        }
    }

    /// Returns whether the request is over.
    fn run(
        &mut self,
        io: &mut dyn RegionIo,
        requester: u32,
        page_request: &mut PageRequest,
    ) -> bool {
        let PageRequest { page, want, has_copy, ref mut stage } = *page_request;
        let gives_copy = matches!(want, Want::Read | Want::Write);
        if let RequestStage::Recalling { next } = stage {
            let Some(verdict) = self.recall(io, (requester, page, want), next) else {
                return false;
            };
            // A copy that it had when it asked may have been recalled since.
            let (unit, entry) = (self.state.plan.unit as u32, self.entry(page));
            let needs_bytes =
                verdict.is_ok() && gives_copy && !(has_copy && entry.lists(requester));
            let is_blank = needs_bytes && !entry.is(WRITTEN);
            let sent = if needs_bytes && !is_blank { 0 } else { unit };
            *stage = RequestStage::Granting { sent, is_blank, refusal: verdict.err() };
        }
        let RequestStage::Granting { ref mut sent, is_blank, refusal } = *stage else {
            return false;
        };
        let (to, bytes) = (&self.members[requester as usize], &self.memory[self.place(page)]);
        let mut outcome =
            self.state.send_page(io, to, (bytes, sent), &|offset| Message::Fill { offset });
        if outcome == Ok(true) {
            outcome = self.tell(io, requester, Message::Grant { is_blank, refusal });
        }
        if outcome == Ok(true) && gives_copy && refusal.is_none() {
            self.entry(page).set(requester, true, want == Want::Write);
        }
        outcome != Ok(false)
    }

    /// Recalls the copies that are in the way, and once all who can have yielded, says whether all
    /// have. A lost rank that could write may have the only good copy. One that could only read is struck off.
    fn recall(
        &mut self,
        io: &mut dyn RegionIo,
        (requester, page, want): (u32, u32, Want),
        next: &mut u32,
    ) -> Option<Result<(), Refusal>> {
        let message = Message::Recall { page, requester, keeps_copy: want == Want::Read };
        while *next < self.size() {
            if self.entry(page).is_in_the_way(*next, requester, want)
                && self.tell(io, *next, message) == Ok(false)
            {
                return None;
            }
            *next += 1;
        }
        let mut verdict = Ok(());
        for rank in 0..self.size() {
            if self.entry(page).is_in_the_way(rank, requester, want) {
                let loss = self.check(io, rank).err()?;
                match self.entry(page).is(OWNED) {
                    true => verdict = Err(loss),
                    false => self.entry(page).set(rank, false, false),
                }
            }
        }
        Some(verdict)
    }
}
