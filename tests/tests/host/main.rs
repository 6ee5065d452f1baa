//! What a host adds to the core: threads, real sockets, and strangers at the door.

#[cfg(unix)]
#[path = "../common/guard.rs"]
mod guard;

mod deadlocks;
mod firmware_loop;
mod sharing;
mod strangers;
mod threads;
