//! One rank's whole part in a flow.

use core::cell::Cell;
use core::future::pending;

use embassy_futures::select::{Either, Either3, select, select3};

use super::conductor::conduct;
use super::message::{Note, open};
use super::messenger::{Messenger, ShortMessage, Topic};
use super::problem::Fault;
use super::worker::{tell, work};
use super::{Buffer, Control, Flow, Problem, Stages, Tables};
use crate::{Comm, Error, Result};

impl Flow {
    /// Runs `stages` for a flow that another rank conducts, until it ends. It takes two buffers, and links none of the
    /// conductor's code.
    ///
    /// Like a collective, every rank of `comm` must call this or [`run`](Self::run), in the same order as its other
    /// flows and graph algorithms.
    pub async fn serve<B: Buffer>(&self, comm: &Comm<'_>, stages: impl Stages) -> Result<()> {
        let messenger = Messenger::new(comm, self)?;
        if comm.rank == self.conductor {
            return Err(Error::Usage("the conductor of a flow must run it, and cannot only serve"));
        }
        take_part::<B>(&messenger, stages, pending()).await
    }

    /// The same on any rank, with `tables` that only the conductor uses.
    ///
    /// `supervise` runs beside the stages, in the same task, and may look at the flow and change it. It is dropped when
    /// the flow ends. If it fails, the flow does on every rank.
    pub async fn run<B: Buffer>(
        &self,
        comm: &Comm<'_>,
        tables: Tables<'_, B>,
        stages: impl Stages,
        supervise: impl AsyncFnOnce(&mut Control<'_, B>) -> Result<()>,
    ) -> Result<()> {
        let messenger = Messenger::new(comm, self)?;
        let mut control = Control::new(&messenger);
        let part = take_part::<B>(&messenger, stages, supervise(&mut control));
        if comm.rank != self.conductor {
            return part.await;
        }
        let (mut left, has_left) = (Ok(()), Cell::new(false));
        let part = async {
            left = part.await;
            has_left.set(true);
            pending().await
        };
        let (Either::First(conducted) | Either::Second(conducted)) =
            select(part, conduct(&messenger, tables, &has_left)).await;
        left.and(conducted)
    }
}

async fn take_part<B: Buffer>(
    messenger: &Messenger<'_>,
    stages: impl Stages,
    supervise: impl Future<Output = Result<()>>,
) -> Result<()> {
    const {
        assert!(
            B::CAPACITY >= 128 && B::CAPACITY < 1 << 30,
            "a flow's buffer holds from 128 bytes to under 1 GiB"
        )
    };
    let stop = async {
        let mut short = ShortMessage::new();
        messenger.receive(messenger.flow.conductor.into(), Topic::Stop, &mut short).await?;
        let fault = open::<Option<Fault>>(&short)
            .map_or_else(|problem| Some(problem.into()), |(_, fault)| fault);
        fault.map_or(Ok(()), |fault| Err(messenger.error(fault)))
    };
    let mut supervised = Ok(());
    let supervise = async {
        supervised = supervise.await;
        if messenger.comm.rank == messenger.flow.conductor {
            supervised?;
        }
        // To leave without a word would keep the others waiting for as long as this rank lives.
        if supervised.is_err() {
            let fault = Fault::from(Problem::SupervisorFailed).at(messenger.comm.rank.index());
            tell(messenger, Note::Failed(fault)).await?;
        }
        pending().await
    };
    let ended = match select3(stop, work::<B>(messenger, stages), supervise).await {
        Either3::First(ended) | Either3::Third(ended) => ended,
        Either3::Second(Err(error)) => Err(error),
    };
    supervised.and(ended)
}
