//! Any number of operations that advance together.

use core::cell::Cell;
use core::ops::ControlFlow;
use core::task::{Poll, RawWakerVTable};

use super::{Operation, Port, Tested, Turn, future, resume};
use crate::endpoint::EndpointRef;
use crate::vocabulary::{AfterPoll, Caller, HOSTED, Place, Result, repack};

/// Runs the operations together, starting them in order, until all have finished.
///
/// It fails as soon as one does, and leaves the others as they are. Those that have finished
/// already are passed over. To see the values, use [`WaitAll::for_each`]; to mix kinds,
/// [`join`](super::join) a `wait_all` of each kind. Requests keep their values, and give them when awaited.
///
/// ```
/// # use convoke_core::*;
/// # async fn f(world: &Comm<'_>) -> Result<()> {
/// let (mut left, mut right) = ([0.0f64; 64], [0.0f64; 64]);
/// let mut halos = [world.recv(Rank(0), Tag(1), &mut left), world.recv(Rank(2), Tag(1), &mut right)];
/// wait_all(&mut halos).await?;
/// let edge = left[63] + right[0];
/// # Ok(()) }
/// ```
pub fn wait_all<O: Operation>(operations: &mut [O]) -> WaitAll<'_, O> {
    WaitAll { set: Set::new(operations, O::is_settled), each: None, tested: Tested::NONE }
}

/// Runs the operations together, in order, until one finishes, and gives its index and value.
/// If all have finished already, it gives `None`.
///
/// The others stay as they are, for the next call; some may not have started yet.
pub fn wait_any<O: Operation>(operations: &mut [O]) -> WaitAny<'_, O> {
    WaitAny(Set::new(operations, O::is_finished), None)
}

/// Runs the operations together until at least one finishes. It calls `each` with the index and value of all that do,
/// and gives how many those are: 0 if all had finished already.
pub fn wait_some<O: Operation, F: FnMut(usize, O::Value)>(
    operations: &mut [O],
    each: F,
) -> WaitSome<'_, O, F> {
    WaitSome { set: Set::new(operations, O::is_finished), each, tested: Tested::NONE }
}

struct Set<'s, O> {
    operations: &'s mut [O],
    unfinished: usize,
    /// All before this one have finished.
    oldest: usize,
    /// The waker with which every operation has been polled, if that is so. It is not a clone,
    /// since a driver counts those to learn whether anything else can wake the program.
    waker: Option<(usize, &'static RawWakerVTable)>,
    is_finished: bool,
}

impl<'s, O: Operation> Set<'s, O> {
    fn new(operations: &'s mut [O], is_over: impl Fn(&O) -> bool) -> Self {
        let unfinished = operations.iter().filter(|operation| !is_over(operation)).count();
        Self { operations, unfinished, oldest: 0, waker: None, is_finished: false }
    }

    /// Gives `step` every operation the first time, and after that only those that were woken. It is ready for each
    /// once, and says whether the set ends there.
    #[inline]
    fn advance<B>(
        &mut self,
        turn: &Turn<'_>,
        mut step: impl FnMut(usize, &mut O, &Turn<'_>) -> Poll<Result<Option<B>>>,
    ) -> Poll<Result<Option<B>>> {
        // The engine knows one place for an operation, and an enclosing set has taken that.
        let Caller { waker, place, after_poll, .. } = turn.caller;
        let (operations, unfinished, oldest) =
            (&mut *self.operations, &mut self.unfinished, Cell::from_mut(&mut self.oldest));
        let (set, len, is_outermost) =
            (operations.as_ptr().addr(), operations.len(), place == Place::NONE);
        let (endpoint, mut turn) = (turn.endpoint, *turn);
        // What ends the set early. It is long, so it is not passed along.
        let mut ending = None;
        let mut advance_one = |index: usize, after_poll| {
            (turn.caller.place, turn.caller.after_poll) =
                (if is_outermost { Place { set, index } } else { place }, after_poll);
            match operations.get_mut(index).map(|operation| step(index, operation, &turn)) {
                None | Some(Poll::Pending) => ControlFlow::Continue(()),
                Some(Poll::Ready(Ok(None))) => {
                    *unfinished -= 1;
                    oldest.set(oldest.get() + usize::from(index == oldest.get()));
                    if *unfinished == 0 {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                }
                Some(Poll::Ready(result)) => {
                    ending = Some(result);
                    ControlFlow::Break(())
                }
            }
        };
        let (data, table) = (waker.data().addr(), waker.vtable());
        let knows_waker = self
            .waker
            .replace((data, table))
            .is_some_and(|it| it.0 == data && core::ptr::eq(it.1, table));
        let is_tracked =
            |own: &&EndpointRef<'_>| is_outermost && knows_waker && own.runner().is_none();
        let flow = match endpoint.filter(is_tracked).and_then(|own| own.extension()) {
            None => (0..len).try_for_each(|index| {
                let may_spin = HOSTED
                    && O::ONLY_RECEIVES
                    && after_poll != AfterPoll::More
                    && index == oldest.get();
                advance_one(index, if may_spin { AfterPoll::Receives } else { AfterPoll::More })
            }),
            Some(extension) => {
                let (mut woken, mut budget) = ([0; 16], len);
                // The oldest is the likeliest to end next, and a receive that waits itself can take its message at once.
                let mut flow = if O::IS_SINGLE {
                    advance_one(oldest.get(), after_poll)
                } else {
                    ControlFlow::Continue(())
                };
                while flow.is_continue() {
                    let count = extension.take_woken(set, &mut woken);
                    #[cfg(feature = "std")]
                    let count = match O::IS_SINGLE {
                        true => count,
                        false => {
                            count
                                + extension
                                    .executor()
                                    .map_or(0, |it| it.take_ended(set, &mut woken[count..]))
                        }
                    };
                    flow = woken[..count]
                        .iter()
                        .try_for_each(|&index| advance_one(index, AfterPoll::More));
                    budget = budget.saturating_sub(count);
                    if count == 0 || budget == 0 && count < woken.len() {
                        break;
                    }
                }
                flow
            }
        };
        self.is_finished = flow.is_break() || self.unfinished == 0;
        match ending {
            Some(result) => Poll::Ready(result),
            None if self.is_finished => Poll::Ready(Ok(None)),
            None => Poll::Pending,
        }
    }

    /// Has the engine hand over the messages that are available, or come in a moment. Returns whether all have finished.
    #[cfg(not(target_os = "none"))]
    #[inline]
    fn take_deliveries(&mut self, turn: &Turn<'_>) -> bool {
        use crate::vocabulary::Delivery::{Enough, Taken};
        let Self { operations, unfinished, oldest, .. } = self;
        let is_usual = O::ONLY_RECEIVES && !turn.is_test && turn.caller.place == Place::NONE;
        *oldest +=
            operations[*oldest..].iter().take_while(|it| is_usual && it.is_settled()).count();
        let from = operations.get(*oldest).filter(|_| is_usual).and_then(O::expected);
        if let Some((from, extension)) = from.zip(turn.endpoint.and_then(|own| own.extension())) {
            let (set, waits) = (operations.as_ptr().addr(), turn.caller.after_poll.is_last());
            extension.deliver(set, (from, waits), &mut |index, entry, _, payload| {
                operations.get_mut(index)?.accept(turn, entry, payload).then_some(())?;
                *unfinished -= 1;
                Some(if *unfinished == 0 { Enough } else { Taken })
            });
        }
        self.is_finished = self.unfinished == 0;
        self.is_finished
    }

    #[cfg(target_os = "none")]
    fn take_deliveries(&mut self, _: &Turn<'_>) -> bool {
        false
    }

    /// The same as `advance`, with the value of each that finishes.
    fn collect<B>(
        &mut self,
        turn: &Turn<'_>,
        mut each: impl FnMut(usize, O::Value) -> Option<B>,
    ) -> Poll<Result<Option<B>>> {
        self.advance(&turn.racing(), |index, operation, turn| match operation.is_finished() {
            true => Poll::Pending,
            false => resume(operation, turn).map_ok(|value| each(index, value)),
        })
    }

    fn port(&self) -> Option<O::Port> {
        self.operations.iter().map(O::port).find(|port| port.endpoint().is_some())
    }
}

/// Operations that advance together until all have finished, made by [`wait_all`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct WaitAll<'s, O: Operation, F = fn(usize, <O as Operation>::Value)> {
    set: Set<'s, O>,
    each: Option<F>,
    tested: Tested<()>,
}

impl<'s, O: Operation> WaitAll<'s, O> {
    /// Calls `each` with the index and value of each operation as it finishes.
    pub fn for_each<F: FnMut(usize, O::Value)>(self, each: F) -> WaitAll<'s, O, F> {
        WaitAll {
            set: Set::new(self.set.operations, O::is_finished),
            each: Some(each),
            tested: Tested::NONE,
        }
    }
}

impl<O: Operation, F: FnMut(usize, O::Value)> Operation for WaitAll<'_, O, F> {
    type Value = ();
    type Port = Option<O::Port>;
    const ONLY_RECEIVES: bool = O::ONLY_RECEIVES;

    #[inline]
    fn is_brief(&self) -> bool {
        self.set.waker.is_none() && self.set.operations.iter().all(O::is_brief)
    }

    fn port(&self) -> Self::Port {
        self.set.port()
    }

    #[inline]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let has_begun = self.set.waker.is_some();
        let outcome: Poll<Result<Option<()>>> = match &mut self.each {
            Some(each) => self.set.collect(turn, |index, value| (each(index, value), None).1),
            None if has_begun && self.set.take_deliveries(turn) => Poll::Ready(Ok(None)),
            None => {
                match self.set.advance(turn, |_, operation, turn| match operation.is_settled() {
                    true => Poll::Pending,
                    false => operation.settle(turn).map_ok(|()| None),
                }) {
                    Poll::Pending if !has_begun && self.set.take_deliveries(turn) => {
                        Poll::Ready(Ok(None))
                    }
                    other => other,
                }
            }
        };
        self.tested.keep(turn, repack(outcome).map_ok(drop))
    }

    fn is_finished(&self) -> bool {
        self.set.is_finished
    }

    fn take_tested(&mut self) -> Option<()> {
        self.tested.take()
    }
}

future!([O: Operation, F: FnMut(usize, O::Value)] WaitAll<'_, O, F>);

/// Operations that advance together until one finishes, made by [`wait_any`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct WaitAny<'s, O>(Set<'s, O>, Option<Option<usize>>);

impl<O: Operation> Operation for WaitAny<'_, O> {
    type Value = Option<(usize, O::Value)>;
    type Port = Option<O::Port>;

    fn port(&self) -> Self::Port {
        self.0.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>> {
        let outcome = self.0.collect(turn, |index, value| Some((index, value)));
        if let (true, Poll::Ready(Ok(chosen))) = (turn.is_test, &outcome) {
            self.1 = Some(chosen.as_ref().map(|(index, _)| *index));
        }
        outcome
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished
    }

    fn take_tested(&mut self) -> Option<Self::Value> {
        let Some(index) = self.1.take()? else { return Some(None) };
        Some(Some((index, self.0.operations[index].take_tested()?)))
    }
}

future!([O: Operation] WaitAny<'_, O>);

/// Operations that advance together until some have finished, made by [`wait_some`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct WaitSome<'s, O, F> {
    set: Set<'s, O>,
    each: F,
    tested: Tested<usize>,
}

impl<O: Operation, F: FnMut(usize, O::Value)> WaitSome<'_, O, F> {
    fn collect(&mut self, turn: &Turn<'_>) -> Result<()> {
        let _ = self.set.collect(turn, |index, value| ((self.each)(index, value), None::<()>).1)?;
        Ok(())
    }

    /// The checker ends one operation at a time, so it is asked which others have ended by the same poll.
    #[cfg(feature = "std")]
    fn collect_for_checker(&mut self, turn: &Turn<'_>) -> Result<()> {
        let (mut handle, mut outcome) = (crate::vocabulary::Handle::Unstarted, Ok(()));
        let checker = turn.endpoint.and_then(|it| Some((it, it.inspector()?)));
        if let Some((endpoint, inspector)) = checker.filter(|_| self.set.unfinished > 0) {
            endpoint.block(&mut |cx| {
                if outcome.is_ok() {
                    outcome = self.collect(turn);
                }
                inspector.poll_yield(&mut handle, cx.waker())
            })?;
        }
        outcome
    }
}

impl<O: Operation, F: FnMut(usize, O::Value)> Operation for WaitSome<'_, O, F> {
    type Value = usize;
    type Port = Option<O::Port>;

    fn port(&self) -> Self::Port {
        self.set.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<usize>> {
        let before = self.set.unfinished;
        self.collect(turn)?;
        #[cfg(feature = "std")]
        if self.set.unfinished < before {
            self.collect_for_checker(turn)?;
        }
        let count = before - self.set.unfinished;
        self.set.is_finished |= count > 0;
        self.tested
            .keep(turn, if self.set.is_finished { Poll::Ready(Ok(count)) } else { Poll::Pending })
    }

    fn is_finished(&self) -> bool {
        self.set.is_finished
    }

    fn take_tested(&mut self) -> Option<usize> {
        self.tested.take()
    }
}

future!([O: Operation, F: FnMut(usize, O::Value)] WaitSome<'_, O, F>);
