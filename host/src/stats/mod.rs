//! A rank's part in `convoke run --stats`. Without the option, nothing stands between the program
//! and its driver.

mod figures;
mod stopwatch;

use std::fs;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use convoke_core::endpoint::{Arrival, Handle, Outgoing};
use convoke_core::internals::{Observed, Observer, Owned, owning};
use convoke_core::{Comm, Result};
use convoke_runtime::Node;

pub use self::figures::Figures;
use self::stopwatch::note;

/// Runs `program` on a communicator that keeps `node`. If there is a `report`, its figures are written there when it
/// returns, panics or is dropped.
pub(crate) async fn measure<T>(
    report: Option<&Path>,
    node: &Node,
    world: &Comm<'_>,
    program: impl AsyncFnOnce(&Comm<'_>) -> T,
) -> T {
    let (world, _measurement) = begin(report, node, world);
    let mut program = pin!(program(&world));
    let suspend = |is| report.map(|_| note(|activity| activity.is_suspended = is));
    poll_fn(|cx| {
        suspend(false);
        let outcome = program.as_mut().poll(cx);
        suspend(true);
        outcome
    })
    .await
}

/// A communicator that keeps `node`, and what writes its figures when it is dropped.
pub(crate) fn begin(
    report: Option<&Path>,
    node: &Node,
    world: &Comm<'_>,
) -> (Comm<'static>, Option<Measurement>) {
    let measurement = report.map(Measurement::start);
    let endpoint = match &measurement {
        Some(Measurement { tally, .. }) => {
            Owned::Shared(Arc::new(Observed { inner: node.share(), observer: tally.clone() }))
        }
        None => node.endpoint(),
    };
    (owning(world, endpoint), measurement)
}

/// Runs `compute`, whose time is computing even while the rank's own thread waits.
pub(crate) fn computing<R>(compute: impl FnOnce() -> R) -> R {
    note(|activity| activity.overlaps += 1);
    let value = compute();
    note(|activity| activity.overlaps -= 1);
    value
}

/// The messages and the bytes that were sent, and the same for those received.
#[derive(Clone, Default)]
struct Tally(Arc<[[AtomicU64; 2]; 2]>);

impl Tally {
    fn count(&self, direction: usize, len: u64) {
        self.0[direction][0].fetch_add(1, Relaxed);
        self.0[direction][1].fetch_add(len, Relaxed);
    }
}

impl Observer for Tally {
    fn polling(&self) {
        note(|activity| activity.is_polling = true);
    }

    fn polled(&self, handles: [Handle; 2]) {
        let [before, after] = handles.map(|handle| i64::from(matches!(handle, Handle::Started(_))));
        if before != after {
            note(|activity| activity.operations += after - before);
        }
    }

    fn sending(&self, _: [Handle; 2], outgoing: &Outgoing, outcome: Poll<Result<()>>) {
        if let Poll::Ready(Ok(())) = outcome {
            self.count(0, outgoing.envelope.len);
        }
    }

    fn received(&self, arrival: &Arrival) {
        self.count(1, arrival.envelope.len);
    }

    fn cancelled(&self, _: u32) {
        note(|activity| activity.operations -= 1);
    }

    fn flushed(&self) {
        note(|activity| activity.is_polling = false);
    }

    fn blocking(&self, begins: bool) {
        note(|activity| activity.blocks += if begins { 1 } else { -1 });
    }
}

pub(crate) struct Measurement {
    report: PathBuf,
    tally: Tally,
}

impl Measurement {
    fn start(report: &Path) -> Self {
        stopwatch::start();
        Self { report: report.into(), tally: Tally::default() }
    }
}

impl Drop for Measurement {
    fn drop(&mut self) {
        let (computing, waiting) = stopwatch::stop();
        let [[messages_sent, bytes_sent], [messages_received, bytes_received]] = self
            .tally
            .0
            .each_ref()
            .map(|counts| counts.each_ref().map(|count| count.load(Relaxed)));
        let figures = Figures {
            computing,
            waiting,
            messages_sent,
            bytes_sent,
            messages_received,
            bytes_received,
        };
        if let Err(error) = fs::write(&self.report, figures.line()) {
            convoke_runtime::warn(format_args!(
                "cannot leave a rank's statistics in {:?}: {error}",
                self.report
            ));
        }
    }
}
