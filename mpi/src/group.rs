//! Groups: lists of the job's ranks.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use crate::abi::*;
use crate::argument::{Array, Out};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object, object};
use crate::rank;
use crate::session::Session;

pub(crate) struct Group {
    pub(crate) members: Vec<u32>,
    places: OnceLock<HashMap<u32, usize>>,
    /// The one that it comes from, unless that is `MPI_Init`.
    pub(crate) session: Option<Held<Session>>,
}

impl Object for Group {
    object!(Group, "group", GROUP_NULL, ERR_GROUP);

    fn predefined(handle: Handle) -> Option<&'static Self> {
        static EMPTY: LazyLock<Group> = LazyLock::new(|| Group::new(Vec::new(), None));
        (handle == GROUP_EMPTY).then(|| &*EMPTY)
    }
}

impl Group {
    pub(crate) fn new(members: Vec<u32>, session: Option<Held<Session>>) -> Self {
        Self { members, places: OnceLock::new(), session }
    }

    /// Another of the same session.
    pub(crate) fn with(&self, members: impl IntoIterator<Item = u32>) -> Self {
        Self::new(members.into_iter().collect(), self.session.clone())
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    /// The rank here of the job's rank `member`.
    #[inline]
    pub(crate) fn place(&self, member: u32) -> Option<usize> {
        match self.members.get(member as usize) {
            Some(own) if *own == member => Some(member as usize),
            _ => self.search(member),
        }
    }

    fn search(&self, member: u32) -> Option<usize> {
        match self.len() {
            ..=32 => self.members.iter().position(|own| *own == member),
            _ => self
                .places
                .get_or_init(|| self.members.iter().copied().zip(0..).collect())
                .get(&member)
                .copied(),
        }
    }

    /// This process's rank.
    pub(crate) fn own(&self) -> Option<usize> {
        self.place(rank::joined()?.job.rank().0)
    }

    /// Fails with an error of this class unless it has `rank`.
    #[inline]
    pub(crate) fn check(&self, rank: i32, class: i32) -> Result<usize> {
        if (rank as usize) < self.len() { Ok(rank as usize) } else { Err(self.lacks(rank, class)) }
    }

    #[cold]
    fn lacks(&self, rank: i32, class: i32) -> Error {
        Error::new(class, format!("there is no rank {rank} among {}", self.len()))
    }

    pub(crate) fn compare(&self, other: &Self) -> i32 {
        match self.len() == other.len() && self.members.iter().all(|it| other.place(*it).is_some())
        {
            true if self.members == other.members => IDENT,
            true => SIMILAR,
            false => UNEQUAL,
        }
    }

    pub(crate) fn give(self, group: Out<Handle>) -> Result<()> {
        group.set(if self.members.is_empty() { GROUP_EMPTY } else { Arc::new(self).publish()? })
    }

    /// Those that are in `other`, or those that are not.
    fn filter<'a>(&'a self, other: &'a Self, are_in: bool) -> impl Iterator<Item = u32> + 'a {
        self.members.iter().copied().filter(move |it| other.place(*it).is_some() == are_in)
    }

    /// Those at `ranks` in that order, or all others.
    fn select(&self, ranks: impl Iterator<Item = i32>, includes: bool) -> Result<Self> {
        let (mut is_listed, mut listed) = (vec![false; self.len()], Vec::new());
        for rank in ranks {
            let at = self.check(rank, ERR_RANK)?;
            ensure!(
                !std::mem::replace(&mut is_listed[at], true),
                ERR_RANK,
                "rank {rank} is listed twice"
            );
            listed.push(self.members[at]);
        }
        let others = self.members.iter().zip(is_listed).filter(|(_, is_listed)| !is_listed);
        Ok(if includes { self.with(listed) } else { self.with(others.map(|(member, _)| *member)) })
    }

    fn select_ranges(&self, triples: &[i32], includes: bool) -> Result<Self> {
        let (triples, _) = triples.as_chunks();
        ensure!(triples.iter().all(|[_, _, stride]| *stride != 0), ERR_ARG, "a stride is 0");
        let ranks = triples.iter().flat_map(|&[first, last, stride]| {
            let all = std::iter::successors(Some(first), move |rank| rank.checked_add(stride));
            all.take_while(move |rank| if stride > 0 { *rank <= last } else { *rank >= last })
        });
        self.select(ranks, includes)
    }
}

/// A rank as C has it.
pub(crate) fn or_undefined(rank: Option<usize>) -> i32 {
    rank.map_or(UNDEFINED, |rank| rank as i32)
}

pub(crate) fn group_size(group: Held<Group>, size: Out<i32>) -> Result<()> {
    size.set(group.len() as i32)
}

pub(crate) fn group_rank(group: Held<Group>, rank: Out<i32>) -> Result<()> {
    rank.set(or_undefined(group.own()))
}

pub(crate) fn group_free(group: Out<Handle>) -> Result<()> {
    // Any constructor may have given that.
    if group.get() == GROUP_EMPTY { group.set(GROUP_NULL) } else { Group::release(group).map(drop) }
}

pub(crate) fn group_compare(
    first: Held<Group>,
    second: Held<Group>,
    result: Out<i32>,
) -> Result<()> {
    result.set(first.compare(&second))
}

pub(crate) fn group_translate_ranks(
    from: Held<Group>,
    len: usize,
    ranks: Array<i32>,
    to: Held<Group>,
    out: Array<i32>,
) -> Result<()> {
    let translate = |&rank: &i32| match rank {
        PROC_NULL => Ok(PROC_NULL),
        _ => Ok(or_undefined(to.place(from.members[from.check(rank, ERR_RANK)?]))),
    };
    out.write(ranks.read(len)?.iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub(crate) fn group_union(first: Held<Group>, second: Held<Group>, new: Out<Handle>) -> Result<()> {
    let members = first.members.iter().copied().chain(second.filter(&first, false));
    (if first.len() == 0 { &second } else { &first }).with(members).give(new)
}

pub(crate) fn group_intersection(
    first: Held<Group>,
    second: Held<Group>,
    new: Out<Handle>,
) -> Result<()> {
    first.with(first.filter(&second, true)).give(new)
}

pub(crate) fn group_difference(
    first: Held<Group>,
    second: Held<Group>,
    new: Out<Handle>,
) -> Result<()> {
    first.with(first.filter(&second, false)).give(new)
}

pub(crate) fn group_incl(
    group: Held<Group>,
    len: usize,
    ranks: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    group.select(ranks.read(len)?.iter().copied(), true)?.give(new)
}

pub(crate) fn group_excl(
    group: Held<Group>,
    len: usize,
    ranks: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    group.select(ranks.read(len)?.iter().copied(), false)?.give(new)
}

pub(crate) fn group_range_incl(
    group: Held<Group>,
    len: usize,
    ranges: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    group.select_ranges(ranges.read(3 * len)?, true)?.give(new)
}

pub(crate) fn group_range_excl(
    group: Held<Group>,
    len: usize,
    ranges: Array<i32>,
    new: Out<Handle>,
) -> Result<()> {
    group.select_ranges(ranges.read(3 * len)?, false)?.give(new)
}
