//! Checkpoints: blocks of any shape, and what a failure leaves behind.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use convoke::checkpoint::{Block, load, save};
use convoke::{Error, Job, Rank};
use convoke_conformance::sentence;
use tempfile::TempDir;

const WHOLE: [usize; 3] = [5, 4, 7];

/// The part of `rank`, when each dimension is cut into so many; and its elements, each of which is its own index.
fn block(cuts: [usize; 3], rank: Rank) -> (Block<3>, Vec<u16>) {
    let place = [
        rank.index() / cuts[2] / cuts[1],
        rank.index() / cuts[2] % cuts[1],
        rank.index() % cuts[2],
    ];
    let [start, end] =
        [0, 1].map(|side| [0, 1, 2].map(|axis| WHOLE[axis] * (place[axis] + side) / cuts[axis]));
    let is_own = |at: &usize| {
        [at / 28, at / 7 % 4, at % 7]
            .iter()
            .zip(0..)
            .all(|(index, axis)| (start[axis]..end[axis]).contains(index))
    };
    let shape = [0, 1, 2].map(|axis| end[axis] - start[axis]);
    (Block { whole: WHOLE, start, shape }, (0..140).filter(is_own).map(|at| at as u16).collect())
}

#[test]
fn any_blocks_are_saved_and_any_others_loaded() {
    let folder = TempDir::new().unwrap();
    let (path, expected) =
        (folder.path().join("array"), Vec::from_iter((0..140u16).flat_map(u16::to_le_bytes)));
    let cuts = [[6, 1, 1], [1, 6, 1], [1, 1, 6], [2, 3, 1], [2, 1, 3], [1, 2, 3]];
    let result = Job::new().threads(6).run(async |world| {
        for saved in cuts {
            let (own, cells) = block(saved, world.rank());
            save(world, &path, own, &cells).await?;
            assert_eq!(fs::read(&path).unwrap(), expected);
            for (own, cells) in cuts.map(|cuts| block(cuts, world.rank())) {
                let mut found = vec![0; cells.len()];
                load(world, &path, own, &mut found).await?;
                assert_eq!(found, cells);
            }
        }
        Ok::<_, Error>(())
    });
    assert_eq!(result, Ok(()));
}

#[test]
fn a_mistake_of_one_rank_is_an_error_at_all_and_leaves_the_former_file() {
    let folder = TempDir::new().unwrap();
    let (path, link) = (&*folder.path().join("array"), &*folder.path().join("link"));
    fs::write(path, "former").unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o440)).unwrap();
    symlink(path, link).unwrap();
    let part = |whole, start, len| Block { whole: [whole], start: [start], shape: [len] };
    let mistakes = [
        (path, part(4, 1, 2), "overlap"),
        (path, part(4, 3, 2), "does not lie within"),
        (path, part(4, 2, 1), "not as long as its block"),
        (path, part(5, 2, 2), "disagree on the shape"),
        (Path::new("/no/such/folder/array"), part(4, 2, 2), "No such file"),
        (folder.path(), part(4, 2, 2), "no plain file"),
    ];
    let result = Job::new().threads(2).run(async |world| {
        for (theirs, block, words) in mistakes {
            let (path, block) =
                if world.rank() == Rank(1) { (theirs, block) } else { (path, part(4, 0, 2)) };
            let error = sentence(save(world, path, block, b"ab").await.unwrap_err());
            assert!(error.contains(words), "{error}");
        }
        let own = part(4, 2 * world.rank().index(), 2);
        assert!(
            sentence(load(world, path, own, &mut [0u8; 2]).await.unwrap_err())
                .contains("not as long as the array")
        );
        assert_eq!(fs::read(path).unwrap(), b"former");
        save(world, link, own, b"ab").await
    });
    assert_eq!((result, fs::read(path).unwrap()), (Ok(()), b"abab".into()));
    assert_eq!(
        (
            fs::read_dir(&folder).unwrap().count(),
            fs::metadata(path).unwrap().permissions().mode() & 0o777
        ),
        (2, 0o440)
    );
}
