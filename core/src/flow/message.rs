//! The bytes between a conductor and its workers.
//!
//! A message is any number of records, then a label in postcard's encoding, then that label's length in a byte. The
//! label comes last since it tells how long the work took. A record is a `u32`, four times the length of its item plus the
//! output by which that has left, and then the item.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::buffer::{encode, put};
use super::problem::Fault;
use super::{Buffer, Problem};
use crate::vocabulary::mix;
use crate::wire::value::{decode, with_shape};

/// The most stages on one trip.
pub(super) const HOPS: usize = 8;
/// A batch is closed once it is this long.
pub(super) const BATCH_BYTES: usize = 64 << 10;
/// In place of an output: nothing has come of the item.
pub(super) const DROPPED: usize = 2;
/// Or: a flat map makes more of it than a bundle holds.
pub(super) const LONG: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TripId {
    /// Its place in the conductor's tables.
    pub(super) slot: u32,
    pub(super) serial: u32,
}

/// The label of items on their way to a stage.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) trip: TripId,
    /// Each rank and its stage. The last one's results go to the conductor.
    pub(super) route: heapless::Vec<(u32, u8), HOPS>,
    pub(super) hop: u8,
    /// How many items a source may make, or a piece may have.
    pub(super) wanted: u32,
    pub(super) task: Task,
}

/// What a stage is to do. All but the first are for a flat map, and the last three ask it for a piece.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Hash))]
pub(super) enum Task {
    /// One record for each item.
    #[default]
    Each,
    /// The same, of which each is a bundle of about so many bytes at most.
    Bundle {
        room: u32,
    },
    /// Of this long item, after those that have been given.
    Begin(Progress),
    Resume,
    End,
}

impl Task {
    pub(super) fn is_piece(self) -> bool {
        !matches!(self, Self::Each | Self::Bundle { .. })
    }
}

/// The items that have come of a long one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Hash))]
pub(super) struct Progress {
    pub(super) count: u64,
    pub(super) digest: u64,
}

impl Progress {
    pub(super) fn add(&mut self, item: &[u8]) {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        self.digest = item.chunks(8).map(word).fold(self.digest, mix);
        self.count += 1;
    }
}

/// The label of what a worker tells the conductor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Note {
    Hello {
        graph_hash: u32,
        able: u32,
        has_large_buffers: bool,
        host: u32,
    },
    Done(Done),
    /// Its link to that rank has broken, perhaps with items on it.
    Parted(u32),
    Failed(Fault),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Done {
    pub(super) trip: TripId,
    pub(super) hop: u8,
    /// The records that it has made, and their bytes.
    pub(super) count: u32,
    pub(super) bytes: u32,
    /// Nanoseconds in the stage's code, and before that in handing the previous trip on.
    pub(super) busy: u64,
    pub(super) blocked: u64,
    /// A source has no more, or this piece is the last.
    pub(super) has_ended: bool,
}

pub(super) const HEADER: usize = size_of::<u32>();

#[inline]
fn header(len: usize, port: usize) -> [u8; HEADER] {
    ((len << 2 | port) as u32).to_le_bytes()
}

/// Returns where its contents start.
#[inline]
pub(super) fn open_record(to: &mut impl Buffer) -> Result<usize, Problem> {
    put(to, &[0; HEADER]).map(|()| to.len())
}

#[inline]
pub(super) fn close_record(to: &mut impl Buffer, start: usize, port: usize) {
    let header = header(to.len() - start, port);
    to[start - HEADER..start].copy_from_slice(&header);
}

#[inline]
pub(super) fn read_item<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    decode(bytes).ok_or(Problem::Unreadable)
}

/// A pair is its left item's record, and then its right item.
pub(super) fn halves(pair: &[u8]) -> Result<(&[u8], &[u8]), Problem> {
    let (_, left) = records(pair).next().ok_or(Problem::OtherFlow)??;
    Ok((left, &pair[HEADER + left.len()..]))
}

#[inline]
pub(super) fn write_item(
    to: &mut impl Buffer,
    port: usize,
    item: &impl Serialize,
) -> Result<(), Problem> {
    let start = open_record(to)?;
    encode(to, &with_shape(item).or(Err(Problem::Unencodable))?)?;
    close_record(to, start, port);
    Ok(())
}

#[inline]
pub(super) fn write_encoded(to: &mut impl Buffer, item: &[u8]) -> Result<(), Problem> {
    put(to, &header(item.len(), 0))?;
    put(to, item)
}

#[inline]
pub(super) fn write_dropped(to: &mut impl Buffer) -> Result<(), Problem> {
    put(to, &header(0, DROPPED))
}

/// The bytes of the items alone, in so many records.
pub(super) fn payload(count: u32, bytes: u32) -> u64 {
    u64::from(bytes).saturating_sub(u64::from(count) * HEADER as u64)
}

/// Each output and item.
pub(super) fn records(mut bytes: &[u8]) -> impl Iterator<Item = Result<(usize, &[u8]), Problem>> {
    core::iter::from_fn(move || {
        let all = Some(core::mem::take(&mut bytes)).filter(|all| !all.is_empty())?;
        let record = all.split_first_chunk().and_then(|(header, rest)| {
            let header = u32::from_le_bytes(*header) as usize;
            let item;
            (item, bytes) = rest.split_at_checked(header >> 2)?;
            Some((header & 3, item))
        });
        Some(record.ok_or(Problem::OtherFlow))
    })
}

pub(super) fn label(message: &mut impl Buffer, label: &impl Serialize) -> Result<(), Problem> {
    let start = message.len();
    encode(message, label)?;
    let len = (message.len() - start) as u8;
    put(message, &[len])
}

/// The records and the label.
pub(super) fn open<L: DeserializeOwned>(message: &[u8]) -> Result<(&[u8], L), Problem> {
    let open = || {
        let (&len, rest) = message.split_last()?;
        let (records, label) = rest.split_at(rest.len().checked_sub(len.into())?);
        Some((records, postcard::from_bytes(label).ok()?))
    };
    open().ok_or(Problem::OtherFlow)
}
