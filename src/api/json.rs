//! JSON from outside: its limits, and decoding that names the field.

use serde::{Deserialize, Deserializer};
use serde_ignored::Path;
use serde_json::Value;

use crate::strict::Strict;
pub use crate::wire_struct::{Struct, fields_from_struct, from_struct, to_struct};

/// How deep an object may nest. prost decodes 100 levels, and spends three on each of ours.
pub const MAX_DEPTH: usize = 30;

/// How many values a JSON text may hold. Once parsed, one can take 650 bytes, however short its text.
pub const MAX_VALUES: usize = 1_000_000;

/// Checks the depth and size of untrusted text before it is parsed. The error reads on from the text's name.
pub fn within_limits(text: &[u8]) -> Result<(), String> {
    let mut values = 1;
    let mut depth = 0usize;
    let mut in_string = false;
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => _ = bytes.next(),
            (false, b',') => values += 1,
            (false, b'[' | b'{') => {
                values += 1;
                depth += 1;
            }
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} levels deep"));
        }
        if values > MAX_VALUES {
            return Err(format!("holds more than the limit of {MAX_VALUES} values"));
        }
    }
    Ok(())
}

/// A field that is missing or wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct FieldError {
    pub field: String,
    pub cause: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, cause: impl ToString) -> Self {
        Self { field: field.into(), cause: cause.to_string() }
    }
}

/// Decodes the value found at the path `root`. The error may quote it, so never pass a secret.
pub fn decode<'a, T: Deserialize<'a>>(root: &str, value: &'a Value) -> Result<T, FieldError> {
    decode_with(root, Strict { value, skips_nulls: false })
}

/// Like [`decode`], but a field that is `null` counts as absent, as it does in Go.
pub fn decode_skipping_nulls<'a, T: Deserialize<'a>>(root: &str, value: &'a Value) -> Result<T, FieldError> {
    decode_with(root, Strict { value, skips_nulls: true })
}

/// For `#[serde(deserialize_with)]`: Go writes an empty list or map as `null`.
pub fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn decode_with<'a, T: Deserialize<'a>>(root: &str, deserializer: Strict<'a>) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(deserializer).map_err(|error| {
        let path = error.path().to_string();
        let field = match (root, path.as_str()) {
            (root, ".") => root.to_owned(),
            ("", path) => path.to_owned(),
            (root, path) if path.starts_with('[') => format!("{root}{path}"),
            (root, path) => format!("{root}.{path}"),
        };
        let cause = error.into_inner().to_string();
        // serde blames a missing field on its parent.
        match cause.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
            Some(name) => FieldError::new(format!("{field}.{name}").trim_start_matches('.'), "is required"),
            None => FieldError::new(field, crate::wording::plain(&cause)),
        }
    })
}

/// Like [`decode`], but a field that `T` does not have is an error too.
pub fn decode_strictly<'a, T: Deserialize<'a>>(root: &str, value: &'a Value) -> Result<T, FieldError> {
    let mut unknown = None;
    // This pass only looks for unknown fields. `decode` reports any other error, with its path.
    let _: Result<T, _> = serde_ignored::deserialize(value, |path| {
        if unknown.is_none() {
            unknown = Some(field_path(root, &path));
        }
    });
    if let Some(field) = unknown {
        return Err(FieldError::new(field, "is not a known field"));
    }
    decode(root, value)
}

fn field_path(root: &str, path: &Path<'_>) -> String {
    match path {
        Path::Root => root.to_owned(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(root, parent)),
        Path::Map { parent, key } => format!("{}.{key}", field_path(root, parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            field_path(root, parent)
        }
    }
}

/// The string at a JSON pointer without escapes, or "" if there is none.
pub fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    // Not `Value::pointer`, which allocates twice for each step.
    let step = |value: &'a Value, key: &str| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    };
    pointer.split('/').skip(1).try_fold(object, step).and_then(Value::as_str).unwrap_or_default()
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use prost::Message;
    use serde_json::json;

    use super::*;
    use crate::v1::{InfrastructureRequest, Observed};

    /// Objects with few key names, so that two of them overlap.
    pub fn objects() -> impl Strategy<Value = Value> {
        let object = |inner| prop::collection::btree_map("[a-c]", inner, 0..4).prop_map(|map| json!(map));
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::from),
            (-(1i64 << 53)..=1 << 53).prop_map(Value::from),
            (-99i32..99).prop_map(|n| Value::from(f64::from(n) + 0.5)),
            "\\PC{0,4}".prop_map(Value::from),
        ];
        object(
            leaf.prop_recursive(3, 24, 4, move |inner| {
                prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)]
            })
            .boxed(),
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn objects_cross_the_wire_unchanged(object in objects()) {
            let wire = Struct::decode(to_struct(&object).encode_to_vec().as_slice()).unwrap();
            prop_assert_eq!(from_struct(&wire), object);
        }

        #[test]
        fn text_is_found_where_a_json_pointer_finds_it(object in objects(), pointer in "(/[a-c01]){0,3}") {
            let expected = object.pointer(&pointer).and_then(Value::as_str).unwrap_or_default();
            prop_assert_eq!(text_at(&object, &pointer), expected);
        }
    }

    #[test]
    fn the_stated_depth_can_be_decoded() {
        let deep = (0..MAX_DEPTH).fold(json!(1), |inner, _| json!({ "a": inner }));
        let observed = Observed { objects: vec![to_struct(&deep)], ..Observed::default() };
        let request = InfrastructureRequest { observed: Some(observed), ..InfrastructureRequest::default() };
        assert_eq!(InfrastructureRequest::decode(request.encode_to_vec().as_slice()).unwrap(), request);
    }

    #[test]
    fn only_what_is_outside_strings_counts_against_the_limits() {
        let nested = |levels| format!(r#"["\\", "\"{}", {}"#, "[".repeat(99), "[".repeat(levels - 1));
        assert_eq!(within_limits(nested(MAX_DEPTH).as_bytes()), Ok(()));
        assert!(within_limits(nested(MAX_DEPTH + 1).as_bytes()).is_err());
        let list = |items: usize| format!("[{}0]", "0,".repeat(items - 1));
        assert_eq!(within_limits(list(MAX_VALUES - 1).as_bytes()), Ok(()));
        assert!(within_limits(list(MAX_VALUES).as_bytes()).is_err());
    }

    #[test]
    fn errors_name_the_whole_path() {
        #[derive(Debug, Deserialize, PartialEq)]
        struct Pool {
            size: u8,
        }
        let error = |value| decode::<std::collections::BTreeMap<String, Pool>>("spec", &value).unwrap_err();
        assert_eq!(error(json!({"a": {}})).to_string(), "spec.a.size: is required");
        assert_eq!(error(json!({"a": {"size": "x"}})).field, "spec.a.size");
        assert_eq!(error(json!(1)).field, "spec");
        assert_eq!(decode::<Vec<Pool>>("pools", &json!([{}])).unwrap_err().field, "pools[0].size");
        let extra = json!([{"size": 1, "sise": 2}]);
        assert!(decode::<Option<Vec<Pool>>>("pools", &extra).is_ok());
        assert_eq!(decode_strictly::<Option<Vec<Pool>>>("pools", &extra).unwrap_err().field, "pools[0].sise");
    }
}
