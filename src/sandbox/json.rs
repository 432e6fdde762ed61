//! Resources are kept as the JSON that the API shows. These helpers read and build it.

use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

/// Reads that treat a missing or mistyped field as an empty one.
pub trait Fields {
    fn text(&self, name: &str) -> &str;
    fn items(&self, name: &str) -> &[Value];
    fn flag(&self, name: &str) -> bool;

    fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        self.items(name).iter().filter_map(Value::as_str)
    }

    fn id(&self) -> &str {
        self.text("id")
    }
}

impl Fields for Value {
    fn text(&self, name: &str) -> &str {
        self[name].as_str().unwrap_or_default()
    }

    fn items(&self, name: &str) -> &[Value] {
        self[name].as_array().map_or(&[], Vec::as_slice)
    }

    fn flag(&self, name: &str) -> bool {
        self[name] == true
    }
}

/// `base` with the fields of `changes` written over it.
pub fn overlay(mut base: Value, changes: &Value) -> Value {
    if let (Some(base), Some(changes)) = (base.as_object_mut(), changes.as_object()) {
        base.extend(changes.clone());
    }
    base
}

/// Those of the named fields that `object` has.
pub fn pick(object: &Value, names: &[&str]) -> Value {
    let fields = names.iter().filter_map(|&name| Some((name.into(), object.get(name)?.clone())));
    Value::Object(fields.collect())
}

/// A scalar as it would be written in a query or a message.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub fn new_uuid() -> String {
    Uuid::new_v4().to_string()
}

/// Keystone's IDs have no dashes.
pub fn new_hex_id() -> String {
    Uuid::new_v4().simple().to_string()
}

/// Formats a time in UTC, to the second. The services differ in what follows the seconds, which is `suffix`.
pub fn time(at: Timestamp, suffix: &str) -> String {
    format!("{}{suffix}", at.strftime("%Y-%m-%dT%H:%M:%S"))
}

pub fn now(suffix: &str) -> String {
    time(Timestamp::now(), suffix)
}
