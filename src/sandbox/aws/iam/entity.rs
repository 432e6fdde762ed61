//! What roles, profiles, users and managed policies have in common: a name, a path and tags.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::errors::over_quota;
use crate::aws::call::Call;
use crate::aws::form::violation;
use crate::aws::keys::new_id;
use crate::aws::wire::Outcome;
use crate::json::{now, overlay};

#[derive(Clone)]
pub struct Entity {
    pub name: String,
    pub id: String,
    pub arn: String,
    path: String,
    created: String,
    tags: BTreeMap<String, String>,
}

impl Entity {
    /// `kind` is spelled as in an ARN, for example `instance-profile`.
    pub fn new(call: &Call, kind: &str, id_prefix: &str, name: &str) -> Outcome<Entity> {
        let path = call.form.get("Path").unwrap_or("/");
        if !(path.starts_with('/') && path.ends_with('/')) {
            return Err(violation("Path", "begin and end with /"));
        }
        let id = new_id(id_prefix);
        let arn = call.own_arn(&format!("{kind}{path}{name}"));
        let mut entity =
            Entity { name: name.into(), id, arn, path: path.into(), created: now("Z"), tags: BTreeMap::new() };
        entity.tag(call)?;
        Ok(entity)
    }

    pub fn key(&self) -> String {
        self.name.to_lowercase()
    }

    /// `kind` is spelled as in field names, for example `InstanceProfile`. Tags are left out, as IAM's lists do.
    pub fn summary(&self, kind: &str) -> Value {
        json!({
            format!("{kind}Name"): self.name, format!("{kind}Id"): self.id,
            "Arn": self.arn, "Path": self.path, "CreateDate": self.created,
        })
    }

    pub fn with_tags(&self, summary: Value) -> Value {
        let tags: Vec<_> = self.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
        overlay(summary, &json!({"Tags": (!tags.is_empty()).then_some(tags)}))
    }

    pub fn tag(&mut self, call: &Call) -> Outcome<()> {
        let mut tags = self.tags.clone();
        for tag in call.form.list("Tags.member") {
            // Unlike in EC2, a value may be empty but not absent.
            tags.insert(tag.sized("Key", 1..=128)?.into(), tag.sized("Value", 0..=256)?.into());
        }
        if tags.len() > 50 {
            return Err(over_quota("tags: 50"));
        }
        self.tags = tags;
        Ok(())
    }

    pub fn untag(&mut self, call: &Call) -> Value {
        let keys = call.form.texts("TagKeys.member");
        self.tags.retain(|key, _| !keys.contains(&key.as_str()));
        Value::Null
    }
}
