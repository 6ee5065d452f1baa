//! Matrix Market files, and output that replaces a file whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nalgebra_sparse::io::load_coo_from_matrix_market_str;

use super::Matrix;

/// Matrices are held dense, so a short file can ask for any amount of memory. This is 2 GiB.
const MAX_ELEMENTS: usize = 1 << 28;

pub(crate) fn check_size([rows, columns]: [usize; 2]) -> Result<()> {
    ensure!(rows > 0 && columns > 0, "a {rows}×{columns} matrix has no elements");
    ensure!(
        rows.saturating_mul(columns) <= MAX_ELEMENTS,
        "a {rows}×{columns} matrix is too large: the limit is {MAX_ELEMENTS} elements, zeros included"
    );
    Ok(())
}

pub(crate) fn read(path: &Path) -> Result<Matrix> {
    let read = || parse(&encoding_rs::UTF_8.decode(&fs::read(path)?).0);
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn parse(text: &str) -> Result<Matrix> {
    let entries = load_coo_from_matrix_market_str::<f64>(&tidy(text)?)
        .map_err(|error| anyhow!("{}", error.message().trim()))?;
    let mut matrix = Matrix::zeros([entries.nrows(), entries.ncols()]);
    for (row, column, &value) in entries.triplet_iter() {
        // Duplicates add up. Adding to zero would lose the sign of −0.
        let element = &mut matrix[[row, column]];
        *element = if *element == 0.0 { value } else { *element + value };
    }
    Ok(matrix)
}

/// The same matrix in the one spelling that the parser is sure to get right. Left to itself, that
/// takes comments only in some places and integers only as integers, reads the entry `1 2.5` as
/// `1 2 .5`, and panics at a very large size or index.
fn tidy(text: &str) -> Result<String> {
    let mut lines = text.lines().zip(1..).skip_while(|(line, _)| line.trim().is_empty());
    let banner = lines.next().unwrap_or_default().0.to_ascii_lowercase();
    let ["%%matrixmarket", "matrix", format, field, symmetry] = words(&banner)[..] else {
        bail!("it does not begin with a line like `%%MatrixMarket matrix array real general`");
    };
    ensure!(
        matches!(
            (format, field),
            ("array" | "coordinate", "real" | "integer") | ("coordinate", "pattern")
        ) && matches!(symmetry, "general" | "symmetric" | "skew-symmetric"),
        "`{format} {field} {symmetry}` is not supported. The choices are array or coordinate; \
         real, integer or (for coordinate) pattern; and general, symmetric or skew-symmetric"
    );

    let mut data = lines
        .map(|(line, number)| (line.split('%').next().unwrap_or_default().trim(), number))
        .filter(|(line, _)| !line.is_empty());
    let at = |line, number| move || format!("line {number}, `{line:.60}`");
    let (line, number) = data.next().context("it has no line with the size")?;
    let size: Result<Vec<usize>, _> = words(line).into_iter().map(str::parse).collect();
    let shape = match (format, size.as_deref()) {
        ("array", Ok(&[rows, columns])) | ("coordinate", Ok(&[rows, columns, _])) => {
            [rows, columns]
        }
        ("array", _) => bail!("{}: expected the numbers of rows and columns", at(line, number)()),
        _ => bail!("{}: expected the numbers of rows, columns and entries", at(line, number)()),
    };
    check_size(shape)?;

    let size = words(line).join(" ");
    let mut tidy = format!("%%MatrixMarket matrix {format} real {symmetry}\n{size}\n");
    for (line, number) in data {
        tidy += &entry(line, [format, field, symmetry], shape).with_context(at(line, number))?;
    }
    Ok(tidy)
}

fn entry(line: &str, [format, field, symmetry]: [&str; 3], [m, n]: [usize; 2]) -> Result<String> {
    let (place, value) = match (format, field, &words(line)[..]) {
        ("array", _, &[value]) => (None, value),
        ("array", ..) => bail!("expected one value a line, column after column"),
        (_, "pattern", &[row, column]) => (Some([row, column]), "1"),
        (_, "pattern", _) => bail!("expected a row and a column"),
        (.., &[row, column, value]) => (Some([row, column]), value),
        _ => bail!("expected a row, a column and a value"),
    };
    let value: f64 = value.parse().ok().context("the value is not a number like -1.5 or 2e-3")?;
    let Some(place) = place else { return Ok(format!("{value:e}\n")) };
    let [row, column] = place.map(|index| index.parse().unwrap_or(0));
    let is_inside = (1..=m).contains(&row) && (1..=n).contains(&column);
    ensure!(is_inside, "rows run from 1 to {m}, and columns from 1 to {n}");
    ensure!(
        symmetry == "general" || row >= column,
        "a {symmetry} file has only the lower triangle"
    );
    Ok(format!("{row} {column} {value:e}\n"))
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Writes the array form, with the fewest digits that read back as the same `f64`.
pub(crate) fn write(path: &Path, matrix: &Matrix) -> Result<()> {
    replace(path, |file| {
        writeln!(file, "%%MatrixMarket matrix array real general")?;
        writeln!(file, "{} {}", matrix.nrows(), matrix.ncols())?;
        Ok(matrix.t().iter().try_for_each(|value| writeln!(file, "{value:?}"))?)
    })
}

/// Has `fill` write a new file, which takes the place of `path` only once it is complete.
pub(crate) fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        fill(&mut writer).and_then(|()| Ok(writer.flush()?))
    };
    let replace = || {
        let (path, permissions) = match fs::metadata(path) {
            // A pipe or a device, such as /dev/stdout, must stay what it is.
            Ok(old) if !old.is_file() => return fill(&File::create(path)?),
            Ok(old) => (path.canonicalize()?, Some(old.permissions())),
            Err(_) => (std::path::absolute(path)?, None),
        };
        let folder = path.parent().context("it is not a file's name")?;
        let new = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        permissions.map_or(Ok(()), |old| new.as_file().set_permissions(old))?;
        fill(new.as_file())?;
        Ok(new.into_temp_path().persist(path).map_err(|failure| failure.error)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
