//! A request under the checker, which decides when its program sees its end.

use core::task::{Context, Poll};

use crate::comm::Comm;
use crate::vocabulary::Handle;

/// Tells the checker when a request's future is dropped.
struct Life<'a>(&'a Comm<'a>, usize);

impl Drop for Life<'_> {
    fn drop(&mut self) {
        self.0.endpoint.inspector().into_iter().for_each(|it| it.drop_request(self.1));
    }
}

/// Anywhere else, this is the same as `poll`.
pub(super) fn inspected<T>(
    comm: &Comm<'_>,
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    is_cancelled: &impl Fn(&Context<'_>) -> bool,
) -> impl FnMut(&mut Context<'_>) -> Poll<T> {
    let life = comm.endpoint.inspector().map(|inspector| Life(comm, inspector.add_request()));
    let mut outcome = Poll::Pending;
    move |cx| {
        let inspector = life.as_ref().and_then(|life| Some((comm.endpoint.inspector()?, life.1)));
        let Some((inspector, number)) = inspector else { return poll(cx) };
        if !is_cancelled(cx) {
            inspector.enter_request(number);
            if outcome.is_pending() {
                outcome = poll(cx);
            }
            if !inspector.leave_request(number, outcome.is_ready(), cx.waker()) {
                return Poll::Pending;
            }
        }
        if outcome.is_ready() { core::mem::replace(&mut outcome, Poll::Pending) } else { poll(cx) }
    }
}

/// A request has just started, and might get further before its program goes on.
pub(super) fn let_requests_run(comm: &Comm<'_>) {
    if let Some(inspector) = comm.endpoint.inspector().filter(|it| it.steps_race()) {
        let mut handle = Handle::Unstarted;
        _ = comm.endpoint.block(&mut |cx| {
            comm.endpoint.runner().into_iter().for_each(|scope| _ = scope.run(cx.waker()));
            inspector.poll_yield(&mut handle, cx.waker())
        });
    }
}
