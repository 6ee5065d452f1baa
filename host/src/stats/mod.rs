//! A rank's part in `convoke run --stats`. Without the option, nothing stands between the program
//! and its driver.

mod figures;
mod stopwatch;

use std::cell::Cell;
use std::fs;
use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::task::Poll;

use convoke_core::internals::{Arrival, Endpoint, Observed, Observer, Outgoing, Ticket, through};
use convoke_core::{Comm, Result};

pub use self::figures::Figures;
use self::stopwatch::note;

/// Runs `program`. If there is a `report`, its figures are written there when it returns, panics or
/// is dropped.
pub(crate) async fn measure<T>(
    report: Option<&Path>,
    inner: &dyn Endpoint,
    world: &Comm<'_>,
    program: impl AsyncFnOnce(&Comm<'_>) -> T,
) -> T {
    let observed = report.map(|report| Observed { inner, observer: Tally::start(report) });
    let measured = observed.as_ref().map(|observed| through(world, observed));
    let mut program = pin!(program(measured.as_ref().unwrap_or(world)));
    let suspend = |is| report.map(|_| note(|activity| activity.is_suspended = is));
    poll_fn(|cx| {
        suspend(false);
        let outcome = program.as_mut().poll(cx);
        suspend(true);
        outcome
    })
    .await
}

/// Runs `compute`, whose time is computing even while the rank's own thread waits.
pub(crate) fn computing<R>(compute: impl FnOnce() -> R) -> R {
    note(|activity| activity.overlaps += 1);
    let value = compute();
    note(|activity| activity.overlaps -= 1);
    value
}

struct Tally<'a> {
    report: &'a Path,
    figures: Cell<Figures>,
}

impl<'a> Tally<'a> {
    fn start(report: &'a Path) -> Self {
        stopwatch::start();
        Self { report, figures: Cell::default() }
    }
}

impl Observer for Tally<'_> {
    fn polling(&self) {
        note(|activity| activity.is_polling = true);
    }

    fn polled(&self, tickets: [Ticket; 2]) {
        let [before, after] = tickets.map(|ticket| i64::from(matches!(ticket, Ticket::Started(_))));
        if before != after {
            note(|activity| activity.operations += after - before);
        }
    }

    fn sending(&self, _: [Ticket; 2], outgoing: &Outgoing, outcome: Poll<Result<()>>) {
        if let Poll::Ready(Ok(())) = outcome {
            self.figures.update(|old| Figures {
                messages_sent: old.messages_sent + 1,
                bytes_sent: old.bytes_sent + outgoing.envelope.len,
                ..old
            });
        }
    }

    fn received(&self, arrival: &Arrival) {
        self.figures.update(|old| Figures {
            messages_received: old.messages_received + 1,
            bytes_received: old.bytes_received + arrival.envelope.len,
            ..old
        });
    }

    fn withdrawn(&self, _: u32) {
        note(|activity| activity.operations -= 1);
    }

    fn settled(&self) {
        note(|activity| activity.is_polling = false);
    }

    fn blocking(&self, begins: bool) {
        note(|activity| activity.blocks += if begins { 1 } else { -1 });
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let (computing, waiting) = stopwatch::stop();
        if let Err(error) =
            fs::write(self.report, Figures { computing, waiting, ..self.figures.get() }.line())
        {
            convoke_tcp::warn(format_args!(
                "cannot leave a rank's statistics in {:?}: {error}",
                self.report
            ));
        }
    }
}
