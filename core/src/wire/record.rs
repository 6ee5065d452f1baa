//! The records in which a sealed stream travels: a length, a check of that, a MAC, and so many encrypted bytes.
//!
//! As in TLS 1.3, each direction has its own key, and a record's nonce is its number, which does not travel. So
//! one that is altered, replayed, reordered or left out does not open. The check is against waiting long for the
//! end of a record whose length is damaged.

use super::cipher::Cipher;
use crate::vocabulary::{Cause, Mac};

const LENGTH: usize = 3;
/// What stands before a record's text.
pub(crate) const OVERHEAD: usize = LENGTH + size_of::<Mac>();
pub(crate) const LONGEST: usize = u16::MAX as usize;

/// So that AES changes its key early in every connection, and a fault in that could not stay hidden.
const FIRST: u64 = u32::MAX as u64 - 1;

/// One direction of a sealed stream, at either end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Records {
    cipher: Cipher,
    /// How many have passed.
    count: u64,
}

fn length(len: usize) -> [u8; LENGTH] {
    let [low, high] = (len as u16).to_le_bytes();
    [low, high, !(low ^ high)]
}

impl Records {
    pub(crate) const NONE: Self = Self::new(Cipher::NONE);

    pub(crate) const fn new(cipher: Cipher) -> Self {
        Self { cipher, count: 0 }
    }

    /// Makes a record of a text, and of the [`OVERHEAD`] bytes before it.
    pub(crate) fn seal(&mut self, record: &mut [u8]) {
        let Some((header, text)) = record.split_first_chunk_mut::<OVERHEAD>() else { return };
        header[..LENGTH].copy_from_slice(&length(text.len()));
        header[LENGTH..].copy_from_slice(&self.cipher.seal([FIRST + self.count, 0], &[], text));
        self.count += 1;
    }

    /// Opens the record at the start of `bytes` in place, if it is whole. Returns where its text ends.
    pub(crate) fn open(&mut self, bytes: &mut [u8]) -> Result<Option<usize>, Cause> {
        let Some((&mut [low, high, check, ref mac @ ..], rest)) =
            bytes.split_first_chunk_mut::<OVERHEAD>()
        else {
            return Ok(None);
        };
        let len = usize::from(u16::from_le_bytes([low, high]));
        match rest.get_mut(..len) {
            _ if check != length(len)[2] => Err(Cause::Altered),
            None => Ok(None),
            Some(text) => {
                let holds = self.cipher.open([FIRST + self.count, 0], &[], text, mac);
                self.count += u64::from(holds);
                if holds { Ok(Some(OVERHEAD + len)) } else { Err(Cause::Altered) }
            }
        }
    }
}
