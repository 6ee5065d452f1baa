//! Nesting, and the ways in which a fiber ends.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use super::*;

#[test]
fn the_innermost_fiber_is_the_one_that_pauses() {
    let log = RefCell::new(Vec::new());
    let note = |step| log.borrow_mut().push(step);
    let inner = || (note(1), suspend(), note(4)).0;
    let steer_inner = |mut fibers: Fibers<'_>| {
        fibers.resume(0);
        note(2);
        suspend();
        fibers.resume(0);
        note(5);
        suspend();
    };
    let outer = || Stacks::default().scope([inner], steer_inner).unwrap();
    let steer = |mut fibers: Fibers<'_>| {
        for step in [3, 6] {
            fibers.resume(0);
            assert!(!is_inside());
            note(step);
        }
    };
    Stacks::default().scope([outer], steer).unwrap();
    assert_eq!(*log.borrow(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_scope_ends_its_fibers_and_keeps_their_stacks() {
    let (held, mut stacks) = (Rc::new(()), Stacks::default());
    for _ in 0..2 {
        let bodies = [held.clone(), held.clone()].map(|held| move || (suspend(), drop(held)).0);
        let steer = |mut fibers: Fibers<'_>| {
            fibers.resume(0);
            Rc::strong_count(&held)
        };
        assert_eq!(stacks.scope(bodies, steer).unwrap(), 3);
        assert_eq!((Rc::strong_count(&held), stacks.0.len(), is_inside()), (1, 2, false));
    }
}

#[test]
fn a_panic_reaches_the_resumer_and_ends_the_others() {
    let held = Rc::new(());
    let body = |fails: bool| {
        let held = held.clone();
        move || {
            assert!(!fails, "its own");
            suspend();
            drop(held);
        }
    };
    let run = || Stacks::default().scope([false, true].map(body), |mut all| all.resume_all());
    let payload = catch_unwind(AssertUnwindSafe(run)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"its own"));
    assert_eq!((Rc::strong_count(&held), is_inside()), (1, false));
}

#[test]
#[should_panic = "only a fiber can be suspended"]
fn a_thread_cannot_be_suspended() {
    suspend();
}
