//! The datagrams of the reliable protocol.
//!
//! Each is a header, for a `Segment` or a `Cast` perhaps a fragment, and but for `Refuse` a MAC. As in QUIC, each
//! direction of a connection has its own key, and a packet's number is its nonce. What opens or resets a connection
//! is signed with the job's key.

use super::cipher::{Cipher, Nonce, Sealing};
use super::codec::{Wire, converted, fields, variants};
use crate::vocabulary::{Cause, Key, Mac};

pub(crate) const VERSION: u8 = 2;
pub(crate) const MAC_LEN: usize = size_of::<Mac>();
/// No header is longer than a `Segment`'s with a fragment.
pub(crate) const MAX_HEADER: usize = 35;

/// What one end offers. A later version only adds to its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) oldest: u8,
    pub(crate) newest: u8,
    /// Stands for its job and rank.
    pub(crate) name: u64,
    /// The longest fragment that it takes, and how many it has room for.
    pub(crate) fragment: u16,
    pub(crate) window: u8,
    pub(crate) sealing: Sealing,
}

converted!(Sealing as u8: |sealing| sealing.0, |bits| Some(Sealing(bits)));
fields!(Terms: oldest, newest, name, fragment, window, sealing);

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
    /// another key from a damaged datagram. A byte with the newest version follows, from version 2 on.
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

/// What a signature covers though it does not travel. For a `Reset` that is its sender's name, and the [`echo`] of
/// the packet that it answers or else the connection's nonce. For others it is zeros.
pub(crate) type Implied = [u64; 2];

pub(crate) fn echo(mac: &Mac) -> u64 {
    bytemuck::cast::<_, [u64; 2]>(*mac)[0]
}

/// Signs with the job's key.
#[derive(Clone)]
pub(crate) struct Signet(pub(crate) Key);

impl Signet {
    pub(crate) fn sign(&self, implied: Implied, header: &[u8]) -> Mac {
        self.0.mac(&[b"datagram", bytemuck::bytes_of(&implied), header])
    }

    pub(crate) fn holds(&self, implied: Implied, datagram: &[u8]) -> bool {
        let verify = |(header, mac): (_, &Mac)| {
            self.0.verify(&[b"datagram", bytemuck::bytes_of(&implied), header], mac)
        };
        datagram.split_last_chunk().is_some_and(verify)
    }

    /// A number that nobody without the key can foresee.
    pub(crate) fn draw(&self, [first, second]: [u64; 2], serial: u64) -> u64 {
        let mac = self.0.mac(&[b"draw", bytemuck::bytes_of(&[first, second, serial])]);
        u64::get(&mut &mac[..]).unwrap_or(0)
    }

    /// For the dialler's packets and for the other end's, on the connection `id`.
    pub(crate) fn packets(
        &self,
        id: u64,
        nonce: u64,
        [dialler, called]: [Terms; 2],
    ) -> [Packets; 2] {
        [0, 1].map(|direction| {
            let context = [id, nonce, dialler.name, called.name, direction];
            let is_aes = dialler.sealing.shares_aes(called.sealing);
            let cipher = Cipher::new(&self.0, &[b"packet", bytemuck::bytes_of(&context)], is_aes);
            Packets { cipher, is_secret: dialler.sealing.is_needed(called.sealing) }
        })
    }

    /// For the broadcasts of a `job`, which any rank must be able to open.
    pub(crate) fn casts(&self, job: u64, sealing: Sealing) -> Packets {
        let cipher = Cipher::new(&self.0, &[b"cast", &job.to_le_bytes()], false);
        Packets { cipher, is_secret: sealing.is_on() }
    }
}

/// Protects the datagrams of one direction. With sealing off they have a MAC all the same, so that one which is
/// damaged is sent again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packets {
    cipher: Cipher,
    is_secret: bool,
}

impl Packets {
    pub(crate) const NONE: Self = Self { cipher: Cipher::NONE, is_secret: false };

    /// Puts a datagram together in `room`, and returns it with its MAC.
    pub(crate) fn seal<'a>(
        &self,
        nonce: Nonce,
        header: Header,
        fragment: &[u8],
        room: &'a mut [u8],
    ) -> (&'a [u8], Mac) {
        let len = header.encode(room);
        let datagram = &mut room[..len + fragment.len()];
        datagram[len..].copy_from_slice(fragment);
        let (clear, text) =
            datagram.split_at_mut(len + if self.is_secret { 0 } else { fragment.len() });
        let mac = self.cipher.seal(nonce, clear, text);
        (datagram, mac)
    }

    /// What follows the `len` bytes of a datagram's header, if its MAC holds.
    pub(crate) fn open<'a>(
        &self,
        nonce: Nonce,
        datagram: &'a [u8],
        len: usize,
        room: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let (datagram, mac) = datagram.split_last_chunk()?;
        let (header, fragment) = datagram.split_at_checked(len)?;
        let (clear, secret) = if self.is_secret { (header, fragment) } else { (datagram, &[][..]) };
        let text = room.get_mut(..secret.len())?;
        text.copy_from_slice(secret);
        let holds = self.cipher.open(nonce, clear, text, mac);
        holds.then_some(if self.is_secret { text } else { fragment })
    }
}

pub(crate) fn digest(parts: [&[u8]; 2]) -> u64 {
    parts.into_iter().flatten().fold(0, |sum, &byte| crate::vocabulary::mix(sum, byte.into()))
}

/// The number nearest to `near` that has these low bits.
pub(crate) fn widen(low: u32, near: u64) -> u64 {
    near.wrapping_add_signed((low.wrapping_sub(near as u32) as i32).into())
}
