//! Making and dropping communicators, and translating ranks.

use std::collections::HashMap;

use convoke::{Comm, Operation, Result};

use crate::grids::AnyGrid;
use crate::step::Step;
use crate::windows::AnyWindow;

pub(crate) enum Made<'e> {
    Plain(Comm<'e>),
    Grid(AnyGrid<'e>),
}

/// The communicators and windows, by their numbers in the script.
pub(crate) struct Slots<'w, 'e> {
    /// The world, and those that have had a window.
    lent: HashMap<usize, &'w Comm<'e>>,
    made: HashMap<usize, Made<'e>>,
    pub(crate) windows: HashMap<usize, AnyWindow<'w>>,
}

impl<'w, 'e> Slots<'w, 'e> {
    pub(crate) fn new(world: &'w Comm<'e>) -> Self {
        Self { lent: HashMap::from([(0, world)]), made: HashMap::new(), windows: HashMap::new() }
    }

    pub(crate) fn comm(&self, slot: usize) -> &Comm<'e> {
        match self.made.get(&slot) {
            None => self.lent[&slot],
            Some(Made::Plain(comm)) => comm,
            Some(Made::Grid(grid)) => grid.comm(),
        }
    }

    /// A window borrows its communicator, so one that is kept between steps needs it never to be freed.
    pub(crate) fn lend(&mut self, slot: usize) -> &'w Comm<'e> {
        if let Some(Made::Plain(comm)) = self.made.remove(&slot) {
            self.lent.insert(slot, Box::leak(Box::new(comm)));
        }
        self.lent[&slot]
    }

    pub(crate) fn grid(&self, slot: usize) -> Option<&AnyGrid<'e>> {
        match self.made.get(&slot)? {
            Made::Plain(_) => None,
            Made::Grid(grid) => Some(grid),
        }
    }

    /// Puts a new communicator in its slot, and answers with this rank and the size.
    pub(crate) fn keep(&mut self, step: &mut Step<'_>, made: Made<'e>) {
        let slot = step.number("as");
        self.made.insert(slot, made);
        step.answer([self.comm(slot).rank().index(), self.comm(slot).size()]);
    }
}

pub(crate) fn run(step: &mut Step<'_>, slots: &mut Slots<'_, '_>) -> Option<Result<()>> {
    let comm = slots.comm(step.number("on"));
    let made = match step.call {
        "split" => comm.split(step.numbers("colour").pop(), step.number::<i32>("key")).wait(),
        "duplicate" => comm.duplicate().wait().map(Some),
        "subset" => comm.subset(&step.ranks("ranks")).wait(),
        "translate" => {
            let other = slots.comm(step.number("to"));
            comm.ranks().for_each(|rank| step.answer_rank(comm.translate(rank, other)));
            Ok(None)
        }
        "drop" => {
            slots.made.remove(&step.number("on"));
            Ok(None)
        }
        _ => return None,
    };
    Some(made.map(|made| made.into_iter().for_each(|comm| slots.keep(step, Made::Plain(comm)))))
}
