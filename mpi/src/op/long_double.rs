//! C's `long double`, whose arithmetic is in `long_double.c`.

#![allow(unsafe_code, reason = "it calls C")]

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct LongDouble([u8; 16]);

unsafe extern "C" {
    safe fn convoke_long_double_add(a: &LongDouble, b: &LongDouble, sum: &mut LongDouble);
    safe fn convoke_long_double_subtract(
        a: &LongDouble,
        b: &LongDouble,
        difference: &mut LongDouble,
    );
    safe fn convoke_long_double_multiply(a: &LongDouble, b: &LongDouble, product: &mut LongDouble);
    safe fn convoke_long_double_compare(a: &LongDouble, b: &LongDouble) -> i32;
    safe fn convoke_long_double_widen(value: &mut LongDouble);
    safe fn convoke_long_double_narrow(value: &mut LongDouble);
}

impl LongDouble {
    /// To IEEE 754's 128 bits, and back.
    pub(crate) fn widen(bytes: &mut [u8]) {
        convoke_long_double_widen(bytemuck::from_bytes_mut(bytes));
    }

    pub(crate) fn narrow(bytes: &mut [u8]) {
        convoke_long_double_narrow(bytemuck::from_bytes_mut(bytes));
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $function:ident)*) => {$(
        impl $trait for LongDouble {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let mut result = Self::zeroed();
                $function(&self, &other, &mut result);
                result
            }
        }
    )*};
}

arithmetic! {
    Add add convoke_long_double_add
    Sub sub convoke_long_double_subtract
    Mul mul convoke_long_double_multiply
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(convoke_long_double_compare(self, other))
            .filter(|order| *order != 2)
            .map(|order| order.cmp(&0))
    }
}
