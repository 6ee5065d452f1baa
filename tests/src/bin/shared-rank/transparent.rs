//! What transparent memory costs: the time of a fault, and the messages of false sharing.

use std::time::Duration;

use convoke::shared::{Mode, Sharing, Transparent};
use convoke::{Comm, Rank, Result, Sum, Tag};

use crate::{ORIGIN, TARGET, WORD, compute, method, report};

const PAGE: usize = 4096;
const WORDS: usize = PAGE / WORD;
/// The faults of a batch.
const FAULTS: u64 = 512;
const WRITES: usize = 1000;
const BETWEEN_WRITES: Duration = Duration::from_micros(20);

async fn round_trip(world: &Comm<'_>) -> Result<f64> {
    let trip = async |_| {
        let mut word = [0u64];
        if world.rank() == ORIGIN {
            world.send(TARGET, Tag(0), &word).await?;
            world.recv(TARGET, Tag(0), &mut word).await?;
        } else if world.rank() == TARGET {
            world.recv(ORIGIN, Tag(0), &mut word).await?;
            world.send(ORIGIN, Tag(0), &word).await?;
        }
        Ok(())
    };
    method::microseconds(world, async |runs| method::time(runs, &trip).await).await
}

/// The origin reads pages of this home, each of which the target has just written.
async fn read_fault(world: &Comm<'_>, home: usize) -> Result<f64> {
    let place = |turn: u64| (turn as usize * world.size() + home) * WORDS;
    let sharing = Sharing::new(Mode::OneWriter).page(PAGE);
    let memory = Transparent::<u64>::open(world, place(FAULTS), sharing).await?;
    let (elements, mut version) = (memory.elements(), 0);
    let batch = async |_| {
        version += 1;
        if world.rank() == TARGET {
            (0..FAULTS).for_each(|turn| elements.store(place(turn), version));
        }
        memory.barrier().await?;
        let mut seconds = 0.0;
        if world.rank() == ORIGIN {
            let read = async |turn| {
                assert_eq!(elements.load(place(turn)), version);
                Ok(())
            };
            seconds = method::time(FAULTS, read).await?;
            assert_eq!(memory.counters().faults, version * FAULTS, "each read is one fault");
        }
        memory.barrier().await.map(|()| seconds)
    };
    let microseconds = method::microseconds(world, batch).await?;
    memory.close().await.map(|()| microseconds)
}

pub(crate) async fn faults(world: &Comm<'_>) -> Result<()> {
    report(world, "round-trip", WORD, round_trip(world).await?);
    for (home, name) in ["reader", "owner", "third"].iter().enumerate().take(world.size()) {
        report(world, &format!("fault-{name}"), PAGE, read_fault(world, home).await?);
    }
    Ok(())
}

/// The messages of all ranks, when each writes its own part of one page.
pub(crate) async fn false_sharing(world: &Comm<'_>) -> Result<()> {
    let part = WORDS / world.size();
    let place = |rank: Rank, turn: usize| rank.index() * part + turn % part;
    for (case, mode) in [("one-writer", Mode::OneWriter), ("many-writers", Mode::ManyWriters)] {
        let memory = Transparent::open(world, WORDS, Sharing::new(mode).page(PAGE)).await?;
        world.barrier().await?;
        for turn in 0..WRITES {
            memory.elements().store(place(world.rank(), turn), turn as u64);
            compute(BETWEEN_WRITES);
        }
        memory.barrier().await?;
        let mut messages = [memory.counters().messages];
        // Nobody has the sum before all have counted, so the check's own messages are not in it.
        world.allreduce(&mut messages, Sum).await?;
        for (rank, turn) in
            world.ranks().flat_map(|rank| (WRITES - part..WRITES).map(move |turn| (rank, turn)))
        {
            assert_eq!(memory.elements().load(place(rank, turn)), turn as u64);
        }
        memory.close().await?;
        report(world, case, PAGE, messages[0] as f64);
    }
    Ok(())
}
