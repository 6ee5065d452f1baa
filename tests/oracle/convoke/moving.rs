//! Collectives that only move data.

use convoke::{Comm, Element, Operation, Result};

use crate::groups::Slots;
use crate::step::{Step, typed};

pub(crate) fn run(step: &mut Step<'_>, slots: &mut Slots<'_, '_>) -> Option<Result<()>> {
    let comm = slots.comm(step.number("on"));
    match step.call {
        "barrier" => Some(comm.barrier().wait()),
        call if call.ends_with("_at") => typed!(placed(step, comm)),
        _ => typed!(collective(step, comm)),
    }
}

fn collective<T: Element>(step: &mut Step<'_>, comm: &Comm<'_>) -> Option<Result<()>> {
    step.with_buffers::<T>(|step, input, output| {
        let (counts, incoming) = (step.numbers("counts"), step.numbers("incoming"));
        let (root, ranks) = (|| step.rank("root"), step.ranks("ranks"));
        let collective = match step.call {
            "broadcast" => comm.broadcast(root(), output),
            "multicast" => comm.multicast(root(), &ranks, output),
            "scatter" => comm.scatter(root(), input, output),
            "scatter_in_place" => comm.scatter_in_place(root(), output),
            "scatterv" => comm.scatterv(root(), input, &counts, output),
            "gather" => comm.gather(root(), input, output),
            "gather_in_place" => comm.gather_in_place(root(), output),
            "gatherv" => comm.gatherv(root(), input, output, &counts),
            "allgather" => comm.allgather(input, output),
            "allgather_in_place" => comm.allgather_in_place(output),
            "allgatherv" => comm.allgatherv(input, output, &counts),
            "allgatherv_in_place" => comm.allgatherv_in_place(output, &counts),
            "alltoall" => comm.alltoall(input, output),
            "alltoall_in_place" => comm.alltoall_in_place(output),
            "alltoallv" => comm.alltoallv(input, &counts, output, &incoming),
            _ => return None,
        };
        Some(collective.wait())
    })
}

fn placed<T: Element>(step: &mut Step<'_>, comm: &Comm<'_>) -> Option<Result<()>> {
    step.with_buffers::<T>(|step, input, output| {
        let ranges = |starts, counts| -> Vec<_> {
            let pairs =
                step.numbers::<usize>(starts).into_iter().zip(step.numbers::<usize>(counts));
            pairs.map(|(start, count)| start..start + count).collect()
        };
        let (blocks, incoming) = (ranges("starts", "counts"), ranges("places", "incoming"));
        let collective = match step.call {
            "scatterv_at" => comm.scatterv_at(step.rank("root"), input, &blocks, output),
            "gatherv_at" => comm.gatherv_at(step.rank("root"), input, output, &blocks),
            "allgatherv_at" => comm.allgatherv_at(input, output, &blocks),
            "allgatherv_in_place_at" => comm.allgatherv_in_place_at(output, &blocks),
            "alltoallv_at" => comm.alltoallv_at(input, &blocks, output, &incoming),
            _ => return None,
        };
        Some(collective.wait())
    })
}
