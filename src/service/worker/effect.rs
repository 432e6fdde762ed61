//! What a Reconcile does to each pool's machines, and which field is behind it.
//!
//! A hash cannot be taken apart, so a cause is a field that enters it and that differs between the
//! objects that run and those that are wanted.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use trowel_api::{
    json::text_at,
    text::printable,
    v1::{self, Difference, pool::Effect},
};
use trowel_gardener::{Version, worker::Allowance};

use super::{
    deployment,
    hold::Hold,
    objects::{Ask, Deployment},
    outside,
    step::Step,
    wanted::{AGENT_SECRET_LABEL, Wanted, by_pool},
};
use crate::outcome::MAX_FIELD;

const AGENT_SECRET: &str = "nodeAgentSecretName";
const VERSION: (&str, &str) = ("kubernetesVersion", "worker.gardener.cloud/kubernetes-version");

/// What enters the hash, and the label in which gardenlet repeats it for the nodes.
const IN_LABELS: [(&str, &str); 6] = [
    VERSION,
    ("machineImage.name", "worker.gardener.cloud/image-name"),
    ("machineImage.version", "worker.gardener.cloud/image-version"),
    ("the Shoot's cri.name", "worker.gardener.cloud/cri-name"),
    ("the Shoot's nodeLocalDNS.enabled", "networking.gardener.cloud/node-local-dns-enabled"),
    (AGENT_SECRET, AGENT_SECRET_LABEL),
];

/// What the cloud must have room for, beside what runs today.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub machines: u64,
    pub cores: u64,
}

/// `hold` is `None` in a deletion, which no hold stops.
pub fn of_pools(step: &Step<'_>, wanted: &[Wanted<'_>], hold: Option<Hold<'_>>) -> Vec<v1::Pool> {
    let (replicas, mut pools) = (deployment::replicas(step, wanted), BTreeMap::<&str, v1::Pool>::new());
    for zone in wanted {
        let (live, pool) = (step.seen.deployment(zone.name()), pools.entry(&zone.blueprint.pool.name).or_default());
        let (before, after) = (live.map_or(0, Deployment::replicas), replicas(zone));
        let effect = match live {
            _ if zone.is_held => Effect::Held,
            Some(live) if live.class() != zone.class_name && zone.is_in_place() => Effect::UpdateInPlace,
            Some(live) if live.class() != zone.class_name => Effect::Roll,
            _ if before != after => Effect::Scale,
            _ => Effect::None,
        };
        add(pool, effect, before, after);
        pool.outdated = pool.outdated.saturating_add(live.map_or(0, |live| step.seen.outdated_machines(live)));
        if let Some(live) = live.filter(|_| effect > Effect::Scale) {
            pool.affected = pool.affected.saturating_add(before.min(after));
            let new =
                causes(step, zone, live).into_iter().filter(|it| pool.causes.iter().all(|old| old.field != it.field));
            pool.causes.extend(Vec::from_iter(new));
        }
    }
    let kept = hold.map(|hold| hold.kept_deployments(step, wanted)).unwrap_or_default();
    for live in step.seen.deployments().into_iter().filter(|live| wanted.iter().all(|zone| zone.name() != live.name()))
    {
        let name = live.pool();
        let stays = wanted.iter().any(|zone| zone.blueprint.pool.name == name);
        let pool = pools.entry(name).or_default();
        match (stays, live.replicas()) {
            (_, machines) if kept.iter().any(|it| it.name() == live.name()) => {
                add(pool, Effect::Held, machines, machines);
                pool.affected = pool.affected.saturating_add(machines);
                pool.causes.extend(difference(if stays { "zones" } else { "name" }, &json!(live.name()), &Value::Null));
            }
            (false, machines) => add(pool, Effect::Delete, machines, 0),
            (true, 0) => add(pool, Effect::None, 0, 0),
            // The other zones make up for it, with new machines.
            (true, machines) => {
                add(pool, Effect::Roll, machines, 0);
                pool.affected = pool.affected.saturating_add(machines);
                pool.causes.extend(difference("zones", &json!(live.name()), &Value::Null));
            }
        }
    }
    for (spec, zones) in by_pool(wanted) {
        let pool = pools.entry(&spec.name).or_default();
        pool.outside_server_group = outside::machines(step, zones);
        if let Some(hold) = hold {
            let sentences = hold.mistakes(step).into_iter().chain(hold.limits(step, &spec.name, zones));
            pool.hold_notes = sentences.map(|sentence| printable(&sentence, MAX_FIELD)).collect();
        }
    }
    pools.into_iter().map(|(name, pool)| v1::Pool { name: printable(name, MAX_FIELD), ..pool }).collect()
}

/// `None` if no machine is made. A roll needs room for its surge.
pub fn demand(step: &Step<'_>, wanted: &[Wanted<'_>]) -> Option<Demand> {
    let (replicas, mut demand, mut makes_any) = (deployment::replicas(step, wanted), Demand::default(), false);
    for zone in wanted {
        let (live, pool, after) = (step.seen.deployment(zone.name()), zone.blueprint.pool, replicas(zone));
        let rolls = after > 0 && !zone.is_in_place() && live.is_some_and(|live| live.class() != zone.class_name);
        let surge = match zone.blueprint.zone.allowance(pool.max_surge, pool.maximum) {
            Allowance::Count(count) => count.into(),
            Allowance::Percent(percent) => (u64::from(after) * u64::from(percent)).div_ceil(100),
        };
        let added = u64::from(after.saturating_sub(live.map_or(0, Deployment::replicas)));
        let machines = added + if rolls { surge.min(after.into()) } else { 0 };
        let cores = pool.node_template.as_ref().and_then(|it| it.capacity.get("cpu")?.as_str().parse::<u32>().ok());
        demand.machines += machines;
        demand.cores = demand.cores.saturating_add(machines.saturating_mul(cores.unwrap_or(0).into()));
        makes_any |= rolls || added > 0;
    }
    makes_any.then_some(demand)
}

/// Whoever plans an edited Worker means to change the Shoot, and gardenlet then changes more than that one field.
pub fn warn_of_edits(step: &mut Step<'_>, wanted: &[Wanted<'_>]) {
    for (pool, zones) in by_pool(wanted).filter(|(pool, _)| pool.node_agent_secret_name.is_some()) {
        let staying = zones.iter().filter(|zone| !zone.is_held).filter_map(|zone| {
            Some((zone, step.seen.deployment(zone.name()).filter(|live| live.class() == zone.class_name)?))
        });
        let is_edit = |it: &Difference| !it.before.is_empty() && !it.field.starts_with("providerConfig");
        let fields = staying.flat_map(|(zone, live)| changed_fields(step, zone, live)).filter(is_edit);
        let fields = Vec::from_iter(BTreeSet::from_iter(fields.map(|it| it.field))).join(", ");
        if !fields.is_empty() {
            step.warn(format!(
                "pool {} rolls if {fields} is changed in the Shoot, since gardenlet then gives it another {AGENT_SECRET}",
                pool.name
            ));
        }
    }
}

fn add(pool: &mut v1::Pool, effect: Effect, before: u32, after: u32) {
    pool.set_effect(effect.max(pool.effect()));
    (pool.machines, pool.machines_after) =
        (pool.machines.saturating_add(before), pool.machines_after.saturating_add(after));
}

fn changed_fields(step: &Step<'_>, zone: &Wanted<'_>, live: Deployment<'_>) -> Vec<Difference> {
    let mut wanted_labels = json!(zone.blueprint.node_labels);
    let (version, minor) = (&mut wanted_labels[VERSION.1], |text: &str| text.parse::<Version>().ok());
    // Whoever edits a Worker by hand leaves the label as it is.
    if let Some(edited) = zone.blueprint.pool.kubernetes_version.filter(|it| minor(text_at(version, "")) != Some(*it)) {
        *version = json!(edited.to_string());
    }
    let class = step.seen.named(Ask::Classes, live.class());
    let in_class = step.quirks.rolling_fields.iter().filter_map(|(field, place)| {
        let [before, after] = [class?, &zone.blueprint.class].map(|it| it.pointer(place).unwrap_or(&Value::Null));
        let (before, after) = &hashed_entries(zone, live, before, after);
        // An older release wrote no labels.
        difference(field, before, after).filter(|it| !place.starts_with("/metadata") || !it.before.is_empty())
    });
    let in_labels = IN_LABELS.iter().filter_map(|(field, label)| {
        difference(field, &live.node_labels()[label], &wanted_labels[label]).filter(|it| !it.before.is_empty())
    });
    // A patch version rolls nothing, though an in-place pool is updated to it.
    let in_labels =
        in_labels.filter(|it| it.field != VERSION.0 || zone.is_in_place() || minor(&it.before) != minor(&it.after));
    let mut causes: Vec<_> = in_class.collect();
    causes.extend(Vec::from_iter(in_labels.filter(|new| causes.iter().all(|old| old.field != new.field))));
    causes
}

fn causes(step: &Step<'_>, zone: &Wanted<'_>, live: Deployment<'_>) -> Vec<Difference> {
    let (pool, mut causes) = (zone.blueprint.pool, changed_fields(step, zone, live));
    // gardenlet derives that name from the other fields, so it is news only if none of them is.
    if causes.iter().any(|cause| cause.field != AGENT_SECRET) {
        causes.retain(|cause| cause.field != AGENT_SECRET);
        return causes;
    }
    for kind in ["certificateAuthorities", "serviceAccountKey"] {
        let rotation = &step.cluster().shoot()["status"]["credentials"]["rotation"][kind];
        if text_at(rotation, "/phase").starts_with("Prepar") {
            causes.extend(difference(
                &format!("the Shoot's rotation of {kind}"),
                &Value::Null,
                &rotation["lastInitiationTime"],
            ));
        }
    }
    if causes.is_empty() {
        causes.extend(match &pool.node_agent_secret_name {
            Some(name) => difference(AGENT_SECRET, &json!("(another)"), &json!(name)),
            None => difference(
                "an input of the pool hash that no machine object shows",
                &json!(live.class()),
                &json!("(another)"),
            ),
        });
    }
    causes
}

/// A class's map mixes entries that enter the hash with the nodes' labels, which do not. Their keys may be respelled.
fn hashed_entries(zone: &Wanted<'_>, live: Deployment<'_>, before: &Value, after: &Value) -> (Value, Value) {
    let bare = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let was_label =
        |key: &str| live.node_labels().as_object().is_some_and(|it| it.keys().any(|it| bare(it) == bare(key)));
    let is_hashed = |key: &str, value: &Value| {
        zone.blueprint.hashed.iter().any(|entry| bare(entry) == bare(key) + &bare(text_at(value, "")))
    };
    let counts = |key: &str| after.get(key).map_or(!was_label(key), |value| is_hashed(key, value));
    let cut = |map: &Value| match map.as_object() {
        Some(entries) => Value::from_iter(entries.clone().into_iter().filter(|(key, _)| counts(key))),
        None => map.clone(),
    };
    (cut(before), cut(after))
}

/// Of two maps, only the entries that differ are shown.
fn difference(field: &str, before: &Value, after: &Value) -> Option<Difference> {
    let text = |value: &Value, other: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Object(entries) => {
            let own = entries.iter().filter(|(key, value)| other[*key] != **value);
            Vec::from_iter(own.map(|(key, value)| format!("{key}={}", text_at(value, "")))).join(", ")
        }
        value => value.to_string(),
    };
    Difference::between(field, printable(&text(before, after), MAX_FIELD), printable(&text(after, before), MAX_FIELD))
}
