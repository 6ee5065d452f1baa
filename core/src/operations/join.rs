//! Two operations that advance together.
//!
//! On a PC, short sends start first, even if the program names the receives first. A receive then usually finds its
//! message at its first poll.

use core::task::Poll;

use super::{Operation, Turn, future, resume};
use crate::vocabulary::{FINISHED, HOSTED, Result};

/// Runs two operations together, and gives both values. Where both send or both receive, `first` is the older. If either
/// fails, so does the join, at once, and the other is cancelled.
///
/// Short sends among joined operations share one system call.
///
/// ```
/// # use convoke_core::*;
/// # async fn f(world: &Comm<'_>, peer: Rank, mine: &[f64], theirs: &mut [f64]) -> Result<()> {
/// // MPI_Irecv, MPI_Send, MPI_Wait:
/// let (status, ()) = join(world.recv(peer, Tag(0), theirs), world.send(peer, Tag(0), mine)).await?;
/// # Ok(()) }
/// ```
#[inline]
pub fn join<A: Operation, B: Operation>(first: A, second: B) -> Join<A, B> {
    let port = (first.port(), second.port());
    Join { port, halves: Some((first, second)), values: (None, None), is_finished: false }
}

/// Two operations that advance together, made by [`join`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Join<A: Operation, B: Operation> {
    port: (A::Port, B::Port),
    halves: Option<(A, B)>,
    values: (Option<A::Value>, Option<B::Value>),
    is_finished: bool,
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn advance_half<O: Operation>(
    half: &mut O,
    value: &mut Option<O::Value>,
    turn: &Turn<'_>,
) -> Result<()> {
    if value.is_none()
        && let Poll::Ready(ready) = resume(half, turn)?
    {
        *value = Some(ready);
    }
    Ok(())
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn advance_both<A: Operation, B: Operation>(
    (first, early): (&mut A, &mut Option<A::Value>),
    (second, late): (&mut B, &mut Option<B::Value>),
    turn: &Turn<'_>,
) -> Result<()> {
    if late.is_none() {
        advance_half(first, early, &turn.followed())?;
        advance_half(second, late, turn)?;
        if late.is_none() || !turn.caller.after_poll.is_last() {
            return Ok(());
        }
    }
    // Nothing is left to follow the first, so a receive can now wait for its message.
    advance_half(first, early, turn)
}

impl<A: Operation, B: Operation> Operation for Join<A, B> {
    type Value = (A::Value, B::Value);
    type Port = (A::Port, B::Port);

    #[inline]
    fn port(&self) -> Self::Port {
        self.port.clone()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>> {
        let ((first, second), values) = (self.halves.as_mut().ok_or(FINISHED)?, &mut self.values);
        // The messages travel while the receives start, and those are then the last of the turn.
        let sends_first = HOSTED && A::ONLY_RECEIVES && values.1.is_none() && B::is_brief(second);
        if let Err(error) = match sends_first {
            true => advance_both((second, &mut values.1), (first, &mut values.0), turn),
            false => advance_both((first, &mut values.0), (second, &mut values.1), turn),
        } {
            (self.halves, self.values, self.is_finished) = (None, (None, None), true);
            return Poll::Ready(Err(error));
        }
        self.is_finished = values.0.is_some() && values.1.is_some();
        if !self.is_finished {
            return Poll::Pending;
        }
        Poll::Ready(values.0.take().zip(values.1.take()).ok_or(FINISHED))
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn take_tested(&mut self) -> Option<Self::Value> {
        let (first, second) = self.halves.as_mut()?;
        first.take_tested().zip(second.take_tested())
    }
}

future!([A: Operation, B: Operation] Join<A, B>);
