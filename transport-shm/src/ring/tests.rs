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

fn plain(bulk: usize) -> [Rings<Plain>; 2] {
    let size = Extent::with_bulk(bulk);
    let memory = Plain(Rc::new(RefCell::new(vec![0; size.bytes()])));
    [true, false].map(|is_first| Rings::new(memory.clone(), size, is_first))
}

#[test]
fn bytes_arrive_in_order_as_the_counts_wrap_round() {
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
            if random.bool() {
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
fn nothing_that_a_peer_writes_leads_outside_the_memory() {
    let mut refusals = 0;
    for seed in 0..300 {
        let (mut random, [mut side, _]) = (fastrand::Rng::with_seed(seed), plain(4096));
        for _ in 0..100 {
            let at = random.usize(..side.memory.0.borrow().len() / 4) * 4;
            let at = random.choice([at, CELLS_READ, BULK_READ, side.inbound.cell()]).unwrap();
            side.memory.store(at, random.u32(..) & !(random.u32(..) << 8 >> 2), Relaxed);
            side.write(&[0; 5000][..random.usize(..5000)], false);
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
    lines: Arc<[Cell<[u8; LINE]>]>,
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
    ) -> impl Iterator<Item = (&Cell<[u8; LINE]>, usize, usize, usize)> {
        (at / LINE..(at + len).div_ceil(LINE)).map(move |line| {
            let (start, end) = (at.max(line * LINE), (at + len).min((line + 1) * LINE));
            (&self.lines[line], start % LINE, start - at, end - start)
        })
    }
}

impl Memory for Checked {
    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.words[at / LINE][at % LINE / 4].load(self.order(order))
    }

    fn store(&self, at: usize, word: u32, order: Ordering) {
        self.words[at / LINE][at % LINE / 4].store(word, self.order(order));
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

/// Two cells and two lines of bulk in each direction.
#[allow(clippy::arc_with_non_send_sync, reason = "loom's threads take turns on one")]
fn checked(flaw: Flaw) -> [Rings<Checked>; 2] {
    let size = Extent::with_bulk(2 * LINE);
    let lines = || 0..size.bytes() / LINE;
    let memory = Checked {
        words: lines().map(|_| [0, 0].map(AtomicU32::new)).collect(),
        lines: lines().map(|_| Cell::new([0; LINE])).collect(),
        flaw,
    };
    [true, false].map(|is_first| Rings::new(memory.clone(), size, is_first))
}

/// The third write takes over the first one's cell and bulk, if those have been read by then.
fn pass_bytes(flaw: Flaw) {
    let longest = Arc::new(AtomicUsize::new(0));
    let seen = longest.clone();
    loom::model(move || {
        let [mut writer, mut reader] = checked(flaw);
        let writing = thread::spawn(move || {
            let written = |(byte, len)| vec![byte; writer.write(&vec![byte; len], false)];
            [(1, 2 * LINE), (2, 5), (3, 2 * LINE)].map(written).concat()
        });
        let (mut bytes, mut done) = ([0; 5 * LINE], 0);
        for _ in 0..2 {
            done += reader.read(&mut bytes[done..], true).unwrap().0;
        }
        assert!(writing.join().unwrap().starts_with(&bytes[..done]));
        seen.fetch_max(done, Relaxed);
    });
    assert_eq!(longest.load(Relaxed), 4 * LINE + 5);
}

/// The first side has filled its ring. Now it goes to sleep, while the other does something.
fn sleep_during(flaw: Flaw, act: fn(&mut Rings<Checked>), sees: fn(&mut Rings<Checked>) -> bool) {
    loom::model(move || {
        let [mut sleeper, mut other] = checked(flaw);
        assert_eq!(sleeper.write(&[0; 3 * LINE], false), 2 * LINE);
        sleeper.memory.store(sleeper.inbound.start + READER_IS_AWAKE, 1, Relaxed);
        let rings = thread::spawn(move || {
            act(&mut other);
            other.owes_bell()
        });
        sleeper.ask_for_bell();
        let has_seen = sees(&mut sleeper);
        assert!(rings.join().unwrap() || has_seen, "it sleeps for ever");
    });
}

#[test]
fn no_order_of_memory_tears_a_message() {
    pass_bytes(Flaw::None);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn relaxed_stamps_would() {
    pass_bytes(Flaw::Relaxed);
}

#[test]
fn a_sleeper_misses_neither_bytes_nor_room() {
    sleep_during(Flaw::None, |other| _ = other.write(&[1], false), |sleeper| sleeper.has_input());
    sleep_during(
        Flaw::None,
        |other| _ = other.read(&mut [0; 2 * LINE], true),
        |sleeper| sleeper.room(1) > 0,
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
