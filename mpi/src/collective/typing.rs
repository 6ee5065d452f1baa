//! What a collective's call and its messages say of its datatypes.
//!
//! Rust ranks agree on one element type. MPI's may differ, so long as the numbers in their blocks are the same or one side
//! takes them as bytes. So where all ranks are MPI's a call counts bytes, and each message has a [`TypeCheck`].

use convoke::{ElementType, Rank};
use convoke_core::internals::untyped::{TypeCheck, mixed};

use super::side::Side;
use super::{Collective, Kind};
use crate::datatype::Datatype;
use crate::datatype::signature::{Scalar, element};
use crate::op::Reducer;
use crate::rank::{joined, rank};
use crate::report;

/// It agrees with any other.
const BYTES: u8 = Scalar::U8 as u8;
/// Blocks that are passed on together, and differ.
const SEVERAL: u8 = 0x7f;
/// With seven bits of a hash.
const MIXED: u8 = 0x80;

/// What the call says, and what each message does.
pub(super) type Typing = (ElementType, Option<TypeCheck>);

#[inline(always)]
fn code_of(element: ElementType) -> u8 {
    bytemuck::cast::<_, u32>(element) as u8
}

/// `block` is the bytes of each, if they are equal. A side with no data has none.
#[inline]
fn code(side: &Side, block: Option<usize>) -> Option<u8> {
    let mut codes =
        side.parts().iter().filter(|part| part.len > 0).map(|part| match part.datatype.uniform {
            Some(element) => code_of(element),
            None => block
                .and_then(|len| part.datatype.signature.prefix(len))
                .map_or(BYTES, |it| MIXED | it.short_hash() as u8),
        });
    let first = codes.next()?;
    Some(if codes.all(|code| code == first) { first } else { BYTES })
}

fn judge(type_check: &mut TypeCheck, from: Rank, code: u8) -> bool {
    let [sent, expected] = [code, type_check.expected].map(Scalar::of_code);
    if code == BYTES || type_check.expected == BYTES {
        return true;
    }
    let pair = sent.zip(expected).filter(|(sent, expected)| sent.unsigned() == expected.unsigned());
    pair.map(|(sent, expected)| (sent.element(), expected.element())).is_some_and(
        |(sent, expected)| {
            report::warning(
                "sign",
                format_args!("rank {from} gives a collective {sent}, and this rank {expected}"),
            );
            true
        },
    )
}

/// On the way down a tree, it is the root's type that counts.
fn judge_and_pass_on(type_check: &mut TypeCheck, from: Rank, code: u8) -> bool {
    type_check.sent = code;
    judge(type_check, from, code)
}

/// On the way up, only the root can tell whether blocks may differ.
fn collect(type_check: &mut TypeCheck, from: Rank, code: u8) -> bool {
    if type_check.sent == BYTES {
        (type_check.sent, type_check.expected) = (code, code);
    } else if !judge(type_check, from, code) {
        type_check.sent = SEVERAL;
    }
    true
}

#[inline(always)]
pub(super) fn of_reduction(reducer: &Reducer) -> Typing {
    // Integers go by their signed type.
    let code = code_of(reducer.element);
    let signed = Scalar::of_code(code).filter(|_| rank().is_all_mpi).map(Scalar::signed);
    let element = signed.map_or(reducer.element, |it| element(it as u8, reducer.element.size()));
    (element, signed.map(|_| TypeCheck { sent: code, expected: code, judge }))
}

/// For buffers that are not empty, of these two types, unless one is mixed or a rank is not MPI's.
#[inline(always)]
pub(super) fn of_dense([sent, expected]: [&Datatype; 2], is_passed_on: bool) -> Option<Typing> {
    let (sent, expected) = (code_of(sent.uniform?), code_of(expected.uniform?));
    let judge = if is_passed_on { judge_and_pass_on } else { judge };
    joined()?.is_all_mpi.then_some((mixed(0), Some(TypeCheck { sent, expected, judge })))
}

impl Collective {
    #[inline]
    pub(super) fn typing(&self, own: Rank) -> Typing {
        if let Some(reducer) = &self.reducer {
            return of_reduction(reducer);
        }
        let [sent, expected] = [self.input.as_ref().unwrap_or(&self.output), &self.output]
            .map(|side| code(side, self.block));
        if !rank().is_all_mpi {
            return (self.strict_element(), None);
        }
        let judge = match self.kind {
            Kind::Broadcast(_) | Kind::Scatter(_) => judge_and_pass_on,
            Kind::Gather(root) if root != own => collect,
            _ => judge,
        };
        // A rank that only passes blocks on has but one type.
        let (sent, expected) = match self.kind {
            Kind::Gather(_) | Kind::Scatter(_) => (sent.or(expected), expected.or(sent)),
            _ => (sent, expected),
        };
        (
            mixed(0),
            Some(TypeCheck {
                sent: sent.unwrap_or(BYTES),
                expected: expected.unwrap_or(BYTES),
                judge,
            }),
        )
    }

    /// The one type that it has, even with no data, or else bytes.
    fn strict_element(&self) -> ElementType {
        let mut elements = self
            .input
            .iter()
            .chain([&self.output])
            .flat_map(Side::parts)
            .map(|part| part.datatype.uniform);
        let first = elements.next().flatten();
        first.filter(|_| elements.all(|element| element == first)).unwrap_or(Scalar::U8.element())
    }
}
