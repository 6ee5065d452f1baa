//! The rings to one peer, with the doorbell that wakes it.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use convoke_core::internals;
use convoke_core::transport::LinkError;

use crate::choice::{Choice, Way};
use crate::huge_pages::note_exposed;
use crate::listener::ControlSocket;
use crate::memory::{Mapping, new_file};
use crate::ring::{Extent, Rings};

/// The logarithms of the least and the most bulk bytes of a ring. A larger one would not stay in the cache.
pub(crate) const SMALLEST: u8 = 12;
pub(crate) const LARGEST: u8 = 19;
/// A shorter read is not worth two looks at the clock.
const TIMED: usize = 16 << 10;

/// About 5 µs, which is several round trips.
pub(crate) const SPINS: usize = 256;

/// Returns whether `is_over`, having asked so many `times` at most.
#[inline]
pub(crate) fn spin_until(times: usize, mut is_over: impl FnMut() -> bool) -> bool {
    is_over()
        || (1..times).any(|_| {
            std::hint::spin_loop();
            is_over()
        })
}

/// When a long message is read straight from its sender's memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SingleCopy {
    Never,
    IfFaster,
    Always,
}

pub(crate) struct Connection {
    pub(crate) control: ControlSocket,
    /// The side that was called has none until the caller's file has come.
    rings: Option<Rings<Mapping>>,
    bulk: usize,
    /// The peer's, once it has come.
    doorbell: Option<OwnedFd>,
    /// The peer has closed its end, or this side has failed. Some bytes may still be in the ring.
    end: Option<LinkError>,
    /// What the engine waits to be told of: input, and room for so many bytes.
    awaits_input: bool,
    awaits_room: Option<usize>,
    single_copy: SingleCopy,
    choice: Option<Box<Choice>>,
}

impl Connection {
    pub(crate) fn answered(control: ControlSocket, single_copy: SingleCopy) -> Self {
        Self {
            control,
            rings: None,
            bulk: 0,
            doorbell: None,
            end: None,
            awaits_input: true,
            awaits_room: None,
            single_copy,
            choice: None,
        }
    }

    /// The caller makes the rings, of 2 to the power `scale` bytes.
    pub(crate) fn called(
        control: ControlSocket,
        scale: u8,
        own_doorbell: BorrowedFd<'_>,
        single_copy: SingleCopy,
    ) -> io::Result<Self> {
        let file = new_file("convoke", Extent::with_bulk(1 << scale).bytes())?;
        let mut connection = Self::answered(control, single_copy);
        connection.map(&file, scale, true)?;
        connection.control.give(scale, &[own_doorbell, file.as_fd()])?;
        Ok(connection)
    }

    fn map(&mut self, file: &OwnedFd, scale: u8, is_caller: bool) -> io::Result<()> {
        self.bulk = 1 << scale.clamp(SMALLEST, LARGEST);
        let size = Extent::with_bulk(self.bulk);
        self.rings = Some(Rings::new(Mapping::new(file, size.bytes())?, size, is_caller));
        Ok(())
    }

    /// The socket has news.
    pub(crate) fn listen(&mut self, own_doorbell: BorrowedFd<'_>) {
        while self.end.is_none() {
            self.end = match self.control.take() {
                Ok((scale, files)) => self.take_files(scale, files, own_doorbell).err(),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => Some(LinkError::Closed),
            };
        }
    }

    fn take_files(
        &mut self,
        scale: u8,
        [doorbell, rings]: [Option<OwnedFd>; 2],
        own_doorbell: BorrowedFd<'_>,
    ) -> Result<(), LinkError> {
        self.doorbell = Some(doorbell.ok_or(LinkError::NoSocket)?);
        if self.rings.is_none() {
            let file = rings.ok_or(LinkError::NoSocket)?;
            self.map(&file, scale, false).or(Err(LinkError::NoSocket))?;
            self.control.give(0, &[own_doorbell]).or(Err(LinkError::Closed))?;
        }
        self.ring_doorbell();
        Ok(())
    }

    #[inline(always)]
    fn ring_doorbell(&mut self) {
        if self.rings.as_ref().is_some_and(Rings::owes_doorbell) {
            self.wake_peer();
        }
    }

    #[cold]
    fn wake_peer(&mut self) {
        if let (Some(doorbell), Some(rings)) = (&self.doorbell, &mut self.rings) {
            // It is never read, and would take centuries to overflow.
            let _ = rustix::io::write(doorbell, &1u64.to_ne_bytes());
            rings.note_doorbell();
        }
    }

    /// Returns whether that is new.
    pub(crate) fn ask_for_doorbell(&self) -> bool {
        self.rings.as_ref().is_some_and(Rings::ask_for_doorbell)
    }

    /// Whether something has happened that the engine waits for. It is told once.
    #[inline]
    pub(crate) fn take_news(&mut self) -> bool {
        let Some(rings) = &mut self.rings else { return false };
        let has_news = self.awaits_input && rings.has_input()
            || self.awaits_room.is_some_and(|wanted| rings.room(wanted) > 0);
        if has_news {
            (self.awaits_input, self.awaits_room) = (false, None);
        }
        has_news
    }

    #[inline]
    pub(crate) fn has_input(&self) -> bool {
        self.rings.as_ref().is_some_and(Rings::has_input)
    }

    /// Spins for so many turns at most, and returns whether there is input.
    #[inline]
    pub(crate) fn await_input(&self, turns: usize) -> bool {
        self.rings.as_ref().is_some_and(|rings| spin_until(turns, || rings.watch_input()))
    }

    /// With the bytes read, says whether it has stopped short of some that have come, or of the end.
    /// `first` is for a payload that is being written, so it `spins` for each further piece of that.
    #[inline]
    pub(crate) fn read(
        &mut self,
        [first, second]: [&mut [u8]; 2],
        spins: usize,
    ) -> Result<(usize, bool), LinkError> {
        let Some(rings) = &mut self.rings else { return self.end.map_or(Ok((0, false)), Err) };
        let mut len = 0;
        if !first.is_empty() {
            let timing = self.choice.as_mut().filter(|_| first.len() >= TIMED);
            let timing = timing.map(|choice| (choice, Instant::now()));
            while len < first.len() && spin_until(spins, || rings.has_input()) {
                len += rings.read(&mut first[len..], true).or(Err(LinkError::Closed))?.0;
            }
            if let Some((choice, start)) = timing.filter(|_| len > 0) {
                choice.record(Way::Ring, len, start.elapsed());
            }
        }
        let mut has_more = false;
        if len == first.len() {
            let (more, stopped) = rings.read(second, false).or(Err(LinkError::Closed))?;
            (len, has_more) = (len + more, stopped);
        }
        self.awaits_input = len < first.len() + second.len() && !has_more;
        self.ring_doorbell();
        match self.end {
            Some(error) if len == 0 && !has_more => Err(error),
            end => Ok((len, has_more || end.is_some())),
        }
    }

    #[inline]
    pub(crate) fn write(&mut self, [frames, payload]: [&[u8]; 2]) -> Result<usize, LinkError> {
        self.end.map_or(Ok(()), Err)?;
        let Some(rings) = &mut self.rings else { return Ok(0) };
        let mut len = rings.write(frames, false);
        if len == frames.len() && !payload.is_empty() {
            len += rings.write(payload, true);
        }
        if let rest @ 1.. = frames.len() + payload.len() - len {
            self.awaits_room = Some(rest);
        }
        self.ring_doorbell();
        Ok(len)
    }

    #[inline(always)]
    pub(crate) fn peek(&mut self) -> &[u8] {
        let Some(rings) = &mut self.rings else { return &[] };
        let bytes = rings.peek();
        if bytes.is_empty() {
            // To find nothing is a short read.
            self.awaits_input = true;
        }
        bytes
    }

    /// Returns whether the end is still to be read, of which the rings give no news.
    #[inline(always)]
    pub(crate) fn consume(&mut self, len: usize) -> bool {
        if let Some(rings) = &mut self.rings {
            rings.consume(len);
        }
        self.ring_doorbell();
        self.awaits_input = true;
        self.end.is_some()
    }

    #[inline(always)]
    pub(crate) fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        // A write tells of the end.
        self.rings.as_mut().filter(|_| self.end.is_none())?.reserve(len)
    }

    #[inline(always)]
    pub(crate) fn commit(&mut self, len: usize) {
        if let Some(rings) = &mut self.rings {
            rings.commit(len);
        }
        self.ring_doorbell();
    }

    pub(crate) fn room(&mut self, wanted: usize) -> usize {
        // A write tells of the end.
        let Some(rings) = self.rings.as_mut().filter(|_| self.end.is_none()) else { return wanted };
        let room = rings.room(wanted);
        if room == 0 {
            self.awaits_room.get_or_insert(wanted);
        }
        room
    }
}

impl internals::SingleCopy for Connection {
    fn least(&self) -> usize {
        // What takes half the ring or less goes through it with no wait for the reader, which is the faster way.
        self.bulk / 2 + 1
    }

    fn expose(&mut self, payload: &[u8]) {
        if self.single_copy != SingleCopy::Never {
            note_exposed(payload);
        }
    }

    fn prefers(&mut self, len: u64, is_sender_busy: bool) -> bool {
        match self.single_copy {
            SingleCopy::IfFaster => {
                self.choice.get_or_insert_default().choose(len, is_sender_busy) == Way::Direct
            }
            other => other == SingleCopy::Always,
        }
    }

    fn pull(&mut self, address: u64, into: &mut [u8]) -> bool {
        let start = Instant::now();
        let outcome = self.control.process.read(address, into);
        match (&outcome, &mut self.choice) {
            (Ok(()), Some(choice)) => choice.record(Way::Direct, into.len(), start.elapsed()),
            // A fault concerns only this buffer.
            (Err(error), _) if error.raw_os_error() != Some(libc::EFAULT) => {
                (self.single_copy, self.choice) = (SingleCopy::Never, None);
            }
            _ => {}
        }
        outcome.is_ok()
    }
}
