//! What stands between a program and its engine.

use core::pin::pin;
use core::task::{Context, Poll, Waker};

use super::{Engine, Link, Scratch, Storage};
use crate::shared::pager::AnyThread;
use crate::{Error, Result};

/// Gives one caller at a time a rank's [`Engine`].
pub trait Guard {
    /// The engine's link.
    type Link: Link;
    /// The engine's storage.
    type Storage: Storage;

    /// Runs `action` with the engine to itself. No code of the program's runs meanwhile.
    fn with_engine<R>(&self, action: impl FnOnce(&mut Engine<Self::Link, Self::Storage>) -> R)
    -> R;

    /// Lets the engine read, write and run its timers, and wakes the operations that can go on.
    fn service(&self) {
        self.service_and(|_| ());
    }

    /// [`service`](Self::service), and `look` at the engine before letting go of it.
    #[inline]
    fn service_and(&self, look: impl FnOnce(&mut Engine<Self::Link, Self::Storage>)) {
        let wakers = self.with_engine(|engine| {
            let wakers = engine.service();
            look(engine);
            wakers
        });
        wakers.wake(|| self.with_engine(|engine| engine.take_wakers()));
    }
}

/// What a program runs on: it guards an [`Engine`], and waits on its behalf.
///
/// Whenever the program is not being polled, the driver must call [`Guard::service`] when the
/// link has news, and at [`Engine::poll_at`].
pub trait Driver: Guard {
    /// The scratch memory. It lies outside the engine, since operators and serde work in it.
    fn scratch(&self) -> &dyn Scratch;

    /// Calls `poll` until it is ready, serving the engine and sleeping in between.
    /// A driver that cannot block returns an error.
    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()>;

    /// The job's task, which `waker` wakes, is about to wait in an executor: keep the engine
    /// served meanwhile.
    fn watch(&self, waker: &Waker);

    /// The engine, if it can be used from a handler of page faults.
    #[doc(hidden)]
    fn any_thread(&self) -> Option<&dyn AnyThread> {
        None
    }

    /// Runs `future` to its end on this thread.
    fn block_on<F: Future>(&self, future: F) -> Result<F::Output> {
        let (mut future, mut output) = (pin!(future), None);
        self.block(&mut |cx| future.as_mut().poll(cx).map(|value| output = Some(value)))?;
        output.ok_or(Error::Usage("the driver stopped blocking too early"))
    }
}
