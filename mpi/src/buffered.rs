//! Attaching, flushing and detaching the buffers of buffered sends.

use crate::abi::{ERR_BUFFER, Handle};
use crate::argument::{Address, Integers, Out, Statuses};
use crate::comm::Comm;
use crate::error::{Error, Result, ensure};
use crate::handle::Held;
use crate::request::{self, Work, move_on};
use crate::send_buffer::{Attachment, Charge, PROCESS};
use crate::session::Session;

fn flush(own: &Attachment) -> Result<()> {
    request::finish(None, Work::Flush(own.flush()), Statuses::IGNORED)
}

fn detach(own: &Attachment, buffer: Out<usize>, size: Integers) -> Result<()> {
    flush(own)?;
    let (address, len) = own.take();
    buffer.set(address).and(size.set(len))
}

/// For a buffered send of so many `bytes`.
pub(crate) fn charge(comm: &Comm, bytes: usize) -> Result<Charge> {
    let of_session = || comm.group.session.as_ref()?.buffer.account();
    let account = comm.buffer.account().or_else(of_session).or_else(|| PROCESS.account());
    let account = account.ok_or_else(|| Error::new(ERR_BUFFER, "no buffer is attached"))?;
    loop {
        if let Some(charge) = account.charge(bytes) {
            return Ok(charge);
        }
        // Room that a receive has freed counts, even if this rank has yet to hear of that.
        ensure!(
            move_on(true),
            ERR_BUFFER,
            "the attached buffer has no room for {bytes} more bytes"
        );
    }
}

pub(crate) fn buffer_attach(buffer: Address, size: i64) -> Result<()> {
    PROCESS.attach(buffer, size)
}

pub(crate) fn buffer_detach(buffer: Out<usize>, size: Integers) -> Result<()> {
    detach(&PROCESS, buffer, size)
}

pub(crate) fn buffer_flush() -> Result<()> {
    flush(&PROCESS)
}

pub(crate) fn buffer_iflush(request: Out<Handle>) -> Result<()> {
    request::start(None, Work::Flush(PROCESS.flush()), request)
}

macro_rules! functions {
    ($owner:ty: $attach:ident $detach:ident $flush:ident $iflush:ident) => {
        pub(crate) fn $attach(owner: Held<$owner>, buffer: Address, size: i64) -> Result<()> {
            owner.buffer.attach(buffer, size)
        }

        pub(crate) fn $detach(
            owner: Held<$owner>,
            buffer: Out<usize>,
            size: Integers,
        ) -> Result<()> {
            detach(&owner.buffer, buffer, size)
        }

        pub(crate) fn $flush(owner: Held<$owner>) -> Result<()> {
            flush(&owner.buffer)
        }

        pub(crate) fn $iflush(owner: Held<$owner>, request: Out<Handle>) -> Result<()> {
            request::start(None, Work::Flush(owner.buffer.flush()), request)
        }
    };
}

functions!(Comm: comm_attach_buffer comm_detach_buffer comm_flush_buffer comm_iflush_buffer);
functions!(Session: session_attach_buffer session_detach_buffer session_flush_buffer session_iflush_buffer);
