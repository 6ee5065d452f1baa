//! One-sided communication.

use convoke::shared::Window;
use convoke::{Element, Operation, Operator, Result, Sum};

use crate::groups::Slots;
use crate::operands::operands;
use crate::step::Step;

/// An open window of any element type, which runs the steps that name it.
pub(crate) type AnyWindow<'w> = Box<dyn FnMut(&mut Step<'_>) -> Option<Result<()>> + 'w>;

/// The calls that not every element type has. They are given `in`, and what has been fetched so far.
type Arithmetic<T> = fn(&Step<'_>, &Window<'_, T>, &[T], &mut Vec<T>) -> Option<Result<()>>;

pub(crate) fn run(step: &mut Step<'_>, slots: &mut Slots<'_, '_>) -> Option<Result<()>> {
    let number = step.numbers("window").pop()?;
    if step.call != "open" {
        return slots.windows.get_mut(&number)?(step);
    }
    macro_rules! by {
        (Sum) => {
            by!(add, Sum)
        };
        ($operator:ident) => {
            by!(combine, $operator)
        };
        ($call:ident, $operator:ident) => {
            |step, window, input, fetched| $call(step, window, input, fetched, $operator)
        };
    }
    macro_rules! with {
        ($type:ty: $($operator:ident)*) => {
            Some(open::<$type>(step, slots, &[$((stringify!($operator), by!($operator))),*]))
        };
    }
    operands!(step, with)
}

fn open<T: Element>(
    step: &Step<'_>,
    slots: &mut Slots<'_, '_>,
    operators: &[(&'static str, Arithmetic<T>)],
) -> Result<()> {
    let mut window = Some(slots.lend(step.number("on")).window::<T>(step.number("len")).wait()?);
    let (operators, mut fetched) = (operators.to_vec(), Vec::new());
    let run = move |step: &mut Step<'_>| {
        step.with_buffers::<T>(|step, input, output| match (step.call, step.word("operator")) {
            ("close", _) => Some(window.take()?.close().wait()),
            ("collect", _) => {
                output.copy_from_slice(&std::mem::take(&mut fetched));
                Some(Ok(()))
            }
            (_, Some(operator)) => {
                let (_, arithmetic) = operators.iter().find(|(name, _)| *name == operator)?;
                arithmetic(step, window.as_ref()?, input, &mut fetched)
            }
            (_, None) => synchronise(step, window.as_ref()?)
                .or_else(|| access(step, window.as_ref()?, input, &mut fetched)),
        })
    };
    slots.windows.insert(step.number("window"), Box::new(run));
    Ok(())
}

fn synchronise<T: Element>(step: &Step<'_>, window: &Window<'_, T>) -> Option<Result<()>> {
    Some(match step.call {
        "fence" => window.fence().wait(),
        "lock" => window.lock(step.rank("target")).wait(),
        "lock_shared" => window.lock_shared(step.rank("target")).wait(),
        "unlock" => window.unlock(step.rank("target")).wait(),
        "flush" => window.flush(step.rank("target")).wait(),
        "flush_all" => window.flush_all().wait(),
        _ => return None,
    })
}

fn access<T: Element>(
    step: &Step<'_>,
    window: &Window<'_, T>,
    input: &[T],
    fetched: &mut Vec<T>,
) -> Option<Result<()>> {
    let (target, at) = (step.rank("target"), step.number("at"));
    let fetching = match step.call {
        "put" => return Some(window.put(target, at, input).wait()),
        "get" => {
            let start = fetched.len();
            fetched.resize(start + step.number::<usize>("count"), bytemuck::Zeroable::zeroed());
            return Some(window.get(target, at, &mut fetched[start..]).wait());
        }
        "swap" => window.swap(target, at, input[0]),
        "compare_and_swap" => window.compare_and_swap(target, at, input[0], input[1]),
        _ => return None,
    };
    Some(fetching.wait().map(|before| fetched.push(before)))
}

fn combine<T: Element>(
    step: &Step<'_>,
    window: &Window<'_, T>,
    input: &[T],
    fetched: &mut Vec<T>,
    operator: impl Operator<T>,
) -> Option<Result<()>> {
    let (target, at) = (step.rank("target"), step.number("at"));
    Some(match step.call {
        "accumulate" => window.accumulate(target, at, input, operator).wait(),
        "fetch_and_combine" => {
            let fetching = window.fetch_and_combine(target, at, input[0], operator);
            fetching.wait().map(|before| fetched.push(before))
        }
        _ => return None,
    })
}

fn add<T: Element>(
    step: &Step<'_>,
    window: &Window<'_, T>,
    input: &[T],
    fetched: &mut Vec<T>,
    sum: Sum,
) -> Option<Result<()>>
where
    Sum: Operator<T>,
{
    if step.call != "fetch_and_add" {
        return combine(step, window, input, fetched, sum);
    }
    let fetching = window.fetch_and_add(step.rank("target"), step.number("at"), input[0]);
    Some(fetching.wait().map(|before| fetched.push(before)))
}
