//! Asking ranks what they wait for, as an operator does and as the lowest rank on a PC does when it is stalled.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use convoke_core::internals::{Listener, Observation, Query};
use convoke_core::transport::{ChannelId, Config, Guard, Link};
use convoke_core::{Cause, Key, Rank};

use crate::rank::{Shared, Stall};
use crate::system::lock;
use crate::threads::Passive;
use crate::udp::{self, Udp};
use crate::{fresh_seed, warn};

/// For one rank's answer. A slow serial line takes seconds.
const PATIENCE: Duration = Duration::from_secs(5);
/// So many ranks are asked at once.
const AT_ONCE: usize = 32;
const LONGEST_ANSWER: u64 = 1 << 16;

/// While some rank is not stalled, it is asked again after pauses that double between these.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);

const CHANNEL: ChannelId = ChannelId::new(0);

/// A connection by datagrams, which blocks.
struct Call(Udp, Instant);

impl Call {
    fn until_moved(
        &mut self,
        mut attempt: impl FnMut(&mut Udp) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let outcome = attempt(&mut self.0);
            self.0.refresh();
            match outcome {
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock && self.1.elapsed() < PATIENCE =>
                {
                    thread::sleep(Duration::from_millis(1));
                }
                outcome => return outcome,
            }
        }
    }
}

impl Read for Call {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.until_moved(|link| udp::moved(link.read(CHANNEL, [buffer, &mut []])))
    }
}

impl Write for Call {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.until_moved(|link| udp::moved(link.write(CHANNEL, [bytes, &[]])))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn exchange(
    query: &Query<'_>,
    mut stream: impl Read + Write,
) -> io::Result<Result<Observation, Cause>> {
    let (mut theirs, mut rest) = (query.greeting(), Vec::new());
    stream.write_all(&query.greeting())?;
    stream.read_exact(&mut theirs)?;
    let proof = match query.prove(theirs) {
        Ok(proof) => proof,
        Err(cause) => return Ok(Err(cause)),
    };
    stream.write_all(proof.as_ref())?;
    // However it ends, what has come counts.
    let _ = stream.take(LONGEST_ANSWER).read_to_end(&mut rest);
    Ok(query.read(theirs, &mut rest))
}

/// `None` if there is no answer.
fn observe(key: &Key, rank: Rank, listener: &Listener) -> Option<Result<Observation, Cause>> {
    let (seed, address) = (fresh_seed().ok()?, listener.address());
    let query = Query::new(key, seed, rank, !listener.has_tcp());
    if listener.has_tcp() {
        let stream = TcpStream::connect_timeout(&address, PATIENCE).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        return exchange(&query, stream).ok();
    }
    let socket =
        std::net::UdpSocket::bind(SocketAddr::new(crate::addresses::any_like(address.ip()), 0))
            .ok()?;
    let mut link =
        udp::small_link(&Config::new(Query::OBSERVER, 0, key.clone(), seed), socket, 1).ok()?;
    *link.addresses() = vec![address; rank.index() + 1];
    link.dial(CHANNEL, rank).ok()?;
    exchange(&query, Call(link, Instant::now())).ok()
}

fn lines(rank: Rank, observation: &Observation) -> impl Iterator<Item = String> {
    let idle = observation.waits.is_empty().then_some("waits for no other rank");
    observation
        .waits
        .iter()
        .map(String::as_str)
        .chain(idle)
        .map(move |wait| format!("rank {rank} {wait}"))
}

/// Asks the ranks that listen there, and gives at least a line for each.
pub fn report_waits(key: &Key, listeners: &[Listener]) -> Vec<String> {
    if listeners.iter().all(|listener| listener.address().port() == 0) {
        return vec!["the job has not started".into()];
    }
    let ask = |rank: Rank| {
        let listener = &listeners[rank.index()];
        match (listener.address().port() != 0).then(|| observe(key, rank, listener)) {
            Some(Some(Ok(observation))) => lines(rank, &observation).collect(),
            Some(Some(Err(cause))) => vec![format!("rank {rank} {cause}")],
            Some(None) => vec![format!("rank {rank} does not answer at {}", listener.address())],
            None => vec![format!("rank {rank} has not joined")],
        }
    };
    let ranks: Vec<_> = (0..listeners.len() as u32).map(Rank).collect();
    thread::scope(|scope| {
        let share = ranks.len().div_ceil(AT_ONCE);
        let askers: Vec<_> = (ranks.chunks(share))
            .map(|some| scope.spawn(|| some.iter().copied().flat_map(ask).collect::<Vec<_>>()))
            .collect();
        askers.into_iter().flat_map(|asker| asker.join().expect("asking does not panic")).collect()
    })
}

impl Shared {
    /// Whether the program does something else than wait for its operations, as it does unless this is told otherwise.
    pub fn note_busy(&self, is_busy: bool) {
        self.with_engine(|engine| engine.note_busy(is_busy));
    }

    /// For a thread that has slept, and served the engine. The lowest rank on a PC looks after the whole job.
    pub(crate) fn look_for_stall(&self) {
        let mut stall = lock(&self.stall);
        let (is_quiescent, is_stalled) = self
            .with_engine(|engine| (engine.machine().is_quiescent(), engine.machine().is_stalled()));
        if !is_quiescent {
            *stall = None;
        } else if is_stalled && stall.is_none() {
            let lasts = Arc::downgrade(stall.insert(Arc::new(Stall)));
            let (me, living) = self.with_engine(|engine| {
                let peers = engine.link().peers();
                let all = (0..).map(Rank).zip(peers.iter().copied());
                (
                    engine.rank(),
                    all.filter(|&(rank, _)| !engine.machine().has_lost(rank)).collect::<Vec<_>>(),
                )
            });
            if living
                .iter()
                .find(|(_, listener)| listener.backlog)
                .is_some_and(|&(rank, _)| rank == me)
            {
                let key = self.key.clone();
                // With no room for a thread, there is no report.
                let _ = thread::Builder::new()
                    .name("convoke-observer".into())
                    .spawn(move || watch(&key, &living, &lasts));
            }
        }
    }
}

/// Reports once all `ranks` are stalled together.
fn watch(key: &Key, ranks: &[(Rank, Listener)], lasts: &Weak<Stall>) {
    let (_passive, mut pause, mut moving) = (Passive::new(), FIRST_PAUSE, 0);
    let stalled = |place: usize| {
        let (rank, listener) = &ranks[place];
        observe(key, *rank, listener).and_then(Result::ok).filter(|it| it.is_stalled).ok_or(place)
    };
    while lasts.strong_count() > 0 {
        // The one that was moving is likely to be so still.
        match stalled(moving)
            .and_then(|_| (0..ranks.len()).map(stalled).collect::<Result<Vec<_>, _>>())
        {
            Ok(all) if lasts.strong_count() > 0 => {
                warn(
                    "every rank waits and nothing moves, which is a deadlock unless something outside the job wakes one",
                );
                return ranks
                    .iter()
                    .zip(&all)
                    .flat_map(|((rank, _), it)| lines(*rank, it))
                    .for_each(warn);
            }
            Ok(_) => {}
            Err(place) => moving = place,
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
