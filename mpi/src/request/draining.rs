//! What is still in progress when the rank leaves its job.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use convoke_core::internals::AfterPoll;

use super::progress::listen;
use super::table::TRANSFERS;
use super::{block, caller, with_table};
use crate::comm::Comm;
use crate::error::Result;
use crate::p2p::Receiving;
use crate::report;

/// Waits for the sends, and for the receives that have a match. Cancels the others.
///
/// Two ranks that have messages left over for each other would wait for ever. So meanwhile it takes whatever comes.
pub(crate) fn drain() -> Result<()> {
    if TRANSFERS.load(Relaxed) == 0 {
        return Ok(());
    }
    let mut sweeps: Vec<_> = Comm::all()
        .into_iter()
        .filter_map(|comm| Some((Receiving::of_anything(&comm)?, comm)))
        .collect();
    block(|waker| {
        listen(waker);
        let has_sends = with_table(|table| table.sends > 0);
        sweeps.retain_mut(|(sweep, comm)| {
            loop {
                match sweep.poll(comm, &caller(waker, AfterPoll::More)) {
                    Poll::Pending => break has_sends || !sweep.cancel(),
                    Poll::Ready(message) if message.source >= 0 => {
                        let words = format_args!(
                            "a message from rank {} with tag {} is left over",
                            message.source, message.tag
                        );
                        report::warning("unreceived", words);
                        sweep.restart();
                    }
                    Poll::Ready(_) => break false,
                }
            }
        });
        let has_receives = || {
            with_table(|table| {
                table.places().filter(|place| !table.withdraw_receive(*place)).count() > 0
            })
        };
        if has_sends || has_receives() || !sweeps.is_empty() {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    })
}
