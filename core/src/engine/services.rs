//! The services, and what passes between them.
//!
//! Those of membership and one-sided access begin with the first operation that needs them.

use super::Machine;
use crate::matching::Matching;
use crate::peers;
use crate::region::tables::Regions;
use crate::service::audit::{self, Audit, CallEntry, CommunicatorEntry};
use crate::service::deadlock::{self, Detector};
use crate::service::membership::{self, Membership};
use crate::service::monitor::{self, Monitor};
use crate::service::one_sided::{self, EngineIo, OneSided};
use crate::service::{Notice, ServiceEntry};
use crate::vocabulary::linking::{MEMBERSHIP, ONE_SIDED};
use crate::vocabulary::{Cause, HOSTED, Instant};
use crate::wire::frame::{Code, Frame};
use crate::wire::handshake::{Identity, OBSERVER};

pub(super) struct Services {
    has_membership: bool,
    has_one_sided: bool,
    pub(super) audit: audit::State,
    pub(super) deadlock: deadlock::State,
    monitor: monitor::State,
    pub(super) membership: membership::State,
    pub(super) one_sided: one_sided::State,
}

impl Services {
    pub(super) fn new(has_bootstrap: bool) -> Self {
        Self {
            has_membership: false,
            has_one_sided: false,
            audit: audit::State::new(has_bootstrap),
            deadlock: deadlock::State::NEW,
            monitor: monitor::State::NEW,
            membership: membership::State::NEW,
            one_sided: one_sided::State::NEW,
        }
    }

    #[inline(always)]
    pub(super) fn has_membership(&self) -> bool {
        MEMBERSHIP.is_linked() && self.has_membership
    }

    #[inline(always)]
    pub(super) fn has_one_sided(&self) -> bool {
        ONE_SIDED.is_linked() && self.has_one_sided
    }

    pub(super) fn renewed(&self) -> Self {
        Self { membership: self.membership.renewed(), ..Self::new(true) }
    }

    #[inline]
    pub(super) fn communicators_used(&self) -> usize {
        self.audit.communicators.unused
    }

    #[inline]
    pub(super) fn poll_at(&self, peers: &peers::State) -> Instant {
        if !(MEMBERSHIP.is_linked() || ONE_SIDED.is_linked()) {
            return Instant::NEVER;
        }
        match self.one_sided.lazy.is_some() || peers.is_elastic && peers.channels_changed {
            true => Instant::ZERO,
            false => self.membership.due_at.min(self.one_sided.retry_at),
        }
    }
}

pub(super) struct ServiceTables<'a> {
    pub(super) entries: &'a mut [ServiceEntry],
    pub(super) calls: &'a mut [CallEntry],
    pub(super) communicators: &'a mut [CommunicatorEntry],
    pub(super) regions: Option<&'a mut (dyn Regions + 'a)>,
}

impl ServiceTables<'_> {
    pub(super) fn clear(&mut self) {
        self.entries.fill(ServiceEntry::NEW);
        self.calls.fill(CallEntry::EMPTY);
        if let Some(regions) = ONE_SIDED.keep(self.regions.as_mut()) {
            (0..regions.bound()).for_each(|index| regions.free(index));
        }
    }
}

impl<'a> Machine<'a> {
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn audit(&mut self) -> Audit<'_, 'a> {
        let ServiceTables { calls, communicators, .. } = &mut self.tables;
        Audit {
            state: &mut self.state.services.audit,
            calls,
            communicators,
            below: &mut self.matching,
        }
    }

    pub(super) fn detector(&mut self) -> Detector<'_, 'a> {
        Detector {
            state: &mut self.state.services.deadlock,
            entries: self.tables.entries,
            below: &mut self.matching,
        }
    }

    pub(super) fn monitor(&mut self) -> Monitor<'_, 'a> {
        Monitor {
            state: &mut self.state.services.monitor,
            entries: self.tables.entries,
            below: &mut self.matching,
        }
    }

    /// For looking at it, which begins nothing.
    pub(crate) fn membership(&mut self) -> Membership<'_, 'a> {
        let (state, below): (_, &mut Matching<'a>) =
            (&mut self.state.services.membership, &mut self.matching);
        Membership { state, entries: self.tables.entries, below }
    }

    /// Begins it, unless that has been done.
    pub(crate) fn one_sided(&mut self) -> OneSided<'_, 'a> {
        ONE_SIDED.link();
        self.state.services.has_one_sided = true;
        self.serving()
    }

    pub(crate) fn has_urgent_regions(&self) -> bool {
        self.state.services.one_sided.urgent > 0
    }

    fn serving(&mut self) -> OneSided<'_, 'a> {
        let services = &mut self.state.services;
        let io = EngineIo { state: &mut services.one_sided, below: &mut self.matching, region: 0 };
        OneSided { io, regions: self.tables.regions.as_deref_mut() }
    }

    /// Begins it, unless that has been done, and passes on what `action` has changed.
    pub(crate) fn with_membership<R>(&mut self, action: impl FnOnce(Membership<'_, 'a>) -> R) -> R {
        MEMBERSHIP.link();
        if !core::mem::replace(&mut self.state.services.has_membership, true) {
            self.state.services.audit.tolerates_loss = true;
            self.membership().begin();
        }
        let result = action(self.membership());
        self.follow_membership();
        result
    }

    fn tell_membership(&mut self, notice: &Notice<'_>) -> Result<bool, Cause> {
        let outcome = notice.deliver(self.membership());
        if !matches!(notice, Notice::Write { .. } | Notice::Written { .. } | Notice::Tick) {
            self.follow_membership();
        }
        outcome
    }

    fn tell_one_sided(&mut self, notice: &Notice<'_>) -> Result<bool, Cause> {
        notice.deliver(self.serving())
    }

    fn follow_membership(&mut self) {
        self.membership().publish();
        let services = &mut self.state.services;
        services.audit.awaits_survivors = services.membership.is_making();
        if !core::mem::take(&mut services.membership.has_new_era) {
            return;
        }
        self.spread_changes();
        self.membership().forget_losses();
        if let Some(rank) = self.membership().first_back() {
            self.audit().poison_all(rank);
        }
        if self.state.services.membership.has_rejoined && self.state.numbers == 0 {
            // It must not give out its former self's numbers soon.
            self.state.numbers =
                self.state.services.membership.era().wrapping_mul(0x9e37_79b1) >> 3;
        }
        (self.matching.state.first_fault, self.state.first_error) = (None, None);
        let survivors = self.membership().context_of_survivors();
        self.audit().sweep(survivors);
    }

    /// Only a frame or a proof can be refused.
    #[cfg_attr(target_os = "none", inline(always))]
    pub(super) fn notify(&mut self, notice: &Notice<'_>) {
        let _ = notice.deliver(self.audit());
        let _ = notice.deliver(self.detector());
        let _ = notice.deliver(self.monitor());
        self.notify_writers(notice);
    }

    /// Only the services that begin on demand keep something to write.
    #[inline(always)]
    pub(super) fn notify_writers(&mut self, notice: &Notice<'_>) {
        if self.state.services.has_membership() {
            let _ = self.tell_membership(notice);
        }
        if self.state.services.has_one_sided() {
            let _ = self.tell_one_sided(notice);
        }
    }

    /// A service that has not begun has nothing to do with a frame.
    pub(super) fn on_service_frame(&mut self, channel: u32, frame: &Frame) -> Result<(), Cause> {
        let (notice, services) =
            (&Notice::Frame { channel, len: frame.argument as usize }, &self.state.services);
        match frame.code {
            Code::Stand => self.membership().on_stand(channel, frame.body(), frame.argument == 1),
            Code::Audit => _ = notice.deliver(self.audit())?,
            Code::Deadlock if HOSTED => _ = notice.deliver(self.detector())?,
            Code::Monitor => _ = notice.deliver(self.monitor())?,
            Code::Membership if services.has_membership() => _ = self.tell_membership(notice)?,
            Code::OneSided if services.has_one_sided() => _ = self.tell_one_sided(notice)?,
            Code::OneSided => return Err(Cause::Garbled),
            _ => self.matching.peers.channel(channel).stream.skip(frame.argument),
        }
        Ok(())
    }

    /// A rank of this job has proved itself.
    pub(super) fn on_proof(&mut self, channel: u32, other: &Identity) -> Result<(), Cause> {
        if other.rank == OBSERVER {
            self.on_observer(channel);
            return Ok(());
        } else if self.matching.peers.on_probe(channel, other) {
            return Ok(());
        }
        let is_usual = match self.state.services.has_membership() {
            true => self.tell_membership(&Notice::Proof { channel, other })?,
            false if other.run != 0 && other.run != self.matching.peers.run() => {
                return Err(Cause::Restarted);
            }
            false => true,
        };
        if is_usual {
            self.matching.peers.admit(channel, other);
        }
        Ok(())
    }

    /// The program has returned, and all that it sent has arrived. Returns whether an agreement takes the place of
    /// the job's last barrier.
    pub(crate) fn take_leave(&mut self) -> bool {
        self.notify(&Notice::End);
        self.matching.peers.state.has_shrunk
    }
}
