//! The agreement as frames, for rank 1 of 3. Channel 1 leads to rank 0, and channel 2 to rank 2.

use super::{Tested, Under};
use crate::connection::tests::frame;
use crate::matching::Fault;
use crate::service::membership::{Membership, State};
use crate::vocabulary::{Cause, Profile};
use crate::wire::codec::Wire;
use crate::wire::frame::Code;
use crate::wire::membership::{Fate, Terms, Word};

/// The steps of the first agreement.
const ENTERED: u32 = 6u32.wrapping_neg();
const READY: u32 = ENTERED + 1;
const DECIDED: u32 = ENTERED + 2;
const CONFIRMED: u32 = ENTERED + 3;

const TERMS: Terms =
    Terms { run: 77, scratch: 64, connections: 2, knows_hosts: false, is_oversubscribed: false };

fn said(word: Word) -> Vec<u8> {
    let mut bytes = [0; 32];
    let len = word.encode(&mut bytes);
    [&Code::Membership.head(len), &bytes[..len]].concat()
}

fn ask() -> Vec<u8> {
    said(Word::Ask { is_new: false })
}

fn stand(step: u32) -> Vec<u8> {
    frame(Code::Stand, 0, step)
}

fn with<R>(tested: &mut Tested, action: impl FnOnce(&mut Membership<'_, '_>) -> R) -> R {
    let Tested { rig, under: Under::Membership(state), entries } = tested else { unreachable!() };
    action(&mut Membership { state, entries, below: &mut rig.matching() })
}

fn middle() -> Tested {
    Tested::new(Under::Membership(State::NEW), 1, 3, &[0, 2])
}

/// Its program has called for an agreement, and what it then says has been checked.
fn entered() -> Tested {
    let mut tested = middle();
    with(&mut tested, |it| it.begin());
    with(&mut tested, |it| it.join(Profile::new(TERMS.scratch, TERMS.connections), false));
    tested.round();
    tested.expect(&[stand(ENTERED), ask()], &[stand(ENTERED)]);
    tested
}

fn survivors(tested: &mut Tested) -> Option<Vec<u32>> {
    with(tested, |it| it.verdict().ok().map(|_| it.survivors().collect()))
}

#[test]
fn whatever_waits_for_a_peer_that_has_entered_fails() {
    let mut tested = middle();
    let [lower, upper] = [0, 2].map(|peer| tested.rig.post(Some(peer), None));
    tested.send(1, stand(ENTERED));
    assert_eq!([lower, upper].map(|id| tested.rig.fault(id)), [Some(Fault::Shrinking), None]);
}

#[test]
fn the_verdict_comes_from_below_and_counts_once_the_rank_above_has_it() {
    let mut tested = entered();
    tested.send(2, stand(READY));
    tested.expect(&[stand(ENTERED), ask()], &[stand(READY)]);
    tested.send(1, stand(READY));
    tested.expect(&[stand(READY), ask()], &[]);

    let verdict = said(Word::Verdict { era: DECIDED, leader: 0, terms: TERMS });
    tested.send(2, [ask(), verdict.clone()].concat());
    tested.expect(&[], &[stand(READY)]);
    tested.send(1, verdict.clone());
    tested.expect(&[stand(DECIDED)], &[stand(DECIDED), verdict]);
    assert_eq!(survivors(&mut tested), None);
    tested.send(2, stand(CONFIRMED));
    tested.expect(&[stand(CONFIRMED)], &[stand(CONFIRMED)]);
    assert_eq!(survivors(&mut tested), Some(vec![0, 1, 2]));
}

#[test]
fn with_nobody_left_below_it_makes_the_verdict() {
    let mut tested = entered();
    tested.send(2, [stand(READY), ask()].concat());
    tested.expect(&[stand(ENTERED), ask()], &[stand(READY)]);
    tested.hang_up(1);
    let verdict = [
        said(Word::Gone {
            era: DECIDED,
            rank: 0,
            cause: Cause::Closed,
            rejoin_request: 0,
            has_left: false,
        }),
        stand(DECIDED),
        said(Word::Fate { era: DECIDED, rank: 0, fate: Fate::Out, life: 0, is_excused: false }),
        said(Word::Verdict { era: DECIDED, leader: 1, terms: TERMS }),
    ];
    tested.rig.expect(2, &verdict);
    tested.send(2, stand(CONFIRMED));
    assert_eq!(survivors(&mut tested), Some(vec![1, 2]));
}

#[test]
fn it_agrees_to_hang_up_only_if_nothing_is_with_that_peer() {
    let mut tested = middle();
    tested.rig.post(Some(0), None);
    [1, 2]
        .into_iter()
        .for_each(|channel| tested.send(channel, said(Word::HangUp { owed: 0, is_paid: true })));
    tested.expect(&[said(Word::Stay)], &[said(Word::HungUp)]);
    assert_eq!([0, 2].map(|peer| tested.rig.loss(peer)), [None; 2]);
}

#[test]
fn a_close_stands_for_agreeing_to_hang_up_only_if_no_message_may_be_lost() {
    let mut tested = middle();
    with(&mut tested, |it| {
        for id in [1, 2] {
            let channel = it.below.peers.channel(id);
            (channel.credit.window, channel.credit.left) = (100, if id == 1 { 100 } else { 50 });
            channel.ending.is_hanging_up = true;
        }
    });
    [1, 2].into_iter().for_each(|channel| tested.hang_up(channel));
    assert_eq!([0, 2].map(|peer| tested.rig.loss(peer)), [None, Some(Cause::Closed)]);
}

#[test]
fn it_passes_down_what_the_rank_above_has_found_of_the_quorum() {
    for is_minority in [false, true] {
        let mut tested = entered();
        tested.send(2, stand(READY));
        tested.send(1, said(Word::Verdict { era: DECIDED, leader: 0, terms: TERMS }));
        [1, 2].into_iter().for_each(|channel| _ = tested.rig.below.link.take(channel));
        let confirmed = [frame(Code::Stand, is_minority.into(), CONFIRMED)];
        tested.send(2, confirmed.concat());
        tested.expect(&confirmed, &confirmed);
        assert_eq!(with(&mut tested, |it| it.is_minority()), is_minority);
    }
}
