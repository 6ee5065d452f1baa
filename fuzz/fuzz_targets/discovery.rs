//! What a seeker and a responder make of datagrams: a stranger's, and honest ones in any order.

#![no_main]

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use convoke_core::internals::{Found, Name, Seeker};
use convoke_core::{Error, Instant, Key};
// For its bound on memory.
use convoke_fuzz as _;

fn host(id: u8) -> Found {
    Found { id: id.into(), address: SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, id), 1) }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let name = Name::new(&Key::new([0; 32]), "job");
    let (mut seeker, mut now) = (Seeker::new(name.clone(), 1, 0), Instant::ZERO);
    let question = seeker.question(now).expect("the first is due at once");
    let answer = |id| name.answer(&question, || Some(host(id))).expect("an honest question");
    let (mut input, mut heard) = (input, Vec::new());
    while let Some((&[choice, len, millis], rest)) = input.split_first_chunk() {
        let changes;
        (changes, input) = rest.split_at(rest.len().min(len.into()));
        let honest = if choice & 4 == 0 { answer(choice & 3) } else { question };
        let mut datagram = honest.to_vec();
        if choice & 8 == 0 {
            datagram.iter_mut().zip(changes).for_each(|(byte, change)| *byte ^= change);
        } else {
            datagram = changes.to_vec();
        }

        // The fuzzer's comparison tracing may find other true MACs, so only these claims are made.
        let reply = name.answer(&datagram, || Some(host(0)));
        assert!(reply.is_none_or(|reply| reply.len() <= datagram.len() && datagram[4] == b'?'));
        let found = seeker.received(&datagram, now);
        if datagram == honest {
            assert_eq!(found, (choice & 4 == 0).then(|| host(choice & 3)));
            assert_eq!(reply.is_some(), found.is_none());
        } else if datagram.get(..35) == Some(&honest[..35]) {
            assert_eq!((reply, found), (None, None), "a wrong MAC has passed");
        }
        heard.extend(found.map(|found| found.address));

        now = now + Duration::from_millis(millis.into());
        seeker.question(now);
        assert!(seeker.poll_at(now) > now);
        match seeker.only_one(now) {
            Ok(address) => assert!(address.is_none() || address.as_ref() == heard.last()),
            Err(Error::AmbiguousName(one, other)) => {
                assert!(heard.contains(&one) && heard.contains(&other))
            }
            Err(error) => panic!("{error}"),
        }
    }
});
