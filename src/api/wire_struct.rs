//! `google.protobuf.Struct`, kept as it is on the wire.
//!
//! A call is mostly JSON. prost would decode all of it into hash maps, only for a part to be copied into JSON values,
//! and would measure each value once for every level above it in order to encode it. That would be most of a call's work.

use std::fmt;

use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut},
    encoding::{DecodeContext, WireType, bytes, decode_varint, encode_varint, skip_field},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::{FieldFilter, json::MAX_DEPTH};

/// The largest whole number that a double holds exactly.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

// The byte that begins each field of `struct.proto`: its number, and its wire type.
/// `Struct.fields`, `ListValue.values`, and an entry's key.
const FIRST: u8 = 1 << 3 | WireType::LengthDelimited as u8;
const ENTRY_VALUE: u8 = 2 << 3 | WireType::LengthDelimited as u8;
const NULL: u8 = 1 << 3 | WireType::Varint as u8;
const NUMBER: u8 = 2 << 3 | WireType::SixtyFourBit as u8;
const TEXT: u8 = 3 << 3 | WireType::LengthDelimited as u8;
const BOOL: u8 = 4 << 3 | WireType::Varint as u8;
const OBJECT: u8 = 5 << 3 | WireType::LengthDelimited as u8;
const LIST: u8 = 6 << 3 | WireType::LengthDelimited as u8;

/// The bytes are always in the usual form, in which no field is repeated, unknown or out of order.
#[derive(Clone, Default)]
pub struct Struct(Vec<u8>);

/// One `google.protobuf.Value`, whose contents have not been read.
enum Part<'a> {
    Scalar(Value),
    Text(&'a str),
    Object(&'a [u8]),
    List(&'a [u8]),
}

/// Anything but a JSON object gives an empty `Struct`.
pub fn to_struct(object: &Value) -> Struct {
    let mut wire = Vec::new();
    write_entries(&mut wire, object);
    Struct(wire)
}

/// Whole numbers come back as integers, because serde and Kubernetes refuse `3.0` for one.
pub fn from_struct(object: &Struct) -> Value {
    fields_from_struct(object, FieldFilter::All)
}

/// The same, without the fields that the filter leaves out. Long lists stay.
pub fn fields_from_struct(object: &Struct, filter: FieldFilter) -> Value {
    read(Part::Object(&object.0), filter).expect("a Struct is checked as it is decoded")
}

fn write_entries(wire: &mut Vec<u8>, object: &Value) {
    for (key, value) in object.as_object().into_iter().flatten() {
        write_field(wire, FIRST, |wire| {
            write_field(wire, FIRST, |wire| wire.extend(key.as_bytes()));
            write_field(wire, ENTRY_VALUE, |wire| write_value(wire, value));
        });
    }
}

fn write_value(wire: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => wire.extend([NULL, 0]),
        Value::Bool(flag) => wire.extend([BOOL, u8::from(*flag)]),
        Value::Number(number) => {
            wire.push(NUMBER);
            wire.extend(number.as_f64().unwrap_or_default().to_le_bytes());
        }
        Value::String(text) => write_field(wire, TEXT, |wire| wire.extend(text.as_bytes())),
        Value::Object(_) => write_field(wire, OBJECT, |wire| write_entries(wire, value)),
        Value::Array(items) => write_field(wire, LIST, |wire| {
            for item in items {
                write_field(wire, FIRST, |wire| write_value(wire, item));
            }
        }),
    }
}

/// The length comes before the contents, but is known only after them.
fn write_field(wire: &mut Vec<u8>, tag: u8, write_contents: impl FnOnce(&mut Vec<u8>)) {
    wire.push(tag);
    let start = wire.len();
    write_contents(wire);
    let length = wire.len() - start;
    encode_varint(length as u64, wire);
    let length_bytes = wire.len() - start - length;
    wire[start..].rotate_right(length_bytes);
}

// The functions below return `None` for what is not in the usual form.

fn read(part: Part<'_>, filter: FieldFilter) -> Option<Value> {
    match part {
        Part::Scalar(value) => Some(value),
        Part::Text(text) => Some(text.into()),
        Part::Object(mut entries) => {
            let mut fields = Map::new();
            while !entries.is_empty() {
                let (key, value) = open_entry(take_field(&mut entries, FIRST)?)?;
                if let Some(filter) = filter.of(key) {
                    fields.insert(key.to_owned(), read(value, filter)?);
                }
            }
            Some(fields.into())
        }
        Part::List(mut values) => {
            let mut items = Vec::new();
            while !values.is_empty() {
                items.push(read(open_value(take_field(&mut values, FIRST)?)?, filter)?);
            }
            Some(items.into())
        }
    }
}

fn check(part: Part<'_>, levels: usize) -> Option<()> {
    let is_object = matches!(part, Part::Object(_));
    let (Part::Object(mut rest) | Part::List(mut rest)) = part else { return Some(()) };
    let levels = levels.checked_sub(1)?;
    while !rest.is_empty() {
        let child = take_field(&mut rest, FIRST)?;
        check(if is_object { open_entry(child)?.1 } else { open_value(child)? }, levels)?;
    }
    Some(())
}

/// An empty key may be left out, and so may an empty value.
fn open_entry(mut entry: &[u8]) -> Option<(&str, Part<'_>)> {
    let mut take = |tag| if entry.first() == Some(&tag) { take_field(&mut entry, tag) } else { Some(&[][..]) };
    let key = str::from_utf8(take(FIRST)?).ok()?;
    let value = open_value(take(ENTRY_VALUE)?)?;
    entry.is_empty().then_some((key, value))
}

fn open_value(mut value: &[u8]) -> Option<Part<'_>> {
    let part = match *value {
        [] | [NULL, 0] => return Some(Part::Scalar(Value::Null)),
        [BOOL, flag @ (0 | 1)] => return Some(Part::Scalar((flag == 1).into())),
        [NUMBER, ref number @ ..] => {
            let number = f64::from_le_bytes(number.try_into().ok()?);
            let is_whole = number.fract() == 0.0 && number.abs() <= MAX_EXACT;
            return Some(Part::Scalar(if is_whole { (number as i64).into() } else { number.into() }));
        }
        [TEXT, ..] => Part::Text(str::from_utf8(take_field(&mut value, TEXT)?).ok()?),
        [OBJECT, ..] => Part::Object(take_field(&mut value, OBJECT)?),
        _ => Part::List(take_field(&mut value, LIST)?),
    };
    value.is_empty().then_some(part)
}

fn take_field<'a>(wire: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    *wire = wire.strip_prefix(&[tag])?;
    let length = decode_varint(wire).ok()?.try_into().ok()?;
    wire.split_off(..length)
}

fn from_prosts(value: pbjson_types::Value) -> Value {
    use pbjson_types::value::Kind;
    match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(from_prosts).collect(),
        Some(Kind::StructValue(object)) => {
            object.fields.into_iter().map(|(key, value)| (key, from_prosts(value))).collect()
        }
    }
}

impl Message for Struct {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        buffer.put_slice(&self.0);
    }

    /// An entry in any other form than the usual is left to prost, which reads it or says what is wrong with it.
    fn merge_field(
        &mut self,
        number: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if number != 1 {
            return skip_field(wire_type, number, buffer, context);
        }
        let mut entry = Vec::new();
        bytes::merge(wire_type, &mut entry, buffer, context.clone())?;
        let start = self.0.len();
        bytes::encode(number, &entry, &mut self.0);
        if check(Part::Object(&self.0[start..]), MAX_DEPTH).is_none() {
            let mut decoded = pbjson_types::Struct::default();
            // Without the tag, which prost has read.
            decoded.merge_field(number, wire_type, &mut &self.0.split_off(start)[1..], context)?;
            write_entries(&mut self.0, &from_prosts(decoded.into()));
        }
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl PartialEq for Struct {
    fn eq(&self, other: &Self) -> bool {
        from_struct(self) == from_struct(other)
    }
}

impl fmt::Debug for Struct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", from_struct(self))
    }
}

impl Serialize for Struct {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        from_struct(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Struct {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(to_struct(&Map::deserialize(deserializer)?.into()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::json::tests::objects;

    /// What prost's own `Struct` makes of the bytes.
    fn as_prost_reads(wire: &[u8]) -> Option<Value> {
        let decoded = pbjson_types::Struct::decode(wire).ok()?;
        Some(from_struct(&to_struct(&from_prosts(decoded.into()))))
    }

    fn as_we_read(wire: &[u8]) -> Option<Value> {
        Struct::decode(wire).ok().as_ref().map(from_struct)
    }

    #[test]
    fn long_and_deep_values_and_empty_ones_agree_with_prost_both_ways() {
        let deep = |levels| (0..levels).fold(json!(null), |inner, _| json!({"": inner}));
        let long = json!({"a": "x".repeat(20_000), "b": [vec![0.5; 30], []], "c": {}, "d": ""});
        for object in [long, deep(MAX_DEPTH), deep(MAX_DEPTH + 2)] {
            let theirs: pbjson_types::Struct = serde_json::from_value(object.clone()).unwrap();
            assert_eq!(as_we_read(&theirs.encode_to_vec()).as_ref(), Some(&object));
            assert_eq!(as_prost_reads(&to_struct(&object).encode_to_vec()), Some(object));
        }
        assert_eq!(as_we_read(&to_struct(&deep(100)).encode_to_vec()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_are_read_or_refused_as_prost_does(
            objects in [objects(), objects()],
            edits in prop::collection::vec((any::<Index>(), prop_oneof![0u8..52, any::<u8>()]), 0..3),
        ) {
            // One message after another is their merger.
            let mut wire = objects.map(|object| to_struct(&object).encode_to_vec()).concat();
            for (place, byte) in edits {
                if !wire.is_empty() {
                    *place.get_mut(&mut wire) = byte;
                }
            }
            prop_assert_eq!(as_we_read(&wire), as_prost_reads(&wire));
        }
    }
}
