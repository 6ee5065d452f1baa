//! Grids.

use convoke::{Comm, Element, Grid, Operation, Result, Shift, Tag, balanced_dimensions};

use crate::groups::{Made, Slots};
use crate::step::{Step, typed};

/// The script gives the number of dimensions, which in Convoke is part of a type.
pub(crate) enum AnyGrid<'e> {
    Zero(Grid<'e, 0>),
    One(Grid<'e, 1>),
    Two(Grid<'e, 2>),
    Three(Grid<'e, 3>),
    Four(Grid<'e, 4>),
}

/// Evaluates `$body` with `$grid` as whichever grid it is.
macro_rules! with_grid {
    ($grid:ident => $body:expr) => {
        match $grid {
            AnyGrid::Zero($grid) => $body,
            AnyGrid::One($grid) => $body,
            AnyGrid::Two($grid) => $body,
            AnyGrid::Three($grid) => $body,
            AnyGrid::Four($grid) => $body,
        }
    };
}

/// Waits for a grid of as many dimensions as the step has numbers under `$key`.
macro_rules! make {
    ($step:ident, $key:literal, $gridding:expr) => {
        match $step.numbers::<usize>($key).len() {
            0 => $gridding.wait().map(AnyGrid::Zero),
            1 => $gridding.wait().map(AnyGrid::One),
            2 => $gridding.wait().map(AnyGrid::Two),
            3 => $gridding.wait().map(AnyGrid::Three),
            _ => $gridding.wait().map(AnyGrid::Four),
        }
    };
}

impl<'e> AnyGrid<'e> {
    pub(crate) fn comm(&self) -> &Comm<'e> {
        let grid = self;
        with_grid!(grid => grid)
    }
}

pub(crate) fn run(step: &mut Step<'_>, slots: &mut Slots<'_, '_>) -> Option<Result<()>> {
    let on = step.number("on");
    let made = match step.call {
        "balanced_dimensions" => {
            let balance = [balance::<1>, balance::<2>, balance::<3>, balance::<4>, balance::<5>];
            balance[step.numbers::<usize>("dimensions").len() - 1](step);
            return Some(Ok(()));
        }
        "grid" => make!(step, "dimensions", {
            let periodic = step.array("periodic").map(|flag: u8| flag == 1);
            slots.comm(on).grid(step.array("dimensions"), periodic)
        }),
        "sub_grid" => {
            let grid = slots.grid(on)?;
            with_grid!(grid => make!(step, "kept", grid.sub_grid(step.array("kept"))))
        }
        _ => {
            let grid = slots.grid(on)?;
            return with_grid!(grid => query(step, grid)).or_else(|| typed!(exchange(step, grid)));
        }
    };
    Some(made.map(|grid| slots.keep(step, Made::Grid(grid))))
}

fn balance<const D: usize>(step: &mut Step<'_>) {
    match balanced_dimensions::<D>(step.number("cells"), step.array("dimensions")) {
        Ok(dimensions) => step.answer(dimensions),
        Err(_) => step.answers.push(-1),
    }
}

fn query<const D: usize>(step: &mut Step<'_>, grid: &Grid<'_, D>) -> Option<Result<()>> {
    match step.call {
        "coordinates" => {
            step.answer(grid.dimensions());
            step.answer(grid.periodic().map(usize::from));
            step.answer(grid.coordinates());
            step.answer(grid.ranks().flat_map(|rank| grid.coordinates_of(rank)));
        }
        "rank_at" => step.answer_rank(grid.rank_at(step.array("coordinates"))),
        "shift" => _ = shift(step, grid),
        _ => return None,
    }
    Some(Ok(()))
}

fn shift<const D: usize>(step: &mut Step<'_>, grid: &Grid<'_, D>) -> Shift {
    let shift = grid.shift(step.number("dimension"), step.number("step"));
    step.answer_rank(shift.from);
    step.answer_rank(shift.to);
    shift
}

fn exchange<T: Element>(step: &mut Step<'_>, grid: &AnyGrid<'_>) -> Option<Result<()>> {
    let (comm, tag) = (grid.comm(), Tag(0));
    step.with_buffers::<T>(|step, input, output| {
        Some(match step.call {
            "sendrecv" | "sendrecv_replace" => {
                let Shift { from, to } = with_grid!(grid => shift(step, grid));
                let status = match step.call {
                    "sendrecv" => comm.sendrecv(to, tag, input, from, tag, output).wait(),
                    _ => comm.sendrecv_replace(to, tag, from, tag, output).wait(),
                };
                status.map(|status| step.answer_status(status))
            }
            "neighbour_allgather" => {
                with_grid!(grid => grid.neighbour_allgather(input, output)).wait()
            }
            "neighbour_alltoall" => {
                with_grid!(grid => grid.neighbour_alltoall(input, output)).wait()
            }
            _ => return None,
        })
    })
}
