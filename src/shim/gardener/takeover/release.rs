//! Handing one object back to the Go extension. The shim does this, or the command line if the shim is dead.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use trowel_api::{
    FieldFilter::{self, All, Only},
    PENDING_CREATE_PREFIX,
    json::text_at,
};

use super::{
    labels::{OWNED, requesting_a_reconcile},
    marker,
};
use crate::{SeedClient, gardener::conditions, kinds::Kind, seed::Error};

const FIELDS: FieldFilter = Only(&[
    ("metadata", FieldFilter::METADATA),
    ("status", Only(&[("lastOperation", All), ("conditions", All), ("resources", All)])),
]);

/// For how long a create of Trowel's may still be carried out. Until then the Go extension could make a duplicate.
pub fn creates_in_doubt_for(object: &Value, now: Timestamp) -> Duration {
    let time_left = |annotation: &Value| {
        let create: Value = serde_json::from_str(annotation.as_str()?).ok()?;
        let until: Timestamp = text_at(&create, "/until").parse().ok()?;
        Duration::try_from(until.duration_since(now)).ok()
    };
    pending_creates(object).filter_map(|(_, annotation)| time_left(annotation)).max().unwrap_or_default()
}

/// Trowel must have stopped working on the object, since the Go extension may begin the moment that the label goes.
pub async fn release(seed: &SeedClient, object: &Value) -> Result<(), Error> {
    let kind = Kind::of_extension(object);
    // The caller may have only an outline, and the other controllers' conditions must be written back whole.
    let seed = &seed.parsing_only(FIELDS);
    let Some(object) = &seed.get(kind.of(object)).await? else { return Ok(()) };
    let mut version = object["metadata"]["resourceVersion"].clone();
    let status = status_for_go(object);
    if !status.is_empty() {
        let merge = json!({"metadata": {"resourceVersion": version}, "status": status});
        version = seed.patch(kind.of(object), "status", &merge).await?["metadata"]["resourceVersion"].take();
    }
    marker::delete_secret(seed, object).await?;

    let mut merge = requesting_a_reconcile(object);
    merge["metadata"]["resourceVersion"] = version;
    merge["metadata"]["labels"] = json!({OWNED: null});
    for (key, _) in pending_creates(object) {
        merge["metadata"]["annotations"][key] = Value::Null;
    }
    seed.patch_and_forget(kind.of(object), "", &merge).await
}

/// The fields of the status that must change. The Go extension would keep Trowel's entries for ever.
fn status_for_go(object: &Value) -> Map<String, Value> {
    let status = &object["status"];
    let mut changes = Map::new();
    if let Some(all) = status["conditions"].as_array()
        && all.iter().any(conditions::is_ours)
    {
        let others = all.iter().filter(|condition| !conditions::is_ours(condition));
        changes.insert("conditions".to_owned(), others.cloned().collect());
    }
    if marker::is_on(object) {
        changes.insert("resources".to_owned(), json!(marker::other_resources(object)));
    }
    // Processing must always mean that a pass is running, or nobody could tell when the Go extension's begins.
    if status["lastOperation"]["state"] == "Processing" {
        let description = "Trowel has stopped this operation, and the Go extension will repeat it";
        changes.insert("lastOperation".to_owned(), json!({"state": "Aborted", "description": description}));
    }
    changes
}

fn pending_creates(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.filter(|(key, _)| key.starts_with(PENDING_CREATE_PREFIX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trowels_entries_leave_the_status() {
        let others = json!({"name": "other", "resourceRef": {}});
        let object = json!({"status": {
            "conditions": [{"type": "RollHeld"}, {"type": "EveryNodeReady"}, {"type": "Drifted"}, {"type": "OutsideServerGroup"}],
            "resources": [others, {"name": "trowel-owned"}],
            "lastOperation": {"state": "Succeeded"},
        }});
        let changes = json!({"conditions": [{"type": "EveryNodeReady"}], "resources": [others]});
        assert_eq!(Value::Object(status_for_go(&object)), changes);
    }

    #[test]
    fn the_latest_create_in_doubt_counts() {
        let object = json!({"metadata": {"annotations": {
            "trowel/pending-create.a": r#"{"until": "1970-01-01T00:01:00Z"}"#,
            "trowel/pending-create.b": r#"{"until": "1970-01-01T00:03:00Z"}"#,
            "other": r#"{"until": "1970-01-01T00:09:00Z"}"#,
        }}});
        let left = |second| creates_in_doubt_for(&object, Timestamp::from_second(second).unwrap()).as_secs();
        assert_eq!([0, 100, 200].map(left), [180, 80, 0]);
    }
}
