//! An algorithm as a small value that yields rounds.
//!
//! An algorithm is written as in a textbook: a function that goes through its steps and tells a
//! [`Plan`] of each. A [`Schedule`] keeps only a cursor, and to find the next round it calls the
//! function again, with a plan that ignores all rounds but that one. Plain loops are therefore for
//! a logarithmic number of steps; longer ones use [`Plan::each`], which jumps to the cursor.

use core::ops::Range;

use super::shape::{Shape, Span};

/// The most transfers that run at once.
pub(crate) const WIDTH: usize = 8;
/// One more than the deepest nesting of [`Plan::each`].
const DEPTH: usize = 4;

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
pub(crate) enum Round {
    /// The schedule's `transfers`, all at once.
    Transfers,
    /// Broadcasts the output by sending it once. If that gets through, no later round is needed.
    Cast,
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
    is_over: bool,
    pub(crate) transfers: heapless::Vec<Transfer, WIDTH>,
}

impl<'c, 'a> Schedule<'c, 'a> {
    #[inline]
    pub(crate) fn new(
        choose: impl FnOnce(&Shape<'_>) -> Algorithm,
        shape: Shape<'a>,
        leaders: &'c [u32],
    ) -> Self {
        let algorithm = shape.led_by(leaders, choose);
        Self {
            algorithm,
            leaders,
            shape,
            cursor: Default::default(),
            is_over: false,
            transfers: heapless::Vec::new(),
        }
    }
}

impl Iterator for Schedule<'_, '_> {
    type Item = Round;

    #[inline]
    fn next(&mut self) -> Option<Round> {
        if self.is_over {
            return None;
        }
        self.transfers.clear();
        let (cursor, transfers) = (&mut self.cursor, &mut self.transfers);
        let mut plan = Plan { cursor, transfers, depth: 0, seen: 0, found: None, has_more: false };
        self.shape.led_by(self.leaders, |shape| (self.algorithm)(&mut plan, shape));
        self.is_over = !plan.has_more;
        plan.found
    }
}

pub(crate) struct Plan<'a> {
    cursor: &'a mut [Position; DEPTH],
    transfers: &'a mut heapless::Vec<Transfer, WIDTH>,
    depth: usize,
    /// The rounds and loops that this call has gone by, at this depth.
    seen: u32,
    found: Option<Round>,
    /// There may be a round after the one found.
    has_more: bool,
}

impl Plan<'_> {
    /// Goes by a round or a loop, and returns whether it is the one at the cursor.
    fn is_next(&mut self) -> bool {
        self.seen += 1;
        self.has_more |= self.found.is_some();
        self.found.is_none() && self.seen > self.cursor[self.depth].past
    }

    fn round(&mut self, round: Round) -> bool {
        let is_next = self.is_next();
        if is_next {
            self.found = Some(round);
            self.cursor[self.depth].past += 1;
        }
        is_next
    }

    /// `for turn in 0..turns { body(turn) }`
    pub(crate) fn each(&mut self, turns: usize, body: &dyn Fn(&mut Self, usize)) {
        if !self.is_next() {
            return;
        }
        let (depth, seen) = (self.depth, self.seen);
        while self.cursor[depth].turn < turns {
            (self.depth, self.seen) = (depth + 1, 0);
            body(self, self.cursor[depth].turn);
            (self.depth, self.seen) = (depth, seen);
            if self.found.is_some() {
                self.has_more |= self.cursor[depth].turn + 1 < turns;
                return;
            }
            self.cursor[depth + 1] = Position::default();
            self.cursor[depth].turn += 1;
        }
        self.cursor[depth] = Position { past: seen, turn: 0 };
    }

    /// Goes through `0..len` in pieces of at most `segment`; once if there is nothing.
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
    pub(crate) fn among(&mut self, rank: &dyn Fn(usize) -> usize, body: &dyn Fn(&mut Self)) {
        if self.found.is_some() {
            self.has_more = true;
            return;
        }
        body(self);
        for Transfer { direction, peer, .. } in self.transfers.iter_mut() {
            *peer = rank(*peer as usize) as u32;
            if let Direction::Receive { origin } = direction {
                *origin = *peer;
            }
        }
    }

    /// At most [`WIDTH`] transfers at once.
    pub(crate) fn together(&mut self, transfers: impl IntoIterator<Item = Transfer>) {
        if self.round(Round::Transfers) {
            self.transfers.extend(transfers);
        }
    }

    pub(crate) fn send(&mut self, to: usize, span: Span) {
        self.together([send(to, span)]);
    }

    pub(crate) fn receive(&mut self, from: usize, span: Span) {
        self.together([receive(from, span)]);
    }

    pub(crate) fn exchange(&mut self, to: usize, outgoing: Span, from: usize, incoming: Span) {
        self.together([receive(from, incoming), send(to, outgoing)]);
    }

    pub(crate) fn cast(&mut self) {
        self.round(Round::Cast);
    }

    pub(crate) fn relay(&mut self, from: usize, to: usize) {
        self.round(Round::Relay { from: from as u32, to: to as u32 });
    }

    pub(crate) fn copy(&mut self, from: Span, into: Span) {
        if from != into && from.len > 0 {
            self.round(Round::Copy { from, into });
        }
    }

    pub(crate) fn combine(&mut self, from: Span, into: Span, from_is_left: bool) {
        if from.len > 0 {
            self.round(Round::Combine { from, into, from_is_left });
        }
    }
}

/// A partial result on its way through a reduction.
#[derive(Clone, Copy)]
pub(crate) struct Partial {
    pub(crate) me: usize,
    /// Where it is: in the input, until something has been combined with it.
    pub(crate) held: Span,
    /// Where it goes then.
    pub(crate) home: Span,
    /// The start of room in the scratch for a peer's part.
    pub(crate) spare: usize,
}

impl Partial {
    /// Combines `part` with the same part of `peer`'s, the lower rank's on the left, and meanwhile
    /// sends it `give` of ours. Only `part` is of use afterwards.
    pub(crate) fn absorb(
        &mut self,
        plan: &mut Plan<'_>,
        peer: usize,
        part: Range<usize>,
        give: Option<Range<usize>>,
    ) {
        let (held, home) = (self.held.part(part.clone()), self.home.part(part));
        let at_home = self.held == self.home;
        // The first part to come goes straight to its place, which saves a copy of the input.
        let incoming = if at_home { Span::scratch(self.spare, home.len) } else { home };
        let outgoing = give.map(|give| send(peer, self.held.part(give)));
        plan.together([receive(peer, incoming)].into_iter().chain(outgoing));
        match at_home {
            true => plan.combine(incoming, home, peer < self.me),
            false => plan.combine(held, home, self.me < peer),
        }
        self.held = self.home;
    }

    pub(crate) fn all(&self) -> Range<usize> {
        0..self.home.len
    }
}
