//! Starting and ending a rank's part in a job, on any [`Driver`].

use core::future::poll_fn;
use core::pin::pin;
use core::time::Duration;

use crate::comm::Comm;
use crate::endpoint::{Endpoint, EndpointRef, Extension};
use crate::engine::{Driver, Machine};
use crate::link::Link;
use crate::operations::{Operation, Waiting};
use crate::vocabulary::linking::{MEMBERSHIP, MULTICAST, PIECES};
use crate::vocabulary::{Cause, Context, Error, Event, HOSTED, Profile, Rank, Result, checksum};
use crate::wire::membership::Ballot;

/// The milliseconds that one bootstrap may take, before a rank looks whether the job is running without it.
const BOOTSTRAP: u32 = 4000;
const FOR_EACH_RANK: u32 = 20;
const BETWEEN_BOOTSTRAPS: Duration = Duration::from_millis(100);

/// [`start`]s the job, runs `program`, and then [`finish`]es the job, or [`abandon`]s it if the
/// program has failed. The driver is kept served while the program waits for anything.
pub fn run<T, E: From<Error>>(
    driver: &impl Driver,
    program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
) -> impl Future<Output = Result<T, E>> {
    run_after(driver, || start(driver), program)
}

/// The same after [`start_or_rejoin`].
pub fn run_or_rejoin<T, E: From<Error>>(
    driver: &impl Driver,
    program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
) -> impl Future<Output = Result<T, E>> {
    run_after(driver, || start_or_rejoin(driver), program)
}

async fn run_after<'d, T, E: From<Error>, S: Future<Output = Result<Comm<'d>>>>(
    driver: &'d impl Driver,
    start: impl FnOnce() -> S,
    program: impl AsyncFnOnce(&Comm<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let world = start().await?;
    let outcome = {
        let mut program = pin!(program(&world));
        poll_fn(|cx| {
            let outcome = program.as_mut().poll(cx);
            // It may be waiting for something that is not ours.
            if outcome.is_pending() {
                Driver::watch(driver, cx.waker());
            }
            outcome
        })
        .await
    };
    end(driver, outcome).await
}

/// Finishes the job, or abandons it if the program has failed.
#[doc(hidden)]
pub async fn end<T, E: From<Error>>(driver: &impl Driver, outcome: Result<T, E>) -> Result<T, E> {
    match outcome {
        Ok(value) => Ok(finish(driver).await.map(|()| value)?),
        Err(error) => {
            abandon(driver).await;
            Err(error)
        }
    }
}

/// Returns the communicator of all ranks. Call it once for a driver.
///
/// Unless the [`Config`](crate::transport::Config) has a profile, it first holds the bootstrap: it
/// waits for every rank, and agrees with them on the limits that collectives keep to.
pub async fn start(driver: &impl Driver) -> Result<Comm<'_>> {
    let (job, engine): (_, &dyn Extension) = (control(driver), driver);
    let profile = match driver.with_engine(|engine| engine.given_profile()) {
        Some(profile) => profile,
        None => {
            let mut least = limits(driver, engine);
            if let Err(error) = job.agree(&mut least).await {
                abandon(driver).await;
                return Err(error);
            }
            end_bootstrap(engine, least)
        }
    };
    world(driver, profile)
}

/// A [`start`] for a job whose ranks may restart, all of which must call it.
///
/// If the job is running already, it waits for as long as it takes until the others let this rank back
/// in, with [`Comm::regroup`]. The join timeout runs only while no such job answers.
/// Otherwise it waits for every rank, or [for a majority](crate::transport::Config::majority_after).
pub async fn start_or_rejoin(driver: &impl Driver) -> Result<Comm<'_>> {
    let (clock, engine): (&dyn Endpoint, &dyn Extension) = (driver, driver);
    if driver.with_engine(|engine| engine.given_profile()).is_some() {
        return Err(Error::Usage(
            "a job that can be rejoined needs its bootstrap: give it no profile",
        ));
    }
    let (patience, majority_after) = engine.engine(|machine| {
        let state = &machine.matching.peers.state;
        (state.join_timeout, state.majority_after)
    });
    let mut deadline = clock.now().plus_millis(patience);
    engine.engine(|machine| machine.with_membership(|_| ()));
    // A majority must not start a job that is running, so it first looks for one.
    let mut attempt =
        if majority_after == 0 { with_all(driver).await } else { Err(Error::Timeout) };
    loop {
        let error = match attempt {
            Ok(profile) => return world(driver, profile),
            Err(error) if may_pass(error) => error,
            Err(error) => {
                abandon(driver).await;
                return Err(error);
            }
        };
        engine.engine(|machine| {
            machine.start_over();
            machine.with_membership(|mut membership| membership.begin_rejoining());
        });
        let job = control(driver);
        Waiting::until(&job.endpoint, Event::Verdict).await?;
        match engine.engine(|machine| {
            (machine.membership().verdict(), machine.membership().state.has_found_job())
        }) {
            (Ok((_, profile)), _) => return world(driver, profile),
            _ if is_last(driver) => return Err(Error::Coordinator(Cause::Over)),
            (_, true) => deadline = job.now().plus_millis(patience),
            _ if job.now() >= deadline => return Err(error),
            _ => {}
        }
        engine.engine(|machine| machine.start_over());
        attempt = match majority_after {
            0 => job.sleep(BETWEEN_BOOTSTRAPS).await.and(with_all(driver).await),
            wait => with_majority(driver, wait).await,
        };
    }
}

/// Whether the launcher has seen every other rank end for good.
fn is_last(driver: &impl Driver) -> bool {
    HOSTED
        && driver.with_engine(|engine| {
            let (own, size) = (engine.rank(), engine.size());
            let mut others = (0..size).map(Rank).filter(|&rank| rank != own);
            engine.link().launcher().is_some_and(|it| others.all(|rank| it.has_ended(rank)))
        })
}

/// The milliseconds for which a rank that is starting may be out of reach, or take over its part.
fn attempt_time(driver: &impl Driver) -> u32 {
    driver.with_engine(|engine| {
        BOOTSTRAP + FOR_EACH_RANK * engine.size() + 16 * engine.link().latency()
    })
}

/// One attempt at a bootstrap.
async fn with_all(driver: &impl Driver) -> Result<Profile> {
    let (job, mut least) = (control(driver), limits(driver, driver));
    let engine: &dyn Extension = driver;
    match job.agree(&mut least).deadline(job.now().plus_millis(attempt_time(driver))).await {
        Ok(()) => Ok(end_bootstrap(engine, least)),
        Err(Error::Timeout) => Err(engine.engine(|machine| machine.membership().bootstrap_error())),
        Err(error) => Err(error),
    }
}

/// The same among the ranks that are there within `wait` milliseconds, who first agree on who that is.
async fn with_majority(driver: &impl Driver, wait: u32) -> Result<Profile> {
    let (mut all, engine): (_, &dyn Extension) = (control(driver), driver);
    all.context = Context::WORLD;
    let bear =
        |absence| engine.engine(|machine| machine.matching.peers.state.join_timeout = absence);
    // Ranks whose attempts fail must not keep in step.
    let lot = engine.engine(|machine| machine.matching.peers.lot());
    let (mut shrinking, until) =
        (all.shrink(), all.now().plus_millis(wait.saturating_add(lot % 1000)));
    bear(0);
    let early = (&mut shrinking).deadline(until).await;
    bear(attempt_time(driver));
    let present = match early {
        Err(Error::Timeout) => shrinking.await?,
        other => other?,
    };
    let mut least = limits(driver, engine);
    present.agree(&mut least).await.map(|()| end_bootstrap(engine, least))
}

/// Whether a bootstrap may have failed only because the job is running, or because a rank is restarting.
fn may_pass(error: Error) -> bool {
    use Cause::*;
    match error {
        Error::Lost { cause, .. } => !matches!(
            cause,
            WrongKey | WrongVersion | OldVersion | WrongJob | Garbled | Full | NoSocket
        ),
        error => matches!(
            error,
            Error::Abandoned { .. }
                | Error::Minority { .. }
                | Error::Shrinking { .. }
                | Error::Timeout
        ),
    }
}

/// A rank whose host has too few says 1 if it reaches all others through shared memory, and else 0.
const ENOUGH_CORES: u32 = 2;

/// What the bootstrap finds the least of.
fn limits(endpoint: &dyn Endpoint, engine: &dyn Extension) -> [u32; 8] {
    let scratch = endpoint.scratch().block_size().try_into().unwrap_or(u32::MAX);
    engine.engine(|machine| {
        let [view, complement] = view_of_hosts(machine);
        let peers = &mut machine.matching.peers;
        let has_multicast = peers.link.broadcaster().is_some();
        let cores = match peers.link.is_oversubscribed() {
            #[cfg(not(target_os = "none"))]
            true if peers.link.shares_memory() => 1,
            true => 0,
            false => ENOUGH_CORES,
        };
        [
            scratch,
            peers.connection_limit(),
            peers.lot(),
            has_multicast.into(),
            cores,
            view,
            complement,
            (HOSTED && peers.state.is_mpi).into(),
        ]
    })
}

/// The least of all ranks' are each other's complements if all see the same hosts. A board saves the flash.
fn view_of_hosts(machine: &Machine<'_>) -> [u32; 2] {
    if !cfg!(feature = "std") {
        return [0; 2];
    }
    let peers = &machine.matching.peers;
    let view = checksum((0..peers.size()).map(|rank| peers.link.host(Rank(rank)) as usize));
    // Neither word is 0, so that a board's never pass for agreement.
    let view = view.clamp(1, u32::MAX - 1);
    [view, !view]
}

fn end_bootstrap(engine: &dyn Extension, least: [u32; 8]) -> Profile {
    let [scratch, connections, lot, has_multicast, cores, view, complement, is_all_mpi] = least;
    let profile = Profile {
        has_multicast: has_multicast == 1,
        is_oversubscribed: cores < ENOUGH_CORES && view == !complement,
        shares_memory: cores == 1,
        knows_hosts: view == !complement,
        ..Profile::new(scratch, connections)
    };
    engine.engine(|machine| {
        machine.matching.peers.all_joined(profile, lot);
        machine.matching.peers.state.is_all_mpi = HOSTED && is_all_mpi == 1;
        machine.matching.peers.record(Ballot::blank(lot));
    });
    profile
}

fn world(driver: &impl Driver, profile: Profile) -> Result<Comm<'_>> {
    let mut world = control(driver);
    (world.context, world.profile) = (Context::WORLD, profile);
    // The types of the link and the scratch are known here, so the compiler can tell that the code is not needed.
    if Driver::scratch(driver).block_size() >= Profile::LARGE_SCRATCH {
        PIECES.link();
    }
    if driver.with_engine(|engine| engine.link().broadcaster().is_some()) {
        MULTICAST.link();
    }
    world.check_scratch().map(|()| world.with_leaders())
}

/// Waits until every rank has finished and every message has arrived, and closes the connections.
///
/// It fails if a rank was lost, if a message to this rank was never received, or if ranks
/// disagreed on a collective and the program has not been told. After a [`Comm::shrink`] it does not
/// fail for a loss.
pub async fn finish(driver: &impl Driver) -> Result<()> {
    let (job, engine): (_, &dyn Extension) = (control(driver), driver);
    end_requests(&job);
    job.skip_collective();
    let mut outcome = Waiting::until(&job.endpoint, Event::Drained).await;
    let agreed = match engine.engine(|machine| machine.take_leave()) && MEMBERSHIP.is_linked() {
        true => Waiting::until(&job.endpoint, Event::Verdict).await,
        false => job.agree(&mut []).await,
    };
    keep_first(&mut outcome, &agreed);
    let closed = Waiting::until(&job.endpoint, Event::Closed).await;
    // By now the peers have said what they called, where their messages have met no receive.
    engine.with_machine(&mut |machine: &mut Machine<'_>| match machine.check_leftovers() {
        // A disagreement explains a peer's failure, and a peer's failure a message left over.
        mismatch @ Err(Error::Mismatch { .. }) => outcome = mismatch,
        leftovers => keep_first(&mut outcome, &leftovers),
    });
    keep_first(&mut outcome, &closed);
    outcome
}

#[inline(never)]
fn keep_first(outcome: &mut Result<()>, next: &Result<()>) {
    if outcome.is_ok() {
        *outcome = *next;
    }
}

/// Leaves the job without waiting for the others to finish. They see this rank as failed.
pub async fn abandon(driver: &impl Driver) {
    let job = control(driver);
    end_requests(&job);
    // The rank has an error to report already.
    let _ = Waiting::until(&job.endpoint, Event::Abandoned).await;
}

/// Cancels those that the program has forgotten, or has left with another thread.
#[allow(unused_variables, reason = "a board's requests end with their scope")]
fn end_requests(job: &Comm<'_>) {
    #[cfg(feature = "std")]
    job.endpoint.executor().into_iter().for_each(|executor| executor.cancel_all());
}

/// The communicator on which the job starts and ends.
fn control(driver: &impl Driver) -> Comm<'_> {
    let place = driver.with_engine(|engine| (engine.rank(), engine.size()));
    Comm::of_all(EndpointRef::new(driver), Context::JOB, place, Profile::LEAST)
}
