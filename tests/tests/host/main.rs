//! What a host adds to the core: threads, real sockets, and strangers at the door.

mod deadlocks;
mod firmware_loop;
mod sharing;
mod strangers;
mod threads;
