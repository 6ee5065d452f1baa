//! How the coordinator introduces ranks to each other.
//!
//! After the handshake a rank says where it listens. When all have, the coordinator sends each
//! the job's identity and every address, and has no further part in the job.
//!
//! Both ends are driven alike: send what `outgoing` holds, read exactly `wants` bytes, `feed` them.

use core::net::{Ipv6Addr, SocketAddr};

use super::codec::{Wire, converted, variants};
use super::handshake::{ANYONE, COORDINATOR, GREETING_LEN, Greeting, Identity, PROOF_LEN};
use crate::{Cause, Key, Rank};

/// What follows the handshake. Each takes [`Notice::LEN`] bytes, filled up with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's description covers its fields")]
pub enum Notice {
    /// `rank` listens at `address`: from that rank, and then from the coordinator, in rank order.
    Listens { rank: Rank, address: SocketAddr },
    /// The last notice: all have been introduced, and `job` tells this job from others.
    Go { job: u64 },
    /// The job cannot start, because of `rank`.
    Missing { rank: Rank, cause: Cause },
    /// The coordinator does not admit this rank.
    Refused { cause: Cause },
}

variants! { Notice:
    1 Listens { rank, address },
    2 Go { job },
    3 Missing { rank, cause },
    4 Refused { cause },
}

converted!(SocketAddr as [u8; 18]: |address| {
    let ip = match address {
        SocketAddr::V4(v4) => v4.ip().to_ipv6_mapped(),
        SocketAddr::V6(v6) => *v6.ip(),
    };
    let mut bytes = [0; 18];
    ip.octets().encode(&mut bytes);
    address.port().encode(&mut bytes[16..]);
    bytes
}, |[ip @ .., low, high]| {
    Some(SocketAddr::new(Ipv6Addr::from(ip).to_canonical(), u16::from_le_bytes([low, high])))
});

impl Notice {
    /// The bytes that every notice takes.
    pub const LEN: usize = 24;

    /// The notice as it travels.
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        self.encode(&mut bytes);
        bytes
    }
}

#[derive(Debug)]
enum Stage {
    Greeting,
    Proof { theirs: Greeting },
    Notices,
}

/// One end of a connection between a rank and the coordinator.
#[derive(Debug)]
pub struct Introduction {
    key: Key,
    identity: Identity,
    greeting: Greeting,
    stage: Stage,
    outgoing: heapless::Vec<u8, { GREETING_LEN + PROOF_LEN }>,
}

/// What [`Introduction::feed`] has learnt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Learnt {
    /// Nothing yet.
    Nothing,
    /// The other end holds the key and agrees on the job's size. Notices may now be sent.
    Trusted,
    /// The other end said this.
    Notice(Notice),
}

impl Introduction {
    /// The most that [`wants`](Self::wants) returns.
    pub const MAX_WANTED: usize = PROOF_LEN;

    /// A rank's end. `seed` must be random, and differ for every connection.
    pub fn as_rank(key: Key, seed: u64, size: u32) -> Self {
        Self::new(key, seed, Identity { rank: ANYONE, target: COORDINATOR, size, ..<_>::default() })
    }

    /// The coordinator's end. `seed` must be random, and differ for every connection.
    pub fn as_coordinator(key: Key, seed: u64, size: u32) -> Self {
        Self::new(key, seed, Identity { rank: COORDINATOR, target: ANYONE, size, ..<_>::default() })
    }

    fn new(key: Key, seed: u64, identity: Identity) -> Self {
        let greeting = Greeting::new(&key, seed, 0);
        let outgoing = heapless::Vec::from_array(greeting.0);
        Self { key, identity, greeting, stage: Stage::Greeting, outgoing }
    }

    /// Takes the bytes that must be sent now. Call it after a failed `feed` too.
    pub fn outgoing(&mut self) -> impl AsRef<[u8]> + use<> {
        core::mem::take(&mut self.outgoing)
    }

    /// How many bytes the next [`feed`](Self::feed) takes.
    pub fn wants(&self) -> usize {
        match self.stage {
            Stage::Greeting => GREETING_LEN,
            Stage::Proof { .. } => PROOF_LEN,
            Stage::Notices => Notice::LEN,
        }
    }

    /// Takes in the next [`wants`](Self::wants) bytes. After an error, close the connection.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<Learnt, Cause> {
        let dialled = self.identity.target == COORDINATOR;
        match self.stage {
            Stage::Greeting => {
                let theirs = Greeting(Wire::get(&mut bytes).map_err(|_| Cause::Garbled)?);
                self.greeting.agree(&theirs)?;
                if dialled {
                    self.outgoing.extend(self.identity.prove(&self.key, &self.greeting, &theirs));
                }
                self.stage = Stage::Proof { theirs };
                Ok(Learnt::Nothing)
            }
            Stage::Proof { theirs } => {
                let proof = Wire::get(&mut bytes).map_err(|_| Cause::Garbled)?;
                let other = Identity::verify(&proof, &self.key, &self.greeting, &theirs);
                self.stage = Stage::Notices;
                if !dialled {
                    self.outgoing.extend(match other {
                        Ok(_) => self.identity.prove(&self.key, &self.greeting, &theirs),
                        Err(_) => [0; PROOF_LEN],
                    });
                }
                let (me, other) = (&self.identity, other?);
                let fits = (other.rank, other.target, other.size) == (me.target, me.rank, me.size);
                if fits { Ok(Learnt::Trusted) } else { Err(Cause::WrongJob) }
            }
            Stage::Notices => {
                Notice::get(&mut bytes).map(Learnt::Notice).map_err(|_| Cause::Garbled)
            }
        }
    }
}
