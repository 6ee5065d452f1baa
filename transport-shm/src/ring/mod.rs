//! A byte stream in each direction between two sides, with no lock.
//!
//! A direction has a ring of *cells*, each two cache lines with a stamp, and a ring of *bulk* bytes. A
//! short write lies in its cell, so the reader gets the news and the bytes at once. A
//! longer one goes to the bulk in pieces, with a cell for each, so that both sides copy at once.
//! The stamp has a bit that flips with each lap, and nobody clears anything.
//!
//! The reader tells how far it has got only after each eighth of a ring, and the writer looks only
//! when it runs short. So a side that waits for room is sure of seven eighths.
//!
//! A side that would sleep raises a flag, and then looks for news. A side that has made news then
//! looks for the flag. With a fence in the middle of each, one of the two sees the other. Only the
//! sleeper pays for those: see [`Memory::fence`].

mod in_place;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

pub(crate) use self::in_place::InPlace;
use crate::copying::LINE;

const STAMP: usize = 4;
/// Processors fetch lines in pairs.
const CELL: usize = 2 * LINE;
const INLINE: usize = CELL - STAMP;
/// Long enough for a copy to reach its full speed, and short enough for the reader to start soon.
/// For a far reader it is twice that.
const PIECE: usize = 8 << 10;

/// A stamp is these bits and a length.
const EVEN_LAP: u32 = 1 << 31;
const OPENS_PAYLOAD: u32 = 1 << 30;

/// Where a direction keeps its words.
const CELLS_READ: usize = 0;
const BULK_READ: usize = 4;
const READER_IS_AWAKE: usize = CELL;
const FIRST_CELL: usize = 2 * CELL;

/// What both sides see, all zeros at first. It is a trait so that loom can stand in for it.
pub(crate) trait Memory {
    fn load(&self, at: usize, order: Ordering) -> u32;
    fn store(&self, at: usize, word: u32, order: Ordering);
    /// It need only hold back the compiler, if a side that has raised its flag looks once more when the
    /// peer's earlier stores have had the time to arrive. That is as good as a full fence at both.
    fn fence(&self);
    fn put(&mut self, at: usize, bytes: &[u8]);
    fn get(&self, at: usize, bytes: &mut [u8]);
    /// These bytes are the next to be written.
    fn claim(&self, _at: usize, _len: usize) {}
    /// These bytes are about to be read.
    fn expect(&self, _at: usize, _len: usize) {}
    /// See [`Distance`](crate::distance::Distance).
    fn is_far(&self) -> bool {
        false
    }
}

/// The peer has written what no ring would.
#[derive(Debug, PartialEq)]
pub(crate) struct Corrupt;

/// A count of cells and of bulk bytes. As a position it wraps round, and as a size both are powers of two.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    cells: u32,
    bulk: u32,
}

impl Extent {
    /// The size of a direction with so many bytes of bulk.
    pub(crate) fn with_bulk(bulk: usize) -> Self {
        Self { cells: (bulk / 512).clamp(2, 256) as u32, bulk: bulk as u32 }
    }

    /// The memory that both directions take.
    pub(crate) fn bytes(self) -> usize {
        2 * (FIRST_CELL + self.cells as usize * CELL + self.bulk as usize)
    }

    fn since(self, earlier: Self) -> Self {
        let cells = self.cells.wrapping_sub(earlier.cells);
        Self { cells, bulk: self.bulk.wrapping_sub(earlier.bulk) }
    }
}

/// One direction, as one side sees it.
struct Lane {
    start: u32,
    size: Extent,
    /// How far this side has got.
    next: Extent,
    /// Where that cell lies, and the bit of its lap.
    cell: u32,
    lap: u32,
    /// How far the reader has said that it has got.
    told: Extent,
}

impl Lane {
    fn word(&self, at: usize) -> usize {
        self.start as usize + at
    }

    fn cell(&self) -> usize {
        self.cell as usize
    }

    /// Where the next bulk bytes lie, and how many there are up to the end of the ring.
    fn bulk(&self) -> (usize, usize) {
        let at = (self.next.bulk & (self.size.bulk - 1)) as usize;
        let first = self.word(FIRST_CELL + self.size.cells as usize * CELL);
        (first + at, self.size.bulk as usize - at)
    }

    /// Where the next piece lies if it has `len` bytes, and how many of the bulk are skipped since it may not wrap round.
    #[inline]
    fn place(&self, len: usize) -> (usize, usize) {
        if len <= INLINE {
            return (self.cell() + STAMP, 0);
        }
        match self.bulk() {
            (at, to_end) if len <= to_end => (at, 0),
            (at, to_end) => (at + to_end - self.size.bulk as usize, to_end),
        }
    }

    #[inline(always)]
    fn pass(&mut self, len: usize) {
        if len > INLINE {
            let taken = self.place(len).1 + len.next_multiple_of(CELL);
            self.next.bulk = self.next.bulk.wrapping_add(taken as u32);
        }
        (self.next.cells, self.cell) = (self.next.cells.wrapping_add(1), self.cell + CELL as u32);
        if self.next.cells & (self.size.cells - 1) == 0 {
            (self.cell, self.lap) = (self.start + FIRST_CELL as u32, self.lap ^ EVEN_LAP);
        }
    }

    fn free(&self) -> Extent {
        let Extent { cells, bulk } = self.next.since(self.told);
        let cells = self.size.cells.saturating_sub(cells);
        Extent { cells, bulk: self.size.bulk.saturating_sub(bulk) / CELL as u32 * CELL as u32 }
    }
}

/// One side's ends of the two streams.
pub(crate) struct Rings<M> {
    memory: M,
    outbound: Lane,
    inbound: Lane,
    /// The bytes of the next inbound cell that have been read.
    offset: usize,
    /// Its length, once it has been peeked at.
    peeked: usize,
    /// The bytes of the next outbound piece that have been given out to be written in place.
    reserved: usize,
    /// The peer has asked to be woken for something that this side has done.
    owes_doorbell: bool,
}

impl<M: Memory> Rings<M> {
    /// Exactly one of the two sides `is_first`.
    pub(crate) fn new(memory: M, size: Extent, is_first: bool) -> Self {
        let lane = |is_low: bool| {
            let start = if is_low { 0 } else { size.bytes() as u32 / 2 };
            let cell = start + FIRST_CELL as u32;
            Lane {
                start,
                size,
                next: Extent::default(),
                cell,
                lap: EVEN_LAP,
                told: Extent::default(),
            }
        };
        let (outbound, inbound) = (lane(is_first), lane(!is_first));
        Self { memory, outbound, inbound, offset: 0, peeked: 0, reserved: 0, owes_doorbell: false }
    }

    /// The bytes that a write would take now. It is 0 until that is `wanted`, or half the ring.
    #[inline]
    pub(crate) fn room(&mut self, wanted: usize) -> usize {
        let lane = &mut self.outbound;
        let room = |lane: &Lane| {
            let Extent { cells, bulk } = lane.free();
            let room = (bulk as usize).min(cells as usize * PIECE);
            if room >= wanted.min(lane.size.bulk as usize / 2) { room } else { 0 }
        };
        if room(lane) < wanted {
            lane.hear(&self.memory);
        }
        room(lane)
    }

    /// Writes what fits, and returns how much that was. A reader stops before a `payload`, so that
    /// it can read that straight to its place.
    #[inline]
    pub(crate) fn write(&mut self, bytes: &[u8], payload: bool) -> usize {
        let (mut done, piece) = (0, PIECE << u8::from(self.memory.is_far()));
        while done < bytes.len() {
            let (room, rest) = (self.room(1), &bytes[done..]);
            let lane = &self.outbound;
            let (at, len) = match lane.bulk() {
                _ if room == 0 => break,
                _ if rest.len() <= INLINE => (lane.cell() + STAMP, rest.len()),
                (at, to_end) => (at, rest.len().min(room).min(to_end).min(piece)),
            };
            self.memory.put(at, &rest[..len]);
            self.publish(len, if payload && done == 0 { OPENS_PAYLOAD } else { 0 });
            done += len;
        }
        done
    }

    /// Hands the next cell, and the `len` bytes that have been written for it, to the reader.
    #[inline(always)]
    fn publish(&mut self, len: usize, mark: u32) {
        let lane = &mut self.outbound;
        self.memory.store(lane.cell(), lane.lap | mark | len as u32, Release);
        lane.pass_written(&self.memory, len);
        self.reserved = 0;
        self.note_news();
    }

    #[inline(always)]
    fn note_news(&mut self) {
        let flag = self.outbound.word(READER_IS_AWAKE);
        self.memory.fence();
        if self.memory.load(flag, Relaxed) == 0 {
            // If this wipes out a newer request, the doorbell that is about to ring answers that too.
            self.memory.store(flag, 1, Relaxed);
            self.owes_doorbell = true;
        }
    }

    #[inline]
    fn stamp(&self) -> Option<u32> {
        let stamp = self.memory.load(self.inbound.cell(), Acquire);
        ((stamp ^ self.inbound.lap) & EVEN_LAP == 0).then_some(stamp)
    }

    #[inline]
    pub(crate) fn has_input(&self) -> bool {
        self.stamp().is_some()
    }

    /// The same for a side that spins, and so had best fetch the rest of the cell meanwhile.
    #[inline]
    pub(crate) fn watch_input(&self) -> bool {
        self.memory.expect(self.inbound.cell() + LINE, 1);
        self.has_input()
    }

    /// Reads what has come. Returns how much that was, and whether it has stopped before a payload,
    /// which it does unless it is `greedy` or has read nothing.
    #[inline]
    pub(crate) fn read(&mut self, into: &mut [u8], greedy: bool) -> Result<(usize, bool), Corrupt> {
        let mut done = 0;
        while let Some(stamp) = self.stamp().filter(|_| done < into.len()) {
            if stamp & OPENS_PAYLOAD != 0 && done > 0 && !greedy {
                return Ok((done, true));
            }
            let (at, whole) = self.piece(stamp)?;
            let len = (whole - self.offset).min(into.len() - done);
            self.memory.get(at + self.offset, &mut into[done..][..len]);
            (done, self.offset) = (done + len, self.offset + len);
            if self.offset == whole {
                self.pass_read(whole);
            }
        }
        Ok((done, false))
    }

    /// Where the next inbound piece starts, and its whole length, given its `stamp`.
    #[inline]
    fn piece(&self, stamp: u32) -> Result<(usize, usize), Corrupt> {
        let whole = (stamp & (OPENS_PAYLOAD - 1)) as usize;
        let (at, skipped) = self.inbound.place(whole);
        let fits = whole <= INLINE || skipped + whole <= self.inbound.size.bulk as usize;
        let is_sound = self.offset < whole && fits;
        if is_sound { Ok((at, whole)) } else { Err(Corrupt) }
    }

    #[inline(always)]
    fn pass_read(&mut self, len: usize) {
        let lane = &mut self.inbound;
        lane.pass(len);
        (self.offset, self.peeked) = (0, 0);
        let untold = lane.next.since(lane.told);
        if untold.cells > lane.size.cells / 8 || len > INLINE && untold.bulk > lane.size.bulk / 8 {
            self.tell();
        }
    }

    /// The reader says how far it has got.
    #[cold]
    fn tell(&mut self) {
        let lane = &mut self.inbound;
        self.memory.store(lane.word(CELLS_READ), lane.next.cells, Release);
        self.memory.store(lane.word(BULK_READ), lane.next.bulk, Release);
        lane.told = lane.next;
        self.note_news();
    }

    /// Asks to be woken by the peer's next news, and returns whether that is new. The caller must look for news afterwards.
    pub(crate) fn ask_for_doorbell(&self) -> bool {
        let flag = self.inbound.word(READER_IS_AWAKE);
        let is_new = self.memory.load(flag, Relaxed) != 0;
        if is_new {
            self.memory.store(flag, 0, Relaxed);
        }
        self.memory.fence();
        is_new
    }

    /// After writing or reading: whether the peer must now be woken.
    #[inline]
    pub(crate) fn owes_doorbell(&self) -> bool {
        self.owes_doorbell
    }

    pub(crate) fn note_doorbell(&mut self) {
        self.owes_doorbell = false;
    }
}

impl Lane {
    /// The writer looks how far the reader has got.
    #[cold]
    fn hear(&mut self, memory: &impl Memory) {
        let [cells, bulk] = [CELLS_READ, BULK_READ].map(|at| memory.load(self.word(at), Acquire));
        self.told = Extent { cells, bulk };
    }

    /// For a cell, and so many bytes of bulk.
    #[inline]
    fn has_room(&self, bulk: usize) -> bool {
        self.next.since(self.told).cells < self.size.cells
            && (bulk == 0 || bulk <= self.free().bulk as usize)
    }

    /// The next message is likely to be as long, and its lines can be fetched while this one travels.
    #[inline(always)]
    fn pass_written(&mut self, memory: &impl Memory, len: usize) {
        self.pass(len);
        if INLINE < len && len <= PIECE / 2 {
            let (at, to_end) = self.bulk();
            memory.claim(at, len.min(to_end).min(self.free().bulk as usize));
        }
    }
}
