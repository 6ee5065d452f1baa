//! The promises that every Convoke transport keeps, as tests that its author can run.
//!
//! A [`Harness`] says how to start a job on the transport, and how to stop one of its ranks for a
//! while. [`conformance!`] then turns every case into a `#[test]`. With this crate as a development
//! dependency, a file in `tests/` needs no more than this, here for the simulator's links:
//!
//! ```
//! use std::future::poll_fn;
//! use std::task::Poll;
//! use std::time::Duration;
//!
//! use convoke_conformance::{Harness, Setup, conformance};
//! use convoke_core::transport::{Guard, Idle, Link};
//! use convoke_mem::{MemoryDriver, Simulation};
//!
//! struct Simulated;
//!
//! impl Harness for Simulated {
//!     type Node = MemoryDriver;
//!     const SEEDS: u64 = 2;
//!
//!     fn launch<R: Send>(setup: Setup, body: impl AsyncFn(&MemoryDriver) -> R + Sync) -> Vec<R> {
//!         let simulation = Simulation::new(setup.ranks).seed(setup.seed).limits(setup.limits);
//!         simulation.configure(setup.configure).run_drivers(body)
//!     }
//!
//!     async fn freeze(node: &MemoryDriver, duration: Duration) {
//!         // Only the clock is looked at, so the engine answers nobody.
//!         let until = node.with_engine(|engine| engine.link().now()) + duration;
//!         poll_fn(|cx| {
//!             node.with_engine(|engine| {
//!                 engine.link().wake_at(until, cx.waker());
//!                 if engine.link().now() < until { Poll::Pending } else { Poll::Ready(()) }
//!             })
//!         })
//!         .await
//!     }
//! }
//!
//! conformance!(Simulated);
//!
//! // Each case is also a plain function, which panics if the promise is broken.
//! fn main() {
//!     convoke_conformance::messages::arrive_in_the_order_sent::<Simulated>();
//! }
//! ```
//!
//! The bytes on the wire are the core's alone, and are not tested here.

pub mod agreement;
pub mod cancelling;
pub mod flow;
pub mod groups;
pub mod liveness;
pub mod memory;
pub mod messages;
mod reference;
pub mod windows;

use std::fmt::Debug;
use std::sync::Mutex;
use std::time::Duration;

use convoke_core::transport::{Config, Driver};
use convoke_core::{Comm, Error, Rank, Result, Tag, job};
use convoke_heap::Limits;
use futures_util::future::LocalBoxFuture;

// Convoke's other tests use them too.
#[doc(hidden)]
pub use crate::reference::{pattern, pinned};

/// One job for a [`Harness`] to run.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// How many ranks it has.
    pub ranks: u32,
    /// Every rank's memory.
    pub limits: Limits,
    /// To be applied to each rank's settings.
    pub configure: fn(&mut Config),
    /// For a transport that makes random choices.
    pub seed: u64,
}

/// A transport under test.
pub trait Harness {
    /// Its driver.
    type Node: Driver;

    /// With how many seeds to run each job.
    const SEEDS: u64;

    /// Long enough for a peer to do all that it can.
    const PAUSE: Duration = Duration::from_millis(60);

    /// A short liveness time, which a healthy link never comes near.
    const LIVENESS: Duration = Duration::from_secs(1);

    /// Runs `body` on every rank, and returns the results in rank order. A rank's connections
    /// are dropped when its `body` returns.
    fn launch<R: Send>(setup: Setup, body: impl AsyncFn(&Self::Node) -> R + Sync) -> Vec<R>;

    /// Stops the rank, as a debugger would: its connections stay open, and nothing answers.
    fn freeze(node: &Self::Node, duration: Duration) -> impl Future<Output = ()>;
}

const ZERO: Rank = Rank(0);
const ONE: Rank = Rank(1);
const TWO: Rank = Rank(2);
const TAG: Tag = Tag(7);
/// Longer than any message that is sent before its receive has started.
const LONG: usize = 300_000;

/// A PC's limits, a little credit, and the smallest storage.
fn storages() -> [Limits; 3] {
    let mut small = Limits::SMALLEST;
    (small.credit, small.buffer, small.scratch) = (400, 200, 1000);
    [Limits::HOST, small, Limits::SMALLEST]
}

fn setups<H: Harness>(ranks: u32, storages: &[Limits]) -> impl Iterator<Item = Setup> {
    storages.iter().flat_map(move |&limits| {
        (0..H::SEEDS).map(move |seed| Setup { ranks, limits, configure: |_| (), seed })
    })
}

/// [`Harness::launch`] behind a pointer, so that it is compiled once for a transport and not for each case.
fn launch<H: Harness, R: Send>(setup: Setup, body: impl AsyncFn(&H::Node) -> R + Sync) -> Vec<R> {
    fn once<H: Harness>(setup: Setup, body: &(dyn Erased<H::Node> + Sync)) -> Vec<usize> {
        H::launch(setup, async |node| body.call(node).await)
    }
    let results = Mutex::new(Vec::new());
    let places = once::<H>(setup, &async |node: &H::Node| {
        let result = body(node).await;
        let mut results = results.lock().unwrap();
        results.push(Some(result));
        results.len() - 1
    });
    let mut results = results.into_inner().unwrap();
    places.into_iter().map(|place| results[place].take().unwrap()).collect()
}

/// A rank's body, which gives the place where it has left its result.
trait Erased<N> {
    fn call<'a>(&'a self, node: &'a N) -> LocalBoxFuture<'a, usize>;
}

impl<N, F: AsyncFn(&N) -> usize> Erased<N> for F {
    fn call<'a>(&'a self, node: &'a N) -> LocalBoxFuture<'a, usize> {
        Box::pin(self(node))
    }
}

/// Runs `program` as a whole job.
fn run<H: Harness, T: Send>(
    setup: Setup,
    program: impl AsyncFn(&Comm<'_>) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    launch::<H, _>(setup, async |node| job::run(node, &program).await)
}

/// `program`, and the job around it, must succeed on every rank.
fn succeeds_with<H: Harness>(
    ranks: u32,
    storages: &[Limits],
    program: impl AsyncFn(&Comm<'_>) -> Result<()> + Sync,
) {
    for setup in setups::<H>(ranks, storages) {
        assert_eq!(run::<H, _>(setup, &program), vec![Ok(()); ranks as usize], "{setup:?}");
    }
}

fn succeeds<H: Harness>(ranks: u32, program: impl AsyncFn(&Comm<'_>) -> Result<()> + Sync) {
    succeeds_with::<H>(ranks, &storages(), program);
}

#[track_caller]
fn message<T: Debug>(result: Result<T>) -> String {
    sentence(result.expect_err("it should have failed"))
}

/// An error's text, without its source line.
#[doc(hidden)]
pub fn sentence(error: Error) -> String {
    let text = error.to_string();
    let line = text.find(".rs:").and_then(|file| text[..file].rfind(", at "));
    text[..line.unwrap_or(text.len())].into()
}

/// The rank that an error calls lost.
#[track_caller]
fn lost<T: Debug>(result: Result<T>) -> Rank {
    match result {
        Err(Error::Lost { rank, .. }) => rank,
        other => panic!("{other:?} names no lost rank"),
    }
}

/// Makes a test of each conformance case, for a [`Harness`].
#[macro_export]
macro_rules! conformance {
    ($harness:ty) => {
        $crate::conformance!($harness;
            messages: [
                arrive_in_the_order_sent,
                receives_match_in_the_order_started,
                wildcards_say_what_they_took,
                a_wildcard_never_catches_a_collective,
                reach_oneself,
                a_synchronous_send_waits_for_its_receive,
                probes_see_without_taking,
                shift_round_a_ring,
                replacing_works_with_plain_sends_and_receives,
                carry_serde_values,
                a_value_of_another_type_is_refused_and_stays_if_short,
                wait_any_gives_each_operation_once,
                bad_arguments_start_nothing,
            ],
            flow: [
                a_thousand_sends_are_received_in_reverse,
                a_fast_sender_is_slowed,
                both_sides_send_more_than_any_buffer_holds,
                the_last_message_arrives_whole,
                a_completed_send_outlives_its_failed_sender,
                running_out_names_the_limit,
                collectives_keep_to_few_connections,
            ],
            groups: [
                communicators_never_see_each_others_messages,
                collectives_of_several_communicators_run_together,
                a_multicast_leaves_the_others_alone,
                views_fill_a_halo,
            ],
            agreement: [
                a_message_that_does_not_fit_stays,
                a_message_left_over_fails_the_job,
                disagreeing_collectives_name_both_sides,
                a_collective_that_one_rank_skips_is_named,
                a_late_rank_learns_of_a_disagreement_that_the_other_ignores,
                a_disagreement_is_found_however_old,
                reductions_give_the_same_bits,
                another_key_is_refused,
                another_job_is_refused,
            ],
            cancelling: [
                before_a_match_loses_nothing,
                a_matched_send_fails_its_receive,
                a_matched_receive_fails_its_send,
                a_forgotten_send_is_never_received,
                a_send_that_times_out_is_not_received,
                a_collective_poisons_only_collectives,
                an_unpolled_operation_does_not_fail_a_wait_for_another_rank,
                an_unpolled_operation_holds_up_no_other,
            ],
            windows: [
                puts_and_gets_carry_any_length,
                no_addition_is_lost,
                compare_and_swap_has_one_winner,
                a_flush_comes_before_a_message,
                locks_keep_out_and_share,
                out_of_bounds_harms_nothing,
                a_cancelled_operation_leaves_the_window_usable,
                a_dead_target_or_holder_is_named,
            ],
            memory: [
                every_mode_keeps_every_write,
                a_lock_hands_on_what_it_guards,
                a_flag_that_is_watched_changes,
                a_dead_owner_is_named,
            ],
            liveness: [
                a_crash_names_the_rank,
                a_crash_ends_a_collective_everywhere,
                the_survivors_of_a_crash_shrink_and_end_well,
                a_wildcard_reports_each_death_once,
                a_dead_ranks_offers_are_one_report,
                silence_names_the_rank,
                an_announced_absence_is_borne,
                a_slow_rank_is_not_silent,
                waiting_for_a_finished_rank_fails,
                an_absent_rank_is_named,
                a_waiting_rank_is_left_asleep,
            ],
        );
    };
    ($harness:ty; $($module:ident: [$($case:ident,)*],)*) => {$(
        mod $module {
            use super::*;
            $(
                #[test]
                fn $case() {
                    $crate::$module::$case::<$harness>();
                }
            )*
        }
    )*};
}
