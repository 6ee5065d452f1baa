//! Copying a file in pieces, in either direction.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use tempfile::TempPath;
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use crate::protocol::{CHUNK, Piece};

/// Gives a file's pieces.
pub(crate) struct Outgoing {
    file: File,
    first: Option<Piece>,
    last: Option<Piece>,
}

impl Outgoing {
    pub(crate) async fn open(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path).await?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let last = Some(Piece::End { mode: metadata.permissions().mode() & 0o777, modified });
        Ok(Self { file: File::open(path).await?, first: Some(Piece::Begin), last })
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

/// Hosts may share the file after all. Then it is only read, so it keeps its links and its owner, and its
/// folder need not be writable. Length and time cannot tell: archives give many files the same time.
enum Arrival {
    /// The file that is there, and how many of its bytes have come.
    Same(File, u64),
    New(File, TempPath),
}

impl Incoming {
    /// Gives how it went, at the file's last piece.
    pub async fn take(&mut self, path: &Path, piece: Piece) -> Option<io::Result<()>> {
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

    async fn end(self, path: &Path, mode: u32, modified: SystemTime) -> io::Result<()> {
        if let Self::Same(old, len) = &self {
            let old = old.metadata().await?;
            if (old.len(), old.permissions().mode() & 0o777, old.modified()?)
                == (*len, mode, modified)
            {
                return Ok(());
            }
        }
        let (mut file, name) = self.into_new(path).await?;
        file.flush().await?;
        let file = file.into_std().await;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.set_modified(modified)?;
        // A program that is open for writing cannot be started.
        drop(file);
        Ok(name.persist(path)?)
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
