//! Parsing only a part of a JSON text. A parsed value takes ten times the room of its text and most of
//! the time that it takes to read it, while what is skipped costs next to nothing.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// What to keep of a value. A list hands its filter on to its items, and a scalar stays as it is.
#[derive(Clone, Copy)]
pub enum FieldFilter {
    All,
    Nothing,
    /// Keeps these fields, as their filters say, and no others.
    Only(&'static [(&'static str, FieldFilter)]),
    /// Keeps these fields, as their filters say, and all others whole.
    AllBut(&'static [(&'static str, FieldFilter)]),
    /// All, except that a list of more than [`MAX_SHORT_LIST`] items becomes `null`.
    ShortLists,
}

pub const MAX_SHORT_LIST: usize = 1000;

impl FieldFilter {
    /// For an object's `metadata`. Nothing here reads the managed fields, which are often half of the object.
    pub const METADATA: Self = Self::AllBut(&[("managedFields", Self::Nothing)]);
    /// For a Kubernetes object.
    pub const OBJECT: Self = Self::AllBut(&[("metadata", Self::METADATA)]);

    pub fn parse(self, text: &str) -> serde_json::Result<Value> {
        self.parse_bytes(text.as_bytes())
    }

    pub fn parse_bytes(self, text: &[u8]) -> serde_json::Result<Value> {
        let mut parser = serde_json::Deserializer::from_slice(text);
        let value = self.deserialize(&mut parser)?;
        parser.end()?;
        Ok(value)
    }

    /// Applies the filter to a value that has been parsed already.
    pub fn retain(self, value: &mut Value) {
        match (self, value) {
            (Self::All, _) => {}
            (Self::ShortLists, list) if list.as_array().is_some_and(|items| items.len() > MAX_SHORT_LIST) => {
                *list = Value::Null;
            }
            (_, Value::Array(items)) => {
                for item in items {
                    self.retain(item);
                }
            }
            (_, Value::Object(fields)) => {
                fields.retain(|key, value| {
                    let Some(filter) = self.of(key) else { return false };
                    filter.retain(value);
                    true
                });
            }
            _ => {}
        }
    }

    /// The filter for one field's value, or `None` if the field is left out.
    pub(crate) fn of(self, key: &str) -> Option<Self> {
        let (named, others): (&[_], _) = match self {
            Self::All | Self::Nothing | Self::ShortLists => (&[], self),
            Self::Only(named) => (named, Self::Nothing),
            Self::AllBut(named) => (named, Self::All),
        };
        let filter = named.iter().find(|(name, _)| *name == key).map_or(others, |(_, filter)| *filter);
        if matches!(filter, Self::Nothing) { None } else { Some(filter) }
    }
}

impl<'de> DeserializeSeed<'de> for FieldFilter {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Self::All => Value::deserialize(deserializer),
            _ => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: Error>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for FieldFilter {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if let Some(filter) = self.of(&key) {
                fields.insert(key, map.next_value_seed(filter)?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(fields.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut kept = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            if matches!(self, Self::ShortLists) && kept.len() == MAX_SHORT_LIST {
                return IgnoredAny.visit_seq(items).map(|_| Value::Null);
            }
            kept.push(item);
        }
        Ok(kept.into())
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::{FieldFilter::*, *};
    use crate::{
        footprint,
        json::{fields_from_struct, tests::objects, to_struct},
    };

    const FIELDS: FieldFilter = AllBut(&[("a", Nothing), ("b", Only(&[("a", All), ("c", AllBut(&[("b", Nothing)]))]))]);

    #[test]
    fn only_what_the_filter_names_goes_or_stays() {
        let text = json!({"a": 1, "b": [{"a": {"b": 2}, "b": 3, "c": {"a": 4, "b": 5}}, null, "x"], "c": {"a": 6}});
        let kept = json!({"b": [{"a": {"b": 2}, "c": {"a": 4}}, null, "x"], "c": {"a": 6}});
        assert_eq!(FIELDS.parse(&text.to_string()).unwrap(), kept);
        for broken in [r#"{"a": [1, }"#, "{} {}", ""] {
            assert!(FIELDS.parse(broken).is_err(), "{broken}");
        }
    }

    #[test]
    fn a_long_list_can_be_dropped_whole_and_then_counts_for_little() {
        let list = |length| vec![json!({"a": 1}); length];
        let mut object = json!({"id": "x", "short": list(MAX_SHORT_LIST), "in": [{"long": list(20 * MAX_SHORT_LIST)}]});
        let text = object.to_string();
        let kept = json!({"id": "x", "short": list(MAX_SHORT_LIST), "in": [{"long": null}]});
        assert_eq!(ShortLists.parse(&text).unwrap(), kept);
        assert!(footprint::of_text(text.as_bytes(), ShortLists).unwrap() < 3 * footprint::of_value(&kept));
        ShortLists.retain(&mut object);
        assert_eq!(object, kept);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn skipping_while_parsing_is_the_same_as_removing_afterwards(mut object in objects()) {
            let text = object.to_string();
            prop_assert_eq!(&AllBut(&[]).parse(&text).unwrap(), &object);
            let converted = fields_from_struct(&to_struct(&object), FIELDS);
            FIELDS.retain(&mut object);
            prop_assert_eq!(&converted, &object);
            prop_assert_eq!(FIELDS.parse(&text).unwrap(), object);
        }
    }
}
