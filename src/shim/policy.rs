//! What the service may read and write through the shim. Whatever no rule allows is denied;
//! otherwise the service would hold the shim's rights over the whole seed cluster.

use std::collections::HashMap;

use kube::api::{DeleteParams, Preconditions, PropagationPolicy};
use serde_json::{Value, json};
use trowel_api::{
    json::{self, text_at},
    patch,
    text::printable,
    v1::{Change, ObjectRef, Query, change::Action},
};

use crate::seed::{Kind, Place};

/// The rules for one call. All of them apply only inside its namespace.
pub struct Policy {
    pub namespace: String,
    pub rules: Vec<Rule>,
}

pub struct Rule {
    pub kind: Kind,
    pub scope: Scope,
    pub allows: &'static [Verb],
}

pub enum Scope {
    Named(String),
    /// Judged by the live object, not by what the service says of it.
    Labelled(HashMap<String, String>),
}

#[derive(PartialEq)]
pub enum Verb {
    Read,
    ReadMetadata,
    /// These fields of `status`, and no others.
    PatchStatus(&'static [&'static str]),
    RemoveFinalizer(&'static str),
    Delete,
}

/// A change that has passed, with its conditions in place.
#[derive(Debug, PartialEq)]
pub enum Write {
    Patch { subresource: &'static str, merge: Value },
    Delete(DeleteParams),
}

#[derive(Debug, thiserror::Error)]
#[error("the shim's policy does not allow a request to {0}")]
pub struct Denied(String);

impl Policy {
    pub fn read(&self, query: &Query) -> Result<Kind, Denied> {
        let allows = |rule: &&Rule| {
            let in_scope = match &rule.scope {
                Scope::Named(name) => query.name == *name && !name.is_empty(),
                Scope::Labelled(labels) => query.name.is_empty() && query.labels == *labels,
            };
            in_scope
                && (rule.allows.contains(&Verb::Read)
                    || (query.metadata_only && rule.allows.contains(&Verb::ReadMetadata)))
        };
        let Query { api_version, kind, namespace, name, .. } = query;
        let rule = self.rules_for(api_version, kind, namespace).find(allows);
        rule.map(|rule| rule.kind).ok_or_else(|| denied(format!("read {kind} {namespace}/{name}")))
    }

    /// Where the change's object is, if any rule could be about it. Read it, and pass it to `write`.
    pub fn target<'a>(&self, change: &'a Change) -> Result<Place<'a>, Denied> {
        let ObjectRef { api_version, kind, namespace, name } = change.target.as_ref().ok_or_else(|| denied(change))?;
        let could_cover = |rule: &&Rule| !matches!(&rule.scope, Scope::Named(own) if own != name);
        let rule = self.rules_for(api_version, kind, namespace).find(could_cover);
        rule.map(|rule| rule.kind.at(namespace, name)).ok_or_else(|| denied(change))
    }

    pub fn write(&self, change: &Change, live: &Value) -> Result<Write, Denied> {
        let ObjectRef { api_version, kind, namespace, name } = ObjectRef::of(live);
        let covers = |rule: &&Rule| match &rule.scope {
            Scope::Named(own) => *own == name,
            Scope::Labelled(labels) => labels.iter().all(|(key, value)| live["metadata"]["labels"][key] == **value),
        };
        let mut verbs = self.rules_for(&api_version, &kind, &namespace).filter(covers).flat_map(|rule| rule.allows);
        verbs.find_map(|verb| verb.admit(change, live)).ok_or_else(|| denied(change))
    }

    fn rules_for(&self, api_version: &str, kind: &str, namespace: &str) -> impl Iterator<Item = &Rule> {
        let about = move |rule: &&Rule| (rule.kind.api_version, rule.kind.kind) == (api_version, kind);
        self.rules.iter().filter(move |_| namespace == self.namespace).filter(about)
    }
}

impl Verb {
    fn admit(&self, change: &Change, live: &Value) -> Option<Write> {
        // The write must hit the object that was judged, even if the service set no condition.
        let condition = |asked: &str, field| if asked.is_empty() { text_at(live, field) } else { asked }.to_owned();
        let uid = condition(&change.uid, "/metadata/uid");
        let version = Some(change.resource_version.clone()).filter(|version| !version.is_empty());
        match (self, change.action.as_ref()?) {
            (Self::PatchStatus(fields), Action::Patch(asked)) if asked.subresource == "status" => {
                let mut merge = json::from_struct(asked.merge.as_ref()?);
                only(&merge, "status")?.as_object()?.keys().all(|key| fields.contains(&key.as_str())).then_some(())?;
                // A null sets nothing, so an absent version is left out.
                patch::apply(&mut merge, &json!({"metadata": {"uid": uid, "resourceVersion": version}}));
                Some(Write::Patch { subresource: "status", merge })
            }
            (Self::RemoveFinalizer(finalizer), Action::Patch(asked)) if asked.subresource.is_empty() => {
                let asked = json::from_struct(asked.merge.as_ref()?);
                let kept = only(only(&asked, "metadata")?, "finalizers")?.as_array()?;
                let present = live["metadata"]["finalizers"].as_array().into_iter().flatten();
                let version = condition(&change.resource_version, "/metadata/resourceVersion");
                // A stale change is a conflict, not an offence, but its list is still not used.
                let stale = live["metadata"]["resourceVersion"] != *version;
                let others: Vec<_> = present.filter(|name| *name != *finalizer).collect();
                (stale || kept.iter().eq(others.iter().copied())).then_some(())?;
                let merge = json!({"metadata": {"finalizers": others, "uid": uid, "resourceVersion": version}});
                Some(Write::Patch { subresource: "", merge })
            }
            (Self::Delete, Action::Delete(asked)) => Some(Write::Delete(DeleteParams {
                preconditions: Some(Preconditions { uid: Some(uid), resource_version: version }),
                propagation_policy: match asked.propagation_policy.as_str() {
                    "" => None,
                    "Orphan" => Some(PropagationPolicy::Orphan),
                    "Background" => Some(PropagationPolicy::Background),
                    "Foreground" => Some(PropagationPolicy::Foreground),
                    _ => return None,
                },
                ..DeleteParams::default()
            })),
            _ => None,
        }
    }
}

/// The value of an object's one and only key.
fn only<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.as_object().filter(|fields| fields.len() == 1)?.get(key)
}

pub fn denied(request: impl ToString) -> Denied {
    Denied(printable(&request.to_string(), 300))
}
