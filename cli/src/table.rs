//! Reports as text.

/// With nothing that a terminal would act on, and on one line.
pub(crate) fn printable(bytes: impl AsRef<[u8]>) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    String::from_utf8_lossy(bytes.as_ref()).chars().map(show).collect()
}

/// A column whose heading starts with `>` is aligned to the right. The last cell of a short row runs on.
pub(crate) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let first = headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect();
    let rows = rows.into_iter().map(|row| row.iter().map(printable).collect());
    let lines: Vec<Vec<String>> = [first].into_iter().chain(rows).collect();
    let runs_on = |line: &[String], column| line.len() < headings.len() && column + 1 == line.len();
    let width = |column: usize| {
        let cells =
            lines.iter().filter(|line| !runs_on(line, column)).filter_map(|line| line.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    let align = |line: &Vec<String>| {
        let cells = line.iter().zip(headings).zip(&widths).map(|((cell, heading), &width)| {
            if heading.starts_with('>') {
                format!("{cell:>width$}")
            } else {
                format!("{cell:width$}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    lines.iter().map(align).collect()
}
