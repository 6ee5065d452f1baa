//! A window's synchronisation. The real library checks that epochs nest, and the proxy says when a call returns.

use std::collections::BTreeMap;
use std::sync::Mutex;

use convoke_runtime::check_protocol::{Action, Mode, OneSided, Selector};

use super::proxy::{ask, report_fault};
use super::{Call, Model, buffers, collectives, memory, messages, objects};
use crate::abi::*;
use crate::argument::Out;
use crate::error::Result;
use crate::group::Group;
use crate::handle::{Held, Object};
use crate::rank::rank;
use crate::sync::lock;
use crate::window::{Window, epoch};

/// The tags of the empty messages from a target that has posted, and from an origin that has completed.
const POSTED: u32 = 1;
const COMPLETED: u32 = 2;

/// An access that has not been flushed.
pub(super) struct Unflushed {
    pub(super) number: u32,
    pub(super) target: u32,
    pub(super) call: String,
}

/// All ranks here are the job's.
#[derive(Default)]
pub(super) struct Epochs {
    pub(super) unflushed: Vec<Unflushed>,
    /// Each target that is locked, and whether exclusively, unless with `MPI_MODE_NOCHECK`.
    pub(super) locks: BTreeMap<u32, Option<bool>>,
    /// The groups of `MPI_Win_start` and of `MPI_Win_post`.
    targets: Option<Vec<u32>>,
    origins: Option<Vec<u32>>,
}

/// By their windows' contexts.
static EPOCHS: Mutex<BTreeMap<u32, Epochs>> = Mutex::new(BTreeMap::new());

pub(super) fn has_own_lock(window: u32) -> bool {
    lock(&EPOCHS).get(&window).is_some_and(|epochs| epochs.locks.contains_key(&rank().job.rank().0))
}

/// A call on a window.
pub(super) struct OnWindow<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) window: Held<Window>,
    pub(super) context: u32,
}

impl<'a> OnWindow<'a> {
    pub(super) fn of(call: &'a Call<'a>) -> Result<Self> {
        Self::new(call, call.handle("win"))
    }

    fn new(call: &'a Call<'a>, handle: Handle) -> Result<Self> {
        Ok(Self { call, window: Window::find(handle)?, context: objects::scope(handle).context })
    }

    pub(super) fn epochs<T>(&self, action: impl FnOnce(&mut Epochs) -> T) -> T {
        action(lock(&EPOCHS).entry(self.context).or_default())
    }

    pub(super) fn ask(&self, action: OneSided) {
        ask(self.call, Action::Window(self.context, action));
    }

    /// The job's rank for that argument, if it is one of the window's.
    pub(super) fn target(&self, name: &str) -> Option<u32> {
        self.window.group.members.get(usize::try_from(self.call.int(name)).ok()?).copied()
    }

    /// The accesses to one `target` or to all are complete.
    fn flush(&self, target: Option<u32>, is_local: bool) {
        let is_meant = |access: &Unflushed| target.is_none_or(|target| target == access.target);
        let numbers: Vec<_> = self.epochs(|epochs| {
            let numbers =
                epochs.unflushed.iter().filter(|it| is_meant(it)).map(|it| it.number).collect();
            epochs.unflushed.retain(|access| is_local || !is_meant(access));
            numbers
        });
        if !numbers.is_empty() {
            buffers::release(self.call, |number| numbers.binary_search(&number).is_ok());
            self.ask(OneSided::Flush { target, is_local });
        }
    }

    /// Ends the run if there is an access that only a fence can complete.
    fn check_no_fence_is_due(&self, words: &str) {
        let due = self.epochs(|epochs| {
            let is_fenced = epochs.locks.is_empty() && epochs.targets.is_none();
            epochs.unflushed.first().filter(|_| is_fenced).map(|access| access.call.clone())
        });
        if let Some(access) = due {
            report_fault(self.call, format_args!("{access} {words}"));
        }
    }

    fn signal(&self, ranks: &[u32], tag: u32) {
        for &rank in ranks {
            let mut message = messages::envelope(self.context, rank, tag);
            message.call = self.call.to_string();
            ask(self.call, Action::Send(message, Mode::Buffered));
        }
    }

    fn signal_from(&self, rank: u32, tag: u32) -> Selector {
        Selector { context: self.context, from: Some(rank), tag: Some(tag) }
    }

    fn await_signals(&self, ranks: &[u32], tag: u32) {
        for &rank in ranks {
            ask(self.call, Action::Receive(self.signal_from(rank, tag)));
        }
    }
}

const UNFENCED: &str = "has not been completed by a fence";

pub(super) fn model(name: &str) -> Option<Model> {
    Some(match name.strip_prefix("Win_")? {
        "fence" => fence,
        "free" => free,
        "post" | "start" => open,
        "complete" => complete,
        "wait" | "test" => end_exposure,
        "lock" | "lock_all" => take_locks,
        "unlock" | "unlock_all" | "flush" | "flush_all" | "flush_local" | "flush_local_all" => {
            flush
        }
        "attach" | "detach" => attach,
        "sync" => {
            |call| OnWindow::of(call).map(|on| on.ask(OneSided::Sync)).map(|()| _ = call.real())
        }
        _ => return None,
    })
}

fn fence(call: &Call<'_>) -> Result<()> {
    let (on, assertions) = (OnWindow::of(call)?, call.int("assert"));
    on.window.check_no_epoch()?;
    if assertions & MODE_NOPRECEDE != 0 {
        on.check_no_fence_is_due("precedes this fence, which has MPI_MODE_NOPRECEDE");
    }
    on.flush(None, false);
    let mut own = collectives::among(objects::scope(call.handle("win")), call.function);
    for (bit, name) in
        [(MODE_NOPRECEDE, "MPI_MODE_NOPRECEDE"), (MODE_NOSUCCEED, "MPI_MODE_NOSUCCEED")]
    {
        own.terms.push((format!("use of {name}"), (assertions & bit != 0).to_string()));
    }
    collectives::perform(call, vec![own])
}

fn free(call: &Call<'_>) -> Result<()> {
    let handle = call.pointer::<Handle, Out<Handle>>("win")?.get();
    let on = OnWindow::new(call, handle)?;
    on.window.check_no_epoch()?;
    on.check_no_fence_is_due(UNFENCED);
    memory::forget(call, on.context, None);
    drop(on);
    collectives::perform(call, vec![collectives::among(objects::scope(handle), call.function)])
}

/// `MPI_Win_start` waits for the posts, as the standard lets it.
fn open(call: &Call<'_>) -> Result<()> {
    let (on, ranks) = (OnWindow::of(call)?, call.object::<Group>("group")?.members.clone());
    if call.name == "Win_start" {
        on.check_no_fence_is_due(UNFENCED);
    }
    if !call.real() {
    } else if call.name == "Win_start" {
        on.await_signals(&ranks, POSTED);
        on.epochs(|epochs| epochs.targets = Some(ranks));
    } else {
        on.signal(&ranks, POSTED);
        on.epochs(|epochs| epochs.origins = Some(ranks));
    }
    Ok(())
}

fn complete(call: &Call<'_>) -> Result<()> {
    let on = OnWindow::of(call)?;
    if call.real() {
        on.flush(None, false);
        on.signal(&on.epochs(|epochs| epochs.targets.take()).unwrap_or_default(), COMPLETED);
    }
    Ok(())
}

fn end_exposure(call: &Call<'_>) -> Result<()> {
    let on = OnWindow::of(call)?;
    let Some(origins) = on.epochs(|epochs| epochs.origins.clone()) else {
        call.real();
        return Ok(());
    };
    if call.name == "Win_test" {
        let has_completed = |&origin: &u32| {
            let selector = on.signal_from(origin, COMPLETED);
            ask(call, Action::Probe { selector, waits: false }).message.is_some()
        };
        let (flag, is_over) =
            (call.pointer::<i32, Out<i32>>("flag")?, origins.iter().all(has_completed));
        flag.set(is_over)?;
        if !is_over {
            return Ok(());
        }
    }
    on.await_signals(&origins, COMPLETED);
    on.epochs(|epochs| epochs.origins = None);
    epoch::win_wait(on.window)
}

fn take_locks(call: &Call<'_>) -> Result<()> {
    let on = OnWindow::of(call)?;
    on.check_no_fence_is_due(UNFENCED);
    let (targets, kind) = match call.name {
        "Win_lock" => (Vec::from_iter(on.target("rank")), call.int("lock_type")),
        _ => (on.window.group.members.clone(), LOCK_SHARED),
    };
    let is_valid = [LOCK_SHARED, LOCK_EXCLUSIVE].contains(&kind)
        && on.epochs(|it| {
            it.targets.is_none() && !targets.iter().any(|at| it.locks.contains_key(at))
        });
    let how = (call.int("assert") & MODE_NOCHECK == 0).then_some(kind == LOCK_EXCLUSIVE);
    for target in targets.into_iter().filter(|_| is_valid) {
        how.into_iter().for_each(|is_exclusive| on.ask(OneSided::Lock { target, is_exclusive }));
        on.epochs(|epochs| epochs.locks.insert(target, how));
    }
    call.real();
    Ok(())
}

/// The flushes and the unlocks.
fn flush(call: &Call<'_>) -> Result<()> {
    let on = OnWindow::of(call)?;
    let only = call.find("rank").map(|_| on.target("rank"));
    if !call.real() || only == Some(None) {
        return Ok(());
    }
    let only = only.flatten();
    on.flush(only, call.name.contains("local"));
    if call.name.contains("unlock") {
        let is_meant = |target: &u32, _: &mut _| only.is_none_or(|only| only == *target);
        let locks: Vec<_> = on.epochs(|epochs| epochs.locks.extract_if(.., is_meant).collect());
        for (target, how) in locks {
            how.into_iter()
                .for_each(|is_exclusive| on.ask(OneSided::Unlock { target, is_exclusive }));
        }
    }
    Ok(())
}

/// Or detach.
fn attach(call: &Call<'_>) -> Result<()> {
    let (on, base) = (OnWindow::of(call)?, call.word("base").cast_unsigned());
    match call.find("size") {
        _ if !call.real() => {}
        Some(size) => {
            memory::watch(call, call.handle("win"), base..base.saturating_add_signed(size), 0)
        }
        None => memory::forget(call, on.context, Some(base)),
    }
    Ok(())
}
