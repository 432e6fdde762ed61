//! Estimates of the memory that JSON takes once it is parsed. The length of its text says little:
//! the seven bytes of `{"a":1}` become seven hundred.

use std::{fmt, io};

use serde::{
    Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use crate::{FieldFilter, filter::MAX_SHORT_LIST};

/// A node of the B-tree behind a JSON object. Even an object with one field takes a whole node.
const NODE_BYTES: usize = 640;
const FIELDS_IN_FULL_NODE: usize = 11;
/// A node that overflows is split in two.
const FIELDS_IN_SPLIT_NODE: usize = 6;
/// What the allocator adds to a string, at most.
const ALLOCATION_OVERHEAD: usize = 32;

/// The bytes that a parsed value takes, without parsing it. Only what the filter keeps counts.
pub fn of_text(text: &[u8], filter: FieldFilter) -> serde_json::Result<usize> {
    let mut parser = serde_json::Deserializer::from_slice(text);
    let bytes = Estimate(filter).deserialize(&mut parser)?;
    parser.end()?;
    Ok(bytes)
}

/// The same for a whole text that is too long to hold.
pub fn of_reader(text: impl io::Read) -> serde_json::Result<usize> {
    Estimate(FieldFilter::All).deserialize(&mut serde_json::Deserializer::from_reader(text))
}

pub fn of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => string(text.len()),
        Value::Array(items) => list(items.len()) + items.iter().map(of_value).sum::<usize>(),
        Value::Object(fields) => {
            let contents = fields.iter().map(|(key, value)| string(key.len()) + of_value(value));
            object(fields.len()) + contents.sum::<usize>()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

pub(crate) fn string(length: usize) -> usize {
    length + ALLOCATION_OVERHEAD
}

/// The bytes of an object's own nodes, without the keys and without what the values point to.
pub(crate) fn object(fields: usize) -> usize {
    match fields {
        0 => 0,
        1..=FIELDS_IN_FULL_NODE => NODE_BYTES,
        _ => NODE_BYTES * (1 + fields / (FIELDS_IN_SPLIT_NODE - 1)),
    }
}

/// The bytes of a list's own buffer, without what the items point to.
pub(crate) fn list(items: usize) -> usize {
    vector(items, size_of::<Value>())
}

/// A vector that has grown by doubling.
pub(crate) fn vector(items: usize, item_bytes: usize) -> usize {
    match items {
        0 => 0,
        _ => items.max(4).next_power_of_two() * item_bytes + ALLOCATION_OVERHEAD,
    }
}

/// Walks through JSON as the filter would, and adds up instead of building.
#[derive(Clone, Copy)]
struct Estimate(FieldFilter);

/// Gives a key's length, and the filter for its value if that is kept.
struct Key(FieldFilter);

impl<'de> DeserializeSeed<'de> for Estimate {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Estimate {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<usize, A::Error> {
        let mut fields = 0;
        let mut bytes = 0;
        while let Some((key_length, kept)) = map.next_key_seed(Key(self.0))? {
            if let Some(filter) = kept {
                fields += 1;
                bytes += string(key_length) + map.next_value_seed(Self(filter))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(object(fields) + bytes)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<usize, A::Error> {
        let mut items = 0;
        let mut bytes = 0;
        while let Some(item) = sequence.next_element_seed(self)? {
            items += 1;
            bytes += item;
            if matches!(self.0, FieldFilter::ShortLists) && items > MAX_SHORT_LIST {
                IgnoredAny.visit_seq(sequence)?;
                break;
            }
        }
        Ok(list(items) + bytes)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<usize, E> {
        Ok(string(text.len()))
    }

    fn visit_unit<E: Error>(self) -> Result<usize, E> {
        Ok(0)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<usize, E> {
        Ok(0)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<usize, E> {
        Ok(0)
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<usize, E> {
        Ok(0)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<usize, E> {
        Ok(0)
    }
}

impl<'de> DeserializeSeed<'de> for Key {
    type Value = (usize, Option<FieldFilter>);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key {
    type Value = (usize, Option<FieldFilter>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        Ok((key.len(), self.0.of(key)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{
        FieldFilter::{All, AllBut, Nothing, Only},
        json::tests::objects,
    };

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_estimate_from_a_text_is_that_of_what_the_filter_parses(object in objects()) {
            let text = object.to_string();
            for filter in [All, Nothing, AllBut(&[("a", Nothing), ("b", Only(&[("c", All)]))])] {
                let parsed = filter.parse(&text).unwrap();
                prop_assert_eq!(of_text(text.as_bytes(), filter).unwrap(), of_value(&parsed));
            }
        }
    }
}
