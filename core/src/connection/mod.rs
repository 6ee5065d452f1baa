//! One connection to one peer. It knows nothing of other peers, or of matching.
//!
//! | file | job |
//! |---|---|
//! | `stream` | frames to and from the link, in place or through two buffers |
//! | `window` | the part of a buffer that is in use |
//! | `handshake` | both ends prove that they hold the key |
//! | `sealing` | encryption, for what leaves the host |
//! | `credit` | how much each end may send ahead of its receives |
//! | `heartbeat` | telling a silent peer from a quiet one |
//! | `ending` | the steps at the end of a job |

mod credit;
mod ending;
mod handshake;
mod heartbeat;
mod sealing;
mod stream;
#[cfg(test)]
pub(crate) mod tests;
mod window;

pub(crate) use self::credit::Credit;
pub(crate) use self::ending::{Ending, JobStage};
pub(crate) use self::handshake::Credentials;
pub(crate) use self::heartbeat::{BEATS, Heartbeat, LONGEST_TICK, runs_out};
use self::sealing::Seal;
pub(crate) use self::stream::{READ_AHEAD, Stream};
use crate::link::{ChannelId, Link};
use crate::vocabulary::Cause;
use crate::wire::frame::{Code, Frame};
use crate::wire::handshake::Services;

/// The channel on which a rank talks to itself. It takes the same frames as any other.
pub(crate) const LOOPBACK: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Free,
    /// Waits for the other end's greeting.
    Greeting,
    /// Waits for its proof.
    Proving,
    /// Waits for the lower rank to choose this connection.
    Proven,
    Open,
    /// Closes once the refusal has been written.
    Refusing,
    /// Closed, but messages that came on it are still waiting.
    Dead,
}

/// All that is kept of a connection, without its buffers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    pub(crate) step: Step,
    /// Before the handshake, whom we dialled. It counts unless the other end `is_stranger`.
    pub(crate) peer: u32,
    pub(crate) is_stranger: bool,
    pub(crate) dialled: bool,
    /// No operation needs it, and it ends with the handshake.
    pub(crate) is_call: bool,
    /// If it is a call that looks for a sign of life: the channel whose silence has led to it. Otherwise 0.
    pub(crate) probes_for: u32,
    /// The services that the peer has.
    pub(crate) services: Services,
    /// Which of this rank's handshakes opened it.
    pub(crate) serial: u32,
    pub(crate) incarnation: u64,
    pub(crate) stream: Stream,
    seal: Seal,
    pub(crate) credit: Credit,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) ending: Ending,
}

impl State {
    pub(crate) const FREE: Self = Self {
        step: Step::Free,
        peer: 0,
        is_stranger: false,
        dialled: false,
        is_call: false,
        probes_for: 0,
        services: Services::NONE,
        serial: 0,
        incarnation: 0,
        stream: Stream::NEW,
        seal: Seal::NONE,
        credit: Credit::NONE,
        heartbeat: Heartbeat::NEW,
        ending: Ending::NEW,
    };

    /// Whether the link has a connection under this number.
    pub(crate) fn is_connected(&self) -> bool {
        !matches!(self.step, Step::Free | Step::Dead)
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.seal.is_on()
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.step == Step::Open
    }
}

/// A connection with its link and buffers, for one call.
pub(crate) struct Connection<'a> {
    pub(crate) link: &'a mut dyn Link,
    pub(crate) id: ChannelId,
    pub(crate) state: &'a mut State,
    pub(crate) read: &'a mut [u8],
    pub(crate) write: &'a mut [u8],
}

impl Connection<'_> {
    /// Acts on a frame whose code is at most `Padding`.
    pub(crate) fn on_frame(&mut self, frame: &Frame) -> Result<(), Cause> {
        let state = &mut *self.state;
        match frame.code {
            Code::Credit => state.credit.on_return(frame.body())?,
            Code::Beat => state.heartbeat.allow_absence(frame.body()),
            Code::Finished => state.ending.on_finished(),
            Code::Drained => state.ending.heard_drained = true,
            Code::Close => self.on_close()?,
            Code::Padding => state.stream.skip(frame.argument),
            _ => return Err(refusal(frame)),
        }
        Ok(())
    }

    /// Writes those of its own frames that are due. The ending's wait until it `may_end`.
    pub(crate) fn write_due(&mut self, (stage, verdicts): (JobStage, u8), may_end: bool) {
        if self.state.credit.is_due() {
            self.return_credit();
        }
        self.write_beat();
        if may_end {
            self.write_ending(stage, verdicts);
        }
    }
}

/// Why a frame that is out of place ends the connection.
pub(crate) fn refusal(frame: &Frame) -> Cause {
    let cause = bytemuck::checked::try_cast(frame.argument as u8).ok();
    cause.filter(|_| frame.code == Code::Refuse).unwrap_or(Cause::Garbled)
}
