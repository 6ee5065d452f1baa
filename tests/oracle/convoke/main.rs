//! Runs each rank's script on Convoke: `oracle-rank FOLDER`. `../scenario.py` describes the script and
//! the results.

mod grids;
mod groups;
mod moving;
mod operands;
mod reducing;
mod step;
mod views;
mod windows;

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use convoke::{Comm, Result};

use self::groups::Slots;
use self::step::Step;

/// A module for each family of calls. It gives `None` if the call is not one of its own.
type Family = fn(&mut Step<'_>, &mut Slots<'_, '_>) -> Option<Result<()>>;

const FAMILIES: [Family; 6] =
    [moving::run, reducing::run, groups::run, grids::run, windows::run, views::run];

fn run(world: &Comm<'_>, folder: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    let own = |name: &str| folder.join(format!("{name}-{}", world.rank()));
    let (script, values) = (fs::read_to_string(own("script"))?, fs::read(folder.join("values"))?);
    let mut answers = BufWriter::new(File::create(own("convoke-answers"))?);
    let mut outputs = File::create(own("convoke-outputs"))?;
    let mut slots = Slots::new(world);
    for line in script.lines() {
        let mut step = Step::parse(line, &values);
        let outcome = FAMILIES.iter().find_map(|family| family(&mut step, &mut slots));
        outcome
            .ok_or_else(|| format!("no such call: {line}"))?
            .map_err(|error| format!("rank {}, at `{line}`: {error}", world.rank()))?;
        step.answers.iter().try_for_each(|answer| write!(answers, "{answer} "))?;
        writeln!(answers)?;
        outputs.write_all(&step.output)?;
    }
    Ok(answers.flush()?)
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: oracle-rank FOLDER")?);
    convoke::run(async |world| run(world, &folder))
}
