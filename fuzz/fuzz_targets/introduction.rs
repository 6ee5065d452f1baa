//! What a rank and the coordinator read from each other, before and after the handshake.

#![no_main]

use convoke_core::Key;
use convoke_core::transport::{Introduction, Learnt};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, mut bytes)) = input.split_first() else { return };
    let key = Key::new([0; 32]);
    let mut ends =
        [Introduction::as_rank(key.clone(), 1, 4), Introduction::as_coordinator(key, 2, 4)];

    // The honest part: none of the handshake's four messages, or up to all of them.
    let mut trusted = [false; 2];
    let mut unread = [Vec::new(), Vec::new()];
    for to in [0, 1, 1, 0].into_iter().take(usize::from(choice >> 1) % 5) {
        for from in 0..2 {
            unread[1 - from].extend(ends[from].outgoing().as_ref());
        }
        let message: Vec<u8> = unread[to].drain(..ends[to].wants()).collect();
        trusted[to] = ends[to].feed(&message).expect("an honest message") == Learnt::Trusted;
    }

    let (end, trusted) = (&mut ends[usize::from(choice & 1)], trusted[usize::from(choice & 1)]);
    while let Some((message, rest)) = bytes.split_at_checked(end.wants()) {
        end.outgoing();
        bytes = rest;
        match end.feed(message) {
            Ok(Learnt::Nothing) => {}
            Ok(Learnt::Notice(notice)) => {
                assert!(trusted, "a notice from a stranger");
                assert_eq!(end.feed(&notice.to_bytes()), Ok(Learnt::Notice(notice)));
            }
            // The fuzzer's comparison tracing may find the one right proof, and nothing else passes.
            Ok(_) | Err(_) => return,
        }
    }
});
