//! PMI-1, as MPICH's `mpiexec` and `srun --mpi=pmi2` speak it: a line each way, on a socket that the
//! process inherits. It carries one value, from rank 0 to the others.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::time::Duration;

use convoke_core::{Error, Result};
use socket2::Socket;

/// Far more than the longest value that a launcher stores.
const LONGEST_LINE: u64 = 4096;

const BROKEN: Error = Error::Usage(
    "the launcher does not answer on PMI_FD. It serves only the first program that each of its processes runs",
);
const LATE: Error = Error::Usage(
    "not every process that the launcher started has called `convoke::run` within the join timeout",
);
const NO_ADDRESS: Error = Error::Usage("rank 0 has not said where it listens: see its own error");

pub(crate) struct Pmi(BufReader<Socket>);

#[cfg(unix)]
#[allow(unsafe_code, reason = "there is no other way to a file that is known by its number")]
fn inherited(number: u16) -> Option<Socket> {
    use std::os::unix::fs::FileTypeExt;

    std::fs::metadata(format!("/dev/fd/{number}"))
        .ok()
        .filter(|file| file.file_type().is_socket())?;
    // SAFETY: it is open, as was just seen, and by the launcher's word it is there for this use alone.
    let file = unsafe { std::os::fd::BorrowedFd::borrow_raw(number.into()) };
    // If a wrapper has closed it, the number may since have gone to a socket of the program's own.
    let is_own = rustix::io::fcntl_getfd(file).ok()?.contains(rustix::io::FdFlags::CLOEXEC);
    file.try_clone_to_owned().ok().filter(|_| !is_own).map(Socket::from)
}

#[cfg(not(unix))]
fn inherited(_: u16) -> Option<Socket> {
    None
}

impl Pmi {
    pub(crate) fn find() -> Option<Self> {
        inherited(std::env::var("PMI_FD").ok()?.parse().ok()?).map(BufReader::new).map(Self)
    }

    /// The answer's fields, unless it is a refusal.
    fn ask(&mut self, command: &str) -> Result<String> {
        let mut line = String::new();
        self.0.get_ref().write_all(format!("cmd={command}\n").as_bytes()).or(Err(BROKEN))?;
        match self.0.by_ref().take(LONGEST_LINE).read_line(&mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock && command == "barrier_in" => {
                Err(LATE)
            }
            Ok(1..) if field(&line, "rc").is_none_or(|code| code == "0") => Ok(line),
            _ => Err(BROKEN),
        }
    }

    /// Every rank gets the value that one of them has, which must be under 900 bytes and have no blank.
    ///
    /// It takes leave of the launcher at once, which would take a later exit for a crash otherwise.
    pub(crate) fn share(mut self, value: Option<&str>, patience: Duration) -> Result<String> {
        self.0.get_ref().set_read_timeout(Some(patience)).or(Err(BROKEN))?;
        self.ask("init pmi_version=1 pmi_subversion=1")?;
        let store = field(&self.ask("get_my_kvsname")?, "kvsname").ok_or(BROKEN)?;
        if let Some(value) = value {
            self.ask(&format!("put kvsname={store} key=convoke value={value}"))?;
        }
        self.ask("barrier_in")?;
        let answer = self.ask(&format!("get kvsname={store} key=convoke"));
        self.ask("finalize")?;
        answer.ok().and_then(|line| field(&line, "value")).ok_or(NO_ADDRESS)
    }
}

fn field(line: &str, name: &str) -> Option<String> {
    let mut fields = line.split_whitespace().filter_map(|field| field.split_once('='));
    fields.find(|field| field.0 == name).map(|field| field.1.to_owned())
}
