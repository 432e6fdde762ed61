//! What gardenlet does to a Shoot's status when an annotation asks it to rotate credentials or to roll pools.

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    json::{FieldError, text_at},
    patch,
};

use super::{Remarks, items, named, workers};
use crate::OPERATION_ANNOTATION;

pub const NEW_SSH_KEY: &str =
    "gardenlet makes a new SSH key, so what holds the public key in the cloud is replaced too; no node rolls for that";
/// It holds the same operations, which then wait for the maintenance window.
const MAINTENANCE_ANNOTATION: &str = "maintenance.gardener.cloud/operation";
const AUTHORITIES: &str = "certificateAuthorities";
const SERVICE_ACCOUNT_KEY: &str = "serviceAccountKey";
const WITHOUT_ROLLOUT: &str = "-without-workers-rollout";
/// These leave every node as it is. What `maintain` does is judged with the maintenance.
const HARMLESS: [&str; 11] = [
    "reconcile",
    "retry",
    "maintain",
    "force-in-place-update",
    "rotate-observability-credentials",
    "rotate-etcd-encryption-key",
    "rotate-etcd-encryption-key-start",
    "rotate-etcd-encryption-key-complete",
    "renew-garden-access-secrets",
    "renew-workload-identity-tokens",
    "",
];

pub fn start(shoot: &mut Value, now: Timestamp, remarks: &mut Remarks) -> Result<(), FieldError> {
    for annotation in [OPERATION_ANNOTATION, MAINTENANCE_ANNOTATION] {
        let asked = shoot["metadata"]["annotations"][annotation].as_str().unwrap_or_default().to_owned();
        for operation in asked.split(';').map(str::trim) {
            let started = start_one(shoot, operation, now, remarks);
            started.map_err(|cause| FieldError::new(format!("metadata.annotations.{annotation}"), cause))?;
        }
    }
    // A hibernated Shoot has no nodes that could wait for their turn.
    if shoot["spec"]["hibernation"]["enabled"] == true {
        end_waiting(shoot, |_| true);
    }
    Ok(())
}

fn start_one(shoot: &mut Value, operation: &str, now: Timestamp, remarks: &mut Remarks) -> Result<(), String> {
    let (operation, pools) = operation.split_once('=').unwrap_or((operation, ""));
    let rotation = operation.strip_suffix(WITHOUT_ROLLOUT).unwrap_or(operation);
    let kinds: &[&str] = match rotation {
        "rotate-credentials-start" => &[AUTHORITIES, SERVICE_ACCOUNT_KEY],
        "rotate-ca-start" => &[AUTHORITIES],
        "rotate-serviceaccount-key-start" => &[SERVICE_ACCOUNT_KEY],
        _ => &[],
    };
    for kind in kinds {
        start_rotation(shoot, kind, operation.ends_with(WITHOUT_ROLLOUT), now);
    }
    match rotation {
        "rotate-credentials-start" | "rotate-ssh-keypair" => remarks.notes.push(NEW_SSH_KEY.to_owned()),
        "rollout-workers" => remarks.rollouts.extend(pools_named(shoot, pools)?),
        "rotate-rollout-workers" => {
            let pools = pools_named(shoot, pools)?;
            end_waiting(shoot, |pool| pools.iter().any(|name| name == pool));
        }
        "rotate-credentials-complete" | "rotate-ca-complete" | "rotate-serviceaccount-key-complete" => {}
        _ if !kinds.is_empty() || HARMLESS.contains(&operation) => {}
        _ => remarks.doubt_all(format!("Trowel does not know the operation {operation:?}")),
    }
    Ok(())
}

/// A pool that waits for its turn keeps the time of the rotation before.
fn start_rotation(shoot: &mut Value, kind: &str, pools_wait: bool, now: Timestamp) {
    let before = &shoot["status"]["credentials"]["rotation"][kind]["lastInitiationTime"];
    let waiting = workers(shoot)
        .iter()
        .map(|worker| patch::pruned(&json!({"name": worker["name"], "lastInitiationTime": before})));
    let rotation = json!({
        "phase": if pools_wait { "PreparingWithoutWorkersRollout" } else { "Preparing" },
        "lastInitiationTime": format!("{now:.0}"),
        "pendingWorkersRollouts": pools_wait.then(|| Value::from_iter(waiting)),
    });
    patch::apply(shoot, &json!({"status": {"credentials": {"rotation": {kind: rotation}}}}));
}

fn end_waiting(shoot: &mut Value, is_its_turn: impl Fn(&str) -> bool) {
    for kind in [AUTHORITIES, SERVICE_ACCOUNT_KEY] {
        if let Some(waiting) = shoot.pointer_mut(&format!("/status/credentials/rotation/{kind}/pendingWorkersRollouts"))
        {
            *waiting = items(waiting).iter().filter(|entry| !is_its_turn(text_at(entry, "/name"))).cloned().collect();
        }
    }
}

fn pools_named(shoot: &Value, list: &str) -> Result<Vec<String>, String> {
    if list.trim() == "*" {
        return Ok(workers(shoot).iter().map(|worker| text_at(worker, "/name").to_owned()).collect());
    }
    let check = |name: &str| match named(workers(shoot), &json!(name)) {
        Some(_) => Ok(name.to_owned()),
        None => Err(format!("names the pool {name:?}, which the Shoot does not have")),
    };
    list.split(',').map(str::trim).map(check).collect()
}
