//! A datatype's type map, and the three ways of which every constructor is made.

use std::sync::Arc;

use convoke::ElementType;

use super::layout::Layout;
use super::signature::{Basic, Scalar, Signature};
use crate::abi::{ERR_ARG, Handle};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) layout: Arc<Layout>,
    pub(crate) signature: Arc<Signature>,
    size: usize,
    /// What it travels as whatever the count, unless it is mixed.
    pub(crate) uniform: Option<ElementType>,
    /// The lower and the upper bound; whether the program has set each; and those of the data alone.
    pub(crate) bounds: [isize; 2],
    is_marked: [bool; 2],
    pub(crate) true_bounds: [isize; 2],
    alignment: usize,
    /// The one predefined type that it is made of, if there is one.
    pub(crate) base: Option<Handle>,
}

/// Copies of a shape: the offset of the first, their number, and the step from one to the next.
type Block<'a> = (i128, usize, i128, &'a Shape);

fn fit(value: i128) -> Result<isize> {
    value.try_into().map_err(|_| Error::new(ERR_ARG, "the datatype is too large for an address"))
}

impl Shape {
    pub(super) fn basic(basic: Basic) -> Self {
        let size = basic.scalar.size() * basic.scalars;
        Self {
            layout: Layout::run(0, size).into(),
            signature: Signature::basic(basic).into(),
            size,
            uniform: Some(basic.scalar.element()),
            bounds: [0, size as isize],
            is_marked: [false; 2],
            true_bounds: [0, size as isize],
            alignment: basic.scalar.size(),
            base: None,
        }
    }

    /// `MPI_LB` or `MPI_UB`.
    pub(super) fn marker(is_marked: [bool; 2]) -> Result<Self> {
        Ok(Self { is_marked, ..Self::of(&mut std::iter::empty())? })
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub(crate) fn extent(&self) -> isize {
        self.bounds[1] - self.bounds[0]
    }

    /// Whether any number of it lie just as they are packed.
    pub(crate) fn is_packed(&self) -> bool {
        self.layout.start(2, self.extent()) == Some(0)
    }

    pub(crate) fn repeated(&self, count: usize, stride: i128) -> Result<Self> {
        Self::of(&mut std::iter::once((0, count, stride, self)))
    }

    pub(crate) fn contiguous(&self, count: usize) -> Result<Self> {
        self.repeated(count, self.extent() as i128)
    }

    /// Each block is an offset, and so many of a shape side by side.
    pub(crate) fn joined<'a>(
        blocks: impl IntoIterator<Item = (i128, usize, &'a Self)>,
    ) -> Result<Self> {
        Self::of(
            &mut blocks
                .into_iter()
                .map(|(offset, count, shape)| (offset, count, shape.extent() as i128, shape)),
        )
    }

    pub(crate) fn resized(self, lower: i128, extent: i128) -> Result<Self> {
        fit(extent)?;
        Ok(Self { bounds: [fit(lower)?, fit(lower + extent)?], is_marked: [true; 2], ..self })
    }

    /// As a C compiler ends a struct.
    pub(super) fn padded(mut self) -> Result<Self> {
        if !self.is_marked[1] && self.extent() > 0 {
            let extent = (self.extent() as usize).next_multiple_of(self.alignment);
            self.bounds[1] = fit(self.bounds[0] as i128 + extent as i128)?;
        }
        Ok(self)
    }

    fn of(blocks: &mut dyn Iterator<Item = Block<'_>>) -> Result<Self> {
        // Each is the least and the greatest so far. A mark outranks any other bound.
        let (mut data, mut plain, mut marks) = ([None; 2], [None; 2], [None; 2]);
        let (mut size, mut parts) = (0, Vec::new());
        for (offset, count, stride, shape) in blocks.filter(|(_, count, _, _)| *count > 0) {
            let (offset, stride) = (fit(offset)?, fit(stride)?);
            let last = fit((count as i128 - 1) * stride as i128)? as i128;
            size = fit(size as i128 + count as i128 * shape.size as i128)?;
            for (side, pick) in [isize::min, isize::max].into_iter().enumerate() {
                let widen = |bound: &mut Option<isize>, own: isize| {
                    let own = fit(offset as i128 + own as i128 + [last.min(0), last.max(0)][side])?;
                    *bound = Some(bound.map_or(own, |other| pick(own, other)));
                    Ok::<_, Error>(())
                };
                if shape.is_marked[side] {
                    widen(&mut marks[side], shape.bounds[side])?;
                }
                if shape.size > 0 {
                    widen(&mut plain[side], shape.bounds[side])?;
                    widen(&mut data[side], shape.true_bounds[side])?;
                }
            }
            parts.extend((shape.size > 0).then_some((offset, count, stride, shape)));
        }
        let [bounds, true_bounds] = [[0, 1].map(|side| marks[side].or(plain[side])), data]
            .map(|it| it.map(Option::unwrap_or_default));
        [bounds, true_bounds]
            .iter()
            .try_for_each(|it| fit(it[1] as i128 - it[0] as i128).map(drop))?;
        let signature =
            Signature::of(parts.iter().map(|(_, count, _, shape)| (*count, &shape.signature)));
        let base = parts.first().and_then(|first| first.3.base);
        Ok(Self {
            layout: Layout::of(
                parts
                    .iter()
                    .map(|&(offset, count, stride, shape)| (offset, count, stride, &shape.layout)),
            )
            .into(),
            uniform: signature.summary.uniform().map(Scalar::element),
            signature: signature.into(),
            size: size as usize,
            bounds,
            is_marked: marks.map(|mark| mark.is_some()),
            true_bounds,
            alignment: parts.iter().map(|part| part.3.alignment).max().unwrap_or(1),
            base: base.filter(|_| parts.iter().all(|part| part.3.base == base)),
        })
    }
}
