//! Reads a Matrix Market file entry by entry, with no memory of its own. Every error names its line.
//!
//! It accepts any letter case and line ending, title lines above the banner, and a banner with a single `%`. Fields may
//! be separated by spaces, tabs, commas or semicolons. It rejects a decimal comma, an exponent written with `D`, and an
//! entry above the diagonal unless the file is `general`.
//!
//! ```
//! use convoke_matrix_market::Reader;
//!
//! let reader = Reader::new("%%MatrixMarket matrix coordinate real general\n2 3 1\n2 1 0.5")?;
//! assert_eq!(reader.shape, [2, 3]);
//! for entry in reader.entries() {
//!     let entry = entry?;
//!     assert_eq!((entry.place, entry.value), ([1, 0], 0.5));
//! }
//! # anyhow::Ok(())
//! ```

mod banner;
#[cfg(test)]
mod tests;
mod text;

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use self::banner::{Banner, Field, Format, Symmetry};
use self::text::Line;

/// A file whose banner and size have been read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reader<'a> {
    /// What kind of matrix it is.
    pub banner: Banner,
    /// The numbers of rows and columns.
    pub shape: [usize; 2],
    /// The line that gives them, from 1.
    pub size_line: usize,
    announced: u128,
    text: &'a str,
}

/// An entry as the file has it. Its mirror image in a symmetric matrix is left to the caller.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The row and the column, from 0.
    pub place: [usize; 2],
    /// It is 1 in a pattern, and the real part of a complex number.
    pub value: f64,
    /// From 1.
    pub line: usize,
}

/// Whether `text` has a banner, be it a faulty one.
pub fn has_banner(text: &str) -> bool {
    banner::find(text).is_some()
}

impl<'a> Reader<'a> {
    /// Reads as far as the size.
    pub fn new(text: &'a str) -> Result<Self> {
        let first = banner::find(text).context(
            "it does not begin with a line like `%%MatrixMarket matrix array real general`",
        )?;
        let banner = Banner::parse(first).with_context(|| format!("line {}", first.number))?;
        let line = text::data(text, first.number).next().context("it has no line with the size")?;
        let size: Result<Vec<usize>, _> = line.fields().take(4).map(str::parse).collect();
        let (shape, announced) = match (banner.format, size.as_deref()) {
            (Format::Coordinate, Ok(&[m, n, entries])) => ([m, n], entries as u128),
            (Format::Array, Ok(&[m, n])) => {
                let all = m as u128 * n as u128;
                let stored = match banner.symmetry {
                    Symmetry::General => all,
                    Symmetry::Skew => (all - m.min(n) as u128) / 2,
                    Symmetry::Symmetric | Symmetry::Hermitian => (all + m as u128) / 2,
                };
                ([m, n], stored)
            }
            (Format::Array, _) => bail!("{line}: expected the numbers of rows and columns"),
            _ => bail!("{line}: expected the numbers of rows, columns and entries"),
        };
        ensure!(
            banner.symmetry == Symmetry::General || shape[0] == shape[1],
            "{line}: a matrix that is not `general` must be square"
        );
        Ok(Self { banner, shape, size_line: line.number, announced, text })
    }

    /// The entries in the file's order. If they are too few or too many, the last is an error.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> {
        let (mut lines, mut places) = (text::data(self.text, self.size_line), self.array_places());
        let (mut found, mut is_over) = (0, false);
        std::iter::from_fn(move || {
            if is_over {
                return None;
            }
            let line = lines.next();
            found += u128::from(line.is_some());
            if let Some(line) = line.filter(|_| found <= self.announced) {
                return Some(self.entry(line, &mut places).with_context(|| line.to_string()));
            }
            is_over = true;
            let (found, Self { size_line, announced, .. }) =
                (found + lines.by_ref().count() as u128, self);
            (found != *announced).then(|| {
                Err(anyhow!(
                    "line {size_line} announces {announced} entries, and {found} follow: correct \
                     the one or the other"
                ))
            })
        })
    }

    /// An array lists its columns in turn, each from the top of the part that is stored.
    fn array_places(&self) -> impl Iterator<Item = [usize; 2]> {
        (0..self.shape[1]).flat_map(|column| {
            let top = match self.banner.symmetry {
                Symmetry::General => 0,
                Symmetry::Skew => column + 1,
                Symmetry::Symmetric | Symmetry::Hermitian => column,
            };
            (top..self.shape[0]).map(move |row| [row, column])
        })
    }

    fn entry(&self, line: Line, places: &mut impl Iterator<Item = [usize; 2]>) -> Result<Entry> {
        let fields: Vec<_> = line.fields().take(5).collect();
        let (indices, values) = match (self.banner.format, self.banner.field, fields.len()) {
            (Format::Array, Field::Complex, 2) | (Format::Array, Field::Real, 1) => {
                fields.split_at(0)
            }
            (Format::Array, ..) => bail!("expected one value a line, column after column"),
            (_, Field::Pattern, 2) | (_, Field::Real, 3) | (_, Field::Complex, 4) => {
                fields.split_at(2)
            }
            (_, Field::Pattern, _) => bail!("expected a row and a column, as it is a `pattern`"),
            _ => bail!("expected a row, a column and a value"),
        };
        let mut value = 1.0;
        for part in values.iter().rev() {
            value = part.parse().ok().context("the value is not a number like -1.5 or 2e-3")?;
        }
        let [m, n] = self.shape;
        // Some tools write every number with decimals.
        let index = |field: &str, end| {
            let number = field.parse::<f64>().ok().filter(|number| number.fract() == 0.0)?;
            (number as usize).checked_sub(1).filter(|&at| at < end)
        };
        let place = match *indices {
            [row, column] => index(row, m).zip(index(column, n)).map(Into::into),
            _ => places.next(),
        };
        let place =
            place.with_context(|| format!("rows run from 1 to {m}, and columns from 1 to {n}"))?;
        Ok(Entry { place, value, line: line.number })
    }
}
