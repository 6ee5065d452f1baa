//! Every state of the real regions, at 3 ranks and 2 pages, under every order of events.
//!
//! In each state a page has one writer and no other copy, where its mode says so, and a lock has the
//! holders that it may. No message is out of place, no read misses a write, and nothing waits for ever.
//!
//! The model's links keep their order, and it includes the engine's waiting and waking. States are told apart by a hash
//! of 64 bits. A task *starves* if it waits throughout a cycle in which every link and task gets its turns.

mod model;
mod search;

use std::collections::BTreeSet;

use self::model::Op::*;
use self::model::{Op, PAGE, Planted, Scene};
use self::search::explore;
use super::Mode::{self, *};

const SEQUENTIAL: [Mode; 2] = [Migrating, OneWriter];
const MODES: [Mode; 3] = [Migrating, OneWriter, ManyWriters];
/// One byte in each page. The second lies in its page's second piece.
const X: usize = 0;
const Y: usize = 2 * PAGE - 4;

/// Rank `i` runs `program(i)`.
fn scene(mode: impl Into<Option<Mode>>, program: impl Fn(usize) -> Vec<Vec<Op>>) -> Scene {
    Scene {
        mode: mode.into(),
        ranks: 3,
        programs: (0..3).map(|rank| (rank, program(rank))).collect(),
        repeats: false,
        frames: 2,
        capacity: usize::MAX,
        reads_latest: true,
        cancels: false,
        crash: None,
        outlives_crash: false,
        planted: None,
    }
}

fn fixed(ops: &[Op]) -> Vec<Vec<Op>> {
    ops.iter().map(|&op| vec![op]).collect()
}

/// Any read or write of these places. With many writers each rank keeps to bytes of its own.
fn any_access(mode: Mode, rank: usize, places: &[usize], value: u8) -> Vec<Op> {
    let own = if mode == ManyWriters { rank } else { 0 };
    places.iter().flat_map(|at| [Read(at + own), Write(at + own, value)]).collect()
}

/// Each rank makes so many accesses of any kind, and no two writes have the same value. With many
/// writers a barrier follows, and one rank reads any byte that may have been written.
fn any_accesses(mode: Mode, counts: [usize; 3]) -> Scene {
    scene(mode, |rank| {
        let access = |step| any_access(mode, rank, &[X, Y], (1 + 3 * step + rank) as u8);
        let mut program: Vec<_> = (0..counts[rank]).map(access).collect();
        if mode == ManyWriters {
            program.resize(2, vec![Skip]);
            program.extend(fixed(&[Settle, Meet]));
            let all = (0..3).flat_map(|own| [Read(X + own), Read(Y + own)]);
            program.extend((rank == 2).then(|| all.collect()));
        }
        program
    })
}

#[track_caller]
fn prove(scene: &Scene) -> BTreeSet<Vec<u8>> {
    let proof = explore(scene).unwrap_or_else(|broken| panic!("{:?}: {broken}", scene.mode));
    println!("{:?}: {} states", scene.mode, proof.states);
    assert!(scene.repeats || !proof.outcomes.is_empty());
    proof.outcomes
}

/// With room to spare; and with one frame, and links that hold one message.
fn prove_large_and_small(scene: Scene) {
    prove(&scene);
    prove(&Scene { frames: 1, capacity: 1, ..scene });
}

#[test]
fn no_write_is_lost() {
    MODES.into_iter().for_each(|mode| prove_large_and_small(any_accesses(mode, [1; 3])));
}

#[test]
#[ignore = "slow"]
fn no_write_is_lost_among_more_accesses() {
    for mode in SEQUENTIAL {
        prove(&any_accesses(mode, [2; 3]));
        prove(&Scene { frames: 1, capacity: 1, ..any_accesses(mode, [1, 1, 2]) });
    }
    prove_large_and_small(any_accesses(ManyWriters, [1, 1, 2]));
}

/// The ranks make any accesses for ever. All write zeros, since the protocol does not look at them.
fn for_ever(mode: Mode, places: &[usize]) -> Scene {
    Scene { repeats: true, ..scene(mode, |rank| vec![any_access(mode, rank, places, 0)]) }
}

/// The ranks from 1 on change a page and publish it for ever, and rank 0 reads.
fn publishing_for_ever(places: &[usize]) -> Scene {
    let program = |rank: usize| {
        let write = |value| Write(places[rank % places.len()] + rank, value);
        match rank {
            0 => vec![places.iter().map(|&at| Read(at)).collect()],
            _ => fixed(&[write(1), Settle, write(0), Settle]),
        }
    };
    Scene { repeats: true, ..scene(ManyWriters, program) }
}

#[test]
fn nobody_starves_for_one_page() {
    SEQUENTIAL.into_iter().for_each(|mode| _ = prove(&for_ever(mode, &[Y])));
    prove(&publishing_for_ever(&[Y]));
}

/// The links have room: one that is always full serves its messages in no fair order.
#[test]
#[ignore = "slow"]
fn nobody_starves_for_either_page() {
    for frames in [2, 1] {
        SEQUENTIAL
            .into_iter()
            .for_each(|mode| _ = prove(&Scene { frames, ..for_ever(mode, &[X, Y]) }));
        prove(&Scene { frames, ..publishing_for_ever(&[X, Y]) });
    }
}

#[test]
fn nobody_starves_for_a_lock() {
    let program = |_| vec![vec![Lock(1), LockShared(1)], vec![Unlock(1)]];
    prove_large_and_small(Scene { repeats: true, ..scene(None, program) });
}

/// Rank 1 has two tasks, and they take turns for its one question or fault.
fn two_tasks(mode: Option<Mode>) -> Scene {
    let programs =
        [(1, fixed(&[Read(X)])), (1, vec![vec![Write(Y, 0), Settle]]), (2, fixed(&[Write(X, 0)]))];
    let programs = programs[..if mode.is_some() { 3 } else { 2 }].to_vec();
    Scene { programs, repeats: true, frames: 1, capacity: 2, ..scene(mode, |_| Vec::new()) }
}

#[test]
fn no_task_starves_behind_another_of_its_rank() {
    [None, Some(Migrating), Some(OneWriter), Some(ManyWriters)]
        .into_iter()
        .for_each(|mode| _ = prove(&two_tasks(mode)));
}

#[test]
fn a_lock_hands_on_every_write() {
    let program = |_| fixed(&[Lock(0), Observe(Y), WriteMore(Y), Unlock(0)]);
    for mode in MODES.map(Some).into_iter().chain([None]) {
        let outcomes = prove(&Scene { capacity: 1, ..scene(mode, program) });
        assert_eq!(outcomes.len(), 6, "{mode:?}");
    }
}

#[test]
fn each_fetch_and_add_gets_its_own_number() {
    let outcomes = prove(&Scene { capacity: 1, ..scene(None, |_| fixed(&[FetchAndAdd(X); 2])) });
    assert_eq!(outcomes.len(), 90);
    assert!(
        outcomes
            .iter()
            .all(|numbers| numbers.iter().copied().collect::<BTreeSet<_>>() == (0..6).collect())
    );
}

/// Two ranks write one page, and a lock guards what rank 1 writes.
fn guarded_and_not(mode: Option<Mode>) -> Scene {
    let lock = u32::from(mode.is_some());
    let program = |rank| match rank {
        0 => fixed(&[Write(X, 1), Settle]),
        1 => fixed(&[Lock(lock), Write(X + 1, 1), Unlock(lock)]),
        _ => fixed(&[LockShared(lock), Read(X + 1), Unlock(lock)]),
    };
    scene(mode, program)
}

#[test]
fn any_task_may_be_dropped() {
    for mode in MODES.map(Some).into_iter().chain([None]) {
        prove(&Scene { cancels: true, ..guarded_and_not(mode) });
    }
}

#[test]
fn a_crash_at_any_moment_leaves_nobody_waiting() {
    for mode in MODES.map(Some).into_iter().chain([None]) {
        for rank in 0..3 {
            prove(&Scene { crash: Some(rank), capacity: 1, ..guarded_and_not(mode) });
        }
    }
}

/// Rank 2 is no page's home, and keeps no lock.
#[test]
fn a_dead_reader_holds_up_no_writer() {
    let program = |rank| match rank {
        2 => fixed(&[LockShared(0), Read(X), Unlock(0)]),
        _ => fixed(&[Lock(0), Write(X, 1 + rank as u8), Unlock(0)]),
    };
    for mode in [OneWriter, ManyWriters] {
        prove(&Scene { crash: Some(2), outlives_crash: true, ..scene(mode, program) });
    }
}

/// Three tasks of one rank fill its batches, of which one holds two gets.
#[test]
fn questions_that_are_open_together_get_their_own_answers() {
    let programs =
        [[Write(X, 1), Observe(X)], [FetchAndAdd(Y), Observe(Y)], [Observe(Y + 1), Settle]];
    let programs = programs.map(|ops| (1, fixed(&ops))).to_vec();
    let scene = Scene { ranks: 2, programs, reads_latest: false, ..scene(None, |_| Vec::new()) };
    for capacity in [1, usize::MAX] {
        assert_eq!(prove(&Scene { capacity, ..scene.clone() }), BTreeSet::from([vec![1, 0, 1, 0]]));
    }
    prove(&Scene { cancels: true, capacity: 2, ..scene });
}

/// A litmus test's threads, and the one outcome that no single order of their accesses gives.
struct Litmus(&'static [&'static [Op]], &'static [u8]);

const STORE_BUFFERING: Litmus =
    Litmus(&[&[Write(X, 1), Observe(Y)], &[Write(Y, 1), Observe(X)]], &[0, 0]);
const MESSAGE_PASSING: Litmus =
    Litmus(&[&[Write(X, 1), Write(Y, 1)], &[Observe(Y), Observe(X)]], &[1, 0]);
const INDEPENDENT_READS: Litmus = Litmus(
    &[&[Write(X, 1)], &[Write(Y, 1)], &[Observe(X), Observe(Y)], &[Observe(Y), Observe(X)]],
    &[1, 0, 1, 0],
);

impl Litmus {
    /// `expand` gives the steps for an access. A reader may first fetch a copy of what it reads last.
    fn outcomes(
        &self,
        mode: Mode,
        expand: fn(Op) -> Vec<Op>,
        reads_latest: bool,
    ) -> BTreeSet<Vec<u8>> {
        let ranks = self.0.len().max(3);
        let program = |(ops, rank): (&&[Op], usize)| {
            let warming = ops.last().into_iter().filter_map(|op| match *op {
                Observe(at) => Some(vec![Skip, Read(at + 1)]),
                _ => None,
            });
            (rank, warming.chain(ops.iter().flat_map(|&op| fixed(&expand(op)))).collect())
        };
        let programs = self.0.iter().zip(ranks - self.0.len()..).map(program).collect();
        prove(&Scene { ranks, programs, reads_latest, ..scene(mode, |_| Vec::new()) })
    }

    fn all(&self) -> BTreeSet<Vec<u8>> {
        let len = self.1.len();
        (0..1 << len).map(|bits| (0..len).map(|at| bits >> at & 1).collect()).collect()
    }

    fn check(&self) {
        let mut sequential = self.all();
        sequential.remove(self.1);
        for mode in SEQUENTIAL {
            assert_eq!(self.outcomes(mode, |op| vec![op], true), sequential, "{mode:?}");
        }
        let locked = |op| match op {
            Write(at, _) => vec![Lock((at / PAGE) as u32), op, Unlock((at / PAGE) as u32)],
            Observe(at) => vec![LockShared((at / PAGE) as u32), op, Unlock((at / PAGE) as u32)],
            _ => unreachable!(),
        };
        assert_eq!(self.outcomes(ManyWriters, locked, true), sequential);
        // With no locks it promises nothing, and the search reaches the outcome that shows it.
        let racing = |op| if matches!(op, Write(..)) { vec![op, Settle] } else { vec![op] };
        let unpublished = self.outcomes(ManyWriters, |op| vec![op], false);
        assert_eq!(unpublished, BTreeSet::from([vec![0; self.1.len()]]));
        assert!(self.outcomes(ManyWriters, racing, false).is_superset(&sequential));
    }
}

#[test]
fn store_buffering() {
    STORE_BUFFERING.check();
}

#[test]
fn message_passing() {
    MESSAGE_PASSING.check();
}

#[test]
#[ignore = "slow"]
fn independent_reads_of_independent_writes() {
    INDEPENDENT_READS.check();
}

#[test]
fn planted_faults_are_found() {
    let found = |planted, scene| explore(&Scene { planted: Some(planted), ..scene }).unwrap_err();
    let twice = |mode| scene(mode, |rank| fixed(&[Write(X, rank as u8)]));
    assert_eq!(
        found(Planted::IgnoresRecalls, twice(Migrating)),
        "a page that migrates has two copies"
    );
    assert_eq!(found(Planted::IgnoresRecalls, twice(OneWriter)), "a writer is not alone");
    for mode in MODES {
        assert_eq!(found(Planted::LostBytes, any_accesses(mode, [1; 3])), "a write is lost");
    }
    assert_eq!(
        found(Planted::IgnoresRecalls, any_accesses(ManyWriters, [1; 3])),
        "a write is lost"
    );
    assert_eq!(found(Planted::LostWake, two_tasks(None)), "deadlock");
    assert_eq!(found(Planted::NoHold, for_ever(Migrating, &[Y])), "starvation");
}
