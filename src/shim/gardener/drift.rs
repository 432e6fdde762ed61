//! The drift check of one Infrastructure or Worker.

use serde_json::Value;
use trowel_api::json;
use trowel_gardener::{Cluster, Extension, State};

use super::{
    ControllerOptions, Shim,
    conditions::{set, write},
    ownership::{self, Standing},
    subject::reserve_for_zones,
};
use crate::{
    attempt::Trouble,
    drift::{CONDITION, Finding},
    kinds::Kind,
    queue::Key,
};

pub async fn check(shim: &Shim, options: &ControllerOptions, key: &Key) -> Result<Option<Finding>, Trouble> {
    let kind = Kind::from(options.actuator);
    let Some(mut object) = shim.seed.get(kind.at(&key.namespace, &key.name)).await? else { return Ok(None) };
    let subject: Extension = json::decode("", &object)?;
    // A spec that is yet to be reconciled is no drift.
    let is_at_rest = !subject.has_work()
        && !subject.is_migrated()
        && object["status"]["observedGeneration"] == object["metadata"]["generation"];
    let is_ours = shim.handles(options, &subject) && ownership::standing(shim, &object) == Standing::Trowels;
    if !is_ours || subject.last_state() == Some(State::Processing) {
        return Ok(None);
    }
    let finding = if is_at_rest { find(shim, options, &object, &subject).await } else { Ok(None) };
    let finding = finding.unwrap_or_else(|trouble| Some(Finding::unknown(trouble)));
    // An object that is not checked keeps no earlier finding.
    if finding.is_none() {
        shim.metrics.forget_drift(options.actuator, |other| other == key);
    }
    // Anything that has happened to the object meanwhile makes the finding stale.
    match write(&shim.seed, kind, &mut object, |conditions| set(conditions, CONDITION, finding.as_ref())).await {
        Err(error) if error.is_conflict() => Ok(None),
        written => Ok(written.map(|()| finding)?),
    }
}

/// `None` if the Shoot is to be left alone.
async fn find(
    shim: &Shim,
    options: &ControllerOptions,
    object: &Value,
    subject: &Extension,
) -> Result<Option<Finding>, Trouble> {
    let missing = || Trouble::Missing(format!("Cluster {}", subject.metadata.namespace));
    let cluster = shim.cluster_of(subject).await?.ok_or_else(missing)?;
    if Cluster(&cluster).shoot_failed() || Cluster(&cluster).pause().is_some() {
        return Ok(None);
    }
    reserve_for_zones(subject).await?;
    Ok(Some(Finding::check(&shim.seed, &shim.service, options.actuator, object.clone(), &cluster).await?))
}
