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
    Contents::new(COMBINER_CONTIGUOUS, [old])
        .numbers([len])
        .give(new, move |old| old[0].contiguous(count(len.0)?))
}

/// The bytes that a stride or a displacement of this constructor counts in.
fn unit(combiner: i32, old: &Shape) -> i128 {
    if matches!(combiner, COMBINER_VECTOR | COMBINER_INDEXED | COMBINER_INDEXED_BLOCK) {
        old.extent() as i128
    } else {
        1
    }
}

fn vector(
    combiner: i32,
    numbers @ [blocks, len, stride]: [Number; 3],
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    Contents::new(combiner, [old]).numbers(numbers).give(new, move |old| {
        old[0]
            .contiguous(count(len.0)?)?
            .repeated(count(blocks.0)?, i128::from(stride.0) * unit(combiner, old[0]))
    })
}

pub(crate) fn type_vector(
    blocks: Number,
    len: Number,
    stride: Number,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    vector(COMBINER_VECTOR, [blocks, len, stride], old, new)
}

pub(crate) fn type_create_hvector(
    blocks: Number,
    len: Number,
    stride: Number,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    vector(COMBINER_HVECTOR, [blocks, len, stride], old, new)
}

/// One length for all blocks, or one for each.
enum Lengths {
    All(Number),
    Each(Integers),
}

/// There is one type in `contents` for all blocks, or one for each.
fn indexed(
    contents: Contents,
    blocks: Number,
    lengths: Lengths,
    offsets: Integers,
    new: Out<Handle>,
) -> Result<()> {
    let (width, lens) = match lengths {
        Lengths::All(len) => (len.1, vec![count(len.0)?]),
        Lengths::Each(lens) => (lens.1, lens.counts(count(blocks.0)?)?),
    };
    let displacements = offsets.read(count(blocks.0)?)?;
    let combiner = contents.combiner;
    let contents = contents.numbers([blocks]).list(width, lens.iter().map(|len| *len as i64));
    contents.list(offsets.1, displacements.clone()).give(new, move |olds| {
        let parts = displacements.iter().zip(lens.iter().cycle()).zip(olds.iter().cycle());
        let shape = Shape::joined(
            parts.map(|((at, len), old)| (i128::from(*at) * unit(combiner, old), *len, *old)),
        )?;
        if combiner == COMBINER_STRUCT { shape.padded() } else { Ok(shape) }
    })
}

pub(crate) fn type_indexed(
    blocks: Number,
    lens: Integers,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    indexed(Contents::new(COMBINER_INDEXED, [old]), blocks, Lengths::Each(lens), offsets, new)
}

pub(crate) fn type_create_hindexed(
    blocks: Number,
    lens: Integers,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    indexed(Contents::new(COMBINER_HINDEXED, [old]), blocks, Lengths::Each(lens), offsets, new)
}

pub(crate) fn type_create_indexed_block(
    blocks: Number,
    len: Number,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    indexed(Contents::new(COMBINER_INDEXED_BLOCK, [old]), blocks, Lengths::All(len), offsets, new)
}

pub(crate) fn type_create_hindexed_block(
    blocks: Number,
    len: Number,
    offsets: Integers,
    old: Old,
    new: Out<Handle>,
) -> Result<()> {
    indexed(Contents::new(COMBINER_HINDEXED_BLOCK, [old]), blocks, Lengths::All(len), offsets, new)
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
    indexed(contents, blocks, Lengths::Each(lens), offsets, new)
}

pub(crate) fn type_create_resized(
    old: Old,
    lower: Number,
    extent: Number,
    new: Out<Handle>,
) -> Result<()> {
    let contents = Contents::new(COMBINER_RESIZED, [old]).numbers([lower, extent]);
    contents.give(new, move |old| old[0].clone().resized(lower.0.into(), extent.0.into()))
}
