//! The secret that the ranks of a job share.

use core::fmt;

use ascon_hash::{AsconHash256, Digest};
use subtle::ConstantTimeEq;

pub(crate) type Mac = [u8; 16];

/// The secret that admits a rank to a job. As text it is 64 hexadecimal digits.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    /// A key made of `bytes`, which must come from a good source of randomness.
    pub const fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The key that `text` spells, as `convoke keygen` writes it and as editors save it.
    ///
    /// Firmware makes a constant of its key file: `Key::parse(include_str!("job.key")).unwrap()`.
    pub const fn parse(text: &str) -> Option<Self> {
        // That is a byte-order mark.
        let ([0xef, 0xbb, 0xbf, digits @ ..] | digits) = text.as_bytes();
        match const_hex::const_decode_to_array(digits.trim_ascii()) {
            Ok(bytes) => Some(Self(bytes)),
            Err(_) => None,
        }
    }

    /// The secret itself, for handing to a rank. Keep it out of logs and command lines.
    pub const fn reveal(&self) -> &[u8; 32] {
        &self.0
    }

    /// Ascon-Hash256 of the key and the parts, one after another. A sponge cannot be extended as SHA-2 can, so
    /// nobody can compute this without the key. The first part says what it is for.
    pub(crate) fn derive(&self, parts: &[&[u8]]) -> [u8; 32] {
        let mut hash = AsconHash256::new();
        for part in [&self.0[..]].iter().chain(parts) {
            hash.update(part);
        }
        hash.finalize().0
    }

    /// The first half of that.
    pub(crate) fn mac(&self, parts: &[&[u8]]) -> Mac {
        bytemuck::cast::<_, [Mac; 2]>(self.derive(parts))[0]
    }

    /// Whether `mac` is that, in constant time.
    pub(crate) fn verify(&self, parts: &[&[u8]], mac: &[u8]) -> bool {
        self.mac(parts).ct_eq(mac).into()
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
