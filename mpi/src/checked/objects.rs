//! The objects that the program has made: where, and what their members call them.

use std::collections::BTreeMap;
use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use convoke_runtime::check_protocol;

use super::proxy::report_fault;
use super::{Call, memory};
use crate::abi::{COMM_SELF, COMM_WORLD, FileHandle, Handle};
use crate::argument::Out;
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::error::Result;
use crate::file::File;
use crate::group::Group;
use crate::handle::Object;
use crate::op::Op;
use crate::sync::lock;
use crate::window::Window;

/// Right programs commonly keep a few groups, which cost other ranks nothing. More than this are a leak.
const KEPT_GROUPS: usize = 16;

/// The ranks of a communicator, a window or a file, and the name that they all give it.
#[derive(Clone)]
pub(super) struct Scope {
    pub(super) context: u32,
    /// The job's ranks, in ascending order.
    pub(super) members: Vec<u32>,
}

struct Made {
    kind: &'static str,
    call: String,
    is_left: fn(Handle) -> bool,
}

/// By their handles.
static SCOPES: Mutex<BTreeMap<u32, Scope>> = Mutex::new(BTreeMap::new());
static MADE: Mutex<BTreeMap<u32, Made>> = Mutex::new(BTreeMap::new());

impl Scope {
    /// The same ranks make theirs in the same order, so they need not agree on a name.
    pub(super) fn new(members: impl IntoIterator<Item = u32>) -> Self {
        static COUNTS: Mutex<BTreeMap<Vec<u32>, u32>> = Mutex::new(BTreeMap::new());
        let first = Self::named((), members);
        let counts = &mut *lock(&COUNTS);
        let count = counts.entry(first.members.clone()).or_default();
        *count += 1;
        Self::named(*count, first.members)
    }

    /// The same for whoever gives this `name` and these `members`.
    pub(super) fn named(name: impl Hash, members: impl IntoIterator<Item = u32>) -> Self {
        let (mut members, mut hasher) = (Vec::from_iter(members), DefaultHasher::new());
        members.sort_unstable();
        (name, &members).hash(&mut hasher);
        Self { context: hasher.finish() as u32, members }
    }
}

/// That of a valid handle.
pub(super) fn scope(handle: Handle) -> Scope {
    lock(&SCOPES)[&handle.bits()].clone()
}

/// It is called before the rank has joined its job.
pub(super) fn name_predefined() {
    let number = |name| env::var(name).ok().and_then(|it| it.parse().ok()).unwrap_or(0u32);
    let [rank, size] = [convoke::variables::RANK, convoke::variables::SIZE].map(number);
    let scopes = [(COMM_WORLD.bits(), Scope::new(0..size)), (COMM_SELF.bits(), Scope::new([rank]))];
    lock(&SCOPES).extend(scopes);
}

fn note<T: Object>(call: &Call<'_>, handle: Handle) {
    fn is_left<T: Object>(handle: Handle) -> bool {
        T::find(handle).is_ok_and(|object| object.is_made())
    }
    let made = Made { kind: T::NAME, call: call.to_string(), is_left: is_left::<T> };
    lock(&MADE).insert(handle.bits(), made);
}

/// Notes what a call that has succeeded has made.
pub(super) fn register(call: &Call<'_>) -> Result<()> {
    if ["free", "disconnect", "close"].iter().any(|verb| call.name.ends_with(verb)) {
        return Ok(());
    }
    for &(name, kind, _) in &call.arguments {
        let new = || call.pointer::<Handle, Out<Handle>>(name).map(Out::get);
        let name_it = |handle: Handle, members: Vec<u32>| {
            lock(&SCOPES).insert(handle.bits(), Scope::new(members));
        };
        match kind {
            "Comm*" => {
                let Ok(comm) = Comm::find(new()?) else { continue };
                let others = comm.remote.iter().flat_map(|remote| &remote.group.members);
                name_it(new()?, comm.group.members.iter().chain(others).copied().collect());
                note::<Comm>(call, new()?);
            }
            "Win*" => {
                name_it(new()?, scope(call.handle("comm")).members);
                note::<Window>(call, new()?);
                memory::watch_window(call, new()?)?;
            }
            "File*" => {
                let file = call.pointer::<FileHandle, Out<FileHandle>>(name)?.get().into();
                name_it(file, scope(call.handle("comm")).members);
                note::<File>(call, file);
            }
            "Datatype*" if name == "newtype" && !call.name.contains("f90") => {
                note::<Datatype>(call, new()?);
            }
            "Group*" => note::<Group>(call, new()?),
            "Op*" => note::<Op>(call, new()?),
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn may_leak() -> bool {
    env::var_os(check_protocol::LEAKS).is_some()
}

pub(super) fn check_none_is_left(call: &Call<'_>) {
    let made = std::mem::take(&mut *lock(&MADE));
    let left = made.iter().filter(|(handle, made)| (made.is_left)(Handle::of(**handle)));
    let (groups, mut left): (Vec<_>, Vec<_>) =
        left.map(|(_, it)| it).partition(|it| it.kind == Group::NAME);
    if groups.len() > KEPT_GROUPS {
        left.extend(groups);
    }
    let mut left: Vec<_> =
        left.iter().map(|it| format!("the {} from {} is never freed", it.kind, it.call)).collect();
    left.sort();
    left.dedup();
    if !left.is_empty() && !may_leak() {
        report_fault(call, left.join(";\n  "));
    }
}
