//! The bytes behind a schedule's spans, lent for one poll.

use crate::vocabulary::Block;
use core::ops::Range;

use super::shape::{Place, Span};
use crate::Limit;
use crate::operations::CommPort;

pub(super) struct Memory<'a, 'c> {
    pub(super) endpoint: CommPort<'c>,
    pub(super) input: &'a [u8],
    pub(super) output: &'a mut [u8],
    /// Borrowed when a round first needs it.
    pub(super) scratch: &'a mut Option<Block<'c>>,
    pub(super) scratch_len: usize,
    pub(super) width: usize,
}

impl Memory<'_, '_> {
    #[cfg_attr(not(target_os = "none"), inline(never))]
    fn borrow_scratch(&mut self) -> Result<(), Limit> {
        *self.scratch = Some(self.endpoint.scratch().lend(self.scratch_len)?);
        Ok(())
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn prepare(&mut self, span: Span) -> Result<Range<usize>, Limit> {
        if span.place == Place::Scratch && self.scratch.is_none() {
            self.borrow_scratch()?;
        }
        Ok(span.start * self.width..(span.start + span.len) * self.width)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn read(&mut self, span: Span) -> Result<&[u8], Limit> {
        match span.place {
            Place::Input => self.prepare(span).map(|range| &self.input[range]),
            _ => self.write(span).map(|bytes| &*bytes),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn write(&mut self, span: Span) -> Result<&mut [u8], Limit> {
        let range = self.prepare(span)?;
        Ok(match (span.place, &mut *self.scratch) {
            (Place::Scratch, Some(scratch)) => &mut scratch[range],
            _ => &mut self.output[range],
        })
    }

    /// The two spans must not overlap.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn both(&mut self, from: Span, into: Span) -> Result<(&[u8], &mut [u8]), Limit> {
        let (source, target) = (self.prepare(from)?, self.prepare(into)?);
        let scratch = self.scratch.as_deref_mut().unwrap_or_default();
        let (written, other) = match into.place {
            Place::Scratch => (scratch, &*self.output),
            _ => (&mut *self.output, &*scratch),
        };
        Ok(if from.place == Place::Input {
            (&self.input[source], &mut written[target])
        } else if from.place != into.place {
            (&other[source], &mut written[target])
        } else if source.start < target.start {
            let (low, high) = written.split_at_mut(target.start);
            (&low[source], &mut high[..target.len()])
        } else {
            let (low, high) = written.split_at_mut(source.start);
            (&high[..source.len()], &mut low[target])
        })
    }
}
