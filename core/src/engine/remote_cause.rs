//! Telling a rank whose failure is a cause from one whose failure is a consequence, so that the cause is reported.

use super::{Engine, Machine, Storage};
use crate::link::Link;
use crate::matching::Blame;
use crate::vocabulary::{Cause, Error, HOSTED};

/// Why a rank's failure is probably a peer's doing. The later a variant, the further it is from the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RemoteCause {
    /// A peer is lost, and cannot say why itself.
    Lost,
    /// A peer has dropped a transfer or a collective, and may have gone on.
    Withdrew,
    /// A peer does not answer a call, perhaps because it has failed and left.
    Unreachable,
    /// A peer has failed, and has an error of its own to report.
    Failed,
}

impl<L: Link, S: Storage> Engine<L, S> {
    /// If this rank were to fail now, whether a peer would be the likely cause.
    #[doc(hidden)]
    pub fn remote_cause(&self) -> Option<RemoteCause> {
        let is_peers_doing = self.matching.first_fault == Some(Blame::Peers);
        self.state.first_error.flatten().or(is_peers_doing.then_some(RemoteCause::Withdrew))
    }
}

impl Machine<'_> {
    /// The program is about to be given `error`.
    #[inline]
    pub(crate) fn note_error(&mut self, error: &Error) {
        if HOSTED {
            self.state.first_error.get_or_insert(match error {
                Error::Lost { cause: Cause::NoSocket, .. } => None,
                Error::Lost { cause: Cause::Failed, .. } => Some(RemoteCause::Failed),
                Error::Lost { cause: Cause::Unreachable, .. } => Some(RemoteCause::Unreachable),
                Error::Lost { .. } => Some(RemoteCause::Lost),
                _ => None,
            });
        }
    }
}
