//! Finding by broadcast whoever answers to a name, and answering. It is for IPv4.
//!
//! The question and the answer carry the seeker's nonce, and are authenticated with a key that is derived from the
//! job's key and name. So the name is not transmitted, and no other job answers. A replayed question is answered again.

mod responder;
mod search;

pub use responder::Responder;
pub(crate) use search::find_coordinator;
pub use search::seek;

/// A byte more than any question or answer, so that a longer datagram does not pass for one.
const ROOM: usize = convoke_core::internals::Name::DATAGRAM_LEN + 1;
