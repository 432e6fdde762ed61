//! Shadowing the Go extension's Infrastructures and Workers.

use serde_json::Value;
use trowel_api::{json, plan::Plan};
use trowel_gardener::{Cluster, Extension};

use super::{ControllerOptions, Shim, subject::reserve_for_zones, takeover::is_owned, trigger::Triggers};
use crate::{attempt::Trouble, kinds::Kind, queue::Key, shadow, view, watch::Interest};

/// Never returns.
pub async fn watch(shim: &Shim, options: &ControllerOptions) {
    let success = |outline: &Value| last_success(shim, options, outline);
    let plan = async |key: &Key| plan(shim, options, key).await;
    shadow::watch::<Triggers>(&shim.seed, &shim.metrics, options.actuator, success, plan).await;
}

/// What tells the Go extension's latest successful reconcile from the others. `None` unless the object rests after one.
fn last_success(shim: &Shim, options: &ControllerOptions, object: &Value) -> Option<String> {
    let decoded = Triggers::decode(object).ok()?;
    let is_at_rest = !decoded.has_work()
        && !decoded.is_migrated()
        && decoded.status.observed_generation == decoded.metadata.generation;
    if !is_at_rest || is_owned(object) || !shim.handles(options, &decoded) {
        return None;
    }
    Some(format!("{} {}", decoded.metadata.generation, object["status"]["lastOperation"]["lastUpdateTime"]))
}

async fn plan(shim: &Shim, options: &ControllerOptions, key: &Key) -> Result<Option<Plan>, Trouble> {
    let place = Kind::from(options.actuator).at(&key.namespace, &key.name);
    let Some(object) = shim.seed.get(place).await? else { return Ok(None) };
    let Some(success) = last_success(shim, options, &object) else { return Ok(None) };
    let subject: Extension = json::decode("", &object)?;
    let cluster =
        shim.cluster_of(&subject).await?.ok_or_else(|| Trouble::Missing(format!("Cluster {}", key.namespace)))?;
    if Cluster(&cluster).pause().is_some() {
        return Ok(None);
    }
    reserve_for_zones(&subject).await?;
    let plan = view::plan(&shim.seed, &shim.service, options.actuator, object, &cluster).await?;

    // If the Go extension has begun another pass meanwhile, the plan may have seen it half done.
    let now = shim.seed.parsing_only(Triggers::FIELDS).get(place).await?;
    let is_current = now.and_then(|now| last_success(shim, options, &now)) == Some(success);
    Ok(is_current.then_some(plan))
}
