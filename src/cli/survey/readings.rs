//! The Shoot that a manifest stands for. What the file leaves out stays under `kubectl apply`, unless an earlier
//! `apply` has set it, and goes under `kubectl replace`.

use serde_json::{Value, json};
use trowel_api::{LAST_APPLIED, patch};
use trowel_gardener::garden::{named, workers};

use super::edit::{edited, last_applied};

pub struct Readings {
    /// The one that is planned.
    pub likely: Value,
    /// The other one, if nothing shows which is meant.
    pub other: Option<Value>,
    is_replacement: bool,
}

impl Readings {
    pub fn of(live: &Value, manifest: &Value) -> Self {
        let mut replaced = patch::pruned(manifest);
        let identity = ["namespace", "uid"].map(|field| (field, live["metadata"][field].clone()));
        patch::apply(&mut replaced, &json!({"metadata": Value::from_iter(identity)}));
        // A manifest with a UID is a copy of the live Shoot, so what it lacks has been taken out.
        if manifest["metadata"]["uid"].is_string() {
            return Self { likely: replaced, other: None, is_replacement: true };
        }
        let applied = applied(live, manifest);
        if live["metadata"]["annotations"].get(LAST_APPLIED).is_some() {
            Self { likely: applied, other: None, is_replacement: false }
        } else if is_whole(live, manifest) {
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

/// As `kubectl apply` would leave it, which merges the pools by their names.
fn applied(live: &Value, manifest: &Value) -> Value {
    let mut live = live.clone();
    // gardenlet has begun these operations already.
    patch::apply(&mut live, &json!({"metadata": {"annotations": {trowel_gardener::OPERATION_ANNOTATION: null}}}));
    let base = last_applied(&live);
    let mut pools = Vec::new();
    for stated in workers(manifest) {
        let mut pool = named(workers(&live), &stated["name"]).cloned().unwrap_or_default();
        let dropped = named(workers(&base), &stated["name"]).and_then(|before| patch::between(before, stated));
        patch::apply(&mut pool, &dropped.unwrap_or(json!({})));
        patch::apply(&mut pool, stated);
        pools.push(pool);
    }
    let is_others =
        |pool: &&Value| [manifest, &base].iter().all(|shoot| named(workers(shoot), &pool["name"]).is_none());
    pools.extend(workers(&live).iter().filter(is_others).cloned());

    let mut shoot = edited(live, manifest);
    // A list that is no list is left for the check of the Shoot to refuse.
    if manifest["spec"]["provider"].get("workers").is_none_or(Value::is_array) && shoot["spec"]["provider"].is_object()
    {
        shoot["spec"]["provider"]["workers"] = pools.into();
    }
    shoot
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
