//! `heat [PICTURE]`: heat spreads through a plate, by the five-point stencil on a grid of ranks.
//!
//! Each rank has a tile inside a frame, the halo, which holds its neighbours' nearest cells. Only
//! the tile's rim needs those, so the interior is computed while they travel.

mod common;

use std::io::{Write, stdout};
use std::mem::swap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use convoke::{Comm, Grid, Rank, Tag, balanced_dimensions, join, overlap, wait_all};

use common::tiles::{gather_tiles, tile, view, view_mut};
use common::{Matrix, files, flat, flat_mut};

/// Lets a hot disc and a warm bar cool in a plate whose edges are held at 0, and draws the result.
#[derive(Parser)]
struct Arguments {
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
    steps: u64,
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

/// One time step for these cells.
fn relax(now: &Matrix, next: &mut Matrix, [rows, columns]: [Range<usize>; 2]) {
    let (width, now, next) = (now.ncols(), flat(now), flat_mut(next));
    for row in rows {
        for at in row * width + columns.start..row * width + columns.end {
            let around = now[at - width] + now[at + width] + now[at - 1] + now[at + 1];
            next[at] = now[at] + RATE * (around - 4.0 * now[at]);
        }
    }
}

/// One side of a tile.
struct Side {
    neighbour: Option<Rank>,
    /// The tile's outermost cells, which the neighbour needs.
    rim: [Range<usize>; 2],
    /// Where the neighbour's go.
    halo: [Range<usize>; 2],
}

/// Advances a framed tile. `neighbours` are above, below, to the left and to the right.
fn diffuse(
    grid: &Grid<'_, 2>,
    [up, down, left, right]: [Option<Rank>; 4],
    now: &mut Matrix,
    steps: u64,
) -> Result<()> {
    let (h, w) = (now.nrows() - 2, now.ncols() - 2);
    let (row, column) = (|at| [at..at + 1, 1..w + 1], |at| [1..h + 1, at..at + 1]);
    let sides = [
        Side { neighbour: up, rim: row(1), halo: row(0) },
        Side { neighbour: down, rim: row(h), halo: row(h + 1) },
        Side { neighbour: left, rim: column(1), halo: column(0) },
        Side { neighbour: right, rim: column(w), halo: column(w + 1) },
    ];
    // Another thread reads `now` during the exchange, so the halos arrive beside it. Where there is
    // no neighbour they stay 0, which is the plate's cold edge.
    let mut halos = [w, w, h, h].map(|len| vec![0.0; len]);
    let mut next = now.clone();
    for _ in 0..steps {
        {
            let mut sends = sides.each_ref().map(|side| {
                grid.send_view(side.neighbour, Tag(0), view(now).block(side.rim.clone()))
            });
            let mut receives: Vec<_> = (sides.iter().zip(&mut halos))
                .map(|(side, halo)| grid.recv(side.neighbour, Tag(0), halo))
                .collect();
            let exchange = join(wait_all(&mut receives), wait_all(&mut sends));
            overlap(exchange, || relax(now, &mut next, [2..h, 2..w]))?;
        }
        for (side, halo) in sides.iter().zip(&halos) {
            view_mut(now).block(side.halo.clone()).copy_from(halo);
        }
        for side in &sides {
            relax(now, &mut next, side.rim.clone());
        }
        swap(now, &mut next);
    }
    Ok(())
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

async fn heat(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    let &Arguments { height, width, steps, .. } = arguments;
    let shape = [height, width];
    files::check_size(shape).context("bad --height or --width")?;
    let [across, down] = balanced_dimensions(world.size(), [0, 0])?;
    let grid = world.grid([down, across], [false, false]).await?;

    let [rows, columns] = tile(&grid, shape, grid.rank());
    let (h, w) = (rows.len(), columns.len());
    let mut framed = Matrix::zeros([h + 2, w + 2]);
    let centre = |cell: usize| (cell as f64 + 0.5) / height as f64;
    for (i, j) in ndarray::indices((h, w)) {
        let (x, y) = (centre(columns.start + j), centre(rows.start + i));
        framed[[i + 1, j + 1]] = initial(x, y, width as f64 / height as f64);
    }

    // A plate smaller than the grid leaves some ranks without cells. They are past its edge.
    let has_cells = |&rank: &Rank| tile(&grid, shape, rank).iter().all(|range| !range.is_empty());
    if has_cells(&grid.rank()) {
        let neighbours = [(0, -1), (0, 1), (1, -1), (1, 1)]
            .map(|(dimension, step)| grid.shift(dimension, step).to.filter(has_cells));
        diffuse(&grid, neighbours, &mut framed, steps)?;
    }

    let cells = view(&framed).block([1..h + 1, 1..w + 1]);
    if let Some(plate) = gather_tiles(&grid, cells, shape).await? {
        draw(&arguments.picture, &plate)?;
        arguments.values.iter().try_for_each(|path| files::write(path, &plate))?;
        let (mean, picture) = (plate.sum() / plate.len() as f64, arguments.picture.display());
        writeln!(stdout(), "mean temperature {mean} on {down}×{across} ranks; wrote {picture}")?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::run(heat)
}
