//! How a process with transparent memory ends, when it must.

use super::*;

#[track_caller]
fn ends(what: &str, status: i32, words: &str) {
    let ending = outcome(&mut run(2, &[env!("CARGO_BIN_EXE_paging-rank"), what]));
    assert!(ending.0 == status && ending.2.contains(words), "{ending:?}");
}

#[test]
fn a_real_segmentation_fault_still_crashes() {
    ends("stray", 139, "rank 0 failed with signal: 11 (SIGSEGV)");
    ends("constant", 139, "rank 0 failed with signal: 11 (SIGSEGV)");
    ends("overflow", 134, "has overflowed its stack");
}

#[test]
fn a_dead_owner_is_named() {
    let words = ["--keep-going", env!("CARGO_BIN_EXE_paging-rank"), "orphan"];
    let error = outcome(&mut run(2, &words)).2;
    assert!(
        error.contains("rank 0 cannot get a page of transparent memory: rank 1 closed its"),
        "{error}"
    );
}

#[test]
fn as_the_buffer_of_a_send_it_is_refused() {
    ends("buffer", 1, "transparent memory was given to an operation as its buffer: copy it first");
}
