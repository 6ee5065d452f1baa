//! What every rank does: it takes a batch, runs a stage on it, and hands it on.

use core::convert::Infallible;
use core::future::{pending, poll_fn};
use core::pin::pin;
use core::time::Duration;

use super::buffer::has_large_buffers;
use super::graph::Kind;
use super::message::{Done, Note, Order, label, open};
use super::messenger::{Messenger, ShortMessage, Topic, is_peers};
use super::problem::Fault;
use super::stages::Batch;
use super::{Buffer, MOST, Problem, Stages};
use crate::{Any, Error, Instant, Rank, Result};

/// Batches are meant to take a millisecond, but items can turn out heavier than those before them.
const OVERDUE: Duration = Duration::from_millis(30);

struct Worker<'a, B> {
    messenger: &'a Messenger<'a>,
    input: B,
    output: B,
    /// How long the next rank has kept the last batch waiting.
    blocked: Duration,
}

/// It goes on until it is dropped, unless this rank's own engine fails.
pub(super) async fn work<B: Buffer>(
    messenger: &Messenger<'_>,
    mut stages: impl Stages,
) -> Result<Infallible> {
    let (comm, conductor, has_large_buffers) =
        (&messenger.comm, messenger.flow.conductor, has_large_buffers::<B>());
    let mut worker =
        Worker { messenger, input: B::default(), output: B::default(), blocked: Duration::ZERO };
    let host = comm.endpoint.host_of(comm.position_in_job.job_rank);
    tell(
        messenger,
        Note::Hello {
            graph_hash: messenger.flow.graph_hash(),
            able: stages.able(),
            has_large_buffers,
            host,
        },
    )
    .await?;
    let from =
        if has_large_buffers && comm.rank != conductor { Any.into() } else { conductor.into() };
    let fault = loop {
        match messenger.receive(from, Topic::Order, &mut worker.input).await {
            Ok(_) => match worker.serve(&mut stages).await? {
                Ok(()) => {}
                Err(fault) => break fault,
            },
            Err(Error::TooLong { .. }) => break Problem::TooLong.into(),
            Err(Error::Cancelled { .. }) => {}
            Err(Error::Lost { rank, .. }) if comm.here(rank) != Some(conductor) => {
                worker.part(comm.here(rank)).await?
            }
            Err(error) if is_peers(&error) => return pending().await,
            Err(error) => return Err(error),
        }
    };
    tell(messenger, Note::Failed(fault.at(comm.rank.index()))).await?;
    pending().await
}

/// If the conductor is gone, the wait for its word to stop says so.
async fn send_home(messenger: &Messenger<'_>, bytes: &[u8]) -> Result<()> {
    match messenger.send(messenger.flow.conductor, Topic::Note, bytes).await {
        Err(error) if is_peers(&error) => pending().await,
        sent => sent,
    }
}

pub(super) async fn tell(messenger: &Messenger<'_>, note: Note) -> Result<()> {
    let mut short = ShortMessage::new();
    label(&mut short, &note).map_err(|problem| messenger.error(problem.into()))?;
    send_home(messenger, &short).await
}

impl<B: Buffer> Worker<'_, B> {
    async fn part(&self, rank: Option<Rank>) -> Result<()> {
        match rank {
            Some(rank) => tell(self.messenger, Note::Parted(rank.0)).await,
            None => Ok(()),
        }
    }

    /// Runs the order in the input, and then each next stage of its trip that is on this rank too.
    async fn serve(&mut self, stages: &mut impl Stages) -> Result<Result<(), Fault>> {
        let comm = &self.messenger.comm;
        let (len, mut order) = match open::<Order>(&self.input) {
            Ok((records, order)) => (records.len(), order),
            Err(problem) => return Ok(Err(problem.into())),
        };
        self.input.resize(len);
        loop {
            let stage = order.route.get(usize::from(order.hop)).map(|hop| usize::from(hop.1));
            let Some(stage) = stage.filter(|&stage| stage < MOST) else {
                return Ok(Err(Problem::OtherFlow.into()));
            };
            let done = self.run(stages, stage, &order).await;
            order.hop += 1;
            let next = order.route.get(usize::from(order.hop)).map(|hop| Rank(hop.0));
            let labelled = done.map(Note::Done).and_then(|note| {
                match next {
                    None => label(&mut self.output, &note)?,
                    Some(rank) if rank != comm.rank => label(&mut self.output, &order)?,
                    Some(_) => {}
                }
                Ok(note)
            });
            match (labelled, next) {
                (Err(problem), _) => return Ok(Err(problem.of(stage))),
                (Ok(_), None) => return send_home(self.messenger, &self.output).await.map(Ok),
                (Ok(note), Some(rank)) => {
                    tell(self.messenger, note).await?;
                    if rank != comm.rank {
                        return self.hand_on(rank).await.map(Ok);
                    }
                    core::mem::swap(&mut self.input, &mut self.output);
                }
            }
        }
    }

    async fn run(
        &mut self,
        stages: &mut impl Stages,
        stage: usize,
        order: &Order,
    ) -> Result<Done, Problem> {
        let (messenger, input, output) = (self.messenger, &*self.input, &mut self.output);
        output.resize(0);
        let node = messenger.flow.stages.get(stage).ok_or(Problem::OtherFlow)?;
        // Any other stage with state has its next batch behind this one, and must keep the order.
        let may_stop = !node.keeps_state || matches!(node.kind, Kind::Source | Kind::FlatMap);
        let (start, mut end) = (messenger.comm.now(), Instant::ZERO);
        let is_overdue = &|| may_stop && messenger.comm.now() - start > OVERDUE;
        let mut batch = Batch {
            stage,
            task: order.task,
            keeps_state: node.keeps_state,
            input,
            output,
            wanted: order.wanted,
            is_overdue,
            count: 0,
            has_ended: false,
        };
        {
            let mut run = pin!(stages.run(&mut batch));
            let timed = poll_fn(|cx| {
                let (before, outcome, after) =
                    (messenger.comm.now(), run.as_mut().poll(cx), messenger.comm.now());
                messenger.away.set(messenger.away.get() + (after - before));
                end = after;
                outcome
            });
            timed.await?;
        }
        Ok(Done {
            trip: order.trip,
            hop: order.hop,
            count: batch.count,
            bytes: batch.output.len() as u32,
            busy: (end - start).as_nanos() as u64,
            blocked: core::mem::take(&mut self.blocked).as_nanos() as u64,
            has_ended: batch.has_ended,
        })
    }

    async fn hand_on(&mut self, to: Rank) -> Result<()> {
        let start = self.messenger.comm.now();
        let sent = self.messenger.send(to, Topic::Order, &self.output).await;
        self.blocked = self.messenger.comm.now() - start;
        match sent {
            Err(error) if is_peers(&error) => self.part(Some(to)).await,
            sent => sent,
        }
    }
}
