//! Which partitioned send meets which receive.

use std::collections::HashMap;
use std::sync::Mutex;

use super::Comm;
use crate::abi::{ANY_TAG, ERR_TAG, PROC_NULL};
use crate::error::{Result, ensure};
use crate::handle::Held;
use crate::sync::lock;

/// A send meets the receive that has the same peer and tag, and the same place among those in the order made.
#[derive(Default)]
pub(crate) struct Pairings(Mutex<Tags>);

#[derive(Default)]
struct Tags {
    /// How many have been made, by side, peer and tag.
    made: HashMap<(Side, i32, i32), u32>,
    /// The program's tag for each that exists, by side, peer and its tag on the wire.
    live: HashMap<(Side, i32, u32), i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Send,
    Receive,
}

/// A request's hold on its tag among the library's own messages.
pub(crate) struct Pairing(Held<Comm>, (Side, i32, u32));

impl Pairing {
    pub(crate) fn new(comm: &Held<Comm>, side: Side, peer: i32, tag: i32) -> Result<Self> {
        let Tags { made, live } = &mut *lock(&comm.pairings.0);
        let (place, bits) = (made.entry((side, peer, tag)).or_default(), tag as u32);
        // 20 bits of the tag, and 10 of its place and the rest. The tags of `swap` have the top bit clear.
        let key = (
            side,
            peer,
            1 << 31 | bits << 11 | (place.wrapping_add(37 * (bits >> 20)) & 0x3ff) << 1,
        );
        ensure!(
            peer == PROC_NULL || !live.contains_key(&key),
            ERR_TAG,
            "this partitioned request cannot be told from an earlier one with tag {}: free that, or use another tag",
            live[&key]
        );
        *place = place.wrapping_add(1);
        live.insert(key, tag);
        Ok(Self(comm.clone(), key))
    }

    pub(crate) fn tag(&self) -> u32 {
        self.1.2
    }
}

impl Drop for Pairing {
    fn drop(&mut self) {
        lock(&self.0.pairings.0).live.remove(&self.1);
    }
}

impl Pairings {
    /// The program's tag for a message that has come with this one.
    #[cold]
    pub(crate) fn tag(&self, source: i32, tag: u32) -> i32 {
        lock(&self.0).live.get(&(Side::Receive, source, tag)).copied().unwrap_or(ANY_TAG)
    }
}
