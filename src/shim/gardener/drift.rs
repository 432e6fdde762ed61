//! The drift check of one Infrastructure or Worker.

use trowel_api::json;
use trowel_gardener::{Cluster, Extension};

use super::{
    Duty, Shim,
    conditions::{set, write},
};
use crate::{
    attempt::Trouble,
    drift::{CONDITION, Finding},
    kinds::Kind,
    queue::Key,
};

pub async fn check(shim: &Shim, duty: &Duty, (namespace, name): &Key) -> Result<Option<Finding>, Trouble> {
    let kind = Kind::from(duty.actuator);
    let Some(mut object) = shim.seed.get(kind.at(namespace, name)).await? else { return Ok(None) };
    let subject: Extension = json::decode("", &object)?;
    // A spec that is yet to be reconciled is no drift.
    let is_at_rest = !subject.has_work()
        && !subject.is_migrated()
        && object["status"]["observedGeneration"] == object["metadata"]["generation"];
    if !is_at_rest || !shim.handles(duty, &subject) {
        return Ok(None);
    }
    let Some(cluster) = shim.cluster_of(&subject).await?.filter(|it| !Cluster(it).shoot_failed()) else {
        return Ok(None);
    };
    let finding = Finding::check((&shim.seed, &shim.service), duty.actuator, object.clone(), &cluster).await?;
    // Anything that has happened to the object meanwhile makes the finding stale.
    match write(&shim.seed, kind, &mut object, |conditions| set(conditions, CONDITION, Some(&finding))).await {
        Err(error) if error.is_conflict() => Ok(None),
        written => Ok(written.map(|()| Some(finding))?),
    }
}
