//! Locking a mutex whether or not it is poisoned.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has become an MPI error by now, and none leaves what these locks guard half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
