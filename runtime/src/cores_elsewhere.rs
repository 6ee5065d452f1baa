//! `cores`, on a system where ranks are not bound to any.

#[derive(Debug)]
pub(crate) enum Reservation {}

impl Reservation {
    pub(crate) fn take(_: &convoke_core::Key) -> Option<Self> {
        None
    }
}

pub(crate) fn is_oversubscribed(ranks: usize, _: Option<&Reservation>) -> bool {
    ranks > std::thread::available_parallelism().map_or(1, usize::from)
}

pub(crate) fn at_home(_: (usize, usize), sleep: impl FnOnce()) {
    sleep();
}

pub(crate) fn time_used() -> Option<std::time::Duration> {
    None
}

pub enum Pinned {}

/// It does nothing.
pub fn pin(_: (usize, usize)) -> Option<Pinned> {
    None
}
