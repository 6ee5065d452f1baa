//! Keeping the farms of two projects out of one directory, where each would replace the files that the other sends.
//!
//! Those that work there hold a shared lock on a file in it, which names their project. The last removes it.
//!
//! That file is `.convoke-farm`. A project is the local directory in which a farm was started.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

const NAME: &str = ".convoke-farm";

pub(super) struct Claim {
    /// The same for all who share the directory.
    pub(super) identity: u64,
    file: Option<(File, PathBuf)>,
}

impl Claim {
    /// `None` if another project has it. One that cannot be written, or has no locks, is taken unguarded.
    pub(super) fn take(directory: &Path, project: u64) -> Option<Self> {
        let path = directory.join(NAME);
        let Ok((file, [owner, identity])) = lock(&path, project) else {
            return Some(Self { identity: fastrand::u64(..), file: None });
        };
        let claim = Self { identity, file: Some((file, path)) };
        (owner == project).then_some(claim)
    }
}

/// Gives the file with a shared lock, its project, and the directory's identity.
fn lock(path: &Path, project: u64) -> io::Result<(File, [u64; 2])> {
    loop {
        // Whoever else may write the directory must not lead us to another file.
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)?);
        match file.try_lock() {
            Ok(()) => {
                // Users who share a directory share this too. Only its owner may say so.
                let _ = file.set_permissions(Permissions::from_mode(0o666));
                let words = [project, fastrand::u64(..)].map(u64::to_le_bytes);
                file.write_all_at(words.as_flattened(), 0)?;
            }
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return fs::remove_file(path).and(Err(error)),
        }
        file.lock_shared()?;
        if is_at(&file, path) {
            let mut words = [[0; 8]; 2];
            file.read_exact(words.as_flattened_mut())?;
            return Ok((file, words.map(u64::from_le_bytes)));
        }
    }
}

/// Its last holder may have removed it meanwhile.
fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), path.metadata()), (Ok(ours), Ok(named)) if ours.ino() == named.ino())
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((file, path)) = &self.file
            && file.try_lock().is_ok()
            && is_at(file, path)
        {
            // One that stays is taken over by the next farm.
            let _ = fs::remove_file(path);
        }
    }
}
