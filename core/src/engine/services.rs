//! Linking the services, and what passes between them.
//!
//! The engine reaches a service through one function pointer. Those of the last two are set by the first operation
//! that needs them, so a program that has none links neither.

use super::Machine;
use crate::matching::Matching;
use crate::peers;
use crate::region::tables::Regions;
use crate::service::audit::{self, Audit, CallEntry, CommunicatorEntry};
use crate::service::deadlock::{self, Detector};
use crate::service::membership::{self, Membership};
use crate::service::monitor::{self, Monitor};
use crate::service::one_sided::{self, OneSided, Postbox};
use crate::service::{Notice, ServiceEntry};
use crate::vocabulary::{Cause, HOSTED, Instant};
use crate::wire::frame::{Code, Frame};
use crate::wire::handshake::Identity;

type Handler = fn(&mut Machine<'_>, &Notice<'_>) -> Result<bool, Cause>;

/// Places in `handlers`, in the order of their frames' codes.
const MEMBERSHIP: usize = Code::Membership as usize - Code::Audit as usize;
const ONE_SIDED: usize = MEMBERSHIP + 1;

pub(super) struct Services {
    handlers: [Option<Handler>; ONE_SIDED + 1],
    pub(super) audit: audit::State,
    pub(super) deadlock: deadlock::State,
    monitor: monitor::State,
    pub(super) membership: membership::State,
    pub(super) one_sided: one_sided::State,
}

impl Services {
    pub(super) fn new(has_bootstrap: bool) -> Self {
        let audit: Handler = |machine, notice| notice.deliver(machine.audit());
        let detector: Handler = |machine, notice| notice.deliver(machine.detector());
        let monitor: Handler = |machine, notice| notice.deliver(machine.monitor());
        Self {
            handlers: [Some(audit), HOSTED.then_some(detector), Some(monitor), None, None],
            audit: audit::State::new(has_bootstrap),
            deadlock: deadlock::State::NEW,
            monitor: monitor::State::NEW,
            membership: membership::State::NEW,
            one_sided: one_sided::State::NEW,
        }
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
        match self.one_sided.lazy.is_some() || peers.is_elastic && peers.has_churned {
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
        if let Some(regions) = &mut self.regions {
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

    /// For looking at it, which links nothing.
    pub(crate) fn membership(&mut self) -> Membership<'_, 'a> {
        let (state, below): (_, &mut Matching<'a>) =
            (&mut self.state.services.membership, &mut self.matching);
        Membership { state, entries: self.tables.entries, below }
    }

    /// Links it, unless that has been done.
    pub(crate) fn one_sided(&mut self) -> OneSided<'_, 'a> {
        let services = &mut self.state.services;
        services.handlers[ONE_SIDED] = Some(|machine, notice| notice.deliver(machine.one_sided()));
        let post = Postbox { state: &mut services.one_sided, below: &mut self.matching, region: 0 };
        OneSided { post, regions: self.tables.regions.as_deref_mut() }
    }

    /// Links it, unless that has been done, and passes on what `action` has changed.
    pub(crate) fn with_membership<R>(&mut self, action: impl FnOnce(Membership<'_, 'a>) -> R) -> R {
        self.link_membership();
        let result = action(self.membership());
        self.follow_membership();
        result
    }

    fn link_membership(&mut self) {
        let handler: Handler = |machine, notice| {
            let outcome = notice.deliver(machine.membership());
            if !matches!(notice, Notice::Write { .. } | Notice::Written { .. } | Notice::Tick) {
                machine.follow_membership();
            }
            outcome
        };
        if self.state.services.handlers[MEMBERSHIP].replace(handler).is_none() {
            self.state.services.audit.forgives = true;
            self.membership().begin();
        }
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
            self.audit().spoil_all(rank);
        }
        if self.state.services.membership.has_rejoined && self.state.numbers == 0 {
            // It must not give out its former self's numbers soon.
            self.state.numbers =
                self.state.services.membership.era().wrapping_mul(0x9e37_79b1) >> 3;
        }
        (self.matching.state.first_fault, self.state.is_witness) = (None, None);
        let survivors = self.membership().context_of_survivors();
        self.audit().sweep(survivors);
    }

    pub(super) fn notify(&mut self, notice: &Notice<'_>) {
        self.notify_from(0, notice);
    }

    /// Only the services that are linked on demand keep something to write.
    #[inline]
    pub(super) fn notify_writers(&mut self, notice: &Notice<'_>) {
        if self.state.services.handlers[MEMBERSHIP..].iter().any(Option::is_some) {
            self.notify_from(MEMBERSHIP, notice);
        }
    }

    fn notify_from(&mut self, first: usize, notice: &Notice<'_>) {
        for place in first..=ONE_SIDED {
            // Only a frame or a proof can be refused.
            let _ = self.state.services.handlers[place].map(|handler| handler(self, notice));
        }
    }

    /// A service that is not linked has nothing to do with a frame.
    pub(super) fn on_service_frame(&mut self, channel: u32, frame: &Frame) -> Result<(), Cause> {
        let place = (frame.code as usize).checked_sub(Code::Audit as usize);
        match place.map(|place| self.state.services.handlers[place]) {
            None => self.membership().on_stand(channel, frame.body()),
            Some(Some(handler)) => {
                _ = handler(self, &Notice::Frame { channel, len: frame.argument as usize })?
            }
            Some(None) if frame.code == Code::OneSided => return Err(Cause::Garbled),
            Some(None) => self.matching.peers.channel(channel).stream.skip(frame.argument),
        }
        Ok(())
    }

    /// A rank of this job has proved itself.
    pub(super) fn on_proof(&mut self, channel: u32, other: &Identity) -> Result<(), Cause> {
        let is_usual = match self.state.services.handlers[MEMBERSHIP] {
            Some(handler) => handler(self, &Notice::Proof { channel, other })?,
            None if other.run != 0 && other.run != self.matching.peers.run() => {
                return Err(Cause::Restarted);
            }
            None => true,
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
