//! The handshake between two ranks, as far as it concerns one connection.
//!
//! Ranks with a fixed table of addresses run one job after another under one identity, and do not leave a run at
//! the same moment. So the bootstrap draws a number for the run, which each proof carries.

use super::{Connection, Step, refusal};
use crate::vocabulary::{Cause, Key};
use crate::wire::frame::{Code, Frame};
use crate::wire::handshake::{
    ANYONE, GREETING_LEN, Greeting, INQUIRING, Identity, PROOF_LEN, RETURNING,
};

/// Who this rank is.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub(crate) key: Key,
    /// What an ordinary proof says, but for its target.
    pub(crate) identity: Identity,
    /// This rank would come back into a running job.
    pub(crate) is_returning: bool,
    /// What a call says in place of credit.
    pub(crate) weight: u32,
}

impl Credentials {
    pub(crate) fn greeting(&self, serial: u32) -> Greeting {
        Greeting::new(&self.key, self.identity.rank, self.identity.incarnation, serial)
    }
}

impl Connection<'_> {
    pub(crate) fn greet(&mut self, me: &Credentials) {
        self.state.step = Step::Greeting;
        self.put_raw(&me.greeting(self.state.serial).0);
    }

    /// Goes on with what has been read, and gives the other end once it has proved to be a rank of this job. The
    /// greeting stays in the read buffer until then, since the proof covers it.
    pub(crate) fn shake_hands(&mut self, me: &Credentials) -> Result<Option<Identity>, Cause> {
        let Some(&theirs) = self.buffered().first_chunk() else { return Ok(None) };
        let (mine, theirs) = (me.greeting(self.state.serial), Greeting(theirs));
        if self.state.step == Step::Greeting {
            mine.agree(&theirs)?;
            if self.state.dialled {
                self.prove(me, &mine, &theirs);
            }
            self.state.step = Step::Proving;
        }
        let Some((proof, rest)) = self.buffered()[GREETING_LEN..].split_first_chunk() else {
            return Ok(None);
        };
        let other = Identity::verify(proof, &me.key, &mine, &theirs);
        if let Ok(other) = &other
            && (me.identity.run, me.identity.job) == (0, other.job)
            && other.run > INQUIRING
            && !(me.is_returning || self.state.is_call)
        {
            // A caller may be just ahead of us. One that we call, in our own bootstrap, is not.
            // The smallest read buffer has room for only two bytes of a refusal, which say it all.
            return match rest
                .first_chunk()
                .map(|&[code, cause]| Frame::decode(&[code, cause, 0, 0]))
            {
                _ if other.target == ANYONE => Err(Cause::Dismissed),
                Some(Ok(frame)) if frame.code == Code::Refuse => Err(refusal(&frame)),
                _ => Ok(None),
            };
        }
        self.consume(GREETING_LEN + PROOF_LEN);
        match other {
            _ if self.state.dialled => {}
            Ok(_) => self.prove(me, &mine, &theirs),
            Err(_) => self.put_raw(&[0; PROOF_LEN]),
        }
        let (other, me) = (other?, &me.identity);
        let is_addressed = match self.state.dialled {
            true => other.rank == self.state.peer && [me.rank, ANYONE].contains(&other.target),
            false => other.target == me.rank,
        };
        let is_peer = (other.job, other.size) == (me.job, me.size)
            && other.rank < me.size
            && other.rank != me.rank;
        if is_addressed && is_peer { Ok(Some(other)) } else { Err(Cause::WrongJob) }
    }

    /// The write buffer has room for the greeting and the proof together.
    fn prove(&mut self, me: &Credentials, mine: &Greeting, theirs: &Greeting) {
        let mut identity = me.identity;
        identity.target = if self.state.dialled { self.state.peer } else { ANYONE };
        if self.state.is_call {
            (identity.credit, identity.run) = (me.weight, INQUIRING);
        }
        if me.is_returning {
            identity.run = RETURNING;
        }
        self.put_raw(&identity.prove(&me.key, mine, theirs));
    }
}
