use jiff::SignedDuration;
use serde_json::json;
use trowel_api::patch;

use super::*;

const THEN: &str = "2026-01-01T00:00:00Z";

fn object(more: Value) -> Value {
    let mut object = json!({
        "metadata": {"namespace": "a", "name": "a", "creationTimestamp": THEN, "labels": {"trowel/owned": "true"}},
        "spec": {"type": "openstack"},
    });
    patch::apply(&mut object, &more);
    object
}

fn last(r#type: &str, state: &str) -> Value {
    json!({"lastOperation": {"type": r#type, "state": state, "lastUpdateTime": THEN}})
}

fn states(fleet: &Fleet, pauses: &Reasons, minutes: i64) -> Vec<State> {
    let now = THEN.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes);
    fleet.statuses(pauses, now).flat_map(|status| status.findings).map(|finding| finding.state).collect()
}

fn fleet_of(source: Source, more: Value) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.note(source, &object(more), &Reports::default());
    fleet
}

#[test]
fn an_object_is_stuck_once_it_has_waited_longer_than_is_usual_for_that_wait() {
    let asked = |operation| json!({"annotations": {"gardener.cloud/operation": operation, "gardener.cloud/timestamp": "2026-01-01T00:01:00Z"}});
    let done = last("Reconcile", "Succeeded");
    for (more, stuck_after) in [
        (json!({}), Some(5)),
        (json!({"status": last("Reconcile", "Processing")}), Some(30)),
        (json!({"metadata": asked("reconcile"), "status": done}), Some(6)),
        (json!({"metadata": {"deletionTimestamp": THEN}, "status": done}), Some(5)),
        (json!({"status": done}), None),
        (json!({"metadata": asked("wait-for-state")}), None),
        (json!({"metadata": {"deletionTimestamp": THEN}, "status": last("Migrate", "Succeeded")}), None),
    ] {
        let fleet = fleet_of(Source::Infrastructure, more.clone());
        let first = (0..100).find(|minutes| states(&fleet, &Reasons::new(), *minutes) == [State::Stuck]);
        assert_eq!(first, stuck_after, "{more}");
        assert_eq!(states(&fleet, &[("a".to_owned(), "why".to_owned())].into(), 100), [State::Paused], "{more}");
    }
}

#[test]
fn a_kubermatic_deletion_that_waits_for_its_nodes_is_not_failing() {
    let status = json!({"conditions": {"CloudControllerReconciledSuccessfully": {"status": "False"}}});
    for (finalizer, expected) in [("kubermatic.k8c.io/delete-nodes", &[][..]), ("another", &[State::Failing])] {
        let metadata = json!({"deletionTimestamp": THEN, "finalizers": [finalizer]});
        let fleet = fleet_of(Source::KubermaticCluster, json!({"metadata": metadata, "status": status}));
        assert_eq!(states(&fleet, &Reasons::new(), 1), expected);
    }
}

#[test]
fn what_a_new_list_lacks_is_forgotten() {
    let mut fleet = fleet_of(Source::Infrastructure, json!({"status": last("Reconcile", "Error")}));
    let worker = object(json!({"status": last("Reconcile", "Processing")}));
    fleet.note(Source::Worker, &worker, &Reports::default());
    for source in [Source::Infrastructure, Source::Worker] {
        fleet.begin_list(source);
    }
    fleet.note(Source::Worker, &worker, &Reports::default());
    assert_eq!(states(&fleet, &Reasons::new(), 60), [State::Failing, State::Stuck]);
    for source in [Source::Infrastructure, Source::Worker] {
        fleet.end_list(source);
    }
    assert_eq!(states(&fleet, &Reasons::new(), 60), [State::Stuck]);
}

#[test]
fn an_object_of_any_shape_is_still_listed() {
    for nonsense in
        [json!(7), json!("text"), json!([1]), json!({"conditions": 1, "lastError": [], "lastOperation": "x"})]
    {
        for source in [Source::Infrastructure, Source::Worker, Source::KubermaticCluster] {
            let mut fleet = fleet_of(source, json!({"spec": nonsense, "status": nonsense}));
            fleet.note(
                Source::MachineDeployment,
                &object(json!({"spec": nonsense, "status": nonsense})),
                &Reports::default(),
            );
            assert_eq!(fleet.statuses(&Reasons::new(), Timestamp::MAX).count(), 1);
        }
    }
}
