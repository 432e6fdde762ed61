//! Writing MachineDeployments, and deciding their replicas beside the autoscaler.

use serde_json::{Map, Value, json};
use trowel_api::{is_deleting, patch, v1::Change};
use trowel_gardener::{
    machine::{self, FORCE_DELETION_LABEL},
    worker::{Autoscaler, MachineSettings, Strategy},
};

use super::{
    notes,
    objects::{Ask, Deployment, POOL_LABEL},
    step::Step,
    wanted::{Kept, Wanted},
};

pub fn write(step: &mut Step<'_>, wanted: &[Wanted<'_>]) {
    if step.cluster().hibernation_enabled() {
        skip_draining(step, "the Shoot is going into hibernation");
    }
    let replicas = replicas(step, wanted);
    let change = |wanted: &Wanted<'_>| {
        let (live, replicas) = (step.seen.deployment(wanted.name()), replicas(wanted));
        match live {
            Some(live) if is_deleting(live.0) => None,
            Some(live) => update(step, wanted, live, replicas),
            None => Some(create(step, wanted, replicas)),
        }
    };
    let changes: Vec<_> = wanted.iter().filter_map(change).collect();
    step.change(changes);

    for zone in wanted.iter().filter(|zone| zone.kept == Some(Kept::OlderHash)) {
        let pool = &zone.blueprint.pool.name;
        step.warn(format!(
            "pool {pool} keeps the class names of an older pool hash, so that its nodes do not roll until it changes"
        ));
    }
}

/// How many machines each of them is to have.
pub fn replicas<'a>(step: &Step<'a>, wanted: &[Wanted<'_>]) -> impl Fn(&Wanted<'_>) -> u32 + use<'a> {
    let (seen, hibernating) = (step.seen, step.cluster().hibernation_enabled());
    let autoscaled = wanted.iter().any(|it| it.blueprint.pool.maximum > it.blueprint.pool.minimum);
    let waking = seen.deployments().iter().all(|live| live.replicas() == 0);
    move |zone| match seen.deployment(zone.name()) {
        _ if hibernating => 0,
        // Within its bounds the count is the autoscaler's.
        Some(live) if autoscaled && !waking => live.replicas().max(zone.minimum()).min(zone.maximum()),
        _ => zone.minimum(),
    }
}

/// Whether the live one is still as [`write`] would leave it, in what the later phases rely on.
pub fn is_written(step: &Step<'_>, wanted: &Wanted<'_>) -> bool {
    step.seen.deployment(wanted.name()).is_some_and(|live| {
        let has_replicas_right = live.replicas() == 0 || !step.cluster().hibernation_enabled();
        is_deleting(live.0)
            || (live.class() == wanted.class_name && has_replicas_right && notes::records_the_hold(wanted, live))
    })
}

pub fn create(step: &Step<'_>, wanted: &Wanted<'_>, replicas: u32) -> Change {
    let metadata = json!({"namespace": step.seen.namespace, "name": wanted.name()});
    let bare = json!({"apiVersion": machine::API_VERSION, "kind": "MachineDeployment", "metadata": metadata});
    let reason = format!("pool {} needs it, with {replicas} machine(s)", wanted.pool_name());
    Change::create(&patch::pruned(&shaped(bare, step, wanted, replicas, true)), &reason)
}

/// Labels every Machine, so that no disruption budget holds up its deletion.
pub fn skip_draining(step: &mut Step<'_>, reason: &str) {
    let (key, value) = FORCE_DELETION_LABEL;
    let unlabelled =
        step.seen.find(Ask::Machines).into_iter().filter(|machine| machine["metadata"]["labels"][key] != value);
    step.change(
        unlabelled.map(|machine| Change::patch(machine, "", &json!({"metadata": {"labels": {key: value}}}), reason)),
    );
}

fn update(step: &Step<'_>, wanted: &Wanted<'_>, live: Deployment<'_>, replicas: u32) -> Option<Change> {
    let merge = |is_changing| patch::between(live.0, &shaped(live.0.clone(), step, wanted, replicas, is_changing));
    let mut merge = merge(false).and_then(|_| merge(true))?;
    let scales = replicas != live.replicas();
    let reason = match wanted.is_in_place() {
        _ if live.class() == wanted.class_name && scales => format!("scale from {} to {replicas}", live.replicas()),
        _ if live.class() == wanted.class_name => "its settings have changed; no node is replaced".to_owned(),
        true => format!("update its nodes in place, to the class {}", wanted.class_name),
        false => format!("replace its nodes, with the class {}", wanted.class_name),
    };
    if !scales {
        return Some(Change::patch(live.0, "", &merge, &reason));
    }
    merge["spec"]["replicas"] = json!(replicas);
    // The autoscaler may have moved the count since we read it.
    Some(Change::patch(live.0, "", &merge, &reason).if_unchanged(live.0))
}

/// The object with our fields in place. A `null` stands for one that is left out. For `is_changing`, see
/// [`notes::annotations`].
fn shaped(mut object: Value, step: &Step<'_>, wanted: &Wanted<'_>, replicas: u32, is_changing: bool) -> Value {
    let (pool, zone) = (wanted.blueprint.pool, wanted.blueprint.zone);
    let mut annotations = notes::annotations(wanted, &object, is_changing);
    // Noting a hold changes no machine, and would show in a plan or a drift check as if it did.
    if step.call.dry_run {
        annotations.remove(notes::HELD_CLASS);
        annotations.remove(notes::WORKER_HOLD);
    }
    annotations.extend(autoscaler_annotations(&pool.cluster_autoscaler));
    let template = template(step, wanted, &object["spec"]["template"]);
    let preserved = zone.share(pool.machine_controller_manager.auto_preserve_failed_machine_max);
    let spec = json!({
        // As in Go, where a zero is left out.
        "replicas": Some(replicas).filter(|count| *count > 0 || object["spec"]["replicas"] == 0),
        "autoPreserveFailedMachineMax": Some(preserved).filter(|count| *count > 0),
        "minReadySeconds": 500,
        "revisionHistoryLimit": 0,
        "selector": {"matchLabels": {"name": wanted.name()}},
        "strategy": strategy(wanted),
        "template": template,
    });
    let metadata = json!({"labels": {POOL_LABEL: wanted.pool_name()}, "annotations": annotations});
    patch::apply(
        &mut object,
        &json!({"metadata": metadata, "spec": {"selector": null, "strategy": null, "template": null}}),
    );
    patch::apply(&mut object, &json!({"spec": spec}));
    object
}

fn strategy(wanted: &Wanted<'_>) -> Value {
    let (pool, zone) = (wanted.blueprint.pool, wanted.blueprint.zone);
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
fn template(step: &Step<'_>, wanted: &Wanted<'_>, live: &Value) -> Value {
    let pool = wanted.blueprint.pool;
    let running = wanted.template.unwrap_or(&Value::Null);
    let (mut labels, annotations) = match wanted.template {
        Some(running) => (running["metadata"]["labels"].clone(), &running["metadata"]["annotations"]),
        None => (
            json!({"worker.gardener.cloud/name": wanted.is_in_place().then_some(&step.call.subject.metadata.name)}),
            &live["metadata"]["annotations"],
        ),
    };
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
