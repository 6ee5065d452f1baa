//! A job of three on reliable links, whose datagrams the input loses, doubles, delays, damages and
//! forges. Unless one is forged with the key, the job must give the right answer.

#![no_main]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use convoke_core::transport::{
    Clock, Config, Datagrams, Engine, FixedFragments, FixedScratch, FixedStorage, Local, Reliable,
};
use convoke_core::{Comm, Instant, Key, Operation, Rank, Result, job};
// For its bound on memory.
use convoke_fuzz as _;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const KEY: [u8; 32] = [0; 32];
const RANKS: [usize; 3] = [0, 1, 2];
const EVERYONE: usize = 3;
/// Each may cost half a second, and 20 in a row would look like a peer that is gone.
const MOST_FAULTS: usize = 16;

/// Datagrams, each with its sender.
type Queue = VecDeque<(usize, Vec<u8>)>;

#[derive(Default)]
struct Network<'a> {
    /// For each fault: how many datagrams pass before it, its kind, a place and a value.
    faults: RefCell<VecDeque<&'a [u8; 4]>>,
    passed: Cell<u8>,
    queues: [RefCell<Queue>; 3],
    late: RefCell<Vec<(usize, usize, Vec<u8>)>>,
    /// Of every `Accept`.
    nonces: RefCell<Vec<u64>>,
    is_forged: Cell<bool>,
    is_busy: Cell<bool>,
    millis: Cell<u64>,
}

fn sign(binding: [u64; 2], bytes: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(&KEY).expect("any length").chain_update(b"datagram");
    let mac = binding.iter().fold(mac, |mac, word| mac.chain_update(word.to_le_bytes()));
    [bytes, &mac.chain_update(bytes).finalize().into_bytes()[..16]].concat()
}

fn word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes[9..].first_chunk().expect("a MAC follows"))
}

/// A segment's packet number, which starts just short of 2³².
fn packet(bytes: &[u8]) -> u64 {
    let low = word(bytes) as u32;
    u64::from(low) + (u64::from(low < 1 << 31) << 32)
}

impl Network<'_> {
    fn forge(&self, genuine: &[u8], at: usize, value: u8) -> Option<Vec<u8>> {
        let signed = &genuine[..genuine.len().checked_sub(16)?];
        let mut forged = genuine.to_vec();
        forged[at % signed.len()] ^= value;
        let nonces = self.nonces.borrow();
        let ends = nonces.iter().flat_map(|&nonce| [Some((nonce, 0)), Some((nonce, 1))]);
        let binding = |end: Option<(u64, u64)>, bytes| {
            end.map_or([0; 2], |(nonce, side)| [nonce, packet(bytes) << 1 | side])
        };
        let end = ends.chain([None]).find(|&end| sign(binding(end, genuine), signed) == genuine)?;
        self.is_forged.set(true);
        Some(sign(binding(end, &forged), &forged[..signed.len()]))
    }

    fn carry(&self, from: usize, to: usize, mut bytes: Vec<u8>) {
        self.nonces.borrow_mut().extend((bytes[0] == 2).then(|| word(&bytes)));
        self.is_busy.set(true);
        let passed = self.passed.replace(self.passed.get().saturating_add(1));
        let fault = self.faults.borrow_mut().pop_front_if(|fault| fault[0] % 64 <= passed);
        if let Some(&[_, kind, at, value]) = fault {
            self.passed.set(0);
            let (at, is_whole) = (usize::from(at) % bytes.len(), bytes[0] != 3);
            match kind % 6 {
                0 => return,
                1 => return self.late.borrow_mut().push((from, to, bytes)),
                2 => self.late.borrow_mut().push((from, usize::from(value) % 3, bytes.clone())),
                3 => bytes[at] ^= value,
                4 => bytes.truncate(at),
                _ if is_whole => bytes = self.forge(&bytes, at, value).unwrap_or(bytes),
                _ => {}
            }
        }
        self.queues[to].borrow_mut().push_back((from, bytes));
    }
}

#[derive(Clone, Copy)]
struct Socket<'a>(&'a Network<'a>, usize);

impl Datagrams for Socket<'_> {
    type Address = usize;

    fn receive(&mut self, take: &mut dyn FnMut(usize, &[u8])) -> bool {
        let next = self.0.queues[self.1].borrow_mut().pop_front();
        next.map(|(from, bytes)| take(from, &bytes)).is_some()
    }

    fn send(&mut self, to: usize, parts: [&[u8]; 3]) {
        let hearers = RANKS.into_iter().filter(|&rank| rank == to || to == EVERYONE);
        hearers.for_each(|rank| self.0.carry(self.1, rank, parts.concat()));
    }

    fn everyone(&mut self) -> Option<usize> {
        Some(EVERYONE)
    }
}

impl Clock for Socket<'_> {
    fn now(&mut self) -> Instant {
        Instant::ZERO + Duration::from_millis(self.0.millis.get())
    }
}

/// Returns whether the data is right.
async fn program(world: &Comm<'_>) -> Result<bool> {
    let expected: [u16; 2100] = std::array::from_fn(|at| at as u16);
    let mut data = if world.rank() == Rank(1) { expected } else { [0; _] };
    world.broadcast(Rank(1), &mut data).timeout(Duration::from_secs(60)).await?;
    Ok(data == expected)
}

async fn rank(socket: Socket<'_>) -> Result<bool> {
    let config = Config::new(Rank(socket.1 as u32), 3, Key::new(KEY), socket.1 as u64);
    let link =
        Reliable::new(&config, socket, RANKS, FixedFragments::<_, 5, 3, 400>::new(), socket)?;
    let engine = Engine::new(config, link, FixedStorage::<3, 6, 9, 128, 256>::new())?;
    job::run(&Local::new(engine, FixedScratch::<64>::default()), program).await
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let faults = RefCell::new(input.as_chunks().0.iter().take(MOST_FAULTS).collect());
    let network = Network { faults, ..Network::default() };
    let mut ranks = Vec::from(RANKS.map(|me| Box::pin(rank(Socket(&network, me)))));
    let (mut outcomes, mut quiet) = (Vec::new(), 0);
    // A forged frame can make a rank wait for ever, as a peer's program can.
    while !ranks.is_empty() && network.millis.get() < 200_000 {
        ranks.retain_mut(|rank| {
            match rank.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(outcome) => (outcomes.push(outcome), false).1,
                Poll::Pending => true,
            }
        });
        quiet = if network.is_busy.take() { 0 } else { quiet + 1 };
        network.millis.update(|millis| millis + (quiet / 2).min(200));
        for (from, to, bytes) in network.late.borrow_mut().extract_if(.., |_| quiet > 2) {
            network.queues[to].borrow_mut().push_back((from, bytes));
        }
    }
    assert!(network.is_forged.get() || outcomes == [Ok(true); 3], "{outcomes:?}");
});
