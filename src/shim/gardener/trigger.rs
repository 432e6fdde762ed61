//! Which watch events start work. Most are the echo of our own writes, and must not.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use trowel_api::{
    FieldFilter::{self, All, Only},
    PENDING_CREATE_PREFIX,
    json::{self, FieldError},
    patch,
};
use trowel_gardener::{Extension, OPERATION_ANNOTATION, OperationType, Requested, State, TIMESTAMP_ANNOTATION};

use super::rules;
use crate::{queue::Rank, watch::Interest};

/// The fields of an object that decide whether it needs a run, and how its cluster is doing.
#[derive(Clone, Debug)]
pub struct Triggers;

impl Interest for Triggers {
    const FIELDS: FieldFilter = Only(&[
        ("metadata", FieldFilter::METADATA),
        ("spec", Only(&[("type", All), ("class", All), ("pools", Only(&[("updateStrategy", All)]))])),
        (
            "status",
            Only(&[
                ("observedGeneration", All),
                ("lastOperation", All),
                ("lastError", All),
                ("resources", All),
                ("conditions", All),
                ("machineDeploymentsLastUpdateTime", All),
            ]),
        ),
    ]);
}

impl Triggers {
    /// Decodes what the filter has kept. The fields that no rule reads are left empty, so a mistake in
    /// one of them cannot hide the object.
    pub fn decode(outline: &Value) -> Result<Extension, FieldError> {
        let mut outline = outline.clone();
        patch::apply(&mut outline, &json!({"spec": {"region": "", "secretRef": {}}}));
        json::decode("", &outline)
    }
}

/// The parts of an object that others change to ask for something. The status is not among them.
#[derive(Debug)]
pub struct Seen {
    requested: Option<Requested>,
    generation: i64,
    timestamp: Option<String>,
    /// Covers the UID, whether it is being deleted, and the annotations that Trowel does not write.
    others_hash: u64,
    pub follows_machines: bool,
}

impl Seen {
    pub fn of(object: &Extension) -> Self {
        let mut hasher = DefaultHasher::new();
        (&object.metadata.uid, object.is_deleting()).hash(&mut hasher);
        for (key, value) in &object.metadata.annotations {
            if key != OPERATION_ANNOTATION && !key.starts_with(PENDING_CREATE_PREFIX) {
                (key, value).hash(&mut hasher);
            }
        }
        Self {
            requested: object.requested(),
            generation: object.metadata.generation,
            timestamp: object.metadata.annotations.get(TIMESTAMP_ANNOTATION).cloned(),
            others_hash: hasher.finish(),
            follows_machines: follows_machines(object),
        }
    }
}

/// A reconcile of an unchanged, healthy object is periodic: gardenlet asks for one in each maintenance window.
pub fn rank(object: &Extension) -> Rank {
    let is_periodic = object.next_operation() == Some(OperationType::Reconcile)
        && object.last_state() == Some(State::Succeeded)
        && object.status.observed_generation == object.metadata.generation;
    Rank { tenant: tenant(&object.metadata.namespace), is_periodic }
}

/// Whether the object has a periodic request that is yet to be taken up.
pub fn has_periodic_request(object: &Extension) -> bool {
    object.requested() == Some(Requested::Reconcile) && rank(object).is_periodic
}

/// gardenlet sets a new timestamp with each request. Somebody who annotates by hand does not.
pub fn has_new_timestamp(before: &Seen, object: &Extension) -> bool {
    object.metadata.annotations.get(TIMESTAMP_ANNOTATION).is_some_and(|now| before.timestamp.as_ref() != Some(now))
}

/// The project in `shoot--<project>--<name>`. A project's name has no two dashes in a row.
pub fn tenant(namespace: &str) -> String {
    namespace.split("--").nth(1).unwrap_or(namespace).to_owned()
}

/// Some things go on after the reconcile, and must be recorded: a manual in-place update, and changes to the kinds
/// that the policy says this type follows.
pub fn follows_machines(object: &Extension) -> bool {
    let mut pools = object.spec.pools.as_array().into_iter().flatten();
    pools.any(|pool| pool["updateStrategy"] == "ManualInPlaceUpdate") || !rules::followed_kinds(object).is_empty()
}

/// Whether the change should start a run. `before` is `None` for an object that is new to this process.
pub fn fires(before: Option<&Seen>, object: &Extension, ignore_operation_annotation: bool) -> bool {
    let now = Seen::of(object);
    let spec_changed = before.is_none_or(|before| before.generation != now.generation);
    let asked = before.is_none_or(|before| {
        // Removing the annotation is our own doing, unless it was one that held us back.
        let annotated = now.requested.is_some() || before.requested == Some(Requested::WaitForState);
        before.others_hash != now.others_hash || (annotated && before.requested != now.requested)
    });
    (object.has_work() && (asked || spec_changed)) || (ignore_operation_annotation && spec_changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(patches: &[&Value]) -> Extension {
        let mut object = json!({
            "metadata": {"name": "a", "namespace": "b", "generation": 1},
            "spec": {"type": "t", "region": "r", "secretRef": {}},
            "status": {"lastOperation": {"type": "Reconcile", "state": "Succeeded"}},
        });
        for patch in patches {
            trowel_api::patch::apply(&mut object, patch);
        }
        Triggers::FIELDS.retain(&mut object);
        Triggers::decode(&object).unwrap()
    }

    fn update(before: &[&Value], after: &[&Value]) -> bool {
        fires(Some(&Seen::of(&object(before))), &object(after), false)
    }

    fn annotated(key: &str, value: &str) -> Value {
        json!({"metadata": {"annotations": {key: value}}})
    }

    fn in_state(state: &str) -> Value {
        json!({"status": {"lastOperation": {"state": state}}})
    }

    #[test]
    fn at_start_up_only_unfinished_objects_run() {
        let deleting = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        for patch in [deleting, in_state("Error"), json!({"status": null}), annotated(OPERATION_ANNOTATION, "migrate")]
        {
            assert!(fires(None, &object(&[&patch]), false), "{patch}");
        }
        assert!(!fires(None, &object(&[]), false));
        assert!(fires(None, &object(&[]), true));
    }

    #[test]
    fn a_changed_spec_starts_nothing_but_replaces_a_pending_retry() {
        let changed = json!({"metadata": {"generation": 2}});
        let failed = in_state("Error");
        assert!(!update(&[], &[&changed]));
        assert!(update(&[&failed], &[&failed, &changed]));
        assert!(fires(Some(&Seen::of(&object(&[]))), &object(&[&changed]), true));
    }

    #[test]
    fn only_a_reconcile_of_what_has_been_observed_is_periodic() {
        let known = json!({"metadata": {"namespace": "shoot--dev--a"}, "status": {"observedGeneration": 1}});
        let ranked = |patch: Value| rank(&object(&[&known, &patch]));
        let Rank { tenant, is_periodic } = ranked(annotated(OPERATION_ANNOTATION, "reconcile"));
        assert_eq!((tenant.as_str(), is_periodic), ("dev", true));
        let deleting = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        let changed = json!({"metadata": {"generation": 2}});
        for patch in [deleting, changed, in_state("Error"), annotated(OPERATION_ANNOTATION, "migrate")] {
            assert!(!ranked(patch.clone()).is_periodic, "{patch}");
        }
    }

    #[test]
    fn our_own_writes_wake_nothing() {
        let [reconcile, restore] = ["reconcile", "restore"].map(|value| annotated(OPERATION_ANNOTATION, value));
        let processing = in_state("Processing");
        let failed = in_state("Error");
        assert!(update(&[], &[&reconcile]));
        assert!(!update(&[&reconcile, &processing], &[&processing]));
        assert!(!update(&[&processing], &[&processing, &annotated(&format!("{PENDING_CREATE_PREFIX}1"), "{}")]));
        assert!(!update(&[&restore, &processing], &[&restore, &failed]));
    }

    #[test]
    fn a_new_timestamp_repeats_a_request_but_is_none_by_itself() {
        let restore = annotated(OPERATION_ANNOTATION, "restore");
        let stamp = annotated(TIMESTAMP_ANNOTATION, "later");
        assert!(update(&[&restore], &[&restore, &stamp]));
        // gardenlet stamps an object just before it deletes it.
        assert!(!update(&[], &[&stamp]));
    }
}
