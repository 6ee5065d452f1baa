//! Commands on many hosts. Programs use it as `convoke::farm`. It needs Unix.
//!
//! ```
//! use convoke_farm::{Farm, Settings, Task};
//!
//! let farm = Farm::open(Settings::default())?;
//! let first = farm.submit(Task::shell("echo $((6 * 7))"))?;
//! farm.submit(Task::new(["touch", "/no/such/folder/file"]))?;
//! assert_eq!(farm.wait(first)?.stdout.text()?, "42\n");
//! assert!(!farm.wait_all()[0].status.is_success());
//! farm.finish();
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Farm`] has a session with an *agent* on each host, which runs the tasks. That is a resident
//! `convoke agent`, or one that ssh starts for this session, or on this machine a part of this process.

// Those macros panic if their stream is full or closed.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]
#![cfg(unix)]
#![forbid(unsafe_code)]

mod agent;
mod attempt;
mod dialler;
mod directory;
mod error;
mod farm;
mod files;
mod hosts;
mod protocol;
mod reach;
mod schedule;
mod secure;
mod server;
mod session;
mod settings;
mod shell;
mod sync;
mod task;

pub use convoke_core::Key;
pub use error::{Error, Result};
pub use farm::Farm;
pub use hosts::Host;
pub use schedule::Tally;
pub use settings::Settings;
pub use task::{Outcome, Output, Status, Task, TaskId};

/// What the `convoke` command needs. It changes with any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::agent::Agent;
    pub use crate::dialler::make_room_for_files;
    pub use crate::files::{CHUNK, Incoming, Staged, Stamp};
    pub use crate::protocol::{Event, Launch, Listing, Machine, Notice, Request, Stream};
    pub use crate::session::{Exchange, Session};
    pub use crate::settings::Scale;
    pub use crate::shell::{SLOT, is_plain, quote, variable};
    pub use crate::task::Form;
}
