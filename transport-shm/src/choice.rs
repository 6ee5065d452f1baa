//! Whether a long message is read from its sender's memory, or comes through the ring.
//!
//! A single copy is not always the faster way. The kernel pins every page that it reads, whereas with the
//! ring an idle sender's core does half the work. Which wins depends on the processor, on where the two
//! cores lie and on the length, by up to five times either way. So each connection times both ways.

use std::mem::take;
use std::time::Duration;

use crate::distance::Pace;

/// A class is the lengths within a factor of two, up to this one.
const LONGEST: u64 = 16 << 20;
const CLASSES: usize = LONGEST.ilog2() as usize + 1;
/// Of so many messages, two take the slower way: the first to warm the caches, and the second to count.
const CYCLE: u32 = 128;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Way {
    Direct,
    Ring,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    pace: Pace,
    /// Of the message in progress.
    spent: Duration,
    bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct Class {
    costs: [Cost; 2],
    messages: u32,
}

#[derive(Default)]
pub(crate) struct Choice {
    classes: [[Class; CLASSES]; 2],
    /// Of the latest message: whether its sender was busy, and its class.
    latest: (bool, usize),
}

impl Choice {
    pub(crate) fn choose(&mut self, len: u64, is_sender_busy: bool) -> Way {
        self.latest = (is_sender_busy, len.clamp(1, LONGEST).ilog2() as usize);
        let class = self.class();
        let turn = class.messages;
        class.messages = turn.wrapping_add(1);
        // A busy sender's copy into the ring is paid for as well, and each side waits for the other's.
        let copies = if is_sender_busy { 3.0 } else { 1.0 };
        match class.costs.map(|cost| cost.pace.0) {
            _ if turn < 2 => Way::Direct,
            _ if turn < 4 => Way::Ring,
            [Some(direct), Some(ring)] if (ring * copies < direct) != (turn % CYCLE < 2) => {
                Way::Ring
            }
            _ => Way::Direct,
        }
    }

    fn class(&mut self) -> &mut Class {
        &mut self.classes[usize::from(self.latest.0)][self.latest.1]
    }

    /// This side has `spent` so long on copying `len` bytes.
    pub(crate) fn record(&mut self, way: Way, len: usize, spent: Duration) {
        let enough = 1 << self.latest.1 >> 1;
        let cost = &mut self.class().costs[way as usize];
        (cost.spent, cost.bytes) = (cost.spent + spent, cost.bytes + len as u64);
        if cost.bytes > enough {
            cost.pace.record(take(&mut cost.bytes), take(&mut cost.spent));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 messages are read directly, if each way takes so many microseconds.
    fn direct(choice: &mut Choice, is_busy: bool, micros: impl Fn(u32) -> [u64; 2]) -> usize {
        let mut send = |turn| {
            let way = choice.choose(1 << 20, is_busy);
            choice.record(way, 1 << 20, Duration::from_micros(micros(turn)[way as usize]));
            way
        };
        (0..1000).filter(|&turn| send(turn) == Way::Direct).count()
    }

    #[test]
    fn the_faster_way_is_taken_and_a_change_is_noticed() {
        let choice = &mut Choice::default();
        assert_eq!(direct(choice, false, |_| [180, 130]), 16);
        assert_eq!(direct(choice, true, |_| [180, 130]), 984);
        assert!(direct(choice, false, |_| [60, 130]) > 1000 - CYCLE as usize - 16);
        assert!(direct(choice, false, |_| [600, 130]) < 30);
    }

    #[test]
    fn an_interruption_changes_nothing() {
        let micros = |turn| if turn % 10 == 9 { [9000; 2] } else { [180, 130] };
        assert_eq!(direct(&mut Choice::default(), false, micros), 16);
    }
}
