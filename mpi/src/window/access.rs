//! Puts, gets and accumulates. The origin takes a target's datatype apart, and each of its runs is one access of the core's.
//!
//! The buffer of a put or an accumulate can be reused as soon as the call returns.

#![allow(
    unsafe_code,
    reason = "it lends the program's buffers to accesses that outlast their calls"
)]

use std::ops::Range;

use convoke_core::internals::untyped::Update;

use super::{Part, Window, element};
use crate::abi::*;
use crate::argument::{Address, Out};
use crate::datatype::signature::Verdict;
use crate::datatype::{Data, Datatype};
use crate::error::{Error, Result, ensure};
use crate::handle::{Held, Object};
use crate::op::Op;
use crate::request::{self, Work};
use crate::status::Outcome;

/// The bytes of a strided buffer that are packed at once. It is a multiple of every named type's size.
const PIECE: usize = 480 << 8;
/// The operands of `MPI_NO_OP`.
static NOTHING: [u8; PIECE] = [0; _];

/// Where an access goes. The addresses of its data are offsets in that member's part.
struct Target {
    member: usize,
    data: Data,
}

impl Window {
    /// None for `MPI_PROC_NULL`.
    #[inline(always)]
    fn target(
        &self,
        rank: i32,
        displacement: i64,
        count: usize,
        datatype: Held<Datatype>,
    ) -> Result<Option<Target>> {
        if rank == PROC_NULL {
            return Ok(None);
        }
        let place = self.place(rank)?;
        self.enter(place)?;
        ensure!(datatype.is_committed(), ERR_TYPE, "the target's datatype has not been committed");
        let Part { member, start, len, unit } = self.parts[place];
        let (offset, last) = (
            i128::from(displacement) * i128::from(unit),
            datatype.extent() as i128 * (count as i128 - 1),
        );
        let [low, high] = datatype.true_bounds.map(|bound| offset + bound as i128);
        let (low, high) = (low + last.min(0), high + last.max(0));
        let target = Target {
            member,
            data: Data::unchecked(start.wrapping_add(offset as usize), count, datatype),
        };
        if target.data.len > 0 && (low < 0 || high > len as i128) {
            self.check_elsewhere(place, &target, low..high)?;
        }
        Ok(Some(target))
    }

    #[cold]
    fn check_elsewhere(
        &self,
        place: usize,
        target: &Target,
        Range { start, end }: Range<i128>,
    ) -> Result<()> {
        let dynamic = self.dynamic.as_ref().filter(|_| start >= 0 && end <= isize::MAX as i128);
        let Some(dynamic) = dynamic else {
            return Err(Error::new(
                ERR_RMA_RANGE,
                format!(
                    "the bytes from {start} to {end} are outside rank {place}'s window, which has {}",
                    self.parts[place].len
                ),
            ));
        };
        target.each_run(0..target.data.len, |at, run| {
            dynamic.check(self, target.member, at..at + run.len())
        })
    }

    /// A put or a get, where the target is mapped.
    #[inline(always)]
    fn mapped(&self, target: Target) -> std::result::Result<Data, Target> {
        match self.exposed.address(target.member) {
            Some(address) => Ok(target.data.moved(address)),
            None => Err(target),
        }
    }

    /// An access to `len` packed bytes, with an `update` unless it is a get.
    #[inline(always)]
    fn access(
        &self,
        target: &Target,
        len: usize,
        update: Option<Update>,
        input: Option<&Data>,
        output: Option<&Data>,
    ) -> Result<()> {
        let operands =
            input.map_or(NOTHING.get(..len), |data| data.bytes().map(|bytes| &bytes[..len]));
        let before =
            output.map_or(Some(&mut [][..]), |data| data.bytes().map(|bytes| &mut bytes[..len]));
        if let (Some(at), Some(operands), Some(before)) = (target.data.start, operands, before) {
            let mapped = update.zip(self.exposed.nearby.as_ref());
            if mapped.is_some_and(|(update, nearby)| {
                nearby.update((target.member, at as u64), update, operands, before).is_some()
            }) {
                return Ok(());
            }
            // SAFETY: the program has promised that its buffers last until the access is complete.
            return unsafe { self.exposed.start((target.member, at), update, operands, before) };
        }
        (0..len).step_by(PIECE).try_for_each(|start| {
            self.access_piece(target, start..len.min(start + PIECE), update, (input, output))
        })
    }

    #[inline(never)]
    fn access_piece(
        &self,
        target: &Target,
        packed: Range<usize>,
        update: Option<Update>,
        (input, output): (Option<&Data>, Option<&Data>),
    ) -> Result<()> {
        let room = |data: Option<&Data>| {
            vec![0; if data.is_some_and(|it| it.start.is_none()) { packed.len() } else { 0 }]
        };
        let (mut given, mut taken) = (room(input), room(output));
        input.iter().for_each(|data| data.pack(packed.start, &mut given));
        let operands = input.map_or(&NOTHING[..], |data| {
            data.bytes().map_or(&given[..], |bytes| &bytes[packed.clone()])
        });
        let before =
            output.and_then(Data::bytes).map_or(&mut taken[..], |bytes| &mut bytes[packed.clone()]);
        let outcome = target.each_run(packed.clone(), |at, run| {
            // SAFETY: as in `access`, and the two vectors are kept below.
            unsafe {
                self.exposed.start(
                    (target.member, at),
                    update,
                    &operands[run.clone()],
                    before.get_mut(run).unwrap_or_default(),
                )
            }
        });
        if let Some(output) = output {
            self.exposed.keep(given, None);
            self.exposed.keep(taken, Some((output.clone(), packed.start)));
        }
        outcome
    }

    /// An `MPI_SHORT_INT` has a hole, and must still change whole. So these go one by one.
    #[cold]
    fn access_pairs(
        &self,
        target: &Target,
        len: usize,
        update: Update,
        (input, output): (Option<&Data>, Option<&Data>),
    ) -> Result<()> {
        (0..len).step_by(6).try_for_each(|start| {
            let (mut packed, mut operand, mut before) = ([0; 6], [0; 8], [0; 8]);
            input.iter().for_each(|data| data.pack(start, &mut packed));
            element::spread(&packed, &mut operand);
            target.each_run(start..start + 1, |at, _| {
                self.exposed.complete(self.exposed.core().update(
                    (convoke::Rank(target.member as u32), at),
                    update,
                    &operand,
                    &mut before,
                ))
            })?;
            output.iter().for_each(|data| data.unpack(start, &element::close_up(&before)));
            Ok(())
        })
    }

    #[inline(always)]
    fn accumulate(
        &self,
        target: Option<Target>,
        op: &Op,
        input: Option<&Data>,
        output: Option<&Data>,
    ) -> Result<()> {
        let Some(target) = target else { return Ok(()) };
        let update = element::update(op, &target.data.datatype)?;
        let len = input.map_or(Ok(target.data.len), |input| fit(input, &target.data))?;
        output.map_or(Ok(0), |output| fit(&target.data, output))?;
        match target.data.datatype.base {
            _ if len == 0 => Ok(()),
            Some(SHORT_INT) => self.access_pairs(&target, len, update, (input, output)),
            _ => self.access(&target, len, Some(update), input, output),
        }
    }

    /// Gives a request for the accesses so far.
    fn request(&self, request: Out<Handle>) -> Result<()> {
        request::start(
            None,
            self.exposed
                .access_handle(|| self.handling())
                .map_or(Work::Done(Outcome::EMPTY), Work::Access),
            request,
        )
    }
}

impl Target {
    /// Calls `each` with the offset of each run of some `packed` bytes, and its place among them.
    fn each_run(
        &self,
        packed: Range<usize>,
        mut each: impl FnMut(usize, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (mut done, mut outcome) = (0, Ok(()));
        self.data.walk(packed.start, packed.len(), |runs| {
            if outcome.is_ok() {
                outcome = runs.starts().try_for_each(|start| {
                    done += runs.len;
                    each(start.cast_unsigned(), done - runs.len..done)
                });
            }
        });
        outcome
    }
}

/// Gives the bytes that go, if they would fit as a message.
#[inline(always)]
fn fit(from: &Data, to: &Data) -> Result<usize> {
    ensure!(
        from.len <= to.len,
        ERR_TRUNCATE,
        "{} bytes are to go where there is room for {}",
        from.len,
        to.len
    );
    ensure!(
        from.datatype.is(&to.datatype)
            || to.datatype.signature.judge(from.element(), from.len) != Verdict::Different,
        ERR_TYPE,
        "{} is to go where the type is {}",
        from.datatype.describe(),
        to.datatype.describe()
    );
    Ok(from.len)
}

/// All of `from`, where both are in this process.
#[inline(always)]
fn copy(from: &Data, to: &Data) {
    match (from.start, to.start) {
        // SAFETY: each is as long as that, by its promise or by its window's bounds.
        (Some(source), Some(target)) => unsafe {
            let (source, target) = (
                std::ptr::with_exposed_provenance::<u8>(source),
                std::ptr::with_exposed_provenance_mut(target),
            );
            source.copy_to(target, from.len)
        },
        _ => copy_strided(from, to),
    }
}

fn copy_strided(from: &Data, to: &Data) {
    match (from.bytes(), to.bytes()) {
        (Some(bytes), _) => to.unpack(0, bytes),
        (_, Some(bytes)) => from.pack(0, &mut bytes[..from.len]),
        _ => {
            let mut packed = vec![0; from.len.min(PIECE)];
            for start in (0..from.len).step_by(PIECE) {
                let piece = &mut packed[..PIECE.min(from.len - start)];
                from.pack(start, piece);
                to.unpack(start, piece);
            }
        }
    }
}

type Type = Held<Datatype>;

#[inline(never)]
pub(super) fn put(
    from: Address,
    count: usize,
    datatype: Type,
    rank: i32,
    at: i64,
    their_count: usize,
    theirs: Type,
    window: Held<Window>,
) -> Result<()> {
    let origin = Data::new(from, count, datatype)?;
    let Some(target) = window.target(rank, at, their_count, theirs)? else { return Ok(()) };
    match (fit(&origin, &target.data)?, window.mapped(target)) {
        (0, _) => {}
        (_, Ok(mapped)) => copy(&origin, &mapped),
        (len, Err(target)) => {
            window.access(&target, len, Some(Update::PUT), Some(&origin), None)?
        }
    }
    Ok(())
}

#[inline(never)]
pub(super) fn get(
    into: Address,
    count: usize,
    datatype: Type,
    rank: i32,
    at: i64,
    their_count: usize,
    theirs: Type,
    window: Held<Window>,
) -> Result<()> {
    let origin = Data::new(into, count, datatype)?;
    let Some(target) = window.target(rank, at, their_count, theirs)? else { return Ok(()) };
    match (fit(&target.data, &origin)?, window.mapped(target)) {
        (0, _) => {}
        (_, Ok(mapped)) => copy(&mapped, &origin),
        (len, Err(target)) => window.access(&target, len, None, None, Some(&origin))?,
    }
    Ok(())
}

pub(crate) fn accumulate(
    from: Address,
    count: usize,
    datatype: Type,
    rank: i32,
    at: i64,
    their_count: usize,
    theirs: Type,
    op: Held<Op>,
    window: Held<Window>,
) -> Result<()> {
    window.accumulate(
        window.target(rank, at, their_count, theirs)?,
        &op,
        Some(&Data::new(from, count, datatype)?),
        None,
    )
}

/// With `MPI_NO_OP` the origin's arguments may be anything.
#[inline(always)]
fn operands(op: &Op, from: Address, count: i64, datatype: Handle) -> Result<Option<Data>> {
    let is_used = !matches!(op, Op::Predefined { handle: NO_OP, .. });
    is_used
        .then(|| Data::new(from, crate::argument::count(count)?, Datatype::find(datatype)?))
        .transpose()
}

pub(crate) fn get_accumulate(
    from: Address,
    count: i64,
    datatype: Handle,
    into: Address,
    result_count: usize,
    result_type: Type,
    rank: i32,
    at: i64,
    their_count: usize,
    theirs: Type,
    op: Held<Op>,
    window: Held<Window>,
) -> Result<()> {
    let (input, output) =
        (operands(&op, from, count, datatype)?, Data::new(into, result_count, result_type)?);
    window.accumulate(
        window.target(rank, at, their_count, theirs)?,
        &op,
        input.as_ref(),
        Some(&output),
    )
}

#[inline(never)]
pub(super) fn fetch_and_op(
    from: Address,
    into: Address,
    handle: Handle,
    rank: i32,
    at: i64,
    op: Held<Op>,
    window: Held<Window>,
) -> Result<()> {
    let datatype = Datatype::find(handle)?;
    let (input, output) = (operands(&op, from, 1, handle)?, Data::new(into, 1, datatype.clone())?);
    window.accumulate(window.target(rank, at, 1, datatype)?, &op, input.as_ref(), Some(&output))
}

pub(crate) fn compare_and_swap(
    new: Address,
    expected: Address,
    into: Address,
    datatype: Type,
    rank: i32,
    at: i64,
    window: Held<Window>,
) -> Result<()> {
    let named = datatype.base.filter(|base| {
        datatype.is_packed() && Datatype::find(*base).is_ok_and(|it| it.size() == datatype.size())
    });
    ensure!(
        named.is_some() && datatype.size() <= 16,
        ERR_TYPE,
        "{} cannot be compared and swapped",
        datatype.describe()
    );
    let [new, expected, output] =
        [new, expected, into].map(|it| Data::new(it, 1, datatype.clone()));
    let (operands, output) =
        ([expected?, new?].map(|it| &*it.bytes().unwrap_or_default()).concat(), output?);
    let Some(target) = window.target(rank, at, 1, datatype)? else { return Ok(()) };
    let update = Update { operator: Update::COMPARE, element: named.map_or(0, element::number) };
    // SAFETY: the program has promised that its buffer lasts until the access is complete, and the vector is kept.
    let outcome = unsafe {
        window.exposed.start(
            (target.member, target.data.address()),
            Some(update),
            &operands,
            output.bytes().unwrap_or_default(),
        )
    };
    window.exposed.keep(operands, None);
    outcome
}

/// A form that gives a request.
macro_rules! requests {
    ($($name:ident $plain:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub(crate) fn $name($($argument: $type,)* window: Held<Window>, request: Out<Handle>) -> Result<()> {
            $plain($($argument,)* window.clone())?;
            window.request(request)
        }
    )*};
}

requests! {
    rput put(from: Address, count: usize, datatype: Type, rank: i32, at: i64, their_count: usize, theirs: Type);
    rget get(into: Address, count: usize, datatype: Type, rank: i32, at: i64, their_count: usize, theirs: Type);
    raccumulate accumulate(from: Address, count: usize, datatype: Type, rank: i32, at: i64, their_count: usize, theirs: Type, op: Held<Op>);
    rget_accumulate get_accumulate(
        from: Address, count: i64, datatype: Handle, into: Address, result_count: usize, result_type: Type,
        rank: i32, at: i64, their_count: usize, theirs: Type, op: Held<Op>
    );
}
