//! The Shoot or the CloudProfile that a manifest stands for. What the file leaves out stays under `kubectl apply`,
//! unless an earlier `apply` has set it, and goes under `kubectl replace`.

use serde_json::{Value, json};
use trowel_api::{LAST_APPLIED, patch};
use trowel_gardener::garden::{RESERVED, items, workers};

use super::edit::last_applied;

/// The lists that the garden's API server merges entry by entry, each with the field that tells its entries apart.
const MERGED_LISTS: [(&str, &str); 6] = [
    ("/spec/provider/workers", "name"),
    ("/spec/kubernetes/versions", "version"),
    ("/spec/machineImages", "name"),
    ("/spec/machineImages/versions", "version"),
    ("/spec/machineTypes", "name"),
    ("/spec/regions", "name"),
];

pub struct Readings {
    /// The one that is planned.
    pub likely: Value,
    /// The other one, if nothing shows which is meant.
    pub other: Option<Value>,
    pub is_replacement: bool,
}

impl Readings {
    pub fn of(live: &Value, manifest: &Value) -> Self {
        let mut replaced = patch::without_nulls(manifest);
        let identity = ["namespace", "uid"].map(|field| (field, live["metadata"][field].clone()));
        patch::apply(&mut replaced, &json!({"metadata": Value::from_iter(identity)}));
        // A manifest with a UID is a copy of the live Shoot, so what it lacks has been taken out.
        if manifest["metadata"]["uid"].is_string() {
            return Self { likely: replaced, other: None, is_replacement: true };
        }
        let mut live = live.clone();
        // gardenlet has begun these operations already.
        patch::apply(&mut live, &json!({"metadata": {"annotations": {trowel_gardener::OPERATION_ANNOTATION: null}}}));
        let live = &live;
        let applied = applied(live, manifest);
        if live["metadata"]["annotations"].get(LAST_APPLIED).is_some() {
            Self { likely: applied, other: None, is_replacement: false }
        } else if is_whole(live, manifest) {
            keep_default_reservation(live, &mut replaced);
            Self { likely: replaced, other: Some(applied), is_replacement: true }
        } else {
            Self { likely: applied, other: Some(replaced), is_replacement: false }
        }
    }

    /// How the planned reading differs from the other.
    pub fn difference(&self) -> &'static str {
        if self.is_replacement {
            "this plan removes that, as kubectl replace does, while kubectl apply may keep it"
        } else {
            "this plan keeps that, as kubectl apply does, while kubectl replace would remove it"
        }
    }
}

/// A file that could be the whole CloudProfile is taken for that, since taking out a version forces an update.
pub fn of_profile(live: &Value, manifest: &Value) -> Value {
    let is_whole =
        ["type", "kubernetes", "machineImages", "machineTypes"].iter().all(|field| !manifest["spec"][field].is_null());
    let was_applied = live["metadata"]["annotations"].get(LAST_APPLIED).is_some();
    if manifest["metadata"]["uid"].is_string() || (is_whole && !was_applied) {
        patch::without_nulls(manifest)
    } else {
        applied(live, manifest)
    }
}

/// As `kubectl apply` would leave it.
fn applied(live: &Value, manifest: &Value) -> Value {
    merge("", live, &last_applied(live), manifest)
}

/// `before` is what the last `apply` has stated at this `path`.
fn merge(path: &str, live: &Value, before: &Value, stated: &Value) -> Value {
    match (stated, MERGED_LISTS.iter().find(|(list, _)| *list == path)) {
        (Value::Object(fields), _) => {
            let mut merged = live.as_object().cloned().unwrap_or_default();
            merged.retain(|key, _| before.get(key).is_none());
            for (key, value) in fields {
                merged.insert(key.clone(), merge(&format!("{path}/{key}"), &live[key], &before[key], value));
            }
            merged.retain(|_, value| !value.is_null());
            merged.into()
        }
        (Value::Array(entries), Some((_, key))) => {
            let in_list = |list: &'_ Value, entry: &Value| items(list).iter().find(|it| it[key] == entry[key]).cloned();
            let merge_entry = |entry| {
                merge(
                    path,
                    &in_list(live, entry).unwrap_or_default(),
                    &in_list(before, entry).unwrap_or_default(),
                    entry,
                )
            };
            let is_others = |entry: &&Value| in_list(stated, entry).or(in_list(before, entry)).is_none();
            entries.iter().map(merge_entry).chain(items(live).iter().filter(is_others).cloned()).collect()
        }
        _ => stated.clone(),
    }
}

/// A hand-written file never had the amounts that the API server has filled in, so it does not take them out.
fn keep_default_reservation(live: &Value, shoot: &mut Value) {
    let path = "/spec/kubernetes/kubelet/kubeReserved";
    let defaults = Value::from_iter(RESERVED);
    if live.pointer(path) == Some(&defaults) && shoot.pointer(path).is_none() {
        patch::apply(shoot, &json!({"spec": {"kubernetes": {"kubelet": {"kubeReserved": defaults}}}}));
    }
}

/// Whether the file could stand for the whole Shoot, and is not just the part that changes.
fn is_whole(live: &Value, manifest: &Value) -> bool {
    let spec = &manifest["spec"];
    let is_whole_pool = |pool: &Value| {
        pool["machine"]["type"].is_string() && pool["minimum"].is_number() && pool["maximum"].is_number()
    };
    // A provider's admission may fill in texts of its own, such as the image of a firewall.
    let config = "/spec/provider/infrastructureConfig";
    spec["region"].is_string()
        && spec["provider"]["type"].is_string()
        && spec["kubernetes"]["version"].is_string()
        && !workers(manifest).is_empty()
        && workers(manifest).iter().all(is_whole_pool)
        && has_every_text(
            live.pointer(config).unwrap_or(&Value::Null),
            manifest.pointer(config).unwrap_or(&Value::Null),
        )
}

fn has_every_text(live: &Value, stated: &Value) -> bool {
    match live {
        Value::Object(fields) => fields.iter().all(|(key, value)| has_every_text(value, &stated[key])),
        Value::String(text) => text.is_empty() || !stated.is_null(),
        _ => true,
    }
}
