//! A reference to an object that is either static or counted, in one word.
//!
//! As an enum it would be dropped by its address, which keeps whatever has one in memory, and copied from place to place.

#![allow(unsafe_code, reason = "it keeps a flag in a pointer")]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

const COUNTED: usize = 1;

/// An object in use. A predefined one needs no count.
pub(crate) struct Held<T: 'static>(NonNull<T>, PhantomData<Arc<T>>);

// SAFETY: it is a `&'static T` or an `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Held<T> {}
// SAFETY: the same.
unsafe impl<T: Send + Sync> Sync for Held<T> {}

impl<T> Held<T> {
    pub(crate) fn new(object: T) -> Self {
        Self::made(Arc::new(object))
    }

    #[inline(always)]
    pub(crate) const fn predefined(object: &'static T) -> Self {
        const { assert!(align_of::<T>() > COUNTED) };
        Self(NonNull::from_ref(object), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn made(object: Arc<T>) -> Self {
        // SAFETY: no `Arc` is null.
        let pointer = unsafe { NonNull::new_unchecked(Arc::into_raw(object).cast_mut()) };
        Self(pointer.map_addr(|address| address | COUNTED), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn is_made(&self) -> bool {
        self.0.addr().get() & COUNTED != 0
    }

    pub(crate) fn to_made(&self) -> Option<Arc<T>> {
        // SAFETY: it is from `Arc::into_raw`, and takes over the clone's count.
        self.is_made().then(|| unsafe { Arc::from_raw(ManuallyDrop::new(self.clone()).pointer()) })
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    #[inline(always)]
    fn pointer(&self) -> *const T {
        self.0.as_ptr().map_addr(|address| address & !COUNTED)
    }
}

impl<T> Clone for Held<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        if self.is_made() {
            // SAFETY: it is from `Arc::into_raw`, and this has a count.
            unsafe { Arc::increment_strong_count(self.pointer()) };
        }
        Self(self.0, PhantomData)
    }
}

impl<T> Drop for Held<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn release<T>(pointer: *const T) {
            // SAFETY: the caller's.
            unsafe { Arc::decrement_strong_count(pointer) }
        }
        if self.is_made() {
            // SAFETY: it is from `Arc::into_raw`, and this gives up its count.
            unsafe { release(self.pointer()) }
        }
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it is static, or this has a count.
        unsafe { &*self.pointer() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_that_is_made_is_counted() {
        let object = Arc::new(7u32);
        let all = [Held::made(object.clone()), Held::predefined(&8)].map(|it| [it.clone(), it]);
        assert_eq!(all.each_ref().map(|[it, _]| (**it, it.is_made())), [(7, true), (8, false)]);
        assert!(all[0][0].is(&all[0][1]) && !all[0][0].is(&all[1][0]));
        assert_eq!(Arc::strong_count(&object), 3);
        drop(all);
        assert_eq!(Arc::strong_count(&object), 1);
    }
}
