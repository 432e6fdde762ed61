//! MCM itself. gardenlet deploys it, and Trowel only starts, stops and restarts it.

use std::time::Duration;

use serde_json::json;
use trowel_api::v1::Change;

use super::{
    context::{POLL, WorkerContext},
    flow::Flow,
    objects::{LiveDeployment, MachineQuery},
    phase::Phase,
};

/// How long MCM gets to make a deployment's MachineSet before it counts as stuck.
pub const STUCK_AFTER: Duration = Duration::from_secs(120);

/// Starts or stops MCM, if it is deployed.
pub fn scale(cx: &mut WorkerContext<'_>, replicas: u32, reason: &str) {
    if let Some(controller) = &cx.objects.controller
        && cx.objects.controller_runs() != (replicas > 0)
    {
        cx.change([Change::patch(controller.raw, "scale", &json!({"spec": {"replicas": replicas}}), reason)]);
    }
}

/// Goes on only once MCM has no pod.
pub fn stop(cx: &mut WorkerContext<'_>, phase: Phase<'_>, reason: &str) -> Flow {
    scale(cx, 0, reason);
    cx.look_again(phase, "machine-controller-manager is scaled down")?;
    cx.need([cx.objects.query(MachineQuery::ControllerPods)])?;
    let has_pods = cx.objects.controller.as_ref().is_some_and(|controller| controller.status.replicas > 0);
    // A Deployment does not count the pods that are stopping.
    let is_stopping = cx.objects.controller_pods.iter().any(|pod| pod.metadata.is_deleting());
    if has_pods || is_stopping {
        return cx.wait(phase, "waiting for machine-controller-manager to stop", POLL);
    }
    Ok(())
}

/// MCM can stop acting on deployments while it still runs. Returns whether it is being restarted.
pub fn restart_if_stuck(cx: &mut WorkerContext<'_>) -> Flow<bool> {
    let objects = cx.objects;
    let mut neglected: Vec<_> = objects.deployments.iter().filter(|live| lacks_its_set(cx, live)).collect();
    if neglected.is_empty() {
        return Ok(false);
    }
    cx.need(objects.queries(&[MachineQuery::Classes, MachineQuery::ControllerPods]))?;
    // A healthy MCM looks just the same right after a change of class, and right after its own start.
    neglected.retain(|live| {
        !objects.classes.named(live.class()).is_some_and(|class| cx.is_younger_than(&class.metadata, STUCK_AFTER))
    });
    let mut pods: Vec<_> = objects.controller_pods.iter().collect();
    pods.retain(|pod| !pod.metadata.is_deleting() && !cx.is_younger_than(&pod.metadata, STUCK_AFTER));
    if neglected.is_empty() || pods.is_empty() {
        return Ok(false);
    }

    let reason = format!("machine-controller-manager has made no MachineSet for {}", neglected[0].name());
    cx.delete(pods.into_iter().map(|pod| pod.raw), &reason);
    cx.warn(format!("{reason}, so it is restarted"));
    Ok(true)
}

/// Whether MCM has taken a deployment up, and has had time enough, but has made no set of its class.
fn lacks_its_set(cx: &WorkerContext<'_>, live: &LiveDeployment<'_>) -> bool {
    let has_set = cx.objects.sets_of(live.name()).iter().any(|set| set.class() == live.class());
    !has_set
        && live.metadata.has_finalizer_of_mcm()
        && !live.metadata.is_deleting()
        && !cx.is_younger_than(&live.metadata, STUCK_AFTER)
}
