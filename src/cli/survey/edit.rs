//! A manifest, laid over the live object of its name.

use serde_json::{Value, json};
use trowel_api::{LAST_APPLIED, patch};

/// As `kubectl apply` would leave it: what the manifest has dropped since it was last applied goes, and what
/// others have added stays. A manifest with a UID is a copy of the live object, and all that it lacks goes.
pub fn edited(live: Value, manifest: &Value) -> Value {
    let editable = |object: &Value| {
        let metadata =
            json!({"labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"]});
        patch::pruned(&json!({"metadata": metadata, "spec": object["spec"]}))
    };
    let base = if manifest["metadata"]["uid"].is_string() { live.clone() } else { last_applied(&live) };

    let mut edited = live.clone();
    let mut wanted = editable(manifest);
    // The name keeps `metadata` from being empty. Otherwise removing the last annotation would remove all of it.
    wanted["metadata"]["name"] = live["metadata"]["name"].clone();
    patch::apply(&mut edited, &patch::between(&editable(&base), &wanted).unwrap_or(json!({})));
    patch::apply(&mut edited, &wanted);
    if edited["spec"] != live["spec"] {
        edited["metadata"]["generation"] =
            json!(live["metadata"]["generation"].as_u64().unwrap_or(0).saturating_add(1));
    }
    edited
}

/// The manifest as `kubectl apply` last saw it, or `Null`.
pub fn last_applied(live: &Value) -> Value {
    let text = live["metadata"]["annotations"][LAST_APPLIED].as_str();
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_manifest_has_dropped_goes_and_what_it_never_had_stays() {
        let applied = json!({"metadata": {"annotations": {"a": "1"}}, "spec": {"own": 1, "dropped": 1}});
        let annotations = json!({"a": "1", "hold": "*", LAST_APPLIED: applied.to_string()});
        let live = json!({
            "metadata": {"name": "n", "uid": "u", "annotations": annotations},
            "spec": {"own": 1, "dropped": 1, "filled": 1}, "status": {"x": 1},
        });
        let manifest = json!({"metadata": {"name": "n", "annotations": {"b": "1"}}, "spec": {"own": 2}});
        let after = edited(live.clone(), &manifest);
        assert_eq!((&after["spec"], &after["status"]), (&json!({"own": 2, "filled": 1}), &live["status"]));
        assert_eq!(
            ["a", "b", "hold"].map(|key| after["metadata"]["annotations"][key].is_string()),
            [false, true, true]
        );

        let copy = json!({"metadata": {"name": "n", "uid": "u"}, "spec": {"own": 1}});
        let after = edited(live, &copy);
        assert_eq!(
            after,
            json!({"metadata": {"name": "n", "uid": "u", "generation": 1}, "spec": copy["spec"], "status": {"x": 1}})
        );
    }
}
