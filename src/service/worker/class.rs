//! Writing MachineClasses and their Secrets. Changing either under the same name rolls nothing.

use prost::Message;
use serde_json::{Value, json};
use trowel_api::{patch, v1::Change};
use trowel_gardener::machine;

use super::{
    class_secret::{Contents, MAX_COPIED_BYTES},
    objects::Ask,
    step::{Flow, Step},
    wanted::{REBUILT, Wanted},
};

/// Writes a class and its Secret under each name. If the Secrets are too large for one reply, it writes
/// some, and goes on with `phase` in another call.
pub fn write(step: &mut Step<'_>, phase: &str, classes: &[(&str, &Wanted<'_>)], contents: &Contents<'_>) -> Flow {
    let with_checksum = contents.need_checksums(step, classes.iter().map(|(name, _)| *name));
    let mut new_secrets = Vec::new();
    let mut written_classes = Vec::new();
    let mut changed_secrets = Vec::new();
    let mut bytes = 0;
    let mut left = classes.len();
    for (name, zone) in classes {
        if bytes >= MAX_COPIED_BYTES && !step.call.dry_run {
            break;
        }
        left -= 1;
        written_classes.extend(change(step, name, zone));
        let Some(mut secret) = contents.change(step, name, zone, with_checksum) else { continue };
        // A dry run lists every change in one reply, and none of them is applied.
        if bytes >= MAX_COPIED_BYTES {
            secret.hide_values();
        }
        bytes += secret.encoded_len();
        if step.seen.named(Ask::ClassSecrets, name).is_some() {
            changed_secrets.push(secret);
            continue;
        }
        if zone.is_held {
            let pool = &zone.blueprint.pool.name;
            step.warn(format!(
                "the Secret of the held class {name} is made again, with the present user data of pool {pool}"
            ));
        }
        new_secrets.push(secret);
    }
    // A class never lacks its Secret, and a Secret keeps its credentials until its class names others.
    for changes in [new_secrets, written_classes, changed_secrets] {
        step.change(changes);
    }
    if left == 0 {
        return Ok(());
    }
    step.look_again(phase, &format!("{left} MachineClass(es) are still to be written"))
}

fn change(step: &Step<'_>, name: &str, zone: &Wanted<'_>) -> Option<Change> {
    let reason = format!("pool {} needs it", zone.blueprint.pool.name);
    let Some(live) = step.seen.named(Ask::Classes, name) else {
        return Some(Change::create(&manifest(step, name, zone), &reason));
    };
    let merge = if zone.is_held {
        Some(zone.repair.clone()).filter(|repair| !patch::is_idle(live, repair))
    } else {
        update(live, &manifest(step, name, zone))
    };
    merge.map(|merge| Change::patch(live, "", &merge, &reason))
}

fn manifest(step: &Step<'_>, name: &str, zone: &Wanted<'_>) -> Value {
    let (credentials_namespace, credentials) = step.call.subject.secret();
    let place = json!({"namespace": step.seen.namespace, "name": name});
    let common = json!({
        "apiVersion": machine::API_VERSION,
        "kind": "MachineClass",
        "metadata": place,
        "secretRef": place,
        "credentialsSecretRef": {"namespace": credentials_namespace, "name": credentials},
    });
    let mut class = zone.class();
    patch::apply(&mut class, &common);
    patch::pruned(&class)
}

/// Others' labels and annotations stay; the rest is replaced.
fn update(live: &Value, class: &Value) -> Option<Value> {
    let (labels, annotations) = (&class["metadata"]["labels"], &class["metadata"]["annotations"]);
    let mut updated = live.clone();
    patch::apply(&mut updated, &json!({"metadata": {"annotations": {REBUILT: null}}}));
    patch::apply(&mut updated, &patch::pruned(&json!({"metadata": {"labels": labels, "annotations": annotations}})));
    for field in ["provider", "providerSpec", "nodeTemplate", "secretRef", "credentialsSecretRef"] {
        updated[field] = class[field].clone();
    }
    patch::between(live, &updated)
}
