//! Random pieces from several ranks, held to the same writes in memory. Stripes are short here.

use std::fs;

use super::*;
use crate::Job;

/// Rank `i` has the runs whose place in the list is `i` modulo the ranks. One in four is nobody's, if there are `holes`.
fn pieces(seed: u64, ranks: usize, holes: bool) -> Vec<Vec<Runs>> {
    let (mut random, mut all, mut offset) =
        (fastrand::Rng::with_seed(seed), vec![Vec::new(); ranks], seed as isize * 97);
    for _ in 0..40 {
        let (len, count) = (random.choice([1, 4, 8, 13, 300]).unwrap(), random.usize(1..9));
        let owners = random.usize(1..=ranks);
        for (at, own) in all.iter_mut().take(owners).enumerate() {
            let runs = Runs {
                offset: offset + (at * len) as isize,
                len,
                count,
                stride: (owners * len) as isize,
            };
            own.extend((!holes || random.u8(..4) > 0).then_some(runs));
        }
        offset += (owners * len * count) as isize;
    }
    all
}

fn offsets(runs: &[Runs]) -> Vec<isize> {
    runs.iter()
        .flat_map(|runs| runs.starts().flat_map(|start| start..start + runs.len as isize))
        .collect()
}

fn value(offset: isize) -> u8 {
    (offset % 251) as u8
}

#[test]
fn pieces_land_in_their_places_and_nowhere_else() {
    for (seed, ranks) in (0..12).zip([1, 2, 3, 5].into_iter().cycle()) {
        let (file, all) =
            (tempfile::NamedTempFile::new().unwrap(), pieces(seed, ranks, seed % 3 > 0));
        let mut expected = vec![255; 200_000];
        fs::write(&file, &expected).unwrap();
        let program = async |world: &Comm<'_>| {
            let (runs, file) = (&all[world.rank().index()], file.as_file());
            let places = offsets(runs);
            let placement: Placement<'_> = &|packed, visit| match packed.len() == places.len() {
                true => runs.iter().copied().for_each(visit),
                false => places[packed]
                    .chunk_by(|a, b| a + 1 == *b)
                    .for_each(|run| visit(Runs::one(run[0], run.len()))),
            };
            let bytes = Vec::from_iter(places.iter().copied().map(value));
            let pack = |start, into: &mut [u8]| into.copy_from_slice(&bytes[start..][..into.len()]);
            let source =
                if seed < 6 { Source::Bytes(&bytes) } else { Source::Packer(bytes.len(), &pack) };
            write_all(world, file, placement, source).await?.unwrap();
            assert_eq!(agree(world, None).await?, None);
            let mut found = vec![0; bytes.len()];
            assert_eq!(
                (read(file, placement, 0, &mut found).unwrap(), &found),
                (bytes.len(), &bytes)
            );
            Ok::<_, crate::Error>(())
        };
        Job::new().threads(ranks as u32).run(program).unwrap();
        all.iter()
            .flat_map(|runs| offsets(runs))
            .for_each(|offset| expected[offset as usize] = value(offset));
        assert!(fs::read(&file).unwrap() == expected, "seed {seed}");
    }
}

#[test]
fn a_read_stops_at_the_end_of_the_file() {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(b"0123456789", 0).unwrap();
    for (stride, expected) in [(4, &b"1235679."[..]), (100_000, b"123.....")] {
        let mut found = *b".........";
        let count = read(
            &file,
            &|_, visit| visit(Runs { offset: 1, len: 3, count: 3, stride }),
            0,
            &mut found,
        )
        .unwrap();
        assert_eq!(
            (&found[..8], count),
            (expected, expected.iter().filter(|it| **it != b'.').count())
        );
    }
}
