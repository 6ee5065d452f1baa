//! Collectives that only move data.

use convoke::{Comm, Element, Operation, Result};

use crate::groups::Slots;
use crate::step::{Step, typed};

pub(crate) fn run(step: &mut Step<'_>, slots: &mut Slots<'_, '_>) -> Option<Result<()>> {
    let comm = slots.comm(step.number("on"));
    match step.call {
        "barrier" => Some(comm.barrier().wait()),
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
