//! What the Gardener shim needs in order to work.

use trowel_api::{
    Actuator,
    FieldFilter::{self, All, Only},
    json::text_at,
};

use super::Shim;
use crate::{
    kinds::{CLUSTER, Kind, MACHINE_DEPLOYMENT, NAMESPACE, SECRET},
    queue::Key,
    readiness::{Right, can_call, can_list, has_rights, lease_rights, rights},
};

const NAMES_AND_TYPES: FieldFilter = FieldFilter::AllBut(&[(
    "items",
    Only(&[("metadata", Only(&[("namespace", All), ("name", All)])), ("spec", Only(&[("type", All)]))]),
)]);

/// Never returns.
pub async fn follow(shim: &Shim) {
    let seed = &shim.seed.with_own_limit();
    let kinds = Vec::from_iter(shim.options.controllers.iter().map(|options| Kind::from(options.actuator)));
    let once = async || {
        has_rights(seed, &needed_rights(shim)).await?;
        for kind in kinds.iter().skip(1) {
            can_list(seed, *kind).await?;
        }
        if shim.is_per_shoot() { has_policy(shim).await } else { Ok(()) }
    };
    let always = async || {
        if let Some(kind) = kinds.first() {
            can_list(seed, *kind).await?;
        }
        can_call(&shim.service).await?;
        shim.report().policy_fault.map_or(Ok(()), Err)
    };
    shim.readiness.follow(once, always).await;
}

fn needed_rights(shim: &Shim) -> Vec<Right<'_>> {
    let mut needed = lease_rights(shim.options.election.as_ref(), Some(&shim.options.heartbeat));
    needed.extend(rights(&["get"], CLUSTER.at("", "")));
    needed.extend(rights(&["get"], SECRET.at("", "")));
    for options in &shim.options.controllers {
        needed.extend(rights(&["get", "watch", "patch", "patch status"], Kind::from(options.actuator).at("", "")));
        if options.actuator == Actuator::Worker {
            needed.extend(rights(&["list", "watch", "create", "patch", "delete"], MACHINE_DEPLOYMENT.at("", "")));
        }
    }
    if shim.is_per_shoot() {
        needed.extend(rights(&["get", "list", "watch"], NAMESPACE.at("", "")));
    }
    needed
}

/// The leader checks the admission policy as it works. A standby must find an object to try it on.
async fn has_policy(shim: &Shim) -> Result<(), String> {
    let seed = &shim.seed.with_own_limit();
    for options in &shim.options.controllers {
        let objects = seed.collect(Kind::from(options.actuator).at("", ""), NAMES_AND_TYPES).await;
        let objects = objects.map_err(|error| error.to_string())?;
        for r#type in &options.types {
            let Some(object) = objects.iter().find(|object| text_at(object, "/spec/type") == r#type) else { continue };
            let fault = shim.admission.try_policy(seed, options.actuator, r#type, &Key::of(object)).await;
            fault.map_err(|error| error.to_string())?.map_or(Ok(()), Err)?;
        }
    }
    Ok(())
}
