//! The command's side of `convoke flow`, and what both sides share. It changes with any release.

#![allow(missing_docs)]

use std::net::SocketAddr;
use std::time::Duration;

use convoke_core::flow::{Change, Report};
use convoke_core::internals::Name;
use convoke_core::transport::{Application, Driver};
use convoke_core::{Cause, Comm, Error, Key, Rank, Result, Tag, job};
use convoke_heap::Limits;
use convoke_runtime::{Listening, Node, Roster, fresh_seed, seek};

pub(super) const TAG: Tag = Tag(0);
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
/// Of callers that come at once, one gets in and the others call again.
const CALLS: usize = 20;

/// A report's bytes, or why the request was refused.
pub(super) type Answer = Result<Vec<u8>, String>;

pub struct Line {
    pub(super) key: Key,
    listening: Listening,
}

impl Line {
    /// Its key differs from the job's, so that neither's callers can be taken for the other's.
    pub fn new(key: &Key, mut listening: Listening) -> Self {
        let key = Key::new(std::array::from_fn(|at| key.reveal()[at] ^ b"flow"[at % 4]));
        (listening.protocol, listening.ip) = Default::default();
        Self { key, listening }
    }

    pub(super) fn join<T>(
        &self,
        address: SocketAddr,
        rank: Option<Rank>,
        program: impl AsyncFnOnce(&Comm<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut application = Application::new(rank, self.key.clone(), fresh_seed()?);
        application.join_timeout = if rank.is_some() { Duration::MAX } else { PATIENCE };
        let (roster, mut config) =
            Roster::from_coordinator(address, &application, &self.listening)?;
        config.join_timeout = PATIENCE;
        let node = Node::new(config, roster, &Limits::HOST)?;
        node.block_on(job::run(&*node, program))?
    }

    /// The conductors of the job called `name`.
    pub fn find(&self, name: &str) -> Result<Vec<SocketAddr>> {
        let name = Name::new(&self.key, name);
        let found = match seek(&name, PATIENCE / 10)? {
            none if none.is_empty() => seek(&name, PATIENCE)?,
            some => some,
        };
        Ok(found.iter().map(|one| one.address.into()).collect())
    }

    /// With no change it asks for a report. The inner error is the flow's refusal.
    pub fn ask(
        &self,
        address: SocketAddr,
        change: Option<Change<'_>>,
    ) -> Result<Result<Report<Vec<u8>>, String>> {
        let request = postcard::to_stdvec(&change).or(Err(Error::Encode))?;
        let mut answer = None;
        let call = |_| {
            self.join(address, None, async |pair| {
                pair.send_value(Rank(0), TAG, &request).await?;
                answer = Some(pair.recv_value::<Answer>(Rank(0), TAG).await?.0);
                Ok(())
            })
        };
        let turned_away = Err(Error::Coordinator(Cause::Dismissed));
        let ended = (0..CALLS).map(call).find(|ended| *ended != turned_away).unwrap_or(turned_away);
        // The job may well end before it has said goodbye.
        answer
            .map(|answer| answer.map(Report::new))
            .ok_or_else(|| ended.err().unwrap_or(Error::NoSender))
    }
}
