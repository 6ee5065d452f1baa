//! The handshake between two ranks, and who is let in.
//!
//! Both may dial at once, so the lower rank chooses: it sends `Start` on the first connection that
//! passes the handshake.
//!
//! Ranks with a fixed table of addresses run one job after another under one identity, and do not
//! leave a run at the same moment. So the roll call draws a number for the run, and a rank takes
//! nothing from a peer that has such a number unless it has drawn the same.

use super::channel::{Standing, Step};
use super::input::Flow;
use super::list::NIL;
use super::{Machine, tick};
use crate::transport::Profile;
use crate::wire::codec::{Unreadable, Wire};
use crate::wire::frame::Frame;
use crate::wire::handshake::{ANYONE, GREETING_LEN, Greeting, INQUIRING, Identity, PROOF_LEN};
use crate::{Cause, Result};

impl Machine<'_> {
    /// The profile, if the job needs no roll call.
    pub(crate) fn given_profile(&self) -> Option<Profile> {
        self.state.given_profile
    }

    /// This rank's lot in the roll call. The least one is the run's number.
    pub(crate) fn lot(&self) -> u32 {
        let [.., a, b, c, d] = self.greeting(super::LOOPBACK).0;
        u32::from_le_bytes([a, b, c, d]).max(INQUIRING + 1)
    }

    /// The roll call is over, so from now on a slow peer is held to the liveness time.
    pub(crate) fn all_joined(&mut self, profile: Profile, run: u32) {
        (self.state.run, self.state.few_peers) = (run, profile.has_few_peers(self.state.size));
        for id in self.channel_ids() {
            if self.channel(id).step == Step::Proving {
                self.mark_readable(id);
            }
        }
    }

    pub(super) fn greet(&mut self, id: u32, peer: u32) {
        self.state.handshakes = self.state.handshakes.wrapping_add(1);
        let serial = self.state.handshakes;
        let channel = self.channel(id);
        (channel.step, channel.serial) = (Step::Greeting, serial);
        (channel.peer, channel.dialled) = (peer, peer != NIL);
        if peer != NIL && self.peer(peer).standing == Standing::Wanted {
            self.peer(peer).channel = id;
        }
        let greeting = self.greeting(id);
        self.pipe(id).put_bytes(&greeting.0, &[]);
        self.mark_dirty(id);
        self.take_news(id);
    }

    fn greeting(&self, id: u32) -> Greeting {
        let (state, serial) = (&self.state, self.channels[id as usize].serial);
        Greeting::new(&state.key, state.rank, state.incarnation, serial)
    }

    /// The write buffer has room for the greeting, the proof and a short frame together.
    fn prove(&mut self, id: u32, mine: &Greeting, theirs: &Greeting) {
        let (state, channel) = (&self.state, &self.channels[id as usize]);
        let identity = Identity {
            job: state.job,
            incarnation: state.incarnation,
            rank: state.rank,
            size: state.size,
            target: if channel.dialled { channel.peer } else { ANYONE },
            credit: if channel.is_call {
                state.muster.calling.weight
            } else {
                self.layout.credit as u32
            },
            liveness: state.liveness,
            run: self.purpose(id).unwrap_or(state.run),
        };
        let proof = identity.prove(&state.key, mine, theirs);
        self.pipe(id).put_bytes(&proof, &[]);
        self.mark_dirty(id);
    }

    /// The greeting stays in the read buffer, since the proof covers it.
    pub(super) fn read_greeting(&mut self, id: u32) -> Result<Flow, Cause> {
        let Some(&theirs) = self.pipe(id).buffered().first_chunk() else { return Ok(Flow::Hungry) };
        let (mine, theirs) = (self.greeting(id), Greeting(theirs));
        mine.agree(&theirs)?;
        if self.channel(id).dialled {
            self.prove(id, &mine, &theirs);
        }
        self.channel(id).step = Step::Proving;
        Ok(Flow::Again)
    }

    pub(super) fn read_proof(&mut self, id: u32) -> Result<Flow, Cause> {
        let pipe = self.pipe(id);
        let both = pipe.buffered().split_first_chunk::<GREETING_LEN>();
        let Some((&theirs, Some(&proof))) = both.map(|(first, rest)| (first, rest.first_chunk()))
        else {
            return Ok(Flow::Hungry);
        };
        let (mine, theirs) = (self.greeting(id), Greeting(theirs));
        let other = Identity::verify(&proof, &self.state.key, &mine, &theirs);
        if let Ok(other) = other
            && self.state.run == 0
            && other.run > INQUIRING
            && self.purpose(id).is_none()
            && other.job == self.state.job
        {
            // A caller may be just ahead of us. One that we call, in our own roll call, is not.
            return match Frame::decode(&self.pipe(id).buffered()[GREETING_LEN + PROOF_LEN..]) {
                _ if other.target == ANYONE => Err(Cause::Dismissed),
                Ok((Frame::Refuse { cause }, _)) => Err(cause),
                Err(Unreadable::Short) => Ok(Flow::Hungry),
                _ => Ok(Flow::Parked),
            };
        }
        self.pipe(id).consume(GREETING_LEN + PROOF_LEN);
        if !self.channel(id).dialled {
            match other {
                Ok(_) => self.prove(id, &mine, &theirs),
                Err(_) => _ = self.pipe(id).put_bytes(&[0; PROOF_LEN], &[]),
            }
        }
        self.admit(id, other?)?;
        Ok(Flow::Again)
    }

    fn admit(&mut self, id: u32, other: Identity) -> Result<(), Cause> {
        let (state, channel) = (&self.state, &self.channels[id as usize]);
        let addressed = match channel.dialled {
            true => other.rank == channel.peer && [state.rank, ANYONE].contains(&other.target),
            false => other.target == state.rank,
        };
        let same_job = (other.job, other.size) == (state.job, state.size);
        if !(addressed && same_job && other.rank < state.size && other.rank != state.rank) {
            return Err(Cause::WrongJob);
        }
        let hooks = self.state.muster.hooks;
        match hooks {
            Some(hooks) if !(hooks.vet)(self, id, &other)? => return Ok(()),
            None if other.run != 0 && other.run != self.state.run => return Err(Cause::Restarted),
            _ => {}
        }
        let channel = self.channel(id);
        (channel.step, channel.peer, channel.incarnation) =
            (Step::Proven, other.rank, other.incarnation);
        (channel.window, channel.credit, channel.liveness) =
            (other.credit, other.credit, other.liveness);

        if let Some(open) = self.peer(other.rank).open_channel()
            && self.channel(open).incarnation != other.incarnation
        {
            self.lose(other.rank, Cause::Restarted);
        }
        if matches!(self.peer(other.rank).standing, Standing::Lost(_)) {
            self.refuse(id, Cause::Dismissed);
        } else if self.state.rank < other.rank {
            self.open(id);
        }
        Ok(())
    }

    pub(super) fn await_start(&mut self, id: u32, frame: Frame) -> Result<(), Cause> {
        let peer = self.channel(id).peer;
        match frame {
            Frame::Start if !self.channel(id).is_call => {
                // So the peer has agreed to hang up.
                if let Some((old, hooks)) =
                    self.peer(peer).open_channel().zip(self.state.muster.hooks)
                    && self.channel(old).is_hanging_up
                {
                    (hooks.retire)(self, old);
                }
                self.open(id);
            }
            Frame::Refuse { cause } => return Err(cause),
            _ => return Err(Cause::Garbled),
        }
        Ok(())
    }

    fn open(&mut self, id: u32) {
        let peer = self.channel(id).peer;
        match self.peers[peer as usize].standing {
            Standing::Open => return self.part(id),
            Standing::Lost(_) => return self.refuse(id, Cause::Dismissed),
            Standing::Idle | Standing::Wanted => {}
        }
        if !self.reserve_connection(peer) {
            return self.refuse(id, Cause::Full);
        }
        match self.peer(peer).channel {
            dial if dial != id && dial != NIL => self.close(dial),
            _ => {}
        }
        if self.state.rank < peer {
            self.pipe(id).put(Frame::Start);
        }
        (self.peer(peer).standing, self.peer(peer).channel) = (Standing::Open, id);
        (self.channel(id).step, self.channel(id).silent) = (Step::Open, 0);
        self.state.vigil.calm = 0;
        self.peer(peer).seat.rewind();
        self.state.muster.stir();
        #[cfg(feature = "defmt")]
        defmt::debug!("connected to rank {=u32}", peer);
        let period = tick::period_for(self.channel(id).liveness);
        self.state.tick_period = self.state.tick_period.min(period);
        self.mark_dirty(id);
    }

    pub(super) fn refuse(&mut self, id: u32, cause: Cause) {
        self.pipe(id).put(Frame::Refuse { cause });
        self.part(id);
    }
}
