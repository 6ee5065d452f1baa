//! Windows of bytes, in which each access names its own type of element, as MPI's do.

#![allow(missing_docs, reason = "only Convoke's own crates see it")]

use std::boxed::Box;
use std::sync::Arc;

use super::{Accessing, Opening, Plan, Window};
use crate::region::task::Goal;
use crate::region::window::{Exposure, Lent, Nearby};
use crate::vocabulary::Kind;
use crate::vocabulary::element::MIXED;
use crate::wire::one_sided::Update;
use crate::{Comm, Rank, Result};

/// The largest element, which an answer must have room for.
const WIDEST: usize = 32;

/// A rank's part of such a window.
pub struct Untyped {
    pub len: usize,
    /// With none, the library allocates it.
    pub lent: Option<Box<dyn Lent>>,
    /// The ranks of a host map it even if they talk through sockets.
    pub must_be_shared: bool,
    /// Peers are served at once, and not within milliseconds, while the program computes.
    pub is_urgent: bool,
    pub combine: fn(Update, &mut [u8], &[u8]) -> bool,
    /// The bytes of each element, from 1 on.
    pub widths: &'static [u8],
}

impl Untyped {
    /// All ranks have the same `terms`.
    pub async fn open<'c>(self, comm: &'c Comm<'c>, terms: u8) -> Result<Window<'c, u8>> {
        let Self { len, lent, must_be_shared, is_urgent, combine, widths } = self;
        let plan = Plan::window::<u8>(len, comm.size(), comm.endpoint.scratch().block_size());
        let plan = Plan {
            unit: plan.unit.max(WIDEST),
            must_be_shared,
            is_urgent,
            combine,
            widths,
            ..plan
        };
        let terms = (Kind::Window, u32::from(terms) << 8 | u32::from(MIXED));
        let opening = Opening::<_, ()>::new(comm, terms, Ok(plan), Window::new);
        match lent {
            Some(lent) => opening.mapped(Ok(Some(Exposure::Lent(lent)))).await,
            None => opening.await,
        }
    }
}

#[doc(hidden)]
impl Window<'_, u8> {
    pub fn nearby(&self) -> Option<Arc<Nearby>> {
        self.hold.nearby.clone()
    }

    /// Where this rank's part lies, if the library has allocated it. It stays there.
    pub fn address(&self) -> usize {
        let own = self
            .hold
            .nearby
            .as_ref()
            .and_then(|nearby| nearby.address(self.hold.comm.rank.index()));
        let plain = || {
            self.hold.comm.endpoint.with_region(self.hold.index, |region, _| {
                region.memory.as_mut_ptr().expose_provenance()
            })
        };
        own.or_else(plain).unwrap_or_default()
    }

    /// What was there goes to `before`, unless that is empty.
    #[inline]
    pub fn update<'b>(
        &self,
        (target, at): (Rank, usize),
        update: Update,
        operands: &'b [u8],
        before: &'b mut [u8],
    ) -> Accessing<'_, 'b> {
        let goal = if before.is_empty() {
            Goal::Put { target, at, update }
        } else {
            Goal::Fetch { target, at, update }
        };
        self.hold.access(goal, operands, before)
    }
}
