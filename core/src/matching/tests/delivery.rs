//! Short messages that go straight to a set of receives.

use super::rig::{Rig, eager};
use crate::matching::Phase;
use crate::vocabulary::{Delivery, Place, Rank};

const SET: usize = 64;

fn rig() -> Rig {
    Rig::of(0, 3, &[1, 2], 400, true)
}

fn post(rig: &mut Rig, (from, tag): (u32, u32), index: usize) -> u32 {
    let id = rig.post(Some(from), Some(tag));
    rig.matching().table.place(id, Place { set: SET, index });
    id
}

/// Each index and payload that a sink with this `answer` is offered.
fn deliver(rig: &mut Rig, answer: Option<Delivery>) -> Vec<(usize, Vec<u8>)> {
    let mut offered = Vec::new();
    rig.matching().deliver(SET, (Rank(1), true), &mut |index, _, _, payload| {
        offered.push((index, payload.to_vec()));
        answer
    });
    offered
}

#[test]
fn each_goes_to_its_oldest_receive_and_frees_that() {
    let mut rig = rig();
    for (index, key) in [(1, 7), (1, 8), (1, 7), (2, 7)].into_iter().enumerate() {
        post(&mut rig, key, index);
    }
    rig.link().send(1, &[eager(8, b"a"), eager(7, b"b"), eager(7, b"c")].concat());
    rig.below.take_news();
    let expected = [(1, b"a"), (0, b"b"), (2, b"c")].map(|(index, it)| (index, it.to_vec()));
    assert_eq!(deliver(&mut rig, Some(Delivery::Taken)), expected);
    rig.round();
    rig.link().late = Some((2, eager(7, b"d")));
    assert_eq!(deliver(&mut rig, Some(Delivery::Taken)), [(3, b"d".to_vec())]);
    assert_eq!(rig.matching().table.in_use().count(), 0);
    assert_eq!(rig.matching().peers.channel(1).credit.owed, 3 * (1 + 48));
}

#[test]
fn an_older_receive_outside_the_set_is_not_overtaken() {
    let mut rig = rig();
    let older = rig.post(None, None);
    let own = post(&mut rig, (1, 7), 0);
    rig.link().late = Some((1, [eager(7, b"first"), eager(7, b"second")].concat()));
    assert_eq!(deliver(&mut rig, Some(Delivery::Taken)), []);
    rig.round();
    assert_eq!([older, own].map(|id| rig.complete(id)), [&b"first"[..], b"second"]);
}

#[test]
fn a_refused_message_stays_for_a_poll() {
    let mut rig = rig();
    let id = post(&mut rig, (1, 7), 0);
    rig.link().late = Some((1, eager(7, b"abc")));
    assert_eq!(deliver(&mut rig, None), [(0, b"abc".to_vec())]);
    assert_eq!(rig.matching().peers.channel(1).credit.owed, 0);
    rig.round();
    assert_eq!(rig.phase(id), Phase::Matched);
    assert_eq!(deliver(&mut rig, Some(Delivery::Enough)), [(0, b"abc".to_vec())]);
    assert_eq!(rig.matching().table.in_use().count(), 0);
}
