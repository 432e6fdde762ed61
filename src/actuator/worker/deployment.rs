//! Writing MachineDeployments, and deciding their replicas beside the autoscaler.

use serde_json::{Map, Value, json};
use trowel_api::{
    patch,
    v1::{Change, ChangeRecord},
};
use trowel_gardener::{
    machine::{self, FORCE_DELETION_LABEL, LAST_ROLL_ANNOTATION, MachineDeployment, POOL_LABEL},
    worker::{Autoscaler, MachineSettings, Strategy},
};

use super::{
    context::WorkerContext,
    notes::{self, Notes},
    objects::{LiveDeployment, MachineObjects},
    records,
    wanted::{Kept, Wanted, by_pool},
};

/// Without these notes a restore would roll a pool, or forget what the Worker reports.
const ESSENTIAL_NOTES: [&str; 4] = [notes::KEPT_CLASS, notes::HELD_CLASS, notes::WORKER_HOLD, notes::OUTSIDE_GROUP];
/// These are added only along with another change, so that taking a Worker over writes nothing.
const INCIDENTAL_NOTES: [&str; 2] = [notes::PROJECT, notes::KUBELET];

/// Decides how many machines each deployment is to have.
pub struct Replicas<'a> {
    objects: &'a MachineObjects<'a>,
    is_hibernating: bool,
    /// The autoscaler runs, and has had machines to scale.
    autoscaler_decides: bool,
}

impl<'a> Replicas<'a> {
    pub fn new(cx: &WorkerContext<'a>, wanted: &[Wanted<'_>]) -> Self {
        let is_autoscaled = wanted.iter().any(|zone| zone.blueprint.pool.maximum > zone.blueprint.pool.minimum);
        let is_waking = cx.objects.deployments.iter().all(|live| live.spec.replicas == 0);
        let is_hibernating = cx.cluster().hibernation_enabled();
        Self { objects: cx.objects, is_hibernating, autoscaler_decides: is_autoscaled && !is_waking }
    }

    pub fn of(&self, zone: &Wanted<'_>) -> u32 {
        if self.is_hibernating {
            return 0;
        }
        match self.objects.deployments.named(zone.name()) {
            Some(live) if self.autoscaler_decides => live.spec.replicas.max(zone.minimum()).min(zone.maximum()),
            _ => zone.minimum(),
        }
    }
}

pub fn write(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>]) {
    if cx.cluster().hibernation_enabled() {
        skip_draining(cx, "the Shoot is going into hibernation");
    }
    let replicas = Replicas::new(cx, wanted);
    let mut changes = Vec::new();
    for (_, zones) in by_pool(wanted) {
        let roll = records::of_new_classes(cx, zones);
        for zone in zones {
            match cx.objects.deployments.named(zone.name()) {
                Some(live) if live.metadata.is_deleting() => {}
                Some(live) => {
                    let roll = roll.as_ref().filter(|_| records::gets_new_class(cx, zone));
                    changes.extend(update(cx, zone, live, replicas.of(zone), roll));
                }
                None => changes.push(create(cx, zone, replicas.of(zone))),
            }
        }
    }
    cx.change(changes);

    for zone in wanted.iter().filter(|zone| zone.kept == Some(Kept::OlderHash)) {
        let pool = &zone.blueprint.pool.name;
        cx.warn(format!(
            "pool {pool} keeps the class names of an older pool hash, so that its nodes do not roll until it changes"
        ));
    }
}

/// Whether the live deployment is still as [`write`] would leave it, in what the later stages rely on.
pub fn is_written(cx: &WorkerContext<'_>, wanted: &Wanted<'_>) -> bool {
    let Some(live) = cx.objects.deployments.named(wanted.name()) else { return false };
    if live.metadata.is_deleting() {
        return true;
    }
    let has_replicas_right = live.spec.replicas == 0 || !cx.cluster().hibernation_enabled();
    live.class() == wanted.class_name && has_replicas_right && has_notes_of_the_hold(wanted, live)
}

pub fn create(cx: &WorkerContext<'_>, wanted: &Wanted<'_>, replicas: u32) -> Change {
    let metadata = json!({"namespace": cx.objects.namespace, "name": wanted.name()});
    let bare = json!({"apiVersion": machine::API_VERSION, "kind": "MachineDeployment", "metadata": metadata});
    let reason = format!("pool {} needs it, with {replicas} machine(s)", wanted.pool_name());
    Change::create(&patch::pruned(&shaped(bare, cx, wanted, replicas, true)), &reason)
}

/// Labels every Machine, so that no disruption budget holds up its deletion.
pub fn skip_draining(cx: &mut WorkerContext<'_>, reason: &str) {
    let (key, value) = FORCE_DELETION_LABEL;
    let merge = json!({"metadata": {"labels": {key: value}}});
    let objects = cx.objects;
    let unlabelled =
        objects.machines.iter().filter(|machine| machine.metadata.labels.get(key).is_none_or(|label| label != value));
    cx.change(unlabelled.map(|machine| Change::patch(machine.raw, "", &merge, reason)));
}

/// `roll` is the pool's record, if this deployment gets a new class.
fn update(
    cx: &WorkerContext<'_>,
    wanted: &Wanted<'_>,
    live: &LiveDeployment<'_>,
    replicas: u32,
    roll: Option<&ChangeRecord>,
) -> Option<Change> {
    // Only if something else changes are the incidental notes added.
    patch::between(live.raw, &shaped(live.raw.clone(), cx, wanted, replicas, false))?;
    let mut updated = shaped(live.raw.clone(), cx, wanted, replicas, true);
    let record = roll.and_then(|roll| cx.completed(roll.clone()));
    if let Some(record) = &record {
        // The deployment keeps a copy, since an event lasts only an hour.
        let note = json!({"time": format!("{:.0}", cx.call.now), "record": record});
        updated["metadata"]["annotations"][LAST_ROLL_ANNOTATION] = json!(note.to_string());
    }
    let mut merge = patch::between(live.raw, &updated)?;
    let scales = replicas != live.spec.replicas;
    let keeps_class = live.class() == wanted.class_name;
    let reason = if keeps_class && scales {
        format!("scale from {} to {replicas}", live.spec.replicas)
    } else if keeps_class {
        "its settings have changed; no node is replaced".to_owned()
    } else if wanted.is_in_place() {
        format!("update its nodes in place, to the class {}", wanted.class_name)
    } else {
        format!("replace its nodes, with the class {}", wanted.class_name)
    };
    if !scales {
        return Some(Change { record, ..Change::patch(live.raw, "", &merge, &reason) });
    }
    merge["spec"]["replicas"] = json!(replicas);
    // The autoscaler may have moved the count since we read it.
    Some(Change { record, ..Change::patch(live.raw, "", &merge, &reason).if_unchanged(live.raw) })
}

/// The object with our fields in place. A `null` stands for a field that is left out. `is_changing` says that the
/// object is created or patched in any case.
fn shaped(mut object: Value, cx: &WorkerContext<'_>, wanted: &Wanted<'_>, replicas: u32, is_changing: bool) -> Value {
    let pool = wanted.blueprint.pool;
    let mut annotations = note_annotations(wanted, &object, is_changing);
    // Noting a hold changes no machine, and would show in a plan or a drift check as if it did.
    if cx.call.dry_run {
        annotations.remove(notes::HELD_CLASS);
        annotations.remove(notes::WORKER_HOLD);
    }
    annotations.extend(autoscaler_annotations(&pool.cluster_autoscaler));
    let preserved = wanted.blueprint.zone.share(pool.machine_controller_manager.auto_preserve_failed_machine_max);
    // Go leaves a zero out. One that the object already has stays, so that nothing is written for it.
    let states_replicas = replicas > 0 || object["spec"]["replicas"] == 0;
    let spec = json!({
        "replicas": states_replicas.then_some(replicas),
        "autoPreserveFailedMachineMax": (preserved > 0).then_some(preserved),
        "minReadySeconds": 500,
        "revisionHistoryLimit": 0,
        "selector": {"matchLabels": {"name": wanted.name()}},
        "strategy": strategy(wanted),
        "template": template(cx, wanted, &object["spec"]["template"]),
    });
    let metadata = json!({"labels": {POOL_LABEL: wanted.pool_name()}, "annotations": annotations});
    // These three are replaced as a whole, and not merged.
    let cleared = json!({"selector": null, "strategy": null, "template": null});
    patch::apply(&mut object, &json!({"metadata": metadata, "spec": cleared}));
    patch::apply(&mut object, &json!({"spec": spec}));
    object
}

/// A merge patch of the annotations that hold the deployment's notes.
fn note_annotations(wanted: &Wanted<'_>, deployment: &Value, is_changing: bool) -> Map<String, Value> {
    let has = |key: &str| deployment["metadata"]["annotations"].get(key).is_some();
    let mut annotations = Map::new();
    for key in ESSENTIAL_NOTES {
        annotations.insert(key.to_owned(), json!(wanted.notes.get(key)));
    }
    if wanted.is_under_hold {
        let class = notes::held_class_note(&wanted.class(), &wanted.class_name);
        annotations.insert(notes::HELD_CLASS.to_owned(), json!(class));
    }
    // MCM removes no annotation from a set, so a hold that has ended is overwritten with an empty one.
    if has(notes::WORKER_HOLD) && !wanted.notes.contains_key(notes::WORKER_HOLD) {
        annotations.insert(notes::WORKER_HOLD.to_owned(), json!(""));
    }
    for key in INCIDENTAL_NOTES {
        if is_changing || has(key) {
            annotations.insert(key.to_owned(), json!(wanted.notes.get(key)));
        }
    }
    annotations
}

fn has_notes_of_the_hold(wanted: &Wanted<'_>, live: &MachineDeployment) -> bool {
    let noted = Notes::of(&live.metadata);
    noted.get(notes::WORKER_HOLD) == wanted.notes.get(notes::WORKER_HOLD).map(String::as_str)
        && noted.get(notes::HELD_CLASS).is_some() == wanted.is_under_hold
}

fn strategy(wanted: &Wanted<'_>) -> Value {
    let pool = wanted.blueprint.pool;
    let zone = wanted.blueprint.zone;
    let mut limits = json!({
        "maxSurge": zone.allowance(pool.max_surge, pool.maximum),
        "maxUnavailable": zone.allowance(pool.max_unavailable, pool.minimum),
    });
    limits["orchestrationType"] = match wanted.blueprint.strategy {
        Strategy::Rolling => return json!({"type": "RollingUpdate", "rollingUpdate": limits}),
        Strategy::AutoInPlace => json!("Auto"),
        Strategy::ManualInPlace => json!("Manual"),
    };
    json!({"type": "InPlaceUpdate", "inPlaceUpdate": limits})
}

/// MCM rolls the nodes on any change to the template's labels, annotations or class, but not to the
/// rest. So while the class's name stays, those stay exactly as they are.
fn template(cx: &WorkerContext<'_>, wanted: &Wanted<'_>, live: &Value) -> Value {
    let pool = wanted.blueprint.pool;
    let running = wanted.template.unwrap_or(&Value::Null);
    let mut labels = running["metadata"]["labels"].clone();
    let mut annotations = &running["metadata"]["annotations"];
    if wanted.template.is_none() {
        labels = json!({"worker.gardener.cloud/name": wanted.is_in_place().then_some(&cx.call.subject.metadata.name)});
        annotations = &live["metadata"]["annotations"];
    }
    patch::apply(&mut labels, &json!({"name": wanted.name(), "machine-template-hash": null}));
    // The nodes' labels say which versions they run, and those are still the old ones.
    if wanted.is_held {
        return json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": running["spec"]});
    }

    let mut spec = machine_settings(&pool.machine_controller_manager);
    spec["class"] =
        json!({"kind": "MachineClass", "name": wanted.class_name, "apiGroup": running["spec"]["class"]["apiGroup"]});
    spec["nodeTemplate"] = json!({
        "metadata": {"labels": wanted.blueprint.node_labels, "annotations": pool.annotations},
        "spec": {"taints": pool.taints},
    });
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
}

fn machine_settings(settings: &MachineSettings) -> Value {
    json!({
        "drainTimeout": settings.machine_drain_timeout,
        "healthTimeout": settings.machine_health_timeout,
        "creationTimeout": settings.machine_creation_timeout,
        "inPlaceUpdateTimeout": settings.in_place_update_timeout,
        "machinePreserveTimeout": settings.machine_preserve_timeout,
        "disableHealthTimeout": settings.disable_health_timeout,
        "maxEvictRetries": settings.max_evict_retries,
        "nodeConditions": Some(settings.node_conditions.join(",")).filter(|list| !list.is_empty()),
    })
}

fn autoscaler_annotations(options: &Autoscaler) -> Map<String, Value> {
    let threshold = |text: &Option<String>| json!(text.as_ref().filter(|text| !text.is_empty()));
    let annotations = [
        ("scale-down-utilization-threshold", threshold(&options.scale_down_utilization_threshold)),
        ("scale-down-gpu-utilization-threshold", threshold(&options.scale_down_gpu_utilization_threshold)),
        ("scale-down-unneeded-time", json!(options.scale_down_unneeded_time)),
        ("scale-down-unready-time", json!(options.scale_down_unready_time)),
        ("max-node-provision-time", json!(options.max_node_provision_time)),
    ];
    Map::from_iter(annotations.map(|(key, value)| (format!("autoscaler.gardener.cloud/{key}"), value)))
}
