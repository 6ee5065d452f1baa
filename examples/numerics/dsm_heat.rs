//! `dsm_heat [PICTURE]`: the plate of `heat`, on transparent shared memory.
//!
//! There are no halos and no messages. Each rank computes a band of rows and simply reads the rows
//! next to it, which page faults fetch. A barrier ends each step.

#![allow(unsafe_code, reason = "only the program knows who uses which rows when")]

mod common;

use std::process::ExitCode;

use anyhow::Result;
use convoke::Comm;

use common::plate::Arguments;

#[cfg(target_os = "linux")]
async fn heat(world: &Comm<'_>, arguments: &Arguments) -> Result<()> {
    use convoke::shared::{Mode, Sharing, Transparent};

    use common::plate::relax_row;
    use common::{Matrix, ROOT};

    // Two copies of the plate, this step's and the next's, each in a frame of zeros: the cold edge.
    let [height, width] = arguments.shape()?;
    let (stride, plate) = (width + 2, (width + 2) * (height + 2));
    let page = (2 * plate * size_of::<f64>()).div_ceil(1 << 15).next_multiple_of(64 << 10);
    let sharing = Sharing::new(Mode::OneWriter).page(page);
    let memory = Transparent::<f64>::open(world, 2 * plate, sharing).await?;
    let cells = memory.elements();
    let row = |step: u64, row: usize| {
        let start = (step % 2) as usize * plate + row * stride;
        start..start + stride
    };

    let edge = |rank: usize| 1 + height * rank / world.size();
    let band = edge(world.rank().index())..edge(world.rank().index() + 1);
    for (i, j) in band.clone().flat_map(|i| (1..=width).map(move |j| (i, j))) {
        cells.store(row(0, i).start + j, arguments.initial(i - 1, j - 1));
    }
    for step in 0..arguments.steps {
        memory.barrier().await?;
        for i in band.clone() {
            // SAFETY: until the next barrier nobody writes this step's copy, and of the next
            // step's each rank uses only its own band.
            let (around, next) = unsafe {
                let around = [i - 1, i, i + 1].map(|i| cells.slice(row(step, i)));
                (around, cells.slice_mut(row(step + 1, i)))
            };
            relax_row(around, next, 1..width + 1);
        }
    }
    memory.barrier().await?;

    let cell = |(i, j): (usize, usize)| cells.load(row(arguments.steps, i + 1).start + j + 1);
    let result = (world.rank() == ROOT).then(|| Matrix::from_shape_fn([height, width], cell));
    memory.close().await?;
    result.map_or(Ok(()), |plate| arguments.report(&plate, &world.size().to_string()))
}

#[cfg(not(target_os = "linux"))]
async fn heat(_: &Comm<'_>, _: &Arguments) -> Result<()> {
    anyhow::bail!("transparent shared memory needs Linux")
}

fn main() -> ExitCode {
    common::run(heat)
}
