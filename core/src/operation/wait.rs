//! Any number of operations that advance together.

use core::ops::ControlFlow;
use core::task::{Poll, RawWakerVTable};

use super::{FINISHED, Operation, Turn, future};
use crate::Result;
use crate::engine::Group;

/// Runs the operations together, starting them in order, until all have finished.
///
/// It fails as soon as one does, and leaves the others as they are. Those that have finished
/// already are passed over. To see the values, use [`WaitAll::for_each`]; to mix kinds,
/// [`join`](super::join) a `wait_all` of each kind.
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
    WaitAll { set: Set::new(operations), each: |_, _| (), shows_order: false }
}

/// Runs the operations together, in order, until one finishes, and gives its index and value.
/// If all have finished already, it gives `None`.
///
/// The others stay as they are, for the next call; some may not have started yet.
pub fn wait_any<O: Operation>(operations: &mut [O]) -> WaitAny<'_, O> {
    WaitAny(Set::new(operations))
}

struct Set<'s, O> {
    operations: &'s mut [O],
    unfinished: usize,
    /// The waker with which every operation has been polled, if that is so. It is not a clone,
    /// since a driver counts those to learn whether anything else can wake the program.
    waker: Option<(usize, &'static RawWakerVTable)>,
    finished: bool,
}

impl<'s, O: Operation> Set<'s, O> {
    fn new(operations: &'s mut [O]) -> Self {
        let unfinished = operations.iter().filter(|operation| !operation.is_finished()).count();
        Self { operations, unfinished, waker: None, finished: false }
    }

    /// Advances every operation the first time, and after that only those that were woken.
    fn advance<B>(
        &mut self,
        turn: &Turn<'_>,
        mut each: impl FnMut(usize, O::Value) -> ControlFlow<B>,
    ) -> Poll<Result<Option<B>>> {
        if self.finished {
            return Poll::Ready(Err(FINISHED));
        }
        // The engine knows one place for an operation, and an enclosing set has taken that.
        let outermost = turn.caller.group == Group::NONE;
        let (id, len) = (self.operations.as_ptr().addr(), self.operations.len());
        let mut advance_one = |index: usize| {
            let Some(operation) = self.operations.get_mut(index).filter(|o| !o.is_finished())
            else {
                return ControlFlow::Continue(());
            };
            let mut turn = *turn;
            if outermost {
                turn.caller.group = Group { id, index };
            }
            let at_once = operation.at_once(Some(&turn)).map(|value| Poll::Ready(Ok(value)));
            match at_once.unwrap_or_else(|| operation.advance(&turn.followed())) {
                Poll::Pending => ControlFlow::Continue(()),
                Poll::Ready(Err(error)) => ControlFlow::Break(Err(error)),
                Poll::Ready(Ok(value)) => {
                    self.unfinished -= 1;
                    each(index, value).map_break(|chosen| Ok(Some(chosen)))
                }
            }
        };
        let (data, table) = (turn.caller.waker.data().addr(), turn.caller.waker.vtable());
        let known = self.waker.replace((data, table));
        let knows_waker =
            known.is_some_and(|known| known.0 == data && core::ptr::eq(known.1, table));
        let flow = match turn.endpoint.filter(|_| outermost && knows_waker) {
            None => (0..len).try_for_each(advance_one),
            Some(endpoint) => {
                let (mut woken, mut budget) = ([0; 16], len);
                loop {
                    let count = endpoint.take_woken(id, &mut woken);
                    let flow = woken[..count].iter().copied().try_for_each(&mut advance_one);
                    budget = budget.saturating_sub(count);
                    if flow.is_break() || count == 0 || budget == 0 && count < woken.len() {
                        break flow;
                    }
                }
            }
        };
        self.finished = flow.is_break() || self.unfinished == 0;
        match flow {
            ControlFlow::Break(result) => Poll::Ready(result),
            ControlFlow::Continue(()) if self.finished => Poll::Ready(Ok(None)),
            ControlFlow::Continue(()) => Poll::Pending,
        }
    }

    fn port(&self) -> Option<O::Port> {
        use super::Port;
        self.operations.iter().map(O::port).find(|port| port.endpoint().is_some())
    }
}

/// Operations that advance together until all have finished, made by [`wait_all`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct WaitAll<'s, O: Operation, F = fn(usize, <O as Operation>::Value)> {
    set: Set<'s, O>,
    each: F,
    shows_order: bool,
}

impl<'s, O: Operation> WaitAll<'s, O> {
    /// Calls `each` with the index and value of each operation as it finishes.
    pub fn for_each<F: FnMut(usize, O::Value)>(self, each: F) -> WaitAll<'s, O, F> {
        WaitAll { set: self.set, each, shows_order: true }
    }
}

impl<O: Operation, F: FnMut(usize, O::Value)> Operation for WaitAll<'_, O, F> {
    type Value = ();
    type Port = Option<O::Port>;

    fn port(&self) -> Self::Port {
        self.set.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let turn = if self.shows_order { &turn.racing() } else { turn };
        let outcome = self.set.advance(turn, |index, value| {
            (self.each)(index, value);
            ControlFlow::<()>::Continue(())
        });
        outcome.map_ok(|_| ())
    }

    fn is_finished(&self) -> bool {
        self.set.finished
    }
}

future!([O: Operation, F: FnMut(usize, O::Value)] WaitAll<'_, O, F>);

/// Operations that advance together until one finishes, made by [`wait_any`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct WaitAny<'s, O>(Set<'s, O>);

impl<O: Operation> Operation for WaitAny<'_, O> {
    type Value = Option<(usize, O::Value)>;
    type Port = Option<O::Port>;

    fn port(&self) -> Self::Port {
        self.0.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>> {
        self.0.advance(&turn.racing(), |index, value| ControlFlow::Break((index, value)))
    }

    fn is_finished(&self) -> bool {
        self.0.finished
    }
}

future!([O: Operation] WaitAny<'_, O>);
