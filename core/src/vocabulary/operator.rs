//! How a reduction combines two values.

use crate::{Element, ElementType, Located};

/// Combines two elements in a reduction.
///
/// Any closure `|left: T, right: T| -> T` is an operator. It need not be commutative: `left`
/// always stands for lower ranks than `right`. It should be associative, since values are
/// combined in adjacent pairs, level by level, and not from left to right.
///
/// A built-in operator also takes arrays of what it takes, such as `[f64; 3]`, and combines them
/// element by element.
///
/// The built-in operators turn every NaN into one canonical NaN, so that all processors give the same bits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine values of type `{T}`",
    note = "logical and bitwise operators take integers, and MinLoc and MaxLoc take `Located` numbers",
    note = "a closure needs its types written out: `|left: {T}, right: {T}| ..`"
)]
pub trait Operator<T: Element> {
    /// Tells the built-in operators apart when ranks compare their calls.
    #[doc(hidden)]
    const CODE: u8 = 0;

    /// `left` combined with `right`.
    fn combine(&self, left: T, right: T) -> T;

    /// Combines each element of `from` into that of `into`.
    #[doc(hidden)]
    #[inline]
    fn combine_all(&self, from: &[T], into: &mut [T], from_is_left: bool) {
        let pairs = from.iter().zip(into);
        match from_is_left {
            true => pairs.for_each(|(from, into)| *into = self.combine(*from, *into)),
            false => pairs.for_each(|(from, into)| *into = self.combine(*into, *from)),
        }
    }
}

impl<T: Element, F: Fn(T, T) -> T> Operator<T> for F {
    fn combine(&self, left: T, right: T) -> T {
        self(left, right)
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $code:literal $name:ident)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug)]
            pub struct $name;

            impl $name {
                const ID: u8 = $code;
            }

            impl<T: Element, const N: usize> Operator<[T; N]> for $name
            where
                Self: Operator<T>,
            {
                const CODE: u8 = <Self as Operator<T>>::CODE;

                #[inline]
                fn combine(&self, left: [T; N], right: [T; N]) -> [T; N] {
                    core::array::from_fn(|at| Operator::<T>::combine(self, left[at], right[at]))
                }
            }
        )*

        pub(crate) fn name(code: u8) -> &'static str {
            match code {
                $($code => stringify!($name),)*
                _ => "the program's own operator",
            }
        }
    };
}

operators! {
    /// Adds. Integers wrap on overflow.
    1 Sum
    /// Multiplies. Integers wrap on overflow.
    2 Product
    /// The least. Any NaN gives NaN, and −0 is below +0.
    3 Min
    /// The greatest. Any NaN gives NaN, and +0 is above −0.
    4 Max
    /// 1 if both integers are non-zero, else 0.
    5 LogicalAnd
    /// 1 if either integer is non-zero, else 0.
    6 LogicalOr
    /// 1 if exactly one of two integers is non-zero, else 0.
    7 LogicalXor
    /// Bitwise and.
    8 BitAnd
    /// Bitwise or.
    9 BitOr
    /// Bitwise exclusive or.
    10 BitXor
    /// The [`Located`] value that [`Min`] picks. A tie goes to the lower index.
    11 MinLoc
    /// The [`Located`] value that [`Max`] picks. A tie goes to the lower index.
    12 MaxLoc
}

/// Whether the operator with this code gives the same bits however its operands are bracketed.
pub(crate) fn is_exact(code: u8, element: ElementType) -> bool {
    let rounds = matches!(code, Sum::ID | Product::ID) && element.is_of_floats();
    code != 0 && !rounds
}

/// A type that built-in operators take.
pub(crate) trait Operand: Sized {
    fn by_code(operator: u8, left: Self, right: Self) -> Option<Self>;
}

macro_rules! rules {
    ($element:ty: $($operator:ident($left:ident, $right:ident) => $result:expr $(, $all:item)?;)*) => {
        impl Operand for $element {
            #[inline]
            fn by_code(operator: u8, left: Self, right: Self) -> Option<Self> {
                match operator {
                    $($operator::ID => Some($operator.combine(left, right)),)*
                    _ => None,
                }
            }
        }

        $(impl Operator<$element> for $operator {
            const CODE: u8 = Self::ID;

            #[inline]
            fn combine(&self, $left: $element, $right: $element) -> $element {
                $result
            }

            $($all)?
        })*
    };
}

macro_rules! integers {
    ($($integer:ident)*) => {$(
        rules! { $integer:
            Sum(a, b) => a.wrapping_add(b);
            Product(a, b) => a.wrapping_mul(b);
            Min(a, b) => a.min(b);
            Max(a, b) => a.max(b);
            LogicalAnd(a, b) => (a != 0 && b != 0).into();
            LogicalOr(a, b) => (a != 0 || b != 0).into();
            LogicalXor(a, b) => ((a != 0) != (b != 0)).into();
            BitAnd(a, b) => a & b;
            BitOr(a, b) => a | b;
            BitXor(a, b) => a ^ b;
        }
        rules! { Located<$integer>:
            MinLoc(a, b) => locate(Min, a, b);
            MaxLoc(a, b) => locate(Max, a, b);
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 usize isize);

/// Processors differ in the sign and payload of the NaN that they make.
trait OneNan {
    const ONE_NAN: Self;

    fn or_one_nan(self) -> Self;
}

macro_rules! floats {
    ($($float:ident $nan:literal)*) => {$(
        impl OneNan for $float {
            const ONE_NAN: Self = Self::from_bits($nan);

            #[inline]
            fn or_one_nan(self) -> Self {
                if self.is_nan() { Self::ONE_NAN } else { self }
            }
        }
        rules! { $float:
            Sum(a, b) => (a + b).or_one_nan(),
                #[cfg(not(target_os = "none"))]
                fn combine_all(&self, from: &[$float], into: &mut [$float], _: bool) {
                    add_all(from, into);
                };
            Product(a, b) => (a * b).or_one_nan();
            Min(a, b) => match a.is_nan() || b.is_nan() {
                true => $float::ONE_NAN,
                false => core::cmp::min_by(a, b, $float::total_cmp),
            };
            Max(a, b) => match a.is_nan() || b.is_nan() {
                true => $float::ONE_NAN,
                false => core::cmp::max_by(a, b, $float::total_cmp),
            };
        }
        rules! { Located<$float>:
            MinLoc(a, b) => locate(Min, a, b);
            MaxLoc(a, b) => locate(Max, a, b);
        }
    )*};
}

floats!(f32 0x7fc0_0000 f64 0x7ff8_0000_0000_0000);

/// To look for a NaN in each sum takes as long as the rest. So the sums are added up too, which shows if there is any.
#[cfg(not(target_os = "none"))]
#[inline]
fn add_all<F: Element + OneNan + PartialOrd + core::ops::Add<Output = F>>(
    from: &[F],
    into: &mut [F],
) {
    const LANES: usize = 16;
    let ((rows, rest), (sums, others)) = (from.as_chunks::<LANES>(), into.as_chunks_mut::<LANES>());
    others.iter_mut().zip(rest).for_each(|(into, from)| *into = (*into + *from).or_one_nan());
    if rows.is_empty() {
        return;
    }
    let mut totals = [F::zeroed(); LANES];
    for (sum, row) in sums.iter_mut().zip(rows) {
        *sum = core::array::from_fn(|lane| sum[lane] + row[lane]);
        totals = core::array::from_fn(|lane| totals[lane] + sum[lane]);
    }
    if totals.iter().any(|total| total.partial_cmp(total).is_none()) {
        sums.as_flattened_mut().iter_mut().for_each(|sum| *sum = sum.or_one_nan());
    }
}

/// The value that `pick` chooses, at the lowest index that holds it.
fn locate<T: Element>(pick: impl Operator<T>, a: Located<T>, b: Located<T>) -> Located<T> {
    let best = pick.combine(a.value(), b.value());
    let index = |side: Located<T>| {
        // Picking a value over itself turns every NaN into the one NaN.
        let value = pick.combine(side.value(), side.value());
        if bytemuck::bytes_of(&value) == bytemuck::bytes_of(&best) {
            side.index()
        } else {
            u32::MAX
        }
    };
    Located::new(best, index(a).min(index(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ODD_NAN: f64 = f64::from_bits(0xfff8_0000_0000_0123);

    #[test]
    fn integers_wrap() {
        assert_eq!(Sum.combine(i32::MAX, 1), i32::MIN);
        assert_eq!(Product.combine(16u8, 17), 16);
    }

    #[test]
    fn logical_and_bitwise_operators_differ() {
        let logical =
            [LogicalAnd.combine(6u8, 3), LogicalOr.combine(6, 0), LogicalXor.combine(6, 3)];
        assert_eq!(logical, [1, 1, 0]);
        assert_eq!([BitAnd.combine(6u8, 3), BitOr.combine(6, 3), BitXor.combine(6, 3)], [2, 7, 5]);
    }

    #[test]
    fn arrays_combine_element_by_element() {
        let (left, right) = ([[1usize, 5], [7, 2]], [[4, 3], [7, 9]]);
        assert_eq!(Max.combine(left, right), [[4, 5], [7, 9]]);
        let mut bytes = [1, 2, 3];
        assert!(<[[u8; 2]; 2]>::combined(Sum::ID, &mut bytes, &[10, 20, 30]));
        assert_eq!(bytes, [11, 22, 33]);
        assert!(!<[f32; 2]>::combined(BitOr::ID, &mut [0; 8], &[0; 8]));
    }

    #[test]
    fn sums_and_products_of_floats_round_in_arrays_too() {
        for floats in [f32::TYPE, <[f64; 3]>::TYPE, <[[f32; 2]; 2]>::TYPE] {
            assert!(!is_exact(Sum::ID, floats) && !is_exact(Product::ID, floats));
            assert!(is_exact(Min::ID, floats));
        }
        assert!(is_exact(Sum::ID, <[i64; 3]>::TYPE));
    }

    #[test]
    fn there_is_one_nan() {
        let nan = std::hint::black_box(ODD_NAN);
        let results = [
            Sum.combine(nan, 1.0),
            Sum.combine(std::hint::black_box(f64::INFINITY), f64::NEG_INFINITY),
            Product.combine(1.0, nan),
            Min.combine(1.0, nan),
            Max.combine(nan, 1.0),
        ];
        assert_eq!(results.map(f64::to_bits), [0x7ff8_0000_0000_0000; 5]);
        assert_eq!(Sum.combine(-f32::NAN, 1.0).to_bits(), 0x7fc0_0000);
        assert_eq!(Sum.combine(f64::NEG_INFINITY, 1.0), f64::NEG_INFINITY);
    }

    #[test]
    fn a_long_sum_has_the_bits_of_its_elements_sums() {
        for (at, odd) in (0..35).flat_map(|at| [ODD_NAN, f64::INFINITY, -0.0].map(|odd| (at, odd)))
        {
            let (mut from, mut into) =
                ([0.1; 35], core::array::from_fn::<_, 35, _>(|at| at as f64));
            (from[at], into[at]) = (odd, -odd);
            let expected = Sum.combine(from, into);
            Sum.combine_all(&from, &mut into, true);
            assert_eq!(into.map(f64::to_bits), expected.map(f64::to_bits));
        }
    }

    #[test]
    fn minus_zero_is_below_plus_zero() {
        for (a, b) in [(0.0f64, -0.0), (-0.0, 0.0)] {
            assert!(Min.combine(a, b).is_sign_negative());
            assert!(Max.combine(a, b).is_sign_positive());
        }
        assert_eq!(MinLoc.combine(Located::new(0.0, 1), Located::new(-0.0f32, 2)).index(), 2);
    }

    #[test]
    fn a_tie_goes_to_the_lower_index() {
        let (high, low) = (Located::new(5i32, 9), Located::new(5, 2));
        assert_eq!([MinLoc.combine(high, low), MaxLoc.combine(high, low)], [low; 2]);
        assert_eq!(MaxLoc.combine(Located::new(7, 9), low), Located::new(7, 9));
        assert_eq!(MaxLoc.combine(Located::new(f64::NAN, 4), Located::new(ODD_NAN, 3)).index(), 3);
        assert_eq!(MinLoc.combine(Located::new(1.0, 0), Located::new(ODD_NAN, 3)).index(), 3);
    }
}
