//! Two ends on a path that others can read and alter.

use super::{End, bare, frame, meet, with_payload};
use crate::connection::Step;
use crate::vocabulary::Cause;
use crate::wire::cipher::Sealing;
use crate::wire::frame::{Code, MIN_BUFFER, SLACK};
use crate::wire::record::OVERHEAD;

/// Rank 0 has dialled rank 1. Each has been `changed` before its proof.
fn greeted(change: impl Fn(&mut End)) -> [End; 2] {
    [End::greeting(0, Some(1)), End::greeting(1, None)].map(|mut end| {
        end.link.is_exposed = true;
        change(&mut end);
        end
    })
}

fn pair(change: impl Fn(&mut End)) -> [End; 2] {
    let mut ends = greeted(change);
    assert!(meet(ends.each_mut(), 99).iter().all(|it| matches!(it, Ok(Some(_)))));
    ends.iter_mut().for_each(|end| end.state.step = Step::Open);
    ends
}

fn record(end: &mut End, code: Code) -> Vec<u8> {
    assert!(end.connection().put(code, 0, &[]));
    end.written()
}

/// All that can be received of these bytes, if they arrive `piece` at a time.
fn received(end: &mut End, bytes: &[u8], piece: usize) -> Vec<u8> {
    let (mut all, mut into) = (Vec::new(), [0; 50]);
    for bytes in bytes.chunks(piece) {
        end.arrive(bytes);
        while end.state.stream.is_readable || !end.connection().buffered().is_empty() {
            let len = end.connection().receive(&mut into);
            all.extend(&into[..len]);
        }
    }
    all
}

#[test]
fn the_longest_payload_arrives_unread_whatever_the_buffers_and_the_cuts() {
    let sizes = [MIN_BUFFER, 81, 93, 94, 1000, 200_000];
    for (write, read) in sizes.into_iter().flat_map(|write| sizes.map(|read| (write, read))) {
        for (piece, has_aes) in [(7, false), (100_000, true)] {
            let [mut from, mut to] = pair(|end| {
                end.buffers[0].resize(read + SLACK, 0);
                end.buffers[1].resize(write + SLACK, 0);
                end.me.identity.sealing.0 &= if has_aes { !0 } else { 1 };
            });
            let payload = vec![b'x'; from.connection().longest_payload()];
            assert!(payload.len() + 16 >= write.min(read).min(65_535), "{write} to {read}");
            let mut wire = record(&mut from, Code::Drained);
            assert!(from.connection().put_with(Code::Data, &[0; 12], &payload));
            wire.extend(from.written());
            assert!(!wire.windows(5).any(|it| it == b"xxxxx"));
            let frames = [bare(Code::Drained), with_payload(Code::Data, [0u8; 12], &payload)];
            assert!(received(&mut to, &wire, piece) == frames.concat(), "{write} to {read}");
        }
    }
}

#[test]
fn frames_that_gather_share_a_record_and_none_is_cut_before_its_payload() {
    let [mut from, mut to] = pair(|end| end.buffers[1].resize(1000, 0));
    (0..12).for_each(|_| assert!(from.connection().put(Code::Beat, 0, &[0; 4])));
    assert!(from.connection().put(Code::Finished, 0, &[]));
    let wire = from.written();
    assert_eq!(wire.len(), 12 * 8 + 4 + 2 * OVERHEAD);
    assert_eq!((to.send(&wire), to.state.ending.heard_finished), (Ok(()), true));
}

#[test]
fn no_bit_can_be_flipped_unnoticed() {
    for bit in 0..8 * (OVERHEAD + 4) {
        let [mut from, mut to] = pair(|_| ());
        let mut wire = record(&mut from, Code::Finished);
        wire[bit / 8] ^= 1 << (bit % 8);
        assert_eq!((to.send(&wire), to.state.ending.heard_finished), (Err(Cause::Altered), false));
    }
}

#[test]
fn no_record_can_be_replayed_left_out_reflected_or_taken_from_another_connection() {
    let opened = |pick: fn([Vec<u8>; 4]) -> Vec<u8>| {
        let ([mut from, mut to], [mut other, _]) = (pair(|_| ()), pair(|end| *end = another(end)));
        let [first, second] = [(); 2].map(|()| record(&mut from, Code::Drained));
        let (own, foreign) = (record(&mut to, Code::Drained), record(&mut other, Code::Drained));
        to.send(&pick([first, second, own, foreign]))
    };
    assert_eq!(opened(|[first, second, ..]| [first, second].concat()), Ok(()));
    assert_eq!(opened(|[first, ..]| first.repeat(2)), Err(Cause::Altered));
    assert_eq!(opened(|[_, second, ..]| second), Err(Cause::Altered));
    assert_eq!(opened(|[.., own, _]| own), Err(Cause::Altered));
    assert_eq!(opened(|[.., foreign]| foreign), Err(Cause::Altered));
}

/// The same end, in which only rank 1 has another nonce.
fn another(end: &mut End) -> End {
    let (rank, me) = (end.me.identity.rank, end.me.clone());
    let mut end = End::greeting(rank, (rank == 0).then_some(1));
    end.written();
    (end.state.serial, end.link.is_exposed) = (rank, true);
    end.connection().greet(&me);
    end
}

#[test]
fn a_record_that_cuts_a_header_or_is_too_long_ends_the_connection() {
    let [mut from, mut to] = pair(|_| ());
    assert!(from.connection().put_sealed([&frame(Code::Beat, 0, 0u32)[..5], &[], &[]]));
    let wire = [from.written(), record(&mut from, Code::Drained)].concat();
    assert_eq!(to.send(&wire), Err(Cause::Garbled));

    let [_, mut to] = pair(|_| ());
    assert_eq!(to.send(&[&[0, 1, !1][..], &[0; 200]].concat()), Err(Cause::Altered));
}

#[test]
fn it_is_left_off_only_if_both_ends_want_that() {
    let is_sealed = |change: fn(&mut End)| pair(change).map(|end| end.state.is_sealed());
    assert_eq!(is_sealed(|end| end.link.is_exposed = false), [false; 2]);
    assert_eq!(is_sealed(|end| end.me.identity.sealing = Sealing::new(false)), [false; 2]);
    assert_eq!(is_sealed(|end| end.link.is_exposed = end.state.dialled), [true; 2]);
    assert_eq!(is_sealed(|end| end.link.is_exposed = !end.state.dialled), [true; 2]);

    let mut ends = greeted(|end| end.me.identity.sealing = Sealing::new(end.state.dialled));
    assert_eq!(meet(ends.each_mut(), 99), [Err(Cause::Sealing); 2]);
}

#[test]
fn a_rank_in_its_bootstrap_heeds_a_refusal_only_under_the_seal() {
    for is_forged in [false, true] {
        // On a wire both ends dial.
        let [mut running, mut starting] = greeted(|end| {
            (end.state.dialled, end.state.peer) = (true, 1 - end.me.identity.rank);
            end.me.identity.run = if end.state.peer == 1 { 77 } else { 0 };
        });
        assert!(matches!(meet([&mut running, &mut starting], 99), [Ok(Some(_)), Ok(None)]));
        assert!(running.connection().put(Code::Refuse, Cause::Dismissed as usize, &[]));
        let mut wire = running.written();
        wire[OVERHEAD + 1] ^= u8::from(is_forged);
        assert_eq!(starting.shake(&wire), if is_forged { Ok(None) } else { Err(Cause::Dismissed) });
    }
}
