//! Committing, freeing and asking about a datatype.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Contents, Datatype};
use crate::abi::*;
use crate::argument::{Array, Integers, Out, Text};
use crate::attribute::Name;
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object};

pub(crate) fn type_commit(datatype: Out<Handle>) -> Result<()> {
    Datatype::find(datatype.get()).map(|datatype| datatype.is_committed.store(true, Relaxed))
}

pub(crate) fn type_free(handle: Out<Handle>) -> Result<()> {
    let datatype = Datatype::find(handle.get())?;
    ensure!(datatype.permanent.is_none(), ERR_TYPE, "a predefined datatype cannot be freed");
    datatype.attributes.delete_all(handle.get())?;
    Datatype::release(handle).map(drop)
}

pub(crate) fn type_size(datatype: Held<Datatype>, size: Integers) -> Result<()> {
    size.set(datatype.size())
}

pub(crate) fn type_get_extent(
    datatype: Held<Datatype>,
    lower: Integers,
    extent: Integers,
) -> Result<()> {
    lower.set(datatype.bounds[0]).and(extent.set(datatype.extent()))
}

pub(crate) fn type_get_true_extent(
    datatype: Held<Datatype>,
    lower: Integers,
    extent: Integers,
) -> Result<()> {
    let [start, end] = datatype.true_bounds;
    lower.set(start).and(extent.set(end - start))
}

pub(crate) fn type_extent(datatype: Held<Datatype>, extent: Out<isize>) -> Result<()> {
    extent.set(datatype.extent())
}

pub(crate) fn type_lb(datatype: Held<Datatype>, bound: Out<isize>) -> Result<()> {
    bound.set(datatype.bounds[0])
}

pub(crate) fn type_ub(datatype: Held<Datatype>, bound: Out<isize>) -> Result<()> {
    bound.set(datatype.bounds[1])
}

pub(crate) fn type_get_name(
    datatype: Option<Held<Datatype>>,
    name: Text,
    len: Out<i32>,
) -> Result<()> {
    datatype.as_ref().map_or(&Name::new("MPI_DATATYPE_NULL"), |it| &it.name).get(name, len)
}

pub(crate) fn type_set_name(datatype: Held<Datatype>, name: Text) -> Result<()> {
    datatype.name.set(name)
}

impl Contents {
    fn lens(&self) -> [usize; 4] {
        [self.integers.len(), self.addresses.len(), self.large_counts.len(), self.datatypes.len()]
    }
}

fn check_small(datatype: &Datatype) -> Result<()> {
    let is_small =
        datatype.contents.as_ref().is_none_or(|contents| contents.large_counts.is_empty());
    ensure!(
        is_small,
        ERR_TYPE,
        "the datatype was made with large counts: call the form that ends in _c"
    );
    Ok(())
}

fn envelope(datatype: &Datatype, lens: [Option<Integers>; 4], combiner: Out<i32>) -> Result<()> {
    let own = datatype.contents.as_ref().map_or([0; 4], |contents| contents.lens());
    lens.into_iter().zip(own).try_for_each(|(out, len)| out.map_or(Ok(()), |out| out.set(len)))?;
    combiner.set(datatype.contents.as_ref().map_or(COMBINER_NAMED, |contents| contents.combiner))
}

pub(crate) fn type_get_envelope(
    datatype: Held<Datatype>,
    integers: Integers,
    addresses: Integers,
    types: Integers,
    combiner: Out<i32>,
) -> Result<()> {
    check_small(&datatype)?;
    envelope(&datatype, [Some(integers), Some(addresses), None, Some(types)], combiner)
}

pub(crate) fn type_get_envelope_c(
    datatype: Held<Datatype>,
    integers: Integers,
    addresses: Integers,
    large_counts: Integers,
    types: Integers,
    combiner: Out<i32>,
) -> Result<()> {
    envelope(&datatype, [integers, addresses, large_counts, types].map(Some), combiner)
}

pub(crate) fn type_get_contents(
    datatype: Held<Datatype>,
    most_integers: usize,
    most_addresses: usize,
    most_types: usize,
    integers: Integers,
    addresses: Integers,
    types: Array<Handle>,
) -> Result<()> {
    check_small(&datatype)?;
    // No large count is written.
    type_get_contents_c(
        datatype,
        most_integers,
        most_addresses,
        0,
        most_types,
        integers,
        addresses,
        addresses,
        types,
    )
}

pub(crate) fn type_get_contents_c(
    datatype: Held<Datatype>,
    most_integers: usize,
    most_addresses: usize,
    most_large_counts: usize,
    most_types: usize,
    integers: Integers,
    addresses: Integers,
    large_counts: Integers,
    types: Array<Handle>,
) -> Result<()> {
    let own = datatype
        .contents
        .as_ref()
        .ok_or_else(|| Error::new(ERR_TYPE, "a named datatype has no contents"))?;
    let room = [most_integers, most_addresses, most_large_counts, most_types];
    ensure!(
        own.lens().iter().zip(room).all(|(len, room)| *len <= room),
        ERR_ARG,
        "an array is too short"
    );
    for (out, values) in
        [(integers, &own.integers), (addresses, &own.addresses), (large_counts, &own.large_counts)]
    {
        out.write(values.iter().copied())?;
    }
    types.write(own.datatypes.iter().map(|part| share(part)).collect::<Result<Vec<_>>>()?)
}

/// A handle for the program. It frees one that is derived, so that is a new one.
pub(crate) fn share(datatype: &Datatype) -> Result<Handle> {
    let copy = || {
        let copy = Datatype::new(datatype.shape.clone(), datatype.contents.clone());
        Arc::new(Datatype { is_committed: datatype.is_committed().into(), ..copy }).publish()
    };
    datatype.permanent.map_or_else(copy, Ok)
}
