//! A Worker's pools, as gardenlet writes them from a Shoot's workers.

use serde_json::{Map, Value, json};
use trowel_api::{
    json::{FieldError, text_at},
    patch,
};

use super::{Remarks, agent_secret, items, named, workers};
use crate::{
    Cluster,
    machine::{AGENT_SECRET_LABEL, POOL_LABEL},
};

/// The fields that go from the Shoot to the Worker as they are.
const COPIED: [&str; 12] = [
    "name",
    "minimum",
    "maximum",
    "annotations",
    "taints",
    "providerConfig",
    "volume",
    "dataVolumes",
    "kubeletDataVolumeName",
    "zones",
    "priority",
    "updateStrategy",
];
/// Only some releases of gardenlet write these labels. Each comes with the place of its value in a pool.
const OPTIONAL_LABELS: [(&str, &str); 3] = [
    ("worker.gardener.cloud/kubernetes-version", "/kubernetesVersion"),
    ("worker.gardener.cloud/image-name", "/machineImage/name"),
    ("worker.gardener.cloud/image-version", "/machineImage/version"),
];

/// `is_shoot_edited` is `false` if only the CloudProfile is.
pub fn derive(
    live: &Value,
    old: Cluster<'_>,
    new: Cluster<'_>,
    is_shoot_edited: bool,
    remarks: &mut Remarks,
) -> Result<Vec<Value>, FieldError> {
    let live_pools = items(&live["spec"]["pools"]);
    let mut pools = Vec::new();
    for (index, worker) in workers(new.shoot()).iter().enumerate() {
        let before = named(live_pools, &worker["name"]).filter(|before| before.is_object());
        // gardenlet has yet to make the user data of a new pool, so another pool's stands in for it.
        let stand_in = live_pools.first().unwrap_or(&Value::Null);
        let start = json!({"userDataSecretRef": stand_in["userDataSecretRef"], "userData": stand_in["userData"]});
        let mut pool = before.cloned().unwrap_or(start);
        write_fields(&mut pool, worker, new);
        write_labels(&mut pool, named(workers(old.shoot()), &worker["name"]), worker, old, new);
        let mut pool = patch::without_nulls(&pool);

        let change = agent_secret::Change { before, old, after: &pool, new, is_shoot_edited };
        let name = change
            .name(remarks)
            .map_err(|error| FieldError::new(format!("spec.provider.workers[{index}].{}", error.field), error.cause))?;
        if let Some(name) = name {
            pool["labels"][AGENT_SECRET_LABEL] = json!(name);
            pool["nodeAgentSecretName"] = json!(name);
        }
        pools.push(pool);
    }
    Ok(pools)
}

fn write_fields(pool: &mut Value, worker: &Value, cluster: Cluster<'_>) {
    let machine = &worker["machine"];
    let machine_type = named(items(&cluster.profile()["machineTypes"]), &machine["type"]).unwrap_or(&Value::Null);
    if pool["machineType"] != machine["type"] || pool["nodeTemplate"].is_null() {
        let capacity =
            json!({"cpu": machine_type["cpu"], "gpu": machine_type["gpu"], "memory": machine_type["memory"]});
        pool["nodeTemplate"] = json!(machine_type.is_object().then(|| json!({"capacity": capacity})));
    }
    for field in COPIED {
        pool[field] = worker[field].clone();
    }
    for field in ["maxSurge", "maxUnavailable"] {
        pool[field] = worker.get(field).cloned().unwrap_or(json!(0));
    }
    pool["machineType"] = machine["type"].clone();
    pool["machineImage"] = json!({"name": machine["image"]["name"], "version": machine["image"]["version"]});
    pool["architecture"] = machine["architecture"].clone();

    // A pool's own kubelet settings take the place of all of the Shoot's.
    let kubernetes = &cluster.shoot()["spec"]["kubernetes"];
    for (field, source) in [("kubernetesVersion", "version"), ("kubeletConfig", "kubelet")] {
        pool[field] = worker["kubernetes"].get(source).unwrap_or(&kubernetes[source]).clone();
    }
    let mut settings = worker["machineControllerManager"].clone();
    if let Some(timeout) = machine_type["machineControllerManager"].get("machineCreationTimeout")
        && settings.get("machineCreationTimeout").is_none()
    {
        patch::apply(&mut settings, &json!({"machineCreationTimeout": timeout}));
    }
    pool["machineControllerManager"] = settings;

    // The Worker has the autoscaler's thresholds as text.
    let mut options = worker["clusterAutoscaler"].clone();
    for option in options.as_object_mut().into_iter().flat_map(Map::values_mut) {
        if let Some(number) = option.as_f64() {
            *option = json!(number.to_string());
        }
    }
    pool["clusterAutoscaler"] = options;
}

/// A label that gardenlet has written for a reason that is not known here stays.
fn write_labels(pool: &mut Value, old_worker: Option<&Value>, worker: &Value, old: Cluster<'_>, new: Cluster<'_>) {
    let mut labels = pool["labels"].as_object().cloned().unwrap_or_default();
    for key in old_worker.map(|old_worker| labels_of(old_worker, old)).unwrap_or_default().keys() {
        labels.remove(key);
    }
    for (label, pointer) in OPTIONAL_LABELS {
        if let Some(value) = labels.get_mut(label) {
            *value = json!(text_at(pool, pointer));
        }
    }
    labels.extend(labels_of(worker, new));
    pool["labels"] = labels.into();
}

fn labels_of(worker: &Value, cluster: Cluster<'_>) -> Map<String, Value> {
    let has_local_dns = cluster.shoot()["spec"]["systemComponents"]["nodeLocalDNS"]["enabled"] == true;
    let system_components = &worker["systemComponents"];
    let allows_system_components = system_components.is_null() || system_components["allow"] == true;
    let own = patch::pruned(&json!({
        "node.kubernetes.io/role": "node",
        "kubernetes.io/arch": worker["machine"]["architecture"].as_str().unwrap_or("amd64"),
        "networking.gardener.cloud/node-local-dns-enabled": has_local_dns.to_string(),
        "worker.gardener.cloud/system-components": allows_system_components.then_some("true"),
        POOL_LABEL: worker["name"],
        "worker.garden.sapcloud.io/group": worker["name"],
        "worker.gardener.cloud/cri-name": worker["cri"]["name"],
    }));
    let mut labels = worker["labels"].as_object().cloned().unwrap_or_default();
    labels.extend(own.as_object().cloned().unwrap_or_default());
    for runtime in items(&worker["cri"]["containerRuntimes"]) {
        labels.insert(format!("containerruntime.worker.gardener.cloud/{}", text_at(runtime, "/type")), json!("true"));
    }
    labels
}
