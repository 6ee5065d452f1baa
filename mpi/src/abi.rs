//! What differs between the two binary interfaces: constants, handles and the status.

use bytemuck::{Pod, Zeroable};

pub(crate) use self::constants::*;

#[allow(dead_code, reason = "they are all of the table's")]
mod constants {
    use super::Handle;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

pub(crate) const IS_STANDARD: bool = cfg!(feature = "standard-abi");

#[cfg(feature = "standard-abi")]
type Word = usize;
#[cfg(not(feature = "standard-abi"))]
type Word = u32;

/// Under either interface, all that are valid fit in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(Word);

impl Handle {
    pub(crate) const fn of(bits: u32) -> Self {
        Self(bits as Word)
    }

    /// Those of one that is too long are 0, which names nothing.
    #[inline]
    #[allow(clippy::useless_conversion, reason = "under one interface it is not")]
    pub(crate) fn bits(self) -> u32 {
        self.0.try_into().unwrap_or(0)
    }
}

/// MPICH's is a pointer too.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct FileHandle(pub(crate) usize);

impl From<FileHandle> for Handle {
    fn from(FileHandle(bits): FileHandle) -> Self {
        Self::of(bits.try_into().unwrap_or(1))
    }
}

impl From<Handle> for FileHandle {
    fn from(handle: Handle) -> Self {
        Self(handle.bits() as usize)
    }
}

#[cfg(feature = "standard-abi")]
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Status {
    pub(crate) source: i32,
    pub(crate) tag: i32,
    pub(crate) error: i32,
    low: u32,
    high: u32,
    unused: [u32; 3],
}

#[cfg(not(feature = "standard-abi"))]
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Status {
    low: u32,
    high: u32,
    pub(crate) source: i32,
    pub(crate) tag: i32,
    pub(crate) error: i32,
}

/// The lowest bit of the high word says whether it was cancelled.
impl Status {
    pub(crate) fn bytes(&self) -> u64 {
        u64::from(self.high >> 1) << 32 | u64::from(self.low)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.high & 1 == 1
    }

    #[inline]
    pub(crate) fn set(&mut self, bytes: u64, is_cancelled: bool) {
        (self.low, self.high) =
            (bytes as u32, ((bytes >> 32) as u32) << 1 | u32::from(is_cancelled));
    }
}

/// In MPICH's interface these are variables, which point anywhere that no array does.
#[cfg(not(feature = "standard-abi"))]
mod variables {
    pub(crate) const UNWEIGHTED: usize = 10;
    pub(crate) const WEIGHTS_EMPTY: usize = 11;
}

#[cfg(not(feature = "standard-abi"))]
pub(crate) use self::variables::*;
