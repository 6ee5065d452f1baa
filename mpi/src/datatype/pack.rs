//! `MPI_Pack`, whose bytes are those of a message; and `external32`, whose numbers are big-endian and of fixed sizes.

use super::signature::{Basic, Scalar};
use super::{Data, Datatype};
use crate::abi::{ERR_ARG, ERR_CONVERSION, ERR_TRUNCATE, ERR_UNSUPPORTED_DATAREP};
use crate::argument::{Address, Array, Integers, Text};
use crate::comm::Comm;
use crate::error::{Result, ensure};
use crate::handle::Held;
use crate::op::LongDouble;

/// The next `len` of a buffer's `size` bytes. The `position` moves past them.
fn advance(
    Address(buffer): Address,
    size: usize,
    position: Integers,
    len: usize,
) -> Result<Array<u8>> {
    let start = position.read(1)?[0];
    ensure!(start >= 0, ERR_ARG, "the position is {start}");
    let end = (start as usize).saturating_add(len);
    ensure!(
        end <= size,
        ERR_TRUNCATE,
        "{len} packed bytes at {start} do not fit a buffer of {size}"
    );
    position.set(end)?;
    Ok(Array::at(Address(if buffer == 0 { 0 } else { buffer + start as usize })))
}

pub(crate) fn pack(
    from: Address,
    count: usize,
    datatype: Held<Datatype>,
    into: Address,
    size: usize,
    position: Integers,
    _: Held<Comm>,
) -> Result<()> {
    let data = Data::new(from, count, datatype)?;
    advance(into, size, position, data.len)?.open(data.len).map(|packed| data.pack(0, packed))
}

pub(crate) fn unpack(
    from: Address,
    size: usize,
    position: Integers,
    into: Address,
    count: usize,
    datatype: Held<Datatype>,
    _: Held<Comm>,
) -> Result<()> {
    let data = Data::new(into, count, datatype)?;
    advance(from, size, position, data.len)?.read(data.len).map(|packed| data.unpack(0, packed))
}

pub(crate) fn pack_size(
    count: usize,
    datatype: Held<Datatype>,
    _: Held<Comm>,
    size: Integers,
) -> Result<()> {
    size.set(count.saturating_mul(datatype.size()))
}

fn external_len(representation: Text, count: usize, datatype: &Datatype) -> Result<usize> {
    ensure!(
        representation.read()? == b"external32",
        ERR_UNSUPPORTED_DATAREP,
        "the representation is not external32"
    );
    Ok(count.saturating_mul(datatype.signature.summary.external))
}

/// The bytes above an integer's `low` ones, by its sign.
fn filler(basic: Basic, low: &[u8]) -> u8 {
    // A wide character is the one that is cut short and has no sign.
    let is_signed = basic.scalar.is_signed_integer() && basic.external > 2;
    if is_signed && low.last().is_some_and(|top| top >> 7 == 1) { 0xff } else { 0 }
}

/// Calls `convert` with each scalar of `data` as it is `packed`, and as it is in `external32`.
fn each_scalar(
    data: &Data,
    mut packed: &mut [u8],
    mut convert: impl FnMut(Basic, &mut [u8], usize) -> Result<()>,
) -> Result<()> {
    let mut at = 0;
    data.datatype.signature.walk(data.count, &mut |basic, count| {
        let run =
            packed.split_off_mut(..count * basic.scalars * basic.scalar.size()).unwrap_or_default();
        run.chunks_exact_mut(basic.scalar.size()).try_for_each(|scalar| {
            at += basic.external;
            convert(basic, scalar, at - basic.external)
        })
    })
}

pub(crate) fn pack_external(
    representation: Text,
    from: Address,
    count: usize,
    datatype: Held<Datatype>,
    into: Address,
    size: usize,
    position: Integers,
) -> Result<()> {
    let (len, data) =
        (external_len(representation, count, &datatype)?, Data::new(from, count, datatype)?);
    to_external(&data, advance(into, size, position, len)?.open(len)?)
}

pub(crate) fn to_external(data: &Data, external: &mut [u8]) -> Result<()> {
    each_scalar(data, &mut data.packed(), |basic, scalar, at| {
        if basic.scalar == Scalar::LongDouble {
            LongDouble::widen(scalar);
        }
        let (low, high) = scalar.split_at_mut(basic.external);
        let fits = high.iter().all(|byte| *byte == filler(basic, low));
        ensure!(
            fits,
            ERR_CONVERSION,
            "a value does not fit the {} bytes that external32 has for it",
            low.len()
        );
        low.reverse();
        external[at..][..low.len()].copy_from_slice(low);
        Ok(())
    })
}

pub(crate) fn unpack_external(
    representation: Text,
    from: Address,
    size: usize,
    position: Integers,
    into: Address,
    count: usize,
    datatype: Held<Datatype>,
) -> Result<()> {
    let (len, data) =
        (external_len(representation, count, &datatype)?, Data::new(into, count, datatype)?);
    from_external(&data, advance(from, size, position, len)?.read(len)?).map(drop)
}

/// Converts as many whole numbers as there are, and gives their bytes in `data`.
pub(crate) fn from_external(data: &Data, external: &[u8]) -> Result<usize> {
    let (mut packed, mut done) = (vec![0; data.len], 0);
    each_scalar(data, &mut packed, |basic, scalar, at| {
        let Some(number) = external.get(at..at + basic.external) else { return Ok(()) };
        done += scalar.len();
        let (low, high) = scalar.split_at_mut(basic.external);
        low.copy_from_slice(number);
        low.reverse();
        high.fill(filler(basic, low));
        if basic.scalar == Scalar::LongDouble {
            LongDouble::narrow(scalar);
        }
        Ok(())
    })?;
    data.unpack(0, &packed[..done]);
    Ok(done)
}

pub(crate) fn pack_external_size(
    representation: Text,
    count: usize,
    datatype: Held<Datatype>,
    size: Integers,
) -> Result<()> {
    size.set(external_len(representation, count, &datatype)?)
}
