//! The step of a run that shows the operator's pause in the status.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::status::{self, Condition};
use crate::{
    SeedClient,
    kinds::KUBERMATIC_CLUSTER,
    pause::{CONDITION, CONDITION_REASON},
    seed::Error,
};

pub fn has_condition(cluster: &Value) -> bool {
    cluster["status"]["conditions"][CONDITION].is_object()
}

/// Brings the condition in line with the pause. `reason` is `None` if there is none.
pub async fn report(client: &SeedClient, object: &mut Value, reason: Option<&str>, version: &str) -> Result<(), Error> {
    let was_paused = has_condition(object);
    let wanted =
        reason.map(|reason| Condition { status: "True", reason: Some(CONDITION_REASON), message: Some(reason) });
    if let Some(patch) = status::own_condition_patch(object, CONDITION, wanted, version, Timestamp::now()) {
        let merge = json!({"status": {"conditions": {CONDITION: patch}}});
        *object = client.patch_same(KUBERMATIC_CLUSTER, object, "status", &merge).await?;
        client.pause_event(object, was_paused, reason);
    }
    Ok(())
}
