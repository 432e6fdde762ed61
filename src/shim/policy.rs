//! What the service may read and write through the shim. Whatever no rule allows is denied;
//! otherwise the service would hold the shim's rights over the whole seed cluster.

use std::collections::HashMap;

use kube::api::{DeleteParams, Preconditions, PropagationPolicy};
use serde_json::{Value, json};
use trowel_api::{
    finalizers_after,
    json::text_at,
    patch,
    text::printable,
    v1::{Change, ObjectRef, Query, change::Action},
};

use crate::kinds::{Kind, Place};

/// The metadata that a created object may have, without and with a finalizer.
const METADATA: [&str; 4] = ["namespace", "name", "labels", "annotations"];
const HELD_METADATA: [&str; 5] = ["finalizers", "namespace", "name", "labels", "annotations"];
const MAX_DENIAL: usize = 300;

/// The rules for one call. They apply only inside its namespace, unless they name one object elsewhere.
pub struct Policy {
    pub namespace: String,
    pub rules: Vec<Rule>,
}

pub struct Rule {
    pub kind: Kind,
    pub scope: Scope,
    pub allows: Vec<Verb>,
}

pub enum Scope {
    Named(String),
    /// The one object with this namespace and name, whatever the namespace of the call.
    At(String, String),
    /// The objects with these labels. The live labels count, not what the service says of them.
    Labelled(HashMap<String, String>),
    Any,
}

/// Judges the body of a create or a patch, given the object's name.
pub type Check = Box<dyn Fn(&str, &Value) -> bool + Send + Sync>;

/// Judges a patch, given the object that it is for.
pub type Amendment = Box<dyn Fn(&Value, &Value) -> bool + Send + Sync>;

pub enum Verb {
    Read,
    ReadMetadata,
    /// Reads these keys of a Secret.
    ReadKeys(Vec<String>),
    /// No body may hold more metadata than a name, labels and annotations.
    Create(Check),
    /// Like `Create`, but the object has this one finalizer.
    CreateHeld(&'static str, Check),
    Patch(Check),
    /// Any patch that passes. It lands only on the version that was judged.
    Amend(Amendment),
    /// These fields of `status`, and no others.
    PatchStatus(&'static [&'static str]),
    /// Sets and removes the annotations of pending creates, and no others.
    RecordPendingCreates,
    /// Scales to zero replicas or to one.
    Scale,
    RemoveFinalizers(&'static [&'static str]),
    /// Replaces the first finalizer with the second.
    SwapFinalizer(&'static str, &'static str),
    RemoveAllFinalizers,
    /// Removes the references to its owners.
    Disown,
    Delete,
}

/// A change that has passed, with its conditions in place. It may hold a Secret's values.
#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum Write {
    /// The object is kept as text, which is smaller, since thousands may wait for their turn.
    Create(String),
    Patch {
        subresource: &'static str,
        merge: Value,
    },
    Delete(DeleteParams),
}

#[derive(Debug, thiserror::Error)]
#[error("the shim's policy does not allow a request to {0}")]
pub struct Denied(String);

impl Policy {
    pub fn read(&self, query: &Query) -> Result<Kind, Denied> {
        let allows = |rule: &&Rule| {
            let in_scope = match &rule.scope {
                Scope::Named(name) | Scope::At(_, name) => query.name == *name && !name.is_empty(),
                Scope::Labelled(labels) => query.name.is_empty() && query.labels == *labels,
                Scope::Any => true,
            };
            in_scope
                && rule.allows.iter().any(|verb| match verb {
                    Verb::Read => true,
                    Verb::ReadMetadata => query.metadata_only,
                    Verb::ReadKeys(keys) => !query.keys.is_empty() && query.keys.iter().all(|key| keys.contains(key)),
                    _ => false,
                })
        };
        let Query { api_version, kind, namespace, name, .. } = query;
        let rule = self.rules_for(api_version, kind, namespace).find(allows);
        rule.map(|rule| rule.kind).ok_or_else(|| denied(format!("read {kind} {namespace}/{name}")))
    }

    /// Where the change's object is, if any rule could be about it. With it comes what to pass to
    /// [`Self::write`], or `None` if that must be the live object.
    pub fn target<'a>(&self, change: &'a Change) -> Result<(Place<'a>, Option<Value>), Denied> {
        let ObjectRef { api_version, kind, namespace, name } = change.target.as_ref().ok_or_else(|| denied(change))?;
        let could_cover = |rule: &&Rule| !matches!(&rule.scope, Scope::Named(own) | Scope::At(_, own) if own != name);
        let rule = self.rules_for(api_version, kind, namespace).find(could_cover);
        let rule = rule.filter(|rule| rule.kind.at(namespace, name).can_exist()).ok_or_else(|| denied(change))?;
        let judged = match (&change.action, &rule.scope) {
            (Some(Action::Create(create)), _) => {
                let named_alike = create.object().filter(|object| Some(ObjectRef::of(object)) == change.target);
                Some(named_alike.ok_or_else(|| denied(change))?)
            }
            (_, Scope::Any) => Some(
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}}),
            ),
            _ => None,
        };
        Ok((rule.kind.at(namespace, name), judged))
    }

    pub fn write(&self, change: &Change, object: &Value) -> Result<Write, Denied> {
        let ObjectRef { api_version, kind, namespace, name } = ObjectRef::of(object);
        let covers = |rule: &&Rule| match &rule.scope {
            Scope::Named(own) | Scope::At(_, own) => *own == name,
            Scope::Labelled(labels) => labels.iter().all(|(key, value)| object["metadata"]["labels"][key] == **value),
            Scope::Any => true,
        };
        let mut verbs = self.rules_for(&api_version, &kind, &namespace).filter(covers).flat_map(|rule| &rule.allows);
        verbs.find_map(|verb| verb.admit(change, object)).ok_or_else(|| denied(change))
    }

    fn rules_for(&self, api_version: &str, kind: &str, namespace: &str) -> impl Iterator<Item = &Rule> {
        let about = move |rule: &&Rule| (rule.kind.api_version, rule.kind.kind) == (api_version, kind);
        let reaches = move |rule: &&Rule| match &rule.scope {
            Scope::At(own, _) => namespace == own,
            _ => namespace == self.namespace,
        };
        self.rules.iter().filter(reaches).filter(about)
    }
}

impl Verb {
    /// Returns the write to make, if this verb allows the change to this object.
    fn admit(&self, change: &Change, object: &Value) -> Option<Write> {
        // The write must hit the object that was judged, even if the service set no condition.
        let non_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let name = text_at(object, "/metadata/name");
        let uid = non_empty(&change.uid).or_else(|| non_empty(text_at(object, "/metadata/uid")));
        let mut version = non_empty(&change.resource_version);
        let asked = match (self, change.action.as_ref()?) {
            (Self::Create(check), Action::Create(_)) => {
                let is_plain = has_only(&object["metadata"], &METADATA);
                return (is_plain && check(name, object)).then(|| Write::Create(object.to_string()));
            }
            (Self::CreateHeld(finalizer, check), Action::Create(_)) => {
                let is_plain = has_only(&object["metadata"], &HELD_METADATA)
                    && object["metadata"]["finalizers"] == json!([finalizer]);
                return (is_plain && check(name, object)).then(|| Write::Create(object.to_string()));
            }
            (Self::Delete, Action::Delete(asked)) => {
                let preconditions = Some(Preconditions { uid, resource_version: version });
                let propagation_policy = propagation(&asked.propagation_policy)?;
                return Some(Write::Delete(DeleteParams {
                    preconditions,
                    propagation_policy,
                    ..DeleteParams::default()
                }));
            }
            (_, Action::Patch(asked)) => asked,
            _ => return None,
        };
        let mut merge = asked.body();
        let allowed = match (self, asked.subresource.as_str()) {
            (Self::Patch(check), "") => {
                let is_plain =
                    merge.get("metadata").is_none_or(|metadata| has_only(metadata, &["labels", "annotations"]));
                is_plain && check(name, &merge)
            }
            (Self::Amend(check), "") => {
                let current = text_at(object, "/metadata/resourceVersion");
                version.get_or_insert(current.to_owned()) == current && check(object, &merge)
            }
            (Self::PatchStatus(fields), "status") => {
                has_only(&merge, &["status"]) && has_only(&merge["status"], fields)
            }
            (Self::RecordPendingCreates, "") => change.is_about_pending_creates(),
            (Self::Scale, "scale") => [0, 1].iter().any(|count| merge == json!({"spec": {"replicas": count}})),
            (Self::RemoveAllFinalizers, "") => merge == json!({"metadata": {"finalizers": null}}),
            (Self::RemoveFinalizers(removed), "") => admit_finalizers(object, removed, None, &mut merge, &mut version),
            (Self::SwapFinalizer(old, new), "") => {
                admit_finalizers(object, &[old], Some(new), &mut merge, &mut version)
            }
            (Self::Disown, "") => merge == json!({"metadata": {"ownerReferences": null}}),
            _ => return None,
        };
        // A null sets nothing, so an absent condition is left out.
        patch::apply(&mut merge, &json!({"metadata": {"uid": uid, "resourceVersion": version}}));
        allowed.then_some(Write::Patch { subresource: self.subresource(), merge })
    }

    fn subresource(&self) -> &'static str {
        match self {
            Self::PatchStatus(_) => "status",
            Self::Scale => "scale",
            _ => "",
        }
    }
}

/// Whether the patch removes and adds exactly these finalizers. Either way, `merge` becomes the patch that does, and
/// `version` defaults to the version that was judged.
fn admit_finalizers(
    object: &Value,
    removed: &[&str],
    added: Option<&str>,
    merge: &mut Value,
    version: &mut Option<String>,
) -> bool {
    let only_those = json!({"metadata": {"finalizers": finalizers_after(object, removed, added)}});
    let current = text_at(object, "/metadata/resourceVersion");
    // A change made from an older version should end in a conflict, not in a denial. Its list is still not used.
    let is_stale = version.get_or_insert(current.to_owned()) != current && merge["metadata"]["finalizers"].is_array();
    let is_exact = *merge == only_those;
    *merge = only_those;
    is_exact || is_stale
}

/// `None` for an unknown policy.
fn propagation(policy: &str) -> Option<Option<PropagationPolicy>> {
    match policy {
        "" => Some(None),
        "Orphan" => Some(Some(PropagationPolicy::Orphan)),
        "Background" => Some(Some(PropagationPolicy::Background)),
        "Foreground" => Some(Some(PropagationPolicy::Foreground)),
        _ => None,
    }
}

/// Whether it is an object with no other keys.
pub fn has_only(object: &Value, keys: &[&str]) -> bool {
    object.as_object().is_some_and(|fields| fields.keys().all(|key| keys.contains(&key.as_str())))
}

pub fn denied(request: impl ToString) -> Denied {
    Denied(printable(&request.to_string(), MAX_DENIAL))
}
