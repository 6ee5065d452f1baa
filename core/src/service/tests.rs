//! Each service alone, on the layers below. A test plays the peers.

mod membership;
mod one_sided;

use super::audit::{self, Audit, CallEntry};
use super::deadlock::{self, Detector};
use super::membership::Membership;
use super::monitor::{self, Monitor};
use super::one_sided::{EngineIo, OneSided};
use super::{Notice, ServiceEntry};
use crate::connection::tests::{bare, with_payload};
use crate::matching::tests::rig::{Rig, eager, envelope};
use crate::matching::{ANY, Fault, Input, Matching, Phase};
use crate::region::tables::FixedRegions;
use crate::vocabulary::{Call, Cause, Context, Element, Envelope, Error, Intent, Kind, Rank};
use crate::wire::audit::{Finding, Topic};
use crate::wire::frame::{Code, Label};

/// The one service that a test runs.
enum Under {
    Audit(Box<audit::State>, [CallEntry; 2]),
    Detector(deadlock::State),
    Monitor(monitor::State),
    Membership(super::membership::State),
    OneSided(super::one_sided::State, Box<FixedRegions<3, 100>>),
}

struct Tested {
    rig: Rig,
    under: Under,
    entries: Vec<ServiceEntry>,
}

impl Under {
    fn notify(
        &mut self,
        entries: &mut [ServiceEntry],
        below: &mut Matching<'_>,
        notice: Notice<'_>,
    ) -> Result<bool, Cause> {
        match self {
            Self::Audit(state, calls) => {
                notice.deliver(Audit { state, calls, communicators: &mut [], below })
            }
            Self::Detector(state) => notice.deliver(Detector { state, entries, below }),
            Self::Monitor(state) => notice.deliver(Monitor { state, entries, below }),
            Self::Membership(state) => notice.deliver(Membership { state, entries, below }),
            Self::OneSided(state, regions) => notice.deliver(OneSided {
                io: EngineIo { state, below, region: 0 },
                regions: Some(&mut **regions),
            }),
        }
    }
}

impl Tested {
    /// `rank` of `size`, with channels from 1 on to `peers`.
    fn new(under: Under, rank: u32, size: u32, peers: &[u32]) -> Self {
        let entries = vec![ServiceEntry::NEW; size as usize];
        Self { rig: Rig::of(rank, size, peers, 400, false), under, entries }
    }

    fn round(&mut self) {
        let Self { rig, under, entries } = self;
        rig.read(&mut |below, channel, input| match (input, &mut *under) {
            (Input::Frame(frame), Under::Membership(state)) if frame.code == Code::Stand => {
                Membership { state, entries, below }.on_stand(
                    channel,
                    frame.body(),
                    frame.argument == 1,
                );
                Ok(())
            }
            (Input::Frame(frame), under) => {
                let notice = Notice::Frame { channel, len: frame.argument as usize };
                under.notify(entries, below, notice).map(drop)
            }
            (Input::Unexpected(envelope), Under::Audit(state, calls)) => {
                Audit { state, calls, communicators: &mut [], below }.inspect(channel, &envelope);
                Ok(())
            }
            _ => Ok(()),
        });
        while let Some((peer, change)) = rig.matching().next_change() {
            under.notify(entries, &mut rig.matching(), Notice::Change { peer, change }).unwrap();
        }
        let (now, below) = (rig.link().now, &mut rig.matching());
        under.notify(entries, below, Notice::Timer { now: &now }).unwrap();
        for channel in below.peers.channel_ids() {
            if below.peers.channel(channel).is_open() {
                under.notify(entries, below, Notice::Write { channel }).unwrap();
                below.peers.mark_dirty(channel);
            }
        }
        rig.flush();
    }

    fn send(&mut self, channel: u32, frame: Vec<u8>) {
        self.rig.link().send(channel, &frame);
        self.round();
    }

    fn hang_up(&mut self, channel: u32) {
        self.rig.link().hang_up(channel);
        self.round();
    }

    /// The program does not run meanwhile.
    fn ticks(&mut self, count: usize) {
        for _ in 0..count {
            let (entries, below) = (&mut self.entries[..], &mut self.rig.matching());
            below.tick();
            self.under.notify(entries, below, Notice::Tick).unwrap();
            if let Under::Detector(state) = &mut self.under {
                let mut detector = Detector { state, entries, below };
                let is_stuck = detector.is_stuck(false, &|_| false);
                detector.look(is_stuck);
            }
            self.round();
        }
    }

    /// Exactly these are written on channels 1 and 2.
    #[track_caller]
    fn expect(&mut self, first: &[Vec<u8>], second: &[Vec<u8>]) {
        self.rig.expect(1, first);
        self.rig.expect(2, second);
    }

    fn audit<R>(&mut self, action: impl FnOnce(&mut Audit<'_, '_>) -> R) -> R {
        let Under::Audit(state, calls) = &mut self.under else { unreachable!() };
        action(&mut Audit { state, calls, communicators: &mut [], below: &mut self.rig.matching() })
    }

    fn is_deadlocked(&self) -> bool {
        matches!(&self.under, Under::Detector(state) if state.is_deadlocked())
    }

    fn dialled(&mut self) -> Vec<u32> {
        self.rig.link().dials.drain(..).map(|(_, rank)| rank).collect()
    }
}

const WORLD: Context = Context(Context::WORLD.0 | 1);
const OURS: Call = Call { kind: Kind::Broadcast, count: 3, ..Call::point_to_point(u8::TYPE) };
const THEIRS: Call = Call { count: 4, ..OURS };

fn of_collective(number: u32, call: Call) -> Envelope {
    Envelope { context: WORLD, signature: call.signature(), ..envelope(number, 9) }
}

fn finding(topic: Topic, number: u32, rank: u32, call: Call) -> Finding {
    let mut finding = Finding::new(topic, WORLD, number, rank);
    finding.call = call;
    finding
}

fn mismatch(rank: u32, call: Call, other: u32, other_call: Call) -> Finding {
    let mut finding = finding(Topic::Mismatch, 1, rank, call);
    (finding.other, finding.other_call) = (other, other_call);
    finding
}

fn said(finding: Finding) -> Vec<u8> {
    with_payload(Code::Audit, (), finding.bytes())
}

fn audited() -> Tested {
    let state = Box::new(audit::State::new(true));
    Tested::new(Under::Audit(state, [CallEntry::EMPTY; 2]), 0, 3, &[1, 2])
}

/// Rank 0 of 3, whose receive waits for rank 1 in collective 1.
fn waiting() -> (Tested, u32) {
    let mut it = audited();
    it.audit(|audit| audit.begin(WORLD, 1, &OURS)).unwrap();
    let id = it.rig.start(Some(1), of_collective(1, OURS), Intent::Receive);
    (it, id)
}

#[test]
fn a_message_of_another_call_is_queried_and_the_answer_poisons_the_communicator() {
    let (mut it, id) = waiting();
    it.send(1, with_payload(Code::Eager, Label::of(&of_collective(1, THEIRS)), &[0; 4]));
    it.expect(&[said(finding(Topic::Query, 1, 0, OURS))], &[]);
    assert_eq!(it.rig.phase(id), Phase::Posted);

    let why = mismatch(1, THEIRS, 0, OURS);
    it.send(1, said(why));
    it.expect(&[said(why)], &[said(why)]);
    assert_eq!(it.rig.fault(id), Some(Fault::Poisoned));
    let (rank, other, other_call) = (Rank(1), Rank(0), Some(OURS));
    let error = Error::Mismatch { number: 1, rank, call: THEIRS, other, other_call };
    assert_eq!(it.audit(|audit| audit.begin(WORLD, 2, &OURS)), Err(error));
    // Each rank passes it on once.
    it.send(2, said(why));
    it.expect(&[], &[]);
}

#[test]
fn an_early_message_is_compared_when_its_collective_begins() {
    let mut it = audited();
    it.send(1, with_payload(Code::Eager, Label::of(&of_collective(1, THEIRS)), &[0; 4]));
    it.send(2, with_payload(Code::Eager, Label::of(&of_collective(1, OURS)), &[0; 3]));
    it.expect(&[], &[]);
    it.audit(|audit| audit.begin(WORLD, 1, &OURS)).unwrap();
    it.expect(&[said(finding(Topic::Query, 1, 0, OURS))], &[]);
}

#[test]
fn a_rank_that_has_waited_for_two_ticks_checks_with_its_peer() {
    let (mut it, _) = waiting();
    for _ in 0..2 {
        it.ticks(1);
        it.expect(&[], &[]);
        it.ticks(1);
        it.expect(&[said(finding(Topic::Check, 1, 0, OURS))], &[]);
    }
}

#[test]
fn a_check_is_answered_only_if_the_calls_differ() {
    let (mut it, id) = waiting();
    it.send(2, said(finding(Topic::Check, 1, 2, OURS)));
    it.send(2, said(finding(Topic::Check, 2, 2, THEIRS)));
    it.expect(&[], &[]);
    it.send(2, said(finding(Topic::Check, 1, 2, THEIRS)));
    let why = mismatch(2, THEIRS, 0, OURS);
    it.expect(&[said(why)], &[said(why)]);
    assert_eq!(it.rig.fault(id), Some(Fault::Poisoned));
}

#[test]
fn a_call_that_is_too_old_is_forgotten() {
    let mut it = audited();
    for number in 1..=3 {
        it.audit(|audit| audit.begin(WORLD, number, &OURS).and(audit.end(WORLD, number))).unwrap();
    }
    it.send(1, said(finding(Topic::Check, 1, 1, THEIRS)));
    it.expect(&[said(finding(Topic::Forgotten, 1, 0, Call::UNKNOWN))], &[]);

    let (mut it, id) = waiting();
    it.send(1, said(finding(Topic::Forgotten, 1, 1, Call::UNKNOWN)));
    assert_eq!(it.rig.fault(id), Some(Fault::Poisoned));
}

#[test]
fn a_rank_that_abandons_a_collective_tells_every_peer() {
    let ((mut it, _), mut error) = (waiting(), Error::Timeout);
    it.audit(|audit| audit.fail(WORLD, 1, &mut error));
    let why = finding(Topic::Abandoned, 1, 0, Call::UNKNOWN);
    it.expect(&[said(why)], &[said(why)]);
    assert_eq!(error, Error::Timeout);
}

#[test]
fn a_rank_that_was_stopped_and_given_up_is_the_one_that_others_name() {
    let (mut it, _) = waiting();
    let mut why = finding(Topic::Lost, 1, 2, Call::UNKNOWN);
    why.cause = Cause::Unheard;
    it.send(1, said(why));
    (why.rank, why.cause) = (1, Cause::Silent);
    it.expect(&[said(why)], &[said(why)]);
    let error = Error::Lost { rank: Rank(1), cause: Cause::Silent };
    assert_eq!(it.audit(|audit| audit.begin(WORLD, 2, &OURS)), Err(error));
}

#[test]
fn an_abandoned_collective_poisons_the_later_ones_and_nothing_else() {
    let (mut it, earlier) = waiting();
    let later = it.rig.start(Some(1), of_collective(3, OURS), Intent::Receive);
    let plain = it.rig.post(Some(1), Some(3));
    it.send(2, said(finding(Topic::Abandoned, 2, 2, Call::UNKNOWN)));
    let faults = [earlier, later, plain].map(|id| it.rig.fault(id));
    assert_eq!(faults, [None, Some(Fault::Poisoned), None]);
    let error = Error::Abandoned { rank: Rank(2), number: 2 };
    assert_eq!(it.audit(|audit| audit.begin(WORLD, 2, &OURS)), Err(error));
}

#[test]
fn a_loss_poisons_the_jobs_last_barrier() {
    let mut it = audited();
    it.hang_up(1);
    it.expect(&[], &[said(Finding::new(Topic::Lost, Context::JOB.collective(), 2, 1))]);
    assert!(it.audit(|audit| audit.has_fatal_loss() && !audit.is_poisoned(WORLD, 1)));
}

#[test]
fn a_payload_that_a_service_cannot_read_loses_its_sender() {
    for (mut it, code, payload) in [
        (audited(), Code::Audit, &[0; 52][..]),
        (audited(), Code::Audit, &[1; 53]),
        (stuck(0, &[1, 2]), Code::Deadlock, &[0; 9]),
        (monitored(0, 3, &[1, 2]), Code::Monitor, &[3, 0, 0, 0, 0, 0, 0, 0]),
    ] {
        it.send(1, with_payload(code, (), payload));
        assert_eq!(it.rig.loss(1), Some(Cause::Garbled), "{code:?}");
    }
}

fn monitored(rank: u32, size: u32, peers: &[u32]) -> Tested {
    Tested::new(Under::Monitor(monitor::State::NEW), rank, size, peers)
}

fn hint(rank: u32) -> Vec<u8> {
    with_payload(Code::Monitor, (), bytemuck::bytes_of(&[rank, 0]))
}

#[test]
fn in_a_small_job_a_wildcard_that_waits_dials_everybody() {
    let mut it = monitored(1, 4, &[0]);
    it.rig.post(None, None);
    it.ticks(1);
    assert_eq!(it.dialled(), []);
    it.ticks(1);
    assert_eq!(it.dialled(), [2, 3]);
}

#[test]
fn a_wildcard_fails_once_nobody_is_left_to_send() {
    let mut it = monitored(0, 3, &[1, 2]);
    let id = it.rig.post(None, None);
    for (channel, fault) in [(1, None), (2, Some(Fault::NoSender))] {
        it.send(channel, bare(Code::Finished));
        it.ticks(2);
        assert_eq!(it.rig.fault(id), fault);
    }
}

#[test]
fn in_a_large_job_it_subscribes_and_dials_only_whom_a_hint_names() {
    let mut it = monitored(5, 9, &[0, 1]);
    let id = it.rig.post(None, None);
    it.ticks(4);
    it.expect(&[bare(Code::Monitor)], &[]);
    it.send(1, hint(7));
    assert_eq!((it.dialled(), it.rig.phase(id)), (vec![7], Phase::Posted));
    it.send(1, hint(ANY));
    assert_eq!(it.dialled(), [2, 3, 4, 6, 8]);
}

#[test]
fn when_the_monitor_is_lost_the_next_rank_takes_its_place() {
    let mut it = monitored(5, 9, &[0, 1]);
    (0..2).for_each(|_| _ = it.rig.post(None, None));
    it.ticks(2);
    it.hang_up(1);
    it.ticks(2);
    it.expect(&[bare(Code::Monitor)], &[bare(Code::Monitor)]);
}

#[test]
fn the_monitor_dials_everybody_and_tells_its_subscribers_of_each_loss() {
    let mut it = monitored(0, 9, &[1, 2, 3]);
    it.send(1, bare(Code::Monitor));
    assert_eq!(it.dialled(), [4, 5, 6, 7, 8]);
    it.hang_up(3);
    it.ticks(2);
    it.expect(&[hint(3)], &[]);
    for rank in 4..9 {
        it.rig.below.peers().lose(rank, Cause::Closed);
        it.round();
        it.expect(&[hint(rank)], &[]);
    }
    it.send(2, bare(Code::Finished));
    it.expect(&[hint(ANY)], &[bare(Code::Drained)]);
}

/// A rank of 3 that waits for its first peer.
fn stuck(rank: u32, peers: &[u32]) -> Tested {
    let mut it = Tested::new(Under::Detector(deadlock::State::NEW), rank, 3, peers);
    it.rig.post(Some(peers[0]), Some(1));
    it
}

fn wave(count: u64, starter: u64) -> Vec<u8> {
    with_payload(Code::Deadlock, (), &(count << 32 | starter).to_le_bytes())
}

#[test]
fn a_wave_that_comes_back_to_its_starter_is_a_deadlock() {
    let mut it = stuck(0, &[1, 2]);
    it.ticks(4);
    it.expect(&[], &[]);
    it.ticks(1);
    it.expect(&[wave(1, 0)], &[wave(1, 0)]);
    for channel in [1, 2] {
        assert!(!it.is_deadlocked());
        it.send(channel, wave(1, 0));
        it.ticks(1);
    }
    assert!(it.is_deadlocked());
    it.expect(&[bare(Code::Deadlock)], &[bare(Code::Deadlock)]);
}

#[test]
fn a_rank_passes_a_wave_on_and_answers_its_parent_last() {
    let mut it = stuck(1, &[0, 2]);
    it.ticks(9);
    it.expect(&[], &[]);
    it.send(1, wave(1, 0));
    it.ticks(2);
    it.expect(&[], &[wave(1, 0)]);
    it.send(2, wave(1, 0));
    it.ticks(2);
    it.expect(&[wave(1, 0)], &[]);
    assert!(!it.is_deadlocked());
    it.send(1, bare(Code::Deadlock));
    it.expect(&[bare(Code::Deadlock)], &[bare(Code::Deadlock)]);
}

#[test]
fn a_message_in_flight_voids_the_wave() {
    let mut it = stuck(0, &[1, 2]);
    it.ticks(5);
    it.send(1, [eager(9, b""), wave(1, 0)].concat());
    it.send(2, wave(1, 0));
    it.ticks(9);
    assert!(!it.is_deadlocked());
    it.expect(&[wave(1, 0), wave(2, 0)], &[wave(1, 0), wave(2, 0)]);
}

#[test]
fn a_rank_that_may_yet_go_on_joins_no_wave() {
    let reasons: [fn(&mut Rig); 3] = [
        |rig| _ = rig.post(None, None),
        |rig| _ = rig.matching().table.begin_wait(Phase::Timer, 0),
        |rig| rig.matching().table.wake(0),
    ];
    for reason in reasons {
        let mut it = stuck(1, &[0, 2]);
        reason(&mut it.rig);
        it.send(1, wave(1, 0));
        it.ticks(20);
        it.expect(&[], &[]);
    }
}
