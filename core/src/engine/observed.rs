//! What a rank says of its waits: in the report of a deadlock, and to an [observer](crate::wire::observation).
//!
//! A board or an async program may be woken by something that is not ours, so no deadlock that has one can be proved.
//! Such a rank only says that it is *stalled*: it has long been waiting for its peers, with nothing moving.

#[cfg(feature = "std")]
use std::{format, string::String, vec::Vec};

use super::Machine;
use crate::matching::Phase;
use crate::wire::frame::Code;
use crate::wire::observation::{MOVING, STALLED};

/// The ticks without activity after which a rank is stalled. A deadlock that can be proved has been by then.
const STALL: u8 = 20;

/// The waits that a rank lists, and the messages.
#[cfg(feature = "std")]
const LISTED: usize = 8;

#[doc(hidden)]
impl Machine<'_> {
    /// Whether nothing has come for long.
    pub fn is_quiescent(&self) -> bool {
        self.state.services.deadlock.idle_ticks >= STALL
    }

    pub fn is_stalled(&self) -> bool {
        let mut phases = self.matching.table.in_use().map(|entry| entry.phase);
        self.is_quiescent()
            && !self.state.is_busy
            && phases.try_fold(false, |_, phase| (phase != Phase::Timer).then_some(true))
                == Some(true)
    }

    /// Tells the observer on this channel, as far as the link takes it at once.
    pub(super) fn on_observer(&mut self, channel: u32) {
        let status = if self.is_stalled() { STALLED } else { MOVING };
        self.matching.peers.put(channel, Code::Deadlock, status, &[]);
        #[cfg(feature = "std")]
        for piece in self.waits().join("\n").as_bytes().chunks(64) {
            self.matching.peers.put(
                channel,
                Code::Deadlock,
                crate::wire::observation::TEXT + piece.len(),
                piece,
            );
        }
        #[cfg(not(feature = "std"))]
        for id in self.matching.table.ids() {
            if let Some(wait) = self.matching.entry(id).as_wait() {
                self.matching.peers.put(
                    channel,
                    Code::Deadlock,
                    crate::wire::observation::WAIT,
                    bytemuck::bytes_of(&wait),
                );
            }
        }
        self.matching.peers.part(channel);
    }

    /// For a tick. A job of boards alone has no other place to say it.
    #[cfg(feature = "defmt")]
    pub(super) fn log_stall(&mut self) {
        if self.state.services.deadlock.idle_ticks == 2 * STALL && self.is_stalled() {
            for wait in self.matching.table.in_use().filter_map(|entry| entry.as_wait()) {
                let verb = if wait.flags[0] == 0 { "send to" } else { "receive from" };
                let kind =
                    if wait.context.is_collective() { "in collective number" } else { "with tag" };
                defmt::info!(
                    "still waiting to {=str} rank {=i32} {=str} {=u32}",
                    verb,
                    wait.peer as i32,
                    kind,
                    wait.tag
                );
            }
        }
    }

    /// What this rank waits for, and what it has instead. Each line follows "rank N".
    #[cfg(feature = "std")]
    pub fn waits(&mut self) -> Vec<String> {
        let (mut lines, mut unpolled, mut waits) = (Vec::new(), Vec::new(), 0);
        self.transfers(&mut |transfer, is_unpolled| {
            waits += usize::from(!is_unpolled);
            match is_unpolled {
                true if unpolled.len() < LISTED => {
                    unpolled.push(format!("has started to {transfer}, {UNPOLLED}"))
                }
                false if waits <= LISTED => lines.push(format!("waits to {transfer}")),
                _ => {}
            }
        });
        self.region_waits(&mut |lock, peer| {
            waits += 1;
            lines.extend((waits <= LISTED).then(|| match (lock, peer) {
                (Some(lock), Some(peer)) => {
                    format!("waits for lock {lock} of a window or shared memory, which rank {peer} keeps")
                }
                (_, Some(peer)) => {
                    format!("waits behind an operation on the window of rank {peer} that is no longer polled")
                }
                (_, None) => "waits for a window or shared memory".into(),
            }));
        });
        lines.extend(
            (waits > LISTED).then(|| format!("waits for {} more operations", waits - LISTED)),
        );
        if self.matching.table.in_use().any(|entry| entry.phase == Phase::Verdict) {
            lines.push("waits for the others to shrink or regroup".into());
        }
        lines.append(&mut unpolled);
        lines.extend(self.unreceived().take(LISTED).map(|error| match error {
            crate::Error::Unreceived { from, tag, .. } => {
                format!("has not asked for a message from rank {from} with tag {tag}")
            }
            other => format!("has a message left over, as if {other}"),
        }));
        lines
    }

    /// Whether this rank has given up on that one.
    pub fn has_lost(&mut self, rank: crate::Rank) -> bool {
        self.matching.peers.peer(rank.0).loss().is_some()
    }
}

/// What a report says of an operation that could go on.
pub const UNPOLLED: &str = "and no longer polls that, so it cannot move: `join` it with what is awaited, or make it a request with `start`";
