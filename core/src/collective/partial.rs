//! The step that every reduction repeats.

use core::ops::Range;

use super::schedule::Plan;
use super::shape::Span;

/// A partial result on its way through a reduction.
#[derive(Clone, Copy)]
pub(crate) struct Partial {
    pub(crate) me: usize,
    /// Where it is: in the input, until something has been combined with it.
    pub(crate) held: Span,
    /// Where it goes then.
    pub(crate) home: Span,
    /// The start of room in the scratch for a peer's part.
    pub(crate) spare: usize,
}

impl Partial {
    /// Combines `part` with the same part of `peer`'s, the lower rank's on the left, and meanwhile
    /// sends it `give` of ours. Only `part` is of use afterwards.
    pub(crate) fn absorb(
        &mut self,
        plan: &mut Plan<'_>,
        peer: usize,
        part: Range<usize>,
        give: Option<Range<usize>>,
    ) {
        let (held, home) = (self.held.part(part.clone()), self.home.part(part));
        let at_home = self.held == self.home;
        // The first part to come goes straight to its place, which saves a copy of the input.
        let incoming = if at_home { Span::scratch(self.spare, home.len) } else { home };
        match give {
            Some(give) => plan.exchange(peer, self.held.part(give), peer, incoming),
            None => plan.receive(peer, incoming),
        }
        match at_home {
            true => plan.combine(incoming, home, peer < self.me),
            false => plan.combine(held, home, self.me < peer),
        }
        self.held = self.home;
    }

    pub(crate) fn all(&self) -> Range<usize> {
        0..self.home.len
    }
}
