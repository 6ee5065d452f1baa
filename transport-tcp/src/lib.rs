//! Byte streams over the TCP sockets of the standard library.
//!
//! Programs use the `convoke` crate, and `convoke-runtime` chooses for each peer between this and other links.
//!
//! | file | job |
//! |---|---|
//! | `listener` | opening the socket at which a rank is called |
//! | `socket` | one non-blocking connection |
//! | `link` | all of a rank's connections, as a [`Link`](convoke_core::transport::Link) |

// Only Convoke's own crates are to depend on it, and all of it changes with any release.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod link;
mod listener;
mod socket;

pub use link::{Settings, TcpLink};
pub use listener::listen;
