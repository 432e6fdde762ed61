//! Why a Shoot should not change hands. Each reason is a sentence.

use serde_json::Value;
use trowel_actuator::worker::notes::{HELD_CLASS, KEPT_CLASS, Notes};
use trowel_api::{
    is_deleting,
    v1::{cloud_change::Action, pool::Effect},
};
use trowel_shim::gardener::takeover::Shoot;

use crate::cli::survey::{Answer, Topic, effect};

/// Why Trowel should not take this object, given its plan.
pub fn to_take(object: &Value, answer: &Answer) -> Vec<String> {
    let kind = &answer.kind;
    let plan = &answer.plan;
    if let Some(failure) = &plan.failure {
        return vec![format!("the plan of its {kind} fails: {}", failure.message)];
    }
    if let Some(reason) = &answer.skipped {
        return vec![format!("its {kind} cannot be planned: {reason}")];
    }
    if is_deleting(object) {
        return vec![format!("its {kind} is being deleted")];
    }
    if let Some(pause) = pause(answer) {
        return vec![pause.to_owned()];
    }
    if has_failed(answer) {
        return vec!["the Shoot has failed, and nothing would be reconciled until it is retried".to_owned()];
    }

    let mut reasons = Vec::new();
    for pool in plan.pools.iter().filter(|pool| pool.effect() > Effect::Held) {
        let causes = Vec::from_iter(pool.causes.iter().map(ToString::to_string)).join(", ");
        let because = if causes.is_empty() { causes } else { format!(", because of {causes}") };
        reasons.push(format!("pool {} {}{because}", pool.name, effect(pool)));
    }
    for edit in plan.kubernetes_changes.iter().filter(|edit| !edit.replaces.is_empty()) {
        reasons.push(format!("the {} would be replaced", edit.replaces));
    }
    // Once a cluster has been built, a resource that Trowel would create is one that it takes to be missing.
    let last = &object["status"]["lastOperation"];
    let is_being_built = last.is_null() || (last["type"] == "Create" && last["state"] != "Succeeded");
    for change in &plan.cloud_changes {
        if change.action() == Action::Delete || (change.action() == Action::Create && !is_being_built) {
            reasons.push(format!("Trowel would {} the {} {}", change.action().words().0, change.kind, change.name));
        }
    }
    reasons
}

/// A pause that the Go extension would break, and the pools that it would roll although Trowel leaves them as they are.
pub fn to_hand_back(shoot: &Shoot, answers: &[Answer]) -> Vec<String> {
    let mut reasons = Vec::new();
    if let Some(pause) = answers.iter().find_map(pause) {
        reasons.push(format!("{pause}, and the Go extension would take no notice of that"));
    }
    let worker = answers.iter().find(|answer| answer.kind == "Worker");
    let is_planned = worker.is_some_and(|worker| worker.plan.failure.is_none() && worker.skipped.is_none());
    for pool in worker.iter().flat_map(|worker| &worker.plan.pools).filter(|pool| pool.effect() == Effect::Held) {
        reasons.push(format!("the Go extension ignores holds, and would roll pool {}", pool.name));
    }
    for deployment in &shoot.deployments {
        let notes = Notes::of(&deployment.metadata);
        let pool = deployment.pool();
        if notes.get(KEPT_CLASS).is_some() {
            reasons.push(format!(
                "the Go extension would roll pool {pool}, because Trowel has kept a class name that is not its hash"
            ));
        } else if !is_planned && notes.get(HELD_CLASS).is_some() {
            reasons.push(format!("pool {pool} is under a hold, and the Worker cannot be planned to tell whether the Go extension would roll it"));
        }
    }
    // A pool has a deployment for each zone.
    reasons.sort();
    reasons.dedup();
    reasons
}

fn pause(answer: &Answer) -> Option<&str> {
    answer.notices.iter().find(|notice| notice.topic == Topic::PausedByOperator).map(|notice| notice.message.as_str())
}

/// No controller works on a failed Shoot until it is retried.
pub fn has_failed(answer: &Answer) -> bool {
    answer.notices.iter().any(|notice| notice.topic == Topic::Paused)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trowel_api::{
        plan::Plan,
        v1::{CloudChange, Pool},
    };

    use super::*;

    fn reasons(last_operation: Value, plan: Plan) -> Vec<String> {
        let answer = Answer { kind: "Worker".to_owned(), plan, ..Answer::default() };
        to_take(&json!({"status": {"lastOperation": last_operation}}), &answer)
    }

    #[test]
    fn a_repair_is_taken_and_a_replacement_is_not() {
        let with = |action: Action| {
            let change =
                CloudChange { action: action.into(), kind: "router".into(), name: "a".into(), ..Default::default() };
            Plan { cloud_changes: vec![change], ..Plan::default() }
        };
        let built = json!({"type": "Create", "state": "Succeeded"});
        assert_eq!(reasons(built.clone(), with(Action::Update)), [""; 0]);
        assert_eq!(reasons(built.clone(), with(Action::Create)), ["Trowel would create the router a"]);
        assert_eq!(reasons(built, with(Action::Delete)), ["Trowel would delete the router a"]);
        assert_eq!(reasons(json!({"type": "Create", "state": "Error"}), with(Action::Create)), [""; 0]);
    }

    #[test]
    fn only_a_pool_that_keeps_its_nodes_is_taken() {
        let is_refused = |effect: Effect| {
            let plan = Plan { pools: vec![Pool { effect: effect.into(), ..Pool::default() }], ..Plan::default() };
            !reasons(Value::Null, plan).is_empty()
        };
        assert_eq!([Effect::None, Effect::Scale, Effect::Held].map(is_refused), [false; 3]);
        assert_eq!([Effect::UpdateInPlace, Effect::Roll, Effect::Delete].map(is_refused), [true; 3]);
    }
}
