//! One connection alone. Each test is a script of what arrives and what must be written.

mod sealing;

use bytemuck::{NoUninit, bytes_of};

use super::{Connection, Credentials, Credit, JobStage, State, Step};
use crate::link::ChannelId;
use crate::link::scripted::Scripted;
use crate::vocabulary::{Cause, Key};
use crate::wire::cipher::Sealing;
use crate::wire::codec::Unreadable;
use crate::wire::frame::{Code, ENVELOPE_COST, Frame, MIN_BUFFER, SLACK};
use crate::wire::handshake::{ANYONE, GREETING_LEN, Identity, PROOF_LEN};

pub(crate) const KEY: Key = Key::new([7; 32]);
const ID: u32 = 1;

pub(crate) fn frame(code: Code, argument: usize, body: impl NoUninit) -> Vec<u8> {
    [&code.head(argument), bytes_of(&body)].concat()
}

/// A frame that is only its code.
pub(crate) fn bare(code: Code) -> Vec<u8> {
    frame(code, 0, ())
}

pub(crate) fn with_payload(code: Code, body: impl NoUninit, payload: &[u8]) -> Vec<u8> {
    [&frame(code, payload.len(), body), payload].concat()
}

struct End {
    link: Scripted,
    state: State,
    buffers: [Vec<u8>; 2],
    me: Credentials,
}

impl End {
    /// Rank `rank` of 3, which has greeted whom it has `dialled`, or else a caller.
    fn greeting(rank: u32, dialled: Option<u32>) -> Self {
        let identity = Identity {
            job: 9,
            rank,
            size: 3,
            credit: 400,
            sealing: Sealing::new(true),
            ..Identity::default()
        };
        let me = Credentials {
            key: KEY,
            identity,
            is_returning: false,
            listener: crate::vocabulary::Listener::NOWHERE,
            weight: 0,
        };
        let state = State { dialled: dialled.is_some(), peer: dialled.unwrap_or(0), ..State::FREE };
        let buffers = [(); 2].map(|()| vec![0; MIN_BUFFER + SLACK]);
        let mut end = Self { link: Scripted::default(), state, buffers, me: me.clone() };
        end.link.pipe(ID).is_open = true;
        end.connection().greet(&me);
        end
    }

    fn open() -> Self {
        let state = State { step: Step::Open, credit: Credit::new(400, 400), ..State::FREE };
        Self { state, ..Self::greeting(0, None) }
    }

    fn connection(&mut self) -> Connection<'_> {
        let [read, write] = &mut self.buffers;
        Connection { link: &mut self.link, id: ChannelId(ID), state: &mut self.state, read, write }
    }

    fn arrive(&mut self, bytes: &[u8]) {
        self.link.send(ID, bytes);
        self.state.stream.is_readable = true;
    }

    fn shake(&mut self, bytes: &[u8]) -> Result<Option<Identity>, Cause> {
        let me = self.me.clone();
        self.arrive(bytes);
        self.connection().fill()?;
        self.connection().advance_handshake(&me)
    }

    /// These bytes arrive, and every whole frame is acted on.
    fn send(&mut self, bytes: &[u8]) -> Result<(), Cause> {
        self.arrive(bytes);
        let mut connection = self.connection();
        loop {
            match Frame::decode(connection.input()) {
                Ok(frame) => {
                    connection.consume(frame.header_len());
                    connection.on_frame(&frame)?;
                }
                Err(Unreadable::Short) if connection.fill()? => {}
                Err(Unreadable::Short) => return Ok(()),
                Err(Unreadable::Garbled) => return Err(Cause::Garbled),
            }
        }
    }

    fn written(&mut self) -> Vec<u8> {
        self.state.stream.is_stalled = false;
        self.connection().flush();
        self.link.take(ID)
    }

    #[track_caller]
    fn expect(&mut self, stage: JobStage, frames: &[Vec<u8>]) {
        self.connection().write_due((stage, 0), true);
        assert_eq!(self.written(), frames.concat());
    }
}

type Outcome = Result<Option<Identity>, Cause>;

/// Passes bytes both ways, `piece` at a time, until each end has its outcome or nothing moves.
fn meet(mut ends: [&mut End; 2], piece: usize) -> [Outcome; 2] {
    let mut outcomes = [Ok(None); 2];
    for from in [0, 1, 0, 1] {
        for bytes in ends[from].written().chunks(piece) {
            if outcomes[1 - from] == Ok(None) {
                outcomes[1 - from] = ends[1 - from].shake(bytes);
            }
        }
    }
    ends.iter_mut().for_each(|end| assert_eq!(end.written(), []));
    outcomes
}

#[test]
fn both_ends_learn_who_the_other_is_however_the_bytes_are_cut() {
    for piece in 1..=GREETING_LEN + PROOF_LEN {
        let (mut dialler, mut called) = (End::greeting(0, Some(1)), End::greeting(1, None));
        let (record, sealing) = (93, Sealing::new(true).on_path(true));
        let expected = [(called.me.identity, ANYONE), (dialler.me.identity, 1)]
            .map(|(identity, target)| Ok(Some(Identity { target, record, sealing, ..identity })));
        assert_eq!(meet([&mut dialler, &mut called], piece), expected);
        assert_eq!(dialler.connection().buffered(), []);
    }
}

#[test]
fn a_caller_with_another_key_is_told_nothing_but_that() {
    let (mut dialler, mut called) = (End::greeting(0, Some(1)), End::greeting(1, None));
    dialler.me.key = Key::new([8; 32]);
    assert_eq!(dialler.shake(&called.written()), Ok(None));
    assert_eq!(called.shake(&dialler.written()), Err(Cause::WrongKey));
    let answer = called.written();
    assert_eq!(answer, [0; PROOF_LEN]);
    assert_eq!(dialler.shake(&answer), Err(Cause::WrongKey));
}

#[test]
fn a_bad_greeting_gets_no_proof() {
    let good = End::greeting(1, None).written();
    let versions = |oldest, newest| [&good[..4], &[oldest, newest], &good[6..]].concat();
    for (greeting, cause) in [
        (versions(1, 1), Cause::OldVersion),
        (versions(3, 4), Cause::WrongVersion),
        (b"GET / HTTP/1.1\r\nHost: x".to_vec(), Cause::Garbled),
        (End::greeting(0, None).written(), Cause::Garbled),
    ] {
        let mut dialler = End::greeting(0, Some(1));
        assert_eq!(dialler.shake(&greeting), Err(cause));
        assert_eq!(dialler.written().len(), GREETING_LEN);
    }
}

#[test]
fn a_rank_of_another_job_or_at_another_address_is_refused() {
    let changes: [fn(&mut End); 3] =
        [|it| it.me.identity.job = 8, |it| it.me.identity.size = 4, |it| it.state.peer = 2];
    for change in changes {
        let (mut dialler, mut called) = (End::greeting(0, Some(1)), End::greeting(1, None));
        change(&mut dialler);
        assert_eq!(meet([&mut dialler, &mut called], 99), [Err(Cause::WrongJob); 2]);
    }
}

#[test]
fn a_caller_that_is_past_the_bootstrap_waits_until_we_are() {
    let (mut dialler, mut called) = (End::greeting(0, Some(1)), End::greeting(1, None));
    dialler.me.identity.run = 77;
    assert_eq!(meet([&mut dialler, &mut called], 99), [Ok(None); 2]);
    called.me.identity.run = 77;
    assert_eq!(called.shake(&[]).unwrap().unwrap().run, 77);
}

#[test]
fn frames_are_read_wherever_the_stream_is_cut() {
    let padding = with_payload(Code::Padding, (), &[0xff; 2 * MIN_BUFFER]);
    let bytes = [frame(Code::Credit, 0, 50u32), padding, bare(Code::Finished)].concat();
    for is_in_place in [false, true] {
        for cut in 0..bytes.len() {
            let mut end = End::open();
            end.state.stream.is_in_place = is_in_place;
            end.state.credit.spend(2);
            end.send(&bytes[..cut]).unwrap();
            assert_eq!(end.state.credit.left, if cut < 8 { 350 } else { 400 });
            assert!(!end.state.ending.heard_finished);
            end.send(&bytes[cut..]).unwrap();
            assert!(end.state.ending.heard_finished && end.state.credit.left == 400);
        }
    }
}

#[test]
fn frames_in_place_are_not_copied() {
    let mut end = End::open();
    end.state.stream.is_in_place = true;
    end.send(&bare(Code::Finished)).unwrap();
    end.link.expect(ID, &[]);
    assert!(end.connection().put_with(Code::Eager, &[1; 12], b"abc"));
    end.link.expect(ID, &[with_payload(Code::Eager, [1u8; 12], b"abc")]);
    end.expect(JobStage::Running, &[bare(Code::Drained)]);
    assert_eq!(end.link.pipe(ID).copied, 0);
}

#[test]
fn a_full_link_gets_whole_frames_in_order() {
    for (is_in_place, capacity) in [(false, 1), (false, 30), (true, 1), (true, 30)] {
        let (mut end, mut out, mut refusals) = (End::open(), Vec::new(), 0);
        (end.state.stream.is_in_place, end.link.pipe(ID).capacity) = (is_in_place, Some(capacity));
        let payloads = [&[1; 9][..], &[2; 9], &[], &[3; 64], &[4; 64], &[5]];
        for payload in payloads {
            while !end.connection().put_with(Code::Data, &[0; 12], payload) {
                out.extend(end.written());
                refusals += 1;
            }
        }
        out.extend((0..2 * (MIN_BUFFER + SLACK)).flat_map(|_| end.written()));
        assert_eq!(out, payloads.map(|it| with_payload(Code::Data, [0u8; 12], it)).concat());
        assert!(refusals > 0);
    }
}

#[test]
fn a_long_payload_goes_past_both_buffers() {
    let (mut end, payload) = (End::open(), vec![5; 10_000]);
    end.buffers[1] = vec![0; 16 << 10];
    assert!(end.connection().put_with(Code::Data, &[0; 12], &payload));
    let padding = with_payload(Code::Padding, (), &[0; 188]);
    end.link.expect(ID, &[padding, with_payload(Code::Data, [0u8; 12], &payload)]);

    let mut into = vec![0; payload.len()];
    end.arrive(&[&payload[..], &bare(Code::Drained)].concat());
    assert_eq!(end.connection().receive(&mut into), payload.len());
    assert_eq!((into, end.connection().buffered()), (payload, &bare(Code::Drained)[..]));
    assert!(!end.buffers.concat().contains(&5));
}

#[test]
fn what_the_peer_sent_before_a_write_failed_is_still_read() {
    let mut end = End::open();
    end.link.send(ID, &bare(Code::Finished));
    end.link.hang_up(ID);
    end.expect(JobStage::Finished, &[]);
    assert!(!end.connection().put(Code::Close, 0, &[]));
    assert_eq!((end.send(&[]), end.state.ending.heard_finished), (Ok(()), true));
    assert_eq!(end.send(&[]), Err(Cause::Closed));
}

#[test]
fn credit_is_spent_and_comes_back() {
    let mut end = End::open();
    assert!(end.state.credit.covers(400 - ENVELOPE_COST));
    end.state.credit.spend(300);
    assert!(end.state.credit.covers(4) && !end.state.credit.covers(5));
    end.send(&frame(Code::Credit, 0, 348u32)).unwrap();
    assert_eq!(end.state.credit.left, 400);
    for excess in [1, u32::MAX] {
        assert_eq!(end.send(&frame(Code::Credit, 0, excess)), Err(Cause::Garbled));
    }
}

#[test]
fn credit_is_returned_when_half_is_owed_or_with_a_write() {
    let mut end = End::open();
    (0..4).for_each(|_| end.state.credit.charge(52).unwrap());
    assert_eq!(end.state.credit.charge(0), Err(Cause::Garbled));
    end.state.credit.refund(52);
    end.expect(JobStage::Running, &[]);
    end.state.credit.refund(52);
    end.expect(JobStage::Running, &[frame(Code::Credit, 0, 200u32)]);
    end.state.credit.refund(52);
    end.connection().return_credit_with_a_write();
    end.expect(JobStage::Running, &[frame(Code::Credit, 0, 100u32)]);
    assert_eq!(end.state.credit.charge(252), Ok(()));
}

#[test]
fn a_quiet_end_beats_at_its_interval() {
    let mut end = End::open();
    end.state.heartbeat.interval = 250;
    for _ in 0..3 {
        end.state.tick(125, 0);
        end.expect(JobStage::Running, &[]);
        end.state.tick(125, 0);
        end.expect(JobStage::Running, &[frame(Code::Beat, 0, 0u32)]);
    }
}

#[test]
fn a_peer_is_silent_after_a_heartbeats_time_the_liveness_time_and_what_it_has_announced() {
    let ticks = |end: &mut End, each| (1..99).find(|_| end.state.tick(each, 1000));
    assert_eq!(ticks(&mut End::open(), 100), Some(12));
    // It may be this rank that was stopped.
    assert_eq!(ticks(&mut End::open(), 60_000), Some(3));

    let mut end = End::open();
    end.send(&frame(Code::Beat, 0, 2000u32)).unwrap();
    assert_eq!(ticks(&mut end, 100), Some(32));
    end.state.heartbeat.is_deaf = true;
    assert_eq!(ticks(&mut end, 100), None);
}

#[test]
fn a_job_ends_with_finished_drained_and_close() {
    let mut end = End::open();
    end.connection().write_due((JobStage::Finished, 0), false);
    assert_eq!(end.written(), []);
    end.expect(JobStage::Finished, &[bare(Code::Finished)]);
    end.send(&[bare(Code::Drained), bare(Code::Finished)].concat()).unwrap();
    end.expect(JobStage::Finished, &[bare(Code::Drained)]);
    end.expect(JobStage::Closing, &[bare(Code::Close)]);
    assert!(end.state.ending.heard_drained && !end.connection().is_over());
    end.send(&bare(Code::Close)).unwrap();
    end.expect(JobStage::Closing, &[]);
    assert!(end.connection().is_over());
}

#[test]
fn a_close_without_finished_is_a_failure_and_is_answered() {
    let mut end = End::open();
    assert_eq!(end.send(&bare(Code::Close)), Err(Cause::Failed));
    end.link.expect(ID, &[bare(Code::Close)]);
}

#[test]
fn a_frame_that_is_out_of_place_ends_the_connection() {
    assert_eq!(End::open().send(&frame(Code::Refuse, Cause::Full as usize, ())), Err(Cause::Full));
    for bytes in [frame(Code::Refuse, 200, ()), frame(Code::Start, 12, ()), vec![0; 4]] {
        assert_eq!(End::open().send(&bytes), Err(Cause::Garbled));
    }
}
