//! A rank's own pointer, and the shared one. Both count the view's elementary types.

use convoke::Rank;
use convoke_core::internals::untyped::Update;

use super::{File, check_same};
use crate::abi::*;
use crate::argument::Out;
use crate::error::{Error, Result};
use crate::handle::Held;
use crate::request::complete;
use crate::sync::lock;
use crate::window::element;

/// The core's code for a sum.
const ADD: u8 = 1;

impl File {
    /// Gives what the shared pointer was.
    fn change_shared(&self, operator: u8, operand: i64) -> Result<i64> {
        let (update, mut before) = (Update { operator, element: element::number(INT64_T) }, [0; 8]);
        complete(self.shared.core().update(
            (Rank(0), 0),
            update,
            &operand.to_ne_bytes(),
            &mut before,
        ))?;
        Ok(i64::from_ne_bytes(before))
    }

    pub(super) fn advance_shared(&self, count: i64) -> Result<i64> {
        self.change_shared(ADD, count)
    }

    /// A collective that moves the shared pointer past all ranks' counts, and gives this rank's place among them.
    pub(super) fn advance_in_order(&self, count: i64) -> Result<i64> {
        let (comm, mut counts, mut start) = (self.comm(), vec![0; self.group.len()], [0]);
        complete(comm.allgather(&[count], &mut counts))?;
        let sum =
            |counts: &[i64]| counts.iter().fold(0, |sum: i64, count| sum.saturating_add(*count));
        if comm.rank() == Rank(0) {
            start[0] = self.advance_shared(sum(&counts))?;
        }
        complete(comm.broadcast(Rank(0), &mut start))?;
        Ok(sum(&counts[..comm.rank().index()]).saturating_add(start[0]))
    }

    /// A collective.
    pub(super) fn reset_pointers(&self, offset: i64) -> Result<()> {
        *lock(&self.pointer) = offset;
        self.at_first(("nothing", 0), || self.change_shared(Update::REPLACE, offset).map(drop))
    }

    /// Where a seek from `current` leads.
    fn sought(&self, current: i64, offset: i64, whence: i32) -> Result<i64> {
        self.check_seekable()?;
        let start = match whence {
            SEEK_SET => 0,
            SEEK_CUR => current,
            SEEK_END => self.view().end(self.size()?),
            _ => {
                return Err(Error::new(
                    ERR_ARG,
                    format!("{whence} is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"),
                ));
            }
        };
        let place = start.checked_add(offset).filter(|place| *place >= 0);
        place.ok_or_else(|| Error::new(ERR_ARG, format!("no place lies {offset} after {start}")))
    }
}

pub(crate) fn file_seek(file: Held<File>, offset: i64, whence: i32) -> Result<()> {
    let pointer = &mut *lock(&file.pointer);
    file.sought(*pointer, offset, whence).map(|place| *pointer = place)
}

pub(crate) fn file_seek_shared(file: Held<File>, offset: i64, whence: i32) -> Result<()> {
    check_same(file.comm(), "where the seek starts", whence.into())?;
    file.at_first(("the offset", offset), || {
        file.change_shared(Update::REPLACE, file.sought(file.advance_shared(0)?, offset, whence)?)
            .map(drop)
    })
}

pub(crate) fn file_get_position(file: Held<File>, offset: Out<i64>) -> Result<()> {
    offset.set(*lock(&file.pointer))
}

pub(crate) fn file_get_position_shared(file: Held<File>, offset: Out<i64>) -> Result<()> {
    offset.set(file.advance_shared(0)?)
}
