//! Queries and changes: building them, and matching them against objects.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use serde_json::{Value, json};

use crate::{
    json::{self, FieldError, text_at},
    patch,
    v1::{Change, Create, Delete, ObjectRef, Observed, Patch, Query, Secret, change::Action, create::Body},
};

/// The annotation in which kubectl keeps a copy of the whole object, secrets and all.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const WEBHOOK_API_VERSION: &str = "admissionregistration.k8s.io/v1";
/// The only cluster-scoped kinds that an operation sees.
pub const WEBHOOK_KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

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

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The name of the object's owner of this kind.
pub fn owner<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    let mut owners = object["metadata"]["ownerReferences"].as_array()?.iter();
    owners.find(|owner| owner["kind"] == kind)?["name"].as_str()
}

pub fn finalizers_after<'a>(object: &'a Value, removed: &[&str], added: Option<&'a str>) -> Vec<&'a str> {
    let kept = finalizers(object).into_iter().filter(|name| !removed.contains(name) && Some(*name) != added);
    kept.chain(added).collect()
}

/// Gives the namespace to an object that needs one and has none, as `kubectl -n` does.
pub fn place_in(object: &mut Value, namespace: &str) {
    if names(object).0.is_empty() && !WEBHOOK_KINDS.contains(&text_at(object, "/kind")) {
        patch::apply(object, &json!({"metadata": {"namespace": namespace}}));
    }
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

    /// All of a kind, whole.
    pub fn all(api_version: &str, kind: &str, namespace: &str) -> Self {
        Self { api_version: api_version.to_owned(), ..Self::core(kind, namespace, "") }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub fn labelled(mut self, (key, value): (&str, &str)) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn only(self, fields: &[&str]) -> Self {
        Self { fields: fields.iter().map(|field| (*field).to_owned()).collect(), ..self }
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

    /// Returns a copy of the object with only what the query asked for.
    pub fn trim(&self, object: &Value) -> Value {
        let mut trimmed = if self.metadata_only || !self.fields.is_empty() {
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"]})
        } else {
            object.clone()
        };
        if !self.metadata_only {
            for field in &self.fields {
                let value = field.split('.').fold(object, |value, key| &value[key]);
                if !value.is_null() {
                    let nested = field.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
                    patch::apply(&mut trimmed, &nested);
                }
            }
        }
        if let Some(Value::Object(metadata)) = trimmed.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        trimmed
    }
}

impl Observed {
    /// Collects query results, so that each object appears once with all that was asked of it.
    pub fn collect(fetched: &[Query], found: &[Found]) -> Result<Self, FieldError> {
        let mut objects = BTreeMap::<String, Value>::new();
        let mut secrets = BTreeMap::<String, Secret>::new();
        for Found { query, object } in found {
            let target = ObjectRef::of(object);
            let mut object = query.trim(object);
            let key = format!("{} {target}", target.api_version);
            if query.kind != "Secret" {
                match objects.get_mut(&key) {
                    // The first reading's metadata stay, so that a change that rests on it is refused if stale.
                    Some(first) => {
                        patch::apply(&mut object, &json!({"metadata": null}));
                        patch::apply(first, &object);
                    }
                    None => {
                        objects.insert(key, object);
                    }
                }
                continue;
            }
            // What was not asked for may be large, and need not be decoded.
            if let Some(Value::Object(data)) = object.get_mut("data") {
                data.retain(|key, _| query.keys.is_empty() || query.keys.contains(key));
            }
            let mut secret = Secret::from_object(&object)
                .map_err(|error| FieldError::new(format!("{target}: {}", error.field), error.cause))?;
            secret.data.retain(|key, _| query.keys.is_empty() || query.keys.contains(key));
            secret.data.extend(secrets.remove(&key).unwrap_or_default().data);
            secrets.insert(key, secret);
        }
        Ok(Self {
            objects: objects.values().map(json::to_struct).collect(),
            secrets: secrets.into_values().collect(),
            fetched: fetched.to_vec(),
            complete: false,
        })
    }
}

impl Change {
    /// A merge patch of this very object, and not of a successor with its name.
    pub fn patch(object: &Value, subresource: &str, merge: &Value, reason: &str) -> Self {
        let patch = Patch { merge: Some(json::to_struct(merge)), subresource: subresource.to_owned(), values: None };
        Self::of(object, Action::Patch(patch), reason)
    }

    /// Sets some of a Secret's values, and removes others.
    pub fn patch_secret(shell: &Value, data: HashMap<String, Vec<u8>>, removed: &[&str], reason: &str) -> Self {
        let merge = json!({"data": Value::from_iter(removed.iter().map(|key| (*key, Value::Null)))});
        let values = Some(Secret { data, ..Secret::default() });
        Self::of(
            shell,
            Action::Patch(Patch { merge: Some(json::to_struct(&merge)), subresource: String::new(), values }),
            reason,
        )
    }

    pub fn create(object: &Value, reason: &str) -> Self {
        Self::of(object, Action::Create(Create { body: Some(Body::Object(json::to_struct(object))) }), reason)
    }

    pub fn create_secret(secret: Secret, reason: &str) -> Self {
        Self::of(&secret.shell(), Action::Create(Create { body: Some(Body::Secret(secret)) }), reason)
    }

    /// Empties any Secret's values, so that the change can be shown.
    pub fn hide_values(&mut self) {
        if let Some(
            Action::Create(Create { body: Some(Body::Secret(secret)) })
            | Action::Patch(Patch { values: Some(secret), .. }),
        ) = &mut self.action
        {
            for value in secret.data.values_mut() {
                value.clear();
            }
            for value in secret.string_data.values_mut() {
                value.clear();
            }
        }
    }

    pub fn delete(object: &Value, reason: &str) -> Self {
        Self::of(object, Action::Delete(Delete::default()), reason)
    }

    /// Deletes the object but none of those that it owns.
    pub fn orphan(object: &Value, reason: &str) -> Self {
        Self::of(object, Action::Delete(Delete { propagation_policy: "Orphan".to_owned() }), reason)
    }

    /// Removes these finalizers and keeps the others. `None` if it has none of them.
    pub fn release(object: &Value, removed: &[&str], reason: &str) -> Option<Self> {
        Self::refinalize(object, removed, None, reason)
    }

    /// Like [`Self::release`], but it also adds one. `None` if that changes nothing.
    pub fn refinalize(object: &Value, removed: &[&str], added: Option<&str>, reason: &str) -> Option<Self> {
        let after = finalizers_after(object, removed, added);
        if after == finalizers(object) {
            return None;
        }
        let merge = json!({"metadata": {"finalizers": after}});
        Some(Self::patch(object, "", &merge, reason).if_unchanged(object))
    }

    /// Whether it only sets or removes annotations of pending creates.
    pub fn is_about_pending_creates(&self) -> bool {
        let Some(Action::Patch(patch)) = &self.action else { return false };
        let merge = patch.body();
        let Some(annotations) = merge["metadata"]["annotations"].as_object() else { return false };
        patch.subresource.is_empty()
            && annotations.keys().all(|key| key.starts_with(crate::PENDING_CREATE_PREFIX))
            && merge == json!({"metadata": {"annotations": annotations}})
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
            concurrent: false,
            replaces: String::new(),
            record: None,
        }
    }
}

impl Create {
    /// The object as the API server takes it, including a Secret's values.
    pub fn object(&self) -> Option<Value> {
        Some(match self.body.as_ref()? {
            Body::Object(object) => json::from_struct(object),
            Body::Secret(secret) => secret.to_object(),
        })
    }
}

impl Patch {
    /// The patch as the API server takes it, including a Secret's values.
    pub fn body(&self) -> Value {
        let mut merge = self.merge.as_ref().map_or(json!({}), json::from_struct);
        if let Some(values) = &self.values {
            patch::apply(&mut merge, &json!({"data": values.to_object()["data"]}));
        }
        merge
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
    use super::*;

    #[test]
    fn a_secret_carries_only_the_keys_that_some_query_asked_for() {
        let object = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "n", "name": "s"},
            "stringData": {"a": "1", "b": "2", "c": "3"},
        });
        let key = |key: &str| Query { keys: vec![key.to_owned()], ..Query::core("Secret", "n", "s") };
        let queries = [key("a"), Query { metadata_only: true, ..Query::core("Secret", "n", "s") }, key("b")];
        let found =
            queries.iter().map(|query| Found { query: query.clone(), object: object.clone() }).collect::<Vec<_>>();

        let observed = Observed::collect(&queries, &found).unwrap();
        assert!(observed.objects.is_empty());
        assert_eq!(format!("{:?}", observed.secrets), r#"[Secret { name: "s", keys: {"a", "b"} }]"#);
    }
}
