//! Partitioned requests. The message goes as one, when its last partition is ready.

use super::{Send, Type, receive, send};
use crate::abi::{ERR_ARG, ERR_REQUEST, ERR_TAG, Handle};
use crate::argument::{Address, Array, Out, Statuses};
use crate::comm::Comm;
use crate::comm::pairings::{Pairing, Side};
use crate::error::{Error, Result, ensure};
use crate::handle::Held;
use crate::info::Hints;
use crate::request::{self, Plan, Work, completion, with_table};

/// A send that has been started, and waits for its partitions.
pub(crate) struct Unready {
    is_ready: Vec<bool>,
    left: usize,
    send: Send,
}

pub(crate) fn psend_init(
    buffer: Address,
    partitions: usize,
    count: usize,
    datatype: Type,
    to: i32,
    tag: i32,
    comm: Held<Comm>,
    _: Hints,
    request: Out<Handle>,
) -> Result<()> {
    let plan = send(buffer, partitions.saturating_mul(count), datatype, to, tag, comm.clone())?;
    let pairing = Pairing::new(&comm, Side::Send, to, tag)?;
    let restart = move || match (partitions, plan.clone().private(pairing.tag())?) {
        (0, send) => send.work(),
        (left, send) => {
            Ok(Work::Unready(Box::new(Unready { is_ready: vec![false; left], left, send })))
        }
    };
    request::keep(comm, restart, request)
}

pub(crate) fn precv_init(
    buffer: Address,
    partitions: usize,
    count: usize,
    datatype: Type,
    from: i32,
    tag: i32,
    comm: Held<Comm>,
    _: Hints,
    request: Out<Handle>,
) -> Result<()> {
    let plan =
        receive(buffer, partitions.saturating_mul(count), datatype, from, tag, comm.clone())?;
    ensure!(
        plan.wanted.is_none_or(|it| it.from.is_some() && !it.any_tag),
        ERR_TAG,
        "a partitioned receive takes no wildcard"
    );
    let pairing = Pairing::new(&comm, Side::Receive, from, tag)?;
    request::keep(comm, move || plan.clone().private(pairing.tag())?.work(), request)
}

fn ready(partitions: impl IntoIterator<Item = i32>, request: Handle) -> Result<()> {
    let mut partitions = partitions.into_iter().peekable();
    if partitions.peek().is_none() {
        return Ok(());
    }
    with_table(|table| {
        let Work::Unready(unready) = &mut table.find(request)?.work else {
            return Err(Error::new(
                ERR_REQUEST,
                "the request is no partitioned send that waits for a partition",
            ));
        };
        for partition in partitions {
            let was_ready =
                unready.is_ready.get_mut(partition as usize).map(|it| std::mem::replace(it, true));
            ensure!(
                was_ready == Some(false),
                ERR_ARG,
                "partition {partition} is ready already, or there is none"
            );
            unready.left -= 1;
        }
        let work = (unready.left == 0).then(|| unready.send.clone().work()).transpose()?;
        work.map_or(Ok(()), |work| table.resume(request, work))
    })?;
    request::notify();
    Ok(())
}

pub(crate) fn pready(partition: i32, request: Handle) -> Result<()> {
    ready([partition], request)
}

pub(crate) fn pready_range(first: i32, last: i32, request: Handle) -> Result<()> {
    ready(first..=last, request)
}

pub(crate) fn pready_list(len: usize, partitions: Array<i32>, request: Handle) -> Result<()> {
    ready(partitions.read(len)?.iter().copied(), request)
}

pub(crate) fn parrived(request: Handle, _: usize, flag: Out<i32>) -> Result<()> {
    completion::request_get_status(request, flag, Statuses::IGNORED)
}
