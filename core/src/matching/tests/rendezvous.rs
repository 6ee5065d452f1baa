//! The rendezvous, with credit and without, from each side. A chunk has at most 112 bytes here.

use super::rig::{
    Rig, THEIRS, about, ask, clear, commit, data, eager, envelope, finish, request, rewind,
};
use crate::connection::tests::{frame, with_payload};
use crate::matching::{Fault, Phase};
use crate::vocabulary::{Cause, Error, Intent, Rank, Tag};
use crate::wire::frame::Payment::{Asked, First, Paid, Unpaid};
use crate::wire::frame::{Address, Chunk, Code, Transfer};

const LONG: [u8; 150] = {
    let (mut bytes, mut at) = ([0; 150], 0);
    while at < bytes.len() {
        (bytes[at], at) = (at as u8, at + 1);
    }
    bytes
};
const OTHER: Transfer = Transfer { entry: 80, serial: 81 };

/// A send of `LONG` to rank 1 that has been requested, and its name.
fn requested() -> (Rig, u32, Transfer) {
    let mut rig = Rig::new(400);
    let id = rig.start_send(1, 7, &LONG);
    let send = rig.name(id);
    rig.expect(1, &[request(Paid, 7, 150, send)]);
    (rig, id, send)
}

/// A receive that has cleared rank 1 to send `LONG`, and its name.
fn cleared() -> (Rig, u32, Transfer) {
    let mut rig = Rig::new(400);
    rig.send(1, &[request(Paid, 7, 150, THEIRS)]);
    let id = rig.post(Some(1), Some(7));
    // No data is asked for until there is a buffer.
    rig.expect(1, &[]);
    rig.poll(id, &mut [0; 200]);
    let receive = rig.name(id);
    rig.expect(1, &[clear(THEIRS, receive, 0, 150)]);
    (rig, id, receive)
}

#[test]
fn a_long_send_streams_what_is_cleared_and_commits_when_polled_after_finish() {
    let (mut rig, id, send) = requested();
    rig.send(1, &[clear(send, THEIRS, 0, 20)]);
    rig.poll_send(id, &LONG);
    rig.expect(1, &[data(THEIRS, 0, &LONG[..20])]);
    rig.send(1, &[clear(send, THEIRS, 20, 999)]);
    assert_eq!(rig.poll_send(id, &LONG), Phase::Streaming);
    rig.expect(1, &[data(THEIRS, 20, &LONG[20..132]), data(THEIRS, 132, &LONG[132..])]);
    rig.send(1, &[finish(send, THEIRS)]);
    rig.expect(1, &[]);
    assert_eq!(rig.poll_send(id, &LONG), Phase::Complete);
    rig.expect(1, &[commit(THEIRS, 7)]);
}

#[test]
fn a_send_that_is_cancelled_after_finish_is_aborted() {
    let (mut rig, id, send) = requested();
    rig.send(1, &[clear(send, THEIRS, 0, 150)]);
    rig.poll_send(id, &LONG);
    rig.link().take(1);
    rig.send(1, &[finish(send, THEIRS)]);
    rig.matching().cancel(id);
    rig.expect(1, &[about(Code::Abort, send)]);
}

/// A receive that has all of `LONG`, and has said so.
fn finished() -> (Rig, u32, Transfer) {
    let (mut rig, id, receive) = cleared();
    rig.send(1, &[data(receive, 0, &LONG)]);
    assert!((0..3).all(|_| rig.poll(id, &mut [0; 150]) == Phase::Pulling));
    rig.expect(1, &[finish(THEIRS, receive)]);
    (rig, id, receive)
}

#[test]
fn a_receive_that_has_it_all_fails_if_the_send_is_aborted() {
    let (mut rig, id, _) = finished();
    assert!(rig.matching().expects_commit());
    rig.send(1, &[about(Code::Abort, THEIRS)]);
    assert_eq!(rig.fault(id), Some(Fault::Cancelled));
    assert!(!rig.matching().expects_commit());
}

#[test]
fn a_commit_is_not_expected_for_long() {
    let (mut rig, ..) = finished();
    rig.neglect(20);
    assert!(!rig.matching().expects_commit());
}

#[test]
fn a_message_whose_receive_is_dropped_around_the_commit_fails_the_next_or_else_the_job() {
    for order in ["drop commit post", "drop post commit", "commit drop post", "commit post drop"] {
        let ((mut rig, id, receive), mut next) = (finished(), None);
        let other = rig.post(Some(1), Some(8));
        for step in order.split(' ') {
            match step {
                "drop" => rig.matching().cancel(id),
                "commit" => rig.send(1, &[commit(receive, 7)]),
                _ => {
                    let loss = Error::Dropped { from: Rank(1), tag: Tag(7) };
                    assert_eq!(rig.matching().untold_loss() == Some(loss), order.ends_with(step));
                    next = Some(rig.post(None, None));
                }
            }
        }
        assert_eq!([rig.fault(next.unwrap()), rig.fault(other)], [Some(Fault::Dropped), None]);
        assert_eq!(rig.matching().untold_loss(), None);
    }
}

#[test]
fn a_loss_outlives_a_receive_that_is_dropped_before_it_has_reported_it() {
    let (mut rig, id, receive) = finished();
    rig.matching().cancel(id);
    rig.send(1, &[commit(receive, 7)]);
    let next = rig.post(None, None);
    rig.matching().cancel(next);
    assert_eq!(rig.matching().untold_loss(), Some(Error::Dropped { from: Rank(1), tag: Tag(7) }));
    let last = rig.post(Some(1), Some(7));
    assert_eq!(rig.fault(last), Some(Fault::Dropped));
}

#[test]
fn a_commit_before_finish_loses_its_sender() {
    let (mut rig, _, receive) = cleared();
    rig.send(1, &[commit(receive, 7)]);
    assert_eq!(rig.loss(1), Some(Cause::Garbled));
}

#[test]
fn a_send_waits_for_room_and_is_woken_when_there_is_some() {
    let (mut rig, id, send) = requested();
    rig.link().pipe(1).capacity = Some(10);
    rig.send(1, &[clear(send, THEIRS, 0, 150)]);
    assert_eq!(rig.poll_send(id, &LONG), Phase::Stalled);
    let mut written = Vec::new();
    for _ in 0..20 {
        written.extend(rig.link().take(1));
        rig.round();
        if rig.matching().entry(id).is_woken() {
            rig.poll_send(id, &LONG);
        }
    }
    assert_eq!(written, [data(THEIRS, 0, &LONG[..112]), data(THEIRS, 112, &LONG[112..])].concat());
}

#[test]
fn a_receive_takes_its_data_wherever_the_stream_is_cut_and_says_finish() {
    for (cut, is_in_place) in (0..182).flat_map(|cut| [(cut, false), (cut, true)]) {
        let ((mut rig, id, receive), mut buffer) = (cleared(), [0; 150]);
        rig.matching().peers.channel(1).stream.is_in_place = is_in_place;
        let bytes = [data(receive, 0, &LONG[..100]), data(receive, 100, &LONG[100..])].concat();
        for piece in [&bytes[..cut], &bytes[cut..]] {
            rig.send(1, &[piece.to_vec()]);
            while rig.matching().entry(id).is_woken() {
                rig.poll(id, &mut buffer);
            }
        }
        rig.expect(1, &[finish(THEIRS, receive)]);
        rig.send(1, &[commit(receive, 7)]);
        assert_eq!((rig.phase(id), buffer), (Phase::Complete, LONG), "{cut}");
    }
}

#[test]
fn data_is_confirmed_if_its_sender_asks() {
    let (mut rig, id, receive) = cleared();
    rig.send(1, &[with_payload(Code::DataToConfirm, Chunk { receive, offset: 0 }, &LONG[..50])]);
    rig.poll(id, &mut [0; 150]);
    rig.expect(1, &[clear(THEIRS, receive, 50, 150)]);
}

#[test]
fn an_empty_rendezvous_is_finished_with_no_data() {
    let mut rig = Rig::new(400);
    rig.send(1, &[request(Paid, 7, 0, THEIRS)]);
    let id = rig.post(None, None);
    let receive = rig.name(id);
    assert_eq!(rig.complete(id), []);
    rig.expect(1, &[finish(THEIRS, receive)]);
}

#[test]
fn an_unpolled_receive_has_its_data_dropped_and_sent_again() {
    let (mut rig, idle, receive) = cleared();
    let busy = rig.post(Some(1), Some(8));
    rig.send(
        1,
        &[data(receive, 0, &LONG[..100]), data(receive, 100, &LONG[100..]), eager(8, b"b")],
    );
    rig.neglect(2);
    assert_eq!(rig.phase(busy), Phase::Posted);
    rig.neglect(1);
    assert_eq!(rig.complete(busy), b"b");
    rig.expect(1, &[rewind(THEIRS, receive, 0, 0)]);

    rig.poll(idle, &mut [0; 200]);
    rig.expect(1, &[clear(THEIRS, receive, 0, 150)]);
    rig.send(1, &[data(receive, 0, &LONG)]);
    assert_eq!(rig.complete(idle), LONG);
}

#[test]
fn a_send_goes_back_when_it_is_told_to() {
    let (mut rig, id, send) = requested();
    rig.send(1, &[clear(send, THEIRS, 0, 100)]);
    rig.poll_send(id, &LONG);
    rig.expect(1, &[data(THEIRS, 0, &LONG[..100])]);
    rig.send(1, &[rewind(send, THEIRS, 60, 150)]);
    rig.poll_send(id, &LONG);
    rig.expect(1, &[data(THEIRS, 60, &LONG[60..])]);
}

#[test]
fn a_cancelled_send_is_aborted_and_late_answers_are_ignored() {
    for is_cleared in [false, true] {
        let (mut rig, id, send) = requested();
        rig.send(1, is_cleared.then(|| clear(send, THEIRS, 0, 150)).as_slice());
        rig.matching().cancel(id);
        rig.expect(1, &[about(Code::Abort, send)]);
        let next = rig.start_send(1, 7, &LONG);
        rig.send(1, &[clear(send, THEIRS, 0, 150), about(Code::Stop, send)]);
        assert_eq!((next, rig.phase(next), rig.loss(1)), (id, Phase::Requested, None));
    }
}

#[test]
fn a_cancelled_receive_stops_its_sender_and_its_data_is_passed_over() {
    let (mut rig, id, receive) = cleared();
    rig.send(1, &[data(receive, 0, &LONG[..100])]);
    rig.matching().cancel(id);
    rig.expect(1, &[about(Code::Stop, THEIRS)]);
    rig.send(1, &[data(receive, 100, &LONG[100..]), eager(7, b"next")]);
    assert_eq!(rig.receive(Some(1), None), b"next");
}

#[test]
fn a_transfer_fails_when_its_other_side_is_cancelled() {
    let (mut rig, id, send) = requested();
    rig.send(1, &[about(Code::Stop, send)]);
    assert_eq!(rig.fault(id), Some(Fault::Cancelled));

    let (mut rig, id, _) = cleared();
    rig.send(1, &[request(Paid, 8, 150, OTHER), about(Code::Abort, OTHER)]);
    assert!(rig.matching().unexpected_from(1, 0).is_none() && rig.fault(id).is_none());
    rig.send(1, &[about(Code::Abort, THEIRS)]);
    assert_eq!(rig.fault(id), Some(Fault::Cancelled));
}

#[test]
fn frames_that_contradict_a_transfer_are_garbled() {
    let garbled = Some(Fault::Lost(Cause::Garbled));
    for (offset, len) in [(0, 151), (1, 10), (0, 0)] {
        let (mut rig, id, receive) = cleared();
        rig.send(1, &[data(receive, offset, &vec![0; len])]);
        assert_eq!(rig.fault(id), garbled);
    }
    for early in [|send| finish(send, THEIRS), |send| clear(send, THEIRS, 1, 150)] {
        let (mut rig, id, send) = requested();
        // Only its own peer can speak of it.
        rig.send(2, &[early(send)]);
        assert_eq!(rig.phase(id), Phase::Requested);
        rig.send(1, &[early(send)]);
        assert_eq!(rig.fault(id), garbled);
    }
}

#[test]
fn an_exposed_payload_is_vouched_for_only_if_it_was_fetched_and_has_not_moved() {
    let buffers = [LONG, LONG];
    for (is_fetched, later) in [(true, 0), (true, 1), (false, 0)] {
        let (mut rig, id, send) = requested();
        rig.link().memory = Some(Vec::new());
        rig.send(1, &[clear(send, THEIRS, 0, 150)]);
        rig.poll_send(id, &buffers[0]);
        let address = buffers.as_ptr().addr() as u64;
        rig.expect(1, &[frame(Code::Expose, 0, Address { receive: THEIRS, address })]);
        rig.send(1, &[frame(Code::Fetched, is_fetched.into(), send)]);
        rig.poll_send(id, &buffers[later]);
        if !is_fetched || later != 0 {
            rig.expect(1, &[data(THEIRS, 0, &LONG[..112]), data(THEIRS, 112, &LONG[112..])]);
            rig.send(1, &[finish(send, THEIRS)]);
            rig.poll_send(id, &buffers[later]);
        }
        rig.expect(1, &[commit(THEIRS, 7)]);
        assert_eq!(rig.phase(id), Phase::Complete);
    }
}

#[test]
fn a_fetched_payload_counts_once_it_is_vouched_for_and_else_comes_as_data() {
    for (address, is_kept) in [(0, true), (0, false), (999, false)] {
        let ((mut rig, id, receive), mut buffer) = (cleared(), [0; 150]);
        rig.link().memory = Some(if is_kept { LONG } else { [0xdd; 150] }.to_vec());
        rig.send(1, &[frame(Code::Expose, 0, Address { receive, address })]);
        assert_eq!(rig.poll(id, &mut buffer), Phase::Pulling);
        rig.expect(1, &[frame(Code::Fetched, (address == 0).into(), THEIRS)]);
        if !is_kept {
            rig.send(1, &[data(receive, 0, &LONG)]);
            assert_eq!(rig.poll(id, &mut buffer), Phase::Pulling);
            rig.expect(1, &[finish(THEIRS, receive)]);
        }
        rig.send(1, &[commit(receive, 7)]);
        assert_eq!((rig.poll(id, &mut buffer), buffer), (Phase::Complete, LONG));
        rig.expect(1, &[]);
    }
}

#[test]
fn a_fetch_waits_a_few_polls_for_a_send_the_other_way_if_the_peer_is_receiving() {
    for (is_busy, polls) in [(false, 1), (true, 7)] {
        let ((mut rig, id, receive), mut buffer) = (cleared(), [0; 150]);
        rig.link().memory = Some(LONG.to_vec());
        rig.start_send(1, 7, &LONG);
        rig.send(1, &[frame(Code::Expose, is_busy.into(), Address { receive, address: 0 })]);
        let has_fetched = |_: &u32| (rig.poll(id, &mut buffer), buffer == LONG).1;
        assert_eq!((1..100).find(has_fetched), Some(polls));
    }
}

#[test]
fn without_credit_sends_are_requested_one_at_a_time_and_then_asked_for() {
    let mut rig = Rig::new(0);
    let ids = [rig.start_send(1, 1, b"a"), rig.start_send(1, 2, b"b")];
    let [first, second] = ids.map(|id| rig.name(id));
    rig.expect(1, &[request(First, 1, 1, first)]);
    rig.send(1, &[about(Code::Decline, first)]);
    rig.expect(1, &[request(Unpaid, 2, 1, second)]);
    rig.send(1, &[about(Code::Decline, second), ask(3)]);
    rig.expect(1, &[frame(Code::Nothing, 1, ())]);
    rig.send(1, &[ask(2)]);
    rig.expect(1, &[request(Asked, 2, 1, second)]);
    rig.send(1, &[clear(second, THEIRS, 0, 1)]);
    rig.poll_send(ids[1], b"b");
    rig.expect(1, &[data(THEIRS, 0, b"b")]);
    rig.send(1, &[finish(second, THEIRS)]);
    rig.poll_send(ids[1], b"b");
    rig.expect(1, &[commit(THEIRS, 2)]);
    assert_eq!(ids.map(|id| rig.phase(id)), [Phase::Declined, Phase::Complete]);

    // The peer has no record of one that it has declined.
    rig.matching().cancel(ids[0]);
    rig.send(1, &[ask(1)]);
    rig.expect(1, &[frame(Code::Nothing, 0, ())]);
}

#[test]
fn without_credit_a_posted_receive_answers_at_once() {
    let mut rig = Rig::new(0);
    let id = rig.post(None, None);
    rig.send(1, &[request(Unpaid, 7, 1, THEIRS)]);
    rig.expect(1, &[clear(THEIRS, rig.name(id), 0, 0)]);
    rig.poll(id, &mut [0; 9]);
    rig.send(1, &[data(rig.name(id), 0, b"a")]);
    let frames = [clear(THEIRS, rig.name(id), 0, 1), finish(THEIRS, rig.name(id))];
    assert_eq!(rig.complete(id), b"a");
    rig.expect(1, &frames);
}

#[test]
fn a_new_request_does_not_overtake_one_that_was_declined() {
    let mut rig = Rig::new(0);
    rig.send(1, &[request(Unpaid, 7, 1, THEIRS)]);
    rig.expect(1, &[about(Code::Decline, THEIRS)]);
    let id = rig.post(Some(1), Some(7));
    rig.expect(1, &[ask(7)]);
    rig.send(1, &[request(Unpaid, 7, 1, OTHER)]);
    rig.expect(1, &[about(Code::Decline, OTHER)]);
    rig.send(1, &[request(Asked, 7, 1, THEIRS)]);
    rig.expect(1, &[clear(THEIRS, rig.name(id), 0, 0)]);
}

#[test]
fn a_probe_that_does_not_wait_asks_for_what_was_declined_before_it_misses() {
    let mut rig = Rig::new(0);
    rig.send(1, &[request(Unpaid, 7, 1, THEIRS)]);
    let id = rig.start(Some(1), envelope(8, 0), Intent::TryProbe);
    rig.matching().advance_try_probe(id, false);
    rig.expect(1, &[about(Code::Decline, THEIRS), ask(8)]);
    assert_eq!(rig.phase(id), Phase::Posted);
    rig.send(1, &[frame(Code::Nothing, 1, ())]);
    rig.matching().advance_try_probe(id, false);
    assert_eq!(rig.phase(id), Phase::Missed);
}

/// Two short sends that found no credit. The first is declined, and then there is some.
fn starved() -> (Rig, [u32; 2]) {
    let mut rig = Rig::new(400);
    rig.matching().peers.channel(1).credit.left = 0;
    let ids = [rig.start_send(1, 1, b"a"), rig.start_send(1, 2, b"b")];
    rig.expect(1, &[request(First, 1, 1, rig.name(ids[0]))]);
    rig.send(1, &[about(Code::Decline, rig.name(ids[0])), frame(Code::Credit, 0, 400u32)]);
    (rig, ids)
}

#[test]
fn declined_sends_go_eagerly_and_in_order_once_there_is_credit() {
    let (mut rig, [first, second]) = starved();
    assert_eq!(rig.poll_send(second, b"b"), Phase::Fresh);
    assert_eq!([rig.poll_send(first, b"a"), rig.poll_send(second, b"b")], [Phase::Complete; 2]);
    rig.expect(1, &[eager(1, b"a"), eager(2, b"b")]);
}

#[test]
fn an_unpolled_send_does_not_hold_up_later_ones() {
    let (mut rig, [_, second]) = starved();
    rig.expect(1, &[]);
    rig.neglect(3);
    rig.expect(1, &[request(Unpaid, 2, 1, rig.name(second))]);
}

#[test]
fn a_send_that_its_peer_has_not_heard_of_is_cancelled_with_no_frame() {
    let (mut rig, [first, second]) = starved();
    rig.matching().cancel(second);
    rig.poll_send(first, b"a");
    rig.expect(1, &[eager(1, b"a")]);
}
