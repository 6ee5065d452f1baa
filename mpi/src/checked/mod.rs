//! The library under `convoke check`.
//!
//! Every call comes here first. Whatever timing would decide, the process asks of its *proxy*, a rank of the model checker
//! that stands for it. Messages go through the proxies. Collectives, windows and files work as always, and the proxy says
//! when their calls return.
//!
//! | file | job |
//! |---|---|
//! | `call`, `proxy` | a call's arguments and line; asking the proxy, and telling it of faults |
//! | `life`, `objects` | when and by whom MPI may be called; what has been made, and its name among the ranks |
//! | `buffers`, `watchpoint` | the buffers of operations in progress; seeing that the program reads a byte |
//! | `variables`, `dwarf`, `heap` | whether a buffer suits its memory; the executable's variables; the blocks from `malloc` |
//! | `attached` | the room that buffered sends take |
//! | `requests` | the waits and the tests |
//! | `messages`, `collectives` | sends, receives and probes; all that ranks call together |
//! | `epochs`, `accesses`, `memory` | a window's synchronisation, its one-sided calls, and its owner's loads and stores |

mod accesses;
mod attached;
mod buffers;
mod call;
mod collectives;
mod dwarf;
mod epochs;
mod heap;
mod life;
mod memory;
mod messages;
mod objects;
mod proxy;
mod requests;
mod variables;
mod watchpoint;

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use convoke_runtime::check_protocol;

pub(crate) use self::call::{Call, Word};
pub(crate) use self::proxy::{review, seconds};
use crate::abi::SUCCESS;
use crate::error::Result;
use crate::report;

/// `MPI_TAG_UB`. It is MPICH's, so that a program which needs more is found out.
pub(crate) const LAST_TAG: i32 = (1 << 28) - 1;

static IS_ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The thread's next call is one that this module makes.
    static IS_REAL: Cell<bool> = const { Cell::new(false) };
}

/// The library has been loaded.
pub(crate) fn turn_on_if_asked() {
    if std::env::var_os(check_protocol::SOCKET).is_some() {
        IS_ON.store(true, Relaxed);
        report::divert_to(proxy::fail);
    }
}

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Whether the call that begins is for [`dispatch`].
#[inline(always)]
pub(crate) fn intercepts() -> bool {
    #[cold]
    #[inline(never)]
    fn is_the_programs() -> bool {
        !IS_REAL.replace(false)
    }
    is_on() && is_the_programs()
}

/// What takes a call's place.
type Model = fn(&Call<'_>) -> Result<()>;

/// Runs in the place of the call.
pub(crate) fn dispatch(call: &Call<'_>) -> Result<()> {
    life::admit(call);
    let modules = [
        life::model,
        messages::model,
        requests::model,
        epochs::model,
        accesses::model,
        attached::model,
    ];
    match modules.iter().find_map(|model| model(call.name)).or_else(|| collectives::model(call)) {
        Some(model) => memory::around(|| model(call))?,
        None => _ = call.real(),
    }
    if call.code() == SUCCESS { objects::register(call) } else { Ok(()) }
}
