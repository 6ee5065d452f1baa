//! The handshake between two ranks, as far as it concerns one connection.
//!
//! Ranks with a fixed table of addresses run one job after another under one identity, and do not leave a run at
//! the same moment. So the bootstrap draws a number for the run, which each proof carries.

use super::{Connection, Step, refusal};
use crate::vocabulary::linking::{MEMBERSHIP, RECORDS};
use crate::vocabulary::{Cause, HOSTED, Key, Listener, Rank};
use crate::wire::cipher::Sealing;
use crate::wire::frame::{Code, Frame, HEAD};
use crate::wire::handshake::{
    ANYONE, GREETING_LEN, Greeting, INQUIRING, Identity, OBSERVER, PROOF_LEN, RETURNING, records,
};
use crate::wire::record::{OVERHEAD, Records};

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
    /// If it `has_moved`, every proof says so.
    pub(crate) listener: Listener,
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
    pub(crate) fn advance_handshake(
        &mut self,
        me: &Credentials,
    ) -> Result<Option<Identity>, Cause> {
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
        let Some((appendix, rest)) = rest.split_at_checked(Identity::appendix_len(proof)) else {
            return Ok(None);
        };
        let other = match Identity::verify(proof, appendix, &me.key, &mine, &theirs) {
            Ok(other) => other,
            Err(cause) => {
                if !self.state.dialled {
                    self.put_raw(&[0; PROOF_LEN]);
                }
                return Err(cause);
            }
        };
        let (sealing, ends) =
            (self.sealing(me), [(&mine, me.identity.rank), (&theirs, other.rank)]);
        let needs_records = sealing.is_needed(other.sealing);
        let records = (needs_records && RECORDS.is_linked())
            .then(|| records(&me.key, ends, sealing.shares_aes(other.sealing)));
        if (me.identity.run, me.identity.job) == (0, other.job)
            && other.run > INQUIRING
            && !(me.is_returning || self.state.is_call)
        {
            // A caller may be just ahead of us. One that we call, in our own bootstrap, is not.
            return match other.target {
                ANYONE => Err(Cause::Dismissed),
                _ => refusal_in(rest, records).map_or(Ok(None), Err),
            };
        }
        let moved = MEMBERSHIP.keep(bytemuck::checked::try_pod_read_unaligned(appendix).ok());
        self.consume(GREETING_LEN + PROOF_LEN + appendix.len());
        if !self.state.dialled {
            self.prove(me, &mine, &theirs);
        }
        let me = &me.identity;
        let is_addressed = match self.state.dialled {
            true => other.rank == self.state.peer && [me.rank, ANYONE].contains(&other.target),
            false => other.target == me.rank,
        };
        let is_peer = (other.job, other.size) == (me.job, me.size)
            && other.rank < me.size
            && other.rank != me.rank;
        if !(is_addressed && (is_peer || other.rank == OBSERVER)) {
            return Err(Cause::WrongJob);
        } else if is_peer && sealing.is_on() != other.sealing.is_on()
            || needs_records && records.is_none()
        {
            return Err(Cause::Sealing);
        } else if let Some(records) = records {
            self.begin_sealing(records, other.record);
        }
        if let Some(listener) = moved.filter(|_| is_peer) {
            self.link.relocate(Rank(other.rank), &listener);
        }
        Ok(Some(other))
    }

    fn sealing(&self, me: &Credentials) -> Sealing {
        me.identity.sealing.on_path(self.link.is_private(self.id))
    }

    /// The write buffer has room for the greeting and the proof together.
    fn prove(&mut self, me: &Credentials, mine: &Greeting, theirs: &Greeting) {
        let mut identity = me.identity;
        identity.target = if self.state.dialled { self.state.peer } else { ANYONE };
        (identity.record, identity.sealing) = (self.longest_record(), self.sealing(me));
        let has_moved = MEMBERSHIP.is_linked() && me.listener.has_moved;
        identity.flags = u8::from(HOSTED && self.state.probes_for != 0) * Identity::PROBE
            + u8::from(has_moved) * Identity::MOVED;
        if MEMBERSHIP.is_linked() && self.state.is_call {
            (identity.credit, identity.run) = (me.weight, INQUIRING);
        }
        if MEMBERSHIP.is_linked() && me.is_returning {
            identity.run = RETURNING;
        }
        let appendix = if has_moved { bytemuck::bytes_of(&me.listener) } else { &[] };
        self.put_raw(&identity.prove(appendix, &me.key, mine, theirs));
        if has_moved {
            self.put_raw(appendix);
        }
    }
}

/// The cause, if the `bytes` that follow a proof are a refusal. They stay as they are.
fn refusal_in(bytes: &[u8], records: Option<[Records; 2]>) -> Option<Cause> {
    let mut record: [u8; OVERHEAD + HEAD];
    let frame = match records {
        None => bytes,
        Some([_, mut incoming]) => {
            record = *bytes.first_chunk()?;
            incoming.open(&mut record).ok()??;
            &record[OVERHEAD..]
        }
    };
    Frame::decode(frame).ok().filter(|frame| frame.code == Code::Refuse).map(|it| refusal(&it))
}
