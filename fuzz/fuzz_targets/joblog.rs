//! Job logs. One that is refused stays as it is, and any other loses at most an unfinished line and can be resumed.

#![no_main]

#[path = "../../cli/src/farm/joblog.rs"]
#[allow(dead_code, reason = "the command uses the rest")]
mod joblog;

use convoke_fuzz::with_file;

use crate::joblog::{Done, Joblog};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    with_file(input, |path| {
        let left = || std::fs::read(path).expect("it is still there");
        let Ok((mut log, mut done)) = Joblog::open(path) else { return assert_eq!(left(), input) };
        assert!(input.strip_prefix(&*left()).is_some_and(|lost| !lost.contains(&b'\n')));
        log.begin(true).expect("room for a line");
        let mut again = Done::read(path).expect("what was opened can be resumed");
        assert_eq!(again.take(b"echo a"), done.take(b"echo a"));
    });
});
