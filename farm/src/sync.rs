//! Locking a mutex whether or not it is poisoned.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No code of the user's runs under these locks, so a panic leaves nothing half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
