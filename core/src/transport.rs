//! What a transport implements, and ready-made parts for firmware.
//!
//! A transport moves bytes and waits; the [`Engine`] does the rest. It has three parts:
//!
//! | part | job | ready-made |
//! |---|---|---|
//! | [`Link`] | opens, reads and writes connections, and tells the time | [`Pool`] of TCP sockets, [`Reliable`] datagrams, also on a [`Serial`] line, [`Streams`] |
//! | [`Storage`] and [`Scratch`] | the memory | [`FixedStorage`], [`FixedScratch`], [`FixedRegions`] |
//! | [`Driver`] | guards the engine, and waits | [`Local`] |
//!
//! [`job::run`](crate::job::run) runs a program on any driver.

pub use crate::engine::{Driver, Engine, FixedStorage, Guard, Local, Storage};
pub use crate::link::{
    Address, Applying, AsyncSocket, Bridge, Broadcaster, ByName, ChannelId, Clock, Datagrams,
    FixedFragments, Fragments, Idle, Incoming, Line, Link, LinkError, Locator, Polled, Pool,
    Reliable, Serial, SocketState, Sockets, Stream, Streams, Uptime,
};
pub use crate::region::tables::{FixedRegions, Regions};
pub use crate::vocabulary::{Config, FixedScratch, Profile, Scratch};
pub use crate::wire::applicant::Application;
