//! Convoke over the TCP sockets of your own smoltcp stack, with no `std` and no allocator.
//!
//! The [`Stack`] stays yours, in a `RefCell`. A [`SmoltcpLink`] borrows it for each call, polls it,
//! and touches only the sockets that it was given, so your others work as before.
//!
//! ```
//! use core::cell::RefCell;
//! use core::net::{Ipv4Addr, SocketAddrV4};
//!
//! use convoke_core::transport::{Clock, Config, Driver, Engine, FixedScratch, FixedStorage, Local};
//! use convoke_core::{Key, Rank, Result, job};
//! use convoke_smoltcp::{SmoltcpLink, Stack};
//! use smoltcp::{iface::SocketHandle, phy::Device};
//!
//! static BOARDS: [SocketAddrV4; 3] = [
//!     SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 10), 7400),
//!     SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 11), 7400),
//!     SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 12), 7400),
//! ];
//!
//! fn take_part(
//!     stack: &RefCell<Stack<'_, impl Device>>,
//!     sockets: [SocketHandle; 3],
//!     clock: impl Clock,
//!     (rank, key, seed): (Rank, Key, u64),
//! ) -> Result<()> {
//!     let config = Config::new(rank, 3, key, seed);
//!     let link = SmoltcpLink::new(stack, sockets, &BOARDS, &config, clock)?;
//!     let engine = Engine::new(config, link, FixedStorage::<3, 4>::new())?;
//!     let board = Local::new(engine, FixedScratch::<64>::default());
//!     board.block_on(job::run(&board, async |world| world.barrier().await))?
//! }
//! ```

#![no_std]
#![forbid(unsafe_code)]

mod link;
mod pooled;

pub use link::{SmoltcpLink, Stack};
