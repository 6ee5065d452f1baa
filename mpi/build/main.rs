//! Makes the headers, the constants and the exports from `interface.txt`.

mod exports;
mod header;
mod table;

use std::path::PathBuf;
use std::{env, fs, io};

use table::{Abi, Table};

fn main() -> io::Result<()> {
    let table = Table::parse(include_str!("../interface.txt"));
    let abi = if cfg!(feature = "standard-abi") { Abi::Standard } else { Abi::Mpich };
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    for (name, text) in [
        ("mpi.h", header::write(&table, Abi::Mpich)),
        ("mpi_abi.h", header::write(&table, Abi::Standard)),
        ("constants.rs", exports::constants(&table, abi)),
        ("exports.rs", exports::functions(&table)),
    ] {
        fs::write(folder.join(name), text)?;
    }
    let soname = if abi == Abi::Mpich { "libmpi.so.12" } else { "libmpi_abi.so.1" };
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // Its threads may outlive whoever has loaded it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    let source = if abi == Abi::Mpich { "src/long_double.c" } else { "../src/long_double.c" };
    println!("cargo::rerun-if-changed={source}");
    cc::Build::new().file(source).compile("long_double");
    Ok(())
}
