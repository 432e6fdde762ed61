//! MCM itself. gardenlet deploys it; Trowel only starts, stops and restarts it.

use std::time::Duration;

use serde_json::json;
use trowel_api::{is_deleting, v1::Change};

use super::{
    objects::{Ask, class_of, count, is_held_by_mcm},
    step::{Flow, POLL, Step},
};

/// How long MCM gets to make a deployment's MachineSet.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Starts or stops MCM, if it is deployed.
pub fn scale(step: &mut Step<'_>, replicas: u32, reason: &str) {
    let differing =
        step.seen.controller().filter(|controller| (count(controller, "/spec/replicas") > 0) != (replicas > 0));
    step.change(
        differing
            .map(|controller| Change::patch(controller, "scale", &json!({"spec": {"replicas": replicas}}), reason)),
    );
}

/// Goes on only once MCM has no pod.
pub fn stop(step: &mut Step<'_>, phase: &str, reason: &str) -> Flow {
    scale(step, 0, reason);
    step.look_again(phase, "machine-controller-manager is scaled down")?;
    step.need([step.seen.query(Ask::ControllerPods)])?;
    // A Deployment does not count the pods that are stopping.
    let is_stopping = step.seen.find(Ask::ControllerPods).into_iter().any(is_deleting);
    match is_stopping || step.seen.controller().is_some_and(|controller| count(controller, "/status/replicas") > 0) {
        true => step.wait(phase, "waiting for machine-controller-manager to stop", POLL),
        false => Ok(()),
    }
}

/// MCM can stop acting on deployments while it still runs. Returns whether it is being restarted.
pub fn restart_if_stuck(step: &mut Step<'_>) -> Flow<bool> {
    let seen = step.seen;
    let mut neglected = seen.deployments();
    neglected.retain(|live| {
        let has_set = seen.sets_of(live.name()).iter().any(|set| class_of(set) == live.class());
        !has_set && is_held_by_mcm(live.0) && !is_deleting(live.0) && !step.is_younger_than(live.0, PATIENCE)
    });
    if neglected.is_empty() {
        return Ok(false);
    }
    step.need(seen.queries(&[Ask::Classes, Ask::ControllerPods]))?;
    // A healthy MCM looks just the same right after a change of class, and right after its start.
    neglected.retain(|live| {
        !seen.named(Ask::Classes, live.class()).is_some_and(|class| step.is_younger_than(class, PATIENCE))
    });
    let mut pods = seen.find(Ask::ControllerPods);
    pods.retain(|pod| !is_deleting(pod) && !step.is_younger_than(pod, PATIENCE));
    let Some(deployment) = neglected.first().filter(|_| !pods.is_empty()) else { return Ok(false) };

    let reason = format!("machine-controller-manager has made no MachineSet for {}", deployment.name());
    step.change(pods.into_iter().map(|pod| Change::delete(pod, &reason)));
    step.warn(format!("{reason}, so it is restarted"));
    Ok(true)
}
