//! The types in which functions take the program's arguments. Those that hold a pointer check it for null.

#![allow(unsafe_code, reason = "this is where the program's pointers are followed")]

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::{ptr, slice};

use crate::abi::{ERR_ARG, ERR_COUNT, FileHandle, Handle, STATUS_IGNORE, Status, UNDEFINED};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object};

pub(crate) trait FromC<C>: Sized {
    /// # Safety
    ///
    /// A pointer must be null, or valid for all that its function does with it.
    unsafe fn from_c(value: C) -> Result<Self>;
}

macro_rules! from_c {
    ($([$($generics:tt)*] $c:ty => $rust:ty, |$value:ident| $result:expr;)*) => {$(
        impl<$($generics)*> FromC<$c> for $rust {
            #[inline(always)]
            unsafe fn from_c($value: $c) -> Result<Self> {
                $result
            }
        }
    )*};
}

from_c! {
    [] i32 => i32, |value| Ok(value);
    [] i32 => bool, |value| Ok(value != 0);
    [] i32 => i64, |value| Ok(value.into());
    [] isize => i64, |value| Ok(value as i64);
    [] i64 => i64, |value| Ok(value);
    [] i32 => usize, |value| count(value.into());
    [] isize => usize, |value| count(value as i64);
    [] i64 => usize, |value| count(value);
    [] i32 => Number, |value| Ok(Number(value.into(), Width::Int));
    [] isize => Number, |value| Ok(Number(value as i64, Width::Address));
    [] i64 => Number, |value| Ok(Number(value, Width::Large));
    [] Handle => Handle, |value| Ok(value);
    [T: Object] Handle => Held<T>, |value| T::find(value);
    [T: Object] Handle => Option<Held<T>>, |value| (value != T::NULL).then(|| T::find(value)).transpose();
    [] FileHandle => Handle, |value| Ok(value.into());
    [T: Object] FileHandle => Held<T>, |value| T::find(value.into());
    [T] *mut T => Address, |value| Ok(Address(value.expose_provenance()));
    [T] *mut T => Array<T>, |value| Ok(Array(value));
    [T] *mut T => Out<T>, |value| present(value).map(Out);
    [] *mut c_void => Out<usize>, |value| present(value.cast()).map(Out);
    [] *mut i32 => Integers, |value| Ok(Integers(value.cast(), Width::Int));
    [] *mut isize => Integers, |value| Ok(Integers(value.cast(), Width::Address));
    [] *mut i64 => Integers, |value| Ok(Integers(value.cast(), Width::Large));
    [] *mut Operator<i32> => Function, |value| Ok(Function(Address(value.expose_provenance()), Width::Int));
    [] *mut Operator<i64> => Function, |value| Ok(Function(Address(value.expose_provenance()), Width::Large));
    [] *mut c_char => Text, |value| Ok(Text(value));
    [] *mut Status => Statuses, |value| Ok(Statuses(value));
}

/// An argument that is taken as a `usize` is a count.
#[inline(always)]
pub(crate) fn count(value: i64) -> Result<usize> {
    value.try_into().map_err(|_| negative(value))
}

#[cold]
fn negative(count: i64) -> Error {
    Error::new(ERR_COUNT, format!("a count is {count}"))
}

#[inline(always)]
fn present<T>(pointer: *mut T) -> Result<*mut T> {
    ensure!(!pointer.is_null(), ERR_ARG, "a pointer is null");
    Ok(pointer)
}

/// The handle that an argument is, or points to.
///
/// # Safety
///
/// As for [`FromC`].
pub(crate) unsafe fn handle_at(place: impl HandleAt) -> Handle {
    // SAFETY: the caller's.
    unsafe { place.get() }
}

pub(crate) trait HandleAt {
    unsafe fn get(self) -> Handle;
}

impl HandleAt for Handle {
    unsafe fn get(self) -> Handle {
        self
    }
}

impl HandleAt for FileHandle {
    unsafe fn get(self) -> Handle {
        self.into()
    }
}

impl<T: Copy + Into<Handle>> HandleAt for *mut T {
    unsafe fn get(self) -> Handle {
        // SAFETY: the caller's.
        unsafe { self.as_ref() }.map_or(Handle::of(0), |handle| (*handle).into())
    }
}

/// A buffer, a callback or any other pointer that is not followed at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address(pub(crate) usize);

impl Address {
    /// As a buffer, it is neither null nor `MPI_IN_PLACE`. No page is mapped at either.
    #[inline(always)]
    pub(crate) fn is_present(self) -> bool {
        self.0.wrapping_add(2) >= 4096
    }
}

/// Which of C's types an integer has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Width {
    Int,
    Address,
    Large,
}

/// An integer whose type depends on the form of its function, where that matters.
#[derive(Clone, Copy)]
pub(crate) struct Number(pub(crate) i64, pub(crate) Width);

/// What a program's operator is in C, with the type of its count.
pub(crate) struct Operator<T>(PhantomData<T>);

/// A program's operator.
#[derive(Clone, Copy)]
pub(crate) struct Function(pub(crate) Address, pub(crate) Width);

/// One value to write, or to read and write.
#[derive(Clone, Copy)]
pub(crate) struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    #[inline(always)]
    pub(crate) fn get(self) -> T {
        // SAFETY: see the crate's.
        unsafe { self.0.read_unaligned() }
    }

    /// It cannot fail, and is so that a function can end with it.
    #[inline(always)]
    pub(crate) fn set(self, value: impl Into<T>) -> Result<()> {
        // SAFETY: see the crate's.
        unsafe { self.0.write_unaligned(value.into()) };
        Ok(())
    }

    pub(crate) fn as_array(self) -> Array<T> {
        Array(self.0)
    }
}

/// Values whose number another argument gives. If that is 0, it may be null.
#[derive(Clone, Copy)]
pub(crate) struct Array<T>(*mut T);

impl<T> Array<T> {
    /// For an argument whose type the interface leaves open.
    pub(crate) fn at(Address(address): Address) -> Self {
        Self(ptr::with_exposed_provenance_mut(address))
    }

    pub(crate) fn address(&self) -> usize {
        self.0.addr()
    }

    #[inline]
    pub(crate) fn read(&self, len: usize) -> Result<&[T]> {
        // SAFETY: see the crate's.
        Ok(if len == 0 { &[] } else { unsafe { slice::from_raw_parts(present(self.0)?, len) } })
    }

    #[inline]
    pub(crate) fn open(&mut self, len: usize) -> Result<&mut [T]> {
        let start = if len == 0 { ptr::dangling_mut() } else { present(self.0)? };
        // SAFETY: see the crate's.
        Ok(unsafe { slice::from_raw_parts_mut(start, len) })
    }

    pub(crate) fn write(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        for (at, value) in values.into_iter().enumerate() {
            // SAFETY: see the crate's.
            unsafe { present(self.0)?.add(at).write(value) };
        }
        Ok(())
    }
}

/// Integers whose type depends on the form of their function.
#[derive(Clone, Copy)]
pub(crate) struct Integers(*mut c_void, pub(crate) Width);

impl Integers {
    pub(crate) fn read(self, len: usize) -> Result<Vec<i64>> {
        Ok(match self.1 {
            Width::Int => {
                Array(self.0.cast::<i32>()).read(len)?.iter().map(|&it| it.into()).collect()
            }
            _ => Array(self.0.cast::<i64>()).read(len)?.to_vec(),
        })
    }

    pub(crate) fn counts(self, len: usize) -> Result<Vec<usize>> {
        self.read(len)?.into_iter().map(count).collect()
    }

    /// One that does not fit becomes `MPI_UNDEFINED`.
    pub(crate) fn write(self, values: impl IntoIterator<Item = i64>) -> Result<()> {
        let narrow = |value: i64| value.try_into().unwrap_or(UNDEFINED);
        match self.1 {
            Width::Int => Array(self.0.cast::<i32>()).write(values.into_iter().map(narrow)),
            _ => Array(self.0.cast::<i64>()).write(values),
        }
    }

    /// Writes the first.
    pub(crate) fn set(self, value: impl TryInto<i64>) -> Result<()> {
        self.write([value.try_into().unwrap_or(UNDEFINED.into())])
    }
}

/// A string, or room for one.
#[derive(Clone, Copy)]
pub(crate) struct Text(*mut c_char);

impl Text {
    pub(crate) fn read(&self) -> Result<&[u8]> {
        // SAFETY: see the crate's.
        Ok(unsafe { CStr::from_ptr(present(self.0)?) }.to_bytes())
    }

    /// Writes as much as fits in `room` bytes with its end, and returns how much that is.
    pub(crate) fn write(self, text: &[u8], room: usize) -> Result<i32> {
        let text = &text[..text.len().min(room.saturating_sub(1))];
        Array(self.0.cast::<u8>()).write(text.iter().copied().chain([0]).take(room))?;
        Ok(text.len() as i32)
    }
}

/// One status or several, unless the program ignores them.
#[derive(Clone, Copy)]
pub(crate) struct Statuses(*mut Status);

impl Statuses {
    pub(crate) const IGNORED: Self = Self(ptr::null_mut());

    #[inline]
    pub(crate) fn at(&mut self, index: usize) -> Option<&mut Status> {
        // SAFETY: see the crate's.
        (!self.0.is_null() && self.0.addr() != STATUS_IGNORE)
            .then(|| unsafe { &mut *self.0.add(index) })
    }

    pub(crate) fn required(&mut self) -> Result<&mut Status> {
        self.at(0).ok_or_else(|| Error::new(ERR_ARG, "the status is null or MPI_STATUS_IGNORE"))
    }
}

/// The function at this address, unless it is null.
///
/// # Safety
///
/// `F` must be the type of pointer that it is.
pub(crate) unsafe fn callback<F: Copy>(Address(address): Address) -> Option<F> {
    let pointer = ptr::with_exposed_provenance::<c_void>(address);
    // SAFETY: the caller's.
    (address != 0).then(|| unsafe { std::mem::transmute_copy(&pointer) })
}

/// `len` bytes of the program's.
///
/// # Safety
///
/// They must be valid for as long as the slice is used. Nothing else may write them meanwhile, nor read those written.
#[inline(always)]
pub(crate) unsafe fn bytes_at<'a>(address: usize, len: usize) -> &'a mut [u8] {
    let start =
        if len == 0 { ptr::dangling_mut() } else { ptr::with_exposed_provenance_mut(address) };
    // SAFETY: the caller's.
    unsafe { slice::from_raw_parts_mut(start, len) }
}
