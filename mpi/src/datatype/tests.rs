//! Random datatypes, held to their type maps as the standard writes them out: a list of scalars and their offsets.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::shape::Shape;
use super::signature::{Basic, Scalar, Verdict};

#[derive(Clone, Debug)]
enum Recipe {
    Basic(Scalar),
    Repeated(usize, isize, Box<Recipe>),
    Joined(Vec<(isize, usize, Recipe)>),
    Resized(isize, Box<Recipe>),
}

type Map = Vec<(isize, Scalar)>;

fn copies(map: &Map, offset: isize, count: usize, stride: isize) -> Map {
    let moved = |by| map.iter().map(move |&(at, scalar)| (at + by, scalar));
    (0..count as isize).flat_map(|index| moved(offset + index * stride)).collect()
}

impl Recipe {
    fn make(&self) -> (Shape, Map) {
        match self {
            &Self::Basic(scalar) => {
                let basic = Basic { scalar, scalars: 1, external: 0, is_untyped: false };
                (Shape::basic(basic), vec![(0, scalar)])
            }
            Self::Repeated(count, stride, item) => {
                let (shape, map) = item.make();
                (
                    shape.repeated(*count, *stride as i128).ok().unwrap(),
                    copies(&map, 0, *count, *stride),
                )
            }
            Self::Joined(blocks) => {
                let made: Vec<_> =
                    blocks.iter().map(|(at, count, item)| (*at, *count, item.make())).collect();
                let shapes =
                    made.iter().map(|(at, count, (shape, _))| (*at as i128, *count, shape));
                let map = made
                    .iter()
                    .flat_map(|(at, count, (shape, map))| copies(map, *at, *count, shape.extent()));
                (Shape::joined(shapes).ok().unwrap(), map.collect())
            }
            Self::Resized(extent, item) => {
                let (shape, map) = item.make();
                (shape.resized(0, *extent as i128).ok().unwrap(), map)
            }
        }
    }
}

fn recipe() -> impl Strategy<Value = Recipe> {
    let scalars = vec![Scalar::I16, Scalar::I32, Scalar::U32, Scalar::F32];
    // Small and even, so that blocks often touch.
    let offset = || (-4..8isize).prop_map(|half| 2 * half);
    prop::sample::select(scalars).prop_map(Recipe::Basic).prop_recursive(3, 12, 3, move |item| {
        prop_oneof![
            (0..4usize, offset(), item.clone()).prop_map(|(count, stride, item)| Recipe::Repeated(
                count,
                stride,
                item.into()
            )),
            prop::collection::vec((offset(), 0..3usize, item.clone()), 0..4)
                .prop_map(Recipe::Joined),
            (offset(), item).prop_map(|(extent, item)| Recipe::Resized(extent, item.into())),
        ]
    })
}

fn bytes(map: &Map) -> Vec<isize> {
    map.iter().flat_map(|&(at, scalar)| at..at + scalar.size() as isize).collect()
}

proptest! {
    #![proptest_config(Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn pieces_of_any_length_are_the_type_maps_bytes(recipe in recipe(), count in 1..4usize, piece in 1..40usize) {
        let (shape, map) = recipe.make();
        let (expected, mut found) = (bytes(&copies(&map, 0, count, shape.extent())), Vec::new());
        prop_assert_eq!(count * shape.size(), expected.len());
        for from in (0..expected.len()).step_by(piece) {
            shape.layout.walk(0, shape.extent(), from..expected.len().min(from + piece), &mut |runs| {
                let starts = (0..runs.count as isize).map(|at| runs.offset + at * runs.stride);
                found.extend(starts.flat_map(|start| start..start + runs.len as isize));
            });
        }
        prop_assert_eq!(&found, &expected);
        if let Some(start) = shape.layout.start(count, shape.extent()) {
            prop_assert_eq!(expected, Vec::from_iter((start..).take(found.len())));
        }
    }

    #[test]
    fn the_true_bounds_are_those_of_its_bytes(recipe in recipe()) {
        let (shape, map) = recipe.make();
        let all = bytes(&map);
        let ends = [all.iter().min().copied(), all.iter().max().map(|last| last + 1)];
        prop_assert_eq!(shape.true_bounds, ends.map(Option::unwrap_or_default));
    }

    #[test]
    fn a_message_fits_a_receive_that_begins_with_its_scalars(sent in recipe(), own in recipe(), count in 1..4usize) {
        let ((sent, message), (own, map)) = (sent.make(), own.make());
        prop_assume!(!map.is_empty());
        let message = copies(&message, 0, count, 0);
        let pairs = || message.iter().zip(map.iter().cycle()).map(|(a, b)| (a.1, b.1));
        let verdict = own.signature.judge(sent.signature.summary.times(count).element(), count * sent.size());
        if pairs().all(|(a, b)| a == b) {
            prop_assert_eq!(verdict, Verdict::Same);
        } else {
            prop_assert_eq!(verdict == Verdict::Different, pairs().any(|(a, b)| a.unsigned() != b.unsigned()));
        }
    }
}
