//! What any link needs on a PC. It reaches each peer through `convoke-shm`, `convoke-tcp` or `convoke-udp`.
//!
//! Programs for PCs use the `convoke` crate, which sets this one up from the environment.
//!
//! - A [`Node`] is one rank: its engine, its sockets, and a thread that answers peers while the
//!   program computes.
//! - A [`Roster`] tells a node where its peers listen. Within one process,
//!   [`Roster::on_loopback`] makes one for each rank. Between processes, each rank gets its own
//!   from [`Roster::from_coordinator`], and somebody runs a [`Coordinator`].
//! - A [`Responder`] answers to a name on the local network, and [`seek`] finds all that do.
//!   [`Roster::by_name`] finds a coordinator so.

// Those macros panic if their stream is full or closed.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]
// Only the crate `convoke` is to depend on it, and all of it changes with any release.
#![doc(hidden)]
#![deny(unsafe_code)]

mod addresses;
mod applying;
mod biased;
mod buffers;
#[cfg(feature = "check-protocol")]
pub mod check_protocol;
mod clock;
mod coordinator;
#[cfg(target_os = "linux")]
mod cores;
#[cfg(not(target_os = "linux"))]
#[path = "cores_elsewhere.rs"]
mod cores;
mod deadlock;
mod discovery;
mod driver;
mod faulting;
mod host_link;
mod launcher;
mod listening;
mod node;
mod observing;
mod poller;
mod progress;
mod rank;
mod roster;
mod signal;
mod spin;
mod system;
mod threads;
mod udp;
mod waiting;

pub use addresses::{address_on, every_address};
pub use biased::BiasedLock;
pub use coordinator::{Coordinator, CoordinatorEvent, Directory, Ending, Terms};
pub use cores::{Pinned, pin};
pub use discovery::{Responder, seek};
pub use host_link::HostLink;
pub use launcher::VoteRecord;
pub use listening::{Listening, Protocol, datagram_socket};
pub use node::Node;
pub use observing::report_waits;
pub use rank::{BackgroundWork, Shared};
pub use roster::Roster;
pub use system::{fresh_key, fresh_seed, system_error, warn};
pub use threads::OtherThreads;
