//! Requests. Each is pending in the library's table until the proxy says that it is complete. A wait or a test asks
//! that first, and then goes on as always.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use convoke_runtime::check_protocol::{Action, Message};

use super::proxy::{ask, report_fault};
use super::{Call, Model, buffers, objects};
use crate::abi::Handle;
use crate::argument::{Array, Out, count};
use crate::comm::Comm;
use crate::error::Result;
use crate::handle::Held;
use crate::request::{self, RequestState, Work, with_table};
use crate::status::Outcome;
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Send,
    Receive,
    Collective,
    /// It needs no other rank.
    Local,
}

/// Ends an operation whose buffers have been released. It is given the call that does so, and what has been received.
type Finish = Box<dyn FnOnce(&str, Option<Message>) -> Outcome + Send>;

/// An operation in progress.
pub(super) struct Active {
    number: u32,
    kind: Kind,
    finish: Finish,
}

impl Active {
    pub(super) fn new(
        (number, kind): (u32, Kind),
        finish: impl FnOnce(&str, Option<Message>) -> Outcome + Send + 'static,
    ) -> Self {
        Self { number, kind, finish: Box::new(finish) }
    }

    pub(super) fn finish(self, call: &Call<'_>, message: Option<Message>) -> Outcome {
        buffers::release(call, |number| number == self.number);
        (self.finish)(&call.to_string(), message)
    }

    /// For a blocking call.
    pub(super) fn wait(self, call: &Call<'_>) -> Outcome {
        let action = Action::Complete { requests: vec![self.number], needs_all: true, waits: true };
        let message = ask(call, action).completed.pop().and_then(|(_, message)| message);
        self.finish(call, message)
    }
}

/// Starts a persistent request. It is given the words for that.
type Restart = Arc<dyn Fn(&str) -> Result<Active> + Send + Sync>;

struct Tracked {
    call: String,
    active: Option<Active>,
    restart: Option<Restart>,
}

/// By their handles.
static TRACKED: Mutex<BTreeMap<u32, Tracked>> = Mutex::new(BTreeMap::new());
/// The receives that were freed while they were active, by their numbers.
static FREED: Mutex<BTreeMap<u32, Finish>> = Mutex::new(BTreeMap::new());

/// One for a new operation.
pub(super) fn number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// Where the call puts its request.
pub(super) fn place(call: &Call<'_>) -> Result<Out<Handle>> {
    call.pointer::<Handle, _>("request")
}

fn track(call: &Call<'_>, active: Option<Active>, restart: Option<Restart>) -> Result<()> {
    let tracked = Tracked { call: call.to_string(), active, restart };
    lock(&TRACKED).insert(place(call)?.get().bits(), tracked);
    Ok(())
}

/// Gives the program a request for it.
pub(super) fn give(call: &Call<'_>, comm: Option<Held<Comm>>, active: Active) -> Result<()> {
    request::start(comm, Work::Checked, place(call)?)?;
    track(call, Some(active), None)
}

/// The same for a persistent one.
pub(super) fn keep(
    call: &Call<'_>,
    comm: Held<Comm>,
    restart: impl Fn(&str) -> Result<Active> + Send + Sync + 'static,
) -> Result<()> {
    request::keep(comm, || Ok(Work::Checked), place(call)?)?;
    track(call, None, Some(Arc::new(restart)))
}

/// Waits for a request of the library's, which the program does not know.
pub(super) fn finish_real(mut real: Handle) -> Outcome {
    request::completion::outcome(&mut real)
}

/// A nonblocking call that needs no other rank.
pub(super) fn alone(call: &Call<'_>) -> Result<()> {
    if !call.real() {
        return Ok(());
    }
    let real = place(call)?.get();
    let finish = move |_: &str, _| -> Outcome { finish_real(real) };
    give(call, None, Active::new((number(), Kind::Local), finish))
}

pub(super) fn model(name: &str) -> Option<Model> {
    Some(match name {
        "Start" | "Startall" => start,
        "Cancel" => cancel,
        "Request_free" => free,
        "Wait" | "Waitall" | "Waitany" | "Waitsome" => complete,
        "Test" | "Testall" | "Testany" | "Testsome" => complete,
        _ if name.starts_with("Request_get_status") => complete,
        _ => return None,
    })
}

/// The requests that a call is given.
fn handles(call: &Call<'_>) -> Result<Vec<Handle>> {
    match call.find("count").or(call.find("incount")) {
        Some(len) => {
            let all: Array<Handle> = call.pointer::<Handle, _>("requests")?;
            all.read(count(len as i64)?).map(Vec::from)
        }
        None if call.name == "Request_get_status" => Ok(vec![call.handle("request")]),
        None => Ok(vec![place(call)?.get()]),
    }
}

fn peek(handle: Handle) -> Option<(u32, Kind)> {
    lock(&TRACKED).get(&handle.bits())?.active.as_ref().map(|it| (it.number, it.kind))
}

fn take(handle: Handle) -> Option<Active> {
    lock(&TRACKED).get_mut(&handle.bits())?.active.take()
}

fn standing(handle: Handle) -> Result<RequestState> {
    with_table(|table| table.standing(handle, false))
}

fn end(handle: Handle, outcome: Outcome) -> Result<()> {
    with_table(|table| table.resume(handle, Work::Done(outcome)))
}

/// Makes the real call, and forgets the requests that it has ended.
fn go_on(call: &Call<'_>, handles: &[Handle]) -> Result<()> {
    call.real();
    for handle in handles.iter().filter(|handle| standing(**handle).is_err()) {
        lock(&TRACKED).remove(&handle.bits());
    }
    Ok(())
}

fn start(call: &Call<'_>) -> Result<()> {
    let handles = handles(call)?;
    if !call.real() {
        return Ok(());
    }
    for handle in handles {
        let found =
            lock(&TRACKED).get(&handle.bits()).map(|it| (it.call.clone(), it.restart.clone()));
        let Some((made, Some(restart))) = found else { continue };
        let active = restart(&format!("{call}, of {made}"))?;
        lock(&TRACKED).entry(handle.bits()).and_modify(|it| it.active = Some(active));
    }
    Ok(())
}

fn complete(call: &Call<'_>) -> Result<()> {
    let handles = handles(call)?;
    let needs_all = !call.name.ends_with("any") && !call.name.ends_with("some");
    let standings = handles.iter().map(|it| standing(*it)).collect::<Result<Vec<_>>>()?;
    let open: BTreeMap<_, _> = handles.iter().filter_map(|it| Some((peek(*it)?.0, *it))).collect();
    if !open.is_empty() && (needs_all || !standings.contains(&RequestState::Complete)) {
        let (requests, waits) = (open.keys().copied().collect(), call.name.starts_with("Wait"));
        for (number, message) in
            ask(call, Action::Complete { requests, needs_all, waits }).completed
        {
            let active = take(open[&number]).expect("it was active");
            end(open[&number], active.finish(call, message))?;
        }
    }
    go_on(call, &handles)
}

fn cancel(call: &Call<'_>) -> Result<()> {
    let handle = place(call)?.get();
    match peek(handle) {
        Some((_, Kind::Collective)) => report_fault(call, "a collective cannot be cancelled"),
        Some((number, Kind::Send | Kind::Receive)) => {
            let completed = ask(call, Action::Cancel(number)).completed.pop();
            let is_cancelled = completed.is_none();
            let active = take(handle).expect("it was active");
            let outcome = active.finish(call, completed.and_then(|(_, message)| message));
            end(
                handle,
                if is_cancelled { Outcome { is_cancelled, ..Outcome::EMPTY } } else { outcome },
            )
        }
        _ => go_on(call, &[]),
    }
}

fn free(call: &Call<'_>) -> Result<()> {
    let handle = place(call)?.get();
    match take(handle) {
        Some(Active { kind: Kind::Collective, .. }) => {
            report_fault(call, "the request of a collective that is in progress cannot be freed")
        }
        Some(Active { number, kind: kind @ (Kind::Send | Kind::Receive), finish }) => {
            // Nothing will show when the program may use them again.
            buffers::release(call, |own| own == number);
            lock(&FREED).extend((kind == Kind::Receive).then_some((number, finish)));
            ask(call, Action::Free(number));
        }
        _ => {}
    }
    go_on(call, &[handle])
}

/// A message has come for a receive that was freed.
pub(super) fn deliver(number: u32, message: Message) {
    let (finish, call) = (lock(&FREED).remove(&number), "a freed request");
    if let Some(error) = finish.and_then(|finish| finish(call, Some(message)).error) {
        report_fault(call, error.0.text);
    }
}

pub(super) fn check_none_is_left(call: &Call<'_>) {
    for (handle, Tracked { call: made, .. }) in std::mem::take(&mut *lock(&TRACKED)) {
        match standing(Handle::of(handle)) {
            Ok(RequestState::Idle) if objects::may_leak() => {}
            Ok(RequestState::Idle) => {
                report_fault(call, format_args!("the request of {made} is never freed"))
            }
            _ => report_fault(call, format_args!("the request of {made} is never completed")),
        }
    }
}
