//! What the proxies of one run share.
//!
//! The checker sees none of it. So it holds only what the checked messages stand for, and records from which a fault is
//! found whatever the order in which the proxies add to them.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::sync::{Mutex, PoisonError};

use super::Search;
use super::attached::Receives;
use super::collectives::OpenCollectives;
use super::messages::{Posts, Undelivered};
use super::processes::Processes;
use super::trace::{Finding, Trace};
use super::windows::Windows;

thread_local! {
    /// A thread makes one whole run at a time.
    static CURRENT: RefCell<Weak<Run>> = const { RefCell::new(Weak::new()) };
}

pub(super) struct Run {
    pub(super) processes: Result<Processes, Finding>,
    pub(super) trace: RefCell<Trace>,
    pub(super) mail: RefCell<Undelivered>,
    pub(super) posts: RefCell<Posts>,
    pub(super) receives: RefCell<Receives>,
    pub(super) open_collectives: RefCell<OpenCollectives>,
    pub(super) windows: RefCell<Windows>,
    /// A bit for each of the checker's ranks that has begun.
    joined: Cell<u64>,
}

/// A rank's hold on its run. The last to be dropped ends the processes, and hands in the trace.
pub(super) struct Share<'a>(Rc<Run>, &'a Mutex<Trace>);

impl Run {
    pub(super) fn join<'a>(search: &'a Search<'_>, rank: u32) -> Share<'a> {
        let current =
            CURRENT.with_borrow(Weak::upgrade).filter(|run| run.joined.get() >> rank & 1 == 0);
        let run = current.unwrap_or_else(|| {
            let (trace, mail, posts, receives, open_collectives, windows, joined) =
                Default::default();
            Rc::new(Self {
                processes: Processes::start(search),
                trace,
                mail,
                posts,
                receives,
                open_collectives,
                windows,
                joined,
            })
        });
        run.joined.update(|joined| joined | 1 << rank);
        CURRENT.set(Rc::downgrade(&run));
        Share(run, &search.trace)
    }

    /// The first finding stands.
    pub(super) fn find(&self, finding: Finding) {
        self.trace.borrow_mut().finding.get_or_insert(finding);
    }

    pub(super) fn take_trace(search: Search<'_>) -> Trace {
        search.trace.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Deref for Share<'_> {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.0
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        if Rc::strong_count(&self.0) > 1 {
            return;
        }
        let mut trace = self.trace.take();
        trace.debugger = self.processes.as_ref().ok().and_then(Processes::take_debugger);
        let kept = &mut *self.1.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.finding.is_none() {
            *kept = trace;
        }
    }
}
