//! Copying a file in pieces, in either direction.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use tempfile::TempPath;
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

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
pub struct Incoming(Option<io::Result<(File, TempPath)>>);

impl Incoming {
    /// Gives how it went, at the file's last piece.
    pub async fn take(&mut self, path: &Path, piece: Piece) -> Option<io::Result<()>> {
        match (piece, &mut self.0) {
            (Piece::Begin, _) => self.0 = Some(begin(path).await),
            (Piece::Bytes(bytes), Some(Ok((file, _)))) => {
                if let Err(error) = file.write_all(&bytes).await {
                    self.0 = Some(Err(error));
                }
            }
            (Piece::Bytes(_), _) => {}
            (Piece::End { mode, modified }, _) => {
                let (begun, modified) = (self.0.take()?, UNIX_EPOCH.checked_add(modified)?);
                let end = async {
                    let (mut file, name) = begun?;
                    file.flush().await?;
                    let file = file.into_std().await;
                    file.set_permissions(Permissions::from_mode(mode & 0o777))?;
                    file.set_modified(modified)?;
                    // Where the hosts share it after all, the original keeps its links and its owner.
                    let (new, old) = (file.metadata()?.len(), fs::metadata(path).await);
                    let is_there = old.is_ok_and(|old| {
                        old.len() == new && old.modified().is_ok_and(|old| old == modified)
                    });
                    if is_there { Ok(()) } else { Ok(name.persist(path)?) }
                };
                return Some(end.await);
            }
        }
        None
    }
}

async fn begin(path: &Path) -> io::Result<(File, TempPath)> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder).await?;
    let (file, name) =
        tempfile::Builder::new().prefix(".convoke-").tempfile_in(folder)?.into_parts();
    Ok((file.into(), name))
}
