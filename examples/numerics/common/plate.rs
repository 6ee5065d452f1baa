//! The plate whose cooling `heat` and `dsm_heat` compute.

use std::io::{Write, stdout};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;

use super::{Matrix, files};

/// Lets a hot disc and a warm bar cool in a plate whose edges are held at 0, and draws the result.
#[derive(Parser)]
pub(crate) struct Arguments {
    /// The PNG file to write
    #[arg(default_value = "heat.png")]
    picture: PathBuf,
    /// The plate's rows of cells
    #[arg(long, default_value_t = 251)]
    height: usize,
    /// The plate's columns of cells
    #[arg(long, default_value_t = 400)]
    width: usize,
    /// The number of time steps
    #[arg(long, default_value_t = 1000)]
    pub(crate) steps: u64,
    /// Also write the temperatures, in Matrix Market format
    #[arg(long, value_name = "T.mtx")]
    values: Option<PathBuf>,
}

/// α·Δt/Δx². The scheme is stable up to 1/4.
const RATE: f64 = 0.2;

/// The temperature at the start, at a point of the plate from (0, 0) to (`aspect`, 1).
fn initial(x: f64, y: f64, aspect: f64) -> f64 {
    if (x - 0.35 * aspect).hypot(y - 0.4) < 0.22 {
        1.0
    } else if (0.65..0.85).contains(&(x / aspect)) && y > 0.25 {
        0.7
    } else {
        0.0
    }
}

impl Arguments {
    pub(crate) fn shape(&self) -> Result<[usize; 2]> {
        let shape = [self.height, self.width];
        files::check_size(shape).context("bad --height or --width")?;
        Ok(shape)
    }

    /// The temperature of a cell at the start.
    pub(crate) fn initial(&self, row: usize, column: usize) -> f64 {
        let centre = |cell: usize| (cell as f64 + 0.5) / self.height as f64;
        initial(centre(column), centre(row), self.width as f64 / self.height as f64)
    }

    /// Writes the files that were asked for, and says so. `ranks` is how many did the work.
    pub(crate) fn report(&self, plate: &Matrix, ranks: &str) -> Result<()> {
        draw(&self.picture, plate)?;
        self.values.iter().try_for_each(|path| files::write(path, plate))?;
        let (mean, picture) = (plate.sum() / plate.len() as f64, self.picture.display());
        Ok(writeln!(stdout(), "mean temperature {mean} on {ranks} ranks; wrote {picture}")?)
    }
}

/// One time step for these `columns` of a row, from that row and those above and below it.
pub(crate) fn relax_row([above, now, below]: [&[f64]; 3], next: &mut [f64], columns: Range<usize>) {
    for at in columns {
        let around = above[at] + below[at] + now[at - 1] + now[at + 1];
        next[at] = now[at] + RATE * (around - 4.0 * now[at]);
    }
}

/// A pixel for each cell: from black at 0, through red and yellow, to white at 1.
fn draw(path: &Path, plate: &Matrix) -> Result<()> {
    let colour = |heat: &f64| [0.0, 1.0, 2.0].map(|from| ((3.0 * heat - from) * 255.0) as u8);
    let pixels: Vec<_> = plate.iter().flat_map(colour).collect();
    files::replace(path, |file| {
        let mut encoder = png::Encoder::new(file, plate.ncols() as u32, plate.nrows() as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        Ok(writer.finish()?)
    })
}
