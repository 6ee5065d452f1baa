//! What a datatype's bytes are: a sequence of numbers. A message travels with their type, or if they differ with a hash.
//!
//! | a message may be received | if |
//! |---|---|
//! | as any type | it has bytes in it, or is a Rust rank's own struct or value |
//! | as a type that has `MPI_BYTE` or `MPI_PACKED` in it | always |
//! | as another | that begins with the same numbers. It is a warning if they differ in sign |

use std::sync::Arc;

use convoke::ElementType;
use convoke_core::internals::untyped::mixed;

/// A kind of number. Its value is its code on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    U8 = 1,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    F16,
    BFloat16,
    LongDouble,
    F128,
    Bool,
}

use Scalar::*;

impl Scalar {
    const ALL: [Self; 17] = [
        U8, U16, U32, U64, U128, I8, I16, I32, I64, I128, F32, F64, F16, BFloat16, LongDouble,
        F128, Bool,
    ];

    pub(crate) fn of_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code).checked_sub(1)?).copied()
    }

    pub(crate) const fn size(self) -> usize {
        match self {
            U8 | I8 | Bool => 1,
            U16 | I16 | F16 | BFloat16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
            U128 | I128 | LongDouble | F128 => 16,
        }
    }

    pub(crate) fn is_signed_integer(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64 | I128)
    }

    pub(crate) fn unsigned(self) -> Self {
        if self.is_signed_integer() { Self::ALL[self as usize - I8 as usize] } else { self }
    }

    pub(crate) fn signed(self) -> Self {
        if self as u8 <= U128 as u8 { Self::ALL[self as usize + I8 as usize - 2] } else { self }
    }

    pub(crate) fn element(self) -> ElementType {
        element(self as u8, self.size())
    }
}

pub(crate) fn element(code: u8, size: usize) -> ElementType {
    bytemuck::cast((size as u32) << 8 | u32::from(code))
}

/// One of MPI's basic types.
#[derive(Clone, Copy)]
pub(crate) struct Basic {
    pub(crate) scalar: Scalar,
    /// 2 for a complex number.
    pub(crate) scalars: usize,
    /// The bytes of each in `external32`.
    pub(crate) external: usize,
    /// It takes any message.
    pub(crate) is_untyped: bool,
}

/// Of a sequence of basic types.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub(crate) bytes: usize,
    pub(crate) elements: usize,
    pub(crate) external: usize,
    /// A bit for each kind of scalar in it.
    scalars: u32,
    pub(crate) is_untyped: bool,
    /// A polynomial of the scalars without their signs, and its base to the power of their number.
    hash: u64,
    power: u64,
}

impl Summary {
    const EMPTY: Self = Self {
        bytes: 0,
        elements: 0,
        external: 0,
        scalars: 0,
        is_untyped: false,
        hash: 0,
        power: 1,
    };
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

    fn of(Basic { scalar, scalars, external, is_untyped }: Basic) -> Self {
        let (hash, power) = (scalar.unsigned() as u64, Self::BASE);
        let one = Self {
            bytes: scalar.size(),
            elements: 0,
            external,
            scalars: 1 << scalar as u8,
            is_untyped,
            hash,
            power,
        };
        Self { elements: 1, ..one.times(scalars) }
    }

    fn then(self, next: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(next.bytes),
            elements: self.elements.saturating_add(next.elements),
            external: self.external.saturating_add(next.external),
            scalars: self.scalars | next.scalars,
            is_untyped: self.is_untyped || next.is_untyped,
            hash: self.hash.wrapping_mul(next.power).wrapping_add(next.hash),
            power: self.power.wrapping_mul(next.power),
        }
    }

    pub(crate) fn times(self, count: usize) -> Self {
        (0..usize::BITS - count.leading_zeros()).rev().fold(Self::EMPTY, |half, bit| {
            match count >> bit & 1 {
                0 => half.then(half),
                _ => half.then(half).then(self),
            }
        })
    }

    /// The one kind of scalar that it has, or bytes if it has any.
    pub(crate) fn uniform(&self) -> Option<Scalar> {
        match self.scalars {
            _ if self.scalars & 1 << U8 as u8 != 0 || self.scalars == 0 => Some(U8),
            scalars => Scalar::of_code(scalars.trailing_zeros() as u8)
                .filter(|_| scalars.is_power_of_two()),
        }
    }

    /// It has 24 bits, and is not 0.
    pub(crate) fn short_hash(&self) -> u32 {
        ((self.hash.wrapping_mul(Self::BASE) >> 40) as u32).max(1)
    }

    pub(crate) fn element(&self) -> ElementType {
        self.uniform().map_or_else(|| mixed(self.short_hash()), Scalar::element)
    }
}

pub(crate) struct Signature {
    pub(crate) summary: Summary,
    parts: Parts,
}

enum Parts {
    Basic(Basic),
    /// So many of each. None is empty.
    Runs(Vec<(usize, Arc<Signature>)>),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Same,
    OtherSign,
    Different,
}

impl Signature {
    pub(super) fn basic(basic: Basic) -> Self {
        Self { summary: Summary::of(basic), parts: Parts::Basic(basic) }
    }

    pub(super) fn of<'a>(parts: impl Iterator<Item = (usize, &'a Arc<Self>)>) -> Self {
        let mut runs: Vec<(usize, Arc<Self>)> = Vec::new();
        for (count, part) in parts.filter(|(count, part)| count * part.summary.bytes > 0) {
            let (count, part) = match &part.parts {
                Parts::Runs(inner) if inner.len() == 1 => (count * inner[0].0, &inner[0].1),
                _ => (count, part),
            };
            match runs.last_mut() {
                Some((total, last)) if Arc::ptr_eq(last, part) => *total += count,
                _ => runs.push((count, part.clone())),
            }
        }
        let summary = runs
            .iter()
            .fold(Summary::EMPTY, |all, (count, part)| all.then(part.summary.times(*count)));
        Self { summary, parts: Parts::Runs(runs) }
    }

    /// The longest start of this, repeated without end, whose `measure` is at most `amount`.
    fn head(&self, amount: usize, measure: fn(&Summary) -> usize) -> Summary {
        let mut head = self.summary.times(amount.checked_div(measure(&self.summary)).unwrap_or(0));
        if let Parts::Runs(runs) = &self.parts {
            for (count, part) in runs {
                let left = amount - measure(&head);
                if left < count * measure(&part.summary) {
                    return head.then(part.head(left, measure));
                }
                head = head.then(part.summary.times(*count));
            }
        }
        head
    }

    /// The first so many `bytes`, unless they end within an element.
    pub(crate) fn prefix(&self, bytes: usize) -> Option<Summary> {
        Some(self.head(bytes, |it| it.bytes)).filter(|head| head.bytes == bytes)
    }

    pub(crate) fn bytes_of(&self, elements: usize) -> usize {
        self.head(elements, |it| it.elements).bytes
    }

    /// Visits `count` of this, in runs of one basic type.
    pub(crate) fn walk<E>(
        &self,
        count: usize,
        visit: &mut impl FnMut(Basic, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.parts {
            Parts::Basic(basic) => visit(*basic, count),
            Parts::Runs(runs) if runs.len() <= 1 => {
                runs.iter().try_for_each(|(own, part)| part.walk(count * own, visit))
            }
            Parts::Runs(runs) => (0..count)
                .try_for_each(|_| runs.iter().try_for_each(|(own, part)| part.walk(*own, visit))),
        }
    }

    /// Whether this may receive a message of so many `bytes` that was `sent` as that type.
    pub(crate) fn judge(&self, sent: ElementType, bytes: usize) -> Verdict {
        let word: u32 = bytemuck::cast(sent);
        let scalar = Scalar::of_code(word as u8);
        let is_typed = scalar.map_or(sent == mixed(word >> 8), |scalar| scalar != U8);
        if !is_typed || bytes == 0 || self.summary.is_untyped {
            return Verdict::Same;
        }
        let Some(own) = self.prefix(bytes) else {
            // Half of a complex number is one of its kind.
            return if scalar.is_some() && scalar == self.summary.uniform() {
                Verdict::Same
            } else {
                Verdict::Different
            };
        };
        let hash = scalar.map_or(word >> 8, |scalar| {
            let basic =
                Basic { scalar, scalars: bytes / scalar.size(), external: 0, is_untyped: false };
            Summary::of(basic).short_hash()
        });
        match hash == own.short_hash() {
            true if scalar.is_none() || scalar == own.uniform() => Verdict::Same,
            true => Verdict::OtherSign,
            false => Verdict::Different,
        }
    }
}
