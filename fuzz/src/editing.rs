//! Two ranks on the storage of a board, and a list of edits to the bytes between them: pass some, change one, drop
//! some, repeat some, or insert its own. So the input reaches deep states with live handles, which random bytes never would.

use std::cell::RefCell;

use convoke_core::transport::{Driver, Engine, FixedScratch, FixedStorage, Local, Streams};
use convoke_core::{Comm, Rank, job};

use crate::wire::{End, Meddler, Task, Time, Wire, config, play};

fn node<const CREDIT: usize>(rank: u32, end: End<'_>, time: &Time, sealing: bool) -> impl Driver {
    let mut config = config(rank, 2);
    config.sealing = sealing;
    let link = Streams::new([(Rank(1 - rank), end)], time);
    let engine = Engine::new(config, link, FixedStorage::<2, 3, 12, 96, CREDIT, 2, 1>::new());
    Local::new(engine.expect("valid storage"), FixedScratch::<64, 2>::default())
}

struct Editor<'a> {
    edits: &'a [u8],
    wires: &'a [RefCell<Wire>; 2],
    time: &'a Time,
    honest_rounds: u8,
}

impl Meddler for Editor<'_> {
    fn meddle(&mut self) -> bool {
        let (0, Some((&[code, amount], rest))) =
            (self.honest_rounds, self.edits.split_first_chunk())
        else {
            self.honest_rounds = self.honest_rounds.saturating_sub(1);
            return false;
        };
        let Wire { written, readable, cut } = &mut *self.wires[usize::from(code & 1)].borrow_mut();
        let len = written.len().min(amount.into());
        self.edits = rest;
        match code >> 1 & 7 {
            0..=2 => readable.extend(written.drain(..len)),
            3 => readable.extend(written.pop_front().map(|byte| byte ^ amount)),
            4 => drop(written.drain(..len)),
            5 => readable.extend(written.range(..len)),
            6 => {
                let own;
                (own, self.edits) = rest.split_at(rest.len().min(amount.into()));
                readable.extend(own);
            }
            _ if amount == u8::MAX => *cut = true,
            _ => self.time.pass(4 * u64::from(amount)),
        }
        true
    }

    fn pass_all(&mut self) -> bool {
        let has_moved = self.wires.iter().any(|wire| !wire.borrow().written.is_empty());
        for wire in self.wires {
            let Wire { written, readable, .. } = &mut *wire.borrow_mut();
            readable.append(written);
        }
        has_moved
    }
}

/// Neither rank may panic, and both must end. `program` returns how many of its steps have failed.
pub fn edit(input: &[u8], sealing: bool, program: impl AsyncFn(&Comm<'_>) -> usize) {
    let Some((&honest_rounds, edits)) = input.split_first() else { return };
    let (wires, time) = (<[RefCell<Wire>; 2]>::default(), Time::default());
    let with_credit =
        node::<256>(0, End { inbound: &wires[0], outbound: &wires[1] }, &time, sealing);
    let without = node::<0>(1, End { inbound: &wires[1], outbound: &wires[0] }, &time, sealing);
    let run = async |world: &Comm<'_>| Ok(program(world).await);
    let tasks: Vec<Task<'_>> =
        vec![Box::pin(job::run(&with_credit, run)), Box::pin(job::run(&without, run))];
    let is_flawless = play(
        tasks,
        &wires,
        &time,
        &mut Editor { edits, wires: &wires, time: &time, honest_rounds },
    );
    assert!(is_flawless || !edits.is_empty(), "it fails with no edits");
}
