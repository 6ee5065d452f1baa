//! Views. `../generate/views.py` says how one is written in the script.

use std::array::from_fn;

use convoke::{Comm, Element, Operation, Rank, Result, Tag, View, ViewMut, join};

use crate::groups::Slots;
use crate::step::{Step, typed};

const TAG: Tag = Tag(0);

pub(crate) fn run(step: &mut Step<'_>, slots: &mut Slots<'_, '_>) -> Option<Result<()>> {
    let comm = slots.comm(step.number("on"));
    typed!(dispatch(step, comm), "u8" u8, "i32" i32, "f64" f64)
}

fn dispatch<T: Element>(step: &mut Step<'_>, comm: &Comm<'_>) -> Option<Result<()>> {
    step.with_buffers::<T>(|step, input, output| {
        match (step.call, step.numbers::<usize>("out_shape").len()) {
            ("swap_columns", _) => Some(swap_columns(step, comm, output)),
            (_, 1) => transfer::<T, 1>(step, comm, input, output),
            (_, 2) => transfer::<T, 2>(step, comm, input, output),
            _ => transfer::<T, 3>(step, comm, input, output),
        }
    })
}

/// Of a `View` or `ViewMut`, the part that the step's view number `$index` under `$key` describes.
macro_rules! part {
    ($whole:expr, $step:ident, $key:literal, $index:expr) => {{
        let views: Vec<usize> = $step.numbers($key);
        let view = &views[$index * (3 * D + 1)..];
        let block = $whole.block(from_fn::<_, D, _>(|axis| view[axis]..view[D + axis]));
        let part = block.step_by(from_fn(|axis| view[2 * D + axis]));
        if view[3 * D] == 1 { part.transposed() } else { part }
    }};
}

fn transfer<T: Element, const D: usize>(
    step: &mut Step<'_>,
    comm: &Comm<'_>,
    input: &[T],
    output: &mut [T],
) -> Option<Result<()>> {
    if step.call == "exchange_views" {
        return Some(exchange::<T, D>(step, comm, input, output));
    }
    let source = View::new(input, step.array("in_shape"));
    let target = ViewMut::new(output, step.array("out_shape"));
    let source = |rank: Rank| part!(source, step, "in_view", rank.index());
    let target = |rank: Rank| part!(target, step, "out_view", rank.index());
    Some(match step.call {
        "scatter_views" => comm.scatter_views(step.rank("root"), &source, target(Rank(0))).wait(),
        "gather_views" => comm.gather_views(step.rank("root"), source(Rank(0)), &target).wait(),
        _ => return None,
    })
}

/// A side with no view is a plain slice.
fn exchange<T: Element, const D: usize>(
    step: &mut Step<'_>,
    comm: &Comm<'_>,
    input: &[T],
    output: &mut [T],
) -> Result<()> {
    let (to, from) = (step.rank("to"), step.rank("from"));
    let source = || part!(View::new(input, step.array("in_shape")), step, "in_view", 0);
    let ((), status) = if step.word("out_view").is_none() {
        join(comm.send_view(to, TAG, source()), comm.recv(from, TAG, output)).wait()?
    } else {
        let target = part!(ViewMut::new(output, step.array("out_shape")), step, "out_view", 0);
        let receive = comm.recv_view(from, TAG, target);
        match step.word("in_view") {
            Some(_) => join(comm.send_view(to, TAG, source()), receive).wait()?,
            None => join(comm.send(to, TAG, input), receive).wait()?,
        }
    };
    step.answer_status(status);
    Ok(())
}

/// One column of a matrix leaves, and another of the same matrix arrives.
fn swap_columns<T: Element>(step: &mut Step<'_>, comm: &Comm<'_>, data: &mut [T]) -> Result<()> {
    let matrix = ViewMut::new(data, step.array("out_shape"));
    let [leaving, arriving] = step.array("columns").map(|column| matrix.column(column));
    let send = comm.send_view(step.rank("to"), TAG, leaving);
    let ((), status) = join(send, comm.recv_view(step.rank("from"), TAG, arriving)).wait()?;
    step.answer_status(status);
    Ok(())
}
