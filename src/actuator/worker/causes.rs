//! Which field makes a pool roll.
//!
//! A hash cannot be taken apart. So a cause is a field that enters the pool hash, and that differs between the
//! objects that run and those that are wanted.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};
use trowel_api::{json::text_at, text::printable, v1::Difference};
use trowel_gardener::{
    Version,
    machine::{AGENT_SECRET_LABEL, MachineDeployment},
};

use super::{
    context::WorkerContext,
    wanted::{Wanted, by_pool},
};
use crate::outcome::MAX_FIELD;

const AGENT_SECRET_FIELD: &str = "nodeAgentSecretName";
const VERSION_FIELD: &str = "kubernetesVersion";
const VERSION_LABEL: &str = "worker.gardener.cloud/kubernetes-version";

/// Each field that enters the hash, with the label in which gardenlet repeats it for the nodes.
const IN_LABELS: [(&str, &str); 6] = [
    (VERSION_FIELD, VERSION_LABEL),
    ("machineImage.name", "worker.gardener.cloud/image-name"),
    ("machineImage.version", "worker.gardener.cloud/image-version"),
    ("the Shoot's cri.name", "worker.gardener.cloud/cri-name"),
    ("the Shoot's nodeLocalDNS.enabled", "networking.gardener.cloud/node-local-dns-enabled"),
    (AGENT_SECRET_FIELD, AGENT_SECRET_LABEL),
];

/// Why a zone should have another class than the live one. It gives at least one cause.
pub fn of_new_class(cx: &WorkerContext<'_>, zone: &Wanted<'_>, live: &MachineDeployment) -> Vec<Difference> {
    let mut causes = changed_fields(cx, zone, live);
    // gardenlet derives the Secret's name from the other fields, so it is news only if none of them has changed.
    if causes.iter().any(|cause| cause.field != AGENT_SECRET_FIELD) {
        causes.retain(|cause| cause.field != AGENT_SECRET_FIELD);
        return causes;
    }
    let has_new_secret = !causes.is_empty();
    let mut others = Vec::new();
    for kind in ["certificateAuthorities", "serviceAccountKey"] {
        let rotation = &cx.cluster().shoot()["status"]["credentials"]["rotation"][kind];
        if text_at(rotation, "/phase").starts_with("Prepar") || rotation["phase"] == "WaitingForWorkersRollout" {
            let field = format!("the Shoot's rotation of {kind}");
            others.extend(difference(&field, &Value::Null, &rotation["lastInitiationTime"]));
        }
    }
    // Of all that the name is made from, only the kubelet's settings are left. No object shows their earlier values.
    let is_name_understood = zone.blueprint.pool.node_agent_secret_name == Some(zone.hashes.agent_secret_name());
    if others.is_empty() && is_name_understood && (has_new_secret || zone.is_in_place()) {
        let inputs = zone.hashes.inputs().into_iter().filter(|(_, value)| !value.is_empty());
        let settings =
            inputs.filter_map(|(field, value)| Some(format!("{} {value}", field.strip_prefix("kubelet.")?))).join("; ");
        let settings = if settings.is_empty() { "(none)".to_owned() } else { settings };
        return Vec::from_iter(difference("the kubelet's settings", &json!("(others)"), &json!(settings)));
    }
    causes.extend(others);
    if causes.is_empty() {
        let another = json!("(another)");
        causes.extend(match &zone.blueprint.pool.node_agent_secret_name {
            // The nodes read this very Secret, so only the provider's part of the hash is left.
            Some(name) if !zone.is_in_place() && live.node_labels().get(AGENT_SECRET_LABEL) == Some(name) => {
                difference("the provider's inputs to the pool hash", &another, &json!(zone.blueprint.hashed.rolling))
            }
            Some(name) => difference(AGENT_SECRET_FIELD, &another, &json!(name)),
            None => {
                difference("an input of the pool hash that no machine object shows", &json!(live.class()), &another)
            }
        });
    }
    causes
}

/// Whoever plans an edited Worker means to change the Shoot. gardenlet then changes more than that one field, and
/// the pool rolls although the edited Worker alone would not.
pub fn warn_of_edits(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>]) {
    for (pool, zones) in by_pool(wanted).filter(|(pool, _)| pool.node_agent_secret_name.is_some()) {
        let mut fields = BTreeSet::new();
        for zone in zones.iter().filter(|zone| !zone.is_held) {
            if let Some(live) = cx.objects.deployments.named(zone.name())
                && live.class() == zone.class_name
            {
                let is_edit =
                    |change: &Difference| !change.before.is_empty() && !change.field.starts_with("providerConfig");
                fields.extend(changed_fields(cx, zone, live).into_iter().filter(is_edit).map(|change| change.field));
            }
        }
        if !fields.is_empty() {
            let fields = fields.iter().join(", ");
            cx.warn(format!(
                "pool {} rolls if {fields} is changed in the Shoot, since gardenlet then gives it another {AGENT_SECRET_FIELD}",
                pool.name
            ));
        }
    }
}

/// `None` if the two read the same. Of two maps, only the entries that differ are shown.
pub fn difference(field: &str, before: &Value, after: &Value) -> Option<Difference> {
    let text = |value: &Value, other: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Object(entries) => {
            let own = entries.iter().filter(|(key, value)| other[*key] != **value);
            own.map(|(key, value)| format!("{key}={}", text_at(value, ""))).join(", ")
        }
        value => value.to_string(),
    };
    Difference::between(field, printable(&text(before, after), MAX_FIELD), printable(&text(after, before), MAX_FIELD))
}

fn changed_fields(cx: &WorkerContext<'_>, zone: &Wanted<'_>, live: &MachineDeployment) -> Vec<Difference> {
    let mut changes = changed_in_class(cx, zone, live);
    for change in changed_in_labels(zone, live) {
        if changes.iter().all(|listed| listed.field != change.field) {
            changes.push(change);
        }
    }
    changes
}

fn changed_in_class(cx: &WorkerContext<'_>, zone: &Wanted<'_>, live: &MachineDeployment) -> Vec<Difference> {
    let Some(class) = cx.objects.classes.named(live.class()) else { return Vec::new() };
    let mut changes = Vec::new();
    for (field, pointer) in cx.quirks().rolling_fields {
        let before = class.raw.pointer(pointer).unwrap_or(&Value::Null);
        let after = zone.blueprint.class.pointer(pointer).unwrap_or(&Value::Null);
        let (before, after) = hashed_entries(zone, live, before, after);
        let Some(change) = difference(field, &before, &after) else { continue };
        // Older releases of the Go extensions wrote no labels, so a label that is new is no cause.
        let is_new_label = pointer.starts_with("/metadata") && change.before.is_empty();
        if !is_new_label {
            changes.push(change);
        }
    }
    for (field, read) in cx.quirks().spread_rolling_fields {
        changes.extend(difference(field, &read(class.raw), &read(&zone.blueprint.class)));
    }
    changes
}

fn changed_in_labels(zone: &Wanted<'_>, live: &MachineDeployment) -> Vec<Difference> {
    let minor = |text: &str| text.parse::<Version>().ok();
    let mut wanted_labels = zone.blueprint.node_labels.clone();
    // Whoever edits a Worker's version by hand leaves the label as it is.
    if let Some(version) = zone.blueprint.pool.kubernetes_version
        && wanted_labels.get(VERSION_LABEL).and_then(|label| minor(label)) != Some(version)
    {
        wanted_labels.insert(VERSION_LABEL.to_owned(), version.to_string());
    }
    let mut changes = Vec::new();
    for (field, label) in IN_LABELS {
        let before = json!(live.node_labels().get(label));
        let Some(change) = difference(field, &before, &json!(wanted_labels.get(label))) else { continue };
        // A patch version rolls nothing, though an in-place pool is updated to it.
        let is_only_a_patch =
            field == VERSION_FIELD && !zone.is_in_place() && minor(&change.before) == minor(&change.after);
        if !change.before.is_empty() && !is_only_a_patch {
            changes.push(change);
        }
    }
    changes
}

/// A map in a class mixes entries that enter the hash with the nodes' labels, which do not. This keeps the former.
/// A provider may respell their keys, so punctuation is ignored.
fn hashed_entries(zone: &Wanted<'_>, live: &MachineDeployment, before: &Value, after: &Value) -> (Value, Value) {
    let bare = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let is_hashed = |key: &str| match after.get(key) {
        Some(value) => {
            zone.blueprint.hashed.rolling.iter().any(|entry| bare(entry) == bare(key) + &bare(text_at(value, "")))
        }
        None => live.node_labels().keys().all(|label| bare(label) != bare(key)),
    };
    let cut = |map: &Value| match map.as_object() {
        Some(entries) => Value::from_iter(entries.clone().into_iter().filter(|(key, _)| is_hashed(key))),
        None => map.clone(),
    };
    (cut(before), cut(after))
}
