//! The constructors, but for those of arrays.

use super::{Contents, Datatype, Shape};
use crate::abi::*;
use crate::argument::{Array, Integers, Number, Out, count};
use crate::error::Result;
use crate::handle::{Held, Object};

type Old = Held<Datatype>;

pub(crate) fn type_dup(handle: Handle, new: Out<Handle>) -> Result<()> {
    let old = Datatype::find(handle)?;
    let (is_committed, attributes) = (old.is_committed().into(), old.attributes.copy(handle)?);
    let own = Datatype::new(old.shape.clone(), Some(Contents::new(COMBINER_DUP, [old]).into()));
    Datatype { is_committed, attributes, ..own }.give(new)
}

pub(crate) fn type_contiguous(len: Number, old: Old, new: Out<Handle>) -> Result<()> {
    let shape = old.contiguous(count(len.0)?)?;
    Contents::new(COMBINER_CONTIGUOUS, [old]).numbers([len]).give(shape, new)
}

/// The stride is in `unit`s.
fn vector(
    combiner: i32,
    numbers @ [blocks, len, stride]: [Number; 3],
    unit: isize,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    let shape = old
        .contiguous(count(len.0)?)?
        .repeated(count(blocks.0)?, i128::from(stride.0) * unit as i128)?;
    Contents::new(combiner, [old]).numbers(numbers).give(shape, new)
}

pub(crate) fn type_vector(
    blocks: Number,
    len: Number,
    stride: Number,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    vector(COMBINER_VECTOR, [blocks, len, stride], old.extent(), old, new)
}

pub(crate) fn type_create_hvector(
    blocks: Number,
    len: Number,
    stride: Number,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    vector(COMBINER_HVECTOR, [blocks, len, stride], 1, old, new)
}

/// One length for all blocks, or one for each.
enum Lengths {
    All(Number),
    Each(Integers),
}

/// The displacements are in `unit`s. There is one type in `contents` for all blocks, or one for each.
fn indexed(
    contents: Contents,
    blocks: Number,
    lengths: Lengths,
    offsets: Integers,
    unit: isize,
    new: Out<Handle>,
) -> Result<()> {
    let (width, lens) = match lengths {
        Lengths::All(len) => (len.1, vec![count(len.0)?]),
        Lengths::Each(lens) => (lens.1, lens.counts(count(blocks.0)?)?),
    };
    let displacements = offsets.read(count(blocks.0)?)?;
    let parts =
        displacements.iter().zip(lens.iter().cycle()).zip(contents.datatypes.iter().cycle());
    let shape = Shape::joined(
        parts.map(|((at, len), old)| (i128::from(*at) * unit as i128, *len, &old.shape)),
    )?;
    let shape = if contents.combiner == COMBINER_STRUCT { shape.padded()? } else { shape };
    let contents = contents.numbers([blocks]).list(width, lens.into_iter().map(|len| len as i64));
    contents.list(offsets.1, displacements).give(shape, new)
}

pub(crate) fn type_indexed(
    blocks: Number,
    lens: Integers,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    let unit = old.extent();
    indexed(Contents::new(COMBINER_INDEXED, [old]), blocks, Lengths::Each(lens), offsets, unit, new)
}

pub(crate) fn type_create_hindexed(
    blocks: Number,
    lens: Integers,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    indexed(Contents::new(COMBINER_HINDEXED, [old]), blocks, Lengths::Each(lens), offsets, 1, new)
}

pub(crate) fn type_create_indexed_block(
    blocks: Number,
    len: Number,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    let unit = old.extent();
    indexed(
        Contents::new(COMBINER_INDEXED_BLOCK, [old]),
        blocks,
        Lengths::All(len),
        offsets,
        unit,
        new,
    )
}

pub(crate) fn type_create_hindexed_block(
    blocks: Number,
    len: Number,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    indexed(
        Contents::new(COMBINER_HINDEXED_BLOCK, [old]),
        blocks,
        Lengths::All(len),
        offsets,
        1,
        new,
    )
}

pub(crate) fn type_create_struct(
    blocks: Number,
    lens: Integers,
    offsets: Integers,
    types: Array<Handle>,
    new: Out<Handle>,
) -> Result<()> {
    let types = types.read(count(blocks.0)?)?.iter().map(|handle| Datatype::find(*handle));
    let contents = Contents::new(COMBINER_STRUCT, types.collect::<Result<Vec<_>>>()?);
    indexed(contents, blocks, Lengths::Each(lens), offsets, 1, new)
}

pub(crate) fn type_create_resized(
    old: Old,
    lower: Number,
    extent: Number,
    new: Out<Handle>,
) -> Result<()> {
    let shape = old.shape.clone().resized(lower.0.into(), extent.0.into())?;
    Contents::new(COMBINER_RESIZED, [old]).numbers([lower, extent]).give(shape, new)
}
