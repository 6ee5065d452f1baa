//! Reads and writes. One that is independent is over when its call returns, and so is a split collective when it has begun.

#![allow(unsafe_code, reason = "it takes the system's lock on a part of the file")]

use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use convoke::file::{self, PIECE, Placement, Source, Survey};

use super::view::View;
use super::{File, agreed, failure};
use crate::abi::*;
use crate::argument::{self, Address, Out, Statuses};
use crate::comm::Core;
use crate::datatype::pack::{from_external, to_external};
use crate::datatype::{Data, Datatype};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object};
use crate::request::{self, Task, Work, complete};
use crate::status::Outcome;
use crate::sync::lock;

/// The generic argument of each function.
pub(crate) const READ: bool = false;
pub(crate) const WRITE: bool = true;

#[derive(Clone, Copy)]
enum Place {
    At(i64),
    Own,
    Shared,
    /// The shared pointer, in the order of the ranks.
    Ordered,
}

/// As the program gave it, so that a rank whose count or type is wrong still takes part in a collective.
type Buffer = (Address, i64, Handle);

struct Access {
    data: Data,
    view: Arc<View>,
    /// Among those that the view shows.
    bytes: Range<usize>,
    /// What a write has converted.
    external: Option<Vec<u8>>,
    writes: bool,
}

impl Access {
    /// Checks it, and moves its pointer.
    fn new(
        file: &File,
        writes: bool,
        place: Place,
        (address, count, datatype): Buffer,
    ) -> Result<Self> {
        let view = file.view();
        let checked = file.check_mode(writes).and_then(|()| {
            let data = Data::new(address, argument::count(count)?, Datatype::find(datatype)?)?;
            let len = if view.is_external() {
                data.count.saturating_mul(data.datatype.signature.summary.external)
            } else {
                data.len
            };
            Ok((view.count(len)?, len, data))
        });
        let count = checked.as_ref().map_or(0, |checked| checked.0);
        let offset = match place {
            Place::At(offset) => file.check_seekable().map(|()| offset),
            Place::Own => file.check_seekable().map(|()| {
                let pointer = &mut *lock(&file.pointer);
                std::mem::replace(pointer, pointer.saturating_add(count))
            }),
            Place::Shared => file.advance_shared(count),
            Place::Ordered => file.advance_in_order(count),
        };
        let (_, len, data) = checked?;
        let (bytes, mut external) =
            (view.locate(offset?, len)?, (writes && view.is_external()).then(|| vec![0; len]));
        ensure!(!writes || bytes.len() == len, ERR_IO, "the view's file type is empty");
        external.as_mut().map_or(Ok(()), |external| to_external(&data, external))?;
        Ok(Self { data, view, bytes, external, writes })
    }

    fn walk(&self, packed: Range<usize>, visit: &mut dyn FnMut(file::Runs)) {
        self.view.walk(self.bytes.start + packed.start..self.bytes.start + packed.end, visit);
    }

    fn source<'a>(&'a self, pack: &'a (dyn Fn(usize, &mut [u8]) + Sync)) -> Source<'a> {
        self.external
            .as_deref()
            .or(self.data.bytes().map(|bytes| &*bytes))
            .map_or(Source::Packer(self.data.len, pack), Source::Bytes)
    }

    /// Gives the bytes of the program's buffer that it has filled.
    fn read(&self, file: &File, placement: Placement<'_>) -> Result<usize> {
        let read = |start, into: &mut [u8]| {
            file::read(&file.file, placement, start, into).map_err(failure("read", &file.path))
        };
        let len = self.bytes.len();
        if self.view.is_external() {
            let mut external = vec![0; len];
            let count = read(0, &mut external)?;
            return from_external(&self.data, &external[..count]);
        } else if let Some(bytes) = self.data.bytes() {
            return read(0, &mut bytes[..len]);
        }
        let (mut piece, mut done) = (vec![0; len.min(PIECE)], 0);
        while let count @ 1.. = read(done, &mut piece[..PIECE.min(len - done)])? {
            self.data.unpack(done, &piece[..count]);
            done += count;
        }
        Ok(done)
    }

    /// Gives the bytes of the program's buffer that it has moved.
    fn alone(&self, file: &File) -> Result<usize> {
        let placement: Placement<'_> = &|packed, visit| self.walk(packed, visit);
        let perform = || match self.writes {
            READ => self.read(file, placement),
            WRITE => file::write(
                &file.file,
                placement,
                self.source(&|from, into| self.data.pack(from, into)),
            )
            .map(|()| self.data.len)
            .map_err(failure("write", &file.path)),
        };
        if self.bytes.is_empty() || !file.is_atomic.load(Relaxed) {
            return perform();
        }
        let (_turn, span) = (lock(&file.turn), Survey::of(placement, 0..self.bytes.len()).span);
        set_lock(file, &span, if self.writes { libc::F_WRLCK } else { libc::F_RDLCK })?;
        let outcome = perform();
        set_lock(file, &span, libc::F_UNLCK).and(outcome)
    }
}

fn set_lock(file: &File, span: &Range<u64>, kind: i32) -> Result<()> {
    let (l_start, l_len) = (span.start as i64, (span.end - span.start) as i64);
    let lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start,
        l_len,
        l_pid: 0,
    };
    // SAFETY: that is the argument which this command takes.
    while unsafe { libc::fcntl(file.file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) } != 0 {
        match io::Error::last_os_error() {
            error if error.kind() == io::ErrorKind::Interrupted => {}
            error => return Err(failure("lock", &file.path)(error)),
        }
    }
    Ok(())
}

/// A collective, in which a rank whose arguments are wrong has no bytes. `comm` is the file's, or a request's handle of it.
async fn together(
    file: &File,
    comm: &Core,
    writes: bool,
    access: Result<Access>,
) -> convoke::Result<Result<usize>> {
    if !writes || file.is_atomic.load(Relaxed) {
        return agreed(comm, access.and_then(|access| access.alone(file))).await;
    }
    let own = access.as_ref().ok();
    let placement: Placement<'_> =
        &|packed, visit| own.into_iter().for_each(|own| own.walk(packed.clone(), visit));
    let pack = |from, into: &mut [u8]| own.into_iter().for_each(|own| own.data.pack(from, into));
    let written = file::write_all(
        comm,
        &file.file,
        placement,
        own.map_or(Source::Bytes(&[]), |own| own.source(&pack)),
    )
    .await?;
    let written = written.map_err(failure("write", &file.path));
    agreed(comm, access.and_then(|access| written.map(|()| access.data.len))).await
}

fn outcome(result: Result<usize>) -> Outcome {
    Outcome { bytes: *result.as_ref().unwrap_or(&0) as u64, error: result.err(), ..Outcome::EMPTY }
}

fn independent(file: &File, writes: bool, place: Place, buffer: Buffer) -> Result<usize> {
    Access::new(file, writes, place, buffer)?.alone(file)
}

fn collective(file: &File, writes: bool, place: Place, buffer: Buffer) -> Result<usize> {
    complete(together(file, file.comm(), writes, Access::new(file, writes, place, buffer)))?
}

fn run_alone(
    file: Held<File>,
    writes: bool,
    place: Place,
    buffer: Buffer,
    status: Statuses,
) -> Result<()> {
    outcome(independent(&file, writes, place, buffer)).tell(status, 0)
}

fn run_together(
    file: Held<File>,
    writes: bool,
    place: Place,
    buffer: Buffer,
    status: Statuses,
) -> Result<()> {
    outcome(collective(&file, writes, place, buffer)).tell(status, 0)
}

fn start_alone(
    file: Held<File>,
    writes: bool,
    place: Place,
    buffer: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    request.set(REQUEST_NULL)?;
    request::start(
        None,
        Work::Done(outcome(Ok(independent(&file, writes, place, buffer)?))),
        request,
    )
}

fn start_together(
    file: Held<File>,
    writes: bool,
    place: Place,
    buffer: Buffer,
    request: Out<Handle>,
) -> Result<()> {
    let (access, own, (task, ending)) =
        (Access::new(&file, writes, place, buffer), file.clone(), Task::new());
    let running = file.comm().start((), async move |comm, ()| {
        let result =
            together(&own, comm, writes, access).await.unwrap_or_else(|error| Err(error.into()));
        let result = result.map_err(|error| error.handled(own.handling()));
        // Once the program knows of the end, it may close the file.
        drop(own);
        ending.end_with(outcome(result))
    });
    request::start(None, Work::Task(task.with(running)), request)
}

fn begin_together(file: Held<File>, writes: bool, place: Place, buffer: Buffer) -> Result<()> {
    let split = &mut *lock(&file.split);
    ensure!(split.is_none(), ERR_IO, "a split collective on the file has not been ended");
    collective(&file, writes, place, buffer).map(|bytes| *split = Some(bytes))
}

pub(crate) fn end(file: Held<File>, _: Address, status: Statuses) -> Result<()> {
    let bytes = lock(&file.split).take();
    outcome(bytes.ok_or_else(|| Error::new(ERR_IO, "no split collective on the file has begun")))
        .tell(status, 0)
}

/// Each function's name, where it accesses the file, and how.
macro_rules! functions {
    ($($name:ident $place:ident $(($offset:ident))? $how:ident $(($last:ident: $type:ty))?;)*) => {$(
        pub(crate) fn $name<const WRITES: bool>(
            file: Held<File>, $($offset: i64,)? address: Address, count: i64, datatype: Handle, $($last: $type)?
        ) -> Result<()> {
            $how(file, WRITES, Place::$place $(($offset))?, (address, count, datatype), $($last)?)
        }
    )*};
}

functions! {
    at At(offset) run_alone(status: Statuses);
    own Own run_alone(status: Statuses);
    shared Shared run_alone(status: Statuses);
    at_all At(offset) run_together(status: Statuses);
    all Own run_together(status: Statuses);
    ordered Ordered run_together(status: Statuses);
    start_at At(offset) start_alone(request: Out<Handle>);
    start_own Own start_alone(request: Out<Handle>);
    start_shared Shared start_alone(request: Out<Handle>);
    start_at_all At(offset) start_together(request: Out<Handle>);
    start_all Own start_together(request: Out<Handle>);
    begin_at_all At(offset) begin_together;
    begin_all Own begin_together;
    begin_ordered Ordered begin_together;
}
