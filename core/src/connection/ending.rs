//! The end of a job, on one connection.
//!
//! Each rank says `Finished` and hears `Drained`, so all that it sent has arrived. Later each says `Close` and
//! reads on until the peer closes, so that no socket is closed with bytes unread.
//!
//! Closing such a socket would discard what it has not yet delivered. A serial line cannot close, so there the peer's
//! `Close` ends the connection.

use super::Connection;
use crate::vocabulary::Cause;
use crate::wire::frame::Code;

/// How far this rank has got with its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum JobStage {
    Running,
    /// The program has returned, and peers are being told.
    Finished,
    /// Connections are being closed.
    Closing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    said_finished: bool,
    pub(crate) heard_finished: bool,
    owes_drained: bool,
    pub(crate) heard_drained: bool,
    pub(crate) heard_close: bool,
    /// This rank has asked to close it while the job goes on; or must still refuse the peer that.
    pub(crate) is_hanging_up: bool,
    pub(crate) must_stay: bool,
}

impl Ending {
    pub(super) const NEW: Self = Self {
        said_finished: false,
        heard_finished: false,
        owes_drained: false,
        heard_drained: false,
        heard_close: false,
        is_hanging_up: false,
        must_stay: false,
    };

    pub(super) fn on_finished(&mut self) {
        (self.heard_finished, self.owes_drained) = (true, true);
    }
}

impl Connection<'_> {
    /// A serial line has no end that the peer could see, so it needs our `Close` too. One that has
    /// finished waits for that, however slow the line. One that has failed may not.
    pub(super) fn on_close(&mut self) -> Result<(), Cause> {
        if !self.state.ending.heard_finished {
            self.put(Code::Close, 0, &[]);
            self.flush();
            return Err(Cause::Failed);
        }
        self.state.ending.heard_close = true;
        Ok(())
    }

    pub(super) fn write_ending(&mut self, stage: JobStage, verdicts: u8) {
        if self.state.ending.owes_drained {
            self.state.ending.owes_drained = !self.put(Code::Drained, 0, &[]);
        }
        if stage == JobStage::Finished && !self.state.ending.said_finished {
            self.state.ending.said_finished = self.put(Code::Finished, verdicts.into(), &[]);
        }
        if (stage == JobStage::Closing || self.state.ending.heard_close)
            && self.put(Code::Close, 0, &[])
        {
            self.state.stream.is_shut = true;
        }
    }

    /// Whether both ends have said their last.
    pub(crate) fn is_over(&self) -> bool {
        let stream = &self.state.stream;
        self.state.ending.heard_close && stream.is_shut && stream.is_flushed()
    }
}
