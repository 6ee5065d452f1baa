//! Reading and writing fixed-width fields.

use bytemuck::checked::try_cast;

use crate::vocabulary::{Call, Cause, Context, Rank};

/// Why bytes could not be read as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    /// More bytes are needed.
    Short,
    /// No further bytes can make them valid.
    Garbled,
}

/// A value with a place in the protocol. Both directions advance the slice past it.
pub(crate) trait Wire: Sized {
    /// The caller has made sure that there is room.
    fn put(&self, out: &mut &mut [u8]);

    fn get(input: &mut &[u8]) -> Result<Self, Unreadable>;

    /// Writes the value at the start of `out`, and returns its length.
    #[inline(always)]
    fn encode(&self, mut out: &mut [u8]) -> usize {
        let room = out.len();
        self.put(&mut out);
        room - out.len()
    }

    /// Reads the value at the start of `input`, and returns it with its length.
    #[inline]
    fn decode(mut input: &[u8]) -> Result<(Self, usize), Unreadable> {
        let len = input.len();
        Ok((Self::get(&mut input)?, len - input.len()))
    }
}

#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline(always))]
fn put_bytes(bytes: &[u8], out: &mut &mut [u8]) {
    let (field, rest) = core::mem::take(out).split_at_mut(bytes.len());
    field.copy_from_slice(bytes);
    *out = rest;
}

impl<const N: usize> Wire for [u8; N] {
    #[inline(always)]
    fn put(&self, out: &mut &mut [u8]) {
        put_bytes(self, out);
    }

    #[inline(always)]
    fn get(input: &mut &[u8]) -> Result<Self, Unreadable> {
        let (field, rest) = input.split_first_chunk().ok_or(Unreadable::Short)?;
        *input = rest;
        Ok(*field)
    }
}

/// Lets a type travel as another: `converted!(Type as Form: to_form, from_form)`.
macro_rules! converted {
    ($type:ty as $form:ty: $to:expr, $from:expr) => {
        impl $crate::wire::codec::Wire for $type {
            #[inline(always)]
            fn put(&self, out: &mut &mut [u8]) {
                let to: fn($type) -> $form = $to;
                $crate::wire::codec::Wire::put(&to(*self), out);
            }

            #[inline(always)]
            fn get(input: &mut &[u8]) -> Result<Self, $crate::wire::codec::Unreadable> {
                let from: fn($form) -> Option<$type> = $from;
                from($crate::wire::codec::Wire::get(input)?)
                    .ok_or($crate::wire::codec::Unreadable::Garbled)
            }
        }
    };
}

/// Lets a struct travel as its fields, in the order given.
macro_rules! fields {
    ($type:ty: $($field:ident),*) => {
        impl $crate::wire::codec::Wire for $type {
            #[inline(always)]
            fn put(&self, out: &mut &mut [u8]) {
                $($crate::wire::codec::Wire::put(&self.$field, out);)*
            }

            #[inline(always)]
            fn get(input: &mut &[u8]) -> Result<Self, $crate::wire::codec::Unreadable> {
                Ok(Self { $($field: $crate::wire::codec::Wire::get(input)?),* })
            }
        }
    };
}

/// Lets an enum travel as a code byte and then the variant's fields.
macro_rules! variants {
    ($type:ty: $($code:literal $variant:ident $({ $($field:ident),* })?),* $(,)?) => {
        impl $crate::wire::codec::Wire for $type {
            #[inline(always)]
            fn put(&self, out: &mut &mut [u8]) {
                match self {$(
                    Self::$variant $({ $($field),* })? => {
                        <u8 as $crate::wire::codec::Wire>::put(&$code, out);
                        $($($crate::wire::codec::Wire::put($field, out);)*)?
                    }
                )*}
            }

            #[inline(always)]
            fn get(input: &mut &[u8]) -> Result<Self, $crate::wire::codec::Unreadable> {
                match <u8 as $crate::wire::codec::Wire>::get(input)? {
                    $($code => Ok(Self::$variant $({
                        $($field: $crate::wire::codec::Wire::get(input)?),*
                    })?),)*
                    _ => Err($crate::wire::codec::Unreadable::Garbled),
                }
            }
        }
    };
}

pub(crate) use {converted, fields, variants};

converted!(u8 as [u8; 1]: u8::to_le_bytes, |bytes| Some(u8::from_le_bytes(bytes)));
converted!(u16 as [u8; 2]: u16::to_le_bytes, |bytes| Some(u16::from_le_bytes(bytes)));
converted!(u32 as [u8; 4]: u32::to_le_bytes, |bytes| Some(u32::from_le_bytes(bytes)));
converted!(u64 as [u8; 8]: u64::to_le_bytes, |bytes| Some(u64::from_le_bytes(bytes)));
converted!(bool as u8: u8::from, |byte| (byte < 2).then_some(byte == 1));
converted!(Rank as u32: |rank| rank.0, |number| Some(Rank(number)));
converted!(Context as u32: |context| context.0, |number| Some(Context(number)));
converted!(Cause as u8: |cause| cause as u8, |byte| try_cast(byte).ok());
converted!(Call as [u8; 16]: bytemuck::cast, |bytes| try_cast(bytes).ok());

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut &mut [u8]) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    #[inline(always)]
    fn get(input: &mut &[u8]) -> Result<Self, Unreadable> {
        bool::get(input)?.then(|| T::get(input)).transpose()
    }
}
