//! A proxy: the checked rank that does what one process tells it of.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;

use convoke::{Comm, Instant};
use convoke_core::internals::untyped;
use convoke_runtime::check_protocol::{Action, Message, Record, Reply};

use super::Search;
use super::arbiter::Arbitration;
use super::clock::Clock;
use super::messages::Id;
use super::processes::Processes;
use super::requests::{Part, Request};
use super::run::Run;
use super::trace::Finding;

pub(super) type Result<T> = std::result::Result<T, Finding>;

/// The least and the most by which the time goes on when a process only looks at it again.
const STEPS: [f64; 2] = [1e-6, 0.1];

pub(super) struct Proxy<'a> {
    pub(super) run: &'a Run,
    pub(super) processes: &'a Processes,
    pub(super) world: Comm<'static>,
    pub(super) rank: u32,
    /// How many the program has.
    pub(super) ranks: u32,
    pub(super) arbitration: Arbitration,
    /// The call that the process is in.
    pub(super) call: String,
    pub(super) clock: Clock,
    /// A hash of all that timing has decided for it, here or at the ranks that it has heard from. The checker takes ranks
    /// that have had the same messages to be in one state, so its messages carry this in place of the program's data.
    pub(super) digest: u32,
    /// How many messages it has sent, and how many collectives it has called in each context.
    pub(super) sent: u32,
    pub(super) collectives: BTreeMap<u32, u32>,
    /// By their numbers.
    pub(super) requests: BTreeMap<u32, Request>,
    /// Sends that the process will not ask about again.
    pub(super) detached: Vec<Part>,
    /// The headings of those that take room in an attached buffer.
    pub(super) buffered: Vec<(Id, Message)>,
    /// The seconds that it has spent watching the clock, and how many the next look takes.
    watched: f64,
    step: f64,
    is_finalised: bool,
}

pub(super) fn hash(value: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as u32
}

pub(super) async fn live(
    search: &Search<'_>,
    (run, processes): (&Run, &Processes),
    world: &Comm<'_>,
) -> Result<()> {
    let (call, clock, sent, collectives, requests, detached, buffered, watched, is_finalised) =
        Default::default();
    let mut proxy = Proxy {
        run,
        processes,
        world: world.to_static()?,
        rank: world.rank().0,
        ranks: search.arguments.ranks,
        arbitration: search.arbitration,
        call,
        clock,
        digest: 0,
        sent,
        collectives,
        requests,
        detached,
        buffered,
        watched,
        step: STEPS[0],
        is_finalised,
    };
    // To drop its requests takes steps, in which other proxies go on. They must know by then.
    proxy.follow().await.inspect_err(|finding| run.find(finding.clone()))?;
    search.whole_runs.fetch_add((proxy.rank == 0).into(), Relaxed);
    Ok(())
}

impl Proxy<'_> {
    async fn follow(&mut self) -> Result<()> {
        loop {
            self.run.trace.borrow().finding.clone().map_or(Ok(()), Err)?;
            let Some(Record { call, own, action }) =
                self.processes.hear(self.rank, self.is_finalised)?
            else {
                return Ok(());
            };
            self.clock.tick(self.rank);
            self.note_own_accesses(own, &call)?;
            self.tell(format!("calls {call}"));
            self.run.trace.borrow_mut().calls.insert(self.rank, call.clone());
            self.call = call;
            let mut reply = self.perform(action).await?;
            reply.delivered.extend(self.settle_freed().await?);
            self.run.trace.borrow_mut().calls.remove(&self.rank);
            self.processes.reply(self.rank, &reply);
        }
    }

    async fn perform(&mut self, action: Action) -> Result<Reply> {
        let (mut reply, step) = (Reply::default(), std::mem::replace(&mut self.step, STEPS[0]));
        match action {
            Action::Send(message, mode) => self.send(message, mode).await?,
            Action::Receive(selector) => reply.message = Some(self.receive(selector).await?),
            Action::Exchange(message, selector) => {
                reply.message = Some(self.exchange(message, selector).await?);
            }
            Action::Probe { selector, waits } => {
                reply.message = self.probe(selector, waits).await?
            }
            Action::Collectives(collectives) => {
                for collective in collectives {
                    self.meet(collective).await?;
                }
            }
            Action::Finalize(collective) => {
                self.meet(collective).await?;
                reply.delivered = self.settle_freed().await?;
                self.check_freed_have_ended()?;
                self.finalise().await?;
            }
            Action::Start(number, operation) => self.start(number, operation)?,
            Action::Complete { requests, needs_all, waits } => {
                reply.completed = self.complete(&requests, needs_all, waits).await?;
                reply.completed.iter().for_each(|(number, _)| self.learn((number, waits)));
            }
            Action::Cancel(number) => reply.completed.extend(self.cancel(number)?),
            Action::Free(number) => self.free(number),
            Action::Vacate => reply.vacated = self.vacate(),
            Action::Window(window, action) => self.one_sided(window, action).await?,
            Action::Clock => {
                // A loop that waits for a time to pass must soon end.
                (self.watched, self.step) = (self.watched + step, STEPS[1].min(2.0 * step));
                reply.seconds = (self.world.now() - Instant::ZERO).as_secs_f64() + self.watched;
            }
            Action::Returned | Action::Fault(_) | Action::GiveUp(_) => {
                unreachable!("those are heard elsewhere")
            }
        }
        Ok(reply)
    }

    /// Every rank is in `MPI_Finalize`.
    async fn finalise(&mut self) -> Result<()> {
        self.check_all_is_received()?;
        for send in std::mem::take(&mut self.detached) {
            send.await?;
        }
        self.is_finalised = true;
        self.dismiss_arbiter().await
    }

    pub(super) fn learn(&mut self, news: impl Hash) {
        self.digest = hash((self.digest, news));
    }

    pub(super) fn tell(&self, words: String) {
        self.run.trace.borrow_mut().tell(self.rank, words);
    }

    /// The world, with the messages of that context alone.
    pub(super) fn within(&self, context: u32) -> Comm<'static> {
        untyped::apart(&self.world, context)
    }
}
