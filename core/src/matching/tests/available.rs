//! The first step of a receive, on a link that works in place.

use super::rig::{Rig, THEIRS, eager, envelope, request};
use crate::matching::{Miss, Phase};
use crate::vocabulary::{Origin, Rank, Wanted};
use crate::wire::frame::Payment;

fn rig() -> Rig {
    Rig::of(0, 3, &[1, 2], 400, true)
}

/// The length of what a receive from rank 1 finds, or with no `buffer` a probe.
fn start(rig: &mut Rig, tag: u32, mut buffer: Option<&mut [u8]>) -> Option<u64> {
    let envelope = envelope(tag, buffer.as_deref().map_or(0, <[u8]>::len));
    let wanted = Wanted { from: Some(Rank(1)), envelope, any_tag: false, origin: Origin::NONE };
    let mut matching = rig.matching();
    let channel = matching.quiet_channel(&wanted)?;
    let found = match matching.receive_available(channel, &wanted, buffer.as_deref_mut()) {
        Err(Miss::Nothing) => matching.receive_soon(channel, &wanted, buffer),
        other => other.ok(),
    };
    found.map(|message| message.len)
}

#[test]
fn a_message_that_is_there_or_comes_in_a_moment_takes_no_entry() {
    let (mut rig, mut buffer) = (rig(), [0; 3]);
    rig.link().late = Some((1, [eager(7, b"abc"), eager(8, b"de")].concat()));
    assert_eq!((start(&mut rig, 7, Some(&mut buffer)), &buffer), (Some(3), b"abc"));
    assert_eq!((start(&mut rig, 8, Some(&mut buffer)), &buffer), (Some(2), b"dec"));
    assert_eq!(start(&mut rig, 9, Some(&mut buffer)), None);
    assert!(rig.matching().table.ids().is_empty());
    assert_eq!(rig.matching().peers.channel(1).credit.owed, 5 + 2 * 48);
}

#[test]
fn it_overtakes_no_older_receive() {
    for (from, tag) in [(Some(1), Some(7)), (None, Some(7)), (Some(1), None)] {
        let mut rig = rig();
        let older = rig.post(from, tag);
        rig.link().late = Some((1, eager(7, b"abc")));
        assert_eq!(start(&mut rig, 7, Some(&mut [0; 3])), None);
        rig.round();
        assert_eq!(rig.complete(older), b"abc");
    }
}

#[test]
fn it_takes_no_message_that_an_older_one_is_ahead_of() {
    for older in [eager(7, b"old"), request(Payment::Unpaid, 7, 3, THEIRS)] {
        let mut rig = rig();
        rig.send(1, &[older]);
        rig.link().send(1, &eager(7, b"new"));
        assert_eq!(start(&mut rig, 7, Some(&mut [0; 3])), None);
    }
}

#[test]
fn what_it_has_heard_of_and_left_is_still_read() {
    let cases = [
        (1, 7, None, Some(3)),
        (1, 7, Some(2), None),
        (1, 8, Some(3), None),
        (2, 7, Some(3), None),
    ];
    for (channel, tag, room, found) in cases {
        let (mut rig, mut buffer) = (rig(), [0; 3]);
        rig.link().late = Some((channel, eager(7, b"abc")));
        assert_eq!(start(&mut rig, tag, room.map(|len| &mut buffer[..len])), found);
        let wildcard = rig.post(None, None);
        rig.round();
        assert_eq!((rig.phase(wildcard), buffer), (Phase::Matched, [0; 3]));
    }
}
