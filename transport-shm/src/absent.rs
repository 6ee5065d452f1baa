//! On other systems there is no door, and so no link.

#![allow(missing_docs, reason = "they are Linux's")]

use std::io;
use std::net::SocketAddr;

use convoke_core::internals::Lender;
use convoke_core::transport::{ChannelId, LinkError};
use mio::{Registry, Token};

#[derive(Debug)]
pub enum Door {}

impl Door {
    pub fn open(_: SocketAddr) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub enum ShmLink {}

macro_rules! never {
    ($($name:ident($($argument:ty),*) -> $value:ty;)*) => {$(
        pub fn $name(&self $(, _: $argument)*) -> $value {
            match *self {}
        }
    )*};
}

impl ShmLink {
    pub fn new(door: Door, _: &Registry, _: crate::Settings) -> io::Result<Self> {
        match door {}
    }

    never! {
        absorb(Token) -> ();
        refresh() -> bool;
        has_news() -> bool;
        await_news() -> bool;
        prepare_to_sleep() -> ();
        ready() -> Option<ChannelId>;
        dial(ChannelId, SocketAddr) -> Result<(), LinkError>;
        has_incoming(fn(io::Error) -> bool) -> bool;
        accept(ChannelId) -> ();
        read(ChannelId, [&mut [u8]; 2]) -> Result<usize, LinkError>;
        await_input(ChannelId) -> bool;
        write(ChannelId, [&[u8]; 2]) -> Result<usize, LinkError>;
        room(ChannelId, usize) -> usize;
        lender(ChannelId) -> Option<Lender<'_>>;
        close(ChannelId) -> ();
    }
}
