//! A send, receive or probe, in words.

use core::fmt;

use super::list::NIL;
use super::slot::Phase;
use super::{Intent, OperationEntry, Outgoing, Wanted};
use crate::origin::Origin;
use crate::wire::frame::{Context, Envelope};
use crate::{ElementType, Rank};

/// What an operation is to do. It prints as what follows "waits to".
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Send(Outgoing),
    Receive(Wanted, Intent),
}

#[doc(hidden)]
impl Transfer {
    /// For an entry that has no match.
    pub(super) fn of(slot: &OperationEntry) -> Self {
        let OperationEntry { peer, envelope, any_tag, synchronous, origin, .. } = *slot;
        let from = (peer != NIL).then_some(Rank(peer));
        match slot.phase {
            Phase::Posted(intent) => {
                Self::Receive(Wanted { from, envelope, any_tag, origin }, intent)
            }
            _ => Self::Send(Outgoing { to: Rank(peer), envelope, synchronous, origin }),
        }
    }

    pub fn envelope(&self) -> &Envelope {
        let (Self::Send(Outgoing { envelope, .. }) | Self::Receive(Wanted { envelope, .. }, _)) =
            self;
        envelope
    }

    pub fn origin(&self) -> Origin {
        let (Self::Send(Outgoing { origin, .. }) | Self::Receive(Wanted { origin, .. }, _)) = self;
        *origin
    }

    /// `None` for any.
    pub fn peer(&self) -> Option<Rank> {
        match self {
            Self::Send(outgoing) => Some(outgoing.to),
            Self::Receive(wanted, _) => wanted.from,
        }
    }
}

impl fmt::Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Envelope { context, tag, call, .. } = *self.envelope();
        if context == Context::JOB.collective() {
            return f.write_str("end the job, its program having returned");
        }
        match self {
            Self::Send(_) if context.is_collective() => f.write_str("send to")?,
            Self::Send(_) if call.element == ElementType::VALUE => {
                f.write_str("send a value to")?
            }
            Self::Send(Outgoing { synchronous, envelope, .. }) => {
                let verb = if *synchronous { "ssend" } else { "send" };
                write!(f, "{verb} {} × {} to", envelope.count(), call.element)?
            }
            Self::Receive(_, Intent::Receive) => f.write_str("receive from")?,
            Self::Receive(..) => f.write_str("probe")?,
        }
        match self.peer() {
            Some(rank) => write!(f, " rank {rank}")?,
            None => f.write_str(" any rank")?,
        }
        match self {
            _ if context.is_collective() => write!(f, " in collective number {tag}, {call}")?,
            _ if context.is_for_subset() => f.write_str(" in a multicast, or to make a subset")?,
            _ if context.is_for_nodes() => write!(f, " in graph algorithm number {}", tag / 2)?,
            Self::Receive(Wanted { any_tag: true, .. }, _) => f.write_str(" with any tag")?,
            _ => write!(f, " with tag {tag}")?,
        }
        if context.number() >= Context::BUILT_IN {
            write!(f, " on communicator {}", context.number())?;
        }
        self.origin().fmt(f)
    }
}
