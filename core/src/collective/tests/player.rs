//! Runs all ranks' schedules against each other. A send moves only once its receive is open.

use std::collections::BTreeSet;

use crate::collective::schedule::{Algorithm, Direction, Round, Schedule, Transfer, receive, send};
use crate::collective::shape::{Place, Shape, Span};

/// Neither commutative nor associative, so that any other order of combination shows.
pub(super) fn mix(left: u64, right: u64) -> u64 {
    (left.rotate_left(17) ^ 0x9e37_79b9).wrapping_mul(0x2545_f491_4f6c_dd1d).wrapping_add(right)
}

struct Player {
    schedule: Schedule<'static, 'static>,
    memory: [Vec<u64>; 3],
    open: Vec<Transfer>,
    /// The relay in progress, and the length of its latest piece.
    relay: Option<(u32, u32, Option<usize>)>,
    rounds: usize,
    /// The round at the schedule's cursor has been played.
    is_past: bool,
}

impl Player {
    fn at(&mut self, span: Span) -> &mut [u64] {
        &mut self.memory[span.place as usize][span.start..][..span.len]
    }

    /// Stops the schedule at every round, so that each is found again. Its transfers become the open ones.
    fn next_round(&mut self) -> Option<Round<'static>> {
        let mut next = None;
        self.schedule.resume(|_, &round| {
            if core::mem::take(&mut self.is_past) {
                return true;
            }
            next = Some(match round {
                Round::Transfers(transfers) => {
                    self.open = transfers.to_vec();
                    Round::Transfers(&[])
                }
                Round::Multicast => Round::Multicast,
                Round::Relay { from, to } => Round::Relay { from, to },
                Round::Copy { from, into } => Round::Copy { from, into },
                Round::Combine { from, into, from_is_left } => {
                    Round::Combine { from, into, from_is_left }
                }
            });
            false
        });
        self.is_past = next.is_some();
        next
    }

    /// Runs local rounds until there are transfers. Returns whether the schedule goes on.
    fn advance(&mut self) -> bool {
        let scratch = self.schedule.shape.scratch;
        while self.open.is_empty() {
            let round = match self.relay.take() {
                Some((from, to, Some(len))) => {
                    self.open = vec![send(to as usize, Span::scratch(0, len))];
                    self.relay = (len == scratch).then_some((from, to, None));
                    continue;
                }
                Some((from, to, None)) => Some(Round::Relay { from, to }),
                None => self.next_round(),
            };
            match round {
                None => return false,
                Some(Round::Multicast) => unreachable!("these ranks have no multicast"),
                Some(Round::Transfers(_)) => self.rounds += 1,
                Some(Round::Relay { from, to }) => {
                    self.open = vec![receive(from as usize, Span::scratch(0, scratch))];
                    self.relay = Some((from, to, None));
                }
                Some(Round::Copy { from, into }) => self.local(from, into, |from, _| from),
                Some(Round::Combine { from, into, from_is_left: true }) => {
                    self.local(from, into, mix)
                }
                Some(Round::Combine { from, into, .. }) => self.local(from, into, |a, b| mix(b, a)),
            }
        }
        true
    }

    fn local(&mut self, from: Span, into: Span, rule: fn(u64, u64) -> u64) {
        assert!(from.len == into.len && into.place != Place::Input && !overlap(from, into));
        let from = self.at(from).to_vec();
        self.at(into).iter_mut().zip(from).for_each(|(into, from)| *into = rule(from, *into));
    }
}

fn overlap(a: Span, b: Span) -> bool {
    a.place == b.place && a.start.max(b.start) < (a.start + a.len).min(b.start + b.len)
}

/// One rank's part: its shape, with `input` and `output` for the buffers' contents.
pub(super) struct Part {
    pub(super) shape: Shape<'static>,
    pub(super) input: Vec<u64>,
    pub(super) output: Vec<u64>,
}

/// Returns every rank's output, and the most rounds that any took.
pub(super) fn play(algorithm: Algorithm, parts: Vec<Part>) -> (Vec<Vec<u64>>, usize) {
    let few_peers = parts[0].shape.few_peers;
    let player = |Part { shape, input, output }| Player {
        memory: [input, output, vec![u64::MAX; shape.scratch]],
        schedule: Schedule::new(|_| algorithm, shape, &[]),
        open: Vec::new(),
        relay: None,
        rounds: 0,
        is_past: false,
    };
    let mut players: Vec<_> = parts.into_iter().map(player).collect();
    let mut edges = BTreeSet::new();
    while players.iter_mut().map(Player::advance).filter(|&running| running).count() > 0 {
        let mut moved = false;
        for from in 0..players.len() {
            for outgoing in
                players[from].open.clone().into_iter().filter(|t| t.direction == Direction::Send)
            {
                let to = outgoing.peer as usize;
                let is_receive = |t: &Transfer| t.direction != Direction::Send;
                assert!(
                    !players[from]
                        .open
                        .iter()
                        .any(|t| is_receive(t) && overlap(t.span, outgoing.span))
                );
                let Some(at) =
                    players[to].open.iter().position(|t| is_receive(t) && t.peer as usize == from)
                else {
                    continue;
                };
                let mut room = players[to].open.remove(at).span;
                if let Some((_, _, len)) = &mut players[to].relay {
                    (*len, room) = (Some(outgoing.span.len), room.part(0..outgoing.span.len));
                }
                assert_ne!(room.place, Place::Input);
                let data = players[from].at(outgoing.span).to_vec();
                players[to].at(room).copy_from_slice(&data);
                let sent = players[from].open.iter().position(|&t| t == outgoing).unwrap();
                players[from].open.remove(sent);
                edges.insert((from.min(to), from.max(to)));
                moved = true;
            }
        }
        assert!(moved, "deadlock");
    }
    assert!(edges.len() + 1 >= players.len(), "some ranks never meet, so could disagree unnoticed");
    assert!(!few_peers || edges.iter().all(|&(low, high)| low == high & (high - 1)), "{edges:?}");
    let rounds = players.iter().map(|player| player.rounds).max().unwrap();
    (players.into_iter().map(|Player { memory: [_, output, _], .. }| output).collect(), rounds)
}
