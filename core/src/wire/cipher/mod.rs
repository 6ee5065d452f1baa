//! Authenticated encryption: Ascon-AEAD128 (NIST SP 800-232), which every rank has, or AES-128-GCM between two
//! whose processors do that themselves.

#[cfg(all(feature = "aes", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod aes;

use ascon_aead::AsconAead128;
use ascon_aead::aead::{AeadInOut, KeyInit};

use crate::vocabulary::{Key, Mac};

/// What an end offers for a connection: any of these bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Sealing(pub(crate) u8);

impl Sealing {
    const ON: u8 = 1;
    /// Nobody else can get at the bytes, as far as this end can tell.
    const PRIVATE: u8 = 2;
    const AES: u8 = 4;

    pub(crate) fn new(is_on: bool) -> Self {
        Self(u8::from(is_on) * Self::ON + u8::from(aes::is_supported()) * Self::AES)
    }

    pub(crate) fn on_path(self, is_private: bool) -> Self {
        Self(self.0 | (u8::from(is_private) * Self::PRIVATE))
    }

    pub(crate) fn is_on(self) -> bool {
        self.0 & Self::ON != 0
    }

    /// One end is enough to insist on it.
    pub(crate) fn is_needed(self, other: Self) -> bool {
        (self.is_on() || other.is_on()) && self.0 & other.0 & Self::PRIVATE == 0
    }

    pub(crate) fn shares_aes(self, other: Self) -> bool {
        self.0 & other.0 & Self::AES != 0
    }
}

/// No two texts may be sealed with one key and one of these. For AES the second word must be 0.
pub(crate) type Nonce = [u64; 2];

/// The key of one direction.
#[derive(Clone, Copy)]
pub(crate) struct Cipher {
    key: [u8; 16],
    is_aes: bool,
}

impl Cipher {
    pub(crate) const NONE: Self = Self { key: [0; _], is_aes: false };

    /// The one that the job's `key` gives for this `context`.
    pub(crate) fn new(key: &Key, context: &[&[u8]], is_aes: bool) -> Self {
        Self { key: key.mac(context), is_aes }
    }

    /// Encrypts `text`, and returns a MAC of that and of what is `clear`.
    pub(crate) fn seal(&self, nonce: Nonce, clear: &[u8], text: &mut [u8]) -> Mac {
        if aes::IS_BUILT && self.is_aes {
            return aes::seal(&self.key, nonce[0], clear, text);
        }
        let (ascon, nonce) = self.ascon(nonce);
        // It fails only for more bytes than there are addresses.
        ascon.encrypt_inout_detached(&nonce, clear, text.into()).unwrap_or_default().0
    }

    /// Decrypts `text`, and returns whether the MAC holds. If not, nothing of it is left to read.
    pub(crate) fn open(&self, nonce: Nonce, clear: &[u8], text: &mut [u8], mac: &Mac) -> bool {
        if aes::IS_BUILT && self.is_aes {
            return aes::open(&self.key, nonce[0], clear, text, mac);
        }
        let (ascon, nonce) = self.ascon(nonce);
        ascon.decrypt_inout_detached(&nonce, clear, text.into(), mac.into()).is_ok()
    }

    fn ascon(&self, nonce: Nonce) -> (AsconAead128, ascon_aead::AsconAead128Nonce) {
        (AsconAead128::new((&self.key).into()), bytemuck::cast::<_, [u8; 16]>(nonce).into())
    }
}

impl core::fmt::Debug for Cipher {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("Cipher(..)")
    }
}

#[cfg(not(all(feature = "aes", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod aes {
    use super::Mac;

    pub(super) const IS_BUILT: bool = false;

    pub(super) fn is_supported() -> bool {
        false
    }

    pub(super) fn seal(_: &[u8; 16], _: u64, _: &[u8], _: &mut [u8]) -> Mac {
        unreachable!("it is never offered")
    }

    pub(super) fn open(_: &[u8; 16], _: u64, _: &[u8], _: &mut [u8], _: &Mac) -> bool {
        unreachable!("it is never offered")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_opens_only_as_it_was_sealed() {
        for is_aes in [false, aes::is_supported()] {
            let cipher = |context: &[u8]| Cipher::new(&Key::new([7; 32]), &[context], is_aes);
            let (ours, mut sealed) = (cipher(b"a"), *b"attack at dawn");
            let mac = ours.seal([1, 0], b"head", &mut sealed);
            let open = |cipher: Cipher, number, clear: &[u8], mut text: [u8; 14]| {
                (cipher.open([number, 0], clear, &mut text, &mac), text)
            };
            assert_eq!(open(ours, 1, b"head", sealed), (true, *b"attack at dawn"));
            let refused = [
                open(cipher(b"b"), 1, b"head", sealed),
                open(ours, 2, b"head", sealed),
                open(ours, 1 + (1 << 20), b"head", sealed),
                open(ours, 1, b"hear", sealed),
                open(ours, 1, b"head", *b"attack at dawn"),
            ];
            assert_eq!(refused, [(false, [0; 14]); 5]);
        }
    }

    #[test]
    fn only_both_ends_together_can_do_without() {
        let [on, off] = [true, false].map(Sealing::new);
        assert!(on.is_needed(on) && on.is_needed(off) && off.is_needed(on) && !off.is_needed(off));
        assert!(on.on_path(true).is_needed(on) && on.is_needed(on.on_path(true)));
        assert!(!on.on_path(true).is_needed(on.on_path(true)));
    }
}
