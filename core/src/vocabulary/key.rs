//! The secret that the ranks of a job share.

use core::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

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

    /// HMAC-SHA256 of the parts, one after another.
    pub(crate) fn mac(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        // HMAC pads a key to one block with zeros. Doing so here avoids a fallible call.
        let mut block = [0; 64];
        block[..32].copy_from_slice(&self.0);
        let mut mac = Hmac::new(&block.into());
        for part in parts {
            mac.update(part);
        }
        mac
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
