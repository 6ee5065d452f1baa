//! The operations that run a schedule on the caller's slices.

use core::marker::PhantomData;
use core::task::Poll;

use super::Executor;
use super::round_runner::Combine;
use crate::operations::CommPort;
use crate::operations::{Turn, future};
use crate::vocabulary::Origin;
use crate::{Element, Operation, Operator, Result};

/// A collective that only moves data, made by one of the methods of [`Comm`](crate::Comm).
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Collective<'c, 'b> {
    pub(crate) executor: Executor<'c, 'b>,
    pub(super) input: &'b [u8],
    pub(super) output: &'b mut [u8],
}

impl<'c> Operation for Collective<'c, '_> {
    type Value = ();
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.executor.endpoint()
    }

    #[inline]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.executor.advance(turn, self.input, self.output)
    }

    fn is_finished(&self) -> bool {
        self.executor.is_finished()
    }

    fn origin(&self) -> Origin {
        self.executor.origin
    }

    fn take_tested(&mut self) -> Option<()> {
        self.executor.take_tested()
    }
}

future!([] Collective<'_, '_>);

/// A collective that combines elements with an [`Operator`], made by one of the methods of
/// [`Comm`](crate::Comm).
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Reduction<'c, 'b, T, O> {
    collective: Collective<'c, 'b>,
    operator: O,
    element: PhantomData<T>,
}

impl<'c, 'b, T: Element, O: Operator<T>> Reduction<'c, 'b, T, O> {
    pub(super) fn new(collective: Collective<'c, 'b>, operator: O) -> Self {
        Self { collective, operator, element: PhantomData }
    }
}

impl<'c, T: Element, O: Operator<T>> Operation for Reduction<'c, '_, T, O> {
    type Value = ();
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.collective.port()
    }

    #[inline]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let (operator, Collective { executor, input, output }) =
            (&self.operator, &mut self.collective);
        let combine: Combine<'_> = &|from, into, from_is_left| {
            let (from, into) = (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(into));
            operator.combine_all(from, into, from_is_left);
        };
        #[cfg(feature = "std")]
        if O::CODE == 0 {
            return executor.advance_with_closure(turn, input, output, combine);
        }
        executor.advance_with(turn, input, output, combine)
    }

    fn is_finished(&self) -> bool {
        self.collective.is_finished()
    }

    fn origin(&self) -> Origin {
        self.collective.origin()
    }

    fn take_tested(&mut self) -> Option<()> {
        self.collective.take_tested()
    }
}

future!([T: Element, O: Operator<T>] Reduction<'_, '_, T, O>);
