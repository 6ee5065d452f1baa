//! What a transport implements, and ready-made parts for firmware.
//!
//! A transport moves bytes and waits; the [`Engine`] does the rest. It has three parts:
//!
//! | part | job | ready-made |
//! |---|---|---|
//! | [`Link`] | opens, reads and writes connections, and tells the time | [`Pool`] of TCP sockets, [`Reliable`] datagrams, [`Streams`] |
//! | [`Storage`] and [`Scratch`] | the memory | [`FixedStorage`], [`FixedScratch`], [`FixedRegions`] |
//! | [`Driver`] | guards the engine, and waits | [`Local`] |
//!
//! [`job::run`](crate::job::run) runs a program on any driver.

mod apply;
mod bridge;
mod clock;
mod driver;
mod ether;
pub(crate) mod index;
pub(crate) mod lender;
mod link;
mod local;
mod pool;
pub(crate) mod reliable;
mod scratch;
pub(crate) mod storage;
mod streams;

pub use apply::{Applying, ByName, Whereabouts};
pub use bridge::Bridge;
pub use clock::{Clock, Uptime};
pub use driver::{Driver, Guard};
pub use ether::Broadcaster;
pub(crate) use ether::{Batch, Ether, Heard};
pub(crate) use index::Index;
pub(crate) use lender::Lender;
pub use link::{ChannelId, Incoming, Link, LinkError};
pub use local::{Idle, Local};
pub use pool::{AsyncSocket, Line, Pool, SocketState, Sockets};
pub use reliable::{Datagrams, FixedFragments, Fragments, Reliable};
pub use scratch::{FixedScratch, Scratch};
pub use storage::{FixedStorage, Storage};
pub(crate) use storage::{Layout, Tables};
pub use streams::{Polled, Stream, Streams};

pub use crate::collective::Profile;
pub use crate::engine::{Config, Engine};
pub use crate::shared::tables::{FixedRegions, Regions};
use crate::wire::applicant::Applicant;
pub use crate::wire::applicant::Application;
use crate::wire::discovery::{Name, Seeker};
use crate::wire::introduction::Listener;
