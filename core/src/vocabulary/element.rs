//! The types that slices can be made of.

use core::fmt;

use bytemuck::{Pod, Zeroable};

use crate::vocabulary::HOSTED;
use crate::vocabulary::operator::Operand;

/// A type whose slices travel as they lie in memory.
///
/// Integers, floats, [`Located`] values and arrays of elements are elements. `usize` and `isize`
/// travel as the integer of their width. So between a 64-bit PC and a 32-bit board they are refused
/// like any two types that differ: use a fixed width there.
///
/// For a struct of your own, derive [`bytemuck::Pod`] and give it a number:
///
/// ```
/// use convoke_core::{Element, ElementType};
///
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Particle { position: [f32; 3], mass: f32 }
///
/// impl Element for Particle {
///     const TYPE: ElementType = ElementType::custom::<Self>(0);
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a slice of `{Self}` cannot be sent as it is",
    note = "`bool` and `char` have invalid bits: convert to a `u8` or `u32`",
    note = "a `String`, a `Vec` or any other serde value goes by `send_value` and `recv_value`",
    note = "for a plain struct of your own, derive `bytemuck::Pod` and implement `Element`"
)]
pub trait Element: Pod {
    /// What messages say about this type, so that a receiver can refuse another.
    const TYPE: ElementType;

    /// The bytes of the numbers that it is made of, if built-in operators take them.
    #[doc(hidden)]
    const GRAIN: u8 = 1;

    /// Combines `from` into `into` by the built-in operator with this code, and returns whether that takes
    /// this type. They hold whole numbers, but of an array that is too long for a message only a part.
    #[doc(hidden)]
    fn combined(_operator: u8, _into: &mut [u8], _from: &[u8]) -> bool {
        false
    }
}

#[inline]
fn combine_numbers<T: Pod + Operand>(operator: u8, into: &mut [u8], from: &[u8]) -> bool {
    let (width, read) = (size_of::<T>(), bytemuck::pod_read_unaligned);
    into.chunks_exact_mut(width).zip(from.chunks_exact(width)).all(|(into, from)| {
        let result = T::by_code(operator, read(into), read(from));
        result.map(|result| into.copy_from_slice(bytemuck::bytes_of(&result))).is_some()
    })
}

/// The elements in a scratch block, which is aligned for them unless it is empty.
pub(crate) fn elements<T: Element>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

pub(crate) fn elements_mut<T: Element>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

/// The name and size of an [`Element`], as they travel with a message.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct ElementType(pub(crate) u32);

const LOCATED: u8 = 0x40;
const CUSTOM: u8 = 0x80;
/// Bytes that an MPI datatype has packed from several kinds of number. In place of a size it has their hash.
pub(crate) const MIXED: u8 = 0x3e;

impl ElementType {
    /// The bytes of a serde value.
    pub(crate) const VALUE: Self = Self::new::<u8>(0x3f);

    /// The type of your own struct `T`, told from your others by a `number` below 128.
    pub const fn custom<T: Pod>(number: u8) -> Self {
        assert!(number < CUSTOM, "a custom element's number must be below 128");
        Self::new::<T>(CUSTOM | number)
    }

    const fn new<T>(code: u8) -> Self {
        let size = size_of::<T>();
        assert!(
            size > 0 && size < 1 << 24,
            "an element must take at least a byte, and under 16 MiB"
        );
        assert!(align_of::<T>() <= align_of::<u128>(), "an element is aligned like u128 at most");
        Self((size as u32) << 8 | code as u32)
    }

    const fn code(self) -> u8 {
        self.0 as u8
    }

    /// Whether it is a float, or an array of them.
    pub(crate) const fn is_of_floats(self) -> bool {
        self.code() == f32::TYPE.code() || self.code() == f64::TYPE.code()
    }

    /// The bytes that one element takes.
    pub const fn size(self) -> usize {
        if HOSTED && self.code() == MIXED { 1 } else { (self.0 >> 8) as usize }
    }

    /// What a [`TypeCheck`](super::TypeCheck) with this code stands for.
    pub(crate) fn remarked(code: u8) -> Self {
        Self(number(code).map_or(u32::from(code) << 8 | u32::from(MIXED), |(_, size)| {
            (size as u32) << 8 | u32::from(code)
        }))
    }
}

macro_rules! element {
    ($number:ident, $code:expr) => {
        element!($number => $code);
        element!(Located<$number> => LOCATED | $code);
    };
    ($element:ty => $code:expr) => {
        impl Element for $element {
            const TYPE: ElementType = ElementType::new::<Self>($code);
            const GRAIN: u8 = size_of::<Self>() as u8;

            #[inline]
            fn combined(operator: u8, into: &mut [u8], from: &[u8]) -> bool {
                combine_numbers::<Self>(operator, into, from)
            }
        }
    };
}

macro_rules! numbers {
    ($($code:literal $number:ident)*) => {
        $(element!($number, $code);)*

        /// The name and size of the number with this code.
        fn number(code: u8) -> Option<(&'static str, usize)> {
            match code {
                $($code => Some((stringify!($number), size_of::<$number>())),)*
                // Only a rank of MPI's sends these.
                13..=17 if HOSTED => Some(FOREIGN[code as usize - 13]),
                _ => None,
            }
        }
    };
}

const FOREIGN: [(&str, usize); 5] =
    [("f16", 2), ("bfloat16", 2), ("long double", 16), ("f128", 16), ("bool", 1)];

numbers!(1 u8 2 u16 3 u32 4 u64 5 u128 6 i8 7 i16 8 i32 9 i64 10 i128 11 f32 12 f64);

// Each code after that of a byte is for twice the width.
element!(usize, u8::TYPE.code() + size_of::<usize>().ilog2() as u8);
element!(isize, i8::TYPE.code() + size_of::<isize>().ilog2() as u8);

impl<T: Element, const N: usize> Element for [T; N] {
    const TYPE: ElementType = ElementType::new::<Self>(T::TYPE.code());
    const GRAIN: u8 = T::GRAIN;

    #[inline]
    fn combined(operator: u8, into: &mut [u8], from: &[u8]) -> bool {
        T::combined(operator, into, from)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (code, size) = (self.code(), self.size());
        if *self == Self::VALUE {
            return f.write_str("a serde value");
        } else if HOSTED && code == MIXED {
            return f.write_str(if self.0 >> 8 == 0 { "byte" } else { "byte of mixed types" });
        }
        let Some((name, width)) = number(code & !LOCATED) else {
            return write!(f, "custom type {} ({size} bytes)", code & !CUSTOM);
        };
        let (open, close, width) = match code & LOCATED {
            0 => ("", "", width),
            _ => ("Located<", ">", width + size_of::<u32>()),
        };
        match size / width {
            1 => write!(f, "{open}{name}{close}"),
            len => write!(f, "[{open}{name}{close}; {len}]"),
        }
    }
}

impl fmt::Debug for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for ElementType {
    fn format(&self, f: defmt::Formatter<'_>) {
        match number(self.code() & !LOCATED) {
            Some((name, _)) => defmt::write!(f, "{=usize} bytes of {=str}", self.size(), name),
            None if *self == Self::VALUE => defmt::write!(f, "a serde value"),
            None => defmt::write!(f, "custom type {=u8}", self.code() & !CUSTOM),
        }
    }
}

/// A number with an index that says where it came from, for [`MinLoc`](crate::MinLoc) and
/// [`MaxLoc`](crate::MaxLoc).
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Located<T> {
    value: T,
    index: u32,
}

#[cfg(feature = "defmt")]
impl<T: Copy + defmt::Format> defmt::Format for Located<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{} at {=u32}", self.value(), self.index());
    }
}

impl<T: Copy> Located<T> {
    /// `value`, found at `index`: a rank, or a position in your data.
    pub const fn new(value: T, index: u32) -> Self {
        Self { value, index }
    }

    /// The number.
    pub const fn value(self) -> T {
        self.value
    }

    /// Where it came from.
    pub const fn index(self) -> u32 {
        self.index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_are_named_as_in_rust() {
        assert_eq!(f64::TYPE.to_string(), "f64");
        assert_eq!(<[i16; 3]>::TYPE.to_string(), "[i16; 3]");
        assert_eq!(Located::<f32>::TYPE.to_string(), "Located<f32>");
        assert_eq!(<[Located<u8>; 2]>::TYPE.to_string(), "[Located<u8>; 2]");
        assert_eq!(ElementType::custom::<[u8; 6]>(65).to_string(), "custom type 65 (6 bytes)");
    }

    #[test]
    fn sizes_travel_as_the_integer_of_their_width() {
        let bits = usize::BITS;
        assert_eq!(usize::TYPE.to_string(), format!("u{bits}"));
        assert_eq!(<[isize; 2]>::TYPE.to_string(), format!("[i{bits}; 2]"));
        assert_eq!(Located::<usize>::TYPE.to_string(), format!("Located<u{bits}>"));
    }
}
