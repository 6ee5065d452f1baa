//! From a round's transfers to sends and receives.

use core::task::Poll;

use super::memory::Memory;
use super::raw::Raw;
use super::schedule::{Direction, Transfer, WIDTH};
use super::subset::Subset;
use crate::comm::Comm;
use crate::endpoint::EndpointRef;
use crate::vocabulary::linking::SUBSETS;
use crate::vocabulary::{
    AfterPoll, Arrival, Call, Caller, ElementType, Envelope, Error, HOSTED, Handle, Origin,
    Outgoing, Rank, Result, TypeCheck, Wanted,
};

/// Carries out rounds, for one poll.
pub(crate) struct Transmitter<'a, 'c> {
    pub(super) comm: &'a Comm<'a>,
    pub(super) subset: Option<&'a Subset<'a>>,
    /// That of every message, but for its length.
    pub(super) envelope: Envelope,
    pub(super) call: &'a Call,
    pub(super) origin: Origin,
    pub(super) type_check: &'a mut [Option<TypeCheck>; HOSTED as usize],
    pub(super) memory: Memory<'a, 'c>,
    pub(super) caller: &'a Caller<'a>,
}

impl<'a> Transmitter<'a, '_> {
    /// The job's rank for the schedule's.
    #[inline]
    fn in_job(&self, peer: u32) -> Rank {
        self.comm.in_job(
            SUBSETS.keep(self.subset).map_or(Rank(peer), |subset| subset.get(peer as usize)),
        )
    }

    pub(super) fn endpoint(&self) -> &'a EndpointRef<'a> {
        &self.comm.endpoint
    }

    /// This rank, in the job.
    pub(super) fn rank(&self) -> Rank {
        self.comm.position_in_job.job_rank
    }

    pub(super) fn raw(&self, peer: usize) -> Raw<'a> {
        let Self { mut envelope, call: &call, origin, caller, .. } = *self;
        if self.subset.is_some() {
            envelope.signature = ElementType::VALUE.0;
        }
        Raw {
            endpoint: self.endpoint(),
            peer: self.in_job(peer as u32),
            me: self.rank(),
            envelope,
            call,
            origin,
            caller,
        }
    }

    /// `peer` says that it made this call.
    pub(super) fn agree(&self, peer: usize, theirs: Call) -> Result<()> {
        if theirs == *self.call { Ok(()) } else { Err(self.raw(peer).mismatch(theirs)) }
    }

    /// Returns whether all are complete, and if so leaves their handles unstarted. An error goes to `failure`.
    #[inline]
    pub(super) fn transfer_all(
        &mut self,
        transfers: &[Transfer],
        handles: &mut [Handle; WIDTH],
        failure: &mut Option<Error>,
    ) -> bool {
        let mut due = [0u32; 2];
        for (at, (transfer, handle)) in transfers.iter().zip(&*handles).enumerate() {
            due[usize::from(transfer.direction != Direction::Send)] |=
                u32::from(*handle != Handle::Finished) << at;
        }
        let ([mut sends, mut receives], mut is_complete) = (due, true);
        let (last, take) = (self.caller.after_poll, |due: &mut u32| {
            let at = due.trailing_zeros() as usize % WIDTH;
            *due &= *due - 1;
            at
        });
        // Sends go first, so that none waits while a message that is there already is copied.
        while sends != 0 && failure.is_none() {
            let at = take(&mut sends);
            let after_poll = if sends == 0 { last } else { AfterPoll::More };
            is_complete &=
                self.send(&transfers[at], after_poll, &mut handles[at], failure).is_some();
        }
        while receives != 0 && failure.is_none() {
            let at = take(&mut receives);
            let after_poll = match last {
                _ if receives == 0 => last,
                AfterPoll::Wait if is_complete => AfterPoll::Receives,
                _ => AfterPoll::More,
            };
            is_complete &= self
                .receive(&transfers[at], (true, after_poll), &mut handles[at], failure)
                .is_some();
        }
        if is_complete {
            *handles = [Handle::Unstarted; WIDTH];
        }
        is_complete
    }

    /// Gives the number of elements moved, or nothing if it is pending or has failed. An error is long, and to move the
    /// room for one takes as long as a round.
    #[inline(never)]
    pub(super) fn send(
        &mut self,
        &Transfer { peer, span, .. }: &Transfer,
        after_poll: AfterPoll,
        handle: &mut Handle,
        failure: &mut Option<Error>,
    ) -> Option<usize> {
        let (endpoint, own) = (self.endpoint(), self.envelope.signature);
        let signature = self.type_check().map_or(own, |it| own & !0xff | u32::from(it.sent));
        let envelope =
            Envelope { signature, len: (span.len * self.memory.width) as u64, ..self.envelope };
        let outgoing = Outgoing {
            to: self.in_job(peer),
            envelope,
            synchronous: false,
            offset: 0,
            origin: self.origin,
        };
        let (caller, mut fail) =
            (&Caller { after_poll, ..*self.caller }, |error: &Error| *failure = Some(*error));
        let payload = self.memory.read(span).map_err(|it| fail(&Error::Exhausted(it))).ok()?;
        let Poll::Ready(sent) = &endpoint.send(handle, &outgoing, payload, caller) else {
            return None;
        };
        sent.as_ref().map_err(fail).ok().map(|()| span.len)
    }

    /// The same. With `exact`, the elements must fill the span.
    #[inline(never)]
    pub(super) fn receive(
        &mut self,
        &Transfer { direction, peer, span }: &Transfer,
        (exact, after_poll): (bool, AfterPoll),
        handle: &mut Handle,
        failure: &mut Option<Error>,
    ) -> Option<usize> {
        let (endpoint, len) = (self.endpoint(), (span.len * self.memory.width) as u64);
        let envelope = Envelope { len, ..self.envelope };
        let wanted =
            Wanted { from: Some(self.in_job(peer)), envelope, any_tag: false, origin: self.origin };
        let (caller, mut fail) =
            (&Caller { after_poll, ..*self.caller }, |error: &Error| *failure = Some(*error));
        let buffer = self.memory.write(span).map_err(|it| fail(&Error::Exhausted(it))).ok()?;
        let Poll::Ready(received) = &endpoint.receive(handle, &wanted, buffer, caller) else {
            return None;
        };
        match received.as_ref().map_err(&mut fail).ok()? {
            arrival if HOSTED && arrival.taken && !self.suits(arrival) => {
                fail(&self.unsuitable(arrival))
            }
            arrival if arrival.taken && arrival.envelope.len == len => return Some(span.len),
            arrival if arrival.taken && !exact => {
                return Some(arrival.envelope.len as usize / self.memory.width);
            }
            arrival => {
                let owner =
                    if let Direction::Receive { origin } = direction { origin } else { peer };
                fail(&self.mismatch(arrival, owner, span.len))
            }
        }
        None
    }

    /// Only the numbered collectives are matched with room for one.
    #[inline]
    fn type_check(&mut self) -> Option<&mut TypeCheck> {
        self.type_check.first_mut()?.as_mut().filter(|_| self.envelope.context.is_collective())
    }

    /// Judges the low byte of a signature.
    #[inline]
    fn suits(&mut self, &Arrival { source, envelope, .. }: &Arrival) -> bool {
        let (code, is_same) =
            (envelope.signature as u8, envelope.signature == self.envelope.signature);
        self.type_check().map_or(is_same, |it| {
            code == it.expected || envelope.len == 0 || (it.judge)(it, source, code)
        })
    }

    #[cold]
    fn unsuitable(&mut self, &Arrival { source, envelope, .. }: &Arrival) -> Error {
        let type_check = self.type_check().copied();
        let of = |code| {
            let element = ElementType::remarked(code);
            let bytes = u64::from(self.call.count) * self.memory.width as u64;
            Call { element, ..*self.call }.counting(bytes / element.size() as u64)
        };
        let (call, mine) = type_check.map_or((Call::UNKNOWN, *self.call), |it| {
            (of(envelope.signature as u8), of(it.expected))
        });
        let (number, other) = (envelope.tag, self.rank());
        Error::Mismatch { number, rank: source, call, other, other_call: Some(mine) }
    }

    /// A message has come in place of `expected` elements, which were to be those of the schedule's rank `owner`.
    #[cold]
    #[cfg_attr(target_os = "none", inline(never))]
    fn mismatch(
        &self,
        &Arrival { source, envelope, .. }: &Arrival,
        owner: u32,
        expected: usize,
    ) -> Error {
        let call = *self.call;
        let element =
            SUBSETS.keep(self.subset).map_or(call.element, |_| ElementType(envelope.signature));
        let (rank, theirs, mine) = match envelope.is_of_call(self.envelope.signature)
            || SUBSETS.keep(self.subset).is_some()
        {
            true => {
                let count = Envelope { signature: element.0, ..envelope }.count();
                (
                    self.in_job(owner),
                    Call { element, ..call }.counting(count),
                    call.counting(expected as u64),
                )
            }
            false => (source, Call::UNKNOWN, call),
        };
        let number = if envelope.context.is_collective() { envelope.tag } else { 0 };
        Error::Mismatch { number, rank, call: theirs, other: self.rank(), other_call: Some(mine) }
    }
}
