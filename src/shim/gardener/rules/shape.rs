//! What the body of a create or a patch must look like.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Variables;

/// A value must pass each test that is stated.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Shape {
    only: Option<Vec<String>>,
    is: Option<Value>,
    part_of: Option<Map<String, Value>>,
    unset: bool,
    fields: BTreeMap<String, Shape>,
}

impl Shape {
    /// `None` is a field that is missing.
    pub fn fits(&self, value: Option<&Value>, variables: &Variables) -> bool {
        let all_entries = |test: &dyn Fn(&String, &Value) -> bool| {
            value.and_then(Value::as_object).is_some_and(|map| map.iter().all(|(key, value)| test(key, value)))
        };
        let is_part_of = |whole: &Map<_, _>| {
            all_entries(&|key, given| whole.get(key).is_some_and(|wanted| variables.fill(wanted) == *given))
        };
        self.only.as_ref().is_none_or(|keys| all_entries(&|key, _| keys.contains(key)))
            && self.is.as_ref().is_none_or(|wanted| value == Some(&variables.fill(wanted)))
            && self.part_of.as_ref().is_none_or(|whole| value.is_none() || is_part_of(whole))
            && (!self.unset || value.is_none_or(Value::is_null))
            && self.fields.iter().all(|(key, shape)| shape.fits(value.and_then(|parent| parent.get(key)), variables))
    }
}
