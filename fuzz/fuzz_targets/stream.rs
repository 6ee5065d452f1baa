//! The stream protocol, before and after the handshake.
//!
//! Two real ranks run a program that uses every kind of frame. The input is a list of edits to the
//! bytes between them: pass some, change one, drop some, repeat some, or insert its own. So it
//! reaches deep states with live handles, which random bytes never would. Whatever it does, neither
//! rank may panic, and both must end.

#![no_main]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use convoke_core::transport::{
    Clock, Config, Driver, Engine, FixedScratch, FixedStorage, LinkError, Local, Stream, Streams,
};
use convoke_core::{
    Any, Comm, Instant, Key, Operation, Rank, Result, Sum, Tag, job, join, wait_all,
};

const CAPACITY: usize = 150;
const PATIENCE: Duration = Duration::from_secs(3);
/// Far more than the program's deadlines add up to.
const HUNG: Duration = Duration::from_secs(600);

/// One direction: the fuzzer stands between `written` and `readable`.
#[derive(Default)]
struct Wire {
    written: VecDeque<u8>,
    readable: VecDeque<u8>,
    cut: bool,
}

struct End<'a> {
    inbound: &'a RefCell<Wire>,
    outbound: &'a RefCell<Wire>,
}

impl Stream for End<'_> {
    fn can_read(&mut self) -> bool {
        self.inbound.borrow().cut || !self.inbound.borrow().readable.is_empty()
    }

    fn can_write(&mut self) -> bool {
        self.outbound.borrow().written.len() < CAPACITY
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, LinkError> {
        let len = std::io::Read::read(&mut self.inbound.borrow_mut().readable, buffer);
        len.ok().filter(|&len| len > 0).ok_or(LinkError::Closed)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, LinkError> {
        let wire = &mut *self.outbound.borrow_mut();
        let len = bytes.len().min(CAPACITY - wire.written.len());
        wire.written.extend(&bytes[..len]);
        if wire.cut { Err(LinkError::Closed) } else { Ok(len) }
    }

    fn watch(&mut self, _: &Waker) {}
}

impl Clock for &Time {
    fn now(&mut self) -> Instant {
        self.0.get()
    }
}

#[derive(Default)]
struct Time(Cell<Instant>);

fn node<const CREDIT: usize>(rank: u32, end: End<'_>, time: &Time) -> impl Driver {
    let mut config = Config::new(Rank(rank), 2, Key::new([0; 32]), rank.into());
    (config.liveness, config.join_timeout) = (Some(PATIENCE), PATIENCE);
    let link = Streams::<_, _, 1>::new([(Rank(1 - rank), end)], time);
    let engine = Engine::new(config, link, FixedStorage::<2, 3, 12, 96, CREDIT, 2, 1>::new());
    Local::new(engine.expect("valid storage"), FixedScratch::<64, 2>::default())
}

/// Goes on after each error, and returns how many there were.
async fn program(world: &Comm<'_>) -> usize {
    let (peer, data) = (world.neighbour(1), [7u16; 100]);
    let (mut a, mut b, mut c) = ([0u16; 100], [0u16; 100], [0u16; 100]);
    let mut sends = [(0, 4), (1, 100), (2, 0), (0, 20)]
        .map(|(tag, len)| world.send(peer, Tag(tag), &data[..len]));
    let mut receives = [
        world.recv(peer, Tag(2), &mut a),
        world.recv(Any, Tag(1), &mut b),
        world.recv(peer, Any, &mut c),
    ];
    let succeeded = [
        join(wait_all(&mut sends[..3]), wait_all(&mut receives)).timeout(PATIENCE).await.is_ok(),
        join(&mut sends[3], world.recv(Any, Any, &mut a)).timeout(PATIENCE).await.is_ok(),
        world.ssend(peer, Tag(5), &data).timeout(PATIENCE / 9).await.is_err(),
        world.allreduce(&mut [1.0f32; 30], Sum).timeout(PATIENCE).await.is_ok(),
        world.try_probe(Any, Tag(9)).timeout(PATIENCE).await.is_ok(),
        world.sendrecv_replace(peer, Tag(3), peer, Tag(3), &mut b).timeout(PATIENCE).await.is_ok(),
        join(
            world.send_value(peer, Tag(4), &(1u8, 'x')),
            world.recv_value::<(u8, char)>(peer, Tag(4)),
        )
        .timeout(PATIENCE)
        .await
        .is_ok(),
        world.sleep(PATIENCE / 3 * world.rank().0).await.is_ok(),
        world
            .gatherv(Rank(0), &data[..40], &mut c[..80], &[40, 40])
            .timeout(PATIENCE)
            .await
            .is_ok(),
        match world.regroup().timeout(PATIENCE).await {
            Ok(living) => living.barrier().timeout(PATIENCE).await.is_ok(),
            Err(_) => false,
        },
    ];
    succeeded.into_iter().filter(|ok| !ok).count()
}

/// Applies the next edit, and returns the rest of them.
fn edit<'a>(wires: &[RefCell<Wire>; 2], time: &Time, code: u8, rest: &'a [u8]) -> &'a [u8] {
    let Wire { written, readable, cut } = &mut *wires[usize::from(code & 1)].borrow_mut();
    let (&amount, rest) = rest.split_first().unwrap_or((&0, &[]));
    let len = written.len().min(amount.into());
    match code >> 1 & 7 {
        0..=2 => readable.extend(written.drain(..len)),
        3 => readable.extend(written.pop_front().map(|byte| byte ^ amount)),
        4 => drop(written.drain(..len)),
        5 => readable.extend(written.range(..len)),
        6 => {
            let (own, rest) = rest.split_at(rest.len().min(amount.into()));
            readable.extend(own);
            return rest;
        }
        _ if amount == u8::MAX => *cut = true,
        _ => time.0.set(time.0.get() + Duration::from_millis(4 * u64::from(amount))),
    }
    rest
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&honest_rounds, mut edits)) = input.split_first() else { return };
    let untouched = edits.is_empty();
    let (wires, time) = (<[RefCell<Wire>; 2]>::default(), Time::default());
    let with_credit = node::<256>(0, End { inbound: &wires[0], outbound: &wires[1] }, &time);
    let without = node::<0>(1, End { inbound: &wires[1], outbound: &wires[0] }, &time);
    let run = async |world: &Comm<'_>| Ok(program(world).await);
    let (mut first, mut second) =
        (pin!(job::run(&with_credit, run)), pin!(job::run(&without, run)));
    let mut results: [Option<Result<usize>>; 2] = [None; 2];

    for round in 0.. {
        let tasks: [std::pin::Pin<&mut dyn Future<Output = _>>; 2] =
            [first.as_mut(), second.as_mut()];
        for (task, result) in
            tasks.into_iter().zip(&mut results).filter(|(_, result)| result.is_none())
        {
            if let std::task::Poll::Ready(ready) =
                task.poll(&mut Context::from_waker(Waker::noop()))
            {
                *result = Some(ready);
            }
        }
        if results.iter().all(Option::is_some) {
            break;
        }
        match edits.split_first() {
            Some((&code, rest)) if round >= usize::from(honest_rounds) => {
                edits = edit(&wires, &time, code, rest)
            }
            _ => {
                let idle = wires.iter().all(|wire| wire.borrow().written.is_empty());
                time.0.set(time.0.get() + Duration::from_millis(if idle { 100 } else { 1 }));
                for Wire { written, readable, cut } in
                    wires.each_ref().map(RefCell::borrow_mut).iter_mut().map(|wire| &mut **wire)
                {
                    readable.append(written);
                    // A peer that holds the key may keep a job waiting, but not once it has gone.
                    *cut |= round > 600 + input.len();
                }
            }
        }
        assert!(
            time.0.get() < Instant::ZERO + HUNG + Duration::from_secs(input.len() as u64),
            "hung: {results:?}"
        );
    }
    assert!(!untouched || results == [Some(Ok(0)); 2], "with no edits: {results:?}");
});
