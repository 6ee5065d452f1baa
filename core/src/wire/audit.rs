//! What ranks say about a collective, as the payload of an `Audit` frame.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::vocabulary::{Call, Cause, Context, Error, Rank};

#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u16)]
pub(crate) enum Topic {
    /// I have long been waiting for you in this collective, having made `call`. Did you make the same?
    Check = 1,
    /// Your message for it does not fit my `call`. What did you call?
    Query,
    /// I ended that collective, too long ago to compare.
    Forgotten,
    /// This collective and all after it cannot complete, since `rank` is lost by `cause`.
    Lost,
    /// The same, since `rank` has left it.
    Abandoned,
    /// The same, since `rank` has made `call`, and `other` its `other_call`.
    Mismatch,
}

/// The fields that its topic does not name mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(crate) struct Finding {
    pub(crate) topic: Topic,
    pub(crate) cause: Cause,
    spare: u8,
    pub(crate) context: Context,
    pub(crate) number: u32,
    pub(crate) rank: u32,
    pub(crate) other: u32,
    pub(crate) call: Call,
    pub(crate) other_call: Call,
}

impl Finding {
    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn new(topic: Topic, context: Context, number: u32, rank: u32) -> Self {
        let (cause, call, other_call) = (Cause::Closed, Call::UNKNOWN, Call::UNKNOWN);
        Self { topic, cause, spare: 0, context, number, rank, other: 0, call, other_call }
    }

    /// The calls that its topic does not name are left off, so that several fit the smallest buffer.
    pub(crate) fn bytes(&self) -> &[u8] {
        let unnamed = match self.topic {
            Topic::Mismatch => 0,
            Topic::Check | Topic::Query => 1,
            _ => 2,
        };
        &bytemuck::bytes_of(self)[..size_of::<Self>() - unnamed * size_of::<Call>()]
    }

    /// For one of the last three topics.
    pub(crate) fn error(&self) -> Error {
        let Self { number, cause, call, other_call, .. } = *self;
        let (rank, other) = (Rank(self.rank), Rank(self.other));
        let other_call = (other_call != Call::UNKNOWN).then_some(other_call);
        match self.topic {
            Topic::Lost => Error::Lost { rank, cause },
            Topic::Mismatch => Error::Mismatch { number, rank, call, other, other_call },
            _ if self.context.is_for_subset() => Error::ListAbandoned { rank },
            _ => Error::Abandoned { rank, number },
        }
    }
}
