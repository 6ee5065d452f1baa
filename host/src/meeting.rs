//! Meeting the ranks of other processes, and coordinating them if that falls to this one.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use convoke_core::transport::{Application, Config};
use convoke_core::{Error, Key, Rank, Result};
use convoke_tcp::{Coordinator, Listening, Roster, Terms, every_address, fresh_key, fresh_seed};

use crate::environment::file;
use crate::environment::variables::{ROSTER, address_list, key_text};
use crate::flow::Door;
use crate::place::{Among, Whereabouts};
use crate::pmi::Pmi;
use crate::seats::make_room_for_files;

/// PMI serves a process once, so what it has told, and rank 0's coordinator, stay for later jobs.
static TOLD: OnceLock<Result<Told>> = OnceLock::new();

struct Told {
    /// The key, a comma and the coordinator's addresses.
    value: String,
    _coordinator: Option<Coordinator>,
}

pub(crate) struct Meeting {
    pub(crate) listening: Listening,
    pub(crate) join_timeout: Duration,
    pub(crate) rejoins: bool,
}

impl Meeting {
    fn coordinate(
        &self,
        mut terms: Terms,
        address: Option<SocketAddr>,
        is_local: bool,
    ) -> Result<Coordinator> {
        make_room_for_files(3 * u64::from(terms.size));
        (terms.local, terms.join_timeout) = (1, self.join_timeout);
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
        (application.size, application.join_timeout) = (size, self.join_timeout);
        application.rejoins = self.rejoins;
        Ok(application)
    }

    pub(crate) fn among(&self, among: Among) -> Result<((Roster, Config), Option<Coordinator>)> {
        let Among { rank, size, key, coordinator, name, launched } = among;
        let coordinate = |size| {
            let mut terms = Terms::new(key.clone(), size);
            // A job of one waits for nobody, and has no need to be seen.
            terms.name = name.clone().filter(|_| size > 1);
            self.coordinate(terms, coordinator.as_ref().map(Whereabouts::own), size == 1)
        };
        let own =
            size.filter(|_| !launched && rank == Some(Rank(0))).map(coordinate).transpose()?;
        let application = self.application(rank, size, key.clone())?;
        let joined = match own.as_ref().map(|own| own.address().into()).or(coordinator) {
            Some(address) => Roster::from_coordinator(address, &application, &self.listening)?,
            None => {
                Roster::by_name(name.as_deref().unwrap_or_default(), &application, &self.listening)?
            }
        };
        if let Some(name) = name {
            let mut addresses = (0..).map_while(|rank| joined.0.address(Rank(rank)));
            let spans_hosts = addresses.any(|address| !address.ip().is_loopback());
            Door { name, key, listening: self.listening.clone(), spans_hosts }.remember();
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
        let coordinate = || {
            let key = fresh_key()?;
            let own = self.coordinate(Terms::new(key.clone(), size), None, is_local)?;
            Ok::<_, Error>((format!("{},{}", key_text(&key), address_list(&own.addresses()?)), own))
        };
        let tell = || {
            let own = (rank == Rank(0)).then(coordinate).transpose();
            // The others are told of a failure too, by getting nothing.
            let value = own.as_ref().ok().and_then(Option::as_ref).map(|(value, _)| &**value);
            let value = pmi.share(value, self.join_timeout);
            Ok(Told { _coordinator: own?.map(|(_, own)| own), value: value? })
        };
        let Told { value, .. } = TOLD.get_or_init(tell).as_ref().map_err(|error| *error)?;
        let parse = |(key, addresses)| Key::parse(key).zip(Whereabouts::parse(addresses));
        let parsed = value.split_once(',').and_then(parse);
        let (key, addresses) =
            parsed.ok_or(Error::Usage("the launcher has garbled rank 0's address"))?;
        let application = self.application(Some(rank), Some(size), key)?;
        Roster::from_coordinator(addresses, &application, &self.listening)
    }
}
