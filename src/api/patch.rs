//! JSON merge patches (RFC 7386) that replace a value, where a plain one would merge into it.

pub use json_patch::merge as apply;
use serde_json::{Map, Value};

/// The patch that turns every one of `before` into `wanted`, or `None` if all equal it already.
///
/// There are several because a caller may have stored any of a call's checkpoints, or none.
pub fn replacing(before: &[&Value], wanted: &Value) -> Option<Value> {
    if before.iter().all(|old| *old == wanted) {
        return None;
    }
    let Value::Object(fields) = wanted else { return Some(wanted.clone()) };
    let mut patch = Map::new();
    for (key, value) in fields {
        let olds: Vec<&Value> = before.iter().map(|old| &old[key]).collect();
        if let Some(change) = replacing(&olds, value) {
            patch.insert(key.clone(), change);
        }
    }
    let old_keys = before.iter().filter_map(|old| old.as_object()).flat_map(Map::keys);
    patch.extend(old_keys.filter(|key| !fields.contains_key(*key)).map(|key| (key.clone(), Value::Null)));
    Some(Value::Object(patch))
}

/// The patch from one object to another, or `None` if they are the same to Go, which cannot tell an
/// absent field from a `null`, an empty map or an empty list.
pub fn between(before: &Value, wanted: &Value) -> Option<Value> {
    replacing(&[&pruned(before)], &pruned(wanted))
}

/// Returns a copy without the fields that are `null` or empty.
pub fn pruned(value: &Value) -> Value {
    let is_empty = |value: &Value| {
        value.is_null() || value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
    };
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key, pruned(value))).filter(|(_, value)| !is_empty(value)).collect()
        }
        other => other.clone(),
    }
}

/// Returns a copy without the fields that are `null`, at any depth. Empty maps and lists stay.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// Whether applying the patch would leave the object as it is.
pub fn is_idle(object: &Value, patch: &Value) -> bool {
    let (Value::Object(fields), Value::Object(changes)) = (object, patch) else { return object == patch };
    changes.iter().all(|(key, change)| match fields.get(key) {
        Some(field) => !change.is_null() && is_idle(field, change),
        None => change.is_null(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::json::tests::objects;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn one_patch_is_right_for_every_starting_point(a in objects(), b in objects(), wanted in objects()) {
            let patch = replacing(&[&a, &b], &wanted);
            for mut object in [a, b] {
                if let Some(patch) = &patch {
                    apply(&mut object, patch);
                }
                prop_assert_eq!(&object, &wanted);
            }
        }

        #[test]
        fn after_its_patch_an_object_needs_no_other(mut object in objects(), wanted in objects()) {
            if let Some(patch) = between(&object, &wanted) {
                apply(&mut object, &patch);
            }
            prop_assert_eq!(between(&object, &wanted), None);
        }

        #[test]
        fn a_patch_is_idle_if_applying_it_changes_nothing(a in objects(), b in objects()) {
            let patch = replacing(&[&a], &b).unwrap_or_else(|| b.clone());
            for object in [a, b] {
                let mut patched = object.clone();
                apply(&mut patched, &patch);
                prop_assert_eq!(is_idle(&object, &patch), patched == object);
            }
        }

        #[test]
        fn no_difference_gives_no_patch(object in objects()) {
            prop_assert_eq!(replacing(&[&object, &object], &object), None);
        }
    }
}
