//! A view: the bytes of a file that a rank sees, which are those of its file type, laid end to end from a displacement on.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use convoke::file::Runs;

use super::{File, agree};
use crate::abi::*;
use crate::argument::{Address, Integers, Out, Text};
use crate::datatype::query::share;
use crate::datatype::{Datatype, Shape};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object};
use crate::info::Hints;
use crate::sync::lock;

/// Those that the program has registered.
static REPRESENTATIONS: Mutex<Vec<&str>> = Mutex::new(Vec::new());

fn find(registered: &[&'static str], name: &[u8]) -> Option<&'static str> {
    let standard = ["native", "internal", "external32"]
        .into_iter()
        .find(|it| it.as_bytes().eq_ignore_ascii_case(name));
    standard.or(registered.iter().copied().find(|it| it.as_bytes() == name))
}

pub(super) struct View {
    displacement: i64,
    /// The elementary type and the file type, as the program gave them.
    types: [Held<Datatype>; 2],
    representation: &'static str,
    /// The bytes of the first in the file, and the shape of the second there.
    unit: usize,
    tile: Shape,
}

impl View {
    pub(super) fn of_bytes() -> Result<Self> {
        Self::new(0, [Datatype::find(BYTE)?, Datatype::find(BYTE)?], b"native")
    }

    fn new(displacement: i64, types: [Held<Datatype>; 2], name: &[u8]) -> Result<Self> {
        let representation = find(&lock(&REPRESENTATIONS), name).ok_or_else(|| {
            Error::new(
                ERR_UNSUPPORTED_DATAREP,
                "the representation is not native, internal, external32 or a registered one",
            )
        })?;
        let [unit, tile] = types.each_ref().map(|it| shape(it, representation));
        let (unit, tile) = (unit?.size(), tile?);
        ensure!(displacement >= 0, ERR_ARG, "the displacement is {displacement}");
        ensure!(
            types.iter().all(|it| it.is_committed()),
            ERR_TYPE,
            "a datatype has not been committed"
        );
        ensure!(
            tile.size().is_multiple_of(unit),
            ERR_TYPE,
            "the file type is not made of the elementary type"
        );
        ensure!(
            tile.true_bounds[0] >= 0 && tile.extent() >= 0,
            ERR_TYPE,
            "the file type has a negative displacement"
        );
        Ok(Self { displacement, types, representation, unit, tile })
    }

    pub(super) fn is_external(&self) -> bool {
        self.representation == "external32"
    }

    /// How many elementary types so many bytes are.
    pub(super) fn count(&self, bytes: usize) -> Result<i64> {
        ensure!(
            bytes.is_multiple_of(self.unit),
            ERR_IO,
            "{bytes} bytes are no whole number of the view's elementary type"
        );
        Ok(bytes.checked_div(self.unit).unwrap_or(0) as i64)
    }

    /// The place of `len` bytes at `offset` among those that it shows. One that shows none has no place for any.
    pub(super) fn locate(&self, offset: i64, len: usize) -> Result<Range<usize>> {
        ensure!(offset >= 0, ERR_ARG, "the offset is {offset}");
        let start = i128::from(offset) * self.unit as i128;
        let end = start + len as i128;
        let tiles = (end - 1).checked_div(self.tile.size() as i128).unwrap_or(0);
        let last = tiles
            .saturating_mul(self.tile.extent() as i128)
            .saturating_add(i128::from(self.displacement) + self.tile.true_bounds[1] as i128);
        ensure!(
            end.max(last) <= i64::MAX.into(),
            ERR_ARG,
            "the offset {offset} is too large for a file"
        );
        Ok(if self.tile.size() == 0 { 0..0 } else { start as usize..end as usize })
    }

    /// Visits the places in the file of some of those.
    pub(super) fn walk(&self, bytes: Range<usize>, mut visit: &mut dyn FnMut(Runs)) {
        self.tile.layout.walk(self.displacement as isize, self.tile.extent(), bytes, &mut visit);
    }

    pub(super) fn byte_offset(&self, offset: i64) -> Result<i64> {
        let mut found = self.displacement;
        self.walk(self.locate(offset, 1)?, &mut |runs| found = runs.offset as i64);
        Ok(found)
    }

    /// The first offset that lies past a file of this size.
    pub(super) fn end(&self, size: u64) -> i64 {
        let mut offsets = 0..if self.tile.size() == 0 { 0 } else { i64::MAX };
        while !offsets.is_empty() {
            let middle = offsets.start.midpoint(offsets.end);
            match self.byte_offset(middle) {
                Ok(offset) if (offset as u64) < size => offsets.start = middle + 1,
                _ => offsets.end = middle,
            }
        }
        offsets.start
    }
}

fn shape(datatype: &Datatype, representation: &str) -> Result<Shape> {
    if representation == "external32" { datatype.external() } else { Ok(Shape::clone(datatype)) }
}

pub(crate) fn file_set_view(
    file: Held<File>,
    displacement: i64,
    unit: Handle,
    tile: Handle,
    name: Text,
    hints: Hints,
) -> Result<()> {
    let is_current = displacement == DISPLACEMENT_CURRENT && file.mode & MODE_SEQUENTIAL != 0;
    // Every rank's accesses by the shared pointer come before that is read, and every rank reads it before it is reset.
    let current = || {
        agree(file.comm(), Ok(())).and_then(|()| file.view().byte_offset(file.advance_shared(0)?))
    };
    let displacement = if is_current { current() } else { Ok(displacement) };
    let view = displacement.and_then(|displacement| {
        View::new(displacement, [Datatype::find(unit)?, Datatype::find(tile)?], name.read()?)
    });
    *lock(&file.view) = Arc::new(agree(file.comm(), view)?);
    lock(&file.hints).apply_hints(&hints);
    file.reset_pointers(0)
}

pub(crate) fn file_get_view(
    file: Held<File>,
    displacement: Out<i64>,
    unit: Out<Handle>,
    tile: Out<Handle>,
    name: Text,
) -> Result<()> {
    let view = file.view();
    name.write(view.representation.as_bytes(), MAX_DATAREP_STRING as usize)?;
    unit.set(share(&view.types[0])?)?;
    tile.set(share(&view.types[1])?)?;
    displacement.set(view.displacement)
}

pub(crate) fn file_get_byte_offset(
    file: Held<File>,
    offset: i64,
    displacement: Out<i64>,
) -> Result<()> {
    displacement.set(file.view().byte_offset(offset)?)
}

pub(crate) fn file_get_type_extent(
    file: Held<File>,
    datatype: Held<Datatype>,
    extent: Integers,
) -> Result<()> {
    extent.set(shape(&datatype, file.view().representation)?.extent())
}

/// With no conversion, it is another name for `native`.
pub(crate) fn register_datarep(
    name: Text,
    read: Address,
    write: Address,
    extent: Address,
    _: Address,
) -> Result<()> {
    let (registered, name) =
        (&mut *lock(&REPRESENTATIONS), str::from_utf8(name.read()?).unwrap_or_default());
    ensure!(
        (1..MAX_DATAREP_STRING as usize).contains(&name.len()),
        ERR_ARG,
        "the name is empty, too long, or no text"
    );
    ensure!(extent.0 != 0, ERR_ARG, "the function for extents is null");
    ensure!(
        find(registered, name.as_bytes()).is_none(),
        ERR_DUP_DATAREP,
        "there is a representation of that name"
    );
    ensure!(
        read.0 == 0 && write.0 == 0,
        ERR_UNSUPPORTED_OPERATION,
        "Convoke calls no conversion functions"
    );
    registered.push(String::from(name).leak());
    Ok(())
}
