//! The conformance suite, on every transport.

#[cfg(unix)]
#[path = "../common/guard.rs"]
mod guard;

mod applying;
mod boards;
mod broadcasts;
mod buses;
mod by_name;
mod datagram_faults;
mod datagrams;
mod ethernet;
mod lan_faults;
mod lines;
mod manual;
mod mem;
mod racks;
mod serial;
mod streams;
mod tcp;

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use convoke_core::transport::{Guard, Idle, Link};

/// Waits without serving the engine, on a driver that has no thread of its own.
async fn freeze_local(node: &impl Guard<Link: Idle>, duration: Duration) {
    let until = node.with_engine(|engine| engine.link().now()) + duration;
    poll_fn(|cx| {
        node.with_engine(|engine| {
            engine.link().wake_at(until, cx.waker());
            if engine.link().now() < until { Poll::Pending } else { Poll::Ready(()) }
        })
    })
    .await;
}
