//! Puts, gets and accumulates. Each is over in the real library before its call returns, so that runs repeat. To the
//! program and to the proxy it lasts until it is flushed.

use std::ops::Range;

use convoke_runtime::check_protocol::{Action, Effect, Footprint, OneSided, overlap};

use super::buffers::{self, Use};
use super::epochs::{OnWindow, Unflushed};
use super::proxy::{ask, report_fault};
use super::requests::{self, Active, Kind};
use super::{Call, Model, memory};
use crate::abi::{NO_OP, SUCCESS};
use crate::datatype::{Data, Datatype};
use crate::error::Result;
use crate::handle::Object;
use crate::status::Outcome;

pub(super) fn model(name: &str) -> Option<Model> {
    let plain = ["Put", "Get", "Accumulate", "Get_accumulate", "Fetch_and_op", "Compare_and_swap"];
    let with_requests = ["Rput", "Rget", "Raccumulate", "Rget_accumulate"];
    (plain.contains(&name) || with_requests.contains(&name)).then_some(access)
}

/// The name of the argument that has the type of the `origin`, the `result` or the `target`.
fn type_of<'a>(call: &Call<'_>, own: &'a str) -> &'a str {
    if call.find(own).is_some() { own } else { "datatype" }
}

/// The origin's buffers: those that it reads, and those that it writes.
fn origin_buffers(call: &Call<'_>, is_get: bool) -> Result<[Vec<Data>; 2]> {
    let [mut read, mut written] = [Vec::new(), Vec::new()];
    if call.find("op").is_none() || call.handle("op") != NO_OP {
        let origin =
            call.data(["origin_addr", "origin_count", type_of(call, "origin_datatype")])?;
        if is_get { &mut written } else { &mut read }.push(origin);
    }
    if call.find("compare_addr").is_some() {
        read.push(call.data(["compare_addr", "count", "datatype"])?);
    }
    if call.find("result_addr").is_some() {
        written.push(call.data([
            "result_addr",
            "result_count",
            type_of(call, "result_datatype"),
        ])?);
    }
    // Programs commonly fetch into the value that they compare with, and MPIs let them.
    if call.name == "Compare_and_swap" {
        read.retain(|data| overlap(&buffers::ranges([data]), &buffers::ranges(&written)).is_none());
    }
    Ok([read, written])
}

fn phase(ranges: &[Range<usize>], basic: &Datatype) -> Option<usize> {
    let size = Some(basic.size()).filter(|size| size.cast_signed() == basic.extent())?;
    let first = ranges.first()?.start.checked_rem(size)?;
    ranges.iter().all(|range| range.start % size == first).then_some(first)
}

/// What a call that has succeeded does at its `target`.
fn at_target(on: &OnWindow<'_>, target: u32, is_get: bool) -> Result<(Footprint, Effect)> {
    let call = on.call;
    let (count, datatype) =
        (call.find("target_count").unwrap_or(1), type_of(call, "target_datatype"));
    let offset =
        call.word("target_disp").wrapping_mul(on.window.unit(call.int("target_rank") as usize));
    let data = match count {
        0 => None,
        _ => Some(Data::unchecked(
            offset.cast_unsigned(),
            count.cast_unsigned(),
            call.object(datatype)?,
        )),
    };
    let (op, fetches) =
        (call.find("op").map(|_| call.handle("op")), call.find("result_addr").is_some());
    let basic = data.as_ref().and_then(|data| Datatype::find(data.datatype.base?).ok());
    let ranges = buffers::ranges(&data);
    let phase = basic.as_ref().and_then(|basic| phase(&ranges, basic));
    let basic = basic.map_or(0, |basic| basic.signature.summary.short_hash());
    let effect = Effect {
        writes: !is_get && op != Some(NO_OP),
        ends_locally: is_get || fetches,
        atomic: (op.is_some() || fetches).then_some(basic),
        phase,
    };
    Ok((Footprint { window: on.context, owner: target, ranges }, effect))
}

fn access(call: &Call<'_>) -> Result<()> {
    let (on, number) = (OnWindow::of(call)?, requests::number());
    let has_request = call.find("request").is_some();
    match on.target("target_rank") {
        Some(target) => {
            if has_request && !on.epochs(|epochs| epochs.locks.contains_key(&target)) {
                report_fault(call, "an access with a request needs a lock of its target");
            }
            perform(&on, number, target)?;
        }
        None => _ = call.real(),
    }
    if !has_request || call.code() != SUCCESS {
        return Ok(());
    }
    let (outcome, window) = (requests::finish_real(requests::place(call)?.get()), on.context);
    let finish = move |call: &str, _| -> Outcome {
        ask(call, Action::Window(window, OneSided::Finish(number)));
        outcome
    };
    requests::give(call, None, Active::new((number, Kind::Local), finish))
}

fn perform(on: &OnWindow<'_>, number: u32, target: u32) -> Result<()> {
    let (call, is_get) = (on.call, matches!(on.call.name, "Get" | "Rget"));
    let [read, written] = origin_buffers(call, is_get)?;
    buffers::claim(call, &read, &written);
    let fetches = call.find("result_addr").is_some();
    if fetches {
        on.ask(OneSided::TakeTurn { target });
    }
    if call.real() {
        on.window.flush_all()?;
        let mut touches = vec![at_target(on, target, is_get)?];
        for (parts, usage) in [(&read, Use::Read), (&written, Use::Written)] {
            parts.iter().for_each(|data| buffers::watch(call, number, data, usage));
            let effect = Effect {
                writes: usage == Use::Written,
                ends_locally: true,
                atomic: None,
                phase: None,
            };
            let own = memory::within_windows(&buffers::ranges(parts));
            touches.extend(own.into_iter().map(|footprint| (footprint, effect)));
        }
        on.epochs(|it| it.unflushed.push(Unflushed { number, target, call: call.to_string() }));
        on.ask(OneSided::Access { number, target, touches });
    }
    if fetches {
        on.ask(OneSided::EndTurn { target });
    }
    Ok(())
}
