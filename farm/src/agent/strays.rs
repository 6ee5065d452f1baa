//! Processes that have left their task's group but not the session, as `timeout` and all that it runs do.
//!
//! They are known by a variable that they have inherited. Only Linux shows that, and elsewhere there are none.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Pid;

/// When all tasks are ended at once, one search serves many.
const FRESH: Duration = Duration::from_millis(20);

/// The groups of each task, by the variable's value; and when they were found.
#[derive(Default)]
pub(super) struct Strays(HashMap<Vec<u8>, HashSet<Pid>>, Option<Instant>);

/// The group and the session of the process with this folder. Either is 0 if it began outside our container.
fn place(process: &Path) -> Option<(i32, i32)> {
    let stat = fs::read(process.join("stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let mut numbers = after_name.split_whitespace().skip(2).map(|field| field.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

impl Strays {
    /// The groups that have a process in which the variable of that `name` has the `value`.
    pub(super) fn of(&mut self, name: &str, value: &str) -> Vec<Pid> {
        if self.1.is_none_or(|found| found.elapsed() > FRESH) {
            let (prefix, ours) = (format!("{name}="), place(Path::new("/proc/self")));
            let marked = |entry: fs::DirEntry| {
                let (group, _) =
                    place(&entry.path()).filter(|it| Some(it.1) == ours.map(|ours| ours.1))?;
                let group = Pid::from_raw(group)?;
                let variables = fs::read(entry.path().join("environ")).ok()?;
                let mut variables = variables.split(|&byte| byte == 0);
                Some((variables.find_map(|it| it.strip_prefix(prefix.as_bytes()))?.to_vec(), group))
            };
            self.0.clear();
            for (value, group) in
                fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(marked)
            {
                self.0.entry(value).or_default().insert(group);
            }
            self.1 = Some(Instant::now());
        }
        self.0.get(value.as_bytes()).into_iter().flatten().copied().collect()
    }
}
