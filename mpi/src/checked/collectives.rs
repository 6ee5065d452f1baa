//! All that ranks call together. The proxies compare the members' calls, and the real ones are made when all have come.

use std::fmt::Display;

use convoke_core::internals::untyped;
use convoke_runtime::check_protocol::{self, Action, Operation};

use super::buffers::{self, Use};
use super::objects::{self, Scope};
use super::proxy::{ask, together};
use super::requests::{self, Active, Kind};
use super::{Call, Model};
use crate::abi::*;
use crate::argument::{Array, Out};
use crate::collective::Collective;
use crate::comm::Comm;
use crate::datatype::Data;
use crate::error::Result;
use crate::file::File;
use crate::group::Group;
use crate::handle::Object;
use crate::op::Op;
use crate::request::{self, Plan};

/// A nonblocking collective works on copies of its buffers, unless one lies further than this from its address.
const COPIED: usize = 64 << 20;

/// The calls on a file that are collective, beside those whose names say so.
const OF_FILES: [&str; 8] = [
    "close",
    "set_size",
    "preallocate",
    "set_view",
    "sync",
    "set_atomicity",
    "set_info",
    "seek_shared",
];

/// One in which the members only have to call the same `function`.
pub(super) fn among(
    Scope { context, members }: Scope,
    function: &str,
) -> check_protocol::Collective {
    let terms = vec![("function".into(), function.trim_end_matches("_c").into())];
    check_protocol::Collective {
        context,
        performers: members.clone(),
        members,
        terms,
        ..Default::default()
    }
}

/// Makes the real call as these collectives.
pub(super) fn perform(call: &Call<'_>, collectives: Vec<check_protocol::Collective>) -> Result<()> {
    together(call, Action::Collectives(collectives), || call.real());
    Ok(())
}

pub(super) fn model(call: &Call<'_>) -> Option<Model> {
    let (of_file, has_request) = (call.name.strip_prefix("File_"), call.find("request").is_some());
    let is_together = |name: &str| {
        let name = name.trim_end_matches("_begin");
        OF_FILES.contains(&name) || name.ends_with("_all") || name.ends_with("_ordered")
    };
    let makes = |it: &(&str, &str, isize)| ["Comm*", "Win*", "File*"].contains(&it.1);
    Some(match call.name {
        _ if call.plan.is_some() => of_data,
        "Comm_free" | "Comm_disconnect" | "Comm_get_parent" => return None,
        "Comm_create_group" | "Comm_create_from_group" => of_group,
        "Intercomm_create" => of_two_groups,
        _ if of_file.is_some_and(is_together) || call.arguments.iter().any(makes) => of_object,
        _ if has_request && of_file.is_some() => requests::alone,
        _ => return None,
    })
}

fn describe(call: &Call<'_>, plan: &Collective) -> Result<check_protocol::Collective> {
    let (comm, outline) = (plan.comm(), plan.outline());
    let mut own = among(objects::scope(call.handle("comm")), call.function);
    // Between two groups, each rank has its own word for the root, and some give no operator.
    if comm.remote.is_none() {
        own.terms.extend(call.find("root").map(|root| ("root".into(), root.to_string())));
        if call.find("op").is_some() {
            own.terms.push(("operator".into(), call.object::<Op>("op")?.name().into()));
        }
        own.terms.extend(outline.counts.map(|counts| ("counts".into(), format!("{counts:?}"))));
    }
    let members: Vec<_> = untyped::members(&comm.cores()?.all).map(|rank| rank.0).collect();
    let blocks = |blocks: Vec<(usize, Data)>| {
        blocks.iter().map(|(peer, data)| (members[*peer], buffers::contents(data))).collect()
    };
    Ok(check_protocol::Collective {
        operands: outline.operands.as_ref().map(buffers::contents),
        sends: blocks(outline.sends),
        receives: blocks(outline.receives),
        sources: outline.sources.map(|all| all.iter().map(|peer| members[*peer]).collect()),
        ..own
    })
}

/// Gives the buffers that it only reads, and those that it writes.
fn claim(call: &impl Display, plan: &mut Collective, is_in_place: bool) -> [Vec<Data>; 2] {
    let [mut read, mut written] = [Vec::new(), Vec::new()];
    for (data, is_written) in plan.buffers() {
        if is_written { &mut written } else { &mut read }.push(data.clone());
    }
    if is_in_place && !written.is_empty() {
        read.clear();
    }
    buffers::claim(call, &read, &written);
    [read, written]
}

fn of_data(call: &Call<'_>) -> Result<()> {
    let mut plan = call.plan.expect("it has been chosen for that")()?;
    let (own, comm) = (describe(call, &plan)?, plan.comm().clone());
    let is_in_place =
        ["sendbuf", "recvbuf"].iter().any(|name| call.find(name) == Some(IN_PLACE.cast_signed()));
    if call.find("request").is_none() {
        claim(call, &mut plan, is_in_place);
        return perform(call, vec![own]);
    }
    requests::place(call)?;
    if !call.name.ends_with("_init") {
        return requests::give(call, Some(comm), start(call, plan, own, is_in_place)?);
    }
    let plan = together(call, Action::Collectives(vec![own.clone()]), || plan.persistent());
    // Ranks may start persistent collectives in any order.
    let (plan, context) = (plan?, Scope::new(own.members.clone()).context);
    let own = check_protocol::Collective { context, ..own };
    requests::keep(call, comm, move |call| start(&call, plan.clone(), own.clone(), is_in_place))
}

fn start(
    call: &impl Display,
    mut plan: Collective,
    own: check_protocol::Collective,
    is_in_place: bool,
) -> Result<Active> {
    let (number, [read, written]) = (requests::number(), claim(call, &mut plan, is_in_place));
    let is_near = |data: &Data| {
        [data.span().start, data.span().end]
            .iter()
            .all(|end| end.abs_diff(data.address()) <= COPIED)
    };
    let (mut results, mut memory) = (Vec::new(), Vec::new());
    if plan.buffers().all(|(data, _)| is_near(data)) {
        for (data, is_written) in plan.buffers() {
            let (copy, room) = Data::unpacked(&data.packed(), data.count, &data.datatype);
            let programs = std::mem::replace(data, copy.clone());
            results.extend(is_written.then_some((programs, copy)));
            memory.push(room);
        }
        read.iter().for_each(|data| buffers::watch(call, number, data, Use::Read));
        written.iter().for_each(|data| buffers::watch(call, number, data, Use::Written));
    }
    // The proxy compares the members' arguments before the real library can stumble over them.
    ask(call, Action::Start(number, Operation::Collective(own)));
    let real = request::add(Some(plan.comm().clone()), plan.work()?)?;
    Ok(Active::new((number, Kind::Collective), move |_, _| {
        let outcome = requests::finish_real(real);
        results.iter().for_each(|(programs, copy)| programs.unpack(0, &copy.packed()));
        drop(memory);
        outcome
    }))
}

/// A call that makes a communicator, a window or a file, or is collective on a file.
fn of_object(call: &Call<'_>) -> Result<()> {
    let subject = match call.arguments.iter().find(|it| it.1 == "Comm") {
        Some((name, ..)) => call.object::<Comm>(name).map(|_| call.handle(name))?,
        None => {
            let file = match call.name {
                "File_close" => call.pointer::<FileHandle, Out<FileHandle>>("fh")?.get().into(),
                _ => call.handle("fh"),
            };
            File::find(file).map(|_| file)?
        }
    };
    let mut own = among(objects::scope(subject), call.function);
    if call.name == "Cart_create" {
        let len = call.int("ndims").try_into().unwrap_or(0);
        let dimensions: Array<i32> = call.pointer::<i32, _>("dims")?;
        own.terms.push(("dimensions".into(), format!("{:?}", dimensions.read(len)?)));
    }
    if call.find("request").is_none() {
        return perform(call, vec![own]);
    }
    if call.real() {
        let (number, real) = (requests::number(), requests::place(call)?.get());
        ask(call, Action::Start(number, Operation::Collective(own)));
        let finish = move |_: &str, _| requests::finish_real(real);
        requests::give(call, None, Active::new((number, Kind::Collective), finish))?;
    }
    Ok(())
}

/// Only the members of a group call it.
fn of_group(call: &Call<'_>) -> Result<()> {
    let group = call.object::<Group>("group")?;
    let name = match call.find("comm") {
        Some(_) => {
            call.object::<Comm>("comm").map(|_| objects::scope(call.handle("comm")).context)?
        }
        None => 0,
    };
    let mut own = among(Scope::named(("group", name), group.members.clone()), call.function);
    own.terms.extend(call.find("tag").map(|tag| ("tag".into(), tag.to_string())));
    own.terms.push(("group".into(), format!("{:?}", group.members)));
    match group.own() {
        Some(_) => perform(call, vec![own]),
        None => {
            call.real();
            Ok(())
        }
    }
}

/// Each group gathers, the leaders meet, and each tells its group. When the leaders meet, all have come.
fn of_two_groups(call: &Call<'_>) -> Result<()> {
    let (local, leader) = (call.object::<Comm>("local_comm")?, call.int("local_leader"));
    let mut own = among(objects::scope(call.handle("local_comm")), call.function);
    own.terms.push(("leader".into(), leader.to_string()));
    let performers = std::mem::take(&mut own.performers);
    let mut steps = vec![own.clone(), own];
    if local.group.check(leader, ERR_RANK)? == local.rank {
        let bridge = call.object::<Comm>("peer_comm")?;
        let other =
            bridge.peers().members[bridge.peers().check(call.int("remote_leader"), ERR_RANK)?];
        let name = (objects::scope(call.handle("peer_comm")).context, call.int("tag"));
        let leaders = Scope::named(name, [local.group.members[local.rank], other]);
        steps.insert(1, check_protocol::Collective { performers, ..among(leaders, call.function) });
    }
    perform(call, steps)
}
