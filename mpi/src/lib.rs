//! MPI's C interface, as a face on the engine and the schedules of `convoke`.
//!
//! `interface.txt` lists every function, and the module that implements it. What is exported converts each argument to the
//! type that the module's function takes ([`argument`]), calls that, and hands its error to a handler ([`raising`]).
//!
//! | from the bottom | job |
//! |---|---|
//! | `abi`, `argument`, `handle`, `held`, `error`, `errhandler`, `sync` | the C side: constants, pointers, handles, errors and their handlers; locks |
//! | `rank` | the process's part in its job |
//! | `report`, `error_code` | warning, and ending the job with words; the texts of codes |
//! | `info`, `attribute`, `send_buffer` | what a program attaches to objects |
//! | `group`, `session`, `comm` | who takes part |
//! | `datatype`, `op`, `status` | where a message's bytes lie, what they are, and how they combine |
//! | `request`, `p2p`, `buffered` | the table of requests, progress, the waits and tests; the sends and receives in it |
//! | `constructor` | making communicators |
//! | `topology` | grids and graphs |
//! | `collective` | from MPI's arguments to the core's collectives |
//! | `window` | one-sided access, on the core's windows |
//! | `file` | files, on the host's reads and writes |
//! | `checked` | what takes the place of a call under `convoke check` |
//! | `caching`, `raising`, `environment` | any object's attributes and errors; the time, versions and names |
//! | `init` | joining and leaving the job |
//! | `exports` | the library's symbols |
//!
//! # Safety
//!
//! Every pointer from the program is taken to be what the standard says it is: valid for as many items as its call gives,
//! and a buffer until its operation is complete. The types of [`argument`] and [`datatype::Data`] stand for that promise.

#![cfg(target_os = "linux")]
#![allow(clippy::too_many_arguments, reason = "the standard gives the functions theirs")]
// Those macros panic if their stream is full or closed.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod abi;
mod argument;
mod attribute;
mod buffered;
mod caching;
mod checked;
mod collective;
mod comm;
mod constructor;
mod datatype;
mod environment;
mod errhandler;
mod error;
mod error_code;
mod exports;
mod file;
mod group;
mod handle;
mod held;
mod info;
mod init;
mod op;
mod p2p;
mod raising;
mod rank;
mod report;
mod request;
mod send_buffer;
mod session;
mod status;
mod sync;
mod topology;
mod window;
