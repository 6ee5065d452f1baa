//! Serde values: a digest of the value's *shape*, and then its postcard encoding.
//!
//! postcard says nothing of types, so the bytes of one often make a valid value of another. The shape is the calls that
//! serde makes to write a value, and those that it makes to read one must come to the same. Whatever cannot change a
//! value's meaning is left out: names, whether text is borrowed, and how fields are grouped.

mod reading;
#[cfg(test)]
mod tests;
mod writing;

use core::cell::Cell;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::reading::Reading;

/// The numbers go into the digest, and so are part of the wire.
#[derive(Clone, Copy)]
enum Call {
    Bool = 1,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    Text,
    /// An `End` follows each of these. Bytes are a list of `U8`, and a map is a list of keys with their values.
    Option,
    Enum,
    List,
    End,
}

struct Digest(Cell<u32>);

const START: u32 = 0x811c_9dc5;

const fn step(digest: u32, number: u32) -> u32 {
    (digest ^ number).wrapping_mul(0x0100_0193).rotate_left(13)
}

impl Digest {
    #[inline]
    fn note(&self, call: Call) {
        self.0.set(step(self.0.get(), call as u32));
    }

    #[inline]
    fn enclose<T>(&self, call: Call, inner: impl FnOnce() -> T) -> T {
        self.note(call);
        (inner(), self.note(Call::End)).0
    }

    #[inline]
    fn list(&self) -> List<'_> {
        self.note(Call::List);
        let outer = self.0.replace(START);
        List { digest: self, outer, previous: step(START, Call::U8 as u32), index: 0 }
    }
}

/// Each element has a digest of its own, which counts only where it differs from the one before. So bytes need no loop.
struct List<'d> {
    digest: &'d Digest,
    outer: u32,
    previous: u32,
    index: u32,
}

impl List<'_> {
    #[inline]
    fn end_element(&mut self) {
        let own = self.digest.0.replace(START);
        if own != self.previous {
            (self.outer, self.previous) = (step(step(self.outer, own), self.index), own);
        }
        self.index = self.index.wrapping_add(1);
    }

    #[inline]
    fn finish(&self) {
        self.digest.0.set(step(self.outer, Call::End as u32));
    }
}

/// The digest of a value's shape.
pub(crate) fn shape<T: Serialize + ?Sized>(value: &T) -> postcard::Result<u32> {
    let digest = Digest(Cell::new(START));
    value.serialize(&digest).map(|()| digest.0.get())
}

/// The value that all of `bytes` encode, with no digest before them, and the digest of its shape.
pub(crate) fn read<T: DeserializeOwned>(bytes: &[u8]) -> postcard::Result<(T, u32)> {
    let (mut input, digest) = (postcard::Deserializer::from_bytes(bytes), Digest(Cell::new(START)));
    let value = T::deserialize(Reading(&mut input, &digest))?;
    match input.finalize()? {
        [] => Ok((value, digest.0.get())),
        _ => Err(postcard::Error::DeserializeBadEncoding),
    }
}

/// What postcard is to encode for `value`.
pub fn with_shape<T: Serialize + ?Sized>(value: &T) -> postcard::Result<([u8; 4], &T)> {
    Ok((shape(value)?.to_le_bytes(), value))
}

/// The converse, if the sender's value had the shape of a `T`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (sent, encoding) = bytes.split_first_chunk()?;
    let (value, shape) = read(encoding).ok()?;
    (shape.to_le_bytes() == *sent).then_some(value)
}
