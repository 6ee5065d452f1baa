use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::task::Waker;

use convoke_core::transport::{ChannelId, Config, Driver, Engine, Idle, Incoming, Link, LinkError, Local};
use convoke_core::{Instant, Key, Rank, Result, Sum, job};
use convoke_heap::{HeapScratch, HeapStorage, Limits};

const CAPACITY: usize = 4096;

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    bytes: VecDeque<u8>,
    is_closed: bool,
}

/// One end of a connection.
struct Socket {
    peer: Rank,
    input: Arc<Mutex<Pipe>>,
    output: Arc<Mutex<Pipe>>,
}

#[derive(Default)]
struct Events {
    /// Connections that wait to be accepted.
    backlog: VecDeque<Socket>,
    /// A peer has read, written, connected or closed since the last `refresh`.
    has_changed: bool,
}

/// Each rank has a port, through which its peers connect to it and wake it.
#[derive(Default)]
struct Port {
    events: Mutex<Events>,
    changed: Condvar,
}

impl Port {
    fn notify(&self) {
        self.events.lock().unwrap().has_changed = true;
        self.changed.notify_one();
    }
}

struct PipeLink<'a> {
    me: Rank,
    ports: &'a [Port],
    sockets: BTreeMap<ChannelId, Socket>,
    ready: Vec<ChannelId>,
    epoch: std::time::Instant,
}

impl<'a> PipeLink<'a> {
    fn new(me: Rank, ports: &'a [Port]) -> Self {
        Self { me, ports, sockets: BTreeMap::new(), ready: Vec::new(), epoch: std::time::Instant::now() }
    }

    fn port(&self, rank: Rank) -> &'a Port {
        &self.ports[rank.index()]
    }
}

impl Link for PipeLink<'_> {
    fn now(&mut self) -> Instant {
        Instant::ZERO + self.epoch.elapsed()
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        let near = Socket { peer, input: Arc::default(), output: Arc::default() };
        let far = Socket { peer: self.me, input: near.output.clone(), output: near.input.clone() };
        self.sockets.insert(channel, near);
        self.port(peer).events.lock().unwrap().backlog.push_back(far);
        self.port(peer).notify();
        Ok(())
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.port(self.me).events.lock().unwrap().backlog.front().map(|_| Incoming::Stranger)
    }

    fn accept(&mut self, channel: ChannelId) {
        let socket = self.port(self.me).events.lock().unwrap().backlog.pop_front();
        self.sockets.insert(channel, socket.expect("`incoming` has reported it"));
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let socket = self.sockets.get(&channel).ok_or(LinkError::Closed)?;
        let mut pipe = socket.input.lock().unwrap();
        if pipe.bytes.is_empty() {
            return if pipe.is_closed { Err(LinkError::Closed) } else { Ok(0) };
        }
        let len = pipe.bytes.len().min(buffers[0].len() + buffers[1].len());
        buffers.into_iter().flatten().zip(pipe.bytes.drain(..len)).for_each(|(place, byte)| *place = byte);
        if pipe.is_closed {
            self.ready.push(channel); // The engine has yet to see the end of the stream.
        }
        self.port(socket.peer).notify(); // The peer may be waiting for room.
        Ok(len)
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let socket = self.sockets.get(&channel).ok_or(LinkError::Closed)?;
        let mut pipe = socket.output.lock().unwrap();
        if pipe.is_closed {
            return Err(LinkError::Closed);
        }
        let len = (CAPACITY - pipe.bytes.len()).min(buffers[0].len() + buffers[1].len());
        pipe.bytes.extend(buffers.into_iter().flatten().take(len));
        if len > 0 {
            self.port(socket.peer).notify();
        }
        Ok(len)
    }

    fn close(&mut self, channel: ChannelId) {
        if let Some(socket) = self.sockets.remove(&channel) {
            socket.output.lock().unwrap().is_closed = true;
            socket.input.lock().unwrap().is_closed = true;
            self.port(socket.peer).notify();
        }
    }

    /// This link does not record which channel has changed, so it reports them all.
    fn refresh(&mut self) {
        if std::mem::take(&mut self.port(self.me).events.lock().unwrap().has_changed) {
            self.ready = self.sockets.keys().copied().collect();
        }
    }

    fn ready(&mut self) -> Option<ChannelId> {
        self.ready.pop()
    }

    fn poll_at(&self) -> Instant {
        let is_called = !self.port(self.me).events.lock().unwrap().backlog.is_empty();
        if is_called || !self.ready.is_empty() { Instant::ZERO } else { Instant::NEVER }
    }
}

impl Idle for PipeLink<'_> {
    fn sleep(&mut self, until: Instant) -> Result<()> {
        let (port, timeout) = (self.port(self.me), until - self.now());
        let events = port.events.lock().unwrap();
        drop(port.changed.wait_timeout_while(events, timeout, |events| !events.has_changed));
        Ok(())
    }

    /// This link has no timer, so it asks to be polled again at once. That is correct, but keeps a core busy.
    fn wake_at(&mut self, _until: Instant, waker: &Waker) {
        waker.wake_by_ref();
    }
}

/// Peers learn at once that this rank is gone.
impl Drop for PipeLink<'_> {
    fn drop(&mut self) {
        while let Some(&channel) = self.sockets.keys().next() {
            self.close(channel);
        }
    }
}

fn run_rank(me: Rank, ports: &[Port]) -> Result<u32> {
    // A real job needs a secret key, and a seed that is new at each start.
    let config = Config::new(me, ports.len() as u32, Key::new([7; 32]), me.0.into());
    let storage = HeapStorage::new(&Limits::HOST, ports.len());
    let engine = Engine::new(config, PipeLink::new(me, ports), storage)?;
    let driver = Local::new(engine, HeapScratch::new(&Limits::HOST));
    driver.block_on(job::run(&driver, async |world| {
        let mut numbers = [world.rank().0; 10_000];
        world.allreduce(&mut numbers, Sum).await.map(|()| numbers[9_999])
    }))?
}

fn main() {
    let ports: &[Port; 4] = &Default::default();
    std::thread::scope(|scope| {
        for me in 0..4 {
            scope.spawn(move || assert_eq!(run_rank(Rank(me), ports), Ok(6)));
        }
    });
}
