//! AES-128-GCM by the processor's instructions.
//!
//! An expanded key takes most of a kilobyte, and longer to make than a short message takes to seal. So each thread
//! keeps those that it has used.

use std::boxed::Box;
use std::cell::RefCell;
use std::collections::BTreeMap;

use graviola::aead::AesGcm;

use crate::vocabulary::{Key, Mac};

pub(super) const IS_BUILT: bool = true;

/// Each 2²⁰ texts have a key of their own, which keeps far within the limits that RFC 8446 gives for one.
const EPOCH_BITS: u32 = 20;
/// A thread that has this many keys forgets them all.
const MOST_KEYS: usize = 4096;

std::thread_local! {
    static KEYS: RefCell<BTreeMap<(u128, u64), Box<AesGcm>>> = const { RefCell::new(BTreeMap::new()) };
}

/// These are what graviola asks for. Without one it would panic.
#[cfg(target_arch = "x86_64")]
pub(super) fn is_supported() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("aes") && has!("pclmulqdq") && has!("avx2") && has!("bmi1") && has!("bmi2") && has!("adx")
}

#[cfg(target_arch = "aarch64")]
pub(super) fn is_supported() -> bool {
    use std::arch::is_aarch64_feature_detected as has;
    has!("neon") && has!("aes") && has!("pmull") && has!("sha2")
}

fn with_key<R>(key: &[u8; 16], number: u64, mut act: impl FnMut(&AesGcm, &[u8; 12]) -> R) -> R {
    let (epoch, mut nonce) = (number >> EPOCH_BITS, [0; 12]);
    nonce[..8].copy_from_slice(&number.to_le_bytes());
    let expand = || {
        let key = Key::new(bytemuck::cast([*key, [0; 16]]));
        Box::new(AesGcm::new(&key.mac(&[b"epoch", &epoch.to_le_bytes()])))
    };
    let with_kept = |keys: &RefCell<BTreeMap<_, Box<AesGcm>>>| {
        let mut keys = keys.borrow_mut();
        if keys.len() >= MOST_KEYS {
            keys.clear();
        }
        act(keys.entry((u128::from_le_bytes(*key), epoch)).or_insert_with(expand), &nonce)
    };
    // A thread that is ending may have dropped them.
    KEYS.try_with(with_kept).unwrap_or_else(|_| act(&expand(), &nonce))
}

pub(super) fn seal(key: &[u8; 16], number: u64, clear: &[u8], text: &mut [u8]) -> Mac {
    let mut mac = Mac::default();
    with_key(key, number, |aes, nonce| aes.encrypt(nonce, clear, text, &mut mac));
    mac
}

pub(super) fn open(key: &[u8; 16], number: u64, clear: &[u8], text: &mut [u8], mac: &Mac) -> bool {
    with_key(key, number, |aes, nonce| aes.decrypt(nonce, clear, text, mac).is_ok())
}
