//! A sealed stream. Whatever is done to it, a rank receives what was sent, in order, or gets an error.

#![no_main]

use convoke_core::{Any, Comm, Operation, Tag, join};
use convoke_fuzz::editing::edit;
use convoke_fuzz::wire::PATIENCE;

async fn exchange(world: &Comm<'_>) -> usize {
    let (me, peer) = (world.rank(), world.neighbour(1));
    for (round, len) in (0..).zip([0, 1, 40, 41, 97, 500, 3]) {
        let data =
            |rank: u32| Vec::from_iter((0..len).map(|at| (at + 7 * round + 100 * rank) as u8));
        let (mine, mut got) = (data(me.0), vec![0u8; 500]);
        match join(world.send(peer, Tag(round), &mine), world.recv(peer, Any, &mut got))
            .timeout(PATIENCE)
            .await
        {
            Ok(((), status)) => {
                assert_eq!((status.tag, &got[..status.count]), (Tag(round), &data(peer.0)[..]))
            }
            Err(_) => return 1,
        }
    }
    0
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| edit(input, true, exchange));
