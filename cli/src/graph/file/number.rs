//! Ids and weights. They are whole numbers, which tools often write as `3.0` or `3.0e+00`.

use anyhow::{Result, bail};

use crate::graph::{MAX_WEIGHT, quote};

#[derive(PartialEq)]
enum Flaw {
    NoNumber,
    Negative,
    Fraction,
    TooLarge,
    /// It has thousands separators, or may have: 1.000 is one here and a thousand there.
    Grouped,
}

pub(super) fn is_number(field: &str) -> bool {
    whole(field) != Err(Flaw::NoNumber)
}

pub(super) fn id(field: &str) -> Result<u64> {
    let problem = match whole(field) {
        Ok(id) if is_rounded(field, id) => "has lost its last digits: save the ids in full".into(),
        Ok(id) => return Ok(id),
        Err(Flaw::NoNumber) => "is not a number: name the nodes by whole numbers from 0".into(),
        Err(Flaw::Negative) => "is negative: number the nodes from 0".into(),
        Err(Flaw::Fraction) => "is not a whole number: name the nodes by whole numbers".into(),
        Err(Flaw::TooLarge) => format!("is too large: the limit is {}", u64::MAX),
        Err(Flaw::Grouped) => GROUPED.into(),
    };
    bail!("the id {} {problem}", quote(field))
}

pub(super) fn weight(field: &str) -> Result<u64> {
    let problem = match whole(field) {
        Ok(weight @ 1..=MAX_WEIGHT) => return Ok(weight),
        Ok(0) => "is zero: give 1 or more, or leave the edge out".into(),
        Ok(_) | Err(Flaw::TooLarge) => format!("is too large: the limit is {MAX_WEIGHT}"),
        Err(Flaw::NoNumber) => "is not a number: give a whole number, or none for 1".into(),
        Err(Flaw::Negative) => "is negative: give 1 or more".into(),
        Err(Flaw::Fraction) => "is not a whole number: scale the weights up, or round them".into(),
        Err(Flaw::Grouped) => GROUPED.into(),
    };
    bail!("the weight {} {problem}", quote(field))
}

const GROUPED: &str = "has a thousands separator or decimals: write a whole number in digits alone";

/// The exact value. An `f64` would round ids past 2^53, and hide a small fraction.
fn whole(field: &str) -> Result<u64, Flaw> {
    if let Ok(value) = field.parse() {
        return Ok(value);
    }
    let unsigned = field.strip_prefix(['+', '-', '−']).unwrap_or(field);
    if is_grouped(unsigned) {
        return Err(Flaw::Grouped);
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent: i16 = exponent.parse().map_err(|_| Flaw::NoNumber)?;
    let (integer, decimals) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let digits = [integer, decimals].concat();
    if !is_digits(&digits) {
        return Err(Flaw::NoNumber);
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Ok(0);
    } else if field.starts_with(['-', '−']) {
        return Err(Flaw::Negative);
    }
    let zeros = i64::from(exponent) + integer.len() as i64 - significant.len() as i64;
    let scale = 10u64.checked_pow(zeros.try_into().map_err(|_| Flaw::Fraction)?);
    significant.parse().ok().and_then(|value| scale?.checked_mul(value)).ok_or(Flaw::TooLarge)
}

/// A spreadsheet shortens a long id to 1.23457E+11, which may be the same for several nodes.
fn is_rounded(field: &str, id: u64) -> bool {
    field.split_once(['e', 'E']).is_some_and(|(mantissa, _)| {
        mantissa.contains(['.', ',']) && mantissa.len() - 1 < id.to_string().len()
    })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouped(text: &str) -> bool {
    let mut groups = text.split(['.', ',', '\'', '’', '_', ' ', '\u{a0}', '\u{202f}']);
    let leads = |group: &str| is_digits(group) && group.len() <= 3 && !group.starts_with('0');
    groups.next().is_some_and(leads)
        && groups.next().is_some_and(|group| is_digits(group) && group.len() == 3)
        && groups.all(is_digits)
}
