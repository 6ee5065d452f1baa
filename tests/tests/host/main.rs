//! What a host adds to the core: threads, real sockets, and strangers at the door.

#[cfg(unix)]
#[path = "../common/guard.rs"]
mod guard;

#[path = "../common/habits.rs"]
mod habits;

mod blame;
mod blocking;
#[cfg(unix)]
mod checkpoints;
mod deadlocks;
mod endpoint;
mod firmware_loop;
mod lines;
mod requests;
mod sharing;
mod strangers;
mod threads;
