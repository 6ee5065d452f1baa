//! How a communicator and its operations reach their endpoint.
//!
//! With `std` all of it is `Send + Sync`, so that one program type-checks on any endpoint. One that is bound to its
//! thread, as the simulator's and the checker's are, panics if it is used from another.

#![allow(missing_docs, reason = "only Convoke's own crates see it")]

use core::ops::Deref;
use core::task::Waker;
#[cfg(feature = "std")]
use std::{rc::Rc, sync::Arc};

#[cfg(feature = "std")]
use send_wrapper::SendWrapper;

use super::Endpoint;
use crate::vocabulary::linking::REQUESTS;
use crate::vocabulary::{Block, Error, Handle, Result};

#[cfg(not(feature = "std"))]
pub(crate) type Counter = core::cell::Cell<u32>;

/// A number that one thread at a time changes.
#[cfg(feature = "std")]
#[derive(Default)]
pub struct Counter(core::sync::atomic::AtomicU32);

#[cfg(feature = "std")]
impl Counter {
    pub(crate) const fn new(value: u32) -> Self {
        Self(core::sync::atomic::AtomicU32::new(value))
    }

    #[inline]
    pub(crate) fn get(&self) -> u32 {
        self.0.load(core::sync::atomic::Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, value: u32) {
        self.0.store(value, core::sync::atomic::Ordering::Relaxed);
    }
}

/// A scratch block from an `&'r EndpointRef<'e>`. Without `std`, a new communicator can keep it.
#[cfg(feature = "std")]
pub(crate) type Lent<'r, 'e> = Block<'r>;
#[cfg(not(feature = "std"))]
pub(crate) type Lent<'r, 'e> = Block<'e>;

/// The requests of a scope.
pub(crate) trait Runner {
    /// Polls them all, and returns whether one has ended.
    fn run(&self, waker: &Waker) -> bool;
}

/// Whose operations they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Program,
    /// A request's, which has yet to end the first poll of its first operation.
    NewRequest,
    Request,
}

/// An endpoint that a request can keep.
#[cfg(feature = "std")]
#[derive(Clone)]
pub enum Owned {
    Shared(Arc<dyn Endpoint + Send + Sync>),
    OneThread(SendWrapper<Rc<dyn Endpoint>>),
}

#[cfg(feature = "std")]
impl Owned {
    pub fn on_this_thread(endpoint: Rc<dyn Endpoint>) -> Self {
        Self::OneThread(SendWrapper::new(endpoint))
    }
}

#[cfg(feature = "std")]
#[derive(Clone)]
enum Target<'e> {
    Owned(Owned),
    Borrowed(SendWrapper<&'e dyn Endpoint>),
}

#[cfg(not(feature = "std"))]
type Target<'e> = &'e dyn Endpoint;

#[cfg(feature = "std")]
type RunnerRef<'e> = SendWrapper<&'e dyn Runner>;
#[cfg(not(feature = "std"))]
type RunnerRef<'e> = &'e dyn Runner;

pub struct EndpointRef<'e> {
    target: Target<'e>,
    runner: Option<RunnerRef<'e>>,
    role: Counter,
    pub(crate) has_extension: bool,
    /// A clone of the rank's waker. While another thread may have this, the rank is not taken for deadlocked.
    #[cfg(feature = "std")]
    deadlock_guard: Option<Waker>,
}

/// A clone is the program's, whoever has made it.
impl Clone for EndpointRef<'_> {
    fn clone(&self) -> Self {
        Self {
            target: Clone::clone(&self.target),
            runner: Clone::clone(&self.runner),
            role: Counter::new(Role::Program as u32),
            has_extension: self.has_extension,
            #[cfg(feature = "std")]
            deadlock_guard: self.deadlock_guard.clone(),
        }
    }
}

impl<'e> Deref for EndpointRef<'e> {
    type Target = dyn Endpoint + 'e;

    #[inline]
    fn deref(&self) -> &Self::Target {
        #[cfg(not(feature = "std"))]
        return self.target;
        #[cfg(feature = "std")]
        match &self.target {
            Target::Owned(Owned::Shared(endpoint)) => &**endpoint,
            bound => bound.on_its_thread(),
        }
    }
}

#[cfg(feature = "std")]
impl<'e> Target<'e> {
    #[cold]
    #[inline(never)]
    fn on_its_thread(&self) -> &(dyn Endpoint + 'e) {
        match self {
            Self::Owned(Owned::Shared(endpoint)) => &**endpoint,
            Self::Owned(Owned::OneThread(endpoint)) => &***endpoint,
            Self::Borrowed(endpoint) => **endpoint,
        }
    }
}

impl<'e> EndpointRef<'e> {
    pub(crate) fn new(endpoint: &'e dyn Endpoint) -> Self {
        let has_extension = endpoint.extension().is_some();
        #[cfg(feature = "std")]
        let endpoint = Target::Borrowed(SendWrapper::new(endpoint));
        Self::of(endpoint, has_extension)
    }

    fn of(target: Target<'e>, has_extension: bool) -> Self {
        Self {
            target,
            runner: None,
            role: Counter::new(Role::Program as u32),
            has_extension,
            #[cfg(feature = "std")]
            deadlock_guard: None,
        }
    }

    /// The same, within a scope.
    pub(crate) fn running(&self, runner: &'e dyn Runner) -> Self {
        REQUESTS.link();
        #[cfg(feature = "std")]
        let runner = SendWrapper::new(runner);
        Self { runner: Some(runner), ..self.clone() }
    }

    #[inline]
    pub(crate) fn runner(&self) -> Option<&dyn Runner> {
        #[cfg(feature = "std")]
        return self.runner.as_deref().copied();
        #[cfg(not(feature = "std"))]
        REQUESTS.keep(self.runner)
    }

    #[inline(always)]
    pub(crate) fn role(&self) -> Role {
        match self.role.get() {
            _ if !REQUESTS.is_linked() => Role::Program,
            0 => Role::Program,
            1 => Role::NewRequest,
            _ => Role::Request,
        }
    }

    #[inline]
    pub(crate) fn set_role(&self, role: Role) {
        self.role.set(role as u32);
    }

    #[inline]
    pub(crate) fn lend(&self, len: usize) -> Result<Lent<'_, 'e>> {
        #[cfg(feature = "std")]
        let endpoint = &**self;
        #[cfg(not(feature = "std"))]
        let endpoint = self.target;
        endpoint.scratch().lend(len).map_err(Error::Exhausted)
    }

    /// Ends an operation, unless it has ended.
    pub(crate) fn withdraw(&self, handle: &mut Handle) {
        if let Handle::Started(id) = core::mem::replace(handle, Handle::Finished) {
            self.cancel(id);
        }
    }
}

#[cfg(feature = "std")]
impl EndpointRef<'_> {
    pub(crate) fn owning(endpoint: Owned) -> EndpointRef<'static> {
        let mut own = EndpointRef::of(Target::Owned(endpoint), false);
        own.has_extension = own.extension().is_some();
        own
    }

    /// `may_leave` if the program can hand it to another thread.
    pub(crate) fn to_static(&self, may_leave: bool) -> Option<EndpointRef<'static>> {
        let Target::Owned(endpoint) = &self.target else { return None };
        let deadlock_guard =
            may_leave.then(|| self.executor().map(|executor| executor.owner().clone())).flatten();
        Some(EndpointRef {
            deadlock_guard,
            ..EndpointRef::of(Target::Owned(endpoint.clone()), self.has_extension)
        })
    }
}
