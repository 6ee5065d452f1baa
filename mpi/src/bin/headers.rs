//! Writes the C headers into the folder that it is given.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or(io::Error::other("give a folder"))?);
    fs::write(folder.join("mpi.h"), include_str!(concat!(env!("OUT_DIR"), "/mpi.h")))?;
    fs::write(folder.join("mpi_abi.h"), include_str!(concat!(env!("OUT_DIR"), "/mpi_abi.h")))
}
