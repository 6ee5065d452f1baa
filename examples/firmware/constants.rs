//! The constants by which a board finds its job.

use core::net::{Ipv4Addr, SocketAddrV4};

use convoke_core::Key;

/// Where `convoke run --listen` waits.
pub const COORDINATOR: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 7400);

/// The NAME of `convoke run --job NAME`, for a board that searches for its coordinator.
pub const JOB: &str = "sensors";

/// Where this board listens for its peers. Over UDP, all boards of a job need the same.
pub const PORT: u16 = 7401;

/// The largest job that it has room for.
pub const RANKS: usize = 8;

const KEY_FILE: &str = include_str!(env!(
    "CONVOKE_KEY_FILE",
    "set CONVOKE_KEY_FILE to the full path of a file that `convoke keygen` has made"
));

pub const KEY: Key = Key::parse(KEY_FILE).expect("a key is 64 hexadecimal digits");
