//! Byte streams through shared memory, between the ranks of one Linux host.
//!
//! Programs use the `convoke` crate, and `convoke-runtime` chooses for each peer between this and a socket.
//!
//! | file | job |
//! |---|---|
//! | `listener` | how two ranks of one user meet, and hand each other a file and a doorbell |
//! | `memory`, `copying`, `process` | that file, mapped; long copies; a peer's own memory |
//! | `huge_pages` | making a buffer quick for a peer to read |
//! | `window` | a window's part, which the others map. All `unsafe` is in these five |
//! | `ring` | a stream in each direction with no lock, copied or used in place, and the flags by which a side sleeps |
//! | `distance` | whether a long write goes through the caches, or past them |
//! | `choice` | whether a long message is read from its sender's memory, or comes through the ring |
//! | `connection`, `link` | all that for one peer, and for all of them |
//!
//! Nothing has a name in the file system, so the kernel frees all of it however a process ends.

// Only Convoke's own crates are to depend on it, and all of it changes with any release.
#![doc(hidden)]

#[cfg(not(target_os = "linux"))]
mod absent;
#[cfg(target_os = "linux")]
mod choice;
#[cfg(target_os = "linux")]
mod connection;
#[cfg(target_os = "linux")]
mod copying;
#[cfg(target_os = "linux")]
mod distance;
#[cfg(target_os = "linux")]
mod huge_pages;
#[cfg(target_os = "linux")]
mod link;
#[cfg(target_os = "linux")]
mod listener;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod ring;
mod settings;
#[cfg(target_os = "linux")]
mod window;

#[cfg(not(target_os = "linux"))]
pub use self::absent::{MAPPER, ShmLink, ShmListener};
pub use self::settings::Settings;
#[cfg(target_os = "linux")]
pub use self::{link::ShmLink, listener::ShmListener, window::MAPPER};
