//! MPI's C interface, as a face on the engine and the schedules of `convoke`.
//!
//! `interface.txt` lists every function, and the module that implements it. What is exported converts each argument to the
//! type that the module's function takes ([`argument`]), calls that, and hands its error to a handler ([`errhandler`]).
//!
//! | from the bottom | job |
//! |---|---|
//! | `abi`, `argument`, `handle`, `held`, `error`, `sync` | the C side: constants, pointers, handles and errors; locks |
//! | `rank`, `session`, `environment` | joining and leaving the job |
//! | `info`, `attribute`, `errhandler`, `error_code`, `report` | what any object has; ending the job with words |
//! | `datatype`, `op`, `status` | where a message's bytes lie, what they are, and how they combine |
//! | `group`, `comm`, `topology` | who takes part |
//! | `request` | the table of requests, progress, and the waits and tests |
//! | `p2p`, `buffered` | sends and receives, on the endpoint |
//! | `collective` | from MPI's arguments to the core's collectives |
//! | `window`, `file` | one-sided access, on the core's windows; files, on the host's reads and writes |
//! | `checked` | what takes the place of a call under `convoke check` |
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
mod checked;
mod collective;
mod comm;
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
mod op;
mod p2p;
mod rank;
mod report;
mod request;
mod session;
mod status;
mod sync;
mod topology;
mod window;
