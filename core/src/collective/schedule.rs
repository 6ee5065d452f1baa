//! An algorithm as a small value that goes through rounds.
//!
//! An algorithm is written as in a textbook: a function that goes through its steps and tells a
//! [`Plan`] of each, which has it carried out on the spot. At a round that must wait, the plan ignores
//! the rest. A [`Schedule`] keeps only a cursor, and to go on it calls the function again, with a plan
//! that ignores what is past. Plain loops are therefore for a logarithmic number of steps; longer ones
//! use [`Plan::each`], which jumps to the cursor.

use core::ops::Range;

use super::shape::{Shape, Span};
use crate::vocabulary::linking::RELAYS;

/// The most transfers that run at once.
pub(crate) const WIDTH: usize = 8;
/// One more than the deepest nesting of [`Plan::each`].
const DEPTH: usize = 4;

type Transfers = heapless::Vec<Transfer, WIDTH>;

pub(crate) type Algorithm = fn(&mut Plan<'_>, &Shape<'_>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Send,
    /// `origin` is whose data it is, which an error names.
    Receive {
        origin: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Transfer {
    pub(crate) direction: Direction,
    pub(crate) peer: u32,
    pub(crate) span: Span,
}

pub(crate) fn send(peer: usize, span: Span) -> Transfer {
    Transfer { direction: Direction::Send, peer: peer as u32, span }
}

pub(crate) fn receive(peer: usize, span: Span) -> Transfer {
    Transfer { direction: Direction::Receive { origin: peer as u32 }, peer: peer as u32, span }
}

/// A round begins when the one before it is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Round<'a> {
    /// All at once.
    Transfers(&'a [Transfer]),
    /// Broadcasts the output by sending it once. If that gets through, no later round is needed.
    Multicast,
    /// Passes on messages through the scratch, up to and including one that does not fill it.
    Relay {
        from: u32,
        to: u32,
    },
    Copy {
        from: Span,
        into: Span,
    },
    /// `into` becomes `from ⊕ into` if `from_is_left`, else `into ⊕ from`.
    Combine {
        from: Span,
        into: Span,
        from_is_left: bool,
    },
}

/// At one depth: how many rounds and loops are past, and the turn of the loop that is next.
#[derive(Clone, Copy, Debug, Default)]
struct Position {
    past: u32,
    turn: usize,
}

pub(crate) struct Schedule<'c, 'a> {
    algorithm: Algorithm,
    leaders: &'c [u32],
    pub(crate) shape: Shape<'a>,
    cursor: [Position; DEPTH],
}

impl<'c, 'a> Schedule<'c, 'a> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn new(
        choose: impl FnOnce(&Shape<'_>) -> Algorithm,
        shape: Shape<'a>,
        leaders: &'c [u32],
    ) -> Self {
        let algorithm = shape.led_by(leaders, choose);
        Self { algorithm, leaders, shape, cursor: Default::default() }
    }

    /// A copy that goes on from the same round, but finds the data by `shape`.
    pub(super) fn reshaped<'s>(&self, shape: Shape<'s>) -> Schedule<'c, 's> {
        Schedule { algorithm: self.algorithm, leaders: self.leaders, shape, cursor: self.cursor }
    }

    /// Goes on from where a [`reshaped`](Self::reshaped) copy has got to.
    pub(super) fn catch_up(&mut self, copy: &Schedule<'_, '_>) {
        self.cursor = copy.cursor;
    }

    /// Gives `perform` one round after another, for as long as it says that they are complete, and
    /// returns whether that was all. The next call begins with the one that was not.
    #[inline]
    pub(crate) fn resume(
        &mut self,
        mut perform: impl FnMut(&Shape<'_>, &Round<'_>) -> bool,
    ) -> bool {
        let Self { algorithm, leaders, shape, cursor } = self;
        let perform = &mut |round: &Round<'_>| perform(shape, round);
        let mut plan = Plan { cursor, perform, depth: 0, seen: 0, is_stopped: false };
        shape.led_by(leaders, |shape| algorithm(&mut plan, shape));
        !plan.is_stopped
    }
}

pub(crate) struct Plan<'a> {
    cursor: &'a mut [Position; DEPTH],
    perform: &'a mut dyn FnMut(&Round<'_>) -> bool,
    depth: usize,
    /// The rounds and loops that this call has gone by, at this depth.
    seen: u32,
    is_stopped: bool,
}

impl Plan<'_> {
    /// Goes by a round or a loop, and returns whether it is the one at the cursor.
    fn is_next(&mut self) -> bool {
        self.seen += 1;
        !self.is_stopped && self.seen > self.cursor[self.depth].past
    }

    fn perform(&mut self, round: &Round<'_>) {
        self.is_stopped = !(self.perform)(round);
        self.cursor[self.depth].past += u32::from(!self.is_stopped);
    }

    fn round(&mut self, round: &Round<'_>) {
        if self.is_next() {
            self.perform(round);
        }
    }

    /// `for turn in 0..turns { body(turn) }`
    #[inline]
    pub(crate) fn each(&mut self, turns: usize, body: &dyn Fn(&mut Self, usize)) {
        if !self.is_next() {
            return;
        }
        let (depth, seen) = (self.depth, self.seen);
        while self.cursor[depth].turn < turns {
            (self.depth, self.seen) = (depth + 1, 0);
            body(self, self.cursor[depth].turn);
            (self.depth, self.seen) = (depth, seen);
            if self.is_stopped {
                return;
            }
            self.cursor[depth + 1] = Position::default();
            self.cursor[depth].turn += 1;
        }
        self.cursor[depth] = Position { past: seen, turn: 0 };
    }

    /// Goes through `0..len` in pieces of at most `segment`; once if there is nothing.
    #[inline]
    pub(crate) fn segments(
        &mut self,
        len: usize,
        segment: usize,
        body: &dyn Fn(&mut Self, Range<usize>),
    ) {
        self.each(len.div_ceil(segment).max(1), &|plan, turn| {
            body(plan, turn * segment..len.min((turn + 1) * segment));
        });
    }

    /// Runs an algorithm of some of the ranks, who know each other by their places: `rank(place)`.
    pub(crate) fn among(&mut self, rank: &dyn Fn(usize) -> usize, body: &dyn Fn(&mut Plan<'_>)) {
        let translate = |&Transfer { direction, peer, span }: &Transfer| match direction {
            Direction::Send => send(rank(peer as usize), span),
            Direction::Receive { .. } => receive(rank(peer as usize), span),
        };
        let perform = &mut |round: &Round<'_>| match round {
            Round::Transfers(transfers) => {
                let transfers: Transfers = transfers.iter().map(translate).collect();
                (self.perform)(&Round::Transfers(&transfers))
            }
            _ => (self.perform)(round),
        };
        let mut plan = Plan { cursor: self.cursor, perform, ..*self };
        body(&mut plan);
        (self.seen, self.is_stopped) = (plan.seen, plan.is_stopped);
    }

    /// At most [`WIDTH`] transfers at once.
    #[inline]
    pub(crate) fn together(&mut self, transfers: impl IntoIterator<Item = Transfer>) {
        if self.is_next() {
            let mut list = Transfers::new();
            transfers.into_iter().for_each(|transfer| list.extend([transfer]));
            self.perform(&Round::Transfers(&list));
        }
    }

    #[inline]
    pub(crate) fn send(&mut self, to: usize, span: Span) {
        self.round(&Round::Transfers(&[send(to, span)]));
    }

    #[inline]
    pub(crate) fn receive(&mut self, from: usize, span: Span) {
        self.round(&Round::Transfers(&[receive(from, span)]));
    }

    #[inline]
    pub(crate) fn exchange(&mut self, to: usize, outgoing: Span, from: usize, incoming: Span) {
        self.round(&Round::Transfers(&[receive(from, incoming), send(to, outgoing)]));
    }

    pub(crate) fn multicast(&mut self) {
        self.round(&Round::Multicast);
    }

    pub(crate) fn relay(&mut self, from: usize, to: usize) {
        RELAYS.link();
        self.round(&Round::Relay { from: from as u32, to: to as u32 });
    }

    #[inline]
    pub(crate) fn copy(&mut self, from: Span, into: Span) {
        if from != into && from.len > 0 {
            self.round(&Round::Copy { from, into });
        }
    }

    #[inline]
    pub(crate) fn combine(&mut self, from: Span, into: Span, from_is_left: bool) {
        if from.len > 0 {
            self.round(&Round::Combine { from, into, from_is_left });
        }
    }
}
