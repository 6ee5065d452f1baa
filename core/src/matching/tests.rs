//! Matching alone. Each test plays the peers of rank 0, as a script of what arrives and what must be written.
//!
//! Here are eager messages and the queues. With a credit of 400, a message is short up to 100 bytes.

mod available;
mod delivery;
mod rendezvous;
pub(crate) mod rig;

use self::rig::{Rig, THEIRS, about, eager, envelope, request};
use super::{Fault, Phase};
use crate::connection::tests::{bare, frame, with_payload};
use crate::vocabulary::{Cause, Context, Element, Envelope, Intent};
use crate::wire::frame::{Code, Label, Payment, SLACK};

#[test]
fn an_eager_message_for_a_posted_receive_is_copied_once_and_never_queued() {
    for is_in_place in [false, true] {
        let mut rig = Rig::of(0, 2, &[1], 400, is_in_place);
        let id = rig.post(Some(1), Some(7));
        rig.send(1, &[eager(7, b"hello")]);
        assert_eq!(rig.phase(id), Phase::Matched);
        assert_eq!(rig.complete(id), b"hello");
        assert!(rig.bytes.iter().all(|&byte| byte == 0));
        assert_eq!(rig.link().pipe(1).copied == 0, is_in_place);
    }
}

#[test]
fn eager_messages_arrive_wherever_the_stream_is_cut() {
    let long: Vec<u8> = (0..150).collect();
    let bytes = [eager(1, &long), eager(2, b""), eager(3, b"xyz")].concat();
    for (is_in_place, is_early) in [(false, false), (false, true), (true, false), (true, true)] {
        for cut in 0..bytes.len() {
            let (mut rig, mut buffer) = (Rig::of(0, 2, &[1], 800, is_in_place), [0; 200]);
            let early = is_early.then(|| rig.post(Some(1), None));
            rig.send(1, &[bytes[..cut].to_vec()]);
            let id = early.unwrap_or_else(|| rig.post(Some(1), None));
            rig.poll(id, &mut buffer);
            rig.send(1, &[bytes[cut..].to_vec()]);
            assert_eq!((rig.poll(id, &mut buffer), &buffer[..150]), (Phase::Complete, &long[..]));
            assert_eq!(
                [rig.receive(Some(1), Some(3)), rig.receive(None, None)],
                [&b"xyz"[..], b""]
            );
        }
    }
}

#[test]
fn a_short_send_is_complete_once_written() {
    let mut rig = Rig::new(400);
    let id = rig.start_send(1, 7, &[5; 100]);
    assert_eq!(rig.phase(id), Phase::Complete);
    rig.expect(1, &[eager(7, &[5; 100])]);
    assert_eq!(rig.matching().peers.channel(1).credit.left, 252);
}

#[test]
fn the_unexpected_queue_keeps_the_order_sent_and_returns_its_credit() {
    let mut rig = Rig::new(400);
    rig.send(1, &[eager(1, b"aa"), eager(2, b"bb"), eager(1, b"cc"), eager(2, b"dd")]);
    assert_eq!(rig.receive(Some(1), Some(2)), b"bb");
    assert_eq!([(); 2].map(|()| rig.receive(Some(1), None)), [b"aa", b"cc"]);
    rig.expect(1, &[]);
    assert_eq!(rig.receive(None, Some(2)), b"dd");
    rig.expect(1, &[frame(Code::Credit, 0, 200u32)]);
}

#[test]
fn a_full_queue_closes_its_gaps_around_a_message_that_is_claimed() {
    let mut rig = Rig::new(400);
    rig.send(1, &[0, 1, 2, 3].map(|tag| eager(tag.into(), &[tag; 52])));
    assert_eq!([0, 2].map(|tag| rig.receive(Some(1), Some(tag))), [[0; 52], [2; 52]]);
    let claimed = rig.post(Some(1), Some(3));
    rig.send(1, &[eager(4, &[4; 152])]);
    assert_eq!(rig.complete(claimed), [3; 52]);
    assert_eq!([(); 2].map(|()| rig.receive(None, None)), [vec![1; 52], vec![4; 152]]);
}

#[test]
fn a_message_goes_to_the_oldest_receive_that_selects_it() {
    let mut rig = Rig::new(400);
    let elsewhere = Envelope { context: Context::WORLD.nodes(), ..envelope(7, 9) };
    let others = [
        rig.start(None, elsewhere, Intent::Receive),
        rig.post(Some(2), None),
        rig.post(None, Some(8)),
    ];
    let (wildcard, exact) = (rig.post(None, None), rig.post(Some(1), Some(7)));
    rig.send(1, &[eager(7, b"a"), eager(7, b"b")]);
    assert_eq!(rig.matching().entry(wildcard).arrival().source.0, 1);
    assert_eq!([rig.complete(wildcard), rig.complete(exact)], [b"a", b"b"]);
    assert_eq!(others.map(|id| rig.phase(id)), [Phase::Posted; 3]);
}

#[test]
fn wildcards_take_from_each_sender_in_turn() {
    let mut rig = Rig::new(400);
    rig.send(1, &[eager(0, b"a"), eager(0, b"b")]);
    rig.send(2, &[eager(0, b"x"), eager(0, b"y")]);
    assert_eq!([(); 4].map(|()| rig.receive(None, None)), [b"a", b"x", b"b", b"y"]);
}

#[test]
fn a_probe_or_a_receive_that_it_does_not_fit_leaves_the_message() {
    let mut rig = Rig::new(400);
    let signed = Envelope { signature: i8::TYPE.0, ..envelope(7, 9) };
    let kinds = [
        (envelope(7, 9), Intent::Probe),
        (envelope(7, 2), Intent::Receive),
        (signed, Intent::Receive),
    ];
    let early = kinds.map(|(envelope, intent)| rig.start(Some(1), envelope, intent));
    rig.send(1, &[eager(7, b"abc")]);
    let late = kinds.map(|(envelope, intent)| rig.start(Some(1), envelope, intent));
    for id in [early, late].concat() {
        assert_eq!(
            (rig.phase(id), rig.matching().entry(id).envelope),
            (Phase::Seen, envelope(7, 3))
        );
    }
    assert_eq!(rig.receive(Some(1), Some(7)), b"abc");
}

#[test]
fn a_probe_that_does_not_wait_misses_only_after_the_link_has_been_read() {
    let mut rig = Rig::new(400);
    let ids = [1, 2].map(|from| rig.start(Some(from), envelope(7, 0), Intent::TryProbe));
    for is_first in [true, false] {
        ids.iter().for_each(|&id| rig.matching().advance_try_probe(id, is_first));
        rig.send(1, &[eager(7, b"")]);
    }
    assert_eq!(ids.map(|id| rig.phase(id)), [Phase::Seen, Phase::Missed]);
}

#[test]
fn a_matched_probe_keeps_its_message_from_other_receives() {
    let mut rig = Rig::new(400);
    let probe = rig.start(None, envelope(7, 200), Intent::MatchedProbe);
    rig.send(1, &[eager(7, b"a"), eager(7, b"b")]);
    assert_eq!(rig.receive(None, Some(7)), b"b");
    assert_eq!(rig.complete(probe), b"a");
}

#[test]
fn an_unpolled_receive_does_not_hold_up_the_eager_messages_behind_its_own() {
    let mut rig = Rig::new(400);
    let (idle, busy) = (rig.post(Some(1), Some(1)), rig.post(Some(1), Some(2)));
    rig.send(1, &[eager(1, b"a"), eager(2, b"b")]);
    assert_eq!((rig.complete(busy), rig.phase(idle)), (b"b".to_vec(), Phase::Stored));
    assert_eq!(rig.complete(idle), b"a");
}

#[test]
fn a_cancelled_receive_leaves_its_eager_message_to_the_next() {
    let bytes = eager(7, b"abcdef");
    let phases = [(0, 0, Phase::Posted), (22, 0, Phase::Matched), (19, 1, Phase::Stored)];
    for (cut, polls, phase) in phases {
        let mut rig = Rig::new(400);
        let (first, second) = (rig.post(Some(1), Some(7)), rig.post(Some(1), Some(7)));
        rig.send(1, &[bytes[..cut].to_vec()]);
        (0..polls).for_each(|_| _ = rig.poll(first, &mut [0; 9]));
        assert_eq!(rig.phase(first), phase);
        rig.matching().cancel(first);
        rig.send(1, &[bytes[cut..].to_vec()]);
        assert_eq!(rig.complete(second), b"abcdef");
        rig.expect(1, &[]);
    }
}

#[test]
fn a_rank_sends_to_itself_without_the_link() {
    let mut rig = Rig::new(400);
    rig.start_send(0, 7, b"me");
    assert_eq!(rig.receive(Some(0), None), b"me");

    let (long, mut buffer) = ([9; 200], [0; 200]);
    let (send, receive) = (rig.start_send(0, 7, &long), rig.post(None, None));
    let mut poll = || [rig.poll_send(send, &long), rig.poll(receive, &mut buffer)];
    assert!((0..20).any(|_| poll() == [Phase::Complete; 2]));
    assert_eq!(buffer, long);
}

#[test]
fn a_lost_peers_whole_messages_can_still_be_received() {
    let mut rig = Rig::new(400);
    let waiting = [rig.post(Some(1), Some(9)), rig.start_send(1, 9, &[0; 200])];
    rig.send(1, &[eager(1, b"whole"), eager(2, b"cut short")[..20].to_vec()]);
    rig.hang_up(1);
    assert_eq!(rig.receive(Some(1), None), b"whole");
    for id in [waiting[0], waiting[1], rig.post(Some(1), None), rig.start_send(1, 9, b"")] {
        assert_eq!(rig.fault(id), Some(Fault::Lost(Cause::Closed)));
    }
    assert_eq!(rig.below.state.connections, 1);
}

#[test]
fn one_wildcard_reports_each_loss() {
    let mut rig = Rig::new(400);
    let first = rig.post(None, None);
    [1, 2].into_iter().for_each(|channel| rig.hang_up(channel));
    let ids = [first, rig.post(None, None), rig.post(None, None)];
    assert_eq!(ids.map(|id| rig.phase(id)), [Phase::Failed, Phase::Failed, Phase::Posted]);
    assert_eq!([ids[0], ids[1]].map(|id| rig.matching().entry(id).peer), [1, 2]);
}

#[test]
fn a_peer_that_finishes_fails_what_its_messages_do_not_satisfy() {
    let mut rig = Rig::new(400);
    let [first, second] = [(); 2].map(|()| rig.post(Some(1), None));
    rig.send(1, &[eager(7, b"last"), bare(Code::Finished)]);
    assert_eq!(rig.complete(first), b"last");
    let send = rig.start_send(1, 7, b"");
    assert_eq!([second, send].map(|id| rig.fault(id)), [Some(Fault::Finished); 2]);
}

#[test]
fn a_garbled_frame_loses_its_sender_and_nobody_else() {
    let of = |signature| Label::of(&Envelope { signature, ..envelope(7, 0) });
    for frames in [
        vec![vec![0xff; 4]],
        vec![bare(Code::Start)],
        // More than the credit.
        vec![eager(7, &[0; 353])],
        vec![request(Payment::Paid, 7, 999, THEIRS); 9],
        // Not whole elements.
        vec![with_payload(Code::Eager, of(u32::TYPE.0), &[0; 3])],
        vec![with_payload(Code::Eager, of(0), &[])],
        // Longer than the read buffer.
        vec![frame(Code::Audit, 125 + SLACK, ())],
        // The link has no single copy.
        vec![about(Code::Fetched, THEIRS)],
    ] {
        let mut rig = Rig::new(400);
        rig.send(1, &frames);
        assert_eq!([rig.loss(1), rig.loss(2)], [Some(Cause::Garbled), None], "{frames:?}");
    }
}
