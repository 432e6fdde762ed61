//! Secrets: read from Kubernetes' JSON and printed without their values.

use std::{collections::BTreeSet, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    LAST_APPLIED,
    json::{self, FieldError, text_at},
    v1::Secret,
};

impl Secret {
    /// Reads a Secret as Kubernetes writes it. Decoded by hand, because serde's errors quote values.
    pub fn from_object(object: &Value) -> Result<Self, FieldError> {
        let mut metadata = object["metadata"].clone();
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.remove(LAST_APPLIED);
        }
        let mut secret = Self {
            metadata: Some(json::to_struct(&metadata)),
            r#type: text_at(object, "/type").to_owned(),
            ..Self::default()
        };
        for (key, text) in strings(object, "data")? {
            let bytes = crate::text::from_base64(text).ok_or_else(|| {
                FieldError::new(format!("data.{key}"), "is not base64; plain text belongs under stringData")
            })?;
            secret.data.insert(key.to_owned(), bytes);
        }
        let plain = strings(object, "stringData")?;
        secret.data.extend(plain.into_iter().map(|(key, text)| (key.to_owned(), text.into())));
        Ok(secret)
    }

    pub fn value(&self, key: &str) -> Option<&[u8]> {
        self.string_data.get(key).map(String::as_bytes).or_else(|| self.data.get(key).map(Vec::as_slice))
    }

    pub fn keys(&self) -> BTreeSet<&str> {
        self.data.keys().chain(self.string_data.keys()).map(String::as_str).collect()
    }

    /// The Secret as the API server takes it, with its values. Never log this.
    pub fn to_object(&self) -> Value {
        let mut object = self.shell();
        object["type"] = Value::from(if self.r#type.is_empty() { "Opaque" } else { &self.r#type });
        object["data"] = self
            .keys()
            .into_iter()
            .map(|key| (key, BASE64_STANDARD.encode(self.value(key).unwrap_or_default())))
            .collect();
        object
    }

    /// The Secret as an object with no values.
    pub fn shell(&self) -> Value {
        let metadata = self.metadata.as_ref().map(json::from_struct);
        serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    }
}

fn strings<'a>(object: &'a Value, field: &str) -> Result<Vec<(&'a str, &'a str)>, FieldError> {
    let entry = |(key, value): (&'a String, &'a Value)| match value {
        Value::String(text) => Ok((key.as_str(), text.as_str())),
        Value::Null => Ok((key.as_str(), "")),
        _ => Err(FieldError::new(format!("{field}.{key}"), "must be a string; put it in quotes")),
    };
    match &object[field] {
        Value::Null => Ok(Vec::new()),
        Value::Object(entries) => entries.iter().map(entry).collect(),
        _ => Err(FieldError::new(field, "must be a map of strings")),
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shell = self.shell();
        f.debug_struct("Secret").field("name", &text_at(&shell, "/metadata/name")).field("keys", &self.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_reach_neither_debug_output_nor_metadata() {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
        let secret = Secret::from_object(&json!({
            "metadata": {"name": "cloud", "annotations": annotations},
            "data": {"username": "YWRh", "password": "b2xk"},
            "stringData": {"password": "hunter2"},
        }))
        .unwrap();
        assert_eq!(secret.value("username"), Some(&b"ada"[..]));
        assert_eq!(secret.value("password"), Some(&b"hunter2"[..]));
        assert_eq!(format!("{secret:?}"), r#"Secret { name: "cloud", keys: {"password", "username"} }"#);
        assert_eq!(secret.shell()["metadata"], json!({"name": "cloud", "annotations": {}}));
    }

    #[test]
    fn errors_name_the_key_and_not_the_value() {
        let error = |object| Secret::from_object(&object).unwrap_err().to_string();
        assert_eq!(
            error(json!({"data": {"password": "hunter2!"}})),
            "data.password: is not base64; plain text belongs under stringData"
        );
        assert_eq!(
            error(json!({"stringData": {"password": 123456}})),
            "stringData.password: must be a string; put it in quotes"
        );
    }
}
