//! The bootstrap: finding the ranks of other processes, and coordinating them if that falls to this one.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use convoke_core::transport::{Application, Config};
use convoke_core::{Error, Key, Rank, Result};
use convoke_runtime::{
    Coordinator, Listening, Roster, Terms, every_address, fresh_key, fresh_seed, warn,
};

use crate::environment::file;
use crate::environment::variables::{ROSTER, address_list, key_text};
use crate::limits::make_room_for_files;
use crate::named_job::NamedJob;
use crate::place::{Among, CoordinatorAddress};
use crate::pmi::Pmi;

/// PMI serves a process once, so what it has told, and rank 0's coordinator, stay for later jobs.
static PMI_SHARE: OnceLock<Result<PmiShare>> = OnceLock::new();

struct PmiShare {
    /// The key, a comma and the coordinator's addresses.
    value: String,
    _coordinator: Option<Coordinator>,
}

pub(crate) struct Bootstrap {
    pub(crate) listening: Listening,
    /// If the user has set one.
    pub(crate) join_timeout: Option<Duration>,
    pub(crate) rejoins: bool,
    pub(crate) majority_after: Option<Duration>,
}

/// A wait that has no limit must not be silent.
fn with_notice<R>(is_endless: bool, wait: impl FnOnce() -> R) -> R {
    let (waiting, is_over) = mpsc::channel::<()>();
    let watch = move || {
        if is_over.recv_timeout(Config::JOIN_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
            warn(
                "still waiting for the job's other ranks to join, or to be reached; CONVOKE_JOIN_TIMEOUT sets a limit",
            );
        }
    };
    std::thread::scope(|scope| {
        let _ = is_endless.then(|| std::thread::Builder::new().spawn_scoped(scope, watch));
        (wait(), drop(waiting)).0
    })
}

impl Bootstrap {
    /// A launcher has started every rank, and one that has not joined is only busy with something else.
    fn under_launcher(&self) -> Self {
        let join_timeout = self.join_timeout.or(Some(Duration::MAX));
        Self { listening: self.listening.clone(), join_timeout, ..*self }
    }

    fn patience(&self) -> Duration {
        self.join_timeout.unwrap_or(Config::JOIN_TIMEOUT)
    }

    fn coordinate(
        &self,
        mut terms: Terms,
        address: Option<SocketAddr>,
        is_local: bool,
    ) -> Result<Coordinator> {
        make_room_for_files(3 * u64::from(terms.size));
        (terms.local, terms.join_timeout) = (1, self.patience());
        (terms.ports, terms.roster) =
            (self.listening.ports.clone(), file(ROSTER).filter(|_| self.rejoins));
        let address = match address {
            Some(address) => address,
            None if is_local => (Ipv4Addr::LOCALHOST, 0).into(),
            None => (self.listening.ip.map_or_else(every_address, Ok)?, 0).into(),
        };
        Coordinator::start(address, terms, drop)
    }

    fn application(&self, rank: Option<Rank>, size: Option<u32>, key: Key) -> Result<Application> {
        let mut application = Application::new(rank, key, fresh_seed()?);
        (application.size, application.join_timeout) = (size, self.patience());
        (application.rejoins, application.majority_after) = (self.rejoins, self.majority_after);
        Ok(application)
    }

    pub(crate) fn among(&self, among: Among) -> Result<((Roster, Config), Option<Coordinator>)> {
        match among {
            // It listens before it starts its ranks, and says itself who is late.
            Among { launched: true, .. } => self.under_launcher().apply(among, self.patience()),
            Among { has_foreign_launcher: true, .. } => {
                let this = self.under_launcher();
                with_notice(self.join_timeout.is_none(), || this.apply(among, this.patience()))
            }
            _ => self.apply(among, self.patience()),
        }
    }

    /// The coordinator must be `reached` within that time.
    fn apply(
        &self,
        among: Among,
        reached: Duration,
    ) -> Result<((Roster, Config), Option<Coordinator>)> {
        let Among { rank, size, key, coordinator, name, launched, .. } = among;
        let coordinate = |size| {
            let mut terms = Terms::new(key.clone(), size);
            // A job of one waits for nobody, and has no need to be seen.
            terms.name = name.clone().filter(|_| size > 1);
            self.coordinate(terms, coordinator.as_ref().map(CoordinatorAddress::own), size == 1)
        };
        let own =
            size.filter(|_| !launched && rank == Some(Rank(0))).map(coordinate).transpose()?;
        let application = self.application(rank, size, key.clone())?;
        let joined = match own.as_ref().map(|own| own.address().into()).or(coordinator) {
            Some(address) => Roster::calling_for(reached, address, &application, &self.listening)?,
            None => {
                Roster::by_name(name.as_deref().unwrap_or_default(), &application, &self.listening)?
            }
        };
        if let Some(name) = name {
            let mut addresses = (0..).map_while(|rank| joined.0.address(Rank(rank)));
            let spans_hosts = addresses.any(|address| !address.ip().is_loopback());
            NamedJob { name, key, listening: self.listening.clone(), spans_hosts }.remember();
        }
        Ok((joined, own))
    }

    pub(crate) fn through(
        &self,
        pmi: Pmi,
        rank: Rank,
        size: u32,
        is_local: bool,
    ) -> Result<(Roster, Config)> {
        let apply =
            || self.under_launcher().apply_through(pmi, rank, size, is_local, self.patience());
        with_notice(self.join_timeout.is_none(), apply)
    }

    fn apply_through(
        &self,
        pmi: Pmi,
        rank: Rank,
        size: u32,
        is_local: bool,
        reached: Duration,
    ) -> Result<(Roster, Config)> {
        let coordinate = || {
            let key = fresh_key()?;
            let own = self.coordinate(Terms::new(key.clone(), size), None, is_local)?;
            Ok::<_, Error>((format!("{},{}", key_text(&key), address_list(&own.addresses()?)), own))
        };
        let tell = || {
            let own = (rank == Rank(0)).then(coordinate).transpose();
            // The others are told of a failure too, by getting nothing.
            let value = own.as_ref().ok().and_then(Option::as_ref).map(|(value, _)| &**value);
            let value = pmi.share(value, self.patience());
            Ok(PmiShare { _coordinator: own?.map(|(_, own)| own), value: value? })
        };
        let PmiShare { value, .. } =
            PMI_SHARE.get_or_init(tell).as_ref().map_err(|error| *error)?;
        let parse = |(key, addresses)| Key::parse(key).zip(CoordinatorAddress::parse(addresses));
        let parsed = value.split_once(',').and_then(parse);
        let (key, addresses) =
            parsed.ok_or(Error::Usage("the launcher has garbled rank 0's address"))?;
        let application = self.application(Some(rank), Some(size), key)?;
        Roster::calling_for(reached, addresses, &application, &self.listening)
    }
}
