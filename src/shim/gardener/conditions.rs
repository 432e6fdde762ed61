//! Trowel's own entries in `status.conditions`, which it shares with the Go extension's health checks.

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::v1::{Pool, pool::Effect};

use crate::{
    drift::{self, Finding},
    fleet::FAILING,
    kinds::Kind,
    pause,
    seed::{Error, SeedClient},
};

pub const HELD: &str = "RollHeld";
const OUTSIDE: &str = "OutsideServerGroup";
/// How many Machines of one pool a condition names.
const MAX_NAMED: usize = 50;

/// After a reconcile: reports on the pools, and takes back any drift or failure that was reported.
pub async fn settle(seed: &SeedClient, kind: Kind, object: &mut Value, pools: &[Pool]) -> Result<(), Error> {
    update(seed, kind, object, |conditions| set_after_reconcile(conditions, pools)).await
}

/// Whether [`settle`] would write nothing.
pub fn are_settled(object: &Value, pools: &[Pool]) -> bool {
    let before = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
    let mut after = before.clone();
    set_after_reconcile(&mut after, pools);
    after == before
}

fn set_after_reconcile(conditions: &mut Vec<Value>, pools: &[Pool]) {
    conditions.retain(|condition| condition["type"] != drift::CONDITION || condition["status"] == "False");
    set(conditions, FAILING, None);
    set(conditions, HELD, about_holds(pools).as_ref());
    set(conditions, OUTSIDE, about_server_groups(pools).as_ref());
}

/// During a wait: a hold may have been set or lifted, and the roll that follows may take hours.
pub async fn note_holds(seed: &SeedClient, kind: Kind, object: &mut Value, pools: &[Pool]) -> Result<(), Error> {
    let held = about_holds(pools);
    update(seed, kind, object, |conditions| set(conditions, HELD, held.as_ref())).await
}

/// After a failure: notes the time, unless one is noted already. `lastError` has only that of the latest retry.
pub async fn note_failure(seed: &SeedClient, kind: Kind, object: &mut Value) -> Result<(), Error> {
    let message = "No operation has succeeded since this condition was set. See lastError".to_owned();
    let failing = Finding { status: "True", reason: "OperationFailed", message };
    update(seed, kind, object, |conditions| set(conditions, FAILING, Some(&failing))).await
}

pub fn find<'a>(object: &'a Value, r#type: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == r#type)
}

pub fn has(object: &Value, r#type: &str) -> bool {
    find(object, r#type).is_some()
}

/// Whether Trowel writes conditions of this one's type.
pub fn is_ours(condition: &Value) -> bool {
    [HELD, OUTSIDE, FAILING, drift::CONDITION, pause::CONDITION].iter().any(|ours| condition["type"] == *ours)
}

fn about_holds(pools: &[Pool]) -> Option<Finding> {
    let held = pools.iter().filter(|pool| pool.effect() == Effect::Held);
    let held = Vec::from_iter(held.map(|pool| format!("pool {} ({} machine(s))", pool.name, pool.affected)));
    let mut sentences = Vec::new();
    if !held.is_empty() {
        sentences.push(format!("trowel/hold-pools keeps on its old class: {}", held.join(", ")));
    }
    for note in pools.iter().flat_map(|pool| &pool.hold_notes) {
        if !sentences.contains(note) {
            sentences.push(note.clone());
        }
    }
    (!sentences.is_empty()).then(|| Finding { status: "True", reason: "Annotated", message: sentences.join("; ") })
}

fn about_server_groups(pools: &[Pool]) -> Option<Finding> {
    let mut sentences = Vec::new();
    for pool in pools.iter().filter(|pool| !pool.outside_server_group.is_empty()) {
        let machines = &pool.outside_server_group;
        let mut list = machines[..machines.len().min(MAX_NAMED)].join(", ");
        if machines.len() > MAX_NAMED {
            list += &format!(" and {} more", machines.len() - MAX_NAMED);
        }
        sentences.push(format!(
            "the server group of pool {} was lost and made again, and these machines are outside it until they are replaced: {list}",
            pool.name
        ));
    }
    (!sentences.is_empty()).then(|| Finding { status: "True", reason: "GroupWasLost", message: sentences.join("; ") })
}

/// Like [`write`], but reads the object again and retries once if somebody else wrote first.
async fn update(
    seed: &SeedClient,
    kind: Kind,
    object: &mut Value,
    change: impl Fn(&mut Vec<Value>),
) -> Result<(), Error> {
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
pub async fn write(
    seed: &SeedClient,
    kind: Kind,
    object: &mut Value,
    change: impl Fn(&mut Vec<Value>),
) -> Result<(), Error> {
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

/// Sets the condition of this type, or removes it if there is no finding.
pub fn set(conditions: &mut Vec<Value>, r#type: &str, finding: Option<&Finding>) {
    let old = conditions.iter().find(|condition| condition["type"] == r#type).cloned().unwrap_or_default();
    if finding.is_some_and(|new| old["status"] == new.status && old["message"] == *new.message) {
        return;
    }
    conditions.retain(|condition| condition["type"] != r#type);
    if let Some(Finding { status, reason, message }) = finding {
        let now = json!(format!("{:.0}", Timestamp::now()));
        let since = if old["status"] == *status { &old["lastTransitionTime"] } else { &now };
        conditions.push(json!({
            "type": r#type,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": since,
            "lastUpdateTime": now,
        }));
    }
}
