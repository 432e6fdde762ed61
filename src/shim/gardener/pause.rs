//! The step of a run that heeds the operator's pause, and shows it in the status.

use serde_json::{Value, json};
use trowel_api::Actuator;
use trowel_gardener::Cluster;

use super::{Shim, conditions, subject::Subject};
use crate::{
    drift::Finding,
    pause::{CONDITION, CONDITION_REASON},
    queue::Key,
    seed::Error,
};

/// Whether the status may say something else than the operator does, by what the watch shows.
pub fn may_be_news(shim: &Shim, object: &Value) -> bool {
    shim.pauses.of(&Key::of(object).namespace).is_on() || conditions::has(object, CONDITION)
}

/// Whether the status does say something else.
pub fn is_unreported(shim: &Shim, object: &Value) -> bool {
    shim.pauses.of(&Key::of(object).namespace).is_on() != conditions::has(object, CONDITION)
}

/// Brings the condition in line with the Cluster, and returns whether the Shoot is paused.
pub async fn report(actuator: Actuator, subject: &mut Subject, cluster: Cluster<'_>) -> Result<bool, Error> {
    let was_paused = conditions::has(&subject.object, CONDITION);
    let finding = cluster.pause().map(|message| Finding { status: "True", reason: CONDITION_REASON, message });
    let set = |all: &mut Vec<Value>| conditions::set(all, CONDITION, finding.as_ref());
    conditions::write(&subject.seed, actuator.into(), &mut subject.object, set).await?;
    let reason = finding.as_ref().map(|finding| finding.message.as_str());
    subject.seed.pause_event(&subject.object, was_paused, reason);
    // gardenlet would take the error for the answer to its next request, and fail the Shoot for its codes.
    if finding.is_some() && !subject.object["status"]["lastError"]["codes"].is_null() {
        let merge = json!({"status": {"lastError": {"codes": null}}});
        subject.object = subject.seed.patch_same(actuator.into(), &subject.object, "status", &merge).await?;
    }
    Ok(finding.is_some())
}
