//! Trowel's own entries in `status.conditions`, which it shares with the Go extension's health checks.

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    Operation, json,
    plan::Plan,
    step::Step,
    v1::{Pool, pool::Effect},
};
use trowel_gardener::{Cluster, Extension};

use super::{Duty, Shim};
use crate::{
    attempt::Trouble,
    drift::{self, Finding},
    queue::Key,
    seed::{CLUSTER, Error, Kind, Seed},
    view::Live,
};

const HELD: &str = "RollHeld";

/// After a reconcile: says which pools are held, and takes back any drift that was reported.
pub async fn settle(seed: &Seed, kind: Kind, object: &mut Value, pools: &[Pool]) -> Result<(), Error> {
    let held = pools.iter().filter(|pool| pool.effect() == Effect::Held);
    let held = Vec::from_iter(held.map(|pool| format!("pool {} ({} machine(s))", pool.name, pool.affected)));
    let message = format!("trowel/hold-pools keeps on its old class: {}", held.join(", "));
    let finding = (!held.is_empty()).then_some(Finding { status: "True", reason: "Annotated", message });
    update(seed, kind, object, |conditions| {
        conditions.retain(|it| it["type"] != drift::CONDITION || it["status"] == "False");
        set(conditions, HELD, finding.as_ref());
    })
    .await
}

pub async fn check_drift(shim: &Shim, duty: &Duty, (namespace, name): &Key) -> Result<Option<Finding>, Trouble> {
    let kind = Kind::from(duty.actuator);
    let (object, cluster) =
        tokio::try_join!(shim.seed.get(kind.at(namespace, name)), shim.seed.get(CLUSTER.at("", namespace)))?;
    let Some((mut object, cluster)) = object.zip(cluster) else { return Ok(None) };
    let subject: Extension = json::decode("", &object)?;
    // A spec that is yet to be reconciled is no drift.
    let is_at_rest = !subject.has_work()
        && !subject.is_migrated()
        && object["status"]["observedGeneration"] == object["metadata"]["generation"];
    if !is_at_rest || !shim.handles(duty, &subject) || Cluster(&cluster).shoot_failed() {
        return Ok(None);
    }
    let live = Live::new(&shim.seed, object.clone(), &cluster, Operation::Reconcile)?;
    let finding = Finding::of(
        &Plan::of(Step::new(duty.actuator, Operation::Reconcile, Some(&cluster)), &shim.service, &live).await,
    );
    // Anything that has happened to the object meanwhile makes the finding stale.
    match write(&shim.seed, kind, &mut object, |conditions| set(conditions, drift::CONDITION, Some(&finding))).await {
        Err(error) if error.is_conflict() => Ok(None),
        written => Ok(written.map(|()| Some(finding))?),
    }
}

async fn update(seed: &Seed, kind: Kind, object: &mut Value, change: impl Fn(&mut Vec<Value>)) -> Result<(), Error> {
    match write(seed, kind, object, &change).await {
        Err(error) if error.is_taken() => {
            let live =
                seed.get(kind.of(object)).await?.filter(|live| live["metadata"]["uid"] == object["metadata"]["uid"]);
            write(seed, kind, &mut live.ok_or(error)?, change).await
        }
        written => written,
    }
}

/// A patch replaces the whole list, so it is conditional on the list that was read.
async fn write(seed: &Seed, kind: Kind, object: &mut Value, change: impl Fn(&mut Vec<Value>)) -> Result<(), Error> {
    let before = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
    let mut after = before.clone();
    change(&mut after);
    if after != before {
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        *object = seed
            .patch_same(kind, object, "status", &json!({"metadata": metadata, "status": {"conditions": after}}))
            .await?;
    }
    Ok(())
}

fn set(conditions: &mut Vec<Value>, r#type: &str, finding: Option<&Finding>) {
    let old = conditions.iter().find(|it| it["type"] == r#type).cloned().unwrap_or_default();
    if finding.is_some_and(|new| old["status"] == new.status && old["message"] == *new.message) {
        return;
    }
    conditions.retain(|it| it["type"] != r#type);
    conditions.extend(finding.map(|Finding { status, reason, message }| {
        let now = json!(format!("{:.0}", Timestamp::now()));
        let since = if old["status"] == *status { &old["lastTransitionTime"] } else { &now };
        json!({"type": r#type, "status": status, "reason": reason, "message": message, "lastTransitionTime": since, "lastUpdateTime": now})
    }));
}
