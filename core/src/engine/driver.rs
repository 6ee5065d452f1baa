//! What stands between a program and its engine.

use core::pin::pin;
use core::task::{Context, Poll, Waker};

#[cfg(feature = "std")]
use super::Executor;
use super::{Engine, Machine, Storage};
use crate::link::Link;
use crate::matching::Wakers;
use crate::vocabulary::{Error, Result, Scratch};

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
        if wakers.is_any {
            wake(self, wakers);
        }
    }

    /// Whether `waker` is the one that [`wake_waiter`](Self::wake_waiter) wakes, so that no operation need keep a clone of it.
    #[doc(hidden)]
    fn is_own(&self, _waker: &Waker) -> bool {
        false
    }

    /// Some operation can go on.
    #[doc(hidden)]
    fn wake_waiter(&self) {}
}

/// Calls these wakers, and those of all other operations that can go on.
#[inline(never)]
pub(crate) fn wake<G: Guard + ?Sized>(guard: &G, mut wakers: Wakers) {
    while wakers.has_more {
        core::mem::replace(&mut wakers, guard.with_engine(Engine::take_wakers)).wake();
    }
    wakers.wake();
    guard.wake_waiter();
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

    /// A test has found nothing. A driver whose thread runs other ranks too lets those have a turn.
    #[doc(hidden)]
    fn give_way(&self) {}

    /// Whether a window or a shared memory is open, whose users wait for this rank even while its program does not.
    #[doc(hidden)]
    fn note_regions(&self, _is_serving: bool) {}

    /// The engine, if it can be used from a handler of page faults.
    #[doc(hidden)]
    fn any_thread(&self) -> Option<&dyn AnyThread> {
        None
    }

    /// Where requests run. A driver that has one runs it whenever the rank waits.
    #[doc(hidden)]
    #[cfg(feature = "std")]
    fn executor(&self) -> Option<&Executor> {
        None
    }

    /// Runs `future` to its end on this thread.
    fn block_on<F: Future>(&self, future: F) -> Result<F::Output> {
        let (mut future, mut output) = (pin!(future), None);
        self.block(&mut |cx| future.as_mut().poll(cx).map(|value| output = Some(value)))?;
        output.ok_or(Error::Usage("the driver stopped blocking too early"))
    }
}

/// A rank's engine, as a handler of page faults may use it on any thread.
#[doc(hidden)]
pub trait AnyThread: Sync {
    /// Calls `poll` until it is ready, serving the engine in between, and calls no waker. Fails if this very thread
    /// holds the engine.
    fn complete(&self, poll: &mut dyn FnMut(&mut Machine<'_>) -> Poll<()>) -> Result<()>;
}
