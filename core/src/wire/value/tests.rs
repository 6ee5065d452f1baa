use core::net::SocketAddr;
use core::num::NonZeroU16;
use core::time::Duration;

use heapless::{LinearMap, String, Vec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{decode, with_shape};

fn sent(value: &(impl Serialize + ?Sized)) -> std::vec::Vec<u8> {
    postcard::to_extend(&with_shape(value).unwrap(), std::vec::Vec::new()).unwrap()
}

fn read<T: DeserializeOwned>(value: &(impl Serialize + ?Sized)) -> Option<T> {
    decode(&sent(value))
}

/// postcard alone would take it for a `T`.
#[track_caller]
fn is_refused<T: DeserializeOwned>(value: &(impl Serialize + ?Sized)) {
    assert!(matches!(postcard::take_from_bytes::<T>(&sent(value)[4..]), Ok((_, []))));
    assert!(read::<T>(value).is_none());
}

struct Bytes(&'static [u8]);

impl Serialize for Bytes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Unit;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Metres(f32);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Choice {
    Plain,
    One(u16),
    Two(i8, Unit),
    Named { inner: Option<Metres>, rows: Vec<Vec<u8, 2>, 2> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct All {
    #[serde(alias = "old")]
    numbers: (bool, char, u32, u64, u128, i16, i32, i64, i128, f64, usize, NonZeroU16),
    choices: Vec<Choice, 5>,
    table: LinearMap<String<3>, Option<[u8; 2]>, 2>,
    library: (Duration, SocketAddr, Result<(), u8>),
    #[serde(skip)]
    cache: u32,
}

#[test]
fn every_kind_of_value_is_read_as_it_was() {
    let rows = Vec::from_array([Vec::new(), Vec::from_array([1, 2])]);
    let named = Choice::Named { inner: Some(Metres(1.5)), rows };
    let all = All {
        numbers: (true, 'é', 1, 2, 3, -4, -5, -6, -7, 0.5, 8, NonZeroU16::MAX),
        choices: Vec::from_array([
            Choice::Plain,
            Choice::Plain,
            Choice::One(1),
            Choice::Two(2, Unit),
            named,
        ]),
        table: [("a", None), ("b", Some([1, 2]))]
            .map(|(key, it)| (key.parse().unwrap(), it))
            .into_iter()
            .collect(),
        library: (Duration::MAX, "[::1]:7".parse().unwrap(), Err(1)),
        cache: 0,
    };
    assert_eq!(read(&all), Some(all));
}

#[test]
fn a_borrowed_value_is_read_as_its_owned_form() {
    assert_eq!(read::<String<4>>("word").unwrap(), "word");
    assert_eq!(read::<String<4>>(&format_args!("{}", 12)).unwrap(), "12");
    assert_eq!(read::<Vec<u32, 2>>(&[1u32, 2][..]).unwrap(), [1, 2]);
    assert_eq!(read::<Vec<u8, 2>>(&Bytes(b"ab")).unwrap(), *b"ab");
    assert_eq!(read::<Vec<u8, 2>>(&Bytes(b"")).unwrap(), *b"");
    assert_eq!(read(&(1.5f32,)), Some(Metres(1.5)));
    assert_eq!(read::<LinearMap<u8, i8, 1>>(&[(1u8, -1i8)][..]).unwrap()[&1], -1);
}

#[test]
fn a_valid_encoding_of_another_type_is_refused() {
    is_refused::<i32>(&1000u32);
    is_refused::<u64>(&1000u32);
    is_refused::<bool>(&1u8);
    is_refused::<Vec<i64, 3>>(&[1u32, 2, 3][..]);
    is_refused::<Vec<i8, 2>>(&Bytes(b"ab"));
    is_refused::<Vec<u8, 2>>("ab");
    is_refused::<Vec<u8, 1>>(&Some(7u8));
    is_refused::<(u32, u8)>(&(1u8, 2u32));
    is_refused::<Choice>(&Err::<(), i16>(1));
    is_refused::<Option<u16>>(&Choice::One(1));
    is_refused::<LinearMap<u8, u8, 1>>(&[(1u8, 1i8)][..]);
}

#[test]
fn one_variant_of_another_type_is_found_wherever_it_stands_in_a_list() {
    #[derive(Serialize, Deserialize)]
    enum Three<T> {
        First(u32),
        Second(T),
        Third(i32),
    }
    is_refused::<Vec<Three<i32>, 3>>(&[Three::First(1), Three::Second(2u32), Three::Third(3)][..]);
}

#[test]
fn bytes_too_few_or_too_many_are_refused() {
    let bytes = sent(&(1u8, 2u8));
    assert!((0..bytes.len()).all(|len| decode::<(u8, u8)>(&bytes[..len]).is_none()));
    assert_eq!(decode::<(u8, u8)>(&[&bytes[..], &[0]].concat()), None);
}

#[test]
fn the_digest_is_pinned() {
    assert_eq!(
        sent(&(Some("a"), &[1u32, 2][..], Choice::Plain)),
        [208, 77, 168, 236, 1, 1, 97, 2, 1, 2, 0]
    );
}
