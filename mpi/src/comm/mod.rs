//! Communicators.

pub(crate) mod pairings;
pub(crate) mod topology;

use std::sync::{Arc, Mutex, OnceLock};

use convoke::{Operation, Rank};
use convoke_core::internals::{Context, untyped};

use self::pairings::Pairings;
use self::topology::Topology;
use crate::abi::*;
use crate::argument::{Out, Text};
use crate::attribute::{Attributes, Name};
use crate::error::{Error, Result};
use crate::group::Group;
use crate::handle::{self, Held, Object, object};
use crate::info::{Hints, Pairs};
use crate::send_buffer::Attachment;
use crate::sync::lock;
use crate::{errhandler, rank};

pub(crate) type Core = convoke::Comm<'static>;

/// The core's communicators behind one of MPI's.
pub(crate) struct Cores {
    /// In an intercommunicator, of one group and then the other.
    pub(crate) all: Core,
    /// An intercommunicator's own group.
    pub(crate) local: Option<Core>,
    /// That of the program's messages, and that of the library's own.
    pub(crate) contexts: [Context; 2],
}

impl Cores {
    pub(crate) fn new(all: Core, local: Option<Core>) -> Self {
        Self { contexts: untyped::contexts(&all), all, local }
    }
}

pub(crate) struct Comm {
    /// `MPI_Comm_idup` gives the handle first.
    cores: OnceLock<Cores>,
    pub(crate) group: Arc<Group>,
    pub(crate) rank: usize,
    pub(crate) remote: Option<Remote>,
    pub(crate) topology: Option<Arc<Topology>>,
    handle: OnceLock<Handle>,
    name: Name,
    hints: Mutex<Pairs>,
    pub(crate) attributes: Attributes,
    pub(crate) errhandler: errhandler::Slot,
    pub(crate) buffer: Attachment,
    pub(crate) pairings: Pairings,
}

/// An intercommunicator's other group.
#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) group: Arc<Group>,
    /// Among all ranks of both.
    pub(crate) comes_first: bool,
}

static PREDEFINED: OnceLock<[Comm; 2]> = OnceLock::new();

impl Object for Comm {
    object!(Comm, "communicator", COMM_NULL, ERR_COMM);

    #[inline(always)]
    fn predefined(handle: Handle) -> Option<&'static Self> {
        let at = [COMM_WORLD, COMM_SELF].iter().position(|own| *own == handle)?;
        PREDEFINED.get().filter(|_| !rank::is_finalised()).map(|both| &both[at])
    }

    fn invalid(handle: Handle) -> Error {
        match handle {
            COMM_WORLD | COMM_SELF => rank::not_running(),
            _ => handle::invalid(ERR_COMM, Self::NAME, handle == COMM_NULL),
        }
    }
}

impl Comm {
    /// This process must be in `group`. It has no cores yet.
    pub(crate) fn new(
        group: Arc<Group>,
        remote: Option<Remote>,
        errhandler: errhandler::Slot,
    ) -> Self {
        let (cores, topology, handle, name, hints, attributes, buffer, pairings) =
            Default::default();
        let rank = group.own().expect("a rank is in its own communicator");
        Self {
            cores,
            group,
            rank,
            remote,
            topology,
            handle,
            name,
            hints,
            attributes,
            errhandler,
            buffer,
            pairings,
        }
    }

    /// An intracommunicator, of the same session as the group that it is `like`.
    pub(crate) fn of(core: Core, like: &Group, errhandler: errhandler::Slot) -> Self {
        let group = like.with(untyped::members(&core).map(|rank| rank.0));
        Self::new(group.into(), None, errhandler).on(Cores::new(core, None))
    }

    /// A duplicate that has no cores yet.
    pub(crate) fn twin(&self, hints: Option<Hints>) -> Result<Self> {
        let twin = Self::new(self.group.clone(), self.remote.clone(), self.errhandler.inherit());
        match hints {
            Some(hints) => lock(&twin.hints).apply_hints(&hints),
            None => *lock(&twin.hints) = lock(&self.hints).clone(),
        }
        Ok(Self {
            topology: self.topology.clone(),
            attributes: self.attributes.copy(self.handle())?,
            ..twin
        })
    }

    pub(crate) fn on(self, cores: Cores) -> Self {
        Self { cores: cores.into(), ..self }
    }

    /// For one that has been published without.
    pub(crate) fn set_cores(&self, cores: Cores) {
        self.cores.get_or_init(|| cores);
    }

    pub(crate) fn with(self, topology: Topology) -> Self {
        Self { topology: Some(topology.into()), ..self }
    }

    pub(crate) fn publish(self, new: Out<Handle>) -> Result<Arc<Self>> {
        let own = Arc::new(self);
        let handle = Object::publish(own.clone())?;
        new.set(*own.handle.get_or_init(|| handle)).map(|()| own)
    }

    /// Gives the program one that is new, or else `MPI_COMM_NULL`.
    pub(crate) fn give(comm: Option<Self>, new: Out<Handle>) -> Result<()> {
        comm.map_or_else(|| new.set(COMM_NULL), |comm| comm.publish(new).map(drop))
    }

    pub(crate) fn handle(&self) -> Handle {
        self.handle.get().copied().unwrap_or(COMM_NULL)
    }

    pub(crate) fn handling(&self) -> errhandler::Handling {
        (self.errhandler.get(), self.handle())
    }

    /// Directs the error of one of its requests to its handler, unless that has one already.
    #[cold]
    pub(crate) fn claim(&self, error: &mut Error) {
        error.0.handler.get_or_insert_with(|| self.handling());
    }

    #[inline(always)]
    pub(crate) fn cores(&self) -> Result<&Cores> {
        self.cores
            .get()
            .ok_or_else(|| Error::new(ERR_COMM, "the communicator's MPI_Comm_idup is not complete"))
    }

    /// Its core, if it has that and is no intercommunicator.
    #[inline(always)]
    pub(crate) fn sole_core(&self) -> Option<&Core> {
        self.cores.get().filter(|_| self.remote.is_none()).map(|cores| &cores.all)
    }

    /// Those that its messages go to and come from.
    #[inline(always)]
    pub(crate) fn peers(&self) -> &Group {
        self.remote.as_ref().map_or(&self.group, |remote| &remote.group)
    }

    /// A peer's rank among all of [`Cores`].
    pub(crate) fn among_all(&self, peer: usize) -> usize {
        peer + if self.remote.as_ref().is_some_and(|remote| !remote.comes_first) {
            self.group.len()
        } else {
            0
        }
    }

    /// For what an intercommunicator cannot do.
    pub(crate) fn intra(&self) -> Result<&Core> {
        match self.remote {
            Some(_) => Err(Error::new(ERR_COMM, "the communicator is an intercommunicator")),
            None => Ok(&self.cores()?.all),
        }
    }

    pub(crate) fn inter(&self) -> Result<&Remote> {
        self.remote
            .as_ref()
            .ok_or_else(|| Error::new(ERR_COMM, "the communicator is no intercommunicator"))
    }

    /// All that have a handle.
    pub(crate) fn all() -> Vec<Held<Self>> {
        let made: Vec<_> =
            Self::table().with(|table| table.values().map(|it| Held::made(it.clone())).collect());
        PREDEFINED.get().into_iter().flatten().map(Held::predefined).chain(made).collect()
    }
}

pub(crate) fn make_predefined(rank: &rank::Rank) -> Result<()> {
    let alone =
        |ranks: &[Rank]| rank.job.subset(ranks).wait().map(|core| core.expect("it is listed"));
    let cores = [untyped::duplicate_handle(&rank.job), alone(&[rank.job.rank()])?];
    let mut names = [("MPI_COMM_WORLD", COMM_WORLD), ("MPI_COMM_SELF", COMM_SELF)].into_iter();
    PREDEFINED.get_or_init(|| {
        cores.map(|core| {
            let (name, handle) = names.next().expect("there are two");
            let comm = Comm::of(core, &Group::new(Vec::new(), None), errhandler::Slot::initial());
            Comm { name: Name::new(name), handle: handle.into(), ..comm }
        })
    });
    Ok(())
}

pub(crate) fn delete_predefined_attributes() -> Result<()> {
    [COMM_SELF, COMM_WORLD]
        .into_iter()
        .try_for_each(|handle| Comm::find(handle)?.attributes.delete_all(handle))
}

pub(crate) fn comm_free(handle: Out<Handle>) -> Result<()> {
    if let Some(comm) = Comm::find(handle.get())?.to_made() {
        comm.attributes.delete_all(handle.get())?;
    }
    Comm::release(handle).map(drop)
}

pub(crate) fn comm_rank(comm: Held<Comm>, rank: Out<i32>) -> Result<()> {
    rank.set(comm.rank as i32)
}

pub(crate) fn comm_size(comm: Held<Comm>, size: Out<i32>) -> Result<()> {
    size.set(comm.group.len() as i32)
}

pub(crate) fn comm_remote_size(comm: Held<Comm>, size: Out<i32>) -> Result<()> {
    size.set(comm.inter()?.group.len() as i32)
}

pub(crate) fn comm_group(comm: Held<Comm>, group: Out<Handle>) -> Result<()> {
    group.set(comm.group.clone().publish()?)
}

pub(crate) fn comm_remote_group(comm: Held<Comm>, group: Out<Handle>) -> Result<()> {
    group.set(comm.inter()?.group.clone().publish()?)
}

pub(crate) fn comm_test_inter(comm: Held<Comm>, flag: Out<i32>) -> Result<()> {
    flag.set(comm.remote.is_some())
}

pub(crate) fn comm_compare(first: Held<Comm>, second: Held<Comm>, result: Out<i32>) -> Result<()> {
    result.set(match [first.group.compare(&second.group), first.peers().compare(second.peers())] {
        _ if first.is(&second) => IDENT,
        [IDENT, IDENT] => CONGRUENT,
        [UNEQUAL, _] | [_, UNEQUAL] => UNEQUAL,
        _ => SIMILAR,
    })
}

pub(crate) fn comm_get_name(comm: Option<Held<Comm>>, name: Text, len: Out<i32>) -> Result<()> {
    comm.as_ref().map_or(&Name::new("MPI_COMM_NULL"), |comm| &comm.name).get(name, len)
}

pub(crate) fn comm_set_name(comm: Held<Comm>, name: Text) -> Result<()> {
    comm.name.set(name)
}

pub(crate) fn comm_get_info(comm: Held<Comm>, info: Out<Handle>) -> Result<()> {
    lock(&comm.hints).clone().give(info)
}

pub(crate) fn comm_set_info(comm: Held<Comm>, hints: Hints) -> Result<()> {
    lock(&comm.hints).apply_hints(&hints);
    Ok(())
}

/// Nothing is spawned.
pub(crate) fn comm_get_parent(parent: Out<Handle>) -> Result<()> {
    parent.set(COMM_NULL)
}
