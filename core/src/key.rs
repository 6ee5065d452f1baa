//! The secret that the ranks of a job share.

use core::fmt;
use core::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Error;

/// The secret that admits a rank to a job. As text it is 64 hexadecimal digits.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    /// A key made of `bytes`, which must come from a good source of randomness.
    pub const fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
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

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.trim(), &mut bytes)
            .map_err(|_| Error::Usage("a key is 64 hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
