//! The tags of file systems.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::form_urlencoded;

use super::{Efs, invalid};
use crate::aws::call::Call;
use crate::aws::wire::Outcome;
use crate::json::Fields;

impl Efs {
    pub(super) fn list_tags(&self, id: &str, call: &Call) -> Outcome {
        call.page("Tags", self.file_system(id)?.items("Tags").iter().map(|tag| (tag.text("Key").into(), tag.clone())))
    }

    pub(super) fn tag(&mut self, id: &str, body: &Value) -> Outcome {
        let tags = with_requested_tags(self.file_system(id)?.items("Tags"), body)?;
        Ok(self.set_tags(id, tags))
    }

    /// The query repeats `tagKeys` for each key.
    pub(super) fn untag(&mut self, id: &str, query: &str) -> Outcome {
        let keys: Vec<_> = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "tagKeys").collect();
        keys.first().ok_or_else(|| invalid("tagKeys is required."))?;
        let mut tags = self.file_system(id)?.items("Tags").to_vec();
        tags.retain(|tag| !keys.iter().any(|(_, key)| key == tag.text("Key")));
        Ok(self.set_tags(id, tags))
    }

    fn set_tags(&mut self, id: &str, tags: Vec<Value>) -> Value {
        if let Some(file_system) = self.file_systems.get_mut(id) {
            file_system["Tags"] = json!(tags);
        }
        Value::Null
    }
}

pub fn with_requested_tags(tags: &[Value], body: &Value) -> Outcome<Vec<Value>> {
    let mut tags: BTreeMap<_, _> = tags.iter().map(|tag| (tag.text("Key"), tag.text("Value"))).collect();
    for tag in body.items("Tags") {
        let key = tag.text("Key");
        let value = tag["Value"].as_str().ok_or_else(|| invalid(format!("The tag '{key}' has no value.")))?;
        if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 || key.starts_with("aws:") {
            return Err(invalid(format!("The tag '{key}' is empty, too long or reserved.")));
        }
        tags.insert(key, value);
    }
    if tags.len() > 50 {
        return Err(invalid("A file system can have at most 50 tags."));
    }
    Ok(tags.into_iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect())
}
