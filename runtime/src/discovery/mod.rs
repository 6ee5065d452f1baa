//! Finding by broadcast whoever answers to a name, and answering. It is for IPv4.

mod responder;
mod search;

pub use responder::Responder;
pub(crate) use search::find_coordinator;
pub use search::seek;

/// A byte more than any question or answer, so that a longer datagram does not pass for one.
const ROOM: usize = convoke_core::internals::Name::DATAGRAM_LEN + 1;
