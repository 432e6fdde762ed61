//! A deserializer for JSON values that refuses a list where a struct is expected, as Go does. serde would read the list
//! into the struct field by field, so `[]` would pass for a section with nothing set.

use serde::{
    Deserializer,
    de::{
        Error, IntoDeserializer, Unexpected, Visitor,
        value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Result, Value};

#[derive(Clone, Copy)]
pub struct Strict<'a> {
    pub value: &'a Value,
    /// Whether the fields of an object that are `null` are left out.
    pub skips_nulls: bool,
}

impl<'de> Deserializer<'de> for Strict<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let inner = move |value| Strict { value, ..self };
        match self.value {
            Value::Array(items) => SeqDeserializer::new(items.iter().map(inner)).deserialize_any(visitor),
            Value::Object(fields) => {
                let kept = fields.iter().filter(|(_, value)| !(self.skips_nulls && value.is_null()));
                let entries = kept.map(|(key, value)| (BorrowedStrDeserializer::new(key), inner(value)));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        if self.value.is_array() {
            return Err(Error::invalid_type(Unexpected::Seq, &visitor));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.value.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for Strict<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::json::{decode, tests::objects};

    #[derive(Debug, Default, Deserialize)]
    #[serde(default)]
    struct Section {
        #[allow(dead_code)]
        inner: Option<Vec<Section>>,
    }

    #[test]
    fn a_list_is_not_read_as_a_section_at_any_depth() {
        let field = |value: Value| decode::<Section>("spec", &value).err().map(|error| error.field);
        assert_eq!(field(json!([])).unwrap(), "spec");
        assert_eq!(field(json!({"inner": [{}, [null]]})).unwrap(), "spec.inner[1]");
        assert_eq!(field(json!({"inner": [{"inner": null}], "unknown": []})), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_value_is_read_as_it_is(object in objects()) {
            prop_assert_eq!(&Value::deserialize(Strict { value: &object, skips_nulls: false }).unwrap(), &object);
        }
    }
}
