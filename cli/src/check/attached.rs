//! When a buffered send is sure to have given its room back: once its sender can know that the receive is posted.

use std::collections::BTreeMap;

use convoke_runtime::check_protocol::Selector;

use super::clock::Moment;
use super::messages::Id;
use super::proxy::Proxy;

#[derive(Default)]
pub(super) struct Receives {
    /// Those whose processes have not been given a message yet, by when they were posted.
    pub(super) open: BTreeMap<Moment, Selector>,
    /// For each buffered message that has been given, when its receive was posted.
    pub(super) given: BTreeMap<Id, Moment>,
}

impl Proxy<'_> {
    /// Gives the numbers of the rooms that have become free. Any open receive that could match a message counts for it,
    /// which may hide an overflow and never makes one up.
    pub(super) fn vacate(&mut self) -> Vec<u32> {
        let (Receives { open, given }, mail) =
            (&*self.run.receives.borrow(), self.run.mail.borrow());
        let is_known = |posted: &Moment| self.clock.follows(*posted);
        let gone = self.buffered.extract_if(.., |(id, message)| match given.get(id) {
            Some(posted) => is_known(posted),
            None if mail[id].is_cancelled => true,
            None => open.iter().any(|(posted, selector)| {
                posted.rank == message.to && is_known(posted) && selector.selects(message)
            }),
        });
        gone.filter_map(|(_, message)| message.room).collect()
    }
}
