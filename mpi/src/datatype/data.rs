//! A buffer of the program's, with its count and datatype.

#![allow(unsafe_code, reason = "it reads and writes the program's buffers")]

use std::ops::Range;

use convoke::ElementType;
use convoke::file::Runs;

use super::Datatype;
use crate::abi::{ERR_BUFFER, ERR_COUNT, ERR_TYPE, IN_PLACE};
use crate::argument::{Address, bytes_at};
use crate::error::{Error, Result};
use crate::handle::Held;

/// The program has promised that it is valid, and leaves it alone, until the operation that has this is complete.
#[derive(Clone)]
pub(crate) struct Data {
    address: usize,
    pub(crate) count: usize,
    pub(crate) datatype: Held<Datatype>,
    /// Its packed bytes, and their address if they lie together.
    pub(crate) len: usize,
    pub(crate) start: Option<usize>,
}

impl Data {
    #[inline(always)]
    pub(crate) fn new(
        Address(address): Address,
        count: usize,
        datatype: Held<Datatype>,
    ) -> Result<Self> {
        let len = count.saturating_mul(datatype.size());
        // It is `MPI_BOTTOM` only with a type that has addresses in it.
        let is_null = !Address(address.wrapping_add_signed(datatype.true_bounds[0])).is_present();
        if len > 0 && (is_null || len > isize::MAX as usize || !datatype.is_committed()) {
            return Err(refusal(address, is_null, len));
        }
        Ok(Self::unchecked(address, count, datatype))
    }

    /// Unless that is the program's memory, it may only be [walked](Self::walk).
    #[inline(always)]
    pub(crate) fn unchecked(address: usize, count: usize, datatype: Held<Datatype>) -> Self {
        let start = datatype
            .layout
            .start(count, datatype.extent())
            .map(|start| address.wrapping_add_signed(start));
        Self { address, count, len: count.saturating_mul(datatype.size()), datatype, start }
    }

    /// The same, so many bytes further on.
    #[inline(always)]
    pub(crate) fn moved(self, by: usize) -> Self {
        Self {
            address: self.address.wrapping_add(by),
            start: self.start.map(|start| start.wrapping_add(by)),
            ..self
        }
    }

    /// A copy of `packed`, laid out in memory of its own, which must be kept with it.
    pub(crate) fn unpacked(
        packed: &[u8],
        count: usize,
        datatype: &Held<Datatype>,
    ) -> (Self, Vec<u128>) {
        let mut data =
            Self { address: 0, count, datatype: datatype.clone(), len: packed.len(), start: None };
        // The program's operator may copy an element's padding too.
        let (span, extent) = (data.span(), datatype.extent().unsigned_abs());
        let lower = span.start.cast_signed().min(datatype.bounds[0]) & !15;
        let mut memory =
            vec![0u128; (span.end.wrapping_sub(lower.cast_unsigned()) + extent).div_ceil(16)];
        data.address = memory.as_mut_ptr().expose_provenance().wrapping_sub(lower.cast_unsigned());
        data.unpack(0, packed);
        (data, memory)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.address, self.count) == (other.address, other.count)
            && self.datatype.is(&other.datatype)
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    /// What a message of it travels as.
    #[inline(always)]
    pub(crate) fn element(&self) -> ElementType {
        let (datatype, count) = (&*self.datatype, self.count);
        datatype.uniform.unwrap_or_else(move || datatype.signature.summary.times(count).element())
    }

    /// Its bytes, if they lie together. Only one holder at a time may use them.
    #[inline(always)]
    pub(crate) fn bytes<'a>(&self) -> Option<&'a mut [u8]> {
        // SAFETY: see the type's promise.
        self.start.map(|start| unsafe { bytes_at(start, self.len) })
    }

    /// From its lowest byte to its highest.
    pub(crate) fn span(&self) -> Range<usize> {
        let last = self.datatype.extent().wrapping_mul(self.count as isize - 1);
        let [lower, upper] =
            self.datatype.true_bounds.map(|bound| self.address.wrapping_add_signed(bound));
        lower.wrapping_add_signed(last.min(0))..upper.wrapping_add_signed(last.max(0))
    }

    pub(crate) fn walk(&self, from: usize, len: usize, mut visit: impl FnMut(Runs)) {
        assert!(from + len <= self.len, "a piece lies within its message");
        self.datatype.layout.walk(
            self.address.cast_signed(),
            self.datatype.extent(),
            from..from + len,
            &mut visit,
        );
    }

    /// Fills `packed` with its bytes from the one at `from` on.
    pub(crate) fn pack(&self, from: usize, packed: &mut [u8]) {
        let mut rest = packed.as_mut_ptr();
        // SAFETY: see the type's promise. The runs are as long as `packed` in all.
        self.walk(from, packed.len(), |runs| rest = unsafe { copy::<true>(runs, rest) });
    }

    pub(crate) fn unpack(&self, from: usize, packed: &[u8]) {
        let mut rest = packed.as_ptr().cast_mut();
        // SAFETY: the same, and `packed` is only read.
        self.walk(from, packed.len(), |runs| rest = unsafe { copy::<false>(runs, rest) });
    }

    pub(crate) fn packed(&self) -> Vec<u8> {
        if let Some(bytes) = self.bytes() {
            return bytes.to_vec();
        }
        let mut packed = vec![0; self.len];
        self.pack(0, &mut packed);
        packed
    }
}

#[cold]
fn refusal(address: usize, is_null: bool, len: usize) -> Error {
    match address {
        IN_PLACE => Error::new(ERR_BUFFER, "this buffer cannot be MPI_IN_PLACE"),
        _ if is_null => Error::new(ERR_BUFFER, "a buffer is null"),
        _ if len > isize::MAX as usize => {
            Error::new(ERR_COUNT, "a count is too large for any buffer")
        }
        _ => Error::new(ERR_TYPE, "the datatype has not been committed"),
    }
}

/// Copies between `runs` and the bytes at `packed`, and gives the end of those.
///
/// # Safety
///
/// All must be valid.
#[inline(always)]
unsafe fn copy<const PACKS: bool>(runs: Runs, packed: *mut u8) -> *mut u8 {
    let copy_all = |len: usize| {
        for at in 0..runs.count {
            let address = runs.offset.wrapping_add(runs.stride.wrapping_mul(at as isize));
            let (own, packed) = (
                std::ptr::with_exposed_provenance_mut(address.cast_unsigned()),
                packed.wrapping_add(at * len),
            );
            // SAFETY: the caller's.
            unsafe { if PACKS { packed.copy_from(own, len) } else { packed.copy_to(own, len) } }
        }
        packed.wrapping_add(runs.count * len)
    };
    // A constant length is a move of a register.
    match runs.len {
        4 => copy_all(4),
        8 => copy_all(8),
        16 => copy_all(16),
        len => copy_all(len),
    }
}
