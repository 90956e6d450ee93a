//! Every value crosses unchanged, or is a panic that says why it can't.

use crate::hosts;
use crate::support::{panic_message, watched};
use repara::Options;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::fmt::Debug;
use std::net::SocketAddr;
use std::ops::Bound;
use std::time::Duration;

trait Value: Debug + Serialize + DeserializeOwned + Send + 'static {}
impl<T: Debug + Serialize + DeserializeOwned + Send + 'static> Value for T {}

/// Each value as the host saw it, and as it came back. A second mistake can't then hide the first.
#[repara::pipeline]
fn echo<T: Value>(options: Options, values: Vec<T>) -> Vec<(String, T)> {
    let mut all = Vec::new();
    #[stream(with = options)]
    for value in values {
        #[farm(target(cluster))]
        let seen = (format!("{value:?}"), value);
        all.push(seen);
    }
    all
}

fn host<T: Value>() -> Vec<hosts::Host> {
    hosts::start(1, |options| echo::<T>(options, Vec::new()))
}

fn assert_unchanged<T: Value>(values: Vec<T>) -> Vec<T> {
    let (hosts, expected) = (host::<T>(), Vec::from_iter(values.iter().map(|value| format!("{value:?}"))));
    let options = hosts::of(&hosts);
    let (there, back): (Vec<_>, Vec<_>) = watched(|| echo(options, values)).into_iter().unzip();
    assert_eq!(there, expected);
    assert_eq!(Vec::from_iter(back.iter().map(|value| format!("{value:?}"))), expected);
    back
}

fn assert_refused<T: Value>(value: T, cause: &str) {
    let hosts = host::<T>();
    let options = hosts::of(&hosts);
    let error = watched(|| panic_message(|| echo(options, vec![value])));
    assert!(error.contains(std::any::type_name::<T>()) && error.contains(cause), "{error}");
}

/// Each test has its own types, which get the derives that a value needs.
macro_rules! cases {
    ($($test:ident { $($type:item)* } => $check:expr;)*) => {$(
        #[test]
        #[allow(dead_code, unreachable_patterns, reason = "some fields and variants can never be read")]
        fn $test() {
            $(
                #[derive(Debug, Serialize, Deserialize)]
                $type
            )*
            $check;
        }
    )*};
}

fn as_signed<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_i64(*number as i64)
}

cases! {
    variants_after_a_skipped_one {
        enum Side { #[serde(skip)] Unknown, Buy, Sell, Limit(u8), Range(u8, u8), Stop { at: u8 } }
    } => assert_unchanged(vec![Side::Buy, Side::Sell, Side::Limit(1), Side::Range(2, 3), Side::Stop { at: 4 }]);

    renamed_and_aliased_names {
        #[serde(rename_all = "camelCase")]
        struct Row { #[serde(alias = "a", alias = "z")] first_one: u8, second_one: Side }
        enum Side { #[serde(alias = "b")] Buy, #[serde(rename = "s")] Sell, #[serde(other)] Other }
    } => assert_unchanged([Side::Buy, Side::Sell, Side::Other].map(|side| Row { first_one: 1, second_one: side }).into());

    nested_options {} => assert_unchanged(vec![None, Some(None), Some(Some(None)), Some(Some(Some(())))]);

    values_with_no_bytes {
        struct Unit;
        struct Empty {}
    } => assert_unchanged(vec![(Some(()), Some(Unit), vec![(); 300], vec![Empty {}]), (None, None, vec![], vec![])]);

    the_ends_of_the_integers {} => assert_unchanged(vec![(u128::MAX, i128::MIN, u64::MAX, i64::MIN, i8::MIN, usize::MAX)]);

    keys_that_are_not_text {} => assert_unchanged(vec![BTreeMap::from([((1, None), 'a'), ((-1, Some(true)), 'b')])]);

    characters_and_bytes {} => assert_unchanged(vec![
        (['\0', 'é', char::MAX], "\0🦀".to_owned(), vec![0u8, 255], CString::new([255, 1]).unwrap(), OsString::from("é")),
    ]);

    the_standard_librarys_types {} => assert_unchanged(vec![
        (Duration::MAX, 1..=2, Bound::Excluded(3), Err::<u8, u8>(4), "[::1]:5".parse::<SocketAddr>().unwrap()),
    ]);

    a_skipped_variant_itself {
        enum Side { #[serde(skip)] Unknown, Buy }
    } => assert_refused(Side::Unknown, "Side::Unknown cannot be serialized");

    a_variant_that_would_read_back_as_the_other_one {
        enum Side { #[serde(skip_deserializing)] Buy, #[serde(other)] Other }
    } => assert_refused(Side::Buy, "`Side` writes the variant `Buy`, but doesn't read it");

    two_variants_of_one_name {
        #[serde(rename_all = "lowercase")]
        enum Unit { Mb, MB }
    } => assert_refused(Unit::MB, "`Unit` has two variants named `mb`");

    an_untagged_enum {
        #[serde(untagged)]
        enum Order { Buy(u8), Sell(u8) }
    } => assert_refused(Order::Sell(1), "`untagged`");

    one_untagged_variant {
        enum Side { Buy, #[serde(untagged)] Other(String) }
    } => assert_refused(Side::Other("Buy".to_owned()), "`untagged`");

    an_internally_tagged_enum {
        #[serde(tag = "side")]
        enum Order { Buy { limit: Option<()> } }
    } => assert_refused(Order::Buy { limit: Some(()) }, "`tag`");

    an_adjacently_tagged_enum {
        #[serde(tag = "side", content = "amount")]
        enum Order { #[serde(skip)] Unknown, Buy(u8), Sell(u8) }
    } => assert_refused(Order::Buy(1), "`tag`");

    a_flattened_field {
        struct Row { id: u8, #[serde(flatten)] rest: BTreeMap<String, u8> }
    } => assert_refused(Row { id: 1, rest: BTreeMap::from([("id".to_owned(), 2)]) }, "`flatten`");

    a_json_value {} => assert_refused(serde_json::json!({"key": 1}), "cannot be sent");

    a_field_that_is_left_out {
        struct Reading { #[serde(skip_serializing_if = "Option::is_none")] note: Option<u8>, values: Vec<u8> }
    } => assert_refused(Reading { note: None, values: vec![7] }, "`skip_serializing_if` leaves its `note` out");

    a_field_that_is_not_left_out_this_time {
        struct Reading { #[serde(skip_serializing_if = "Option::is_none")] note: Option<u8> }
    } => assert_unchanged(vec![Reading { note: Some(1) }]);

    a_field_of_a_tuple_struct_that_is_left_out {
        struct Pair(#[serde(default, skip_serializing_if = "Option::is_none")] Option<u8>, #[serde(default)] Option<u8>);
    } => assert_refused(Pair(None, Some(1)), "`Pair` is written with 1 fields and read with 2");

    a_field_of_a_tuple_variant_that_is_left_out {
        enum Row { Pair(u8, #[serde(default, skip_serializing_if = "Vec::is_empty")] Vec<u8>) }
    } => assert_refused(Row::Pair(1, vec![]), "`skip_serializing_if`");

    a_field_that_is_never_written {
        struct User { id: u8, #[serde(default, skip_serializing)] password: u8 }
    } => assert_refused(User { id: 1, password: 2 }, "`User` reads a field that it doesn't write");

    a_field_that_is_never_read {
        struct User { name: u8, #[serde(skip_deserializing)] id: u8 }
    } => assert_refused(User { name: 1, id: 2 }, "`User` writes the field `id`, but doesn't read it");

    a_field_that_would_be_read_as_another {
        struct User { #[serde(skip_deserializing)] id: u8, #[serde(skip_serializing)] password: u8 }
    } => assert_refused(User { id: 1, password: 2 }, "`User` writes the field `id`, but doesn't read it");

    a_number_that_would_be_read_as_another_type {
        struct Cents(#[serde(serialize_with = "as_signed")] u64);
    } => assert_refused(Cents(5), "disagree on a type");
}

#[test]
fn floats_keep_their_bits() {
    let bits = [(0x7fa0_0001, 0xfff4_0000_0000_0123), (1 << 31, 1 << 63), (1, 1)];
    let back = assert_unchanged(bits.map(|(short, long)| (f32::from_bits(short), f64::from_bits(long))).into());
    assert_eq!(Vec::from_iter(back.iter().map(|(short, long)| (short.to_bits(), long.to_bits()))), bits);
}

#[test]
fn a_skipped_field_arrives_as_its_default_and_spoils_no_other() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        #[serde(skip)]
        cache: u8,
        id: u8,
    }
    let hosts = host::<Row>();
    let options = hosts::of(&hosts);
    assert_eq!(watched(|| echo(options, vec![Row { cache: 1, id: 2 }]))[0].1, Row { cache: 0, id: 2 });
}
