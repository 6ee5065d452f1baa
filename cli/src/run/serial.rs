//! Boards on serial lines. To the job, each is a board with a UDP socket, and that socket is here.
//!
//! The *bridge* only turns frames into datagrams and back. Sealing and sending again are between the ranks, so it holds
//! nothing that a pulled cable could spoil.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::task::Waker;

use anyhow::{Context, Result};
use convoke_core::internals::is_call;
use convoke_core::transport::{Datagrams, LinkError, Serial, Stream};
use convoke_core::{Key, Rank};
use convoke_runtime::Directory;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{ControlModes, InputModes, OptionalActions, tcgetattr, tcsetattr};

/// No rank sends a board longer ones.
const FRAGMENT: usize = 8192;
/// The datagrams that wait for the line. More are lost.
const QUEUE: usize = 64;
/// How often a device that is missing is looked for.
const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
/// The label for the latest caller that is no rank, such as `convoke waits`.
const GUEST: Rank = Rank(Serial::PC.0 - 1);
/// So many bytes with no call among them are worth a word.
const NOISE_BYTES: usize = 1000;

/// A serial device, which may come and go.
struct Port {
    file: Option<File>,
    unread: VecDeque<u8>,
    is_full: bool,
    read: usize,
}

/// Eight bits, no parity, one stop bit and no flow control.
fn open(path: &Path, baud: u32) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut settings = tcgetattr(&file).map_err(|_| io::Error::other("it is no serial port"))?;
    file.try_lock().map_err(|_| io::Error::other("another program has it"))?;
    settings.make_raw();
    settings.input_modes -= InputModes::IXOFF;
    settings.control_modes -= ControlModes::CSTOPB | ControlModes::CRTSCTS;
    settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    settings.set_speed(baud)?;
    tcsetattr(&file, OptionalActions::Now, &settings)?;
    Ok(file)
}

impl Stream for Port {
    fn can_read(&mut self) -> bool {
        let mut bytes = [0; 4096];
        match self
            .file
            .as_ref()
            .filter(|_| self.unread.is_empty())
            .map(|mut file| file.read(&mut bytes))
        {
            Some(Ok(len @ 1..)) => self.unread.extend(&bytes[..len]),
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Some(_) => self.file = None,
            None => {}
        }
        !self.unread.is_empty()
    }

    fn can_write(&mut self) -> bool {
        !self.is_full
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, LinkError> {
        self.unread.read(buffer).inspect(|len| self.read += len).or(Err(LinkError::Closed))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, LinkError> {
        let outcome = rustix::io::write(self.file.as_ref().ok_or(LinkError::Closed)?, bytes);
        self.is_full = outcome == Err(rustix::io::Errno::AGAIN);
        if self.is_full { Ok(0) } else { outcome.or(Err(LinkError::Closed)) }
    }

    fn watch(&mut self, _: &Waker) {}
}

/// One line, before the coordinator has started.
pub(super) struct Bridge {
    path: PathBuf,
    baud: u32,
    file: Option<File>,
    socket: UdpSocket,
    pub(super) port: u16,
}

/// What it needs to know of the job.
pub(super) struct Job {
    /// The board's.
    pub(super) rank: Rank,
    pub(super) key: Key,
    pub(super) coordinator: SocketAddr,
    pub(super) directory: Directory,
}

impl Bridge {
    /// A device that is not there may yet be plugged in.
    pub(super) fn new(path: &Path, baud: u32, socket: UdpSocket) -> Result<Self> {
        let file = match open(path, baud) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => Some(other.with_context(|| format!("cannot open {}", path.display()))?),
        };
        socket.set_nonblocking(true)?;
        Ok(Self { path: path.into(), baud, file, port: socket.local_addr()?.port(), socket })
    }

    /// Runs for as long as the process does.
    pub(super) fn carry(self, job: &Job, say: impl Fn(String)) -> ! {
        let Self { path, baud, file, socket, .. } = self;
        let (mut buffer, port) = (
            vec![0; Serial::buffer_for(FRAGMENT)],
            Port { file, unread: VecDeque::new(), is_full: false, read: 0 },
        );
        let mut line = Serial::new(port, baud, &mut buffer);
        let mut network = Network { job, socket, guest: None, queue: VecDeque::new() };
        let (name, mut was_there, mut is_explained) = (path.display(), true, false);
        loop {
            while line.receive(&mut |label, datagram| {
                is_explained = is_explained || is_call(&job.key, datagram);
                network.send(label, datagram);
            }) {}
            network.receive();
            while line.has_room()
                && let Some((label, datagram)) = network.queue.pop_front()
            {
                line.send(label, [&datagram, &[], &[]]);
            }
            let port = line.stream();
            if port.read > NOISE_BYTES && !std::mem::replace(&mut is_explained, true) {
                say(format!(
                    "{name} sends bytes, but no call with this job's key: compare the key, and --baud"
                ));
            }
            if std::mem::replace(&mut was_there, port.file.is_some()) != was_there {
                say(if was_there {
                    format!("{name} is plugged in")
                } else {
                    format!("waiting for {name} to be plugged in")
                });
            }
            let events = if std::mem::take(&mut port.is_full) {
                PollFlags::IN | PollFlags::OUT
            } else {
                PollFlags::IN
            };
            let mut sources = vec![PollFd::new(&network.socket, PollFlags::IN)];
            sources.extend(port.file.iter().map(|file| PollFd::new(file, events)));
            // It fails only when a signal interrupts it.
            let _ = poll(&mut sources, port.file.is_none().then_some(&LOOK));
            port.file = port.file.take().or_else(|| open(&path, baud).ok());
        }
    }
}

/// The board's socket, and what each label stands for.
struct Network<'a> {
    job: &'a Job,
    socket: UdpSocket,
    guest: Option<SocketAddr>,
    queue: VecDeque<(Rank, Vec<u8>)>,
}

impl Network<'_> {
    /// Noise may have changed the label, so it can lead nowhere but into the job.
    fn address(&self, label: Rank) -> Option<SocketAddr> {
        match label {
            Serial::PC => Some(self.job.coordinator),
            GUEST => self.guest,
            rank => self.job.directory.for_datagrams(rank, self.job.rank),
        }
    }

    fn send(&self, label: Rank, datagram: &[u8]) {
        let Some(mut to) = self.address(label) else { return };
        if let (IpAddr::V4(ip), true) = (to.ip(), self.job.coordinator.is_ipv6()) {
            to.set_ip(ip.to_ipv6_mapped().into());
        }
        // What the system refuses is lost, like any other datagram.
        let _ = self.socket.send_to(datagram, to);
    }

    fn receive(&mut self) {
        let mut buffer = [0; 2 * FRAGMENT];
        for _ in 0..QUEUE {
            let Ok((len, from)) = self.socket.recv_from(&mut buffer) else { return };
            let (from, datagram) =
                (SocketAddr::new(from.ip().to_canonical(), from.port()), buffer[..len].to_vec());
            let ranks = (0..self.job.directory.listeners().len() as u32).map(Rank);
            let mut label =
                ranks.chain([Serial::PC, GUEST]).find(|&label| self.address(label) == Some(from));
            if label.is_none() && is_call(&self.job.key, &datagram) {
                (label, self.guest) = (Some(GUEST), Some(from));
            }
            // A caller does not know yet how slow the line is, and repeats itself.
            let new = label.map(|label| (label, datagram)).filter(|new| !self.queue.contains(new));
            self.queue.extend(new);
            self.queue.truncate(QUEUE);
        }
    }
}
