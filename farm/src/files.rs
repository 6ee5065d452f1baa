//! Copying a file in pieces, in either direction.

use std::fs::{Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::TempPath;
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

/// The most bytes of output or of a file in one message.
pub const CHUNK: usize = 32 << 10;

/// One message of a file that is being copied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Piece {
    Begin,
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The permissions, and when the file was changed, since 1970.
    End {
        mode: u32,
        modified: Duration,
    },
}

/// It changes whenever the file is written or replaced, since nobody can set a file's time of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    len: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub(crate) async fn of(path: &Path) -> io::Result<Self> {
        let path = path.to_owned();
        // NFS asks its server only when a file is opened.
        let read = move || open(&path).map(|(_, file)| file);
        let file = tokio::task::spawn_blocking(read).await??;
        let (modified, changed) =
            ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Ok(Self { inode: file.ino(), len: file.len(), modified, changed })
    }

    /// Whether `chmod` or `ln` could be all that lies between them. So could `cp -p`.
    pub(crate) fn is_like(self, other: Self) -> bool {
        Self { changed: other.changed, ..self } == other
    }

    /// Waits until a write would get another stamp. A file system's clock ticks in milliseconds, or in seconds.
    pub(crate) async fn wait_for_next_tick(self) {
        let (seconds, nanos) = self.changed;
        let tick = Duration::from_millis(if nanos == 0 { 2000 } else { 20 });
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let age = now.abs_diff(Duration::new(seconds.max(0) as u64, nanos as u32));
        if let Some(rest) = tick.checked_sub(age) {
            tokio::time::sleep(rest).await;
        }
    }
}

pub(crate) async fn digest(path: &Path) -> io::Result<[u8; 32]> {
    let (mut file, mut hash) = (Outgoing::open(path).await?, Sha256::new());
    while let Some(piece) = file.next().await? {
        if let Piece::Bytes(bytes) = piece {
            hash.update(bytes);
        }
    }
    Ok(hash.finalize().into())
}

fn open(path: &Path) -> io::Result<(std::fs::File, Metadata)> {
    // To open a named pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = std::fs::File::open(path)?;
    file.metadata().map(|metadata| (file, metadata))
}

/// Gives a file's pieces.
pub(crate) struct Outgoing {
    file: File,
    first: Option<Piece>,
    last: Option<Piece>,
}

impl Outgoing {
    pub(crate) async fn open(path: &Path) -> io::Result<Self> {
        let path = path.to_owned();
        let (file, metadata) = tokio::task::spawn_blocking(move || open(&path)).await??;
        let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let last = Some(Piece::End { mode: metadata.permissions().mode() & 0o777, modified });
        Ok(Self { file: file.into(), first: Some(Piece::Begin), last })
    }

    pub(crate) async fn next(&mut self) -> io::Result<Option<Piece>> {
        if self.first.is_some() || self.last.is_none() {
            return Ok(self.first.take());
        }
        let mut bytes = Vec::with_capacity(CHUNK);
        Ok(match self.file.read_buf(&mut bytes).await? {
            0 => self.last.take(),
            _ => Some(Piece::Bytes(bytes)),
        })
    }
}

/// Takes the pieces of one file after another. A file appears whole or not at all.
#[derive(Default)]
pub struct Incoming(Option<io::Result<Arrival>>);

/// A file that has come whole, and has not taken its name yet.
#[must_use = "it is removed unless it is kept"]
pub struct Staged(Option<(TempPath, PathBuf)>);

impl Staged {
    /// Whether the file of its name is the same already.
    pub(crate) fn is_there(&self) -> bool {
        self.0.is_none()
    }

    /// Replaces whatever has its name.
    pub fn keep(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(file, path)| Ok(file.persist(path)?))
    }

    /// Replaces nothing.
    pub(crate) fn keep_if_new(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(file, path)| Ok(file.persist_noclobber(path)?))
    }

    /// After a power cut, a job log must not vouch for a file that is empty.
    pub(crate) async fn sync(&self) -> io::Result<()> {
        let Some((file, _)) = &self.0 else { return Ok(()) };
        File::open(file).await?.sync_all().await
    }
}

/// Hosts may share the file after all. Then it is only read, so it keeps its links and its owner, and its
/// folder need not be writable. Length and time cannot tell: archives give many files the same time.
enum Arrival {
    /// The file that is there, and how many of its bytes have come.
    Same(File, u64),
    New(File, TempPath),
}

impl Incoming {
    /// Gives how it went, at the file's last piece.
    pub async fn take(&mut self, path: &Path, piece: Piece) -> Option<io::Result<Staged>> {
        match piece {
            Piece::Begin => self.0 = Some(Arrival::begin(path).await),
            Piece::Bytes(bytes) => {
                let arrival = self.0.take()?;
                self.0 = Some(async { arrival?.add(path, &bytes).await }.await);
            }
            Piece::End { mode, modified } => {
                let (arrival, modified) = (self.0.take()?, UNIX_EPOCH.checked_add(modified)?);
                return Some(async { arrival?.end(path, mode & 0o777, modified).await }.await);
            }
        }
        None
    }
}

impl Arrival {
    async fn begin(path: &Path) -> io::Result<Self> {
        if let Ok(Outgoing { file, .. }) = Outgoing::open(path).await {
            return Ok(Self::Same(file, 0));
        }
        temporary(path).await.map(|(file, name)| Self::New(file, name))
    }

    async fn add(mut self, path: &Path, bytes: &[u8]) -> io::Result<Self> {
        if let Self::Same(old, len) = &mut self {
            let mut there = vec![0; bytes.len()];
            if old.read_exact(&mut there).await.is_ok() && there == bytes {
                *len += bytes.len() as u64;
                return Ok(self);
            }
        }
        let (mut file, name) = self.into_new(path).await?;
        file.write_all(bytes).await?;
        Ok(Self::New(file, name))
    }

    async fn end(self, path: &Path, mode: u32, modified: SystemTime) -> io::Result<Staged> {
        if let Self::Same(old, len) = &self {
            let old = old.metadata().await?;
            if (old.len(), old.permissions().mode() & 0o777, old.modified()?)
                == (*len, mode, modified)
            {
                return Ok(Staged(None));
            }
        }
        let (mut file, name) = self.into_new(path).await?;
        file.flush().await?;
        let file = file.into_std().await;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.set_modified(modified)?;
        // A program that is open for writing cannot be started.
        drop(file);
        Ok(Staged(Some((name, path.into()))))
    }

    /// A temporary file with all that has come.
    async fn into_new(self, path: &Path) -> io::Result<(File, TempPath)> {
        match self {
            Self::New(file, name) => Ok((file, name)),
            Self::Same(mut old, len) => {
                let (mut file, name) = temporary(path).await?;
                old.rewind().await?;
                match tokio::io::copy(&mut old.take(len), &mut file).await? == len {
                    true => Ok((file, name)),
                    false => Err(io::Error::other("it was changed meanwhile")),
                }
            }
        }
    }
}

/// Beside `path`, so that it can be renamed to that.
async fn temporary(path: &Path) -> io::Result<(File, TempPath)> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder).await?;
    let (file, name) =
        tempfile::Builder::new().prefix(".convoke-").tempfile_in(folder)?.into_parts();
    Ok((file.into(), name))
}
