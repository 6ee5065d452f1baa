//! What the user is told on standard error: a bar, hosts that come and go, and the summary.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use convoke_farm::{Farm, Status, Tally};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::{Value, json};

use crate::table::{printable, table};

const LOOK: Duration = Duration::from_millis(200);
const WITH_LENGTH: &str = "{wide_bar} {pos}/{len} {msg} {elapsed_precise} ETA {eta}";
const WITHOUT_LENGTH: &str = "{spinner} {pos} {msg} {elapsed_precise}";

#[derive(Default)]
struct Counts {
    succeeded: u64,
    failed: u64,
    skipped: u64,
    /// Each host as it was when last told of.
    told: Vec<Tally>,
}

#[derive(Clone)]
pub(super) struct Progress {
    /// It is drawn only on a terminal.
    bar: ProgressBar,
    counts: Arc<Mutex<Counts>>,
    is_quiet: bool,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are constants")
}

impl Progress {
    pub(super) fn start(farm: &Arc<Farm>, len: Option<u64>, is_quiet: bool) -> Result<Self> {
        let target =
            if is_quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let bar = ProgressBar::with_draw_target(None, target).with_style(style(WITHOUT_LENGTH));
        let this = Self { bar, counts: Arc::default(), is_quiet };
        len.inspect(|&len| this.set_len(len));
        this.tell_of(|| farm.hosts());
        let (farm, watcher) = (farm.clone(), this.clone());
        thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(LOOK);
                watcher.tell_of(|| farm.hosts());
                watcher.bar.tick();
            }
        })?;
        Ok(this)
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the bar away meanwhile. Nothing else is printed before it returns.
    pub(super) fn aside<R>(&self, print: impl FnOnce() -> R) -> R {
        self.bar.suspend(print)
    }

    fn say(&self, lines: &str) {
        // There is nobody to tell if this fails.
        let _ = self.aside(|| io::stderr().write_all(lines.as_bytes()));
    }

    fn tell_of(&self, hosts: impl FnOnce() -> Vec<Tally>) {
        let told = &mut self.counts().told;
        let hosts = hosts();
        told.resize(hosts.len(), Tally::default());
        for (now, told) in hosts.iter().zip(told) {
            let Tally { host, slots, trouble, losses: (losses, reason), fallback_workdir, .. } =
                now;
            let say = |news: &str| {
                self.say(&format!("convoke: {}\n", printable(format!("{host} {news}"))))
            };
            let is_news = *losses > told.losses.0;
            if is_news {
                say(&format!("{}: {reason}", if *slots == 0 { "is left out" } else { "is lost" }));
            }
            if trouble.is_none() && (is_news || told.trouble.is_some()) {
                say("is back");
            }
            if let Some(folder) = fallback_workdir
                .as_ref()
                .filter(|_| *fallback_workdir != told.fallback_workdir && !self.is_quiet)
            {
                say(&format!(
                    "works in {folder:?}, since another project's farm is copying files to the directory"
                ));
            }
            if now.repeats > 0 && told.repeats == 0 && !self.is_quiet {
                say(
                    "runs tasks again, and in turns, since one has changed a sent file that they shared",
                );
            }
            told.clone_from(now);
        }
    }

    pub(super) fn set_len(&self, len: u64) {
        self.bar.set_length(len);
        self.bar.set_style(style(WITH_LENGTH));
    }

    pub(super) fn skip(&self) {
        self.counts().skipped += 1;
        self.bar.inc(1);
        self.bar.reset_eta();
    }

    pub(super) fn count(&self, status: &Status) {
        let mut counts = self.counts();
        if status.is_success() {
            counts.succeeded += 1;
        } else {
            counts.failed += 1;
            self.bar.set_message(format!("({} failed)", counts.failed));
        }
        self.bar.inc(1);
    }

    pub(super) fn finish(&self, farm: &Farm, as_json: bool) {
        self.tell_of(|| farm.hosts());
        let hosts = farm.hosts();
        self.bar.finish_and_clear();
        let Counts { succeeded, failed, skipped, .. } = *self.counts();
        let seconds = self.bar.elapsed().as_secs_f64();
        let object = |Tally { host, slots, succeeded, failed, time, trouble, .. }: &Tally| {
            json!({
                "host": host, "slots": slots, "succeeded": succeeded, "failed": failed,
                "seconds": time.as_secs_f64(), "trouble": trouble,
            })
        };
        let row = |Tally { host, slots, succeeded, failed, time, trouble, .. }: &Tally| {
            let counts = [u64::from(*slots), *succeeded, *failed].map(|count| count.to_string());
            let rest = [format!("{:.2}", time.as_secs_f64()), trouble.clone().unwrap_or_default()];
            [host.clone()].into_iter().chain(counts).chain(rest).collect()
        };
        if as_json {
            let hosts: Value = hosts.iter().map(object).collect();
            let all = json!({ "succeeded": succeeded, "failed": failed, "skipped": skipped, "seconds": seconds, "hosts": hosts });
            self.say(&format!("{all}\n"));
        } else if !self.is_quiet {
            let earlier = if skipped > 0 {
                format!(", and {skipped} had succeeded before")
            } else {
                String::new()
            };
            let hosts = table(
                &["host", ">slots", ">succeeded", ">failed", ">task s", ""],
                hosts.iter().map(row),
            );
            self.say(&format!(
                "{hosts}{succeeded} succeeded and {failed} failed in {seconds:.2} s{earlier}\n"
            ));
        }
    }
}
