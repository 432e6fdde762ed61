//! The variables in the rules of `policy.yaml`, such as `<name>`.

use serde_json::Value;

#[derive(Clone, Default)]
pub struct Variables(Vec<(&'static str, String)>);

impl Variables {
    pub fn with<const N: usize>(&self, more: [(&'static str, &str); N]) -> Self {
        Self(self.0.iter().cloned().chain(more.map(|(name, value)| (name, value.to_owned()))).collect())
    }

    /// Expands in one pass, because a value may be a tenant's text, and must never be searched for variables.
    pub fn expand(&self, template: &str) -> String {
        let expand = |piece: &str| {
            let filled = |(name, value): &(&str, String)| Some([piece.strip_suffix(name)?, value].concat());
            self.0.iter().find_map(filled).unwrap_or_else(|| piece.to_owned())
        };
        template.split_inclusive('>').map(expand).collect()
    }

    /// Expands a string, or those in a map.
    pub fn fill(&self, template: &Value) -> Value {
        match template {
            Value::String(text) => self.expand(text).into(),
            Value::Object(fields) => fields.iter().map(|(key, value)| (key, self.fill(value))).collect(),
            other => other.clone(),
        }
    }
}
