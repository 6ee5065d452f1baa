//! What the built-in algorithms send, in wire version 2. If a digest changes, older ranks can no longer take part.

use convoke::graph::Id;
use convoke_mem::graph::Event;
use sha2::{Digest, Sha256};

use super::*;
use crate::lab::catalogue::{Readable, Task};

/// A digest of the name, the terms and every message of a run in lock step.
struct Transcript<'a>(&'a Problem);

impl Task for Transcript<'_> {
    type Output = Vec<u8>;

    fn perform<N: Readable>(self, make: impl Fn(Id) -> N) -> Vec<u8> {
        let mut bytes = postcard::to_stdvec(&(N::NAME, make(self.0.id(0)).terms())).unwrap();
        let trace = self.0.trial().lock_step(true).trace(make, |_, event| {
            if let Event::Delivery { from, to, message } = event {
                bytes.extend(postcard::to_stdvec(&(from, to, message)).unwrap());
            }
        });
        trace.unwrap();
        bytes
    }
}

#[test]
fn every_algorithm_sends_what_it_always_has() {
    let ids = [5, 300, 2, 9, 0, 7];
    let tree = [(0, 1, 4), (0, 2, 1), (2, 3, 200), (2, 4, 3), (4, 5, 2)];
    let line = |algorithm: Algorithm| {
        let graph = match algorithm.network() {
            Shape::Ring => ring(&ids),
            Shape::Tree => graph(&ids, &tree),
            _ => graph(&ids, &[&tree[..], &[(1, 3, 4), (3, 5, 1), (0, 4, 6)]].concat()),
        };
        let problem = &Problem::new(algorithm, graph).unwrap();
        let digest = Sha256::digest(problem.apply(Transcript(problem)));
        format!("{algorithm} {}\n", const_hex::encode(&digest[..8]))
    };
    let now: String = algorithms().map(line).collect();
    assert!(now.lines().eq(include_str!("golden.txt").lines()), "they now send:\n{now}");
}
