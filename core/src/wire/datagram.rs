//! The datagrams of the reliable protocol.
//!
//! Each is a header, for a `Segment` or a `Cast` perhaps a fragment, and but for `Refuse` a MAC. The MAC also
//! covers two words that do not travel, which bind it to one connection and one packet number.

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::codec::{Wire, fields, variants};
use crate::{Cause, Key};

pub(crate) const VERSION: u8 = 1;
pub(crate) const MAC_LEN: usize = 16;
/// No header is longer than a `Segment`'s with a fragment.
pub(crate) const MAX_HEADER: usize = 35;

/// What one end offers. Its layout is the same in every version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) oldest: u8,
    pub(crate) newest: u8,
    /// Stands for its job and rank.
    pub(crate) name: u64,
    /// The longest fragment that it takes, and how many it has room for.
    pub(crate) fragment: u16,
    pub(crate) window: u8,
}

fields!(Terms: oldest, newest, name, fragment, window);

/// What has been received. Numbers travel as their low 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// The highest packet number.
    pub(crate) packet: u32,
    /// All fragments before this one are here.
    pub(crate) next: u32,
    /// Bit i: so is fragment `next + i`.
    pub(crate) later: u64,
    /// The fragments from `next` on that there is room for.
    pub(crate) room: u8,
}

fields!(Receipt: packet, next, later, room);

/// `id` is the dialler's nonce, and names the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Header {
    /// No other rank than the `target` answers it.
    Open {
        id: u64,
        target: u32,
        terms: Terms,
    },
    Accept {
        id: u64,
        nonce: u64,
        terms: Terms,
    },
    /// Answers an `Open`. It has no MAC, since the keys may differ. The [`digest`] of what came tells
    /// another key from a damaged datagram.
    Refuse {
        id: u64,
        cause: Cause,
        digest: u64,
    },
    /// No two have the same packet number. A fragment follows if it has a `sequence` number, and an
    /// empty one ends the stream.
    Segment {
        id: u64,
        packet: u32,
        receipt: Receipt,
        sequence: Option<u32>,
    },
    /// A segment with nothing in it that must be answered all the same.
    Probe {
        id: u64,
        packet: u32,
        receipt: Receipt,
    },
    /// I do not know this connection.
    Reset {
        id: u64,
    },
    /// To everybody: a fragment of a broadcast follows. Here `id` is the root's nonce.
    Cast {
        id: u64,
        index: u64,
    },
}

variants! { Header:
    1 Open { id, target, terms },
    2 Accept { id, nonce, terms },
    3 Refuse { id, cause, digest },
    4 Segment { id, packet, receipt, sequence },
    5 Probe { id, packet, receipt },
    6 Reset { id },
    7 Cast { id, index },
}

/// The words that a MAC covers beside the datagram.
pub(crate) type Binding = [u64; 2];

/// Makes and checks MACs.
#[derive(Clone)]
pub(crate) struct Signet(Hmac<Sha256>);

impl Signet {
    pub(crate) fn new(key: &Key) -> Self {
        Self(key.mac(&[b"datagram"]))
    }

    fn over(&self, binding: Binding, parts: [&[u8]; 2]) -> Hmac<Sha256> {
        let mut mac = self.0.clone();
        binding.iter().for_each(|word| mac.update(&word.to_le_bytes()));
        parts.iter().for_each(|part| mac.update(part));
        mac
    }

    pub(crate) fn sign(&self, binding: Binding, parts: [&[u8]; 2]) -> [u8; MAC_LEN] {
        let mut tag = [0; MAC_LEN];
        tag.copy_from_slice(&self.over(binding, parts).finalize().into_bytes()[..MAC_LEN]);
        tag
    }

    pub(crate) fn holds(&self, binding: Binding, datagram: &[u8]) -> bool {
        let parts = datagram.split_last_chunk::<MAC_LEN>();
        parts.is_some_and(|(signed, tag)| {
            self.over(binding, [signed, &[]]).verify_truncated_left(tag).is_ok()
        })
    }

    /// A number that nobody without the key can foresee. No datagram starts with a zero.
    pub(crate) fn draw(&self, from: Binding, serial: u64) -> u64 {
        let tag = self.sign(from, [&[0], &serial.to_le_bytes()]);
        u64::get(&mut &tag[..]).unwrap_or(0)
    }
}

pub(crate) fn digest(parts: [&[u8]; 2]) -> u64 {
    parts.into_iter().flatten().fold(0, |sum, &byte| crate::vocabulary::mix(sum, byte.into()))
}

/// The number nearest to `near` that has these low bits.
pub(crate) fn widen(low: u32, near: u64) -> u64 {
    near.wrapping_add_signed((low.wrapping_sub(near as u32) as i32).into())
}
