//! Writing MachineClasses and their Secrets. Changing either under the same name rolls nothing.

use prost::Message;
use serde_json::{Value, json};
use trowel_api::{patch, v1::Change};
use trowel_gardener::machine;

use super::{
    class_secret::{Contents, MAX_COPIED_BYTES},
    context::WorkerContext,
    flow::Flow,
    phase::Phase,
    wanted::{REBUILT, Wanted},
};

/// Writes a class and its Secret under each name. If the Secrets are too large for one reply, it writes
/// some, and goes on with `phase` in another call.
pub fn write(
    cx: &mut WorkerContext<'_>,
    phase: Phase<'_>,
    classes: &[(&str, &Wanted<'_>)],
    contents: &Contents<'_>,
) -> Flow {
    let with_checksum = contents.need_checksums(cx, classes.iter().map(|(name, _)| *name));
    let mut new_secrets = Vec::new();
    let mut written_classes = Vec::new();
    let mut changed_secrets = Vec::new();
    let mut bytes = 0;
    let mut left = classes.len();
    for (name, zone) in classes {
        if bytes >= MAX_COPIED_BYTES && !cx.call.dry_run {
            break;
        }
        left -= 1;
        written_classes.extend(change(cx, name, zone));
        let Some(mut secret) = contents.change(cx, name, zone, with_checksum) else { continue };
        // A dry run lists every change in one reply, and none of them is applied.
        if bytes >= MAX_COPIED_BYTES {
            secret.hide_values();
        }
        bytes += secret.encoded_len();
        if cx.objects.secret_object(name).is_some() {
            changed_secrets.push(secret);
            continue;
        }
        if zone.is_held {
            let pool = &zone.blueprint.pool.name;
            cx.warn(format!(
                "the Secret of the held class {name} is made again, with the present user data of pool {pool}"
            ));
        }
        new_secrets.push(secret);
    }
    // A class never lacks its Secret, and a Secret keeps its credentials until its class names others.
    for changes in [new_secrets, written_classes, changed_secrets] {
        cx.change(changes);
    }
    if left == 0 {
        return Ok(());
    }
    cx.look_again(phase, &format!("{left} MachineClass(es) are still to be written"))
}

fn change(cx: &WorkerContext<'_>, name: &str, zone: &Wanted<'_>) -> Option<Change> {
    let reason = format!("pool {} needs it", zone.blueprint.pool.name);
    let Some(live) = cx.objects.classes.named(name) else {
        return Some(Change::create(&manifest(cx, name, zone), &reason));
    };
    if !zone.is_held {
        let merge = update(live.raw, &manifest(cx, name, zone))?;
        return Some(Change::patch(live.raw, "", &merge, &reason));
    }
    if patch::is_idle(live.raw, &zone.repair) {
        return None;
    }
    Some(Change::patch(live.raw, "", &zone.repair, &reason))
}

fn manifest(cx: &WorkerContext<'_>, name: &str, zone: &Wanted<'_>) -> Value {
    let (credentials_namespace, credentials) = cx.call.subject.secret();
    let place = json!({"namespace": cx.objects.namespace, "name": name});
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
    let labels = &class["metadata"]["labels"];
    let annotations = &class["metadata"]["annotations"];
    let mut updated = live.clone();
    patch::apply(&mut updated, &json!({"metadata": {"annotations": {REBUILT: null}}}));
    patch::apply(&mut updated, &patch::pruned(&json!({"metadata": {"labels": labels, "annotations": annotations}})));
    for field in ["provider", "providerSpec", "nodeTemplate", "secretRef", "credentialsSecretRef"] {
        updated[field] = class[field].clone();
    }
    patch::between(live, &updated)
}
