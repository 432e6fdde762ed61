//! Queries and changes: building them, and matching them against objects.

use std::{collections::BTreeMap, fmt};

use serde_json::Value;

use crate::{
    json::{self, FieldError, text_at},
    v1::{Change, Delete, ObjectRef, Observed, Patch, Query, Secret, change::Action},
};

/// An object as a caller read it, with the query that found it.
#[derive(Clone)]
pub struct Found {
    pub query: Query,
    pub object: Value,
}

/// An object's namespace and name; each is empty if it is missing.
pub fn names(object: &Value) -> (&str, &str) {
    (text_at(object, "/metadata/namespace"), text_at(object, "/metadata/name"))
}

impl ObjectRef {
    pub fn of(object: &Value) -> Self {
        let (namespace, name) = names(object);
        Self {
            api_version: text_at(object, "/apiVersion").to_owned(),
            kind: text_at(object, "/kind").to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

impl Query {
    /// One object of the core API group, whole.
    pub fn core(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: "v1".to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub fn matches(&self, object: &Value) -> bool {
        let selected = match self.name.as_str() {
            "" => self.labels.iter().all(|(key, value)| object["metadata"]["labels"][key] == **value),
            name => names(object).1 == name,
        };
        selected
            && object["apiVersion"] == *self.api_version
            && object["kind"] == *self.kind
            && names(object).0 == self.namespace
    }

    /// Only what the query asked for.
    fn trim(&self, mut object: Value) -> Value {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        if let (true, Value::Object(fields)) = (self.metadata_only, &mut object) {
            fields.retain(|field, _| ["apiVersion", "kind", "metadata"].contains(&field.as_str()));
        }
        object
    }
}

impl Observed {
    /// Collects query results, so that each object appears once with all that was asked of it.
    pub fn collect(fetched: &[Query], mut found: Vec<Found>) -> Result<Self, FieldError> {
        let mut objects = BTreeMap::new();
        let mut secrets = BTreeMap::<String, Secret>::new();
        // A whole object comes last, and so replaces its bare metadata.
        found.sort_by_key(|found| !found.query.metadata_only);
        for Found { query, object } in found {
            let (target, object) = (ObjectRef::of(&object), query.trim(object));
            let key = format!("{} {target}", target.api_version);
            if query.kind != "Secret" {
                objects.insert(key, json::to_struct(&object));
                continue;
            }
            let mut secret = Secret::from_object(&object)
                .map_err(|error| FieldError::new(format!("{target}: {}", error.field), error.cause))?;
            secret.data.retain(|key, _| query.keys.is_empty() || query.keys.contains(key));
            secret.data.extend(secrets.remove(&key).unwrap_or_default().data);
            secrets.insert(key, secret);
        }
        Ok(Self {
            objects: objects.into_values().collect(),
            secrets: secrets.into_values().collect(),
            fetched: fetched.to_vec(),
            complete: false,
        })
    }
}

impl Change {
    /// A merge patch of this very object, and not of a successor with its name.
    pub fn patch(object: &Value, subresource: &str, merge: &Value, reason: &str) -> Self {
        let patch = Patch { merge: Some(json::to_struct(merge)), subresource: subresource.to_owned() };
        Self::of(object, Action::Patch(patch), reason)
    }

    pub fn delete(object: &Value, reason: &str) -> Self {
        Self::of(object, Action::Delete(Delete::default()), reason)
    }

    /// Makes the change conditional on the object being as it was read.
    pub fn if_unchanged(self, object: &Value) -> Self {
        Self { resource_version: text_at(object, "/metadata/resourceVersion").to_owned(), ..self }
    }

    fn of(object: &Value, action: Action, reason: &str) -> Self {
        Self {
            target: Some(ObjectRef::of(object)),
            reason: reason.to_owned(),
            uid: text_at(object, "/metadata/uid").to_owned(),
            resource_version: String::new(),
            action: Some(action),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.action {
            Some(Action::Create(_)) => write!(f, "create")?,
            Some(Action::Patch(patch)) if patch.subresource.is_empty() => write!(f, "patch")?,
            Some(Action::Patch(patch)) => write!(f, "patch the {} of", patch.subresource)?,
            Some(Action::Delete(_)) => write!(f, "delete")?,
            None => write!(f, "do something unknown to")?,
        }
        write!(f, " {}", self.target.clone().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_carries_only_the_keys_that_some_query_asked_for() {
        let object = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "n", "name": "s"},
            "stringData": {"a": "1", "b": "2", "c": "3"},
        });
        let key = |key: &str| Query { keys: vec![key.to_owned()], ..Query::core("Secret", "n", "s") };
        let queries = [key("a"), Query { metadata_only: true, ..Query::core("Secret", "n", "s") }, key("b")];
        let found = queries.iter().map(|query| Found { query: query.clone(), object: object.clone() }).collect();

        let observed = Observed::collect(&queries, found).unwrap();
        assert!(observed.objects.is_empty());
        assert_eq!(format!("{:?}", observed.secrets), r#"[Secret { name: "s", keys: {"a", "b"} }]"#);
    }
}
