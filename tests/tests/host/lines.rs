//! The host's own collectives name the program's line in their errors, as the core's do.

use convoke::flow::Map;
use convoke::{Comm, Error, Job, Rank, Result};

/// Rank 0 is at a barrier while rank 1 makes the `call`, which stands on the same line as the call of this function.
#[track_caller]
fn assert_names_line(call: impl AsyncFn(&Comm<'_>) -> Result<()> + Sync) {
    let here = std::panic::Location::caller();
    let said = std::sync::OnceLock::new();
    let outcome = Job::new().threads(2).run(async |world| {
        if world.rank() == Rank(0) {
            return world.barrier().await;
        }
        call(world).await.inspect_err(|error| _ = said.set(error.to_string()))
    });
    assert!(matches!(outcome, Err(Error::Mismatch { .. })), "{outcome:?}");
    let said = said.get().unwrap();
    assert!(said.ends_with(&format!(", at {}:{}", here.file(), here.line())), "{said}");
}

#[test]
fn a_map_does() {
    let (input, work) = (|| ((), 0..1u8), async |(): &(), item: u8| item);
    assert_names_line(async |world| Map::new().run(world, input, work, async |_| ()).await);
}

#[test]
#[cfg(unix)]
fn a_checkpoint_does() {
    use convoke::checkpoint::{Block, load, save};

    let folder = tempfile::tempdir().unwrap();
    let (path, block) = (folder.path().join("array"), Block { whole: [1], start: [0], shape: [1] });
    assert_names_line(async |world| save(world, &path, block, &[0u8]).await);
    assert_names_line(async |world| load(world, &path, block, &mut [0u8]).await);
}

#[test]
#[cfg(target_os = "linux")]
fn a_transparent_memory_does() {
    use convoke::shared::{Mode, Sharing, Transparent};

    let sharing = Sharing::new(Mode::OneWriter).page(1 << 16);
    assert_names_line(async |world| Transparent::<u8>::open(world, 1, sharing).await.map(drop));
}
