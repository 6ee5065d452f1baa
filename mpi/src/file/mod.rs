//! Files. Every rank opens the file itself. A collective call ends with the ranks agreeing on its outcome.
//!
//! | file | job |
//! |---|---|
//! | `view` | from offsets in a view to bytes of the file |
//! | `pointer` | a rank's own pointer, and the shared one |
//! | `access` | reads and writes, in all their forms |

#![allow(unsafe_code, reason = "two of its calls are the C library's")]

pub(crate) mod access;
pub(crate) mod pointer;
pub(crate) mod view;

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, io};

use convoke::Max;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use self::view::View;
use crate::abi::*;
use crate::argument::{Out, Text};
use crate::comm::{Comm, Core};
use crate::errhandler::{Handling, OF_FILES, Slot};
use crate::error::{Error, Result, ensure};
use crate::error_code;
use crate::group::Group;
use crate::handle::{Held, Object, object};
use crate::info::{Hints, Pairs};
use crate::request::complete;
use crate::sync::lock;
use crate::window::{Exposed, Flavour};

/// By which programs tell ROMIO the kind of file system.
const PREFIXES: [&str; 5] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:"];

pub(crate) struct File {
    file: fs::File,
    path: PathBuf,
    mode: i32,
    group: Arc<Group>,
    /// Rank 0's part is the shared pointer. The collectives use its communicator.
    shared: Exposed,
    view: Mutex<Arc<View>>,
    pointer: Mutex<i64>,
    is_atomic: AtomicBool,
    /// For an atomic access, since the system's lock does not keep this process's threads apart.
    turn: Mutex<()>,
    /// The bytes of the split collective that has begun.
    split: Mutex<Option<usize>>,
    handle: OnceLock<Handle>,
    hints: Mutex<Pairs>,
    pub(crate) errhandler: Slot,
}

impl Object for File {
    object!(File, "file", FILE_NULL, ERR_FILE);
}

/// Says "cannot `action` `path`".
fn failure<E: Into<io::Error>>(action: &str, path: &Path) -> impl FnOnce(E) -> Error {
    move |error| {
        let error = error.into();
        let class = match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => ERR_NO_SUCH_FILE,
            Some(Errno::EXIST) => ERR_FILE_EXISTS,
            Some(Errno::ACCESS | Errno::PERM) => ERR_ACCESS,
            Some(Errno::ROFS) => ERR_READ_ONLY,
            Some(Errno::NOSPC) => ERR_NO_SPACE,
            Some(Errno::DQUOT) => ERR_QUOTA,
            Some(Errno::TXTBSY | Errno::BUSY) => ERR_FILE_IN_USE,
            Some(Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => ERR_BAD_FILE,
            _ => ERR_IO,
        };
        Error::new(class, format!("cannot {action} {path:?}: {error}"))
    }
}

/// A collective that fails at every rank if `own` has at any. The outer error is the collective's.
async fn agreed<T>(comm: &Core, own: Result<T>) -> convoke::Result<Result<T>> {
    let failure =
        convoke::file::agree(comm, own.as_ref().err().map(|error| error.0.code as u32)).await?;
    Ok(match (own, failure.map(|(rank, class)| (rank, class as i32))) {
        (Ok(_), Some((rank, class))) => Err(Error::new(
            class,
            format!("it has failed at rank {rank}, with {}", error_code::name(class)),
        )),
        (own, _) => own,
    })
}

fn agree<T>(comm: &Core, own: Result<T>) -> Result<T> {
    complete(agreed(comm, own))?
}

/// A collective that fails unless all ranks give the same.
fn check_same(comm: &Core, what: &str, value: i64) -> Result<()> {
    let mut most = [value, !value];
    complete(comm.allreduce(&mut most, Max))?;
    ensure!(most[0] == !most[1], ERR_NOT_SAME, "the ranks disagree on {what}");
    Ok(())
}

impl File {
    fn comm(&self) -> &Core {
        self.shared.comm()
    }

    fn handling(&self) -> Handling {
        (self.errhandler.get(), self.handle.get().copied().unwrap_or(FILE_NULL))
    }

    fn view(&self) -> Arc<View> {
        lock(&self.view).clone()
    }

    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(failure("measure", &self.path))?.len())
    }

    fn check_mode(&self, writes: bool) -> Result<()> {
        ensure!(
            !writes || self.mode & MODE_RDONLY == 0,
            ERR_READ_ONLY,
            "the file is open only for reading"
        );
        ensure!(
            writes || self.mode & MODE_WRONLY == 0,
            ERR_ACCESS,
            "the file is open only for writing"
        );
        Ok(())
    }

    fn check_seekable(&self) -> Result<()> {
        ensure!(
            self.mode & MODE_SEQUENTIAL == 0,
            ERR_UNSUPPORTED_OPERATION,
            "the file is open with MPI_MODE_SEQUENTIAL"
        );
        Ok(())
    }

    /// A collective on a `value` that all ranks give, in which only rank 0 acts.
    fn at_first(
        &self,
        (what, value): (&str, i64),
        action: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        check_same(self.comm(), what, value)?;
        agree(self.comm(), if self.comm().rank().0 == 0 { action() } else { Ok(()) })
    }

    fn resize(
        &self,
        size: i64,
        action: impl FnOnce(&fs::File, u64) -> io::Result<()>,
    ) -> Result<()> {
        self.at_first(("the size", size), || {
            ensure!(size >= 0, ERR_ARG, "the size is {size}");
            self.check_mode(true).and(self.check_seekable())?;
            action(&self.file, size as u64).map_err(failure("resize", &self.path))
        })
    }
}

fn path(name: &Text) -> Result<PathBuf> {
    let name = name.read()?;
    Ok(OsStr::from_bytes(
        PREFIXES.iter().find_map(|it| name.strip_prefix(it.as_bytes())).unwrap_or(name),
    )
    .into())
}

fn open(path: &Path, mode: i32, is_first: bool) -> Result<fs::File> {
    let has = |flags| mode & flags != 0;
    let others = MODE_CREATE
        | MODE_EXCL
        | MODE_DELETE_ON_CLOSE
        | MODE_UNIQUE_OPEN
        | MODE_SEQUENTIAL
        | MODE_APPEND;
    let mut flags = match mode & !others {
        MODE_RDONLY if !has(MODE_CREATE | MODE_EXCL) => OFlags::RDONLY,
        MODE_RDWR if !has(MODE_SEQUENTIAL) => OFlags::RDWR,
        MODE_WRONLY => OFlags::WRONLY,
        _ => {
            return Err(Error::new(
                ERR_AMODE,
                format!("the access mode {mode} is no combination that the standard allows"),
            ));
        }
    };
    flags.set(OFlags::CREATE, is_first && has(MODE_CREATE));
    flags.set(OFlags::EXCL, is_first && has(MODE_CREATE) && has(MODE_EXCL));
    let file = rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o666))
        .map(fs::File::from);
    file.and_then(|file| if path.is_dir() { Err(Errno::ISDIR) } else { Ok(file) })
        .map_err(failure("open", path))
}

pub(crate) fn file_open(
    comm: Held<Comm>,
    name: Text,
    mode: i32,
    hints: Hints,
    new: Out<FileHandle>,
) -> Result<()> {
    new.set(FILE_NULL)?;
    let all = comm.intra()?;
    let path = agree(all, path(&name))?;
    check_same(all, "the access mode", mode.into())?;
    let made = agree(all, (comm.rank == 0).then(|| open(&path, mode, true)).transpose())?;
    let file = agree(all, made.map_or_else(|| open(&path, mode, false), Ok))?;
    let shared = Exposed::open(
        &comm,
        (if comm.rank == 0 { size_of::<i64>() } else { 0 }, None),
        Flavour::FilePointer,
    )?;
    // The program may change its directory before the file is deleted.
    let (path, view) =
        (std::path::absolute(&path).unwrap_or(path), Mutex::new(View::of_bytes()?.into()));
    let (pointer, is_atomic, turn, split, handle, kept) = Default::default();
    let (group, errhandler) = (comm.group.clone(), OF_FILES.inherit());
    let own = Arc::new(File {
        file,
        path,
        mode,
        group,
        shared,
        view,
        pointer,
        is_atomic,
        turn,
        split,
        handle,
        hints: kept,
        errhandler,
    });
    lock(&own.hints).apply_hints(&hints);
    if mode & MODE_APPEND != 0 {
        own.reset_pointers(own.size()? as i64)?;
    }
    let handle = own.clone().publish()?;
    new.set(*own.handle.get_or_init(|| handle))
}

pub(crate) fn file_close(handle: Out<FileHandle>) -> Result<()> {
    let own = File::withdraw(handle.get().into())?;
    let handling = own.handling();
    handle.set(FILE_NULL)?;
    let close = || {
        let own = Arc::into_inner(own).ok_or_else(|| {
            Error::new(ERR_FILE_IN_USE, "an access to the file is still in progress")
        });
        let File { file, path, mode, shared, .. } = own?;
        // SAFETY: the number is this file's own, and is used no more.
        let is_closed = unsafe { libc::close(file.into_raw_fd()) } == 0;
        let mut outcome = agree(
            shared.comm(),
            is_closed
                .then_some(())
                .ok_or_else(io::Error::last_os_error)
                .map_err(failure("close", &path)),
        );
        if mode & MODE_DELETE_ON_CLOSE != 0 {
            let deleted = if shared.comm().rank().0 == 0 { delete(&path) } else { Ok(()) };
            outcome = outcome.and(agree(shared.comm(), deleted));
        }
        outcome.and(shared.close())
    };
    close().map_err(|error| error.handled(handling))
}

fn delete(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(failure("delete", path))
}

pub(crate) fn file_delete(name: Text, _: Hints) -> Result<()> {
    delete(&path(&name)?)
}

pub(crate) fn file_set_size(file: Held<File>, size: i64) -> Result<()> {
    file.resize(size, fs::File::set_len)
}

pub(crate) fn file_preallocate(file: Held<File>, size: i64) -> Result<()> {
    file.resize(size, |file, _| {
        // SAFETY: it takes any numbers. Unlike the system call, it works on every file system.
        let code = unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, size) };
        if code == 0 || size == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
    })
}

pub(crate) fn file_get_size(file: Held<File>, size: Out<i64>) -> Result<()> {
    size.set(file.size()? as i64)
}

pub(crate) fn file_sync(file: Held<File>) -> Result<()> {
    let synced = if file.mode & MODE_RDONLY == 0 { file.file.sync_data() } else { Ok(()) };
    agree(file.comm(), synced.map_err(failure("sync", &file.path)))
}

pub(crate) fn file_set_atomicity(file: Held<File>, flag: bool) -> Result<()> {
    check_same(file.comm(), "the atomicity", flag.into())
        .map(|()| file.is_atomic.store(flag, Relaxed))
}

pub(crate) fn file_get_atomicity(file: Held<File>, flag: Out<i32>) -> Result<()> {
    flag.set(file.is_atomic.load(Relaxed))
}

pub(crate) fn file_get_amode(file: Held<File>, mode: Out<i32>) -> Result<()> {
    mode.set(file.mode)
}

pub(crate) fn file_get_group(file: Held<File>, group: Out<Handle>) -> Result<()> {
    group.set(file.group.clone().publish()?)
}

pub(crate) fn file_get_info(file: Held<File>, info: Out<Handle>) -> Result<()> {
    lock(&file.hints).clone().give(info)
}

pub(crate) fn file_set_info(file: Held<File>, hints: Hints) -> Result<()> {
    lock(&file.hints).apply_hints(&hints);
    Ok(())
}
