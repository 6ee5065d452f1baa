//! A send in progress.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use convoke::endpoint::{Caller, Handle, Outgoing};

use super::{PIECE, cancel_if_unmatched};
use crate::datatype::Data;
use crate::error::Result;
use crate::rank::rank;
use crate::report;
use crate::send_buffer::{Account, Charge};

/// Programs rely on more buffering than the engine's credit. So a short send that finds no receive goes on in the
/// library's memory, up to this many bytes in all, of which each takes so many for itself.
const BUFFERED: usize = 256 << 20;
const OVERHEAD: usize = 512;
/// It first waits so long for a receiver that is only behind, unless the last to be buffered is still waiting.
const PATIENCE: Duration = Duration::from_millis(1);

static ACCOUNT: LazyLock<Arc<Account>> = LazyLock::new(|| Account::new(BUFFERED));
static IS_STALLED: AtomicBool = AtomicBool::new(false);

pub(crate) struct Sending {
    outgoing: Outgoing,
    handle: Handle,
    data: Data,
    /// The payload from the outgoing's offset on, unless the program's buffer is lent.
    packed: Option<Vec<u8>>,
    charge: Option<Charge>,
    awaited_since: Option<Instant>,
}

/// What a send does for a program that waits for it.
pub(crate) enum WaitPolicy {
    Waits,
    WaitsBriefly,
    /// It needs the program's buffer no more.
    IsBuffered,
}

/// A short message that nobody will receive is left over, as it is if it was sent before its receiver finished.
#[cold]
pub(super) fn fail(&error: &convoke::Error, outgoing: &Outgoing) -> Result<()> {
    match error {
        convoke::Error::Finished { rank } if is_short(outgoing) => {
            let words = format_args!(
                "rank {rank} has finished without receiving a message with tag {}",
                outgoing.envelope.tag
            );
            report::warning("unreceived", words);
            Ok(())
        }
        _ => Err(error.into()),
    }
}

fn is_short(outgoing: &Outgoing) -> bool {
    !outgoing.synchronous && outgoing.envelope.len <= PIECE as u64
}

impl Sending {
    /// The `handle` is that of any polls so far, which were lent the program's buffer.
    pub(super) fn new(mut outgoing: Outgoing, handle: Handle, data: Data) -> Box<Self> {
        let packed = data.start.is_none().then(|| {
            // The engine takes only a rendezvous in pieces.
            outgoing.synchronous |= data.len > PIECE;
            let mut packed = vec![0; data.len.min(PIECE)];
            data.pack(0, &mut packed);
            packed
        });
        Box::new(Self { outgoing, handle, data, packed, charge: None, awaited_since: None })
    }

    pub(crate) fn poll(&mut self, caller: &Caller<'_>) -> Poll<Result<()>> {
        loop {
            let bytes = self
                .packed
                .as_deref()
                .or(self.data.bytes().map(|bytes| &*bytes))
                .unwrap_or_default();
            if let Poll::Ready(result) =
                rank().endpoint().send(&mut self.handle, &self.outgoing, bytes, caller)
            {
                if self.charge.is_some() {
                    IS_STALLED.store(false, Relaxed);
                }
                return Poll::Ready(result.or_else(|error| fail(&error, &self.outgoing)));
            } else if !self.pack_next() {
                return Poll::Pending;
            }
        }
    }

    /// Returns whether it has, which it does once the receiver has the last piece.
    fn pack_next(&mut self) -> bool {
        let (Some(packed), Handle::Started(id)) = (&mut self.packed, self.handle) else {
            return false;
        };
        let end = self.outgoing.offset as usize + packed.len();
        let is_due = end < self.data.len && rank().engine().moved(id).done == end as u64;
        if is_due {
            packed.truncate(self.data.len - end);
            self.data.pack(end, packed);
            self.outgoing.offset = end as u64;
        }
        is_due
    }

    /// From now on it has all its bytes itself, and keeps the `charge` for them.
    pub(super) fn copy_payload(&mut self, charge: Option<Charge>) {
        if self.packed.as_ref().is_none_or(|packed| packed.len() < self.data.len) {
            (self.packed, self.outgoing.offset) = (Some(self.data.packed()), 0);
        }
        self.charge = charge;
    }

    pub(crate) fn buffer(&mut self) -> WaitPolicy {
        let Handle::Started(id) = self.handle else { return WaitPolicy::Waits };
        // One that has a match is complete without a further call by either program.
        if !is_short(&self.outgoing) || !rank().engine().engine(|machine| machine.is_unmatched(id))
        {
            return WaitPolicy::Waits;
        } else if !IS_STALLED.load(Relaxed)
            && self.awaited_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
        {
            return WaitPolicy::WaitsBriefly;
        }
        ACCOUNT.charge(self.data.len + OVERHEAD).map_or(WaitPolicy::Waits, |charge| {
            IS_STALLED.store(true, Relaxed);
            self.copy_payload(Some(charge));
            WaitPolicy::IsBuffered
        })
    }

    pub(crate) fn cancel(&mut self) -> bool {
        cancel_if_unmatched(&mut self.handle)
    }
}
