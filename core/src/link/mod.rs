//! What a transport implements to move bytes, and ready-made links for firmware. No link knows of frames.

mod address;
mod apply;
mod bridge;
mod channels;
mod clock;
mod launcher;
#[cfg(feature = "std")]
mod mapper;
mod multicast;
mod pool;
pub(crate) mod reliable;
#[cfg(test)]
pub(crate) mod scripted;
mod serial;
mod single_copy;
mod streams;

pub use address::Address;
pub use apply::{Applying, ByName, Caller, Locator};
pub use bridge::Bridge;
pub use channels::{ChannelId, Idle, Incoming, Link, LinkError};
pub use clock::{Clock, Uptime};
pub use launcher::Launcher;
#[cfg(feature = "std")]
pub use mapper::{Mapper, Words};
pub use multicast::Broadcaster;
pub(crate) use multicast::{Batch, Heard, Multicast};
pub use pool::{AsyncSocket, Line, Pool, SocketState, Sockets};
pub use reliable::{Datagrams, FixedFragments, Fragments, Reliable};
pub use serial::Serial;
pub use single_copy::SingleCopy;
pub use streams::{Polled, Stream, Streams};

use crate::vocabulary::Config;
use crate::wire::applicant::{Applicant, Application};
use crate::wire::discovery::{Name, Seeker};
