//! The ring against a queue, and under loom in every order that its atomics allow.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use loom::cell::Cell;
use loom::sync::atomic::{AtomicU32, fence};
use loom::thread;

use super::*;

#[derive(Clone)]
struct Plain(Rc<RefCell<Vec<u8>>>);

impl Memory for Plain {
    fn load(&self, at: usize, _: Ordering) -> u32 {
        let mut word = [0; 4];
        self.get(at, &mut word);
        u32::from_ne_bytes(word)
    }

    fn store(&self, at: usize, word: u32, _: Ordering) {
        self.clone().put(at, &word.to_ne_bytes());
    }

    fn fence(&self) {}

    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.0.borrow_mut()[at..][..bytes.len()].copy_from_slice(bytes);
    }

    fn get(&self, at: usize, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.0.borrow()[at..][..bytes.len()]);
    }
}

/// Gives slices of a copy. The range is touched again just before this side's next step, which is the
/// latest that a real slice could be in use.
struct Sliced<M> {
    inner: M,
    copy: Vec<u8>,
    /// Where the slice lies, and whether it is for writing.
    given: std::cell::Cell<Option<(usize, bool)>>,
}

impl<M: Memory + Clone> Sliced<M> {
    fn new(inner: M) -> Self {
        Self { inner, copy: Vec::new(), given: None.into() }
    }

    fn settle(&self) {
        match self.given.take() {
            Some((at, true)) => self.inner.clone().put(at, &self.copy),
            Some((at, false)) => self.inner.get(at, &mut self.copy.clone()),
            None => {}
        }
    }

    fn give(&mut self, at: usize, len: usize, is_written: bool) -> &mut [u8] {
        let mut copy = vec![0; len];
        self.get(at, &mut copy);
        self.copy = copy;
        self.given.set(Some((at, is_written)));
        &mut self.copy
    }
}

impl<M: Memory + Clone> Memory for Sliced<M> {
    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.inner.load(at, order)
    }

    fn store(&self, at: usize, word: u32, order: Ordering) {
        self.settle();
        self.inner.store(at, word, order);
    }

    fn fence(&self) {
        self.inner.fence();
    }

    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.settle();
        self.inner.put(at, bytes);
    }

    fn get(&self, at: usize, bytes: &mut [u8]) {
        self.settle();
        self.inner.get(at, bytes);
    }
}

impl<M: Memory + Clone> InPlace for Sliced<M> {
    fn slice(&mut self, at: usize, len: usize) -> &[u8] {
        self.give(at, len, false)
    }

    fn slice_mut(&mut self, at: usize, len: usize) -> &mut [u8] {
        self.give(at, len, true)
    }
}

/// Writes all of `bytes` in place or none, and returns how many.
fn write_in_place(rings: &mut Rings<impl InPlace>, bytes: &[u8]) -> usize {
    let Some(room) = rings.reserve(bytes.len()) else { return 0 };
    room.copy_from_slice(bytes);
    rings.commit(bytes.len());
    bytes.len()
}

/// Reads in place from one piece, and returns how much.
fn read_in_place(rings: &mut Rings<impl InPlace>, into: &mut [u8]) -> usize {
    let bytes = rings.peek();
    let len = bytes.len().min(into.len());
    into[..len].copy_from_slice(&bytes[..len]);
    if len > 0 {
        rings.consume(len);
    }
    len
}

fn plain(bulk: usize) -> [Rings<Sliced<Plain>>; 2] {
    let size = Extent::with_bulk(bulk);
    let memory = Plain(Rc::new(RefCell::new(vec![0; size.bytes()])));
    [true, false].map(|is_first| Rings::new(Sliced::new(memory.clone()), size, is_first))
}

/// Random writes and reads, half of them in place if `mixes`.
fn compare_with_a_queue(mixes: bool) {
    for seed in 0..40 {
        let (mut random, bulk) = (fastrand::Rng::with_seed(seed), 4096 << (seed % 4));
        let ([mut writer, mut reader], mut model) = (plain(bulk), VecDeque::<u8>::new());
        // An even lap begins here, as it does at 0.
        let start = Extent { cells: 0u32.wrapping_sub(512), bulk: 0u32.wrapping_sub(1 << 17) };
        for lane in [&mut writer.outbound, &mut reader.inbound] {
            (lane.next, lane.told) = (start, start);
        }
        writer.memory.store(CELLS_READ, start.cells, Relaxed);
        writer.memory.store(BULK_READ, start.bulk, Relaxed);
        for _ in 0..3000 {
            let most = random.choice([INLINE + 2, 300, 3 * PIECE]).unwrap();
            let mut bytes = vec![0; random.usize(1..most)];
            let (writes, in_place) = (random.bool(), mixes && random.bool());
            if writes && in_place {
                bytes.truncate(2100);
                random.fill(&mut bytes);
                let len = write_in_place(&mut writer, &bytes);
                if model.is_empty() && len > 0 {
                    assert_eq!(reader.peek(), bytes, "it comes in one piece");
                }
                assert!(len > 0 || !model.is_empty() || writer.outbound.bulk().1 < bytes.len());
                model.extend(&bytes[..len]);
            } else if in_place {
                let len = read_in_place(&mut reader, &mut bytes);
                assert_eq!(len == 0, model.is_empty());
                assert!(model.drain(..len).eq(bytes[..len].iter().copied()), "seed {seed}");
            } else if writes {
                random.fill(&mut bytes);
                let len = writer.write(&bytes, random.bool());
                assert!(len > 0 || !model.is_empty(), "an empty ring has no room");
                model.extend(&bytes[..len]);
            } else {
                let (len, has_stopped) = reader.read(&mut bytes, random.bool()).unwrap();
                assert!(has_stopped || len == bytes.len().min(model.len()));
                assert!(model.drain(..len).eq(bytes[..len].iter().copied()), "seed {seed}");
            }
        }
        assert!(reader.inbound.next.cells < start.cells && reader.inbound.next.bulk < start.bulk);
    }
}

#[test]
fn bytes_arrive_in_order_as_the_counts_wrap_round() {
    compare_with_a_queue(false);
}

#[test]
fn in_place_and_copied_bytes_are_one_stream() {
    compare_with_a_queue(true);
}

/// The rings are empty, and one line of the bulk is left before its end.
fn near_the_end() -> [Rings<Sliced<Plain>>; 2] {
    let [mut writer, mut reader] = plain(4096);
    assert_eq!(writer.write(&[1; 4096 - CELL], false), 4096 - CELL);
    assert_eq!(reader.read(&mut [0; 4096], true), Ok((4096 - CELL, false)));
    [writer, reader]
}

#[test]
fn a_reservation_skips_the_end_of_the_ring_and_a_write_is_cut_there() {
    let [mut writer, mut reader] = near_the_end();
    assert!(writer.reserve(4096 - CELL + 1).is_none());
    assert_eq!(write_in_place(&mut writer, &[3; 4096 - CELL]), 4096 - CELL);
    assert!(writer.reserve(INLINE + 1).is_none());
    assert_eq!(reader.peek(), [3; 4096 - CELL]);

    let [mut writer, mut reader] = near_the_end();
    assert_eq!(writer.write(&[2; CELL + 1], false), CELL + 1);
    assert_eq!(reader.peek(), [2; CELL]);
    reader.consume(CELL);
    assert_eq!(reader.peek(), [2]);
}

#[test]
fn less_than_was_reserved_can_be_committed() {
    let [mut writer, mut reader] = near_the_end();
    for len in [0, 1, INLINE, INLINE + 1, 200] {
        writer.reserve(200).unwrap().fill(len as u8);
        writer.commit(len);
        assert_eq!(reader.peek(), vec![len as u8; len]);
        reader.consume(len);
    }
}

#[test]
fn a_corrupt_piece_is_left_for_a_read_to_report() {
    let [mut side, _] = plain(4096);
    side.memory.store(side.inbound.cell(), EVEN_LAP | 5000, Relaxed);
    assert!(side.peek().is_empty());
    assert_eq!(side.read(&mut [0], true), Err(Corrupt));
}

#[test]
fn nothing_that_a_peer_writes_leads_outside_the_memory() {
    let mut refusals = 0;
    for seed in 0..300 {
        let (mut random, [mut side, _]) = (fastrand::Rng::with_seed(seed), plain(4096));
        for _ in 0..100 {
            let at = random.usize(..side.memory.inner.0.borrow().len() / 4) * 4;
            let at = random.choice([at, CELLS_READ, BULK_READ, side.inbound.cell()]).unwrap();
            side.memory.store(at, random.u32(..) & !(random.u32(..) << 8 >> 2), Relaxed);
            side.write(&[0; 5000][..random.usize(..5000)], false);
            write_in_place(&mut side, &[0; 2100][..random.usize(..2100)]);
            read_in_place(&mut side, &mut [0; 100]);
            refusals +=
                usize::from(side.read(&mut [0; 5000][..random.usize(..5000)], true).is_err());
        }
    }
    assert!(refusals > 0);
}

/// What is left out of the ring's synchronisation, to show that the model would notice.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    Relaxed,
    NoFence,
}

/// Loom fails any access to a line that is not ordered after the last write to it, or a write after a read.
#[derive(Clone)]
struct Checked {
    words: Arc<[[AtomicU32; 2]]>,
    lines: Arc<[Cell<[u8; CELL]>]>,
    flaw: Flaw,
}

impl Checked {
    fn order(&self, order: Ordering) -> Ordering {
        if self.flaw == Flaw::Relaxed { Relaxed } else { order }
    }

    /// The lines of a range, each with its part of the line and of the range.
    fn pieces(
        &self,
        at: usize,
        len: usize,
    ) -> impl Iterator<Item = (&Cell<[u8; CELL]>, usize, usize, usize)> {
        (at / CELL..(at + len).div_ceil(CELL)).map(move |line| {
            let (start, end) = (at.max(line * CELL), (at + len).min((line + 1) * CELL));
            (&self.lines[line], start % CELL, start - at, end - start)
        })
    }
}

impl Memory for Checked {
    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.words[at / CELL][at % CELL / 4].load(self.order(order))
    }

    fn store(&self, at: usize, word: u32, order: Ordering) {
        self.words[at / CELL][at % CELL / 4].store(word, self.order(order));
    }

    fn fence(&self) {
        if self.flaw != Flaw::NoFence {
            fence(Ordering::SeqCst);
        }
    }

    fn put(&mut self, at: usize, bytes: &[u8]) {
        for (line, within, done, len) in self.pieces(at, bytes.len()) {
            let mut contents = line.get();
            contents[within..][..len].copy_from_slice(&bytes[done..][..len]);
            line.set(contents);
        }
    }

    fn get(&self, at: usize, bytes: &mut [u8]) {
        for (line, within, done, len) in self.pieces(at, bytes.len()) {
            bytes[done..][..len].copy_from_slice(&line.get()[within..][..len]);
        }
    }
}

type Model = Rings<Sliced<Checked>>;

/// Two cells and two lines of bulk in each direction.
#[allow(clippy::arc_with_non_send_sync, reason = "loom's threads take turns on one")]
fn checked(flaw: Flaw) -> [Model; 2] {
    let size = Extent::with_bulk(2 * CELL);
    let lines = || 0..size.bytes() / CELL;
    let memory = Checked {
        words: lines().map(|_| [0, 0].map(AtomicU32::new)).collect(),
        lines: lines().map(|_| Cell::new([0; CELL])).collect(),
        flaw,
    };
    [true, false].map(|is_first| Rings::new(Sliced::new(memory.clone()), size, is_first))
}

/// How to write, and how to read.
type Ways = (fn(&mut Model, &[u8]) -> usize, fn(&mut Model, &mut [u8]) -> usize);

const COPYING: Ways =
    (|rings, bytes| rings.write(bytes, false), |rings, into| rings.read(into, true).unwrap().0);
/// It reads two pieces at a time, so that two reads can reach the third write.
const IN_PLACE: Ways = (write_in_place, |rings, into| {
    let len = read_in_place(rings, into);
    len + read_in_place(rings, &mut into[len..])
});

/// The third write takes over the first one's cell and bulk, if those have been read by then.
fn pass_bytes(flaw: Flaw, (write, read): Ways) {
    let longest = Arc::new(AtomicUsize::new(0));
    let seen = longest.clone();
    loom::model(move || {
        let [mut writer, mut reader] = checked(flaw);
        let writing = thread::spawn(move || {
            let written = |(byte, len)| vec![byte; write(&mut writer, &vec![byte; len])];
            [(1, 2 * CELL), (2, 5), (3, 2 * CELL)].map(written).concat()
        });
        let (mut bytes, mut done) = ([0; 5 * CELL], 0);
        for _ in 0..2 {
            done += read(&mut reader, &mut bytes[done..]);
        }
        assert!(writing.join().unwrap().starts_with(&bytes[..done]));
        seen.fetch_max(done, Relaxed);
    });
    assert_eq!(longest.load(Relaxed), 4 * CELL + 5);
}

/// The first side has filled its ring. Now it goes to sleep, while the other does something.
fn sleep_during(flaw: Flaw, act: fn(&mut Model), sees: fn(&mut Model) -> bool) {
    loom::model(move || {
        let [mut sleeper, mut other] = checked(flaw);
        assert_eq!(sleeper.write(&[0; 3 * CELL], false), 2 * CELL);
        sleeper.memory.store(sleeper.inbound.word(READER_IS_AWAKE), 1, Relaxed);
        let rings = thread::spawn(move || {
            act(&mut other);
            other.owes_doorbell()
        });
        assert!(sleeper.ask_for_doorbell());
        let has_seen = sees(&mut sleeper);
        assert!(rings.join().unwrap() || has_seen, "it sleeps for ever");
    });
}

#[test]
fn no_order_of_memory_tears_a_message() {
    pass_bytes(Flaw::None, COPYING);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn relaxed_stamps_would() {
    pass_bytes(Flaw::Relaxed, COPYING);
}

#[test]
fn nor_one_that_is_written_or_read_in_place() {
    for ways in [IN_PLACE, (IN_PLACE.0, COPYING.1), (COPYING.0, IN_PLACE.1)] {
        pass_bytes(Flaw::None, ways);
    }
}

#[test]
#[should_panic(expected = "Causality violation")]
fn relaxed_stamps_would_in_place_too() {
    pass_bytes(Flaw::Relaxed, IN_PLACE);
}

#[test]
fn a_sleeper_misses_neither_bytes_nor_room() {
    sleep_during(Flaw::None, |other| _ = other.write(&[1], false), |sleeper| sleeper.has_input());
    sleep_during(
        Flaw::None,
        |other| _ = other.read(&mut [0; 2 * CELL], true),
        |sleeper| sleeper.room(1) > 0,
    );
}

#[test]
fn nor_those_that_are_made_in_place() {
    sleep_during(
        Flaw::None,
        |other| _ = write_in_place(other, &[1]),
        |sleeper| !sleeper.peek().is_empty(),
    );
    sleep_during(
        Flaw::None,
        |other| _ = read_in_place(other, &mut [0; 2 * CELL]),
        |sleeper| sleeper.reserve(1).is_some(),
    );
}

#[test]
#[should_panic(expected = "it sleeps for ever")]
fn with_no_fence_it_would() {
    sleep_during(
        Flaw::NoFence,
        |other| _ = other.write(&[1], false),
        |sleeper| sleeper.has_input(),
    );
}
