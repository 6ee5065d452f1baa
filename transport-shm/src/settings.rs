//! A link's settings, which are the same on every system.

/// What a [`ShmLink`](crate::ShmLink) is told of its rank.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The job's ranks on this host, which decides the size of a ring.
    pub ranks: usize,
    /// They outnumber the cores, so that two can seldom copy at once.
    pub is_oversubscribed: bool,
    /// It may read a long message from its sender's memory.
    pub single_copy: bool,
    /// Stands for the listener in the poller, where a connection has its channel's number.
    pub token: mio::Token,
    /// The same for the doorbell.
    pub doorbell_token: mio::Token,
    /// Is shown why no connection could be accepted, and says whether to try again without news.
    pub retries_accept: fn(std::io::Error) -> bool,
}
